"""Implement the predictive distributions of counts.

scipy's implementations are inaccurate in the far tails, and everywhere under a prior with large parameters.
"""

import math
from functools import cached_property
from typing import override

import numpy as np
from msgspec import Struct
from numpy.random import Generator
from scipy.special.cython_special import ndtri

from beliefdb import limits
from beliefdb.stats.distributions.base import Distribution, sample_log_gamma
from beliefdb.stats.distributions.beta import Beta, ScaledBetaPrime
from beliefdb.stats.distributions.gamma import Gamma
from beliefdb.stats.numerics import quadrature, special_functions
from beliefdb.stats.numerics.transforms import Reals

# A cdf within this relative distance of a quantile's probability equals it, however either was rounded.
_TIE_TOLERANCE = 1e-12
# Log probabilities at which an integration range is truncated: on the first attempt, and for a far tail.
_INITIAL_LOG_CUTOFF = -30.0
_UNDERFLOW_LOG_CUTOFF = -760.0
# numpy's Poisson sampler rejects means that approach 2^63.
_MAX_POISSON_MEAN = 1e18
# Newton's method refines the estimate of a quantile from this sd on, and for counts up to this size.
_MIN_NEWTON_SD = 100
_MAX_NEWTON_COUNT = 1e12
_MAX_NEWTON_STEPS = 4
# Up to this count, summing the pmf from 0 is faster than a quadrature.
_MAX_SUMMED_PREFIX = 10_000
_MAX_HEAVY_TAIL_ALPHA = 10
# A quantile beyond this is reported as infinite, unless the moments locate it.
MAX_COUNT_QUANTILE = 1e100


class CountDistribution(Struct, frozen=True, dict=True):
    """Derive the methods of a `Distribution` on the non-negative integers from a few primitives.

    Every subclass implements `mean`, `sd`, `logpmf`, `compute_pmf_ratios`, `compute_tail_probability` and
    `sample`. A subclass with a finite support also overrides `get_max_count`.
    """

    def mean(self) -> float | None:
        """Return the mean, or None if it does not exist."""
        raise NotImplementedError

    def sd(self) -> float | None:
        """Return the standard deviation, or None if it does not exist."""
        raise NotImplementedError

    def logpmf(self, count: float) -> float:
        """Return log P(X = `count`)."""
        raise NotImplementedError

    def compute_pmf_ratios(self, counts: Reals) -> Reals:
        """Return P(X = k + 1) / P(X = k) for each k in `counts`."""
        raise NotImplementedError

    def compute_tail_probability(self, count: int, upper: bool) -> float:
        """Return P(X >= `count`) if `upper`, or else P(X < `count`), for 1 <= `count` <= the maximum."""
        raise NotImplementedError

    def sample(self, rng: Generator, size: int) -> Reals:
        """Return an array of `size` independent random counts."""
        raise NotImplementedError

    def get_max_count(self) -> float:
        """Return the upper bound of the support."""
        return math.inf

    def interval_probability(self, low: float, high: float) -> float:
        """Return P(`low` <= X <= `high`), from the pmf for a short range and otherwise from the tails."""
        max_count = self.get_max_count()
        low = math.ceil(max(low, 0))
        high = min(high, max_count)
        if high < low:
            return 0.0
        if max_count < limits.MAX_SUMMED_COUNTS:
            return min(1.0, float(self._pmf_table[low : int(high) + 1].sum()))
        if high == max_count:
            return self.compute_tail_probability(low, upper=True) if low else 1.0
        if not low:
            return self.compute_tail_probability(int(high) + 1, upper=False)
        if high - low < limits.MAX_SUMMED_COUNTS:
            logpmfs = self.logpmf(low) + self._compute_relative_logpmfs(low, int(high))
            return min(1.0, float(np.exp(logpmfs).sum()))
        upper = low > (self.mean() or 0)
        return abs(
            self.compute_tail_probability(low, upper) - self.compute_tail_probability(int(high) + 1, upper)
        )

    def quantile(self, tail_probability: float, upper: bool = False) -> float:
        """Return the count that `find_count_quantile` defines."""
        return find_count_quantile(self, tail_probability, upper)

    @cached_property
    def _pmf_table(self) -> Reals:
        """Return the probability of every count of a finite support."""
        logpmfs = self._compute_relative_logpmfs(0, int(self.get_max_count()))
        weights = np.exp(logpmfs - logpmfs.max())
        return weights / weights.sum()

    def _compute_relative_logpmfs(self, low: int, high: int) -> Reals:
        """Return log(P(X = k) / P(X = `low`)) for k from `low` to `high` inclusive, by recurrence."""
        log_ratios = np.log(self.compute_pmf_ratios(low + np.arange(high - low, dtype=float)))
        return np.concatenate([[0.0], log_ratios.cumsum()])


class BetaBinomial(CountDistribution, frozen=True):
    """Represent the number of successes in `trials` trials with a Beta(alpha, beta) success probability."""

    trials: int
    alpha: float
    beta: float

    @override
    def mean(self) -> float:
        return self.trials * Beta(self.alpha, self.beta).mean()

    @override
    def sd(self) -> float:
        beta_sd = Beta(self.alpha, self.beta).sd()
        return beta_sd * math.sqrt(self.trials * (self.alpha + self.beta + self.trials))

    @override
    def get_max_count(self) -> float:
        return self.trials

    @override
    def logpmf(self, count: float) -> float:
        counts = np.array([count, self.trials - count], float)
        shapes = np.array([self.alpha, self.beta], float)
        kernel = special_functions.dirichlet_log_evidence_kernel(shapes, counts)
        return float(kernel) + special_functions.multinomial_max_log_likelihood(counts, ordered=False)

    @override
    def compute_pmf_ratios(self, counts: Reals) -> Reals:
        failures = self.trials - counts
        return failures * (counts + self.alpha) / ((counts + 1) * (failures - 1 + self.beta))

    @override
    def compute_tail_probability(self, count: int, upper: bool) -> float:
        # X >= k exactly when the success probability exceeds the k-th order statistic of `trials` uniform
        # variates, which is Beta(k, trials - k + 1).
        order_statistic = Beta(float(count), float(self.trials - count + 1))
        return _compare_betas(Beta(self.alpha, self.beta), order_statistic, upper)

    @override
    def sample(self, rng: Generator, size: int) -> Reals:
        return rng.binomial(self.trials, Beta(self.alpha, self.beta).sample(rng, size))


class Binomial(CountDistribution, frozen=True):
    """Represent the number of successes in `trials` trials with success probability `p`."""

    trials: int
    p: float

    @override
    def mean(self) -> float:
        return self.trials * self.p

    @override
    def sd(self) -> float:
        return math.sqrt(self.trials * self.p * (1 - self.p))

    @override
    def get_max_count(self) -> float:
        return self.trials

    @override
    def interval_probability(self, low: float, high: float) -> float:
        if self.p in (0, 1):  # a point mass, for which the pmf ratios are undefined
            return float(low <= self.mean() <= high)
        return super().interval_probability(low, high)

    @override
    def logpmf(self, count: float) -> float:
        counts = np.array([count, self.trials - count], float)
        expected_counts = self.trials * np.array([self.p, 1 - self.p])
        max_logpmf = special_functions.multinomial_max_log_likelihood(counts, ordered=False)
        return max_logpmf - float(special_functions.poisson_half_deviance(counts, expected_counts).sum())

    @override
    def compute_pmf_ratios(self, counts: Reals) -> Reals:
        return (self.trials - counts) * self.p / ((counts + 1) * (1 - self.p))

    @override
    def compute_tail_probability(self, count: int, upper: bool) -> float:
        # P(X >= k) = I_p(k, trials - k + 1), where I is the regularized incomplete beta function.
        order_statistic = Beta(float(count), float(self.trials - count + 1))
        return order_statistic.cdf(self.p) if upper else order_statistic.ccdf(self.p)

    @override
    def sample(self, rng: Generator, size: int) -> Reals:
        return rng.binomial(self.trials, self.p, size)


class NegativeBinomial(CountDistribution, frozen=True):
    """Represent the event count in `exposure` > 0 of a Poisson process with a Gamma(shape, rate) rate."""

    exposure: float
    shape: float
    rate: float

    @override
    def mean(self) -> float:
        return self.shape * (self.exposure / self.rate)

    @override
    def sd(self) -> float:
        return math.sqrt(self.mean()) * math.sqrt(1 + self.exposure / self.rate)

    @override
    def logpmf(self, count: float) -> float:
        events = float(count)
        kernel = special_functions.gamma_log_evidence_kernel(self.shape, self.rate, events, self.exposure)
        return float(kernel + special_functions.poisson_max_logpmf(events))

    @override
    def compute_pmf_ratios(self, counts: Reals) -> Reals:
        return (counts + self.shape) / (counts + 1) * (self.exposure / (self.exposure + self.rate))

    @override
    def compute_tail_probability(self, count: int, upper: bool) -> float:
        # P(X >= k) is the cdf of Beta(k, shape) at exposure / (exposure + rate), which has this offset.
        offset = math.log(self.mean() / count)
        return Beta(float(count), self.shape).tail_probability_at_offset(offset, not upper)

    @override
    def sample(self, rng: Generator, size: int) -> Reals:
        return _sample_poisson(rng, Gamma(self.shape, self.rate).sample(rng, size) * self.exposure)


class BetaNegativeBinomial(CountDistribution, frozen=True):
    """Represent the failures before `successes` successes, with a Beta(alpha, beta) success probability."""

    successes: float
    alpha: float
    beta: float

    @override
    def mean(self) -> float | None:
        return self.successes * self.beta / (self.alpha - 1) if self.alpha > 1 else None

    @override
    def sd(self) -> float | None:
        r, alpha, beta = self.successes, self.alpha, self.beta
        if alpha <= 2:
            return None
        return math.sqrt(r * beta * (r + alpha - 1) * (beta + alpha - 1) / (alpha - 2)) / (alpha - 1)

    @override
    def logpmf(self, count: float) -> float:
        counts, shapes = np.array([[self.successes, count], [self.alpha, self.beta]], float)
        kernel = special_functions.dirichlet_log_evidence_kernel(shapes, counts)
        return float(kernel + special_functions.negative_binomial_max_logpmf(*counts))

    @override
    def compute_pmf_ratios(self, counts: Reals) -> Reals:
        denominators = counts + self.successes + self.alpha + self.beta
        return (counts + self.successes) / (counts + 1) * ((counts + self.beta) / denominators)

    @override
    def compute_tail_probability(self, count: int, upper: bool) -> float:
        if count <= _MAX_SUMMED_PREFIX:
            logpmfs = self._zero_logpmf + self._compute_relative_logpmfs(0, count - 1)
            cdf = min(1.0, float(np.exp(logpmfs).sum()))
            if not upper or cdf < 0.99:
                return 1 - cdf if upper else cdf
        # X >= k exactly when the first `successes` + k - 1 trials have too few successes, that is, when the
        # success probability is below an order statistic of as many uniform variates.
        return _compare_betas(Beta(self.alpha, self.beta), Beta(self.successes, float(count)), not upper)

    @override
    def quantile(self, tail_probability: float, upper: bool = False) -> float:
        if self.alpha > _MAX_HEAVY_TAIL_ALPHA:
            return super().quantile(tail_probability, upper)
        # The tail is so heavy that moments say little, so start from the quantile of the odds.
        odds = ScaledBetaPrime(self.beta, self.alpha, 1.0).quantile(tail_probability, upper)
        return find_count_quantile(
            self, tail_probability, upper, round(min(self.successes * odds, MAX_COUNT_QUANTILE))
        )

    @override
    def sample(self, rng: Generator, size: int) -> Reals:
        logits = Beta(self.alpha, self.beta).sample_unconstrained(rng, size)
        log_means = sample_log_gamma(rng, self.successes, size) - logits
        return _sample_poisson(rng, np.exp(np.minimum(log_means, 700.0)))

    @cached_property
    def _zero_logpmf(self) -> float:
        """Return log P(X = 0)."""
        return self.logpmf(0)


def _compare_betas(first: Beta, second: Beta, upper: bool) -> float:
    """Return the probability that a variate of `first` exceeds one of `second` if `upper`, or its complement.

    The integrand is the density of the narrower of the two distributions times a tail of the wider.
    """
    narrower, wider = first, second
    if min(narrower.alpha, narrower.beta) < min(wider.alpha, wider.beta):
        narrower, wider = wider, narrower
        upper = not upper
    narrower_density = narrower.get_transformed_density()
    wider_density = wider.get_transformed_density()
    shift = narrower_density.center - wider_density.center
    tolerance = max(1e-8, 1e-14 / narrower_density.width)

    def evaluate_integrand(offsets: Reals) -> Reals:
        densities = np.exp(narrower_density.logpdf(offsets))
        return densities * wider.compute_tail_probabilities(offsets + shift, not upper)

    # The range beyond the initial cutoff matters only if the result is small.
    for log_cutoff in (_INITIAL_LOG_CUTOFF, _UNDERFLOW_LOG_CUTOFF):
        narrower_offsets = narrower_density._replace(center=0.0).get_breakpoints(log_cutoff)
        wider_offsets = wider_density.get_breakpoints(log_cutoff) - narrower_density.center
        breakpoints = np.unique(
            np.clip([*narrower_offsets, *wider_offsets], narrower_offsets.min(), narrower_offsets.max())
        )
        probability = quadrature.integrate_adaptively(
            evaluate_integrand, breakpoints, tolerance, relative=True
        )
        if probability > 1e-2:
            break
    return min(1.0, probability)


def _sample_poisson(rng: Generator, means: Reals) -> Reals:
    """Return a Poisson variate for each of `means`."""
    if len(means) and means.max() > _MAX_POISSON_MEAN:
        # At such a mean, the normal approximation is accurate to double precision.
        poisson_counts = rng.poisson(np.minimum(means, _MAX_POISSON_MEAN))
        normal_counts = np.rint(rng.normal(means, np.sqrt(means)))
        return np.where(means > _MAX_POISSON_MEAN, normal_counts, poisson_counts)
    return rng.poisson(means)


def find_count_quantile(
    distribution: Distribution, tail_probability: float, upper: bool, estimate: int | None = None
) -> float:
    """Return the smallest k with P(X <= k) >= `tail_probability`, or P(X > k) <= it if `upper`.

    Bracket k by exponential search from `estimate`, by default that of the moments, and then bisect.
    """

    def is_upper_bound(count: int) -> bool:
        if upper:
            ccdf = distribution.interval_probability(count + 1, math.inf)
            return ccdf <= tail_probability * (1 + _TIE_TOLERANCE)
        cdf = distribution.interval_probability(0, count)
        return cdf >= tail_probability * (1 - _TIE_TOLERANCE)

    if estimate is None:
        low = high = _estimate_count_quantile(distribution, tail_probability, upper)
        step = 1 + (high >> 50)
    elif is_upper_bound(int(MAX_COUNT_QUANTILE)):
        low = high = estimate
        step = 1 + estimate // 4
    else:
        return math.inf
    while not is_upper_bound(high):
        low = high + 1
        high += step
        step *= 4
    while low and is_upper_bound(low - 1):
        high = low - 1
        low = max(0, high - step)
        step *= 4
    # Above 2^53, not every integer is a double.
    resolution = 1 + (high >> 53)
    while high - low >= resolution:
        midpoint = (low + high) // 2
        if is_upper_bound(midpoint):
            high = midpoint
        else:
            low = midpoint + 1
    return high if high < 2**53 else float(high)


def _estimate_count_quantile(distribution: Distribution, tail_probability: float, upper: bool) -> int:
    """Return the normal approximation of a quantile, after Newton steps on the log tail probability.

    A tail probability can take a quadrature for each component of a mixture, and these steps need fewer of
    them than bisection does.
    """
    mean = distribution.mean() or 0.0
    sd = distribution.sd() or 0.0
    sign = -1 if upper else 1
    count = max(0, round(mean + sd * sign * ndtri(tail_probability)))
    if sd < _MIN_NEWTON_SD or mean + sd > _MAX_NEWTON_COUNT:
        return count
    for _ in range(_MAX_NEWTON_STEPS):
        tail = distribution.interval_probability(*((count + 1, math.inf) if upper else (0, count)))
        pmf = distribution.interval_probability(count, count)
        if not (tail and pmf):
            break
        step = min(sd, max(-sd, sign * math.log(tail_probability / tail) * tail / pmf))
        count = max(0, round(count + step))
        # Convergence is quadratic, so the remaining error is about step^2 / sd.
        if step * step < sd:
            break
    return count
