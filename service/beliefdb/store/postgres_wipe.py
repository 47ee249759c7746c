"""Rewrite the ledger's tables on Postgres, so that their files keep no deleted row."""

import time

from sqlalchemy import Connection, exc, text

from beliefdb import limits
from beliefdb.errors import Forbidden
from beliefdb.store.tables import BELIEF_TABLES

_TABLE_NAMES = ", ".join(table.name for table in BELIEF_TABLES)
_POLL_INTERVAL_SECONDS = 0.05
_SQLSTATE_INSUFFICIENT_PRIVILEGE = "42501"

# ANALYZE copies sampled values to `pg_statistic`, and keeps them if the table has become empty. Setting a
# column's type deletes its samples, and unlike VACUUM it fails for a role that does not own the table.
_RESAMPLE_STATEMENTS = (
    "ALTER TABLE beliefs ALTER totals TYPE text, ALTER hyperparameters TYPE text, ALTER prior TYPE text",
    "ALTER TABLE history ALTER entry TYPE text, ALTER statistics TYPE text",
    f"ANALYZE {_TABLE_NAMES}",
)
# VACUUM FULL copies a deleted row that a transaction or a replica might still read. Autovacuum has no user.
_HAS_OLDER_TRANSACTION = text("""
    SELECT EXISTS (
        SELECT FROM (
            SELECT backend_xid FROM pg_stat_activity
            UNION ALL
            SELECT backend_xmin FROM pg_stat_activity
            WHERE coalesce(datname, current_database()) = current_database()
                AND usesysid IS NOT NULL AND pid <> pg_backend_pid()
            UNION ALL SELECT slots.xmin FROM pg_replication_slots AS slots
            UNION ALL SELECT transaction FROM pg_prepared_xacts
        ) AS horizons (transaction_id)
        WHERE age(transaction_id) >= age(CAST(:marker AS xid))
    )
""")


def rewrite_tables(connection: Connection) -> bool:
    """Rewrite the tables, and return False if an older transaction outlasts the lock timeout.

    `connection` must be in autocommit mode. Each table is locked against readers and writers in turn.
    """
    connection.exec_driver_sql(f"SET lock_timeout = '{limits.LOCK_TIMEOUT_SECONDS}s'")
    try:
        # The first wait keeps a long reader of the tables from making every request queue behind a lock.
        if not _wait_for_older_transactions(connection):
            return False
        _resample_tables(connection)
        if not _wait_for_older_transactions(connection):
            return False
        connection.exec_driver_sql(f"VACUUM FULL {_TABLE_NAMES}, pg_catalog.pg_statistic")
        return True
    finally:
        if not connection.invalidated:
            connection.exec_driver_sql("RESET lock_timeout")


def _resample_tables(connection: Connection) -> None:
    """Replace the query planner's samples of the tables. Raise `Forbidden` unless the role owns them."""
    try:
        for statement in _RESAMPLE_STATEMENTS:
            connection.exec_driver_sql(statement)
    except exc.ProgrammingError as error:
        if getattr(error.orig, "sqlstate", None) != _SQLSTATE_INSUFFICIENT_PRIVILEGE:
            raise
        raise Forbidden(
            "the erasure is recorded, but the database's files still hold the content, because this role "
            "does not own the tables; run `beliefdb db wipe` as their owner"
        ) from error


def _wait_for_older_transactions(connection: Connection) -> bool:
    """Wait until every transaction that is open has ended, and return False after the lock timeout."""
    marker = connection.scalar(text("SELECT CAST(txid_current() % 4294967296 AS text)"))
    deadline = time.monotonic() + limits.LOCK_TIMEOUT_SECONDS
    while connection.scalar(_HAS_OLDER_TRANSACTION, {"marker": marker}):
        if time.monotonic() > deadline:
            return False
        time.sleep(_POLL_INTERVAL_SECONDS)
    return True
