"""Test that invalid input is rejected with an error that names its cause, and changes no table."""

import io
import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from beliefdb import limits
from beliefdb.stats.families import FAMILIES

# Each case is a family, a request body, the expected status, and a substring of the expected detail.
INVALID_BATCHES = [
    (
        "beta_binomial",
        '{"successes": 6, "trials": 5}',
        422,
        "successes is 6; expected no more than trials, which is 5",
    ),
    ("beta_binomial", '{"successes": 1.5, "trials": 5}', 422, "successes is 1.5; expected a whole number"),
    ("beta_binomial", '{"successes": true, "trials": 5}', 422, "successes is true"),
    ("beta_binomial", '{"successes": 1, "trials": 2e15}', 422, "from 0 to 1e15"),
    ("beta_binomial", '{"successes": NaN, "trials": 1}', 400, 'at "NaN'),
    ("beta_binomial", '{"successes": 1e999, "trials": 1}', 422, "beyond the range of a double"),
    (
        "beta_binomial",
        '{"sucesses": 1, "trials": 5}',
        422,
        'unknown field "sucesses"; did you mean "successes"?',
    ),
    ("beta_binomial", '{"values": [1], "notes": ""}', 422, 'did you mean "note"?'),
    ("beta_binomial", '{"values": [0, 2]}', 422, "values[1] is 2; expected 0 or 1"),
    ("beta_binomial", '{"values": [1], "successes": 1, "trials": 1}', 422, "has values, successes, trials"),
    ("beta_binomial", '{"successes": 1, "trials": 2, "failures": 1}', 422, "expected successes, trials; or"),
    ("beta_binomial", '{"successes": 1, "successes" : 2, "trials": 5}', 422, '"successes" appears 2 times'),
    ("beta_binomial", "{}", 422, "the batch has no data"),
    ("beta_binomial", "[1]", 422, "the body is a list; expected an object"),
    ("beta_binomial", "", 400, "the body is empty"),
    ("beta_binomial", '{"values": [1, 0', 400, "is truncated"),
    ("beta_binomial", r'{"values": [1], "note": "ok \ud83d"}', 400, "an unpaired surrogate"),
    ("beta_binomial", '{"values": [1]} {"values": [1]}', 400, "trailing characters"),
    ("beta_binomial", '{"values": ' + "[" * 100_000, 400, "nested too deeply"),
    ("beta_binomial", b'{"values": [1], "note": "\xe9"}', 400, "not UTF-8"),
    ("beta_binomial", r'{"values": [1], "note": "\ud800 and more"}', 400, "malformed"),
    ("beta_binomial", r'{"values": [1], "note": "a\u0000"}', 422, "NUL"),
    (
        "beta_binomial",
        r'{"values": [1], "key": "\u001b[2J"}',
        422,
        r'key is "\u001b[2J"; expected no control',
    ),
    ("beta_binomial", '{"values": [1], "key": 7}', 422, "key is 7; expected text"),
    ("beta_binomial", '{"values": [1], "key": ""}', 422, "expected 1 to 255 characters"),
    ("beta_binomial", '{"values": [1], "note": "' + "x" * 10_001 + '"}', 422, "at most 10,000"),
    ("beta_binomial", '{"values": [1], "observed_at": "2027-01-04T10:00:00"}', 422, "with its offset"),
    ("beta_binomial", '{"values": [1], "observed_at": "2027-02-30"}', 422, 'observed_at is "2027-02-30"'),
    ("beta_binomial", '{"values": [1], "observed_at": "0001-01-01T00:00:00+05:00"}', 422, "observed_at"),
    ("beta_binomial", '{"values": [1], "expected_version": -1}', 422, "expected_version is -1"),
    ("gamma_poisson", '{"events": 3}', 422, "expected events, exposure"),
    ("gamma_poisson", '{"events": 3, "exposure": 0}', 422, "events is 3 with an exposure of 0"),
    ("gamma_poisson", '{"values": [0, 3], "exposures": [0, 0]}', 422, "values[1] is 3 with an exposure of 0"),
    ("gamma_poisson", '{"values": [1, 3], "exposures": [1]}', 422, "exposures has 1 items; expected 2"),
    ("normal", '{"values": [1, null]}', 422, "values[1] is null"),
    ("normal", '{"values": [1, 1e-200]}', 422, "values[1] is 1e-200; expected 0, or a magnitude of at least"),
    ("normal", json.dumps({"values": [0] * 500 + [1e-200]}), 422, "values[500] is 1e-200"),
    ("normal", '{"n": 2, "mean": 1}', 422, "n, mean, sd"),
    ("normal", '{"n": 2, "mean": 1, "sd": -1}', 422, "sd is -1"),
    ("dirichlet_multinomial", '{"values": ["asprin"]}', 422, 'did you mean "aspirin"?'),
    ("dirichlet_multinomial", '{"counts": {"other": 1, "aspirin": -1}}', 422, 'counts["aspirin"] is -1'),
    ("dirichlet_multinomial", '{"counts": {"other": 1, "other": 2}}', 422, '"other" appears 2 times'),
    ("dirichlet_multinomial", r'{"counts": {"\u00e9": 1, "e\u0301": 2}}', 422, "two Unicode spellings"),
    ("hypotheses", '{"values": ["unsure"]}', 422, '"unsure" is not a known outcome'),
    ("hypotheses", '{"likelihoods": {"ill": 0.5}}', 422, 'likelihoods lacks "well"'),
    ("hypotheses", '{"likelihoods": {"ill": 1, "well": 1, "x": 1}}', 422, '"x", which is not a hypothesis'),
    ("hypotheses", '{"likelihoods": {"ill": 0, "well": 0}}', 422, "likelihood 0 under every hypothesis"),
]

# Each case is the fields of a belief definition, and a substring of the expected detail.
INVALID_DEFINITIONS = [
    ({"family": "beta-binomial"}, 'did you mean "beta_binomial"?'),
    ({"prior": "uniform"}, 'expected one of "flat", "jeffreys"'),
    ({"prior": None}, "prior is null; expected an object"),
    ({"prior": {"alpha": 1}}, "prior.beta is missing"),
    ({"prior": {"alpha": -1, "beta": 1}}, "prior.alpha is -1; expected a number from 0"),
    ({"prior": {"alpha": 1e-30, "beta": 1}}, "at least 1e-09"),
    ({"known": {"sd": 1}}, 'unknown field "sd" in known'),
    ({"descripton": ""}, 'did you mean "description"?'),
    ({"family": "gamma_poisson", "prior": {"shape": 1, "scale": 1}}, 'unknown field "scale" in prior'),
    ({"family": "normal_known_sd"}, "known.sd is missing"),
    ({"family": "dirichlet_multinomial"}, "needs the number of categories"),
    ({"family": "dirichlet_multinomial", "prior": {"alpha": {"a": 1}}}, "at least 2"),
    ({"family": "dirichlet_multinomial", "prior": {"alpha": {}, "size": 5}}, "needs both"),
    ({"family": "hypotheses", "prior": {"probabilities": {"a": 0.5, "b": 0.4}}}, "sum to 0.9; expected 1"),
    (
        {"family": "hypotheses", "known": {"likelihoods": {"x": {"a": 1, "b": 1}, "y": {"a": 0}}}},
        'known.likelihoods["y"] lacks "b"',
    ),
]

# Each case is a path with its query string, and a substring of the expected detail.
INVALID_QUERIES = [
    ("/v1/beliefs/b?levl=0.9", 'unknown query parameter "levl"; did you mean "level"?'),
    ("/v1/beliefs/b?level=95", 'level is "95"; expected a number between 0 and 1'),
    ("/v1/beliefs/b?level=nan", 'level is "nan"'),
    ("/v1/beliefs/b?level=0.9&level=0.5", '"level" appears 2 times in the query'),
    ("/v1/beliefs?limit=1001", "from 1 to 1,000"),
    ("/v1/beliefs?prefix=%00", "no control characters"),
    ("/v1/beliefs?prefix=%ff", "not UTF-8"),
    ("/v1/beliefs/b/history?order=up", 'expected "asc" or "desc"'),
    ("/v1/beliefs/b/history?after=99999999999999999999", "after is"),
    ("/v1/beliefs/b/verify?version=0", "both version and hash"),
    ("/v1/beliefs/b/verify?version=0&hash=abc", "64 hexadecimal digits"),
    ("/v1/families?x=1", "none is accepted"),
]

ERROR_CODES_BY_STATUS = {400: "malformed", 422: "invalid"}

json_scalars = (
    st.none() | st.booleans() | st.integers(-1, 9) | st.floats() | st.sampled_from(["", "ill", "other", "é"])
)
json_values = st.recursive(
    json_scalars,
    lambda children: st.lists(children) | st.dictionaries(st.sampled_from(["ill", "well"]), children),
    max_leaves=5,
)


@pytest.fixture
def unchanged_beliefs(api, sql):
    """Create "b" and a belief named after each family, and assert at teardown that no table has changed."""
    api.create_belief()
    for name, family in FAMILIES.items():
        api.create_belief(name, name, family.example["prior"], known=family.example.get("known"))
    initial_tables = sql.dump_tables()
    yield
    assert sql.dump_tables() == initial_tables


def test_invalid_batches_are_rejected(api, unchanged_beliefs, subtests):
    for family, body, status, expected_detail in INVALID_BATCHES:
        with subtests.test(expected_detail):
            problem = api.post_json(f"/v1/beliefs/{family}/observations", body, status)
            assert expected_detail in problem["detail"]
            assert problem["status"] == status
            assert problem["code"] == ERROR_CODES_BY_STATUS[status]


def test_invalid_definitions_are_rejected(api, unchanged_beliefs, subtests):
    for fields, expected_detail in INVALID_DEFINITIONS:
        with subtests.test(expected_detail):
            assert expected_detail in api.create_belief("new", **fields, status=422)["detail"]


def test_invalid_queries_are_rejected(api, unchanged_beliefs, subtests):
    for path, expected_detail in INVALID_QUERIES:
        with subtests.test(expected_detail):
            assert expected_detail in api.get_json(path, 422)["detail"]
    api.post_json("/v1/beliefs/b/observations?expected_version=5", {"values": [1]}, 422)


def test_truncated_body_is_rejected_even_if_valid_json(api, unchanged_beliefs):
    environ = {"wsgi.input": io.BytesIO(b'{"values": [1]}'), "CONTENT_LENGTH": "40"}
    problem = api.post_json("/v1/beliefs/b/observations", None, 400, environ_overrides=environ)
    assert problem["detail"] == "the body is truncated: 15 of 40 bytes arrived"


def test_body_with_too_many_values_is_rejected(api, unchanged_beliefs):
    body = '{"values": [' + "0," * limits.MAX_BODY_VALUES + "0]}"
    assert "over 10,000,000 values" in api.post_json("/v1/beliefs/b/observations", body, 413)["detail"]


def test_unknown_path_and_method_return_problem_details(api, unchanged_beliefs):
    assert api.get_json("/v2/beliefs", 404)["code"] == "not_found"
    api.post_json("/v1/beliefs//observations", {"values": [1]}, 404)
    response = api.send_request("PUT", "/v1/beliefs")
    assert response.status_code == 405
    assert response.json["code"] == "method_not_allowed"
    assert "POST" in response.headers["Allow"]


def test_byte_order_mark_and_colons_in_strings_are_accepted(api):
    api.create_belief()
    api.post_json(
        "/v1/beliefs/b/observations", '\ufeff{\r\n"values" : [1], "note": "\\"a\\": 1, \\"a\\": 2"}'.encode()
    )
    assert api.verify_belief()["ok"]


@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(data=st.data())
def test_mutated_fields_cause_no_server_error(api, data):
    family = data.draw(st.sampled_from(sorted(FAMILIES)))
    example = FAMILIES[family].example

    def mutate_fields(document, field_names):
        return document | data.draw(st.dictionaries(st.sampled_from(field_names), json_values, max_size=2))

    prior = mutate_fields(example["prior"], list(example["prior"]))
    definition = {"family": family, "prior": prior, "known": example.get("known")}
    definition = mutate_fields(definition, ["known", "rationale"])
    batch_fields = [*FAMILIES[family].batch_type.__struct_fields__, "key", "observed_at", "belief"]
    batch = mutate_fields({"belief": str(data.draw(st.uuids())), **example["batch"]}, batch_fields)
    response = api.send_request("POST", "/v1/observations", {"create": definition, "batches": [batch]})
    assert response.status_code in (201, 400, 422), response.text
    if response.status_code == 201:
        api.get_belief(batch["belief"])
        assert api.verify_belief(batch["belief"])["ok"]
