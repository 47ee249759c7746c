"""The `normal_known_mean` family: normal values with a known mean, and a prior on their variance.

With the sum of squared deviations S from the mean, the likelihood of the precision 1 / variance is that of an
exponential rate with n / 2 events and the exposure S / 2.
"""

import math
from collections.abc import Collection
from typing import ClassVar

import numpy as np

from beliefdb.errors import Invalid, format_value
from beliefdb.stats.distributions import InverseGamma, RootInverseGamma, ScaledBetaPrime, StudentT
from beliefdb.stats.families.base import MaximumLikelihoodEstimate, PredictionTarget
from beliefdb.stats.families.field_types import Batch, NonNegative, Real, SignedShape
from beliefdb.stats.families.field_validation import check_magnitude, check_shape_magnitude, validate_values
from beliefdb.stats.families.gamma_base import compute_relative_log_evidence
from beliefdb.stats.families.labels import FamilyLabels
from beliefdb.stats.families.scalar_base import ScalarFamily
from beliefdb.stats.numerics import exact_sums, special_functions
from beliefdb.stats.numerics.exact_sums import Statistics
from beliefdb.stats.numerics.fraction import Fraction
from beliefdb.stats.numerics.transforms import LOG, Reals
from beliefdb.validation.json_decoder import StrictStruct


class InverseGammaPrior(StrictStruct, frozen=True):
    """The hyperparameters of an inverse gamma distribution."""

    shape: SignedShape
    scale: NonNegative


class NormalKnownMeanKnown(StrictStruct, frozen=True):
    """The mean of the values."""

    mean: Real


class NormalKnownMeanBatch(Batch, frozen=True):
    """Values."""

    forms = (("values",),)

    values: list[Real] | None = None


class NormalKnownMean(ScalarFamily[InverseGammaPrior, NormalKnownMeanKnown, NormalKnownMeanBatch]):
    """The noise around a known mean. variance ~ InverseGamma(shape, scale), and a value ~ Normal(known.mean,
    variance).
    """

    name = "normal_known_mean"
    labels = FamilyLabels("a spread around a known mean", "the sd", lambda sd: sd * sd, "sd")
    parameters = ("variance", "sd")
    prior_type = InverseGammaPrior
    known_type = NormalKnownMeanKnown
    batch_type = NormalKnownMeanBatch
    presets: ClassVar = {"flat": {"shape": -1, "scale": 0}, "jeffreys": {"shape": 0, "scale": 0}}
    example: ClassVar = {
        "prior": {"shape": 3, "scale": 100},
        "known": {"mean": 130},
        "batch": {"values": [131, 127.5, 138]},
    }
    transform = LOG
    sample_size_definition = "2 * shape: the number of values that the prior is worth"
    sampling_model = "variance"

    def __init__(self, known: object = None) -> None:
        super().__init__(known)
        check_magnitude("known.mean", self.known.mean)

    def validate_prior(self, prior: InverseGammaPrior) -> InverseGammaPrior:
        check_shape_magnitude("prior.shape", prior.shape)
        check_magnitude("prior.scale", prior.scale)
        return prior

    def create_empty_statistics(self) -> Statistics:
        return {"n": 0, "sum_of_squared_deviations": 0}

    def summarize_batch(self, batch: NormalKnownMeanBatch) -> Statistics:
        batch.check_form()
        values, mean = validate_values("values", batch.values or []), Fraction(self.known.mean)
        correction = mean * (len(values) * mean - 2 * exact_sums.sum_exactly(values))
        return {
            "n": len(values),
            "sum_of_squared_deviations": exact_sums.sum_squares_exactly(values) + correction,
        }

    def compute_posterior(self, prior: InverseGammaPrior, totals: Statistics) -> InverseGammaPrior:
        """Return InverseGamma(shape + n / 2, scale + S / 2)."""
        if not totals["n"]:
            return prior
        return InverseGammaPrior(
            exact_sums.add_and_round(prior.shape, Fraction(totals["n"], 2)),
            exact_sums.add_and_round(prior.scale, Fraction(totals["sum_of_squared_deviations"], 2)),
        )

    def get_marginals(self, posterior: InverseGammaPrior) -> tuple[InverseGamma, RootInverseGamma] | None:
        if min(posterior.shape, posterior.scale) <= 0:
            return None
        return self.get_first_marginal(posterior), RootInverseGamma(posterior.shape, posterior.scale)

    def get_first_marginal(self, posterior: InverseGammaPrior) -> InverseGamma:
        return InverseGamma(posterior.shape, posterior.scale)

    def derive_parameters(self, first_parameter: Reals) -> dict[str, Reals]:
        return {"variance": first_parameter, "sd": first_parameter**0.5}

    def to_first_parameter(self, parameter: str, x: Reals) -> Reals:
        return x if parameter == "variance" else x * x

    def compute_mle(
        self, totals: Statistics, parameters: Collection[str]
    ) -> dict[str, MaximumLikelihoodEstimate]:
        half_n, half_deviations = self.to_float_summary(totals)
        if not half_deviations:
            return {}
        variance, relative_error = half_deviations / half_n, 1 / math.sqrt(half_n)
        sd = math.sqrt(variance)
        return {
            "variance": MaximumLikelihoodEstimate(variance, variance * relative_error),
            "sd": MaximumLikelihoodEstimate(sd, sd * relative_error / 2),
        }

    def get_predictive(
        self, prior: InverseGammaPrior, totals: Statistics, target: PredictionTarget
    ) -> StudentT:
        posterior = self.compute_posterior(prior, totals)
        return StudentT(2 * posterior.shape, self.known.mean, math.sqrt(posterior.scale / posterior.shape))

    def to_float_summary(self, statistics: Statistics) -> tuple[float, float]:
        """Return n / 2 and S / 2."""
        return float(statistics["n"]) / 2, float(statistics["sum_of_squared_deviations"]) / 2

    def vectorized_log_evidence_kernel(self, prior: InverseGammaPrior, summary: Reals) -> Reals:
        return special_functions.gamma_log_evidence_kernel(prior.shape, prior.scale, *summary)

    def vectorized_relative_log_evidence(self, prior: InverseGammaPrior, summary: Reals) -> Reals:
        return compute_relative_log_evidence(prior.shape, prior.scale, *summary)

    def vectorized_posterior(self, prior: InverseGammaPrior, summary: Reals) -> InverseGammaPrior:
        half_n, half_deviations = summary
        return InverseGammaPrior(prior.shape + half_n, prior.scale + half_deviations)

    def to_link_moments(self, prior: InverseGammaPrior) -> tuple[Reals, Reals]:
        return np.log(prior.scale / prior.shape), 1 / prior.shape

    def from_link_moments(self, prior: InverseGammaPrior, mean: Reals, variance: Reals) -> InverseGammaPrior:
        return InverseGammaPrior(1 / variance, np.exp(mean) / variance)

    def log_evidence_constant(self, statistics: Statistics, batch: NormalKnownMeanBatch | None) -> float:
        """Return the maximum log-likelihood, n / 2 * (log(n / S) - 1 - log(2 pi))."""
        half_n, half_deviations = self.to_float_summary(statistics)
        return (
            special_functions.gamma_max_log_likelihood(half_n, half_deviations)
            - half_n * special_functions.LOG_TWO_PI
        )

    def get_test_statistic(
        self,
        prior: InverseGammaPrior,
        totals_before: Statistics,
        statistics: Statistics,
        batch: NormalKnownMeanBatch | None,
    ) -> tuple[ScaledBetaPrime, float] | None:
        half_n, half_deviations = self.to_float_summary(statistics)
        if not half_n:
            return None
        posterior = self.compute_posterior(prior, totals_before)
        return ScaledBetaPrime(half_n, posterior.shape, posterior.scale), half_deviations

    def estimate_from_test_statistic(self, predictive: ScaledBetaPrime, statistic: Reals) -> Reals:
        return statistic / predictive.events

    def create_prior(self, mean: float, sample_size: float, *variance_arguments: float) -> InverseGammaPrior:
        """Return the prior whose harmonic mean is `mean`, because a weak prior has no arithmetic mean."""
        return InverseGammaPrior(sample_size / 2, sample_size / 2 * mean)

    def convert_stated_mean(self, mean: float, sample_size: float) -> float:
        if sample_size <= 2:
            raise Invalid(f"sample_size is {format_value(sample_size)}; with mean, expected more than 2")
        return mean * (1 - 2 / sample_size)

    def get_effective_sample_size(self, prior: InverseGammaPrior) -> float:
        return 2 * prior.shape

    def compute_sample_size_from_moments(self, mean: float, sd: float) -> float:
        return 2 * (2 + (mean / sd) ** 2)

    def compute_elir(self, prior: InverseGammaPrior) -> float | None:
        return 2.0 * (prior.shape - 1) if prior.shape >= 1 else None

    def log_fisher_information(self, t: Reals) -> Reals:
        return -math.log(2)
