"""Draw the figures of a belief's history: the trajectory of its estimate, and its successive posteriors."""

from collections.abc import Sequence

import matplotlib as mpl
import numpy as np
from matplotlib import dates

from beliefdb.plots.canvas import ORANGE, SERIES_COLORS, Canvas, truncate_label
from beliefdb.plots.estimates import (
    PlottedParameters,
    estimate_parameter,
    format_interval_label,
    get_marginal,
    is_proportion,
    select_parameters,
)
from beliefdb.plots.posterior import IMPROPER_MESSAGE, MAX_CATEGORIES, NO_CATEGORIES_MESSAGE, draw_overlay
from beliefdb.plots.primitives import SHADING_ALPHA, compute_padded_range
from beliefdb.stats.analysis.trajectory import Trajectory, TrajectoryPoint
from beliefdb.stats.numerics.transforms import Reals
from beliefdb.validation import timestamps

_MICROSECONDS_PER_DAY = 86_400e6
# In days since the epoch. matplotlib supports only the years 1 to 9999.
_MIN_DAY = -719_000
_MAX_DAY = 2_932_000
_MAX_POSTERIORS = 6
_MAX_MARKERS = 30
_MAX_BANDS = 4


def draw_trajectory(canvas: Canvas, trajectory: Trajectory, parameter: str | None, level: float) -> None:
    """Draw the estimate of `parameter` and its interval at `level` against the version or the time."""
    points = trajectory.points
    parameters = select_parameters(points[-1].model, points[-1].totals, parameter, len(SERIES_COLORS))
    # The axes of this array are the parameter, the point, and (center, low, high).
    estimates = np.array(
        [
            [estimate_parameter(point.model, point.totals, name, level) for point in points]
            for name in parameters.names
        ]
    )
    if not np.isfinite(estimates).any():
        canvas.draw_message(IMPROPER_MESSAGE if parameters.names else NO_CATEGORIES_MESSAGE)
        return
    positions_per_x_unit = _MICROSECONDS_PER_DAY if trajectory.is_time_indexed else 1
    x = np.array([point.position for point in points]) / positions_per_x_unit
    are_proportions = parameters.is_categorical or any(
        is_proportion(get_marginal(point.model, point.totals, parameters.names[0]))
        for point in (points[0], points[-1])
    )
    low, high = _compute_y_limits(estimates, are_proportions)
    clipped_estimates = np.clip(estimates, low - 1e3 * (high - low), high + 1e3 * (high - low))
    _draw_estimate_lines(canvas, x, clipped_estimates, parameters, level)
    if trajectory.correction_positions:
        correction_x = [position / positions_per_x_unit for position in trajectory.correction_positions]
        canvas.axes.vlines(correction_x, low, high, ORANGE, "--", linewidth=1, label="correction")

    canvas.set_linear_scale(canvas.axes.yaxis, low, high, as_percent=are_proportions)
    canvas.axes.set_ylabel(
        "probability"
        if parameters.is_categorical
        else canvas.format_axis_name(parameters.names[0], is_vertical=True)
    )
    x_label = "observed (UTC)" if trajectory.is_time_indexed else "version"
    if parameters.omitted_count:
        x_label += f"; {parameters.omitted_count:,} more not shown"
    canvas.axes.set_xlabel(x_label)
    if trajectory.is_time_indexed:
        set_date_scale(canvas, x[0], x[-1])
    else:
        padding = 0.03 * (x[-1] - x[0]) or 0.6
        canvas.set_linear_scale(canvas.axes.xaxis, x[0] - padding, x[-1] + padding, integer_ticks=True)


def draw_sequence(canvas: Canvas, trajectory: Trajectory, parameter: str | None, level: float) -> None:
    """Draw the posterior of `parameter` at up to `_MAX_POSTERIORS` points, from light to dark."""
    points = _select_points(trajectory.points)
    positions = [point.position for point in points]
    if trajectory.is_time_indexed:
        labels = _format_time_labels(positions)
    else:
        labels = [f"version {version:,}" if version else "prior" for version in positions]
    states = {label: (point.model, point.totals) for label, point in zip(labels, points, strict=True)}
    last_point = trajectory.points[-1]
    parameters = select_parameters(last_point.model, last_point.totals, parameter, MAX_CATEGORIES // 2)
    rgba_colors = mpl.colormaps["viridis_r"](np.linspace(0.2, 0.95, len(points) + 1)[1:])
    colors = [mpl.colors.to_hex(rgba_color) for rgba_color in rgba_colors]
    draw_overlay(canvas, states, parameters, level, colors, is_sequence=True)


def _compute_y_limits(estimates: Reals, are_proportions: bool) -> tuple[float, float]:
    """Return the y-axis limits for `estimates`, an array of shape (parameter count, point count, 3).

    The earliest intervals can be so wide that the rest would look flat. If they at least triple the range,
    the limits leave out the intervals of the first sixth of the points, and the first center of a long
    trajectory.
    """
    point_count = estimates.shape[1]
    first_interval_index = max(1, point_count // 6) if point_count > 1 else 0
    first_center_index = 1 if point_count > _MAX_MARKERS else 0
    later_values = np.append(estimates[:, first_interval_index:], estimates[:, first_center_index:, 0])
    full_range = compute_padded_range(estimates, are_proportions)
    later_range = compute_padded_range(later_values, are_proportions)
    return full_range if np.ptp(full_range) < 3 * np.ptp(later_range) else later_range


def _draw_estimate_lines(
    canvas: Canvas, x: Reals, estimates: Reals, parameters: PlottedParameters, level: float
) -> None:
    """Draw a line and an interval band against `x` for each of `parameters`, from its row of `estimates`."""
    marker = "o" if len(x) <= _MAX_MARKERS else ""
    band_alpha = SHADING_ALPHA if len(estimates) <= _MAX_BANDS else 0.0
    band_label = None if parameters.is_categorical else format_interval_label(level)
    for name, parameter_estimates, color in zip(parameters.names, estimates, SERIES_COLORS, strict=False):
        centers, lows, highs = parameter_estimates.T
        label = truncate_label(name, 24) if parameters.is_categorical else "estimate"
        canvas.axes.plot(x, centers, color=color, linewidth=2, marker=marker, markersize=4, label=label)
        canvas.axes.fill_between(x, lows, highs, color=color, alpha=band_alpha, linewidth=0, label=band_label)
        if np.isfinite(centers).sum() == 1:  # the band of a single point has no width
            canvas.axes.vlines(x, lows, highs, color, linewidth=12, alpha=SHADING_ALPHA)


def set_date_scale(canvas: Canvas, first_day: float, last_day: float) -> None:
    """Make the x-axis a date axis that covers `first_day` to `last_day`, in days since the epoch."""
    padding = max(0.03 * (last_day - first_day) or 2, 1e-4)
    low = np.clip(first_day - padding, _MIN_DAY, _MAX_DAY)
    high = np.clip(last_day + padding, _MIN_DAY + 1, _MAX_DAY + 1)
    canvas.axes.set_xlim(low, high)
    locator = dates.AutoDateLocator(minticks=2, maxticks=max(5, canvas.width // 90))  # type: ignore[no-untyped-call]
    canvas.axes.xaxis.set_major_locator(locator)
    canvas.axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]


def _select_points(points: Sequence[TrajectoryPoint]) -> list[TrajectoryPoint]:
    """Return up to `_MAX_POSTERIORS` of `points`, including the first and the last.

    The spacing is quadratic, because a posterior narrows more slowly as data accumulates.
    """
    selected_count = min(len(points), _MAX_POSTERIORS)
    skip_counts = np.linspace(0, 1, selected_count) ** 2 * (len(points) - selected_count)
    return [points[index + round(skip_count)] for index, skip_count in enumerate(skip_counts.tolist())]


def _format_time_labels(positions: Sequence[int]) -> list[str]:
    """Return labels for `positions` in microseconds, to the day or the second if that keeps them distinct."""
    labels = [timestamps.from_microseconds(position).isoformat(" ") for position in positions]
    for length in (len("YYYY-MM-DD"), len("YYYY-MM-DD hh:mm:ss")):
        truncated_labels = [label[:length] for label in labels]
        if len(set(truncated_labels)) == len(labels):
            labels = truncated_labels
            break
    return [f"to {label}" for label in labels]
