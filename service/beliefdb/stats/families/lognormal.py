"""The `lognormal` family: the `normal` family applied to the logarithms of positive values.

`normal_inverse_gamma_base` has the update and the evidence. The statistics are sums of logarithms.
"""

import math
from collections.abc import Collection
from typing import ClassVar

import numpy as np
from msgspec.structs import astuple

from beliefdb.stats.distributions import Continuous, LognormalMean, LogStudentT
from beliefdb.stats.families.base import MaximumLikelihoodEstimate, PredictionTarget
from beliefdb.stats.families.field_types import Batch, Positive
from beliefdb.stats.families.labels import FamilyLabels
from beliefdb.stats.families.normal_inverse_gamma_base import (
    NormalInverseGammaFamily,
    NormalInverseGammaPrior,
    summarize_values,
)
from beliefdb.stats.numerics.exact_sums import Statistics
from beliefdb.stats.numerics.quantile_approximations import exp_or_infinity
from beliefdb.stats.numerics.transforms import LOG, Reals


class LognormalBatch(Batch, frozen=True):
    """Positive values."""

    forms = (("values",),)

    values: list[Positive] | None = None


class Lognormal(NormalInverseGammaFamily[LognormalBatch]):
    """A positive quantity whose logarithm is normal. The prior is that of `normal`, on the log scale.
    median = exp(log_mean), and mean = exp(log_mean + log_sd^2 / 2).
    """

    name = "lognormal"
    labels = FamilyLabels("skewed, positive values", "the median", math.log, "median")
    parameters = ("log_mean", "log_sd", "median", "mean")
    spread_parameters = ("log_sd",)
    sd_parameter = "log_sd"
    batch_type = LognormalBatch
    example: ClassVar = {
        "prior": {"mean": 3, "kappa": 1, "shape": 2, "scale": 1},
        "batch": {"values": [12.5, 31, 18]},
    }
    tolerance = 1e-12
    quadrature_microseconds = 100
    comparison_microseconds = 20_000

    def summarize_batch(self, batch: LognormalBatch) -> Statistics:
        batch.check_form()
        return summarize_values(np.log(np.array(batch.values, float)))

    def are_statistics_close(self, stored: Statistics, recomputed: Statistics) -> bool:
        # Logarithms of both signs can cancel in `sum`, so its error is compared with
        # sqrt(n * sum_of_squares), an upper bound on the sum of their magnitudes.
        max_sum_error = self.tolerance * math.sqrt(recomputed["n"] * recomputed["sum_of_squares"])
        is_sum_close = abs(stored["sum"] - recomputed["sum"]) <= max_sum_error
        return is_sum_close and super().are_statistics_close(stored | {"sum": recomputed["sum"]}, recomputed)

    def get_marginals(self, posterior: NormalInverseGammaPrior) -> tuple[Continuous, ...] | None:
        marginals = self.get_normal_marginals(posterior)
        if marginals is None:
            return None
        log_mean, _, log_sd = marginals
        return log_mean, log_sd, LogStudentT(log_mean), LognormalMean(*astuple(posterior))

    def derive_parameters_from_moments(self, mean: Reals, variance: Reals) -> dict[str, Reals]:
        # If the variance has overflowed, so has the result, even for a `mean` of minus infinity.
        log_of_mean = np.maximum(mean, -1e300) + variance / 2
        return {
            "log_mean": mean,
            "log_sd": variance**0.5,
            "median": LOG.inverse(mean),
            "mean": LOG.inverse(log_of_mean),
        }

    def compute_mle(
        self, totals: Statistics, parameters: Collection[str]
    ) -> dict[str, MaximumLikelihoodEstimate]:
        if not totals["n"]:
            return {}
        log_mean, variance, log_sd = self.compute_normal_mle(totals)
        median = math.exp(log_mean.value)
        estimates = {
            "log_mean": log_mean,
            "log_sd": log_sd,
            "median": MaximumLikelihoodEstimate(median, median * log_mean.standard_error),  # delta method
        }
        mean = exp_or_infinity(log_mean.value + variance.value / 2)
        mean_error = mean * math.hypot(log_mean.standard_error, variance.standard_error / 2)
        if math.isfinite(mean_error):
            estimates["mean"] = MaximumLikelihoodEstimate(mean, mean_error)
        return estimates

    def log_likelihood(self, totals: Statistics, parameter: str, x: Reals) -> Reals:
        if parameter == "median":
            return super().log_likelihood(totals, "log_mean", np.log(x))
        log_density = super().log_likelihood(totals, parameter, x)
        if log_density is not None and parameter == "mean":
            return log_density + np.log(x)  # The flat prior is uniform in the logarithm of the mean.
        return log_density

    def get_predictive(
        self, prior: NormalInverseGammaPrior, totals: Statistics, target: PredictionTarget
    ) -> LogStudentT:
        return LogStudentT(self.predict_sample_mean(prior, totals, 1))

    def log_evidence_constant(self, statistics: Statistics, batch: LognormalBatch | None) -> float:
        """Return the constant for the logarithms plus the log Jacobian, which is -sum(log(value))."""
        return super().log_evidence_constant(statistics, batch) - float(statistics["sum"])
