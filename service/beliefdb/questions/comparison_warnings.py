"""Detect the cases in which the figures of a comparison could mislead, and describe each in a sentence."""

import math
from operator import itemgetter

from beliefdb.errors import format_value
from beliefdb.questions.arms import Arm, are_all_lognormal
from beliefdb.stats.analysis.sequential_test import SampleSummary

# A posterior median conflicts with the data if it is this many standard errors from their estimate.
_CONFLICT_Z_SCORE = 3
# With fewer events, the standard error is too uncertain to show a conflict.
_MIN_CONFLICT_EVENT_COUNT = 10


def describe_improper_arm(arms: list[Arm]) -> str | None:
    """Return a sentence if one of `arms` has data and an improper posterior."""
    arm = next((arm for arm in arms if arm.is_improper_with_data), None)
    if arm is None:
        return None
    return (
        f"The posterior of {format_value(arm.name)} is improper, so no arm has a probability of being best. "
        "That needs more varied data or a proper prior, but the decision does not."
    )


def describe_data_conflict(arms: list[Arm], summaries: dict[str, SampleSummary | None]) -> str | None:
    """Return a sentence if the posterior of one of `arms` is far from the estimate in its summary."""
    for arm in arms:
        summary = summaries[arm.name]
        if arm.marginal is None or summary is None or not summary.variance:
            continue
        if min(summary.event_count, summary.complement_count) < _MIN_CONFLICT_EVENT_COUNT:
            continue
        radius = _CONFLICT_Z_SCORE * math.sqrt(summary.variance)
        median = arm.marginal.quantile(0.5)
        if abs(median - summary.estimate) > radius:
            return (
                f"The posterior of {format_value(arm.name)} is centered on {median:.3g}, but its data alone "
                f"gives {summary.estimate:.3g}, so its prior or its family does not fit the data. "
                "The probabilities and the intervals rely on both, but the decision uses the data alone."
            )
    return None


def describe_leader_disagreement(arms: list[Arm], parameter: str, maximize: bool) -> str | None:
    """Return a sentence if the lognormal `arms` have one leader by the mean and another by the median."""
    if parameter == "log_sd" or not are_all_lognormal(arms):
        return None
    leaders = []
    for statistic in ("mean", "median"):
        estimates = {arm.name: summary.estimate for arm in arms if (summary := arm.summarize_data(statistic))}
        if not estimates:
            return None
        leaders.append((max if maximize else min)(estimates.items(), key=itemgetter(1)))
    (mean_leader, mean), (median_leader, median) = leaders
    if mean_leader == median_leader:
        return None
    extreme = "highest" if maximize else "lowest"
    return (
        f"The mean and the median disagree: {format_value(mean_leader)} has the {extreme} mean, {mean:.3g}, "
        f"and {format_value(median_leader)} has the {extreme} median, {median:.3g}. "
        "A total, such as revenue, follows the mean."
    )
