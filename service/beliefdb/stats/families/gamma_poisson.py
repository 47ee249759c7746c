"""The `gamma_poisson` family: Poisson counts with a gamma prior on the rate.

`gamma_base` has the update and the evidence kernel.
"""

import math
from typing import ClassVar

import numpy as np

from beliefdb.errors import Invalid, format_value
from beliefdb.stats.distributions.discrete import NegativeBinomial
from beliefdb.stats.families.base import PredictionTarget
from beliefdb.stats.families.field_types import Batch, Count, EmptyKnown, NonNegative
from beliefdb.stats.families.field_validation import check_magnitude, check_same_length, validate_values
from beliefdb.stats.families.gamma_base import GammaPrior, GammaRateFamily
from beliefdb.stats.families.labels import FamilyLabels
from beliefdb.stats.numerics import exact_sums, special_functions
from beliefdb.stats.numerics.exact_sums import Statistics
from beliefdb.stats.numerics.fraction import Fraction
from beliefdb.stats.numerics.transforms import Reals


class GammaPoissonBatch(Batch, frozen=True):
    """Counts with optional exposures (1 each by default), or the total events and exposure."""

    forms = (("events", "exposure"), ("values",), ("values", "exposures"))

    values: list[Count] | None = None
    exposures: list[NonNegative] | None = None
    events: Count | None = None
    exposure: NonNegative | None = None


class GammaPoisson(GammaRateFamily[EmptyKnown, GammaPoissonBatch]):
    """A rate of events. rate ~ Gamma(shape, rate), and a count ~ Poisson(rate * exposure)."""

    name = "gamma_poisson"
    labels = FamilyLabels("a rate: events in an exposure", "the rate", default_prediction=("exposure", 1))
    parameters = ("rate",)
    known_type = EmptyKnown
    batch_type = GammaPoissonBatch
    presets: ClassVar = {"flat": {"shape": 1, "rate": 0}, "jeffreys": {"shape": 0.5, "rate": 0}}
    example: ClassVar = {
        "prior": {"shape": 3, "rate": 5},
        "batch": {"events": 3, "exposure": 2},
    }
    prediction_fields = ("exposure",)
    prediction_name = "events"
    sample_size_definition = "rate: the exposure that the prior is worth"
    sampling_model = "poisson"

    def summarize_batch(self, batch: GammaPoissonBatch) -> Statistics:
        batch.check_form()
        if batch.values is not None:
            return {
                "events": int(exact_sums.sum_exactly(batch.values)),
                "exposure": _sum_exposures(batch.values, batch.exposures),
            }
        check_magnitude("exposure", batch.exposure, field="exposure")
        if batch.events and not batch.exposure:
            message = _format_zero_exposure_message("events", batch.events)
            raise Invalid(message, field="events", related_field="exposure")
        return {"events": int(batch.events or 0), "exposure": Fraction(batch.exposure or 0)}

    def get_predictive(
        self, prior: GammaPrior, totals: Statistics, target: PredictionTarget
    ) -> NegativeBinomial:
        posterior = self.compute_posterior(prior, totals)
        return NegativeBinomial(target.exposure or 1.0, posterior.shape, posterior.rate)

    def log_evidence_constant(self, statistics: Statistics, batch: GammaPoissonBatch | None) -> float | None:
        """Return the Poisson log-likelihood of the batch's counts at the rate events / exposure."""
        if batch is None:
            return None
        events, exposure = self.to_float_summary(statistics)
        if batch.values is None or not events:
            return float(special_functions.poisson_max_logpmf(events))
        counts = np.array(batch.values)
        expected_counts = events / exposure * np.array(batch.exposures or 1.0)
        return math.fsum(
            special_functions.poisson_max_logpmf(counts)
            - special_functions.poisson_half_deviance(counts, expected_counts)
        )

    def get_test_statistic(
        self,
        prior: GammaPrior,
        totals_before: Statistics,
        statistics: Statistics,
        batch: GammaPoissonBatch | None,
    ) -> tuple[NegativeBinomial, float] | None:
        events, exposure = self.to_float_summary(statistics)
        if not exposure:
            return None
        return self.get_predictive(prior, totals_before, PredictionTarget(exposure=exposure)), events

    def estimate_from_test_statistic(self, predictive: NegativeBinomial, statistic: Reals) -> Reals:
        return statistic / predictive.exposure

    def create_prior(self, mean: float, sample_size: float, *variance_arguments: float) -> GammaPrior:
        return GammaPrior(mean * sample_size, sample_size)

    def get_effective_sample_size(self, prior: GammaPrior) -> float:
        return prior.rate

    def compute_sample_size_from_moments(self, mean: float, sd: float) -> float:
        return mean / sd / sd

    def compute_elir(self, prior: GammaPrior) -> float | None:
        if prior.shape <= 1:
            return 0.0 if prior.shape == 1 else None
        return float(prior.rate)

    def log_fisher_information(self, t: Reals) -> Reals:
        return t


def _sum_exposures(counts: list[float], exposures: list[float] | None) -> exact_sums.ExactNumber:
    """Validate and sum the `exposures` of `counts`, which default to 1 each."""
    if exposures is None:
        return len(counts)
    check_same_length("exposures", exposures, "values", counts)
    if not all(exposures):
        for index, (count, exposure) in enumerate(zip(counts, exposures, strict=True)):
            if count and not exposure:
                message = _format_zero_exposure_message(f"values[{index}]", count)
                raise Invalid(message, field="values", related_field="exposures", row_index=index)
    return exact_sums.sum_exactly(validate_values("exposures", exposures))


def _format_zero_exposure_message(path: str, count: float) -> str:
    """Return the error message for a positive `count` whose exposure is 0."""
    return f"{path} is {format_value(count)} with an exposure of 0; expected no events without exposure"
