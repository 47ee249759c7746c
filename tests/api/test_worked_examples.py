"""Test the whole application against published results."""

import csv
from itertools import accumulate
from pathlib import Path

import pytest

SEMMELWEIS_CSV_PATH = Path(__file__).parents[2] / "examples/semmelweis_monthly.csv"


def test_sepsis_example_has_expected_posterior_and_estimates(api):
    api.create_belief("sepsis", prior={"alpha": 2, "beta": 10})
    belief = api.observe_batch("sepsis", successes=8, trials=20)
    assert belief == api.get_belief("sepsis")
    assert belief["version"] == 1
    assert belief["proper"] is True
    assert belief["level"] == 0.95
    assert belief["totals"] == {"successes": 8, "trials": 20}
    assert belief["posterior"] == {"alpha": 10, "beta": 22}
    assert belief["estimates"]["p"] == {
        "mean": 0.3125,
        "median": pytest.approx(0.3086, abs=5e-5),
        "mode": 0.3,
        "sd": pytest.approx(0.0807, abs=5e-5),
        "interval": pytest.approx([0.16682364, 0.48036066]),
    }


def test_semmelweis_data_accumulates_monthly(api):
    rows = list(csv.DictReader(SEMMELWEIS_CSV_PATH.read_text().splitlines()))
    api.create_belief()
    for row in rows:
        api.observe_batch(successes=int(row["deaths"]), trials=int(row["births"]), observed_at=row["month"])
    assert api.get_belief()["posterior"] == {"alpha": 2203, "beta": 23965}
    entries = api.get_history()
    expected_alphas = list(accumulate((int(row["deaths"]) for row in rows), initial=1))
    assert [entry["posterior"]["alpha"] for entry in entries] == expected_alphas
    expected_times = [f"{row['month']}-01T00:00:00Z" for row in rows]
    assert [entry["observed_at"] for entry in entries[1:]] == expected_times
    assert api.verify_belief() == {"ok": True, "entries": 99}


def test_nist_numacc4_matches_certified_values(api):
    """NIST's StRD certifies a mean of 10000000.2 and an sd of 0.1. Doubles limit that sd to 8 digits."""
    api.create_belief(family="normal", prior="jeffreys")
    api.observe_batch(values=[10000000.1, 10000000.3] * 500)
    posterior = api.observe_batch(values=[10000000.2])["posterior"]
    assert posterior["mean"] == 10000000.2
    assert (posterior["scale"] / posterior["shape"]) ** 0.5 == pytest.approx(0.1, rel=1e-8)


def test_diagnostic_test_at_five_percent_prevalence_matches_bayes_rule(api):
    api.create_belief(family="hypotheses", prior={"probabilities": {"ill": 0.05, "well": 0.95}})
    belief = api.observe_batch(likelihoods={"ill": 0.9, "well": 0.08})
    assert belief["posterior"]["probabilities"] == pytest.approx({"ill": 45 / 121, "well": 76 / 121})
    assert api.get_belief(parameter="ill")["posterior"]["probabilities"] == pytest.approx({"ill": 45 / 121})


def test_example_of_every_family_is_accepted(api):
    families = api.get_json("/v1/families")["families"]
    assert len(families) >= 6
    for family in families:
        name = family["name"]
        example = family["example"]
        api.create_belief(name, family=name, prior=example["prior"], known=example.get("known"))
        assert api.observe_batch(name, **example["batch"])["proper"]
        assert api.get_json(f"/v1/beliefs/{name}/history/1")["batch"] == example["batch"]
        assert api.verify_belief(name) == {"ok": True, "entries": 2}
