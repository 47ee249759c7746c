"""Buffer a stream of events, and send them in bulk requests from a background thread."""

import logging
import threading
from collections.abc import Mapping
from multiprocessing.util import Finalize
from typing import Any, Self

from beliefdb import limits
from beliefdb.client.batch_schema import Batch
from beliefdb.client.serialization import encode_json, to_json_value, to_label
from beliefdb.client.session import Session, generate_key
from beliefdb.errors import Internal, Invalid, Refusal, TooLarge, Unavailable
from beliefdb.validation.keyed_fields import check_unkeyed_batch

logger = logging.getLogger(__name__)

# The name of a belief, and the data for it.
Event = tuple[str, Batch]
# Events that are sent as one batch.
EventGroup = list[Event]

# The summary forms whose fields also accept lists, so that many summaries fit in one batch.
_MERGEABLE_SUMMARY_FORMS = ({"successes", "trials"}, {"successes", "failures"})
# After this many requests of one flush have failed, the writer stops splitting them to isolate bad events.
_MAX_FAILED_REQUESTS = 2_000


class Undelivered(Exception):
    """Report the `batches` that are not known to be stored, with one of `errors` for each.

    Each batch has an idempotency key, so `Client.observe_many` can resend it without counting it twice.
    """

    def __init__(self, batches: list[Batch], errors: list[Refusal]) -> None:
        super().__init__(f"{len(batches):,} batches were not delivered; the first error was: {errors[0]}")
        self.batches = batches
        self.errors = errors

    def __reduce__(self) -> tuple[Any, ...]:
        """Support pickling, so that the error can be passed between processes."""
        return Undelivered, (self.batches, self.errors)


class BufferedWriter:
    """Buffer events in memory and send them in bulk. They are durable once `flush` or `close` returns.

    The events of one belief are merged into one batch, except those with a `key`, `observed_at` or `note`.
    """

    def __init__(
        self, session: Session, create: Mapping[str, Any] | None, seconds: float, capacity: int
    ) -> None:
        """Start the sender thread. `Client.writer` describes the parameters."""
        self._session = session
        self._belief_definition = to_json_value(create)
        if seconds <= 0 or capacity < 1:
            raise ValueError(f"seconds is {seconds} and capacity is {capacity}; expected both to be above 0")
        self._flush_interval = seconds
        self._capacity = capacity

        self._lock = threading.Lock()
        self._state_changed = threading.Condition(self._lock)
        self._buffer: list[Event] = []
        self._failures: list[tuple[Batch, Refusal]] = []
        self._enqueued_count = 0
        # The number of events that have been stored or added to `_failures`.
        self._processed_count = 0
        # The value of `_processed_count` that the latest `flush` waits for.
        self._flush_target = 0
        self._failed_request_count = 0
        self._is_closed = False

        # Only this thread sends, so KeyboardInterrupt cannot occur between dequeuing and storing events.
        self._sender_thread = threading.Thread(target=self._run_send_loop, daemon=True)
        self._sender_thread.start()
        # Unlike an atexit handler, a Finalize also runs when a multiprocessing child exits.
        self._finalizer = Finalize(None, self.close, exitpriority=0)

    def add(self, name: str, value: Any) -> None:
        """Buffer one raw `value` for belief `name`."""
        self._enqueue_event(name, {"values": [to_json_value(value, "value")]})

    def observe(self, name: str, /, **batch: Any) -> None:
        """Buffer `batch` for belief `name`."""
        self._enqueue_event(name, to_json_value(batch))

    def flush(self) -> None:
        """Block until every event added so far is durable. Raise Undelivered if any of them failed."""
        with self._state_changed:
            target = self._flush_target = self._enqueued_count
            self._state_changed.notify_all()
            self._state_changed.wait_for(
                lambda: self._processed_count >= target or not self._sender_thread.is_alive()
            )
        self._raise_failures()

    def close(self) -> None:
        """Send the remaining events and stop the sender thread. Raise Undelivered if any event failed."""
        with self._state_changed:
            self._is_closed = True
            self._state_changed.notify_all()
        self._sender_thread.join()
        self._finalizer.cancel()
        self._raise_failures()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _enqueue_event(self, name: str, batch: Batch) -> None:
        """Append an event to the buffer, and block while the buffer is full.

        An Undelivered error from this method is about earlier events. This event stays in the buffer.
        """
        if not batch.get("key"):
            check_unkeyed_batch(batch)
        if type(name) is not str:
            name = to_label(name)
        event = (name, batch)
        # Reject an event that cannot be encoded here, where it does not fail a whole request.
        encode_json(event)
        with self._lock:
            if self._is_closed or not self._sender_thread.is_alive():
                raise ValueError("the writer is closed, or was created before this process was forked")
            self._buffer.append(event)
            self._enqueued_count += 1
            if len(self._buffer) >= self._capacity:
                self._state_changed.notify_all()
                self._state_changed.wait_for(lambda: len(self._buffer) < self._capacity)
        if self._failures:
            self._raise_failures()

    def _raise_failures(self) -> None:
        """Raise Undelivered for the failures that have not been reported yet, if there are any."""
        with self._lock:
            failures = self._failures
            self._failures = []
        if failures:
            raise Undelivered([batch for batch, _ in failures], [error for _, error in failures])

    def _is_send_due(self) -> bool:
        """Return whether the buffer must be sent before the flush interval ends."""
        is_flush_pending = self._flush_target > self._processed_count
        return self._is_closed or is_flush_pending or len(self._buffer) >= self._capacity

    def _run_send_loop(self) -> None:
        """Send the buffer whenever it is due, until the writer is closed."""
        is_last_iteration = False
        while not is_last_iteration:
            with self._state_changed:
                self._state_changed.wait_for(self._is_send_due, self._flush_interval)
                events = self._buffer
                self._buffer = []
                is_last_iteration = self._is_closed
                self._state_changed.notify_all()
            event_groups = _group_events(events)
            self._failed_request_count = 0
            for start in range(0, len(event_groups), limits.MAX_BATCHES_PER_REQUEST):
                self._send_event_groups(event_groups[start : start + limits.MAX_BATCHES_PER_REQUEST])
            with self._state_changed:
                self._processed_count += len(events)
                self._state_changed.notify_all()

    def _send_event_groups(self, event_groups: list[EventGroup]) -> None:
        """Send `event_groups` in one request, and record the batches that fail.

        A request is atomic, so a rejected one is split and resent until the invalid events are isolated.
        """
        request_stack = [event_groups]
        while request_stack:
            request = request_stack.pop()
            batches = [_merge_events(event_group) for event_group in request]
            error = self._try_send_batches(batches)
            if error is None:
                continue
            self._failed_request_count += 1
            smaller_requests = []
            if self._failed_request_count < _MAX_FAILED_REQUESTS:
                smaller_requests = _split_request(request, error)
            if smaller_requests:
                request_stack += reversed(smaller_requests)
            else:
                logger.error("%d batches were not delivered: %s", len(batches), error)
                with self._lock:
                    self._failures += [(batch, error) for batch in batches]

    def _try_send_batches(self, batches: list[Batch]) -> Refusal | None:
        """Send `batches` in one request, and return the error, if any, so that it cannot end the thread."""
        try:
            body = encode_json({"batches": batches, "create": self._belief_definition})
            self._session.observe_many(body, None, dry_run=False)
        except Refusal as error:
            return error
        except Exception as error:
            return Internal(repr(error))
        return None


def _group_events(events: list[Event]) -> list[EventGroup]:
    """Group the mergeable `events` by belief and fields. Order the groups by their first events."""
    groups: dict[object, EventGroup] = {}
    for index, event in enumerate(events):
        name, batch = event
        group_key = (name, *batch) if _is_mergeable(batch) else index
        groups.setdefault(group_key, []).append(event)
    return list(groups.values())


def _is_mergeable(batch: Batch) -> bool:
    """Return whether `batch` consists only of lists of equal length, or is a mergeable summary."""
    lengths = {len(value) if type(value) is list else None for value in batch.values()}
    if len(lengths) != 1:
        return False
    return None not in lengths or batch.keys() in _MERGEABLE_SUMMARY_FORMS


def _merge_events(event_group: EventGroup) -> Batch:
    """Concatenate the events of `event_group` into one batch that has an idempotency key."""
    name, fields = event_group[0]
    if len(event_group) > 1:
        fields = {field: _concatenate_field(event_group, field) for field in fields}
    return {"belief": name, **fields, "key": fields.get("key") or generate_key()}


def _concatenate_field(event_group: EventGroup, field: str) -> list[Any]:
    """Return the values of `field` in all events of `event_group` as one flat list."""
    values: list[Any] = []
    for _, batch in event_group:
        value = batch[field]
        if type(value) is list:
            values += value
        else:
            values.append(value)
    return values


def _split_request(event_groups: list[EventGroup], error: Refusal) -> list[list[EventGroup]]:
    """Return the smaller requests to send after the request `event_groups` failed with `error`.

    Return none if the request may have been stored, or if every part of it would fail in the same way.
    """
    if isinstance(error, Unavailable | Internal):
        return []
    if len(event_groups) > 1 and (error.batch is not None or isinstance(error, TooLarge)):
        index = len(event_groups) // 2 if error.batch is None else error.batch
        parts = (event_groups[:index], event_groups[index : index + 1], event_groups[index + 1 :])
        return [part for part in parts if part]
    if len(event_groups) == 1 and isinstance(error, Invalid | TooLarge):
        (events,) = event_groups
        if len(events) > 1:
            middle = len(events) // 2
            return [[events[:middle]], [events[middle:]]]
    return []
