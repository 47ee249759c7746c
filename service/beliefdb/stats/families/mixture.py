"""A scalar family whose prior is a finite mixture of its conjugate priors."""

import math
from collections.abc import Collection, Sequence
from functools import cache
from typing import Any, cast

import numpy as np
from msgspec import defstruct
from msgspec.structs import astuple
from numpy.random import Generator

from beliefdb import limits
from beliefdb.errors import Invalid, TooLarge, format_value
from beliefdb.stats.distributions import Distribution
from beliefdb.stats.distributions.mixture import create_mixture, sample_components
from beliefdb.stats.families.base import (
    Family,
    MaximumLikelihoodEstimate,
    PosteriorSummary,
    PredictionTarget,
    PredictiveDistribution,
    index_marginals,
)
from beliefdb.stats.families.field_types import Probability
from beliefdb.stats.families.field_validation import PROBABILITY_SUM_TOLERANCE
from beliefdb.stats.families.mixable_base import AnyMixableFamily
from beliefdb.stats.numerics import exact_sums
from beliefdb.stats.numerics.exact_sums import Statistics
from beliefdb.stats.numerics.transforms import Reals
from beliefdb.validation.json_decoder import StrictStruct


@cache
def _define_mixture_types(prior_type: Any) -> tuple[Any, Any]:
    """Return the struct types of a component and of a mixture of priors of `prior_type`.

    A component has the fields of `prior_type`, followed by `weight`.
    """
    component_type: Any = defstruct(
        f"Weighted{prior_type.__name__}", [("weight", Probability)], bases=(prior_type,), frozen=True
    )
    mixture_type = defstruct(
        "MixturePrior", [("mixture", list[component_type])], bases=(StrictStruct,), frozen=True
    )
    return component_type, mixture_type


class MixtureFamily(Family[Any, Any, Any]):
    """The likelihood of the family `base`, under a mixture of that family's priors."""

    # The weights are computed from logarithms that can be as large as the square root of the sample size.
    tolerance = 1e-6

    def __init__(self, base: AnyMixableFamily) -> None:
        """Create the mixture family of `base`, whose `known` is already validated."""
        self.base = base
        self._component_type, self.prior_type = _define_mixture_types(cast(Any, base.prior_type))
        self.name = base.name
        self.known = base.known
        self.known_type = base.known_type
        self.batch_type = base.batch_type
        self.rules = base.rules
        self.prediction_fields = base.prediction_fields
        self.prediction_name = base.prediction_name

    # Methods that do not depend on the prior delegate to the base family.

    def get_base_family(self) -> AnyMixableFamily:
        return self.base

    def create_empty_statistics(self) -> Statistics:
        return self.base.create_empty_statistics()

    def summarize_batch(self, batch: Any) -> Statistics:
        return self.base.summarize_batch(batch)

    def are_statistics_close(self, stored: Statistics, recomputed: Statistics) -> bool:
        return self.base.are_statistics_close(stored, recomputed)

    def count_observations(self, totals: Statistics) -> exact_sums.ExactNumber:
        return self.base.count_observations(totals)

    def compute_mle(
        self, totals: Statistics, parameters: Collection[str]
    ) -> dict[str, MaximumLikelihoodEstimate]:
        return self.base.compute_mle(totals, parameters)

    def log_likelihood(self, totals: Statistics, parameter: str, x: Reals) -> Reals | None:
        return self.base.log_likelihood(totals, parameter, x)

    def log_evidence_constant(self, statistics: Statistics, batch: Any) -> float | None:
        return self.base.log_evidence_constant(statistics, batch)

    # The prior.

    def validate_prior(self, prior: Any) -> Any:
        if len(prior.mixture) > limits.MAX_MIXTURE_COMPONENTS:
            raise TooLarge(
                f"prior.mixture has {len(prior.mixture):,} components; "
                f"the limit is {limits.MAX_MIXTURE_COMPONENTS}"
            )
        weights, components = self.split_prior(prior)
        total_weight = math.fsum(weights)
        if abs(total_weight - 1) > PROBABILITY_SUM_TOLERANCE:
            raise Invalid(f"the weights of prior.mixture sum to {format_value(total_weight)}; expected 1")
        for index, component in enumerate(components):
            if self.base.get_marginals(self.base.validate_prior(component)) is None:
                raise Invalid(f"prior.mixture[{index}] is improper; a mixture needs proper components")
        return prior

    def split_prior(self, prior: Any) -> tuple[list[float], list[Any]]:
        """Return the weights of the mixture `prior`, and its components as priors of the base family."""
        weights = [component.weight for component in prior.mixture]
        components = [self.base.prior_type(*astuple(component)[:-1]) for component in prior.mixture]
        return weights, components

    def join_components(self, weights: Sequence[float], components: Sequence[Any]) -> Any:
        """Return the mixture with `weights` and `components`. This is the inverse of `split_prior`."""
        weighted_components = [
            self._component_type(*astuple(component), weight)
            for weight, component in zip(weights, components, strict=True)
        ]
        return self.prior_type(weighted_components)

    # The posterior.

    def compute_posterior(self, prior: Any, totals: Statistics) -> Any:
        """Update each component, and make its weight proportional to prior weight * evidence."""
        if not any(totals.values()):
            return prior
        weights = np.exp(self.compute_log_weights(prior, [totals])[:, 0]).tolist()
        _, components = self.split_prior(prior)
        posteriors = [self.base.compute_posterior(component, totals) for component in components]
        return self.join_components(weights, posteriors)

    def summarize_posterior(
        self, prior: Any, totals: Statistics, parameter: str | None = None
    ) -> PosteriorSummary:
        posterior = self.compute_posterior(prior, totals)
        weights, components = self.split_prior(posterior)
        marginals_by_component = [self.base.get_marginals(component) or () for component in components]
        marginals = [
            create_mixture(weights, parameter_marginals)
            for parameter_marginals in zip(*marginals_by_component, strict=True)
        ]
        return PosteriorSummary(
            prior=prior,
            totals=exact_sums.round_statistics(totals),
            posterior=posterior,
            proper=True,
            marginals=index_marginals(self.base.parameters, marginals, parameter),
        )

    def is_proper(self, prior: Any, totals: Statistics) -> bool:
        """Return True, because `validate_prior` rejects improper components."""
        return True

    def compute_joint_mode(
        self, prior: Any, totals: Statistics, parameters: Collection[str]
    ) -> dict[str, Any]:
        return self.base.compute_mixture_mode(*self.split_prior(self.compute_posterior(prior, totals)))

    def sample_parameters(
        self, prior: Any, totals: Statistics, rng: Generator, sample_count: int
    ) -> dict[str, Reals]:
        weights, components = self.split_prior(self.compute_posterior(prior, totals))
        empty_totals = self.create_empty_statistics()

        def sample_component(component: Any, row_count: int) -> Reals:
            """Return `row_count` joint samples of `component`, with one column for each parameter."""
            samples = self.base.sample_parameters(component, empty_totals, rng, row_count)
            return np.column_stack(list(samples.values()))

        total_weight = sum(weights)
        weighted_components = [
            (weight / total_weight, component) for weight, component in zip(weights, components, strict=True)
        ]
        rows = sample_components(rng, sample_count, weighted_components, sample_component)
        return dict(zip(self.base.parameters, rows.T, strict=True))

    def get_predictive(
        self, prior: Any, totals: Statistics, target: PredictionTarget
    ) -> PredictiveDistribution:
        weights, components = self.split_prior(self.compute_posterior(prior, totals))
        empty_totals = self.create_empty_statistics()
        predictives = [self.base.get_predictive(component, empty_totals, target) for component in components]
        mixture: Distribution = create_mixture(weights, predictives)
        return mixture

    def get_test_statistics(
        self, prior: Any, totals_before: Statistics, statistics: Statistics, batch: Any
    ) -> list[tuple[Distribution, float]]:
        weights, components = self.split_prior(self.compute_posterior(prior, totals_before))
        empty_totals = self.create_empty_statistics()
        tests_by_component = [
            self.base.get_test_statistics(component, empty_totals, statistics, batch)
            for component in components
        ]
        # The existence of a statistic and its observed value depend only on the batch.
        return [
            (create_mixture(weights, [predictive for predictive, _ in tests]), tests[0][1])
            for tests in zip(*tests_by_component, strict=True)
        ]

    def log_evidence_kernel(self, prior: Any, totals_before: Statistics, statistics: Statistics) -> float:
        return float(self.log_evidence_kernels(prior, [totals_before], [statistics])[0])

    def log_evidence_kernels(
        self, prior: Any, totals_before: Sequence[Statistics], batch_statistics: Sequence[Statistics]
    ) -> Reals:
        """Return log(sum over components of weight * exp(kernel)), with the weights before each batch."""
        _, components = self.split_prior(prior)
        kernels = [
            self.base.log_evidence_kernels(component, totals_before, batch_statistics)
            for component in components
        ]
        return np.logaddexp.reduce(self.compute_log_weights(prior, totals_before) + kernels)

    def estimate_cost_microseconds(self, totals: Statistics) -> int:
        return 4 * self.base.estimate_cost_microseconds(totals)

    def compute_log_weights(self, prior: Any, totals_sequence: Sequence[Statistics]) -> Reals:
        """Return the log posterior weights: a row for each component and a column for each of the totals."""
        weights, components = self.split_prior(prior)
        hyperparameter_columns = [array[:, None] for array in astuple(self.base.stack_priors(components))]
        summaries = self.base.to_float_summaries(totals_sequence)[:, None]
        kernels = self.base.vectorized_log_evidence_kernel(
            self.base.prior_type(*hyperparameter_columns), summaries
        )
        with np.errstate(divide="ignore"):
            # Subtract the largest kernel first, so that a huge kernel does not round away the prior weights.
            max_kernels = kernels[np.array(weights) > 0].max(axis=0)
            log_weights = np.log(weights)[:, None] + (kernels - max_kernels)
        return log_weights - np.logaddexp.reduce(log_weights)
