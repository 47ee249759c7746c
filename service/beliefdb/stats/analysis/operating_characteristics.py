"""Compute the operating characteristics of a sequential trial by convolution, without simulation."""

import math
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from beliefdb.schemas.responses import DesignResult
from beliefdb.stats.analysis.stopping_rules import CountLikelihood, CountRange
from beliefdb.stats.numerics.transforms import Reals

# Counts with a lower probability are dropped from the ends of a distribution.
_NEGLIGIBLE_PROBABILITY = 1e-30


class Look(NamedTuple):
    """An analysis at the cumulative sample `size`, with the cumulative counts that stop the trial."""

    size: float
    success_counts: CountRange
    futility_counts: CountRange


def compute_operating_characteristics(
    likelihood: CountLikelihood, looks: Sequence[Look], true_value: float
) -> DesignResult:
    """Return the probability of stopping for each reason, and the expected sample size, at `true_value`.

    `probabilities` is the distribution of the count among the trials that are still running. Each look
    convolves it with the count of the added sample, and removes the counts that stop. Success has precedence.
    """
    tabulate_increment = lru_cache(partial(_tabulate_count, likelihood, true_value))
    min_count, probabilities = 0, np.ones(1)
    success_probability = futility_probability = expected_size = previous_size = 0.0
    for look in looks:
        added_size = look.size - previous_size
        previous_size = look.size
        expected_size += added_size * probabilities.sum()
        min_increment, increment_probabilities = tabulate_increment(added_size)
        min_count += min_increment
        probabilities = np.convolve(probabilities, increment_probabilities)
        counts = min_count + np.arange(len(probabilities))
        is_success = look.success_counts.contains_counts(counts)
        is_futile = look.futility_counts.contains_counts(counts) & ~is_success
        success_probability += probabilities[is_success].sum()
        futility_probability += probabilities[is_futile].sum()
        probabilities[is_success | is_futile] = 0
        min_count, probabilities = _trim_tails(min_count, probabilities)
        if not len(probabilities):
            break
    return DesignResult(
        true_value=true_value,
        success_probability=min(float(success_probability), 1.0),
        futility_probability=min(float(futility_probability), 1.0),
        expected_sample_size=min(float(expected_size), looks[-1].size),
    )


def compute_count_radius(mean_count: float) -> float:
    """Return the distance from `mean_count` beyond which a binomial or a Poisson count is negligible."""
    return 12 * math.sqrt(mean_count) + 30


def _tabulate_count(likelihood: CountLikelihood, true_value: float, size: float) -> tuple[int, Reals]:
    """Return the smallest count that is not negligible in a sample of `size`, and the pmf from there on."""
    mean_count = size * true_value
    radius = compute_count_radius(mean_count)
    min_count = max(0, int(mean_count - radius))
    max_count = min(int(mean_count + radius), likelihood.get_max_count(size))
    probabilities = likelihood.pmf(np.arange(min_count, max_count + 1), size, true_value)
    return _trim_tails(min_count, probabilities / probabilities.sum())


def _trim_tails(min_count: int, probabilities: Reals) -> tuple[int, Reals]:
    """Return the new `min_count` and `probabilities` without the negligible counts at either end."""
    (indices,) = np.nonzero(probabilities > _NEGLIGIBLE_PROBABILITY)
    if not len(indices):
        return min_count, probabilities[:0]
    return min_count + int(indices[0]), probabilities[indices[0] : indices[-1] + 1]
