"""Test the process pool: deadlines, cancellation, replacement of processes, and readiness."""

import http.client
import json
import os
import signal
import socket
import sqlite3
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

import psutil
import pytest
from werkzeug.test import create_environ

from beliefdb.api import environ_keys
from beliefdb.api.authentication import AuthMode
from beliefdb.errors import Unavailable
from beliefdb.server.process_pool import ProcessPool
from beliefdb.store.migration import upgrade_database
from tests.support.server import BELIEFDB_COMMAND, TIMEOUT_SECONDS, Server, has_exited, wait_until

OBSERVATIONS_PATH = "/v1/beliefs/b/observations"
LARGE_BATCH = {"values": [1] * 100_000}
# Each entry needs a solve, so this takes several seconds.
SLOW_PATH = "/v1/beliefs/wide/history"
FEATURE_COUNT = 200


def create_belief(server):
    server.request_json("POST", "/v1/beliefs", {"name": "b", "family": "beta_binomial", "prior": "flat"})


def list_pool_processes(server):
    return [process for process in server.list_workers()[0].children() if not has_exited(process)]


def count_cpu_seconds(process):
    return sum(process.cpu_times()[:2])


def get_warm_process(server):
    """Start the first pool process if necessary, and return it."""
    server.request_json("POST", OBSERVATIONS_PATH, LARGE_BATCH)
    (process,) = list_pool_processes(server)
    return process


def wait_for_busy_process(server, send_request):
    """Call `send_request`, and return its result and the pool process once that is computing."""
    process = get_warm_process(server)
    idle_seconds = count_cpu_seconds(process)
    result = send_request()
    wait_until(lambda: count_cpu_seconds(process) > idle_seconds + 0.3)
    return result, process


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Yield a server with belief "b", and a regression "wide" that has 41 batches."""
    with Server("--workers=1", cwd=tmp_path_factory.mktemp("pool"), quiet=True) as running_server:
        create_belief(running_server)
        known = {"features": [f"x{index}" for index in range(FEATURE_COUNT)]}
        prior = {"mean": [0] * FEATURE_COUNT, "precision": 1, "shape": 1, "scale": 1}
        row = [1 / (1 + index) for index in range(FEATURE_COUNT)]
        body = {
            "create": {"family": "linear_regression", "prior": prior, "known": known},
            "batches": [{"belief": "wide", "x": [row], "y": [index]} for index in range(41)],
        }
        assert running_server.request_json("POST", "/v1/observations", body)[0] == 201
        yield running_server


@pytest.mark.skipif(not psutil.LINUX, reason="a disconnection is detected only on Linux")
@pytest.mark.parametrize("path", [f"{SLOW_PATH}?include=surprise", "/beliefs/wide"])
def test_read_is_cancelled_when_its_client_disconnects(server, path):
    with server.open_connection() as other_connection, server.open_connection() as connection:
        _, process = wait_for_busy_process(server, partial(connection.request, "GET", path))
        connection.close()
        # Another connection from the same address does not keep the request alive.
        other_connection.request("GET", "/readyz")
        assert other_connection.getresponse().status == 200
        wait_until(partial(has_exited, process))


def test_slow_read_on_reused_connection_completes_while_other_requests_are_served(server):
    with server.open_connection() as connection:
        connection.request("GET", "/healthz")
        connection.getresponse().read()
        wait_for_busy_process(server, partial(connection.request, "GET", f"{SLOW_PATH}?limit=15"))
        assert server.request_json("GET", "/v1/beliefs/b")[0] == 200
        assert server.request_json("POST", OBSERVATIONS_PATH, {"values": [1]})[0] == 201
        assert len(json.load(connection.getresponse())["entries"]) == 15


def test_process_stopped_during_read_is_replaced_and_readiness_reports_it(server):
    with ThreadPoolExecutor(1) as executor:
        future, process = wait_for_busy_process(
            server, partial(executor.submit, server.request_json, "GET", SLOW_PATH)
        )
        process.suspend()
        status, problem = future.result()
    assert status == 503
    assert "nothing was changed" in problem["detail"]
    assert has_exited(process)
    assert server.request_json("GET", "/readyz")[0] == 503
    assert server.request_json("POST", OBSERVATIONS_PATH, LARGE_BATCH)[0] == 201
    assert server.request_json("GET", "/readyz")[0] == 200


@pytest.mark.parametrize("signal_number", [signal.SIGSTOP, signal.SIGKILL])
def test_idle_process_that_is_stopped_or_killed_is_replaced_without_an_error(server, signal_number):
    _, belief = server.request_json("POST", OBSERVATIONS_PATH, LARGE_BATCH)
    (process,) = list_pool_processes(server)
    process.send_signal(signal_number)
    wait_until(lambda: has_exited(process) or process.status() == psutil.STATUS_STOPPED)
    _, updated_belief = server.request_json("POST", OBSERVATIONS_PATH, LARGE_BATCH)
    assert updated_belief["version"] == belief["version"] + 1
    assert has_exited(process)


def test_unread_body_of_pooled_read_is_discarded(server):
    assert server.request_json("GET", "/v1/beliefs/b/samples?n=200000", b" " * 10**4)[0] == 200
    assert server.request_json("POST", OBSERVATIONS_PATH, LARGE_BATCH)[0] == 201


def test_large_truncated_body_is_rejected(server):
    head = f"POST {OBSERVATIONS_PATH} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    body = json.dumps(LARGE_BATCH)
    _, belief = server.request_json("GET", "/v1/beliefs/b")
    with socket.create_connection((server.host, server.port), timeout=TIMEOUT_SECONDS) as connection:
        connection.sendall(f"{head}Content-Length: {len(body) + 1}\r\n\r\n{body}".encode())
        connection.shutdown(socket.SHUT_WR)
        response = http.client.HTTPResponse(connection)
        response.begin()
        assert "truncated" in json.load(response)["detail"]
    assert server.request_json("GET", "/v1/beliefs/b") == (200, belief)


def test_write_that_exceeds_its_timeout_is_killed_and_reports_an_unknown_outcome(tmp_path, monkeypatch):
    if sys.platform == "linux":
        monkeypatch.setenv("_BELIEFDB_CPUS", " ".join(map(str, os.sched_getaffinity(0))))
    database = str(tmp_path / "beliefs.db")
    upgrade_database(database)
    body = json.dumps({"name": "b", "family": "beta_binomial", "prior": "flat"}).encode()
    environ = create_environ("/v1/beliefs", method="POST", data=body, content_type="application/json")
    environ[environ_keys.BODY_PREFIX] = body
    environ[environ_keys.STARTED_AT] = time.perf_counter()
    children_before = set(psutil.Process().children())
    pool = ProcessPool(database, AuthMode.OPTIONAL_ON_LOOPBACK, lambda _: None)
    with closing(sqlite3.connect(database)) as lock_connection:
        lock_connection.execute("BEGIN IMMEDIATE")
        with pytest.raises(Unavailable, match=r"exceeded its timeout.*may or may not"):
            pool.run_request(environ, timeout_seconds=0.3, is_write=True)
    assert set(psutil.Process().children()) <= children_before


def test_server_under_nohup_survives_hangup_and_its_pool_starts_late_and_exits_with_it(tmp_path):
    with Server("--workers=1", command=("nohup", *BELIEFDB_COMMAND), cwd=tmp_path, quiet=True) as server:
        create_belief(server)
        status, problem = server.request_json("POST", OBSERVATIONS_PATH, b"[" * 30_000_000)
        assert status == 400
        assert "nested too deeply" in problem["detail"]
        assert list_pool_processes(server) == []

        server.request_json("POST", OBSERVATIONS_PATH, LARGE_BATCH)
        descendants = psutil.Process(server.process.pid).children(recursive=True)
        server.send_signal(signal.SIGHUP)
        assert server.request_json("POST", OBSERVATIONS_PATH, LARGE_BATCH)[1]["version"] == 2
        assert psutil.Process(server.process.pid).children(recursive=True) == descendants

        server.process.kill()
        wait_until(lambda: all(map(has_exited, descendants)), timeout=20)


def test_every_figure_of_a_page_loads_just_after_a_start(tmp_path):
    def get_status(kind):
        with server.open_connection() as connection:
            connection.request("GET", f"/v1/beliefs/b/plot.svg?kind={kind}")
            return connection.getresponse().status

    kinds = ["update", "trajectory", "sequence", "predictive", "priors"]
    with Server("--workers=1", cwd=tmp_path) as server, ThreadPoolExecutor(len(kinds)) as executor:
        create_belief(server)
        assert set(executor.map(get_status, kinds)) == {200}


def test_repeated_slow_question_is_served_from_the_cache_until_the_belief_changes(server):
    path = "/v1/beliefs/wide?include=frequentist"
    first_response = server.request_json("GET", path)
    (process,) = list_pool_processes(server)
    process.kill()
    wait_until(partial(has_exited, process))
    assert server.request_json("GET", path) == first_response
    assert list_pool_processes(server) == []
    _, belief = server.request_json("POST", "/v1/beliefs/wide/retractions", {"version": 1})
    assert server.request_json("GET", path)[1]["posterior"] == belief["posterior"]
