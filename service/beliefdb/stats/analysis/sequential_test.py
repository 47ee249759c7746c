"""Decide between arms with a confidence sequence, which stays valid however often it is evaluated.

The difference of two arms has the normal-mixture confidence sequence of Waudby-Smith et al., "Time-uniform
central limit theory and asymptotic confidence sequences". It uses the data alone, so no prior affects it.

Arms are on the last axis of every array. Leading axes hold independent evaluations.
"""

from typing import NamedTuple, Self

import numpy as np

from beliefdb.stats.numerics.transforms import Reals

# The variance of the mixture, on the scale where one event or value has variance 1. The sequence is tightest
# for a relative change in a rate of about 20%, or a change in a mean of about 0.2 standard deviations.
_MIXTURE_VARIANCE = 0.04
# The normal approximation needs this much information, which two equal arms reach with 10 events each.
MIN_INFORMATION = 5
_MAX_VARIANCE_INFLATION = 4
# This keeps an exponential finite, and is far above what `_MAX_VARIANCE_INFLATION` lets through.
_MAX_LOG_VARIANCE = 100


class SampleSummary(NamedTuple):
    """The estimate of a parameter from an arm's data alone. The fields are floats, or arrays of one shape."""

    estimate: Reals
    # The sampling variance of `estimate`.
    variance: Reals
    # The trials, exposure or values. Only its ratio between arms is used, so its unit has no effect.
    size: Reals
    # The successes, events or nonzero values.
    event_count: Reals
    # The failures of a proportion. For any other parameter it equals `event_count`.
    complement_count: Reals

    @classmethod
    def from_proportion(cls, successes: Reals, trials: Reals) -> Self:
        """Summarize `successes` in `trials`."""
        failures = trials - successes
        return cls(successes / trials, successes / trials * failures / trials**2, trials, successes, failures)

    @classmethod
    def from_rate(cls, events: Reals, exposure: Reals) -> Self:
        """Summarize a Poisson count of `events` in `exposure`."""
        return cls(events / exposure, events / exposure / exposure, exposure, events, events)

    @classmethod
    def from_moments(cls, n: Reals, mean: Reals, variance: Reals) -> Self:
        """Summarize the `mean` of `n` values with `variance`."""
        return cls(mean, variance / n, n, n, n)

    @classmethod
    def from_amounts(
        cls, n: Reals, mean: Reals, variance: Reals, nonzero_count: Reals, log_sd: Reals
    ) -> Self:
        """Summarize the `mean` of `n` values with `variance`, of which `nonzero_count` are positive.

        A sample usually lacks the upper tail of its distribution, so the variance that lognormal amounts with
        `log_sd` would have is used if it is larger, up to a limit, as they may not be lognormal.
        """
        log_variance = np.minimum(log_sd**2, _MAX_LOG_VARIANCE)
        lognormal_variance = mean**2 * (np.exp(log_variance) * n / np.maximum(nonzero_count, 1) - 1)
        variance = np.clip(lognormal_variance, variance, _MAX_VARIANCE_INFLATION * variance)
        return cls(mean, variance / n, n, nonzero_count, nonzero_count)

    @classmethod
    def from_log_moments(cls, n: Reals, log_mean: Reals, log_sd: Reals) -> Self:
        """Summarize exp(`log_mean` + `log_sd`^2 / 2), the mean of `n` lognormal values.

        The variance of the exponent is (sd^2 + skewness * sd^3 + (kurtosis - 1) / 4 * sd^4) / n. The
        statistics hold neither moment, so this takes those of a Pareto variable's logarithm, 2 and 9.
        """
        mean = np.exp(log_mean + log_sd**2 / 2)
        return cls.from_moments(n, mean, (mean * log_sd) ** 2 * (1 + 2 * log_sd + 2 * log_sd**2))

    def select_arm(self, index: Reals) -> SampleSummary:
        """Return the arm at `index`, which has the shape of the leading axes, keeping the last axis."""
        return SampleSummary(*(np.take_along_axis(field, index[..., None], axis=-1) for field in self))


class LeaderTest(NamedTuple):
    """The comparison of the arm that has the best estimate with every other arm."""

    leader_index: Reals
    is_winner: Reals
    # Whether every pair with the leader has `MIN_INFORMATION`.
    has_enough_data: Reals


def evaluate_leader(arms: SampleSummary, maximize: bool, level: float) -> LeaderTest:
    """Test whether one of `arms` is better than each of the others.

    The probability that an arm ever wins while another is at least as good is at most 1 - `level`.
    """
    leader_index = np.argmax(arms.estimate if maximize else -arms.estimate, axis=-1)
    leader = arms.select_arm(leader_index)
    is_leader = np.arange(arms.estimate.shape[-1]) == leader_index[..., None]
    # A false winner must beat one fixed best arm, which is one tail of one sequence for each of the arms.
    error_rate = 2 * (1 - level) / arms.estimate.shape[-1]
    is_separated = abs(leader.estimate - arms.estimate) > _compute_radius(leader, arms, error_rate)
    is_informative = _compute_information(leader, arms) >= MIN_INFORMATION
    return LeaderTest(
        leader_index, (is_separated | is_leader).all(axis=-1), (is_informative | is_leader).all(axis=-1)
    )


def are_arms_equivalent(
    arms: SampleSummary, level: float, difference: float = 0.0, ratio: float = 1.0
) -> Reals:
    """Return whether every arm is shown to be below `ratio` times each other arm plus `difference`.

    A false result needs an error in one fixed pair, so the number of arms needs no correction.
    """
    arm_count = arms.estimate.shape[-1]
    scaled_arms = arms._replace(estimate=arms.estimate * ratio, variance=arms.variance * ratio * ratio)
    is_equivalent = np.ones(arms.estimate.shape[:-1], bool)
    for index in range(arm_count):
        arm = arms.select_arm(np.full(is_equivalent.shape, index))
        radius = _compute_radius(arm, scaled_arms, 1 - level)
        # Values that have not varied yet give no estimate of their variance.
        is_within_margin = (radius > 0) & (arm.estimate - scaled_arms.estimate + radius < difference)
        is_equivalent &= (is_within_margin | (np.arange(arm_count) == index)).all(axis=-1)
    return is_equivalent


def _compute_information(first: SampleSummary, second: SampleSummary) -> Reals:
    """Return 1 / (1 / a + 1 / b), where a and b are the events that equal arms would be expected to have."""
    event_count = np.minimum(
        first.event_count + second.event_count, first.complement_count + second.complement_count
    )
    total_size = first.size + second.size
    return event_count * (first.size / total_size) * (second.size / total_size)


def _compute_radius(first: SampleSummary, second: SampleSummary, error_rate: float) -> Reals:
    """Return the half-width of the confidence sequence of a difference, or infinity with too little data.

    With unequal sizes and skewed data, the unpooled variance is too small if the smaller arm lacks its rare
    values, and the pooled variance is too small if it has too many. The larger of the two is used.
    """
    size_ratio = first.size / second.size
    pooled_variance = first.variance * size_ratio + second.variance / size_ratio
    variance = np.maximum(first.variance + second.variance, pooled_variance)
    information = _compute_information(first, second)
    precision_ratio = _MIXTURE_VARIANCE * np.maximum(information, MIN_INFORMATION)
    squared_z_score = (1 + 1 / precision_ratio) * (np.log1p(precision_ratio) - 2 * np.log(error_rate))
    return np.where(information >= MIN_INFORMATION, np.sqrt(variance * squared_z_score), np.inf)
