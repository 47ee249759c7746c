"""Compute the difference Y - X and the ratio Y / X of two independent parameters X and Y."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.special.cython_special import ndtr, ndtri

from beliefdb.errors import Invalid, format_value
from beliefdb.schemas.responses import Contrast
from beliefdb.stats.analysis.comparison import (
    estimate_rounding_error,
    get_covering_breakpoints,
    get_shared_transform,
)
from beliefdb.stats.distributions import Continuous, LognormalMean
from beliefdb.stats.numerics import quadrature, root_finding
from beliefdb.stats.numerics.quadrature import Panels
from beliefdb.stats.numerics.transforms import IDENTITY, Reals

# Probabilities have an absolute error of about 1e-13, so a smaller tail would lose significant digits.
_MAX_LEVEL = 0.99999
_LOG_MASS_CUTOFF = -32.0
# The relative error in the tail probability at which the end of an interval is accepted.
_TAIL_MASS_TOLERANCE = 1e-7

_Cdf = Callable[[float], float]


class ContrastCalculator:
    """The distributions of Y - X and Y / X, where X is the first marginal and Y is the second.

    Each cdf is the integral of pdf_X(x) * cdf_Y(g(x)) by adaptive Gauss-Legendre quadrature in unconstrained
    space, with g(x) = x + difference or g(x) = x * ratio. cdf_Y is tabulated once and then interpolated.
    """

    def __init__(self, first: Continuous, second: Continuous, level: float) -> None:
        """Tabulate the marginals `first` and `second` for equal-tailed intervals of probability `level`."""
        check_contrast_level(level)
        self._first = first
        self._second = second
        self._level = level
        self._transform = get_shared_transform([first, second])
        self._rounding_error = estimate_rounding_error([first, second])
        self._densities = first.get_transformed_density(), second.get_transformed_density()
        self._first_pdf = _create_unconstrained_pdf(first)
        first_panels = self._tabulate_pdf(first)
        if isinstance(first, LognormalMean):
            # Its density is a sum of up to thousands of terms, so interpolation is much faster.
            self._first_pdf = partial(first_panels.interpolate_values, first_panels.values)
        self._first_breakpoints = first_panels.get_breakpoints()
        self._second_panels = self._tabulate_pdf(second)
        self._second_breakpoints = self._second_panels.get_breakpoints()
        self._second_cdf_values = self._second_panels.integrate_from_start(self._second_panels.values)

    def compute_difference(self, margin: float | None, upper_tail: bool) -> Contrast:
        """Return the mean and the interval of Y - X.

        With a `margin`, include the probability of lying above it if `upper_tail`, else below it.
        """
        transform = self._transform
        mean = compute_contrast_mean(self._first, self._second, is_ratio=False)
        first_center, second_center = (
            float(transform.inverse(density.center)) for density in self._densities
        )
        widths = [
            density.width * math.exp(transform.log_jacobian(density.center)) for density in self._densities
        ]

        def difference_cdf(difference: float) -> float:
            """Return P(Y - X < `difference`)."""
            return self._integrate_probability_below(
                lambda points: transform.shift_value(points, difference),
                lambda points: transform.shift_value(points, -difference),
            )

        quantiles = self._find_quantiles(
            difference_cdf, second_center - first_center, math.hypot(*widths), mean
        )
        return build_contrast(
            mean, quantiles, margin, 0.0 if margin is None else difference_cdf(margin), upper_tail
        )

    def compute_ratio(self, margin: float | None, upper_tail: bool) -> Contrast:
        """Return the mean and the interval of Y / X.

        With a `margin`, include the probability of lying above it if `upper_tail`, else below it.
        """
        mean = compute_contrast_mean(self._first, self._second, is_ratio=True)
        if self._transform is IDENTITY:
            quantiles, cdf = self._find_signed_ratio_quantiles(mean), self._signed_ratio_cdf
        else:
            quantiles, cdf = self._find_positive_ratio_quantiles(mean), self._positive_ratio_cdf
        return build_contrast(mean, quantiles, margin, 0.0 if margin is None else cdf(margin), upper_tail)

    def _find_signed_ratio_quantiles(self, mean: float | None) -> list[float]:
        """Return `_find_quantiles` of Y / X for parameters that can be negative."""
        first, second = self._densities
        # Unlike the center of X, this magnitude is never 0, so it is safe to divide by.
        magnitude = math.hypot(first.center, first.width)
        center = second.center * first.center / magnitude / magnitude
        width = math.hypot(second.width, center * first.width) / magnitude
        return self._find_quantiles(self._signed_ratio_cdf, center, width, mean)

    def _find_positive_ratio_quantiles(self, mean: float | None) -> list[float]:
        """Return `_find_quantiles` of Y / X for positive parameters, from those of log(Y / X)."""
        transform = self._transform
        log_centers = [transform.log_inverse(density.center) for density in self._densities]
        relative_widths = [
            density.width * math.exp(transform.log_jacobian(density.center) - log_center)
            for density, log_center in zip(self._densities, log_centers, strict=True)
        ]
        width = math.hypot(*relative_widths)
        with np.errstate(over="ignore"):
            log_center = log_centers[1] - log_centers[0]
            return list(np.exp(self._find_quantiles(self._log_ratio_cdf, log_center, width, mean)))

    def _signed_ratio_cdf(self, ratio: float) -> float:
        """Return P(Y / X < `ratio`) for parameters that can be negative."""
        breakpoints = self._merge_breakpoints(np.append(self._second_breakpoints / (ratio or math.inf), 0))

        def evaluate_integrand(x: Reals) -> Reals:
            """Return pdf_X(x) * P(Y / x < ratio). Dividing by a negative `x` reverses the inequality."""
            second_cdf = self._second_cdf(ratio * x)
            return self._first_pdf(x) * np.where(x > 0, second_cdf, 1 - second_cdf)

        return quadrature.integrate_adaptively(
            evaluate_integrand, breakpoints, max(1e-10, self._rounding_error)
        )

    def _positive_ratio_cdf(self, ratio: float) -> float:
        """Return P(Y / X < `ratio`) for positive parameters."""
        return self._log_ratio_cdf(math.log(ratio)) if ratio > 0 else 0.0

    def _log_ratio_cdf(self, log_ratio: float) -> float:
        """Return P(log(Y / X) < `log_ratio`) for positive parameters."""
        return self._integrate_probability_below(
            lambda points: self._transform.scale_value(points, log_ratio),
            lambda points: self._transform.scale_value(points, -log_ratio),
        )

    def _second_cdf(self, points: Reals) -> Reals:
        """Return the interpolated cdf of Y at the unconstrained `points`."""
        return self._second_panels.interpolate_values(self._second_cdf_values, points)

    def _integrate_probability_below(
        self, map_to_second: Callable[[Reals], Reals], map_to_first: Callable[[Reals], Reals]
    ) -> float:
        """Return P(Y < `map_to_second`(X)) in unconstrained space. `map_to_first` is the inverse map."""

        def evaluate_integrand(points: Reals) -> Reals:
            return self._first_pdf(points) * self._second_cdf(map_to_second(points))

        with np.errstate(all="ignore"):
            breakpoints = self._merge_breakpoints(map_to_first(self._second_breakpoints))
            return quadrature.integrate_adaptively(
                evaluate_integrand, breakpoints, max(1e-9, self._rounding_error)
            )

    def _merge_breakpoints(self, extra_breakpoints: Reals) -> Reals:
        """Return the breakpoints of X and those of `extra_breakpoints` that lie in their range, sorted."""
        breakpoints = self._first_breakpoints
        is_in_range = (breakpoints[0] < extra_breakpoints) & (extra_breakpoints < breakpoints[-1])
        return np.sort(np.concatenate([breakpoints, extra_breakpoints[is_in_range]]))

    def _find_quantiles(self, cdf: _Cdf, center: float, width: float, mean: float | None) -> list[float]:
        """Return the ends of the interval of `cdf`, followed by its median if `mean` is None.

        `center` and `width` are approximate.
        """
        z_scores = get_contrast_z_scores(self._level, has_median=mean is None)
        return [self._find_quantile(cdf, center, width, z_score) for z_score in z_scores]

    def _find_quantile(self, cdf: _Cdf, center: float, width: float, z_score: float) -> float:
        """Solve probit(`cdf`(x)) = `z_score` by the secant method, from x = `center` + `z_score` * `width`.

        The cdf is nearly linear on the probit scale, so the search takes few steps. A skewed cdf can
        rise over a distance far below `width`, so the result is verified against its probability.
        """

        def compute_residual(x: float) -> float:
            return float(ndtri(min(max(cdf(x), 1e-14), 1 - 1e-14)) - z_score)

        tolerance = max(1e-10, self._rounding_error)
        estimate = root_finding.find_root_secant(compute_residual, center + z_score * width, width, tolerance)
        probability = ndtr(z_score)
        max_residual = _TAIL_MASS_TOLERANCE * min(probability, 1 - probability)
        return root_finding.verify_root(lambda x: cdf(x) - probability, estimate, max_residual)

    def _tabulate_pdf(self, marginal: Continuous) -> Panels:
        """Return quadrature panels that hold the unconstrained density of `marginal`."""
        breakpoints = get_covering_breakpoints(marginal, _LOG_MASS_CUTOFF)
        tolerance = max(1e-13, self._rounding_error)
        return quadrature.refine_panels(_create_unconstrained_pdf(marginal), breakpoints, tolerance)


def check_contrast_level(level: float) -> None:
    """Raise Invalid if `level` is too high for the interval of a contrast."""
    if level > _MAX_LEVEL:
        raise Invalid(
            f"level is {format_value(level)}; for a difference or a ratio, expected at most {_MAX_LEVEL}"
        )


def _create_unconstrained_pdf(marginal: Continuous) -> Callable[[Reals], Reals]:
    """Return the density function of `marginal` in unconstrained space."""
    density = marginal.get_transformed_density()

    def pdf(points: Reals) -> Reals:
        """Return the density at the unconstrained `points`."""
        with np.errstate(over="ignore"):
            return np.exp(density.logpdf(points - density.center))

    return pdf


def get_contrast_z_scores(level: float, has_median: bool) -> list[float]:
    """Return the normal z-scores of the ends of an interval at `level`, and optionally of the median."""
    z_score = -ndtri((1 - level) / 2)
    return [-z_score, z_score, 0.0] if has_median else [-z_score, z_score]


def compute_contrast_mean(first: Continuous, second: Continuous, is_ratio: bool) -> float | None:
    """Return the mean of `second` / `first` or of `second` - `first`, or None if it does not exist."""
    second_mean = second.mean()
    first_term = first.mean_of_reciprocal() if is_ratio else first.mean()
    if first_term is None or second_mean is None:
        return None
    return float(second_mean * first_term if is_ratio else second_mean - first_term)


def build_contrast(
    mean: float | None, quantiles: list[float], margin: float | None, margin_cdf: float, upper_tail: bool
) -> Contrast:
    """Return a `Contrast` of Python floats from the `quantiles` at `get_contrast_z_scores`.

    `margin_cdf` is the probability below `margin`, and is ignored if that is None.
    """
    probability_below = float(min(max(margin_cdf, 0.0), 1.0))
    probability = 1 - probability_below if upper_tail else probability_below
    return Contrast(
        mean=mean,
        interval=(float(quantiles[0]), float(quantiles[1])),
        median=float(quantiles[2]) if mean is None else None,
        margin=margin,
        probability=None if margin is None else probability,
    )
