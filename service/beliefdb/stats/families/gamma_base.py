"""The base class of families with a gamma prior on a rate."""

import math
from collections.abc import Collection
from typing import ClassVar

import numpy as np
from scipy.special import gammaln

from beliefdb.stats.distributions import Continuous, Gamma
from beliefdb.stats.families.base import MaximumLikelihoodEstimate
from beliefdb.stats.families.field_types import Batch, NonNegative, Shape
from beliefdb.stats.families.field_validation import check_magnitude, check_shape_magnitude
from beliefdb.stats.families.scalar_base import MAX_DIRECT_GAMMALN_ARGUMENT, ScalarFamily
from beliefdb.stats.numerics import exact_sums, special_functions
from beliefdb.stats.numerics.exact_sums import Statistics
from beliefdb.stats.numerics.transforms import LOG, Reals
from beliefdb.validation.json_decoder import StrictStruct


class GammaPrior(StrictStruct, frozen=True):
    """The hyperparameters of a gamma distribution."""

    shape: Shape
    rate: NonNegative


class GammaRateFamily[Known: StrictStruct, Data: Batch](ScalarFamily[GammaPrior, Known, Data]):
    """A rate r with a gamma prior and a likelihood proportional to r^events * exp(-r * exposure)."""

    prior_type = GammaPrior
    transform = LOG
    # The names of the events and of the exposure in the statistics.
    statistic_names: ClassVar[tuple[str, str]] = ("events", "exposure")

    def validate_prior(self, prior: GammaPrior) -> GammaPrior:
        check_shape_magnitude("prior.shape", prior.shape)
        check_magnitude("prior.rate", prior.rate)
        return prior

    def create_empty_statistics(self) -> Statistics:
        return dict.fromkeys(self.statistic_names, 0)

    def count_observations(self, totals: Statistics) -> exact_sums.ExactNumber:
        events: exact_sums.ExactNumber = totals[self.statistic_names[0]]
        return events

    def compute_posterior(self, prior: GammaPrior, totals: Statistics) -> GammaPrior:
        """Return Gamma(shape + events, rate + exposure)."""
        events_name, exposure_name = self.statistic_names
        return GammaPrior(
            exact_sums.add_and_round(prior.shape, totals[events_name]),
            exact_sums.add_and_round(prior.rate, totals[exposure_name]),
        )

    def get_marginals(self, posterior: GammaPrior) -> tuple[Continuous, ...] | None:
        if not posterior.shape or not posterior.rate:
            return None
        return (Gamma(posterior.shape, posterior.rate),)

    def get_first_marginal(self, posterior: GammaPrior) -> Gamma:
        return Gamma(posterior.shape, posterior.rate)

    def compute_mle(
        self, totals: Statistics, parameters: Collection[str]
    ) -> dict[str, MaximumLikelihoodEstimate]:
        events, exposure = self.to_float_summary(totals)
        if not exposure:
            return {}
        return {
            self.parameters[0]: MaximumLikelihoodEstimate(events / exposure, math.sqrt(events) / exposure)
        }

    def create_vague_prior(self, mean: float, *variance_arguments: float) -> GammaPrior:
        return GammaPrior(1.0, 1 / mean)

    def to_float_summary(self, statistics: Statistics) -> tuple[float, float]:
        """Return the events and the exposure."""
        events_name, exposure_name = self.statistic_names
        return float(statistics[events_name]), float(statistics[exposure_name])

    def vectorized_log_evidence_kernel(self, prior: GammaPrior, summary: Reals) -> Reals:
        """Return the log of the prior mean of r^events * exp(-r * exposure), minus the log of its maximum.

        The mean is Gamma(shape + events) / Gamma(shape) * rate^shape / (rate + exposure)^(shape + events).
        """
        events, exposure = summary
        return special_functions.gamma_log_evidence_kernel(prior.shape, prior.rate, events, exposure)

    def vectorized_relative_log_evidence(self, prior: GammaPrior, summary: Reals) -> Reals:
        return compute_relative_log_evidence(prior.shape, prior.rate, *summary)

    def vectorized_posterior(self, prior: GammaPrior, summary: Reals) -> GammaPrior:
        events, exposure = summary
        return GammaPrior(prior.shape + events, prior.rate + exposure)

    def to_link_moments(self, prior: GammaPrior) -> tuple[Reals, Reals]:
        return np.log(prior.shape / prior.rate), 1 / prior.shape

    def from_link_moments(self, prior: GammaPrior, mean: Reals, variance: Reals) -> GammaPrior:
        return GammaPrior(1 / variance, np.exp(-mean) / variance)


def compute_relative_log_evidence(shape: Reals, rate: Reals, events: Reals, exposure: Reals) -> Reals:
    """Return `compute_direct_log_evidence` where it is accurate, and otherwise the slower evidence kernel."""
    if np.max(shape + events) < MAX_DIRECT_GAMMALN_ARGUMENT:
        return compute_direct_log_evidence(shape, rate, events, exposure)
    return special_functions.gamma_log_evidence_kernel(shape, rate, events, exposure)


def compute_direct_log_evidence(shape: Reals, rate: Reals, events: Reals, exposure: Reals) -> Reals:
    """Return log E[r^events e^(-r exposure)] for r ~ Gamma(`shape`, `rate`), by a difference of `gammaln`."""
    log_rising_factorial = gammaln(shape + events) - gammaln(shape)
    return log_rising_factorial - shape * np.log1p(exposure / rate) - events * np.log(rate + exposure)
