"""Select the parameter that a comparison is about, and each belief's marginal and data for it."""

import math
from contextlib import suppress
from typing import NamedTuple

from beliefdb.ledger.read.views import BeliefSnapshot
from beliefdb.questions.marginals import check_posterior_is_proper, get_marginals
from beliefdb.stats.analysis.sample_summaries import summarize_sample
from beliefdb.stats.analysis.sequential_test import SampleSummary
from beliefdb.stats.distributions import Continuous
from beliefdb.stats.families.mixable_base import MixableFamily


class Arm(NamedTuple):
    """A compared belief. `marginal` is None if its posterior is improper."""

    snapshot: BeliefSnapshot
    marginal: Continuous | None

    @property
    def name(self) -> str:
        """The name of the belief."""
        return self.snapshot.head.name

    @property
    def is_improper_with_data(self) -> bool:
        """Whether the belief has data, but too little or too uniform to make its posterior proper."""
        return self.marginal is None and self.snapshot.has_data

    def summarize_data(self, parameter: str) -> SampleSummary | None:
        """Return the estimate of `parameter` from the data alone, or None unless it exists and is finite."""
        head = self.snapshot.head
        if self.snapshot.has_data:
            with suppress(ArithmeticError):
                summary = summarize_sample(head.model.family, head.totals, parameter)
                if summary and all(map(math.isfinite, summary)):
                    return summary
        return None


def load_arms(snapshots: list[BeliefSnapshot], parameter: str | None) -> tuple[str, list[Arm]]:
    """Return the name of the compared parameter, and an arm for each of `snapshots`.

    An improper posterior is an error, unless its belief has data of a scalar family, which is enough for a
    decision, or it has no data and two proper ones remain.
    """
    parameter, marginals = get_marginals(snapshots, parameter)
    arms = list(map(Arm, snapshots, marginals, strict=True))
    has_proper_pair = len(get_marginals_by_name(arms)) >= 2
    for snapshot, marginal in arms:
        is_scalar = isinstance(snapshot.head.model.family.get_base_family(), MixableFamily)
        if marginal is None and not (is_scalar if snapshot.has_data else has_proper_pair):
            check_posterior_is_proper(snapshot)
    return parameter, arms


def get_marginals_by_name(arms: list[Arm], requires_data: bool = False) -> dict[str, Continuous]:
    """Return the marginals that `arms` have. If `requires_data`, omit the arms without data."""
    return {
        arm.name: arm.marginal
        for arm in arms
        if arm.marginal is not None and (arm.snapshot.has_data or not requires_data)
    }


def are_all_lognormal(arms: list[Arm]) -> bool:
    """Return whether every one of `arms` is of the family `lognormal`."""
    return all(arm.snapshot.head.model.family.name == "lognormal" for arm in arms)


def is_log_of_median(arms: list[Arm], parameter: str) -> bool:
    """Return whether `parameter` is the logarithm of the parameter `median` of each of `arms`."""
    return parameter == "log_mean" and are_all_lognormal(arms)
