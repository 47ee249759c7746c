"""Test that redaction and purging erase content from responses, tables and database files."""

import random
import re

import psycopg
import pytest

from beliefdb import limits
from beliefdb.store import batch_compression
from tests.support.client import CommandRunner, open_api

sqlite_only = pytest.mark.parametrize("database", ["sqlite"], indirect=True)


def find_secret_indexes(directory):
    """Return every N for which the bytes `secretN_` occur in a file of `directory`."""
    return {
        int(index)
        for path in directory.iterdir()
        for index in re.findall(rb"secret(\d+)_", path.read_bytes())
    }


def find_secret_indexes_in_postgres(cluster):
    """Return the same as `find_secret_indexes` for the files of the tables and catalogs of `cluster`."""
    with psycopg.connect(cluster.url, autocommit=True) as connection:
        connection.execute("CHECKPOINT")
        (path,) = connection.execute("SELECT pg_relation_filepath('history')").fetchone()
    return find_secret_indexes((cluster.directory / "data" / path).parent)


def test_redaction_erases_values_and_texts_from_every_response(api, other_api, sql):
    api.create_belief(description="secret", rationale="secret")
    receipt = api.observe_batch(values=[1, 0] * 3000, note="secret", key="k")
    api.revise_prior("jeffreys", reason="secret")

    def dump_responses_and_tables():
        return repr(
            [
                [other_api.get_belief(version=version) for version in range(3)],
                [other_api.get_json(f"/v1/beliefs/b/history/{version}") for version in range(3)],
                other_api.get_belief(),
                other_api.get_json("/v1/beliefs"),
                other_api.get_history(),
                other_api.export_belief(),
                other_api.export_belief(format="csv"),
                sql.dump_tables(),
            ]
        )

    assert "secret" in dump_responses_and_tables()
    for version in range(3):
        api.redact_entry(version, reason="asked for")
    assert "secret" not in dump_responses_and_tables()

    entry = api.get_json("/v1/beliefs/b/history/1")
    assert entry["batch"] is None
    assert entry["note"] is None
    assert entry["redacted_by"] == 4
    assert entry["statistics"] == {"successes": 3000, "trials": 6000}
    assert api.verify_belief(version=1, hash=receipt["hash"])["ok"]


def test_key_of_redacted_batch_deduplicates_without_revealing_erased_content(api):
    api.create_belief()
    api.observe_batch(values=[1, 0], note="bed 4", key="k")
    api.redact_entry(1)
    correct_guess = {"values": [1, 0], "note": "bed 4"}
    wrong_guess = {"values": [0, 1], "note": "bed 5", "replace": True}
    for guess in (correct_guess, wrong_guess):
        api.observe_batch(**guess, key="k", status=200)
    api.observe_batch(values=[1, 1], key="k", status=422)
    assert api.retract_batch(1)["totals"] == {"successes": 0, "trials": 0}


@sqlite_only
def test_erased_content_is_absent_from_sqlite_files(api, cli, tmp_path):
    """With this many rows of mixed sizes, a plain DELETE leaves stale copies even with secure_delete."""
    rng = random.Random(1)
    batch_count = 1500
    names = ["b", "b", "purged"] * (batch_count // 3)
    notes = [f"secret{index}_" * rng.choice([1, 2, 5, 20, 60, 600]) for index in range(batch_count)]
    batches = [{"belief": name, "values": [1], "note": note} for name, note in zip(names, notes, strict=True)]
    receipts = api.observe_bulk(batches, create={"family": "beta_binomial", "prior": "flat"})["receipts"]

    api.archive_belief("purged")
    cli("purge", "purged", "--yes")
    remaining_indexes = {index for index, name in enumerate(names) if name == "b"}
    for index in rng.sample(sorted(remaining_indexes), 800):
        api.redact_entry(receipts[index]["version"])
        remaining_indexes.remove(index)
    assert find_secret_indexes(tmp_path) == remaining_indexes


@sqlite_only
@pytest.mark.parametrize("use_wipe_command", [False, True])
def test_wipe_blocked_by_reader_returns_503_and_can_be_retried(
    database, sql, cli, use_wipe_command, tmp_path, monkeypatch
):
    monkeypatch.setattr(limits, "LOCK_TIMEOUT_SECONDS", 0.1)
    with open_api(database) as api, sql.engine.connect() as external_connection:
        api.create_belief()
        api.observe_batch(values=[1], note="secret1_")
        external_connection.exec_driver_sql("BEGIN")
        external_connection.exec_driver_sql("SELECT * FROM payloads").all()
        assert "still hold the content" in api.redact_entry(1, key="k", status=503)["detail"]

        external_connection.exec_driver_sql("ROLLBACK")
        if use_wipe_command:
            cli("db", "wipe")
        else:
            api.redact_entry(1, key="k", status=200)
        assert not find_secret_indexes(tmp_path)


def test_wipe_and_purge_erase_content_from_postgres_files(cluster, monkeypatch):
    cli = CommandRunner(cluster.url)
    with open_api(cluster.url) as api, psycopg.connect(cluster.url, autocommit=True) as connection:
        api.create_belief(family="dirichlet_multinomial", known={"size": 10})
        for index in (1, 2):
            api.observe_batch(counts={"secret3_": 1}, note=f"secret{index}_")
        connection.execute("ANALYZE")

        # Postgres keeps a deleted row for an older snapshot, even one that has read none of the tables.
        connection.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        api.redact_entry(1)
        with monkeypatch.context() as patch:
            patch.setattr(limits, "LOCK_TIMEOUT_SECONDS", 0.1)
            assert "still hold the content" in cli("db", "wipe", status=3)
        connection.execute("ROLLBACK")

        connection.execute("CREATE ROLE other LOGIN; GRANT ALL ON ALL TABLES IN SCHEMA public TO other")
        output = cli("db", "wipe", database=cluster.url.replace("beliefdb@", "other@"), status=1)
        assert "does not own the tables" in output
        assert find_secret_indexes_in_postgres(cluster) == {1, 2, 3}

        cli("db", "wipe")
        assert find_secret_indexes_in_postgres(cluster) == {2, 3}
        assert api.verify_belief()["ok"]
        api.archive_belief()
        cli("purge", "b", "--yes")
        assert find_secret_indexes_in_postgres(cluster) == set()


def test_purge_requires_archiving_and_confirmation_and_frees_the_name(api, cli, sql):
    api.create_belief("unrelated")
    tables_before = sql.dump_tables()
    api.create_belief()
    api.observe_batch(values=[1], key="k")
    assert "not archived" in cli("purge", "b", "--yes", status=1)

    api.archive_belief()
    assert '"b" and its 3 entries' in cli("purge", "b", input="\n", status=1)
    assert api.get_belief()["version"] == 2

    cli("purge", "b", input="y\n")
    assert sql.dump_tables() == tables_before
    api.create_belief(family="normal")
    assert api.observe_batch(values=[1], key="k")["totals"]["n"] == 1


def test_compressed_batch_is_read_verified_exported_and_erased(api, sql, monkeypatch):
    monkeypatch.setattr(batch_compression, "MIN_COMPRESSED_BATCH_BYTES", 1000)
    values = [1, 0, 0] * 10_000
    api.create_belief()
    api.observe_batch(values=values, key="k")
    assert "1,0,0,1" not in repr(sql.dump_tables()).replace(" ", "")
    assert api.get_json("/v1/beliefs/b/history/1")["batch"] == {"values": values}
    assert api.observe_batch(values=values, key="k", status=200)["version"] == 1
    assert "1,0,0,1" in repr(api.export_belief()).replace(" ", "")
    assert api.get_json("/v1/beliefs/b/verify")["ok"]

    api.send_request("POST", "/v1/beliefs/b/redactions", {"version": 1})
    assert not api.get_json("/v1/beliefs/b/history/1")["batch"]
    assert api.get_json("/v1/beliefs/b/verify")["ok"]
