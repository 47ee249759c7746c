"""Compute highest-density regions (HDIs), which may consist of several disjoint intervals."""

import math
import sys
from itertools import pairwise

from beliefdb.stats.distributions.base import Continuous
from beliefdb.stats.numerics import root_finding
from beliefdb.stats.numerics.precision_errors import create_precision_error, translate_arithmetic_errors
from beliefdb.stats.numerics.transforms import IDENTITY

Interval = tuple[float, float]
Intervals = list[Interval]

# Two log densities that differ by less than this are equal to within rounding error.
_PLATEAU_TOLERANCE = 1e-10
# A region is accepted if moving its endpoints by this fraction of their magnitude gives it its probability,
_ENDPOINT_TOLERANCE = 1e-12
# to within this fraction of the smaller of that probability and its complement.
_MASS_TOLERANCE = 1e-6


@translate_arithmetic_errors()
def compute_hdi(distribution: Continuous, level: float) -> Intervals:
    """Return the ascending intervals of the highest-density region that has probability `level`.

    A uniform density has no unique such region, and gets the equal-tailed interval. Raise the precision
    error if the region that is found does not have that probability.
    """
    solver = _HdiSolver(distribution)
    offset_region = solver.find_region(level)
    region = [(solver.to_value(low), solver.to_value(high)) for low, high in offset_region]
    if not (solver.is_resolved(offset_region) and _has_probability(distribution, region, level)):
        raise create_precision_error()
    return region


def _has_probability(distribution: Continuous, region: Intervals, level: float) -> bool:
    """Return whether `region` is ascending and has probability `level`, up to the rounding of its values."""
    if not all(left <= right for left, right in pairwise(end for interval in region for end in interval)):
        return False
    tolerance = _MASS_TOLERANCE * min(level, 1 - level)
    if abs(_compute_excess_probability(distribution, region, level)) <= tolerance:
        return True
    narrowed = [(_move_endpoint(low, 1), _move_endpoint(high, -1)) for low, high in region]
    widened = [(_move_endpoint(low, -1), _move_endpoint(high, 1)) for low, high in region]
    return (
        _compute_excess_probability(distribution, narrowed, level) <= tolerance
        and _compute_excess_probability(distribution, widened, level) >= -tolerance
    )


def _compute_excess_probability(distribution: Continuous, region: Intervals, level: float) -> float:
    """Return the probability of the values in `region` minus `level`, using the smaller side for accuracy."""
    intervals = [(low, high) for low, high in region if low < high]
    if level < 0.5:
        return sum(distribution.interval_probability(low, high) for low, high in intervals) - level
    gaps = _to_complement(intervals)
    return 1 - level - sum(distribution.interval_probability(low, high) for low, high in gaps if low < high)


def _move_endpoint(endpoint: float, direction: int) -> float:
    """Return `endpoint` moved down (`direction` -1) or up (1) by the error that its rounding may have."""
    finite_endpoint = max(-sys.float_info.max, min(endpoint, sys.float_info.max))
    return finite_endpoint + direction * (_ENDPOINT_TOLERANCE * abs(finite_endpoint) + sys.float_info.min)


class _HdiSolver:
    """Find the threshold for which the superlevel set {x: logpdf(x) > threshold} has a given probability.

    Points and intervals are offsets (see `distributions.base`), but the log density is that of the value x
    itself. It is monotone between the knots, which are its stationary points, or the center if it has none.
    """

    def __init__(self, distribution: Continuous) -> None:
        self._distribution = distribution
        self._transform = distribution.get_transform()
        self._density = distribution.get_transformed_density()
        self._knots = distribution.find_stationary_points() or [0.0]
        self._knot_logpdfs = [self._compute_logpdf(knot) for knot in self._knots]
        # Beyond 1e13, the transformed log density and the log Jacobian cancel, leaving only rounding error.
        self._max_search_distance = 1e300 if self._transform is IDENTITY else 1e13
        # One point in each tail shows whether the density increases or decreases beyond the outer knots.
        tail_distance = 100 * self._density.width
        self._tail_logpdfs = [
            self._compute_logpdf(self._knots[0] - tail_distance),
            self._compute_logpdf(self._knots[-1] + tail_distance),
        ]

    def to_value(self, offset: float) -> float:
        """Return the value at `offset`."""
        return float(self._transform.inverse(self._density.center + offset))

    def is_resolved(self, region: Intervals) -> bool:
        """Return whether the doubles next to each endpoint of `region` enclose a negligible probability.

        They do not at a mixture component whose distance from the center far exceeds its width.
        """
        if len(self._distribution.get_component_densities()) == 1:
            return True
        neighborhoods = [
            (endpoint - 2 * math.ulp(endpoint), endpoint + 2 * math.ulp(endpoint))
            for interval in region
            for endpoint in interval
            if math.isfinite(endpoint)
        ]
        return self._compute_probability(neighborhoods) <= _MASS_TOLERANCE

    def find_region(self, level: float) -> Intervals:
        """Return the highest-density region that has probability `level`."""

        def compute_residual(threshold: float) -> float:
            """Return `level` minus the probability above `threshold`, using the smaller side for accuracy."""
            intervals = self._find_superlevel_set(threshold)
            if level < 0.5:
                return level - self._compute_probability(intervals)
            return self._compute_complement_probability(intervals) - (1 - level)

        guess = max(self._knot_logpdfs) + math.log1p(-level) * 0.7
        threshold = root_finding.bracket_and_find_root(compute_residual, guess, 0.25, 1e13, precision=1e-14)
        if abs(compute_residual(threshold)) < 1e-11 * min(level, 1 - level):
            return [
                interval
                for interval in self._find_superlevel_set(threshold)
                if self._compute_probability([interval]) > 1e-13 * level
            ]
        # The probability is discontinuous at the threshold, so the density has a plateau there.
        margin = _PLATEAU_TOLERANCE * (1 + abs(threshold))
        inner_region = self._find_superlevel_set(threshold + margin)
        outer_region = self._find_superlevel_set(threshold - margin)
        return self._interpolate_regions(inner_region, outer_region, level)

    def _compute_logpdf(self, offset: float) -> float:
        """Return the log density of the value at `offset`."""
        log_jacobian = self._transform.log_jacobian(self._density.center + offset)
        return float(self._density.logpdf(offset) - log_jacobian)

    def _find_superlevel_set(self, threshold: float) -> Intervals:
        """Return the intervals on which the log density exceeds `threshold`."""
        tolerance = 1e-14 * self._density.width
        segments = pairwise(zip(self._knots, self._knot_logpdfs, strict=True))
        interior_endpoints = [
            root_finding.find_root_in_bracket(
                lambda offset: self._compute_logpdf(offset) - threshold, start, end, tolerance
            )
            for (start, start_logpdf), (end, end_logpdf) in segments
            if (start_logpdf > threshold) != (end_logpdf > threshold)
        ]
        left_endpoints = self._find_tail_endpoints(threshold, direction=-1)
        right_endpoints = self._find_tail_endpoints(threshold, direction=1)
        return _pair_endpoints([*reversed(left_endpoints), *interior_endpoints, *right_endpoints])

    def _find_tail_endpoints(self, threshold: float, direction: int) -> list[float]:
        """Return the superlevel set's endpoints beyond the first knot (`direction` -1) or the last (1).

        The endpoint nearest to the knot is first.
        """
        index = 0 if direction < 0 else -1
        knot = self._knots[index]
        is_knot_inside = self._knot_logpdfs[index] > threshold
        outward_change = self._tail_logpdfs[index] - self._knot_logpdfs[index]
        increases_outward = outward_change > 0
        infinity = direction * math.inf
        if abs(outward_change) < _PLATEAU_TOLERANCE or increases_outward == is_knot_inside:
            # The log density does not cross the threshold in this tail.
            return [infinity] if is_knot_inside else []
        sign = 1 if increases_outward else -1

        def compute_residual(distance: float) -> float:
            logpdf = max(self._compute_logpdf(knot + direction * max(distance, 0)), -1e300)
            # Zero counts as negative, so that the search always moves outward from the knot.
            return sign * (logpdf - threshold) or -1e-300

        distance = root_finding.bracket_and_find_root(
            compute_residual, 0.0, 2 * self._density.width, self._max_search_distance
        )
        crossing = knot + direction * distance
        if is_knot_inside:
            return [crossing]
        return [crossing, infinity] if math.isfinite(crossing) else []

    def _compute_tail_probability(self, offset: float, upper: bool = False) -> float:
        """Return the probability below `offset`, or above it if `upper`. `offset` may be infinite."""
        if offset == -math.inf:
            return 1.0 if upper else 0.0
        if offset == math.inf:
            return 0.0 if upper else 1.0
        return self._distribution.tail_probability_at_offset(offset, upper)

    def _compute_probability(self, intervals: Intervals) -> float:
        """Return the total probability of `intervals`, using upper tails for those above the center."""
        probabilities = []
        for low, high in intervals:
            upper = low > 0
            probabilities.append(
                abs(self._compute_tail_probability(high, upper) - self._compute_tail_probability(low, upper))
            )
        return sum(probabilities)

    def _compute_complement_probability(self, intervals: Intervals) -> float:
        """Return the probability outside `intervals`."""
        return self._compute_probability(_to_complement(intervals))

    def _interpolate_regions(
        self, inner_region: Intervals, outer_region: Intervals, level: float
    ) -> Intervals:
        """Return a region with probability `level` that contains `inner_region` and is in `outer_region`.

        The two differ by a plateau of the density. On the scale of the cdf, every inner interval extends
        over the same fraction of the part of the plateau that adjoins it.
        """
        min_intervals, max_intervals = _match_intervals(
            self._to_cdf_intervals(inner_region), self._to_cdf_intervals(outer_region)
        )
        min_probability = sum(high - low for low, high in min_intervals)
        max_probability = sum(high - low for low, high in max_intervals)
        fraction = 0.0
        if max_probability > min_probability:
            fraction = (level - min_probability) / (max_probability - min_probability)
        region = []
        for (inner_low, inner_high), (outer_low, outer_high) in zip(
            min_intervals, max_intervals, strict=True
        ):
            low = inner_low + fraction * (outer_low - inner_low)
            high = inner_high + fraction * (outer_high - inner_high)
            region.append((self._invert_cdf(low), self._invert_cdf(high)))
        return region

    def _to_cdf_intervals(self, intervals: Intervals) -> Intervals:
        """Replace each endpoint of `intervals` with the cdf at it."""
        return [
            (self._compute_tail_probability(low), self._compute_tail_probability(high))
            for low, high in intervals
        ]

    def _invert_cdf(self, probability: float) -> float:
        """Return the offset that has `probability` below it."""
        if not 0 < probability < 1:
            return math.copysign(math.inf, probability - 0.5)
        return root_finding.bracket_and_find_root(
            lambda offset: self._compute_tail_probability(offset) - probability, 0.0, self._density.width
        )


def _pair_endpoints(endpoints: list[float]) -> Intervals:
    """Group the ascending `endpoints` into consecutive (low, high) pairs."""
    return list(zip(endpoints[::2], endpoints[1::2], strict=True))


def _to_complement(intervals: Intervals) -> Intervals:
    """Return the intervals of the real line that lie outside the ascending `intervals`."""
    endpoints = [endpoint for interval in intervals for endpoint in interval]
    return _pair_endpoints([-math.inf, *endpoints, math.inf])


def _match_intervals(inner_intervals: Intervals, outer_intervals: Intervals) -> tuple[Intervals, Intervals]:
    """Return two parallel lists: the inner intervals, and the interval to which each may extend.

    An outer interval that contains several inner ones is split halfway between them. One that contains
    none gets an inner interval of zero length at its midpoint.
    """
    min_intervals: Intervals = []
    max_intervals: Intervals = []
    for start, end in outer_intervals:
        contained = [(low, high) for low, high in inner_intervals if start <= low and high <= end]
        if not contained:
            midpoint = (start + end) / 2
            contained = [(midpoint, midpoint)]
        split_points = [(left_high + right_low) / 2 for (_, left_high), (right_low, _) in pairwise(contained)]
        min_intervals += contained
        max_intervals += pairwise([start, *split_points, end])
    return min_intervals, max_intervals
