"""Sum batches with a half-life, by extending a cached sum with the entries and the time that have passed.

A batch's weight is rounded relative to a multiple of the half-life, so it is the same number, up to a power
of two, whenever it is computed. A sum therefore does not depend on how it was built, and subtracting a batch
is exact.
"""

from collections import deque
from collections.abc import Hashable, Iterable
from typing import Self

from msgspec import Struct
from msgspec.structs import replace

from beliefdb.chain.head import Head
from beliefdb.chain.view import UNBOUNDED_WINDOW, BatchPage, Window
from beliefdb.concurrency.lru_cache import ThreadSafeLRUCache
from beliefdb.ledger.read.batch_scanner import find_next_batch_time, iter_active_batches, iter_batch_changes
from beliefdb.stats.numerics import exact_sums
from beliefdb.stats.numerics.exact_sums import ExactNumber, Statistics
from beliefdb.stats.numerics.fraction import Fraction
from beliefdb.store import Database
from beliefdb.store.rows import BeliefRow
from beliefdb.store.timeline import BatchChanges

# The capacity of the cache, the size of the largest sum that it keeps, and a sum's overhead, in numbers.
_CACHE_CAPACITY = 250_000
_MAX_CACHED_NUMBERS = 25_000
_CACHE_ENTRY_OVERHEAD = 10
# `estimate_batch_count` stops counting the batches that enter or leave a window at this many.
_MAX_COUNTED_BATCHES = 1_000


class DecayedSum(Struct):
    """The sum of the batches in [`start`, `end`) at one version, with ages measured from `anchor`.

    No batch lies in [`start`, `first_time`) or in [`end`, `next_time`), so the window can move that far
    without a query.
    """

    version: int
    hash: str
    half_life: int
    anchor: int
    start: int
    first_time: int
    end: int
    next_time: int
    totals: Statistics
    weight: ExactNumber = 0

    @classmethod
    def create_empty(cls, head: Head, window: Window) -> Self:
        """Return the sum of `window` at `head`, before its batches are added."""
        return cls(
            version=head.version,
            hash=head.hash,
            half_life=window.half_life or 0,
            anchor=_get_anchor(window),
            start=window.start,
            first_time=window.start,
            end=window.end,
            next_time=window.end,
            totals=head.model.family.create_empty_statistics(),
        )

    @classmethod
    def from_history(cls, head: Head, window: Window, history: BatchPage) -> Self:
        """Return the sum of `window`, given every batch that is active at `head`."""
        decayed = cls.create_empty(head, window)
        decayed.first_time = decayed.next_time = UNBOUNDED_WINDOW.end
        decayed.include_changes(
            BatchChanges.from_batches(history.observed_at, history.encoded_statistics), window
        )
        return decayed

    def include_changes(self, changes: BatchChanges, window: Window) -> None:
        """Add the `changes` that are in `window`, and shorten the ranges that have no batch."""
        included = changes.select_range(window.start, window.end)
        self.add_changes(included)
        self.first_time = min([self.first_time, *(time for time in changes.times if time >= window.start)])
        self.end = max([self.end - 1, *included.times]) + 1
        self.next_time = min([self.next_time, *(time for time in changes.times if time >= window.end)])

    def copy_at_anchor(self, anchor: int) -> DecayedSum:
        """Return a copy that can be mutated, with ages measured from `anchor` if that is later."""
        copy = replace(self, totals=exact_sums.copy_statistics(self.totals))
        if anchor > self.anchor:
            factor = Fraction(1, 2 ** ((anchor - self.anchor) // self.half_life))
            copy.anchor = anchor
            copy.totals = exact_sums.scale_statistics(self.totals, factor)
            copy.weight *= factor
        return copy

    def add_changes(self, changes: BatchChanges) -> None:
        """Add the weighted `changes` to the totals and to the weight."""
        if changes.times:
            numerators, denominator = self._compute_weights(changes.times)
            weights = [sign * numerator for sign, numerator in zip(changes.signs, numerators, strict=True)]
            change = exact_sums.compute_weighted_sum(changes.encoded_statistics, weights, denominator)
            exact_sums.add_in_place(self.totals, change)
            self.weight += Fraction(sum(weights), denominator)

    def get_totals(self, origin: int) -> tuple[Statistics, float]:
        """Return the totals and the total weight, with ages measured from `origin`."""
        (numerator,), denominator = self._compute_weights([origin])
        factor = Fraction(denominator, numerator)
        return exact_sums.scale_statistics(self.totals, factor), float(self.weight * factor)

    def is_current(self, head: Head, window: Window) -> bool:
        """Return whether this is already the sum of `window` at `head`."""
        return self.hash == head.hash and window.origin < self.anchor and not self.list_moved_ranges(window)

    def list_moved_ranges(self, window: Window) -> list[tuple[int, int, int]]:
        """Return the sign, start and end of each range whose batches moving to `window` adds or removes."""
        ranges = []
        if window.start < self.start:
            ranges.append((1, window.start, self.start))
        if window.start > self.first_time:
            ranges.append((-1, self.first_time, window.start))
        if window.end < self.end:
            ranges.append((-1, window.end, self.end))
        if window.end > self.next_time:
            ranges.append((1, self.next_time, window.end))
        return ranges

    def _compute_weights(self, times: list[int]) -> tuple[list[int], int]:
        """Return the weights of `times`, as numerators and a common denominator."""
        return Window(self.start, self.end, self.half_life, self.anchor).compute_weights(times)


type CacheItem = tuple[Hashable, DecayedSum]


class DecayedSumLoader:
    """Load decayed totals. Only the first request for a belief and a view reads the whole window."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._cache: ThreadSafeLRUCache[Hashable, DecayedSum] = ThreadSafeLRUCache(
            _CACHE_CAPACITY, lambda decayed: _CACHE_ENTRY_OVERHEAD + exact_sums.count_numbers(decayed.totals)
        )
        self._new_keys: deque[Hashable] = deque(maxlen=_CACHE_CAPACITY // _CACHE_ENTRY_OVERHEAD)

    def has_sum(self, name: str, window: Window) -> bool:
        """Return whether a sum is cached that `load_sum` can extend to `window`."""
        return self._find_overlapping_sum(name, window) is not None

    def load_sum(self, head: Head, window: Window, history: BatchPage | None = None) -> DecayedSum:
        """Return the sum of `window` at `head`. If `history` is given, it has every active batch."""
        cached = self._find_overlapping_sum(head.name, window)
        if cached and cached.is_current(head, window):
            return cached
        if history is not None:
            cached, decayed = None, DecayedSum.from_history(head, window, history)
        elif cached and self._is_on_chain(cached, head):
            decayed = cached.copy_at_anchor(_get_anchor(window))
            self._move_window(decayed, head, window)
            self._advance_version(decayed, head, window)
        else:
            cached, decayed = None, DecayedSum.create_empty(head, window)
            self._add_range(decayed, head, 1, window.start, window.end)
        key = None if window.cache_key is None else (head.name, window.cache_key)
        is_newer = cached is None or cached.version <= head.version
        if key is not None and is_newer and exact_sums.count_numbers(decayed.totals) <= _MAX_CACHED_NUMBERS:
            self._cache.put(key, decayed)
            self._new_keys.append(key)
        return decayed

    def drain_new_items(self) -> list[CacheItem]:
        """Return the cached sums that have changed since the last call. This method is not thread-safe."""
        items = [(key, decayed) for key in set(self._new_keys) if (decayed := self._cache.get(key))]
        self._new_keys.clear()
        return items

    def add_items(self, items: Iterable[CacheItem]) -> None:
        """Cache the sums that another process has computed."""
        for key, decayed in items:
            self._cache.put(key, decayed)

    def estimate_batch_count(self, row: BeliefRow, window: Window) -> int:
        """Return an approximate upper bound on the batches that `load_sum` would read."""
        cached = self._find_overlapping_sum(row.name, window)
        if cached is None:
            return row.version
        ranges = cached.list_moved_ranges(window) if row.version > _MAX_COUNTED_BATCHES else []
        if any(self._has_many_batches(row.name, cached.version, start, end) for _, start, end in ranges):
            return row.version
        return abs(row.version - cached.version) + len(ranges) * _MAX_COUNTED_BATCHES

    def _find_overlapping_sum(self, name: str, window: Window) -> DecayedSum | None:
        """Return the cached sum of belief `name` for the view of `window`, if their times overlap."""
        cached = self._cache.get((name, window.cache_key))
        if cached and max(cached.start, window.start) < min(cached.end, window.end):
            return cached
        return None

    def _is_on_chain(self, cached: DecayedSum, head: Head) -> bool:
        """Return whether the belief's chain has the entry of `cached`. A purge replaces a chain."""
        if cached.version == head.version:
            return cached.hash == head.hash
        return cached.hash == self._database.run_read(
            lambda queries: queries.timeline.get_entry_hash(head.name, cached.version)
        )

    def _move_window(self, decayed: DecayedSum, head: Head, window: Window) -> None:
        """Make `decayed` the sum of `window`, at its own version."""
        for sign, start, end in decayed.list_moved_ranges(window):
            self._add_range(decayed, head, sign, start, end)
        if not decayed.start <= window.start <= decayed.first_time:
            decayed.first_time = find_next_batch_time(
                self._database, head.name, decayed.version, window.start
            )
        decayed.start = window.start
        if not decayed.end <= window.end <= decayed.next_time:
            decayed.end = window.end
            decayed.next_time = find_next_batch_time(self._database, head.name, decayed.version, window.end)

    def _advance_version(self, decayed: DecayedSum, head: Head, window: Window) -> None:
        """Apply the entries between the version of `decayed` and that of `head`."""
        for changes in iter_batch_changes(self._database, head, decayed.version):
            decayed.include_changes(changes, window)
        decayed.version, decayed.hash = head.version, head.hash

    def _add_range(self, decayed: DecayedSum, head: Head, sign: int, start: int, end: int) -> None:
        """Add the batches in [`start`, `end`), times `sign`, to `decayed`."""
        for page in iter_active_batches(self._database, head, Window(start, end), decayed.version):
            decayed.add_changes(BatchChanges.from_batches(page.observed_at, page.encoded_statistics, sign))

    def _has_many_batches(self, name: str, version: int, start: int, end: int) -> bool:
        """Return whether [`start`, `end`) has over `_MAX_COUNTED_BATCHES` batches at `version`."""
        time = self._database.run_read(
            lambda queries: queries.timeline.find_batch_time(name, version, start, end, _MAX_COUNTED_BATCHES)
        )
        return time is not None


def _get_anchor(window: Window) -> int:
    """Return the first multiple of the half-life of `window` after its origin."""
    assert window.half_life is not None
    return (window.origin // window.half_life + 1) * window.half_life
