"""The base class of `normal` and `lognormal`.

In the formulas, m is the sample mean, and S is the sum of squared deviations from it.
"""

import math
from abc import abstractmethod
from collections.abc import Callable, Collection, Sequence
from typing import Any, ClassVar

import numpy as np
from msgspec.structs import astuple
from numpy.random import Generator

from beliefdb.stats.distributions import InverseGamma, RootInverseGamma, StudentT
from beliefdb.stats.families.base import MaximumLikelihoodEstimate
from beliefdb.stats.families.field_types import Batch, EmptyKnown, NonNegative, Real, Shape, SignedShape
from beliefdb.stats.families.field_validation import check_magnitude, check_shape_magnitude
from beliefdb.stats.families.gamma_base import compute_direct_log_evidence
from beliefdb.stats.families.scalar_base import MAX_DIRECT_GAMMALN_ARGUMENT, ScalarFamily
from beliefdb.stats.numerics import exact_sums, special_functions
from beliefdb.stats.numerics.exact_sums import Statistics
from beliefdb.stats.numerics.fraction import Fraction
from beliefdb.stats.numerics.transforms import IDENTITY, Reals
from beliefdb.validation.json_decoder import StrictStruct

_MAX_EM_ITERATIONS = 2000
_EM_TOLERANCE = 1e-14


class NormalInverseGammaPrior(StrictStruct, frozen=True):
    """The hyperparameters of a normal-inverse-gamma distribution."""

    mean: Real
    kappa: Shape
    shape: SignedShape
    scale: NonNegative


class NormalInverseGammaFamily[Data: Batch](ScalarFamily[NormalInverseGammaPrior, EmptyKnown, Data]):
    """A normal likelihood with unknown mean and variance, under a normal-inverse-gamma prior."""

    prior_type = NormalInverseGammaPrior
    known_type = EmptyKnown
    presets: ClassVar = {
        "flat": {"mean": 0, "kappa": 0, "shape": -1.5, "scale": 0},
        "jeffreys": {"mean": 0, "kappa": 0, "shape": -0.5, "scale": 0},
    }
    sample_size_definition = "kappa: the number of values that the prior on the mean is worth"
    transform = IDENTITY
    sampling_model = "student"
    has_unknown_variance = True
    # The name of the parameter that is the square root of the variance.
    sd_parameter: ClassVar[str]

    @abstractmethod
    def derive_parameters_from_moments(self, mean: Reals, variance: Reals) -> dict[str, Reals]:
        """Return the value of each of `parameters` for a normal distribution with `mean` and `variance`."""

    def derive_parameters(self, first_parameter: Reals) -> dict[str, Reals]:
        parameters = self.derive_parameters_from_moments(first_parameter, math.nan)
        return {name: values for name, values in parameters.items() if not np.isnan(values).any()}

    def validate_prior(self, prior: NormalInverseGammaPrior) -> NormalInverseGammaPrior:
        check_magnitude("prior.mean", prior.mean)
        check_magnitude("prior.kappa", prior.kappa)
        check_shape_magnitude("prior.shape", prior.shape)
        check_magnitude("prior.scale", prior.scale)
        return prior

    def create_empty_statistics(self) -> Statistics:
        return {"n": 0, "sum": 0, "sum_of_squares": 0}

    def compute_posterior(
        self, prior: NormalInverseGammaPrior, totals: Statistics
    ) -> NormalInverseGammaPrior:
        """Return the posterior, whose hyperparameters are primed in these formulas.

        kappa' = kappa + n
        mean'  = (kappa * mean + sum) / kappa'
        shape' = shape + n / 2
        scale' = scale + (kappa * mean^2 + sum_of_squares - kappa' * mean'^2) / 2
        """
        if not totals["n"]:
            return prior
        prior_kappa = Fraction(prior.kappa)
        prior_mean = Fraction(prior.mean)
        prior_sum = prior_kappa * prior_mean
        kappa = prior_kappa + totals["n"]
        posterior_sum = prior_sum + totals["sum"]
        mean = posterior_sum / kappa
        squared_deviations = prior_sum * prior_mean + totals["sum_of_squares"] - posterior_sum * mean
        return NormalInverseGammaPrior(
            mean=float(mean),
            kappa=float(kappa),
            shape=exact_sums.add_and_round(prior.shape, Fraction(totals["n"], 2)),
            scale=exact_sums.add_and_round(prior.scale, squared_deviations / 2),
        )

    def get_normal_marginals(
        self, posterior: NormalInverseGammaPrior
    ) -> tuple[StudentT, InverseGamma, RootInverseGamma] | None:
        """Return the marginals of the mean, the variance and the sd, or None if `posterior` is improper."""
        _, kappa, shape, scale = astuple(posterior)
        if min(kappa, shape, scale) <= 0:
            return None
        return self.get_first_marginal(posterior), InverseGamma(shape, scale), RootInverseGamma(shape, scale)

    def get_first_marginal(self, posterior: NormalInverseGammaPrior) -> StudentT:
        mean, kappa, shape, scale = astuple(posterior)
        return StudentT(2 * shape, mean, _compute_sqrt(scale / shape / kappa))

    def compute_normal_mle(
        self, totals: Statistics
    ) -> tuple[MaximumLikelihoodEstimate, MaximumLikelihoodEstimate, MaximumLikelihoodEstimate]:
        """Return the estimates of the mean, the variance and the sd. `totals` must not be empty."""
        n, mean, squared_deviations = self.to_float_summary(totals)
        variance = squared_deviations / n
        sd = math.sqrt(variance)
        variance_relative_error = math.sqrt(2 / n)
        return (
            MaximumLikelihoodEstimate(mean, sd / math.sqrt(n)),
            MaximumLikelihoodEstimate(variance, variance * variance_relative_error),
            MaximumLikelihoodEstimate(sd, sd * variance_relative_error / 2),
        )

    def log_likelihood(self, totals: Statistics, parameter: str, x: Reals) -> Reals:
        log_density = super().log_likelihood(totals, parameter, x)
        if log_density is not None and parameter == self.sd_parameter:
            # The flat prior is uniform in the variance, so its density is proportional to the sd. Remove it.
            return log_density - np.log(x)
        return log_density

    def compute_joint_mode(
        self, prior: NormalInverseGammaPrior, totals: Statistics, parameters: Collection[str]
    ) -> dict[str, Any]:
        posterior = self.compute_posterior(prior, totals)
        return self.derive_parameters_from_moments(posterior.mean, posterior.scale / (posterior.shape + 1.5))

    def compute_mixture_mode(
        self, weights: Sequence[float], posteriors: Sequence[NormalInverseGammaPrior]
    ) -> dict[str, Any]:
        _, mode = self.maximize_mixture(weights, posteriors, lambda responsibilities: 0.0)
        return mode

    @np.errstate(over="ignore", divide="ignore")
    def maximize_mixture(
        self,
        weights: Sequence[float],
        posteriors: Sequence[NormalInverseGammaPrior],
        maximize_other_factor: Callable[[Reals], Reals],
    ) -> tuple[int, dict[str, Any]]:
        """Run expectation-maximization from each component's mode, and return the best start and its maximum.

        If the components have a factor for further parameters, `maximize_other_factor(responsibilities)` does
        the M step of those, and returns the log density of each factor at the result.
        """
        # In the arrays below, axis 0 is the component and axis 1 is the starting point.
        center, kappa, shape, scale = (array[:, None] for array in astuple(self.stack_priors(posteriors)))
        log_constants = (
            np.log(weights)[:, None] + np.log(kappa) / 2 + special_functions.log_gamma_mode_density(shape)
        )
        mean = center.T
        variance = (scale / (shape + 1.5)).T
        responsibilities = np.eye(len(weights))
        for _ in range(_MAX_EM_ITERATIONS):
            # E step. The responsibilities need no normalization, because the M step takes ratios.
            half_deviances = special_functions.poisson_half_deviance(shape, scale / variance)
            log_densities = log_constants - half_deviances - 1.5 * np.log(variance)
            log_densities -= kappa * (mean - center) ** 2 / variance / 2
            log_densities += maximize_other_factor(responsibilities)
            previous_responsibilities = responsibilities
            responsibilities = np.exp(log_densities - log_densities.max(axis=0))

            # M step.
            previous_mean, previous_variance = mean, variance
            mean_weights = responsibilities * kappa
            mean = (mean_weights * center).sum(axis=0) / mean_weights.sum(axis=0)
            weighted_scales = responsibilities * (scale + kappa * (mean - center) ** 2 / 2)
            variance = weighted_scales.sum(axis=0) / (responsibilities * (shape + 1.5)).sum(axis=0)

            step_sizes = abs(mean - previous_mean) / np.sqrt(variance) + abs(previous_variance / variance - 1)
            if step_sizes.max() < _EM_TOLERANCE and np.allclose(responsibilities, previous_responsibilities):
                break
        best_index = int(np.logaddexp.reduce(log_densities).argmax())
        return best_index, self.derive_parameters_from_moments(mean[best_index], variance[best_index])

    def sample_parameters(
        self, prior: NormalInverseGammaPrior, totals: Statistics, rng: Generator, sample_count: int
    ) -> dict[str, Reals]:
        posterior = self.compute_posterior(prior, totals)
        variance = InverseGamma(posterior.shape, posterior.scale).sample(rng, sample_count)
        offsets = np.sqrt(variance) / math.sqrt(posterior.kappa) * rng.standard_normal(sample_count)
        return self.derive_parameters_from_moments(posterior.mean + offsets, variance)

    def predict_sample_mean(self, prior: NormalInverseGammaPrior, totals: Statistics, n: float) -> StudentT:
        """Return the posterior predictive distribution of the mean of `n` future values."""
        mean, kappa, shape, scale = astuple(self.compute_posterior(prior, totals))
        return StudentT(2 * shape, mean, _compute_sqrt(scale / shape) * _compute_sqrt(1 / kappa + 1 / n))

    def to_float_summary(self, statistics: Statistics) -> tuple[float, float, float]:
        """Return n, the sample mean, and the sum of squared deviations from it."""
        mean = Fraction(statistics["sum"], statistics["n"] or 1)
        squared_deviations = statistics["sum_of_squares"] - statistics["sum"] * mean
        return float(statistics["n"]), float(mean), float(squared_deviations)

    def vectorized_log_evidence_kernel(self, prior: NormalInverseGammaPrior, summary: Reals) -> Reals:
        """Return the log evidence minus `log_evidence_constant`.

        The evidence is (2 pi)^(-n / 2) * sqrt(kappa / kappa') * Gamma(shape') / Gamma(shape) * scale^shape /
        scale'^shape', where scale' = scale + S / 2 + kappa * n / (kappa + n) * (m - mean)^2 / 2.
        """
        n, sample_mean, squared_deviations = summary
        squared_mean_shift = prior.kappa * n / (prior.kappa + n) * (sample_mean - prior.mean) ** 2
        precision_kernel = special_functions.gamma_log_evidence_kernel(
            prior.shape, prior.scale, n / 2, squared_deviations / 2, squared_mean_shift / 2
        )
        return precision_kernel - np.log1p(n / prior.kappa) / 2

    def vectorized_relative_log_evidence(self, prior: NormalInverseGammaPrior, summary: Reals) -> Reals:
        n, sample_mean, squared_deviations = summary
        if not np.max(prior.shape + n) < MAX_DIRECT_GAMMALN_ARGUMENT:
            return self.vectorized_log_evidence_kernel(prior, summary)
        prior_fraction = prior.kappa / (prior.kappa + n)
        added_scale = (squared_deviations + prior_fraction * n * (sample_mean - prior.mean) ** 2) / 2
        precision_term = compute_direct_log_evidence(prior.shape, prior.scale, n / 2, added_scale)
        return precision_term + np.log(prior_fraction) / 2

    def vectorized_posterior(self, prior: NormalInverseGammaPrior, summary: Reals) -> NormalInverseGammaPrior:
        n, sample_mean, squared_deviations = summary
        kappa = prior.kappa + n
        prior_fraction, sample_fraction = prior.kappa / kappa, n / kappa
        squared_mean_shift = prior_fraction * n * (sample_mean - prior.mean) ** 2
        return NormalInverseGammaPrior(
            mean=prior_fraction * prior.mean + sample_fraction * sample_mean,
            kappa=kappa,
            shape=prior.shape + n / 2,
            scale=prior.scale + (squared_deviations + squared_mean_shift) / 2,
        )

    def to_link_moments(self, prior: NormalInverseGammaPrior) -> tuple[Reals, Reals]:
        return prior.mean, 1 / prior.kappa

    def get_link_variance_unit(self, prior: NormalInverseGammaPrior) -> Reals:
        return prior.scale / prior.shape

    def from_link_moments(
        self, prior: NormalInverseGammaPrior, mean: Reals, variance: Reals
    ) -> NormalInverseGammaPrior:
        return NormalInverseGammaPrior(mean, 1 / variance, prior.shape, prior.scale)

    def log_evidence_constant(self, statistics: Statistics, batch: Data | None) -> float:
        """Return the maximum log-likelihood, n / 2 * (log(n / S) - 1 - log(2 pi))."""
        n, _, squared_deviations = self.to_float_summary(statistics)
        return (
            special_functions.gamma_max_log_likelihood(n / 2, squared_deviations / 2)
            - n / 2 * special_functions.LOG_TWO_PI
        )

    def get_test_statistic(
        self,
        prior: NormalInverseGammaPrior,
        totals_before: Statistics,
        statistics: Statistics,
        batch: Data | None,
    ) -> tuple[StudentT, float] | None:
        n, sample_mean, _ = self.to_float_summary(statistics)
        if not n:
            return None
        return self.predict_sample_mean(prior, totals_before, n), sample_mean

    def create_prior(
        self, mean: float, sample_size: float, *variance_arguments: float
    ) -> NormalInverseGammaPrior:
        sd, *optional_arguments = variance_arguments
        sd_sample_size = optional_arguments[0] if optional_arguments else sample_size
        shape = sd_sample_size / 2
        return NormalInverseGammaPrior(mean, sample_size, shape, shape * sd * sd)

    def get_effective_sample_size(self, prior: NormalInverseGammaPrior) -> float:
        return prior.kappa


def _compute_sqrt(x: Reals) -> Reals:
    """Return the square root of `x`, as a Python float unless `x` is an array."""
    return np.sqrt(x) if type(x) is np.ndarray else math.sqrt(x)


def summarize_values(values: exact_sums.Values) -> Statistics:
    """Return the exact count, sum and sum of squares of `values`."""
    return {
        "n": len(values),
        "sum": exact_sums.sum_exactly(values),
        "sum_of_squares": exact_sums.sum_squares_exactly(values),
    }
