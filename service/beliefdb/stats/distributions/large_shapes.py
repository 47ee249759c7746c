"""Evaluate the nearly normal densities that beta and gamma distributions have at large shapes."""

from collections.abc import Sequence

import numpy as np

from beliefdb.stats.distributions.base import TransformedDensity
from beliefdb.stats.numerics import quadrature
from beliefdb.stats.numerics.transforms import Reals, get_math_namespace

# From this shape on, the closed form of a log density would lose digits in the far tails.
LARGE_SHAPE_THRESHOLD = 1e8
_TAYLOR_RADIUS = 1e-3


def apply_taylor_expansion(
    density: TransformedDensity, max_logpdf: float, derivatives: Sequence[float]
) -> TransformedDensity:
    """Return `density` with a `logpdf` that uses its Taylor polynomial within _TAYLOR_RADIUS of the mode.

    Near the mode, the linear terms of the closed form cancel. `max_logpdf` is the log density at the mode,
    and `derivatives` are its derivatives of orders 2 to 5 there. Beyond the radius, the closed form
    continues from the end of the polynomial.
    """
    closed_form = density.logpdf
    second, third, fourth, fifth = derivatives

    def logpdf(offset: Reals) -> Reals:
        xp = get_math_namespace(offset)
        # Clamp the offset to [-_TAYLOR_RADIUS, _TAYLOR_RADIUS].
        u = -xp.minimum(-xp.minimum(offset, _TAYLOR_RADIUS), _TAYLOR_RADIUS)
        polynomial = u * u * (second / 2 + u * (third / 6 + u * (fourth / 24 + u * fifth / 120)))
        return max_logpdf + (polynomial + (closed_form(offset) - closed_form(u)))

    return density._replace(logpdf=logpdf)


def integrate_tail(density: TransformedDensity, offset: Reals, upper: bool) -> Reals:
    """Return the probability below `offset`, or above it if `upper`, for a nearly normal `density`.

    One Gauss-Legendre panel integrates from `offset` away from the mode. scipy's incomplete beta and gamma
    functions are slow or inaccurate at such shapes.
    """
    z = np.minimum(abs(offset) / density.width, 1e3)
    # From z to sqrt(z^2 + 64), a standard normal density decreases by a factor of e^32.
    length = np.copysign(density.width * (np.sqrt(z * z + 64) - z), offset)
    with np.errstate(over="ignore"):
        outer_probability = quadrature.integrate_single_panel(
            lambda nodes: np.exp(density.logpdf(nodes)), offset, length
        )
    return np.where((length > 0) == upper, outer_probability, 1 - outer_probability)
