"""Test idempotency keys and `expected_version`."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

OBSERVATIONS_PATH = "/v1/beliefs/b/observations"
THREAD_COUNT = 12


def post_concurrently(clients, batch):
    """Post `batch` from THREAD_COUNT threads that alternate between `clients`. Return the sorted statuses."""
    barrier = Barrier(THREAD_COUNT)

    def post_batch(thread_index):
        client = clients[thread_index % len(clients)]
        barrier.wait()
        return client.send_request("POST", OBSERVATIONS_PATH, batch).status_code

    with ThreadPoolExecutor(THREAD_COUNT) as pool:
        return sorted(pool.map(post_batch, range(THREAD_COUNT)))


def test_retry_returns_original_response(api):
    api.create_belief()
    original_response = api.send_request(
        "POST", OBSERVATIONS_PATH, {"successes": 8, "trials": 20}, headers={"Idempotency-Key": "k"}
    )
    api.observe_batch(values=[1])
    retry_response = api.send_request(
        "POST", OBSERVATIONS_PATH, '{ "key": "k", "trials": 2e1, "successes": 8.0, "expected_version": 0 }'
    )
    assert original_response.status_code == 201
    assert retry_response.status_code == 200
    assert "Idempotent-Replayed" not in original_response.headers
    assert retry_response.headers["Idempotent-Replayed"] == "true"
    assert retry_response.json == original_response.json
    assert api.get_belief()["version"] == 2


@pytest.mark.parametrize("pair_count", [2, 5000])
def test_retry_matches_regardless_of_json_representation_and_route(api, pair_count):
    api.create_belief()
    api.observe_batch(values=[1, 0] * pair_count, key="k", observed_at="2027-01", note="n")
    equivalent_batch = {
        "note": "n",
        "observed_at": "2027-01-01T01:00:00+01:00",
        "values": [True, 0.0] * pair_count,
        "key": "k",
    }
    assert api.observe_bulk([{"belief": "b", **equivalent_batch}])["receipts"][0]["replayed"]
    api.observe_batch(**(equivalent_batch | {"values": [0, 1] * pair_count}), status=422)


@pytest.mark.parametrize(
    ("overrides", "differing_field"),
    [
        ({"values": [0, 1]}, "batch"),
        ({"values": None, "successes": 1, "trials": 2}, "batch"),
        ({"note": "other"}, "note"),
        ({"note": None}, "note"),
        ({"observed_at": "2027-01"}, "observed_at"),
    ],
)
def test_key_reused_with_different_content_is_rejected(api, overrides, differing_field):
    api.create_belief()
    batch = {"values": [1, 0], "key": "k", "note": "first"}
    api.observe_batch(**batch)
    problem = api.observe_batch(**(batch | overrides), status=422)
    assert problem["code"] == "key_reused"
    assert f"version 1 with a different {differing_field}" in problem["detail"]


def test_keys_are_scoped_to_one_belief(api):
    for name in "ab":
        api.create_belief(name)
        assert api.observe_batch(name, values=[1], key="k")["version"] == 1


@pytest.mark.parametrize(("header_key", "body_key"), [("a", "b"), ("", None), ("é", None), ("x" * 256, None)])
def test_invalid_or_conflicting_idempotency_key_header_is_rejected(api, header_key, body_key):
    api.create_belief()
    body = {"values": [1], "key": body_key}
    problem = api.post_json(OBSERVATIONS_PATH, body, status=422, headers={"Idempotency-Key": header_key})
    assert "Idempotency-Key" in problem["detail"]


def test_rejected_batch_does_not_consume_its_key(api):
    api.create_belief()
    problem = api.observe_batch(values=[1], key="k", expected_version=3, status=409)
    assert problem["code"] == "version_conflict"
    assert problem["detail"] == "expected_version is 3, but the belief is at version 0"
    api.observe_batch(values=[0], key="k", expected_version=0)


def test_concurrent_retries_are_counted_once(api, other_api):
    api.create_belief()
    for key in "abcde":
        statuses = post_concurrently([api, other_api], {"values": [1], "key": key})
        assert statuses == [200] * (THREAD_COUNT - 1) + [201]
    assert api.get_belief()["totals"] == {"successes": 5, "trials": 5}


def test_only_one_concurrent_write_with_same_expected_version_succeeds(api, other_api):
    api.create_belief()
    for version in range(5):
        statuses = post_concurrently([api, other_api], {"values": [1], "expected_version": version})
        assert statuses == [201] + [409] * (THREAD_COUNT - 1)


def test_retry_matches_regardless_of_unicode_normalization_of_category(api):
    api.create_belief(family="dirichlet_multinomial", known={"size": 2})
    api.observe_batch(values=["\u00e9"], key="k")
    api.observe_batch(values=["e\u0301"], key="k", status=200)
