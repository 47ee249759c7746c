"""Test token authentication, permissions and name prefixes."""

import json
from contextlib import closing

import pytest

from beliefdb.api.routes import ROUTES
from beliefdb.app import create_app
from beliefdb.auth import tokens
from tests.support.client import ApiClient

# These duplicate the route table on purpose, so that adding a route requires a decision on its permission.
PUBLIC_OPERATIONS = {"get_health", "get_readiness"}
OPERATIONS_BY_PERMISSION = {
    "read": {
        "list_beliefs",
        "get_belief",
        "list_entries",
        "get_entry",
        "verify_belief",
        "export_belief",
        "list_receipts",
        "list_families",
        "get_metrics",
        "get_probability",
        "get_trend",
        "get_quantiles",
        "get_prediction",
        "get_samples",
        "get_density",
        "evaluate_scenarios",
        "find_change_points",
        "get_penalized_estimates",
        "compare_beliefs",
        "choose_beliefs",
        "rank_beliefs",
        "list_checks",
        "aggregate_totals",
        "elicit_prior",
        "fit_prior",
        "list_batches",
        "list_imports",
        "get_import",
        "preview_prior",
        "plot_belief",
        "plot_comparison",
        "plot_ranking",
        "plot_prior",
        "get_predictive_success",
        "evaluate_design",
        "plot_design",
    },
    "write": {
        "create_belief",
        "observe_batch",
        "observe_batches",
        "retract_batch",
        "revise_prior",
        "undo_import",
        "update_metadata",
        "update_selection",
    },
    "admin": {"redact_entry", "archive_belief", "unarchive_belief"},
}
# The operations that succeed without access to any belief outside the token's prefix.
UNSCOPED_OPERATIONS = {
    "list_beliefs",
    "list_checks",
    "list_receipts",
    "list_imports",
    "list_families",
    "elicit_prior",
    "evaluate_design",
    "plot_design",
    "get_metrics",
    "preview_prior",
    "plot_prior",
}

DESIGN = {"family": "beta_binomial", "prior": "flat", "looks": [10], "success": {"above": 0.2}}
# For the prefix "team:", the belief "team:1" is in scope and the belief "unrelated" is not.
QUERY_STRINGS = {
    "plot_design": f"?design={json.dumps(DESIGN)}",
    "update_selection": "?prefix=unrelated",
    "plot_comparison": "?beliefs=team:1/unrelated",
    "plot_ranking": "?beliefs=team:1/unrelated",
    "plot_prior": '?family=beta_binomial&prior="flat"',
}
REQUEST_BODIES = {
    "evaluate_design": DESIGN,
    "preview_prior": {"family": "beta_binomial", "prior": "flat"},
    "compare_beliefs": {"beliefs": ["team:1", "unrelated"]},
    "choose_beliefs": {"beliefs": ["team:1", "unrelated"]},
    "rank_beliefs": {"beliefs": ["team:1", "unrelated"]},
    "aggregate_totals": {"beliefs": ["team:1", "unrelated"]},
    "fit_prior": {"beliefs": ["team:1", "unrelated"]},
    "elicit_prior": {"family": "beta_binomial", "mean": 0.5, "sd": 0.1},
    "create_belief": {"name": "unrelated", "family": "beta_binomial", "prior": "flat"},
    "observe_batches": {
        "batches": [{"belief": "team:1", "values": []}, {"belief": "unrelated", "values": []}]
    },
}


@pytest.fixture
def token_client_factory(api, cli, monkeypatch):
    """Return a function that runs `token create` with its arguments, and returns a client with the token."""
    monkeypatch.setattr(tokens, "TOKEN_CACHE_SECONDS", 0)
    return lambda *arguments: ApiClient(api.app, cli("token", "create", *arguments).strip())


def request_every_route(client):
    """Send each route a request about the belief "unrelated", and return the responses by operation ID."""
    responses = {}
    for route in ROUTES:
        operation_id = route.operation_id
        path = route.path_template.format(name="unrelated", version=0, id="0" * 16, format="svg")
        url = path + QUERY_STRINGS.get(operation_id, "")
        responses[operation_id] = client.send_request(route.method, url, REQUEST_BODIES.get(operation_id, {}))
    return responses


def get_operations_with_status(responses, status):
    return {operation_id for operation_id, response in responses.items() if response.status_code == status}


def test_every_route_requires_its_permission(token_client_factory, api):
    allowed_operations = set(PUBLIC_OPERATIONS)
    for permission, operations in OPERATIONS_BY_PERMISSION.items():
        allowed_operations |= operations
        client = token_client_factory(permission, "--rights", permission)
        responses = request_every_route(client)
        assert get_operations_with_status(responses, 403) == set(responses) - allowed_operations
        assert get_operations_with_status(responses, 401) == set()
    assert allowed_operations == set(responses)

    for unauthenticated_client in (api, ApiClient(api.app, "bdb_wrong")):
        responses = request_every_route(unauthenticated_client)
        assert get_operations_with_status(responses, 401) == allowed_operations - PUBLIC_OPERATIONS
        assert responses["get_belief"].headers["WWW-Authenticate"].startswith("Bearer")


def test_every_route_enforces_token_prefix(token_client_factory, sql):
    admin_client = token_client_factory("all", "--rights", "admin")
    scoped_client = token_client_factory("scoped", "--rights", "admin", "--prefix", "team:")
    errors_without_beliefs = {
        operation_id: response.text
        for operation_id, response in request_every_route(scoped_client).items()
        # An import outside the prefix is not found, because its id does not name a belief.
        if response.status_code in (403, 404)
    }
    for name in ("team", "team:1", "unrelated"):
        admin_client.create_belief(name)
    initial_tables = sql.dump_tables()

    responses = request_every_route(scoped_client)
    assert get_operations_with_status(responses, 200) == PUBLIC_OPERATIONS | UNSCOPED_OPERATIONS
    errors_with_beliefs = {
        operation_id: response.text
        for operation_id, response in responses.items()
        if response.status_code != 200
    }
    # The errors must not reveal whether a belief exists.
    assert errors_with_beliefs == errors_without_beliefs
    assert sql.dump_tables() == initial_tables

    for collection in ("beliefs", "receipts"):
        for query in ({}, {"prefix": "t"}, {"after": "a"}, {"as_of": "2100-01"}):
            items = scoped_client.get_json(f"/v1/{collection}", **query)[collection]
            assert [item["name"] for item in items] == ["team:1"]
        scoped_client.get_json(f"/v1/{collection}", 403, prefix="u")
    assert scoped_client.post_json("/v1/choices", {"prefix": "", "n": 20}, 200)["choices"] == ["team:1"] * 20


def test_token_name_is_recorded_as_actor(token_client_factory):
    write_client = token_client_factory("lab feed", "--rights", "write")
    admin_client = token_client_factory("privacy", "--rights", "admin")
    definition = {"family": "beta_binomial", "prior": "flat"}
    write_client.observe_bulk([{"belief": "b", "values": [1]}], create=definition)
    write_client.retract_batch(1)
    admin_client.redact_entry(1)
    assert [entry["actor"] for entry in admin_client.get_history()] == ["lab feed"] * 3 + ["privacy"]
    assert admin_client.verify_belief()["ok"]


def test_token_changes_apply_on_return_and_authentication_stays_required(api, cli, sql, monkeypatch):
    monkeypatch.setattr(tokens, "TOKEN_CACHE_SECONDS", 0.2)
    api.create_belief()
    secret = cli("token", "create", "feed").strip()
    token_client = ApiClient(api.app, secret)
    api.get_belief(status=401)
    token_client.get_belief()
    assert "already" in cli("token", "create", "feed", status=1)

    cli("token", "revoke", "feed")
    api.get_belief(status=401)
    token_client.get_belief(status=401)
    assert "no active token" in cli("token", "revoke", "feed", status=1)

    cli("token", "create", "feed", "--rights", "write")
    list_output = cli("token", "list")
    assert [len(line.split()) for line in list_output.splitlines()] == [5, 4, 3]
    random_part = secret.removeprefix("bdb_")
    assert random_part not in list_output
    assert random_part not in repr(sql("SELECT * FROM tokens"))


def test_token_request_accepts_any_host_but_rejects_cross_origin(token_client_factory):
    client = token_client_factory("feed")
    same_origin_headers = {
        "Host": "beliefs.example",
        "Origin": "https://beliefs.example",
        "X-Forwarded-For": "192.0.2.1",
    }
    cross_origin_headers = same_origin_headers | {"Origin": "https://x.example"}
    assert client.send_request("GET", "/v1/beliefs", headers=same_origin_headers).status_code == 200
    assert client.send_request("GET", "/v1/beliefs", headers=cross_origin_headers).status_code == 403


def test_create_app_requires_token_and_explains_how_to_create_one(database, caplog):
    app = create_app(database)
    with closing(app.ledger):
        assert "beliefdb token create" in ApiClient(app).get_json("/v1/beliefs", 401)["detail"]
    assert "beliefdb token create" in caplog.text
