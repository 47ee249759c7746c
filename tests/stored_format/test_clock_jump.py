"""Test the entries and views of a belief after one write with a clock that was ahead."""

import json
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from beliefdb.validation import timestamps

START_TIME = datetime(2027, 1, 1, tzinfo=UTC)


@pytest.fixture
def clock(monkeypatch):
    """Replace the current time with `clock.day` days after 2027-01-01."""
    fake_clock = SimpleNamespace(day=0)
    monkeypatch.setattr(timestamps, "get_current_time", lambda: START_TIME + timedelta(days=fake_clock.day))
    return fake_clock


@pytest.fixture
def jumped_belief(api, clock):
    """Write batches of 1,000 trials on days 0, 365 (by a wrong clock), 10 and 20."""
    api.create_belief()
    for clock.day in (0, 365, 10, 20):
        api.observe_batch(successes=0, trials=1000, key=str(clock.day))


def get_trial_count(api, **view):
    return api.get_belief(**view)["totals"]["trials"]


def test_batches_after_clock_correction_have_true_time_and_weight(api, jumped_belief):
    history = api.get_history()
    observation_dates = [entry["observed_at"][:10] for entry in history[1:]]
    assert observation_dates == ["2027-01-01", "2028-01-01", "2027-01-11", "2027-01-21"]
    assert {entry["recorded_at"] for entry in history[2:]} == {"2028-01-01T00:00:00Z"}
    assert get_trial_count(api, half_life="10d") == 250 + 500 + 1000
    assert get_trial_count(api, until="2027-02") == 3000
    assert get_trial_count(api, last="15d", until="2027-01-22") == 2000
    assert api.observe_batch(successes=0, trials=1000, key="10", status=200)["version"] == 3


def test_ages_at_a_version_are_measured_from_its_true_time(api, jumped_belief):
    assert get_trial_count(api, half_life="10d", version=3) == 500 + 1000


def test_only_entries_behind_the_chain_have_format_2(api, cli, clock, jumped_belief):
    for clock.day in (365 - 0.5 / 86_400, 366):
        api.observe_batch(values=[1])
    *lines, _receipt = map(json.loads, api.export_belief().splitlines())
    entries = [json.loads(line["entry"]) for line in lines]
    assert [entry["format"] for entry in entries] == [1, 1, 1, 2, 2, 1, 1]
    assert [entry["version"] for entry in entries if "clock_at" in entry] == [3, 4]

    cli("purge", "b", "--version=2", "--yes", "--no-wipe")
    assert get_trial_count(api, until="2027-02") == 3000
    cli("export", "--all", "-o", "backup.jsonl")
    cli("restore", "backup.jsonl", database="copy.db")
    for database in (None, "copy.db"):
        cli("verify", "--all", database=database)


def test_batch_from_slightly_faster_clock_counts_at_once(api, clock):
    api.create_belief()
    clock.day = 10 / 86_400
    api.observe_batch(successes=0, trials=1000)
    clock.day = 0
    assert get_trial_count(api, half_life="1d") == 1000


def test_session_from_wrong_clock_does_not_outlive_its_lifetime(api, clock):
    ledger = api.app.ledger
    token = ledger.tokens.create_token("t", "read")
    clock.day = 365
    session = ledger.sessions.create_session(token)
    assert ledger.sessions.find_principal(session) is not None
    clock.day = 1
    assert ledger.sessions.find_principal(session) is None
