"""Summarize each period of a series from the states of the constant model or of the dynamic one."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from beliefdb.stats.dynamic import mixtures, predictions
from beliefdb.stats.dynamic.array_moments import compute_means
from beliefdb.stats.dynamic.filters import index_fields
from beliefdb.stats.dynamic.periods import Period, PeriodSummary
from beliefdb.stats.families.scalar_base import AnyScalarFamily
from beliefdb.stats.numerics.exact_sums import FloatArray


class States(NamedTuple):
    """Mixtures of conjugate priors, with a row for each period and a column for each component."""

    # The first period before which the posterior is proper.
    first_index: int
    # The level before each period from that one on, and in an extra row after the last period.
    levels: Any
    level_weights: FloatArray
    # The period's own parameter, given the earlier periods.
    forecasts: Any
    forecast_weights: FloatArray


def summarize_periods(
    family: AnyScalarFamily, periods: Sequence[Period], states: States | None, level: float, is_exact: bool
) -> list[PeriodSummary]:
    """Return the summary of each period. `states` is None if the posterior is never proper."""
    # Row i has the mean and the bounds of the level before period i.
    estimates = np.full((len(periods) + 1, 3), np.nan)
    # Row i has the predictive bounds and the surprise of period i.
    prediction_rows = np.full((len(periods), 3), np.nan)
    if states is not None:
        first_index = states.first_index
        estimates[first_index:] = _estimate_levels(family, states, level, is_exact)
        prediction_rows[first_index:] = _predict_periods(
            family, periods[first_index:], states, level, is_exact
        )

    parameter = family.parameters[0]
    summaries = []
    for period, (mean, *bounds), (*predictive_bounds, surprise) in zip(
        periods, estimates[1:].tolist(), prediction_rows.tolist(), strict=True
    ):
        mle = family.compute_mle(period.statistics, [parameter]).get(parameter)
        summary = PeriodSummary(
            mle=None if mle is None else mle.value,
            mean=mean if math.isfinite(mean) else None,
            interval=_to_interval(*bounds),
            predictive_interval=_to_interval(*predictive_bounds),
            surprise=surprise if math.isfinite(surprise) else None,
        )
        summaries.append(summary)
    return summaries


def _estimate_levels(family: AnyScalarFamily, states: States, level: float, is_exact: bool) -> FloatArray:
    """Return the mean and the bounds of the interval of each level."""
    weights = states.level_weights
    marginals: Any = family.get_first_marginal(states.levels)
    component_means = compute_means(marginals)
    mean_weights = weights
    if not is_exact and np.isnan(component_means).any():
        mean_weights = mixtures.drop_negligible_weights(weights, mixtures.MAX_DROPPED_FILTER_WEIGHT)
    means = np.where(mean_weights > 0, mean_weights * component_means, 0.0).sum(axis=1)
    return np.column_stack([means, mixtures.compute_central_intervals(marginals, weights, level, is_exact)])


def _predict_periods(
    family: AnyScalarFamily, periods: Sequence[Period], states: States, level: float, is_exact: bool
) -> FloatArray:
    """Return the predictive bounds and the surprise of each period, treated as one batch in summary form."""
    empty_totals, summary_batch = family.create_empty_statistics(), family.batch_type()
    tests_by_type = defaultdict(list)
    for index, period in enumerate(periods):
        priors = index_fields(states.forecasts, index)
        if test := family.get_test_statistic(priors, empty_totals, period.statistics, summary_batch):
            tests_by_type[type(test[0])].append((index, *test))

    prediction_rows = np.full((len(periods), 3), np.nan)
    for tests in tests_by_type.values():
        indexes, distributions, observed_values = map(list, zip(*tests, strict=True))
        weights, observed = states.forecast_weights[indexes], np.array(observed_values, float)
        components = mixtures.stack_distributions(distributions, weights.shape[1])
        if is_exact:
            results = predictions.predict_exactly(components, weights, observed, level)
        else:
            results = predictions.predict_approximately(components, weights, observed, level)
        results[:, :2] = family.estimate_from_test_statistic(
            index_fields(components, np.s_[:, :1]), results[:, :2]
        )
        prediction_rows[indexes] = results
    return prediction_rows


def _to_interval(first_bound: float, second_bound: float) -> tuple[float, float] | None:
    """Return the bounds in ascending order, or None if one is not finite."""
    if math.isfinite(first_bound) and math.isfinite(second_bound):
        return min(first_bound, second_bound), max(first_bound, second_bound)
    return None
