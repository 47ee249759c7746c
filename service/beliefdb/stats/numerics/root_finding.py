"""Find roots of functions of one variable."""

import math
import struct
from bisect import bisect_left
from collections.abc import Callable

lazy from scipy.optimize import brentq

from beliefdb.stats.numerics.precision_errors import create_precision_error

# The smallest `rtol` that brentq accepts.
_MIN_RELATIVE_TOLERANCE = 4 * 2.0**-52
_MAX_SECANT_ITERATIONS = 8
_MAX_FALLBACK_DISTANCE = 1e4
_INFINITY_ORDINAL = 0x7FF << 52
_EXPONENTIAL_SEARCH_FACTOR = 256


def find_root_in_bracket(
    function: Callable[[float], float], start: float, end: float, tolerance: float
) -> float:
    """Return a root between `start` and `end`, to the absolute `tolerance`, by Brent's method.

    `function` must have opposite signs at `start` and `end`, which may be in either order.
    """
    return float(brentq(function, start, end, xtol=tolerance, rtol=_MIN_RELATIVE_TOLERANCE, maxiter=2200))


def bracket_and_find_root(
    function: Callable[[float], float],
    guess: float,
    step: float,
    max_distance: float = 1e300,
    precision: float = 1e-13,
) -> float:
    """Return the root of the increasing `function`, to an absolute tolerance of `precision` * `step`.

    Bracket the root by moving away from `guess`, starting at a distance of `step` and tripling it, and then
    apply Brent's method. If the sign does not change up to the maximum distance `max_distance`, return the
    infinity in the direction of the search.
    """
    # Brent's method evaluates both ends of the bracket again.
    cached_values: dict[float, float] = {}

    def evaluate_cached(x: float) -> float:
        if x not in cached_values:
            cached_values[x] = function(x)
        return cached_values[x]

    direction = 1 if evaluate_cached(guess) < 0 else -1
    bracket_start = guess
    distance = step
    while 0 < distance <= max_distance:
        bracket_end = guess + direction * distance
        if evaluate_cached(bracket_end) * direction >= 0:
            return find_root_in_bracket(evaluate_cached, bracket_start, bracket_end, step * precision)
        bracket_start = bracket_end
        distance = distance * 3
    return direction * math.inf


def find_root_secant(
    function: Callable[[float], float], guess: float, scale: float, precision: float
) -> float:
    """Return the root of an expensive, nearly linear `function` with a slope of about 1 / `scale`.

    The secant method needs half as many evaluations as `bracket_and_find_root`, which is the fallback,
    with `precision`, if the iteration does not converge. The result is an estimate for `verify_root`: it is
    infinite if the root is more than `_MAX_FALLBACK_DISTANCE` times `scale` from `guess`.
    """
    x = guess
    value = function(guess)
    slope = 1 / scale
    # The negated comparisons also stop the iteration on NaN.
    for _ in range(_MAX_SECANT_ITERATIONS):
        step = -value / slope
        if abs(value) < 1e-6 and abs(step) < 1e-6 * scale:
            return x + step
        if not abs(step) < 100 * scale:
            break
        previous_value = value
        x = x + step
        value = function(x)
        slope = (value - previous_value) / step
        if not slope > 0:
            break
    return bracket_and_find_root(function, guess, scale, _MAX_FALLBACK_DISTANCE * scale, precision)


def verify_root(function: Callable[[float], float], estimate: float, max_residual: float) -> float:
    """Return `estimate` if the increasing `function` is within `max_residual` of 0 there, or else its root.

    The other solvers stop at a tolerance in x, which is too coarse where `function` is much steeper than
    its assumed scale. This one assumes no scale: it brackets the root by exponential search over the
    ordinals of the doubles, and bisects down to two adjacent doubles. A root beyond their range is infinite.
    """

    def evaluate_at(ordinal: int) -> float:
        x = _from_ordinal(ordinal)
        value = x if math.isinf(x) else function(x)
        if math.isnan(value):
            raise create_precision_error()
        return value

    start = 0 if math.isnan(estimate) else _to_ordinal(estimate)
    residual = evaluate_at(start)
    if abs(residual) <= max_residual:
        return _from_ordinal(start)
    direction = 1 if residual < 0 else -1

    def is_past_root(ordinal: int) -> bool:
        return evaluate_at(ordinal) * direction >= 0

    end = start + direction
    distance = 1
    while not is_past_root(end):
        # The length of a range must fit in a signed 64-bit integer.
        distance = min(distance * _EXPONENTIAL_SEARCH_FACTOR, _INFINITY_ORDINAL)
        start, end = end, max(-_INFINITY_ORDINAL, min(end + direction * distance, _INFINITY_ORDINAL))
    ordinals = range(start, end, direction)
    first_past_root = start + direction * bisect_left(ordinals, True, key=is_past_root)
    adjacent_ordinals = first_past_root, first_past_root - direction
    if _INFINITY_ORDINAL in map(abs, adjacent_ordinals):
        return math.copysign(math.inf, first_past_root)
    return _from_ordinal(min(adjacent_ordinals, key=lambda ordinal: abs(evaluate_at(ordinal))))


def bisect_doubles(predicate: Callable[[float], bool], maximum: float) -> float:
    """Return the smallest double in [0, `maximum`) for which `predicate` is true, or else `maximum`.

    `predicate` must be monotone, from false to true.
    """
    ordinals = range(_to_ordinal(maximum))
    return _from_ordinal(bisect_left(ordinals, True, key=lambda ordinal: predicate(_from_ordinal(ordinal))))


def _to_ordinal(x: float) -> int:
    """Return the signed number of doubles from 0 to `x`, whose magnitude is the bit pattern of |`x`|."""
    bits: int = struct.unpack("q", struct.pack("d", abs(x)))[0]
    return -bits if x < 0 else bits


def _from_ordinal(ordinal: int) -> float:
    """Return the double that `_to_ordinal` maps to `ordinal`."""
    return math.copysign(struct.unpack("d", struct.pack("q", abs(ordinal)))[0], ordinal)
