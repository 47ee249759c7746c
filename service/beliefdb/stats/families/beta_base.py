"""The base class of families with a beta prior on a probability of success."""

import math
from abc import abstractmethod
from collections.abc import Collection

import numpy as np
from scipy.special import gammaln

from beliefdb.stats.distributions import Beta
from beliefdb.stats.families.base import MaximumLikelihoodEstimate
from beliefdb.stats.families.field_types import Batch, Shape
from beliefdb.stats.families.field_validation import check_shape_magnitude
from beliefdb.stats.families.scalar_base import MAX_DIRECT_GAMMALN_ARGUMENT, ScalarFamily
from beliefdb.stats.numerics import exact_sums, special_functions
from beliefdb.stats.numerics.exact_sums import ExactNumber, Statistics
from beliefdb.stats.numerics.transforms import LOGIT, Reals
from beliefdb.validation.json_decoder import StrictStruct


class BetaPrior(StrictStruct, frozen=True):
    """The hyperparameters of a beta distribution."""

    alpha: Shape
    beta: Shape


class BetaFamily[Known: StrictStruct, Data: Batch](ScalarFamily[BetaPrior, Known, Data]):
    """A probability p with a beta prior and a likelihood proportional to p^successes * (1 - p)^failures."""

    parameters = ("p",)
    prior_type = BetaPrior
    transform = LOGIT

    @abstractmethod
    def count_outcomes(self, statistics: Statistics) -> tuple[ExactNumber, ExactNumber]:
        """Return the successes and the failures in `statistics`."""

    def validate_prior(self, prior: BetaPrior) -> BetaPrior:
        check_shape_magnitude("prior.alpha", prior.alpha)
        check_shape_magnitude("prior.beta", prior.beta)
        return prior

    def compute_posterior(self, prior: BetaPrior, totals: Statistics) -> BetaPrior:
        """Return Beta(alpha + successes, beta + failures)."""
        successes, failures = self.count_outcomes(totals)
        return BetaPrior(
            exact_sums.add_and_round(prior.alpha, successes),
            exact_sums.add_and_round(prior.beta, failures),
        )

    def get_marginals(self, posterior: BetaPrior) -> tuple[Beta] | None:
        if not posterior.alpha or not posterior.beta:
            return None
        return (self.get_first_marginal(posterior),)

    def get_first_marginal(self, posterior: BetaPrior) -> Beta:
        return Beta(posterior.alpha, posterior.beta)

    def compute_mle(
        self, totals: Statistics, parameters: Collection[str]
    ) -> dict[str, MaximumLikelihoodEstimate]:
        successes, failures = self.count_outcomes(totals)
        trials = successes + failures
        return {"p": compute_proportion_mle(successes, trials)} if trials else {}

    def to_float_summary(self, statistics: Statistics) -> tuple[float, float]:
        """Return the successes and the failures."""
        successes, failures = self.count_outcomes(statistics)
        return float(successes), float(failures)

    def vectorized_log_evidence_kernel(self, prior: BetaPrior, summary: Reals) -> Reals:
        """Return log(B(alpha + successes, beta + failures) / B(alpha, beta)) - max log-likelihood."""
        stacked = np.array(np.broadcast_arrays(prior.alpha, prior.beta, *summary))
        alpha_and_beta, counts = stacked[:2], stacked[2:]
        return special_functions.dirichlet_log_evidence_kernel(alpha_and_beta, counts)

    def vectorized_relative_log_evidence(self, prior: BetaPrior, summary: Reals) -> Reals:
        successes, failures = summary
        concentration = prior.alpha + prior.beta
        posterior_concentration = concentration + (successes + failures)
        if not np.max(posterior_concentration) < MAX_DIRECT_GAMMALN_ARGUMENT:
            return self.vectorized_log_evidence_kernel(prior, summary)
        numerator = gammaln(prior.alpha + successes) + gammaln(prior.beta + failures) + gammaln(concentration)
        return numerator - gammaln(prior.alpha) - gammaln(prior.beta) - gammaln(posterior_concentration)

    def vectorized_posterior(self, prior: BetaPrior, summary: Reals) -> BetaPrior:
        successes, failures = summary
        return BetaPrior(prior.alpha + successes, prior.beta + failures)

    def to_link_moments(self, prior: BetaPrior) -> tuple[Reals, Reals]:
        return np.log(prior.alpha / prior.beta), 1 / prior.alpha + 1 / prior.beta

    def from_link_moments(self, prior: BetaPrior, mean: Reals, variance: Reals) -> BetaPrior:
        odds = np.exp(mean)
        alpha = (1 + odds) / variance
        return BetaPrior(alpha, alpha / odds)

    def create_vague_prior(self, mean: float, *variance_arguments: float) -> BetaPrior:
        return BetaPrior(1.0, 1.0)


def compute_proportion_mle(
    count: exact_sums.ExactNumber, n: exact_sums.ExactNumber
) -> MaximumLikelihoodEstimate:
    """Return p = `count` / `n`, with the standard error sqrt(p (1 - p) / n)."""
    return MaximumLikelihoodEstimate(float(count / n), math.sqrt(count * (n - count) / n**3))
