"""Sum the batches of a window from the belief's time buckets, at a cost that the history does not affect."""

from collections.abc import Iterator
from functools import partial

from beliefdb.chain.head import Head
from beliefdb.chain.view import Window
from beliefdb.ledger.read.batch_scanner import iter_active_batches, iter_batch_changes
from beliefdb.store import Database
from beliefdb.store import time_buckets as buckets
from beliefdb.store.time_bucket_updater import decode_bucket, group_changes, sum_changes
from beliefdb.store.time_buckets import BatchSum, Level, TimeBucket, get_bucket_bounds, is_split
from beliefdb.store.timeline import BatchChanges


def sum_window(
    database: Database, head: Head, window: Window, level: Level = Level.ROOT
) -> dict[int, BatchSum]:
    """Return the unweighted sum of the active batches of `head` in `window`, by bucket of `level`.

    The keys are the starts of the buckets that have a batch in the window.
    """
    start, end = max(window.start, buckets.MIN_TIME), min(window.end, buckets.MAX_TIME)
    sums: dict[int, BatchSum] = {}
    if start < end:
        for period_start, batch_sum in _iter_terms(database, head, start, end, level):
            sums.setdefault(period_start, BatchSum()).add_sum(batch_sum)
    return {period_start: batch_sum for period_start, batch_sum in sums.items() if batch_sum.batch_count}


def _iter_terms(
    database: Database, head: Head, start: int, end: int, level: Level
) -> Iterator[tuple[int, BatchSum]]:
    """Yield terms whose sums by key are the result of `sum_window`."""
    name, version = head.name, head.version
    scan_range = partial(_scan_range, database, head, level)
    stored_buckets = []
    if version >= buckets.UPDATE_INTERVAL:
        ranges = _list_bucket_ranges(start, end, level)
        stored_buckets = database.run_read(lambda queries: queries.timeline.list_buckets(name, ranges))
    indexed_version = max((bucket.version or 0 for bucket in stored_buckets), default=0)
    # A large state has no buckets or outdated ones, and an early version is far from them too.
    if abs(version - indexed_version) >= version:
        yield from scan_range(version, start, end)
        return

    unsplit_ranges: list[list[int]] = []
    can_extend_range = False
    for bucket in sorted(stored_buckets, key=lambda bucket: (bucket.start, bucket.level)):
        bucket_start, bucket_end = get_bucket_bounds(bucket.level, bucket.start)
        if _is_summed_whole(bucket, bucket_end, start, end, level):
            if bucket.batch_count:
                yield get_bucket_bounds(level, bucket_start)[0], decode_bucket(bucket)
            can_extend_range = False
        elif not is_split(bucket.level, bucket.batch_count):
            if not can_extend_range:
                unsplit_ranges.append([max(start, bucket_start), 0])
            unsplit_ranges[-1][1] = min(end, bucket_end)
            can_extend_range = True
    for range_start, range_end in unsplit_ranges:
        yield from scan_range(indexed_version, range_start, range_end)
    for changes in iter_batch_changes(database, head, indexed_version):
        yield from _sum_by_period(changes.select_range(start, end), level)


def _is_summed_whole(bucket: TimeBucket, bucket_end: int, start: int, end: int, level: Level) -> bool:
    """Return whether `bucket` lies within [`start`, `end`) and within one period of `level`."""
    return bucket.level >= level and start <= bucket.start and bucket_end <= end


def _list_bucket_ranges(start: int, end: int, level: Level) -> list[tuple[int, int, int]]:
    """Return the ranges of (level, start, end) that hold the buckets which a sum over a window can need.

    These are all that overlap the window down to `level`, and below it the children of the buckets that
    the window's ends cut.
    """
    ranges = []
    for child_level in Level:
        first_start, _ = get_bucket_bounds(child_level, start)
        if child_level <= level:
            ranges.append((child_level.value, first_start, end))
            continue
        for parent_start, parent_end in {
            get_bucket_bounds(child_level - 1, time) for time in (start, end - 1)
        }:
            if parent_start < start or end < parent_end:
                ranges.append((child_level.value, max(parent_start, first_start), min(parent_end, end)))
    return ranges


def _scan_range(
    database: Database, head: Head, level: Level, version: int, start: int, end: int
) -> Iterator[tuple[int, BatchSum]]:
    """Yield the sums by period of the batches in [`start`, `end`) at `version`, read from the history."""
    for page in iter_active_batches(database, head, Window(start, end), version):
        batches = BatchChanges.from_batches(page.observed_at, page.encoded_statistics)
        yield from _sum_by_period(batches, level)


def _sum_by_period(changes: BatchChanges, level: Level) -> Iterator[tuple[int, BatchSum]]:
    """Yield the start of each bucket of `level` that `changes` affect, with their sum."""
    # Any order is sorted enough for the root, which is the only bucket of its level.
    sorted_changes = changes if level == Level.ROOT else changes.sort_by_time()
    for period_start, _, group in group_changes(sorted_changes, level):
        yield period_start, sum_changes(group)
