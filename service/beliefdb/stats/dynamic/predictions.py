"""Select the method for the interval and the p-value of each period's predictive mixture.

The arguments are those of `mixtures`. The saddlepoint approximation that it uses is poor for small counts,
whose probabilities are summed instead.
"""

from typing import Any

import numpy as np
from msgspec.structs import astuple

from beliefdb import limits
from beliefdb.stats.distributions.discrete import BetaBinomial, BetaNegativeBinomial
from beliefdb.stats.dynamic import count_sums, mixtures, small_counts
from beliefdb.stats.dynamic.filters import index_fields
from beliefdb.stats.dynamic.tail_probabilities import MIN_SHAPE_FOR_EXACT_RESULT
from beliefdb.stats.numerics.exact_sums import FloatArray
from beliefdb.stats.numerics.transforms import Reals


def predict_exactly(components: Any, weights: FloatArray, observed: FloatArray, level: float) -> FloatArray:
    """Return a row for each mixture: the bounds of its interval at `level`, and the p-value of `observed`."""
    bounds = mixtures.compute_central_intervals(components, weights, level, is_exact=True)
    p_values = mixtures.compute_two_sided_p_values(components, weights, observed, is_exact=True)
    results = np.column_stack([bounds, p_values])
    for row in np.flatnonzero(_select_summed_rows(components, np.column_stack([bounds, observed]))).tolist():
        fields = zip(*(array[row].tolist() for array in astuple(components)), strict=True)
        distributions = [type(components)(int(size), alpha, beta) for size, alpha, beta in fields]
        results[row] = count_sums.predict_count(
            distributions, weights[row].tolist(), int(observed[row]), level
        )
    return results


def _select_summed_rows(components: Any, counts: FloatArray) -> Reals:
    """Return a mask of the mixtures whose tails at their row of `counts` need summation to be exact."""
    match components:
        case BetaBinomial(trials, alpha, beta):
            shapes = np.column_stack([alpha, beta, counts, np.asarray(trials)[:, :1] - counts])
            return shapes.min(axis=1) < MIN_SHAPE_FOR_EXACT_RESULT
        case BetaNegativeBinomial():
            # Larger counts keep the approximation, because a quadrature for every period would take seconds.
            return counts.max(axis=1) < limits.MAX_SUMMED_COUNTS
    return np.zeros(len(counts), bool)


def predict_approximately(
    components: Any, weights: FloatArray, observed: FloatArray, level: float
) -> FloatArray:
    """Return an approximation of `predict_exactly` that is fast for mixtures of a hundred components."""
    results = small_counts.predict_counts(components, weights, observed, level)
    if (rows := np.isnan(results[:, :2]).any(axis=1)).any():
        results[rows, :2] = mixtures.compute_central_intervals(
            index_fields(components, rows), weights[rows], level, is_exact=False
        )
    _fill_p_values(results[:, 2], components, weights, observed)
    return results


def approximate_p_values(components: Any, weights: FloatArray, observed: FloatArray) -> FloatArray:
    """Return only the p-values of `predict_approximately`."""
    p_values = small_counts.predict_counts(components, weights, observed, level=0.0)[:, 2]
    _fill_p_values(p_values, components, weights, observed)
    return p_values


def _fill_p_values(p_values: FloatArray, components: Any, weights: FloatArray, observed: FloatArray) -> None:
    """Replace each NaN in `p_values` by the saddlepoint approximation."""
    if (rows := np.isnan(p_values)).any():
        p_values[rows] = mixtures.compute_two_sided_p_values(
            index_fields(components, rows), weights[rows], observed[rows], is_exact=False
        )
