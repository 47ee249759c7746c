"""Test the checks: their results, their cache, and their isolation of a belief that fails."""

import json
import random
from datetime import UTC, datetime, timedelta

import pytest
from prometheus_client.parser import text_string_to_metric_families

from beliefdb import limits
from beliefdb.questions import checks as checks_module
from beliefdb.store import Queries
from beliefdb.store.result_cache import ResultCache
from beliefdb.validation import timestamps

TEMPLATE = {"family": "beta_binomial", "prior": "flat"}


def get_checks(api, **query):
    return {check["name"]: check for check in api.get_json("/v1/checks", **query)["checks"]}


def get_statuses(api, **query):
    return {name: check["status"] for name, check in get_checks(api, **query).items()}


def create_observed_belief(api, name, successes, trials=100, **fields):
    api.create_belief(name, **fields)
    api.observe_batch(name, successes=successes, trials=trials)


@pytest.fixture
def evaluated_names(monkeypatch):
    """Return a list to which the name of each belief is appended when its check is computed."""
    names, evaluate_rules = [], checks_module.evaluate_rules

    def record_names(loader, inputs):
        names.extend(item.belief.head.name for item in inputs)
        return evaluate_rules(loader, inputs)

    monkeypatch.setattr(checks_module, "evaluate_rules", record_names)
    return names


def test_stored_rules_give_each_status_and_a_query_can_override_them(api):
    create_observed_belief(api, "high", 30, alert={"above": 0.1}, labels={"site": "north"})
    create_observed_belief(api, "low", 2, alert={"above": 0.1})
    create_observed_belief(api, "few", 3, 3, alert={"above": 0.1, "min_count": 20})
    create_observed_belief(api, "unwatched", 90)
    create_observed_belief(api, "archived", 90, alert={"above": 0.1})
    api.archive_belief("archived")
    # The prior alone gives 0.99.
    api.create_belief("empty", alert={"above": 0.01, "min_count": 0})

    assert get_statuses(api) == {"empty": "no_data", "few": "no_data", "high": "firing", "low": "ok"}
    assert api.get_json("/v1/checks")["skipped_count"] == 1
    (check,) = get_checks(api, label="site:north").values()
    assert check["hash"] == api.get_belief("high")["hash"]
    assert check["labels"] == {"site": "north"}
    assert check["mean"] == pytest.approx(31 / 102)
    assert get_statuses(api, prefix="few", min_count=3) == {"few": "firing"}
    assert list(get_checks(api, below=0.5)) == ["empty", "few", "high", "low", "unwatched"]
    page = api.get_json("/v1/checks?below=0.5&status=firing&limit=1")
    assert [check["name"] for check in page["checks"]] == [page["next"]] == ["high"]
    assert api.get_json("/v1/checks", limit=2)["next"] == "few"
    assert list(get_checks(api, after="few")) == ["high", "low"]


def test_probabilities_equal_those_of_the_probability_route_through_every_view(api):
    rng = random.Random(1)
    batches = [
        {"belief": name, "observed_at": f"2020-{month:02}", "trials": 400}
        | {"successes": rng.binomialvariate(400, 0.2 + slope * month)}
        for name, slope in (("rising", 0.01), ("steady", 0))
        for month in [*range(1, 13), 12]
    ]
    batches += [
        {"belief": "long", "observed_at": f"2020-{1 + index // 60:02}-01T00:{index % 60:02}:00Z"}
        | {"successes": 1 + index // 200, "trials": 10}
        for index in range(520)
    ]
    api.observe_bulk(batches, create=TEMPLATE)
    as_of = api.get_belief("rising")["recorded_at"]
    api.retract_batch(11, "rising")
    views = [{}, {"since": "2020-04"}, {"as_of": as_of}, {"model": "dynamic"}, {"model": "constant"}]
    for view in [*views, {"half_life": "60d", "until": "2021-01"}]:
        checks = get_checks(api, above=0.21, **view)
        assert len(checks) == 3
        for name, check in checks.items():
            expected = api.get_json(f"/v1/beliefs/{name}/probability", above=0.21, **view)
            assert check["probability"] == pytest.approx(expected["probability"], rel=1e-9)
            assert check["model"] == expected["model"]
            assert check["hash"] == expected["hash"]
    assert [check["model"] for check in get_checks(api, above=0.21).values()] == [
        "dynamic",
        "dynamic",
        "constant",
    ]


def test_only_changed_beliefs_are_evaluated_again(api, evaluated_names):
    for name in "ab":
        create_observed_belief(api, name, 2, alert={"above": 0.1})
    get_checks(api)
    api.observe_batch("b", successes=90, trials=100)
    assert get_statuses(api) == {"a": "ok", "b": "firing"}
    assert evaluated_names == ["a", "b", "b"]
    api.retract_batch(2, "b")
    api.update_metadata("a", alert={"above": 0.001})
    assert get_statuses(api) == {"a": "firing", "b": "ok"}


@pytest.mark.parametrize("max_short_history", [1, 500])
def test_a_moving_window_is_cached_until_a_batch_leaves_it(
    api, evaluated_names, monkeypatch, max_short_history
):
    monkeypatch.setattr(limits, "MAX_AUTOMATIC_PERIODS", max_short_history)
    now = datetime.now(UTC)
    api.create_belief(alert={"above": 0.1, "last": "3d", "model": "constant"})
    for age, successes in ((2, 90), (1, 0)):
        api.observe_batch(successes=successes, trials=100, observed_at=(now - timedelta(age)).isoformat())

    def get_status_after(days):
        monkeypatch.setattr(timestamps, "get_current_time", lambda: now + timedelta(days))
        return get_statuses(api)["b"]

    assert [get_status_after(days) for days in (0.1, 0.9)] == ["firing", "firing"]
    assert evaluated_names == ["b"]
    assert [get_status_after(days) for days in (1.1, 2.1, 0.5)] == ["ok", "no_data", "firing"]


def test_a_rule_with_a_half_life_follows_the_clock_and_reads_the_history_once(api, monkeypatch):
    create_observed_belief(api, "b", 30, alert={"above": 0.2, "half_life": "1d"})
    assert get_statuses(api) == {"b": "firing"}
    monkeypatch.delattr(Queries, "fetch_entry_summaries")
    assert get_statuses(api) == {"b": "firing"}
    now = datetime.now(UTC)
    for days, expected_status in ((3, "ok"), (8, "no_data")):
        monkeypatch.setattr(timestamps, "get_current_time", lambda days=days: now + timedelta(days))
        assert get_statuses(api) == {"b": expected_status}
    api.observe_batch(successes=30, trials=100)
    check = get_checks(api)["b"]
    assert check["status"] == "firing"
    assert check["mean"] == pytest.approx(api.get_belief(half_life="1d")["estimates"]["p"]["mean"])


def test_a_belief_that_cannot_be_evaluated_hides_no_other(api, tamper):
    for name in ("corrupt", "firing"):
        create_observed_belief(api, name, 50)
    tamper("UPDATE beliefs SET totals = 'x' WHERE name = 'corrupt'")
    api.create_belief("other family", "gamma_poisson")
    create_observed_belief(api, "improper", 100, prior={"alpha": 0, "beta": 0})

    checks = get_checks(api, above=0.1, parameter="p")
    assert [name for name, check in checks.items() if check["status"] != "no_data"] == ["firing"]
    assert "verify the belief" in checks["corrupt"]["error"]
    assert 'parameter is "p"' in checks["other family"]["error"]
    assert "error" not in checks["improper"]


def test_rules_about_categories_hypotheses_and_mixtures(api):
    api.create_belief(
        "drugs", "dirichlet_multinomial", {"alpha": {"a": 1, "b": 1}}, alert={"parameter": "b", "below": 0.2}
    )
    api.observe_batch("drugs", counts={"a": 99, "b": 1})
    known = {"likelihoods": {"+": {"ill": 0.9, "well": 0.1}, "-": {"ill": 0.1, "well": 0.9}}}
    api.create_belief("patient", "hypotheses", known=known, alert={"parameter": "ill", "probability": 0.8})
    api.observe_batch("patient", values=["+"])
    mixture = [{"weight": 0.5, "alpha": alpha, "beta": 5} for alpha in (1, 5)]
    create_observed_belief(
        api, "robust", 50, prior={"mixture": mixture}, alert={"above": 0.1, "min_count": 100}
    )
    assert get_statuses(api) == dict.fromkeys(["drugs", "patient", "robust"], "firing")
    assert get_checks(api)["patient"]["probability"] == pytest.approx(0.9)


def test_an_invalid_query_is_rejected(api):
    create_observed_belief(api, "b", 50)
    for query, message in [
        ({"above": 20}, "expected a number above 0 and below 1"),
        ({"above": 0.1, "below": 0.2}, "both set"),
        ({"above": 0.1, "parameter": "q"}, 'parameter is "q"'),
        ({"above": 0.1, "model": "dynamic", "half_life": "1d"}, "expected no half_life"),
        ({"probability": 95}, "probability is"),
        ({"format": "prometheus", "limit": 5}, "expected no status, after or limit"),
    ]:
        assert message in api.get_json("/v1/checks", 422, **query)["detail"]


def test_gauges_have_valid_and_distinct_label_names(local):
    keys = ["name", "label_name", "job", "__name__", "Org Code", "Org_Code", "1st", "病棟"]
    local.create("b", "beta_binomial", "flat", labels={key: key for key in keys}, alert={"above": 0.5})
    text = b"".join(local.session.stream_bytes("/v1/checks", format="prometheus")).decode()
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    assert {sample.name: sample.value for sample in samples} == {
        "beliefdb_check_firing": 0,
        "beliefdb_check_no_data": 1,
    }
    assert samples[0].labels == {
        "name": "b",
        "label_name": "label_name",
        "label_name_": "name",
        "label_job": "job",
        "label___name__": "__name__",
        "Org_Code": "Org_Code",
        "Org_Code_": "Org Code",
        "label_1st": "1st",
        "label__75c5_68df": "病棟",
    }


def test_gauges_keep_label_values_as_text(api):
    value = 'C:\\new "x"} 1\nbeliefdb_check_firing 1\\'
    create_observed_belief(api, "b", 30, labels={"path": value}, alert={"above": 0.3})
    text = api.send_request("GET", "/v1/checks?format=prometheus").text
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    assert [sample.labels for sample in samples] == [{"name": "b", "path": value}] * 3
    assert [sample.value for sample in samples] == [0, get_checks(api)["b"]["probability"], 0]


def test_check_command_reports_through_its_exit_code(api, cli, database):
    def run_check(*arguments, status):
        return cli("check", "--database", database, *arguments, status=status)

    assert "nothing was checked" in run_check(status=1)
    create_observed_belief(api, "icu", 30, display={"successes": "sepsis cases", "trials": "admissions"})
    assert "no selected belief has an alert rule" in run_check(status=1)
    assert "icu     firing  sepsis cases / admissions above 0.1" in run_check("icu", "--above=0.1", status=4)
    assert json.loads(run_check("--above=0.1", "--json", status=4))["checks"][0]["status"] == "firing"
    assert run_check("--prefix=icu", "--above=0.5", status=0) == "Firing: 0. No data: 0. OK: 1.\n"
    api.create_belief("falls", "gamma_poisson")
    assert "Cannot check falls" in run_check("--above=0.5", "--parameter=p", status=1)


def test_result_cache_is_shared_bounded_and_optional(tmp_path):
    writer, reader, broken = (ResultCache(tmp_path / name, capacity=2) for name in ("a", "a", "missing/a"))
    for cache in (writer, broken):
        cache.put_values({b"1": b"one", b"2": b"two", b"3": b"three"})
    assert reader.get_values([b"1", b"2", b"3"]) == {b"2": b"two", b"3": b"three"}
    assert broken.get_values([b"3"]) == {}
    writer.close()
    reader.close()
