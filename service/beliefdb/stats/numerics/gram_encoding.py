"""Encode a Gram matrix as JSON, in the table form or in a packed form. docs/format.md specifies the forms.

Each form is a function of the matrix and the row count alone. It therefore reveals nothing more about the
rows of a redacted batch than their sums of products do.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from beliefdb import limits
from beliefdb.stats.numerics.fraction import Fraction
from beliefdb.stats.numerics.gram_matrix import Floats, GramMatrix, Integers, get_triangle_indices

# These constants select the form of a stored matrix, so they are part of the format.
MAX_NARROW_DIMENSION = 10
# The time to rebuild a matrix from its basis rows grows with the square of their count.
_MAX_BASIS_ROWS = 8
_MAX_SPARSE_DENSITY = 1 / 8


def encode_matrix(matrix: GramMatrix, row_count: int | Fraction) -> dict[str, Any]:
    """Return the form of `matrix`, the sum of the products of `row_count` rows, that suits its size."""
    if matrix.dimension <= MAX_NARROW_DIMENSION:
        return encode_table(matrix)
    if row_count == 1 and (row := _find_single_row(matrix)) is not None:
        # The matrix does not determine the sign of the row or of a zero, so neither is stored.
        return {"row": list(map(float.hex, (row * np.sign(row[-1]) + 0.0).tolist()))}
    triangle, denominator = matrix.triangle, str(matrix.denominator)
    if np.count_nonzero(triangle) <= _MAX_SPARSE_DENSITY * len(triangle):
        return encode_table(matrix)
    if 0 < row_count <= min(_MAX_BASIS_ROWS, matrix.dimension // 2):
        numerators = matrix.to_numerators(matrix.dimension)
        if indices := _find_basis_indices(numerators):
            basis = [list(map(str, numerators[index])) for index in indices]
            return {"denominator": denominator, "indices": indices, "basis": basis}
    return {"denominator": denominator, "triangle": list(map(str, triangle.tolist()))}


def encode_table(matrix: GramMatrix) -> dict[str, str]:
    """Return the nonzero entries of the upper triangle of `matrix`, under labels such as "0,2"."""
    return {label: str(entry) for label, entry in convert_to_table(matrix).items()}


def is_packed(encoded: Mapping[str, Any]) -> bool:
    """Return whether `encoded` is in a packed form, and not a table."""
    return "row" in encoded or "denominator" in encoded


def decode_packed(encoded: Mapping[str, Any]) -> GramMatrix:
    """Return the matrix that has the packed form `encoded`."""
    if "row" in encoded:
        _check_dimension(len(encoded["row"]))
        return GramMatrix.from_rows(np.asarray_chkfinite([list(map(float.fromhex, encoded["row"]))]))
    if "basis" in encoded:
        basis = np.array([list(map(int, row)) for row in encoded["basis"][:_MAX_BASIS_ROWS]], object)
        _check_dimension(basis.shape[1])
        triangle = _expand_basis(basis, encoded["indices"])
    else:
        triangle = np.array(list(map(int, encoded["triangle"])), object)
    return GramMatrix.from_triangle(triangle, int(encoded["denominator"]))


def convert_to_table(matrix: GramMatrix) -> dict[str, Fraction]:
    """Return the nonzero entries of the upper triangle of `matrix` by label, row by row."""
    denominator = matrix.denominator
    return {
        f"{i},{j}": Fraction(row[j], denominator)
        for i, row in enumerate(matrix.to_numerators(matrix.dimension).tolist())
        for j in range(i, len(row))
        if row[j]
    }


def convert_from_table(table: Mapping[str, int | Fraction]) -> GramMatrix:
    """Return the matrix whose upper triangle has the entries of `table`, and is otherwise zero."""
    indices = [(int(i), int(j)) for i, _, j in (label.partition(",") for label in table)]
    dimension = max([j + 1 for _, j in indices], default=0)
    _check_dimension(dimension)
    denominator = math.lcm(*{entry.denominator for entry in table.values()})
    triangle = [0] * math.comb(dimension + 1, 2)
    for (i, j), entry in zip(indices, table.values(), strict=True):
        triangle[j * (j + 1) // 2 + i] = entry.numerator * (denominator // entry.denominator)
    return GramMatrix.from_triangle(np.array(triangle, object), denominator)


def _check_dimension(dimension: int) -> None:
    """Raise ValueError if a corrupt entry has a `dimension` whose matrix could exhaust the memory."""
    if dimension > limits.MAX_COLUMNS + 1:
        raise ValueError(f"products has {dimension} columns; the limit is {limits.MAX_COLUMNS + 1}")


def _find_single_row(matrix: GramMatrix) -> Floats | None:
    """Return a row of doubles whose outer product is `matrix`, or None if there is none."""
    if matrix.single_row is not None:
        return matrix.single_row
    numerators = matrix.to_numerators(matrix.dimension)[-1]
    if numerators[-1] <= 0:
        return None
    row: Floats = (numerators / math.isqrt(numerators[-1] * matrix.denominator)).astype(float)
    return row if GramMatrix.from_rows(row[None]) == matrix else None


def _find_basis_indices(numerators: Integers) -> list[int] | None:
    """Return the indices of the first rows that span a semidefinite matrix, or None if they are too many.

    This is fraction-free elimination (Bareiss, 1968), applied only to the diagonal and to those rows.
    """
    diagonal = numerators.diagonal()
    reduced_rows: dict[int, Integers] = {}
    while diagonal.any():
        if len(reduced_rows) == _MAX_BASIS_ROWS:
            return None
        index = int(np.flatnonzero(diagonal)[0])
        row, divisor = numerators[index], 1
        for pivot_index, pivot_row in reduced_rows.items():
            row = (row * pivot_row[pivot_index] - pivot_row * pivot_row[index]) // divisor
            divisor = pivot_row[pivot_index]
        diagonal = (diagonal * row[index] - row * row) // divisor
        reduced_rows[index] = row
    return list(reduced_rows)


def _expand_basis(basis: Integers, indices: list[int]) -> Integers:
    """Return the upper triangle of B^T inverse(A) B, where B is `basis` and A is its columns at `indices`."""
    # Fraction-free Gauss-Jordan elimination turns `reduced` into det(A) inverse(A) B.
    reduced, determinant = basis, 1
    for row_index, index in enumerate(indices):
        pivot_row = reduced[row_index]
        reduced = (reduced * pivot_row[index] - np.outer(reduced[:, index], pivot_row)) // determinant
        reduced[row_index] = pivot_row
        determinant = pivot_row[index]
    i, j = get_triangle_indices(basis.shape[1])
    return (
        np.asarray(sum(left[i] * right[j] for left, right in zip(basis, reduced, strict=True))) // determinant
    )
