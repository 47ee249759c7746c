"""The base class of families whose hyperparameters are a few scalars, so that their priors can be mixed."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from msgspec.structs import astuple

from beliefdb.stats.distributions import Continuous
from beliefdb.stats.families.base import Family, PosteriorSummary, index_marginals
from beliefdb.stats.families.field_types import Batch
from beliefdb.stats.numerics import exact_sums
from beliefdb.stats.numerics.exact_sums import Statistics
from beliefdb.stats.numerics.transforms import Reals
from beliefdb.validation.json_decoder import StrictStruct


class MixableFamily[Prior: StrictStruct, Known: StrictStruct, Data: Batch](Family[Prior, Known, Data]):
    """A family with scalar hyperparameters and a fixed list of parameters."""

    parameters: ClassVar[tuple[str, ...]]
    # The parameters that describe the variance of single values, which the dynamic model holds constant.
    spread_parameters: ClassVar[tuple[str, ...]] = ()
    # The typical time for the estimates of the marginals that have no closed form.
    quadrature_microseconds: ClassVar[int] = 0
    # The time to compare such a marginal with others, which is longest with little data.
    comparison_microseconds: ClassVar[int] = 0

    @abstractmethod
    def get_marginals(self, posterior: Prior) -> tuple[Continuous, ...] | None:
        """Return the marginal of each of `parameters`, or None if `posterior` is improper."""

    @abstractmethod
    def to_float_summary(self, statistics: Statistics) -> tuple[float, ...]:
        """Round `statistics` to floats, after doing exactly every subtraction that could cancel."""

    @abstractmethod
    def vectorized_log_evidence_kernel(self, prior: Prior, summary: Reals) -> Reals:
        """Return `log_evidence_kernel` for many batches at once.

        `summary` is a result of `to_float_summaries`. Each hyperparameter of `prior` may be an array too.
        """

    @abstractmethod
    def compute_mixture_mode(self, weights: Sequence[float], posteriors: Sequence[Prior]) -> dict[str, Any]:
        """Return `compute_joint_mode` for the mixture of `posteriors` with `weights`."""

    def summarize_posterior(
        self, prior: Prior, totals: Statistics, parameter: str | None = None
    ) -> PosteriorSummary:
        posterior = self.compute_posterior(prior, totals)
        marginals = self.get_marginals(posterior)
        return PosteriorSummary(
            prior=prior,
            totals=exact_sums.round_statistics(totals),
            posterior=posterior,
            proper=marginals is not None,
            marginals=index_marginals(self.parameters, marginals, parameter),
        )

    def log_evidence_kernel(self, prior: Prior, totals_before: Statistics, statistics: Statistics) -> float:
        return float(self.log_evidence_kernels(prior, [totals_before], [statistics])[0])

    def log_evidence_kernels(
        self, prior: Prior, totals_before: Sequence[Statistics], batch_statistics: Sequence[Statistics]
    ) -> Reals:
        # The prior of each batch is the posterior of the data before it.
        batch_priors = self.stack_priors([self.compute_posterior(prior, totals) for totals in totals_before])
        return self.vectorized_log_evidence_kernel(batch_priors, self.to_float_summaries(batch_statistics))

    def estimate_cost_microseconds(self, totals: Statistics) -> int:
        return 40

    def to_float_summaries(self, batch_statistics: Sequence[Statistics]) -> Reals:
        """Return an array whose columns are the `to_float_summary` of each item of `batch_statistics`."""
        return np.array([self.to_float_summary(statistics) for statistics in batch_statistics], float).T

    def stack_priors(self, priors: Sequence[Prior]) -> Prior:
        """Return one prior whose hyperparameters are arrays, with an element for each of `priors`."""
        return self.prior_type(*np.array([astuple(prior) for prior in priors], float).T)


AnyMixableFamily = MixableFamily[Any, Any, Any]
