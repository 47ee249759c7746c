"""The `delta_lognormal` family: values that are either 0 or lognormal, such as the revenue of a visit.

The likelihood and the prior both factor into two parts: a `beta_binomial` for whether a value is nonzero, and
a `lognormal` for the nonzero values. Only the parameter `mean` depends on both.
"""

import math
from collections.abc import Collection, Sequence
from typing import Any, ClassVar

import numpy as np
from msgspec.structs import astuple
from numpy.random import Generator

from beliefdb.errors import Invalid
from beliefdb.stats.distributions import Beta, Continuous, LognormalMean, ZeroInflated
from beliefdb.stats.families.base import MaximumLikelihoodEstimate, PredictionTarget
from beliefdb.stats.families.beta_binomial import BetaBinomial
from beliefdb.stats.families.field_types import Batch, EmptyKnown, NonNegative, Real, Shape, SignedShape
from beliefdb.stats.families.field_validation import validate_values
from beliefdb.stats.families.labels import FamilyLabels
from beliefdb.stats.families.lognormal import Lognormal
from beliefdb.stats.families.normal_inverse_gamma_base import summarize_values
from beliefdb.stats.families.product_base import ProductFamily
from beliefdb.stats.numerics.exact_sums import Statistics
from beliefdb.stats.numerics.root_finding import bracket_and_find_root
from beliefdb.stats.numerics.transforms import LOG, Reals
from beliefdb.validation.json_decoder import StrictStruct

# With fewer expected nonzero values, their count is too discrete for the approximation of `predict_mle`.
_MIN_PREDICTED_NONZERO_COUNT = 10


class DeltaLognormalPrior(StrictStruct, frozen=True):
    """The hyperparameters of `beta_binomial` for the nonzero share, and of `lognormal` for those values."""

    alpha: Shape
    beta: Shape
    mean: Real
    kappa: Shape
    shape: SignedShape
    scale: NonNegative


class DeltaLognormalBatch(Batch, frozen=True):
    """Values of 0 or more."""

    forms = (("values",),)

    values: list[NonNegative] | None = None


class DeltaLognormal(ProductFamily[DeltaLognormalPrior, EmptyKnown, DeltaLognormalBatch]):
    """An amount that is often 0, such as revenue per visitor. nonzero_probability ~ Beta(alpha, beta), a
    nonzero value is as in `lognormal`, and mean = nonzero_probability * exp(log_mean + log_sd^2 / 2).
    """

    name = "delta_lognormal"
    labels = FamilyLabels("amounts that are often zero", "the mean", proportions=("nonzero_probability",))
    parameters = ("mean", "nonzero_probability", "log_mean", "log_sd")
    spread_parameters = ("log_sd",)
    prior_type = DeltaLognormalPrior
    known_type = EmptyKnown
    batch_type = DeltaLognormalBatch
    presets: ClassVar = {
        name: BetaBinomial.presets[name] | preset for name, preset in Lognormal.presets.items()
    }
    example: ClassVar = {
        "prior": {"alpha": 2, "beta": 10, "mean": 3, "kappa": 1, "shape": 2, "scale": 1},
        "batch": {"values": [0, 12.5, 0, 0, 31, 0, 18]},
    }
    tolerance = Lognormal.tolerance
    quadrature_microseconds = 700
    comparison_microseconds = 300_000

    def __init__(self, known: object = None) -> None:
        super().__init__(known)
        self._shares, self._amounts = BetaBinomial(), Lognormal()
        self.parts = self._shares, self._amounts

    def create_empty_statistics(self) -> Statistics:
        return {
            "n": 0,
            "nonzero": 0,
            "sum_of_logs": 0,
            "sum_of_squared_logs": 0,
            "value_sum": 0,
            "value_sum_of_squares": 0,
        }

    def summarize_batch(self, batch: DeltaLognormalBatch) -> Statistics:
        batch.check_form()
        values = np.asarray(validate_values("values", batch.values or []), float)
        nonzero_values = values[values > 0]
        logs, amounts = summarize_values(np.log(nonzero_values)), summarize_values(nonzero_values)
        return {
            "n": len(values),
            "nonzero": logs["n"],
            "sum_of_logs": logs["sum"],
            "sum_of_squared_logs": logs["sum_of_squares"],
            # The posterior ignores these. With them, a decision need not assume lognormality.
            "value_sum": amounts["sum"],
            "value_sum_of_squares": amounts["sum_of_squares"],
        }

    def are_statistics_close(self, stored: Statistics, recomputed: Statistics) -> bool:
        stored_log_sums = {field: stored.get(field) for field in ("sum_of_logs", "sum_of_squared_logs")}
        if stored != recomputed | stored_log_sums:
            return False
        return self._amounts.are_statistics_close(
            self.split_statistics(stored)[1], self.split_statistics(recomputed)[1]
        )

    def get_marginals(self, posterior: DeltaLognormalPrior) -> tuple[Continuous, ...] | None:
        share_posterior, amount_posterior = self.split_prior(posterior)
        share_marginals = self._shares.get_marginals(share_posterior)
        normal_marginals = self._amounts.get_normal_marginals(amount_posterior)
        if share_marginals is None or normal_marginals is None:
            return None
        (share,), (log_mean, _, log_sd) = share_marginals, normal_marginals
        return _get_mean_marginal(posterior), share, log_mean, log_sd

    def compute_mle(
        self, totals: Statistics, parameters: Collection[str]
    ) -> dict[str, MaximumLikelihoodEstimate]:
        shares, amounts = self.split_statistics(totals)
        if not totals["n"]:
            return {}
        share = self._shares.compute_mle(shares, ["p"])["p"]
        amount_estimates = self._amounts.compute_mle(amounts, parameters)
        estimates = {name: amount_estimates[name] for name in ("log_mean", "log_sd") if amount_estimates}
        if not totals["nonzero"]:
            estimates["mean"] = MaximumLikelihoodEstimate(0.0, 0.0)
        elif amount := amount_estimates.get("mean"):
            error = math.hypot(share.value * amount.standard_error, amount.value * share.standard_error)
            estimates["mean"] = MaximumLikelihoodEstimate(share.value * amount.value, error)
        return estimates | {"nonzero_probability": share}

    def log_likelihood(self, totals: Statistics, parameter: str, x: Reals) -> Reals | None:
        shares, amounts = self.split_statistics(totals)
        if parameter == "nonzero_probability":
            return self._shares.log_likelihood(shares, "p", x)
        if parameter != "mean":
            return self._amounts.log_likelihood(amounts, parameter, x)
        # The flat prior is uniform in the logarithm of the mean.
        log_density = super().log_likelihood(totals, parameter, x)
        return None if log_density is None else log_density + np.log(x)

    def compute_joint_mode(
        self, prior: DeltaLognormalPrior, totals: Statistics, parameters: Collection[str]
    ) -> dict[str, Any]:
        (share_prior, amount_prior), (shares, amounts) = (
            self.split_prior(prior),
            self.split_statistics(totals),
        )
        share_mode = self._shares.compute_joint_mode(share_prior, shares, ["p"])
        return _join_parameters(
            share_mode, self._amounts.compute_joint_mode(amount_prior, amounts, parameters)
        )

    def compute_mixture_mode(
        self, weights: Sequence[float], posteriors: Sequence[DeltaLognormalPrior]
    ) -> dict[str, Any]:
        """Run expectation-maximization, in which the shares scale the responsibilities of the amounts."""
        share_posteriors, amount_posteriors = zip(*map(self.split_prior, posteriors), strict=True)
        alpha, beta = astuple(self._shares.stack_priors(share_posteriors))
        if min(*alpha, *beta) <= 1:
            return {}  # The density is highest at a bound of the share.
        marginals = [self._shares.get_first_marginal(posterior) for posterior in share_posteriors]
        shares = (alpha - 1) / (alpha + beta - 2)

        def maximize_shares(responsibilities: Reals) -> Reals:
            nonlocal shares
            shares = (alpha - 1) @ responsibilities / ((alpha + beta - 2) @ responsibilities)
            return np.array([marginal.logpdf(np.minimum(shares, 1 - 2**-53)) for marginal in marginals])

        index, amount_mode = self._amounts.maximize_mixture(weights, amount_posteriors, maximize_shares)
        return _join_parameters({"p": shares[index]}, amount_mode)

    def sample_parameters(
        self, prior: DeltaLognormalPrior, totals: Statistics, rng: Generator, sample_count: int
    ) -> dict[str, Reals]:
        (share_prior, amount_prior), (shares, amounts) = (
            self.split_prior(prior),
            self.split_statistics(totals),
        )
        return _join_parameters(
            self._shares.sample_parameters(share_prior, shares, rng, sample_count),
            self._amounts.sample_parameters(amount_prior, amounts, rng, sample_count),
        )

    def get_predictive(
        self, prior: DeltaLognormalPrior, totals: Statistics, target: PredictionTarget
    ) -> ZeroInflated:
        (share_prior, amount_prior), (shares, amounts) = (
            self.split_prior(prior),
            self.split_statistics(totals),
        )
        alpha, beta = astuple(self._shares.compute_posterior(share_prior, shares))
        positive = self._amounts.get_predictive(amount_prior, amounts, target)
        return ZeroInflated(beta / (alpha + beta), alpha / (alpha + beta), positive)

    def to_float_summary(self, statistics: Statistics) -> tuple[float, ...]:
        """Return the two numbers of the summary of `beta_binomial`, and then those of `lognormal`."""
        shares, amounts = self.split_statistics(statistics)
        return *self._shares.to_float_summary(shares), *self._amounts.to_float_summary(amounts)

    def vectorized_log_evidence_kernel(self, prior: DeltaLognormalPrior, summary: Reals) -> Reals:
        share_prior, amount_prior = self.split_prior(prior)
        share_kernel = self._shares.vectorized_log_evidence_kernel(share_prior, summary[:2])
        return share_kernel + self._amounts.vectorized_log_evidence_kernel(amount_prior, summary[2:])

    def log_evidence_constant(self, statistics: Statistics, batch: DeltaLognormalBatch | None) -> float:
        shares, amounts = self.split_statistics(statistics)
        share_constant = self._shares.log_evidence_constant(shares, None)
        return share_constant + self._amounts.log_evidence_constant(amounts, None)

    def split_statistics(self, statistics: Statistics) -> tuple[Statistics, Statistics]:
        """Return the statistics of `beta_binomial` and of `lognormal`."""
        nonzero_count = statistics["nonzero"]
        return (
            {"successes": nonzero_count, "trials": statistics["n"]},
            {
                "n": nonzero_count,
                "sum": statistics["sum_of_logs"],
                "sum_of_squares": statistics["sum_of_squared_logs"],
            },
        )

    def predict_mle(self, prior: DeltaLognormalPrior, count: float) -> LognormalMean | None:
        """Widen `prior` until each parameter has the mean and the variance of its estimate."""
        alpha, beta, mean, kappa, shape, scale = astuple(prior)
        concentration = alpha + beta
        nonzero_count = count * alpha / concentration
        if nonzero_count < _MIN_PREDICTED_NONZERO_COUNT:
            return None
        discount = (count - 1) / (concentration + count)
        # The estimate of the variance has the divisor `nonzero_count`, and one degree of freedom fewer.
        mean_variance = scale / shape * (1 - 1 / nonzero_count)
        wider_shape = 2 + 1 / (1 / shape + 2 / (nonzero_count - 1))
        return LognormalMean(
            mean,
            (1 - 1 / nonzero_count) / (1 / kappa + 1 / nonzero_count),
            wider_shape,
            mean_variance * (wider_shape - 1),
            Beta(alpha * discount, beta * discount),
        )

    def solve_prior(
        self, interval: Sequence[float], level: float, sample_size: float, share: float
    ) -> DeltaLognormalPrior:
        """Find the sd of the logarithms that gives the interval its ratio, and then shift their mean."""
        low, high = interval
        share_prior = self._shares.create_prior(share, sample_size)

        def create_prior(mean: float, log_sd: float) -> DeltaLognormalPrior:
            return self.join_priors(
                [share_prior, self._amounts.create_prior(mean, share * sample_size, math.exp(log_sd))]
            )

        def compute_log_bounds(log_sd: float) -> tuple[float, float]:
            marginal = _get_mean_marginal(create_prior(0.0, log_sd))
            bounds = (marginal.quantile((1 - level) / 2, upper) for upper in (False, True))
            log_low, log_high = (math.log(min(max(bound, 1e-300), 1e300)) for bound in bounds)
            return log_low, log_high

        def compute_residual(log_sd: float) -> float:
            log_low, log_high = compute_log_bounds(log_sd)
            return log_high - math.log(high / low) - min(log_low, 100.0)

        log_sd = bracket_and_find_root(compute_residual, 0.0, 0.5, max_distance=20)
        if not math.isfinite(log_sd):
            raise Invalid(
                "the interval is narrower than the uncertainty of nonzero_probability alone allows; "
                "expected a wider interval or a larger sample_size"
            )
        return create_prior(math.log(low) - compute_log_bounds(log_sd)[0], log_sd)


def _get_mean_marginal(prior: DeltaLognormalPrior) -> LognormalMean:
    """Return the distribution of the parameter `mean` under the proper `prior`."""
    return LognormalMean(prior.mean, prior.kappa, prior.shape, prior.scale, Beta(prior.alpha, prior.beta))


def _join_parameters(share: dict[str, Reals], amount: dict[str, Reals]) -> dict[str, Reals]:
    """Return the parameters of this family from those of its parts. `share` is empty if it has no value."""
    parameters = {"log_mean": amount["log_mean"], "log_sd": amount["log_sd"]}
    if not share:
        return parameters
    # A share can underflow to 0 where the mean amount overflows.
    mean = LOG.inverse(np.log(np.maximum(share["p"], 5e-324)) + LOG.forward(amount["mean"]))
    return {"mean": mean, "nonzero_probability": share["p"], **parameters}
