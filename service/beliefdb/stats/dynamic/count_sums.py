"""Compute the exact interval and p-value of a mixture of counts, by summing only the terms that matter.

`BetaBinomial` itself tabulates its whole support, which is too slow to repeat for hundreds of periods.
"""

import math
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from beliefdb import limits
from beliefdb.errors import Invalid
from beliefdb.stats.analysis.evidence import compute_two_sided_p_value
from beliefdb.stats.distributions.discrete import CountDistribution
from beliefdb.stats.distributions.mixture import create_mixture
from beliefdb.stats.numerics.exact_sums import FloatArray
from beliefdb.stats.numerics.precision_errors import translate_arithmetic_errors

# A range of counts is wide enough when the log pmf at its ends is this far below that of the observed one.
_LOG_PMF_MARGIN = 30.0
# A cdf within this relative distance of a quantile's probability equals it, however either was rounded.
_TIE_TOLERANCE = 1e-12


def predict_count(
    components: Sequence[CountDistribution], weights: Sequence[float], observed: int, level: float
) -> tuple[float, float, float]:
    """Return the bounds of the central interval at `level`, and the two-sided p-value of `observed`.

    A result that cannot be computed in double precision is NaN.
    """
    tail_probability = (1 - level) / 2
    table = _tabulate_pmf(components, weights, observed)
    if table is None:
        mixture = create_mixture(weights, components)
        with suppress(Invalid), translate_arithmetic_errors():
            p_value = compute_two_sided_p_value(mixture, observed)
            low, high = (mixture.quantile(tail_probability, upper) for upper in (False, True))
            return low, high, math.nan if p_value is None else p_value
        return math.nan, math.nan, math.nan
    first_count, pmf = table
    lower_tails, reversed_upper_tails = pmf.cumsum(), pmf[::-1].cumsum()
    low_index = lower_tails.searchsorted(tail_probability * (1 - _TIE_TOLERANCE))
    excluded_count = reversed_upper_tails.searchsorted(tail_probability * (1 + _TIE_TOLERANCE), "right")
    index = observed - first_count
    p_value = min(1.0, 2 * lower_tails[index], 2 * reversed_upper_tails[-1 - index])
    return first_count + int(low_index), first_count + len(pmf) - 1 - int(excluded_count), p_value


def _tabulate_pmf(
    components: Sequence[CountDistribution], weights: Sequence[float], observed: int
) -> tuple[int, FloatArray] | None:
    """Return the first count and the pmf of a range with both tails of `observed`, or None if it is long."""
    max_count = components[0].get_max_count()
    if any(component.sd() is None for component in components):
        return None
    centers = [observed, *(component.mean() or 0.0 for component in components)]
    margin = 10 * max(component.sd() or 0.0 for component in components) + 20
    while True:
        low, high = int(max(0, min(centers) - margin)), int(min(max_count, max(centers) + margin))
        if high - low > limits.MAX_SUMMED_COUNTS:
            return None
        counts = np.arange(low, high, dtype=float)
        pmf = np.zeros(high - low + 1)
        for weight, component in zip(weights, components, strict=True):
            logpmf = np.zeros(len(pmf))
            np.log(component.compute_pmf_ratios(counts)).cumsum(out=logpmf[1:])
            max_edge_logpmf = logpmf[observed - low] - _LOG_PMF_MARGIN
            if (low and logpmf[0] > max_edge_logpmf) or (high < max_count and logpmf[-1] > max_edge_logpmf):
                break
            terms = np.exp(logpmf - logpmf.max())
            pmf = pmf + terms * (weight / terms.sum())
        else:
            return low, pmf
        margin *= 3
