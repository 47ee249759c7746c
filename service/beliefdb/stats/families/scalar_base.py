"""The base class of families whose first parameter has a conjugate marginal."""

from abc import abstractmethod
from collections.abc import Collection, Sequence
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.random import Generator

from beliefdb.stats.distributions import Continuous
from beliefdb.stats.distributions.mixture import create_mixture
from beliefdb.stats.families.field_types import Batch
from beliefdb.stats.families.mixable_base import MixableFamily
from beliefdb.stats.numerics.exact_sums import Statistics
from beliefdb.stats.numerics.transforms import Reals, Transform
from beliefdb.validation.json_decoder import StrictStruct

# Below this, the rounding error of `gammaln` is under 1e-5.
MAX_DIRECT_GAMMALN_ARGUMENT = 1e9

# The distribution of a unit's summary given the first parameter. It selects the arithmetic of rankings.
type SamplingModel = Literal[
    "binomial", "negative_binomial", "poisson", "exponential", "variance", "normal", "student"
]


class ScalarFamily[Prior: StrictStruct, Known: StrictStruct, Data: Batch](MixableFamily[Prior, Known, Data]):
    """A family whose first parameter can be elicited, fitted to a population and followed over time."""

    # Maps the first parameter to the real line.
    transform: ClassVar[Transform]
    # The definition of a prior's effective sample size, as responses state it.
    sample_size_definition: ClassVar[str]
    sampling_model: ClassVar[SamplingModel]
    # Whether the variance of single values is a parameter too.
    has_unknown_variance: ClassVar[bool] = False

    @abstractmethod
    def get_first_marginal(self, posterior: Prior) -> Continuous:
        """Return the marginal of the first parameter. `posterior` must be proper, and may hold arrays."""

    @abstractmethod
    def vectorized_posterior(self, prior: Prior, summary: Reals) -> Prior:
        """Return `compute_posterior` in floats, for arrays of hyperparameters and a `to_float_summary`."""

    @abstractmethod
    def to_link_moments(self, prior: Prior) -> tuple[Reals, Reals]:
        """Return the approximate mean and variance of the first parameter after `transform`.

        The hyperparameters are arrays. If the first parameter has a unit, the variance is in units of the
        variance of a single value. It is not finite if `prior` does not determine the first parameter.
        """

    @abstractmethod
    def from_link_moments(self, prior: Prior, mean: Reals, variance: Reals) -> Prior:
        """Invert `to_link_moments`, taking from `prior` any hyperparameter that the moments do not set."""

    @abstractmethod
    def create_prior(self, mean: float, sample_size: float, *variance_arguments: float) -> Prior:
        """Return the prior with this `mean` of the first parameter and this effective `sample_size`.

        `variance_arguments` applies only if `has_unknown_variance`: the sd of single values, optionally
        followed by the effective sample size of that sd.
        """

    @abstractmethod
    def get_effective_sample_size(self, prior: Prior) -> float:
        """Return the amount of data that `prior` is equivalent to, as `sample_size_definition` defines it."""

    def get_link_variance_unit(self, prior: Prior) -> Reals:
        """Return the factor that converts the variance of `to_link_moments` to that on the link scale."""
        return 1.0

    def convert_stated_mean(self, mean: float, sample_size: float) -> float:
        """Return the `mean` argument of `create_prior` that gives the first parameter this prior `mean`."""
        return mean

    def compute_elir(self, prior: Prior) -> float | None:
        """Return the expected local information ratio of the proper `prior`, or None if it diverges."""
        return self.get_effective_sample_size(prior)

    def log_fisher_information(self, t: Reals) -> Reals:
        """Return the log of one observation's information about the transformed first parameter at `t`.

        Families with `has_unknown_variance` do not implement this.
        """
        raise NotImplementedError

    def estimate_from_test_statistic(self, predictive: Any, statistic: Reals) -> Reals:
        """Return the estimate of the first parameter from a value `statistic` of `get_test_statistic`."""
        return statistic

    def create_vague_prior(self, mean: float, *variance_arguments: float) -> Prior:
        """Return the weak component of a robust mixture, which dominates after a prior-data conflict."""
        return self.create_prior(mean, 1.0, *variance_arguments)

    def compute_sample_size_from_moments(self, mean: float, sd: float) -> float:
        """Return the effective sample size of the prior with `mean` and `sd`.

        Families with `has_unknown_variance` do not implement this.
        """
        raise NotImplementedError

    def vectorized_relative_log_evidence(self, prior: Prior, summary: Reals) -> Reals:
        """Return `vectorized_log_evidence_kernel` to about 1e-5, plus any function of `summary` alone.

        A family may override this with a faster formula. Only values from one call are comparable.
        """
        return self.vectorized_log_evidence_kernel(prior, summary)

    def derive_parameters(self, first_parameter: Reals) -> dict[str, Reals]:
        """Return the values of the parameters that the first one determines."""
        return {self.parameters[0]: first_parameter}

    def to_first_parameter(self, parameter: str, x: Reals) -> Reals:
        """Invert `derive_parameters`: return the first parameter at which `parameter` has the value `x`."""
        return x

    def log_likelihood(self, totals: Statistics, parameter: str, x: Reals) -> Reals | None:
        if self.has_unknown_variance:
            return super().log_likelihood(totals, parameter, x)
        first_parameter = np.clip(self.to_first_parameter(parameter, x), -1e300, 1e300)
        return super().log_likelihood(totals, self.parameters[0], first_parameter)

    def compute_joint_mode(
        self, prior: Prior, totals: Statistics, parameters: Collection[str]
    ) -> dict[str, Any]:
        mode = self.get_first_marginal(self.compute_posterior(prior, totals)).mode()
        return {} if mode is None else self.derive_parameters(mode)

    def compute_mixture_mode(self, weights: Sequence[float], posteriors: Sequence[Prior]) -> dict[str, Any]:
        mode = create_mixture(weights, list(map(self.get_first_marginal, posteriors))).mode()
        return {} if mode is None else self.derive_parameters(mode)

    def sample_parameters(
        self, prior: Prior, totals: Statistics, rng: Generator, sample_count: int
    ) -> dict[str, Reals]:
        marginal = self.get_first_marginal(self.compute_posterior(prior, totals))
        return self.derive_parameters(marginal.sample(rng, sample_count))


AnyScalarFamily = ScalarFamily[Any, Any, Any]
