"""Test POST /v1/observations, which applies many batches in one transaction."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

from beliefdb import limits

BELIEF_TEMPLATE = {"family": "beta_binomial", "prior": "flat"}


def test_batches_are_applied_in_order_across_beliefs(api):
    api.create_belief("rate", "gamma_poisson")
    batches = [
        {"belief": "new", "values": [1]},
        {"belief": "rate", "events": 3, "exposure": 2},
        {"belief": "new", "successes": 0, "trials": 4, "expected_version": 1},
    ]
    receipts = api.observe_bulk(batches, create=BELIEF_TEMPLATE)["receipts"]
    assert [receipt["name"] for receipt in receipts] == ["new", "rate", "new"]
    assert [receipt["version"] for receipt in receipts] == [1, 1, 2]
    belief = api.get_belief("new")
    assert belief["posterior"] == {"alpha": 2, "beta": 5}
    expected_receipt = {field: belief[field] for field in ("name", "version", "hash", "recorded_at")}
    assert receipts[2] == expected_receipt | {"replayed": False}
    assert api.verify_belief("new") == {"ok": True, "entries": 3}


@pytest.mark.parametrize(
    ("invalid_batch", "expected_status"),
    [
        ({"belief": "b", "successes": 3, "trials": 2}, 422),
        ({"belief": "b", "values": [0], "key": "k"}, 422),
        ({"belief": "b", "values": [0], "expected_version": 0}, 409),
        ({"belief": "a/b", "values": [0]}, 422),
        ({"values": [0]}, 422),
    ],
)
def test_invalid_batch_rolls_back_request_and_reports_its_index(api, sql, invalid_batch, expected_status):
    api.create_belief()
    tables_before = sql.dump_tables()
    valid_batches = [{"belief": "new", "values": [1]}, {"belief": "b", "values": [1], "key": "k"}]
    problem = api.observe_bulk([*valid_batches, invalid_batch], expected_status, create=BELIEF_TEMPLATE)
    assert problem["detail"].startswith("batches[2]: ")
    assert problem["index"] == 2
    assert sql.dump_tables() == tables_before
    assert api.observe_batch(values=[0], key="k")["totals"] == {"successes": 0, "trials": 1}


def test_missing_belief_returns_404_without_create(api):
    problem = api.observe_bulk([{"belief": "b", "values": []}], status=404)
    assert problem["detail"] == 'batches[0]: no belief is named "b"'


def test_key_repeated_in_one_request_is_counted_once(api):
    batch = {"belief": "b", "values": [1], "key": "k"}
    first_receipt, second_receipt = api.observe_bulk([batch, batch], create=BELIEF_TEMPLATE)["receipts"]
    assert second_receipt == first_receipt | {"replayed": True}


def test_idempotency_key_header_deduplicates_retried_request(api):
    body = {"create": BELIEF_TEMPLATE, "batches": [{"belief": "b", "values": [1]}] * 2}
    for expected_replayed in (False, True):
        receipts = api.post_json("/v1/observations", body, headers={"Idempotency-Key": "load"})["receipts"]
        assert [receipt["replayed"] for receipt in receipts] == [expected_replayed] * 2
    assert [entry["key"] for entry in api.get_history()] == [None, "load#0", "load#1"]


def test_batch_count_is_limited_to_max_batches_per_request(api):
    max_count = limits.MAX_BATCHES_PER_REQUEST
    batches = [
        {"belief": f"b{index % 3000}", "key": str(index), "values": [1]} for index in range(max_count + 1)
    ]
    assert api.observe_bulk(batches, status=413, create=BELIEF_TEMPLATE)["code"] == "too_large"
    assert len(api.observe_bulk(batches[:max_count], create=BELIEF_TEMPLATE)["receipts"]) == max_count
    assert all(receipt["replayed"] for receipt in api.observe_bulk(batches[:max_count])["receipts"])
    assert api.observe_bulk([]) == {"receipts": []}


def test_concurrent_creation_of_same_beliefs_in_opposite_order_succeeds(api, other_api):
    barrier = Barrier(2)

    def send_requests(client, belief_indexes):
        for round_index in range(10):
            batches = [{"belief": f"{round_index}:{index}", "values": [1]} for index in belief_indexes]
            barrier.wait(timeout=20)
            client.observe_bulk(batches, create=BELIEF_TEMPLATE)

    with ThreadPoolExecutor(2) as pool:
        ascending_future = pool.submit(send_requests, api, list(range(30)))
        descending_future = pool.submit(send_requests, other_api, list(reversed(range(30))))
        ascending_future.result()
        descending_future.result()
    beliefs = api.get_json("/v1/beliefs", limit=1000)["beliefs"]
    assert [belief["version"] for belief in beliefs] == [2] * 300


def test_idempotency_key_header_deduplicates_retry_with_reordered_beliefs(api):
    batches = [{"belief": name, "values": [1]} for name in "ab"]
    request_key = "k" * 255
    for ordered_batches in (batches, batches[::-1]):
        body = {"batches": ordered_batches, "create": {"family": "normal", "prior": "flat"}}
        api.post_json("/v1/observations", body, headers={"Idempotency-Key": request_key})
    assert [entry["version"] for entry in api.get_history(key=f"{request_key}#0")] == [1]
    assert api.get_belief()["version"] == 1


def test_dry_run_reports_outcome_without_writing(api, sql):
    api.create_belief()
    api.observe_batch(key="old", values=[1])
    tables_before = sql.dump_tables()
    path = "/v1/observations?dry_run=true"
    batches = [{"belief": "b", "key": "old", "values": [1]}, {"belief": "new", "values": [0]}]
    response = api.post_json(path, {"batches": batches, "create": BELIEF_TEMPLATE}, status=200)
    assert response == {"replayed": [True, False]}
    assert api.post_json(path, {"batches": batches}, status=404)["index"] == 1
    conflicting_batch = batches[0] | {"values": [0]}
    assert api.post_json(path, {"batches": [conflicting_batch]}, status=422)["code"] == "key_reused"
    assert sql.dump_tables() == tables_before


def test_count_lists_form_one_batch_and_are_validated_pairwise(api):
    api.create_belief()
    assert api.observe_batch(successes=[8, 3], trials=[20, 10])["totals"] == {"successes": 11, "trials": 30}
    assert api.observe_batch(successes=[1, 1], failures=[0, 2])["totals"] == {"successes": 13, "trials": 34}
    for batch, expected_message in (
        ({"successes": [1, 3], "trials": [20, 2]}, "successes[1] is 3; expected no more than trials[1]"),
        ({"successes": [1, 0.5], "trials": [2, 2]}, "successes[1] is 0.5; expected a whole number"),
        ({"successes": [1], "trials": [2, 2]}, "trials has 2 items"),
        ({"successes": [1], "trials": 2}, "two counts, or two lists"),
    ):
        assert expected_message in api.observe_batch(status=422, **batch)["detail"]
    assert api.verify_belief()["ok"]
