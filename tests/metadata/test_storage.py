"""Test how metadata is migrated, exported, verified and erased."""

import json
import shutil
import sqlite3
from contextlib import closing, contextmanager
from itertools import count
from pathlib import Path

import pytest
from alembic import command
from alembic.config import Config
from sqlalchemy import MetaData, insert
from sqlalchemy.exc import IntegrityError

from beliefdb import settings
from beliefdb.errors import Unavailable
from beliefdb.store import sqlite_wipe
from beliefdb.store.tables import labels
from tests.audit.test_erasure import find_secret_indexes
from tests.audit.test_verify import TAMPERED_VALUE_BY_TYPE, forge_entry
from tests.support.client import open_api

RELEASE_1_DIRECTORY = Path(__file__).parents[1] / "stored_format"
RELEASE_1_EXPORT = RELEASE_1_DIRECTORY / "ledger.jsonl"
on_sqlite = pytest.mark.parametrize("database", ["sqlite"], indirect=True)


def load_release_1_database(database, sql):
    """Give `database` the schema and the rows that release 1 wrote. On SQLite, it is that very file."""
    source_path = RELEASE_1_DIRECTORY / "ledger.db"
    if database.startswith("sqlite"):
        shutil.copy(source_path, database.removeprefix("sqlite:///"))
        return
    config = Config()
    config.set_main_option("script_location", str(settings.get_data_directory("migrations")))
    with (
        sql.engine.connect() as connection,
        closing(sqlite3.connect(f"{source_path.as_uri()}?immutable=1", uri=True)) as source,
    ):
        config.attributes["connection"] = connection
        command.upgrade(config, "0001")
        schema = MetaData()
        schema.reflect(connection)
        source.row_factory = sqlite3.Row
        for table_name in ("beliefs", "history", "payloads"):
            rows = [dict(row) for row in source.execute(f"SELECT * FROM {table_name}")]
            connection.execute(insert(schema.tables[table_name]), rows)


@pytest.mark.unsharded
@pytest.mark.parametrize("source", ["database", "export"])
def test_release_1_ledger_keeps_receipts_and_takes_metadata(database, sql, cli, tmp_path, source):
    lines = map(json.loads, RELEASE_1_EXPORT.read_text().splitlines())
    expected_receipts = [line["receipt"] for line in lines if "receipt" in line]
    if source == "database":
        load_release_1_database(database, sql)
    else:
        cli("restore", str(RELEASE_1_EXPORT))
    with open_api(database) as api:
        assert api.get_json("/v1/receipts")["receipts"] == expected_receipts
        (tmp_path / "receipts.json").write_text(cli("receipts"))
        for belief in api.get_json("/v1/beliefs")["beliefs"]:
            updated = api.update_metadata(belief["name"], labels={"origin": "release 1"})
            assert updated["version"] == belief["version"] + 1
            for field in ("description", "rationale", "posterior"):
                assert updated[field] == belief[field]
        assert api.get_json("/v1/receipts", label="origin:release 1") == api.get_json("/v1/receipts")
    cli("verify", "--all", "--receipts", "receipts.json")


def test_metadata_survives_batch_purge_and_restore(api, cli, tmp_path):
    api.create_belief(labels={"site": "north", "ward": "icu"}, display={"trials": "admissions"})
    api.observe_batch(values=[1])
    api.update_metadata(labels={"site": "erased"}, description="erased")
    api.update_metadata(labels={"floor": "2"}, alert={"above": 0.1})
    api.redact_entry(2)
    cli("purge", "b", "--version", "1", "--yes", "--no-wipe")
    assert api.get_belief()["labels"] == {"ward": "icu", "floor": "2"}
    cli("verify", "--all")

    cli("export", "--all", "-o", "all.jsonl")
    cli("restore", "all.jsonl", database="copy.db")
    cli("verify", "--all", database="copy.db")
    with open_api(str(tmp_path / "copy.db")) as copy_api:
        for query in ({"label": "floor:2"}, {"label": "site:north"}):
            assert copy_api.get_json("/v1/beliefs", **query) == api.get_json("/v1/beliefs", **query)
        assert copy_api.get_history() == api.get_history()


@on_sqlite
def test_verify_detects_change_to_label_index_or_row(api, tamper, subtests):
    api.create_belief(labels={"site": "north"})
    api.update_metadata(labels={"site": "south"})
    statements = [
        f'UPDATE labels SET "{column.name}" = {TAMPERED_VALUE_BY_TYPE[column.type.python_type]!r} '
        "WHERE version = 0"
        for column in labels.c
    ]
    statements += [
        "DELETE FROM labels WHERE version = 1",
        "UPDATE labels SET removed_at = NULL",
        "UPDATE beliefs SET metadata = replace(metadata, 'south', 'north')",
    ]
    tamper("CREATE TABLE original_labels AS SELECT * FROM labels")
    for statement in statements:
        with subtests.test(statement):
            tamper(statement)
            assert not api.verify_belief()["ok"]
            assert not api.verify_belief(after=0)["ok"]
        tamper("DELETE FROM labels")
        tamper("INSERT INTO labels SELECT * FROM original_labels")


@on_sqlite
@pytest.mark.parametrize(
    "outline", [None, {"labels": {"site": 0, "ward": 0}}, {"labels": {"ward": 1}, "description": 5}, {}]
)
def test_verify_rejects_outline_that_contradicts_payloads(api, tamper, outline):
    api.create_belief(labels={"site": "north"})
    api.update_metadata(labels={"ward": "icu"})
    forge_entry(tamper, 1, {"metadata": outline})
    assert "metadata does not match its payload" in api.verify_belief()["reason"]


@on_sqlite
def test_redaction_erases_stale_copies_of_labels_from_sqlite_files(api, sql, tmp_path):
    """SQLite occasionally leaves a copy of a row that it moves, which a plain deletion simulates."""
    for index in range(10):
        api.create_belief(f"b{index}", labels={"id": f"secret{index}_"})
    with sql.engine.connect() as connection:
        for statement in (
            "PRAGMA secure_delete = OFF",
            "CREATE TEMP TABLE copy AS SELECT * FROM beliefs WHERE name = 'b0'",
            "UPDATE copy SET name = 'copy', archived = 1",
            "INSERT INTO beliefs SELECT * FROM copy",
            "DELETE FROM beliefs WHERE name = 'copy'",
        ):
            connection.exec_driver_sql(statement)
    api.redact_entry(0, "b0")
    assert find_secret_indexes(tmp_path) == set(range(1, 10))
    assert api.verify_belief("b1")["ok"]
    with pytest.raises(IntegrityError, match="never rewritten"):
        sql("DELETE FROM beliefs")


def run_between_rewrite_transactions(monkeypatch, callback):
    """Make a rewrite commit after every two rows, and call `callback` with each transaction's number."""
    rewrite_tables, numbers = sqlite_wipe.rewrite_metadata_tables, count()

    def rewrite_with_callback(begin_transaction):
        @contextmanager
        def begin_after_callback():
            callback(next(numbers))
            with begin_transaction() as connection:
                yield connection

        rewrite_tables(begin_after_callback)

    monkeypatch.setattr(sqlite_wipe, "_ROWS_PER_STATEMENT", 2)
    monkeypatch.setattr(sqlite_wipe, "_MAX_TRANSACTION_SECONDS", 0)
    monkeypatch.setattr(sqlite_wipe, "rewrite_metadata_tables", rewrite_with_callback)


@on_sqlite
def test_writes_during_a_rewrite_of_the_metadata_tables_are_kept(api, cli, sql, tmp_path, monkeypatch):
    for index in range(6):
        api.create_belief(f"b{index}", labels={"id": f"secret{index}_"})
    list_schema = "SELECT type, name, tbl_name FROM sqlite_master ORDER BY name"
    schema, created_names = sql(list_schema), []

    def write_beliefs(number):
        api.observe_batch(f"b{number % 6}", values=[1])
        api.update_metadata(f"b{(number + 3) % 6}", labels={"step": str(number)})
        if number % 3 == 0:
            created_names.append(api.create_belief(f"new{number:02}", labels={"age": "new"})["name"])

    run_between_rewrite_transactions(monkeypatch, write_beliefs)
    api.redact_entry(0, "b0")
    assert len(created_names) > 6
    new_beliefs = api.get_json("/v1/beliefs", label="age:new")["beliefs"]
    assert [belief["name"] for belief in new_beliefs] == created_names
    assert find_secret_indexes(tmp_path) == set(range(1, 6))
    assert sql(list_schema) == schema
    cli("verify", "--all")
    with pytest.raises(IntegrityError, match="never rewritten"):
        sql("DELETE FROM history")


@on_sqlite
@pytest.mark.parametrize(
    ("failing_number", "use_wipe_command"), [(3, False), (3, True), (6, False), (6, True)]
)
def test_interrupted_rewrite_is_completed_later(api, cli, sql, monkeypatch, failing_number, use_wipe_command):
    """Transaction 3 copies rows, and transaction 6 follows the swap."""
    for index in range(4):
        api.create_belief(f"b{index}", labels={"id": f"secret{index}_"})

    def fail_once(number):
        if number == failing_number:
            raise Unavailable("the disk is full")

    run_between_rewrite_transactions(monkeypatch, fail_once)
    assert "still hold the content" in api.redact_entry(0, "b0", key="k", status=503)["detail"]
    list_spares = "SELECT name FROM sqlite_master WHERE name LIKE '%spare%'"
    assert sql(list_spares)
    api.observe_batch("b1", values=[1])
    if use_wipe_command:
        cli("db", "wipe")
    else:
        api.redact_entry(0, "b0", key="k", status=200)
    assert not sql(list_spares)
    cli("verify", "--all")
