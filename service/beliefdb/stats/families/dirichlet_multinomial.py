"""The `dirichlet_multinomial` family: categorical values with a Dirichlet prior on their probabilities.

A vocabulary is closed if the prior has no `size`, and open if it has one. A category is named if it is in
`prior.alpha` or in the totals. The unnamed categories of an open vocabulary are never enumerated, because
there can be 1e15 of them.
"""

import heapq
from collections.abc import Collection
from itertools import repeat
from typing import Annotated, Any, ClassVar

import numpy as np
from msgspec import Meta
from msgspec.structs import replace
from numpy.random import Generator

from beliefdb import limits
from beliefdb.errors import Invalid, TooLarge, format_value
from beliefdb.stats.distributions import Beta, Continuous
from beliefdb.stats.distributions.base import sample_log_gamma
from beliefdb.stats.distributions.discrete import BetaBinomial
from beliefdb.stats.families.base import (
    Family,
    MaximumLikelihoodEstimate,
    PosteriorSummary,
    PredictionTarget,
    PredictiveDistribution,
    validate_choice,
)
from beliefdb.stats.families.beta_base import compute_proportion_mle
from beliefdb.stats.families.field_types import Batch, Count, Shape
from beliefdb.stats.families.field_validation import check_shape_magnitude, count_labels, normalize_labels
from beliefdb.stats.families.labels import FamilyLabels
from beliefdb.stats.numerics import exact_sums, special_functions
from beliefdb.stats.numerics.exact_sums import FloatArray, Statistics
from beliefdb.stats.numerics.fraction import Fraction
from beliefdb.stats.numerics.transforms import Reals
from beliefdb.validation import strings
from beliefdb.validation.json_decoder import StrictStruct, format_suggestion

VocabularySize = Annotated[
    float, Meta(ge=2, le=limits.MAX_COUNT, multiple_of=1, description="a whole number from 2 to 1e15")
]


class DirichletPrior(StrictStruct, frozen=True):
    """The hyperparameters of a Dirichlet distribution. An open vocabulary has `default_alpha` and `size`."""

    alpha: dict[str, Shape]
    default_alpha: Shape | None = None
    size: VocabularySize | None = None


class DirichletMultinomialKnown(StrictStruct, frozen=True):
    """The number of categories, which a preset prior requires."""

    size: VocabularySize | None = None


class DirichletMultinomialBatch(Batch, frozen=True):
    """Observed categories, or the count of each category."""

    forms = (("values",), ("counts",))

    values: list[str] | None = None
    counts: dict[str, Count] | None = None


class DirichletMultinomial(Family[DirichletPrior, DirichletMultinomialKnown, DirichletMultinomialBatch]):
    """The shares of categories. shares ~ Dirichlet(alpha), and a value ~ Categorical(shares).

    An open vocabulary has `size` categories in all. Each one not named in `alpha` has
    `default_alpha`, and takes its name when first observed. A preset takes its size from `known.size`.
    """

    name = "dirichlet_multinomial"
    labels = FamilyLabels("the shares of categories")
    prior_type = DirichletPrior
    known_type = DirichletMultinomialKnown
    batch_type = DirichletMultinomialBatch
    presets: ClassVar = {"flat": {"default_alpha": 1}, "jeffreys": {"default_alpha": 0.5}}
    example: ClassVar = {
        "prior": {"alpha": {"warfarin": 2, "aspirin": 1, "ibuprofen": 1, "other": 10}},
        "batch": {"counts": {"warfarin": 50, "aspirin": 5, "ibuprofen": 2, "other": 43}},
    }
    prediction_fields = ("trials", "category")

    def get_preset(self, name: str) -> dict[str, Any]:
        if self.known.size is None:
            raise Invalid(
                f'prior is {format_value(name)}, which needs the number of categories: "known": {{"size": 6}}'
            )
        return {"alpha": {}, **self.presets[name], "size": self.known.size}

    def get_preset_like(self, prior: DirichletPrior, preset: str) -> object:
        return {"alpha": {}, **self.presets[preset], "size": prior.size or len(prior.alpha)}

    def validate_prior(self, prior: DirichletPrior) -> DirichletPrior:
        _check_category_limit(len(prior.alpha))
        alpha = normalize_labels("prior.alpha", prior.alpha, field="alpha")
        if (prior.default_alpha is None) != (prior.size is None):
            raise Invalid("prior has only one of default_alpha and size; an open vocabulary needs both")
        size = int(prior.size or len(alpha))
        if size < max(2, len(alpha)):
            raise Invalid(
                f"prior.alpha names {len(alpha)} categories; expected at least 2, and no more than size"
            )
        if self.known.size not in (None, size):
            raise Invalid(
                f"known.size is {format_value(self.known.size)}; expected the prior's, which is {size}"
            )
        check_shape_magnitude("prior.default_alpha", prior.default_alpha)
        min_nonzero_alpha = min(filter(None, alpha.values()), default=0)
        check_shape_magnitude("a number in prior.alpha", min_nonzero_alpha)
        return replace(prior, alpha=alpha, size=None if prior.size is None else size)

    def create_empty_statistics(self) -> Statistics:
        return {"n": 0, "counts": {}}

    def summarize_batch(self, batch: DirichletMultinomialBatch) -> Statistics:
        batch.check_form()
        if batch.counts is None:
            counts = count_labels("values", batch.values or [])
        else:
            _check_category_limit(len(batch.counts), field="counts")
            float_counts = normalize_labels("counts", batch.counts, field="counts")
            counts = {category: int(count) for category, count in float_counts.items()}
        return {"n": sum(counts.values()), "counts": counts}

    def validate_statistics(self, prior: DirichletPrior, totals: Statistics, statistics: Statistics) -> None:
        """Reject categories that are outside a closed vocabulary, or that overflow an open one.

        These errors have no `field`, because the statistics are the same for `values` and `counts`.
        """
        total_counts = totals["counts"]
        batch_counts = statistics["counts"]
        new_categories = [
            category
            for category in batch_counts
            if category not in prior.alpha and category not in total_counts
        ]
        if not new_categories:
            return
        if prior.size is None:
            suggestion = format_suggestion(new_categories[0], prior.alpha)
            raise Invalid(f"{format_value(new_categories[0])} is not a category of this belief; {suggestion}")

        # A count of 0 does not name a category.
        new_categories = [category for category in new_categories if batch_counts[category]]
        # This upper bound takes constant time, unlike the exact count.
        max_named_count = len(prior.alpha) + len(total_counts) + len(new_categories)
        if not new_categories or max_named_count <= min(prior.size, limits.MAX_CATEGORIES):
            return
        named_count = _count_named_categories(prior, total_counts)
        unnamed_count = int(prior.size) - named_count
        if len(new_categories) > unnamed_count:
            raise Invalid(
                f"{format_value(new_categories[unnamed_count])} would exceed the number of categories; "
                f"size is {format_value(prior.size)}"
            )
        _check_category_limit(named_count + len(new_categories))

    def validate_prior_revision(
        self, old_prior: DirichletPrior, new_prior: DirichletPrior, totals: Statistics
    ) -> None:
        if new_prior.size is None:
            for category in totals["counts"]:
                if category not in new_prior.alpha:
                    raise Invalid(f"prior.alpha lacks {format_value(category)}, which occurs in the data")
        super().validate_prior_revision(old_prior, new_prior, totals)

    def compute_posterior(self, prior: DirichletPrior, totals: Statistics) -> DirichletPrior:
        """Return Dirichlet(alpha + counts), with the prior's categories first and the others by name."""
        categories = [*prior.alpha, *sorted(totals["counts"].keys() - prior.alpha)]
        return _update_categories(prior, totals, categories)

    def summarize_posterior(
        self, prior: DirichletPrior, totals: Statistics, parameter: str | None = None
    ) -> PosteriorSummary:
        counts = totals["counts"]
        # Only the keys are used. Skip the merge if possible, because `counts` can be large.
        named_categories = {**prior.alpha, **counts} if prior.alpha else counts
        if parameter is None:
            categories = _select_top_categories(prior, counts, list(named_categories))
        else:
            categories = [strings.validate_label(parameter, "parameter")]
            if prior.size is None or prior.size == len(named_categories):
                validate_choice(categories[0], named_categories)

        posterior = _update_categories(prior, totals, categories)
        is_proper = self.is_proper(prior, totals)
        marginals: dict[str, Continuous | None] = dict.fromkeys(categories)
        if is_proper:
            alpha_sum = _sum_posterior_alpha(prior, totals)
            for category in categories:
                # Subtract exactly: next to a count of 1e15, the remainder can be below the rounding error.
                prior_alpha = prior.alpha.get(category, prior.default_alpha or 0.0)
                remainder = exact_sums.add_and_round(-prior_alpha, alpha_sum - counts.get(category, 0))
                marginals[category] = Beta(posterior.alpha[category], remainder)

        included_alpha = {
            category: prior.alpha[category] for category in categories if category in prior.alpha
        }
        included_counts = {category: counts[category] for category in categories if category in counts}
        included_named_count = sum(category in named_categories for category in categories)
        return PosteriorSummary(
            prior=replace(prior, alpha=included_alpha),
            totals=exact_sums.round_statistics({"n": totals["n"], "counts": included_counts}),
            posterior=posterior,
            proper=is_proper,
            marginals=marginals,
            categories_omitted=len(named_categories) - included_named_count,
        )

    def format_statistics(self, statistics: Statistics) -> dict[str, Any]:
        counts = statistics["counts"]
        categories = _select_top_categories(DirichletPrior({}), counts, list(counts))
        formatted = {"n": statistics["n"], "counts": {category: counts[category] for category in categories}}
        if len(categories) < len(counts):
            formatted["categories_omitted"] = len(counts) - len(categories)
        return formatted

    def is_proper(self, prior: DirichletPrior, totals: Statistics) -> bool:
        """Return whether every category, named or not, has a positive posterior alpha."""
        counts = totals["counts"]
        if prior.default_alpha == 0 and _count_named_categories(prior, counts) != prior.size:
            return False
        return all(alpha or category in counts for category, alpha in prior.alpha.items())

    def compute_mle(
        self, totals: Statistics, parameters: Collection[str]
    ) -> dict[str, MaximumLikelihoodEstimate]:
        if not totals["n"]:
            return {}
        return {
            category: compute_proportion_mle(totals["counts"].get(category, 0), totals["n"])
            for category in parameters
        }

    def log_likelihood(self, totals: Statistics, parameter: str, x: Reals) -> Reals:
        """Return the binomial log-likelihood of the category `parameter` against all the others."""
        count = totals["counts"].get(parameter, 0)
        alpha = exact_sums.add_and_round(1.0, count)
        beta = exact_sums.add_and_round(1.0, totals["n"] - count)
        return Beta(alpha, beta).logpdf(x)

    def compute_joint_mode(
        self, prior: DirichletPrior, totals: Statistics, parameters: Collection[str]
    ) -> dict[str, Any]:
        """Return (alpha - 1) / (sum of alpha - size) for each category, unless there is no unique mode."""
        alpha = self.compute_posterior(prior, totals).alpha
        size = int(prior.size or len(alpha))
        default_alpha = prior.default_alpha or 0.0
        denominator = _sum_posterior_alpha(prior, totals) - size
        alpha_values = list(alpha.values())
        if len(alpha) < size:
            alpha_values.append(default_alpha)
        if denominator <= 0 or min(alpha_values) < 1:
            return {}  # the density is uniform or unbounded
        return {
            category: (alpha.get(category, default_alpha) - 1) / float(denominator) for category in parameters
        }

    def sample_parameters(
        self, prior: DirichletPrior, totals: Statistics, rng: Generator, sample_count: int
    ) -> dict[str, Reals]:
        """Normalize independent gamma variates, in log space because a tiny alpha makes them underflow."""
        named_categories = list({**prior.alpha, **totals["counts"]})
        categories = _select_top_categories(prior, totals["counts"], named_categories)
        alpha = _aggregate_posterior_alpha(prior, totals, categories)
        log_variates = sample_log_gamma(rng, alpha[:, None], (len(alpha), sample_count))
        probabilities = np.exp(log_variates - np.logaddexp.reduce(log_variates))
        # The row of the aggregated other categories, if there is one, is dropped.
        return dict(zip(categories, probabilities, strict=False))

    def get_predictive(
        self, prior: DirichletPrior, totals: Statistics, target: PredictionTarget
    ) -> PredictiveDistribution:
        """Return the probability of each named category, or the count distribution of `target.category`."""
        if target.category is None:
            alpha_sum = float(_sum_posterior_alpha(prior, totals))
            posterior = self.compute_posterior(prior, totals)
            return {category: alpha / alpha_sum for category, alpha in posterior.alpha.items()}
        category = strings.validate_label(target.category, "category")
        if prior.size is None or _count_named_categories(prior, totals["counts"]) == prior.size:
            validate_choice(category, {**prior.alpha, **totals["counts"]}, "category")
        alpha_and_beta = _aggregate_posterior_alpha(prior, totals, [category]).tolist()
        return BetaBinomial(target.trials or 1, *alpha_and_beta)

    def log_evidence_kernel(
        self, prior: DirichletPrior, totals_before: Statistics, statistics: Statistics
    ) -> float:
        """Return log(B(alpha + counts) / B(alpha)) minus the maximum log-likelihood.

        B is the multivariate beta function.
        """
        nonzero_counts = {category: float(count) for category, count in statistics["counts"].items() if count}
        alpha = _aggregate_posterior_alpha(prior, totals_before, list(nonzero_counts))
        counts = list(nonzero_counts.values())
        if len(alpha) > len(counts):
            counts.append(0.0)  # for the aggregated other categories
        return float(special_functions.dirichlet_log_evidence_kernel(alpha, np.array(counts)))

    def log_evidence_constant(self, statistics: Statistics, batch: DirichletMultinomialBatch | None) -> float:
        """Return the maximum log-likelihood, which for `counts` includes the multinomial coefficient."""
        counts = np.array(list(statistics["counts"].values()), float)
        is_sequence = batch is None or batch.is_raw()
        return special_functions.multinomial_max_log_likelihood(counts, is_sequence)


def _sum_posterior_alpha(prior: DirichletPrior, totals: Statistics) -> Fraction:
    """Return the exact sum of the posterior's alpha over all categories, named or not."""
    default_count = int(prior.size or len(prior.alpha)) - len(prior.alpha)
    explicit_sum = exact_sums.sum_exactly(list(prior.alpha.values()))
    prior_sum: Fraction = explicit_sum + default_count * Fraction(prior.default_alpha or 0)
    return prior_sum + Fraction(totals["n"])


def _aggregate_posterior_alpha(
    prior: DirichletPrior, totals: Statistics, categories: list[str]
) -> FloatArray:
    """Return the posterior alpha of each of `categories`, then the sum for all others if that is positive."""
    prior_alpha = _look_up_values(prior.alpha, categories, prior.default_alpha or 0)
    posterior_alpha = prior_alpha + _look_up_values(totals["counts"], categories, 0)
    remainder = (
        _sum_posterior_alpha(prior, totals)
        - exact_sums.sum_exactly(prior_alpha.tolist())
        - sum(totals["counts"].get(category, 0) for category in categories)
    )
    if remainder > 0:
        return np.append(posterior_alpha, float(remainder))
    return posterior_alpha


def _update_categories(prior: DirichletPrior, totals: Statistics, categories: list[str]) -> DirichletPrior:
    """Return the posterior, with only `categories` in its `alpha`."""
    counts = totals["counts"]
    default_alpha = prior.default_alpha or 0.0
    alpha = {
        category: exact_sums.add_and_round(prior.alpha.get(category, default_alpha), counts.get(category, 0))
        for category in categories
    }
    return replace(prior, alpha=alpha)


def _select_top_categories(prior: DirichletPrior, counts: dict[str, int], categories: list[str]) -> list[str]:
    """Return those of `categories` that a response includes. `categories` starts with the prior's.

    If all of them fit, the prior's come first and the others follow by name. Otherwise the result is the
    `MAX_CATEGORIES_PER_RESPONSE` with the largest posterior alpha, in descending order with ties by name.
    """
    max_count = limits.MAX_CATEGORIES_PER_RESPONSE
    if len(categories) <= max_count:
        return [*prior.alpha, *sorted(categories[len(prior.alpha) :])]
    prior_alpha = _look_up_values(prior.alpha, categories, prior.default_alpha or 0)
    alpha = _look_up_values(counts, categories, 0) + prior_alpha
    threshold = np.partition(alpha, -max_count)[-max_count]
    top_indexes = np.flatnonzero(alpha > threshold).tolist()
    top_indexes.sort(key=lambda index: (-alpha[index], categories[index]))
    tied_categories = map(categories.__getitem__, np.flatnonzero(alpha == threshold).tolist())
    top_categories = [categories[index] for index in top_indexes]
    return top_categories + heapq.nsmallest(max_count - len(top_categories), tied_categories)


def _look_up_values(mapping: dict[str, Any], categories: list[str], default: float) -> FloatArray:
    """Return an array of the value of each of `categories` in `mapping`, or `default` if it is absent."""
    if not mapping:
        return np.full(len(categories), default, np.float64)
    return np.fromiter(map(mapping.get, categories, repeat(default)), np.float64, len(categories))


def _count_named_categories(prior: DirichletPrior, counts: dict[str, int]) -> int:
    """Return the number of categories that are in `prior.alpha` or in `counts`."""
    return len(counts) + sum(category not in counts for category in prior.alpha)


def _check_category_limit(category_count: int, field: str | None = None) -> None:
    """Raise `TooLarge` if `category_count` exceeds `MAX_CATEGORIES`."""
    if category_count > limits.MAX_CATEGORIES:
        raise TooLarge(
            f"the belief would name {category_count:,} categories; the limit is {limits.MAX_CATEGORIES:,}",
            field=field,
        )
