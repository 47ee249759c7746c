"""Test the predictive probability of success, and the operating characteristics of trial designs."""

import msgspec
import numpy as np
import pytest
from scipy import stats

from beliefdb.errors import Invalid, TooLarge
from beliefdb.questions.trial_schemas import DesignRequest
from tests.support.trial_simulation import simulate_design

DESIGN = {
    "family": "beta_binomial",
    "prior": "flat",
    "looks": [10, 20, 30, 40],
    "success": {"above": 0.2, "probability": 0.95},
    "true_values": [0.2],
}
RATE_DESIGN = {
    "family": "gamma_poisson",
    "prior": "flat",
    "looks": [2.5, 10, 30],
    "success": {"below": 2, "probability": 0.975},
    "futility": {"above": 1.5, "probability": 0.9},
    "true_values": [1.5],
}


@pytest.mark.parametrize(
    ("looks", "expected"), [([40], 0.0432), ([10, 20, 30, 40], 0.1259), (range(1, 41), 0.3624)]
)
def test_type_one_error_grows_with_the_looks(local, looks, expected):
    (result,) = local.design(**DESIGN | {"looks": looks}).results
    assert round(result.success_probability, 4) == expected
    assert result.futility_probability == 0


@pytest.mark.parametrize(
    "design",
    [
        DESIGN | {"futility": {"below": 0.3, "probability": 0.9}, "true_values": [0.3]},
        # The two rules overlap, and success has precedence.
        DESIGN | {"futility": {"below": 0.6, "probability": 0.6}, "true_values": [0.35]},
        DESIGN | {"looks": [3000, 9000], "true_values": [0.21]},
        RATE_DESIGN,
        RATE_DESIGN | {"success": {"above": 1}, "futility": {"below": 1.5}, "true_values": [1.2]},
    ],
)
def test_operating_characteristics_agree_with_simulation(local, design):
    (result,) = local.design(**design).results
    request = msgspec.convert(design, DesignRequest)
    success_rate, futility_rate, mean_size = simulate_design(request, result.true_value, 100_000)
    assert result.success_probability == pytest.approx(success_rate, abs=0.005)
    assert result.futility_probability == pytest.approx(futility_rate, abs=0.005)
    assert result.expected_sample_size == pytest.approx(mean_size, rel=0.01)


def test_futility_about_the_tail_of_success_stops_when_it_is_improbable(local):
    design = local.design(**DESIGN, futility={"above": 0.3, "probability": 0.1})
    assert design == local.design(**DESIGN, futility={"below": 0.3, "probability": 0.9})
    assert design.looks[1].success_counts == (7, 20)
    assert design.looks[1].futility_counts == (0, 3)


def test_extreme_true_values_stop_at_the_first_look(local):
    design = DESIGN | {"futility": {"below": 0.3, "probability": 0.9}, "true_values": [0, 1]}
    never, always = local.design(**design).results
    assert never.futility_probability == always.success_probability == 1
    assert never.expected_sample_size == always.expected_sample_size == 10


@pytest.mark.parametrize(
    "design", [DESIGN, RATE_DESIGN, DESIGN | {"success": {"above": 0.001}, "looks": [1e6]}]
)
def test_default_true_values_span_the_power_curve(local, design):
    results = local.design(**design | {"true_values": None}).results
    powers = [result.success_probability for result in results]
    assert min(powers) < 0.01
    assert max(powers) > 0.99


@pytest.mark.parametrize(
    ("changes", "error_class", "message"),
    [
        ({"family": "normal"}, Invalid, 'family is "normal"; for a trial, expected'),
        ({"looks": []}, Invalid, "looks is empty"),
        ({"looks": [10, 10]}, Invalid, r"looks\[1\] is 10; expected more than 10"),
        ({"looks": [2.5]}, Invalid, "expected a whole number of trials"),
        ({"looks": range(1, 1002)}, TooLarge, "looks has 1,001 numbers"),
        ({"looks": [1e9]}, TooLarge, "the limit is 1,000,000"),
        ({"looks": range(1000, 10**6, 1000), "true_values": [0.5] * 1000}, TooLarge, "fewer looks"),
        ({"true_values": [20]}, Invalid, r"true_values\[0\] is 20; expected a proportion"),
        ({"success": {"above": 20}}, Invalid, "success.above is 20; expected a proportion"),
        ({"success": {"above": 0.2, "probability": 95}}, Invalid, "success.probability is 95"),
        ({"futility": {"above": 0.1, "below": 0.2}}, Invalid, "futility.below are both given"),
        (RATE_DESIGN | {"success": {"above": 1e20}}, Invalid, "is over 1e15 events"),
        ({"prior": {"alpha": 0, "beta": 0}}, Invalid, "improper after 0 successes"),
    ],
)
def test_invalid_design_is_rejected(local, changes, error_class, message):
    with pytest.raises(error_class, match=message):
        local.design(**DESIGN | changes)


def test_predictive_success_matches_the_published_value(local):
    local.create("trial", "beta_binomial", {"alpha": 0.6, "beta": 0.4})
    local.observe("trial", successes=16, trials=23)
    assert round(local.predictive_success("trial", trials=17, above=0.6, probability=0.9), 7) == 0.5655589
    # With unlimited data, the criterion is met exactly if the parameter is above the value.
    limit = local.predictive_success("trial", trials=10**15, above=0.6)
    assert limit == pytest.approx(local.probability("trial", above=0.6), abs=1e-5)
    assert local.predictive_success("trial", trials=2, above=0.99) == 0
    assert local.predictive_success("trial", trials=2, below=0.99) == pytest.approx(1)


@pytest.mark.parametrize("tail", ["above", "below"])
def test_predictive_success_of_a_rate_equals_the_sum_over_counts(local, tail):
    local.create("trial", "gamma_poisson", {"shape": 2, "rate": 1})
    local.observe("trial", events=18, exposure=9)
    counts = np.arange(500)
    probabilities_below = stats.gamma.cdf(2, 20 + counts, scale=1 / 22.5)
    is_met = (probabilities_below if tail == "below" else 1 - probabilities_below) > 0.8
    expected = stats.nbinom.pmf(counts, 20, 10 / 22.5)[is_met].sum()
    assert local.predictive_success("trial", exposure=12.5, probability=0.8, **{tail: 2}) == pytest.approx(
        expected
    )


def test_predictive_success_under_a_mixture_equals_the_design_averaged_over_it(local):
    prior = {"mixture": [{"alpha": 4, "beta": 16, "weight": 0.8}, {"alpha": 1, "beta": 1, "weight": 0.2}]}
    local.create("trial", "beta_binomial", prior)
    values = np.linspace(0, 1, 201)
    design = local.design(**DESIGN | {"prior": prior, "looks": [30], "true_values": values})
    powers = [result.success_probability for result in design.results]
    expected = np.trapezoid(powers * (0.8 * stats.beta.pdf(values, 4, 16) + 0.2), values)
    assert local.predictive_success("trial", trials=30, above=0.2) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ({"above": 0.5}, "trials is missing"),
        ({"above": 0.5, "exposure": 2}, "exposure does not apply to beta_binomial"),
        ({"trials": 5}, "above and below are both missing"),
    ],
)
def test_invalid_predictive_success_query_is_rejected(local, query, message):
    local.create("trial", "beta_binomial", "flat")
    with pytest.raises(Invalid, match=message):
        local.predictive_success("trial", **query)


def test_power_figure_has_a_curve_for_each_rule(local):
    assert b"futility" not in local.plot_design(**DESIGN).data
    figure = local.plot_design(**RATE_DESIGN | {"true_values": None})
    assert b"futility" in figure.data
    assert b"true rate" in figure.data
