"""Select the parameters that a figure shows, and compute their point and interval estimates."""

import math
from typing import NamedTuple

from beliefdb.errors import Invalid
from beliefdb.stats.analysis.estimates import compute_interval
from beliefdb.stats.distributions import Continuous
from beliefdb.stats.families.hypotheses import HypothesesPrior
from beliefdb.stats.families.model import Model
from beliefdb.stats.numerics.exact_sums import Statistics
from beliefdb.stats.numerics.transforms import LOGIT

# Larger coordinates would overflow in the layout arithmetic.
MAX_PLOT_MAGNITUDE = 1e200


class IntervalEstimate(NamedTuple):
    """A point estimate and its interval. A missing value is NaN, which matplotlib does not draw."""

    center: float = math.nan
    low: float = math.nan
    high: float = math.nan


class PlottedParameters(NamedTuple):
    """The parameters that a figure shows: a single one, or the probabilities of categories or hypotheses."""

    names: list[str]
    is_categorical: bool
    omitted_count: int = 0


def select_parameters(
    model: Model, totals: Statistics, parameter: str | None, max_count: int
) -> PlottedParameters:
    """Return the parameters to plot.

    For hypotheses, and for categories if `parameter` is None, these are the `max_count` most probable, in
    their original order. Otherwise it is `parameter`, by default the family's first.
    """
    summary = model.family.summarize_posterior(model.prior, totals, parameter)
    if isinstance(summary.posterior, HypothesesPrior):
        probabilities = summary.posterior.probabilities
    elif parameter is None and "category" in model.family.prediction_fields:
        probabilities = {
            name: 0 if marginal is None else (marginal.mean() or 0)
            for name, marginal in summary.marginals.items()
        }
    else:
        return PlottedParameters(list(summary.marginals)[:1], is_categorical=False)
    top_names = set(sorted(probabilities, key=probabilities.__getitem__, reverse=True)[:max_count])
    names = [name for name in probabilities if name in top_names]
    omitted_count = len(probabilities) - len(names) + summary.categories_omitted
    return PlottedParameters(names, is_categorical=True, omitted_count=omitted_count)


def get_marginal(model: Model, totals: Statistics, name: str) -> Continuous | None:
    """Return the marginal posterior of the parameter `name`.

    Return None if the posterior is improper, or if `model` has an earlier prior without that category.
    """
    try:
        summary = model.family.summarize_posterior(model.prior, totals, name)
    except Invalid:
        return None
    return next(iter(summary.marginals.values()), None)


def estimate_parameter(model: Model, totals: Statistics, name: str, level: float) -> IntervalEstimate:
    """Return the estimate of the parameter `name`. A hypothesis has a probability but no interval."""
    if isinstance(model.prior, HypothesesPrior):
        probabilities = model.family.compute_posterior(model.prior, totals).probabilities
        return IntervalEstimate(probabilities.get(name, math.nan))
    marginal = get_marginal(model, totals, name)
    return IntervalEstimate() if marginal is None else summarize_marginal(marginal, level)


def summarize_marginal(marginal: Continuous, level: float) -> IntervalEstimate:
    """Return the mean of `marginal` and its interval at `level`, clipped to `MAX_PLOT_MAGNITUDE`.

    With a heavy tail the mean may not exist or may lie outside the interval. The median then replaces it.
    """
    low, high = compute_interval(marginal, level)
    mean = marginal.mean()
    center = mean if mean is not None and low <= mean <= high else marginal.quantile(0.5)
    clipped = [min(max(value, -MAX_PLOT_MAGNITUDE), MAX_PLOT_MAGNITUDE) for value in (center, low, high)]
    return IntervalEstimate(*clipped)


def is_proportion(marginal: Continuous | None) -> bool:
    """Return whether `marginal` is a distribution on [0, 1]."""
    return marginal is not None and marginal.get_transform() is LOGIT


def format_interval_label(level: float) -> str:
    """Return the legend label of an interval at `level`, such as "95% interval"."""
    return f"{level * 100:.6g}% interval"
