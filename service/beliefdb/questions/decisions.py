"""Decide whether an experiment has a winner, has equivalent arms, or must continue."""

import math
from collections.abc import Sequence

import numpy as np

from beliefdb.errors import format_value
from beliefdb.ledger.read.views import BeliefSnapshot
from beliefdb.questions.schemas import Margins
from beliefdb.schemas.responses import Decision
from beliefdb.stats.analysis.sample_summaries import is_spread_parameter
from beliefdb.stats.analysis.sequential_test import SampleSummary, are_arms_equivalent, evaluate_leader


def find_decision_obstacle(
    snapshots: Sequence[BeliefSnapshot], parameter: str, is_default_parameter: bool
) -> str | None:
    """Return the reason why no amount of data gives a valid decision about `parameter`, if there is one."""
    for view_parameter in ("half_life", "last"):
        if view_parameter in (snapshots[0].applied_view or ()):
            return (
                f"a view with {view_parameter} discards old data, so repeated reading would find a winner "
                "by chance; use since with the start of the experiment"
            )
    families = [snapshot.head.model.family for snapshot in snapshots]
    if any(is_spread_parameter(family, parameter) for family in families):
        return f"the sampling error of {parameter} depends on the kurtosis, which the totals do not hold"
    if is_default_parameter and families[0].name == "dirichlet_multinomial":
        return "the default category can depend on the data; choose one with parameter"
    return None


def decide_experiment(
    summaries_by_name: dict[str, SampleSummary | None], maximize: bool, level: float, margins: Margins
) -> Decision:
    """Return the decision for the arms in `summaries_by_name`. None is an arm without an estimate."""
    summaries = []
    for name, summary in summaries_by_name.items():
        if summary is None:
            return create_pending_decision(f"{format_value(name)} has no estimate from data yet")
        summaries.append(summary)
    arms = SampleSummary(*np.array(summaries, float).T)
    if _are_within_margins(arms, level, margins):
        return Decision(status="equivalent", winner=None, reason="every difference is within the margin")
    names = list(summaries_by_name)
    leader_index, is_winner, has_enough_data = evaluate_leader(arms, maximize, level)
    if is_winner:
        winner = names[leader_index]
        return Decision(status="winner", winner=winner, reason="it is better than every other arm")
    if not has_enough_data:
        return create_pending_decision("there are too few events or values to decide")
    if len(names) == 2:
        return create_pending_decision("the lead is within what chance can explain")
    # The leader can be far ahead of the control, so the reason must not suggest otherwise.
    return create_pending_decision(
        f"the lead of {format_value(names[leader_index])} over at least one other arm "
        "is within what chance can explain"
    )


def convert_to_log_margins(margins: Margins) -> Margins:
    """Return the margin of a difference of logarithms that is as strict as both of `margins`."""
    if margins.ratio is None:
        return margins
    log_ratio = abs(math.log(margins.ratio)) if margins.ratio > 0 else 0.0
    return Margins(log_ratio if margins.difference is None else min(log_ratio, abs(margins.difference)))


def create_pending_decision(reason: str, needs_more_data: bool = True) -> Decision:
    """Return the decision to continue, for `reason`."""
    return Decision(status="continue", winner=None, reason=reason, needs_more_data=needs_more_data)


def _are_within_margins(arms: SampleSummary, level: float, margins: Margins) -> bool:
    """Return whether there is a margin, and `arms` are within each one in both directions."""
    results = []
    if margins.difference is not None:
        results.append(are_arms_equivalent(arms, level, difference=abs(margins.difference)))
    if margins.ratio is not None:
        results.append(
            margins.ratio > 0
            and are_arms_equivalent(arms, level, ratio=math.exp(abs(math.log(margins.ratio))))
        )
    return bool(results) and all(results)
