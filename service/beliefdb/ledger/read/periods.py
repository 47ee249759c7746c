"""Grouping a belief's batches into periods, by observation time or by a calendar unit."""

from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from beliefdb import limits
from beliefdb.chain.view import BatchPage, Window
from beliefdb.stats.dynamic import Period
from beliefdb.stats.numerics import exact_sums
from beliefdb.stats.numerics.exact_sums import Statistics

# With "instant", each distinct observation time is a period.
type PeriodUnit = Literal["instant", "second", "minute", "hour", "day", "week", "month", "year"]

# A period of each unit lies within one period of the next, so totals can be regrouped without the batches.
_NEXT_NESTED_UNIT: dict[PeriodUnit, PeriodUnit] = {
    "instant": "second",
    "second": "minute",
    "minute": "hour",
    "hour": "day",
}
# Weeks do not nest in months, so each of these is grouped from days.
_UNITS_ABOVE_DAY: tuple[PeriodUnit, ...] = "week", "month", "year"
_NUMPY_UNITS: dict[PeriodUnit, str] = {
    "instant": "us",
    "second": "s",
    "minute": "m",
    "hour": "h",
    "day": "D",
    "week": "W",
    "month": "M",
    "year": "Y",
}
# numpy's weeks start on Thursday, and ISO weeks three days earlier.
_ISO_WEEK_OFFSET_MICROSECONDS = 3 * 86_400_000_000


class PeriodSeries(NamedTuple):
    """The periods that have data, in ascending order, and the unit by which they are grouped."""

    unit: PeriodUnit
    periods: list[Period]
    # If an automatic unit has merged observation times, a period for each of the latest ones.
    latest_instants: list[Period]


class PeriodAccumulator:
    """Sums batches by period, exactly and in any order.

    Without a `fixed_unit`, it uses the finest unit, from `min_unit` on, that gives at most
    `MAX_AUTOMATIC_PERIODS`.
    """

    def __init__(
        self,
        create_empty_statistics: Callable[[], Statistics],
        fixed_unit: PeriodUnit | None,
        min_unit: PeriodUnit = "instant",
    ) -> None:
        self._create_empty_statistics = create_empty_statistics
        self._fixed_unit = fixed_unit
        self._unit: PeriodUnit = fixed_unit or min_unit
        self._totals_by_start: dict[int, Statistics] = {}
        # These are maintained only once an automatic unit is coarser than "instant".
        self._latest_totals_by_time: dict[int, Statistics] = {}

    def __len__(self) -> int:
        return len(self._totals_by_start) + len(self._latest_totals_by_time)

    def copy(self) -> Self:
        """Return an accumulator with the same periods that can be extended independently."""
        accumulator = type(self)(self._create_empty_statistics, self._fixed_unit)
        accumulator._unit = self._unit
        accumulator._totals_by_start = self._totals_by_start.copy()
        accumulator._latest_totals_by_time = self._latest_totals_by_time.copy()
        return accumulator

    def add_batches(self, page: BatchPage, window: Window) -> None:
        """Add the batches of `page`, with the weights of `window`."""
        starts = truncate_times(page.observed_at, self._unit)
        while self._fixed_unit is None and self._unit in _NEXT_NESTED_UNIT:
            if len(self._totals_by_start.keys() | set(starts.tolist())) <= limits.MAX_AUTOMATIC_PERIODS:
                break
            if self._unit == "instant":
                self._latest_totals_by_time = self._totals_by_start
            self._unit = _NEXT_NESTED_UNIT[self._unit]
            self._totals_by_start = self._regroup_totals(self._unit)
            starts = truncate_times(page.observed_at, self._unit)
        self._add_page(self._totals_by_start, enumerate(starts.tolist()), page, window)
        if self._fixed_unit is None and self._unit != "instant":
            self._update_latest_totals(page, window)

    def to_series(self) -> PeriodSeries:
        """Return the periods so far."""
        unit, totals_by_start = self._unit, self._totals_by_start
        if self._fixed_unit is None:
            for coarser_unit in _UNITS_ABOVE_DAY:
                if len(totals_by_start) <= limits.MAX_AUTOMATIC_PERIODS:
                    break
                unit, totals_by_start = coarser_unit, self._regroup_totals(coarser_unit)
        return PeriodSeries(unit, _sort_periods(totals_by_start), _sort_periods(self._latest_totals_by_time))

    def _update_latest_totals(self, page: BatchPage, window: Window) -> None:
        """Add the batches of `page` that are at one of the latest times, and drop the earlier times."""
        totals_by_time = self._latest_totals_by_time
        min_time = min(sorted({*totals_by_time, *page.observed_at})[-limits.MAX_AUTOMATIC_PERIODS :])
        totals_by_time = {time: totals for time, totals in totals_by_time.items() if time >= min_time}
        latest_times = ((index, time) for index, time in enumerate(page.observed_at) if time >= min_time)
        self._add_page(totals_by_time, latest_times, page, window)
        self._latest_totals_by_time = totals_by_time

    def _add_page(
        self,
        totals_by_start: dict[int, Statistics],
        indexed_starts: Iterable[tuple[int, int]],
        page: BatchPage,
        window: Window,
    ) -> None:
        """Add batches of `page` to periods. `indexed_starts` has each batch's index and period start."""
        indices_by_start: dict[int, list[int]] = {}
        for index, start in indexed_starts:
            indices_by_start.setdefault(start, []).append(index)
        for start, indices in indices_by_start.items():
            times = [page.observed_at[index] for index in indices]
            statistics = [page.encoded_statistics[index] for index in indices]
            self._add_statistics(totals_by_start, start, window.sum_batches(BatchPage(times, statistics)))

    def _regroup_totals(self, unit: PeriodUnit) -> dict[int, Statistics]:
        """Return the totals summed by the coarser `unit`."""
        starts = truncate_times(list(self._totals_by_start), unit).tolist()
        regrouped: dict[int, Statistics] = {}
        for start, statistics in zip(starts, self._totals_by_start.values(), strict=True):
            self._add_statistics(regrouped, start, statistics)
        return regrouped

    def _add_statistics(
        self, totals_by_start: dict[int, Statistics], start: int, statistics: Statistics
    ) -> None:
        """Add `statistics` to a period. It replaces the period's totals, which copies and series share."""
        totals = totals_by_start.get(start) or self._create_empty_statistics()
        totals_by_start[start] = exact_sums.add_statistics(totals, statistics)


def _sort_periods(totals_by_start: dict[int, Statistics]) -> list[Period]:
    """Return the periods of `totals_by_start` in ascending order."""
    return [Period(start, totals_by_start[start]) for start in sorted(totals_by_start)]


def truncate_times(times: list[int], unit: PeriodUnit) -> NDArray[np.int64]:
    """Return the start of the UTC period of `unit` that contains each of `times`, all in microseconds."""
    offset = _ISO_WEEK_OFFSET_MICROSECONDS if unit == "week" else 0
    instants = (np.array(times, np.int64) + offset).astype("datetime64[us]")
    starts = instants.astype(f"datetime64[{_NUMPY_UNITS[unit]}]").astype("datetime64[us]")
    return starts.astype(np.int64) - offset
