"""Test that the revisions of a keyed batch can arrive in any order."""

import json
from itertools import permutations

import pytest

from beliefdb.chain.entry import compute_hash
from beliefdb.errors import Invalid


def build_message(revision, successes, key="visit"):
    return {"key": key, "replace": True, "revision": revision, "successes": successes, "trials": 10}


def test_highest_revision_counts_in_any_order(api):
    api.create_belief()
    # The highest revision has the data of a lower one, so it must be stored although nothing changes.
    messages = [(0, 9), (1, 3), (2, 5), (3, 3)]
    orders = list(permutations(messages))
    api.observe_bulk(
        [
            build_message(revision, successes, f"visit-{index}") | {"belief": "b"}
            for index, order in enumerate(orders)
            for revision, successes in order * 2
        ]
    )
    assert api.get_belief()["totals"] == {"successes": 3 * len(orders), "trials": 10 * len(orders)}
    assert api.verify_belief()["ok"]


def test_lower_revision_is_a_replay_of_the_stored_batch(api):
    api.create_belief()
    stored = api.observe_batch(**build_message(1, 1))
    assert api.observe_batch(status=200, **build_message(0, 0)) == stored
    assert api.get_history()[-1]["revision"] == 1
    assert api.get_json("/v1/beliefs/b/batches")["batches"][0]["revision"] == 1


def test_equal_revision_with_other_data_is_rejected(api):
    api.create_belief()
    api.observe_batch(**build_message(1, 1))
    assert "a revision above 1" in str(api.observe_batch(status=422, **build_message(1, 2)))
    unreplacing_message = build_message(2, 1) | {"replace": False}
    assert "a different revision" in str(api.observe_batch(status=422, **unreplacing_message))


def test_correction_without_a_revision_is_rejected_instead_of_ignored(api):
    api.create_belief()
    api.observe_batch(**build_message(None, 0))
    api.observe_batch(**build_message(1, 1))
    assert "a revision above 1" in str(api.observe_batch(status=422, **build_message(None, 2)))
    assert api.get_belief()["totals"] == {"successes": 1, "trials": 10}
    api.retract_batch(2)
    api.observe_batch(status=422, **build_message(None, 2))


def test_only_a_higher_revision_follows_a_retraction(api):
    api.create_belief()
    api.observe_batch(**build_message(1, 1))
    api.retract_batch(1)
    for message in (build_message(0, 0), build_message(1, 1)):
        api.observe_batch(status=200, **message)
    assert api.get_belief()["totals"]["trials"] == 0
    assert api.observe_batch(**build_message(2, 4))["totals"] == {"successes": 4, "trials": 10}
    assert api.verify_belief()["ok"]


@pytest.mark.parametrize(
    "fields", [{"revision": 1}, *({"key": "k", "revision": bad} for bad in (-1, 0.5, "1"))]
)
def test_invalid_revision_is_rejected(api, fields):
    api.create_belief()
    assert "revision is" in str(api.observe_batch(status=422, values=[1], **fields))


def test_client_generates_no_key_for_a_revision(local):
    local.create("b", "beta_binomial", "flat")
    with pytest.raises(Invalid, match="key is missing"):
        local.observe("b", values=[1], revision=1)
    with pytest.raises(Invalid, match="key is missing"):
        local.observe_many([{"belief": "b", "values": [1], "revision": 1}])
    with local.writer() as writer:
        with pytest.raises(Invalid, match="key is missing"):
            writer.observe("b", values=[1], revision=1)
        for revision in (0, 1, 0):
            writer.observe("b", **build_message(revision, revision))
    assert local.get("b").totals == {"successes": 1, "trials": 10}


def test_revision_survives_a_purge_of_an_earlier_batch(api, cli):
    api.create_belief()
    api.observe_batch(values=[1])
    api.observe_batch(**build_message(1, 1))
    cli("purge", "b", "--version=1", "--yes", "--no-wipe")
    api.observe_batch(status=200, **build_message(0, 0))
    assert api.verify_belief()["ok"]


def test_verification_detects_a_revision_that_does_not_increase(api, tamper):
    api.create_belief()
    api.observe_batch(**build_message(1, 1))
    api.observe_batch(**build_message(2, 2))
    [(text,)] = tamper("SELECT entry FROM history WHERE version = 2")
    assert json.loads(text)["format"] == 2
    text = text.replace('"revision":2', '"revision":1')
    tamper(
        "UPDATE history SET entry = :text, hash = :hash WHERE version = 2", text=text, hash=compute_hash(text)
    )
    assert "revision is not above" in str(api.verify_belief())
