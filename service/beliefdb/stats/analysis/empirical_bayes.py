"""Fit one prior to the data of many units (empirical Bayes), and control their false discovery rate."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.optimize import minimize

from beliefdb.stats.analysis.elicitation import validate_fitted_prior
from beliefdb.stats.families.base import MaximumLikelihoodEstimate
from beliefdb.stats.families.scalar_base import AnyScalarFamily
from beliefdb.stats.numerics import exact_sums
from beliefdb.stats.numerics.exact_sums import Statistics
from beliefdb.stats.numerics.transforms import IDENTITY, Reals

# The axes of the search space. Axis 0 is the prior mean in unconstrained space, and the others are
# logarithms. Axes 2 and 3, the sd of values and its sample size, exist only for an unknown variance.
_SAMPLE_SIZE_AXIS = 1
_SD_SAMPLE_SIZE_AXIS = 3

_MAX_COORDINATE = 60.0
# The optimum is at infinity if a step of this length away from the origin does not worsen the objective.
_DIVERGENCE_PROBE_STEP = 12.0

# What the units share if the sample size on an axis exceeds that of all their data.
_POOLED_QUANTITIES = {_SAMPLE_SIZE_AXIS: "mean", _SD_SAMPLE_SIZE_AXIS: "spread"}


class FittedPrior(NamedTuple):
    """The result of `fit_prior`."""

    # None if the maximum is at infinity, or at a sample size above that of all the data.
    prior: Any
    # The quantities that get a sample size above that of all the data: "mean", "spread" or both.
    pooled: list[str]
    # Whether the best fit has a sample size of 0, as when the trials of each unit all have one outcome.
    is_degenerate: bool = False


def fit_prior(family: AnyScalarFamily, units: Sequence[Statistics]) -> FittedPrior:
    """Return the prior that maximizes the marginal likelihood of `units` (type-II maximum likelihood).

    Every unit must have data.
    """
    summaries = family.to_float_summaries(units)
    totals = family.create_empty_statistics()
    for unit in units:
        exact_sums.add_in_place(totals, unit)
    parameter = family.parameters[0]
    pooled_mle = family.compute_mle(totals, [parameter])[parameter]
    if not pooled_mle.standard_error:
        return FittedPrior(None, ["mean"])
    create_prior_at = _parameterize_prior(family, pooled_mle, summaries)

    def compute_objective(point: Reals) -> float:
        """Return the negative log evidence of all units under the prior at `point`, up to a constant."""
        with np.errstate(all="ignore"):
            log_evidence = float(
                family.vectorized_log_evidence_kernel(create_prior_at(point), summaries).sum()
            )
        return -log_evidence if math.isfinite(log_evidence) else 1e300

    result = _minimize_objective(compute_objective, dimension=4 if family.has_unknown_variance else 2)
    directions = _find_divergent_directions(compute_objective, result.x, result.fun)
    pooled = []
    for axis, quantity in _POOLED_QUANTITIES.items():
        if axis < len(result.x) and result.x[axis] > math.log(len(units)):
            pooled.append(quantity)
    if directions or pooled or not result.success:
        is_degenerate = (_SAMPLE_SIZE_AXIS, -1) in directions and not family.has_unknown_variance
        return FittedPrior(None, pooled, is_degenerate)
    return FittedPrior(validate_fitted_prior(family, create_prior_at(result.x)), [])


def compute_false_discovery_rates(p_values: Sequence[float | None]) -> list[float | None]:
    """Return `p_values` adjusted by the procedure of Benjamini and Hochberg (1995). A None stays None.

    Among m p-values in increasing order, the one of rank i becomes min(1, min(p_j * m / j for j >= i)).
    Without the adjustment, about 10 of 200 ordinary units would be significant at 0.05.
    """
    ranked = sorted((p_value, index) for index, p_value in enumerate(p_values) if p_value is not None)
    rates: list[float | None] = [None] * len(p_values)
    running_minimum = 1.0
    for rank, (p_value, index) in reversed(list(enumerate(ranked, 1))):
        running_minimum = min(running_minimum, p_value * len(ranked) / rank)
        rates[index] = running_minimum
    return rates


def _minimize_objective(objective: Callable[[Reals], float], dimension: int) -> Any:
    """Minimize `objective` by the Nelder-Mead simplex method, and return scipy's `OptimizeResult`.

    The starting point comes from a grid search along the sample size axis.
    """
    basis = np.eye(dimension)
    bounds = [(-_MAX_COORDINATE, _MAX_COORDINATE)] * dimension
    start = min((basis[_SAMPLE_SIZE_AXIS] * log_size for log_size in range(-40, 20, 2)), key=objective)
    # In more than two dimensions a simplex can stall early, so the search restarts while that helps.
    simplex_size, minimum = 0.3, math.inf
    for _ in range(dimension - 1):
        simplex = np.vstack([start, start + basis * simplex_size])
        options: Any = {"initial_simplex": simplex, "xatol": 1e-7, "fatol": 1e-8, "maxfev": 2000}
        result = minimize(objective, start, method="Nelder-Mead", bounds=bounds, options=options)
        if result.fun > minimum - 1e-6:
            break
        start, simplex_size, minimum = result.x, 0.01, result.fun
    return result


def _find_divergent_directions(
    objective: Callable[[Reals], float], optimum: Reals, minimum: float
) -> list[tuple[int, int]]:
    """Return each (axis, sign) away from the origin in which `objective` does not rise above `minimum`."""
    basis = np.eye(len(optimum))
    directions = []
    for axis in range(_SAMPLE_SIZE_AXIS, len(optimum)):
        sign = 1 if optimum[axis] > 0 else -1
        if objective(optimum + basis[axis] * sign * _DIVERGENCE_PROBE_STEP) < minimum + 1e-6:
            directions.append((axis, sign))
    return directions


def _parameterize_prior(
    family: AnyScalarFamily, pooled_mle: MaximumLikelihoodEstimate, summaries: Reals
) -> Callable[[Reals], Any]:
    """Return the function that maps a point of the search space to a prior.

    The prior at the origin is centered on the pooled estimate, with the sample size of an average unit.
    """
    transform = family.transform
    if family.has_unknown_variance:
        total_sample_size = summaries[0].sum()
    else:
        total_sample_size = family.compute_sample_size_from_moments(*pooled_mle)
        if transform.high == 1:
            total_sample_size += 1e-3  # for a proportion the moments give trials - 1, which can be 0
    unit_sample_size = max(total_sample_size, 1e-300) / summaries.shape[1]
    sd = pooled_mle.standard_error * math.sqrt(total_sample_size)
    # Under the identity transform, `summaries[1]` holds the units' means.
    mean_step = max(float(summaries[1].std()), pooled_mle.standard_error) if transform is IDENTITY else 1.0
    mean_origin = float(transform.forward(pooled_mle.value))

    def create_prior_at(point: Reals) -> Any:
        """Return the prior whose coordinates are `point`."""
        scale_origins = [unit_sample_size, sd, unit_sample_size][: len(point) - 1]
        scales = (np.exp(point[1:]) * scale_origins).tolist()
        mean = float(transform.inverse(mean_origin + point[0] * mean_step))
        return family.create_prior(mean, *scales)

    return create_prior_at
