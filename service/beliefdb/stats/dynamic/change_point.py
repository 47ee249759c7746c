"""Locate a single change of level in a series whose parameter also varies between periods."""

from collections.abc import Sequence
from functools import reduce
from itertools import product
from typing import Any

import numpy as np
from scipy.special import logsumexp

from beliefdb.stats.analysis import evidence
from beliefdb.stats.dynamic.filters import FilterBank, create_filter_bank, split_model
from beliefdb.stats.dynamic.grid import get_grid
from beliefdb.stats.dynamic.periods import Period
from beliefdb.stats.dynamic.product_fit import combine_log_bayes_factors, split_series
from beliefdb.stats.dynamic.segment_quadrature import integrate_segments
from beliefdb.stats.families import require_scalar_family
from beliefdb.stats.families.model import Model
from beliefdb.stats.families.product_base import ProductFamily
from beliefdb.stats.families.scalar_base import AnyScalarFamily
from beliefdb.stats.numerics import exact_sums
from beliefdb.stats.numerics.exact_sums import FloatArray, Statistics
from beliefdb.stats.numerics.transforms import IDENTITY, Reals

# Above this dispersion, quadrature replaces the filters, unless the link is the identity and they are exact.
_MAX_FILTERED_DISPERSION = 0.2
# A large dispersion is conjugate or mostly normal on the link scale, with equal probability. The conjugate
# one has a light upper tail, under which a few high periods would look like a change.
_NORMAL_FRACTIONS = (0.0, 0.9)
# The weight of the default prior beside a proper one. It matters only if that conflicts with a segment.
_DEFAULT_PRIOR_WEIGHT = 0.01
# The sd of each component of the default prior of a mean, in units of the sd of a value. The weights are
# inversely proportional, which gives the tails of a Cauchy distribution.
_DEFAULT_MEAN_SDS = (1.0, 10.0, 100.0, 1e3, 1e4)


@np.errstate(all="ignore")
def find_dispersed_change_point(model: Model, periods: Sequence[Period]) -> tuple[Reals, float]:
    """Return the result of `evidence.find_change_point`, with the dispersion integrated out.

    Both segments have the same dispersion and no drift. One pass of the filters in each direction gives the
    evidence of every prefix and every suffix. The filters are approximate, so the passes differ slightly on
    the whole series. Each location is compared with their mean, weighted by the lengths of its segments.
    """
    evidence.check_group_count(len(periods))
    if isinstance(model.family.get_base_family(), ProductFamily):
        log_factors = combine_log_bayes_factors(
            [_compute_log_factors(*part) for part in split_series(model, periods)]
        )
    else:
        log_factors = _compute_log_factors(model, periods)
    return evidence.summarize_change_locations(log_factors)


def _compute_log_factors(model: Model, periods: Sequence[Period]) -> Reals:
    """Return the log Bayes factor of a change before each period but the first, for a scalar family."""
    family = require_scalar_family(model.family, "have a dynamic model")
    statistics = [period.statistics for period in periods]
    summaries = family.to_float_summaries(statistics)
    grid = get_grid(family).remove_drift()
    weights, priors = _create_segment_prior(model, family, statistics)
    bank = create_filter_bank(family, grid, weights, priors)
    prefixes = _accumulate_log_evidence(bank, weights, summaries)
    suffixes = _accumulate_log_evidence(bank, weights, summaries[:, ::-1])[::-1]
    # Axis 1 is the distribution of the dispersion, and axis 2 is its size.
    prefixes, suffixes = (
        array[:, None].repeat(len(_NORMAL_FRACTIONS), axis=1) for array in (prefixes, suffixes)
    )
    if family.transform is not IDENTITY:
        large_indexes = np.flatnonzero(grid.dispersion_variances > _MAX_FILTERED_DISPERSION**2)
        for (row, fraction), column in product(enumerate(_NORMAL_FRACTIONS), large_indexes):
            variance = grid.dispersion_variances[column]
            if segments := integrate_segments(family, weights, priors, summaries, variance, fraction):
                prefixes[:, row, column], suffixes[:, row, column] = segments

    log_weights = np.log(grid.weights)
    prefix_fractions = np.arange(1, len(periods))[:, None, None] / len(periods)
    with_change = log_weights + prefixes[:-1] + suffixes[1:]
    without_change = log_weights + prefix_fractions * prefixes[-1] + (1 - prefix_fractions) * suffixes[0]
    return logsumexp(with_change, axis=(1, 2)) - logsumexp(without_change, axis=(1, 2))


def _accumulate_log_evidence(bank: FilterBank, weights: list[float], summaries: FloatArray) -> Reals:
    """Return the log evidence of each prefix (row) at each dispersion, mixed over the prior's components."""
    step_counts = np.zeros(summaries.shape[1])
    levels = bank.filter_levels(summaries, step_counts)
    cumulative = bank.compute_log_evidence(levels, summaries, step_counts, is_relative=False).cumsum(axis=0)
    by_component = cumulative.reshape(len(step_counts), len(weights), -1)
    return np.logaddexp.reduce(by_component + np.log(weights)[:, None], axis=1)


def _create_segment_prior(
    model: Model, family: AnyScalarFamily, statistics: list[Statistics]
) -> tuple[list[float], list[Any]]:
    """Return the weights and the components of the prior from which each segment's level is drawn."""
    totals = reduce(exact_sums.add_statistics, statistics)
    weights, priors = split_model(model)
    is_proper = family.get_marginals(priors[0]) is not None
    default_model = Model(family, family.parse_prior("jeffreys"))
    if not family.is_proper(default_model.prior, totals):
        if is_proper:
            return weights, priors
        default_model = model
    default_weights, default_priors = _create_default_prior(default_model, family, statistics, totals)
    if not is_proper:
        return default_weights, default_priors
    weights = [weight * (1 - _DEFAULT_PRIOR_WEIGHT) for weight in weights]
    return weights + [weight * _DEFAULT_PRIOR_WEIGHT for weight in default_weights], priors + default_priors


def _create_default_prior(
    model: Model, family: AnyScalarFamily, statistics: list[Statistics], totals: Statistics
) -> tuple[list[float], list[Any]]:
    """Return the weights and the components of a unit-information prior that is centered on the data."""
    training_totals = evidence.compute_training_totals(model, totals, len(statistics))
    prior = family.compute_posterior(model.prior, training_totals)
    if family.transform is not IDENTITY:
        return [1.0], [prior]
    variance_arguments = []
    if family.has_unknown_variance:
        # The sd within periods excludes the change itself, but needs a period with two different values.
        counts, _, squared_deviations = family.to_float_summaries(statistics)
        if not squared_deviations.any():
            counts, _, squared_deviations = family.to_float_summaries([totals])
        variance_arguments = [float(np.sqrt(squared_deviations.sum() / counts.sum())), 1.0]
    weights = 1 / np.array(_DEFAULT_MEAN_SDS)
    priors = [family.create_prior(prior.mean, sd**-2, *variance_arguments) for sd in _DEFAULT_MEAN_SDS]
    return (weights / weights.sum()).tolist(), priors
