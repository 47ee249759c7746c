"""Solve large normal equations in double precision, and refine the result against the exact matrix.

In the formulas, the matrix is [[A, c], [c^T, s]]: the Gram matrix of the predictors and the response.
"""

import math
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from beliefdb.stats.numerics.exact_linalg import decimal_context
from beliefdb.stats.numerics.gram_matrix import (
    Floats,
    GramMatrix,
    Integers,
    get_triangle_indices,
    unpack_triangle,
)

# The sum of 256 products of two slices is an exact double.
_SLICE_BITS = 22
# The products of slices are accurate to about 97 bits, of which this leaves 47.
_MAX_CONDITION_NUMBER = 2.0**50
# The scaled coefficients are fixed-point numbers with this many fractional bits.
_FRACTION_BITS = 1000
_STEP_BITS = 54
# A scaled coefficient or residual sum of squares that is smaller than this counts as 0.
_MIN_MAGNITUDE = 2.0**-900
_MAX_ITERATIONS = 50
_COEFFICIENT_TOLERANCE = 2.0**-60
# The evidence of a batch is a difference of two residual sums of squares, so they need more digits.
_RESIDUAL_TOLERANCE = 2.0**-100
# A prime whose square fits in a 64-bit integer.
_MODULUS = 2_946_901_019


class RefinedSolution(Struct, frozen=True):
    """Hold the solution of a positive semidefinite system. The methods are those of `SweepResult`."""

    pivots: list[Decimal]
    coefficients: list[float]
    # The differences between the refined coefficients and the rounded ones.
    rounding_errors: list[float]
    # A matrix R such that R @ R.T is the inverse of A.
    inverse_root: Floats
    is_semidefinite: bool = True

    def is_unique(self) -> bool:
        return all(self.pivots[:-1])

    def get_coefficients(self) -> list[float]:
        return self.coefficients.copy()

    def get_residual(self) -> Decimal:
        return self.pivots[-1]

    def get_inverse_diagonal(self) -> list[float]:
        return list((self.inverse_root**2).sum(axis=1).tolist())

    def get_inverse(self) -> Floats:
        return np.asarray(self.inverse_root @ self.inverse_root.T)

    def evaluate_row(self, row: list[float]) -> tuple[float, float]:
        projection = np.array(row) @ self.inverse_root
        fitted_value = math.sumprod(row, self.coefficients) + math.sumprod(row, self.rounding_errors)
        return fitted_value, float(projection @ projection)


class _Fit(NamedTuple):
    """Hold the coefficients as `numerators` / `denominator`, and the residual sum of squares at them."""

    numerators: Integers
    denominator: int
    # The numerator over `denominator` squared, in the units of the matrix's numerators.
    residual_numerator: int


def solve_by_refinement(matrix: GramMatrix, dimension: int) -> RefinedSolution | None:
    """Return the solution for `matrix` of `dimension` columns, or None if doubles are too inaccurate."""
    numerators = matrix.to_numerators(dimension)
    is_independent = (numerators != 0).any(axis=0)
    if solution := _solve_independent(numerators, matrix.denominator, is_independent):
        return solution
    is_basis_column = _find_basis_columns(numerators)
    if is_basis_column is None or (is_basis_column == is_independent).all():
        return None
    return _solve_independent(numerators, matrix.denominator, is_basis_column)


def _solve_independent(
    numerators: Integers, denominator: int, is_independent: NDArray[np.bool_]
) -> RefinedSolution | None:
    """Solve for the predictors that `is_independent` selects. A dependent response is a perfect fit."""
    predictor_count = len(numerators) - 1
    indices = np.flatnonzero(is_independent[:-1])
    selected = numerators[np.ix_([*indices, -1], [*indices, -1])]
    # Dividing each row and each column by 2^exponent brings the diagonal between 1/4 and 1.
    exponents = np.array([(entry.bit_length() + 1) // 2 for entry in selected.diagonal()])
    root = _compute_inverse_root(selected[:-1, :-1], exponents[:-1])
    fit = None if root is None else _refine_fit(selected, exponents, root, not is_independent[-1])
    if root is None or fit is None:
        return None

    pivots = [Decimal(0)] * predictor_count
    coefficients, rounding_errors = [0.0] * predictor_count, [0.0] * predictor_count
    inverse_root = np.zeros((predictor_count, len(indices)))
    with decimal_context():
        for position, index in enumerate(indices):
            squared_scale = Decimal(1 << 2 * int(exponents[position])) / denominator
            pivots[index] = squared_scale / Decimal(root[position, position]) ** 2
            inverse_root[index] = root[position] / math.sqrt(squared_scale)
            coefficient = Decimal(fit.numerators[position]) / fit.denominator
            coefficients[index] = float(coefficient)
            rounding_errors[index] = float(coefficient - Decimal(coefficients[index]))
        pivots.append(Decimal(fit.residual_numerator) / (denominator * fit.denominator**2))
    return RefinedSolution(pivots, coefficients, rounding_errors, inverse_root)


def _compute_inverse_root(numerators: Integers, exponents: NDArray[Any]) -> Floats | None:
    """Return an upper triangular R such that R R^T is the inverse of the scaled A, or None if that fails.

    The inverse Cholesky factor Z that doubles give is inaccurate, but Z^T A Z is near the identity. Computing
    that product in twice the precision and factoring it again corrects Z.
    """
    i, j = get_triangle_indices(len(numerators))
    fixed_point = (numerators[i, j] << 104) >> (exponents[i] + exponents[j])
    high = unpack_triangle((fixed_point >> 52).astype(float) * 2.0**-52, len(numerators))
    low = unpack_triangle((fixed_point & (2**52 - 1)).astype(float) * 2.0**-104, len(numerators))
    try:
        root = _invert_cholesky_factor(high)
    except np.linalg.LinAlgError:
        return None
    if not np.linalg.norm(root) < math.sqrt(_MAX_CONDITION_NUMBER):
        return None
    product, product_error = _multiply_accurately(high, root)
    near_identity, error = _multiply_accurately(root.T, product)
    near_identity += error + root.T @ (product_error + low @ root)
    if np.linalg.norm(near_identity - np.eye(len(root))) > 0.5:
        return None
    return np.asarray(root @ _invert_cholesky_factor(near_identity))


def _invert_cholesky_factor(matrix: Floats) -> Floats:
    """Return the inverse of the upper triangular U for which `matrix` is U^T U."""
    return np.triu(np.linalg.inv(np.linalg.cholesky(matrix, upper=True)))


def _multiply_accurately(left: Floats, right: Floats) -> tuple[Floats, Floats]:
    """Return `left @ right` as a rounded product and its error, from exact products of leading slices."""
    left_high, left_middle, left_low = _split_rows(left)
    right_high, right_middle, right_low = (part.T for part in _split_rows(right.T))
    remainder = left_high @ right_low + left_middle @ (right_middle + right_low) + left_low @ right
    total, error = left_high @ right_high, np.zeros_like(remainder)
    for term in (left_high @ right_middle, left_middle @ right_high, remainder):
        # This is Knuth's TwoSum, which recovers the rounding error of an addition.
        new_total = total + term
        rounded_term = new_total - total
        error += (total - (new_total - rounded_term)) + (term - rounded_term)
        total = new_total
    return total, error


def _split_rows(matrix: Floats) -> tuple[Floats, Floats, Floats]:
    """Return three matrices that sum to `matrix`. In the first two, each row has _SLICE_BITS bits."""
    units = np.ldexp(1.0, np.frexp(abs(matrix).max(axis=1, keepdims=True, initial=0))[1] - _SLICE_BITS)
    high = np.rint(matrix / units) * units
    units *= 2.0**-_SLICE_BITS
    middle = np.rint((matrix - high) / units) * units
    return high, middle, matrix - high - middle


def _refine_fit(numerators: Integers, exponents: NDArray[Any], root: Floats, is_perfect: bool) -> _Fit | None:
    """Solve A b = c by iterative refinement with exact residuals, or return None if it does not converge.

    Each coefficient must converge relative to its own magnitude, however small that is beside the others.
    """
    matrix, cross_products, sum_of_squares = numerators[:-1, :-1], numerators[:-1, -1], numerators[-1, -1]
    max_exponent, response_exponent = int(exponents.max()), int(exponents[-1])
    predictor_exponents = exponents[:-1].astype(object)
    denominator = 1 << (_FRACTION_BITS + max_exponent)
    # A coefficient is its scaled value times 2^(response_exponent - its exponent).
    shifts = max_exponent - predictor_exponents
    coefficient_scales = 1 << (shifts + response_exponent + _FRACTION_BITS)
    residual_scales = denominator << (predictor_exponents + response_exponent)
    coefficients = np.zeros(len(matrix), object)
    residuals = right_side = cross_products * denominator
    for _ in range(_MAX_ITERATIONS):
        projection = (residuals / residual_scales).astype(float) @ root
        correction = root @ projection
        max_correction = abs(correction).max(initial=0)
        magnitudes = (abs(coefficients) / coefficient_scales).astype(float)
        is_converged = abs(correction) <= _COEFFICIENT_TOLERANCE * magnitudes
        is_exhausted = max_correction < _MIN_MAGNITUDE / 16
        if is_converged.all() or is_exhausted:
            # At b, the residual sum of squares is s - b . (c + (c - A b)), and its error is |projection|^2.
            residual_numerator = sum_of_squares * denominator**2 - sum(
                coefficients * (right_side + residuals)
            )
            scaled_residual = residual_numerator / (denominator << response_exponent) ** 2
            if is_perfect or scaled_residual > max(
                _MIN_MAGNITUDE, projection @ projection / _RESIDUAL_TOLERANCE
            ):
                coefficients[magnitudes < _MIN_MAGNITUDE] = 0
                return _Fit(coefficients, denominator, 0 if is_perfect else residual_numerator)
            if is_exhausted:
                break
        # Short integers multiply faster, so the steps have a common unit of 2^unit_exponent.
        unit_exponent = math.frexp(max_correction)[1] - _STEP_BITS
        steps = np.ldexp(correction, -unit_exponent).astype(np.int64).astype(object) << shifts
        step_shift = _FRACTION_BITS + unit_exponent + response_exponent
        coefficients += steps << step_shift
        residuals = residuals - ((matrix @ steps) << step_shift)
    return None


def _find_basis_columns(numerators: Integers) -> NDArray[np.bool_] | None:
    """Return whether each column is independent of the earlier ones, or None for an indefinite matrix.

    The elimination is modulo a prime. It can miss an independent column only if the prime divides every entry
    of that column's Schur complement.
    """
    matrix = (numerators % _MODULUS).astype(np.int64)
    is_independent = np.zeros(len(matrix), bool)
    for k in range(len(matrix)):
        pivot, row = int(matrix[k, k]), matrix[k, k + 1 :]
        if pivot:
            is_independent[k] = True
            remainder = matrix[k + 1 :, k + 1 :]
            remainder -= np.outer(row * pow(pivot, -1, _MODULUS) % _MODULUS, row)
            remainder %= _MODULUS
        elif row.any():
            return None
    return is_independent
