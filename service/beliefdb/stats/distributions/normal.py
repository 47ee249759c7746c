"""Implement the normal, Student's t and log-t distributions."""

import math
from typing import override

import numpy as np
from numpy.random import Generator
from scipy.special.cython_special import betaln, ndtri, stdtrit

from beliefdb.stats.distributions.base import Continuous, TransformedDensity, sample_log_gamma
from beliefdb.stats.distributions.beta import Beta
from beliefdb.stats.numerics.quantile_approximations import LEADING_TERM_LOG_THRESHOLD, exp_or_infinity
from beliefdb.stats.numerics.special_functions import LOG_TWO_PI, log_rising_factorial
from beliefdb.stats.numerics.transforms import LOG, Reals, Transform, get_math_namespace


class Normal(Continuous, frozen=True):
    """Represent the normal distribution with mean `location` and standard deviation `scale`."""

    location: float
    scale: float

    @override
    def mean(self) -> float:
        return self.location

    @override
    def sd(self) -> float:
        return self.scale

    @override
    def mode(self) -> float:
        return self.location

    @override
    def quantile(self, tail_probability: float, upper: bool = False) -> float:
        offset: float = self.scale * ndtri(tail_probability)
        return self.location - offset if upper else self.location + offset

    @override
    def get_transformed_density(self) -> TransformedDensity:
        scale = self.scale
        max_logpdf = -math.log(scale) - LOG_TWO_PI / 2

        def logpdf(offset: Reals) -> Reals:
            z = offset / scale
            return max_logpdf - z * z / 2

        def logpdf_derivative(offset: Reals) -> Reals:
            return -offset / scale / scale

        return TransformedDensity(self.location, scale, logpdf, logpdf_derivative)

    @override
    def tail_probability_at_offset(self, offset: float, upper: bool = False) -> float:
        z = (offset if upper else -offset) / self.scale
        return math.erfc(z / math.sqrt(2)) / 2

    @override
    def find_stationary_points(self) -> list[float]:
        return [0.0]

    @override
    def sample_unconstrained(self, rng: Generator, size: int) -> Reals:
        return rng.normal(self.location, self.scale, size)


class StudentT(Continuous, frozen=True):
    """Represent `location` + `scale` T, where T has Student's t distribution with `df` degrees of freedom."""

    df: float
    location: float
    scale: float

    @override
    def mean(self) -> float | None:
        return self.location if self.df > 1 else None

    @override
    def sd(self) -> float | None:
        return self.scale * math.sqrt(self.df / (self.df - 2)) if self.df > 2 else None

    @override
    def mode(self) -> float:
        return self.location

    @override
    def quantile(self, tail_probability: float, upper: bool = False) -> float:
        distance = self._compute_quantile_distance(min(tail_probability, 1 - tail_probability))
        is_above_location = upper == (tail_probability < 0.5)
        return self.location + distance if is_above_location else self.location - distance

    @override
    def get_transformed_density(self) -> TransformedDensity:
        """Return the density, proportional to (1 + z^2)^(-(df + 1) / 2) for z = offset / (scale sqrt(df))."""
        df = self.df
        kernel_scale = self.scale * math.sqrt(df)
        max_logpdf = log_rising_factorial(df / 2, 0.5) - math.log(kernel_scale) - math.log(math.pi) / 2

        def logpdf(offset: Reals) -> Reals:
            xp = get_math_namespace(offset)
            z = abs(offset) / kernel_scale
            # The clamp keeps z^2 from overflowing. The second logarithm is log(z / clamped).
            clamped = xp.minimum(z, 1e100)
            return max_logpdf - (df + 1) * (xp.log1p(clamped * clamped) / 2 + xp.log1p((z - clamped) / 1e100))

        def logpdf_derivative(offset: Reals) -> Reals:
            hypotenuse = np.hypot(kernel_scale, offset)
            return -(df + 1) * (offset / hypotenuse) / hypotenuse

        return TransformedDensity(self.location, min(self.scale, kernel_scale), logpdf, logpdf_derivative)

    @override
    def tail_probability_at_offset(self, offset: float, upper: bool = False) -> float:
        if not offset:
            return 0.5
        # df / (df + T^2) is Beta(df / 2, 1 / 2), and its offset in that distribution is -2 log|T|.
        beta_offset = 2 * (math.log(self.scale) - math.log(abs(offset)))
        outer_probability = Beta(self.df / 2, 0.5).tail_probability_at_offset(beta_offset) / 2
        return outer_probability if (offset > 0) == upper else 1 - outer_probability

    @override
    def find_stationary_points(self) -> list[float]:
        return [0.0]

    @override
    def sample_unconstrained(self, rng: Generator, size: int) -> Reals:
        # T = Z sqrt((df / 2) / G), for a standard normal Z and G ~ Gamma(df / 2, 1).
        log_gammas = sample_log_gamma(rng, self.df / 2, size)
        log_sds = (math.log(self.df / 2) - log_gammas) / 2 + math.log(self.scale)
        return self.location + LOG.inverse(log_sds) * rng.standard_normal(size)

    def _compute_quantile_distance(self, tail_probability: float) -> float:
        """Return the distance from `location` to the quantile for a `tail_probability` of at most 1/2."""
        if tail_probability == 0.5:
            return 0.0
        # scipy fails long before T overflows. In a far tail, invert the leading term x^a / (a B(a, 1/2))
        # of the cdf of x = df / (df + T^2), which is Beta(a, 1/2).
        a = self.df / 2
        log_x = (math.log(2 * tail_probability * a) + betaln(a, 0.5)) / a
        if log_x < LEADING_TERM_LOG_THRESHOLD:
            return exp_or_infinity(math.log(self.scale) + (math.log(self.df) - log_x) / 2)
        return float(-self.scale * stdtrit(self.df, tail_probability))


class LogStudentT(Continuous, frozen=True):
    """Represent the distribution of an X for which log(X) has the distribution `log_distribution`.

    It has no moments. Its density is unbounded as x approaches 0, where there is almost no probability.
    """

    log_distribution: StudentT

    @override
    def get_transform(self) -> Transform:
        return LOG

    @override
    def mean(self) -> None:
        return None

    @override
    def sd(self) -> None:
        return None

    @override
    def mode(self) -> float:
        """Return the positive local maximum of the density, or 0 if there is none."""
        stationary_points = self.find_stationary_points()
        if not stationary_points:
            return 0.0
        return exp_or_infinity(self.log_distribution.location + stationary_points[-1])

    @override
    def quantile(self, tail_probability: float, upper: bool = False) -> float:
        return exp_or_infinity(self.log_distribution.quantile(tail_probability, upper))

    @override
    def get_transformed_density(self) -> TransformedDensity:
        return self.log_distribution.get_transformed_density()

    @override
    def tail_probability_at_offset(self, offset: float, upper: bool = False) -> float:
        return self.log_distribution.tail_probability_at_offset(offset, upper)

    @override
    def find_stationary_points(self) -> list[float]:
        """Return the offsets of the local minimum and maximum: the roots of u^2 + (df + 1) u + df scale^2."""
        df, scale = self.log_distribution.df, self.log_distribution.scale
        discriminant = (df + 1) ** 2 - 4 * df * scale**2
        if discriminant <= 0:
            return []
        local_minimum = -(df + 1 + math.sqrt(discriminant)) / 2
        # Vieta's formula gives the root nearer to zero without cancellation.
        return [local_minimum, df * scale**2 / local_minimum]

    @override
    def sample_unconstrained(self, rng: Generator, size: int) -> Reals:
        return self.log_distribution.sample_unconstrained(rng, size)
