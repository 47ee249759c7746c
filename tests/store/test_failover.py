"""Test a failover of Postgres, and a server that stalls while it holds a lock."""

import socket
import struct
from contextlib import ExitStack, closing

import psycopg
import pytest

from beliefdb.store import Database, backends, failover
from faults.proxy import PostgresProxy
from tests.support.client import open_api
from tests.support.postgres import PostgresCluster, find_binary_directory
from tests.support.server import wait_until

postgres_only = pytest.mark.parametrize("database", ["postgres"], indirect=True)


def set_read_only(cluster, is_read_only):
    """Change the default of `cluster` for open and new sessions, as an operator does to fence a primary."""
    setting = "on" if is_read_only else "off"
    with psycopg.connect(cluster.url, autocommit=True) as connection:
        connection.execute(f"ALTER SYSTEM SET default_transaction_read_only = {setting}")
        connection.execute("SELECT pg_reload_conf()")
        wait_until(lambda: connection.execute("SHOW default_transaction_read_only").fetchone() == (setting,))


@pytest.fixture(scope="module")
def clusters():
    if not find_binary_directory():
        pytest.skip("Postgres is not installed, so the test cannot start a dedicated cluster")
    with PostgresCluster() as old_primary, PostgresCluster() as new_primary:
        yield old_primary, new_primary


@pytest.fixture
def primaries(clusters, name):
    """Yield two writable clusters, on which belief `name` has version 0 and version 1 respectively."""
    old_primary, new_primary = clusters
    with open_api(old_primary.url) as api:
        api.create_belief(name)
    with open_api(new_primary.url) as api:
        api.create_belief(name)
        api.observe_batch(name, values=[1])
    yield clusters
    set_read_only(old_primary, False)


@pytest.mark.parametrize("addressing", ["moved address", "host list"])
def test_writers_and_readers_move_to_new_primary(primaries, name, addressing):
    old_primary, new_primary = primaries
    with ExitStack() as stack:
        proxy = stack.enter_context(PostgresProxy("127.0.0.1", old_primary.port))
        hosts = f"127.0.0.1:{proxy.server_address[1]}"
        if addressing == "host list":
            hosts = f"127.0.0.1:{old_primary.port},127.0.0.1:{new_primary.port}"
        url = f"postgresql://beliefdb@{hosts}/postgres"
        writer, reader, list_reader = (stack.enter_context(open_api(url)) for _ in range(3))
        for api in (writer, reader, list_reader):
            api.get_json("/readyz")
            assert len(api.get_history(name)) == 1
        assert writer.observe_batch(name, values=[0])["totals"] == {"successes": 0, "trials": 1}

        set_read_only(old_primary, True)
        proxy.upstream_address = ("127.0.0.1", new_primary.port)
        assert writer.observe_batch(name, values=[1])["totals"] == {"successes": 2, "trials": 2}
        assert reader.get_belief(name)["version"] == 2
        assert list_reader.get_json("/v1/receipts", prefix=name)["receipts"][0]["version"] == 2


def test_read_only_server_serves_reads_until_address_moves(primaries, name, monkeypatch):
    monkeypatch.setattr(failover, "_READ_ONLY_LIFETIME_SECONDS", 0.2)
    old_primary, new_primary = primaries
    with (
        PostgresProxy("127.0.0.1", old_primary.port) as proxy,
        open_api(f"postgresql://beliefdb@127.0.0.1:{proxy.server_address[1]}/postgres") as api,
    ):
        set_read_only(old_primary, True)
        detail = api.observe_batch(name, values=[1], status=503)["detail"]
        assert "read-only, and nothing was changed" in detail
        api.get_json("/readyz", 503)
        assert api.get_belief(name)["version"] == 0

        proxy.upstream_address = ("127.0.0.1", new_primary.port)
        wait_until(lambda: api.get_belief(name)["version"] == 1)
        api.get_json("/readyz")


@postgres_only
@pytest.mark.parametrize("is_within_statement", [False, True])
def test_lock_of_stalled_server_is_released(api, database, monkeypatch, is_within_statement):
    monkeypatch.setattr(backends, "STALLED_TRANSACTION_TIMEOUT_SECONDS", 0.5)
    api.create_belief()
    with closing(Database(f"{database}&sslmode=disable")) as store, store._write_engine.connect() as stalled:
        stalled.exec_driver_sql(store.backend.begin_write)
        stalled.exec_driver_sql("SELECT * FROM beliefs WHERE name = 'b' FOR UPDATE")
        if is_within_statement:
            # A Parse message that no Sync message follows stops Postgres's own idle timer.
            parse_body = b"\0SELECT 1\0\0\0"
            descriptor = socket.dup(stalled.connection.driver_connection.fileno())
            with socket.socket(fileno=descriptor) as raw_socket:
                raw_socket.sendall(b"P" + struct.pack("!i", 4 + len(parse_body)) + parse_body)
        try:
            assert api.observe_batch(values=[1])["version"] == 1
        finally:
            stalled.invalidate()
