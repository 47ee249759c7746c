"""Test the database triggers that make history append-only."""

import pytest
from sqlalchemy.exc import IntegrityError

pytestmark = pytest.mark.unsharded


@pytest.fixture
def initial_tables(api, sql):
    """Create a belief with a keyed batch and a retracted batch, and return the contents of the tables."""
    api.create_belief()
    api.observe_batch(values=[1], key="k", note="n")
    api.observe_batch(values=[0])
    api.retract_batch(2)
    return sql.dump_tables()


def assert_trigger_rejects(sql, statement):
    with pytest.raises(IntegrityError, match="history is never rewritten"):
        sql(statement)


def test_database_rejects_update_and_delete_of_history(sql, initial_tables):
    for table in ("history", "payloads"):
        assert_trigger_rejects(sql, f"UPDATE {table} SET name = 'c'")
        assert_trigger_rejects(sql, f"DELETE FROM {table} WHERE version = 1")
        assert_trigger_rejects(sql, f"DELETE FROM {table}")
    assert_trigger_rejects(sql, "DELETE FROM beliefs")
    assert sql.dump_tables() == initial_tables


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
def test_sqlite_rejects_insert_or_replace(sql, initial_tables):
    # The rows conflict with an existing version, key and retraction respectively.
    for version, key, retracts in ((1, "NULL", "NULL"), (4, "'k'", "NULL"), (4, "NULL", 2)):
        values = f"'b', {version}, 'retract', {key}, 0, {retracts}, NULL, 0, NULL, '', NULL, '', NULL, NULL"
        assert_trigger_rejects(sql, f"INSERT OR REPLACE INTO history VALUES ({values})")
    assert_trigger_rejects(sql, "INSERT OR REPLACE INTO payloads VALUES ('b', 1, '', '', x'')")
    assert sql.dump_tables() == initial_tables


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
def test_postgres_rejects_truncate(sql, initial_tables):
    for table in ("beliefs", "history", "payloads"):
        assert_trigger_rejects(sql, f"TRUNCATE {table}")
