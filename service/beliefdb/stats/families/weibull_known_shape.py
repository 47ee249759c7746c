"""The `weibull_known_shape` family: right-censored Weibull durations, with a gamma prior on the rate.

duration^known.shape is exponential with that rate, so `exponential_base` has the rest.
"""

import math
from collections.abc import Collection
from typing import Annotated, ClassVar

import numpy as np
from msgspec import Meta

from beliefdb.limits import MAX_MAGNITUDE, MIN_MAGNITUDE
from beliefdb.stats.distributions import Continuous, Gamma, GeneralizedGamma
from beliefdb.stats.distributions.lomax_transforms import Burr
from beliefdb.stats.families.base import MaximumLikelihoodEstimate, PredictionTarget
from beliefdb.stats.families.exponential_base import ExponentialRateFamily
from beliefdb.stats.families.field_types import Batch, NonNegative
from beliefdb.stats.families.field_validation import check_same_length, reject_first_value
from beliefdb.stats.families.gamma_base import GammaPrior
from beliefdb.stats.families.labels import FamilyLabels
from beliefdb.stats.numerics import exact_sums, special_functions
from beliefdb.stats.numerics.exact_sums import Statistics
from beliefdb.stats.numerics.transforms import Reals
from beliefdb.validation.json_decoder import StrictStruct

# The product rate * x^known.shape for each parameter x that is a duration.
_CUMULATIVE_HAZARDS = {"scale": 1.0, "median": math.log(2)}


class WeibullKnown(StrictStruct, frozen=True):
    """The shape of the Weibull distribution. The hazard grows with time if it is above 1."""

    shape: Annotated[float, Meta(ge=0.01, le=1000, description="a number from 0.01 to 1000")]


class WeibullBatch(Batch, frozen=True):
    """Durations with optional censoring flags."""

    forms = (("values",), ("values", "censored"))

    values: list[NonNegative] | None = None
    censored: list[bool] | None = None


class WeibullKnownShape(ExponentialRateFamily[WeibullKnown, WeibullBatch]):
    """A time until an event whose hazard changes with age. rate ~ Gamma(shape, rate), and a duration exceeds
    t with probability exp(-rate * t^known.shape). scale = rate^(-1 / known.shape).

    A censored duration ended before its event was observed.
    """

    name = "weibull_known_shape"
    labels = FamilyLabels("the time until an event, with ageing", "the rate", headline_parameter="median")
    parameters = ("rate", *_CUMULATIVE_HAZARDS)
    known_type = WeibullKnown
    batch_type = WeibullBatch
    example: ClassVar = {
        "prior": {"shape": 3, "rate": 150},
        "known": {"shape": 1.5},
        "batch": {"values": [6, 7, 32], "censored": [False, False, True]},
    }
    tolerance = 1e-12

    def summarize_batch(self, batch: WeibullBatch) -> Statistics:
        batch.check_form()
        values = np.array(batch.values, float)
        check_same_length("censored", batch.censored, "values", values)
        with np.errstate(over="ignore"):
            powers = values**self.known.shape
        is_out_of_range = (powers > MAX_MAGNITUDE) | ((powers < MIN_MAGNITUDE) & (values > 0))
        reject_first_value(
            values, is_out_of_range, "0, or a unit in which value^known.shape is from 1e-100 to 1e100"
        )
        return {"events": len(values) - sum(batch.censored or []), "exposure": exact_sums.sum_exactly(powers)}

    def get_marginals(self, posterior: GammaPrior) -> tuple[Continuous, ...] | None:
        shape, rate = posterior.shape, posterior.rate
        if not shape or not rate:
            return None
        durations = [
            GeneralizedGamma(shape, rate * hazard, -self.known.shape)
            for hazard in _CUMULATIVE_HAZARDS.values()
        ]
        return Gamma(shape, rate), *durations

    @np.errstate(divide="ignore", over="ignore")
    def derive_parameters(self, first_parameter: Reals) -> dict[str, Reals]:
        return {"rate": first_parameter} | {
            name: np.divide(hazard, first_parameter) ** (1 / self.known.shape)
            for name, hazard in _CUMULATIVE_HAZARDS.items()
        }

    def to_first_parameter(self, parameter: str, x: Reals) -> Reals:
        if parameter == "rate":
            return x
        with np.errstate(divide="ignore", over="ignore"):
            return _CUMULATIVE_HAZARDS[parameter] * np.power(x, -self.known.shape)

    def compute_mle(
        self, totals: Statistics, parameters: Collection[str]
    ) -> dict[str, MaximumLikelihoodEstimate]:
        estimates = super().compute_mle(totals, parameters)
        if not estimates or not totals["events"]:
            return estimates
        values = self.derive_parameters(estimates["rate"].value)
        relative_error = 1 / math.sqrt(totals["events"]) / self.known.shape  # delta method
        for name in _CUMULATIVE_HAZARDS:
            value = float(values[name])
            if math.isfinite(value * relative_error):
                estimates[name] = MaximumLikelihoodEstimate(value, value * relative_error)
        return estimates

    def get_predictive(self, prior: GammaPrior, totals: Statistics, target: PredictionTarget) -> Burr:
        posterior = self.compute_posterior(prior, totals)
        return Burr(posterior.shape, posterior.rate, self.known.shape)

    def log_evidence_constant(self, statistics: Statistics, batch: WeibullBatch | None) -> float | None:
        """Return the constant for the powers plus the log Jacobian of each uncensored duration.

        The result is None for an event at time 0, where the density is 0 or infinite unless the shape is 1.
        """
        constant = special_functions.gamma_max_log_likelihood(*self.to_float_summary(statistics))
        shape = self.known.shape
        if shape == 1 or not statistics["events"]:
            return constant
        if batch is None:
            return None
        durations = np.array(batch.values, float)
        if batch.censored:
            durations = durations[np.logical_not(batch.censored)]
        if not durations.all():
            return None
        return constant + len(durations) * math.log(shape) + (shape - 1) * float(np.log(durations).sum())

    def may_be_censored(self, batch: WeibullBatch | None) -> bool:
        return batch is None or any(batch.censored or [])
