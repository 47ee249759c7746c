"""Test that errors name the collinear features of a regression."""

import msgspec
import pytest

from beliefdb.errors import Invalid
from beliefdb.stats.analysis.collinearity import explain_improper_regression
from beliefdb.stats.analysis.penalized_regression import solve_lasso, solve_ridge
from beliefdb.stats.analysis.posterior import Posterior
from beliefdb.stats.families.model import define_model

FEATURES = ["intercept", "dose", "male", "female"]
DUMMY_ROWS = [[1, 0.1 * index, index % 2, 1 - index % 2] for index in range(20)]


def fit_regression(rows):
    model = define_model("linear_regression", {"features": FEATURES}, "flat")
    batch = model.family.batch_type(x=rows, y=[index % 7 for index in range(len(rows))])
    return model, model.family.summarize_batch(batch)


@pytest.mark.parametrize(
    ("rows", "expected_clause"),
    [
        (DUMMY_ROWS, 'the features "intercept", "male" and "female" are collinear;'),
        (
            [[1, x / 3, x * x, x / 3 * 2**40] for x in range(20)],
            'the features "dose" and "female" are collinear;',
        ),
        ([[1, x, x * x, 0] for x in range(20)], 'because the feature "female" is 0 in every row;'),
    ],
)
def test_improper_posterior_names_collinear_features(rows, expected_clause):
    with pytest.raises(Invalid, match=expected_clause) as raised:
        Posterior(*fit_regression(rows))
    assert "observe more data" not in str(raised.value)


@pytest.mark.parametrize("row_count", [0, 2, 4])
def test_too_few_rows_are_not_reported_as_collinearity(row_count):
    with pytest.raises(Invalid, match="observe more data"):
        Posterior(*fit_regression([[1, x, x**2, x**3] for x in range(1, row_count + 1)]))


def test_explanation_accepts_the_fields_of_a_response():
    model, totals = fit_regression(DUMMY_ROWS)
    summary = model.family.summarize_posterior(model.prior, totals)
    fields = msgspec.to_builtins([model.family.known, summary.totals, summary.posterior])
    assert '"male" and "female" are collinear' in explain_improper_regression(*fields)
    assert explain_improper_regression({}, {"trials": 0}, {"alpha": 0, "beta": 0}) is None


@pytest.mark.parametrize("solve", [solve_ridge, solve_lasso])
@pytest.mark.parametrize(("strength", "is_penalized"), [(0, [True] * 4), (1, [False, True, False, False])])
def test_penalized_estimates_name_collinear_features(solve, strength, is_penalized):
    model, totals = fit_regression(DUMMY_ROWS)
    with pytest.raises(Invalid, match='"intercept", "male" and "female" are collinear'):
        solve(model.family.get_gram_matrix(totals), strength, is_penalized, FEATURES)
