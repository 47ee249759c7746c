"""Run the filters over one series, or over several at once, and derive the results that both cases share."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import astuple

from beliefdb.stats.dynamic import mixtures
from beliefdb.stats.dynamic.filters import FilterBank, average_filters, index_fields
from beliefdb.stats.dynamic.periods import Period
from beliefdb.stats.families.mixture import MixtureFamily
from beliefdb.stats.families.model import Model
from beliefdb.stats.families.scalar_base import AnyScalarFamily
from beliefdb.stats.numerics import exact_sums
from beliefdb.stats.numerics.exact_sums import FloatArray
from beliefdb.stats.numerics.transforms import Reals

# The log Bayes factor against a constant parameter above which it is rejected.
REJECTION_LOG_BAYES_FACTOR = math.log(20)


class FilterStart(NamedTuple):
    """The components of the level's prior after the first `pooled_count` periods of a series."""

    priors: list[Any]
    pooled_count: int
    # The first period before which the posterior is proper.
    first_index: int


class FilterRun(NamedTuple):
    """The states of a bank of filters, from the first period before which the posterior is proper."""

    bank: FilterBank
    first_index: int
    # Row i is the state before period `first_index` + i, and the last row is the state after all periods.
    levels: Any
    log_evidence: FloatArray

    def compute_log_bayes_factor(self) -> Reals:
        """Return the log Bayes factor of the other filters against the first, which is the constant model."""
        log_ratios = self.log_evidence[..., 1:] - self.log_evidence[..., :1]
        _, log_bayes_factor = average_filters(2 * self.bank.grid.weights[1:], log_ratios)
        return log_bayes_factor


def find_filter_start(
    family: AnyScalarFamily, periods: Sequence[Period], priors: list[Any], conditions_on_first_period: bool
) -> FilterStart | None:
    """Return where the filters start from the mixture of `priors`, or None if the posterior stays improper.

    If the prior does not determine the level, or with `conditions_on_first_period`, the first periods are
    pooled until they do.
    """
    first_prior = priors[0]
    pooled_count = None
    totals = family.create_empty_statistics()
    for index in range(len(periods) + 1):
        if index:
            exact_sums.add_in_place(totals, periods[index - 1].statistics)
        if conditions_on_first_period and not any(totals.values()):
            continue
        posterior = family.compute_posterior(first_prior, totals)
        moments = family.to_link_moments(family.stack_priors([posterior]))
        if pooled_count is None and np.isfinite(moments).all():
            pooled_count = index
            priors = [posterior] if index else priors
        if family.get_marginals(posterior) is not None:
            return None if pooled_count is None else FilterStart(priors, pooled_count, index)
    return None


def run_filters(
    bank: FilterBank, start: FilterStart, summaries: FloatArray, step_counts: FloatArray
) -> FilterRun:
    """Run `bank` from `start`. The parameter of pooled periods differs from the level by the dispersion."""
    _, pooled_count, first_index = start
    if pooled_count:
        bank = bank._replace(
            initial_level=bank.add_variance(bank.initial_level, bank.grid.dispersion_variances)
        )
    levels = bank.filter_levels(summaries[:, pooled_count:], step_counts[pooled_count:])
    levels = index_fields(levels, slice(first_index - pooled_count, None))
    log_evidence = bank.compute_log_evidence(
        levels, summaries[:, first_index:], step_counts[first_index:], is_relative=True
    )
    return FilterRun(bank, first_index, levels, log_evidence)


def create_mixture_model(family: AnyScalarFamily, priors: Any, weights: FloatArray) -> Model:
    """Return the model whose prior is the mixture of the stacked `priors` that are not negligible."""
    weights = mixtures.drop_negligible_weights(weights, mixtures.MAX_DROPPED_FILTER_WEIGHT)
    rows = np.array(astuple(priors)).T[weights > 0].tolist()
    components = [family.prior_type(*row) for row in rows]
    if len(components) == 1:
        return Model(family, components[0])
    mixture_family = MixtureFamily(family)
    return Model(mixture_family, mixture_family.join_components(weights[weights > 0].tolist(), components))
