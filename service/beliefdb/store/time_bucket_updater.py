"""Advance a belief's time buckets to a later version. Writes, restores and verification share this code."""

from bisect import bisect_left
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Protocol

import msgspec

from beliefdb import limits
from beliefdb.store.queries import Queries
from beliefdb.store.time_buckets import MIN_TIME, BatchSum, Level, TimeBucket, get_bucket_bounds, is_split
from beliefdb.store.timeline import BatchChanges
lazy from beliefdb.stats.numerics import exact_sums
lazy from beliefdb.stats.numerics.exact_sums import Statistics

# This keeps the list of buckets in a query within the limits on bind parameters.
MAX_ENTRIES_PER_STEP = 8192


class QueryRunner(Protocol):
    """Run `callback` in a transaction, or on a connection that is borrowed for the call."""

    def __call__[T](self, callback: Callable[[Queries], T], /) -> T: ...


class BucketStore(Protocol):
    """Hold the time buckets of one belief."""

    def get_buckets(self, level: int, starts: Collection[int]) -> Iterable[TimeBucket]:
        """Return the existing buckets of `level` among `starts`."""

    def save_buckets(self, buckets: list[TimeBucket]) -> None:
        """Insert or overwrite `buckets`, and delete those that are not `is_stored`."""


def update_buckets(run_query: QueryRunner, store: BucketStore, name: str, version: int) -> None:
    """Apply the entries of belief `name` up to `version` to the buckets in `store`."""
    root = next(iter(store.get_buckets(Level.ROOT, [MIN_TIME])), None)
    first_version = (root.version or 0) if root else 0
    for from_version in range(first_version, version, MAX_ENTRIES_PER_STEP):
        to_version = min(version, from_version + MAX_ENTRIES_PER_STEP)
        step = _UpdateStep(run_query, store, name, from_version, to_version)
        store.save_buckets(step.compute_buckets())


def decode_bucket(bucket: TimeBucket) -> BatchSum:
    """Return the count and the totals of the batches in `bucket`."""
    return BatchSum(bucket.batch_count, exact_sums.decode_statistics(msgspec.json.decode(bucket.totals)))


def sum_changes(changes: BatchChanges) -> BatchSum:
    """Return the net count and totals of `changes`."""
    return BatchSum(
        sum(changes.signs), exact_sums.compute_weighted_sum(changes.encoded_statistics, changes.signs)
    )


def group_changes(changes: BatchChanges, level: int) -> Iterator[tuple[int, int, BatchChanges]]:
    """Yield the start, the end and the changes of each bucket of `level` that the sorted `changes` affect."""
    low = 0
    while low < len(changes.times):
        start, end = get_bucket_bounds(level, changes.times[low])
        group = slice(low, bisect_left(changes.times, end, low))
        yield (
            start,
            end,
            BatchChanges(changes.times[group], changes.signs[group], changes.encoded_statistics[group]),
        )
        low = group.stop


class _UpdateStep:
    """Compute the buckets that the entries in (`from_version`, `to_version`] change."""

    def __init__(
        self, run_query: QueryRunner, store: BucketStore, name: str, from_version: int, to_version: int
    ) -> None:
        self._run_query = run_query
        self._store = store
        self._name = name
        self._from_version = from_version
        self._to_version = to_version
        self._changes = run_query(
            lambda queries: queries.timeline.fetch_batch_changes(name, from_version, to_version)
        ).sort_by_time()
        self._stored_by_level: dict[int, dict[int, TimeBucket]] = {}
        self._new_buckets: list[TimeBucket] = []

    def compute_buckets(self) -> list[TimeBucket]:
        """Return the changed buckets, which always include the root."""
        root = self._find_stored_bucket(Level.ROOT, MIN_TIME)
        root_sum = decode_bucket(root) if root else BatchSum()
        if self._changes.times:
            root_sum.add_sum(self._update_level(Level.YEAR.value, self._changes, self._find_stored_bucket))
        # An empty root has no fields, whether or not it has had batches.
        totals = _encode_totals(root_sum.totals if root_sum.batch_count else {})
        root = TimeBucket(Level.ROOT.value, MIN_TIME, root_sum.batch_count, totals, self._to_version)
        return [root, *self._new_buckets]

    def _update_level(
        self, level: int, changes: BatchChanges, find_bucket: Callable[[int, int], TimeBucket | None]
    ) -> BatchSum:
        """Apply `changes` to the buckets of `level` and to their descendants, and return their sum."""
        level_change = BatchSum()
        for start, end, group in group_changes(changes, level):
            stored = find_bucket(level, start)
            old_count = stored.batch_count if stored else 0
            was_split, will_be_split = (
                is_split(level, old_count),
                is_split(level, old_count + sum(group.signs)),
            )
            if was_split and will_be_split:
                change = self._update_level(level + 1, group, find_bucket)
            elif will_be_split:
                change = sum_changes(group)
                batches = self._fetch_batches(self._to_version, start, end) if stored else group
                self._update_level(level + 1, batches, lambda *_: None)
            else:
                change = sum_changes(group)
                if was_split:
                    self._delete_descendants(level, start, end)
            new_sum = (decode_bucket(stored) if stored else BatchSum()).add_sum(change)
            self._new_buckets.append(
                TimeBucket(level, start, new_sum.batch_count, _encode_totals(new_sum.totals))
            )
            level_change.add_sum(change)
        return level_change

    def _delete_descendants(self, level: int, start: int, end: int) -> None:
        """Empty every bucket that can exist below the one of `level` from `start` to `end`."""
        batches = self._fetch_batches(self._from_version, start, end)
        pending = [(level, batches)]
        while pending:
            parent_level, parent_batches = pending.pop()
            for child_start, _, group in group_changes(parent_batches, parent_level + 1):
                self._new_buckets.append(TimeBucket(parent_level + 1, child_start, 0, "{}"))
                if is_split(parent_level + 1, len(group.times)):
                    pending.append((parent_level + 1, group))

    def _find_stored_bucket(self, level: int, start: int) -> TimeBucket | None:
        """Return a stored bucket that the changes affect. One query loads all those of a level."""
        if level not in self._stored_by_level:
            starts = {start, *(start for start, _, _ in group_changes(self._changes, level))}
            self._stored_by_level[level] = {
                bucket.start: bucket for bucket in self._store.get_buckets(level, starts)
            }
        return self._stored_by_level[level].get(start)

    def _fetch_batches(self, version: int, start: int, end: int) -> BatchChanges:
        """Return the batches in [`start`, `end`) that are active at `version`, in order of time."""
        after = start - 1, limits.MAX_VERSION
        texts = self._run_query(
            lambda queries: queries.fetch_active_batch_page(
                self._name, version, end, after, limits.MAX_VERSION
            )
        )
        times, _, statistics = (msgspec.json.decode(f"[{text}]") for text in texts)
        return BatchChanges.from_batches(times, statistics).sort_by_time()


def _encode_totals(totals: Statistics) -> str:
    """Return `totals` as JSON text with sorted keys, so that equal totals have equal text."""
    return msgspec.json.encode(exact_sums.encode_statistics(totals), order="sorted").decode()
