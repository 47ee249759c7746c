"""Compute ridge and lasso estimates from the Gram matrix of [X y], whose last row and column belong to y."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from beliefdb.errors import Invalid
from beliefdb.stats.analysis.collinearity import describe_collinearity
from beliefdb.stats.numerics import exact_linalg
from beliefdb.stats.numerics.exact_linalg import Matrix
from beliefdb.stats.numerics.gram_matrix import GramMatrix, to_integers
from beliefdb.stats.numerics.normal_equations import solve_normal_equations

_MAX_STEPS_PER_FEATURE = 50
# The relative magnitude that counts as 0 on a path in double precision.
_DOUBLE_TOLERANCE = 1e-10


def solve_ridge(
    gram_matrix: GramMatrix, strength: float, is_penalized: list[bool], features: Sequence[str] = ()
) -> list[float]:
    """Return the b that minimizes |y - Xb|^2 + `strength` * sum(b_j^2), summed where `is_penalized`.

    `features` are the names for an error.
    """
    penalties = GramMatrix.from_floats(np.diag(is_penalized) * float(strength))
    solution = solve_normal_equations(gram_matrix + penalties, len(is_penalized) + 1)
    if not solution.is_unique():
        raise _create_not_unique_error(gram_matrix, strength, is_penalized, features)
    return solution.get_coefficients()


def solve_lasso(
    gram_matrix: GramMatrix, strength: float, is_penalized: list[bool], features: Sequence[str] = ()
) -> list[float]:
    """Return the b that minimizes |y - Xb|^2 / 2 + `strength` * sum(|b_j|), summed where `is_penalized`.

    This is the homotopy method, or LARS with the lasso modification (Efron, Hastie, Johnstone and Tibshirani,
    "Least Angle Regression", 2004). It lowers the penalty from the value at which every penalized coefficient
    is 0. The solution is linear in the penalty between the knots at which a coefficient becomes nonzero or
    returns to 0, so the result is exact, whereas coordinate descent would only approximate it.
    `features` are the names for an error.
    """
    if not strength:
        return solve_ridge(gram_matrix, 0, is_penalized, features)
    if coefficients := _try_lasso_in_doubles(gram_matrix, strength, is_penalized):
        return coefficients
    fractions = gram_matrix.to_fractions(len(is_penalized) + 1)
    digits = exact_linalg.get_required_digits(fractions)
    with exact_linalg.decimal_context(digits):
        path = _LassoPath(exact_linalg.to_decimals(fractions), tolerance=Decimal(f"1e-{digits // 2}"))
        if not path.activate_unpenalized_features(is_penalized):
            raise _create_not_unique_error(gram_matrix, strength, is_penalized, features)
        if not path.lower_penalty(Decimal(strength)):
            raise Invalid("the features are too nearly collinear for the lasso; use penalty=l2")
        return path.compute_coefficients(Decimal(strength))


def _try_lasso_in_doubles(
    gram_matrix: GramMatrix, strength: float, is_penalized: list[bool]
) -> list[float] | None:
    """Find the active features in double precision, and solve for their coefficients accurately.

    Return None unless the result meets the conditions for a minimum.
    """
    dimension = len(is_penalized) + 1
    with np.errstate(all="ignore"):
        path = _LassoPath(gram_matrix.to_floats(dimension), _DOUBLE_TOLERANCE)
        if not (path.activate_unpenalized_features(is_penalized) and path.lower_penalty(strength)):
            return None
    # The active coefficients solve X^T X b = X^T y - strength * signs.
    penalties = np.zeros((dimension, dimension))
    penalties[:, -1] = -strength * path.signs
    matrix = gram_matrix + GramMatrix.from_floats(penalties)
    numerators = matrix.to_numerators(dimension)
    indices = [*np.flatnonzero(path.is_active), -1]
    active_matrix = GramMatrix.from_numerators(numerators[np.ix_(indices, indices)], matrix.denominator)
    solution = solve_normal_equations(active_matrix, len(indices))
    weights = np.zeros(dimension)
    weights[indices] = [*solution.get_coefficients(), -1]
    if not solution.is_unique() or (weights * path.signs < 0).any():
        return None
    integer_weights, denominator = to_integers(weights)
    gradients = numerators[:-1][~path.is_active] @ integer_weights / (denominator * matrix.denominator)
    return None if (abs(gradients) > strength).any() else list(weights[:-1].tolist())


def _create_not_unique_error(
    gram_matrix: GramMatrix, strength: float, is_penalized: list[bool], features: Sequence[str]
) -> Invalid:
    """Return the error for unpenalized features that are linearly dependent."""
    indices = [index for index, has_penalty in enumerate(is_penalized) if not (has_penalty and strength)]
    message = "the data does not determine the unpenalized coefficients"
    if features and indices:
        names = [features[index] for index in indices]
        unpenalized_matrix = gram_matrix.to_floats(len(is_penalized) + 1)[np.ix_(indices, indices)]
        if description := describe_collinearity(names, unpenalized_matrix):
            message += f", because {description}"
    remedy = "list fewer features in unpenalized" if strength else "use a strength above 0"
    return Invalid(f"{message}; {remedy}")


class _Knot(NamedTuple):
    """A penalty at which one feature enters or leaves the active set."""

    penalty: Any
    feature_index: int
    sign: int  # the sign of the coefficient of a feature that enters; 0 for one that leaves


class _LassoPath:
    """The current linear segment of the lasso path, held as the Gram matrix swept on the active features.

    The matrix, the tolerance and the penalties are either all floats or all Decimals.
    """

    def __init__(self, gram_matrix: Matrix, tolerance: Any) -> None:
        """Start with an empty active set. A relative magnitude below `tolerance` counts as 0."""
        self._swept_matrix = gram_matrix
        self._feature_count = len(gram_matrix) - 1
        self._tolerance = tolerance
        self._min_pivots = gram_matrix.diagonal() * tolerance
        self.is_active = np.zeros(self._feature_count, bool)
        # The sign of each active penalized coefficient, and 0 for the other features and the response.
        self.signs = np.zeros(len(gram_matrix), int)

    def activate_unpenalized_features(self, is_penalized: list[bool]) -> bool:
        """Add the unpenalized features to the active set, and return whether they are independent."""
        for index, has_penalty in enumerate(is_penalized):
            if has_penalty:
                continue
            if not self._is_linearly_independent(index):
                return False
            self._toggle_feature(index, sign=0)
        return True

    def lower_penalty(self, penalty: Any) -> bool:
        """Advance to the segment that has `penalty`, and return whether the limit on steps allowed that."""
        for _ in range(_MAX_STEPS_PER_FEATURE * self._feature_count):
            knot = max(self._find_candidate_knots(), default=None)
            if knot is None or knot.penalty <= penalty:
                return True
            self._toggle_feature(knot.feature_index, knot.sign)
        return False

    def compute_coefficients(self, penalty: Any) -> list[float]:
        """Return the coefficients of all features at `penalty` on the current segment."""
        return [
            float(intercept + slope * penalty) if is_active else 0.0
            for is_active, intercept, slope in self._compute_lines()
        ]

    def _is_linearly_independent(self, index: int) -> bool:
        """Return whether the inactive feature `index` is linearly independent of the active features."""
        return bool(self._swept_matrix[index, index] > self._min_pivots[index])

    def _toggle_feature(self, index: int, sign: int) -> None:
        """Remove feature `index` from the active set if it is active, or else add it with `sign`."""
        exact_linalg.sweep_pivot(self._swept_matrix, index, reverse=bool(self.is_active[index]))
        self.is_active[index] ^= True
        self.signs[index] = sign

    def _find_candidate_knots(self) -> list[_Knot]:
        """Return the knots at which each feature would enter or leave if the current segment were extended.

        An active feature leaves when its coefficient reaches 0. An inactive one enters when its inner product
        with the residuals reaches plus or minus the penalty.
        """
        knots = []
        signs = self.signs.tolist()
        for index, (is_active, intercept, slope) in enumerate(self._compute_lines()):
            if is_active:
                if signs[index] * slope > 0:
                    knots.append(_Knot(-intercept / slope, index, 0))
            elif self._is_linearly_independent(index):
                for sign in (-1, 1):
                    denominator = 1 - sign * slope
                    if denominator > self._tolerance:
                        knots.append(_Knot(sign * intercept / denominator, index, sign))
        return knots

    def _compute_lines(self) -> list[tuple[bool, Any, Any]]:
        """Return whether each feature is active, and the intercept and the slope of its line in the penalty.

        The line is an active feature's coefficient, or an inactive one's inner product with the residuals.
        """
        rows = self._swept_matrix[:-1]
        return list(
            zip(self.is_active.tolist(), rows[:, -1].tolist(), (rows @ self.signs).tolist(), strict=True)
        )
