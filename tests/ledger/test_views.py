"""Test the view parameters: `version`, `as_of`, `since`, `until` and `half_life`."""

from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from beliefdb.validation import timestamps
from tests.stats.examples import EXAMPLES


@pytest.fixture
def clock(monkeypatch):
    """Replace the current time with midnight of `clock.day`, where day 1 is 2027-01-01."""
    fake_clock = SimpleNamespace(day=1)
    day_zero = datetime(2026, 12, 31, tzinfo=UTC)
    monkeypatch.setattr(timestamps, "get_current_time", lambda: day_zero + timedelta(days=fake_clock.day))
    return fake_clock


def get_success_count(api, **view):
    return api.get_belief(**view)["totals"]["successes"]


def test_as_of_selects_last_version_recorded_at_or_before_it(api, clock):
    api.create_belief()
    for day in (2, 2, 5, 9, 9, 9, 20):
        clock.day = day
        api.observe_batch(values=[1])
    query_days = (1, 2, 4, 5, 8, 9, 19, 20, 31)
    versions = [api.get_belief(as_of=f"2027-01-{day:02}")["version"] for day in query_days]
    assert versions == [0, 2, 2, 3, 3, 6, 6, 7, 7]
    assert "did not exist yet" in api.get_belief(as_of="2026-12", status=404)["detail"]
    assert api.send_request("GET", "/v1/beliefs/b?as_of=2027-01-05T00:30:00+01:00").json["version"] == 2


def test_since_is_inclusive_and_until_is_exclusive(api):
    api.create_belief()
    for month, success_count in enumerate((1, 2, 4), start=1):
        api.observe_batch(successes=success_count, trials=9, observed_at=f"1847-0{month}")
    assert get_success_count(api, since="1847-02") == 6
    assert get_success_count(api, until="1847-02") == 1
    belief = api.get_belief(since="1847-02", until="1847-03")
    assert belief["posterior"] == {"alpha": 3, "beta": 8}
    assert belief["view"] == {"version": 3, "since": "1847-02-01T00:00:00Z", "until": "1847-03-01T00:00:00Z"}
    assert "view" not in api.get_belief()


def test_decay_origin_is_until_then_as_of_then_version_then_now(api, clock):
    api.create_belief()
    clock.day = 11
    api.observe_batch(successes=64, trials=64, observed_at="2027-01-01")
    clock.day = 41
    api.observe_batch(successes=1000, trials=1000, observed_at="2030-01-01")
    assert get_success_count(api, half_life="10d") == 4
    assert get_success_count(api, half_life="10d", version=1) == 32
    assert get_success_count(api, half_life="10d", as_of="2027-01-21") == 16
    assert get_success_count(api, half_life="240h", as_of="2027-01-21", until="2027-01-31") == 8
    assert get_success_count(api, half_life="80d") == pytest.approx(64 / 2**0.5, rel=1e-15)
    assert api.get_belief(half_life="1s")["posterior"] == {"alpha": 1, "beta": 1}


@pytest.mark.parametrize("example", EXAMPLES.values(), ids=EXAMPLES)
def test_two_batches_at_half_weight_equal_one_at_full_weight(api, example):
    for name in ("b", "control"):
        api.create_belief(name, example.family, example.prior, known=example.known)
    control_belief = api.observe_batch("control", **example.build_raw_batch(example.data))
    for _ in range(2):
        api.observe_batch(**example.build_raw_batch(example.data), observed_at="2020-01-01")
    decayed_belief = api.get_belief(half_life="1w", until="2020-01-08")
    assert decayed_belief["posterior"] == control_belief["posterior"]
    assert decayed_belief["estimates"] == control_belief["estimates"]
    for half_life in ("3d", "34min"):  # 34min gives a weight of about 1e-89
        assert api.get_belief(half_life=half_life, until="2020-01-08")["proper"]


def test_decay_avoids_catastrophic_cancellation(api):
    api.create_belief(family="normal", prior="jeffreys")
    for day in range(1, 20):
        api.observe_batch(values=[1e12 - 1, 1e12 + 1], observed_at=f"2020-01-{day:02}")
    posterior = api.get_belief(half_life="7d", until="2020-01-20")["posterior"]
    assert posterior["mean"] == 1e12
    assert 2 * posterior["scale"] == posterior["kappa"]


def test_window_paginates_batches_with_identical_observed_at(api):
    api.create_belief()
    api.observe_bulk([{"belief": "b", "successes": 1, "trials": 2, "observed_at": "2020-01"}] * 700)
    api.retract_batch(17)
    assert get_success_count(api, since="2020-01") == 699
    assert get_success_count(api, since="2020-01", version=700) == 700


def test_belief_and_receipt_lists_accept_as_of(api, clock):
    initial_belief = api.create_belief("a")
    clock.day = 3
    api.create_belief("b")
    api.archive_belief("a")
    beliefs = api.get_json("/v1/beliefs", as_of="2027-01-02")["beliefs"]
    assert [belief["hash"] for belief in beliefs] == [initial_belief["hash"]]
    receipt = {field: initial_belief[field] for field in ("name", "version", "hash", "recorded_at")}
    assert api.get_json("/v1/receipts", as_of="2027-01-02") == {"receipts": [receipt], "next": None}
    page = api.get_json("/v1/receipts", limit=1)
    assert page["receipts"][0]["version"] == 1
    assert page["next"] == "a"


@pytest.mark.parametrize(
    ("view", "expected_status", "expected_message"),
    [
        ({"version": 1}, 404, "no version 1"),
        ({"version": 0, "as_of": "2030-01"}, 422, "one of them"),
        ({"since": "2021-01", "until": "2020-01"}, 422, "no later than until"),
        ({"since": "yesterday"}, 422, 'since is "yesterday"'),
        ({"half_life": "6m"}, 422, "min, h, d, w, mo"),
        ({"half_life": "0d"}, 422, "above 0"),
        ({"half_life": "30"}, 422, "such as 30d"),
    ],
)
def test_invalid_view_is_rejected_with_explanation(api, view, expected_status, expected_message):
    api.create_belief()
    assert expected_message in api.get_belief(status=expected_status, **view)["detail"]
