"""Test the solver in double precision against the solver in arbitrary precision."""

import numpy as np
import pytest

from beliefdb.errors import Invalid
from beliefdb.stats.families.matrix_validation import validate_semidefinite_matrix
from beliefdb.stats.numerics.exact_linalg import solve_by_sweeping
from beliefdb.stats.numerics.gram_matrix import GramMatrix
from beliefdb.stats.numerics.normal_equations import solve_normal_equations
from beliefdb.stats.numerics.refined_linalg import solve_by_refinement
from tests.stats.test_regression import LONGLEY_CERTIFIED_VALUES, load_longley_data


def create_datasets():
    """Return matrices [X y] that double precision can solve."""
    rng = np.random.default_rng(1)
    normal = rng.normal(size=(40, 14))
    integers = rng.integers(-9, 10, (40, 14)).astype(float)
    return {
        "well conditioned": normal,
        "extreme scales": normal * 10.0 ** rng.integers(-90, 90, 14),
        "large offset": normal + 1e5,
        "polynomial": np.column_stack([np.vander(np.linspace(0, 1, 40), 10), normal[:, 0]]),
        "fewer rows than features": normal[:6],
        "collinear": np.column_stack([integers[:, :4], integers[:, 0] - integers[:, 2], integers[:, 4:]]),
        "zero feature": normal * (np.arange(14) != 3),
        "zero response": normal * (np.arange(14) != 13),
        "perfect fit with a zero coefficient": np.column_stack([integers, integers @ np.arange(14)]),
        "fit up to rounding": np.column_stack([normal, normal @ normal[0]]),
        "no rows": normal[:0],
    }


@pytest.mark.parametrize("data", create_datasets().values(), ids=create_datasets())
def test_refinement_matches_arbitrary_precision(data):
    matrix, dimension = GramMatrix.from_rows(data), data.shape[1]
    actual = solve_by_refinement(matrix, dimension)
    expected = solve_by_sweeping(matrix.to_fractions(dimension))
    # The sweep leaves a rounding error in a coefficient that is exactly 0.
    scale = max(map(abs, expected.get_coefficients())) if expected.get_residual() == 0 else 0
    assert actual.get_coefficients() == pytest.approx(
        expected.get_coefficients(), rel=3e-16, abs=1e-50 * scale
    )
    assert list(map(float, actual.pivots)) == pytest.approx(
        list(map(float, expected.pivots)), rel=2e-14, abs=0
    )
    assert actual.get_inverse_diagonal() == pytest.approx(expected.get_inverse_diagonal(), rel=2e-14, abs=0)
    for row in data[:2, :-1].tolist():
        assert actual.evaluate_row(row) == pytest.approx(expected.evaluate_row(row), rel=1e-9, abs=0)


def test_refinement_keeps_the_digits_of_a_heavily_penalized_coefficient():
    data = np.random.default_rng(1).normal(size=(40, 14))
    matrix = GramMatrix.from_rows(data) + GramMatrix.from_floats(np.diag([1e100, 1e60] + [0] * 12))
    expected = solve_by_sweeping(matrix.to_fractions(14)).get_coefficients()
    assert solve_by_refinement(matrix, 14).get_coefficients() == pytest.approx(expected, rel=3e-16, abs=0)


def test_refinement_keeps_13_digits_of_longley_among_200_features():
    longley = load_longley_data()
    # Each further feature is nonzero only in a row of its own, so it changes none of the certified values.
    data = np.zeros((16 + 193, 201))
    data[:16, [*range(7), 200]] = longley
    data[16:, 7:200] = np.eye(193)
    data[16:, :7] = np.resize(longley[:, :7], (193, 7))
    solution = solve_by_refinement(GramMatrix.from_rows(data), 201)
    sds = np.sqrt(np.array(solution.get_inverse_diagonal()[:7]) * float(solution.get_residual()) / 9)
    actual = np.column_stack([solution.get_coefficients()[:7], sds])
    assert actual == pytest.approx(np.array(LONGLEY_CERTIFIED_VALUES), rel=1e-13, abs=0)


def test_features_that_are_collinear_up_to_rounding_get_arbitrary_precision():
    data = np.random.default_rng(1).normal(size=(40, 14))
    data[:, 2] = data[:, 0] + data[:, 1]
    matrix = GramMatrix.from_rows(data)
    solution = solve_normal_equations(matrix, 14)
    assert solution.is_unique()
    assert solution.get_coefficients() == solve_by_sweeping(matrix.to_fractions(14)).get_coefficients()


def test_singular_prior_is_accepted_unless_it_has_a_negative_eigenvalue():
    factor = np.random.default_rng(1).integers(-9, 10, (5, 14)).astype(float)
    matrix = factor.T @ factor
    assert validate_semidefinite_matrix("precision", matrix.tolist(), 14) == matrix.tolist()
    matrix[9, 9] = np.nextafter(matrix[9, 9], 0)
    with pytest.raises(Invalid, match="negative eigenvalue"):
        validate_semidefinite_matrix("precision", matrix.tolist(), 14)
