"""Compute reference tail probabilities and log densities in mpmath, independently of the code under test."""

import math

import numpy as np
from mpmath import mp, mpf
from scipy import integrate, special, stats

from beliefdb.stats.distributions import (
    Beta,
    Gamma,
    GeneralizedGamma,
    InverseGamma,
    LognormalMean,
    LogStudentT,
    Normal,
    RootInverseGamma,
    ScaledBetaPrime,
    StudentT,
)
from beliefdb.stats.distributions.mixture import Mixture

# Above this shape, a density is narrow and nearly normal, so that quadrature is fast.
_QUADRATURE_SHAPE_THRESHOLD = 2000


@mp.workdps(60)
def assert_is_quantile(distribution, actual, tail_probability, upper=False, tolerance=1e-9):
    """Assert that the true quantile is within the relative `tolerance` of `actual`."""
    assert not math.isnan(actual)
    expected_cdf = 1 - mpf(tail_probability) if upper else mpf(tail_probability)
    if math.isinf(actual):
        extreme_double = mpf(math.copysign(1.7e308, actual))
        assert (_compute_tail(distribution, extreme_double, upper=False) < expected_cdf) == (actual > 0)
        return
    margin = abs(mpf(actual)) * tolerance + mpf(1e-307)
    min_cdf = _compute_tail(distribution, actual - margin, upper=False)
    max_cdf = _compute_tail(distribution, actual + margin, upper=False)
    assert min_cdf <= expected_cdf <= max_cdf, distribution


@mp.workdps(60)
def compute_tail_probability(distribution, x, upper=False):
    """Return the probability below `x`, or above it if `upper`, as a float."""
    return float(_compute_tail(distribution, mpf(x), upper))


@mp.workdps(60)
def compute_logpdf(distribution, x):
    """Return the log density at `x` as an mpf."""
    x = mpf(x)
    match distribution:
        case Beta(a, b):
            return (a - mpf(1)) * mp.log(x) + (b - mpf(1)) * mp.log1p(-x) - mp.log(mp.beta(a, b))
        case Gamma(shape, rate):
            return shape * mp.log(x * rate) - x * rate - mp.loggamma(shape) - mp.log(x)
        case InverseGamma(shape, scale):
            return compute_logpdf(Gamma(shape, scale), 1 / x) - 2 * mp.log(x)
        case RootInverseGamma(shape, scale):
            return compute_logpdf(InverseGamma(shape, scale), x * x) + mp.log(2 * x)
        case Normal(location, scale):
            return mp.log(mp.npdf(x, location, scale))
        case StudentT(df, location, scale):
            kernel = -(df + mpf(1)) / 2 * mp.log1p(((x - location) / scale) ** 2 / df)
            return kernel - mp.log(mp.beta(mpf(df) / 2, 0.5) * mp.sqrt(df) * scale)
        case LogStudentT(log_distribution):
            return compute_logpdf(log_distribution, mp.log(x)) - mp.log(x)
        case Mixture(components):
            return mp.log(
                sum(weight * mp.exp(compute_logpdf(component, x)) for weight, component in components)
            )


def _compute_tail(distribution, x, upper):
    """Return the lower or `upper` tail probability as an mpf. Each is computed directly, for accuracy."""
    match distribution:
        case Beta(a, b):
            return _compute_beta_tail(mpf(a), mpf(b), x, 1 - x, upper)
        case Gamma(shape, rate):
            return _compute_gamma_tail(mpf(shape), x * rate, upper)
        case InverseGamma(shape, scale):
            return _compute_gamma_tail(mpf(shape), scale / x, not upper) if x > 0 else mpf(upper)
        case RootInverseGamma(shape, scale):
            return _compute_tail(InverseGamma(shape, scale), x * abs(x), upper)
        case GeneralizedGamma(shape, rate, exponent):
            return (
                _compute_gamma_tail(mpf(shape), rate * x**exponent, upper == (exponent > 0))
                if x > 0
                else mpf(upper)
            )
        case ScaledBetaPrime(events, shape, rate):
            odds = max(x, 0) / rate
            return _compute_beta_tail(mpf(events), mpf(shape), odds / (1 + odds), 1 / (1 + odds), upper)
        case Normal(location, scale):
            z = (location - x if upper else x - location) / scale
            return mp.ncdf(max(-50, min(50, z)))
        case StudentT(df, location, scale):
            t_squared = ((x - location) / scale) ** 2
            two_sided_probability = _compute_beta_cdf(
                mpf(df) / 2, mpf(0.5), df / (df + t_squared), t_squared / (df + t_squared)
            )
            outer_probability = two_sided_probability / 2
            return outer_probability if (x > location) == upper else 1 - outer_probability
        case LogStudentT(log_distribution):
            return _compute_tail(log_distribution, mp.log(x), upper) if x > 0 else mpf(upper)
        case LognormalMean():
            return mpf(
                _integrate_lognormal_mean_tail(distribution, float(mp.log(x)), upper) if x > 0 else upper
            )
        case Mixture(components):
            return sum(weight * _compute_tail(component, x, upper) for weight, component in components)


def _integrate_lognormal_mean_tail(distribution, log_x, upper):
    """Return a tail probability by adaptive quadrature over the quantiles of the variance, in doubles."""
    log_shares, share_weights = np.zeros(1), np.ones(1)
    if share := distribution.nonzero_probability:
        nodes, weights = special.roots_legendre(200)
        low, high = np.log(stats.beta.ppf([1e-15, 1 - 1e-15], share.alpha, share.beta))
        log_shares = low + (high - low) * (nodes + 1) / 2
        share_weights = weights * np.exp(
            stats.beta.logpdf(np.exp(log_shares), share.alpha, share.beta) + log_shares
        )
        share_weights /= share_weights.sum()

    def compute_conditional_tail(probability):
        variance = distribution.scale / special.gammaincinv(distribution.shape, probability)
        z = (log_x - log_shares - distribution.location - variance / 2) / math.sqrt(
            variance / distribution.kappa
        )
        return share_weights @ special.ndtr(-z if upper else z)

    return integrate.quad(
        compute_conditional_tail, 0, 1, epsabs=1e-12, epsrel=1e-12, limit=200, full_output=1
    )[0]


def _compute_beta_tail(a, b, x, complement, upper):
    """Return the lower or `upper` tail probability of Beta(a, b) at `x`. `complement` is 1 - `x`."""
    return _compute_beta_cdf(b, a, complement, x) if upper else _compute_beta_cdf(a, b, x, complement)


def _compute_beta_cdf(a, b, x, complement):
    """Return the regularized incomplete beta function I_x(a, b). `complement` is 1 - `x`."""
    if x <= 0 or complement <= 0:
        return mpf(x > 0)
    log_normalizer = mp.loggamma(a + b) - mp.loggamma(a) - mp.loggamma(b)
    if min(a, b) > _QUADRATURE_SHAPE_THRESHOLD:
        mean = a / (a + b)
        sd = mp.sqrt(a * b / (a + b) ** 3)
        return _integrate_tail(
            lambda p: log_normalizer + (a - 1) * mp.log(p) + (b - 1) * mp.log1p(-p), mean, sd, x
        )
    if x > (a + 1) / (a + b + 2) and complement < (b + 1) / (a + b + 2):
        return 1 - _compute_beta_cdf(b, a, complement, x)
    # The continued fraction of DLMF 8.17.22, by Lentz's method.
    numerator_ratio = mpf(1)
    denominator_ratio = 1 / (1 - (a + b) * x / (a + 1))
    continued_fraction = denominator_ratio
    m = 0
    while m == 0 or abs(numerator_ratio * denominator_ratio - 1) > 1e-45:
        m += 1
        for coefficient, k in ((m * (b - m), 2 * m - 1), (-(a + m) * (a + b + m), 2 * m)):
            term = coefficient * x / ((a + k) * (a + k + 1))
            numerator_ratio = 1 + term / numerator_ratio
            denominator_ratio = 1 / (1 + term * denominator_ratio)
            continued_fraction *= numerator_ratio * denominator_ratio
    return mp.exp(log_normalizer + a * mp.log(x) + b * mp.log(complement)) * continued_fraction / a


def _compute_gamma_tail(shape, x, upper):
    """Return the lower or `upper` tail probability of Gamma(`shape`, 1) at `x`."""
    if x <= 0:
        return mpf(upper)
    if shape > _QUADRATURE_SHAPE_THRESHOLD:
        log_gamma = mp.loggamma(shape)
        return _integrate_tail(
            lambda t: (shape - 1) * mp.log(t) - t - log_gamma, shape, mp.sqrt(shape), x, upper
        )
    if x > 1e5:
        return mpf(not upper)
    bounds = (x, mp.inf) if upper else (0, x)
    return mp.gammainc(shape, *bounds, regularized=True)


def _integrate_tail(logpdf, mean, sd, x, upper=False):
    """Return a tail probability of a nearly normal density, by integrating from `x` away from `mean`."""
    z = (x - mean) / sd
    if abs(z) > 40:
        return mpf((z > 0) != upper)
    start_logpdf = logpdf(x)
    length = mp.sign(z or 1) * min(mp.sqrt(z * z + 150) - abs(z), 44 - abs(z)) * sd

    def compute_relative_density(fraction):
        with mp.workdps(60):
            return mp.exp(logpdf(x + fraction * length) - start_logpdf)

    with mp.workdps(20):
        integral = mp.quad(compute_relative_density, [0, 1], method="gauss-legendre")
    outer_probability = integral * abs(length) * mp.exp(start_logpdf)
    return outer_probability if (z >= 0) == upper else 1 - outer_probability
