"""Test the connection pooling and the retry policy of `HttpTransport` against a scripted HTTP server."""

import socket
import ssl
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from beliefdb import Client, errors
from beliefdb.client import connection_pool
from beliefdb.client.http_transport import HttpTransport
from tests.support.server import run_command

CLOSE_WITHOUT_RESPONSE = b""


class ScriptedHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.server.client_ports.append(self.client_address[1])
        self.server.before_response()
        response = self.server.responses.pop(0) if self.server.responses else build_response(200)
        self.wfile.write(response)
        self.close_connection = not response.endswith(b"body")

    do_POST = do_GET

    def log_message(self, *_):
        pass


class ScriptedServer(ThreadingHTTPServer):
    """Send the raw `responses` in order, and then 200s. Close the connection unless one ends with "body"."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), ScriptedHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.responses = []
        self.client_ports = []
        self.before_response = lambda: None


@pytest.fixture
def server():
    with ScriptedServer() as scripted_server:
        threading.Thread(target=scripted_server.serve_forever, args=[0.01], daemon=True).start()
        yield scripted_server
        scripted_server.shutdown()


@pytest.fixture
def delays(monkeypatch):
    """Record the delays between attempts instead of sleeping."""
    recorded_delays = []
    monkeypatch.setattr(connection_pool, "time", SimpleNamespace(sleep=recorded_delays.append))
    return recorded_delays


def build_response(status, *header_lines, body="body"):
    lines = [f"HTTP/1.1 {status} Status", f"Content-Length: {len(body)}", *header_lines, "", body]
    return "\r\n".join(lines).encode()


def open_transport(url, retries):
    return closing(HttpTransport(url, None, timeout=30, retries=retries))


def get_status(transport):
    return transport.send_request("GET", "/", None, {}, stream=False).status


def test_backoff_doubles_from_100_ms_up_to_5_seconds(server, delays):
    server.responses += [CLOSE_WITHOUT_RESPONSE]
    server.responses += [build_response(status) for status in (502, 503, 504, 503, 503, 503, 504)]
    with open_transport(server.url, retries=7) as transport:
        assert get_status(transport) == 504
    for delay, minimum in zip(delays, (0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 5), strict=True):
        assert minimum <= delay <= min(1.5 * minimum, 5)


@pytest.mark.parametrize("status", [429, 503])
@pytest.mark.parametrize(
    ("retry_after", "minimum", "maximum"), [("2", 2, 3), ("60", 60, 60), ("0", 0.1, 0.16), ("x", 0.1, 0.16)]
)
def test_retry_after_extends_the_delay(server, delays, status, retry_after, minimum, maximum):
    server.responses.append(build_response(status, f"Retry-After: {retry_after}"))
    with open_transport(server.url, retries=1) as transport:
        assert get_status(transport) == 200
    (delay,) = delays
    assert minimum <= delay <= maximum


def test_retry_after_can_be_a_date(server, delays, monkeypatch):
    monkeypatch.setattr("urllib3.util.retry.time", SimpleNamespace(time=lambda: 0))
    server.responses.append(build_response(429, "Retry-After: Thu, 01 Jan 1970 00:00:30 GMT"))
    with open_transport(server.url, retries=1) as transport:
        assert get_status(transport) == 200
    assert delays == [30]


def test_retry_after_over_a_minute_is_reported_without_waiting(server, delays):
    server.responses.append(build_response(429, "Retry-After: 3600"))
    with Client(server.url) as client, pytest.raises(errors.Unavailable, match=r"429 .*Retry-After is 3600"):
        client.get("b")
    assert delays == []
    assert len(server.client_ports) == 1


@pytest.mark.parametrize(
    ("status", "error_class", "message"),
    [
        (308, errors.Unavailable, "308 Permanent Redirect.*redirects to /other"),
        (400, errors.Malformed, "400 Bad Request"),
        (401, errors.Unauthorized, "401 Unauthorized"),
        (403, errors.Forbidden, "403 Forbidden"),
        (404, errors.Internal, "404 Not Found"),
        (413, errors.TooLarge, "413 Content Too Large"),
        (414, errors.TooLarge, "414 URI Too Long"),
        (429, errors.Unavailable, "429 Too Many Requests"),
        (599, errors.Internal, "status 599, "),
    ],
)
def test_proxy_error_has_a_matching_class_and_names_its_status(server, status, error_class, message):
    server.responses.append(build_response(status, "Location: /other"))
    with Client(server.url, retries=0) as client, pytest.raises(error_class, match=message):
        client.get("b")


@pytest.mark.parametrize("status", [302, 307, 308, 413, 414, 500])
def test_other_statuses_are_neither_retried_nor_followed(server, status):
    server.responses.append(build_response(status, "Retry-After: 1", "Location: /other"))
    with open_transport(server.url, retries=3) as transport:
        assert get_status(transport) == status
    assert len(server.client_ports) == 1


@pytest.mark.parametrize(
    "responses",
    [[build_response(200, body="closed while idle")], [build_response(200), CLOSE_WITHOUT_RESPONSE]],
    ids=["closed before reuse", "closed during reuse"],
)
def test_stale_connection_does_not_consume_a_retry(server, delays, responses):
    server.responses += responses
    with open_transport(server.url, retries=0) as transport:
        assert get_status(transport) == 200
        assert get_status(transport) == 200
    assert delays == []


def test_certificate_error_is_not_retried(monkeypatch, delays):
    def reject_certificate(*_args, **_kwargs):
        raise ssl.SSLCertVerificationError(1, "certificate verify failed")

    monkeypatch.setattr(ssl.SSLContext, "wrap_socket", reject_certificate)
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        open_transport(f"https://127.0.0.1:{listener.getsockname()[1]}", retries=3) as transport,
        pytest.raises(errors.Unavailable, match=r"\(certificate verify failed\)"),
    ):
        get_status(transport)
    assert delays == []


def test_response_is_read_when_the_server_closes_before_the_body_is_sent(server):
    server.responses.append(build_response(413, body="too large"))
    with open_transport(server.url, retries=0) as transport:
        status, _, chunks = transport.send_request("POST", "/", bytes(50_000_000), {}, stream=False)
    assert status == 413
    assert b"".join(chunks) == b"too large"


@pytest.mark.parametrize(
    "response",
    [build_response(200)[:-1], b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n3\r\nabc\r\n"],
    ids=["content length", "chunked"],
)
def test_truncated_stream_raises_unavailable(server, response):
    server.responses.append(response)
    with open_transport(server.url, retries=0) as transport:
        chunks = transport.send_request("GET", "/", None, {}, stream=True).chunks
        with pytest.raises(errors.Unavailable):
            list(chunks)


def test_concurrent_threads_reuse_connections_without_warnings(server, caplog):
    thread_count = 40
    server.before_response = threading.Barrier(thread_count, timeout=30).wait
    with open_transport(server.url, retries=0) as transport, ThreadPoolExecutor(thread_count) as executor:
        for _ in range(2):
            assert set(executor.map(get_status, [transport] * thread_count)) == {200}
    assert len(set(server.client_ports)) == thread_count
    assert caplog.records == []


def test_close_does_not_abort_a_request_that_is_being_retried(server, delays):
    server.responses.append(build_response(503))
    with open_transport(server.url, retries=1) as transport:
        server.before_response = transport.close
        assert get_status(transport) == 200


def test_forked_child_opens_a_new_connection(server):
    script = f"""
import os
from beliefdb.client.http_transport import HttpTransport
transport = HttpTransport({server.url!r}, None, 30, 0)
transport.send_request("GET", "/", None, {{}}, False)
if os.fork():
    os.wait()
transport.send_request("GET", "/", None, {{}}, False)
"""
    assert run_command(sys.executable, "-c", script).stderr == ""
    parent_port, child_port, parent_port_after_fork = server.client_ports
    assert child_port != parent_port
    assert parent_port_after_fork == parent_port


def test_proxy_variables_are_ignored(server, monkeypatch):
    # A socket that is bound but not listening refuses connections.
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        for variable in ("http_proxy", "HTTP_PROXY", "all_proxy"):
            monkeypatch.setenv(variable, f"http://127.0.0.1:{bound_socket.getsockname()[1]}")
        monkeypatch.setenv("no_proxy", "")
        with open_transport(server.url, retries=0) as transport:
            assert get_status(transport) == 200
