"""Estimate each unit's parameter and rank, integrated over the hyperparameters of the population."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec.structs import astuple, replace
from scipy.special import ndtri
lazy from scipy.optimize.elementwise import bracket_root, find_root

from beliefdb.schemas.responses import Estimate
from beliefdb.stats.analysis.estimates import compute_estimate
from beliefdb.stats.distributions import Continuous
from beliefdb.stats.hierarchical.conjugates import Conjugate
from beliefdb.stats.hierarchical.grid import (
    Components,
    merge_columns,
    merge_components,
    merge_similar_rows,
)
from beliefdb.stats.hierarchical.population import Population
from beliefdb.stats.numerics.precision_errors import create_precision_error
from beliefdb.stats.numerics.transforms import Reals

# In standard deviations of the transformed parameter.
_QUANTILE_TOLERANCE = 1e-5
# The rankings that are simulated for rank intervals: as many as fit the budget of values, within the range.
_RANK_SAMPLE_BUDGET = 100_000
_RANK_SAMPLE_COUNT_RANGE = (400, 4000)
_RANK_SEED = 0


def estimate_units(population: Population, summaries: Reals, level: float) -> list[dict[str, Estimate]]:
    """Return the estimates of each unit in `summaries`, which is a unit of `population` or has no data.

    A unit's posterior is the mixture of its conjugate posteriors at the nodes of the grid. That mixture gives
    the mean and the sd of the first parameter, and the quantiles of every function of it. The other
    estimates are those of one conjugate distribution with the mixture's moments.
    """
    conjugate = population.conjugate
    family = conjugate.family
    mixture = _compute_unit_mixtures(population, summaries)
    tail_probability = (1 - level) / 2
    probabilities = np.array([tail_probability, 0.5, 1 - tail_probability])
    quantiles = family.derive_parameters(_compute_quantiles(conjugate, mixture, summaries, probabilities))
    quantile_lists = {name: np.sort(values, axis=0).T.tolist() for name, values in quantiles.items()}
    sds = _compute_sds(conjugate, mixture, summaries).tolist()

    units = []
    for index, posterior in enumerate(_merge_unit_mixtures(conjugate, mixture, summaries)):
        marginals = family.get_marginals(posterior)
        if marginals is None:
            raise create_precision_error()
        estimates = {}
        for name, marginal in zip(family.parameters, marginals, strict=True):
            if name in quantile_lists:
                low, median, high = quantile_lists[name][index]
                estimates[name] = Estimate(
                    mean=marginal.mean(),
                    median=median,
                    mode=marginal.mode(),
                    sd=marginal.sd(),
                    interval=(low, high),
                )
            else:
                estimates[name] = compute_estimate(marginal, level)
        first_parameter = family.parameters[0]
        sd = sds[index] if math.isfinite(sds[index]) else None
        estimates[first_parameter] = replace(estimates[first_parameter], sd=sd)
        units.append(estimates)
    return units


def compute_unit_posteriors(population: Population, summaries: Reals) -> list[Any]:
    """Return one conjugate distribution for each unit, with the moments of its posterior."""
    return _merge_unit_mixtures(
        population.conjugate, _compute_unit_mixtures(population, summaries), summaries
    )


def compute_rank_intervals(population: Population, level: float) -> list[tuple[int, int]]:
    """Return the equal-tailed interval of each unit's rank, where 1 is the lowest parameter.

    The intervals are from joint posterior samples with a fixed seed (Goldstein and Spiegelhalter, 1996).
    """
    conjugate, _, summaries, grid = population
    unit_count = summaries.shape[1]
    sample_count = _count_rank_samples(unit_count)
    rng = np.random.default_rng(_RANK_SEED)
    node_locations, node_variances = (
        array.reshape(-1, 1) for array in np.broadcast_arrays(grid.locations, grid.variances)
    )
    node_indices = rng.choice(len(node_locations), sample_count, p=grid.get_weights().ravel())
    rank_blocks = []
    for block in np.array_split(node_indices, math.ceil(sample_count * unit_count / _RANK_SAMPLE_BUDGET)):
        posteriors = conjugate.update_prior(node_locations[block], node_variances[block], summaries)
        rank_blocks.append(_rank_rows(conjugate.sample_locations(*posteriors, summaries, rng)))
    return _summarize_ranks(np.concatenate(rank_blocks), level)


def compute_independent_rank_intervals(
    marginals: Sequence[Continuous], level: float
) -> list[tuple[int, int]]:
    """Return `compute_rank_intervals` for units whose parameters have the independent `marginals`."""
    rng, sample_count = np.random.default_rng(_RANK_SEED), _count_rank_samples(len(marginals))
    samples = np.column_stack([marginal.sample_unconstrained(rng, sample_count) for marginal in marginals])
    return _summarize_ranks(_rank_rows(samples), level)


def _count_rank_samples(unit_count: int) -> int:
    """Return the number of rankings to simulate."""
    return int(np.clip(_RANK_SAMPLE_BUDGET // unit_count, *_RANK_SAMPLE_COUNT_RANGE))


def _rank_rows(samples: Reals) -> Reals:
    """Return the rank of each element of `samples` within its row."""
    ranks = np.empty(samples.shape, np.int32)
    np.put_along_axis(ranks, samples.argsort(axis=1), np.arange(1, samples.shape[1] + 1), axis=1)
    return ranks


def _summarize_ranks(ranks: Reals, level: float) -> list[tuple[int, int]]:
    """Return the equal-tailed interval of each column of `ranks`."""
    sorted_ranks = np.sort(ranks, axis=0)
    tail_count = int((1 - level) / 2 * (len(ranks) - 1))
    return list(zip(sorted_ranks[tail_count].tolist(), sorted_ranks[-1 - tail_count].tolist(), strict=True))


def _compute_unit_mixtures(population: Population, summaries: Reals) -> Components:
    """Return each unit's posterior, as a mixture of a few conjugate distributions."""
    conjugate, grid = population.conjugate, population.grid
    nodes = Components(grid.get_weights(), *conjugate.update_prior(grid.locations, grid.variances, summaries))
    return merge_similar_rows(conjugate, grid, merge_columns(conjugate, nodes))


def _merge_unit_mixtures(conjugate: Conjugate, mixture: Components, summaries: Reals) -> list[Any]:
    """Return the hyperparameters of one conjugate distribution for each unit of `mixture`."""
    posteriors = conjugate.create_posterior(*merge_components(conjugate, mixture)[1:], summaries)
    return [conjugate.family.prior_type(*row) for row in np.transpose(astuple(posteriors)).tolist()]


def _compute_quantiles(
    conjugate: Conjugate, mixture: Components, summaries: Reals, probabilities: Reals
) -> Reals:
    """Return the first parameter's quantiles, with a row for each probability and a column for each unit."""
    _, centers, variances = merge_components(conjugate, mixture)
    sds = np.sqrt(variances)

    def compute_residual(z: Reals, probability: Reals, unit_indices: Reals) -> Reals:
        """Return the cdf at `z` standard deviations from the center, minus `probability`."""
        indices = unit_indices.astype(int).ravel()
        cdfs = conjugate.compute_cdf(
            mixture.locations[:, indices],
            mixture.variances[:, indices],
            summaries[:, indices],
            conjugate.family.transform.inverse(centers[indices] + z.ravel() * sds[indices]),
        )
        return (mixture.weights * cdfs).sum(axis=0).reshape(z.shape) - probability

    arguments = tuple(np.broadcast_arrays(probabilities[:, None], np.arange(len(centers), dtype=float)))
    start = ndtri(arguments[0])
    bracket: Any = bracket_root(compute_residual, start - 0.3, start + 0.3, args=arguments, maxiter=60)
    roots: Any = find_root(
        compute_residual, bracket.bracket, args=arguments, tolerances={"xatol": _QUANTILE_TOLERANCE}
    )
    if not np.isfinite(roots.x).all():
        raise create_precision_error()
    return conjugate.family.transform.inverse(centers + roots.x * sds)


def _compute_sds(conjugate: Conjugate, mixture: Components, summaries: Reals) -> Reals:
    """Return the standard deviation of each unit's first parameter, by the law of total variance."""
    means = conjugate.family.transform.inverse(mixture.locations)
    deviations = means - (mixture.weights * means).sum(axis=0)
    variances = conjugate.compute_parameter_variance(mixture.locations, mixture.variances, summaries)
    return np.sqrt((mixture.weights * (variances + deviations**2)).sum(axis=0))
