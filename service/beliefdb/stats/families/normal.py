"""The `normal` family: normal values with an unknown mean and variance.

`normal_inverse_gamma_base` has the update and the evidence.
"""

from collections.abc import Collection
from typing import ClassVar

from beliefdb.stats.distributions import Continuous, StudentT
from beliefdb.stats.families.base import MaximumLikelihoodEstimate, PredictionTarget
from beliefdb.stats.families.field_types import Batch, Count, NonNegative, Real
from beliefdb.stats.families.field_validation import check_magnitude, validate_values
from beliefdb.stats.families.labels import FamilyLabels
from beliefdb.stats.families.normal_inverse_gamma_base import (
    NormalInverseGammaFamily,
    NormalInverseGammaPrior,
    summarize_values,
)
from beliefdb.stats.numerics.exact_sums import Statistics
from beliefdb.stats.numerics.fraction import Fraction
from beliefdb.stats.numerics.transforms import Reals


class NormalBatch(Batch, frozen=True):
    """Values, or their count, mean and sample standard deviation."""

    forms = (("values",), ("n", "mean", "sd"))

    values: list[Real] | None = None
    n: Count | None = None
    mean: Real | None = None
    sd: NonNegative | None = None


class NormalUnknownSd(NormalInverseGammaFamily[NormalBatch]):
    """A mean and a variance. variance ~ InverseGamma(shape, scale), the mean given it ~ Normal(mean,
    variance / kappa), and a value ~ Normal(mean, variance). A summary's sd has the divisor n - 1.
    """

    name = "normal"
    labels = FamilyLabels("a mean and a spread", "the mean")
    parameters = ("mean", "variance", "sd")
    spread_parameters = ("variance", "sd")
    sd_parameter = "sd"
    batch_type = NormalBatch
    example: ClassVar = {
        "prior": {"mean": 120, "kappa": 1, "shape": 2, "scale": 100},
        "batch": {"values": [131, 127.5, 138]},
    }

    def summarize_batch(self, batch: NormalBatch) -> Statistics:
        if batch.n in (0, 1):
            # The sample sd of fewer than two values is undefined, so it may be omitted.
            batch.check_form(("n", "mean"))
        else:
            batch.check_form()
        if batch.values is not None:
            return summarize_values(validate_values("values", batch.values))
        check_magnitude("mean", batch.mean, field="mean")
        check_magnitude("sd", batch.sd, field="sd")
        n = int(batch.n or 0)
        mean = Fraction(batch.mean or 0)
        sd = Fraction(batch.sd or 0)
        return {"n": n, "sum": n * mean, "sum_of_squares": max(n - 1, 0) * sd**2 + n * mean**2}

    def get_marginals(self, posterior: NormalInverseGammaPrior) -> tuple[Continuous, ...] | None:
        return self.get_normal_marginals(posterior)

    def derive_parameters_from_moments(self, mean: Reals, variance: Reals) -> dict[str, Reals]:
        return {"mean": mean, "variance": variance, "sd": variance**0.5}

    def compute_mle(
        self, totals: Statistics, parameters: Collection[str]
    ) -> dict[str, MaximumLikelihoodEstimate]:
        if not totals["n"]:
            return {}
        return dict(zip(self.parameters, self.compute_normal_mle(totals), strict=True))

    def get_predictive(
        self, prior: NormalInverseGammaPrior, totals: Statistics, target: PredictionTarget
    ) -> StudentT:
        return self.predict_sample_mean(prior, totals, 1)
