"""The latest periods of a belief, from which a client can draw a sparkline."""

from beliefdb import limits
from beliefdb.ledger.read.period_loader import PeriodLoader
from beliefdb.ledger.read.views import BeliefSnapshot
from beliefdb.schemas.responses import RecentPeriod, RecentPeriods
from beliefdb.stats.dynamic import supports_dynamic_model
from beliefdb.stats.numerics import exact_sums
from beliefdb.validation import timestamps

_MAX_PERIOD_COUNT = 24


def load_recent_periods(
    loader: PeriodLoader, snapshot: BeliefSnapshot, parameters: list[str]
) -> RecentPeriods | None:
    """Return the latest periods with the MLE of `parameters`, or None if the belief cannot have a trend."""
    head = snapshot.head
    if not supports_dynamic_model(head.model) or snapshot.has_half_life:
        return None
    series = loader.load_series(head, snapshot.window, None, limits.MAX_PERIODS)
    periods = []
    for start, statistics in series.periods[-_MAX_PERIOD_COUNT:]:
        estimates = head.model.family.compute_mle(statistics, parameters)
        periods.append(
            RecentPeriod(
                observed_at=timestamps.from_microseconds(start),
                totals=exact_sums.round_statistics(statistics),
                mle={name: estimate.value for name, estimate in estimates.items() if name in parameters},
            )
        )
    return RecentPeriods(period=series.unit, periods=periods)
