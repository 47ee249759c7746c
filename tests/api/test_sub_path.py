"""Test the URLs in responses when SCRIPT_NAME or X-Forwarded-Prefix mounts the application at a sub-path."""

from contextlib import closing

import pytest

from beliefdb.app import create_app
from tests.support.client import ApiClient


@pytest.fixture
def client(tmp_path):
    app = create_app(str(tmp_path / "beliefs.db"))
    with closing(app.ledger):
        yield ApiClient(app, app.ledger.tokens.create_token("operator", "admin"))


@pytest.mark.parametrize(
    ("options", "expected_prefix"),
    [
        ({"base_url": "http://localhost/a/%C3%A9%20b"}, "/a/%C3%A9%20b"),
        ({"headers": {"X-Forwarded-Prefix": "/a/v1.2/"}}, "/a/v1.2"),
        ({"base_url": "http://localhost/a", "headers": {"X-Forwarded-Prefix": "/other"}}, "/a"),
    ],
)
def test_urls_keep_the_prefix(client, options, expected_prefix):
    body = {"name": "é", "family": "beta_binomial", "prior": "flat"}
    response = client.send_request("POST", "/v1/beliefs", body, **options)
    assert response.location == f"{expected_prefix}/v1/beliefs/%C3%A9"
    assert client.send_request("GET", "/openapi.json", **options).json["servers"] == [
        {"url": expected_prefix}
    ]
    redirect = ApiClient(client.app).send_request("GET", "/", **options)
    assert redirect.location.startswith(f"{expected_prefix}/sign-in?")


@pytest.mark.parametrize("prefix", ["//example.org", "/\\example.org", "a", "/a/..", '/"a', "/a;b", "/a, /b"])
def test_prefix_that_is_not_a_plain_path_is_rejected(client, prefix):
    response = client.send_request("GET", "/", headers={"X-Forwarded-Prefix": prefix})
    assert response.status_code == 400
    assert response.json["detail"].startswith("X-Forwarded-Prefix is ")
