"""Combine the requests of concurrent threads into batches."""

from collections.abc import Callable, Sequence
from threading import Lock
from time import monotonic, sleep

from beliefdb import limits
from beliefdb.concurrency.limiter import create_overload_error

# The first call moves the queued items into the batch. Every call returns the items of that same batch.
type DrainQueue[Item] = Callable[[], list[Item]]

# The wait timeout for an item that finds at least `limits.MAX_QUEUE_DEPTH` items in the queue.
_OVERLOAD_TIMEOUT_SECONDS = 1


class _PendingItem[Item, Result]:
    """Hold a submitted item, and its outcome once its batch has run."""

    __slots__ = ("enqueued_at", "is_done", "item", "outcome", "wakeup")
    outcome: Result | BaseException

    def __init__(self, item: Item) -> None:
        self.item = item
        self.is_done = False
        self.enqueued_at = monotonic()
        # A lock used as a one-shot signal. It is released when the outcome is set, or to make the
        # submitting thread the next leader.
        self.wakeup = Lock()
        self.wakeup.acquire()


class Batcher[Item, Result]:
    """Process the items of concurrent threads in batches, with the leader/followers pattern.

    One submitting thread at a time, the leader, processes all queued items, and then makes the first
    thread in the queue the next leader. There is no timer and no background thread, so a single caller is
    not delayed and there is no worker that could crash. A batch starts after all its items were submitted,
    so a batched read is never stale.
    """

    def __init__(
        self,
        process_batch: Callable[[DrainQueue[Item]], Sequence[Result | BaseException]],
        item_description: str,
    ) -> None:
        """Create a batcher whose callback `process_batch` returns a result or an exception for each item.

        The later the callback drains the queue, the larger the batch. `item_description` is a plural noun
        for the overload error, such as "writes".
        """
        self._process_batch = process_batch
        self._overload_description = f"{item_description} waiting for the database"
        self._mutex = Lock()
        self._queue: list[_PendingItem[Item, Result]] = []
        self._has_leader = False
        # Whether other threads submitted items around the time of the last batch.
        self._is_contended = False

    def submit_item(self, item: Item) -> Result:
        """Block until `item` has been processed, and return its result or raise its exception.

        Raise `Unavailable` if the queue is overloaded or the item is still queued after the timeout.
        """
        pending: _PendingItem[Item, Result] = _PendingItem(item)
        with self._mutex:
            is_overloaded = len(self._queue) >= limits.MAX_QUEUE_DEPTH
            if is_overloaded and pending.enqueued_at - self._queue[0].enqueued_at > _OVERLOAD_TIMEOUT_SECONDS:
                raise create_overload_error(self._overload_description)
            self._queue.append(pending)
            is_follower = self._has_leader
            self._has_leader = True
        if is_follower:
            timeout = _OVERLOAD_TIMEOUT_SECONDS if is_overloaded else limits.LOCK_TIMEOUT_SECONDS
            if not pending.wakeup.acquire(timeout=timeout):
                self._handle_timeout(pending)
        if not pending.is_done:
            self._run_batch()
        if isinstance(pending.outcome, BaseException):
            try:
                raise pending.outcome
            finally:
                # Break the reference cycle through the traceback, which would keep a large item alive.
                del pending
        return pending.outcome

    def _handle_timeout(self, pending: _PendingItem[Item, Result]) -> None:
        """Remove `pending` from the queue and raise `Unavailable`, unless it is too late to cancel it.

        Return if its thread has been woken since the timeout. If it is in a running batch, wait for the
        outcome, because the batch can still apply it.
        """
        with self._mutex:
            if pending.wakeup.acquire(blocking=False):
                return
            if pending in self._queue:
                self._queue.remove(pending)
                raise create_overload_error(self._overload_description)
        pending.wakeup.acquire()

    def _run_batch(self) -> None:
        """Process one batch as the leader, wake its followers, and wake the next leader if there is one."""
        batch: list[_PendingItem[Item, Result]] = []

        def drain_queue() -> list[Item]:
            """Implement `DrainQueue` for this batch."""
            if not batch:
                with self._mutex:
                    batch.extend(self._queue)
                    self._queue.clear()
            return [pending.item for pending in batch]

        try:
            if self._is_contended:
                sleep(0)  # Release the GIL, so that runnable threads can join this batch.
            outcomes = self._process_batch(drain_queue)
        except BaseException as error:
            outcomes = [error] * len(drain_queue())
        for pending, outcome in zip(batch, outcomes, strict=True):
            pending.outcome = outcome
            pending.is_done = True
        # The first item belongs to the leader, which is not waiting.
        for pending in batch[1:]:
            pending.wakeup.release()
        with self._mutex:
            self._has_leader = bool(self._queue)
            self._is_contended = self._has_leader or len(batch) > 1
            if self._has_leader:
                self._queue[0].wakeup.release()
