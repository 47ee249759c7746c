"""Draw the figures of several beliefs: a comparison and a ranking."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from beliefdb.plots.canvas import BLUE, GRAY, ORANGE, SERIES_COLORS, Canvas, truncate_label
from beliefdb.plots.estimates import (
    IntervalEstimate,
    format_interval_label,
    is_proportion,
    summarize_marginal,
)
from beliefdb.plots.primitives import DensityPlot, compute_padded_range, draw_intervals
from beliefdb.stats.analysis.estimates import compute_interval
from beliefdb.stats.distributions import Continuous

_MAX_LABELED_ROWS = 40


class RankingRow(NamedTuple):
    """One unit of a ranking, with its estimate before and after shrinkage. `raw` is None without data."""

    name: str
    raw: float | None
    shrunk: IntervalEstimate
    is_unusual: bool


def draw_comparison(
    canvas: Canvas, parameter: str, marginals: Mapping[str, Continuous], level: float
) -> None:
    """Draw `marginals`, whose keys are belief names, as densities if those are legible, else as intervals."""
    labels = strip_common_prefix(list(marginals))
    distributions = list(marginals.values())
    estimates = [summarize_marginal(marginal, level) for marginal in distributions]
    # A density that is narrow relative to the range of all the estimates would look like a vertical line.
    if len(distributions) <= len(SERIES_COLORS) and np.ptp(estimates, axis=1).min() > np.ptp(estimates) / 200:
        _draw_densities(canvas, parameter, labels, distributions, level)
        return
    rows = sorted(zip(estimates, labels, strict=True), reverse=True)
    estimates = [estimate for estimate, _ in rows]
    labels = [label for _, label in rows]
    _set_up_row_axes(canvas, labels, parameter, estimates, all(map(is_proportion, distributions)))
    draw_intervals(canvas, range(len(rows)), estimates, BLUE, f"estimate, {format_interval_label(level)}")


def draw_ranking(
    canvas: Canvas, parameter: str, units: Sequence[RankingRow], are_proportions: bool, level: float
) -> None:
    """Draw the raw and the shrunk estimate of each of `units`, as percentages if `are_proportions`."""
    raw_values = [np.nan if unit.raw is None else unit.raw for unit in units]
    has_row_labels = len(units) <= _MAX_LABELED_ROWS
    visible_estimates = [unit.shrunk for unit in units]
    if has_row_labels:
        visible_estimates += [IntervalEstimate(raw_value) for raw_value in raw_values]
    labels = strip_common_prefix([unit.name for unit in units])
    _set_up_row_axes(canvas, labels, parameter, visible_estimates, are_proportions)

    layers = (False, BLUE, f"shrunk, {format_interval_label(level)}"), (True, ORANGE, "unusual")
    for is_unusual, color, label in layers:
        row_indices = [row_index for row_index, unit in enumerate(units) if unit.is_unusual == is_unusual]
        estimates = [units[row_index].shrunk for row_index in row_indices]
        draw_intervals(canvas, row_indices, estimates, color, label)
    canvas.axes.plot(
        raw_values,
        range(len(units)),
        "x",
        color=GRAY,
        markersize=5 if has_row_labels else 2,
        label="raw",
        clip_on=not has_row_labels,
    )


def _draw_densities(
    canvas: Canvas, parameter: str, labels: Sequence[str], marginals: Sequence[Continuous], level: float
) -> None:
    """Draw the density of each of `marginals`, with its interval at `level` shaded."""
    plot = DensityPlot(canvas, parameter, marginals)
    line_styles = ["-", "--", ":"] * 2
    for label, marginal, color, line_style in zip(
        labels, marginals, SERIES_COLORS, line_styles, strict=False
    ):
        heights = plot.evaluate_density(marginal)
        plot.draw_curve(heights, color=color, linestyle=line_style, linewidth=2, label=truncate_label(label))
        low, high = compute_interval(marginal, level)
        plot.shade_interval(heights, low, high, color=color)


def _set_up_row_axes(
    canvas: Canvas,
    labels: Sequence[str],
    parameter: str,
    estimates: Sequence[IntervalEstimate],
    are_proportions: bool,
) -> None:
    """Add a row for each of `labels`, numbered if there are many, and fit the x-axis to `estimates`."""
    row_count = len(labels)
    if row_count <= _MAX_LABELED_ROWS:
        canvas.set_row_labels(labels)
    else:
        canvas.set_linear_scale(canvas.axes.yaxis, -0.02 * row_count, 1.02 * row_count, integer_ticks=True)
        canvas.axes.invert_yaxis()
        canvas.axes.set_ylabel("beliefs, in order")
    low, high = compute_padded_range(np.ravel(estimates), are_proportions)
    canvas.set_linear_scale(canvas.axes.xaxis, low, high, as_percent=are_proportions)
    canvas.axes.set_xlabel(canvas.format_axis_name(parameter))


def strip_common_prefix(names: list[str]) -> list[str]:
    """Return `names` without the leading colon-separated segments that all of them share.

    A name that would become empty is returned whole.
    """
    prefix_length = 0
    for segments in zip(*(name.split(":")[:-1] for name in names), strict=False):
        if len(set(segments)) > 1:
            break
        prefix_length += len(segments[0]) + 1
    return [name[prefix_length:] or name for name in names]
