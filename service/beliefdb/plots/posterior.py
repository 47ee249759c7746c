"""Draw the figures of one belief: its update, its posterior under other priors, and its predictive."""

from collections.abc import Mapping, Sequence

import numpy as np

from beliefdb.plots.canvas import BLUE, GRAY, ORANGE, SERIES_COLORS, Canvas, truncate_label
from beliefdb.plots.estimates import (
    IntervalEstimate,
    PlottedParameters,
    estimate_parameter,
    format_interval_label,
    get_marginal,
    select_parameters,
    summarize_marginal,
)
from beliefdb.plots.primitives import OMITTED_TAIL_PROBABILITY, BarSeries, DensityPlot, draw_bars
from beliefdb.schemas.display_names import describe_prediction_target
from beliefdb.stats.analysis import density_grid
from beliefdb.stats.analysis.estimates import compute_interval
from beliefdb.stats.analysis.posterior import Posterior
from beliefdb.stats.analysis.predictive import get_predictive
from beliefdb.stats.distributions import Continuous, Distribution, ZeroInflated
from beliefdb.stats.families.base import PredictionTarget
from beliefdb.stats.families.model import Model
from beliefdb.stats.numerics.exact_sums import Statistics

MAX_CATEGORIES = 12
IMPROPER_MESSAGE = "There is nothing to draw: the posterior is improper."
NO_CATEGORIES_MESSAGE = "There is nothing to draw yet: no category has been seen."

_MAX_HISTOGRAM_BINS = 60
_LIGHT_GRAY = "#b4bbc6"
_LIGHT_BLUE = "#4a93cf"


def draw_update(
    canvas: Canvas, model: Model, totals: Statistics, parameter: str | None, level: float
) -> None:
    """Draw the prior, the likelihood and the posterior of `parameter`, with an interval at `level`."""
    parameters = select_parameters(model, totals, parameter, MAX_CATEGORIES)
    if not parameters.names:
        canvas.draw_message(NO_CATEGORIES_MESSAGE)
    elif not model.family.is_proper(model.prior, totals):
        canvas.draw_message(IMPROPER_MESSAGE)
    elif parameters.is_categorical:
        _draw_categorical_update(canvas, model, totals, parameters, level)
    else:
        _draw_continuous_update(canvas, model, totals, parameters.names[0], level)


def draw_priors(
    canvas: Canvas, models: Mapping[str, Model], totals: Statistics, parameter: str | None, level: float
) -> None:
    """Draw the posterior of `parameter` after `totals` under each of `models`, whose keys are the labels."""
    first_model = next(iter(models.values()))
    parameters = select_parameters(first_model, totals, parameter, MAX_CATEGORIES)
    states = {truncate_label(label, 40): (model, totals) for label, model in models.items()}
    draw_overlay(canvas, states, parameters, level, SERIES_COLORS, is_sequence=False)


def draw_predictive(
    canvas: Canvas, model: Model, totals: Statistics, target: PredictionTarget, level: float
) -> None:
    """Draw the posterior predictive distribution of `target`, with an interval at `level`."""
    if not model.family.is_proper(model.prior, totals):
        canvas.draw_message(IMPROPER_MESSAGE)
        return
    predictive = get_predictive(Posterior(model, totals), target)
    name = target.category or target.parameter or model.family.prediction_name
    if name == "values":
        name = canvas.display.get(name, "next value")
    if isinstance(predictive, dict):
        _draw_categorical_predictive(canvas, predictive)
    elif isinstance(predictive, Continuous):
        _draw_continuous_predictive(canvas, name, predictive, level)
    elif isinstance(predictive, ZeroInflated):
        _draw_continuous_predictive(canvas, f"{name}, unless it is 0", predictive.positive, level)
        _add_legend_note(canvas, f"(0 with probability {predictive.zero_probability:.3g})")
    else:
        _draw_count_histogram(canvas, predictive, level)
        fields = model.family.prediction_fields
        label = describe_prediction_target(canvas.display, name, fields, target.trials, target.exposure)
        canvas.axes.set_xlabel(truncate_label(label, canvas.width // 8))


def draw_overlay(
    canvas: Canvas,
    states: Mapping[str, tuple[Model, Statistics]],
    parameters: PlottedParameters,
    level: float,
    colors: Sequence[str],
    is_sequence: bool,
) -> None:
    """Draw the posterior of `parameters` in each of `states`, whose keys are the labels, on the same axes.

    If `is_sequence`, the states are successive. All lines are then solid, and the x-axis may cut off a
    posterior that is more than 10 times as wide as the last.
    """
    if not parameters.names:
        canvas.draw_message(NO_CATEGORIES_MESSAGE)
    elif parameters.is_categorical:
        series_by_label = {
            label: BarSeries(color, _estimate_parameters(model, totals, parameters, level))
            for (label, (model, totals)), color in zip(states.items(), colors, strict=False)
        }
        _draw_category_bars(canvas, parameters, series_by_label)
    else:
        _draw_density_overlay(canvas, states, parameters.names[0], colors, is_sequence)


def _draw_density_overlay(
    canvas: Canvas,
    states: Mapping[str, tuple[Model, Statistics]],
    name: str,
    colors: Sequence[str],
    is_sequence: bool,
) -> None:
    """Draw the overlay of `draw_overlay` for the continuous parameter `name`."""
    marginals = {label: get_marginal(model, totals, name) for label, (model, totals) in states.items()}
    proper_marginals = [marginal for marginal in marginals.values() if marginal is not None]
    if not proper_marginals:
        canvas.draw_message(IMPROPER_MESSAGE)
        return
    widths = [np.ptp(summarize_marginal(marginal, 0.95)) for marginal in proper_marginals]
    primary = [
        marginal
        for marginal, width in zip(proper_marginals, widths, strict=True)
        if not is_sequence or width <= 10 * widths[-1]
    ]
    line_styles = ["-"] * len(marginals) if is_sequence else ["-", "--", ":", "-."] * 2
    plot = DensityPlot(canvas, name, primary, proper_marginals)
    for (label, marginal), color, line_style in zip(marginals.items(), colors, line_styles, strict=False):
        if marginal is None:
            _add_legend_note(canvas, f"{label} (improper)")
        else:
            heights = plot.evaluate_density(marginal)
            plot.draw_curve(heights, color=color, linestyle=line_style, linewidth=2, label=label)


def _draw_continuous_update(
    canvas: Canvas, model: Model, totals: Statistics, parameter: str, level: float
) -> None:
    """Draw the prior density, the scaled likelihood, the MLE and the posterior density of `parameter`."""
    empty_totals = model.family.create_empty_statistics()
    has_data = totals != empty_totals
    posterior = Posterior(model, totals, parameter)
    name, posterior_marginal = posterior.get_marginal()
    prior_marginal = get_marginal(model, empty_totals, name)
    likelihood_marginal = _approximate_likelihood(model, totals, name) if has_data else None
    secondary = [marginal for marginal in (prior_marginal, likelihood_marginal) if marginal is not None]

    plot = DensityPlot(canvas, name, [posterior_marginal], secondary)
    heights = plot.evaluate_density(posterior_marginal)
    plot.draw_curve(heights, color=BLUE, linewidth=2, label="posterior" if has_data else "prior", zorder=3)
    plot.shade_interval(heights, *compute_interval(posterior_marginal, level), format_interval_label(level))
    if not has_data:
        return
    if prior_marginal is None:
        _add_legend_note(canvas, "(improper prior)")
    else:
        prior_heights = plot.evaluate_density(prior_marginal)
        plot.draw_curve(prior_heights, must_fit=False, color=GRAY, linestyle="--", label="prior")
    _draw_likelihood(plot, posterior, name, plot.compute_peak_height(heights))
    mle = model.family.compute_mle(totals, [name]).get(name)
    if mle is not None:
        _draw_mle_marker(canvas, mle.value)


def _approximate_likelihood(model: Model, totals: Statistics, name: str) -> Continuous | None:
    """Return the marginal of `name` under a flat prior, which locates the likelihood on the x-axis.

    A family with categories keeps the prior of `model`.
    """
    if "category" not in model.family.prediction_fields:
        model = model.with_prior("flat")
    return get_marginal(model, totals, name)


def _draw_likelihood(plot: DensityPlot, posterior: Posterior, name: str, peak_height: float) -> None:
    """Draw the likelihood of the parameter `name`, scaled so that its maximum is `peak_height`."""
    # Prefer the likelihood that is independent of the prior, so that its maximum agrees with the MLE marker.
    log_likelihood = posterior.family.log_likelihood(posterior.totals, name, plot.x)
    if log_likelihood is None:
        log_likelihood = density_grid.log_likelihood(posterior, plot.x)
    if log_likelihood is None or not np.isfinite(log_likelihood).any():
        return
    max_log_likelihood = log_likelihood[np.isfinite(log_likelihood)].max()
    heights = np.exp(log_likelihood - max_log_likelihood) * peak_height
    plot.draw_curve(
        heights,
        must_fit=False,
        color=ORANGE,
        linestyle=":",
        linewidth=2,
        label="likelihood, scaled",
        zorder=4,
    )


def _draw_mle_marker(canvas: Canvas, mle: float) -> None:
    """Mark `mle` on the x-axis. If it is out of range, point to it from the nearer end and give its value."""
    low, high = canvas.axes.get_xlim()
    if low <= mle <= high:
        marker = "^"
        label = "MLE"
    else:
        marker = "<" if mle < low else ">"
        label = f"MLE, at {mle:.3g}"
    canvas.axes.plot(np.clip(mle, low, high), 0, marker, color=ORANGE, clip_on=False, label=label, zorder=5)


def _draw_categorical_update(
    canvas: Canvas, model: Model, totals: Statistics, parameters: PlottedParameters, level: float
) -> None:
    """Draw bars for the prior, the data and the posterior of each category or hypothesis in `parameters`."""
    empty_totals = model.family.create_empty_statistics()
    prior_estimates = _estimate_parameters(model, empty_totals, parameters, level)
    if totals == empty_totals:
        _draw_category_bars(canvas, parameters, {"prior": BarSeries(BLUE, prior_estimates)})
        return
    posterior_estimates = _estimate_parameters(model, totals, parameters, level)
    mles = model.family.compute_mle(totals, parameters.names)
    if mles:
        data_label = "share of the data"
        data_values = [mles[name].value for name in parameters.names]
        posterior_label = f"posterior, {format_interval_label(level)}"
    else:
        # Hypotheses have no MLE. Their posterior under a flat prior is the normalized likelihood.
        flat_model = model.with_prior(model.family.get_preset_like(model.prior, "flat"))
        data_label = "likelihood, scaled"
        data_values = [
            estimate.center for estimate in _estimate_parameters(flat_model, totals, parameters, level)
        ]
        posterior_label = "posterior"
    series_by_label = {
        "prior": BarSeries(_LIGHT_GRAY, [IntervalEstimate(estimate.center) for estimate in prior_estimates]),
        data_label: BarSeries(ORANGE, [IntervalEstimate(value) for value in data_values]),
        posterior_label: BarSeries(_LIGHT_BLUE, posterior_estimates),
    }
    _draw_category_bars(canvas, parameters, series_by_label)


def _draw_continuous_predictive(canvas: Canvas, label: str, predictive: Continuous, level: float) -> None:
    """Draw the density of `predictive`, and shade its interval at `level`."""
    plot = DensityPlot(canvas, label, [predictive])
    heights = plot.evaluate_density(predictive)
    plot.draw_curve(heights, color=BLUE, linewidth=2)
    estimate = summarize_marginal(predictive, level)
    plot.shade_interval(heights, estimate.low, estimate.high, format_interval_label(level))


def _draw_categorical_predictive(canvas: Canvas, probabilities: Mapping[str, float]) -> None:
    """Draw a bar for each of the most probable outcomes in `probabilities`, in decreasing order."""
    if not probabilities:
        canvas.draw_message(NO_CATEGORIES_MESSAGE)
        return
    names = sorted(probabilities, key=probabilities.__getitem__, reverse=True)[:MAX_CATEGORIES]
    parameters = PlottedParameters(names, is_categorical=True, omitted_count=len(probabilities) - len(names))
    series = BarSeries(BLUE, [IntervalEstimate(probabilities[name]) for name in names])
    _draw_category_bars(canvas, parameters, {"": series})


def _draw_count_histogram(canvas: Canvas, distribution: Distribution, level: float) -> None:
    """Draw the discrete `distribution` as a histogram, and highlight the bins in its interval at `level`."""
    tail = min(OMITTED_TAIL_PROBABILITY, (1 - level) / 2)
    min_count = distribution.quantile(tail)
    max_count = min(distribution.quantile(tail, upper=True), 1e18)
    low, high = compute_interval(distribution, level)
    bin_width = 1 + (max_count - min_count) // _MAX_HISTOGRAM_BINS
    bin_starts = min_count + bin_width * np.arange(1 + (max_count - min_count) // bin_width)
    probabilities = np.array(
        [distribution.interval_probability(start, start + bin_width - 1) for start in bin_starts]
    )
    is_in_interval = (bin_starts + bin_width - 1 >= low) & (bin_starts <= high)

    # A single step function draws all the bars: steps of height 0 are the gaps between them.
    left_edges = bin_starts - 0.5 + 0.08 * bin_width
    right_edges = bin_starts - 0.5 + 0.92 * bin_width
    edges = np.ravel([left_edges, right_edges], order="F")
    layers = (is_in_interval, 1, format_interval_label(level)), (~is_in_interval, 0.35, None)
    for mask, alpha, label in layers:
        heights = np.ravel([np.where(mask, probabilities, 0), np.zeros_like(probabilities)], order="F")[:-1]
        canvas.axes.stairs(heights, edges, fill=True, color=BLUE, alpha=alpha, label=label)

    canvas.set_linear_scale(canvas.axes.yaxis, 0, 1.05 * probabilities.max(), as_percent=True)
    canvas.set_linear_scale(
        canvas.axes.xaxis, min_count - 0.8, bin_starts[-1] + bin_width - 0.2, integer_ticks=True
    )
    canvas.axes.set_ylabel(f"probability of each {bin_width:,.0f}" if 1 < bin_width < 1e9 else "probability")


def _estimate_parameters(
    model: Model, totals: Statistics, parameters: PlottedParameters, level: float
) -> list[IntervalEstimate]:
    """Return the estimate of each of `parameters` after `totals`."""
    return [estimate_parameter(model, totals, name, level) for name in parameters.names]


def _draw_category_bars(
    canvas: Canvas, parameters: PlottedParameters, series_by_label: Mapping[str, BarSeries]
) -> None:
    """Draw a bar chart with a row for each of `parameters`, and state how many are omitted."""
    draw_bars(canvas, parameters.names, series_by_label)
    if parameters.omitted_count:
        canvas.axes.set_xlabel(f"probability ({parameters.omitted_count:,} more not shown)")


def _add_legend_note(canvas: Canvas, text: str) -> None:
    """Add `text` to the legend, as the label of an invisible line."""
    canvas.axes.plot([], [], " ", label=text)
