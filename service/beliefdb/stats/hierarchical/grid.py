"""Integrate the two hyperparameters of a population on an adaptive grid.

A unit's parameter has the conjugate distribution with some `location` and the variance spread^2. Each row of
the grid has one spread, and its columns cover the conditional posterior of the location. The method is that
of Gelman et al., "Bayesian Data Analysis", section 5.3, with a proper hyperprior, so that two units suffice.
"""

import math
from typing import NamedTuple

import numpy as np

from beliefdb.stats.hierarchical.conjugates import Conjugate
from beliefdb.stats.numerics.precision_errors import create_precision_error
from beliefdb.stats.numerics.transforms import IDENTITY, Reals

# The numbers of rows and columns. With many units the posterior is nearly normal, and fewer nodes suffice.
_FINE_SHAPE = (32, 21)
_COARSE_SHAPE = (12, 9)
_MAX_FINE_UNIT_COUNT = 100
# The grid omits spreads whose log posterior density is more than this below the maximum.
_LOG_DENSITY_RANGE = 14.0
# The hyperprior is truncated at this multiple of its scale.
_MAX_SPREAD = 10.0
# As a fraction of the standard error of the pooled units.
_NEGLIGIBLE_SPREAD = 0.1
_MAX_REFINEMENTS = 12
_MAX_NEWTON_STEPS = 40
# Limits the size of the temporary arrays of an evidence kernel.
_BLOCK_SIZE = 32_768
# Rows are merged while the standard deviation of a new unit differs by less than the exponential of this.
_LOG_SD_BIN_WIDTH = 0.4
_MAX_COMPONENT_COUNT = 10


class Hyperprior(NamedTuple):
    """Weakly informative and independent priors on a population's location and spread.

    The spread is half-normal with the scale 2 `scale`. The location has the density
    sech((location - `center`) / (2 `scale`)), whose tails are those of the Jeffreys prior of a proportion.
    """

    center: float
    scale: float

    def logpdf(self, location: Reals, spread: Reals) -> Reals:
        """Return the log density, up to a constant."""
        offset = (location - self.center) / (2 * self.scale)
        return -np.logaddexp(offset, -offset) - (spread / (2 * self.scale)) ** 2 / 2


class Components(NamedTuple):
    """A mixture of conjugate distributions along axis 0, for each unit along the last axis."""

    weights: Reals
    locations: Reals
    variances: Reals


class Grid(NamedTuple):
    """The posterior of the hyperparameters. The arrays broadcast to the shape (row, column, unit)."""

    locations: Reals
    variances: Reals
    log_weights: Reals
    # The log evidence of each unit at each node, up to a constant of the unit.
    log_likelihoods: Reals
    # Whether the posterior continues beyond a node.
    is_boundary: Reals

    def get_weights(self) -> Reals:
        """Return the posterior probability of each node."""
        return _normalize_weights(self.log_weights)

    def compute_leave_one_out_weights(self) -> Reals:
        """Return the probability of each node, for each unit given only the other units."""
        return _normalize_weights(self.log_weights - self.log_likelihoods)


def create_hyperprior(conjugate: Conjugate, summaries: Reals) -> Hyperprior:
    """Return the hyperprior that is centered on the median unit.

    A logarithm or a logit has the scale 1. A mean has no natural scale, so it takes that of the data.
    """
    locations, variances = conjugate.estimate_locations(summaries)
    scale = 1.0
    if conjugate.family.transform is IDENTITY:
        precisions = 1 / (variances + np.median(variances) + locations.var())
        deviations = locations - np.average(locations, weights=precisions)
        scale = 2 * math.sqrt(np.average(deviations**2, weights=precisions) + np.median(variances))
    return Hyperprior(float(np.median(locations)), scale)


def build_grid(conjugate: Conjugate, hyperprior: Hyperprior, summaries: Reals) -> Grid:
    """Return the posterior of the hyperparameters given `summaries`, by the midpoint rule.

    The rows are equally spaced in asinh(spread / standard error of the pooled units), which is linear where
    the spread is negligible and logarithmic elsewhere. Their range shrinks until the posterior fills it.
    """
    row_count, column_count = _FINE_SHAPE if summaries.shape[1] <= _MAX_FINE_UNIT_COUNT else _COARSE_SHAPE
    pooled_error = _compute_pooled_error(conjugate, hyperprior, summaries)
    upper_limit = math.asinh(_MAX_SPREAD * hyperprior.scale / pooled_error)
    edges = np.linspace(0, upper_limit, row_count + 1)
    for refinement in range(1, _MAX_REFINEMENTS + 1):
        rows = (edges[:-1] + edges[1:]) / 2
        spreads = pooled_error * np.sinh(rows)
        modes, widths, log_peaks = _find_conditional_modes(conjugate, hyperprior, summaries, spreads)
        log_masses = log_peaks + np.log(widths * np.cosh(rows))
        first, last = np.flatnonzero(log_masses >= log_masses.max() - _LOG_DENSITY_RANGE)[[0, -1]]
        if last - first >= 0.55 * row_count or refinement == _MAX_REFINEMENTS:
            break
        low = rows[first - 1] if first > 0 else edges[0]
        high = rows[last + 1] if last + 1 < row_count else edges[-1]
        edges = np.linspace(low, high, row_count + 1)

    # The columns are farther apart in the tails, which are heavier than a normal distribution's.
    columns = np.linspace(-1, 1, column_count) * math.log(column_count) * 0.77
    locations = (modes[:, None] + widths[:, None] * 2 * np.sinh(columns))[..., None]
    log_areas = np.log(np.outer(widths * np.cosh(rows), np.cosh(columns)))[..., None]
    spreads = spreads[:, None, None]
    log_likelihoods = _compute_log_likelihoods(conjugate, locations, spreads, summaries)
    log_weights = log_likelihoods.sum(axis=-1, keepdims=True) + hyperprior.logpdf(locations, spreads)
    is_boundary = np.zeros(locations.shape, bool)
    is_boundary[:, [0, -1]] = True
    is_boundary[0] |= edges[0] > 0
    is_boundary[-1] |= edges[-1] < upper_limit
    return Grid(locations, spreads**2, log_weights + log_areas, log_likelihoods, is_boundary)


def compute_heterogeneity_deviance(
    conjugate: Conjugate, hyperprior: Hyperprior, summaries: Reals, grid: Grid
) -> float:
    """Return twice the log of the ratio of the highest likelihood on `grid` to that without a spread."""
    spread = np.array([_NEGLIGIBLE_SPREAD * _compute_pooled_error(conjugate, hyperprior, summaries)])
    mode, _, log_peak = _find_conditional_modes(conjugate, hyperprior, summaries, spread)
    null_log_likelihood = (log_peak - hyperprior.logpdf(mode, spread)).item()
    return 2 * float(grid.log_likelihoods.sum(axis=-1).max() - null_log_likelihood)


def merge_components(conjugate: Conjugate, components: Components) -> Components:
    """Return one distribution with the total weight, the mean and about the variance of `components`."""
    total_weight = components.weights.sum(axis=0)
    weights = components.weights / total_weight
    deviations = components.locations - (weights * components.locations).sum(axis=0)
    variance = (weights * (components.variances + deviations**2)).sum(axis=0)
    return Components(total_weight, conjugate.average_locations(components.locations, weights), variance)


def merge_columns(conjugate: Conjugate, nodes: Components) -> Components:
    """Return a component for each row of `nodes`, which have the shape of a grid.

    If the spread is below the distance between columns, the mixture of a row's nodes is not smooth.
    """
    return merge_components(conjugate, Components(*(array.swapaxes(0, 1) for array in nodes)))


def merge_similar_rows(conjugate: Conjugate, grid: Grid, rows: Components) -> Components:
    """Reduce `rows`, which has a component for each row of `grid`, to a few of different widths."""
    prior_rows = merge_columns(conjugate, Components(grid.get_weights(), grid.locations, grid.variances))
    log_sds = np.log(prior_rows.variances[:, 0]) / 2
    # The outermost bins also take the rows in the tails of the posterior.
    low, high = np.quantile(log_sds, [0.005, 0.995], weights=prior_rows.weights[:, 0], method="inverted_cdf")
    bin_count = min(math.ceil((high - low) / _LOG_SD_BIN_WIDTH), _MAX_COMPONENT_COUNT)
    bins = np.digitize(log_sds, np.linspace(low, high, bin_count + 1)[1:-1])
    merged = [
        merge_components(conjugate, Components(*(array[bins == index] for array in rows)))
        for index in np.unique(bins)
    ]
    return Components(*map(np.array, zip(*merged, strict=True)))


def _compute_pooled_error(conjugate: Conjugate, hyperprior: Hyperprior, summaries: Reals) -> float:
    """Return the standard error of the location if the spread is 0, up to half the scale of `hyperprior`."""
    _, sampling_variances = conjugate.estimate_locations(summaries)
    return min(float((1 / sampling_variances).sum() ** -0.5), hyperprior.scale / 2)


def _find_conditional_modes(
    conjugate: Conjugate, hyperprior: Hyperprior, summaries: Reals, spreads: Reals
) -> tuple[Reals, Reals, Reals]:
    """Return the mode, the width and the peak log density of the location's posterior at each of `spreads`.

    This is Newton's method with finite differences, started from the weighted mean of the units.
    """
    locations, sampling_variances = conjugate.estimate_locations(summaries)
    precisions = 1 / (sampling_variances + spreads[:, None] ** 2)
    prior_precision = (2 * hyperprior.scale) ** -2
    total_precisions = precisions.sum(axis=1) + prior_precision
    modes = hyperprior.center + precisions @ (locations - hyperprior.center) / total_precisions
    widths = total_precisions**-0.5
    log_peaks = np.zeros(len(spreads))
    active = np.arange(len(spreads))
    for _ in range(_MAX_NEWTON_STEPS):
        width, spread = widths[active], spreads[active, None]
        points = modes[active, None] + width[:, None] * [-1, 0, 1]
        log_likelihoods = _compute_log_likelihoods(conjugate, points[..., None], spread[..., None], summaries)
        left, middle, right = (log_likelihoods.sum(axis=-1) + hyperprior.logpdf(points, spread)).T
        slope = (right - left) / 2
        curvature = np.maximum(2 * middle - left - right, 0.1)
        max_step = np.maximum(hyperprior.scale / width, 1)
        step = np.clip(slope / curvature, -max_step, max_step)
        modes[active] += step * width
        widths[active] = np.minimum(width / np.sqrt(np.minimum(curvature, 100)), 4 * hyperprior.scale)
        gain = step * (slope - curvature * step / 2)
        log_peaks[active] = middle + gain
        # An accurate mode is needed only in a row that can have a share of the posterior.
        is_relevant = log_peaks[active] + 3 * gain > log_peaks.max() - 3 * _LOG_DENSITY_RANGE
        is_converged = (gain < 2) & (abs(np.log(widths[active] / width)) < 0.4)
        active = active[is_relevant & ~is_converged]
        if not len(active):
            break
    return modes, widths, log_peaks


def _compute_log_likelihoods(
    conjugate: Conjugate, locations: Reals, spreads: Reals, summaries: Reals
) -> Reals:
    """Return the log evidence kernel of each unit at each node, with the shape (row, column, unit)."""
    block_count = math.ceil(locations.size * summaries.shape[1] / _BLOCK_SIZE)
    blocks = np.array_split(summaries, min(block_count, summaries.shape[1]), axis=1)
    kernels = np.concatenate(
        [conjugate.compute_log_evidence_kernels(locations, spreads**2, block) for block in blocks], axis=-1
    )
    if not np.isfinite(kernels).all():
        raise create_precision_error()
    return kernels


def _normalize_weights(log_weights: Reals) -> Reals:
    """Return weights that sum to 1 over the rows and columns. None is 0, so that every row has a mean."""
    weights = np.exp(np.maximum(log_weights - log_weights.max(axis=(0, 1)), -200))
    return weights / weights.sum(axis=(0, 1))
