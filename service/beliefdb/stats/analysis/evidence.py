"""Measure how well a prior predicted data: log evidence, surprise, Bayes factors and change points."""

import math
from collections.abc import Sequence
from contextlib import suppress
from itertools import accumulate
from typing import Any

import numpy as np

from beliefdb.errors import Invalid
from beliefdb.stats.distributions import Distribution
from beliefdb.stats.families.model import Model
from beliefdb.stats.numerics import exact_sums
from beliefdb.stats.numerics.exact_sums import Statistics
from beliefdb.stats.numerics.fraction import Fraction
from beliefdb.stats.numerics.precision_errors import translate_arithmetic_errors
from beliefdb.stats.numerics.transforms import Reals


def log_evidence(
    model: Model, previous_totals: Statistics, statistics: Statistics, batch: Any
) -> float | None:
    """Return the log marginal likelihood of `batch` in the form in which it was posted.

    `statistics` summarizes `batch`, and the posterior after `previous_totals` must be proper. Return None if
    the normalizing constant needs raw values that are not available.
    """
    constant = model.family.log_evidence_constant(statistics, batch)
    if constant is None:
        return None
    return model.family.log_evidence_kernel(model.prior, previous_totals, statistics) + constant


def compute_surprise(
    model: Model, previous_totals: Statistics, statistics: Statistics, batch: Any
) -> float | None:
    """Return the two-sided predictive p-value of `batch`, min(1, 2 * min(P(T <= t), P(T >= t))).

    t is the batch's test statistic, and T has its predictive distribution after `previous_totals`. Return
    None if the family has no test statistic for `batch`, or if the tail probability cannot be computed.
    """
    tests = model.family.get_test_statistics(model.prior, previous_totals, statistics, batch)
    return combine_p_values([compute_two_sided_p_value(*test) for test in tests])


def combine_p_values(p_values: Sequence[float | None]) -> float | None:
    """Return the smallest of independent `p_values` after Šidák's correction, or None if all are None."""
    known_values = [p_value for p_value in p_values if p_value is not None]
    smallest = min(known_values, default=None)
    if smallest is None or smallest == 1 or len(known_values) == 1:
        return smallest
    return -math.expm1(len(known_values) * math.log1p(-smallest))


def compute_two_sided_p_value(predictive: Distribution, observed: float) -> float | None:
    """Return twice the smaller tail probability of `observed`, or None if it cannot be computed."""
    # The result is part of the response to a committed write or of a history page, which must not fail.
    with suppress(Invalid), translate_arithmetic_errors():
        if observed < (predictive.mean() or 0):
            near_tail, far_tail = (-math.inf, observed), (observed, math.inf)
        else:
            near_tail, far_tail = (observed, math.inf), (-math.inf, observed)
        probability = predictive.interval_probability(*near_tail)
        # The two tail probabilities sum to at least 1, so one that is at most 0.5 is the smaller.
        if probability > 0.5:
            probability = predictive.interval_probability(*far_tail)
        return min(1.0, 2 * probability)
    return None


def compute_total_log_evidence_kernel(model: Model, totals: Statistics) -> float | None:
    """Return the log evidence of `totals` up to a constant, or None if the prior is improper.

    The constant does not depend on the prior, so the difference under two priors is their log Bayes factor.
    """
    empty_totals = model.family.create_empty_statistics()
    if not model.family.is_proper(model.prior, empty_totals):
        return None
    return model.family.log_evidence_kernel(model.prior, empty_totals, totals)


def find_change_point(model: Model, groups: Sequence[Statistics]) -> tuple[Reals, float]:
    """Return the posterior over the location of a single change point, and the log Bayes factor of a change.

    `groups` holds the statistics of each observation time, in order. Element k of the posterior is the
    probability that the change precedes `groups[k + 1]`, under a uniform prior on the location. At a change
    the parameter is redrawn from the prior, so the evidence of the prefix cancels, and the Bayes factor of
    one location against no change is p(suffix) / p(suffix | prefix). The overall factor is their mean.

    An improper prior is replaced by the unit-information prior of `compute_training_totals`.
    """
    check_group_count(len(groups))
    family = model.family
    empty_totals = family.create_empty_statistics()
    _, *prefixes, totals = accumulate(groups, exact_sums.add_statistics, initial=empty_totals)
    suffixes = [exact_sums.subtract_statistics(totals, prefix) for prefix in prefixes]
    training_totals = empty_totals
    if not family.is_proper(model.prior, empty_totals):
        training_totals = compute_training_totals(model, totals, len(groups))
        prefixes = [exact_sums.add_statistics(prefix, training_totals) for prefix in prefixes]
    log_evidence_with_change = family.log_evidence_kernels(
        model.prior, [training_totals] * len(suffixes), suffixes
    )
    log_evidence_without_change = family.log_evidence_kernels(model.prior, prefixes, suffixes)
    return summarize_change_locations(log_evidence_with_change - log_evidence_without_change)


def check_group_count(group_count: int) -> None:
    """Raise Invalid if `group_count` observation times are too few for a change point."""
    if group_count < 2:
        raise Invalid(
            "change point detection requires at least two different observed_at values, "
            f"and this view has {group_count}"
        )


def compute_training_totals(model: Model, totals: Statistics, group_count: int) -> Statistics:
    """Return the fraction of `totals` that turns the improper prior into a unit-information prior.

    The fraction is one average observation, or one of `group_count` average groups if that is less, and is
    doubled until the posterior is proper. Raise Invalid if the posterior of all `totals` is improper.
    """
    family = model.family
    if not family.is_proper(model.prior, totals):
        raise Invalid(
            "the posterior is improper, so the data has no evidence to compare; "
            "observe more data, or revise the prior to a proper one"
        )
    fraction = Fraction(1) / max(family.count_observations(totals), group_count)
    while fraction < 1:
        training_totals = exact_sums.scale_statistics(totals, fraction)
        if family.is_proper(model.prior, training_totals):
            return training_totals
        fraction *= 2
    return totals


def summarize_change_locations(log_factors: Reals) -> tuple[Reals, float]:
    """Return the posterior of the locations and the log of their mean Bayes factor, from `log_factors`."""
    max_log_factor = log_factors.max()
    log_weights = log_factors - max_log_factor
    log_normalizer = np.logaddexp.reduce(log_weights)
    log_bayes_factor = float(max_log_factor + log_normalizer - math.log(len(log_factors)))
    return np.exp(log_weights - log_normalizer), log_bayes_factor
