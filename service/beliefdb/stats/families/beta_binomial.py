"""The `beta_binomial` family: Bernoulli trials with a beta prior on the probability of success."""

import operator
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from msgspec import Meta

from beliefdb.errors import Invalid
from beliefdb.stats.distributions import discrete
from beliefdb.stats.families.base import PredictionTarget
from beliefdb.stats.families.beta_base import BetaFamily, BetaPrior
from beliefdb.stats.families.field_types import Batch, Count, EmptyKnown
from beliefdb.stats.families.field_validation import check_same_length
from beliefdb.stats.families.labels import FamilyLabels
from beliefdb.stats.numerics import exact_sums, special_functions
from beliefdb.stats.numerics.exact_sums import Statistics
from beliefdb.stats.numerics.transforms import LOGIT, Reals

# The literal lets integers pass without conversion to float, which would take four times as long.
Bit = Literal[0, 1] | Annotated[float, Meta(ge=0, le=1, multiple_of=1, description="0 or 1")]


class BetaBinomialBatch(Batch, frozen=True):
    """Outcomes of trials, or a count of successes with a count of trials or failures."""

    forms = (("successes", "trials"), ("successes", "failures"), ("values",))

    values: list[Bit | bool] | None = None
    # With lists, one batch holds many summaries.
    successes: Count | list[Count] | None = None
    trials: Count | list[Count] | None = None
    failures: Count | list[Count] | None = None

    def is_raw(self) -> bool:
        return self.values is not None or isinstance(self.successes, list)


class BetaBinomial(BetaFamily[EmptyKnown, BetaBinomialBatch]):
    """A probability of success. p ~ Beta(alpha, beta), and each trial succeeds with probability p."""

    name = "beta_binomial"
    labels = FamilyLabels(
        "a probability: so many out of so many",
        "it, in %,",
        lambda percent: percent / 100,
        default_prediction=("trials", 20),
        proportions=("p",),
    )
    known_type = EmptyKnown
    batch_type = BetaBinomialBatch
    presets: ClassVar = {"flat": {"alpha": 1, "beta": 1}, "jeffreys": {"alpha": 0.5, "beta": 0.5}}
    example: ClassVar = {
        "prior": {"alpha": 2, "beta": 10},
        "batch": {"successes": 8, "trials": 20},
    }
    prediction_fields = ("trials",)
    prediction_name = "successes"
    sample_size_definition = "alpha + beta: the number of trials that the prior is worth"
    sampling_model = "binomial"

    def create_empty_statistics(self) -> Statistics:
        return {"successes": 0, "trials": 0}

    def count_observations(self, totals: Statistics) -> exact_sums.ExactNumber:
        trials: exact_sums.ExactNumber = totals["trials"]
        return trials

    def summarize_batch(self, batch: BetaBinomialBatch) -> Statistics:
        batch.check_form()
        if batch.values is not None:
            return {"successes": int(sum(batch.values)), "trials": len(batch.values)}
        if batch.trials is None:
            successes, failures = _sum_counts(batch.successes, "failures", batch.failures)
            return {"successes": successes, "trials": successes + failures}
        successes, trials = _sum_counts(batch.successes, "trials", batch.trials)
        return {"successes": successes, "trials": trials}

    def count_outcomes(self, statistics: Statistics) -> tuple[exact_sums.ExactNumber, exact_sums.ExactNumber]:
        return statistics["successes"], statistics["trials"] - statistics["successes"]

    def get_predictive(
        self, prior: BetaPrior, totals: Statistics, target: PredictionTarget
    ) -> discrete.BetaBinomial:
        posterior = self.compute_posterior(prior, totals)
        return discrete.BetaBinomial(target.trials or 1, posterior.alpha, posterior.beta)

    def log_evidence_constant(self, statistics: Statistics, batch: BetaBinomialBatch | None) -> float:
        """Return the maximum log-likelihood, which for a summary includes the binomial coefficient."""
        counts = np.array(self.to_float_summary(statistics))
        is_sequence = batch is None or batch.is_raw()
        return special_functions.multinomial_max_log_likelihood(counts, is_sequence)

    def get_test_statistic(
        self,
        prior: BetaPrior,
        totals_before: Statistics,
        statistics: Statistics,
        batch: BetaBinomialBatch | None,
    ) -> tuple[discrete.BetaBinomial, float] | None:
        if not statistics["trials"]:
            return None
        predictive = self.get_predictive(prior, totals_before, PredictionTarget(trials=statistics["trials"]))
        return predictive, statistics["successes"]

    def estimate_from_test_statistic(self, predictive: discrete.BetaBinomial, statistic: Reals) -> Reals:
        return statistic / predictive.trials

    def create_prior(self, mean: float, sample_size: float, *variance_arguments: float) -> BetaPrior:
        return BetaPrior(mean * sample_size, (1 - mean) * sample_size)

    def get_effective_sample_size(self, prior: BetaPrior) -> float:
        return prior.alpha + prior.beta

    def compute_sample_size_from_moments(self, mean: float, sd: float) -> float:
        return mean / sd * (1 - mean) / sd - 1

    def compute_elir(self, prior: BetaPrior) -> float | None:
        if min(prior.alpha, prior.beta) < 1:
            return None
        # The factor p^(alpha - 1) contributes beta, unless it is constant. The other factor is symmetric.
        return (prior.beta if prior.alpha > 1 else 0.0) + (prior.alpha if prior.beta > 1 else 0.0)

    def log_fisher_information(self, t: Reals) -> Reals:
        return LOGIT.log_jacobian(t)


def _sum_counts(successes: Any, other_field: str, other_counts: Any) -> tuple[int, int]:
    """Validate and sum `successes` and `other_counts`, which are two counts or two lists of counts.

    `other_field` is "trials" or "failures".
    """
    is_list = isinstance(successes, list)
    if is_list != isinstance(other_counts, list):
        raise Invalid(
            f"one of successes and {other_field} is a list; expected two counts, or two lists",
            field="successes",
            related_field=other_field,
        )
    if not is_list:
        successes = [successes]
        other_counts = [other_counts]
    check_same_length(other_field, other_counts, "successes", successes)
    if other_field == "trials" and any(map(operator.gt, successes, other_counts, strict=True)):
        index = list(map(operator.gt, successes, other_counts, strict=True)).index(True)
        subscript = f"[{index}]" if is_list else ""
        raise Invalid(
            f"successes{subscript} is {successes[index]:.0f}; "
            f"expected no more than trials{subscript}, which is {other_counts[index]:.0f}",
            field="successes",
            related_field="trials",
            row_index=index if is_list else None,
        )
    return sum(map(int, successes)), sum(map(int, other_counts))
