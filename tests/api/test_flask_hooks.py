"""Test that `create_app()` is an ordinary Flask application, whose hooks run on every route."""

import logging
import re
from contextlib import closing

import flask
import pytest

from beliefdb import web
from beliefdb.api.routes import ROUTES
from beliefdb.app import create_app
from beliefdb.auth import tokens
from tests.support.client import ApiClient


@pytest.fixture
def client(tmp_path, monkeypatch):
    """Return a client with an admin token. The application has served no request, so it accepts hooks."""
    monkeypatch.setattr(tokens, "TOKEN_CACHE_SECONDS", 0)
    app = create_app(str(tmp_path / "beliefs.db"))
    with closing(app.ledger):
        yield ApiClient(app, app.ledger.tokens.create_token("admin", "admin"))


def test_hooks_run_once_for_every_route_and_page(client):
    calls = []
    client.app.before_request(lambda: calls.append("before"))
    client.app.teardown_request(lambda error: calls.append("teardown"))

    @client.app.after_request
    def add_header(response):
        calls.append("after")
        response.headers["X-Rule"] = flask.request.url_rule.rule
        return response

    client.create_belief()
    pages = [page for blueprint in web.BLUEPRINTS for page in blueprint.pages]
    for route in [*ROUTES, *pages]:
        calls.clear()
        path = route.path.replace("<name>", "b").replace("<int:version>", "0").replace("<file>", "pages.css")
        path = re.sub(r"<any\((\w+)[^>]*>", r"\1", path)
        with client.send_request(route.method, path, {}) as response:
            assert response.headers["X-Rule"] == route.path
        assert calls == ["before", "after", "teardown"], path


def test_before_request_hook_can_reject_write(client):
    @client.app.before_request
    def limit_observations():
        if flask.request.endpoint == "beliefs.observe_batch":
            flask.abort(429, "slow down", retry_after=5)

    client.create_belief()
    response = client.send_request("POST", "/v1/beliefs/b/observations", {"values": [1]})
    assert response.status_code == 429
    assert response.json["detail"] == "slow down"
    assert response.headers["Retry-After"] == "5"
    assert client.get_belief()["version"] == 0


def test_hooks_can_read_request_and_response_bodies(client):
    bodies = []
    client.app.before_request(lambda: bodies.append(flask.request.get_json()))
    client.app.after_request(lambda response: bodies.append(response.get_json()) or response)

    client.create_belief()
    belief = client.observe_batch(successes=1, trials=2)
    assert belief["totals"] == {"successes": 1, "trials": 2}
    assert bodies[-2:] == [{"successes": 1, "trials": 2}, belief]


def test_unexpected_error_is_signalled_and_logged_without_path(client, monkeypatch, caplog):
    client.create_belief("confidential")
    monkeypatch.setattr(client.app.ledger.reader, "get_row", lambda name: 1 / 0)
    exceptions = []

    def record_exception(app, exception):
        exceptions.append(exception)

    with flask.got_request_exception.connected_to(record_exception), caplog.at_level(logging.ERROR):
        problem = client.get_belief("confidential", 500)
    assert problem["code"] == "internal"
    assert [type(exception) for exception in exceptions] == [ZeroDivisionError]
    assert caplog.messages == ["a request failed"]


def test_page_links_follow_script_root(client):
    client.create_belief()
    page = client.send_request("GET", "/beliefs/b", base_url="http://localhost/ledger").text
    assert 'href="/ledger/beliefs/b/verify"' in page
    assert 'src="/ledger/v1/beliefs/b/plot.svg?' in page
    assert 'href="/ledger/static/pages.css"' in page
