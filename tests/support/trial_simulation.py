"""Simulate a trial with a flat prior from scipy's posteriors, as a reference for the exact computation."""

import numpy as np
from scipy import stats


def simulate_design(design, true_value, trial_count, seed=1):
    """Return the rates of success and of futility, and the mean sample size, of a `DesignRequest`."""
    rng = np.random.default_rng(seed)
    counts = np.zeros(trial_count, int)
    is_running = np.ones(trial_count, bool)
    success_count = futility_count = total_size = 0
    for size, added_size in zip(design.looks, np.diff([0, *design.looks]), strict=True):
        total_size += added_size * is_running.sum()
        if design.family == "beta_binomial":
            counts += rng.binomial(int(added_size), true_value, trial_count)
            possible_counts = np.arange(counts.max() + 1)
            posterior = stats.beta(1 + possible_counts, 1 + size - possible_counts)
        else:
            counts += rng.poisson(added_size * true_value, trial_count)
            posterior = stats.gamma(1 + np.arange(counts.max() + 1), scale=1 / size)
        is_success = is_running & _meets_criterion(posterior, design.success)[counts]
        is_running &= ~is_success
        success_count += is_success.sum()
        if design.futility:
            is_futile = is_running & _meets_criterion(posterior, design.futility)[counts]
            is_running &= ~is_futile
            futility_count += is_futile.sum()
    return success_count / trial_count, futility_count / trial_count, total_size / trial_count


def _meets_criterion(posterior, criterion):
    """Return whether each of the distributions in `posterior` meets `criterion`."""
    tail = posterior.cdf(criterion.below) if criterion.above is None else posterior.sf(criterion.above)
    return tail > criterion.probability
