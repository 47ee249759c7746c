"""Compute the contrasts of many parameters Y with one parameter X at once, on fixed grids.

P(g(Y) - g(X) < c) is a sum over a uniform grid of each unconstrained Y, where g is the identity for a
difference and the logarithm for a ratio. This is the trapezoidal rule, which converges exponentially for a
smooth integrand, so its difference from the sum over every second node bounds its error.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtr, ndtri
lazy from scipy.interpolate import CubicSpline

from beliefdb.stats.distributions import Continuous
from beliefdb.stats.numerics.transforms import IDENTITY, LOG, Reals

_NODE_COUNT = 161
_SPLINE_NODE_COUNT = 4097
_LOG_MASS_CUTOFF = -25.0
_SECANT_STEP_COUNT = 4
# The relative error in a tail probability at which a result is accepted.
_TOLERANCE = 1e-6
# Below this tail probability, the tolerance is absolute.
_MIN_TAIL_PROBABILITY = 1e-3


class ContrastGrid:
    """The contrasts of each of several marginals with a control. An inaccurate result is NaN."""

    @np.errstate(all="ignore")
    def __init__(self, control: Continuous, others: Sequence[Continuous]) -> None:
        """Tabulate `control` and `others`, which must have the same transform."""
        self._transform = control.get_transform()
        nodes, weights = _tabulate_density(control, _SPLINE_NODE_COUNT)
        self._control_range = nodes[0], nodes[-1]
        self._control_values, self._control_weights = self._transform.inverse(nodes), weights
        self._control_cdf = CubicSpline(np.arange(len(nodes)), np.nan_to_num(weights)).antiderivative()
        tables = [_tabulate_density(marginal, _NODE_COUNT) for marginal in others]
        nodes, self._weights = np.array(tables).transpose(1, 0, 2)
        self._values = self._transform.inverse(nodes)
        if np.isnan(weights).any():
            self._weights[:] = np.nan

    @np.errstate(all="ignore")
    def find_quantiles(self, z_score: float, is_ratio: bool) -> Reals:
        """Return each contrast's quantile at `z_score`, by the secant method on the probit scale."""
        link = LOG if is_ratio else IDENTITY
        mean, variance = _compute_moments(link.forward(self._values), self._weights)
        control_mean, control_variance = _compute_moments(
            link.forward(self._control_values), self._control_weights
        )
        inverse_slope = np.sqrt(variance + control_variance)
        quantiles = mean - control_mean + z_score * inverse_slope
        probabilities, errors = self._integrate_below(link.inverse(quantiles), is_ratio)
        for _ in range(_SECANT_STEP_COUNT):
            probits = ndtri(probabilities)
            steps = (z_score - probits) * inverse_slope
            quantiles = quantiles + steps
            probabilities, errors = self._integrate_below(link.inverse(quantiles), is_ratio)
            changes = ndtri(probabilities) - probits
            inverse_slope = np.where(abs(changes) > 1e-12, steps / changes, inverse_slope)
        errors += abs(probabilities - ndtr(z_score))
        return np.where(errors < _TOLERANCE * ndtr(-abs(z_score)), link.inverse(quantiles), np.nan)

    @np.errstate(all="ignore")
    def compute_cdfs(self, contrast: float, is_ratio: bool) -> Reals:
        """Return the probability that each difference, or each ratio, is below `contrast`."""
        probabilities, errors = self._integrate_below(np.full(len(self._values), contrast), is_ratio)
        return np.where(errors < _TOLERANCE * _MIN_TAIL_PROBABILITY, probabilities, np.nan)

    def _integrate_below(self, contrasts: Reals, is_ratio: bool) -> tuple[Reals, Reals]:
        """Return the probability below each of `contrasts`, and a bound on its error."""
        if is_ratio:
            # The inequality keeps its direction only if the control and the ratio are positive.
            is_positive = (contrasts > 0) & (self._control_values[0] > 0)
            control_values = self._values / np.where(is_positive, contrasts, np.nan)[:, None]
        else:
            control_values = self._values - contrasts[:, None]
        start, end = self._control_range
        fractions = np.clip((self._transform.forward(control_values) - start) / (end - start), 0, 1)
        terms = self._weights * (1 - self._control_cdf(fractions * (_SPLINE_NODE_COUNT - 1)))
        probabilities = terms.sum(axis=-1)
        errors = abs(probabilities - 2 * terms[:, ::2].sum(axis=-1))
        return probabilities, errors


def _tabulate_density(marginal: Continuous, node_count: int) -> tuple[Reals, Reals]:
    """Return a uniform unconstrained grid and the mass of each node, or NaN if the grid is too coarse."""
    density = marginal.get_transformed_density()
    breakpoints = marginal.get_breakpoints(_LOG_MASS_CUTOFF)
    nodes, spacing = np.linspace(breakpoints.min(), breakpoints.max(), node_count, retstep=True)
    weights = np.exp(density.logpdf(nodes - density.center)) * spacing
    # A heavy tail stretches the grid until it no longer resolves the center.
    is_accurate = abs(weights.sum() - 1) < 1e-9 and spacing * node_count < 100 * density.width
    return nodes, weights if is_accurate else weights * np.nan


def _compute_moments(values: Reals, weights: Reals) -> tuple[Reals, Reals]:
    """Return the weighted mean and variance along the last axis."""
    mean = (weights * values).sum(axis=-1, keepdims=True)
    return mean[..., 0], (weights * (values - mean) ** 2).sum(axis=-1)
