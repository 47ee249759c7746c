"""Tests of the host, origin and content type checks that protect a server without tokens."""

import pytest

from beliefdb.api.routes import ROUTES


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST:8000", "127.0.0.1:8000", "[::1]:8000", "[::1]"])
def test_loopback_hosts_are_accepted(api, host):
    response = api.send_request("GET", "/healthz", headers={"Host": host, "Origin": f"http://{host}"})
    assert response.status_code == 200


@pytest.mark.parametrize(
    "environ_overrides",
    [
        {"HTTP_HOST": "elsewhere.example"},
        {"HTTP_HOST": "localhost.elsewhere.example"},
        {"HTTP_HOST": "127.0.0.1.elsewhere.example:8000"},
        {"HTTP_ORIGIN": "https://elsewhere.example"},
        {"HTTP_ORIGIN": "http://localhost:3000"},
        {"HTTP_ORIGIN": "null"},
        {"HTTP_ORIGIN": ""},
        {"HTTP_X_FORWARDED_FOR": "192.0.2.1"},
        {"REMOTE_ADDR": "192.0.2.1"},
    ],
    ids=str,
)
def test_every_route_rejects_remote_and_cross_origin_requests(api, environ_overrides):
    api.create_belief()
    for route in ROUTES:
        path = route.path_template.format(name="b", version=0, id="0" * 16, format="svg")
        response = api.send_request(route.method, path, {"values": [1]}, environ_overrides=environ_overrides)
        assert response.status_code == 403, path
        assert response.json["code"] == "forbidden", path
    assert api.get_belief()["version"] == 0


@pytest.mark.parametrize("media_type", ["text/plain", "application/x-www-form-urlencoded", ""])
def test_non_json_content_types_are_rejected(api, media_type):
    api.create_belief()
    problem = api.post_json("/v1/beliefs/b/observations", {"values": [1]}, 415, content_type=media_type)
    assert problem["code"] == "unsupported_media_type"
    api.post_json(
        "/v1/beliefs/b/observations", {"values": [1]}, content_type="Application/JSON; charset=utf-8"
    )
    assert api.get_belief()["version"] == 1
