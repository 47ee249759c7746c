"""Compute quantiles in the ranges where scipy's inverse cdfs are inaccurate or slow."""

import math

from scipy.special.cython_special import ndtri

# From this shape on, the Cornish-Fisher expansion has 10 correct digits in the tails of every valid level.
NEARLY_NORMAL_SHAPE = 1e5
# Where log(x) is below this, a cdf equals the leading term of its power series in x, and x may underflow.
LEADING_TERM_LOG_THRESHOLD = -100.0


def compute_cornish_fisher_quantile(
    tail_probability: float, upper: bool, skewness: float, excess_kurtosis: float, fifth_cumulant: float
) -> float:
    """Return a quantile in standard deviations from the mean, by the Cornish-Fisher expansion.

    The last three parameters are the standardized cumulants of orders 3 to 5. See Abramowitz and Stegun,
    "Handbook of Mathematical Functions", section 26.2.
    """
    z: float = -ndtri(tail_probability) if upper else ndtri(tail_probability)
    z2 = z * z
    return (
        z
        + skewness * (z2 - 1) / 6
        + excess_kurtosis * z * (z2 - 3) / 24
        - skewness**2 * z * (2 * z2 - 5) / 36
        + fifth_cumulant * (z2 * (z2 - 6) + 3) / 120
        - skewness * excess_kurtosis * (z2 * (z2 - 5) + 2) / 24
        + skewness**3 * (z2 * (12 * z2 - 53) + 17) / 324
    )


def to_logcdf(tail_probability: float, upper: bool) -> float:
    """Return the log cdf at the point whose lower tail, or `upper` tail, has `tail_probability`."""
    return math.log1p(-tail_probability) if upper else math.log(tail_probability)


def exp_or_infinity(exponent: float) -> float:
    """Return e^`exponent`, or infinity where `math.exp` would raise OverflowError."""
    try:
        return math.exp(exponent)
    except OverflowError:
        return math.inf
