"""Test the questions about one belief: estimates, probabilities, predictions, samples and what-if."""

import pytest
from mpmath import mp

from beliefdb.stats.families import FAMILIES

BELIEF_PATH = "/v1/beliefs/b"
# The results do not depend on the database.
sqlite_only = pytest.mark.parametrize("database", ["sqlite"], indirect=True)


@pytest.fixture
def coin_belief(api):
    """Return the belief "b" after 14 successes in 20 trials, under a flat prior."""
    api.create_belief()
    return api.observe_batch(successes=14, trials=20, observed_at="2020-01")


def test_coin_estimates_match_textbook_values(api, coin_belief):
    belief = api.send_request("GET", f"{BELIEF_PATH}?include=frequentist,map&include=hdi").json
    estimate = belief["estimates"]["p"]
    assert estimate["mle"] == 0.7
    assert belief["map"] == {"p": 0.7}
    assert estimate["interval"] == pytest.approx([0.478, 0.854], abs=5e-4)
    assert estimate["wald_interval"] == pytest.approx([0.499, 0.901], abs=5e-4)
    ((low, high),) = estimate["hdi"]
    hdi_probability = api.get_json(f"{BELIEF_PATH}/probability", above=low, below=high)["probability"]
    assert hdi_probability == pytest.approx(0.95)
    assert api.get_json(f"{BELIEF_PATH}/quantiles", q="0,0.5,1")["quantiles"] == [0, estimate["median"], 1]
    assert api.get_json(f"{BELIEF_PATH}/predictive")["mean"] == pytest.approx(15 / 22)
    assert api.get_belief() == coin_belief


def test_what_if_applies_priors_or_batch_without_changing_belief(api, coin_belief):
    priors = [{"alpha": alpha, "beta": beta} for alpha, beta in ((2, 2), (10, 10), (5, 2))]
    results = api.post_json(f"{BELIEF_PATH}/what-if", {"priors": priors}, 200)["results"]
    means = [result["estimates"]["p"]["mean"] for result in results]
    assert means == pytest.approx([0.667, 0.6, 0.704], abs=5e-4)
    expected_bayes_factor = mp.beta(24, 16) / mp.beta(10, 10) / mp.beta(15, 7)
    assert results[1]["log_bayes_factor"] == pytest.approx(float(mp.log(expected_bayes_factor)))

    (result,) = api.post_json(f"{BELIEF_PATH}/what-if", {"batch": {"values": [0]}}, 200)["results"]
    assert result["posterior"] == {"alpha": 15, "beta": 8}
    assert result["log_bayes_factor"] == 0
    assert api.get_belief() == coin_belief


def test_every_question_accepts_view_and_returns_receipt(api, coin_belief):
    api.observe_batch(successes=0, trials=500, observed_at="2021-01")
    api.create_belief("past")
    api.observe_batch("past", successes=14, trials=20)
    for route, query in (
        ("probability", {"above": 0.5}),
        ("quantiles", {}),
        ("predictive", {}),
        ("density", {}),
        ("samples", {"seed": 1}),
    ):
        response = api.get_json(f"{BELIEF_PATH}/{route}", until="2021-01", **query)
        reference = api.get_json(f"/v1/beliefs/past/{route}", **query)
        assert response["view"]["until"] == "2021-01-01T00:00:00Z"
        assert response["version"] == 2
        differing_fields = {field for field in reference if reference[field] != response[field]}
        assert differing_fields == {"name", "version", "hash", "recorded_at"}
    problem = api.post_json("/v1/comparisons?until=2020-01", {"beliefs": ["b", "past"]}, 422)
    assert "the view leaves none of the data" in problem["detail"]
    api.post_json("/v1/comparisons?version=1", {"beliefs": ["b", "past"]}, 422)


@sqlite_only
def test_unobserved_category_has_predictive_probability(api):
    api.create_belief(family="dirichlet_multinomial", known={"size": 1000})
    api.observe_batch(counts={f"t{count}": count for count in range(200)})
    total_alpha = 1000 + 199 * 100
    assert api.get_json(f"{BELIEF_PATH}/predictive", category="new")["mean"] == pytest.approx(1 / total_alpha)
    response = api.get_json(f"{BELIEF_PATH}/predictive")
    assert len(response["probabilities"]) == 100
    assert response["probabilities"]["t199"] == pytest.approx(200 / total_alpha)
    assert response["rest"] == pytest.approx(1 - sum(range(101, 201)) / total_alpha)
    assert None in api.get_json(f"{BELIEF_PATH}/samples", of="predictive", seed=1)["samples"]["values"]


@sqlite_only
def test_seed_reproduces_samples(api, coin_belief):
    response = api.get_json(f"{BELIEF_PATH}/samples", n=5)
    assert api.get_json(f"{BELIEF_PATH}/samples", n=5, seed=response["seed"]) == response
    assert api.get_json(f"{BELIEF_PATH}/samples", n=5) != response


@sqlite_only
def test_penalty_shrinks_all_but_unpenalized_features(api):
    api.create_belief(family="linear_regression", known={"features": ["u", "v"]})
    api.observe_batch(x=[[1, 0], [0, 1]], y=[3, 0.5])
    for query, expected in (
        ({"penalty": "l1"}, [2, 0]),
        ({"penalty": "l2"}, [1.5, 0.25]),
        ({"penalty": "l1", "unpenalized": "v"}, [2, 0.5]),
    ):
        coefficients = api.get_json(f"{BELIEF_PATH}/penalized", strength=1, **query)["coefficients"]
        assert list(coefficients.values()) == expected


@sqlite_only
@pytest.mark.parametrize(
    ("family", "path_suffix", "expected_detail"),
    [
        ("hypotheses", "/quantiles", "read posterior.probabilities"),
        ("hypotheses", "?include=hdi", "read posterior.probabilities"),
        ("beta_binomial", "/penalized?penalty=l1&strength=1", "use include=map"),
        ("beta_binomial", "/predictive?exposure=2", "which takes trials"),
        ("beta_binomial", "/probability", "expected one of them"),
        ("beta_binomial", "/probability?above=0.5&below=0.2", "no more than below"),
        ("beta_binomial", "/probability?above=nan", "expected a number"),
        ("beta_binomial", "/quantiles?q=0.5,95", 'q[1] is "95"'),
        ("beta_binomial", "/changepoint", "two different observed_at"),
        ("beta_binomial", "/samples?trials=3", "need of=predictive"),
        ("beta_binomial", "?include=hpd", 'did you mean "hdi"'),
        ("dirichlet_multinomial", "/predictive?trials=5", "requires category"),
        ("dirichlet_multinomial", "/predictive?category=asprin", 'did you mean "aspirin"'),
        ("linear_regression", "/predictive", "x is missing"),
        ("linear_regression", "/predictive?x=1", "expected 2"),
        ("linear_regression", "/penalized", "penalty is missing"),
    ],
)
def test_invalid_question_is_rejected_with_hint(api, family, path_suffix, expected_detail):
    example = FAMILIES[family].example
    api.create_belief("b", family, example["prior"], known=example.get("known"))
    api.observe_batch(**example["batch"])
    assert expected_detail in api.get_json(BELIEF_PATH + path_suffix, 422)["detail"]


@sqlite_only
def test_improper_posterior_rejects_questions_and_has_no_evidence(api):
    for name in ("a", "b"):
        api.create_belief(name, "normal")
    response = api.post_json(f"{BELIEF_PATH}/observations?include=surprise", {"values": [1]})
    assert response["log_evidence"] is None
    api.observe_batch(values=[2], observed_at="2020-01")
    for route in ("probability?above=0", "quantiles", "predictive", "samples", "density", "changepoint"):
        assert "improper" in api.get_json(f"{BELIEF_PATH}/{route}", 422)["detail"]
    problem = api.post_json("/v1/comparisons", {"prefix": ""}, 422)
    assert problem["detail"].startswith('"a": the posterior is improper')
    proper_prior = FAMILIES["normal"].example["prior"]
    (result,) = api.post_json(f"{BELIEF_PATH}/what-if", {"priors": [proper_prior]}, 200)["results"]
    assert result["proper"] is True
    assert result["log_bayes_factor"] is None


@sqlite_only
def test_query_numbers_accept_leading_point_and_unescaped_plus(api, coin_belief):
    response = api.send_request("GET", f"{BELIEF_PATH}/probability?above=.3&below=1e+12").json
    assert response == api.get_json(f"{BELIEF_PATH}/probability", above=0.3)
    assert api.get_json(f"{BELIEF_PATH}/quantiles", q=".05,.95")["q"] == [0.05, 0.95]


@sqlite_only
def test_questions_that_need_too_much_memory_are_rejected(api):
    likelihoods = {f"h{index}" + "." * 900: (index + 0.5) / 1000 for index in range(1000)}
    api.create_belief(family="hypotheses", known={"likelihoods": {"heads": likelihoods}})
    predictive_path = f"{BELIEF_PATH}/predictive"
    assert api.get_json(predictive_path, category="heads", trials=100)["mean"] == pytest.approx(50)
    assert "fewer trials" in api.get_json(predictive_path, 413, category="heads", trials=29_999)["detail"]
    assert "names this long" in api.get_json(f"{BELIEF_PATH}/samples", 413, n=1_000_000)["detail"]
