"""Test the migrations, through both Alembic and the `beliefdb` command."""

import re
import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import inspect
from sqlalchemy.exc import IntegrityError

from beliefdb.errors import StartupError
from beliefdb.store.migration import upgrade_database
from beliefdb.store.tables import metadata
from tests.support.server import BELIEFDB_COMMAND, run_command

pytestmark = pytest.mark.unsharded
REPOSITORY_ROOT = Path(__file__).parents[2]
ALEMBIC_UPGRADE_COMMAND = (sys.executable, "-m", "alembic", "upgrade", "head")


def describe_index(index):
    dialect_options = [str(option) for option in index["dialect_options"].values()]
    return index["name"], index["unique"], index["column_names"], dialect_options


def describe_schema(engine):
    """Describe the tables, including what Alembic ignores: checks, primary keys, collations, predicates."""
    inspector = inspect(engine)
    return {
        table: {
            "columns": repr(inspector.get_columns(table)),
            "primary_key": repr(inspector.get_pk_constraint(table)),
            "checks": repr(inspector.get_check_constraints(table)),
            "indexes": [describe_index(index) for index in inspector.get_indexes(table)],
        }
        for table in metadata.tables
    }


def test_migrated_schema_matches_declared_tables(database, sql):
    upgrade_database(database)
    with sql.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []
    migrated_schema = describe_schema(sql.engine)
    metadata.drop_all(sql.engine)
    metadata.create_all(sql.engine)
    assert migrated_schema == describe_schema(sql.engine)


def test_concurrent_alembic_and_cli_upgrades_succeed(database, sql):
    def run_upgrade(command):
        return run_command(*command, cwd=REPOSITORY_ROOT, BELIEFDB_DATABASE=database)

    commands = [ALEMBIC_UPGRADE_COMMAND, (*BELIEFDB_COMMAND, "db", "upgrade")] * 2
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(run_upgrade, commands))
    assert [result.returncode for result in results] == [0] * 4, [result.stderr for result in results]
    assert sql.dump_tables() == [[], [], []]


def test_alembic_command_creates_complete_schema(database, sql):
    result = run_command(*ALEMBIC_UPGRADE_COMMAND, cwd=REPOSITORY_ROOT, BELIEFDB_DATABASE=database)
    assert result.returncode == 0
    assert sql.dump_tables() == [[], [], []]
    assert len(sql("SELECT * FROM alembic_version")) == 1


def test_serve_rejects_unknown_revision(database, sql):
    upgrade_database(database)
    sql("UPDATE alembic_version SET version_num = '9999'")
    result = run_command(*BELIEFDB_COMMAND, "serve", "--port=0", f"--database={database}")
    assert result.returncode == 1
    assert re.fullmatch(r'Error: .* has the revision "9999", so a newer release .*\n', result.stderr)


def test_failed_migration_is_rolled_back(database, sql):
    sql("CREATE TABLE payloads (unrelated_column INTEGER)")
    with pytest.raises(StartupError, match=r"payloads.* already exists"):
        upgrade_database(database)
    assert inspect(sql.engine).get_table_names() == ["payloads"]


@pytest.mark.parametrize(
    ("version", "key", "retracts"),
    [
        pytest.param(2, "'new'", "NULL", id="duplicate version"),
        pytest.param(3, "'k'", "NULL", id="duplicate key"),
        pytest.param(3, "NULL", "1", id="duplicate retraction"),
        pytest.param(3, "NULL", "3", id="retracted version is not earlier"),
    ],
)
def test_constraints_reject_invalid_entry_without_triggers(api, sql, tamper, version, key, retracts):
    api.create_belief()
    api.observe_batch(values=[1], key="k")
    insert_template = (
        "INSERT INTO history VALUES ('b', {}, 'retract', {}, 0, {}, NULL, 0, NULL, '', NULL, '', NULL, NULL)"
    )
    sql(insert_template.format(2, "NULL", 1))
    with pytest.raises(IntegrityError):
        sql(insert_template.format(version, key, retracts))


def test_sqlite_path_accepts_special_characters(tmp_path):
    database_path = tmp_path / "100% of what? é.db"
    assert upgrade_database(str(database_path)) == f"sqlite:///{database_path}"
    with closing(sqlite3.connect(database_path)) as connection:
        assert connection.execute("SELECT count(*) FROM beliefs").fetchone() == (0,)
