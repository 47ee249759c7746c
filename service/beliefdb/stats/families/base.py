"""The interface of a family: a likelihood with its conjugate prior, as functions of exact totals.

A batch is reduced to its sufficient `statistics`, and the `totals` are the exact sum of the statistics of
all batches. The posterior depends only on the prior and the totals, so the order of batches has no effect.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from itertools import zip_longest
from typing import Any, ClassVar, NamedTuple

import numpy as np
from msgspec import Struct
from numpy.random import Generator

from beliefdb.errors import Invalid, format_value
from beliefdb.stats.distributions import Continuous, Distribution
from beliefdb.stats.families.field_types import Batch
from beliefdb.stats.families.labels import FamilyLabels
from beliefdb.stats.numerics import exact_sums
from beliefdb.stats.numerics.exact_sums import Statistics
from beliefdb.stats.numerics.transforms import Reals
from beliefdb.validation.json_decoder import StrictStruct, convert_value, format_suggestion

# The distribution of a future number, or the probability of each future outcome.
PredictiveDistribution = Distribution | dict[str, float]


class PosteriorSummary(Struct, frozen=True):
    """A prior, totals and their posterior, limited to the categories that one response includes."""

    prior: StrictStruct
    totals: dict[str, Any]
    posterior: StrictStruct
    proper: bool
    # The marginal of each parameter. The values are None if the posterior is improper.
    marginals: dict[str, Continuous | None]
    categories_omitted: int = 0


class PredictionTarget(Struct, frozen=True):
    """The future data that a prediction is about. A family reads only its `prediction_fields`."""

    trials: int | None = None
    exposure: float | None = None
    x: list[float] | None = None
    category: str | None = None
    parameter: str | None = None


class MaximumLikelihoodEstimate(NamedTuple):
    """A maximum-likelihood estimate, with the standard error from the Fisher information at the estimate."""

    value: float
    standard_error: float


class Family[Prior: StrictStruct, Known: StrictStruct, Data: Batch](ABC):
    """The base class of families. Instances are immutable.

    The docstring of a registered subclass states its model, and `/v1/families` serves it to users.
    """

    name: str
    labels: ClassVar[FamilyLabels]
    prior_type: type[Prior]
    known_type: type[Known]
    batch_type: type[Data]
    # A valid `prior` and `batch`, and `known` if the family has constants.
    example: ClassVar[dict[str, Any]]
    # The hyperparameters of each preset prior, by name.
    presets: ClassVar[dict[str, dict[str, Any]]]
    # The version of the formulas, stored in each entry. To change a formula, register a subclass that
    # overrides it and increments this. Replay verifies earlier entries with the base class.
    rules: int = 1
    # The relative error that replay accepts in values computed with logarithms, which vary by processor.
    tolerance: ClassVar[float] = 0.0
    # The fields of `PredictionTarget` that `get_predictive` reads.
    prediction_fields: tuple[str, ...] = ()
    # The name of the predicted quantity in responses.
    prediction_name: str = "values"

    def __init__(self, known: object = None) -> None:
        """Create the family with the likelihood's constants `known`, which is decoded JSON."""
        self.known = convert_value({} if known is None else known, self.known_type, "known")

    # The prior.

    def parse_prior(self, prior: object) -> Prior:
        """Return validated hyperparameters from `prior`, which is a JSON object or the name of a preset."""
        if isinstance(prior, str):
            if prior not in self.presets:
                suggestion = format_suggestion(prior, self.presets)
                raise Invalid(f"prior is {format_value(prior)}, which is not a preset; {suggestion}")
            prior = self.get_preset(prior)
        return self.validate_prior(convert_value(prior, self.prior_type, "prior"))

    @abstractmethod
    def validate_prior(self, prior: Prior) -> Prior:
        """Check the constraints that `prior_type` cannot express, and return the normalized prior."""

    def get_preset(self, name: str) -> dict[str, Any]:
        """Return the hyperparameters of the preset `name` as JSON."""
        return self.presets[name]

    def get_preset_like(self, prior: Prior, preset: str) -> object:
        """Return an input for `parse_prior` that applies `preset` to the same parameters as `prior`."""
        return preset

    def get_base_family(self) -> Family[Any, Known, Data]:
        """Return the family with this likelihood and a prior that is not a mixture."""
        return self

    # The statistics.

    @abstractmethod
    def create_empty_statistics(self) -> Statistics:
        """Return the totals of zero batches."""

    @abstractmethod
    def summarize_batch(self, batch: Data) -> Statistics:
        """Validate `batch` and return its sufficient statistics.

        They depend on neither the prior nor the totals, so they can be computed without a lock.
        """

    def are_statistics_close(self, stored: Statistics, recomputed: Statistics) -> bool:
        """Return whether two summaries of a batch differ only by the rounding of different processors."""
        return exact_sums.is_close(stored, recomputed, self.tolerance)

    def validate_statistics(self, prior: Prior, totals: Statistics, statistics: Statistics) -> None:  # noqa: B027
        """Raise a `Refusal` if `statistics` cannot be added to `totals` under `prior`."""

    def validate_prior_revision(self, old_prior: Prior, new_prior: Prior, totals: Statistics) -> None:
        """Raise a `Refusal` if `new_prior` is incompatible with the existing `totals`."""
        self.validate_statistics(new_prior, self.create_empty_statistics(), totals)

    def count_observations(self, totals: Statistics) -> exact_sums.ExactNumber:
        """Return the number of values, rows, trials or events in `totals`."""
        count: exact_sums.ExactNumber = totals.get("n", 0)
        return count

    def format_statistics(self, statistics: Statistics) -> dict[str, Any]:
        """Return the statistics of a batch in the rounded form that a response includes."""
        return exact_sums.round_statistics(statistics)

    # The posterior.

    @abstractmethod
    def compute_posterior(self, prior: Prior, totals: Statistics) -> Prior:
        """Return the posterior's hyperparameters, computed exactly and rounded once."""

    @abstractmethod
    def summarize_posterior(
        self, prior: Prior, totals: Statistics, parameter: str | None = None
    ) -> PosteriorSummary:
        """Return the posterior with its marginals: all of them, or only that of `parameter`."""

    def is_proper(self, prior: Prior, totals: Statistics) -> bool:
        """Return whether the posterior has a finite integral."""
        return self.summarize_posterior(prior, totals).proper

    @abstractmethod
    def compute_mle(
        self, totals: Statistics, parameters: Collection[str]
    ) -> dict[str, MaximumLikelihoodEstimate]:
        """Return the maximum-likelihood estimates of those `parameters` that the data determines."""

    def log_likelihood(self, totals: Statistics, parameter: str, x: Reals) -> Reals | None:
        """Return the log-likelihood of `parameter` at `x` up to a constant, or None if it is not integrable.

        Any other parameters are integrated out under the flat prior.
        """
        summary = self.summarize_posterior(self.parse_prior("flat"), totals, parameter)
        marginal = summary.marginals[parameter]
        return None if marginal is None else marginal.logpdf(x)

    # The remaining methods require a proper posterior.

    @abstractmethod
    def compute_joint_mode(
        self, prior: Prior, totals: Statistics, parameters: Collection[str]
    ) -> dict[str, Any]:
        """Return the joint posterior mode by parameter, omitting parameters that have no unique mode."""

    @abstractmethod
    def sample_parameters(
        self, prior: Prior, totals: Statistics, rng: Generator, sample_count: int
    ) -> dict[str, Reals]:
        """Return joint posterior samples of the parameters that `summarize_posterior` includes."""

    @abstractmethod
    def get_predictive(
        self, prior: Prior, totals: Statistics, target: PredictionTarget
    ) -> PredictiveDistribution:
        """Return the posterior predictive distribution of `target`."""

    def sample_predictive_rows(
        self, prior: Prior, totals: Statistics, rng: Generator, sample_count: int
    ) -> dict[str, Reals]:
        """Return joint samples of future rows, for a family whose `get_predictive` covers one column."""
        raise NotImplementedError

    @abstractmethod
    def log_evidence_kernel(self, prior: Prior, totals_before: Statistics, statistics: Statistics) -> float:
        """Return log p(batch | earlier data) minus `log_evidence_constant`.

        The constant is independent of the prior. It can be so large that including it would round away the
        significant digits of a Bayes factor or of a mixture's weights.
        """

    def log_evidence_constant(self, statistics: Statistics, batch: Data | None) -> float | None:
        """Return the term of the log evidence that `log_evidence_kernel` omits.

        `batch` is None if its raw values were redacted. The result is None if the term depends on them.
        """
        return 0.0

    def log_evidence_kernels(
        self, prior: Prior, totals_before: Sequence[Statistics], batch_statistics: Sequence[Statistics]
    ) -> Reals:
        """Return `log_evidence_kernel` for each pair of items of `totals_before` and `batch_statistics`."""
        pairs = zip(totals_before, batch_statistics, strict=True)
        return np.array([self.log_evidence_kernel(prior, totals, statistics) for totals, statistics in pairs])

    def estimate_cost_microseconds(self, totals: Statistics) -> int:
        """Estimate the time that `log_evidence_kernels` takes for each batch."""
        return 200 + exact_sums.count_numbers(totals)

    def get_test_statistic(
        self, prior: Prior, totals_before: Statistics, statistics: Statistics, batch: Data | None
    ) -> tuple[Distribution, float] | None:
        """Return the predictive distribution and the observed value of a batch's count, total or mean.

        The result is None if the family has no such statistic for this batch.
        """
        return None

    def get_test_statistics(
        self, prior: Prior, totals_before: Statistics, statistics: Statistics, batch: Data | None
    ) -> list[tuple[Distribution, float]]:
        """Return all independent tests of a batch. Only a family with more than one overrides this."""
        test_statistic = self.get_test_statistic(prior, totals_before, statistics, batch)
        return [] if test_statistic is None else [test_statistic]


def validate_choice(value: str, choices: Collection[str], field: str = "parameter") -> str:
    """Return `value` if it is one of `choices`, or raise `Invalid` about `field`."""
    if value not in choices:
        raise Invalid(f"{field} is {format_value(value)}; {format_suggestion(value, choices)}")
    return value


def index_marginals(
    parameters: Sequence[str], marginals: Sequence[Continuous] | None, selected_parameter: str | None
) -> dict[str, Continuous | None]:
    """Map each of `parameters`, or only `selected_parameter`, to its marginal (None if improper)."""
    by_parameter: dict[str, Continuous | None] = dict(zip_longest(parameters, marginals or ()))
    if selected_parameter is None:
        return by_parameter
    validate_choice(selected_parameter, parameters)
    return {selected_parameter: by_parameter[selected_parameter]}
