"""Compute log ratios of gamma functions, and log evidence, without catastrophic cancellation.

A difference of `gammaln` values loses all its digits for arguments near 1e12. The functions here use the
saddle-point form instead, a Stirling error term plus a deviance, as in Loader (2000), "Fast and Accurate
Computation of Binomial Probabilities".
"""

import math

import numpy as np
from scipy.special import gammaln, xlogy

from beliefdb.stats.numerics.transforms import Reals, get_math_namespace

LOG_TWO_PI = math.log(2 * math.pi)
_STIRLING_SERIES_THRESHOLD = 15.0


def log_gamma_mode_density(shape: Reals) -> Reals:
    """Return log(shape^shape e^-shape / gamma(shape)).

    This is the log density of log(X) at its mode, for X ~ Gamma(`shape`, any rate).
    """
    if type(shape) is not np.ndarray:
        if shape > _STIRLING_SERIES_THRESHOLD:
            return _evaluate_stirling_series(shape)
        return shape * math.log(shape) - shape - math.lgamma(shape)
    direct_values = xlogy(shape, shape) - shape - gammaln(shape)
    series_values = _evaluate_stirling_series(np.maximum(shape, _STIRLING_SERIES_THRESHOLD))
    return np.where(shape > _STIRLING_SERIES_THRESHOLD, series_values, direct_values)


def _evaluate_stirling_series(shape: Reals) -> Reals:
    """Return `log_gamma_mode_density` for a large `shape` a, by five terms of the Stirling series.

    The value is log(a / (2 pi)) / 2 - (1 / (12 a) - 1 / (360 a^3) + 1 / (1260 a^5) - ...).
    """
    y = 1 / (shape * shape)
    stirling_error = (1 / 12 - y * (1 / 360 - y * (1 / 1260 - y * (1 / 1680 - y / 1188)))) / shape
    return (get_math_namespace(shape).log(shape) - LOG_TWO_PI) / 2 - stirling_error


def log_rising_factorial(x: float, n: float) -> float:
    """Return log(gamma(x + n) / gamma(x)), the log of the Pochhammer symbol. `n` need not be an integer."""
    end = x + n
    return float(
        x * math.log1p(n / x)
        + n * (math.log(end) - 1)
        + log_gamma_mode_density(x)
        - log_gamma_mode_density(end)
    )


def poisson_half_deviance(count: Reals, mean: Reals) -> Reals:
    """Return mean - count - count log(mean / count).

    This is the maximum Poisson log-likelihood of `count`, minus its log-likelihood at `mean`.
    """
    with np.errstate(all="ignore"):
        relative_difference = np.divide(mean - count, count)
        log_ratio = np.where(
            abs(relative_difference) < 0.5, np.log1p(relative_difference), np.log(mean) - np.log(count)
        )
        return np.where((count > 0) & (mean < np.inf), mean - count - count * log_ratio, mean)


def gamma_log_evidence_kernel(
    shape: Reals, rate: Reals, events: Reals, exposure: Reals, extra_exposure: Reals = 0.0
) -> Reals:
    """Return log E[r^events e^(-r (exposure + extra_exposure))] - gamma_max_log_likelihood(events, exposure).

    The expectation is over r ~ Gamma(`shape`, `rate`). The identity evidence = likelihood * prior / posterior
    holds at any r. It is evaluated at the posterior mean, where each factor is well scaled.
    """
    posterior_mean = (shape + events) / (rate + exposure + extra_exposure)
    log_likelihood = np.where(
        exposure > 0,
        -poisson_half_deviance(events, posterior_mean * exposure),
        xlogy(events, posterior_mean),
    )
    log_prior = log_gamma_mode_density(shape) - poisson_half_deviance(shape, posterior_mean * rate)
    log_posterior = log_gamma_mode_density(shape + events)
    return log_likelihood - posterior_mean * extra_exposure + log_prior - log_posterior


def gamma_max_log_likelihood(events: float, exposure: float) -> float:
    """Return the maximum over r of events log(r) - r exposure, or 0 if either argument is 0.

    It is separate from the kernel because it can be very large and does not depend on the prior.
    """
    if not events or not exposure:
        return 0.0
    return events * (math.log(events) - math.log(exposure) - 1)


def poisson_max_logpmf(count: Reals) -> Reals:
    """Return the log probability of the integer `count` under the Poisson distribution with mean `count`."""
    positive_count = np.maximum(count, 1.0)
    return np.where(count > 0, log_gamma_mode_density(positive_count) - np.log(positive_count), 0.0)


def negative_binomial_max_logpmf(successes: float, failures: Reals) -> Reals:
    """Return the log probability of `failures` before `successes` successes, at the most likely p."""
    trials = successes + failures
    binomial_term = poisson_max_logpmf(successes) + poisson_max_logpmf(failures) - poisson_max_logpmf(trials)
    return binomial_term + np.log(successes / trials)


def dirichlet_log_evidence_kernel(alpha: Reals, counts: Reals) -> Reals:
    """Return log E[prod(p^counts)] for p ~ Dirichlet(`alpha`), minus the maximum of log(prod(p^counts)).

    The first axis of `alpha` and `counts` is the category.
    """
    concentration = alpha.sum(axis=0, keepdims=True)
    total_count = counts.sum(axis=0, keepdims=True)
    # A Dirichlet vector is a vector of gamma variates divided by their sum, which is also a gamma variate.
    # The last row is that of the sum.
    shapes = np.concatenate([alpha, concentration])
    events = np.concatenate([counts, total_count])
    kernels = gamma_log_evidence_kernel(shapes, concentration, events, total_count)
    return kernels[:-1].sum(axis=0) - kernels[-1]


def multinomial_max_log_likelihood(counts: Reals, ordered: bool) -> float:
    """Return the maximum log-likelihood of `counts`, the term that `dirichlet_log_evidence_kernel` omits.

    If `ordered`, it is the likelihood of one sequence of outcomes. Otherwise it is that of all sequences
    with these counts, and includes the multinomial coefficient.
    """
    counts = counts[counts > 0]
    total_count = counts.sum()
    if not ordered:
        return float(poisson_max_logpmf(counts).sum() - poisson_max_logpmf(total_count))
    log_proportions = np.where(
        2 * counts > total_count, np.log1p((counts - total_count) / total_count), np.log(counts / total_count)
    )
    return float((counts * log_proportions).sum())
