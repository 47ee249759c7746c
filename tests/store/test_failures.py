"""Test durability, and the behaviour of writes when the database fails."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from threading import Event
from types import SimpleNamespace

import psycopg
import pytest
from sqlalchemy import event

from beliefdb import limits
from beliefdb.errors import Unavailable
from beliefdb.store import Database
from tests.support.client import open_api
from tests.support.server import wait_until


@pytest.fixture
def cluster_api(cluster):
    """Yield an API client on a dedicated Postgres cluster, with open read and write connections."""
    with open_api(cluster.url) as api:
        api.create_belief()
        api.get_belief()
        yield api


def test_commit_is_synchronous_regardless_of_database_default(database):
    if database.startswith("sqlite"):
        database_url = database
        query = "PRAGMA synchronous"
        expected_setting = 2  # FULL
    else:
        database_url = f"{database}%20-csynchronous_commit%3Doff"
        query = "SHOW synchronous_commit"
        expected_setting = "on"
    with closing(Database(database_url)) as store, store.begin_transaction() as connection:
        assert connection.exec_driver_sql(query).scalar() == expected_setting


def test_group_commit_isolates_failed_write(api, sql):
    for name in ("b", "corrupted"):
        api.create_belief(name)
        api.observe_batch(name, values=[], key="k")
    # The next entry of this belief will violate the primary key, which rolls back its whole group.
    sql("UPDATE beliefs SET version = 0 WHERE name = 'corrupted'")
    writes = [("b", {}), ("corrupted", {}), ("b", {"key": "k"}), ("b", {"expected_version": 9}), ("b", {})]

    batcher = api.app.ledger.writer._committer._write_batcher
    process_batch = batcher._process_batch
    all_writes_queued = Event()

    def process_batch_when_all_queued(drain_queue):
        assert all_writes_queued.wait(20)
        return process_batch(drain_queue)

    def send_write(write):
        name, fields = write
        response = api.send_request("POST", f"/v1/beliefs/{name}/observations", {"values": [1], **fields})
        return response.status_code

    batcher._process_batch = process_batch_when_all_queued
    with ThreadPoolExecutor(len(writes)) as pool:
        statuses = pool.map(send_write, writes)
        wait_until(lambda: len(batcher._queue) == len(writes))
        all_writes_queued.set()
        assert list(statuses) == [201, 500, 422, 409, 201]
    assert api.get_belief()["totals"] == {"successes": 2, "trials": 2}
    assert api.verify_belief()["ok"]


def test_write_returns_503_until_external_lock_is_released(database, sql, monkeypatch):
    monkeypatch.setattr(limits, "LOCK_TIMEOUT_SECONDS", 0.1)
    with open_api(database) as api, sql.engine.connect() as external_connection:
        api.create_belief()
        external_connection.exec_driver_sql("BEGIN")
        external_connection.exec_driver_sql("UPDATE beliefs SET archived = archived")
        response = api.send_request("POST", "/v1/beliefs/b/observations", {"values": [1]})
        assert response.status_code == 503
        assert response.headers["Retry-After"] == "1"
        assert api.get_belief()["version"] == 0
        external_connection.exec_driver_sql("ROLLBACK")
        assert api.observe_batch(values=[1])["version"] == 1


def test_app_reconnects_after_postgres_crash(cluster_api, cluster):
    cluster_api.observe_batch(values=[1])
    cluster.stop_server()
    assert cluster_api.observe_batch(values=[1], status=503)["code"] == "unavailable"
    cluster_api.get_json("/readyz", 503)
    cluster_api.get_json("/healthz")
    cluster.start_server()
    cluster_api.get_json("/readyz")
    cluster.stop_server()
    cluster.start_server()
    assert cluster_api.get_belief()["version"] == 1
    assert cluster_api.observe_batch(values=[1])["version"] == 2


def test_unconfirmed_commit_is_not_retried(cluster_api):
    has_disconnected = False

    @event.listens_for(cluster_api.app.ledger.database._write_engine, "before_cursor_execute", retval=True)
    def disconnect_after_first_commit(connection, cursor, statement, parameters, *_):
        nonlocal has_disconnected
        if statement == "COMMIT" and not has_disconnected:
            has_disconnected = True
            statement = "COMMIT; SELECT pg_terminate_backend(pg_backend_pid())"
        return statement, parameters

    assert "may or may not" in cluster_api.observe_batch(values=[1], key="k", status=503)["detail"]
    assert cluster_api.observe_batch(values=[1], key="k", status=200)["version"] == 1


def test_read_failure_after_commit_reports_stored_version(api, monkeypatch):
    api.create_belief(description="d")
    api.observe_batch(values=[1])

    def raise_unavailable(callback):
        raise Unavailable("nothing was changed")

    monkeypatch.setattr(api.app.ledger.database, "run_read", raise_unavailable)
    assert "stored, as version 2" in api.revise_prior("jeffreys", status=503)["detail"]


def test_os_error_inside_transaction_is_not_reported_as_database_failure(api, tmp_path):
    with pytest.raises(FileNotFoundError):
        api.app.ledger.database.run_write(lambda transaction: (tmp_path / "missing").read_bytes())


@contextmanager
def simulate_full_disk(api, cluster):
    """Stop the files of the database of `api` from growing. `cluster` is None for SQLite."""
    if cluster is None:
        with api.app.ledger.database.begin_transaction() as connection:
            page_count = connection.exec_driver_sql("PRAGMA page_count").scalar()
            connection.exec_driver_sql(f"PRAGMA max_page_count = {page_count}")
        yield
        with api.app.ledger.database.begin_transaction() as connection:
            connection.exec_driver_sql(f"PRAGMA max_page_count = {2**30}")
        return
    # Postgres stops if it cannot write its WAL, so a trigger raises the error of a full data disk.
    with psycopg.connect(cluster.url, autocommit=True) as connection:
        connection.execute(
            "CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END'"
        )
        for table in ("history", "sessions"):
            connection.execute(f"CREATE TRIGGER fail BEFORE INSERT ON {table} EXECUTE FUNCTION fail()")
        yield
        connection.execute("DROP FUNCTION fail CASCADE")


@pytest.mark.parametrize("backend", ["sqlite", "postgres"])
def test_readiness_fails_from_full_disk_until_write_probe_succeeds(backend, request, tmp_path):
    cluster = request.getfixturevalue("cluster") if backend == "postgres" else None
    with open_api(cluster.url if cluster else str(tmp_path / "beliefs.db")) as api:
        api.create_belief()
        with simulate_full_disk(api, cluster):
            detail = api.observe_batch(values=[1] * 10_000, status=503)["detail"]
            assert "disk is full, and nothing was changed" in detail
            for _ in range(2):
                assert "does not accept writes" in api.get_json("/readyz", 503)["detail"]
            assert api.get_belief()["version"] == 0
        api.get_json("/readyz")
        assert api.observe_batch(values=[1] * 10_000)["version"] == 1


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
def test_readiness_fails_on_full_disk_before_any_write_fails(api, monkeypatch):
    with simulate_full_disk(api, cluster=None):
        monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=0))
        api.get_json("/readyz", 503)
    api.get_json("/readyz")
