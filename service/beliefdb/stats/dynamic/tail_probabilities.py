"""Compute the tail probabilities of many distributions at once.

A distribution here is a struct of `stats.distributions` whose fields are arrays of one shape. Count
distributions accept a real argument, between whose integer values they interpolate smoothly. Callers
suppress numpy's floating-point warnings.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import betainc, betaincc, gammainc, gammaincc, ndtr, stdtr

from beliefdb.stats.distributions import Beta, Gamma, InverseGamma, Normal, ScaledBetaPrime, StudentT
from beliefdb.stats.distributions.discrete import BetaBinomial, BetaNegativeBinomial, NegativeBinomial
from beliefdb.stats.numerics.transforms import Reals

# The shapes from which the saddlepoint approximation replaces scipy's functions, which are at least ten times
# slower. Its relative error is 1e-6 at the first, and a few percent at the second.
MIN_SHAPE_FOR_EXACT_RESULT = 1e4
_MIN_SHAPE = 0.99
# Student's t distribution is approximated from this multiple of the shape on.
_DF_PER_SHAPE = 10
# Beside a beta distribution with a shape under _MIN_SHAPE, the sampling error of this count is negligible,
# except in a far tail.
_MIN_LARGE_COUNT = 20
_FAR_TAIL = 1e-3
# A beta distribution with shapes of this order is a point mass.
_INFINITE_SHAPE = 1e40
# Nearer to the center, in standard deviations, the correction term of r* is 0 / 0.
_MIN_SCORE = 0.02


def compute_tail_probabilities(distribution: Any, x: Reals, upper: bool, is_exact: bool) -> Reals:
    """Return P(X >= `x`) if `upper`, and otherwise P(X < `x`).

    A count with a beta distribution of its probability is always approximated, whatever `is_exact` is.
    """
    min_shape = MIN_SHAPE_FOR_EXACT_RESULT if is_exact else _MIN_SHAPE
    match distribution:
        case Normal(location, scale):
            return _compute_normal_tail((x - location) / scale, upper)
        case StudentT(df, location, scale):
            return _compute_student_tail(df, (x - location) / scale, upper, min_shape)
        case Gamma(shape, rate):
            return _compute_gamma_tail(shape, rate * x, upper, min_shape)
        case InverseGamma(shape, scale):
            return _compute_gamma_tail(shape, scale / x, not upper, min_shape)
        case Beta(alpha, beta):
            return _compute_beta_tail(alpha, beta, x / (1 - x), upper, min_shape)
        case ScaledBetaPrime(events, shape, rate):
            return _compute_beta_tail(events, shape, x / rate, upper, min_shape)
        case NegativeBinomial(exposure, shape, rate):
            return np.where(
                x > 0, _compute_beta_tail(x, shape, exposure / rate, not upper, min_shape), float(upper)
            )
        case BetaBinomial(trials, alpha, beta):
            tails = _compute_beta_binomial_tail(alpha, beta, x, trials - x + 1, upper)
            return np.where(x > 0, np.where(x < trials + 1, tails, float(not upper)), float(upper))
        case BetaNegativeBinomial(successes, alpha, beta):
            tails = _compute_beta_binomial_tail(alpha, beta, successes, x, not upper)
            return np.where(x > 0, tails, float(upper))
    raise NotImplementedError(type(distribution).__name__)


def _compute_normal_tail(z: Reals, upper: bool) -> Reals:
    """Return a tail probability of the standard normal distribution."""
    return ndtr(-z if upper else z)


def _compute_student_tail(df: Reals, t: Reals, upper: bool, min_shape: float) -> Reals:
    """Return a tail probability of Student's t distribution, by a normalizing expansion in 1 / df^2."""
    squared_z = (df - 0.5) * np.log1p(t * t / df)
    z = np.copysign(np.sqrt(squared_z), t) * (1 + (squared_z + 3) / (48 * (df - 0.5) ** 2))
    is_exact = df < _DF_PER_SHAPE * min_shape
    return _overwrite_where(is_exact, _compute_normal_tail(z, upper), stdtr, df, -t if upper else t)


def _compute_gamma_tail(shape: Reals, x: Reals, upper: bool, min_shape: float) -> Reals:
    """Return a tail probability of Gamma(`shape`, 1), which is the limit of b Beta(`shape`, b)."""
    z = _compute_modified_root(shape, _INFINITE_SHAPE, _INFINITE_SHAPE * x, _INFINITE_SHAPE**2)
    is_exact = (shape < min_shape) | np.isnan(z)
    exact_function = gammaincc if upper else gammainc
    return _overwrite_where(is_exact, _compute_normal_tail(z, upper), exact_function, shape, x)


def _compute_beta_tail(alpha: Reals, beta: Reals, odds: Reals, upper: bool, min_shape: float) -> Reals:
    """Return a tail probability of Beta(`alpha`, `beta`) at the value that has `odds`."""

    def compute_exactly(alpha: Reals, beta: Reals, odds: Reals) -> Reals:
        # Reflect a value above 1/2, because one near 1 would be rounded.
        is_reflected = odds > 1
        a, b = np.where(is_reflected, beta, alpha), np.where(is_reflected, alpha, beta)
        x = 1 / (1 + np.where(is_reflected, odds, 1 / odds))
        lower_tails = betainc(a, b, x)
        tails = np.where(is_reflected == upper, lower_tails, 1 - lower_tails)
        # betaincc is slow, so it is used only where the subtraction has canceled.
        return _overwrite_where((is_reflected != upper) & (tails < 1e-8), tails, betaincc, a, b, x)

    z = _compute_modified_root(alpha, beta, _INFINITE_SHAPE * odds, _INFINITE_SHAPE)
    is_exact = (np.minimum(alpha, beta) < min_shape) | np.isnan(z)
    return _overwrite_where(is_exact, _compute_normal_tail(z, upper), compute_exactly, alpha, beta, odds)


def _compute_beta_binomial_tail(a: Reals, b: Reals, c: Reals, d: Reals, upper: bool) -> Reals:
    """Return P(Beta(a, b) >= Beta(c, d)) if `upper`, and otherwise its complement.

    There are at least k successes in n trials exactly when the success probability exceeds the k-th order
    statistic of n uniform variates, which is Beta(k, n - k + 1).
    """

    def compute_without_sampling_error(a: Reals, b: Reals, c: Reals, d: Reals) -> Reals:
        return _compute_beta_tail(a, b, c / d, upper, _MIN_SHAPE)

    tails = _compute_normal_tail(_compute_modified_root(a, b, c, d), upper)
    is_wide = (np.minimum(a, b) < _MIN_SHAPE) & (np.minimum(c, d) >= _MIN_LARGE_COUNT) & (tails > _FAR_TAIL)
    return _overwrite_where(is_wide, tails, compute_without_sampling_error, a, b, c, d)


def _compute_modified_root(a: Reals, b: Reals, c: Reals, d: Reals) -> Reals:
    """Return z such that P(Beta(a, b) < Beta(c, d)) is about Phi(z), by the saddlepoint approximation.

    z is the modified likelihood root r* = r + log(q / r) / r of the 2 x 2 table (a, b; c, d), where r is the
    signed root of its deviance and q is the score statistic. Its error is of order min(a, b, c, d)^(-3/2).
    """
    total = a + b + c + d
    # The expected minus the observed value of cell a, if both rows have the same proportion.
    residual = c / total * b - d / total * a
    inverse_sd = np.sqrt((a + c) / total * (b + d) * (1 / a + 1 / b) * (1 / c + 1 / d))
    score = residual * inverse_sd
    is_central = abs(score) < _MIN_SCORE
    residual = np.where(is_central, _MIN_SCORE / inverse_sd, residual)
    half_deviance = 0.0
    for cell, difference in ((a, residual), (b, -residual), (c, -residual), (d, residual)):
        ratio = np.maximum(difference / cell, -1 + 1e-16)
        half_deviance += cell * (ratio - np.log1p(ratio))
    root = np.copysign(np.sqrt(2 * half_deviance), residual)
    return np.where(is_central, score, root) + np.log(residual * inverse_sd / root) / root


def _overwrite_where(mask: Reals, results: Reals, function: Callable[..., Reals], *arguments: Reals) -> Reals:
    """Return `results` after replacing the elements in `mask` by `function` of those of `arguments`."""
    if mask.any():
        results[mask] = function(*[argument[mask] for argument in arguments])
    return results
