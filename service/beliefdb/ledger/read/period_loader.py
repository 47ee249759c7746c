"""Loading a belief's periods and fitting the dynamic model to them, with caches for both."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import msgspec

from beliefdb import limits
from beliefdb.chain.head import Head
from beliefdb.chain.view import UNBOUNDED_WINDOW, BatchPage, Window
from beliefdb.concurrency.lru_cache import ThreadSafeLRUCache
from beliefdb.errors import TooLarge
from beliefdb.ledger.read.batch_scanner import iter_active_batches
from beliefdb.ledger.read.period_pages import load_period_pages
from beliefdb.ledger.read.periods import PeriodAccumulator, PeriodSeries, PeriodUnit
from beliefdb.ledger.record_source import DatabaseRecordSource
from beliefdb.stats.dynamic import DynamicFit, create_fit
from beliefdb.stats.numerics.exact_sums import Statistics
from beliefdb.store import Database

# A cached accumulator that is further behind than this is rebuilt, which is faster per batch.
_MAX_ENTRIES_TO_CATCH_UP = 1000
# The capacities of the caches, in periods. A fit holds the state of every filter at each period.
_ACCUMULATOR_CACHE_PERIODS = 30_000
_FIT_CACHE_PERIODS = 3_000


class FittedSeries(NamedTuple):
    """A belief's periods, and the dynamic model fitted to them."""

    series: PeriodSeries
    fit: DynamicFit
    # The fit of `series.latest_instants`, if there are any.
    latest_fit: DynamicFit | None

    def get_forecast_fit(self) -> DynamicFit:
        """Return the fit that predicts the next batch.

        Merging times averages out the variation between them. If the latest times show such variation, the
        fit of the merged periods would be overconfident about one batch.
        """
        return self.latest_fit if self.latest_fit and self.latest_fit.rejects_constant else self.fit

    def score_batch(
        self, observed_at: int, statistics: Statistics, batch: Any
    ) -> tuple[float | None, float | None]:
        """Return a batch's log evidence and surprise, which are None if it precedes the forecast fit."""
        fit = self.get_forecast_fit()
        if fit is self.latest_fit and observed_at < self.series.latest_instants[0].start:
            return None, None
        return fit.score_batch(observed_at, statistics, batch)


class _Checkpoint(NamedTuple):
    """The periods of a belief's whole history up to the entry with `version` and `hash`."""

    version: int
    hash: str
    accumulator: PeriodAccumulator


class PeriodLoader:
    """Loads periods. After a write it reads only the new entries, unless one of them retracts a batch."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._checkpoints: ThreadSafeLRUCache[tuple[str, PeriodUnit | None], _Checkpoint] = (
            ThreadSafeLRUCache(_ACCUMULATOR_CACHE_PERIODS, lambda checkpoint: 2 + len(checkpoint.accumulator))
        )
        # The hash identifies the prior and every batch, so a cached fit is never stale.
        self._fits: ThreadSafeLRUCache[tuple[str, Window, PeriodUnit | None], FittedSeries] = (
            ThreadSafeLRUCache(
                _FIT_CACHE_PERIODS,
                lambda fitted: 5 + len(fitted.series.periods) + len(fitted.series.latest_instants),
            )
        )

    def fit_series(
        self, head: Head, window: Window | None, unit: PeriodUnit | None, max_periods: int
    ) -> FittedSeries:
        """Return the periods that `load_series` gives, with the dynamic model fitted to them."""
        key = head.hash, window or UNBOUNDED_WINDOW, unit
        if fitted := self._fits.get(key):
            return fitted
        series = self.load_series(head, window, unit, max_periods)
        latest_fit = create_fit(head.model, series.latest_instants) if series.latest_instants else None
        return self._fits.put(key, FittedSeries(series, create_fit(head.model, series.periods), latest_fit))

    def load_series(
        self, head: Head, window: Window | None, unit: PeriodUnit | None, max_periods: int
    ) -> PeriodSeries:
        """Return the batches in `window` that are active at `head`, by `unit` or an automatic one if None.

        Raise TooLarge if `unit` gives more than `max_periods`.
        """
        checkpoint = None if window else self._checkpoints.get((head.name, unit))
        if checkpoint and (page := _read_new_batches(self._database, head, checkpoint)) is not None:
            accumulator = checkpoint.accumulator.copy()
            accumulator.add_batches(page, UNBOUNDED_WINDOW)
            _check_period_count(accumulator, unit, max_periods)
        else:
            accumulator = self._accumulate_periods(head, window or UNBOUNDED_WINDOW, unit, max_periods)
        if window is None and head.is_small() and (checkpoint is None or checkpoint.version <= head.version):
            self._checkpoints.put((head.name, unit), _Checkpoint(head.version, head.hash, accumulator))
        return accumulator.to_series()

    def _accumulate_periods(
        self, head: Head, window: Window, unit: PeriodUnit | None, max_periods: int
    ) -> PeriodAccumulator:
        """Sum the periods of `window`, from the time buckets if they can stand for the batches."""
        pages: Iterable[BatchPage]
        min_unit: PeriodUnit = "instant"
        if window.half_life is None and head.version > limits.MAX_AUTOMATIC_PERIODS and head.is_small():
            min_unit, pages = load_period_pages(self._database, head, window, unit, max_periods)
        else:
            pages = iter_active_batches(self._database, head, window)
        accumulator = PeriodAccumulator(head.model.family.create_empty_statistics, unit, min_unit)
        for page in pages:
            accumulator.add_batches(page, window)
            _check_period_count(accumulator, unit, max_periods)
        return accumulator


def _read_new_batches(database: Database, head: Head, checkpoint: _Checkpoint) -> BatchPage | None:
    """Return the batches after `checkpoint` up to `head`, or None if they do not simply extend it."""
    entry_count = head.version - checkpoint.version
    if not 0 <= entry_count <= _MAX_ENTRIES_TO_CATCH_UP:
        return None
    source = DatabaseRecordSource(database)
    records = source.list_records(head.name, checkpoint.version, head.version, entry_count + 1)
    rows = [record.row for record in records]
    # After a purge, another chain can have the same name.
    if len(rows) != entry_count + 1 or rows[0].hash != checkpoint.hash:
        return None
    page = BatchPage([], [])
    for row in rows[1:]:
        if row.retracts is not None:
            return None
        if row.observed_at is not None and row.statistics is not None:
            page.observed_at.append(row.observed_at)
            page.encoded_statistics.append(msgspec.json.decode(row.statistics))
    return page


def _check_period_count(accumulator: PeriodAccumulator, unit: PeriodUnit | None, max_periods: int) -> None:
    """Raise TooLarge if the explicit `unit` has given more than `max_periods`."""
    if unit is None or len(accumulator) <= max_periods:
        return
    if unit == "instant":
        raise TooLarge(
            f"this view has over {max_periods:,} distinct observed_at, which is the limit for this belief; "
            "narrow it with since and until"
        )
    raise TooLarge(
        f'period is "{unit}", which gives over {max_periods:,} periods; '
        "expected a longer period, or a view narrowed with since"
    )
