"""Test that a session survives the headers that proxies and other applications on the host add."""

import pytest

from beliefdb.api.authentication import SESSION_COOKIE
from tests.support.client import open_api


@pytest.fixture
def session(tmp_path):
    """Yield a Flask test client, and the cookie of a valid session as it appears in a Cookie header."""
    with open_api(str(tmp_path / "beliefs.db")) as api:
        ledger = api.app.ledger
        secret = ledger.sessions.create_session(ledger.tokens.create_token("reader", "read", ""))
        yield api.app.test_client(use_cookies=False), f"{SESSION_COOKIE}={secret}"


@pytest.mark.parametrize(
    ("authorization", "expected_status"),
    [("Basic dXNlcjpwYXNz", 200), ("Negotiate abc", 200), ("Bearer unknown", 303)],
)
def test_only_a_bearer_token_takes_precedence_over_the_session(session, authorization, expected_status):
    client, cookie = session
    response = client.get("/", headers={"Cookie": cookie, "Authorization": authorization})
    assert response.status_code == expected_status


def test_session_does_not_authorize_an_api_write_beside_basic_credentials(session):
    client, cookie = session
    headers = {"Cookie": cookie, "Authorization": "Basic dXNlcjpwYXNz"}
    assert client.post("/v1/beliefs", json={}, headers=headers).status_code == 401


@pytest.mark.parametrize(
    "template",
    ["city=Z\xc3\xbcrich; {}", "city=Z\xfcrich; {}", 'a="x; {}; b="', f"old_{SESSION_COOKIE}=x; {{}}"],
    ids=["UTF-8", "Latin-1", "unbalanced quotes", "similar name"],
)
def test_session_is_found_among_other_cookies(session, template):
    client, cookie = session
    assert client.get("/", environ_overrides={"HTTP_COOKIE": template.format(cookie)}).status_code == 200


def test_sign_in_page_explains_a_cookie_header_that_granian_drops(shared_server):
    with shared_server.open_connection() as connection:
        connection.request("GET", "/sign-in", headers={"Cookie": "city=Zürich".encode()})
        assert "another cookie for this host has a non-ASCII" in connection.getresponse().read().decode()
