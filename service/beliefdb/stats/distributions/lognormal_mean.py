"""Implement the posterior of the mean of lognormal values, of which a share may be replaced by zeros.

The logarithm of the mean is mu + sigma^2 / 2 + log(p). Given sigma and p it is normal, so integrating those
two by quadrature gives a mixture of normal distributions. Probabilities have an absolute error near 1e-11.
If sigma or p is very uncertain compared with mu, the limit on the nodes raises that to at most 1e-3.
"""

import math
from functools import cached_property
from typing import NamedTuple, override

import numpy as np
from numpy.random import Generator
from scipy.special import log_expit
from scipy.special.cython_special import ndtri

from beliefdb.stats.distributions.base import Continuous, TransformedDensity
from beliefdb.stats.distributions.beta import Beta
from beliefdb.stats.distributions.gamma import RootInverseGamma
from beliefdb.stats.distributions.normal_mixture import (
    NODE_SPACING,
    NormalMixture,
    create_softplus_nodes,
    widen_components,
)
from beliefdb.stats.numerics.exact_sums import FloatArray
from beliefdb.stats.numerics.quantile_approximations import exp_or_infinity
from beliefdb.stats.numerics.transforms import LOG, Reals, Transform

# The nodes extend until the log density is this far below its maximum.
_LOG_DENSITY_RANGE = 28.0
# A skewed density needs the node spacing of a normal one whose precision is larger by this much.
_SKEWNESS_PRECISION = 10.0
# The limit on the nodes of one variable that only serve to resolve narrow components.
_MAX_LINEAR_NODE_COUNT = 256
# With two variables, the limit is this for sigma, and for p whatever keeps the product within the budget.
_MAX_PAIRED_NODE_COUNT = 96
_COMPONENT_BUDGET = 12_000
# Beyond these values of sigma and of -log(p), the mean overflows or underflows.
_OVERFLOW_SD = 64.0
_UNDERFLOW_LOG = 1000.0
_MIN_COMPONENT_WEIGHT = 1e-14
# A local maximum of the density in a tail with less probability than this is not a mode.
_MIN_MODE_TAIL_PROBABILITY = 1e-9
_MODE_SEARCH_Z_SCORES = np.sinh(np.linspace(-3, 1.5, 24))


class _Moments(NamedTuple):
    """The large-sample moments of the logarithm of the mean."""

    center: float
    # The expected value minus `center`.
    bias: float
    sd: float
    skewness: float


class LognormalMean(Continuous, frozen=True, dict=True):
    """Represent the distribution of p exp(mu + sigma^2 / 2), which has no moments.

    sigma^2 ~ InverseGamma(`shape`, `scale`), mu ~ Normal(`location`, sigma^2 / `kappa`), and independently
    p ~ `nonzero_probability`, or p = 1 if that is None.
    """

    location: float
    kappa: float
    shape: float
    scale: float
    nonzero_probability: Beta | None = None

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
        center, bias, sd, skewness = self._moments
        with np.errstate(all="ignore"):
            offset = self._offsets.find_slope(1.0, bias - sd * (skewness / 2 + min(sd, 1.0)))
            if offset is None:
                offset = self._offsets.search_slope(1.0, bias + sd * _MODE_SEARCH_Z_SCORES)
        if offset is None:
            return 0.0
        if offset < -4 * sd and self.tail_probability_at_offset(offset) < _MIN_MODE_TAIL_PROBABILITY:
            return 0.0
        return exp_or_infinity(center + offset)

    @override
    def quantile(self, tail_probability: float, upper: bool = False) -> float:
        center, bias, sd, skewness = self._moments
        z = -ndtri(tail_probability) if upper else ndtri(tail_probability)
        # The last term is the first correction of Student's t distribution.
        tail_weight = 1 / (8 * max(self.shape, 1.0))
        guess = bias + sd * (z + skewness * (z * z - 1) / 6 + tail_weight * z * (z * z + 1))
        with np.errstate(all="ignore"):
            offset = self._offsets.find_quantile(tail_probability, upper, guess)
        if offset is None:
            return super().quantile(tail_probability, upper)
        return exp_or_infinity(center + offset)

    @override
    def get_transformed_density(self) -> TransformedDensity:
        center, _, sd, _ = self._moments
        return TransformedDensity(center, sd, self._offsets.logpdf, self._offsets.logpdf_derivative)

    @override
    def get_search_resolution(self) -> tuple[float, float]:
        return 3.5, 0.25  # Each point costs a pass over all components.

    @override
    def tail_probability_at_offset(self, offset: float, upper: bool = False) -> float:
        return self._offsets.compute_tail_probability(offset, upper)

    @override
    def sample_unconstrained(self, rng: Generator, size: int) -> Reals:
        # The clamp prevents overflow, and keeps the value itself infinite.
        log_sds = np.minimum(RootInverseGamma(self.shape, self.scale).sample_unconstrained(rng, size), 350.0)
        sds = np.exp(log_sds)
        log_means = self.location + sds * (sds / 2 + rng.standard_normal(size) / math.sqrt(self.kappa))
        if self.nonzero_probability is None:
            return log_means
        return log_means + log_expit(self.nonzero_probability.sample_unconstrained(rng, size))

    @property
    def _typical_variance(self) -> float:
        """Return the value of sigma^2 at the center."""
        return self.scale / max(self.shape, 1.0)

    @cached_property
    def _moments(self) -> _Moments:
        """Return the sums of the leading terms of the cumulants of mu + sigma^2 / 2 and of log(p)."""
        shape, variance = max(self.shape, 1.0), self._typical_variance
        center, bias = self.location + variance / 2, variance / shape / 2
        location_sd, spread_sd = math.sqrt(variance / self.kappa), variance / 2 / math.sqrt(shape)
        share_sd = share_skewness = 0.0
        if share := self.nonzero_probability:
            alpha = max(share.alpha, 1.0)
            complement = share.beta / (alpha + share.beta)
            share_sd, share_skewness = math.sqrt(complement / alpha), (complement - 2) / alpha
            center -= math.log1p(share.beta / share.alpha)
            bias -= share_sd**2 / 2
        sd = math.hypot(location_sd, spread_sd, share_sd)
        spread_terms = 4 * (spread_sd / sd) ** 2 + 3 * (location_sd / sd) ** 2
        skewness = (
            spread_terms * spread_sd / sd / math.sqrt(shape) + share_skewness * (share_sd / sd) ** 2 / sd
        )
        return _Moments(center, bias, sd, max(-2.0, min(skewness, 2.0)))

    @cached_property
    def _offsets(self) -> NormalMixture:
        """Return the distribution of the logarithm of the mean minus its center."""
        if self.nonzero_probability is None:
            return self._integrate_sd(_MAX_LINEAR_NODE_COUNT)
        by_sd = self._integrate_sd(_MAX_PAIRED_NODE_COUNT)
        # Components with a smaller sd than this have a negligible total weight.
        min_sd = math.sqrt(self.scale / (self.shape + _SKEWNESS_PRECISION) / self.kappa)
        max_count = min(_COMPONENT_BUDGET // len(by_sd.weights), _MAX_LINEAR_NODE_COUNT)
        by_share = _integrate_share(self.nonzero_probability, min_sd, max_count)
        rows, columns = np.nonzero(np.outer(by_sd.weights, by_share.weights) > _MIN_COMPONENT_WEIGHT)
        return NormalMixture(
            by_sd.weights[rows] * by_share.weights[columns],
            by_sd.locations[rows] + by_share.locations[columns],
            np.hypot(by_sd.sds[rows], by_share.sds[columns]),
        )

    def _integrate_sd(self, max_linear_count: int) -> NormalMixture:
        """Return the offset of mu + sigma^2 / 2, with a component for each node of sigma."""
        density = RootInverseGamma(self.shape, self.scale).get_transformed_density()
        mode, root_kappa = math.sqrt(self.scale / self.shape), math.sqrt(self.kappa)
        below, above = _compute_log_gamma_range(self.shape)
        low, full_high = mode * math.exp(-above / 2), mode * exp_or_infinity(below / 2)
        high = min(full_high, max(_OVERFLOW_SD, 20 / root_kappa, 32 * low))
        resolving_step = NODE_SPACING / root_kappa
        step = max(resolving_step, (high - low) / max_linear_count)
        log_step = NODE_SPACING / 2 / math.sqrt(self.shape + _SKEWNESS_PRECISION)
        if step > resolving_step:
            log_step = min(log_step, math.log(high / low) / max_linear_count)
        nodes, spacings = create_softplus_nodes(low, high, log_step, step)
        weights = np.exp(density.logpdf(np.log(nodes / mode))) * spacings / nodes
        if high < full_high:
            weights[-1] += max(0.0, 1 - weights.sum())
        weights /= weights.sum()
        locations, sds = (nodes * nodes - self._typical_variance) / 2, nodes / root_kappa
        if step == resolving_step:
            return NormalMixture(weights, locations, sds)
        weights, added_sds = widen_components(weights, locations, sds)
        return NormalMixture(weights, locations, np.hypot(sds, added_sds))


def _integrate_share(share: Beta, min_sd: float, max_linear_count: int) -> NormalMixture:
    """Return the offset of log(p) for p ~ `share`, as nodes that resolve a normal density with `min_sd`."""
    density = share.get_transformed_density()
    candidates = np.sinh(np.linspace(0, 30, 600)) * density.width
    low_logit, high_logit = (density.center + _find_range_end(density, sign * candidates) for sign in (-1, 1))
    # The nodes are values of x = -log(p). Below `low`, p is 1 for all purposes.
    full_low, full_high = -float(log_expit(high_logit)), -float(log_expit(low_logit))
    high = min(full_high, _UNDERFLOW_LOG)
    low = max(full_low, 1e-7 * min(max(min_sd, 1e-4 * high), high, 1.0))
    log_step = NODE_SPACING / math.sqrt(share.alpha / (1 + share.alpha / share.beta) + _SKEWNESS_PRECISION)
    resolving_step = 1 / math.hypot(1 / log_step, 1 / (NODE_SPACING * min_sd))
    step = max(resolving_step, (high - low) / max_linear_count)
    nodes, spacings = create_softplus_nodes(low, high, log_step, step)
    complements = -np.expm1(-nodes)
    offsets = -nodes - np.log(complements) - density.center
    weights = np.exp(density.logpdf(offsets)) * spacings / complements
    if low > full_low or high < full_high:
        tails = np.array([share.tail_probability_at_offset(offsets[i], upper=not i) for i in (0, -1)])
        weights[[0, -1]] += max(0.0, 1 - weights.sum()) * tails / (tails.sum() or 1.0)
    weights /= weights.sum()
    locations = math.log1p(share.beta / share.alpha) - nodes
    weights, added_sds = widen_components(weights, -nodes, min_sd)
    return NormalMixture(weights, locations, added_sds)


def _find_range_end(density: TransformedDensity, offsets: FloatArray) -> float:
    """Return the first of `offsets`, which lead away from the mode, at which `density` is negligible."""
    logpdfs = density.logpdf(offsets)
    return float(offsets[(logpdfs[:-1] > logpdfs[0] - _LOG_DENSITY_RANGE).sum()])


def _compute_log_gamma_range(shape: float) -> tuple[float, float]:
    """Return how far below and above its mode the density of log(Gamma(`shape`)) becomes negligible.

    They are slightly beyond the two roots u of `shape` (e^u - 1 - u) = `_LOG_DENSITY_RANGE`.
    """
    deviance = _LOG_DENSITY_RANGE / shape
    bound = deviance + math.sqrt(2 * deviance)
    return deviance - math.expm1(math.expm1(-bound) - deviance), math.log1p(deviance + math.log1p(bound))
