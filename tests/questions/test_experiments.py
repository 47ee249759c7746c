"""Test a comparison as an experiment: contrasts, the decision, the sample ratio, and their presentation."""

import html
import re

import numpy as np
import pytest
from scipy import stats

from beliefdb import Client
from beliefdb.errors import Invalid

pytestmark = pytest.mark.parametrize("database", ["sqlite"], indirect=True)


@pytest.fixture
def client(database):
    with Client.local(database) as local_client:
        yield local_client


def create_arms(client, batches, family="beta_binomial", prior="flat", **definition):
    """Create a belief for each item of `batches`, with that batch unless it is None."""
    for name, batch in batches.items():
        client.create(name, family, prior, **definition)
        if batch is not None:
            client.observe(name, **batch)


def create_conversion_arms(client, prior="flat", **counts):
    batches = {name: pair and {"successes": pair[0], "trials": pair[1]} for name, pair in counts.items()}
    create_arms(client, batches, prior=prior)


def test_every_other_arm_is_contrasted_with_the_control(client):
    create_conversion_arms(client, A=(54, 1000), B=(67, 1000), C=(40, 1000))
    assert client.compare(prefix="").control == "A"
    comparison = client.compare(prefix="", control="B", margin=0.01)
    assert [contrast.name for contrast in comparison.contrasts] == ["A", "C"]
    assert comparison.difference is None
    pair = client.compare(["B", "C"], margin=0.01)
    assert comparison.contrasts[1].difference == pair.difference
    assert pair.difference.mean == pytest.approx(-27 / 1002)
    assert comparison.contrasts[1].ratio == pair.ratio


def test_single_margin_applies_to_the_difference_alone(client):
    create_conversion_arms(client, A=(54, 1000), B=(67, 1000))
    comparison = client.compare(["A", "B"], margin=0)
    assert comparison.difference.probability == pytest.approx(comparison.results[1].probability_best)
    assert comparison.ratio.margin is None
    assert comparison.ratio.probability is None


@pytest.mark.parametrize(
    ("counts", "options", "status", "winner"),
    [
        ({"A": (120, 2400), "B": (150, 2380)}, {}, "continue", None),
        ({"A": (1120, 28000), "B": (1344, 28000)}, {}, "winner", "B"),
        ({"A": (1120, 28000), "B": (1344, 28000)}, {"goal": "min"}, "winner", "A"),
        ({"A": (1120, 28000), "B": (1344, 28000)}, {"level": 0.99999}, "continue", None),
        ({"A": (1120, 28000), "B": (1344, 28000)}, {"margin": 0.005}, "winner", "B"),
        ({"A": (1120, 28000), "B": (1344, 28000)}, {"margin": 0.05}, "equivalent", None),
        ({"A": (1120, 28000), "B": (1344, 28000), "C": (1340, 28000)}, {}, "continue", None),
        ({"A": (1120, 28000), "B": (1344, 28000), "C": None}, {}, "continue", None),
        ({"A": (0, 1000), "B": (100, 1000)}, {}, "winner", "B"),
        ({"A": (0, 100), "B": (100, 100)}, {}, "winner", "B"),
        ({"A": (0, 5), "B": (5, 5)}, {}, "continue", None),
        ({"A": (0, 50), "B": (0, 50)}, {"margin": 0.01}, "continue", None),
        ({"A": (1120, 28000), "B": (1125, 28000)}, {}, "continue", None),
        ({"A": (1120, 28000), "B": (1125, 28000)}, {"margin": -0.01}, "equivalent", None),
        ({"A": (1120, 28000), "B": (1125, 28000)}, {"margin": {"ratio": 0.8}}, "equivalent", None),
        (
            {"A": (1120, 28000), "B": (1125, 28000)},
            {"margin": {"ratio": 1.01, "difference": 1}},
            "continue",
            None,
        ),
    ],
)
def test_decision_on_conversions(client, counts, options, status, winner):
    create_conversion_arms(client, **counts)
    decision = client.compare(prefix="", **options).decision
    assert decision.status == status
    assert decision.winner == winner


def test_priors_do_not_affect_the_decision(client):
    create_conversion_arms(client, {"alpha": 1e6, "beta": 1e5}, A=(400, 10000))
    create_conversion_arms(client, B=(400, 10000))
    comparison = client.compare(["A", "B"])
    assert comparison.results[0].probability_best > 0.999
    assert comparison.decision.status == "continue"


# Each function takes a generator and an effect, and returns a batch whose parameter grows with the effect.
FAMILY_CASES = [
    ("gamma_poisson", None, None, lambda rng, effect: {"values": rng.poisson(2 + effect, 1000)}),
    ("gamma_exponential", None, "mean", lambda rng, effect: {"values": rng.exponential(2 + effect, 1000)}),
    ("normal", None, None, lambda rng, effect: {"values": rng.normal(effect, 2, 1000)}),
    ("normal_known_sd", {"sd": 2}, None, lambda rng, effect: {"values": rng.normal(effect, 2, 1000)}),
    ("lognormal", None, None, lambda rng, effect: {"values": rng.lognormal(effect, 1, 1000)}),
    ("pareto", {"minimum": 1}, None, lambda rng, effect: {"values": 1 + rng.pareto(2 + effect, 1000)}),
    ("normal_known_mean", {"mean": 0}, "sd", lambda rng, effect: {"values": rng.normal(0, 1 + effect, 1000)}),
    (
        "weibull_known_shape",
        {"shape": 2},
        "scale",
        lambda rng, effect: {"values": (1 + effect) * rng.weibull(2, 1000)},
    ),
    (
        "negative_binomial",
        {"successes": 1},
        None,
        lambda rng, effect: {"values": rng.geometric(0.2 + effect / 5, 1000) - 1},
    ),
    (
        "linear_regression",
        {"features": ["intercept", "dose"]},
        "dose",
        lambda rng, effect: {"x": [[1, 0], [1, 1]] * 500, "y": rng.normal([0, effect] * 500)},
    ),
    (
        "multivariate_normal",
        {"dimensions": ["u", "v"]},
        "v",
        lambda rng, effect: {"values": rng.normal([0, effect], 1, (1000, 2))},
    ),
]


@pytest.mark.parametrize(("family", "known", "parameter", "sample_batch"), FAMILY_CASES)
def test_each_family_tells_a_real_effect_from_none(client, family, known, parameter, sample_batch):
    rng = np.random.default_rng(1)
    batches = {name: sample_batch(rng, effect) for name, effect in {"A": 0, "B": 0, "C": 1}.items()}
    create_arms(client, batches, family, "jeffreys", known=known)
    assert client.compare(["A", "B"], parameter=parameter).decision.status == "continue"
    assert client.compare(["A", "B"], parameter=parameter, margin=1).decision.status == "equivalent"
    assert client.compare(prefix="", parameter=parameter).decision.winner == "C"


def test_category_must_be_named_for_a_decision(client):
    batches = {"A": {"counts": {"x": 900, "y": 100}}, "B": {"counts": {"x": 800, "y": 200}}}
    create_arms(client, batches, "dirichlet_multinomial", {"alpha": {"x": 1, "y": 1}})
    assert "choose one with parameter" in client.compare(prefix="").decision.reason
    assert client.compare(prefix="", parameter="y").decision.winner == "B"


def test_spread_parameter_has_no_decision(client):
    create_arms(client, {"A": {"n": 900, "mean": 0, "sd": 1}, "B": {"n": 900, "mean": 0, "sd": 9}}, "normal")
    decision = client.compare(prefix="", parameter="sd").decision
    assert decision.status == "continue"
    assert "kurtosis" in decision.reason
    assert not decision.needs_more_data


@pytest.mark.parametrize("view_parameter", ["half_life", "last"])
def test_moving_view_has_no_decision(client, view_parameter):
    create_conversion_arms(client, A=(100, 10000), B=(900, 10000))
    assert client.compare(prefix="", since="2020-01-01").decision.winner == "B"
    decision = client.compare(prefix="", **{view_parameter: "30d"}).decision
    assert decision.status == "continue"
    assert f"a view with {view_parameter}" in decision.reason


def test_sample_ratio_mismatch_holds_the_decision(client):
    create_conversion_arms(client, A=(100, 10000), B=(900, 9500))
    assert client.compare(prefix="").sample_ratio is None
    comparison = client.compare(prefix="", allocation={"B": 0.5, "A": 0.5})
    assert comparison.sample_ratio.p_value == pytest.approx(stats.chisquare([10000, 9500]).pvalue)
    assert comparison.sample_ratio.mismatch
    assert comparison.decision.status == "continue"
    assert "do not match the allocation" in str(comparison).splitlines()[0]
    comparison = client.compare(prefix="", allocation={"B": 19, "A": 20})
    assert comparison.sample_ratio.p_value == pytest.approx(1)
    assert comparison.decision.winner == "B"


def test_sample_ratio_is_not_computed_from_an_exposure(client):
    batches = {"A": {"events": 100, "exposure": 5000}, "B": {"events": 100, "exposure": 4000}}
    create_arms(client, batches, "gamma_poisson")
    comparison = client.compare(prefix="", allocation={"A": 1, "B": 1})
    assert comparison.sample_ratio.p_value is None
    assert "allocation was not checked" in str(comparison)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"control": "Z"}, 'control is "Z", which is not a compared belief'),
        ({"allocation": {"A": 1}}, 'allocation lacks "B"'),
        ({"allocation": {"A": 1, "B": 1, "Z": 1}}, 'a name in allocation is "Z"'),
        ({"allocation": {"A": 1, "B": 0}}, "allocation.* is 0"),
    ],
)
def test_invalid_experiment_is_rejected(client, options, message):
    create_conversion_arms(client, A=None, B=None)
    with pytest.raises(Invalid, match=message):
        client.compare(prefix="", **options)


def test_arm_without_data_is_listed_apart(client):
    create_conversion_arms(client, A=(54, 1000), B=(67, 1000), empty=None)
    comparison = client.compare(prefix="")
    assert [result.has_data for result in comparison.results] == [True, True, False]
    assert (
        comparison.results[1].probability_best_with_data
        == client.compare(["A", "B"]).results[1].probability_best
    )
    lines = str(comparison).splitlines()
    assert lines[1] == "B is 1.3 points higher than A, 6.7% against 5.4%."
    assert lines[-1] == "Without data: empty"
    assert not any(line.startswith("empty") for line in lines)
    assert b"empty" not in client.plot_comparison(prefix="").data


def test_empty_arm_with_an_improper_prior_does_not_fail_the_others(client):
    batch = {"events": 10, "exposure": 5}
    create_arms(client, {"A": batch, "B": batch, "empty": None}, "gamma_poisson")
    comparison = client.compare(prefix="")
    assert [result.probability_best for result in comparison.results] == pytest.approx([0.5, 0.5, 0])
    assert comparison.contrasts[1].difference is None


def test_window_without_any_data_is_rejected(client):
    batch = {"successes": 1, "trials": 9, "observed_at": "2020-03-01"}
    create_arms(client, {"A": None, "B": batch, "C": batch | {"observed_at": "2022-01-01"}})
    for ask_question in (client.compare, client.plot_comparison):
        with pytest.raises(Invalid, match="latest observed_at is 2020-03-01"):
            ask_question(["A", "B"], since="2021-01-01")
    results = client.compare(prefix="", since="2021-01-01").results
    assert [result.has_data for result in results] == [False, False, True]


def create_baskets(client, prefix="", unit=1):
    """Create two lognormal arms: A has the higher median, and B has about twice the mean."""
    z_scores = stats.norm.ppf(np.linspace(0.001, 0.999, 2000))
    batches = {
        f"{prefix}A": {"values": unit * np.exp(3.65 + 0.4 * z_scores)},
        f"{prefix}B": {"values": unit * np.exp(3.4 + 1.45 * z_scores)},
    }
    create_arms(client, batches, "lognormal", "jeffreys")


def test_lognormal_default_names_no_winner_if_mean_and_median_disagree(client):
    create_baskets(client)
    comparison = client.compare(prefix="")
    assert comparison.parameter == "log_mean"
    assert comparison.decision.status == "continue"
    (warning,) = comparison.warnings
    assert '"B" has the highest mean' in warning
    assert '"A" has the highest median' in warning
    assert warning in str(comparison)
    assert client.compare(prefix="", parameter="median").decision.winner == "A"


def test_lognormal_mean_favors_the_arm_with_the_larger_total(client):
    create_baskets(client)
    comparison = client.compare(prefix="", parameter="mean")
    assert comparison.decision.winner == "B"
    assert comparison.results[1].probability_best > 0.999
    assert comparison.difference.mean is None
    assert comparison.difference.median == pytest.approx(44, abs=2)


def test_revenue_is_decided_on_its_sample_mean(client):
    batches = {
        "A": {"values": [0] * 9000 + [10, 20] * 500},
        "B": {"values": [0] * 9200 + [10, 90] * 400},
    }
    create_arms(client, batches, "delta_lognormal", "jeffreys")
    comparison = client.compare(prefix="", allocation={"A": 1, "B": 1})
    assert comparison.decision.winner == "B"
    assert not comparison.sample_ratio.mismatch
    assert str(comparison).splitlines()[1] == "The mean of B is 2.50 higher than A, 4.00 against 1.50."
    assert client.compare(prefix="", parameter="nonzero_probability").decision.winner == "A"
    assert client.compare(prefix="", parameter="log_mean").ratio is None
    with pytest.raises(Invalid, match="depends on the unit"):
        client.compare(prefix="", parameter="log_mean", margin={"ratio": 1.1})


def test_revenue_without_purchases_continues(client):
    prior = {"alpha": 1, "beta": 1, "mean": 3, "kappa": 1, "shape": 2, "scale": 2}
    create_arms(
        client, {"A": {"values": [0] * 500}, "B": {"values": [0] * 499 + [20]}}, "delta_lognormal", prior
    )
    assert "too few events" in client.compare(prefix="", margin=100).decision.reason


def test_lognormal_contrasts_do_not_depend_on_the_unit(client):
    create_baskets(client, "dollars:")
    create_baskets(client, "cents:", 100)
    dollars, cents = (client.compare(prefix=prefix).ratio for prefix in ("dollars:", "cents:"))
    assert dollars.mean is None
    assert dollars.median == pytest.approx(np.exp(-0.25))
    assert cents.interval == pytest.approx(dollars.interval)
    assert client.compare(prefix="cents:", parameter="median").ratio == cents


def test_lognormal_default_keeps_the_log_scale_and_is_described_as_medians(client):
    create_baskets(client)
    comparison = client.compare(prefix="", margin=-0.25)
    assert comparison.difference.mean == pytest.approx(-0.25)
    assert comparison.difference.probability == pytest.approx(0.5)
    assert comparison.results[1].expected_loss == pytest.approx(0.25)
    assert str(comparison).splitlines()[1] == "The median of B is 8.51 lower than A, 30.0 against 38.5."
    assert "difference of logarithms" in str(comparison)


@pytest.mark.parametrize(("ratio", "status"), [(1.6, "equivalent"), (1 / 1.6, "equivalent"), (1.3, "winner")])
def test_ratio_margin_of_log_mean_is_about_the_medians(client, ratio, status):
    create_baskets(client, unit=1e6)
    assert client.compare(prefix="", parameter="log_mean", margin={"ratio": ratio}).decision.status == status


def test_chance_disagreement_of_mean_and_median_asks_for_more_data(client):
    batches = {"A": {"values": [19, 21] * 10}, "B": {"values": [9, 40] * 10}}
    create_arms(client, batches, "lognormal", "jeffreys")
    comparison = client.compare(prefix="")
    assert "disagree" in comparison.warnings[0]
    assert comparison.decision.needs_more_data


@pytest.mark.parametrize(
    ("amounts", "winner"),
    [
        ({"A": [], "B": []}, None),
        ({"A": [20], "B": [20, 35, 60]}, None),
        ({"A": [], "B": [20, 35] * 50}, "B"),
        ({"A": [9.99] * 200, "B": [14.99] * 220}, "B"),
    ],
)
def test_revenue_is_decided_while_a_posterior_is_improper(client, api, amounts, winner):
    batches = {name: {"values": values + [0] * (5000 - len(values))} for name, values in amounts.items()}
    create_arms(client, batches, "delta_lognormal", "jeffreys")
    comparison = client.compare(prefix="")
    assert comparison.decision.winner == winner
    assert [result.probability_best for result in comparison.results] == [None, None]
    assert comparison.results[1].observed == pytest.approx(sum(amounts["B"]) / 5000)
    assert 'The posterior of "A" is improper' in str(comparison)
    assert "chance of" not in str(comparison)
    assert (
        str(comparison).splitlines()[0] in api.send_request("GET", "/compare?belief=A&belief=B&goal=max").text
    )
    with pytest.raises(Invalid, match="improper"):
        client.plot_comparison(prefix="")


def test_posterior_that_contradicts_the_data_gets_a_warning(client):
    batches = {"A": {"values": [0] * 5000 + [1, 100] * 500}, "B": {"values": [0] * 5000 + [60, 80] * 500}}
    create_arms(client, batches, "delta_lognormal", "jeffreys")
    comparison = client.compare(prefix="")
    assert comparison.decision.winner == "B"
    assert comparison.results[0].probability_best > 0.999
    (warning,) = comparison.warnings
    assert warning.startswith('The posterior of "A" is centered on 23.7, but its data alone gives 8.42')


def test_reason_names_a_leader_that_is_clear_of_the_control_only(client):
    create_conversion_arms(client, A=(400, 10000), B=(810, 10000), C=(812, 10000))
    comparison = client.compare(prefix="")
    assert 'the lead of "C" over at least one other arm' in comparison.decision.reason
    assert not comparison.warnings


def test_rounding_error_is_not_reported_as_a_difference(client):
    create_arms(client, {"A": {"values": [0.1] * 3}, "B": {"values": [0.1] * 7}}, "gamma_exponential")
    assert "B is level with A" in str(client.compare(prefix=""))


@pytest.mark.parametrize(
    ("counts", "sentence"),
    [
        ({"A": (50, 1000), "B": (40, 1000)}, "B is 1.0 points lower than A, 4.0% against 5.0%."),
        ({"A": (50, 1000), "B": (5, 100)}, "B is level with A, at 5.0%."),
        (
            {"A": (12, 10**6), "B": (15, 10**6)},
            "B is 0.00030 points higher than A, 0.00150% against 0.00120%.",
        ),
        (
            {"A": (9990, 10**4), "B": (9999, 10**4)},
            "B is 0.090 points higher than A, 99.990% against 99.900%.",
        ),
        ({"A": None, "B": (1, 10), "C": (3, 10)}, "C is 20.0 points higher than B, 30.0% against 10.0%."),
        ({"A": None, "B": None}, "No belief has data, so the table compares the priors."),
    ],
)
def test_sentence_gives_plain_figures(client, counts, sentence):
    create_conversion_arms(client, **counts)
    assert str(client.compare(prefix="")).splitlines()[1] == sentence


def test_sentence_and_table_use_the_display_name(client):
    create_conversion_arms(client, A=(54, 1000), B=(67, 1000))
    for name in "AB":
        client.update_metadata(name, display={"p": "conversion rate"})
    text = str(client.compare(prefix=""))
    assert "The conversion rate of B is 1.3 points higher than A" in text
    assert "observed conversion rate" in text


def test_page_selects_arms_by_label(client, api):
    create_conversion_arms(client, A=(5, 100), B=(9, 100), other=(50, 100))
    for name in "AB":
        client.update_metadata(name, labels={"test": "checkout"})
    page = api.send_request("GET", "/compare?label=test:checkout").text
    assert "B is 4.0 points higher than A" in page
    assert re.search(r"comparisons/plot\.svg\?[^\"]*label=test:checkout", page)


def test_command_and_page_lead_with_the_same_sentences(client, cli, api):
    create_conversion_arms(client, **{"a=1": (1120, 28000), "<b>": (1344, 28000)})
    options = "--control", "a=1", "--allocation", "a=1=0.5", "--allocation", "<b>=0.5", "--margin", "0.001"
    sentences = cli("compare", "--prefix", "", "--database", cli.database, *options).splitlines()[:2]
    assert sentences == [
        "<b> is the winner, with 95% confidence.",
        "<b> is 0.80 points higher than a=1, 4.80% against 4.00%.",
    ]
    query = {
        "belief": ["<b>", "a=1"],
        "control": "a=1",
        "goal": "max",
        "margin": "0.001",
        "share:a=1": "1",
        "share:<b>": "1",
    }
    page = api.send_request("GET", "/compare", query_string=query).text
    for sentence in sentences:
        assert html.escape(sentence) in page
    assert "<b>" not in page
    assert "under the allocation is 1." in page
    assert api.send_request("GET", "/compare", query_string=query | {"margin": "wide"}).status_code == 422
