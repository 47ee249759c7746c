"""Define the input and the output of the dynamic model, and convert the time between periods to steps."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from beliefdb.stats.numerics.exact_sums import FloatArray, Statistics

# A longer gap would leave even the smallest drifts with no information about the level.
_MAX_STEP_COUNT = 1000
# The typical spacing is at least this fraction of the mean interval.
_MIN_FRACTION_OF_MEAN = 0.25


class Period(NamedTuple):
    """The totals of the batches in one period, which may be empty."""

    start: int  # microseconds
    statistics: Statistics


class PeriodSummary(NamedTuple):
    """A period's data against its prediction, and the level after it, on the first parameter's scale."""

    mle: float | None
    # The level, given this period and the earlier ones.
    mean: float | None
    interval: tuple[float, float] | None
    # The interval for `mle` and the two-sided p-value of the period, given the earlier periods only.
    predictive_interval: tuple[float, float] | None
    surprise: float | None


def iter_filter_steps(
    summaries: FloatArray, step_counts: FloatArray
) -> Iterator[tuple[FloatArray, FloatArray, bool]]:
    """Yield each period's summary and step count, with an axis for the filters, and whether it has data."""
    by_period = summaries.swapaxes(0, 1)[..., None]
    has_data = by_period.any(axis=tuple(range(1, by_period.ndim)))
    return zip(by_period, step_counts[..., None], has_data.tolist(), strict=True)


def count_drift_steps(starts: Sequence[int]) -> FloatArray:
    """Return the number of steps of drift before each period: its gap in typical spacings, and at least 1.

    The typical spacing is the mean of the intervals near the median, which is 30.4 days for calendar months.
    If periods come in bursts, the median is the spacing within a burst, so the mean of all intervals but the
    longest sets a lower bound.
    """
    step_counts = np.ones(len(starts))
    if len(starts) > 2:
        intervals = np.maximum(np.diff(starts), 1).astype(float)
        ascending = np.sort(intervals)
        median = ascending[(len(ascending) - 1) // 2]
        regular_spacing = intervals[abs(intervals - median) <= median / 4].mean()
        spacing = max(regular_spacing, _MIN_FRACTION_OF_MEAN * ascending[:-1].mean())
        step_counts[1:] = np.clip(np.rint(intervals / spacing), 1, _MAX_STEP_COUNT)
    return step_counts
