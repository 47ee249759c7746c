"""Test `beliefdb serve` as a process: startup, shutdown, ports and HTTP framing."""

import json
import signal
import socket
import sys

import pytest

from beliefdb import limits
from beliefdb.server.runner import _reserve_port
from tests.support.postgres import find_free_port
from tests.support.server import (
    BELIEFDB_COMMAND,
    TIMEOUT_SECONDS,
    Server,
    has_exited,
    request_json,
    run_command,
    wait_until,
)

CREATE_BODY = {"name": "b", "family": "beta_binomial", "prior": "flat"}
OBSERVATIONS_PATH = "/v1/beliefs/b/observations"


@pytest.fixture(scope="module")
def module_server(tmp_path_factory):
    """Yield a server with belief "b", and check at teardown that no rejected write was applied to it."""
    with Server("--workers=1", cwd=tmp_path_factory.mktemp("served")) as server:
        server.request_json("POST", "/v1/beliefs", CREATE_BODY)
        yield server
        _, belief = server.request_json("GET", "/v1/beliefs/b")
        assert belief["version"] == 0


def open_socket(server):
    return socket.create_connection((server.host, server.port), timeout=TIMEOUT_SECONDS)


def build_request_head(*extra_headers):
    request_line = f"POST {OBSERVATIONS_PATH} HTTP/1.1"
    lines = [request_line, "Host: localhost", "Content-Type: application/json", *extra_headers]
    return ("\r\n".join(lines) + "\r\n\r\n").encode()


def send_raw_request(server, header, body):
    """Send `body` verbatim, half-close the connection, and return the decoded response body."""
    with open_socket(server) as connection:
        connection.sendall(build_request_head(header) + body)
        connection.shutdown(socket.SHUT_WR)
        with connection.makefile("rb") as response:
            _, _, response_body = response.read().partition(b"\r\n\r\n")
    return json.loads(response_body)


def test_server_prints_address_and_persists_data_across_restart(tmp_path):
    with Server(cwd=tmp_path) as server:
        assert f"sqlite:///{tmp_path}/beliefs.db at http://127.0.0.1:" in server.startup_message
        server.request_json("POST", "/v1/beliefs", CREATE_BODY)
        _, belief = server.request_json("POST", OBSERVATIONS_PATH, {"values": [1]})
    with Server(BELIEFDB_DATABASE=str(tmp_path / "beliefs.db"), BELIEFDB_WORKERS="1") as restarted_server:
        assert restarted_server.request_json("GET", "/v1/beliefs/b") == (200, belief)


def test_truncated_body_is_rejected(module_server):
    problem = send_raw_request(module_server, "Content-Length: 99", b'{"values": [1]}')
    assert "is truncated" in problem["detail"]
    problem = send_raw_request(module_server, "Transfer-Encoding: chunked", b'd\r\n{"values": [1\r\n')
    assert "is truncated" in problem["detail"]


@pytest.mark.parametrize("chunked", [False, True])
def test_client_receives_413_after_sending_oversized_body(module_server, chunked):
    chunks = [b'{"values": [1]}', b" " * (limits.MAX_BODY_BYTES + 20_000_000)]
    body = iter(chunks) if chunked else b"".join(chunks)
    status, problem = module_server.request_json("POST", OBSERVATIONS_PATH, body)
    assert status == 413
    assert problem["code"] == "too_large"
    assert "128 MiB" in problem["detail"]


def test_oversized_content_length_is_rejected_before_body_is_sent(module_server):
    status, _ = module_server.request_json("POST", OBSERVATIONS_PATH, b"{", {"Content-Length": "200000000"})
    assert status == 413


def test_undecodable_idempotency_key_is_rejected(module_server):
    headers = {"Idempotency-Key": "märz"}
    status, _ = module_server.request_json("POST", OBSERVATIONS_PATH, {"values": [1]}, headers)
    assert status == 422


def test_non_ascii_belief_name_round_trips_over_http(module_server):
    chunked_body = iter([json.dumps(CREATE_BODY | {"name": "é 語"}).encode()])
    assert module_server.request_json("POST", "/v1/beliefs", chunked_body)[0] == 201
    for suffix in ("", "/verify"):
        assert module_server.request_json("GET", f"/v1/beliefs/%C3%A9%20%E8%AA%9E{suffix}")[0] == 200


def test_port_0_skips_port_reserved_by_another_server(monkeypatch):
    create_server = socket.create_server
    with _reserve_port("127.0.0.1", 0) as first_reservation:
        addresses = iter([first_reservation.getsockname(), ("127.0.0.1", 0)])
        monkeypatch.setattr(socket, "create_server", lambda _, family: create_server(next(addresses)))
        with _reserve_port("127.0.0.1", 0) as second_reservation:
            assert second_reservation.getsockname() != first_reservation.getsockname()


def test_startup_fails_when_port_is_in_use(module_server, tmp_path):
    result = run_command(*BELIEFDB_COMMAND, "serve", f"--port={module_server.port}", cwd=tmp_path)
    assert result.returncode == 1
    assert f"port {module_server.port}: Address already in use" in result.stderr


@pytest.mark.parametrize(
    ("option", "expected_message"),
    [
        ("--host=example.org", "expected an address"),
        ("--database=mysql://localhost/x", 'unsupported scheme "mysql"'),
        ("--database=sqlite://", "not a plain file path"),
        ("--database=no/such/directory.db", "No such file or directory"),
        ("--database=notes.txt", "file is not a database"),
        ("--database=postgresql://me:hunter2@127.0.0.1:{port}/x?password=hunter2", "Connection refused"),
    ],
)
def test_invalid_option_prints_error_without_password(tmp_path, option, expected_message):
    (tmp_path / "notes.txt").write_text("This is no database. " * 10)
    option = option.format(port=find_free_port())
    result = run_command(*BELIEFDB_COMMAND, "serve", "--port=0", option, cwd=tmp_path)
    assert result.returncode == 1
    assert result.stderr.startswith("Error: ")
    assert expected_message in result.stderr
    assert "hunter2" not in result.stderr


def test_workers_exit_when_main_process_is_killed(tmp_path):
    with Server("--workers=2", cwd=tmp_path) as server:
        # The startup message shows only that the port is open, which can precede the second worker.
        wait_until(lambda: len(server.list_workers()) == 2)
        workers = server.list_workers()
        server.process.kill()
        wait_until(lambda: all(map(has_exited, workers)), timeout=20)


def test_sigint_completes_in_flight_requests(database, sql):
    with (
        Server(f"--database={database}", "--workers=1") as server,
        server.open_connection() as idle_connection,
    ):
        request_json(idle_connection, "POST", "/v1/beliefs", CREATE_BODY)
        with sql.engine.connect() as lock_connection, open_socket(server) as write_socket:
            # The lock keeps the write in flight until after the signal.
            lock_connection.exec_driver_sql("BEGIN")
            lock_connection.exec_driver_sql("UPDATE beliefs SET archived = archived")
            write_socket.sendall(build_request_head("Content-Length: 15", "Expect: 100-continue"))
            assert write_socket.recv(4096).startswith(b"HTTP/1.1 100")
            write_socket.sendall(b'{"values": [1]}')
            server.send_signal(signal.SIGINT)
            assert idle_connection.sock.recv(1) == b""
            lock_connection.exec_driver_sql("ROLLBACK")
            assert write_socket.recv(4096).startswith(b"HTTP/1.1 201")
        assert server.process.wait(timeout=20) == 0
    assert sql("SELECT version FROM beliefs") == [(1,)]


def test_cli_import_does_not_load_slow_dependencies():
    slow_modules = {"numpy", "scipy", "flask", "sqlalchemy"}
    script = f"import sys, beliefdb.cli; print({slow_modules} & set(sys.modules))"
    assert run_command(sys.executable, "-c", script).stdout == "set()\n"


def test_creating_token_enables_authentication_on_running_server(tmp_path):
    with Server("--workers=2", cwd=tmp_path) as server:
        assert "open to everyone on this machine" in server.process.stdout.readline()
        token = run_command(*BELIEFDB_COMMAND, "token", "create", "me", cwd=tmp_path).stdout.strip()
        headers = {"Authorization": f"Bearer {token}"}
        for _ in range(10):
            assert server.request_json("GET", "/v1/beliefs")[0] == 401
            assert server.request_json("GET", "/v1/beliefs", headers=headers)[0] == 200


def test_non_loopback_host_requires_token_from_startup(tmp_path):
    with Server("--workers=1", "--host=0.0.0.0", cwd=tmp_path) as server:
        assert "beliefdb token create" in server.process.stdout.readline()
        server.host = "127.0.0.1"
        assert server.request_json("GET", "/v1/beliefs")[0] == 401
        assert server.request_json("GET", "/readyz")[0] == 200


def test_only_one_of_two_concurrent_servers_binds_same_port(tmp_path):
    port = find_free_port()
    servers = [Server(f"--port={port}", f"--database={name}.db", cwd=tmp_path, quiet=True) for name in "ab"]
    try:
        is_serving = ["is serving" in server.process.stdout.readline() for server in servers]
        assert sorted(is_serving) == [False, True]
    finally:
        for server in servers:
            server.close()
