"""The change point question: at which observation time did a belief's parameter change?"""

import numpy as np

from beliefdb import limits
from beliefdb.errors import TooLarge
from beliefdb.ledger.read.period_loader import PeriodLoader
from beliefdb.ledger.read.periods import PeriodSeries
from beliefdb.ledger.read.views import BeliefSnapshot
from beliefdb.questions.schemas import ChangePointQuery
from beliefdb.schemas.responses import ChangePointCandidate, ChangePointResponse
from beliefdb.stats.analysis.evidence import find_change_point
from beliefdb.stats.dynamic import find_dispersed_change_point, supports_dynamic_model
from beliefdb.stats.numerics.precision_errors import translate_arithmetic_errors
from beliefdb.validation import timestamps

_MIN_CANDIDATE_LIMIT = 10


@translate_arithmetic_errors()
def find_change_points(
    loader: PeriodLoader, snapshot: BeliefSnapshot, query: ChangePointQuery
) -> ChangePointResponse:
    """Return the most probable times of a single change, and the log Bayes factor for a change."""
    model = snapshot.head.model
    if snapshot.dynamic:
        unit, periods, _ = snapshot.dynamic.series
        probabilities, log_bayes_factor = find_dispersed_change_point(model, periods)
    else:
        unit, periods, _ = _load_finest_series(loader, snapshot)
        probabilities, log_bayes_factor = find_change_point(model, [period.statistics for period in periods])
    candidates = [
        ChangePointCandidate(
            observed_at=timestamps.from_microseconds(periods[index + 1].start),
            probability=float(probabilities[index]),
        )
        for index in np.argsort(-probabilities, kind="stable")[: query.limit].tolist()
    ]
    return ChangePointResponse(
        **snapshot.get_receipt_fields(),
        model=snapshot.model_name,
        period=unit,
        changes=candidates,
        candidates=len(probabilities),
        log_bayes_factor=log_bayes_factor,
    )


def _load_finest_series(loader: PeriodLoader, snapshot: BeliefSnapshot) -> PeriodSeries:
    """Return a period for each observation time or, if a scalar family has too many, calendar periods."""
    head, window = snapshot.head, snapshot.window
    microseconds_per_period = 2 * head.model.family.estimate_cost_microseconds(head.totals)
    max_periods = max(_MIN_CANDIDATE_LIMIT, limits.MAX_COST_MICROSECONDS // microseconds_per_period)
    try:
        return loader.load_series(head, window, "instant", max_periods)
    except TooLarge:
        if not supports_dynamic_model(head.model):
            raise
    return loader.load_series(head, window, None, max_periods)
