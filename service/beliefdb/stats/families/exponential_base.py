"""The base class of families whose values, after a transformation, are exponential with an unknown rate.

`gamma_base` has the update and the evidence kernel. The events are the uncensored values, and the exposure is
the sum of all transformed values.
"""

from abc import abstractmethod
from typing import Any, ClassVar

from beliefdb.stats.distributions import Distribution, ScaledBetaPrime
from beliefdb.stats.distributions.discrete import NegativeBinomial
from beliefdb.stats.families.field_types import Batch
from beliefdb.stats.families.gamma_base import GammaPrior, GammaRateFamily
from beliefdb.stats.numerics.exact_sums import Statistics
from beliefdb.stats.numerics.transforms import Reals
from beliefdb.validation.json_decoder import StrictStruct


class ExponentialRateFamily[Known: StrictStruct, Data: Batch](GammaRateFamily[Known, Data]):
    """A rate with a gamma prior, for data in which the events are fixed and the exposure is random."""

    presets: ClassVar = {"flat": {"shape": 1, "rate": 0}, "jeffreys": {"shape": 0, "rate": 0}}
    sample_size_definition = "shape: the number of events that the prior is worth"
    sampling_model = "exponential"

    @abstractmethod
    def may_be_censored(self, batch: Data | None) -> bool:
        """Return whether `batch`, which is None if it was redacted, may have a censored value."""

    def get_test_statistic(
        self, prior: GammaPrior, totals_before: Statistics, statistics: Statistics, batch: Data | None
    ) -> tuple[Distribution, float] | None:
        events, exposure = self.to_float_summary(statistics)
        posterior = self.compute_posterior(prior, totals_before)
        if not events:
            if not exposure:
                return None
            # Every value is censored, so the exposure is fixed and the statistic is the event count.
            return NegativeBinomial(exposure, posterior.shape, posterior.rate), 0
        # With partial censoring, the distribution of the total depends on the unknown censoring mechanism.
        if self.may_be_censored(batch):
            return None
        return ScaledBetaPrime(events, posterior.shape, posterior.rate), exposure

    def estimate_from_test_statistic(self, predictive: Any, statistic: Reals) -> Reals:
        if isinstance(predictive, NegativeBinomial):
            return statistic / predictive.exposure
        return predictive.events / statistic

    def create_prior(self, mean: float, sample_size: float, *variance_arguments: float) -> GammaPrior:
        return GammaPrior(sample_size, sample_size / mean)

    def get_effective_sample_size(self, prior: GammaPrior) -> float:
        return prior.shape

    def compute_sample_size_from_moments(self, mean: float, sd: float) -> float:
        return (mean / sd) ** 2

    def compute_elir(self, prior: GammaPrior) -> float | None:
        return float(prior.shape - 1) if prior.shape >= 1 else None

    def log_fisher_information(self, t: Reals) -> Reals:
        return 0.0
