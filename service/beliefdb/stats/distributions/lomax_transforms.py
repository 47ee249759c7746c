"""Implement two predictive distributions that are increasing functions of a Lomax variate.

Lomax(shape, rate) is the distribution of an exponential variate whose rate is Gamma(shape, rate).
"""

import math
from typing import override

import numpy as np
from numpy.random import Generator

from beliefdb.stats.distributions.base import Continuous, TransformedDensity
from beliefdb.stats.distributions.beta import ScaledBetaPrime
from beliefdb.stats.distributions.gamma import GeneralizedGamma
from beliefdb.stats.numerics.quantile_approximations import exp_or_infinity, to_logcdf
from beliefdb.stats.numerics.transforms import LOG, Reals, Transform


class _LomaxTransform(Continuous, frozen=True):
    """Represent an X whose unconstrained value is log(L) / `_get_exponent()`, for L ~ Lomax(shape, rate)."""

    shape: float
    rate: float

    @override
    def quantile(self, tail_probability: float, upper: bool = False) -> float:
        # P(L > x) = (1 + x / rate)^-shape, so x = rate (e^u - 1).
        u = -to_logcdf(tail_probability, not upper) / self.shape
        log_value = math.log(self.rate) + u + LOG.forward(-math.expm1(-u))
        return float(self.get_transform().inverse(log_value / self._get_exponent()))

    @override
    def get_transformed_density(self) -> TransformedDensity:
        density, exponent = self._get_lomax().get_transformed_density(), self._get_exponent()
        return TransformedDensity(
            density.center / exponent,
            density.width / exponent,
            lambda offset: density.logpdf(offset * exponent) + math.log(exponent),
            lambda offset: density.logpdf_derivative(offset * exponent) * exponent,
        )

    @override
    def tail_probability_at_offset(self, offset: float, upper: bool = False) -> float:
        return self._get_lomax().tail_probability_at_offset(offset * self._get_exponent(), upper)

    @override
    def sample_unconstrained(self, rng: Generator, size: int) -> Reals:
        return self._get_lomax().sample_unconstrained(rng, size) / self._get_exponent()

    def _get_exponent(self) -> float:
        """Return the factor between the unconstrained value and log(L)."""
        return 1.0

    def _get_lomax(self) -> ScaledBetaPrime:
        """Return the distribution of L."""
        return ScaledBetaPrime(1.0, self.shape, self.rate)


class Burr(_LomaxTransform, frozen=True):
    """Represent the X for which X^`exponent` is Lomax(shape, rate): the predictive of a Weibull duration."""

    exponent: float

    @override
    def get_transform(self) -> Transform:
        return LOG

    @override
    def mean(self) -> float | None:
        log_mean = self._compute_log_moment(1)
        return None if log_mean is None else exp_or_infinity(log_mean)

    @override
    def sd(self) -> float | None:
        log_mean, log_mean_square = self._compute_log_moment(1), self._compute_log_moment(2)
        if log_mean is None or log_mean_square is None:
            return None
        return exp_or_infinity(log_mean_square / 2) * math.sqrt(-math.expm1(2 * log_mean - log_mean_square))

    @override
    def _get_exponent(self) -> float:
        return self.exponent

    def _compute_log_moment(self, order: int) -> float | None:
        """Return log E[X^`order`]. X is a standard Weibull variate times an independent scale."""
        log_scale_moment = GeneralizedGamma(self.shape, self.rate, -self.exponent).compute_log_moment(order)
        return None if log_scale_moment is None else log_scale_moment + math.lgamma(1 + order / self.exponent)


class LogLomax(_LomaxTransform, frozen=True):
    """Represent `minimum` e^L for L ~ Lomax(shape, rate): the predictive of a Pareto value."""

    minimum: float

    @override
    def get_transform(self) -> Transform:
        return _LogLogTransform(self.minimum)

    @override
    def mean(self) -> None:
        return None

    @override
    def sd(self) -> None:
        return None


class _LogLogTransform(Transform):
    """Map (`low`, inf) to the real line by t = log(log(x / `low`))."""

    def __init__(self, low: float) -> None:
        self.low = low

    @override
    @np.errstate(over="ignore")
    def forward(self, x: Reals) -> Reals:
        excess = np.maximum(x - self.low, 0) / self.low
        return LOG.forward(np.where(excess < 1e300, np.log1p(excess), LOG.forward(x) - math.log(self.low)))

    @override
    @np.errstate(over="ignore")
    def inverse(self, t: Reals) -> Reals:
        return self.low * np.exp(np.exp(t))

    @override
    def log_jacobian(self, t: Reals) -> Reals:
        return math.log(self.low) + LOG.inverse(t) + t

    @override
    def log_jacobian_derivative(self, t: Reals) -> Reals:
        return LOG.inverse(t) + 1
