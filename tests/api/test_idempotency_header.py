"""Test the quoted form of the Idempotency-Key header, and retries of writes that release 1 stored."""

import pytest

OBSERVATIONS_PATH = "/v1/beliefs/b/observations"
BATCH = {"values": [1]}


def post_with_header(api, path, body, header_value, status):
    return api.post_json(path, body, status, headers={"Idempotency-Key": header_value})


@pytest.mark.parametrize(("quoted_key", "key"), [('"k1"', "k1"), (r'"a \"b\" \\"', 'a "b" \\')])
def test_quoted_and_unquoted_forms_are_one_key(api, quoted_key, key):
    api.create_belief()
    post_with_header(api, OBSERVATIONS_PATH, BATCH, quoted_key, 201)
    post_with_header(api, OBSERVATIONS_PATH, BATCH, key, 200)
    post_with_header(api, OBSERVATIONS_PATH, BATCH | {"key": key}, quoted_key, 200)
    post_with_header(api, OBSERVATIONS_PATH, BATCH | {"key": "other"}, quoted_key, 422)
    post_with_header(api, OBSERVATIONS_PATH, BATCH, '""', 422)
    assert [entry["key"] for entry in api.get_history()[1:]] == [key]


def test_value_that_is_not_one_quoted_string_is_the_key_itself(api):
    api.create_belief()
    keys = ['"k', '"a"b"', r'"a\b"']
    for key in keys:
        post_with_header(api, OBSERVATIONS_PATH, BATCH, key, 201)
    assert [entry["key"] for entry in api.get_history()[1:]] == keys


def test_key_that_is_stored_with_quotes_replays(api):
    definition = {"name": "b", "family": "beta_binomial", "prior": "flat"}
    api.post_json("/v1/beliefs", definition | {"key": '"create"'})
    api.observe_batch(**BATCH, key='"observe"')
    api.observe_batch(values=[0], key="observe")
    api.observe_batch(**BATCH, key='"bulk"#0')
    api.retract_batch(2, key='"retract"')

    assert post_with_header(api, "/v1/beliefs", definition, '"create"', 200)["version"] == 0
    assert post_with_header(api, OBSERVATIONS_PATH, BATCH, '"observe"', 200)["version"] == 1
    post_with_header(api, OBSERVATIONS_PATH, BATCH | {"key": '"observe"'}, '"observe"', 200)
    post_with_header(api, "/v1/observations", {"batches": [{"belief": "b", **BATCH}]}, '"bulk"', 201)
    post_with_header(api, "/v1/beliefs/b/retractions", {"version": 2}, '"retract"', 200)
    assert api.get_belief()["version"] == 4

    replacement = {"values": [1, 1], "replace": True}
    assert post_with_header(api, OBSERVATIONS_PATH, replacement, '"observe"', 201)["totals"]["trials"] == 3
    post_with_header(api, OBSERVATIONS_PATH, replacement, '"observe"', 200)
    assert api.verify_belief()["ok"]


def test_client_preserves_quotes_in_the_key_of_a_bulk_request(local):
    local.create("b", "beta_binomial", "flat")
    for key in ('"k"', "k"):
        local.observe_many([{"belief": "b", **BATCH}], key=key)
    assert [batch.key for batch in local.batches("b")] == ['"k"#0', "k#0"]


def test_batch_that_is_stored_with_a_rounded_time_replays(api):
    api.create_belief()
    api.observe_batch(**BATCH, key="k", observed_at="2026-01-01T00:00:00.000002Z")
    api.observe_batch(**BATCH, key="k", observed_at="2026-01-01T00:00:00.0000019Z", status=200)
    api.observe_batch(**BATCH, key="k", observed_at="2026-01-01T00:00:00.000001Z", status=422)
