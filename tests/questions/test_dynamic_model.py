"""Test the `model` parameter and the trend, on Semmelweis's months and on simulated series."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from scipy.special import expit

from beliefdb.errors import Invalid

SEMMELWEIS_PATH = Path(__file__).parents[2] / "examples/semmelweis_monthly.csv"
FLAT_BETA = {"family": "beta_binomial", "prior": "flat"}
QUESTIONS = [
    "probability?above=0.05",
    "quantiles?q=0.1,0.9",
    "samples?n=5&seed=1",
    "samples?n=5&seed=1&of=predictive&trials=200",
    "predictive?trials=200",
    "changepoint?limit=3",
    "trend?level=0.9",
    "history?include=surprise",
]

sqlite_only = pytest.mark.parametrize("database", ["sqlite"], indirect=True)


def list_semmelweis_batches():
    with SEMMELWEIS_PATH.open() as file:
        return [
            {
                "belief": "b",
                "successes": int(row["deaths"]),
                "trials": int(row["births"]),
                "observed_at": row["month"],
            }
            for row in csv.DictReader(file)
        ]


def list_monthly_batches(batches):
    return [
        {"belief": "b", "observed_at": f"{2000 + index // 12}-{index % 12 + 1:02}", **batch}
        for index, batch in enumerate(batches)
    ]


def simulate_binomial_months(probabilities, seed=1):
    counts = np.random.default_rng(seed).binomial(200, probabilities).tolist()
    return list_monthly_batches({"successes": count, "trials": 200} for count in counts)


@pytest.fixture
def semmelweis(api):
    api.observe_bulk(list_semmelweis_batches(), create=FLAT_BETA)
    return api


def test_default_probability_describes_recent_months(semmelweis):
    default = semmelweis.get_json("/v1/beliefs/b/probability?above=0.05")
    constant = semmelweis.get_json("/v1/beliefs/b/probability?above=0.05&model=constant")
    assert default["model"] == "dynamic"
    assert default["probability"] < 0.5
    assert constant["model"] == "constant"
    assert constant["probability"] == pytest.approx(1)


@sqlite_only
def test_stored_posterior_stays_conjugate(semmelweis):
    batches = list_semmelweis_batches()
    deaths, births = (sum(batch[field] for batch in batches) for field in ("successes", "trials"))
    belief = semmelweis.get_belief(include="current")
    assert belief["posterior"] == {"alpha": 1 + deaths, "beta": 1 + births - deaths}
    assert belief["estimates"] == semmelweis.get_belief()["estimates"]
    assert (
        belief["current"]["p"]["interval"]
        == semmelweis.get_json("/v1/beliefs/b/trend")["current"]["interval"]
    )


@sqlite_only
def test_trend_predicts_each_month_from_earlier_months(semmelweis):
    periods = semmelweis.get_json("/v1/beliefs/b/trend")["periods"]
    scored_periods = periods[6:]
    covered_count = sum(
        period["predictive_interval"][0] <= period["mle"] <= period["predictive_interval"][1]
        for period in scored_periods
    )
    assert 0.92 <= covered_count / len(scored_periods) <= 0.98

    period = periods[60]
    trials = period["totals"]["trials"]
    prediction = semmelweis.get_json("/v1/beliefs/b/predictive", until=period["observed_at"], trials=trials)
    assert [bound * trials for bound in period["predictive_interval"]] == pytest.approx(
        prediction["interval"], abs=1
    )


@sqlite_only
def test_surprise_agrees_between_write_history_and_trend(api):
    *earlier_batches, last_batch = list_semmelweis_batches()
    api.observe_bulk(earlier_batches, create=FLAT_BETA)
    del last_batch["belief"]
    written = api.post_json("/v1/beliefs/b/observations?include=surprise", last_batch)
    entries = api.get_history(include="surprise", after=0)
    periods = api.get_json("/v1/beliefs/b/trend")["periods"]
    assert written["model"] == "dynamic"
    assert written["surprise"] == entries[-1]["surprise"]
    assert [entry["surprise"] for entry in entries] == pytest.approx(
        [period["surprise"] for period in periods], rel=0.05
    )
    assert sum(entry["surprise"] < 0.01 for entry in entries) <= 5


@sqlite_only
def test_steady_data_gets_constant_model(api):
    api.observe_bulk(simulate_binomial_months([0.05] * 36), create=FLAT_BETA)
    for question in QUESTIONS:
        default = api.get_json(f"/v1/beliefs/b/{question}")
        assert default["model"] == "constant"
        assert default == api.get_json(f"/v1/beliefs/b/{question}&model=constant")
        assert api.get_json(f"/v1/beliefs/b/{question}&model=dynamic")["model"] == "dynamic"


@sqlite_only
@pytest.mark.parametrize(
    ("family", "known", "simulate_batch", "expected_level"),
    [
        (
            "beta_binomial",
            None,
            lambda rng, x: {"successes": int(rng.binomial(500, x / 100)), "trials": 500},
            0.08,
        ),
        ("gamma_poisson", None, lambda rng, x: {"events": int(rng.poisson(5 * x)), "exposure": 5}, 8),
        ("gamma_exponential", None, lambda rng, x: {"values": rng.exponential(1 / x, 40).tolist()}, 8),
        ("normal_known_sd", {"sd": 1}, lambda rng, x: {"values": [rng.normal(x)]}, 8),
        ("normal", None, lambda rng, x: {"values": rng.normal(x, 1, 3).tolist()}, 8),
        ("lognormal", None, lambda rng, x: {"values": rng.lognormal(x, 1, 3).tolist()}, 8),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_every_scalar_family_follows_step_under_flat_prior(
    api, family, known, simulate_batch, expected_level
):
    rng = np.random.default_rng(2)
    batches = list_monthly_batches(simulate_batch(rng, level) for level in [2] * 24 + [8] * 12)
    api.observe_bulk(batches, create={"family": family, "prior": "flat", "known": known})
    trend = api.get_json("/v1/beliefs/b/trend")
    assert trend["model"] == "dynamic"
    assert trend["current"]["median"] == pytest.approx(expected_level, rel=0.3)
    assert api.get_json("/v1/beliefs/b/quantiles?q=0.5")["quantiles"] == [trend["current"]["median"]]
    for model in ("auto", "constant"):
        change_point = api.get_json("/v1/beliefs/b/changepoint", model=model)
        assert change_point["changes"][0]["observed_at"] == "2002-01-01T00:00:00Z"
    for kind in ("trend", "predictive"):
        assert api.send_request("GET", f"/v1/beliefs/b/plot.svg?kind={kind}").status_code == 200


@sqlite_only
def test_half_life_uses_constant_model(semmelweis):
    view = {"half_life": "6mo", "until": "1849-03-01T00:00:01Z"}
    trend = semmelweis.get_json("/v1/beliefs/b/trend", **view)
    decayed_mean = semmelweis.get_belief(**view)["estimates"]["p"]["mean"]
    assert trend["model"] == "constant"
    assert trend["current"]["mean"] == decayed_mean
    assert trend["periods"][-1]["estimate"]["mean"] == pytest.approx(decayed_mean)
    assert "half_life" in semmelweis.get_json("/v1/beliefs/b/trend", 422, model="dynamic", **view)["detail"]


@sqlite_only
def test_unsupported_model_is_rejected_before_write(api):
    api.create_belief(family="dirichlet_multinomial", prior={"alpha": {"a": 1, "b": 1}})
    api.post_json("/v1/beliefs/b/observations?include=surprise&model=dynamic", {"values": ["a"]}, 422)
    assert api.get_belief()["version"] == 0
    assert api.get_json("/v1/beliefs/b/predictive")["model"] == "constant"
    assert "scalar family" in api.get_json("/v1/beliefs/b/trend", 422)["detail"]


def test_cached_results_follow_writes_corrections_and_late_data(api, other_api):
    batches = simulate_binomial_months([0.02] * 12 + [0.2] * 4)
    api.observe_bulk(batches[:8], create=FLAT_BETA)
    writes = [
        lambda: api.observe_bulk(batches[8:]),
        lambda: api.observe_batch(successes=90, trials=100, observed_at="2000-03", key="late"),
        lambda: api.observe_batch(successes=1, trials=100, observed_at="1999-01", key="late", replace=True),
        lambda: api.retract_batch(16),
        lambda: api.revise_prior({"alpha": 2, "beta": 20}),
    ]
    trends = [api.get_json("/v1/beliefs/b/trend")]
    for write in writes:
        write()
        trends.append(api.get_json("/v1/beliefs/b/trend"))
    # Newest first, the other process can never extend a cached series.
    for trend in reversed(trends):
        recomputed = other_api.get_json("/v1/beliefs/b/trend", version=trend["version"])
        assert recomputed == trend | {"view": {"version": trend["version"]}}
    assert len({json.dumps(trend["periods"]) for trend in trends}) == len(trends)


@sqlite_only
def test_many_observation_times_are_grouped_by_calendar_unit(api):
    hours = np.datetime64("2026-01-01T00") + np.arange(0, 24 * 60, 2).astype("timedelta64[h]")
    api.observe_bulk(
        [{"belief": "b", "values": [1, 0], "observed_at": f"{hour}:30:00Z"} for hour in hours],
        create=FLAT_BETA,
    )
    automatic = api.get_json("/v1/beliefs/b/trend")
    assert automatic["period"] == "day"
    assert [period["totals"]["trials"] for period in automatic["periods"]] == [24] * 60

    weeks = api.get_json("/v1/beliefs/b/trend", period="week")["periods"]
    assert weeks[0]["observed_at"] == "2025-12-29T00:00:00Z"
    assert [week["totals"]["trials"] for week in weeks[:2]] == [4 * 24, 7 * 24]


def test_last_counts_back_from_until(semmelweis):
    belief = semmelweis.get_belief(last="60d", until="1849-01")
    assert belief["totals"] == semmelweis.get_belief(since="1848-11-02", until="1849-01")["totals"]
    assert belief["totals"]["trials"] == 373
    assert belief["view"]["last"] == "60d"
    assert "since and last" in semmelweis.get_belief(status=422, last="60d", since="1848-01")["detail"]


@pytest.mark.parametrize(
    "view", ["last=3d", "since=1900-01", "until=1800-01", "half_life=5y", "half_life=1d"]
)
def test_question_about_empty_view_gives_latest_observation_time(semmelweis, view):
    semmelweis.observe_batch(successes=1, trials=2, observed_at="1850-01")
    semmelweis.retract_batch(semmelweis.get_belief()["version"])
    for question in [*QUESTIONS[:-1], "density?parameter=p", "plot.svg?kind=predictive"]:
        problem = semmelweis.get_json(f"/v1/beliefs/b/{question}&{view}", 422)
        assert "1849-03-01T00:00:00Z" in problem["detail"]
    semmelweis.post_json(f"/v1/beliefs/b/what-if?{view}", {"priors": ["flat"]}, 422)
    semmelweis.get_json(f"/v1/beliefs/b?{view}")


def test_belief_without_data_answers_from_prior(local):
    local.create("b", "beta_binomial", "flat")
    assert local.probability("b", above=0.25, last="3d") == pytest.approx(0.75)
    assert local.trend("b").periods == []

    local.observe("b", successes=1, trials=2, observed_at="2000-01")
    assert local.probability("b", above=0.25, version=0, last="3d") == pytest.approx(0.75)
    with pytest.raises(Invalid, match="2000-01-01"):
        local.probability("b", above=0.25, last="3d")


@sqlite_only
def test_commands_and_page_lead_with_current_value(semmelweis, cli, database):
    rows = cli("show", "b", "--database", database).split("\n\n")[1].splitlines()
    assert [row.split()[:2] for row in rows[1:]] == [["p,", "now"], ["p,", "average"]]

    output = json.loads(cli("probability", "b", "--above=0.05", "--json", "--database", database))
    assert output["hash"] == semmelweis.get_belief()["hash"]
    assert output["model"] == "dynamic"

    page = semmelweis.send_request("GET", "/beliefs/b").text
    assert page.index("its latest level") < page.index("on average") < page.index("kind=trend")


@sqlite_only
def test_changepoint_command_reports_no_change_in_noisy_data(api, cli, database):
    probabilities = np.random.default_rng(3).beta(4, 36, 48)
    api.observe_bulk(simulate_binomial_months(probabilities), create=FLAT_BETA)
    assert "no change" in cli("changepoint", "b", "--database", database)


@sqlite_only
def test_grouping_many_times_does_not_narrow_prediction_of_one_batch(api, other_api):
    rng = np.random.default_rng(4)
    hours = np.datetime64("2026-01-01T00") + np.arange(720).astype("timedelta64[h]")
    counts = rng.binomial(1000, expit(rng.normal(-2, 0.3, len(hours))))
    batches = [
        {"belief": "b", "successes": int(count), "trials": 1000, "observed_at": f"{hour}:00:00Z"}
        for count, hour in zip(counts, hours, strict=True)
    ]
    # The second question extends the cached periods across the limit of 500.
    for page in (batches[:450], batches[450:]):
        api.observe_bulk(page, create=FLAT_BETA)
        prediction = api.get_json("/v1/beliefs/b/predictive?trials=1000")
    low, high = prediction["interval"]
    assert 0.92 <= np.mean((low <= counts) & (counts <= high)) <= 0.98
    assert other_api.get_json("/v1/beliefs/b/predictive?trials=1000") == prediction

    surprises = [entry["surprise"] for entry in api.get_history(include="surprise", limit=1000)[1:]]
    assert surprises[:220] == [None] * 220
    assert np.mean(np.array(surprises[220:]) < 0.01) <= 0.03


@sqlite_only
def test_current_estimates_omit_spread(api):
    rng = np.random.default_rng(5)
    batches = list_monthly_batches({"values": rng.normal(mean, 1, 5).tolist()} for mean in [0] * 9 + [9] * 9)
    api.observe_bulk(batches, create={"family": "normal", "prior": "jeffreys"})
    assert list(api.get_belief(include="current")["current"]) == ["mean"]
    for parameter in ("mean", "sd"):
        page = api.send_request("GET", f"/beliefs/b?parameter={parameter}")
        assert page.status_code == 200
        assert ("its latest level" in page.text) == (parameter == "mean")
