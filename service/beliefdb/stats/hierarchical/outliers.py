"""Test each unit against the other units, so that outliers mask neither themselves nor each other."""

from typing import NamedTuple

import numpy as np

from beliefdb.stats.hierarchical.conjugates import Conjugate
from beliefdb.stats.hierarchical.grid import Components, merge_columns
from beliefdb.stats.hierarchical.population import Population
from beliefdb.stats.numerics.transforms import Reals

MAX_FALSE_DISCOVERY_RATE = 0.05
# The spread of the other units is unknown unless there are at least two of them.
MIN_ASSESSED_UNIT_COUNT = 3

# A unit gets a grid of its own if its leave-one-out posterior has more than this weight on the boundary.
_MAX_BOUNDARY_WEIGHT = 0.01
_MAX_REFIT_COUNT = 8
_SD_PER_MEDIAN_DEVIATION = 1.4826
# The limits of a funnel are sought within this multiple of the scale of a raw value, by bisection.
_LIMIT_SEARCH_RANGE = 30.0
_BISECTION_STEP_COUNT = 50


class Assessment(NamedTuple):
    """The two-sided p-value of each unit, and the population without the outliers."""

    surprises: Reals
    reference: Population


def assess_units(population: Population) -> Assessment:
    """Test each unit of `population` against the other units that are not outliers.

    The test is the cross-validatory p-value of Marshall and Spiegelhalter (2003). As in Rosner's (1983)
    generalized extreme Studentized deviate test, the most extreme units are first excluded together. Those
    that are not significant after a Bonferroni correction are readmitted, until all that remain are.
    """
    conjugate, summaries = population.conjugate, population.summaries
    unit_count = summaries.shape[1]
    surprises = np.ones(unit_count)
    is_excluded = _select_extreme_units(conjugate, summaries)
    while True:
        reference = population.select_units(~is_excluded)
        if not is_excluded.any():
            break
        predictive = reference.predict_new_unit()
        surprises[is_excluded] = _compute_surprises(conjugate, predictive, summaries[:, is_excluded])
        is_readmitted = is_excluded & (surprises >= MAX_FALSE_DISCOVERY_RATE / unit_count)
        if not is_readmitted.any():
            break
        is_excluded &= ~is_readmitted
    surprises[~is_excluded] = _compute_leave_one_out_surprises(reference)
    return Assessment(surprises, reference)


def compute_control_limits(population: Population, sizes: Reals, level: float) -> tuple[Reals, Reals]:
    """Return the raw values below and above which a new unit of each size has a surprise under 1 - `level`.

    Counts are treated as continuous, so that the limits are smooth.
    """
    conjugate = population.conjugate
    predictive = population.predict_new_unit()
    center = np.full(len(sizes), population.hyperprior.center)
    _, sampling_variances = conjugate.estimate_locations(conjugate.create_summaries(sizes, center))
    distance = _LIMIT_SEARCH_RANGE * np.sqrt(population.hyperprior.scale**2 + sampling_variances)
    limits = []
    for sign in (-1, 1):
        inner, outer = center - sign * distance, center + sign * distance
        for _ in range(_BISECTION_STEP_COUNT):
            middle = (inner + outer) / 2
            summaries = conjugate.create_summaries(sizes, middle)
            is_outside = _compute_tail(conjugate, predictive, summaries, upper=sign > 0) < (1 - level) / 2
            inner, outer = np.where(is_outside, inner, middle), np.where(is_outside, middle, outer)
        limits.append(conjugate.family.transform.inverse(outer))
    return limits[0], limits[1]


def _select_extreme_units(conjugate: Conjugate, summaries: Reals) -> Reals:
    """Return a mask of the units that are farthest from a population with the median location and spread.

    It selects a quarter of a few units, and a tenth of many.
    """
    unit_count = summaries.shape[1]
    locations, sampling_variances = conjugate.estimate_locations(summaries)
    center = np.median(locations)
    total_variance = (_SD_PER_MEDIAN_DEVIATION * np.median(abs(locations - center))) ** 2
    sampling_variance = np.median(sampling_variances)
    variance = max(total_variance - sampling_variance, 0) + sampling_variance / unit_count
    robust_fit = Components(np.ones((1, 1)), np.full((1, 1), center), np.full((1, 1), variance))
    order = np.argsort(_compute_surprises(conjugate, robust_fit, summaries), stable=True)
    is_extreme = np.zeros(unit_count, bool)
    is_extreme[order[: max(1, min(unit_count // 4, 3 + unit_count // 10))]] = True
    return is_extreme


def _compute_leave_one_out_surprises(population: Population) -> Reals:
    """Return the p-value of each unit of `population` given the others, by removing it from the grid."""
    conjugate, _, summaries, grid = population
    weights = grid.compute_leave_one_out_weights()
    predictive = merge_columns(conjugate, Components(weights, grid.locations, grid.variances))
    surprises = _compute_surprises(conjugate, predictive, summaries)
    boundary_weights = (weights * grid.is_boundary).sum(axis=(0, 1))
    for index in np.argsort(-boundary_weights, stable=True)[:_MAX_REFIT_COUNT]:
        if boundary_weights[index] > _MAX_BOUNDARY_WEIGHT:
            others = population.select_units(np.arange(len(surprises)) != index)
            (surprises[index],) = _compute_surprises(
                conjugate, others.predict_new_unit(), summaries[:, [index]]
            )
    return surprises


def _compute_surprises(conjugate: Conjugate, predictive: Components, summaries: Reals) -> Reals:
    """Return twice the smaller tail probability of each unit under `predictive`, up to 1."""
    tails = [_compute_tail(conjugate, predictive, summaries, upper) for upper in (False, True)]
    return np.minimum(2 * np.minimum(*tails), 1)


def _compute_tail(conjugate: Conjugate, predictive: Components, summaries: Reals, upper: bool) -> Reals:
    """Return the lower or the `upper` tail probability of each unit's raw value under `predictive`."""
    tails = conjugate.compute_predictive_tail(predictive.locations, predictive.variances, summaries, upper)
    return (predictive.weights * tails).sum(axis=0)
