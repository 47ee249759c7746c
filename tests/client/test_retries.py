"""Test the client's retries against a real server behind a proxy that drops responses."""

import socket

import pytest

from beliefdb import Client, errors
from tests.support.proxy import run_unreliable_proxy

FLAT_DEFINITION = {"family": "beta_binomial", "prior": "flat"}


def test_write_is_applied_once_when_its_response_is_lost(shared_server, name):
    proxy_actions = []
    with run_unreliable_proxy(shared_server, proxy_actions) as (url, _), Client(url) as client:
        for send_write, expected_version in (
            (lambda: client.create(name, **FLAT_DEFINITION), 0),
            (lambda: client.observe(name, values=[1]), 1),
            (lambda: client.observe_many([{"belief": name, "values": [1]}] * 2)[-1], 3),
            (lambda: client.retract(name, 1), 4),
            (lambda: client.archive(name), 5),
        ):
            proxy_actions += ["lose", 503]
            assert send_write().version == expected_version
            assert client.get(name).version == expected_version
            assert proxy_actions == []


def test_exhausted_retries_raise_an_error_with_the_key(shared_server, name):
    with (
        run_unreliable_proxy(shared_server, ["lose"] * 3) as (url, request_addresses),
        Client(url, retries=2) as client,
    ):
        with Client(shared_server.url) as direct_client:
            direct_client.create(name, **FLAT_DEFINITION)
        with pytest.raises(errors.Unavailable) as exception_info:
            client.observe(name, values=[1])
        assert len(request_addresses) == 3
        belief = client.observe(name, values=[1], key=exception_info.value.key)
        assert belief.version == 1
        assert belief.replayed is True


def test_connection_is_reused_and_not_found_is_not_retried(shared_server):
    with run_unreliable_proxy(shared_server, []) as (url, request_addresses), Client(url) as client:
        for _ in range(3):
            with pytest.raises(errors.NotFound):
                client.get("absent")
        assert len(request_addresses) == 3
        assert len(set(request_addresses)) == 1


@pytest.mark.parametrize("status", [200, 404, 500])
def test_non_beliefdb_response_raises_internal(shared_server, status):
    with (
        run_unreliable_proxy(shared_server, [status]) as (url, _),
        Client(url) as client,
        pytest.raises(errors.Internal, match="not a beliefdb response"),
    ):
        client.get("b")


def test_unresponsive_server_times_out():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        client = Client(f"http://127.0.0.1:{listener.getsockname()[1]}", timeout=0.05, retries=1)
        with pytest.raises(errors.Unavailable, match="timed out"):
            client.get("b")


@pytest.mark.parametrize("url", ["localhost:8000", "beliefs.db", "http://h:99999", "http://me:secret@h"])
def test_invalid_url_is_rejected_without_revealing_its_password(url):
    with pytest.raises(errors.Invalid, match="url is invalid") as exception_info:
        Client(url)
    assert "secret" not in str(exception_info.value)


def test_automatic_retry_is_not_reported_as_replayed(shared_server, name):
    with (
        run_unreliable_proxy(shared_server, ["pass", "lose", "pass", "lose"]) as (url, _),
        Client(url) as client,
    ):
        client.create(name, **FLAT_DEFINITION)
        assert not client.observe(name, values=[1]).replayed
        assert not client.observe_many([{"belief": name, "values": [1]}])[0].replayed
