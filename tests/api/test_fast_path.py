"""Test that the fast path responds exactly as the Flask application does."""

import flask
import pytest
from werkzeug.test import Client

from beliefdb.api.direct_dispatch import FastPathMiddleware

BATCH = {"successes": 1, "trials": 2, "key": "k"}

pytestmark = pytest.mark.parametrize("database", ["sqlite"], indirect=True)


@pytest.mark.parametrize(
    ("method", "path", "options", "expected_status"),
    [
        ("GET", "/v1/beliefs/caf%C3%A9", {}, 200),
        ("GET", "/v1/beliefs/caf%C3%A9?version=0&include=hdi", {}, 200),
        ("GET", "/v1/beliefs/caf%C3%A9?level=2", {}, 422),
        ("GET", "/v1/beliefs/caf%C3%A9", {"headers": {"Origin": "http://elsewhere.example"}}, 403),
        ("GET", "/v1/beliefs/caf%E9", {}, 404),
        ("POST", "/v1/beliefs/caf%C3%A9/observations", {"json": BATCH}, 200),
        ("POST", "/v1/beliefs/caf%C3%A9/observations", {"json": BATCH | {"trials": 3}}, 422),
        ("POST", "/v1/beliefs/caf%C3%A9/observations", {"data": "1"}, 415),
        ("POST", "/v1/beliefs/other/observations", {"json": BATCH}, 404),
    ],
)
def test_fast_path_matches_flask_without_its_context(api, method, path, options, expected_status):
    api.create_belief("café")
    api.observe_batch("café", **BATCH)
    expected = Client(api.app).open(path, method=method, **options)

    flask_requests = []
    with flask.request_started.connected_to(lambda app: flask_requests.append(app)):
        response = Client(FastPathMiddleware(api.app)).open(path, method=method, **options)
    assert flask_requests == []
    assert response.status_code == expected.status_code == expected_status
    assert dict(response.headers) == dict(expected.headers)
    assert response.data == expected.data


def test_other_routes_pass_through_to_flask(api):
    api.create_belief()
    client = Client(FastPathMiddleware(api.app))
    assert client.get("/v1/beliefs/b/history").json == api.get_json("/v1/beliefs/b/history")
    assert client.post("/v1/beliefs/b").status_code == 405


def test_unexpected_error_becomes_internal_problem(api, monkeypatch, caplog):
    monkeypatch.setattr(api.app.ledger.reader, "get_row", lambda name: 1 / 0)
    response = Client(FastPathMiddleware(api.app)).get("/v1/beliefs/b")
    assert response.status_code == 500
    assert response.json["code"] == "internal"
    assert caplog.messages == ["a request failed"]
