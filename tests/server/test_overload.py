"""Test load shedding."""

import json
import socket
import sqlite3
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, closing, contextmanager
from itertools import islice

import pytest

from beliefdb import limits
from tests.support.server import TIMEOUT_SECONDS, Server, wait_until

OBSERVATIONS_PATH = "/v1/beliefs/b/observations"
# Results of `post_observation`.
CREATED = (201, None)
OVERLOADED = (503, "1")


@contextmanager
def run_server(*options, belief_names=("b",), cwd=None):
    with Server("--workers=1", *options, cwd=cwd) as server:
        for name in belief_names:
            body = {"name": name, "family": "beta_binomial", "prior": "flat"}
            server.request_json("POST", "/v1/beliefs", body)
        yield server


def post_observation(server, belief_name="b"):
    """Write one value, and return the response's status and Retry-After header."""
    path = f"/v1/beliefs/{belief_name}/observations"
    with server.open_connection() as connection:
        connection.request("POST", path, json.dumps({"values": [1]}), {"Content-Type": "application/json"})
        response = connection.getresponse()
        response.read()
        return response.status, response.getheader("Retry-After")


def get_version(server):
    _, belief = server.request_json("GET", "/v1/beliefs/b")
    return belief["version"]


def count_created(write_futures):
    return sum(future.result()[0] == 201 for future in write_futures)


@contextmanager
def stall_upload(server, *, wait_for_thread):
    """Hold a connection open after sending 1 byte of a 100-byte request body.

    With `wait_for_thread`, first wait for "100 Continue", which shows that a thread is reading the body.
    """
    headers = "Host: localhost\r\nContent-Type: application/json\r\nContent-Length: 100\r\n"
    if wait_for_thread:
        headers += "Expect: 100-continue\r\n"
    with socket.create_connection((server.host, server.port), timeout=TIMEOUT_SECONDS) as connection:
        connection.sendall(f"POST {OBSERVATIONS_PATH} HTTP/1.1\r\n{headers}\r\n".encode())
        if wait_for_thread:
            assert connection.recv(4096).startswith(b"HTTP/1.1 100")
        connection.sendall(b"{")
        yield


def test_stalled_uploads_do_not_block_reads_and_server_recovers(tmp_path):
    with run_server(cwd=tmp_path) as server:
        with ExitStack() as stalled_uploads:
            # granian adds a thread only when a request arrives and finds none idle, and a thread still counts
            # as idle just after it dequeues a request. A burst can therefore leave the pool a thread short.
            # If every thread then stalls, the last request stays queued until another one arrives.
            for _ in range(200):
                stalled_uploads.enter_context(stall_upload(server, wait_for_thread=True))
            assert server.list_workers()[0].num_threads() > 200
            assert post_observation(server) == CREATED

            # This burst is safe: uploads above the limit are rejected, so their threads drain the queue.
            for _ in range(400):
                stalled_uploads.enter_context(stall_upload(server, wait_for_thread=False))
            wait_until(lambda: post_observation(server) == OVERLOADED)
            assert server.request_json("GET", "/v1/beliefs/b")[0] == 200
        wait_until(lambda: post_observation(server) == CREATED)


def test_write_backlog_is_rejected_without_blocking_reads(tmp_path):
    write_count = limits.WORKER_THREAD_COUNT + 50
    with run_server(cwd=tmp_path) as server, ThreadPoolExecutor(write_count) as pool:
        with closing(sqlite3.connect(tmp_path / "beliefs.db")) as lock_connection:
            lock_connection.execute("BEGIN IMMEDIATE")
            write_futures = [pool.submit(post_observation, server) for _ in range(write_count)]
            first_completed = islice(as_completed(write_futures), write_count - 100)
            assert {future.result() for future in first_completed} == {OVERLOADED}
            assert get_version(server) == 0
        created_count = count_created(write_futures)
        assert created_count > 0
        assert get_version(server) == created_count


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
def test_external_row_lock_blocks_only_writes_to_that_belief(database, sql):
    with (
        run_server(f"--database={database}", belief_names=["b", "unlocked"]) as server,
        ThreadPoolExecutor(30) as pool,
        sql.engine.connect() as lock_connection,
    ):
        lock_connection.exec_driver_sql("BEGIN; SELECT 1 FROM beliefs WHERE name = 'b' FOR UPDATE")
        write_futures = [pool.submit(post_observation, server) for _ in range(30)]
        assert next(as_completed(write_futures)).result() == OVERLOADED
        assert {post_observation(server, "unlocked") for _ in range(20)} == {CREATED}
        lock_connection.exec_driver_sql("ROLLBACK")
        created_count = count_created(write_futures)
        assert created_count > 0
        assert get_version(server) == created_count
