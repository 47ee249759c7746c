"""Load the periods of a long history from its time buckets, as if each period were one batch."""

from collections.abc import Iterator

from beliefdb import limits
from beliefdb.chain.head import Head
from beliefdb.chain.view import BatchPage, Window
from beliefdb.ledger.read.batch_scanner import iter_active_batches
from beliefdb.ledger.read.periods import PeriodUnit
from beliefdb.ledger.read.window_sums import sum_window
from beliefdb.stats.numerics import exact_sums
from beliefdb.store import Database
from beliefdb.store.time_buckets import FIXED_WIDTHS, Level

# The coarsest level whose buckets each lie within one period of the unit.
_LEVELS: dict[PeriodUnit, Level] = {
    "instant": Level.INSTANT,
    "second": Level.SECOND,
    "minute": Level.MINUTE,
    "hour": Level.HOUR,
    "day": Level.DAY,
    "week": Level.DAY,
    "month": Level.MONTH,
    "year": Level.YEAR,
}
# An accumulator groups the longer automatic units from days.
_AUTOMATIC_UNITS_BELOW_DAY: tuple[PeriodUnit, ...] = "second", "minute", "hour"


def load_period_pages(
    database: Database, head: Head, window: Window, unit: PeriodUnit | None, max_periods: int
) -> tuple[PeriodUnit, Iterator[BatchPage]]:
    """Return a `min_unit` and pages for which a `PeriodAccumulator` has the periods of `window` by `unit`."""

    def list_latest_periods(period_unit: PeriodUnit, limit: int) -> list[int]:
        """Return the starts of the latest `limit` periods, latest first."""
        width = FIXED_WIDTHS[_LEVELS[period_unit]]
        return database.run_read(
            lambda queries: queries.timeline.list_latest_periods(
                head.name, head.version, window.start, window.end, width, limit
            )
        )

    def iter_pages(*parts: tuple[int, int, PeriodUnit]) -> Iterator[BatchPage]:
        """Yield the periods of each part, which is a start, an end and a unit."""
        for start, end, part_unit in parts:
            sums = sum_window(database, head, Window(start, end), _LEVELS[part_unit])
            if sums:
                yield BatchPage(
                    list(sums), [exact_sums.encode_statistics(item.totals) for item in sums.values()]
                )

    if unit == "instant" and len(list_latest_periods(unit, max_periods + 1)) > max_periods:
        # The accumulator's caller stops this scan at the first page that exceeds the limit.
        return unit, iter_active_batches(database, head, window)
    if unit is not None:
        return unit, iter_pages((window.start, window.end, unit))
    max_count = limits.MAX_AUTOMATIC_PERIODS
    latest_times = list_latest_periods("instant", max_count + 1)
    if len(latest_times) <= max_count:
        return "instant", iter_pages((window.start, window.end, "instant"))
    fitting_units = (
        candidate
        for candidate in _AUTOMATIC_UNITS_BELOW_DAY
        if len(list_latest_periods(candidate, max_count + 1)) <= max_count
    )
    min_unit: PeriodUnit = next(fitting_units, "day")
    # The accumulator also keeps a period for each of the latest times.
    boundary = latest_times[max_count - 1]
    return min_unit, iter_pages((window.start, boundary, min_unit), (boundary, window.end, "instant"))
