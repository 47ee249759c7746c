"""The geometry of a sparkline, which a template draws as inline SVG."""

from typing import NamedTuple

from beliefdb.schemas.responses import RecentPeriods

_WIDTH = 120
_HEIGHT = 32
_MARGIN = 4


class Sparkline(NamedTuple):
    """The pixel coordinates of the periods in time order, and the values that they stand for."""

    points: list[tuple[float, float]]
    values: list[float]
    width: int = _WIDTH
    height: int = _HEIGHT


def build_sparkline(recent: RecentPeriods | None, parameter: str) -> Sparkline | None:
    """Return the sparkline of each period's MLE of `parameter`, or None if fewer than two have one."""
    periods = recent.periods if recent else []
    values_by_time = {
        period.observed_at.timestamp(): value
        for period in periods
        if (value := period.mle.get(parameter)) is not None
    }
    if len(values_by_time) < 2:
        return None
    values = list(values_by_time.values())
    xs = _scale_to_pixels(list(values_by_time), _WIDTH)
    ys = _scale_to_pixels([-value for value in values], _HEIGHT)
    return Sparkline(list(zip(xs, ys, strict=True)), values)


def _scale_to_pixels(values: list[float], length: int) -> list[float]:
    """Map the range of `values` to `length` pixels less the margins. Equal values are centered."""
    low, span = min(values), max(values) - min(values)
    fractions = [(value - low) / span if span else 0.5 for value in values]
    return [round(_MARGIN + fraction * (length - 2 * _MARGIN), 1) for fraction in fractions]
