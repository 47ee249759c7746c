"""Implement the beta distribution, and the scaled beta prime distribution of its odds."""

import math
from typing import override

import numpy as np
from numpy.random import Generator
from scipy.special.cython_special import betainc, betaincc, betainccinv, betaincinv

from beliefdb.stats.distributions.base import Continuous, TransformedDensity, sample_log_gamma
from beliefdb.stats.distributions.large_shapes import (
    LARGE_SHAPE_THRESHOLD,
    apply_taylor_expansion,
    integrate_tail,
)
from beliefdb.stats.numerics.fraction import Fraction
from beliefdb.stats.numerics.quantile_approximations import (
    NEARLY_NORMAL_SHAPE,
    compute_cornish_fisher_quantile,
)
from beliefdb.stats.numerics.root_finding import bisect_doubles
from beliefdb.stats.numerics.special_functions import log_gamma_mode_density
from beliefdb.stats.numerics.transforms import LOG, LOGIT, Reals, Transform, get_math_namespace


class Beta(Continuous, frozen=True):
    """Represent the distribution with density x^(alpha - 1) (1 - x)^(beta - 1) / B(alpha, beta) on (0, 1)."""

    alpha: float
    beta: float

    @override
    def get_transform(self) -> Transform:
        return LOGIT

    @override
    def mean(self) -> float:
        return self.alpha / (self.alpha + self.beta)

    @override
    def sd(self) -> float:
        concentration = self.alpha + self.beta
        return math.sqrt(self.alpha * self.beta / (concentration + 1)) / concentration

    @override
    def mode(self) -> float | None:
        a, b = self.alpha, self.beta
        if a > 1 and b > 1:
            return (a - 1) / ((a - 1) + (b - 1))
        if a == b or max(a, b) < 1:
            return None  # uniform, or unbounded at both 0 and 1
        return 0.0 if a < b else 1.0

    @override
    def quantile(self, tail_probability: float, upper: bool = False) -> float:
        a, b = float(self.alpha), float(self.beta)
        if min(a, b) >= NEARLY_NORMAL_SHAPE:
            cumulants = self._compute_standardized_cumulants()
            z = compute_cornish_fisher_quantile(tail_probability, upper, *cumulants)
            return self.mean() + self.sd() * z
        if a == b and tail_probability == 0.5:
            return 0.5
        estimate: float = betainccinv(a, b, tail_probability) if upper else betaincinv(a, b, tail_probability)
        # scipy's inverse can be very inaccurate, as at (1000, 1e9), so verify it and fall back to bisection.
        incomplete_beta = betaincc if upper else betainc
        if abs(incomplete_beta(a, b, estimate) - tail_probability) <= 1e-11 * tail_probability * min(a, 1):
            return estimate
        return bisect_doubles(lambda x: (incomplete_beta(a, b, x) <= tail_probability) == upper, maximum=1.0)

    @override
    def mean_of_reciprocal(self) -> float | None:
        return 1 + self.beta / (self.alpha - 1) if self.alpha > 1 else None

    @override
    def get_transformed_density(self) -> TransformedDensity:
        """Return the density of logit(X), whose mode is log(alpha / beta).

        With n = alpha + beta, p = alpha / n and offset u, the log density is its maximum minus
        n (log(1 + p (e^u - 1)) - p u). If alpha > beta, it is reflected so that p <= 1/2.
        """
        a, b = self.alpha, self.beta
        n = a + b
        p = min(a, b) / n
        sign = 1 if a <= b else -1
        max_logpdf = log_gamma_mode_density(a) + log_gamma_mode_density(b) - log_gamma_mode_density(a + b)

        def logpdf(offset: Reals) -> Reals:
            xp = get_math_namespace(offset)
            u = sign * offset
            # The clamp prevents overflow. Beyond it, the logarithm is linear in u.
            clamped = xp.minimum(u, 600.0)
            return max_logpdf - n * (xp.log1p(p * xp.expm1(clamped)) + (u - clamped) - p * u)

        def logpdf_derivative(offset: Reals) -> Reals:
            scaled_expm1 = p * np.expm1(np.minimum(sign * offset, 600.0))
            return -sign * max(a, b) * scaled_expm1 / (1 + scaled_expm1)

        width = min(1.0, math.sqrt(n / a / b))
        density = TransformedDensity(math.log(a / b), width, logpdf, logpdf_derivative)
        if min(a, b) < LARGE_SHAPE_THRESHOLD:
            return density
        # The derivatives at the mode are -n times the cumulants of Bernoulli(alpha / n).
        asymmetry = (b - a) / n
        variance = (a / n) * (b / n)
        cumulants_over_variance = (1, asymmetry, 1 - 6 * variance, asymmetry * (1 - 12 * variance))
        derivatives = [-n * variance * ratio for ratio in cumulants_over_variance]
        return apply_taylor_expansion(density, max_logpdf, derivatives)

    @override
    def to_offset(self, x: float) -> float:
        offset = float(LOGIT.forward(x)) - math.log(self.alpha / self.beta)
        if abs(offset) > 1e-2:
            return offset
        # The subtraction cancels near the center, so compute the odds ratio exactly.
        odds = Fraction(x) / (1 - Fraction(x))
        return math.log1p(odds * Fraction(self.beta) / Fraction(self.alpha) - 1)

    @override
    def tail_probability_at_offset(self, offset: float, upper: bool = False) -> float:
        a, b = float(self.alpha), float(self.beta)
        if min(a, b) >= NEARLY_NORMAL_SHAPE:
            return float(integrate_tail(self.get_transformed_density(), offset, upper))
        logit = math.log(a / b) + offset
        if logit > 0:
            # Reflect by I_x(a, b) = 1 - I_(1 - x)(b, a), because an x near 1 would be rounded.
            a, b, logit, upper = b, a, -logit, not upper
        if logit < -690:
            # x may underflow, and the cdf equals the leading term of its series, x^a / (a B(a, b)).
            logcdf = self.get_transformed_density().logpdf(offset) - math.log(a)
            return -math.expm1(logcdf) if upper else math.exp(logcdf)
        if upper and logit > -4:
            # betaincc is slow, and in this range the reflection loses no accuracy.
            a, b, logit, upper = b, a, -logit, False
        incomplete_beta = betaincc if upper else betainc
        return float(incomplete_beta(a, b, 1 / (1 + math.exp(-logit))))

    def compute_tail_probabilities(self, offsets: Reals, upper: bool) -> Reals:
        """Return `tail_probability_at_offset` for each element of the array `offsets`."""
        if min(self.alpha, self.beta) >= NEARLY_NORMAL_SHAPE:
            return integrate_tail(self.get_transformed_density(), offsets, upper)
        probabilities = [
            self.tail_probability_at_offset(offset, upper) for offset in offsets.ravel().tolist()
        ]
        return np.reshape(probabilities, offsets.shape)

    @override
    def find_stationary_points(self) -> list[float]:
        a, b = self.alpha, self.beta
        return [math.log((a - 1) / a * b / (b - 1))] if (a - 1) * (b - 1) > 0 else []

    @override
    def sample_unconstrained(self, rng: Generator, size: int) -> Reals:
        return sample_log_gamma(rng, self.alpha, size) - sample_log_gamma(rng, self.beta, size)

    def _compute_standardized_cumulants(self) -> tuple[float, float, float]:
        """Return the standardized cumulants of orders 3 to 5."""
        n = self.alpha + self.beta
        bernoulli_variance = self.alpha * self.beta / n**2
        asymmetry = (self.beta - self.alpha) / n
        skewness = 2 * asymmetry * math.sqrt((n + 1) / bernoulli_variance) / (n + 2)
        excess_kurtosis = 6 * (asymmetry**2 * (n + 1) / bernoulli_variance - (n + 2)) / ((n + 2) * (n + 3))
        fifth_cumulant = 12 * skewness * ((n + 1) / bernoulli_variance - 7 * n - 12) / ((n + 3) * (n + 4))
        return skewness, excess_kurtosis, fifth_cumulant


class ScaledBetaPrime(Continuous, frozen=True):
    """Represent the waiting time for `events` events of a Poisson process with a Gamma(shape, rate) rate.

    The time is `rate` B / (1 - B) for B ~ Beta(events, shape), so its offsets are those of B. It is only
    used as a predictive distribution, and does not implement `mode`.
    """

    events: float
    shape: float
    rate: float

    @override
    def get_transform(self) -> Transform:
        return LOG

    @override
    def mean(self) -> float | None:
        return self.rate * self.events / (self.shape - 1) if self.shape > 1 else None

    @override
    def sd(self) -> float | None:
        if self.shape <= 2:
            return None
        mean_per_event = self.rate / (self.shape - 1)
        return mean_per_event * math.sqrt(self.events * (self.events + self.shape - 1) / (self.shape - 2))

    @override
    def get_transformed_density(self) -> TransformedDensity:
        density = self._to_beta().get_transformed_density()
        return density._replace(center=math.log(self.rate * self.events / self.shape))

    @override
    def tail_probability_at_offset(self, offset: float, upper: bool = False) -> float:
        return self._to_beta().tail_probability_at_offset(offset, upper)

    @override
    def sample_unconstrained(self, rng: Generator, size: int) -> Reals:
        return self._to_beta().sample_unconstrained(rng, size) + math.log(self.rate)

    def _to_beta(self) -> Beta:
        """Return the distribution of X / (X + rate)."""
        return Beta(self.events, self.shape)
