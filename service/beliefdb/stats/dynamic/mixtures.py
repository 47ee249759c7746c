"""Compute the quantiles and the p-values of many mixtures at once, one for each period.

The components are a distribution whose fields are arrays with a row for each mixture, and `weights` has the
same shape. Callers suppress numpy's floating-point warnings.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from msgspec.structs import astuple
from scipy.special import ndtri

from beliefdb.stats.distributions.discrete import BetaBinomial, CountDistribution
from beliefdb.stats.dynamic.array_moments import estimate_centers_and_widths
from beliefdb.stats.dynamic.filters import index_fields
from beliefdb.stats.dynamic.tail_probabilities import compute_tail_probabilities
from beliefdb.stats.numerics.exact_sums import FloatArray
from beliefdb.stats.numerics.transforms import IDENTITY, LOG, Reals

# The total weight of the lightest filters that the estimates of a level may omit.
MAX_DROPPED_FILTER_WEIGHT = 1e-3
# A quantile ignores the lightest components, up to this fraction of its tail probability in total. Its last
# secant step starts where the probit of the tail probability is within this of the target.
_APPROXIMATE_TOLERANCE = 0.04
_EXACT_TOLERANCE = 1e-7
# A real quantile of a count that is within this above an integer is a tie, however it was rounded.
_TIE_TOLERANCE = 1e-8
# The largest weight that an approximate p-value ignores.
_MAX_TAIL_ERROR = 1e-3
_MAX_ITERATIONS = 100
# The largest magnitude of the logarithm of a positive quantile.
_MAX_LOG_VALUE = 700.0


def stack_distributions(distributions: Sequence[Any], component_count: int) -> Any:
    """Return one distribution with a row for each of `distributions`, which have the same type."""
    fields = np.empty((len(astuple(distributions[0])), len(distributions), component_count))
    for row, distribution in enumerate(distributions):
        for field, value in zip(fields, astuple(distribution), strict=True):
            field[row] = value
    return type(distributions[0])(*fields)


def drop_negligible_weights(weights: FloatArray, max_dropped_weight: float) -> FloatArray:
    """Return `weights` renormalized, after zeroing each row's smallest, up to `max_dropped_weight` in all."""
    ascending = np.sort(weights, axis=-1)
    is_retained = ascending.cumsum(axis=-1) > max_dropped_weight
    min_weights = np.where(is_retained, ascending, np.inf).min(axis=-1, keepdims=True)
    retained_weights = np.where(weights >= min_weights, weights, 0.0)
    return retained_weights / retained_weights.sum(axis=-1, keepdims=True)


def compute_two_sided_p_values(
    components: Any, weights: FloatArray, observed: FloatArray, is_exact: bool
) -> FloatArray:
    """Return min(1, 2 P(X <= x), 2 P(X >= x)) for each mixture and its `observed` value x."""

    def sum_tails(row_weights: FloatArray, x: Reals, upper: bool) -> Reals:
        indexes = rows, _ = np.nonzero(row_weights)
        tails = compute_tail_probabilities(index_fields(components, indexes), x[rows], upper, is_exact)
        return np.bincount(rows, row_weights[indexes] * np.nan_to_num(tails), len(x))

    # A first pass omits the lightest components, which matter only if the result is small.
    max_dropped_weight = 0.0 if is_exact else _MAX_TAIL_ERROR
    main_weights = drop_negligible_weights(weights, max_dropped_weight)

    def compute_tails(is_selected: Reals, x: Reals, upper: bool) -> Reals:
        tails = sum_tails(main_weights * is_selected[:, None], x, upper)
        is_small = is_selected & (tails * _APPROXIMATE_TOLERANCE < max_dropped_weight)
        if is_small.any():
            return np.where(is_small, sum_tails(weights * is_small[:, None], x, upper), tails)
        return tails

    tails = compute_tails(np.ones(len(observed), bool), observed, upper=True)
    # The two tail probabilities sum to at least 1, so one that is at most 1/2 is the smaller.
    is_lower = tails > 0.5
    if is_lower.any():
        exclusive_bounds = observed + 1 if isinstance(components, CountDistribution) else observed
        tails = np.where(is_lower, compute_tails(is_lower, exclusive_bounds, upper=False), tails)
    return np.asarray(np.minimum(1.0, 2 * tails))


def compute_central_intervals(
    components: Any, weights: FloatArray, level: float, is_exact: bool
) -> FloatArray:
    """Return the equal-tailed interval at `level` of each mixture, as an array with two columns."""
    tail_probability = (1 - level) / 2
    tolerance = _EXACT_TOLERANCE if is_exact else _APPROXIMATE_TOLERANCE
    weights = drop_negligible_weights(weights, tolerance * tail_probability)
    indexes = np.nonzero(weights)
    arguments = index_fields(components, indexes), weights[indexes], indexes[0], tail_probability, is_exact
    bounds = np.column_stack([_compute_quantiles(*arguments, upper) for upper in (False, True)])
    return np.sort(bounds, axis=1)


def _compute_quantiles(
    components: Any, weights: FloatArray, rows: Reals, tail_probability: float, is_exact: bool, upper: bool
) -> Reals:
    """Return a quantile of each mixture. The arrays are flat, and `rows` has each component's mixture."""
    row_count = rows[-1] + 1
    is_count = isinstance(components, CountDistribution)
    transform = LOG if is_count else components.get_transform()
    sign = -1 if upper else 1
    target = sign * ndtri(tail_probability)

    def compute_residuals(t: Reals, is_active: Reals) -> Reals:
        selected = np.flatnonzero(is_active[rows])
        x = transform.inverse(t)[rows[selected]]
        tails = compute_tail_probabilities(index_fields(components, selected), x, upper, is_exact)
        sums = np.bincount(rows[selected], weights[selected] * np.nan_to_num(tails), row_count)
        return sign * ndtri(np.minimum(sums, 1.0)) - target

    max_magnitude = 1e300 if transform is IDENTITY else _MAX_LOG_VALUE
    minimums, maximums = np.full(row_count, -max_magnitude), np.full(row_count, max_magnitude)
    if is_count:
        minimums[:] = 0.0
    if isinstance(components, BetaBinomial):
        maximums[rows] = np.log(components.trials + 0.01)
    centers, widths = estimate_centers_and_widths(components)
    # The geometric mean is insensitive to the widest components, which have little weight.
    scales = np.exp(np.bincount(rows, weights * np.log(widths)))
    guesses = np.bincount(rows, weights * centers) + target * scales
    tolerance = _EXACT_TOLERANCE if is_exact else _APPROXIMATE_TOLERANCE
    values = transform.inverse(_find_roots(compute_residuals, guesses, scales, minimums, maximums, tolerance))
    if not is_count:
        return values
    # P(X < x) reaches the target at the real x, so P(X <= k) first does at k = ceil(x) - 1.
    counts = np.ceil(values - _TIE_TOLERANCE) - 1
    if isinstance(components, BetaBinomial):
        counts[rows] = np.minimum(counts[rows], components.trials)
    return counts


def _find_roots(
    function: Callable[[Reals, Reals], Reals],
    guesses: Reals,
    scales: Reals,
    minimums: Reals,
    maximums: Reals,
    tolerance: float,
) -> Reals:
    """Return the roots of increasing functions with slopes near 1 / `scales`, clipped to the bounds.

    `function(t, is_active)` evaluates them all, and may return anything where `is_active` is false. This is
    the secant method. A step that would leave the bracket is replaced by bisection or, before a root is
    bracketed, by a step that triples each time. The last step starts at a value within `tolerance` of 0.
    """
    t = np.clip(guesses, minimums, maximums)
    lows, highs = np.full_like(t, -np.inf), np.full_like(t, np.inf)
    previous_t = previous_residuals = np.full_like(t, np.nan)
    is_active = np.ones(len(t), bool)
    for iteration in range(_MAX_ITERATIONS):
        residuals = function(t, is_active)
        lows, highs = np.where(residuals < 0, t, lows), np.where(residuals < 0, highs, t)
        inverse_slopes = (t - previous_t) / (residuals - previous_residuals) if iteration else scales
        candidates = t - residuals * inverse_slopes
        max_steps = scales * 3.0 ** (iteration + 1)
        is_bracketed = np.isfinite(highs - lows)
        is_valid = (lows < candidates) & (candidates < highs) & (abs(candidates - t) < max_steps)
        is_converged = abs(residuals) < tolerance
        if iteration > 5 and iteration % 2:
            is_valid &= is_converged  # Alternate with bisection, because the secant method is stalling.
        fallbacks = np.where(is_bracketed, (lows + highs) / 2, t - np.copysign(max_steps, residuals))
        next_t = np.where(is_valid, candidates, np.where(is_converged, t, fallbacks))
        previous_t, previous_residuals = t, residuals
        t = np.where(is_active, np.clip(next_t, minimums, maximums), t)
        if iteration:
            is_active &= ~is_converged  # The first step used only an estimate of the slope.
        is_active &= t != previous_t
        if not is_active.any():
            break
    if (is_active & np.isfinite(t)).any():
        raise ArithmeticError(f"the root finder did not converge in {_MAX_ITERATIONS} iterations")
    return t
