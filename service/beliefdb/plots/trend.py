"""Draw a trend: each period's observed value against its prediction interval, with the estimated level."""

import math
from collections.abc import Iterable

import numpy as np

from beliefdb.plots.canvas import BLUE, GRAY, ORANGE, Canvas
from beliefdb.plots.history import set_date_scale
from beliefdb.plots.primitives import SHADING_ALPHA, compute_padded_range
from beliefdb.schemas.responses import Interval, PeriodEstimate, TrendResponse
from beliefdb.stats.numerics.transforms import Reals

_SECONDS_PER_DAY = 86_400
# A period with a smaller surprise is marked.
_SURPRISE_THRESHOLD = 0.01
# With more periods than this, the markers are smaller.
_MAX_LARGE_MARKERS = 120


def draw_trend(canvas: Canvas, trend: TrendResponse, is_proportion: bool) -> None:
    """Draw the periods of `trend` against time. With `is_proportion`, the y-axis is in percent."""
    periods = trend.periods
    observed = _to_array(period.mle for period in periods)
    levels = _to_array(_get_level(period.estimate) for period in periods)
    if not np.isfinite([observed, levels]).any():
        canvas.draw_message("There are no observations to show.")
        return
    days = np.array([period.observed_at.timestamp() for period in periods]) / _SECONDS_PER_DAY
    bounds = np.array([_to_bounds(period.predictive_interval) for period in periods])
    is_surprising = _to_array(period.surprise for period in periods) < _SURPRISE_THRESHOLD
    low, high = _compute_y_limits(observed, levels, bounds, is_proportion)

    axes = canvas.axes
    if np.isfinite(bounds).any():
        band_lows, band_highs = np.clip(bounds, low, high).repeat(2, axis=0).T
        label = f"{100 * trend.level:g}% prediction"
        edges = _compute_band_edges(days)
        axes.fill_between(
            edges, band_lows, band_highs, color=BLUE, alpha=SHADING_ALPHA, linewidth=0, label=label
        )
    level_label = "level" if trend.model == "dynamic" else "average so far"
    axes.plot(days, levels, color=BLUE, linewidth=2, label=level_label)
    size = 4 if len(periods) <= _MAX_LARGE_MARKERS else 2.5
    is_ordinary = ~is_surprising
    axes.plot(
        days[is_ordinary],
        observed[is_ordinary],
        "o",
        color=GRAY,
        markersize=size,
        clip_on=False,
        label="observed",
    )
    if is_surprising.any():
        label = f"surprise under {_SURPRISE_THRESHOLD:g}"
        axes.plot(
            days[is_surprising],
            observed[is_surprising],
            "D",
            color=ORANGE,
            markersize=size + 1,
            clip_on=False,
            label=label,
        )

    canvas.set_linear_scale(axes.yaxis, low, high, as_percent=is_proportion)
    axes.set_ylabel(canvas.format_axis_name(trend.parameter, is_vertical=True))
    axes.set_xlabel("observed (UTC)")
    set_date_scale(canvas, days[0], days[-1])


def _get_level(estimate: PeriodEstimate) -> float | None:
    """Return the mean of a level or, if a positive one has none, the geometric center of its interval."""
    if estimate.mean is not None or estimate.interval is None:
        return estimate.mean
    low, high = _to_array(estimate.interval)
    return math.sqrt(low) * math.sqrt(high) if 0 < low < high < math.inf else None


def _to_array(values: Iterable[float | None]) -> Reals:
    """Return `values` as an array, with NaN for None."""
    return np.array(list(values), float)


def _to_bounds(interval: Interval | None) -> Reals:
    """Return the two bounds of `interval`, which are NaN if it is None."""
    return [math.nan, math.nan] if interval is None else _to_array(interval)


def _compute_band_edges(days: Reals) -> Reals:
    """Return the start and the end of each period's part of the band, as a flat array.

    Adjacent parts meet halfway between their periods. Across a gap in the series, the band is interpolated.
    """
    intervals = np.diff(days)
    max_half_width = 0.75 * np.median(intervals) if len(intervals) else 0.5
    half_widths = np.minimum([max_half_width, *intervals / 2, max_half_width], max_half_width)
    return np.column_stack([days - half_widths[:-1], days + half_widths[1:]]).ravel()


def _compute_y_limits(
    observed: Reals, levels: Reals, bounds: Reals, is_proportion: bool
) -> tuple[float, float]:
    """Return limits that cover the data and the levels, and the band except where it is unusually wide.

    The first intervals come from the prior, and can be so wide that the data would look flat.
    """
    widths = bounds[:, 1] - bounds[:, 0]
    finite_widths = widths[np.isfinite(widths)]
    max_width = 2.5 * np.median(finite_widths) if len(finite_widths) else 0.0
    values = np.concatenate([observed, levels, bounds[widths <= max_width].ravel()])
    return compute_padded_range(values, is_proportion)
