"""Integrate the level out of every prefix and suffix of a series, by the trapezoidal rule on the link scale.

A filter approximates the level by two moments. Under a large dispersion with the logit or the log link, its
error depends on the order of the periods, and can look like a change.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from beliefdb.stats.dynamic.filters import index_fields
from beliefdb.stats.families.scalar_base import AnyScalarFamily
from beliefdb.stats.numerics.exact_sums import FloatArray
from beliefdb.stats.numerics.transforms import Reals

# The distance between nodes, in posterior sds. The relative error for a normal integrand is 3e-4.
_NODE_SPACING = 1.5
# The limit on the number of nodes times the number of periods, or of nodes.
_MAX_EVALUATION_COUNT = 10**6


def integrate_segments(
    family: AnyScalarFamily,
    weights: Sequence[float],
    priors: Sequence[Any],
    summaries: FloatArray,
    dispersion_variance: float,
    normal_fraction: float,
) -> tuple[Reals, Reals] | None:
    """Return the evidence kernels of the periods up to each one, and of those from each one on.

    The level's prior is the mixture of `priors` with `weights`. Return None if it would take too many nodes.
    `normal_fraction` of `dispersion_variance` is normal on the link scale, and the rest is conjugate.
    """
    nodes = _create_nodes(family, summaries, dispersion_variance)
    if nodes is None:
        return None
    conjugate_variances = np.full(len(nodes), (1 - normal_fraction) * dispersion_variance)
    node_priors = family.from_link_moments(priors[0], nodes, conjugate_variances)
    kernels = family.vectorized_relative_log_evidence(node_priors, summaries[:, :, None])
    # Restore the constant of each period from the node that fits it best.
    best_priors = index_fields(node_priors, kernels.argmax(axis=1))
    constants = family.vectorized_log_evidence_kernel(best_priors, summaries) - kernels.max(axis=1)
    kernels += constants[:, None]
    if normal_fraction:
        kernels = _convolve_with_normal(kernels, nodes, normal_fraction * dispersion_variance)
    kernels[~summaries.any(axis=0)] = 0.0
    if not np.isfinite(kernels).all():
        return None

    log_masses = [_compute_log_masses(family, prior, nodes) for prior in priors]
    log_prior = np.logaddexp.reduce(np.log(weights)[:, None] + log_masses)
    prefixes = _sum_exponentials(kernels.cumsum(axis=0) + log_prior)
    reversed_suffixes = _sum_exponentials(kernels[::-1].cumsum(axis=0) + log_prior)
    return prefixes, reversed_suffixes[::-1]


def _create_nodes(family: AnyScalarFamily, summaries: FloatArray, dispersion_variance: float) -> Reals | None:
    """Return evenly spaced levels that cover and resolve the posterior of any segment, unless too many."""
    period_count = summaries.shape[1]
    posteriors = family.vectorized_posterior(family.parse_prior("flat"), summaries)
    means, variances = family.to_link_moments(posteriors)
    is_informative = np.isfinite(means) & summaries.any(axis=0)
    if not is_informative.any():
        return None
    means, variances = means[is_informative], variances[is_informative]
    total_variances = variances + dispersion_variance
    # A variance of 1 or more is that of a zero count. A run of them implies a level beyond that of each.
    margins = 3 * np.sqrt(total_variances) + np.where(variances >= 1, math.log(period_count), 0.0)
    low, high = (means - margins).min(), (means + margins).max()
    node_count = math.ceil((high - low) * math.sqrt((1 / total_variances).sum()) / _NODE_SPACING) + 1
    if node_count * max(node_count, period_count) > _MAX_EVALUATION_COUNT:
        return None
    return np.linspace(low, high, node_count)


def _convolve_with_normal(kernels: FloatArray, nodes: FloatArray, variance: float) -> Reals:
    """Return the log of each row of exp(`kernels`) after adding Normal(0, `variance`) to the level."""
    transitions = np.exp(-((nodes[:, None] - nodes) ** 2) / variance / 2)
    maximums = kernels.max(axis=1, keepdims=True)
    # The floors keep the products out of the subnormal range, where arithmetic is slow.
    likelihoods = np.maximum(np.exp(kernels - maximums), 1e-150)
    return maximums + np.log(likelihoods @ np.maximum(transitions / transitions.sum(axis=0), 1e-150))


def _compute_log_masses(family: AnyScalarFamily, prior: Any, nodes: FloatArray) -> Reals:
    """Return the log probability of each node under `prior`. A narrow prior is moved to the nearest nodes."""
    density = family.get_first_marginal(prior).get_transformed_density()
    spacing = nodes[1] - nodes[0]
    log_masses = density.logpdf(nodes - density.center) + math.log(spacing)
    if density.width < spacing and nodes[0] < density.center < nodes[-1]:
        return log_masses - np.logaddexp.reduce(log_masses)
    return log_masses


def _sum_exponentials(log_terms: FloatArray) -> Reals:
    """Return log(sum(exp(row))) for each row, several times faster than `np.logaddexp.reduce`."""
    maximums = log_terms.max(axis=1)
    return maximums + np.log(np.exp(log_terms - maximums[:, None]).sum(axis=1))
