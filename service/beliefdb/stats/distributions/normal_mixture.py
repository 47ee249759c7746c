"""Approximate a continuous mixture of normal distributions by a finite one, with the trapezoidal rule.

The rule converges geometrically if the nodes resolve both the mixing density and the normal components. See
Trefethen and Weideman (2014), "The Exponentially Convergent Trapezoidal Rule".
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr
from scipy.special.cython_special import ndtri

from beliefdb.stats.numerics.exact_sums import FloatArray
from beliefdb.stats.numerics.precision_errors import create_precision_error
from beliefdb.stats.numerics.root_finding import find_root_in_bracket
from beliefdb.stats.numerics.transforms import Reals

# The distance between nodes, in standard deviations, at which the error of the rule is at most 1e-10.
NODE_SPACING = 0.9
# The temporary arrays for this many pairs of a point and a component fit in the CPU cache.
_BLOCK_SIZE = 32_768
# Components are selected for this many adjacent points at once, or more.
_MIN_BLOCK_POINTS = 24
_NEGLIGIBLE_LOG_RATIO = 38.0
# A quadrature that needs more pairs than this at once is not converging.
_MAX_EVALUATION_COUNT = 3 * 10**8
_MAX_HALLEY_STEPS = 12
# After steps of this many standard deviations, the error of Halley's method is below 1e-10 and 1e-7 of one.
_FINAL_QUANTILE_STEP = 1.5e-3
_FINAL_MODE_STEP = 1e-2
# A z-score is clipped to this, so that its powers do not overflow.
_MAX_Z_SCORE = 1e50
_SQRT_TWO_PI = math.sqrt(2 * math.pi)


def create_softplus_nodes(low: float, high: float, log_step: float, step: float) -> tuple[Reals, Reals]:
    """Return nodes that cover the positive range from `low` to `high`, and the rule's weight at each.

    The nodes are scale * log(1 + e^u) for evenly spaced u, with scale = `step` / `log_step`. Small nodes thus
    have the ratio e^`log_step`, and large ones the difference `step`.
    """
    scale = step / log_step
    start, stop = (x + math.log(-math.expm1(-x)) for x in (low / scale, high / scale))
    u = start + log_step * np.arange(2 + int((stop - start) / log_step))
    softplus = np.logaddexp(0.0, u)
    return scale * softplus, step * np.exp(u - softplus)


def widen_components(weights: FloatArray, locations: FloatArray, sds: Reals) -> tuple[FloatArray, FloatArray]:
    """Return new `weights`, and an sd to add in quadrature that makes each component reach its neighbors.

    `locations` are sorted. A negative second difference of the weights cancels the added variance, which
    leaves an error of fourth order in the spacing.
    """
    gaps = np.maximum(abs(np.diff(locations)), 1e-300)
    left_gaps, right_gaps = np.append(gaps[0], gaps), np.append(gaps, gaps[-1])
    mean_gaps = (left_gaps + right_gaps) / 2
    added_fractions = 1 - (np.minimum(sds, mean_gaps) / mean_gaps) ** 2
    transfers = weights * added_fractions / 2
    transfers[[0, -1]] = 0.0
    to_left, to_right = (
        transfers * mean_gaps / np.maximum(g, mean_gaps / 4) for g in (left_gaps, right_gaps)
    )
    new_weights = weights + to_left + to_right
    new_weights[:-1] -= to_left[1:]
    new_weights[1:] -= to_right[:-1]
    new_weights = np.maximum(new_weights, 0.0)
    return new_weights / new_weights.sum(), mean_gaps * np.sqrt(added_fractions)


class NormalMixture(NamedTuple):
    """A mixture of many normal distributions, as arrays with an element for each component."""

    weights: FloatArray
    locations: FloatArray
    sds: FloatArray

    def compute_tail_probability(self, x: float, upper: bool) -> float:
        """Return the probability below `x`, or above it if `upper`."""
        with np.errstate(over="ignore"):
            z = (self.locations - x if upper else x - self.locations) / self.sds
        return min(1.0, float(self.weights.dot(ndtr(z))))

    def logpdf(self, x: Reals) -> Reals:
        """Return the log density at `x`."""
        return self._reduce_components(
            x, lambda z, sds, terms, log_scale: log_scale + np.log(terms.sum(axis=1))
        )

    def logpdf_derivative(self, x: Reals) -> Reals:
        """Return the derivative of the log density at `x`."""
        return self._reduce_components(
            x, lambda z, sds, terms, _: (terms * z) @ (-1 / sds) / terms.sum(axis=1)
        )

    def find_quantile(self, tail_probability: float, upper: bool, guess: float) -> float | None:
        """Return a quantile by Halley's method from `guess`, or None if that does not converge.

        The method is applied to the probit of the tail probability, which is nearly linear.
        """
        weights, locations, sds = self
        sign = -1 if upper else 1
        target = ndtri(tail_probability)
        x = guess
        for _ in range(_MAX_HALLEY_STEPS):
            z = (locations - x if upper else x - locations) / sds
            probit = ndtri(weights.dot(ndtr(z)))
            terms = np.exp(-0.5 * z * z) / sds
            density = float(weights.dot(terms))
            if not (abs(probit) < 30 and density):
                return None
            slope = density * math.exp(probit * probit / 2)
            curvature = probit - float(weights.dot(terms * z / sds)) / density / slope
            step = target - probit
            x += sign * step / slope / min(2.0, max(0.5, 1 + step * curvature / 2))
            if abs(step) * max(1.0, 3 * abs(curvature)) < _FINAL_QUANTILE_STEP:
                return x
        return None

    def find_slope(self, slope: float, guess: float) -> float | None:
        """Return the point near `guess` at which the derivative of the log density falls through `slope`.

        Return None if Halley's method does not converge.
        """
        weights, locations, sds = self
        precisions = 1 / sds
        x = guess
        for _ in range(_MAX_HALLEY_STEPS):
            z = (locations - x) * precisions
            terms = weights * precisions * np.exp(-0.5 * z * z)
            density = float(terms.sum())
            if not density:
                return None
            # These are the first three derivatives of the density, relative to the density.
            scores = z * precisions
            squared_precisions = precisions * precisions
            second_terms = scores * scores - squared_precisions
            first = float(terms.dot(scores)) / density
            second = float(terms.dot(second_terms)) / density
            third = float((terms * scores).dot(second_terms - 2 * squared_precisions)) / density
            concavity = first * first - second
            if not 0 < concavity < math.inf:
                return None
            step = (first - slope) / concavity
            correction = step * (third - first * second + 2 * first * concavity) / concavity / 2
            x += step / min(2.0, max(0.5, 1 - correction))
            if abs(step) * math.sqrt(concavity) < _FINAL_MODE_STEP:
                return x
        return None

    def search_slope(self, slope: float, points: FloatArray) -> float | None:
        """Return the last result of `find_slope` between the ascending `points`, or None if there is none."""
        is_steeper = self.logpdf_derivative(points) > slope
        crossings = np.flatnonzero(is_steeper[:-1] & ~is_steeper[1:])
        if not len(crossings):
            return None
        start, end = points[crossings[-1] :][:2]
        return find_root_in_bracket(
            lambda x: self.logpdf_derivative(x) - slope, start, end, 1e-10 * (end - start)
        )

    @np.errstate(over="ignore", divide="ignore")
    def _reduce_components(self, x: Reals, reduce: Callable[[Reals, Reals, Reals, Reals], Reals]) -> Reals:
        """Return `reduce(z, sds, terms, log_scale)` in the shape of `x`.

        `z` and `terms` have a row for each point and a column for each component: the z-score, and the
        weighted density divided by exp(`log_scale`).
        """
        log_heights = np.log(self.weights) - np.log(self.sds * _SQRT_TWO_PI)
        points = np.ravel(x)
        if len(points) * len(log_heights) > _MAX_EVALUATION_COUNT:
            raise create_precision_error()
        results = np.empty(len(points))
        order = np.argsort(points)
        row_count = max(_MIN_BLOCK_POINTS, _BLOCK_SIZE // len(log_heights))
        for start in range(0, len(points), row_count):
            rows = order[start : start + row_count]
            block = points[rows]
            columns = self._select_components(log_heights, block) if len(block) > 4 else slice(None)
            sds = self.sds[columns]
            z = np.clip((block[:, None] - self.locations[columns]) / sds, -_MAX_Z_SCORE, _MAX_Z_SCORE)
            log_terms = log_heights[columns] - 0.5 * z * z
            log_scale = log_terms.max(axis=1)
            # The floor keeps the terms out of the subnormal range, where arithmetic is slow.
            terms = np.exp(np.maximum(log_terms - log_scale[:, None], -300.0))
            results[rows] = reduce(z, sds, terms, log_scale)
        return results.reshape(np.shape(x))[()]

    def _select_components(self, log_heights: FloatArray, points: FloatArray) -> Reals:
        """Return the indexes of the components that are not negligible at all of the ascending `points`."""
        left_z, right_z = (points[0] - self.locations) / self.sds, (points[-1] - self.locations) / self.sds
        nearest_z = np.clip(np.maximum(left_z, -right_z), 0.0, _MAX_Z_SCORE)
        farthest_z = np.minimum(np.maximum(-left_z, right_z), _MAX_Z_SCORE)
        min_log_density = (log_heights - 0.5 * farthest_z**2).max()
        return np.flatnonzero(log_heights - 0.5 * nearest_z**2 >= min_log_density - _NEGLIGIBLE_LOG_RATIO)
