"""Test exports, verifications and restores that run beside writes, erasures and each other."""

import errno
import io
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from beliefdb import limits
from beliefdb.audit import restore, verify_export
from beliefdb.audit.chain_reader import ChainPurgedError, ChainReader
from beliefdb.audit.entry_index import DatabaseEntryIndex
from beliefdb.audit.export_jsonl import export_jsonl
from beliefdb.errors import Exists, Unavailable
from beliefdb.store import Database
from tests.support.client import open_api
from tests.support.server import wait_until

BULK_BATCHES = [{"belief": name, "values": [1]} for name in "amz"]


@pytest.fixture
def populated_ledger(api):
    """Create beliefs "a", "m" and "z", each with more entries than the first page of a scan holds."""
    api.observe_bulk(BULK_BATCHES * 20, create={"family": "beta_binomial", "prior": "flat"})


@pytest.fixture
def run_after_first_page(monkeypatch):
    """Return a function that schedules a callback for just after the first page of "m" has been read."""
    callbacks = []
    read_page = ChainReader.read_page

    def read_page_and_run_callback(chain, *arguments, **options):
        page = read_page(chain, *arguments, **options)
        if chain.name == "m" and callbacks:
            callbacks.pop()()
        return page

    monkeypatch.setattr(ChainReader, "read_page", read_page_and_run_callback)
    return callbacks.append


def restore_backup(cli):
    """Export and restore the ledger, and return the total trials of each restored belief."""
    cli("export", "--all", "-o", "backup.jsonl")
    cli("restore", "backup.jsonl", database="copy.db")
    with open_api("copy.db") as restored_api:
        beliefs = restored_api.get_json("/v1/beliefs")["beliefs"]
    return {belief["name"]: belief["totals"]["trials"] for belief in beliefs}


def test_export_of_all_beliefs_is_of_one_instant(api, cli, populated_ledger, run_after_first_page):
    def write_concurrently():
        api.observe_bulk(BULK_BATCHES)
        api.create_belief("new")

    run_after_first_page(write_concurrently)
    assert restore_backup(cli) == {"a": 20, "m": 20, "z": 20}


@pytest.mark.parametrize(
    ("erasure", "expected_trials"),
    [
        ("redaction", {"a": 21, "m": 21, "z": 21}),
        ("batch purge", {"a": 20, "m": 20, "z": 20}),
        ("belief purge", {}),
    ],
)
def test_export_moves_to_later_instant_after_concurrent_erasure(
    api, cli, populated_ledger, run_after_first_page, erasure, expected_trials
):
    def write_and_erase():
        api.observe_bulk(BULK_BATCHES)
        for name in "amz":
            if erasure == "redaction":
                api.redact_entry(18, name)
            elif erasure == "batch purge":
                cli("purge", name, "--version=3", "--yes", "--no-wipe")
            else:
                api.archive_belief(name)
                cli("purge", name, "--yes", "--no-wipe")

    run_after_first_page(write_and_erase)
    assert restore_backup(cli) == expected_trials


@pytest.mark.parametrize("options", [[], ["--version=3"]])
def test_concurrent_purge_is_not_reported_as_damage(
    api, cli, populated_ledger, run_after_first_page, options
):
    api.archive_belief("m")
    chain = ChainReader(api.app.ledger.database, "m")
    run_after_first_page(lambda: cli("purge", "m", *options, "--yes", "--no-wipe"))
    assert cli("verify", "--all").startswith(f"OK: {3 if options else 2} beliefs")
    with pytest.raises(ChainPurgedError, match='"m" was purged or rebuilt while it was being read'):
        list(export_jsonl([chain]))


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
@pytest.mark.parametrize("does_first_commit_in_time", [True, False])
def test_second_of_two_concurrent_restores_names_the_cause(
    api, cli, sql, database, monkeypatch, does_first_commit_in_time
):
    with open_api("source.db") as source_api:
        source_api.create_belief()
    export = cli("export", "--all", database="source.db").encode()
    if not does_first_commit_in_time:
        monkeypatch.setattr(limits, "LOCK_TIMEOUT_SECONDS", 0.05)

    def restore_first(transaction):
        restore._ExportLoader(transaction).load_file(io.BufferedReader(io.BytesIO(export)))
        future = pool.submit(restore.restore_export, second_store, io.BufferedReader(io.BytesIO(export)))
        if does_first_commit_in_time:
            wait_until(lambda: sql("SELECT 1 FROM pg_locks WHERE NOT granted"))
        else:
            wait_until(future.done)
        return future

    with closing(Database(database)) as second_store, ThreadPoolExecutor(1) as pool:
        error = api.app.ledger.database.run_write(restore_first).exception()
    assert isinstance(error, Exists if does_first_commit_in_time else Unavailable)
    assert "another restore or writer" in str(error)
    assert api.verify_belief()["ok"]


def test_unreadable_export_is_reported_with_its_cause(api, cli, monkeypatch):
    def fail_to_read(file):
        raise OSError(errno.EIO, "Input/output error")

    Path("backup.jsonl").touch()
    monkeypatch.setattr(verify_export, "read_export_lines", fail_to_read)
    for command in ("restore", "verify"):
        assert "the export: Input/output error" in cli(command, "backup.jsonl", status=1)


def test_database_failure_during_verification_is_not_reported_as_damage(api, monkeypatch):
    def raise_unavailable(*arguments):
        raise Unavailable("nothing was changed")

    api.create_belief()
    api.observe_batch(values=[1])
    api.retract_batch(1)
    monkeypatch.setattr(DatabaseEntryIndex, "get_by_version", raise_unavailable)
    api.get_json("/v1/beliefs/b/verify", 503)
