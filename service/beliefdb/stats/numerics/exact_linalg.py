"""Solve normal equations in arbitrary precision, with the same result on every machine.

On Longley's regression data, a double-precision solver keeps 7 of 15 significant digits. These
functions keep all 15.
"""

import decimal
from contextlib import AbstractContextManager
from decimal import Decimal
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

# An object array of Fractions or of Decimals.
Matrix = NDArray[Any]

_DEFAULT_DIGITS = 60
# At _DEFAULT_DIGITS, a pivot below this fraction of its diagonal entry may be only rounding error.
_DEFAULT_PIVOT_TOLERANCE = Decimal("1e-20")


def to_decimals(matrix: Matrix) -> Matrix:
    """Convert a matrix of Fractions to Decimals at the precision of the current decimal context."""
    convert_elements = np.frompyfunc(lambda x: Decimal(x.numerator) / x.denominator, 1, 1)
    return np.asarray(convert_elements(matrix), object)


def decimal_context(digits: int = _DEFAULT_DIGITS) -> AbstractContextManager[decimal.Context]:
    """Return a context manager in which Decimal arithmetic has `digits` significant digits."""
    return decimal.localcontext(decimal.Context(prec=digits))


def get_required_digits(matrix: Matrix) -> int:
    """Return a precision at which a zero pivot of `matrix` has a relative error below 10^(-digits / 2)."""
    max_bit_length = int(max(entry.numerator.bit_length() for entry in matrix.diagonal()))
    return 80 + max_bit_length * 2 // 3


def sweep_pivot(matrix: Matrix, k: int, reverse: bool = False) -> None:
    """Apply the symmetric sweep operator to pivot `k` of `matrix` in place, or its inverse if `reverse`.

    Sweeping adds variable `k` to the predictors on which the unswept variables are regressed, and the
    inverse removes it. With d = A[k, k], for all i and j other than k:

        A[i, j] -= A[i, k] A[k, j] / d
        A[i, k] = A[k, i] = A[i, k] / d     (negated in the inverse)
        A[k, k] = -1 / d

    See Goodnight (1979), "A Tutorial on the SWEEP Operator".
    """
    pivot = matrix[k, k]
    row = matrix[k].copy()
    scaled_row = row / pivot
    matrix -= np.outer(scaled_row, row)
    matrix[k] = matrix[:, k] = -scaled_row if reverse else scaled_row
    matrix[k, k] = -1 / pivot


class SweepResult(Struct, frozen=True):
    """Hold a symmetric matrix that was swept on every variable (the predictors) but the last (the response).

    Sweeping the Gram matrix [[X'X, X'y], [y'X, y'y]] gives [[-(X'X)^-1, b], [b', r]], where b is the vector
    of least-squares coefficients and r is the residual sum of squares.
    """

    swept: Matrix
    pivots: list[Decimal]  # zero for a variable that is a linear combination of the earlier ones
    is_semidefinite: bool  # whether the original matrix is positive semidefinite

    def is_unique(self) -> bool:
        """Return whether the predictors are linearly independent, so that the coefficients are unique."""
        return all(self.pivots[:-1])

    def get_coefficients(self) -> list[float]:
        """Return the regression coefficients, with 0 for each linearly dependent predictor."""
        return [
            float(coefficient) if pivot else 0.0
            for coefficient, pivot in zip(self.swept[:-1, -1], self.pivots, strict=False)
        ]

    def get_residual(self) -> Decimal:
        """Return the residual sum of squares."""
        return self.pivots[-1]

    def get_inverse_diagonal(self) -> list[float]:
        """Return the diagonal of (X'X)^-1."""
        return [-float(entry) for entry in self.swept.diagonal()[:-1]]

    def get_inverse(self) -> NDArray[np.float64]:
        """Return (X'X)^-1."""
        return -self.swept[:-1, :-1].astype(float)

    def evaluate_row(self, row: list[float]) -> tuple[float, float]:
        """Return the fitted value and the leverage at `row`, which are row' b and row' (X'X)^-1 row."""
        with decimal_context():
            vector = np.array([Decimal(number) for number in row], object)
            return float(vector @ self.swept[:-1, -1]), -float(vector @ self.swept[:-1, :-1] @ vector)


def solve_by_sweeping(matrix: Matrix) -> SweepResult:
    """Sweep a copy of `matrix`, a symmetric matrix of Fractions, on every variable but the last.

    If a pivot appears to vanish at the default precision, repeat the sweep with enough digits to
    distinguish a small pivot from a zero one.
    """
    solution = _solve_at_precision(matrix, _DEFAULT_DIGITS, _DEFAULT_PIVOT_TOLERANCE)
    pivots_and_entries = zip(solution.pivots, matrix.diagonal(), strict=True)
    if all(bool(pivot) == bool(entry) for pivot, entry in pivots_and_entries):
        return solution
    digits = get_required_digits(matrix)
    return _solve_at_precision(matrix, digits, Decimal(f"1e-{digits // 2}"))


def compute_log_product_ratio(numerators: list[Decimal], denominators: list[Decimal]) -> float:
    """Return log(prod(numerators) / prod(denominators)), to full precision even for a ratio near 1.

    Given the pivots of two matrices, this is the log ratio of their determinants.
    """
    with decimal_context():
        ratio: Decimal = np.prod(np.array(numerators, object)) / np.prod(np.array(denominators, object))
    if abs(ratio - 1) < 0.5:
        return float(np.log1p(float(ratio - 1)))
    return float(ratio.ln())


def _solve_at_precision(matrix: Matrix, digits: int, pivot_tolerance: Decimal) -> SweepResult:
    """Sweep with `digits` digits. A pivot up to `pivot_tolerance` times its diagonal entry counts as zero."""
    with decimal_context(digits):
        swept = to_decimals(matrix)
        thresholds = np.array([abs(entry) * pivot_tolerance for entry in swept.diagonal()], object)
        last_index = len(thresholds) - 1
        pivots = []
        is_semidefinite = True
        for k, threshold in enumerate(thresholds):
            if swept[k, k] > threshold:
                pivots.append(swept[k, k])
                if k < last_index:
                    sweep_pivot(swept, k)
                continue
            pivots.append(Decimal(0))
            # In a positive semidefinite matrix, A[k, j]^2 <= A[k, k] A[j, j] and A[k, k] >= 0.
            is_semidefinite &= bool((swept[k, k:] ** 2 <= threshold * thresholds[k:] / pivot_tolerance).all())
            is_semidefinite &= swept[k, k] >= -threshold
            if k < last_index:
                swept[k, :] = swept[:, k] = Decimal(0)
            else:
                # The fit is perfect. The rest of the last row and column still holds the coefficients.
                swept[k, k] = Decimal(0)
    return SweepResult(swept, pivots, is_semidefinite)
