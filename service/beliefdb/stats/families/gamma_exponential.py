"""The `gamma_exponential` family: right-censored exponential durations with a gamma prior on the rate.

`exponential_base` has the update and the evidence.
"""

from collections.abc import Collection
from typing import ClassVar

import numpy as np

from beliefdb.stats.distributions import Gamma, InverseGamma, ScaledBetaPrime
from beliefdb.stats.families.base import MaximumLikelihoodEstimate, PredictionTarget
from beliefdb.stats.families.exponential_base import ExponentialRateFamily
from beliefdb.stats.families.field_types import Batch, Count, EmptyKnown, NonNegative
from beliefdb.stats.families.field_validation import check_magnitude, check_same_length, validate_values
from beliefdb.stats.families.gamma_base import GammaPrior
from beliefdb.stats.families.labels import FamilyLabels
from beliefdb.stats.numerics import exact_sums, special_functions
from beliefdb.stats.numerics.exact_sums import Statistics
from beliefdb.stats.numerics.fraction import Fraction
from beliefdb.stats.numerics.transforms import Reals


class GammaExponentialBatch(Batch, frozen=True):
    """Durations with optional censoring flags, or the total events and exposure."""

    forms = (("values",), ("values", "censored"), ("events", "exposure"))

    values: list[NonNegative] | None = None
    censored: list[bool] | None = None
    events: Count | None = None
    exposure: NonNegative | None = None


class GammaExponential(ExponentialRateFamily[EmptyKnown, GammaExponentialBatch]):
    """A time until an event. rate ~ Gamma(shape, rate), a duration ~ Exponential(rate), and mean = 1 / rate.

    A censored duration ended before its event was observed. A summary's exposure is the sum of all durations.
    """

    name = "gamma_exponential"
    labels = FamilyLabels("the time until an event", "the mean time", lambda mean_time: 1 / mean_time, "mean")
    parameters = ("rate", "mean")
    known_type = EmptyKnown
    batch_type = GammaExponentialBatch
    example: ClassVar = {
        "prior": {"shape": 3, "rate": 20},
        "batch": {"values": [6, 7, 32], "censored": [False, False, True]},
    }

    def summarize_batch(self, batch: GammaExponentialBatch) -> Statistics:
        batch.check_form()
        if batch.values is None:
            check_magnitude("exposure", batch.exposure, field="exposure")
            return {"events": int(batch.events or 0), "exposure": Fraction(batch.exposure or 0)}
        check_same_length("censored", batch.censored, "values", batch.values)
        return {
            "events": len(batch.values) - sum(batch.censored or []),
            "exposure": exact_sums.sum_exactly(validate_values("values", batch.values)),
        }

    def get_marginals(self, posterior: GammaPrior) -> tuple[Gamma, InverseGamma] | None:
        if not posterior.shape or not posterior.rate:
            return None
        return Gamma(posterior.shape, posterior.rate), InverseGamma(posterior.shape, posterior.rate)

    def derive_parameters(self, first_parameter: Reals) -> dict[str, Reals]:
        with np.errstate(divide="ignore", over="ignore"):
            return {"rate": first_parameter, "mean": np.divide(1, first_parameter)}

    def to_first_parameter(self, parameter: str, x: Reals) -> Reals:
        return x if parameter == "rate" else 1 / x

    def compute_mle(
        self, totals: Statistics, parameters: Collection[str]
    ) -> dict[str, MaximumLikelihoodEstimate]:
        estimates = super().compute_mle(totals, parameters)
        events, exposure = self.to_float_summary(totals)
        if events:
            estimates["mean"] = MaximumLikelihoodEstimate(exposure / events, exposure / events**1.5)
        return estimates

    def get_predictive(
        self, prior: GammaPrior, totals: Statistics, target: PredictionTarget
    ) -> ScaledBetaPrime:
        """Return the distribution of the next duration, which is Lomax(shape, rate)."""
        posterior = self.compute_posterior(prior, totals)
        return ScaledBetaPrime(1.0, posterior.shape, posterior.rate)

    def log_evidence_constant(self, statistics: Statistics, batch: GammaExponentialBatch | None) -> float:
        """Return the maximum log-likelihood, events * (log(events / exposure) - 1)."""
        return special_functions.gamma_max_log_likelihood(*self.to_float_summary(statistics))

    def may_be_censored(self, batch: GammaExponentialBatch | None) -> bool:
        return batch is None or any(batch.censored or [])
