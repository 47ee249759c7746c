"""Array operations on the conjugate distributions of the scalar families.

A distribution is identified by a `location` and a `variance` on the scale of the family's transform, so that
the hierarchical model needs no knowledge of the family. `summaries` is a result of `to_float_summaries`, and
the last axis of every array is the unit.
"""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, override

import numpy as np
from msgspec.structs import astuple
from numpy.random import Generator
from scipy.special import expit, gammaln, xlogy

from beliefdb.stats.distributions import Normal, ScaledBetaPrime, StudentT
from beliefdb.stats.distributions.base import sample_log_gamma
from beliefdb.stats.distributions.discrete import BetaBinomial, BetaNegativeBinomial, NegativeBinomial
from beliefdb.stats.dynamic.tail_probabilities import compute_tail_probabilities
from beliefdb.stats.families.normal_inverse_gamma_base import NormalInverseGammaPrior
from beliefdb.stats.families.scalar_base import AnyScalarFamily
from beliefdb.stats.numerics.transforms import Reals

# Up to this argument, the absolute error of `gammaln` is below 1e-3.
_MAX_LOG_GAMMA_ARGUMENT = 1e11


class Conjugate(ABC):
    """The conjugate distributions of one family."""

    # What `get_sizes` measures.
    size_name: ClassVar[str]

    def __init__(self, family: AnyScalarFamily, noise_variance: float = 1.0, base_prior: Any = None) -> None:
        """Create the operations of `family`, whose link variance is a multiple of `noise_variance`.

        `base_prior` has the hyperparameters that a location and a variance do not determine.
        """
        self.family = family
        self.noise_variance = noise_variance
        self.base_prior = base_prior

    @abstractmethod
    def estimate_locations(self, summaries: Reals) -> tuple[Reals, Reals]:
        """Return a finite estimate of each unit's location from its data alone, and its sampling variance."""

    @abstractmethod
    def get_sizes(self, summaries: Reals) -> Reals:
        """Return the amount of data that determines the precision of each unit's raw value."""

    @abstractmethod
    def create_summaries(self, sizes: Reals, locations: Reals) -> Reals:
        """Return the summaries of units with `sizes` whose transformed raw values are `locations`."""

    def average_locations(self, locations: Reals, weights: Reals) -> Reals:
        """Return the location of the mean of a mixture whose components are along axis 0."""
        transform = self.family.transform
        return transform.forward((weights * transform.inverse(locations)).sum(axis=0))

    # In these methods, `location` and `variance` are those of a prior.

    def create_prior(self, location: Reals, variance: Reals) -> Any:
        """Return the family's hyperparameters."""
        return self.family.from_link_moments(self.base_prior, location, variance / self.noise_variance)

    def update_prior(self, location: Reals, variance: Reals, summaries: Reals) -> tuple[Reals, Reals]:
        """Return the location and the variance of the posterior after `summaries`."""
        posterior = self.family.vectorized_posterior(self.create_prior(location, variance), summaries)
        posterior_location, relative_variance = self.family.to_link_moments(posterior)
        return posterior_location, relative_variance * self._get_noise_variance(posterior)

    def compute_log_evidence_kernels(self, location: Reals, variance: Reals, summaries: Reals) -> Reals:
        """Return the family's log evidence kernel of each unit."""
        return self.family.vectorized_log_evidence_kernel(self.create_prior(location, variance), summaries)

    @abstractmethod
    def compute_predictive_tail(
        self, location: Reals, variance: Reals, summaries: Reals, upper: bool
    ) -> Reals:
        """Return the predictive probability of a raw value at most each unit's, or at least if `upper`."""

    # In these methods, `location` and `variance` are those of the posterior after `summaries`.

    def create_posterior(self, location: Reals, variance: Reals, summaries: Reals) -> Any:
        """Return the family's hyperparameters."""
        return self.create_prior(location, variance)

    def compute_cdf(self, location: Reals, variance: Reals, summaries: Reals, x: Reals) -> Reals:
        """Return the probability that the first parameter is at most `x`."""
        marginal = self.family.get_first_marginal(self.create_posterior(location, variance, summaries))
        return _compute_tail(marginal, x, upper=False)

    @abstractmethod
    def compute_parameter_variance(self, location: Reals, variance: Reals, summaries: Reals) -> Reals:
        """Return the variance of the first parameter."""

    @abstractmethod
    def sample_locations(self, location: Reals, variance: Reals, summaries: Reals, rng: Generator) -> Reals:
        """Return a sample of the transformed parameter for each element of `location`."""

    def _get_noise_variance(self, posterior: Any) -> Reals:
        """Return the factor between the variance of `posterior` and the family's link variance."""
        return self.noise_variance


class BetaConjugate(Conjugate):
    """Beta(alpha, beta), with location = log(alpha / beta) and variance = 1 / alpha + 1 / beta."""

    size_name = "trials"

    @override
    def estimate_locations(self, summaries: Reals) -> tuple[Reals, Reals]:
        successes, failures = summaries + 0.5
        return np.log(successes / failures), 1 / successes + 1 / failures

    @override
    def get_sizes(self, summaries: Reals) -> Reals:
        return summaries.sum(axis=0)

    @override
    def create_summaries(self, sizes: Reals, locations: Reals) -> Reals:
        return np.array([sizes * expit(locations), sizes * expit(-locations)])

    @override
    def average_locations(self, locations: Reals, weights: Reals) -> Reals:
        # Averaging 1 - p separately keeps its digits when p is near 1.
        return np.log((weights * expit(locations)).sum(axis=0) / (weights * expit(-locations)).sum(axis=0))

    @override
    def compute_log_evidence_kernels(self, location: Reals, variance: Reals, summaries: Reals) -> Reals:
        """Subtract log gamma functions where that is accurate, because it is several times faster."""
        prior = self.create_prior(location, variance)
        successes, failures = summaries
        sample_size, trials = prior.alpha + prior.beta, successes + failures
        if sample_size.max() + trials.max() > _MAX_LOG_GAMMA_ARGUMENT:
            return super().compute_log_evidence_kernels(location, variance, summaries)
        max_log_likelihoods = xlogy(summaries, summaries / trials).sum(axis=0)
        log_prior_constant = gammaln(prior.alpha) + gammaln(prior.beta) - gammaln(sample_size)
        log_posterior_constant = (
            gammaln(prior.alpha + successes) + gammaln(prior.beta + failures) - gammaln(sample_size + trials)
        )
        return log_posterior_constant - log_prior_constant - max_log_likelihoods

    @override
    def compute_predictive_tail(
        self, location: Reals, variance: Reals, summaries: Reals, upper: bool
    ) -> Reals:
        prior = self.create_prior(location, variance)
        predictive = BetaBinomial(self.get_sizes(summaries), prior.alpha, prior.beta)
        return _compute_count_tail(predictive, summaries[0], upper)

    @override
    def compute_parameter_variance(self, location: Reals, variance: Reals, summaries: Reals) -> Reals:
        prior = self.create_prior(location, variance)
        return expit(location) * expit(-location) / (prior.alpha + prior.beta + 1)

    @override
    def sample_locations(self, location: Reals, variance: Reals, summaries: Reals, rng: Generator) -> Reals:
        prior = self.create_prior(location, variance)
        size = location.shape
        return sample_log_gamma(rng, prior.alpha, size) - sample_log_gamma(rng, prior.beta, size)


class NegativeBinomialConjugate(BetaConjugate):
    """The same beta distribution for runs, where the successes are fixed and the failures are random."""

    size_name = "successes"

    @override
    def get_sizes(self, summaries: Reals) -> Reals:
        return summaries[0]

    @override
    def create_summaries(self, sizes: Reals, locations: Reals) -> Reals:
        return np.array([sizes, sizes * np.exp(-locations)])

    @override
    def compute_predictive_tail(
        self, location: Reals, variance: Reals, summaries: Reals, upper: bool
    ) -> Reals:
        prior = self.create_prior(location, variance)
        successes, failures = summaries
        return _compute_count_tail(
            BetaNegativeBinomial(successes, prior.alpha, prior.beta), failures, not upper
        )


class PoissonConjugate(Conjugate):
    """Gamma(shape, rate), with location = log(shape / rate) and variance = 1 / shape, for Poisson counts."""

    size_name = "exposure"

    @override
    def estimate_locations(self, summaries: Reals) -> tuple[Reals, Reals]:
        events, exposure = summaries
        return np.log(events + 0.5) - np.log(exposure), 1 / (events + 0.5)

    @override
    def get_sizes(self, summaries: Reals) -> Reals:
        return summaries[1]

    @override
    def create_summaries(self, sizes: Reals, locations: Reals) -> Reals:
        return np.array([sizes * np.exp(locations), sizes])

    @override
    def compute_predictive_tail(
        self, location: Reals, variance: Reals, summaries: Reals, upper: bool
    ) -> Reals:
        prior = self.create_prior(location, variance)
        events, exposure = summaries
        return _compute_count_tail(NegativeBinomial(exposure, prior.shape, prior.rate), events, upper)

    @override
    def compute_parameter_variance(self, location: Reals, variance: Reals, summaries: Reals) -> Reals:
        return np.exp(2 * location) * variance

    @override
    def sample_locations(self, location: Reals, variance: Reals, summaries: Reals, rng: Generator) -> Reals:
        return location + np.log(variance) + sample_log_gamma(rng, 1 / variance, location.shape)


class ExponentialConjugate(PoissonConjugate):
    """The same gamma distribution for durations, where the events are fixed and the exposure is random."""

    size_name = "events"

    @override
    def get_sizes(self, summaries: Reals) -> Reals:
        return summaries[0]

    @override
    def create_summaries(self, sizes: Reals, locations: Reals) -> Reals:
        return np.array([sizes, sizes * np.exp(-locations)])

    @override
    def compute_predictive_tail(
        self, location: Reals, variance: Reals, summaries: Reals, upper: bool
    ) -> Reals:
        """Test the total duration, or the count of events if every duration is censored."""
        prior = self.create_prior(location, variance)
        events, exposure = summaries
        duration_tail = _compute_tail(ScaledBetaPrime(events, prior.shape, prior.rate), exposure, not upper)
        count_tail = super().compute_predictive_tail(location, variance, summaries, upper)
        return np.where(events > 0, duration_tail, count_tail)


class VarianceConjugate(Conjugate):
    """InverseGamma(shape, scale), with location = log(scale / shape) and variance = 1 / shape.

    A summary is half of the count of values and half of the sum of their squared deviations.
    """

    size_name = "values"

    @override
    def estimate_locations(self, summaries: Reals) -> tuple[Reals, Reals]:
        half_counts, half_deviations = summaries
        return np.log(half_deviations) - np.log(half_counts), 1 / half_counts

    @override
    def get_sizes(self, summaries: Reals) -> Reals:
        return 2 * summaries[0]

    @override
    def create_summaries(self, sizes: Reals, locations: Reals) -> Reals:
        return np.array([sizes, sizes * np.exp(locations)]) / 2

    @override
    def average_locations(self, locations: Reals, weights: Reals) -> Reals:
        # The location is that of the mean precision, which always exists.
        return -super().average_locations(-locations, weights)

    @override
    def compute_predictive_tail(
        self, location: Reals, variance: Reals, summaries: Reals, upper: bool
    ) -> Reals:
        prior = self.create_prior(location, variance)
        half_counts, half_deviations = summaries
        return _compute_tail(ScaledBetaPrime(half_counts, prior.shape, prior.scale), half_deviations, upper)

    @override
    def compute_parameter_variance(self, location: Reals, variance: Reals, summaries: Reals) -> Reals:
        return np.exp(2 * location) * variance / np.maximum((1 - variance) ** 2 * (1 - 2 * variance), 0)

    @override
    def sample_locations(self, location: Reals, variance: Reals, summaries: Reals, rng: Generator) -> Reals:
        return location - np.log(variance) - sample_log_gamma(rng, 1 / variance, location.shape)


class NormalConjugate(Conjugate):
    """Normal(location, sqrt(variance)), for the mean of values whose variance is `noise_variance`."""

    size_name = "values"

    @override
    def estimate_locations(self, summaries: Reals) -> tuple[Reals, Reals]:
        return summaries[1], self.noise_variance / summaries[0]

    @override
    def get_sizes(self, summaries: Reals) -> Reals:
        return summaries[0]

    @override
    def create_summaries(self, sizes: Reals, locations: Reals) -> Reals:
        return np.array([sizes, locations])

    @override
    def compute_predictive_tail(
        self, location: Reals, variance: Reals, summaries: Reals, upper: bool
    ) -> Reals:
        means, sampling_variances = self.estimate_locations(summaries)
        return _compute_tail(Normal(location, np.sqrt(variance + sampling_variances)), means, upper)

    @override
    def compute_parameter_variance(self, location: Reals, variance: Reals, summaries: Reals) -> Reals:
        return variance

    @override
    def sample_locations(self, location: Reals, variance: Reals, summaries: Reals, rng: Generator) -> Reals:
        return location + np.sqrt(variance) * rng.standard_normal(location.shape)


class StudentConjugate(NormalConjugate):
    """A normal-inverse-gamma distribution, whose mean is Student's t with the scale sqrt(variance)."""

    def __init__(self, family: AnyScalarFamily, shape: float, scale: float) -> None:
        """Create the operations for units whose own variances are InverseGamma(`shape`, `scale`)."""
        super().__init__(family, scale / shape, NormalInverseGammaPrior(0, 0, shape, scale))

    @override
    def compute_predictive_tail(
        self, location: Reals, variance: Reals, summaries: Reals, upper: bool
    ) -> Reals:
        means, sampling_variances = self.estimate_locations(summaries)
        predictive = StudentT(2 * self.base_prior.shape, location, np.sqrt(variance + sampling_variances))
        return _compute_tail(predictive, means, upper)

    @override
    def create_posterior(self, location: Reals, variance: Reals, summaries: Reals) -> Any:
        """Update the distribution of the unit's own variance with only the deviations within the unit."""
        n, _, squared_deviations = summaries
        shape = self.base_prior.shape + np.maximum(n - 1, 0) / 2
        scale = self.base_prior.scale + squared_deviations / 2
        return NormalInverseGammaPrior(location, scale / shape / variance, shape, scale)

    @override
    def compute_parameter_variance(self, location: Reals, variance: Reals, summaries: Reals) -> Reals:
        shape = self.create_posterior(location, variance, summaries).shape
        return variance * shape / np.maximum(shape - 1, 0)

    @override
    def sample_locations(self, location: Reals, variance: Reals, summaries: Reals, rng: Generator) -> Reals:
        shape = self.create_posterior(location, variance, summaries).shape
        return location + np.sqrt(variance) * rng.standard_t(2 * shape, location.shape)

    @override
    def _get_noise_variance(self, posterior: Any) -> Reals:
        return posterior.scale / posterior.shape


def _compute_count_tail(distribution: Any, counts: Reals, upper: bool) -> Reals:
    """Return P(X >= `counts`) if `upper`, and otherwise P(X <= `counts`)."""
    return _compute_tail(distribution, counts if upper else counts + 1, upper)


@np.errstate(all="ignore")
def _compute_tail(distribution: Any, x: Reals, upper: bool) -> Reals:
    """Return `compute_tail_probabilities` after broadcasting `x` and the fields of `distribution`."""
    x, *fields = np.broadcast_arrays(x, *astuple(distribution))
    return compute_tail_probabilities(type(distribution)(*fields), x, upper, is_exact=True)
