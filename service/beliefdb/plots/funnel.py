"""Draw a funnel plot: each unit's raw value against its size, between the limits of the population."""

import numpy as np

from beliefdb.plots.canvas import BLUE, GRAY, ORANGE, Canvas, truncate_label
from beliefdb.plots.comparison import strip_common_prefix
from beliefdb.plots.primitives import compute_padded_range
from beliefdb.stats.hierarchical.funnel import Funnel, FunnelUnit

# The ratio of the largest size to the smallest above which the x-axis is logarithmic.
_LOG_AXIS_RATIO = 200
_DENSE_UNIT_COUNT = 200
_MAX_LABEL_COUNT = 12
# A character's width in pixels, and the height of a line as a fraction of the axes.
_LABEL_CHARACTER_WIDTH = 8.5
_LABEL_HEIGHT = 0.05


def draw_funnel(canvas: Canvas, funnel: Funnel) -> None:
    """Draw the units and the limits of `funnel`, and name the unusual units."""
    _set_up_axes(canvas, funnel)
    axes = canvas.axes
    min_size = axes.get_xlim()[0]
    units = [unit._replace(size=max(unit.size, min_size)) for unit in funnel.units]
    marker_size = 2 if len(units) > _DENSE_UNIT_COUNT else 5
    layers = (
        (False, BLUE, "raw", marker_size),
        (None, GRAY, "raw, not assessed", marker_size),
        (True, ORANGE, "unusual", 5),
    )
    for flag, color, label, size in layers:
        points = [(unit.size, unit.raw) for unit in units if unit.unusual is flag]
        if points:
            axes.plot(
                *np.transpose(points), "o", color=color, markersize=size, label=label, clip_on=False, zorder=3
            )
    axes.axhline(funnel.center, color=GRAY, linewidth=1, label="population mean")
    for (level, (lower, upper)), line_style in zip(funnel.limits.items(), ("--", ":"), strict=True):
        axes.plot(funnel.limit_sizes, lower, line_style, color=GRAY, label=f"{level * 100:g}% limits")
        axes.plot(funnel.limit_sizes, upper, line_style, color=GRAY)
    names = strip_common_prefix([unit.name for unit in units])
    unusual_units = [
        unit._replace(name=name) for unit, name in zip(units, names, strict=True) if unit.unusual
    ]
    unusual_units.sort(key=lambda unit: abs(unit.raw - funnel.center), reverse=True)
    _draw_labels(canvas, unusual_units[:_MAX_LABEL_COUNT])


def _set_up_axes(canvas: Canvas, funnel: Funnel) -> None:
    """Fit the axes to the units, and to the limits at the median size."""
    median_size = np.median([unit.size for unit in funnel.units])
    values = [unit.raw for unit in funnel.units]
    values += [
        np.interp(median_size, funnel.limit_sizes, limit) for limit in funnel.limits[max(funnel.limits)]
    ]
    low, high = compute_padded_range(values, funnel.are_proportions)
    canvas.set_linear_scale(canvas.axes.yaxis, low, high, as_percent=funnel.are_proportions)
    canvas.axes.set_ylabel(canvas.format_axis_name(funnel.parameter, is_vertical=True))
    size_name = canvas.format_axis_name(funnel.size_name)
    min_size, max_size = funnel.limit_sizes[[0, -1]]
    if max_size > _LOG_AXIS_RATIO * min_size:
        canvas.set_log_x_scale(min_size, max_size)
        canvas.axes.set_xlabel(f"{size_name} (logarithmic axis)")
    else:
        canvas.set_linear_scale(canvas.axes.xaxis, 0, max_size)
        canvas.axes.set_xlabel(size_name)


def _draw_labels(canvas: Canvas, units: list[FunnelUnit]) -> None:
    """Write the name of each of `units` beside its point, moved vertically if it would overlap another."""
    axes = canvas.axes
    data_to_axes = axes.transScale + axes.transLimits
    boxes: list[tuple[float, float, float]] = []  # left, right and vertical center
    for unit in units:
        label = truncate_label(unit.name, 24)
        x, y = data_to_axes.transform((unit.size, unit.raw))
        width = _LABEL_CHARACTER_WIDTH * len(label) / canvas.width
        is_on_right = x < 0.7
        left = x + 0.015 if is_on_right else x - 0.015 - width
        step = _LABEL_HEIGHT if y < 0.5 else -_LABEL_HEIGHT
        occupied_ys = [
            box_y for box_left, box_right, box_y in boxes if box_left < left + width and left < box_right
        ]
        label_y = min(max(y, _LABEL_HEIGHT / 2), 1)
        while any(abs(label_y - occupied_y) < 0.99 * _LABEL_HEIGHT for occupied_y in occupied_ys):
            label_y += step
        boxes.append((left, left + width, label_y))
        is_moved = abs(label_y - y) > _LABEL_HEIGHT / 2
        axes.annotate(
            label,
            (unit.size, unit.raw),
            (left if is_on_right else left + width, label_y),
            textcoords="axes fraction",
            ha="left" if is_on_right else "right",
            va="center",
            color=ORANGE,
            annotation_clip=False,
            arrowprops={"arrowstyle": "-", "color": ORANGE, "linewidth": 0.5} if is_moved else None,
        )
