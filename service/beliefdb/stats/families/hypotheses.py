"""The `hypotheses` family: Bayes' rule over a finite set of hypotheses.

For each hypothesis, the statistics hold the exact sum of the logarithms of its nonzero likelihoods, and the
count of its zero likelihoods. A zero is counted, and not added as -inf, so that a retraction can subtract it.
"""

import math
import operator
from collections.abc import Collection
from typing import Annotated, Any, ClassVar

import numpy as np
from msgspec import Meta
from numpy.random import Generator

from beliefdb import limits
from beliefdb.errors import Invalid, TooLarge, format_value
from beliefdb.stats.distributions.discrete import Binomial
from beliefdb.stats.distributions.mixture import create_mixture
from beliefdb.stats.families.base import (
    Family,
    MaximumLikelihoodEstimate,
    PosteriorSummary,
    PredictionTarget,
    PredictiveDistribution,
    validate_choice,
)
from beliefdb.stats.families.field_types import Batch, Probability
from beliefdb.stats.families.field_validation import (
    PROBABILITY_SUM_TOLERANCE,
    check_magnitude,
    count_labels,
    normalize_labels,
)
from beliefdb.stats.families.labels import FamilyLabels
from beliefdb.stats.numerics import exact_sums
from beliefdb.stats.numerics.exact_sums import Statistics
from beliefdb.stats.numerics.fraction import Fraction
from beliefdb.stats.numerics.transforms import Reals
from beliefdb.validation import strings
from beliefdb.validation.json_decoder import StrictStruct, format_suggestion

# A likelihood can be a density, so it may exceed 1.
Likelihood = Annotated[float, Meta(ge=0, description="a number of at least 0")]


class HypothesesPrior(StrictStruct, frozen=True):
    """The probability of each hypothesis."""

    probabilities: dict[str, Probability]


class HypothesesKnown(StrictStruct, frozen=True):
    """For each outcome, its probability under each hypothesis."""

    likelihoods: dict[str, dict[str, Probability]] | None = None


class HypothesesBatch(Batch, frozen=True):
    """Outcomes from `known.likelihoods`, or the likelihood of one observation under each hypothesis."""

    forms = (("values",), ("likelihoods",))

    values: list[str] | None = None
    likelihoods: dict[str, Likelihood] | None = None


class Hypotheses(Family[HypothesesPrior, HypothesesKnown, HypothesesBatch]):
    """Which of several hypotheses holds, by Bayes' rule.

    A batch gives its own likelihood under each, or names outcomes from `known.likelihoods`.
    Likelihoods are never renormalised. The flat prior takes its hypotheses from that table.
    """

    name = "hypotheses"
    labels = FamilyLabels("which hypothesis holds")
    prior_type = HypothesesPrior
    known_type = HypothesesKnown
    batch_type = HypothesesBatch
    presets: ClassVar = {"flat": {}}
    tolerance = 1e-12
    prediction_fields = ("trials", "category")
    example: ClassVar = {
        "prior": {"probabilities": {"ill": 0.05, "well": 0.95}},
        "known": {
            "likelihoods": {"positive": {"ill": 0.9, "well": 0.08}, "negative": {"ill": 0.1, "well": 0.92}}
        },
        "batch": {"values": ["positive"]},
    }

    def __init__(self, known: object = None) -> None:
        super().__init__(known)
        table = normalize_labels("known.likelihoods", self.known.likelihoods or {}, field="likelihoods")
        self._likelihoods_by_outcome = {
            outcome: normalize_labels(_format_outcome_path(outcome), likelihoods, field="likelihoods")
            for outcome, likelihoods in table.items()
        }

    def get_preset(self, name: str) -> dict[str, Any]:
        if not self._likelihoods_by_outcome:
            raise Invalid(
                f"prior is {format_value(name)}, which needs known.likelihoods to name the hypotheses"
            )
        hypotheses = next(iter(self._likelihoods_by_outcome.values()))
        return _create_uniform_prior(hypotheses)

    def get_preset_like(self, prior: HypothesesPrior, preset: str) -> object:
        return _create_uniform_prior(prior.probabilities)

    def validate_prior(self, prior: HypothesesPrior) -> HypothesesPrior:
        if len(prior.probabilities) > limits.MAX_HYPOTHESES:
            raise TooLarge(
                f"prior has {len(prior.probabilities):,} hypotheses; the limit is {limits.MAX_HYPOTHESES:,}"
            )
        probabilities = normalize_labels("prior.probabilities", prior.probabilities, field="probabilities")
        total = math.fsum(probabilities.values())
        if abs(total - 1) > PROBABILITY_SUM_TOLERANCE:
            raise Invalid(f"prior.probabilities sum to {format_value(total)}; expected 1")
        min_nonzero_probability = min(filter(None, probabilities.values()))
        check_magnitude("a number in prior.probabilities", min_nonzero_probability)
        for outcome, likelihoods in self._likelihoods_by_outcome.items():
            _check_hypothesis_names(_format_outcome_path(outcome), likelihoods, probabilities)
        return HypothesesPrior(probabilities)

    def create_empty_statistics(self) -> Statistics:
        return {"n": 0, "outcomes": {}, "zero_likelihoods": {}, "log_likelihoods": {}}

    def summarize_batch(self, batch: HypothesesBatch) -> Statistics:
        batch.check_form()
        if batch.likelihoods is not None:
            likelihoods = normalize_labels("likelihoods", batch.likelihoods, field="likelihoods")
            return _summarize_likelihoods([(likelihoods, 1)], outcome_counts={})
        outcome_counts = self._count_outcomes(batch.values or [])
        observations = [
            (self._likelihoods_by_outcome[outcome], count) for outcome, count in outcome_counts.items()
        ]
        return _summarize_likelihoods(observations, outcome_counts)

    def validate_statistics(self, prior: HypothesesPrior, totals: Statistics, statistics: Statistics) -> None:
        if statistics["n"]:
            _check_hypothesis_names(
                "likelihoods", statistics["log_likelihoods"], prior.probabilities, field="likelihoods"
            )
        if all(name in statistics["zero_likelihoods"] for name in _get_possible_hypotheses(prior, totals)):
            raise Invalid(
                "the batch has likelihood 0 under every hypothesis that is still possible",
                field="values" if statistics["outcomes"] else "likelihoods",
            )

    def validate_prior_revision(
        self, old_prior: HypothesesPrior, new_prior: HypothesesPrior, totals: Statistics
    ) -> None:
        if totals["n"]:
            _check_hypothesis_names("prior.probabilities", new_prior.probabilities, old_prior.probabilities)
        if not _get_possible_hypotheses(new_prior, totals):
            raise Invalid("the data rules out every hypothesis that this prior allows")

    def compute_posterior(self, prior: HypothesesPrior, totals: Statistics) -> HypothesesPrior:
        """Return probabilities proportional to prior probability * likelihood."""
        if not totals["n"]:
            return prior
        _, weights = _compute_scaled_weights(prior, totals)
        total_weight = math.fsum(weights.values())
        return HypothesesPrior({name: weights.get(name, 0.0) / total_weight for name in prior.probabilities})

    def summarize_posterior(
        self, prior: HypothesesPrior, totals: Statistics, parameter: str | None = None
    ) -> PosteriorSummary:
        posterior = self.compute_posterior(prior, totals)
        if parameter is not None:
            name = validate_choice(strings.validate_label(parameter, "parameter"), prior.probabilities)
            posterior = HypothesesPrior({name: posterior.probabilities[name]})
        return PosteriorSummary(
            prior, exact_sums.round_statistics(totals), posterior, proper=True, marginals={}
        )

    def compute_mle(
        self, totals: Statistics, parameters: Collection[str]
    ) -> dict[str, MaximumLikelihoodEstimate]:
        return {}

    def compute_joint_mode(
        self, prior: HypothesesPrior, totals: Statistics, parameters: Collection[str]
    ) -> dict[str, Any]:
        """Return the most probable hypothesis, or None for it if there is a tie."""
        probabilities = self.compute_posterior(prior, totals).probabilities
        max_probability = max(probabilities.values())
        modes = [name for name, probability in probabilities.items() if probability == max_probability]
        return {"hypothesis": modes[0] if len(modes) == 1 else None}

    def sample_parameters(
        self, prior: HypothesesPrior, totals: Statistics, rng: Generator, sample_count: int
    ) -> dict[str, Reals]:
        probabilities = self.compute_posterior(prior, totals).probabilities
        names = np.array(list(probabilities), object)
        return {"hypothesis": rng.choice(names, sample_count, p=list(probabilities.values()))}

    def get_predictive(
        self, prior: HypothesesPrior, totals: Statistics, target: PredictionTarget
    ) -> PredictiveDistribution:
        """Return the probability of each outcome, or the count distribution of `target.category`."""
        if not self._likelihoods_by_outcome:
            raise Invalid(
                "this belief has no known.likelihoods, so it defines no outcomes; "
                "read posterior.probabilities"
            )
        probabilities = self.compute_posterior(prior, totals).probabilities
        if target.category is None:
            return {
                outcome: math.fsum(
                    probabilities[name] * likelihood for name, likelihood in likelihoods.items()
                )
                for outcome, likelihoods in self._likelihoods_by_outcome.items()
            }
        outcome = strings.validate_label(target.category, "category")
        validate_choice(outcome, self._likelihoods_by_outcome, "category")
        trials = target.trials or 1
        max_hypotheses = limits.MAX_SAMPLED_NUMBERS // min(trials, limits.MAX_SUMMED_COUNTS)
        if len(probabilities) > max_hypotheses:
            raise TooLarge(
                f"a count in {trials:,} trials supports at most {max_hypotheses:,} hypotheses, "
                f"and there are {len(probabilities):,}; expected fewer trials"
            )
        likelihoods = self._likelihoods_by_outcome[outcome]
        binomials = [Binomial(trials, likelihoods[name]) for name in probabilities]
        mixture: PredictiveDistribution = create_mixture(list(probabilities.values()), binomials)
        return mixture

    def log_evidence_kernel(
        self, prior: HypothesesPrior, totals_before: Statistics, statistics: Statistics
    ) -> float:
        """Return log(E(totals after) / E(totals before)) minus the batch's maximum log-likelihood.

        E is the sum over hypotheses of prior probability * likelihood.
        """
        totals_after = exact_sums.add_statistics(totals_before, statistics)
        exact_before, remainder_before = _compute_log_evidence(prior, totals_before)
        exact_after, remainder_after = _compute_log_evidence(prior, totals_after)
        exact_difference = exact_after - exact_before - _get_max_log_likelihood(statistics)
        return float(exact_difference) + (remainder_after - remainder_before)

    def log_evidence_constant(self, statistics: Statistics, batch: HypothesesBatch | None) -> float:
        """Return the batch's maximum log-likelihood."""
        return float(_get_max_log_likelihood(statistics))

    def estimate_cost_microseconds(self, totals: Statistics) -> int:
        return 100 + 20 * exact_sums.count_numbers(totals)

    def _count_outcomes(self, values: list[str]) -> dict[str, int]:
        """Return the count of each outcome in `values`, after checking that `known.likelihoods` has it."""
        outcome_counts = count_labels("values", values)
        if outcome_counts and not self._likelihoods_by_outcome:
            raise Invalid(
                "values need known.likelihoods, which this belief lacks; expected likelihoods", field="values"
            )
        for outcome in outcome_counts:
            if outcome not in self._likelihoods_by_outcome:
                suggestion = format_suggestion(outcome, self._likelihoods_by_outcome)
                normalized_values = (strings.validate_label(value, "values") for value in values)
                raise Invalid(
                    f"{format_value(outcome)} is not a known outcome; {suggestion}",
                    field="values",
                    row_index=operator.indexOf(normalized_values, outcome),
                )
        return outcome_counts


def _create_uniform_prior(hypotheses: Collection[str]) -> dict[str, Any]:
    """Return the JSON of the prior that gives all `hypotheses` the same probability."""
    return {"probabilities": {name: 1 / len(hypotheses) for name in hypotheses}}


def _compute_scaled_weights(
    prior: HypothesesPrior, totals: Statistics
) -> tuple[exact_sums.ExactNumber, dict[str, float]]:
    """Return the maximum log-likelihood M, and prior * exp(log-likelihood - M) for each possible hypothesis.

    Log-likelihoods grow with the data while their differences may stay small, so M is subtracted exactly.
    """
    log_likelihoods = {
        name: totals["log_likelihoods"].get(name, 0) for name in _get_possible_hypotheses(prior, totals)
    }
    max_log_likelihood = max(log_likelihoods.values())
    weights = {
        name: prior.probabilities[name] * math.exp(log_likelihood - max_log_likelihood)
        for name, log_likelihood in log_likelihoods.items()
    }
    return max_log_likelihood, weights


def _compute_log_evidence(prior: HypothesesPrior, totals: Statistics) -> tuple[exact_sums.ExactNumber, float]:
    """Return the log evidence of `totals` as two terms: an exact one that can be huge, and a small float."""
    max_log_likelihood, weights = _compute_scaled_weights(prior, totals)
    return max_log_likelihood, math.log(math.fsum(weights.values()))


def _get_max_log_likelihood(statistics: Statistics) -> Any:
    """Return the largest finite log-likelihood in `statistics`, or 0 if there is none."""
    finite_log_likelihoods = (
        log_likelihood
        for name, log_likelihood in statistics["log_likelihoods"].items()
        if name not in statistics["zero_likelihoods"]
    )
    return max(finite_log_likelihoods, default=0)


def _summarize_likelihoods(
    observations: list[tuple[dict[str, float], int]], outcome_counts: dict[str, int]
) -> Statistics:
    """Return the statistics of `observations`, each the likelihoods by hypothesis and a repeat count."""
    zero_counts: dict[str, int] = {}
    log_likelihoods: dict[str, exact_sums.ExactNumber] = {}
    for likelihoods, count in observations:
        for name, likelihood in likelihoods.items():
            # A zero likelihood adds 0, so that every hypothesis has a key in `log_likelihoods`.
            log_likelihood = math.log(likelihood) if likelihood else 0.0
            log_likelihoods[name] = log_likelihoods.get(name, 0) + count * Fraction(log_likelihood)
            if not likelihood:
                zero_counts[name] = zero_counts.get(name, 0) + count
    return {
        "n": sum(count for _, count in observations),
        "outcomes": outcome_counts,
        "zero_likelihoods": zero_counts,
        "log_likelihoods": log_likelihoods,
    }


def _get_possible_hypotheses(prior: HypothesesPrior, totals: Statistics) -> list[str]:
    """Return the hypotheses whose prior probability and likelihood are both nonzero."""
    return [
        name
        for name, probability in prior.probabilities.items()
        if probability and name not in totals["zero_likelihoods"]
    ]


def _check_hypothesis_names(
    path: str, names: Collection[str], hypotheses: Collection[str], field: str | None = None
) -> None:
    """Raise `Invalid` unless `names`, the keys of the object at `path`, are exactly `hypotheses`."""
    for name in names:
        if name not in hypotheses:
            suggestion = format_suggestion(name, hypotheses)
            raise Invalid(
                f"{path} has {format_value(name)}, which is not a hypothesis; {suggestion}", field=field
            )
    for name in hypotheses:
        if name not in names:
            raise Invalid(
                f"{path} lacks {format_value(name)}; expected a number for every hypothesis", field=field
            )


def _format_outcome_path(outcome: str) -> str:
    """Return the path of the likelihoods of `outcome`, for error messages."""
    return f"known.likelihoods[{format_value(outcome)}]"
