"""The `normal_known_sd` family: normal values with a known sd, and a normal prior on their mean."""

import math
from collections.abc import Collection
from typing import ClassVar, cast

import numpy as np

from beliefdb.stats.distributions import Normal
from beliefdb.stats.families.base import MaximumLikelihoodEstimate, PredictionTarget
from beliefdb.stats.families.field_types import Batch, Count, Positive, Real
from beliefdb.stats.families.field_validation import check_magnitude, validate_values
from beliefdb.stats.families.labels import FamilyLabels
from beliefdb.stats.families.scalar_base import ScalarFamily
from beliefdb.stats.numerics import exact_sums
from beliefdb.stats.numerics.exact_sums import Statistics
from beliefdb.stats.numerics.fraction import Fraction
from beliefdb.stats.numerics.special_functions import LOG_TWO_PI
from beliefdb.stats.numerics.transforms import IDENTITY, Reals, get_math_namespace
from beliefdb.validation.json_decoder import StrictStruct

# A z-score is clipped to this, so that its square does not overflow.
_MAX_Z_SCORE = 1e150


class NormalPrior(StrictStruct, frozen=True):
    """The hyperparameters of a normal distribution. An sd of null makes it flat."""

    mean: Real
    sd: Positive | None


class NormalKnownSdKnown(StrictStruct, frozen=True):
    """The standard deviation of a single value."""

    sd: Positive


class NormalKnownSdBatch(Batch, frozen=True):
    """Values, or their count and mean."""

    forms = (("values",), ("n", "mean"))

    values: list[Real] | None = None
    n: Count | None = None
    mean: Real | None = None


class NormalKnownSd(ScalarFamily[NormalPrior, NormalKnownSdKnown, NormalKnownSdBatch]):
    """A mean, measured with known noise. mean ~ Normal(mean, sd), and a value ~ Normal(mean, known.sd).

    A prior whose sd is null is flat.
    """

    name = "normal_known_sd"
    labels = FamilyLabels("a mean, with known noise", "the mean")
    parameters = ("mean",)
    prior_type = NormalPrior
    known_type = NormalKnownSdKnown
    batch_type = NormalKnownSdBatch
    presets: ClassVar = {"flat": {"mean": 0, "sd": None}, "jeffreys": {"mean": 0, "sd": None}}
    example: ClassVar = {
        "prior": {"mean": 120, "sd": 15},
        "known": {"sd": 8},
        "batch": {"values": [131, 127.5, 138]},
    }
    transform = IDENTITY
    sampling_model = "normal"
    sample_size_definition = "(known.sd / sd)^2: the number of values that the prior is worth"

    def validate_prior(self, prior: NormalPrior) -> NormalPrior:
        check_magnitude("prior.mean", prior.mean)
        return prior

    def create_empty_statistics(self) -> Statistics:
        return {"n": 0, "sum": 0}

    def summarize_batch(self, batch: NormalKnownSdBatch) -> Statistics:
        batch.check_form()
        if batch.values is not None:
            values = validate_values("values", batch.values)
            return {"n": len(values), "sum": exact_sums.sum_exactly(values)}
        check_magnitude("mean", batch.mean, field="mean")
        n = int(batch.n or 0)
        return {"n": n, "sum": n * Fraction(batch.mean or 0)}

    def compute_posterior(self, prior: NormalPrior, totals: Statistics) -> NormalPrior:
        """Return Normal((n0 * mean + sum) / (n0 + n), known.sd / sqrt(n0 + n)).

        n0 = (known.sd / sd)^2 is the prior's effective sample size.
        """
        if not totals["n"]:
            return prior
        noise_variance = Fraction(self.known.sd) ** 2
        prior_n = 0 if prior.sd is None else noise_variance / Fraction(prior.sd) ** 2
        posterior_n = prior_n + totals["n"]
        mean = (prior_n * Fraction(prior.mean) + totals["sum"]) / posterior_n
        return NormalPrior(float(mean), exact_sums.sqrt_and_round(noise_variance / posterior_n))

    def get_marginals(self, posterior: NormalPrior) -> tuple[Normal] | None:
        if posterior.sd is None:
            return None
        return (Normal(posterior.mean, posterior.sd),)

    def get_first_marginal(self, posterior: NormalPrior) -> Normal:
        return Normal(posterior.mean, cast(float, posterior.sd))

    def compute_mle(
        self, totals: Statistics, parameters: Collection[str]
    ) -> dict[str, MaximumLikelihoodEstimate]:
        n, mean = self.to_float_summary(totals)
        if not n:
            return {}
        return {"mean": MaximumLikelihoodEstimate(mean, self.known.sd / math.sqrt(n))}

    def get_predictive(self, prior: NormalPrior, totals: Statistics, target: PredictionTarget) -> Normal:
        return self._predict_sample_mean(prior, totals, 1)

    def to_float_summary(self, statistics: Statistics) -> tuple[float, float]:
        """Return n and the sample mean."""
        return float(statistics["n"]), float(statistics["sum"] / (statistics["n"] or 1))

    def vectorized_log_evidence_kernel(self, prior: NormalPrior, summary: Reals) -> Reals:
        """Return the log density of the sample mean under Normal(mean, sqrt(sd^2 + known.sd^2 / n)).

        For a summary batch this is the whole log evidence.
        """
        n, sample_mean = summary
        standard_error = self.known.sd / np.sqrt(np.where(n > 0, n, 1))
        predictive_sd = np.hypot(np.asarray(prior.sd), standard_error)
        z = np.minimum(abs(sample_mean - prior.mean) / predictive_sd, _MAX_Z_SCORE)
        return np.where(n > 0, -np.log(predictive_sd) - (LOG_TWO_PI + z * z) / 2, 0.0)

    def vectorized_posterior(self, prior: NormalPrior, summary: Reals) -> NormalPrior:
        n, sample_mean = summary
        prior_n = (self.known.sd / np.asarray(prior.sd)) ** 2
        posterior_n = prior_n + n
        mean = prior_n / posterior_n * prior.mean + n / posterior_n * sample_mean
        return NormalPrior(mean, self.known.sd / np.sqrt(posterior_n))

    def to_link_moments(self, prior: NormalPrior) -> tuple[Reals, Reals]:
        return prior.mean, np.clip(np.asarray(prior.sd) / self.known.sd, 1 / _MAX_Z_SCORE, _MAX_Z_SCORE) ** 2

    def get_link_variance_unit(self, prior: NormalPrior) -> Reals:
        return self.known.sd**2

    def from_link_moments(self, prior: NormalPrior, mean: Reals, variance: Reals) -> NormalPrior:
        return NormalPrior(mean, self.known.sd * np.sqrt(variance))

    def log_evidence_constant(self, statistics: Statistics, batch: NormalKnownSdBatch | None) -> float | None:
        """Return the log density of the raw values given their mean, or 0 for a summary.

        It is -((n - 1) * log(2 pi known.sd^2) + log(n) + S / known.sd^2) / 2, where S is the sum of squared
        deviations from the sample mean.
        """
        n: int = statistics["n"]
        if n < 2:
            return 0.0
        if batch is None:
            return None
        if batch.values is None:
            return 0.0
        squared_deviations = exact_sums.sum_squares_exactly(batch.values) - statistics["sum"] ** 2 / n
        chi_squared = float(squared_deviations) / self.known.sd / self.known.sd
        return -((n - 1) * (LOG_TWO_PI + 2 * math.log(self.known.sd)) + math.log(n) + chi_squared) / 2

    def get_test_statistic(
        self,
        prior: NormalPrior,
        totals_before: Statistics,
        statistics: Statistics,
        batch: NormalKnownSdBatch | None,
    ) -> tuple[Normal, float] | None:
        n, sample_mean = self.to_float_summary(statistics)
        if not n:
            return None
        return self._predict_sample_mean(prior, totals_before, n), sample_mean

    def create_prior(self, mean: float, sample_size: float, *variance_arguments: float) -> NormalPrior:
        return NormalPrior(mean, self.known.sd / math.sqrt(sample_size))

    def get_effective_sample_size(self, prior: NormalPrior) -> float:
        return self.compute_sample_size_from_moments(prior.mean, prior.sd or math.inf)

    def compute_sample_size_from_moments(self, mean: float, sd: float) -> float:
        return (self.known.sd / sd) * (self.known.sd / sd)

    def log_fisher_information(self, t: Reals) -> Reals:
        return -2 * math.log(self.known.sd)

    def _predict_sample_mean(self, prior: NormalPrior, totals: Statistics, n: float) -> Normal:
        """Return the posterior predictive distribution of the mean of `n` future values."""
        posterior = self.compute_posterior(prior, totals)
        xp = get_math_namespace(posterior.sd)
        return Normal(posterior.mean, xp.hypot(posterior.sd, self.known.sd / math.sqrt(n)))
