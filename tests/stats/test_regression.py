"""Test the accuracy of linear regression, with and without a penalty."""

import csv
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from beliefdb.stats.analysis.penalized_regression import solve_lasso, solve_ridge
from beliefdb.stats.numerics import exact_linalg
from beliefdb.stats.numerics.gram_matrix import GramMatrix
from tests.stats.examples import finite_floats

LONGLEY_PATH = Path(__file__).parents[2] / "examples/longley.csv"
# NIST's certified coefficients, each with its standard deviation.
LONGLEY_CERTIFIED_VALUES = [
    (-3482258.63459582, 890420.383607373),
    (15.0618722713733, 84.9149257747669),
    (-0.358191792925910e-01, 0.334910077722432e-01),
    (-2.02022980381683, 0.488399681651699),
    (-1.03322686717359, 0.214274163161675),
    (-0.511041056535807e-01, 0.226073200069370),
    (1829.15146461355, 455.478499142212),
]


def load_longley_data():
    """Return the matrix [X y], with an intercept as the first column."""
    _, *rows = csv.reader(LONGLEY_PATH.read_text().splitlines())
    return np.array([[1, *row[1:], row[0]] for row in rows], float)


def build_gram_matrix(data):
    return GramMatrix.from_rows(data).to_fractions(data.shape[1])


def create_datasets():
    rng = np.random.default_rng(1)
    underdetermined = rng.normal(size=(5, 12))
    collinear = rng.integers(-2, 3, (9, 6)).astype(float)
    collinear[:, 3] = collinear[:, 2]
    return {
        "longley": load_longley_data(),
        "more features than rows": underdetermined,
        "wide": rng.normal(size=(40, 20)),
        "ties and duplicate features": collinear,
    }


def test_longley_matches_certified_values_to_13_digits(api):
    features = [f"b{index}" for index in range(7)]
    api.create_belief(family="linear_regression", prior="jeffreys", known={"features": features})
    for *x, y in load_longley_data().tolist():
        belief = api.observe_batch(x=[x], y=[y])
    *estimates, _ = belief["estimates"].values()
    for estimate, (coefficient, sd) in zip(estimates, LONGLEY_CERTIFIED_VALUES, strict=True):
        assert estimate["mean"] == pytest.approx(coefficient, rel=1e-13, abs=0)
        # With 9 degrees of freedom, the sd of a t distribution is sqrt(9 / 7) times its scale.
        assert estimate["sd"] * (7 / 9) ** 0.5 == pytest.approx(sd, rel=1e-13, abs=0)
    assert [entry["proper"] for entry in api.get_history()] == [False] * 8 + [True] * 9
    assert api.verify_belief()["ok"]


@given(
    st.lists(st.tuples(finite_floats, finite_floats, finite_floats), max_size=6), st.sampled_from([1, 3000])
)
def test_gram_matrix_is_exact(rows, repeat_count):
    gram_matrix = build_gram_matrix(np.array(rows * repeat_count, float).reshape(-1, 3))
    for i, j in np.ndindex(3, 3):
        assert gram_matrix[i, j] == repeat_count * sum(Fraction(row[i]) * Fraction(row[j]) for row in rows)


def test_exact_collinearity_is_distinguished_from_near_collinearity():
    x = np.random.default_rng(1).integers(0, 2**40, (30, 3)) / 2.0**20
    data = np.column_stack([x[:, :2], x[:, 0] + x[:, 1], x[:, 2]])
    assert not exact_linalg.solve_by_sweeping(build_gram_matrix(data)).is_unique()
    data[0, 2] = np.nextafter(data[0, 2], 0)
    assert exact_linalg.solve_by_sweeping(build_gram_matrix(data)).is_unique()


@pytest.mark.parametrize("data", create_datasets().values(), ids=create_datasets())
@pytest.mark.parametrize("strength", [1e-3, 1.0, 300.0, 1e12])
@pytest.mark.parametrize("solve", [solve_lasso, solve_ridge])
def test_penalized_estimates_satisfy_optimality_conditions(data, strength, solve):
    """Each feature's inner product with the residuals must be a subgradient of its penalty."""
    is_penalized = [index > 0 for index in range(data.shape[1] - 1)]
    gram_matrix = build_gram_matrix(data)
    coefficients = solve(GramMatrix.from_rows(data), strength, is_penalized)
    gradient_terms = gram_matrix[:-1] * np.array([*map(Fraction, coefficients), -1])
    for terms, coefficient, has_penalty in zip(gradient_terms, coefficients, is_penalized, strict=True):
        residual_product = -float(terms.sum())
        tolerance = 1e-15 * float(abs(terms).sum())
        if solve is solve_lasso and has_penalty and coefficient == 0:
            assert abs(residual_product) <= strength + tolerance
        else:
            penalty_derivative = np.sign(coefficient) if solve is solve_lasso else coefficient
            expected = strength * penalty_derivative if has_penalty else 0
            assert residual_product == pytest.approx(expected, abs=tolerance, rel=1e-15)


def test_prior_mean_is_reported_exactly(local):
    known = {"features": ["one", "t"], "sd": 1}
    belief = local.create("b", "linear_regression", {"mean": [3, 2], "precision": 1}, known=known)
    assert [estimate.mean for estimate in belief.estimates.values()] == [3, 2]


def test_perfect_fit_gives_exact_coefficients(local):
    local.create("b", "linear_regression", "flat", known={"features": ["one", "t"], "sd": 1})
    assert local.observe("b", x=[[1, 0], [1, 1], [1, 2]], y=[3, 5, 7]).posterior["mean"] == [3, 2]
    assert local.predict("b", x=[1, 10]).mean == 23
    assert local.get("b", include=["frequentist"]).estimates["t"].mle == 2
    for penalty in ("l1", "l2"):
        assert local.penalized("b", penalty, 0) == {"one": 3, "t": 2}
