"""Compare independent parameters: probability of being best, expected loss and Thompson sampling.

The integrals are taken in unconstrained space, where every density is smooth and bounded. To minimize, that
space is mirrored by `sign` = -1, so that the best parameter is always the largest.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from beliefdb import limits
from beliefdb.errors import Invalid, TooLarge
from beliefdb.stats.distributions import Continuous
from beliefdb.stats.numerics import quadrature
from beliefdb.stats.numerics.precision_errors import create_precision_error
from beliefdb.stats.numerics.quadrature import Panels
from beliefdb.stats.numerics.transforms import IDENTITY, Reals, Transform

_MAX_INTEGRATION_ATTEMPTS = 3
_MAX_ROUNDING_ERROR = 1e-5
_MAX_UNCOVERED_MASS = 1e-12
_LOG_MASS_CUTOFF = -110


def get_shared_transform(marginals: Sequence[Continuous]) -> Transform:
    """Return the transform to unconstrained space of `marginals`, or raise `Invalid` if they differ in it."""
    transform = marginals[0].get_transform()
    if any(marginal.get_transform() is not transform for marginal in marginals):
        raise Invalid(
            "the parameters have different ranges; compare beliefs of one family, or name a parameter"
        )
    return transform


def estimate_rounding_error(marginals: Sequence[Continuous]) -> float:
    """Return the error in a probability that the spacing of doubles causes for the narrowest of `marginals`.

    Raise the precision error if it exceeds `_MAX_ROUNDING_ERROR`.
    """
    # A log or logit transform adds an absolute rounding error, even where its result is near 0.
    min_magnitude = 0 if marginals[0].get_transform() is IDENTITY else 1
    rounding_error = max(
        2e-15 * (min_magnitude + abs(density.center)) / density.width
        for marginal in marginals
        for density in marginal.get_component_densities()
    )
    if rounding_error > _MAX_ROUNDING_ERROR:
        raise create_precision_error()
    return rounding_error


def get_covering_breakpoints(marginal: Continuous, log_mass_cutoff: float) -> Reals:
    """Return sorted unconstrained breakpoints that extend until the log tail mass is about `log_mass_cutoff`.

    Raise the precision error if more than `_MAX_UNCOVERED_MASS` of `marginal` lies outside them.
    """
    breakpoints = np.unique(marginal.get_breakpoints(log_mass_cutoff))
    center = marginal.get_transformed_density().center
    lower_tail = marginal.tail_probability_at_offset(breakpoints[0] - center)
    upper_tail = marginal.tail_probability_at_offset(breakpoints[-1] - center, upper=True)
    if lower_tail + upper_tail > _MAX_UNCOVERED_MASS:
        raise create_precision_error()
    return breakpoints


def choose_by_thompson_sampling(
    marginals: Sequence[Continuous], maximize: bool, rng: Generator, choice_count: int
) -> list[int]:
    """Return `choice_count` indices into `marginals`, chosen by Thompson sampling (Thompson, 1933).

    Each choice samples every marginal once, and selects the largest if `maximize`, else the smallest.
    Each tie, as between samples that overflow, is broken at random.
    """
    get_shared_transform(marginals)  # unconstrained samples are comparable only under one transform
    sign = 1 if maximize else -1
    samples = np.array([marginal.sample_unconstrained(rng, choice_count) for marginal in marginals])
    samples *= sign
    is_best = samples == samples.max(axis=0)
    if np.count_nonzero(is_best) > choice_count:
        is_best = is_best * (1 + rng.random(samples.shape))
    return list(is_best.argmax(axis=0).tolist())


def compare_marginals(
    marginals: Sequence[Continuous], maximize: bool
) -> tuple[list[float], list[float | None]]:
    """Return the probability of being best and the expected loss of each of `marginals`.

    The best is the largest if `maximize`, else the smallest. The expected loss of parameter i is
    E|X_best - X_i|. It is integrated only for the leader, the parameter with the best mean; every other loss
    exceeds the leader's by the difference of the means. All losses are None if a mean does not exist, or if
    the integral does not converge.
    """
    transform = get_shared_transform(marginals)
    rounding_error = estimate_rounding_error(marginals)
    sign = 1 if maximize else -1
    optional_means = [marginal.mean() for marginal in marginals]
    means = [mean for mean in optional_means if mean is not None]
    has_all_means = len(means) == len(marginals)
    locations = (
        means if has_all_means else [marginal.get_transformed_density().center for marginal in marginals]
    )
    leader_index = int(np.argmax(sign * np.array(locations)))

    candidate_indices, breakpoints = _select_candidates(marginals, leader_index, transform, sign)
    candidates = [marginals[index] for index in candidate_indices]
    panels, candidate_probabilities = _integrate_probability_best(
        candidates, sign, breakpoints, rounding_error
    )
    probabilities = np.zeros(len(marginals))
    probabilities[candidate_indices] = np.clip(candidate_probabilities, 0, 1)

    leader_loss = _compute_expected_loss(panels, transform, sign) if has_all_means else None
    if leader_loss is None:
        return probabilities.tolist(), [None] * len(marginals)
    return probabilities.tolist(), [leader_loss + abs(means[leader_index] - mean) for mean in means]


def _select_candidates(
    marginals: Sequence[Continuous], leader_index: int, transform: Transform, sign: int
) -> tuple[list[int], Reals]:
    """Return the indices of the marginals that can be best, the leader first, and their breakpoints.

    No value below the leader's range can be the best, so the breakpoints start where that range does.
    """
    breakpoints_by_marginal = [
        sign * get_covering_breakpoints(marginal, _LOG_MASS_CUTOFF) for marginal in marginals
    ]
    start = breakpoints_by_marginal[leader_index].min()
    competitor_indices = [
        index
        for index, breakpoints in enumerate(breakpoints_by_marginal)
        if breakpoints.max() > start and index != leader_index
    ]
    candidate_indices = [leader_index, *competitor_indices]
    density_breakpoints = np.concatenate([breakpoints_by_marginal[index] for index in candidate_indices])
    end = density_breakpoints.max()
    all_breakpoints = [*density_breakpoints, *transform.get_jacobian_breakpoints(start, end)]
    return candidate_indices, np.unique(np.clip(all_breakpoints, start, end))


def _integrate_probability_best(
    candidates: Sequence[Continuous], sign: int, breakpoints: Reals, rounding_error: float
) -> tuple[Panels, Reals]:
    """Return the panels that hold the densities of `candidates`, and each one's probability of being best.

    P(i is best) is the integral of pdf_i(t) * prod(cdf_j(t) for j != i), by adaptive Gauss-Legendre
    quadrature. Prefix and suffix products give all the products in time linear in the number of candidates.
    """
    densities = [marginal.get_transformed_density() for marginal in candidates]

    def evaluate_densities(points: Reals) -> Reals:
        """Return the density of every candidate at the mirrored unconstrained `points`."""
        if points.size * len(densities) > 2 * limits.MAX_SAMPLED_NUMBERS:
            raise TooLarge("the beliefs are too many and too dissimilar to compare at once; compare fewer")
        with np.errstate(over="ignore"):
            return np.exp([density.logpdf(sign * points - density.center) for density in densities])

    for _ in range(_MAX_INTEGRATION_ATTEMPTS):
        panels = quadrature.refine_panels(evaluate_densities, breakpoints, max(1e-12, rounding_error))
        cdfs = np.clip(1 - panels.integrate_to_end(panels.values), 0, 1)
        prefix_products = _compute_exclusive_products(cdfs)
        suffix_products = _compute_exclusive_products(cdfs[::-1])[::-1]
        probabilities = panels.integrate_panels(panels.values * prefix_products * suffix_products).sum(
            axis=-1
        )
        if abs(probabilities.sum() - 1) < max(1e-11, rounding_error):
            return panels, probabilities
        # The density of the maximum of many is narrower than any one density, so bisect every panel.
        breakpoints = np.unique([*panels.midpoints, *panels.get_breakpoints()])
    raise create_precision_error()


def _compute_exclusive_products(factors: Reals) -> Reals:
    """Return, for each index on the first axis, the product of the `factors` before that index."""
    return np.cumprod(np.concatenate([np.ones_like(factors[:1]), factors[:-1]]), axis=0)


def _compute_expected_loss(panels: Panels, transform: Transform, sign: int) -> float | None:
    """Return the expected loss of the first candidate in `panels`, or None if the integral does not converge.

    E[max(X) - X_0] is the integral over x of P(X_0 < x) * P(some other X_j > x). No term is negative, so a
    small loss suffers no cancellation.
    """
    with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
        competitor_ccdfs = np.clip(panels.integrate_to_end(panels.values[1:]), 0, 1)
        best_competitor_ccdf = -np.expm1(np.log1p(-competitor_ccdfs).sum(axis=0))
        leader_cdf = np.clip(panels.integrate_from_start(panels.values[0]), 0, 1)
        probability = leader_cdf * best_competitor_ccdf
        jacobian = np.exp(transform.log_jacobian(sign * panels.get_nodes()))
        panel_losses = panels.integrate_panels(np.where(probability > 0, probability * jacobian, 0))
    loss = float(panel_losses.sum())
    if not math.isfinite(loss):
        return None
    # If a mean barely exists, a significant part of the integral lies beyond the outermost panels.
    is_truncated = max(panel_losses[0], panel_losses[-1]) > 1e-10 * loss and probability.max() > 1e-12
    return None if is_truncated else loss
