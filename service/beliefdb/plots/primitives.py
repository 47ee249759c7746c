"""Draw distributions as density curves, as bars or as intervals."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from beliefdb.plots.canvas import BLUE, Canvas
from beliefdb.plots.estimates import MAX_PLOT_MAGNITUDE, IntervalEstimate, is_proportion
from beliefdb.stats.analysis import density_grid
from beliefdb.stats.distributions import Continuous
from beliefdb.stats.numerics.transforms import IDENTITY, Reals

# The probability in each tail that an axis may leave out.
OMITTED_TAIL_PROBABILITY = 0.002
SHADING_ALPHA = 0.16

# The x-axis grows to include secondary densities until the primary ones occupy only this fraction of it.
_MIN_PRIMARY_FRACTION = 1 / 6
# The ratio of the 97.5th percentile to the median above which the x-axis is logarithmic.
_LOG_AXIS_SKEW_THRESHOLD = 300
_GRID_SIZE = 201
# Above this row index, intervals have thinner lines and smaller markers.
_DENSE_ROW_THRESHOLD = 60


class DensityPlot:
    """Density curves that share an x-axis and the grid `x` on which they are evaluated."""

    def __init__(
        self,
        canvas: Canvas,
        parameter: str,
        primary: Sequence[Continuous],
        secondary: Sequence[Continuous] = (),
    ) -> None:
        """Set up an x-axis for `parameter` that covers `primary`, and as much of `secondary` as fits."""
        self._canvas = canvas
        self._max_height = 0.0
        transform = primary[0].get_transform()
        self._is_logarithmic = transform is not IDENTITY and any(map(_needs_log_axis, primary))
        low, high = _compute_x_limits(primary, secondary, self._is_logarithmic)
        if self._is_logarithmic:
            regular_grid = np.geomspace(low, high, _GRID_SIZE)
        else:
            regular_grid = np.linspace(low, high, _GRID_SIZE)
        x = np.unique(np.concatenate([regular_grid, *map(density_grid.build_grid, primary)]))
        self.x = x[(x >= low) & (x <= high) & (x > transform.low) & (x < transform.high)]
        self._is_interior = (self.x >= regular_grid[3]) & (self.x <= regular_grid[-4])

        canvas.hide_y_axis()
        if self._is_logarithmic:
            canvas.axes.set_xlabel(f"{canvas.format_axis_name(parameter)} (logarithmic axis)")
            canvas.set_log_x_scale(low, high)
        else:
            canvas.axes.set_xlabel(canvas.format_axis_name(parameter))
            canvas.set_linear_scale(canvas.axes.xaxis, low, high, as_percent=is_proportion(primary[0]))

    def evaluate_density(self, marginal: Continuous) -> Reals:
        """Return the density of `marginal` on the grid.

        On a logarithmic axis this is the density of log(x), so that equal areas still hold equal probability.
        """
        log_density = marginal.logpdf(self.x)
        if self._is_logarithmic:
            log_density = log_density + np.log(self.x)
        return np.exp(log_density)

    def compute_peak_height(self, heights: Reals) -> float:
        """Return the height that the y-axis needs for the curve `heights`.

        A curve with its maximum at an end of the axis may be unbounded, so it is cut off at 1.3 times its
        maximum in the interior.
        """
        interior_peak = _get_finite_maximum(heights[self._is_interior])
        overall_peak = _get_finite_maximum(heights)
        peaks_at_edge = len(heights) > 0 and overall_peak <= np.fmax(heights[0], heights[-1])
        if peaks_at_edge and interior_peak:
            return float(min(overall_peak, 1.3 * interior_peak))
        return float(overall_peak)

    def draw_curve(self, heights: Reals, must_fit: bool = True, **line_style: Any) -> None:
        """Draw the curve `heights`.

        The y-axis grows to fit it if `must_fit`, or if that takes a factor of less than 2.5.
        """
        peak_height = self.compute_peak_height(heights)
        if must_fit or peak_height < 2.5 * self._max_height:
            self._max_height = max(self._max_height, peak_height)
        self._canvas.axes.plot(self.x, self._clip_heights(heights), **line_style)
        self._canvas.axes.set_ylim(0, min(MAX_PLOT_MAGNITUDE, 1.06 * self._max_height) or 1)

    def shade_interval(
        self, heights: Reals, low: float, high: float, label: str | None = None, color: str = BLUE
    ) -> None:
        """Shade the area under the curve `heights` between `low` and `high`."""
        if len(self.x) == 0:
            return
        x = np.unique(np.clip([*self.x, low, high], max(low, self.x[0]), min(high, self.x[-1])))
        y = np.interp(x, self.x, self._clip_heights(heights))
        self._canvas.axes.fill_between(x, y, color=color, alpha=SHADING_ALPHA, linewidth=0, label=label)

    def _clip_heights(self, heights: Reals) -> Reals:
        """Return `heights` limited to a finite value far above the top of the axes."""
        return np.minimum(heights, 1e3 * (self._max_height or 1))


class BarSeries(NamedTuple):
    """One series of a bar chart, with an estimated probability for each row."""

    color: str
    estimates: Sequence[IntervalEstimate]


def draw_bars(canvas: Canvas, row_labels: Sequence[str], series_by_label: Mapping[str, BarSeries]) -> None:
    """Draw a grouped horizontal bar chart of probabilities, with their intervals as error bars."""
    canvas.set_row_labels(row_labels, row_height=12 + 11 * len(series_by_label))
    bar_thickness = 0.8 / len(series_by_label)
    plotted_values: list[float] = [0]
    for series_index, (label, series) in enumerate(series_by_label.items()):
        centers, lows, highs = np.transpose(series.estimates)
        y = np.arange(len(row_labels)) + bar_thickness * (series_index + 0.5) - 0.4
        # Thick lines make a single artist, which renders much faster than one rectangle for each bar.
        canvas.axes.hlines(y, 0, centers, [series.color], linewidth=7.5, label=label)
        canvas.axes.hlines(y, lows, highs, "black", linewidth=1)
        plotted_values.extend(np.ravel(series.estimates))
    x_limit = min(1, 1.05 * np.nanmax(plotted_values)) or 1
    canvas.set_linear_scale(canvas.axes.xaxis, 0, x_limit, as_percent=True)
    canvas.axes.set_xlabel("probability")


def draw_intervals(
    canvas: Canvas, row_indices: Sequence[int], estimates: Sequence[IntervalEstimate], color: str, label: str
) -> None:
    """Draw each of `estimates` as a point on a horizontal line, in the corresponding row of `row_indices`."""
    if not estimates:
        return
    centers, lows, highs = np.transpose(estimates)
    is_dense = max(row_indices) > _DENSE_ROW_THRESHOLD
    canvas.axes.hlines(row_indices, lows, highs, color, linewidth=0.7 if is_dense else 2, alpha=0.6)
    canvas.axes.plot(centers, row_indices, "o", color=color, markersize=2 if is_dense else 5, label=label)


def compute_padded_range(values: Reals, are_proportions: bool) -> tuple[float, float]:
    """Return axis limits that cover the finite `values` with 5% padding.

    The padding does not extend non-negative values below 0, or proportions above 1.
    """
    finite_values = np.asarray(values, float)[np.isfinite(values)]
    low, high = (finite_values.min(), finite_values.max()) if len(finite_values) else (0.0, 1.0)
    padding = 0.05 * (high - low) or 0.05 * abs(high) or 0.5
    lower_bound = 0 if low >= 0 else -math.inf
    upper_bound = 1 if are_proportions else math.inf
    return max(low - padding, lower_bound), min(high + padding, upper_bound)


def _get_finite_maximum(heights: Reals) -> Reals:
    """Return the largest finite value in `heights`, or 0 if there is none."""
    return np.nanmax(heights[np.isfinite(heights)], initial=0)


def _needs_log_axis(marginal: Continuous) -> bool:
    """Return whether `marginal` is too right-skewed for a linear axis. A proportion must also be below 1%."""
    upper_quantile = marginal.quantile(0.025, upper=True)
    is_skewed = upper_quantile > _LOG_AXIS_SKEW_THRESHOLD * marginal.quantile(0.5)
    return is_skewed and (not is_proportion(marginal) or upper_quantile < 0.01)


def _compute_x_limits(
    primary: Sequence[Continuous], secondary: Sequence[Continuous], is_logarithmic: bool
) -> tuple[float, float]:
    """Return x-axis limits that cover `primary` and, on a linear axis, as much of `secondary` as fits."""
    ranges = [_compute_display_range(marginal, is_logarithmic) for marginal in (*primary, *secondary)]
    primary_ranges = ranges[: len(primary)]
    low, high = np.min(primary_ranges), np.max(primary_ranges)
    if is_logarithmic:
        return low, high

    overall_low, overall_high = np.min(ranges), np.max(ranges)
    padding = (high - low) * (1 / _MIN_PRIMARY_FRACTION - 1) / 2
    # Even the maximum padding would show only a small part of a much wider density, so use less.
    if overall_low < low - 5 * padding or overall_high > high + 5 * padding:
        padding = (high - low) / 3
    low, high = max(overall_low, low - padding), min(overall_high, high + padding)

    # Extend the axis to a bound of the support that is near.
    transform = primary[0].get_transform()
    if low - transform.low < (high - low) / 4:
        low = transform.low
    if transform.high - high < (high - low) / 4:
        high = transform.high
    return low, high


def _compute_display_range(marginal: Continuous, is_logarithmic: bool) -> tuple[float, float]:
    """Return the range of `marginal` to show. Heavy tails are cut, or the body would be too narrow to see."""

    def compute_quantiles(upper: bool) -> Reals:
        """Return the extreme quantile and the bound of the 95% interval, in the lower or the upper tail."""
        quantiles = [marginal.quantile(tail, upper) for tail in (OMITTED_TAIL_PROBABILITY, 0.025)]
        return np.clip(quantiles, -MAX_PLOT_MAGNITUDE, MAX_PLOT_MAGNITUDE)

    extreme_low, low = compute_quantiles(upper=False)
    extreme_high, high = compute_quantiles(upper=True)
    if is_logarithmic:
        upper_limit = max(extreme_high, 1e3 / MAX_PLOT_MAGNITUDE)
        return max(low, upper_limit * 1e-12), upper_limit
    padding = (high - low) / 3
    return max(extreme_low, low - padding), min(extreme_high, high + padding)
