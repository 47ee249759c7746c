"""Test the comparison of beliefs and the choice between them."""

import pytest

# The results do not depend on the database.
pytestmark = pytest.mark.parametrize("database", ["sqlite"], indirect=True)


def compare_beliefs(api, beliefs, **options):
    return api.post_json("/v1/comparisons", {"beliefs": beliefs, **options}, 200)


def test_probability_best_agrees_with_difference_ratio_and_choices(api):
    for name, alpha, beta in (("a", 8, 7), ("b", 11, 4)):
        api.create_belief(name, prior={"alpha": alpha, "beta": beta})
    expected_probability = pytest.approx(0.8817696415)
    response = compare_beliefs(api, ["a", "b"], margin={"difference": 0, "ratio": 1})
    assert response["results"][1]["probability_best"] == expected_probability
    assert response["difference"]["probability"] == expected_probability
    assert response["ratio"]["probability"] == expected_probability

    response = compare_beliefs(api, ["a", "b"], goal="min", margin=0)
    probability_best = response["results"][0]["probability_best"]
    assert probability_best == pytest.approx(1 - response["difference"]["probability"])

    choices = api.post_json("/v1/choices", {"beliefs": ["a", "b"], "n": 2000, "seed": 1}, 200)["choices"]
    assert choices.count("b") == pytest.approx(1764, abs=60)


def test_probability_best_is_returned_when_expected_loss_does_not_converge(api):
    shapes_by_name = {"heavy-tailed": 0.501, "light-tailed": 2}
    for name, shape in shapes_by_name.items():
        api.create_belief(name, "normal", {"mean": 0.25, "kappa": 2, "shape": shape, "scale": 0.0635})
    result, _ = compare_beliefs(api, list(shapes_by_name))["results"]
    assert result["probability_best"] == pytest.approx(0.5)
    assert result["expected_loss"] is None
