"""Translate a rule about a posterior probability into the counts of successes or events that meet it."""

import math
from bisect import bisect_left
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
lazy from scipy import stats

from beliefdb import limits
from beliefdb.errors import Invalid, format_value
from beliefdb.stats.analysis.posterior import Posterior
from beliefdb.stats.families.base import PredictionTarget
from beliefdb.stats.families.model import Model
from beliefdb.stats.numerics import exact_sums
from beliefdb.stats.numerics.exact_sums import Statistics
from beliefdb.stats.numerics.fraction import Fraction
from beliefdb.stats.numerics.transforms import Reals


class CountLikelihood(NamedTuple):
    """The distribution of a count, given a sample size and the value of the parameter."""

    count_field: str
    size_field: str
    # Whether the size is a whole number that bounds the count, so that the parameter is at most 1.
    is_bounded: bool
    pmf: Callable[[Reals, float, float], Reals]

    def get_max_count(self, size: float) -> int:
        """Return the largest count that a sample of `size` can have."""
        return int(size if self.is_bounded else limits.MAX_COUNT)

    def check_value(self, value: float, field: str) -> None:
        """Raise Invalid about `field` unless the parameter can have `value`."""
        if value < 0 or (self.is_bounded and value > 1):
            expected = "a proportion from 0 to 1" if self.is_bounded else "a rate of at least 0"
            raise Invalid(f"{field} is {format_value(value)}; expected {expected}")


_LIKELIHOODS = {
    "beta_binomial": CountLikelihood(
        "successes", "trials", True, lambda counts, trials, p: stats.binom.pmf(counts, trials, p)
    ),
    "gamma_poisson": CountLikelihood(
        "events", "exposure", False, lambda counts, exposure, rate: stats.poisson.pmf(counts, exposure * rate)
    ),
}


class StoppingRule(NamedTuple):
    """Stop if the probability above `value`, or below it unless `is_upper`, exceeds `probability`."""

    value: float
    is_upper: bool
    probability: float


class CountRange(NamedTuple):
    """The counts from `low` to `high` inclusive. It is empty if `low` exceeds `high`."""

    low: float
    high: float

    def contains_counts(self, counts: Reals) -> Reals:
        """Return whether each of `counts` is in the range."""
        return np.logical_and(self.low <= counts, counts <= self.high)


EMPTY_RANGE = CountRange(1, 0)


def get_count_likelihood(family_name: str) -> CountLikelihood:
    """Return the likelihood of the family `family_name`, or raise Invalid if its data is not one count."""
    if family_name not in _LIKELIHOODS:
        expected = " or ".join(map(format_value, _LIKELIHOODS))
        raise Invalid(f"family is {format_value(family_name)}; for a trial, expected {expected}")
    return _LIKELIHOODS[family_name]


def find_stopping_counts(model: Model, totals: Statistics, size: float, rule: StoppingRule) -> CountRange:
    """Return the counts in a further sample of `size` for which the posterior meets `rule`.

    Both likelihoods have a monotone likelihood ratio, so under any prior the counts form one tail.
    """
    likelihood = get_count_likelihood(model.family.name)
    max_count = likelihood.get_max_count(size)

    def add_sample(count: int) -> Statistics:
        sample = {likelihood.count_field: count, likelihood.size_field: Fraction(size)}
        return exact_sums.add_statistics(totals, sample)

    def is_past_boundary(count: int) -> bool:
        _, marginal = Posterior(model, add_sample(count)).get_marginal()
        if rule.is_upper:
            return marginal.ccdf(rule.value) > rule.probability
        return marginal.cdf(rule.value) <= rule.probability

    for count in (0, max_count):
        if not model.family.is_proper(model.prior, add_sample(count)):
            raise Invalid(
                f"the posterior is improper after {count} {likelihood.count_field}; "
                "expected a prior that gives a proper posterior for every outcome"
            )
    # An exponential search keeps the bisection away from the extreme counts of an unbounded likelihood.
    end = min(max_count, math.ceil(min(rule.value * size, max_count)) + 1)
    while end < max_count and not is_past_boundary(end):
        end = min(2 * end, max_count)
    boundary = bisect_left(range(end + 1), True, key=is_past_boundary)
    if boundary > max_count and not likelihood.is_bounded:
        raise Invalid(
            f"the rule's boundary at an exposure of {format_value(size)} is over 1e15 events; "
            "expected a smaller exposure or a smaller value"
        )
    if not rule.is_upper:
        return CountRange(0, boundary - 1)
    return CountRange(boundary, max_count if likelihood.is_bounded else math.inf)


def compute_predictive_success(model: Model, totals: Statistics, size: float, rule: StoppingRule) -> float:
    """Return the posterior predictive probability that `rule` is met after a further sample of `size`."""
    counts = find_stopping_counts(model, totals, size, rule)
    target = PredictionTarget(trials=int(size), exposure=size)
    predictive = model.family.get_predictive(model.prior, totals, target)
    assert not isinstance(predictive, dict)
    return predictive.interval_probability(*counts)
