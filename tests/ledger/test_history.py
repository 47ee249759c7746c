"""Test reading a belief's entries and its keyed batches."""

import hashlib
import json
from datetime import UTC, datetime

import pytest

from beliefdb.validation import timestamps


def test_entry_reports_its_batch_and_resulting_state(api):
    initial_belief = api.create_belief(prior={"alpha": 2, "beta": 10}, rationale="Last year's audit")
    belief = api.observe_batch(successes=8, failures=12, key="jan", note="Ward 4", observed_at="2027-01-04")
    assert api.get_json("/v1/beliefs/b/history/1") == {
        "version": 1,
        "kind": "observe",
        "recorded_at": belief["recorded_at"],
        "observed_at": "2027-01-04T00:00:00Z",
        "actor": None,
        "key": "jan",
        "note": "Ward 4",
        "statistics": {"successes": 8, "trials": 20},
        "totals": {"successes": 8, "trials": 20},
        "posterior": {"alpha": 10, "beta": 22},
        "proper": True,
        "retracted_by": None,
        "redacted_by": None,
        "previous_hash": initial_belief["hash"],
        "hash": belief["hash"],
        "batch": {"successes": 8, "failures": 12},
    }
    first_entry = api.get_json("/v1/beliefs/b/history/0")
    assert first_entry["kind"] == "create"
    assert first_entry["rationale"] == "Last year's audit"
    assert first_entry["batch"] is None
    assert api.get_history(include="estimates")[1]["estimates"] == belief["estimates"]


def test_raw_values_are_returned_as_posted_but_not_stored_in_entry(api, sql):
    api.create_belief(family="normal")
    api.observe_batch(values=[0.1, 123.456, 7], note="bed 4", key="k")
    entry = api.get_json("/v1/beliefs/b/history/1")
    assert entry["batch"] == {"values": [0.1, 123.456, 7]}
    assert entry["observed_at"] == entry["recorded_at"]
    ((entry_text,),) = sql("SELECT entry FROM history WHERE version = 1")
    assert "123.456" not in entry_text
    assert "bed 4" not in entry_text


@pytest.mark.parametrize(
    ("query", "expected_versions", "expected_next"),
    [
        ({}, [0, 1, 2, 3, 4], None),
        ({"limit": 5}, [0, 1, 2, 3, 4], None),
        ({"limit": 1}, [0], 0),
        ({"after": 0, "limit": 2}, [1, 2], 2),
        ({"after": 9}, [], None),
        ({"order": "desc", "limit": 2}, [4, 3], 3),
        ({"order": "desc", "after": 3}, [2, 1, 0], None),
        ({"order": "desc", "after": 0}, [], None),
        ({"key": "k3"}, [3], None),
        ({"key": "k3", "after": 3}, [], None),
    ],
)
def test_history_is_paginated(api, query, expected_versions, expected_next):
    api.create_belief()
    api.observe_bulk([{"belief": "b", "values": [1], "key": f"k{version}"} for version in range(1, 5)])
    page = api.get_json("/v1/beliefs/b/history", **query)
    assert [entry["version"] for entry in page["entries"]] == expected_versions
    expected_alphas = [version + 1 for version in expected_versions]
    assert [entry["posterior"]["alpha"] for entry in page["entries"]] == expected_alphas
    assert page["next"] == expected_next


@pytest.mark.parametrize("version", ["1", "9" * 30, "-1", "latest"])
def test_nonexistent_version_returns_404(api, version):
    api.create_belief()
    assert api.get_json(f"/v1/beliefs/b/history/{version}", status=404)["code"] == "not_found"


def test_recorded_at_is_monotonic_when_clock_moves_backward(api, monkeypatch):
    initial_belief = api.create_belief()
    monkeypatch.setattr(timestamps, "get_current_time", lambda: datetime(2001, 1, 1, tzinfo=UTC))
    assert api.observe_batch(values=[1])["recorded_at"] == initial_belief["recorded_at"]
    assert api.verify_belief()["ok"]


def test_stored_rows_are_verifiable_with_standard_library(api, sql):
    api.create_belief(description="é")
    receipt = api.observe_batch(values=[1, 0], note="n")
    rows = sql(
        "SELECT entry, salt, texts, batch FROM history JOIN payloads USING (name, version) ORDER BY version"
    )
    previous_hash = None
    for entry_text, salt, texts, batch in rows:
        entry = json.loads(entry_text)
        assert entry["format"] == 1
        assert entry["previous_hash"] == previous_hash
        assert entry["payload"] == hashlib.sha256(f"{salt}\n{texts}\n".encode() + batch).hexdigest()
        previous_hash = hashlib.sha256(entry_text.encode()).hexdigest()
    assert previous_hash == receipt["hash"]
    assert entry["totals"] == {"successes": "1", "trials": "2"}


def test_batch_list_returns_latest_batch_of_each_key(api):
    api.create_belief(key="k:create")
    for key in ("k:3", "k:1", "other", "k:2", None):
        api.observe_batch(key=key, values=[1])
    api.observe_batch(key="k:1", successes=1, trials=2, replace=True)
    api.retract_batch(4, key="k:retraction")
    api.redact_entry(1)
    first_page = api.get_json("/v1/beliefs/b/batches", prefix="k:", limit=2)
    last_page = api.get_json("/v1/beliefs/b/batches", prefix="k:", after=first_page["next"])
    assert last_page["next"] is None
    # The fields are key, version, retracted_by, note and batch.
    assert [tuple(batch.values()) for batch in first_page["batches"] + last_page["batches"]] == [
        ("k:1", 6, None, None, {"successes": 1, "trials": 2}),
        ("k:2", 4, 7, None, {"values": [1]}),
        ("k:3", 1, None, None, None),
    ]
