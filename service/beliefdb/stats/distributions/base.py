"""Define the interface of every distribution, and the base class of the continuous ones.

A continuous distribution is computed on three scales:

- a *value* x is in the support of the distribution;
- its *unconstrained value* t = transform.forward(x) is on the real line (x itself, its log or its logit);
- its *offset* is t minus the center of the transformed density. An offset keeps its significant digits
  even when the density is much narrower than its distance from zero.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np
from msgspec import Struct
from numpy.random import Generator

from beliefdb.stats.numerics import quadrature, root_finding
from beliefdb.stats.numerics.transforms import IDENTITY, Reals, Transform

# Where the log of the remaining probability is below this, even a heavy tail adds nothing to a mean.
_NEGLIGIBLE_LOG_PROBABILITY = -110.0
# The distances of the breakpoints from the center of a density, in units of its width.
_BREAKPOINT_SCALES = 2.0 ** np.arange(1, 200)
# The relative error in the tail probability at which a quantile from root finding is accepted.
_QUANTILE_MASS_TOLERANCE = 1e-10


class Distribution(Protocol):
    """Specify the methods of a proper univariate distribution, continuous or discrete."""

    def mean(self) -> float | None:
        """Return the mean, or None if it does not exist."""

    def sd(self) -> float | None:
        """Return the standard deviation, or None if it does not exist."""

    def quantile(self, tail_probability: float, upper: bool = False) -> float:
        """Return the value with `tail_probability` below it, or above it if `upper`.

        `upper` exists because 1 - `tail_probability` would lose the digits of a small probability.
        A quantile beyond the range of a double is infinite.
        """

    def interval_probability(self, low: float, high: float) -> float:
        """Return P(`low` <= X <= `high`). Either bound may be infinite."""

    def sample(self, rng: Generator, size: int) -> Reals:
        """Return an array of `size` independent random variates."""


class TransformedDensity(NamedTuple):
    """Hold the density of a distribution's unconstrained value. Both functions take an offset."""

    center: float  # the mode; for a mixture, that of its narrowest component
    width: float  # the length scale near the center
    logpdf: Callable[[Reals], Reals]
    logpdf_derivative: Callable[[Reals], Reals]

    def get_breakpoints(self, min_log_probability: float = _NEGLIGIBLE_LOG_PROBABILITY) -> Reals:
        """Return unsorted quadrature breakpoints, as unconstrained values, at doubling distances.

        On each side of the center, the last is the first at which log(density * distance), an estimate of
        the remaining log probability, is no more than `min_log_probability`.
        """
        candidates = self.width * np.array([-_BREAKPOINT_SCALES, _BREAKPOINT_SCALES])
        with np.errstate(over="ignore"):
            log_probabilities = self.logpdf(candidates) + np.log(abs(candidates))
        left_count, right_count = (log_probabilities > min_log_probability).sum(axis=1) + 1
        offsets = np.concatenate([candidates[0, :left_count], candidates[1, :right_count]])
        # Round outward to a multiple of a power of two, so that similar densities share most breakpoints.
        spacings = 2.0 ** np.floor(np.log2(abs(offsets) / 2))
        multiples = (self.center + offsets) / spacings
        return np.where(offsets < 0, np.floor(multiples), np.ceil(multiples)) * spacings


class Continuous(Struct, frozen=True):
    """Derive the methods of a continuous `Distribution` from a few primitives.

    Every subclass implements `mean`, `sd`, `get_transformed_density`, `tail_probability_at_offset` and
    `sample_unconstrained`. The following methods depend on the subclass:

        method                    default                  overridden by
        get_transform             IDENTITY                 all but Normal and StudentT
        mode                      NotImplementedError      all but those that are only predictive
        mean_of_reciprocal        None                     Beta, the gamma distributions, Mixture
        quantile                  root finding             all but ScaledBetaPrime and Mixture
        find_stationary_points    grid search              those with a closed form
        to_offset                 subtraction in doubles   Beta, the gamma distributions
        get_search_resolution     fine                     LognormalMean, Mixture
        get_component_densities   a single density         Mixture
        interval_probability      difference of tails      Mixture
        _compute_tail_probability from the offset          Mixture
    """

    # Primitives

    def mean(self) -> float | None:
        """Return the mean, or None if it does not exist."""
        raise NotImplementedError

    def sd(self) -> float | None:
        """Return the standard deviation, or None if it does not exist."""
        raise NotImplementedError

    def get_transformed_density(self) -> TransformedDensity:
        """Return the density of the unconstrained value."""
        raise NotImplementedError

    def tail_probability_at_offset(self, offset: float, upper: bool = False) -> float:
        """Return the probability below `offset`, or above it if `upper`."""
        raise NotImplementedError

    def sample_unconstrained(self, rng: Generator, size: int) -> Reals:
        """Return `size` random unconstrained values, which stay distinct where values would round to 0."""
        raise NotImplementedError

    # Methods that some subclasses override

    def get_transform(self) -> Transform:
        """Return the transform from the support to the real line."""
        return IDENTITY

    def mode(self) -> float | None:
        """Return the value with the highest density, or None if it is not unique."""
        raise NotImplementedError

    def mean_of_reciprocal(self) -> float | None:
        """Return E[1 / X], or None if it does not exist."""
        return None

    def quantile(self, tail_probability: float, upper: bool = False) -> float:
        """Return the value with `tail_probability` below it, or above it if `upper`."""
        density = self.get_transformed_density()
        if tail_probability > 0.5:
            tail_probability = 1 - tail_probability
            upper = not upper
        sign = -1 if upper else 1

        def compute_residual(offset: float) -> float:
            return (self.tail_probability_at_offset(offset, upper) - tail_probability) * sign

        offset = root_finding.bracket_and_find_root(compute_residual, 0.0, density.width)
        return root_finding.verify_root(
            lambda x: (self._compute_tail_probability(x, upper) - tail_probability) * sign,
            float(self.get_transform().inverse(density.center + offset)),
            _QUANTILE_MASS_TOLERANCE * tail_probability,
        )

    def find_stationary_points(self) -> list[float]:
        """Return the ascending offsets of the local maxima and minima of the density of the value itself."""
        transform = self.get_transform()
        density = self.get_transformed_density()

        def compute_slope(offset: Reals) -> Reals:
            jacobian_slope = transform.log_jacobian_derivative(density.center + offset)
            return density.logpdf_derivative(offset) - jacobian_slope

        # Bracket the sign changes on a grid that is dense near the center of each component.
        half_range, step = self.get_search_resolution()
        u = np.arange(-half_range, half_range + step / 2, step)
        component_grids = []
        for component in self.get_component_densities():
            # Round to a multiple of a power of two, so that similar components share most points.
            spacings = 2.0 ** np.floor(np.log2(component.width * step * np.cosh(u)))
            points = component.center - density.center + component.width * np.sinh(u)
            component_grids.append(points - np.fmod(points, spacings))
        grid = np.unique(np.concatenate(component_grids))
        with np.errstate(over="ignore"):
            slopes = compute_slope(grid)
        # The sign of a smaller slope may be rounding error.
        is_significant = abs(slopes) > 1e-13 / density.width
        grid = grid[is_significant]
        is_increasing = slopes[is_significant] > 0
        return [
            root_finding.find_root_in_bracket(compute_slope, grid[i], grid[i + 1], 1e-14 * density.width)
            for i in np.flatnonzero(is_increasing[1:] != is_increasing[:-1])
        ]

    def get_search_resolution(self) -> tuple[float, float]:
        """Return the half range and the step of asinh(offset / width) in `find_stationary_points`."""
        return 7.5, 0.05

    def to_offset(self, x: float) -> float:
        """Return the offset of the value `x`."""
        return float(self.get_transform().forward(x)) - self.get_transformed_density().center

    def get_component_densities(self) -> list[TransformedDensity]:
        """Return the transformed density of each mixture component, or else a list of the only density."""
        return [self.get_transformed_density()]

    def interval_probability(self, low: float, high: float) -> float:
        """Return P(`low` <= X <= `high`). Either bound may be infinite."""
        if self.cdf(low) > 0.5:
            larger_tail, smaller_tail = self.ccdf(low), self.ccdf(high)
        else:
            larger_tail, smaller_tail = self.cdf(high), self.cdf(low)
        difference = larger_tail - smaller_tail
        transform = self.get_transform()
        if difference > 1e-4 * larger_tail or not transform.low < low <= high < transform.high:
            return max(difference, 0.0)
        # The subtraction has canceled four digits or more.
        return self._integrate_density(low, high)

    # Derived methods

    def sample(self, rng: Generator, size: int) -> Reals:
        """Return an array of `size` independent random variates."""
        return self.get_transform().inverse(self.sample_unconstrained(rng, size))

    def cdf(self, x: float) -> float:
        """Return P(X <= `x`)."""
        return self._compute_tail_probability(x, upper=False)

    def ccdf(self, x: float) -> float:
        """Return P(X > `x`)."""
        return self._compute_tail_probability(x, upper=True)

    def logpdf(self, x: Reals) -> Reals:
        """Return the log density at `x`, which must be in the interior of the support."""
        transform = self.get_transform()
        density = self.get_transformed_density()
        unconstrained_value = transform.forward(x)
        log_jacobian = transform.log_jacobian(unconstrained_value)
        return density.logpdf(unconstrained_value - density.center) - log_jacobian

    def get_breakpoints(self, min_log_probability: float = _NEGLIGIBLE_LOG_PROBABILITY) -> Reals:
        """Return the breakpoints of all components. See `TransformedDensity.get_breakpoints`."""
        return np.concatenate(
            [density.get_breakpoints(min_log_probability) for density in self.get_component_densities()]
        )

    def _compute_tail_probability(self, x: float, upper: bool) -> float:
        """Return the probability below `x`, or above it if `upper`. `x` may be outside the support."""
        transform = self.get_transform()
        if transform.low < x < transform.high:
            return self.tail_probability_at_offset(self.to_offset(x), upper)
        if x <= transform.low:
            return 1.0 if upper else 0.0
        return 0.0 if upper else 1.0

    def _integrate_density(self, low: float, high: float) -> float:
        """Integrate the density from `low` to `high`, by the midpoint rule if the interval is very narrow."""
        if low == high:
            return 0.0
        density = self.get_transformed_density()
        start, end = self.to_offset(low), self.to_offset(high)
        if end - start < 1e-5 * density.width:
            # The density alone can overflow, and so can `low` + `high`.
            length = high - low
            return math.exp(self.logpdf(low + length / 2) + math.log(length))
        breakpoint_offsets = self.get_breakpoints() - density.center
        breakpoints = np.unique(np.clip([start, end, *breakpoint_offsets], start, end))
        return quadrature.integrate_adaptively(
            lambda offset: np.exp(density.logpdf(offset)), breakpoints, 1e-10, relative=True
        )


def sample_log_gamma(rng: Generator, shape: Reals, size: int | tuple[int, ...]) -> Reals:
    """Return the logs of Gamma(`shape`, 1) variates. Half of Gamma(0.001, 1) variates would underflow to 0.

    This uses the identity Gamma(a) = Gamma(a + 1) U^(1 / a), where U is uniform and -log(U) is exponential.
    """
    return np.log(rng.standard_gamma(shape + 1, size)) - rng.standard_exponential(size) / shape
