"""Test setting, reading and redacting a belief's metadata through the API."""

import csv
import json

import pytest

METADATA = {
    "labels": {"ward": "icu", "site": "north/east:1"},
    "description": "Sepsis after admission",
    "display": {"successes": "sepsis cases", "trials": "admissions"},
    "alert": {"above": 0.1, "probability": 0.95},
}
EMPTY_METADATA = {"labels": {}, "description": None, "display": {}, "alert": None}
on_sqlite = pytest.mark.parametrize("database", ["sqlite"], indirect=True)


def get_metadata(belief):
    return {field: belief[field] for field in METADATA}


def list_stored_entries(api):
    *lines, _receipt = api.export_belief().splitlines()
    return [json.loads(json.loads(line)["entry"]) for line in lines]


def test_patch_merges_fields_and_earlier_versions_keep_theirs(api, other_api):
    states = [EMPTY_METADATA, METADATA, METADATA]
    api.create_belief()
    assert get_metadata(api.update_metadata(**METADATA)) == METADATA
    assert get_metadata(api.observe_batch(values=[1])) == METADATA
    api.update_metadata(
        labels={"ward": None, "floor": "2"}, alert={"above": None, "below": 0.5}, display=None
    )
    states.append(
        METADATA
        | {"labels": {"site": "north/east:1", "floor": "2"}, "display": {}}
        | {"alert": {"probability": 0.95, "below": 0.5}}
    )
    api.update_metadata(labels=None, description=None, alert=None)
    states.append(EMPTY_METADATA)

    for version, expected in enumerate(states):
        assert get_metadata(other_api.get_json("/v1/beliefs/b", version=version)) == expected
    entries = other_api.get_json("/v1/beliefs/b/history")["entries"]
    assert get_metadata(entries[1]) == METADATA
    assert entries[3]["labels"] == states[3]["labels"]
    assert "description" not in entries[3]
    assert get_metadata(entries[4]) == EMPTY_METADATA
    assert [entry["format"] for entry in list_stored_entries(api)] == [1, 2, 1, 2, 2]
    assert all(api.verify_belief(after=version)["ok"] for version in range(4))
    csv_rows = list(csv.DictReader(api.export_belief(format="csv").decode().splitlines()))
    assert json.loads(csv_rows[1]["metadata"]) == METADATA


@on_sqlite
def test_large_state_has_metadata_of_its_version(api):
    api.create_belief(family="dirichlet_multinomial", prior="jeffreys", known={"size": 200})
    api.observe_batch(values=[str(index) for index in range(100)])
    api.update_metadata(labels={"site": "north"})
    api.update_metadata(labels={"site": "south"})
    assert api.get_json("/v1/beliefs/b", version=2)["labels"] == {"site": "north"}
    assert api.redact_entry(2)["labels"] == {"site": "south"}
    assert api.get_json("/v1/beliefs/b", version=2)["labels"] == {}
    assert api.verify_belief()["ok"]


@on_sqlite
def test_patch_without_change_appends_nothing(api):
    api.create_belief(**METADATA)
    for patch in ({}, METADATA, {"labels": {"absent": None}}):
        assert api.update_metadata(**patch)["version"] == 0


@on_sqlite
def test_patch_honours_key_version_and_archive(api):
    api.create_belief()
    first = api.update_metadata(labels={"site": "north"}, key="k")
    api.update_metadata(labels={"site": "south"})
    response = api.send_request(
        "PATCH",
        "/v1/beliefs/b",
        {"labels": {"site": "north"}, "key": "k"},
        content_type="application/merge-patch+json",
    )
    assert response.json == first
    assert response.headers["Idempotent-Replayed"] == "true"
    assert "different description" in api.update_metadata(status=422, description="d", key="k")["detail"]
    assert api.update_metadata(status=409, description="d", expected_version=1)["code"] == "version_conflict"
    api.archive_belief()
    assert api.update_metadata(status=409, description="d")["code"] == "archived"


@on_sqlite
def test_create_matches_original_or_current_metadata(api):
    assert get_metadata(api.create_belief(**METADATA)) == METADATA
    api.update_metadata(labels={"ward": "er"}, description="new")
    api.create_belief(status=200)
    api.create_belief(status=200, **METADATA)
    api.create_belief(status=200, labels={"ward": "er"}, description="new")
    assert "labels" in api.create_belief(status=409, labels={"ward": "other"})["detail"]


def test_bulk_labels_apply_only_to_created_beliefs(api):
    api.create_belief("existing")
    create = {"family": "beta_binomial", "prior": "flat", "labels": {"source": "lab", "site": "unknown"}}
    batches = [
        {"belief": name, "values": [1], "labels": {"site": name}} for name in ("existing", "new", "new")
    ]
    api.observe_bulk([*batches, {"belief": "plain", "values": [1]}], create=create)
    assert [belief["labels"] for belief in api.get_json("/v1/beliefs")["beliefs"]] == [
        {},
        {"source": "lab", "site": "new"},
        {"source": "lab", "site": "unknown"},
    ]
    assert api.get_json("/v1/beliefs/new/history/1")["batch"] == {"values": [1]}
    conflicting = [{"belief": "other", "values": [1], "labels": {"site": site}} for site in "ab"]
    assert api.observe_bulk(conflicting, status=422, create=create)["index"] == 1
    assert "without create" in api.observe_bulk(batches[:1], status=422)["detail"]


@on_sqlite
def test_invalid_metadata_is_rejected_by_patch_and_create(api, subtests):
    api.create_belief()
    for fields, expected_detail in [
        ({"labels": {"site": 1}}, 'labels["site"] is 1; expected text'),
        ({"labels": ["site"]}, "expected an object"),
        ({"labels": {"a:b": "c"}}, 'expected no ":"'),
        ({"labels": {"": "c"}}, "expected 1 to 100 characters"),
        ({"labels": {"é": "a", "e\u0301": "b"}}, "appears twice"),
        ({"labels": {"site": "a\0"}}, "without NUL"),
        ({"labels": {str(index): "" for index in range(33)}}, "at most 32"),
        ({"labels": {str(index): "x" * 1000 for index in range(5)}}, "at most 4,000"),
        ({"display": {"sucesses": "cases"}}, 'did you mean "successes"?'),
        ({"display": {"trials": "a\nb"}}, "no control characters"),
        ({"description": "x" * 10_001}, "at most 10,000"),
        ({"alert": {"probability": 0.9}}, "both missing"),
        ({"alert": {"above": 0.1, "below": 0.2}}, "both set"),
        ({"alert": {"above": 20}}, "alert.above is 20; expected a number above 0 and below 1"),
        ({"alert": {"above": "0.1"}}, 'alert.above is "0.1"; expected a number'),
        ({"alert": {"above": 0.1, "probability": 95}}, "alert.probability is 95"),
        ({"alert": {"above": 0.1, "parameter": "rate"}}, 'alert.parameter is "rate"'),
        ({"alert": {"above": 0.1, "last": "3m"}}, 'alert.last is "3m"'),
        ({"alert": {"above": 0.1, "model": "dynamic", "half_life": "3d"}}, "expected no half_life"),
        ({"alert": {"abov": None}}, 'did you mean "above"?'),
    ]:
        with subtests.test(expected_detail):
            assert expected_detail in api.update_metadata(status=422, **fields)["detail"]
            assert expected_detail in api.create_belief("new", status=422, **fields)["detail"]
    assert [receipt["version"] for receipt in api.get_json("/v1/receipts")["receipts"]] == [0]


@on_sqlite
def test_alert_rule_is_validated_against_every_family(api):
    for family in api.get_json("/v1/families")["families"]:
        name, example = family["name"], family["example"]
        api.create_belief(name, name, example["prior"], known=example.get("known"))
        belief = api.observe_batch(name, **example["batch"])
        parameter = next(iter(belief["estimates"] or belief["posterior"]["probabilities"]))
        rule = {"parameter": parameter}
        if belief["estimates"]:
            rule["above"] = belief["estimates"][parameter]["median"]
        assert api.update_metadata(name, alert=rule)["alert"] == rule
    problem = api.update_metadata("dirichlet_multinomial", status=422, alert={"parameter": None})
    assert "alert.parameter is missing" in problem["detail"]
    assert "hypothesis" in api.update_metadata("hypotheses", status=422, alert={"above": 0.5})["detail"]


def test_redaction_erases_only_texts_of_its_version_and_restores_none(api, other_api):
    api.create_belief(labels={"site": "first", "ward": "icu"}, description="first")
    secret_fields = {"description": "secret", "display": {"trials": "secret"}}
    api.update_metadata(labels={"site": "secret"}, alert={"above": 0.1}, **secret_fields)
    api.update_metadata(labels={"site": "secret", "floor": "2"}, **secret_fields)
    other_api.get_json("/v1/beliefs/b", version=2)
    api.redact_entry(1)

    expected = EMPTY_METADATA | {"labels": {"ward": "icu", "floor": "2"}, "alert": {"above": 0.1}}
    assert get_metadata(other_api.get_json("/v1/beliefs/b")) == expected
    assert get_metadata(other_api.get_json("/v1/beliefs/b", version=2)) == expected
    assert other_api.get_json("/v1/beliefs/b", version=0)["description"] == "first"
    for path in ("export", "history"):
        assert "secret" not in other_api.send_request("GET", f"/v1/beliefs/b/{path}").text
    assert api.get_json("/v1/beliefs", label="site:secret")["beliefs"] == []
    assert api.update_metadata(labels={"site": "new"})["labels"]["site"] == "new"
    assert api.verify_belief()["ok"]
    assert all(api.verify_belief(after=version)["ok"] for version in range(4))
