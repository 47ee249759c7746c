"""Shard the ledger tables by belief name on Citus."""

from typing import Any

from sqlalchemy import Connection, func, select, text

from beliefdb.errors import StartupError
from beliefdb.store.tables import DERIVED_TABLES, LEDGER_TABLES, beliefs

_HAS_CITUS_QUERY = "SELECT 1 WHERE to_regclass('pg_catalog.pg_dist_partition') IS NOT NULL"
_IS_SHARDED_QUERY = (
    "SELECT 1 FROM pg_dist_partition WHERE logicalrelid = to_regclass('beliefs') AND partmethod = 'h'"
)


def is_distributed(driver_connection: Any) -> bool:
    """Return whether Citus is installed and has sharded the ledger tables."""
    if not driver_connection.execute(_HAS_CITUS_QUERY).fetchone():
        return False
    return bool(driver_connection.execute(_IS_SHARDED_QUERY).fetchone())


def distribute_tables(connection: Connection) -> None:
    """Shard the ledger tables, colocated so that all the rows of a belief are on one shard.

    `connection` must be in a migration transaction. Tables that are already sharded are left unchanged.
    """
    if connection.dialect.name != "postgresql" or not connection.scalar(text(_HAS_CITUS_QUERY)):
        raise StartupError(
            "this database does not have the Citus extension; on its coordinator, run CREATE EXTENSION citus"
        )
    if connection.scalar(text(_IS_SHARDED_QUERY)):
        return
    for table in LEDGER_TABLES:
        if table is beliefs:
            colocate_with = "none"
            revoked_privileges = "TRUNCATE"
        else:
            colocate_with = beliefs.name
            revoked_privileges = "UPDATE, TRUNCATE"
        # Citus does not support the triggers. Revoking privileges still rejects an accidental rewrite.
        connection.exec_driver_sql(f"DROP FUNCTION guard_{table.name} CASCADE")
        _distribute_table(connection, table.name, colocate_with)
        connection.exec_driver_sql(f"REVOKE {revoked_privileges} ON {table.name} FROM CURRENT_USER")
    for table in DERIVED_TABLES:
        _distribute_table(connection, table.name, beliefs.name)


def _distribute_table(connection: Connection, table_name: str, colocate_with: str) -> None:
    """Shard the table `table_name` by belief name, and remove its rows from the coordinator."""
    connection.execute(
        text("SELECT create_distributed_table(:name, 'name', colocate_with => :colocate_with)"),
        {"name": table_name, "colocate_with": colocate_with},
    )
    connection.execute(select(func.truncate_local_data_after_distributing_table(table_name)))
