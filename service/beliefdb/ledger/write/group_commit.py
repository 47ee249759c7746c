"""Commit concurrent writes in shared transactions (group commit).

A write to a belief that another transaction has locked waits outside the groups and polls the lock, so that
it does not block writes to other beliefs.
"""

import time
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from contextvars import copy_context
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, cast

from beliefdb import limits
from beliefdb.concurrency.batcher import Batcher, DrainQueue
from beliefdb.concurrency.limiter import ConcurrencyLimiter
from beliefdb.errors import Refusal, Unavailable
from beliefdb.ledger.record_source import DatabaseRecordSource
from beliefdb.ledger.state_loader import StateLoader
from beliefdb.ledger.write.unit_of_work import StagedWrites, WriteCommand, apply_writes, lock_stored_state
from beliefdb.observability import metrics
from beliefdb.store import Database, Transaction
from beliefdb.store.database import LockTimeoutError

_LOCK_POLL_INTERVAL_SECONDS = 0.05
# The limits on blocked writes apply only to a lock older than this. A large write locks its beliefs for
# about this long, which must not cause other writes to be rejected.
_LOCK_GRACE_PERIOD_SECONDS = 1.5
# A pool process has a shorter lock timeout, because it blocks all the slow requests queued behind it.
_LOW_PRIORITY_TIMEOUT_DIVISOR = 4


@dataclass
class _ExternalLock:
    """Track a lock that another transaction holds on a belief. The times are from `time.monotonic`."""

    first_detected_at: float
    last_detected_at: float
    blocked_write_limiter: ConcurrencyLimiter = field(
        default_factory=lambda: ConcurrencyLimiter(
            "writes to a locked belief", limits.MAX_BLOCKED_WRITES_PER_BELIEF
        )
    )


class GroupCommitter:
    """Commit the writes of concurrent threads together, with a separate outcome for each write."""

    def __init__(self, database: Database, state_loader: StateLoader) -> None:
        self._database = database
        self._state_loader = state_loader
        self._write_batcher: Batcher[WriteCommand[Any], object] = Batcher(self._commit_group, "writes")
        self._poll_batcher: Batcher[Collection[str], _ExternalLock | None] = Batcher(
            self._poll_locks, "writes"
        )
        # By belief name. A write to one of these beliefs does not join a group, which it would block.
        self._external_locks: dict[str, _ExternalLock] = {}
        self._blocked_write_limiter = ConcurrencyLimiter(
            "writes to locked beliefs", limits.MAX_BLOCKED_WRITES
        )
        # On Linux, niceness belongs to a thread. A low-priority process takes the write lock in a thread that
        # starts here, before the process becomes nice, or else a busy machine would starve the lock's holder.
        self._lock_executor: ThreadPoolExecutor | None = None
        if database.low_priority:
            self._lock_executor = ThreadPoolExecutor(1)
            self._lock_executor.submit(lambda: None).result()

    def commit_write[T](self, write: WriteCommand[T]) -> T:
        """Commit `write`, and return its result once it is durable."""
        metrics.WAITING_WRITES.record_value(1)
        try:
            timeout: float = limits.LOCK_TIMEOUT_SECONDS
            if self._database.low_priority:
                timeout /= _LOW_PRIORITY_TIMEOUT_DIVISOR
            deadline = time.monotonic() + timeout
            if self._external_locks and not self._external_locks.keys().isdisjoint(write.get_belief_names()):
                self._wait_for_row_locks(write, deadline)
            while True:
                try:
                    return cast(T, self._write_batcher.submit_item(write))
                except LockTimeoutError:
                    self._wait_for_row_locks(write, deadline)
        finally:
            metrics.WAITING_WRITES.record_value(-1)

    def dry_run_write[T](self, write: WriteCommand[T]) -> T:
        """Return the result of `write`, or raise its `Refusal`, without saving anything."""
        deadline = time.monotonic() + limits.LOCK_TIMEOUT_SECONDS
        while True:
            try:
                (outcome,) = self._stage_writes([write]).outcomes
            except LockTimeoutError:
                self._wait_for_row_locks(write, deadline)
                continue
            if isinstance(outcome, Refusal):
                raise outcome
            return cast(T, outcome)

    def run_at_normal_priority[T](self, operation: Callable[[], T]) -> T:
        """Return the result of `operation`, which takes the write lock, from a thread that is not nice."""
        if self._lock_executor is None:
            return operation()
        context = copy_context()
        return self._lock_executor.submit(lambda: context.run(operation)).result()

    def _commit_group(self, drain_queue: DrainQueue[WriteCommand[Any]]) -> list[object]:
        """Commit the queued writes in one transaction, and return the result or exception of each."""
        try:
            outcomes = self._run_transaction(drain_queue)
        except Exception as error:
            group_size = len(drain_queue())
            if group_size == 1 or isinstance(error, Unavailable):
                return [error] * group_size
        else:
            # A readiness check is a write that names no belief, and is not counted.
            write_count = sum(1 for write in drain_queue() if write.get_belief_names())
            if write_count:
                metrics.COMMIT_SIZE.record_value(write_count)
            return outcomes
        # An error in one write rolled back the group. Retry the writes separately, so only that one fails.
        return [self._commit_single_write(write) for write in drain_queue()]

    def _run_transaction(self, drain_queue: DrainQueue[WriteCommand[Any]]) -> list[object]:
        """Apply the queued writes and commit them. The writes of a low-priority process are large."""
        if self._database.low_priority:
            return self._run_write(self._stage_writes(drain_queue()).save_writes)
        # The queue is drained inside the transaction, to include writes that arrive while it begins.
        return self._database.run_write(
            lambda transaction: apply_writes(transaction, self._state_loader, drain_queue()),
            short_lock_timeout=True,
        )

    def _stage_writes(self, writes: list[WriteCommand[Any]]) -> StagedWrites:
        """Apply `writes` in memory, holding the write lock only to read their rows and their keys."""
        stored = self._run_write(lambda transaction: lock_stored_state(transaction, writes))
        return StagedWrites(DatabaseRecordSource(self._database), self._state_loader, writes, stored)

    def _run_write[T](self, callback: Callable[[Transaction], T]) -> T:
        """Run `callback` in a write transaction, at normal priority."""
        return self.run_at_normal_priority(
            lambda: self._database.run_write(callback, short_lock_timeout=True)
        )

    def _commit_single_write(self, write: WriteCommand[Any]) -> object:
        """Commit `write` in a separate transaction, and return its result or exception."""
        return self._commit_group(lambda: [write])[0]

    def _wait_for_row_locks(self, write: WriteCommand[Any], deadline: float) -> None:
        """Poll until none of the beliefs of `write` is locked, or raise `LockTimeoutError` at `deadline`.

        After the grace period, raise `Unavailable` if too many other writes are already blocked.
        """
        with ExitStack() as limiter_slots:
            has_slots = False
            while time.monotonic() < deadline:
                lock = self._poll_batcher.submit_item(write.get_belief_names())
                if lock is None:
                    return
                lock_age = lock.last_detected_at - lock.first_detected_at
                if not has_slots and lock_age > _LOCK_GRACE_PERIOD_SECONDS:
                    limiter_slots.enter_context(self._blocked_write_limiter)
                    limiter_slots.enter_context(lock.blocked_write_limiter)
                    has_slots = True
                time.sleep(_LOCK_POLL_INTERVAL_SECONDS)
        raise LockTimeoutError

    def _poll_locks(self, drain_queue: DrainQueue[Collection[str]]) -> list[_ExternalLock | None]:
        """Refresh `_external_locks`, and return the oldest lock, if any, on each queued write's beliefs."""
        names_per_write = drain_queue()
        polled_names = {name for names in names_per_write for name in names}
        locked_names = self._database.find_locked_beliefs(polled_names)
        now = time.monotonic()

        # Build a new dictionary, because other threads read `_external_locks` without synchronization.
        locks = {}
        for name, lock in self._external_locks.items():
            is_recent = now - lock.last_detected_at < _LOCK_GRACE_PERIOD_SECONDS
            is_released = name in polled_names and name not in locked_names
            if is_recent and not is_released:
                locks[name] = lock
        for name in locked_names:
            if name in locks:
                locks[name].last_detected_at = now
            else:
                locks[name] = _ExternalLock(first_detected_at=now, last_detected_at=now)
        self._external_locks = locks

        oldest_locks = []
        for names in names_per_write:
            blocking_locks = [locks[name] for name in locked_names.intersection(names)]
            oldest_locks.append(min(blocking_locks, key=attrgetter("first_detected_at"), default=None))
        return oldest_locks
