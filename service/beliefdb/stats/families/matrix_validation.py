"""Checks on the column names, vectors and matrices of `linear_regression` and `multivariate_normal`."""

import numpy as np

from beliefdb import limits
from beliefdb.errors import Invalid, TooLarge, format_value
from beliefdb.stats.families.field_validation import check_magnitude, normalize_labels
from beliefdb.stats.numerics.exact_sums import FloatArray
from beliefdb.stats.numerics.gram_matrix import GramMatrix
from beliefdb.stats.numerics.normal_equations import solve_normal_equations

# The largest accepted |a[i][j] - a[j][i]|, relative to sqrt(|a[i][i] * a[j][j]|).
_SYMMETRY_TOLERANCE = 1e-9
# Far exceeds the rounding error of an eigenvalue, relative to the largest one.
_EIGENVALUE_TOLERANCE = 1e-10


def validate_column_names(field: str, names: list[str]) -> list[str]:
    """Return the `names` in the field `field` of `known`, normalized to NFC and checked for duplicates."""
    path = f"known.{field}"
    if len(names) > limits.MAX_COLUMNS:
        raise TooLarge(f"{path} has {len(names):,} names; the limit is {limits.MAX_COLUMNS}")
    normalized = list(normalize_labels(path, dict.fromkeys(names), field=field))
    if not normalized or len(normalized) < len(names):
        raise Invalid(f"{path} is empty or has a duplicate name; expected each name once")
    return normalized


def validate_rows(path: str, rows: list[list[float]], column_count: int, *, field: str) -> FloatArray:
    """Return `rows` as an array, after checking the length of each row and the magnitude of each number."""
    if set(map(len, rows)) - {column_count}:
        index = next(index for index, row in enumerate(rows) if len(row) != column_count)
        raise Invalid(
            f"{path}[{index}] has {len(rows[index])} numbers; expected {column_count}, one for each name",
            field=field,
            row_index=index,
        )
    array = np.array(rows, float).reshape(-1, column_count)
    is_too_small = (abs(array) < limits.MIN_MAGNITUDE) & (array != 0)
    if is_too_small.any():
        i, j = np.argwhere(is_too_small)[0].tolist()
        check_magnitude(f"{path}[{i}][{j}]", rows[i][j], field=field, row_index=i)
    return array


def check_vector(path: str, vector: list[float], column_count: int) -> None:
    """Raise `Invalid` unless `vector` has `column_count` numbers, each of a valid magnitude."""
    if len(vector) != column_count:
        raise Invalid(f"{path} has {len(vector)} numbers; expected {column_count}, one for each name")
    for index, number in enumerate(vector):
        check_magnitude(f"{path}[{index}]", number)


def validate_semidefinite_matrix(field: str, rows: list[list[float]], column_count: int) -> list[list[float]]:
    """Return the matrix in the field `field` of a prior, after checking that it is positive semidefinite.

    A matrix that was inverted in floating point is only approximately symmetric, so the result mirrors the
    upper triangle of `rows`.
    """
    path = f"prior.{field}"
    if len(rows) != column_count:
        raise Invalid(f"{path} has {len(rows)} rows; expected {column_count}, one for each name")
    array = validate_rows(path, rows, column_count, field=field)
    scales = np.sqrt(abs(array.diagonal()))
    is_asymmetric = abs(array - array.T) > _SYMMETRY_TOLERANCE * np.outer(scales, scales)
    if is_asymmetric.any():
        i, j = np.argwhere(is_asymmetric)[0].tolist()
        raise Invalid(
            f"{path}[{i}][{j}] is {format_value(rows[i][j])}; expected it to equal {path}[{j}][{i}]"
        )
    symmetric = np.triu(array) + np.triu(array, 1).T
    if not _is_semidefinite(symmetric):
        raise Invalid(f"{path} has a negative eigenvalue; expected a positive semidefinite matrix")
    return list((symmetric + 0.0).tolist())


def _is_semidefinite(matrix: FloatArray) -> bool:
    """Return whether the symmetric `matrix` has no negative eigenvalue. Only a close case needs a solve."""
    scales = np.sqrt(abs(matrix.diagonal()))
    scales[scales == 0] = 1
    eigenvalues = np.linalg.eigvalsh(matrix / scales / scales[:, None])
    if abs(eigenvalues[0]) > _EIGENVALUE_TOLERANCE * abs(eigenvalues).max():
        return bool(eigenvalues[0] > 0)
    return solve_normal_equations(GramMatrix.from_floats(matrix), len(matrix)).is_semidefinite
