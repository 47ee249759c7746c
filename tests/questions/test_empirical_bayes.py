"""Test the fitting of a prior to many units, and the rankings that use it."""

import csv
import math
from pathlib import Path

import numpy as np
import pytest

from beliefdb.stats.families import FAMILIES

RAT_TUMORS_PATH = Path(__file__).parents[2] / "examples/rat_tumours.csv"
# The results do not depend on the database.
sqlite_only = pytest.mark.parametrize("database", ["sqlite"], indirect=True)


def fit_prior(api, status=200, **body):
    return api.post_json("/v1/priors/fit", body, status)


def rank_beliefs(api, prefix, status=200):
    return api.post_json("/v1/rankings", {"prefix": prefix}, status)


def simulate_unit(family, rng):
    """Return the batch of one unit whose parameters are sampled from a fixed prior of `family`."""
    rate = rng.gamma(5) / 2e6
    sd = math.sqrt(8 / rng.gamma(5))
    match family:
        case "gamma_poisson":
            return {"events": int(rng.poisson(rate * 1e7)), "exposure": 1e7}
        case "gamma_exponential":
            return {"events": 20, "exposure": rng.gamma(20) / rate}
        case "normal_known_sd":
            return {"n": 4, "mean": rng.normal(1e6, math.hypot(3, 4))}
        case "normal":
            return {"values": rng.normal(rng.normal(7, sd / 0.5), sd, 12).tolist()}


@sqlite_only
def test_rat_tumor_fit_matches_published_prior(api):
    rows = csv.DictReader(RAT_TUMORS_PATH.read_text().splitlines())
    batches = [{"successes": int(row["tumours"]), "trials": int(row["rats"])} for row in rows]
    response = fit_prior(api, family="beta_binomial", batches=batches[:70])
    assert response["prior"] == pytest.approx({"alpha": 2.304783312, "beta": 14.07980903}, rel=1e-5)
    assert response["sample_size_definition"].startswith("alpha + beta")


@sqlite_only
@pytest.mark.parametrize(
    ("family", "expected_prior"),
    [
        ("gamma_poisson", {"shape": 5, "rate": 2e6}),
        ("gamma_exponential", {"shape": 5, "rate": 2e6}),
        ("normal_known_sd", {"mean": 1e6, "sd": 3}),
        ("normal", {"mean": 7, "kappa": 0.25, "shape": 5, "scale": 8}),
    ],
)
def test_fit_recovers_prior_of_simulated_units(api, family, expected_prior):
    rng = np.random.default_rng(1)
    batches = [simulate_unit(family, rng) for _ in range(3000)]
    response = fit_prior(api, family=family, known=FAMILIES[family].example.get("known"), batches=batches)
    assert response["prior"] == pytest.approx(expected_prior, rel=0.15)


@sqlite_only
@pytest.mark.parametrize(
    ("counts", "expected_detail"),
    [
        ([(0, 10), (10, 10), (0, 7)], "has only one outcome"),
        ([(3, 10), (0, 0)], "at least 2 units"),
    ],
)
def test_fit_without_finite_maximum_reports_cause(api, counts, expected_detail):
    batches = [{"successes": successes, "trials": trials} for successes, trials in counts]
    assert expected_detail in fit_prior(api, 422, family="beta_binomial", batches=batches)["detail"]


def test_ranking_shrinks_small_units_and_flags_only_outliers(api):
    rng = np.random.default_rng(1)
    counts_by_name = {
        f"h:{index}": (int(rng.binomial(trials, rng.beta(50, 950))), int(trials))
        for index, trials in enumerate(rng.integers(50, 2000, 200))
    }
    counts_by_name |= {"h:small": (2, 3), "h:unusual": (250, 2000), "h:new": (0, 0)}
    batches = [
        {"belief": name, "successes": successes, "trials": trials}
        for name, (successes, trials) in counts_by_name.items()
    ]
    api.observe_bulk(batches, create={"family": "beta_binomial", "prior": "flat"})
    response = rank_beliefs(api, "h:")
    units = {unit["name"]: unit for unit in response["units"]}
    assert response["prior"] == fit_prior(api, prefix="h:")["prior"]
    assert [name for name, unit in units.items() if unit["unusual"]] == ["h:unusual"]
    assert sum(unit["surprise"] < 0.05 for unit in units.values() if unit["surprise"]) > 2
    assert units["h:unusual"]["rank"] == 1
    assert units["h:small"]["raw"] == 2 / 3
    assert units["h:small"]["shrunk"] < 0.06
    assert units["h:new"]["raw"] is None


@sqlite_only
def test_ranking_flags_small_outlier_among_homogeneous_units(api):
    batches = [{"belief": f"w:{index}", "successes": 50, "trials": 1000} for index in range(30)]
    api.observe_bulk(batches, create={"family": "beta_binomial", "prior": "flat"})
    response = rank_beliefs(api, "w:")
    assert response["pooled"] == ["mean"]
    assert {unit["unusual"] for unit in response["units"]} == {False}
    api.create_belief("w:x")
    api.observe_batch("w:x", successes=10, trials=20)
    response = rank_beliefs(api, "w:")
    assert response["pooled"] == ["mean"]
    assert [(unit["rank"], unit["name"]) for unit in response["units"] if unit["unusual"]] == [(1, "w:x")]
    assert response["effective_sample_size"] < 30_020


@sqlite_only
def test_ranking_of_means_pools_equal_variances(api):
    batches = [{"belief": f"m:{mean}", "n": 50, "mean": mean, "sd": 7} for mean in (190, 217, 196)]
    api.observe_bulk(batches, create={"family": "normal", "prior": "flat"})
    response = rank_beliefs(api, "m:")
    assert response["pooled"] == ["spread"]
    assert [unit["shrunk"] for unit in response["units"]] == pytest.approx([217, 196, 190], abs=0.3)
