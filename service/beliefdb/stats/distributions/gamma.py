"""Implement the gamma distribution, and the distributions of its powers, such as a variance and an sd."""

import math
from typing import ClassVar, override

import numpy as np
from numpy.random import Generator
from scipy.special import polygamma
from scipy.special.cython_special import gammainc, gammaincc, gammainccinv, gammaincinv, gammaln

from beliefdb.stats.distributions.base import Continuous, TransformedDensity, sample_log_gamma
from beliefdb.stats.distributions.large_shapes import (
    LARGE_SHAPE_THRESHOLD,
    apply_taylor_expansion,
    integrate_tail,
)
from beliefdb.stats.numerics.fraction import Fraction
from beliefdb.stats.numerics.quantile_approximations import (
    LEADING_TERM_LOG_THRESHOLD,
    NEARLY_NORMAL_SHAPE,
    compute_cornish_fisher_quantile,
    exp_or_infinity,
    to_logcdf,
)
from beliefdb.stats.numerics.special_functions import log_gamma_mode_density, log_rising_factorial
from beliefdb.stats.numerics.transforms import LOG, Reals, Transform, get_math_namespace


class _GammaPower(Continuous, frozen=True):
    """Represent the distribution of an X for which X^exponent is Gamma(shape, rate).

    The methods work with y = rate X^exponent, which is Gamma(shape, 1). A negative exponent exchanges the
    upper and lower tails, and `rate` is then conventionally called the scale. Each subclass sets `exponent`
    and implements `mean`, `sd`, `mode` and `mean_of_reciprocal`.
    """

    exponent: ClassVar[float]
    shape: float
    rate: float

    @override
    def get_transform(self) -> Transform:
        return LOG

    @override
    def quantile(self, tail_probability: float, upper: bool = False) -> float:
        shape = self.shape
        inverse_exponent = 1 / self.exponent
        if self.exponent < 0:
            upper = not upper
        y: float
        if shape >= NEARLY_NORMAL_SHAPE:
            sd = math.sqrt(shape)
            z = compute_cornish_fisher_quantile(tail_probability, upper, 2 / sd, 6 / shape, 24 / (shape * sd))
            y = shape + sd * z
        else:
            # Invert the leading term of the cdf's series, y^shape / gamma(shape + 1).
            log_y = (to_logcdf(tail_probability, upper) + gammaln(shape + 1)) / shape
            if log_y < LEADING_TERM_LOG_THRESHOLD:
                return exp_or_infinity(inverse_exponent * (log_y - math.log(self.rate)))
            y = gammainccinv(shape, tail_probability) if upper else gammaincinv(shape, tail_probability)
        return y / self.rate if self.exponent == 1 else (self.rate / y) ** -inverse_exponent

    @override
    def get_transformed_density(self) -> TransformedDensity:
        """Return the density of log(X), whose mode is log(shape / rate) / exponent.

        With u = exponent * offset, the log density is its maximum minus shape (e^u - 1 - u).
        """
        shape, exponent = self.shape, self.exponent
        max_logpdf = log_gamma_mode_density(shape) + math.log(abs(exponent))

        def logpdf(offset: Reals) -> Reals:
            xp = get_math_namespace(offset)
            u = xp.minimum(exponent * offset, 600.0)  # clamped to prevent overflow
            return max_logpdf - shape * (xp.expm1(u) - u)

        def logpdf_derivative(offset: Reals) -> Reals:
            return -exponent * shape * np.expm1(np.minimum(exponent * offset, 600.0))

        width = min(1.0, 1 / math.sqrt(shape)) / abs(exponent)
        density = TransformedDensity(math.log(shape / self.rate) / exponent, width, logpdf, logpdf_derivative)
        if shape < LARGE_SHAPE_THRESHOLD:
            return density
        derivatives = [-shape * exponent**order for order in range(2, 6)]
        return apply_taylor_expansion(density, max_logpdf, derivatives)

    @override
    def to_offset(self, x: float) -> float:
        offset = math.log(x) - math.log(self.shape / self.rate) / self.exponent
        if abs(offset) > 1e-1:
            return offset
        # The subtraction cancels near the center, so compute y / shape exactly.
        ratio = Fraction(x) ** self.exponent * Fraction(self.rate) / Fraction(self.shape)
        return math.log1p(ratio - 1) / self.exponent

    @override
    def tail_probability_at_offset(self, offset: float, upper: bool = False) -> float:
        shape = float(self.shape)
        if shape >= NEARLY_NORMAL_SHAPE:
            return float(integrate_tail(self.get_transformed_density(), offset, upper))
        if self.exponent < 0:
            upper = not upper
        log_y = math.log(shape) + self.exponent * offset
        if log_y < LEADING_TERM_LOG_THRESHOLD:
            logcdf = shape * log_y - gammaln(shape + 1)
            return -math.expm1(logcdf) if upper else math.exp(logcdf)
        incomplete_gamma = gammaincc if upper else gammainc
        return float(incomplete_gamma(shape, shape * exp_or_infinity(self.exponent * offset)))

    @override
    def find_stationary_points(self) -> list[float]:
        # The density of X is stationary where y = shape - 1 / exponent, if that is positive.
        relative_shift = 1 / (self.exponent * self.shape)
        return [math.log1p(-relative_shift) / self.exponent] if relative_shift < 1 else []

    @override
    def sample_unconstrained(self, rng: Generator, size: int) -> Reals:
        return (sample_log_gamma(rng, self.shape, size) - math.log(self.rate)) / self.exponent


class Gamma(_GammaPower, frozen=True):
    """Represent the distribution with density proportional to x^(shape - 1) e^(-rate x) for x > 0."""

    exponent = 1

    @override
    def mean(self) -> float:
        return self.shape / self.rate

    @override
    def sd(self) -> float:
        return math.sqrt(self.shape) / self.rate

    @override
    def mode(self) -> float:
        return max(self.shape - 1, 0) / self.rate

    @override
    def mean_of_reciprocal(self) -> float | None:
        return InverseGamma(self.shape, self.rate).mean()


class InverseGamma(_GammaPower, frozen=True):
    """Represent the distribution of 1 / G for G ~ Gamma(shape, rate): the posterior of a variance."""

    exponent = -1

    @override
    def mean(self) -> float | None:
        return self.rate / (self.shape - 1) if self.shape > 1 else None

    @override
    def sd(self) -> float | None:
        return self.rate / (self.shape - 1) / math.sqrt(self.shape - 2) if self.shape > 2 else None

    @override
    def mode(self) -> float:
        return self.rate / (self.shape + 1)

    @override
    def mean_of_reciprocal(self) -> float:
        return self.shape / self.rate


class RootInverseGamma(_GammaPower, frozen=True):
    """Represent the distribution of the square root of an InverseGamma variate: the posterior of an sd."""

    exponent = -2

    @override
    def mean(self) -> float | None:
        if self.shape <= 0.5:
            return None
        log_ratio = _compute_log_gamma_ratio(self.shape - 0.5)
        return math.sqrt(self.rate / (self.shape - 0.5)) * math.exp(-log_ratio)

    @override
    def sd(self) -> float | None:
        if self.shape <= 1:
            return None
        # The variance is E[X^2] (1 - E[X]^2 / E[X^2]), in which expm1 avoids the cancellation.
        mean_square = self.rate / (self.shape - 1)
        return math.sqrt(mean_square * -math.expm1(2 * _compute_log_gamma_ratio(self.shape - 1)))

    @override
    def mode(self) -> float:
        return math.sqrt(self.rate / (self.shape + 0.5))

    @override
    def mean_of_reciprocal(self) -> float:
        return math.sqrt(self.shape / self.rate) * math.exp(_compute_log_gamma_ratio(self.shape))


class GeneralizedGamma(_GammaPower, frozen=True):
    """Represent the X for which X^`exponent` is Gamma(shape, rate), for any nonzero `exponent`."""

    exponent: float  # type: ignore[misc]

    @override
    def mean(self) -> float | None:
        log_mean = self.compute_log_moment(1)
        return None if log_mean is None else exp_or_infinity(log_mean)

    @override
    def sd(self) -> float | None:
        log_mean_square = self.compute_log_moment(2)
        if log_mean_square is None:
            return None
        # log(E[X^2] / E[X]^2) is a second difference of log(gamma), which cancels if the step is small.
        step = 1 / self.exponent
        midpoint = self.shape + step
        if abs(step) < 1e-3 * midpoint:
            log_ratio = step**2 * float(polygamma(1, midpoint) + step**2 / 12 * polygamma(3, midpoint))
        else:
            log_ratio = log_rising_factorial(midpoint, step) - log_rising_factorial(self.shape, step)
        return exp_or_infinity((log_mean_square + math.log(-math.expm1(-log_ratio))) / 2)

    @override
    def mode(self) -> float:
        offsets = self.find_stationary_points()
        return (
            exp_or_infinity(math.log(self.shape / self.rate) / self.exponent + offsets[0]) if offsets else 0.0
        )

    @override
    def mean_of_reciprocal(self) -> float | None:
        log_moment = self.compute_log_moment(-1)
        return None if log_moment is None else exp_or_infinity(log_moment)

    @override
    def quantile(self, tail_probability: float, upper: bool = False) -> float:
        try:
            return super().quantile(tail_probability, upper)
        except OverflowError:
            return math.inf

    def compute_log_moment(self, order: int) -> float | None:
        """Return log E[X^`order`], or None if that moment does not exist."""
        power = order / self.exponent
        if self.shape + power <= 0:
            return None
        return log_rising_factorial(self.shape, power) - power * math.log(self.rate)


def _compute_log_gamma_ratio(x: float) -> float:
    """Return log(gamma(x + 1/2) / (gamma(x) sqrt(x))).

    The result tends to 0 while its terms grow, so a large `x` uses the asymptotic series
    -1 / (8 x) + 1 / (192 x^3) - 1 / (640 x^5) + 17 / (14336 x^7).
    """
    if x < 20:
        return math.lgamma(x + 0.5) - math.lgamma(x) - math.log(x) / 2
    y = 1 / (x * x)
    return (-1 / 8 + y * (1 / 192 + y * (-1 / 640 + y * 17 / 14336))) / x
