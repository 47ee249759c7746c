"""Implement finite mixtures of continuous distributions and of count distributions."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, override

import numpy as np
from msgspec import Struct
from numpy.random import Generator

from beliefdb.stats.distributions.base import Continuous, Distribution, TransformedDensity
from beliefdb.stats.distributions.discrete import MAX_COUNT_QUANTILE, CountDistribution, find_count_quantile
from beliefdb.stats.distributions.zero_inflated import ZeroInflated
from beliefdb.stats.numerics.transforms import Reals, Transform

# The magnitude of the unconstrained value at which a density's limit at a bound of its support is
# evaluated. A density that has not decayed there does not decay further out.
_BOUNDARY_UNCONSTRAINED_VALUE = 1e4


def create_mixture(weights: Sequence[float], distributions: Sequence[Any]) -> Any:
    """Return the mixture of `distributions`, with `weights` normalized to sum to 1.

    Components with zero weight are omitted. If only one remains, return that distribution itself.
    """
    components = [
        (weight, distribution) for weight, distribution in zip(weights, distributions, strict=True) if weight
    ]
    if len(components) == 1:
        return components[0][1]
    total_weight = math.fsum(weights)
    if isinstance(distributions[0], ZeroInflated):
        zero_weights = [weight * part.zero_probability / total_weight for weight, part in components]
        nonzero_weights = [weight * part.nonzero_probability / total_weight for weight, part in components]
        positive = create_mixture(nonzero_weights, [part.positive for _, part in components])
        return ZeroInflated(math.fsum(zero_weights), math.fsum(nonzero_weights), positive)
    mixture_class = Mixture if isinstance(distributions[0], Continuous) else CountMixture
    return mixture_class([(weight / total_weight, distribution) for weight, distribution in components])


class Mixture(Continuous, frozen=True, dict=True):
    """Represent a mixture of continuous distributions that have the same transform.

    Its offsets are relative to the center of the narrowest component. It inherits the numerical
    `quantile` and `find_stationary_points`.
    """

    components: list[tuple[float, Continuous]]  # (weight, distribution)

    @override
    def get_transform(self) -> Transform:
        return self.components[0][1].get_transform()

    @override
    def mean(self) -> float | None:
        return _average_moment(self.components, lambda component: component.mean())

    @override
    def sd(self) -> float | None:
        return _compute_mixture_sd(self.components)

    @override
    def mean_of_reciprocal(self) -> float | None:
        return _average_moment(self.components, lambda component: component.mean_of_reciprocal())

    @override
    def mode(self) -> float | None:
        transform = self.get_transform()
        density = self.get_transformed_density()
        # Each candidate maps a value x to its unconstrained value t.
        candidates = {
            float(transform.inverse(density.center + offset)): density.center + offset
            for offset in self.find_stationary_points()
        }
        # A component with its maximum at one or both bounds of the support may exceed every interior maximum.
        if any(component.mode() in (transform.low, transform.high, None) for _, component in self.components):
            if math.isfinite(transform.low):
                candidates[transform.low] = -_BOUNDARY_UNCONSTRAINED_VALUE
            if math.isfinite(transform.high):
                candidates[transform.high] = _BOUNDARY_UNCONSTRAINED_VALUE
        logpdfs = {
            x: density.logpdf(t - density.center) - transform.log_jacobian(t) for x, t in candidates.items()
        }
        modes = [x for x, logpdf in logpdfs.items() if logpdf > max(logpdfs.values()) - 1e-11]
        return modes[0] if len(modes) == 1 else None

    @override
    def get_search_resolution(self) -> tuple[float, float]:
        return self.components[0][1].get_search_resolution()

    @override
    def get_component_densities(self) -> list[TransformedDensity]:
        return self._component_densities

    @override
    def get_transformed_density(self) -> TransformedDensity:
        narrowest = self._narrowest_density
        terms = [
            (math.log(weight), narrowest.center - density.center, density)
            for (weight, _), density in zip(self.components, self._component_densities, strict=True)
        ]

        def compute_weighted_logpdfs(offset: Reals) -> Reals:
            return np.array(
                [log_weight + density.logpdf(offset + shift) for log_weight, shift, density in terms]
            )

        def logpdf(offset: Reals) -> Reals:
            return np.logaddexp.reduce(compute_weighted_logpdfs(offset))

        def logpdf_derivative(offset: Reals) -> Reals:
            # Average the components' derivatives by responsibility. Clamping infinities prevents NaN.
            weighted_logpdfs = np.maximum(compute_weighted_logpdfs(offset), -1e300)
            responsibilities = np.exp(weighted_logpdfs - weighted_logpdfs.max(axis=0))
            derivatives = np.clip(
                [density.logpdf_derivative(offset + shift) for _, shift, density in terms], -1e300, 1e300
            )
            return (responsibilities * derivatives).sum(axis=0) / responsibilities.sum(axis=0)

        return TransformedDensity(narrowest.center, narrowest.width, logpdf, logpdf_derivative)

    @override
    def tail_probability_at_offset(self, offset: float, upper: bool = False) -> float:
        shifts = (self._narrowest_density.center - density.center for density in self._component_densities)
        return sum(
            weight * component.tail_probability_at_offset(offset + shift, upper)
            for (weight, component), shift in zip(self.components, shifts, strict=True)
        )

    @override
    def interval_probability(self, low: float, high: float) -> float:
        return sum(
            weight * component.interval_probability(low, high) for weight, component in self.components
        )

    @override
    def sample_unconstrained(self, rng: Generator, size: int) -> Reals:
        return sample_components(
            rng, size, self.components, lambda component, count: component.sample_unconstrained(rng, count)
        )

    @override
    def _compute_tail_probability(self, x: float, upper: bool) -> float:
        # The mixture's own offset would round away the digits of a component that is far from its center.
        return sum(
            weight * component._compute_tail_probability(x, upper) for weight, component in self.components
        )

    @cached_property
    def _component_densities(self) -> list[TransformedDensity]:
        """Return the transformed density of each component."""
        return [component.get_transformed_density() for _, component in self.components]

    @cached_property
    def _narrowest_density(self) -> TransformedDensity:
        """Return the component density with the smallest width."""
        return min(self._component_densities, key=lambda density: density.width)


class CountMixture(Struct, frozen=True):
    """Represent a mixture of count distributions. It implements only the `Distribution` protocol."""

    components: list[tuple[float, CountDistribution]]  # (weight, distribution)

    def mean(self) -> float | None:
        """Return the mean, or None if it does not exist."""
        return _average_moment(self.components, lambda component: component.mean())

    def sd(self) -> float | None:
        """Return the standard deviation, or None if it does not exist."""
        return _compute_mixture_sd(self.components)

    def interval_probability(self, low: float, high: float) -> float:
        """Return P(`low` <= X <= `high`)."""
        return sum(
            weight * component.interval_probability(low, high) for weight, component in self.components
        )

    def quantile(self, tail_probability: float, upper: bool = False) -> float:
        """Return the count that `find_count_quantile` defines."""
        if self.sd() is not None:
            return find_count_quantile(self, tail_probability, upper)
        # Without moments, start from the quantile of the component that has the largest weight.
        _, heaviest = max(self.components, key=lambda component: component[0])
        estimate = min(heaviest.quantile(tail_probability, upper), MAX_COUNT_QUANTILE)
        return find_count_quantile(self, tail_probability, upper, int(estimate))

    def sample(self, rng: Generator, size: int) -> Reals:
        """Return an array of `size` independent random counts."""
        return sample_components(
            rng, size, self.components, lambda component, count: component.sample(rng, count)
        )


def sample_components(
    rng: Generator,
    size: int,
    components: Sequence[tuple[float, Any]],
    sample_component: Callable[[Any, int], Reals],
) -> Reals:
    """Return `size` samples, in random order, from the mixture of the (weight, component) pairs.

    `sample_component(component, count)` must return `count` samples along the first axis.
    """
    counts = rng.multinomial(size, [weight for weight, _ in components]).tolist()
    samples = [
        sample_component(component, count) for (_, component), count in zip(components, counts, strict=True)
    ]
    return rng.permutation(np.concatenate(samples))


def _average_moment(
    components: Sequence[tuple[float, Any]], get_moment: Callable[[Any], float | None]
) -> float | None:
    """Return the weighted mean of a moment of `components`, or None if it does not exist for one of them."""
    terms = []
    for weight, component in components:
        moment = get_moment(component)
        if moment is None:
            return None
        terms.append(weight * moment)
    return math.fsum(terms)


def _compute_mixture_sd(components: Sequence[tuple[float, Distribution]]) -> float | None:
    """Return the standard deviation of a mixture, or None if it does not exist for one of `components`.

    By the law of total variance, the variance is sum(weight_i (sd_i^2 + (mean_i - mean)^2)). `math.hypot`
    keeps the squares from overflowing or underflowing.
    """
    mixture_mean = _average_moment(components, lambda component: component.mean())
    if mixture_mean is None:
        return None
    terms = []
    for weight, component in components:
        mean, sd = component.mean(), component.sd()
        if mean is None or sd is None:
            return None
        terms.append(math.sqrt(weight) * math.hypot(sd, mean - mixture_mean))
    return math.hypot(*terms)
