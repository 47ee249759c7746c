"""The `negative_binomial` family: the failures before a known number of successes, with a beta prior on p.

`beta_base` has the update and the evidence kernel. Each value adds `known.successes` successes.
"""

import math
from typing import Annotated, ClassVar

import numpy as np
from msgspec import Meta
from scipy.special import log_expit

from beliefdb.limits import MAX_COUNT
from beliefdb.stats.distributions.discrete import BetaNegativeBinomial
from beliefdb.stats.families.base import PredictionTarget
from beliefdb.stats.families.beta_base import BetaFamily, BetaPrior
from beliefdb.stats.families.field_types import Batch, Count
from beliefdb.stats.families.labels import FamilyLabels
from beliefdb.stats.numerics import exact_sums, special_functions
from beliefdb.stats.numerics.exact_sums import ExactNumber, Statistics
from beliefdb.stats.numerics.transforms import Reals
from beliefdb.validation.json_decoder import StrictStruct


class NegativeBinomialKnown(StrictStruct, frozen=True):
    """The number of successes that ends a run of trials."""

    successes: Annotated[
        float, Meta(ge=1, le=MAX_COUNT, multiple_of=1, description="a whole number from 1 to 1e15")
    ]


class NegativeBinomialBatch(Batch, frozen=True):
    """The number of failures in each run."""

    forms = (("values",),)

    values: list[Count] | None = None


class NegativeBinomial(BetaFamily[NegativeBinomialKnown, NegativeBinomialBatch]):
    """A probability of success, from runs that stop at known.successes successes. p ~ Beta(alpha, beta), and
    a value is the number of failures in one run. With 1 success, the values are geometric.
    """

    name = "negative_binomial"
    labels = FamilyLabels(
        "a probability, from the failures before a success",
        "it, in %,",
        lambda percent: percent / 100,
        proportions=("p",),
    )
    known_type = NegativeBinomialKnown
    batch_type = NegativeBinomialBatch
    presets: ClassVar = {"flat": {"alpha": 1, "beta": 1}, "jeffreys": {"alpha": 0, "beta": 0.5}}
    example: ClassVar = {
        "prior": {"alpha": 3, "beta": 9},
        "known": {"successes": 1},
        "batch": {"values": [4, 0, 7]},
    }
    prediction_name = "failures"
    sample_size_definition = "alpha / known.successes: the number of values that the prior is worth"
    sampling_model = "negative_binomial"

    def create_empty_statistics(self) -> Statistics:
        return {"n": 0, "failures": 0}

    def summarize_batch(self, batch: NegativeBinomialBatch) -> Statistics:
        batch.check_form()
        values = batch.values or []
        return {"n": len(values), "failures": int(exact_sums.sum_exactly(values))}

    def count_outcomes(self, statistics: Statistics) -> tuple[ExactNumber, ExactNumber]:
        return statistics["n"] * int(self.known.successes), statistics["failures"]

    def get_predictive(
        self, prior: BetaPrior, totals: Statistics, target: PredictionTarget
    ) -> BetaNegativeBinomial:
        posterior = self.compute_posterior(prior, totals)
        return BetaNegativeBinomial(self.known.successes, posterior.alpha, posterior.beta)

    def log_evidence_constant(
        self, statistics: Statistics, batch: NegativeBinomialBatch | None
    ) -> float | None:
        """Return the log-likelihood of the batch's values at the maximum-likelihood estimate of p."""
        successes, failures = self.to_float_summary(statistics)
        if not failures:
            return 0.0
        if self.known.successes == 1:
            return special_functions.multinomial_max_log_likelihood(
                np.array([successes, failures]), ordered=True
            )
        if batch is None:
            return None
        values = np.array(batch.values)
        counts = np.array(np.broadcast_arrays(self.known.successes, values))
        expected_counts = np.outer([successes, failures], counts.sum(axis=0)) / (successes + failures)
        half_deviances = special_functions.poisson_half_deviance(counts, expected_counts).sum(axis=0)
        return math.fsum(
            special_functions.negative_binomial_max_logpmf(self.known.successes, values) - half_deviances
        )

    def get_test_statistic(
        self,
        prior: BetaPrior,
        totals_before: Statistics,
        statistics: Statistics,
        batch: NegativeBinomialBatch | None,
    ) -> tuple[BetaNegativeBinomial, float] | None:
        successes, failures = self.to_float_summary(statistics)
        if not successes:
            return None
        posterior = self.compute_posterior(prior, totals_before)
        return BetaNegativeBinomial(successes, posterior.alpha, posterior.beta), failures

    def estimate_from_test_statistic(self, predictive: BetaNegativeBinomial, statistic: Reals) -> Reals:
        return predictive.successes / (predictive.successes + statistic)

    def create_prior(self, mean: float, sample_size: float, *variance_arguments: float) -> BetaPrior:
        alpha = sample_size * self.known.successes
        return BetaPrior(alpha, alpha * (1 - mean) / mean)

    def get_effective_sample_size(self, prior: BetaPrior) -> float:
        return prior.alpha / self.known.successes

    def compute_sample_size_from_moments(self, mean: float, sd: float) -> float:
        return (mean / sd * (1 - mean) / sd - 1) * mean / self.known.successes

    def compute_elir(self, prior: BetaPrior) -> float | None:
        alpha, beta = prior.alpha, prior.beta
        if min(alpha, beta) < 1:
            return None
        # The factor (1 - p)^(beta - 1) contributes the second term, unless it is constant.
        numerator = (alpha - 1) * beta + (alpha * (alpha + 1) if beta > 1 else 0.0)
        return numerator / (alpha + beta) / self.known.successes

    def log_fisher_information(self, t: Reals) -> Reals:
        return math.log(self.known.successes) + log_expit(-t)
