"""Compute the intervals and the p-values of count mixtures near 0, or near all trials, by summing the pmf."""

from typing import Any

import numpy as np
from scipy.special import betaln

from beliefdb.stats.distributions.discrete import BetaBinomial, BetaNegativeBinomial, CountDistribution
from beliefdb.stats.dynamic.array_moments import compute_means
from beliefdb.stats.dynamic.filters import index_fields
from beliefdb.stats.numerics.exact_sums import FloatArray

# The largest mean of a mixture that is summed, and the most terms.
_MAX_MEAN = 6.0
_MAX_TERM_COUNT = 32
# A smaller upper tail has too few digits as 1 - cdf, because `betaln` has an absolute error of up to 1e-5.
_MIN_UPPER_TAIL = 1e-4


def predict_counts(components: Any, weights: FloatArray, observed: FloatArray, level: float) -> FloatArray:
    """Return the rows of `predictions.predict_exactly`, with NaN wherever summation does not apply."""
    results = np.full((len(weights), 3), np.nan)
    if not isinstance(components, CountDistribution):
        return results
    # A component without a mean counts as a large one, so that it matters only if it has weight.
    means = (weights * np.nan_to_num(compute_means(components), nan=_MAX_TERM_COUNT)).sum(axis=1)
    if (rows := means < _MAX_MEAN).any():
        results[rows] = _predict_near_zero(
            index_fields(components, rows), weights[rows], observed[rows], level
        )
    if isinstance(components, BetaBinomial):
        trials = np.asarray(components.trials)[:, 0]
        if (rows := (trials - means < _MAX_MEAN) & ~rows).any():
            failures = index_fields(BetaBinomial(components.trials, components.beta, components.alpha), rows)
            reflected = _predict_near_zero(failures, weights[rows], (trials - observed)[rows], level)
            results[rows] = np.column_stack([trials[rows, None] - reflected[:, 1::-1], reflected[:, 2]])
    return results


def _predict_near_zero(
    components: Any, weights: FloatArray, observed: FloatArray, level: float
) -> FloatArray:
    """Return `predict_counts` for mixtures with small means."""
    tail_probability = (1 - level) / 2
    terms = weights * _compute_zero_probabilities(components)
    # Column k is P(X < k).
    columns = [np.zeros(len(weights)), terms.sum(axis=1)]
    max_observed = observed[observed < _MAX_TERM_COUNT].max(initial=0)
    for count in range(_MAX_TERM_COUNT - 1):
        if count >= max_observed and columns[-1].min() >= 1 - tail_probability:
            break
        # Beyond the number of trials, a ratio may be negative or NaN.
        terms = np.fmax(terms * components.compute_pmf_ratios(count), 0.0)
        columns.append(columns[-1] + terms.sum(axis=1))
    cdfs = np.array(columns).T

    bounds = [(cdfs[:, 1:] < target).sum(axis=1) for target in (tail_probability, 1 - tail_probability)]
    has_bounds = (cdfs[:, -1] >= 1 - tail_probability) & (tail_probability >= _MIN_UPPER_TAIL)
    rows, counts = np.arange(len(cdfs)), np.minimum(observed, len(columns) - 2).astype(int)
    lower_tails, upper_tails = cdfs[rows, counts + 1], 1 - cdfs[rows, counts]
    p_values = np.minimum(1.0, 2 * np.minimum(lower_tails, upper_tails))
    has_p_value = (counts == observed) & (upper_tails >= _MIN_UPPER_TAIL)
    return np.column_stack([*np.where(has_bounds, bounds, np.nan), np.where(has_p_value, p_values, np.nan)])


def _compute_zero_probabilities(components: Any) -> Any:
    """Return P(X = 0) for each of `components`."""
    if isinstance(components, BetaBinomial):
        trials, alpha, beta = components.trials, components.alpha, components.beta
        return np.exp(betaln(alpha, beta + trials) - betaln(alpha, beta))
    if isinstance(components, BetaNegativeBinomial):
        successes, alpha, beta = components.successes, components.alpha, components.beta
        return np.exp(betaln(alpha + successes, beta) - betaln(alpha, beta))
    return np.exp(-components.shape * np.log1p(components.exposure / components.rate))
