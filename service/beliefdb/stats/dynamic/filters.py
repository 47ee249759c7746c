"""Run a bank of filters over a series of periods, and average them by their evidence.

Each filter is a dynamic generalized linear model (West and Harrison, "Bayesian Forecasting and Dynamic
Models"). On the link scale, a period's parameter is level + Normal(0, dispersion^2), and the level is a
random walk with steps Normal(0, drift^2). A filter's state is the level's distribution, as a conjugate prior.

Hyperparameters are arrays whose last axis is the filter. Several series whose empty periods coincide can run
at once, on an axis that follows that of the periods. Callers suppress numpy's floating-point warnings.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import astuple

from beliefdb.stats.dynamic.count_filters import CountFilter
from beliefdb.stats.dynamic.grid import Grid
from beliefdb.stats.dynamic.periods import iter_filter_steps
from beliefdb.stats.families.mixture import MixtureFamily
from beliefdb.stats.families.model import Model
from beliefdb.stats.families.scalar_base import AnyScalarFamily
from beliefdb.stats.numerics.exact_sums import FloatArray
from beliefdb.stats.numerics.transforms import IDENTITY, LOGIT, Reals

# The probability per period that the dispersion and the drift are redrawn.
SWITCH_PROBABILITY = 1e-3
# The lower bound on a filter's relative likelihood in the fixed share, which keeps every weight positive.
_MIN_SHARE_LIKELIHOOD = 1e-9
# The log evidence of a filter whose arithmetic overflowed. Sums over all periods stay finite.
_MIN_LOG_EVIDENCE = -1e300
# The temporary arrays for this many evidence kernels fit in the CPU cache.
_BLOCK_SIZE = 4096


class FilterBank(NamedTuple):
    """One filter for each combination of a component of the prior and a point of the grid."""

    family: AnyScalarFamily
    grid: Grid
    # The level before the first period.
    initial_level: Any

    def add_variance(self, level: Any, added_variances: Reals) -> Any:
        """Return the priors that `level` becomes when `added_variances` is added on the link scale."""
        mean, variance = self.family.to_link_moments(level)
        return self.family.from_link_moments(level, mean, variance + added_variances)

    def forecast_parameter(self, level: Any, step_counts: Reals) -> Any:
        """Return the priors of the parameter of a period that is `step_counts` steps after `level`."""
        dispersion_variances, drift_variances, _ = self.grid
        drift_variances = step_counts * drift_variances
        if self.family.transform is IDENTITY:
            return self.add_variance(level, drift_variances + dispersion_variances)
        first, second = astuple(level)
        count_filter = CountFilter(is_beta=self.family.transform is LOGIT)
        return self.family.prior_type(
            *count_filter.forecast_parameter(first, second, drift_variances, dispersion_variances)
        )

    def filter_levels(self, summaries: FloatArray, step_counts: FloatArray) -> Any:
        """Return the levels before each period and after the last, as a prior with a row for each.

        The level has mean m and, after the drift, variance R. The period's parameter has variance
        v = R + dispersion^2, and moments (m', v') after the conjugate update. With the gain g = R / v, the
        linear Bayes update of the level has mean (1 - g) m + g m' and variance g dispersion^2 + g^2 v'.
        Without dispersion and drift, that is the conjugate posterior. `CountFilter` adapts the update to the
        logarithm and the logit.
        """
        family = self.family
        dispersion_variances, drift_variances, _ = self.grid
        level = self.initial_level
        if family.transform is not IDENTITY:
            first, second = astuple(level)
            count_filter = CountFilter(is_beta=family.transform is LOGIT)
            return family.prior_type(
                *count_filter.filter_levels(first, second, self.grid, summaries, step_counts)
            )
        mean, variance = family.to_link_moments(level)
        # `level` carries only the hyperparameters that the moments do not set.
        rows = [(mean, variance, *astuple(level))]
        for summary, step_count, has_data in iter_filter_steps(summaries, step_counts):
            variance = variance + step_count * drift_variances
            if has_data:
                total_variance = variance + dispersion_variances
                prior = family.from_link_moments(level, mean, total_variance)
                level = family.vectorized_posterior(prior, summary)
                posterior_mean, posterior_variance = family.to_link_moments(level)
                gain = variance / total_variance
                mean = dispersion_variances / total_variance * mean + gain * posterior_mean
                variance = gain * (dispersion_variances + gain * posterior_variance)
            rows.append((mean, variance, *astuple(level)))
        means, variances, *hyperparameters = map(np.array, zip(*rows, strict=True))
        return family.from_link_moments(family.prior_type(*hyperparameters), means, variances)

    def compute_log_evidence(
        self, levels: Any, summaries: FloatArray, step_counts: FloatArray, is_relative: bool
    ) -> FloatArray:
        """Return the evidence kernel of each period (row) under each filter, from the `levels` before it.

        With `is_relative`, it is faster, and each row may be offset by a constant.
        """
        family = self.family
        compute_kernels = (
            family.vectorized_relative_log_evidence if is_relative else family.vectorized_log_evidence_kernel
        )
        kernels = np.empty((*step_counts.shape, len(self.grid.weights)))
        row_count = max(1, _BLOCK_SIZE // math.prod(kernels.shape[1:]))
        for start in range(0, len(kernels), row_count):
            rows = slice(start, min(start + row_count, len(kernels)))
            priors = self.forecast_parameter(index_fields(levels, rows), step_counts[rows, ..., None])
            kernels[rows] = compute_kernels(priors, summaries[:, rows, ..., None])
        kernels[~summaries.any(axis=0)] = 0.0
        return np.where(np.isfinite(kernels), np.maximum(kernels, _MIN_LOG_EVIDENCE), _MIN_LOG_EVIDENCE)


def create_filter_bank(
    family: AnyScalarFamily, grid: Grid, weights: Sequence[float], priors: Sequence[Any]
) -> FilterBank:
    """Return the filters of `grid` for each component of the mixture of `priors` with `weights`."""
    repeated_grid = Grid(
        np.tile(grid.dispersion_variances, len(priors)),
        np.tile(grid.drift_variances, len(priors)),
        np.outer(weights, grid.weights).ravel(),
    )
    prior_indexes = np.repeat(np.arange(len(priors)), len(grid.weights))
    return FilterBank(family, repeated_grid, index_fields(family.stack_priors(priors), prior_indexes))


def split_model(model: Model) -> tuple[list[float], list[Any]]:
    """Return the positive weights and the components of the prior, which need not be a mixture."""
    if not isinstance(model.family, MixtureFamily):
        return [1.0], [model.prior]
    weights, priors = model.family.split_prior(model.prior)
    positive_weights = [weight for weight in weights if weight]
    return positive_weights, [prior for weight, prior in zip(weights, priors, strict=True) if weight]


def index_fields(struct: Any, index: Any) -> Any:
    """Return the prior or distribution `struct` with `index` applied to each of its arrays."""
    return type(struct)(*[array[index] for array in astuple(struct)])


class FilterWeights(NamedTuple):
    """The filters' weights, with a row for the state before each period and for that after the last."""

    level_weights: FloatArray
    # `level_weights` after the fixed share.
    forecast_weights: FloatArray


def average_filters(prior_weights: FloatArray, log_evidence: FloatArray) -> tuple[FilterWeights, Reals]:
    """Return the filters' weights and the total log evidence.

    This is Bayesian model averaging with a fixed share: before each period, `SWITCH_PROBABILITY` of the
    weight is redistributed. Without it, one outlier or a prior that conflicts with the data would select the
    widest filter permanently. The share is in proportion to the prior weight times the evidence of the
    previous period, so a filter whose level is out of date does not win by matching a single period.
    """
    max_log_evidence = log_evidence.max(axis=-1, keepdims=True)
    likelihoods = np.exp(log_evidence - max_log_evidence)
    first_row = np.broadcast_to(prior_weights, (1, *likelihoods.shape[1:]))
    shares = np.vstack([first_row, prior_weights * np.maximum(likelihoods, _MIN_SHARE_LIKELIHOOD)])
    forecast_weights = shares * (SWITCH_PROBABILITY / shares.sum(axis=-1, keepdims=True))
    forecast_weights[0] = prior_weights
    normalizers = np.empty_like(max_log_evidence)
    for index, likelihood in enumerate(likelihoods):
        weights = forecast_weights[index] * likelihood
        normalizers[index] = normalizer = weights.sum(axis=-1, keepdims=True)
        forecast_weights[index + 1] += weights * ((1 - SWITCH_PROBABILITY) / normalizer)
    level_weights = np.vstack([first_row, forecast_weights[:-1] * likelihoods / normalizers])
    total_log_evidence = (max_log_evidence + np.log(normalizers)).sum(axis=(0, -1))
    return FilterWeights(level_weights, forecast_weights), total_log_evidence
