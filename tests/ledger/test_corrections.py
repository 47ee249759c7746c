"""Test retraction, replacement, prior revision and archiving."""

from functools import partial

import pytest

from beliefdb.stats.families import FAMILIES
from tests.stats.examples import EXAMPLES

STATE_FIELDS = ("totals", "posterior", "estimates", "proper")


def serialize_state(belief):
    """Return the belief's state as text, so that a comparison distinguishes 1 from 1.0 and 0.0 from -0.0."""
    return repr([belief[field] for field in STATE_FIELDS])


@pytest.mark.parametrize("example", EXAMPLES.values(), ids=EXAMPLES)
def test_retraction_restores_bit_identical_state(api, example):
    for name in ("b", "control"):
        api.create_belief(name, example.family, example.prior, known=example.known)
    api.observe_batch(**example.build_raw_batch(example.data))
    api.observe_batch(**example.build_raw_batch(example.data[:1]))
    control_belief = api.observe_batch("control", **example.build_raw_batch(example.data[:1]))
    assert serialize_state(api.retract_batch(1)) == serialize_state(control_belief)
    assert serialize_state(api.retract_batch(2)) == serialize_state(api.get_belief("control", version=0))
    assert api.verify_belief()["ok"]


def test_retracting_outlier_leaves_no_rounding_error(api):
    api.create_belief(family="normal", prior="jeffreys")
    api.observe_batch(values=[1e100])
    api.observe_batch(values=[1, 2, 3])
    assert api.retract_batch(1)["posterior"] == {"mean": 2, "kappa": 3, "shape": 1, "scale": 1}


def test_only_an_active_batch_can_be_retracted(api):
    api.create_belief()
    api.observe_batch(values=[1], key="k")
    api.observe_batch(values=[0], key="k", replace=True)
    problem = api.retract_batch(1, status=409)
    assert problem["detail"] == "version 1 was already retracted or replaced at version 2"
    assert api.retract_batch(2, reason="typo")["totals"] == {"successes": 0, "trials": 0}
    for version, expected_status in ((2, 409), (0, 422), (3, 422), (4, 404)):
        api.retract_batch(version, status=expected_status)

    entries = api.get_history()
    assert [entry["retracted_by"] for entry in entries] == [None, 2, 3, None]
    assert entries[3]["kind"] == "retract"
    assert entries[3]["retracts"] == 2
    assert entries[3]["reason"] == "typo"


def test_reusing_retracted_key_requires_replace(api):
    api.create_belief()
    api.observe_batch(values=[1], key="k")
    api.retract_batch(1)
    for values in ([1], [0]):
        assert api.observe_batch(values=values, key="k", status=409)["code"] == "already_retracted"
    api.observe_batch(values=[1], key="k", replace=True)
    assert api.observe_batch(values=[1], key="k", status=200)["version"] == 3
    assert [entry["kind"] for entry in api.get_history(key="k")] == ["observe", "observe"]
    assert "key is missing" in api.observe_batch(values=[1], replace=True, status=422)["detail"]


def test_bulk_replacements_apply_in_order_and_atomically(api):
    api.create_belief()
    batches = [{"belief": "b", "key": "k", "replace": True, "values": [1] * count} for count in (1, 2, 2, 3)]
    receipts = api.observe_bulk(batches)["receipts"]
    assert [receipt["version"] for receipt in receipts] == [1, 2, 2, 3]
    assert [receipt["replayed"] for receipt in receipts] == [False, False, True, False]
    api.observe_bulk([batches[0], {"belief": "b", "key": "k", "values": []}], status=422)
    assert api.get_belief()["totals"] == {"successes": 3, "trials": 3}
    assert api.verify_belief() == {"ok": True, "entries": 4}


def test_category_retracted_to_zero_frees_its_slot(api):
    api.create_belief(family="dirichlet_multinomial", prior="flat", known={"size": 2})
    api.observe_batch(values=["a", "typo"], key="k")
    belief = api.observe_batch(values=["a", "b"], key="k", replace=True)
    assert belief["posterior"]["alpha"] == {"a": 2, "b": 2}
    api.observe_batch(values=["x", "y", "z"], key="k", replace=True, status=422)
    assert api.get_belief()["totals"]["counts"] == {"a": 1, "b": 1}


def test_prior_revision_preserves_data_and_earlier_versions(api):
    api.create_belief(description="d", rationale="first")
    api.observe_batch(successes=14, trials=20)
    revised_belief = api.revise_prior({"alpha": 10, "beta": 10}, reason="second")
    assert revised_belief["posterior"] == {"alpha": 24, "beta": 16}
    assert revised_belief["rationale"] == "second"
    earlier_belief = api.get_belief(version=1)
    assert earlier_belief["posterior"] == {"alpha": 15, "beta": 7}
    assert earlier_belief["rationale"] == "first"
    assert [entry["posterior"]["alpha"] for entry in api.get_history()] == [1, 15, 24]
    assert "reason" in api.revise_prior("flat", reason=" ", status=422)["detail"]
    # A repeated creation is compared with the original prior, not the revised one.
    assert api.create_belief(description="d", rationale="first", status=200)["version"] == 2
    api.create_belief(prior="jeffreys", status=409)


@pytest.mark.parametrize(
    ("family", "batch", "prior", "expected_message"),
    [
        ("dirichlet_multinomial", None, {"alpha": {"warfarin": 1, "aspirin": 1}}, 'lacks "ibuprofen"'),
        (
            "dirichlet_multinomial",
            None,
            {"alpha": {}, "default_alpha": 1, "size": 3},
            "would exceed the number of categories",
        ),
        (
            "hypotheses",
            {"likelihoods": {"ill": 0, "well": 1}},
            {"probabilities": {"ill": 1, "well": 0}},
            "rules out",
        ),
        ("hypotheses", None, {"probabilities": {"ill": 0.5, "other": 0.5}}, "not a hypothesis"),
        ("normal", None, {"alpha": 1, "beta": 1}, 'unknown field "alpha"'),
    ],
)
def test_prior_incompatible_with_data_is_rejected(api, family, batch, prior, expected_message):
    example = FAMILIES[family].example
    api.create_belief(family=family, prior=example["prior"], known=example.get("known"))
    api.observe_batch(**(batch or example["batch"]))
    assert expected_message in api.revise_prior(prior, status=422)["detail"]


def test_archived_belief_is_read_only_and_unlisted_until_unarchived(api):
    api.create_belief()
    original_response = api.observe_batch(values=[1], key="k")
    assert api.archive_belief(reason="over")["archived"]
    for problem in (
        api.observe_batch(values=[1], status=409),
        api.observe_bulk([{"belief": "b", "values": []}], status=409),
        api.retract_batch(1, status=409),
        api.redact_entry(1, status=409),
        api.revise_prior("flat", status=409),
        api.archive_belief(status=409),
        api.create_belief(status=409),
    ):
        assert problem["code"] == "archived"
    assert api.observe_batch(values=[1], key="k", status=200) == original_response
    assert api.get_json("/v1/beliefs")["beliefs"] == []
    assert [belief["name"] for belief in api.get_json("/v1/beliefs", archived="true")["beliefs"]] == ["b"]

    assert not api.unarchive_belief()["archived"]
    assert "not archived" in api.unarchive_belief(status=422)["detail"]
    assert api.observe_batch(values=[1])["version"] == 4


def test_every_write_accepts_an_idempotency_key(api):
    creation_response = api.create_belief(key="c")
    api.observe_batch(values=[1])
    writes = [
        partial(api.retract_batch, 1, key="r"),
        partial(api.revise_prior, "jeffreys", key="p"),
        partial(api.redact_entry, 2, key="x"),
        partial(api.archive_belief, key="a"),
        partial(api.unarchive_belief, key="u"),
    ]
    original_responses = [write() for write in writes]
    assert [write(status=200) for write in writes] == original_responses
    assert api.create_belief(key="c", status=200) == creation_response

    for problem, differing_field in (
        (api.retract_batch(2, key="r", status=422), "version"),
        (api.retract_batch(1, key="p", status=422), "kind of write"),
        (api.revise_prior("flat", key="p", status=422), "prior"),
        (api.revise_prior("jeffreys", key="p", reason="other", status=422), "reason"),
        (api.observe_batch(values=[1], key="r", replace=True, status=422), "kind of write"),
        (api.create_belief(prior="jeffreys", description="new", key="c", status=422), "description"),
    ):
        assert problem["code"] == "key_reused"
        assert f"a different {differing_field}" in problem["detail"]
    assert api.archive_belief(expected_version=2, status=409)["code"] == "version_conflict"
    assert api.get_belief()["version"] == 6


def test_batch_that_retracts_another_is_stored_with_the_retraction_or_not_at_all(api):
    api.create_belief()
    api.observe_batch(successes=8, trials=10)
    correction = {"retracts": 1, "successes": 2, "trials": 10, "key": "correction"}
    # The second batch fails after the first has appended both of its entries.
    api.observe_bulk([{"belief": "b", **correction}, {"belief": "b", **correction, "key": "other"}], 409)
    for invalid_fields in ({"retracts": 0}, {"replace": True}, {"successes": 11}):
        api.observe_batch(status=422, **correction | invalid_fields)
    assert api.get_belief()["version"] == 1
    for status in (201, 200):
        belief = api.observe_batch(status=status, **correction)
        assert belief["totals"] == {"successes": 2, "trials": 10}
    assert [entry["kind"] for entry in api.get_history()] == ["create", "observe", "retract", "observe"]
    assert api.observe_batch(status=422, **correction | {"retracts": 3})["code"] == "key_reused"
    assert api.get_json("/v1/beliefs/b/verify")["ok"]
