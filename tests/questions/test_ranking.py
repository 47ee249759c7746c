"""Test the hierarchical model behind rankings, predictive priors and funnel plots."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

from beliefdb.plots.canvas import render_figure
from beliefdb.plots.funnel import draw_funnel
from beliefdb.questions.ranking import compute_funnel, rank_beliefs
from beliefdb.stats.families import FAMILIES
from tests.support.ranking_simulation import (
    FAMILY_NAMES,
    HOSPITAL_SIZES,
    OUTLIER_RATE,
    PEER_RATE,
    measure_calibration,
    sample_population,
    simulate_snapshots,
)

# The results do not depend on the database.
pytestmark = pytest.mark.parametrize("database", ["sqlite"], indirect=True)

HOSPITALS = list(zip([0, 18, 8, 46, 8, 13, 9, 31, 14, 8, 29, 24], HOSPITAL_SIZES.tolist(), strict=True))
SPONDYLITIS_TRIALS = [(23, 107), (12, 44), (19, 51), (9, 39), (39, 139), (6, 20), (9, 78), (10, 35)]
ALIKE_BATCHES = {
    "beta_binomial": [{"successes": 80, "trials": 1500}, {"successes": 80, "trials": 1200}],
    "gamma_poisson": [{"events": 0, "exposure": 3}, {"events": 0, "exposure": 8}],
    "gamma_exponential": [{"events": 10, "exposure": 50}] * 3,
    "normal_known_sd": [{"n": 4, "mean": 120}] * 3,
    "normal": [{"n": 10, "mean": 5, "sd": 2}] * 3,
    "lognormal": [{"values": [1, 2, 4]}, {"values": [2]}, {"values": [3, 1.5]}],
}


def store_batches(api, family, batches):
    named_batches = [{"belief": f"u:{index:02}", **batch} for index, batch in enumerate(batches)]
    template = {"family": family, "prior": "flat", "known": FAMILIES[family].example.get("known")}
    api.observe_bulk(named_batches, create=template)


def to_batches(counts):
    return [{"successes": successes, "trials": trials} for successes, trials in counts]


def request_ranking(api, query="", status=200, **body):
    return api.post_json(f"/v1/rankings{query}", {"prefix": "u:", **body}, status)


def rank_counts(api, counts, **body):
    """Return the units of the ranking of `counts`, in the order of `counts`."""
    store_batches(api, "beta_binomial", to_batches(counts))
    return sorted(request_ranking(api, **body)["units"], key=lambda unit: unit["name"])


def list_unusual_indices(units):
    return [index for index, unit in enumerate(units) if unit["unusual"]]


def integrate_hyperparameters(counts):
    """Return alpha, beta and the posterior weight of each node of a dense rectangular grid."""
    location, spread = np.meshgrid(np.linspace(-5, 0, 150), np.linspace(0.01, 2.5, 125))
    location, spread = location.ravel(), spread.ravel()
    alpha, beta = 1 / (expit(-location) * spread**2), 1 / (expit(location) * spread**2)
    weights = stats.norm.pdf(spread, scale=2) / np.cosh((location + 2.6) / 2)
    for successes, trials in counts:
        weights = weights * stats.betabinom.pmf(successes, trials, alpha, beta)
    return alpha, beta, weights / weights.sum()


@pytest.mark.parametrize("index", [0, 3, 7])
def test_hospital_matches_dense_integration(api, index):
    unit = rank_counts(api, HOSPITALS)[index]
    successes, trials = HOSPITALS[index]

    alpha, beta, weights = integrate_hyperparameters(HOSPITALS)
    posteriors = stats.beta(alpha + successes, beta + trials - successes)
    estimate = unit["estimates"]["p"]
    assert unit["shrunk"] == pytest.approx(weights @ posteriors.mean(), rel=2e-3)
    probabilities = [weights @ posteriors.cdf(bound) for bound in estimate["interval"]]
    assert probabilities == pytest.approx([0.025, 0.975], abs=2e-3)

    alpha, beta, weights = integrate_hyperparameters(HOSPITALS[:index] + HOSPITALS[index + 1 :])
    pmf = stats.betabinom.pmf(np.arange(successes + 1)[:, None], trials, alpha, beta) @ weights
    assert unit["surprise"] == pytest.approx(2 * min(pmf.sum(), 1 - pmf[:-1].sum()), rel=0.05)


@pytest.mark.parametrize(
    ("counts", "expected_indices"),
    [
        (HOSPITALS, []),
        ([*HOSPITALS[:7], (215, 215), *HOSPITALS[8:]], [7]),
        ([(215, 215), (0, 5000), *HOSPITALS[1:]], [0, 1]),
        ([(120, 200), (130, 200), *[(12 + index % 7, 200) for index in range(18)]], [0, 1]),
        ([(0, 100)] * 6 + [(30, 100)], [6]),
        ([(10**14 + index * 10**7, 10**15) for index in range(8)] + [(2 * 10**14, 10**15)], [8]),
        ([(7 * 10**7, 10**9), *HOSPITALS], []),
    ],
)
def test_outliers_are_flagged(api, counts, expected_indices):
    assert list_unusual_indices(rank_counts(api, counts)) == expected_indices


def test_many_outliers_do_not_mask_each_other(api):
    rng = np.random.default_rng(1)
    counts = [(int(rng.binomial(500, 0.3 if index < 10 else 0.05)), 500) for index in range(99)]
    assert list_unusual_indices(rank_counts(api, counts)) == list(range(10))


def test_alike_units_get_wide_intervals_and_a_weak_prior(api):
    store_batches(api, "beta_binomial", ALIKE_BATCHES["beta_binomial"])
    response = request_ranking(api)
    assert response["pooled"] == ["mean"]
    assert response["effective_sample_size"] < 2700
    for unit in response["units"]:
        low, high = unit["estimates"]["p"]["interval"]
        assert low < 160 / 2700 < high
        assert low < unit["raw"] < high
        assert unit["rank_interval"] == [1, 2]
        assert unit["unusual"] is None


@pytest.mark.parametrize("family", ALIKE_BATCHES)
def test_alike_units_give_a_ranking_and_a_usable_predictive_prior(api, family):
    store_batches(api, family, ALIKE_BATCHES[family])
    assert "mean" in request_ranking(api)["pooled"]
    fit = api.post_json("/v1/priors/fit", {"prefix": "u:"}, 200)
    known = FAMILIES[family].example.get("known")
    body = {"name": "new", "family": family, "known": known, "prior": fit["predictive_prior"]}
    assert api.post_json("/v1/beliefs", body, 201)["proper"]


def test_predictive_prior_matches_rbest(api):
    fit = api.post_json(
        "/v1/priors/fit", {"family": "beta_binomial", "batches": to_batches(SPONDYLITIS_TRIALS)}, 200
    )
    preview = api.post_json(
        "/v1/priors/preview", {"family": "beta_binomial", "prior": fit["predictive_prior"]}, 200
    )
    assert preview["estimates"]["p"]["interval"] == pytest.approx([0.106, 0.461], abs=0.012)


def test_unit_without_data_is_neither_ranked_nor_assessed(api):
    store_batches(api, "beta_binomial", to_batches([(0, 0), *HOSPITALS]))
    unit = request_ranking(api, goal="min")["units"][-1]
    assert unit["name"] == "u:00"
    assert [unit[field] for field in ("rank", "rank_interval", "surprise", "unusual")] == [None] * 4


def test_rank_intervals_follow_the_goal(api):
    units = rank_counts(api, [(10, 1000), (200, 1000), (205, 1000), (600, 1000)], goal="min")
    assert [unit["rank_interval"] for unit in units] == [[1, 1], [2, 3], [2, 3], [4, 4]]
    best = request_ranking(api, goal="max")["units"][0]
    assert (best["name"], best["rank_interval"]) == ("u:03", [1, 1])


def test_ranking_does_not_depend_on_the_order_of_names(api):
    names = [unit["name"] for unit in rank_counts(api, HOSPITALS)]
    assert api.post_json("/v1/rankings", {"beliefs": names[::-1]}, 200) == request_ranking(api)


def test_decayed_units_are_ranked_but_not_assessed(api):
    dates = ["2020-01-01", "2020-02-01", "2026-01-01"] * 4
    batches = [
        batch | {"observed_at": date} for batch, date in zip(to_batches(HOSPITALS), dates, strict=True)
    ]
    store_batches(api, "beta_binomial", batches)
    units = request_ranking(api, "?half_life=100d&until=2026-02-01")["units"]
    assert [unit["rank"] for unit in units] == list(range(1, 13))
    assert {unit["unusual"] for unit in units} == {None}


def test_normal_units_of_one_value_each_are_rejected(api):
    store_batches(api, "normal", [{"values": [value]} for value in (1, 2, 4)])
    assert "use normal_known_sd" in request_ranking(api, status=422)["detail"]


def test_derived_parameter_has_the_transformed_interval(api):
    store_batches(api, "gamma_exponential", [{"events": 10, "exposure": total} for total in (20, 50, 90)])
    estimates = request_ranking(api)["units"][0]["estimates"]
    low, high = estimates["rate"]["interval"]
    assert estimates["mean"]["interval"] == pytest.approx([1 / high, 1 / low])


@pytest.mark.parametrize("family", FAMILY_NAMES)
def test_intervals_cover_the_parameters_of_many_units(database, family):
    rng = np.random.default_rng(1)
    parameters = sample_population(family, 1000, 0.3, rng)
    ranking = rank_beliefs(simulate_snapshots(family, parameters, rng), "min", 0.9)
    units = sorted(ranking.units, key=lambda unit: int(unit.name))
    lows, highs = np.transpose([unit.estimates[ranking.parameter].interval for unit in units])
    assert np.mean((lows < parameters) & (parameters < highs)) == pytest.approx(0.9, abs=0.035)
    true_ranks = parameters.argsort().argsort() + 1
    lows, highs = np.transpose([unit.rank_interval for unit in units])
    assert np.mean((lows <= true_ranks) & (true_ranks <= highs)) == pytest.approx(0.9, abs=0.035)


def test_outlier_among_hospitals_is_found_in_simulations(database):
    parameters = np.array([PEER_RATE] * 11 + [OUTLIER_RATE])
    found, false_alarms, coverage, _ = measure_calibration(
        "beta_binomial", lambda rng: rng.permutation(parameters), outlier_count=1, simulation_count=40
    )
    assert found >= 0.6
    assert false_alarms <= 0.05
    assert 0.93 <= coverage <= 0.98


@pytest.mark.parametrize("family", FAMILY_NAMES)
def test_funnel_limits_contain_ordinary_units(database, family):
    rng = np.random.default_rng(1)
    funnel = compute_funnel(simulate_snapshots(family, sample_population(family, 400, 0.3, rng), rng))
    _, sizes, raw_values, _ = map(np.array, zip(*funnel.units, strict=True))
    lows, highs = (np.interp(sizes, funnel.limit_sizes, limit) for limit in funnel.limits[0.95])
    assert 0.92 < np.mean((lows - 1e-9 <= raw_values) & (raw_values <= highs)) < 0.99


def test_funnel_plot_names_only_unusual_units(database):
    parameters = np.array([0.076] * 11 + [0.5])
    funnel = compute_funnel(simulate_snapshots("beta_binomial", parameters, np.random.default_rng(1)))
    svg = render_figure(lambda canvas: draw_funnel(canvas, funnel), "svg", 720).decode()
    assert ">11</text>" in svg
    assert ">7</text>" not in svg
    assert ">99.8% limits</text>" in svg
