"""Map the support of a parameter to the real line, where every supported density is smooth and bounded.

Throughout, `x` is a value of the parameter and `t` is the corresponding unconstrained value.
"""

import math
from typing import Any, override

import numpy as np
from scipy.special import expit, log_expit

# A float or an array of floats. A function returns the form that it receives.
Reals = Any


class Transform:
    """Map `x` in the support (`low`, `high`) to `t` on the real line. This base class is the identity."""

    low = -math.inf
    high = math.inf

    def forward(self, x: Reals) -> Reals:
        """Return the unconstrained value of `x`. A value outside the support maps to an infinity."""
        return x

    def inverse(self, t: Reals) -> Reals:
        """Return the parameter value at `t`."""
        return t

    def log_jacobian(self, t: Reals) -> Reals:
        """Return log(dx / dt)."""
        return 0.0

    def log_jacobian_derivative(self, t: Reals) -> Reals:
        """Return the derivative of `log_jacobian` with respect to `t`."""
        return 0.0

    def shift_value(self, t: Reals, shift: float) -> Reals:
        """Return the unconstrained value of x + `shift`, where x is the parameter value at `t`."""
        if not shift:
            return t
        return self.forward(self.inverse(t) + shift)

    def log_inverse(self, t: Reals) -> Reals:
        """Return log(x) at `t`. Only the transforms of positive parameters implement this."""
        raise NotImplementedError

    def scale_value(self, t: Reals, log_factor: float) -> Reals:
        """Return the unconstrained value of x e^`log_factor`, where x is the parameter value at `t`.

        Only the transforms of positive parameters implement this.
        """
        raise NotImplementedError

    def get_jacobian_breakpoints(self, start: float, end: float) -> Reals:
        """Return quadrature breakpoints for `t` in [`start`, `end`], between which dx / dt is smooth.

        They are not sorted, and some may lie outside that range.
        """
        return []


class _PositiveTransform(Transform):
    """Provide the lower bound and the breakpoints that the log and logit transforms share."""

    low = 0.0

    @override
    def get_jacobian_breakpoints(self, start: float, end: float) -> Reals:
        # Beyond |t| = 750, e^t overflows or underflows.
        return [-4, -2, 2, 4, *range(int(max(start, -750)) // 8 * 8, int(min(end, 750)), 8)]


class _LogTransform(_PositiveTransform):
    """Map (0, inf) to the real line by t = log(x)."""

    @override
    def forward(self, x: Reals) -> Reals:
        with np.errstate(divide="ignore"):
            return np.log(np.maximum(x, 0))

    @override
    def inverse(self, t: Reals) -> Reals:
        with np.errstate(over="ignore"):
            return np.exp(t)

    @override
    def log_jacobian(self, t: Reals) -> Reals:
        return t

    @override
    def log_jacobian_derivative(self, t: Reals) -> Reals:
        return 1.0

    @override
    def shift_value(self, t: Reals, shift: float) -> Reals:
        if not shift:
            return t
        # x itself can overflow or underflow, so the sum is taken in log space.
        log_shift = math.log(abs(shift))
        if shift > 0:
            return np.logaddexp(t, log_shift)
        return t + self.forward(-np.expm1(log_shift - t))

    @override
    def log_inverse(self, t: Reals) -> Reals:
        return t

    @override
    def scale_value(self, t: Reals, log_factor: float) -> Reals:
        return t + log_factor


class _LogitTransform(_PositiveTransform):
    """Map (0, 1) to the real line by t = log(x / (1 - x))."""

    high = 1.0

    @override
    def forward(self, x: Reals) -> Reals:
        if type(x) is float and 0 < x < 1:
            # This is twenty times faster, and a mixture calls it for each component.
            return math.log(x) - math.log1p(-x)
        x = np.minimum(np.maximum(x, 0), 1)
        with np.errstate(divide="ignore"):
            return np.log(x) - np.log1p(-x)

    @override
    def inverse(self, t: Reals) -> Reals:
        return expit(t)

    @override
    def log_jacobian(self, t: Reals) -> Reals:
        xp = get_math_namespace(t)
        return -abs(t) - 2 * xp.log1p(xp.exp(-abs(t)))

    @override
    def log_jacobian_derivative(self, t: Reals) -> Reals:
        return -np.tanh(t / 2)

    @override
    def shift_value(self, t: Reals, shift: float) -> Reals:
        if not shift:
            return t
        # expit(-t) is 1 - x, without cancellation near x = 1.
        return LOG.forward(expit(t) + shift) - LOG.forward(expit(-t) - shift)

    @override
    def log_inverse(self, t: Reals) -> Reals:
        return log_expit(t)

    @override
    def scale_value(self, t: Reals, log_factor: float) -> Reals:
        if not log_factor:
            return t
        log_scaled_value = log_expit(t) + log_factor
        return log_scaled_value - LOG.forward(-np.expm1(log_scaled_value))


IDENTITY = Transform()
LOG = _LogTransform()
LOGIT = _LogitTransform()


class _ScalarMath:
    """Expose scalar functions under numpy's names."""

    exp = math.exp
    expm1 = math.expm1
    log = math.log
    log1p = math.log1p
    hypot = math.hypot
    minimum = min


def get_math_namespace(x: Reals) -> Any:
    """Return numpy if `x` is an array, and otherwise equivalent scalar functions that are ten times faster.

    Callers name the result `xp`, as in the Python array API standard.
    """
    return np if type(x) is np.ndarray else _ScalarMath
