"""Integrate by adaptive composite Gauss-Legendre quadrature.

The range is divided into panels (subintervals), each sampled at the same number of Gauss-Legendre nodes.
A panel is bisected until the polynomial through its samples approximates the function.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre

from beliefdb.stats.numerics.precision_errors import create_precision_error
from beliefdb.stats.numerics.transforms import Reals

_NODE_COUNT = 24
_MAX_UNCONVERGED_PANELS = 4000
_MAX_BISECTION_DEPTH = 60


class QuadratureRule(NamedTuple):
    """Hold the Gauss-Legendre rule on [-1, 1]. The matrices multiply a panel's values from the right."""

    nodes: Reals
    weights: Reals
    error_matrix: Reals  # gives the two highest Legendre coefficients, which estimate the truncation error
    integration_matrix: Reals  # gives the integral from -1 to each node
    barycentric_weights: Reals  # (-1)^j sqrt((1 - nodes[j]^2) weights[j])


@cache
def get_quadrature_rule() -> QuadratureRule:
    """Return the rule with _NODE_COUNT nodes, which is computed on first use."""
    nodes, weights = legendre.leggauss(_NODE_COUNT)
    # The inverse Vandermonde matrix maps values at the nodes to Legendre coefficients.
    inverse_vandermonde = np.linalg.inv(legendre.legvander(nodes, _NODE_COUNT - 1))
    return QuadratureRule(
        nodes,
        weights,
        error_matrix=inverse_vandermonde[-2:].T,
        integration_matrix=legendre.legval(nodes, legendre.legint(inverse_vandermonde, lbnd=-1)),
        barycentric_weights=(-1.0) ** np.arange(_NODE_COUNT) * np.sqrt((1 - nodes**2) * weights),
    )


class Panels(NamedTuple):
    """Hold adjacent panels in ascending order, and the values of one or more functions at their nodes.

    The last two axes of `values`, and of the `values` argument of each method, are panel and node.
    """

    midpoints: Reals
    half_widths: Reals
    values: Reals

    def get_nodes(self) -> Reals:
        """Return the coordinates of the nodes, by panel and node."""
        return self.midpoints[:, None] + self.half_widths[:, None] * get_quadrature_rule().nodes

    def get_breakpoints(self) -> Reals:
        """Return the start of every panel, followed by the end of the last."""
        starts, ends = self.midpoints - self.half_widths, self.midpoints + self.half_widths
        # The rounding error in the end of a wide panel can exceed the whole width of its neighbor.
        boundaries = np.where(self.half_widths[:-1] < self.half_widths[1:], ends[:-1], starts[1:])
        return np.concatenate([starts[:1], boundaries, ends[-1:]])

    def integrate_panels(self, values: Reals) -> Reals:
        """Return the integral of `values` over each panel."""
        return values @ get_quadrature_rule().weights * self.half_widths

    def integrate_from_start(self, values: Reals) -> Reals:
        """Return the integral of `values` from the start of the first panel to each node."""
        integrals = self.integrate_panels(values)
        to_panel_start = np.concatenate(
            [np.zeros_like(integrals[..., :1]), integrals[..., :-1].cumsum(axis=-1)], axis=-1
        )
        within_panel = values @ get_quadrature_rule().integration_matrix * self.half_widths[:, None]
        return to_panel_start[..., None] + within_panel

    def integrate_to_end(self, values: Reals) -> Reals:
        """Return the integral of `values` from each node to the end of the last panel."""
        # The nodes are symmetric, and integration reads only the half widths.
        reflected = Panels(midpoints=None, half_widths=self.half_widths[::-1], values=None)
        return reflected.integrate_from_start(values[..., ::-1, ::-1])[..., ::-1, ::-1]

    def interpolate_values(self, values: Reals, points: Reals) -> Reals:
        """Evaluate one function at `points` by barycentric interpolation of its `values`.

        p(x) = sum(w_j f_j / (x - x_j)) / sum(w_j / (x - x_j)), over the nodes x_j of the panel that contains
        x. A point outside the panels is clamped to the nearer end.
        """
        rule = get_quadrature_rule()
        panel_indices = np.searchsorted(self.get_breakpoints()[1:-1], points)
        local_points = (points - self.midpoints[panel_indices]) / self.half_widths[panel_indices]
        local_points = np.minimum(np.maximum(local_points, -1), 1)
        # Adding 1e-300 prevents division by zero at a node.
        weights = rule.barycentric_weights / (local_points[..., None] - rule.nodes + 1e-300)
        return np.einsum("...i,...i", weights, values[panel_indices]) / weights.sum(axis=-1)


def refine_panels(
    function: Callable[[Reals], Reals], breakpoints: Reals, tolerance: float, relative: bool = False
) -> Panels:
    """Bisect the panels between `breakpoints` until the estimated error of each integral is <= `tolerance`.

    `function` may evaluate several functions at once, along leading axes. If `relative`, `tolerance` is a
    fraction of the whole integral. Raise the precision error if the bisection does not converge.
    """
    rule = get_quadrature_rule()
    half_widths = np.diff(breakpoints) / 2
    midpoints = breakpoints[:-1] + half_widths
    integral_estimate = 0.0
    converged_groups: list[Panels] = []
    for _ in range(_MAX_BISECTION_DEPTH):
        values = function(midpoints[:, None] + half_widths[:, None] * rule.nodes)
        errors_by_function = abs(values @ rule.error_matrix).sum(axis=-1) * half_widths
        errors = errors_by_function.reshape(-1, len(half_widths)).max(axis=0)
        max_error = tolerance
        if relative:
            integral_estimate = max(integral_estimate, (values @ rule.weights * half_widths).sum(), 1e-295)
            max_error = tolerance * integral_estimate
        converged = errors <= max_error  # false for NaN
        if converged.all() and not converged_groups:
            return Panels(midpoints, half_widths, values)
        converged_groups.append(
            Panels(midpoints[converged], half_widths[converged], values[..., converged, :])
        )
        if converged.all():
            return _merge_panels(converged_groups)

        unconverged = ~converged
        if unconverged.sum() > _MAX_UNCONVERGED_PANELS:
            break
        parent_midpoints = midpoints[unconverged]
        quarter_widths = half_widths[unconverged] / 2
        midpoints = np.concatenate([parent_midpoints - quarter_widths, parent_midpoints + quarter_widths])
        half_widths = np.tile(quarter_widths, 2)
    raise create_precision_error()


def integrate_adaptively(
    function: Callable[[Reals], Reals], breakpoints: Reals, tolerance: float, relative: bool = False
) -> float:
    """Integrate `function` from the first of `breakpoints` to the last. See `refine_panels`."""
    panels = refine_panels(function, breakpoints, tolerance, relative)
    return float(panels.integrate_panels(panels.values).sum())


def integrate_single_panel(function: Callable[[Reals], Reals], start: Reals, length: Reals) -> Reals:
    """Integrate `function` over the interval between `start` and `start` + `length`, without refinement.

    A negative `length` does not negate the result. Arrays give one integral per element.
    """
    rule = get_quadrature_rule()
    half_length = np.asarray(length)[..., None] / 2
    nodes = np.asarray(start)[..., None] + half_length * (1 + rule.nodes)
    return (function(nodes) * abs(half_length)) @ rule.weights


def _merge_panels(groups: list[Panels]) -> Panels:
    """Concatenate `groups` and sort their panels by midpoint."""
    midpoints = np.concatenate([group.midpoints for group in groups])
    half_widths = np.concatenate([group.half_widths for group in groups])
    values = np.concatenate([group.values for group in groups], axis=-2)
    order = np.argsort(midpoints)
    return Panels(midpoints[order], half_widths[order], values[..., order, :])
