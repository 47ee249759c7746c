"""Simulate experiments that are read after every look, for the decision's tests and benchmark.

A sampler takes a generator and the units of each look, by experiment, look and arm. It returns the cumulative
`SampleSummary` of the same shape.
"""

import numpy as np

from beliefdb.stats.analysis.sample_summaries import summarize_sample
from beliefdb.stats.analysis.sequential_test import SampleSummary, are_arms_equivalent, evaluate_leader
from beliefdb.stats.families import get_family_class
from beliefdb.stats.numerics.exact_sums import add_in_place

LEVEL = 0.95
# Each function takes a generator and a count, and returns that many positive amounts.
BASKETS = {
    "lognormal, log sd 1": lambda rng, count: rng.lognormal(3, 1, count),
    "lognormal, log sd 2": lambda rng, count: rng.lognormal(3, 2, count),
    "price points": lambda rng, count: rng.choice([5.0, 20.0, 500.0], count, p=[0.8, 0.19, 0.01]),
    "Pareto, index 2.5": lambda rng, count: 10 * (1 + rng.pareto(2.5, count)),
    "Pareto, index 1.2": lambda rng, count: 10 * (1 + rng.pareto(1.2, count)),
}
_BASKET_MEANS = dict(zip(BASKETS, [np.exp(3.5), np.exp(5), 12.8, 25 / 1.5, 12 / 0.2], strict=True))


def sample_conversions(rates):
    """Return the sampler of `beta_binomial` arms with the true `rates`."""
    return lambda rng, sizes: SampleSummary.from_proportion(
        rng.binomial(sizes, rates).cumsum(axis=1), sizes.cumsum(axis=1)
    )


def sample_events(rates):
    """Return the sampler of `gamma_poisson` arms with the true `rates`."""
    return lambda rng, sizes: SampleSummary.from_rate(
        rng.poisson(sizes * np.array(rates)).cumsum(axis=1), sizes.cumsum(axis=1)
    )


def sample_revenue(basket_name, purchase_rate, factors=1.0):
    """Return the sampler of `delta_lognormal` arms, whose amounts are multiplied by `factors`."""

    def sample(rng, sizes):
        purchase_counts = rng.binomial(sizes, purchase_rate)
        amounts = BASKETS[basket_name](rng, purchase_counts.sum())
        n = sizes.cumsum(axis=1)
        mean, variance = _compute_running_moments(amounts, purchase_counts, n)
        nonzero_count = purchase_counts.cumsum(axis=1)
        _, log_variance = _compute_running_moments(
            np.log(amounts), purchase_counts, np.maximum(nonzero_count, 1)
        )
        scales = np.array(factors)
        return SampleSummary.from_amounts(
            n, mean * scales, variance * scales**2, nonzero_count, np.sqrt(log_variance)
        )

    return sample


def sample_different_baskets(basket_names, purchase_rate):
    """Return the sampler of `delta_lognormal` arms that have one basket each, and the same true mean."""

    def sample(rng, sizes):
        arms = [
            sample_revenue(name, purchase_rate, 1 / _BASKET_MEANS[name])(rng, sizes[..., [index]])
            for index, name in enumerate(basket_names)
        ]
        return SampleSummary(*np.concatenate(arms, axis=-1))

    return sample


def sample_normal(basket_name):
    """Return the sampler of `normal` arms whose values are amounts, and so are not normal."""

    def sample(rng, sizes):
        n = sizes.cumsum(axis=1)
        return SampleSummary.from_moments(
            n, *_compute_running_moments(BASKETS[basket_name](rng, sizes.sum()), sizes, n)
        )

    return sample


def sample_lognormal(basket_name, factors=1.0):
    """Return the sampler of the mean of `lognormal` arms, whose amounts are multiplied by `factors`."""

    def sample(rng, sizes):
        n = sizes.cumsum(axis=1)
        mean, variance = _compute_running_moments(np.log(BASKETS[basket_name](rng, sizes.sum())), sizes, n)
        return SampleSummary.from_log_moments(n, mean + np.log(factors), np.sqrt(variance))

    return sample


def sample_family(family_name, known, parameter, sample_values):
    """Return a sampler that reduces the values from `sample_values` with the family's own statistics."""
    family = get_family_class(family_name)(known)

    def sample(rng, sizes):
        summaries = np.empty((*sizes.shape, len(SampleSummary._fields)))
        for experiment, arm in np.ndindex(sizes[:, 0].shape):
            totals = family.create_empty_statistics()
            for look, size in enumerate(sizes[experiment, :, arm]):
                batch = family.batch_type(values=sample_values(rng, size).tolist())
                add_in_place(totals, family.summarize_batch(batch))
                summaries[experiment, look, arm] = summarize_sample(family, totals, parameter)
        return SampleSummary(*np.moveaxis(summaries, -1, 0))

    return sample


def simulate_arms(sampler, look_sizes, look_count, experiment_count, seed=1):
    """Return the summaries of experiments whose arms gain `look_sizes` units before each look."""
    sizes = np.broadcast_to(look_sizes, (experiment_count, look_count, len(look_sizes)))
    return sampler(np.random.default_rng(seed), sizes)


def measure_winner_rate(arms, arm_index=None):
    """Return the fraction of experiments in which any arm, or the one at `arm_index`, ever wins."""
    leader_index, is_winner, _ = evaluate_leader(arms, True, LEVEL)
    if arm_index is not None:
        is_winner &= leader_index == arm_index
    return is_winner.any(axis=1).mean()


def measure_equivalence_rate(arms, **margin):
    """Return the fraction of experiments whose arms are ever found to be equivalent."""
    return are_arms_equivalent(arms, LEVEL, **margin).any(axis=1).mean()


def _compute_running_moments(values, value_counts, n):
    """Return the mean and variance after each look, where all but `value_counts` of `n` values are 0."""
    cell_indices = np.repeat(np.arange(value_counts.size), value_counts.ravel())
    mean, mean_square = (
        np.bincount(cell_indices, values**power, value_counts.size).reshape(n.shape).cumsum(axis=1) / n
        for power in (1, 2)
    )
    return mean, np.maximum(mean_square - mean**2, 0)
