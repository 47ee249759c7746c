"""Test the results that derive from the marginal likelihood: evidence, surprise and change points."""

import csv
from pathlib import Path

import pytest
from mpmath import mp, mpf

BELIEF_PATH = "/v1/beliefs/b"
SEMMELWEIS_PATH = Path(__file__).parents[2] / "examples/semmelweis_monthly.csv"
# The results do not depend on the database.
sqlite_only = pytest.mark.parametrize("database", ["sqlite"], indirect=True)


def observe_with_surprise(api, batch):
    return api.post_json(f"{BELIEF_PATH}/observations?include=surprise", batch)


def load_semmelweis_batches(belief_name):
    return [
        {
            "belief": belief_name,
            "successes": int(row["deaths"]),
            "trials": int(row["births"]),
            "observed_at": row["month"],
        }
        for row in csv.DictReader(SEMMELWEIS_PATH.read_text().splitlines())
    ]


def compute_flat_prior_evidence(batches):
    """Return the beta-binomial evidence of `batches`, without the binomial coefficients."""
    successes = sum(batch["successes"] for batch in batches)
    trials = sum(batch["trials"] for batch in batches)
    return mp.beta(1 + successes, 1 + trials - successes)


@sqlite_only
@pytest.mark.parametrize(
    ("family", "prior", "batch", "compute_evidence"),
    [
        ("beta_binomial", "flat", {"successes": 3e11, "trials": 1e12}, lambda: 1 / mpf(1e12 + 1)),
        ("beta_binomial", "flat", {"values": [1, 0, 1]}, lambda: 1 / mpf(12)),
        (
            "dirichlet_multinomial",
            {"alpha": dict.fromkeys("abc", 1)},
            {"counts": {"a": 1e9, "b": 1}},
            lambda: 1 / mp.binomial(1e9 + 3, 2),
        ),
        (
            "gamma_poisson",
            {"shape": 1, "rate": 1},
            {"events": 1e12, "exposure": 1e12},
            lambda: (1 + 1 / mpf(1e12)) ** -1e12 / (1e12 + 1),
        ),
        ("gamma_poisson", {"shape": 1, "rate": 1}, {"values": [2, 1]}, lambda: mpf(3) / 81),
        (
            "gamma_exponential",
            {"shape": 1, "rate": 1},
            {"values": [3], "censored": [True]},
            lambda: mpf(0.25),
        ),
    ],
)
@mp.workdps(40)
def test_log_evidence_matches_closed_form_for_batch_as_posted(api, family, prior, batch, compute_evidence):
    api.create_belief(family=family, prior=prior)
    response = observe_with_surprise(api, batch)
    assert response["log_evidence"] == pytest.approx(float(mp.log(compute_evidence())), rel=1e-11)
    creation_entry, observation_entry = api.get_history(include="surprise")
    assert creation_entry["surprise"] is None
    assert observation_entry["surprise"] == response["surprise"]
    assert observation_entry["log_evidence"] == response["log_evidence"]


def test_surprise_excludes_replaced_batch(api):
    api.create_belief()
    api.observe_batch(successes=0, trials=1000, key="k")
    response = observe_with_surprise(api, {"values": [1] * 9, "key": "k", "replace": True})
    assert response["surprise"] == pytest.approx(2 / 10)
    api.redact_entry(2)
    entry = api.get_json(f"{BELIEF_PATH}/history/2", include="surprise")
    assert entry["log_evidence"] == response["log_evidence"]


@sqlite_only
def test_fully_censored_batch_has_surprise(api):
    api.create_belief(family="gamma_exponential", prior={"shape": 3, "rate": 20})
    response = observe_with_surprise(api, {"values": [90, 90], "censored": [True, True]})
    assert response["surprise"] == pytest.approx(2 * (20 / 200) ** 3)


@sqlite_only
@mp.workdps(50)
def test_mixture_weights_are_accurate_after_a_trillion_trials(api):
    hyperparameters = [(4, 10), (1, 1)]
    components = [{"weight": 0.5, "alpha": alpha, "beta": beta} for alpha, beta in hyperparameters]
    api.create_belief(prior={"mixture": components})
    first_component, _ = api.observe_batch(successes=3e11, trials=1e12)["posterior"]["mixture"]
    evidences = [
        mp.beta(alpha + mpf(3e11), beta + mpf(7e11)) / mp.beta(alpha, beta) for alpha, beta in hyperparameters
    ]
    assert first_component["weight"] == pytest.approx(float(evidences[0] / sum(evidences)), rel=1e-12)
    api.revise_prior("flat")
    assert "mixture" in api.get_belief(version=1)["posterior"]
    assert api.verify_belief()["ok"]


def test_semmelweis_change_point_matches_reference(api):
    api.create_belief()
    batches = load_semmelweis_batches("b")
    api.observe_bulk(batches[::-1])
    response = api.get_json(f"{BELIEF_PATH}/changepoint", model="constant")
    top_change = response["changes"][0]
    assert top_change["observed_at"] == "1847-06-01T00:00:00Z"
    assert response["candidates"] == 97
    bayes_factors = [
        compute_flat_prior_evidence(batches[:index])
        * compute_flat_prior_evidence(batches[index:])
        / compute_flat_prior_evidence(batches)
        for index in range(1, 98)
    ]
    assert response["log_bayes_factor"] == pytest.approx(float(mp.log(sum(bayes_factors) / 97)), rel=1e-11)
    expected_probability = float(max(bayes_factors) / sum(bayes_factors))
    assert top_change["probability"] == pytest.approx(expected_probability, rel=1e-9)

    response = api.get_json(f"{BELIEF_PATH}/changepoint", until="1847-01", model="constant")
    assert response["changes"][0]["observed_at"][:7] == "1841-10"
    assert round(response["log_bayes_factor"]) == 40


def test_constant_model_finds_most_semmelweis_months_surprising(api):
    api.create_belief()
    api.observe_bulk(load_semmelweis_batches("b"))
    entries_before_change = api.get_history(include="surprise", model="constant")[1:77]
    assert sum(entry["surprise"] < 0.05 for entry in entries_before_change) == 48
