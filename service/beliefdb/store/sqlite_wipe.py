"""Rewrite the SQLite tables that hold copies of metadata, so that their pages keep no redacted text.

SQLite moves rows between pages as a table changes, and secure_delete leaves the stale copies until their page
is freed. Each table is therefore replaced by a copy, in short transactions between which other writes commit.
Triggers repeat those writes in the copy. An interrupted rewrite leaves only a spare table, which the next one
drops.
"""

import time
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager

from sqlalchemy import Connection, Table

from beliefdb.store.tables import beliefs, labels

type TransactionFactory = Callable[[], AbstractContextManager[Connection]]

_METADATA_TABLES = (beliefs, labels)
_ROWS_PER_STATEMENT = 100
_MAX_TRANSACTION_SECONDS = 0.05
# The row of a trigger that has the rowid, by event.
_TRIGGER_ROWS = {"insert": "NEW", "update": "NEW", "delete": "OLD"}
_SELECT_DEFINITION = "SELECT sql FROM sqlite_master WHERE type = 'table' AND name = ?"
_SELECT_DEPENDENTS = (
    "SELECT type, name, sql FROM sqlite_master WHERE type != 'table' AND tbl_name = ? AND sql IS NOT NULL"
)


def rewrite_metadata_tables(begin_transaction: TransactionFactory) -> None:
    """Free every page of `beliefs` and `labels`. The caller must exclude concurrent calls."""
    for table in _METADATA_TABLES:
        rewriter = _TableRewriter(table)
        rewriter.drain_spare_table(begin_transaction)
        rewriter.fill_spare_table(begin_transaction)
        with begin_transaction() as connection:
            rewriter.swap_tables(connection)
        rewriter.drain_spare_table(begin_transaction)


def drop_spare_tables(connection: Connection) -> None:
    """Drop what an interrupted rewrite has left, which can hold deleted rows."""
    connection.exec_driver_sql("BEGIN IMMEDIATE")
    for table in _METADATA_TABLES:
        _TableRewriter(table).drop_spare_table(connection)
    connection.exec_driver_sql("COMMIT")


class _TableRewriter:
    """Replace one table by a spare table, which is first its copy and then its previous contents."""

    def __init__(self, table: Table) -> None:
        self._name = table.name
        self._spare_name = f"{table.name}_spare"
        columns = ", ".join(f'"{column.name}"' for column in table.c)
        self._copy_rows = (
            f"INSERT OR IGNORE INTO {self._spare_name} (rowid, {columns}) "
            f"SELECT rowid, {columns} FROM {self._name}"
        )

    def fill_spare_table(self, begin_transaction: TransactionFactory) -> None:
        """Create the spare table, and make it a copy that follows every write."""
        with begin_transaction() as connection:
            definition = connection.exec_driver_sql(_SELECT_DEFINITION, (self._name,)).scalar_one()
            connection.exec_driver_sql(f"CREATE TABLE {self._spare_name} ({definition.partition('(')[2]}")
            for event, row in _TRIGGER_ROWS.items():
                connection.exec_driver_sql(f"""
                    CREATE TRIGGER {self._spare_name}_{event} AFTER {event} ON {self._name} BEGIN
                        DELETE FROM {self._spare_name} WHERE rowid = {row}.rowid;
                        {self._copy_rows} WHERE rowid = {row}.rowid;
                    END
                """)
            max_rowid = _get_max_rowid(connection, self._name)
        _execute_by_rowid(begin_transaction, self._copy_rows, max_rowid)

    def swap_tables(self, connection: Connection) -> None:
        """Exchange the names of the two tables, and move the triggers and indexes to the copy."""
        self._drop_copy_triggers(connection)
        dependents = connection.exec_driver_sql(_SELECT_DEPENDENTS, (self._name,)).all()
        _execute_statements(
            connection,
            [
                *(f'DROP {kind} "{name}"' for kind, name, _ in dependents),
                # Otherwise the triggers of other tables would follow the renamed table.
                "PRAGMA legacy_alter_table = ON",
                f"ALTER TABLE {self._name} RENAME TO swapped_table",
                f"ALTER TABLE {self._spare_name} RENAME TO {self._name}",
                f"ALTER TABLE swapped_table RENAME TO {self._spare_name}",
                "PRAGMA legacy_alter_table = OFF",
                *(definition for _, _, definition in dependents),
            ],
        )

    def drain_spare_table(self, begin_transaction: TransactionFactory) -> None:
        """Drop the spare table if it exists, after deleting its rows in short transactions."""
        with begin_transaction() as connection:
            if connection.exec_driver_sql(_SELECT_DEFINITION, (self._spare_name,)).first() is None:
                return
            self._drop_copy_triggers(connection)
            max_rowid = _get_max_rowid(connection, self._spare_name)
        _execute_by_rowid(begin_transaction, f"DELETE FROM {self._spare_name}", max_rowid)
        with begin_transaction() as connection:
            self.drop_spare_table(connection)

    def drop_spare_table(self, connection: Connection) -> None:
        """Drop the spare table and the triggers that write to it, if they exist."""
        self._drop_copy_triggers(connection)
        connection.exec_driver_sql(f"DROP TABLE IF EXISTS {self._spare_name}")

    def _drop_copy_triggers(self, connection: Connection) -> None:
        """Stop repeating writes in the spare table."""
        _execute_statements(
            connection, (f"DROP TRIGGER IF EXISTS {self._spare_name}_{event}" for event in _TRIGGER_ROWS)
        )


def _execute_by_rowid(begin_transaction: TransactionFactory, statement: str, max_rowid: int) -> None:
    """Apply `statement` to the rows up to `max_rowid`, in as many short transactions as that takes."""
    rowid = 0
    while rowid < max_rowid:
        with begin_transaction() as connection:
            deadline = time.monotonic() + _MAX_TRANSACTION_SECONDS
            while rowid < max_rowid:
                bounds = rowid, rowid + _ROWS_PER_STATEMENT
                connection.exec_driver_sql(f"{statement} WHERE rowid > ? AND rowid <= ?", bounds)
                rowid += _ROWS_PER_STATEMENT
                if time.monotonic() >= deadline:
                    break


def _get_max_rowid(connection: Connection, table_name: str) -> int:
    """Return the highest rowid of the table, or 0 if it is empty."""
    return connection.exec_driver_sql(f"SELECT max(rowid) FROM {table_name}").scalar() or 0


def _execute_statements(connection: Connection, statements: Iterable[str]) -> None:
    """Execute `statements` in order."""
    for statement in statements:
        connection.exec_driver_sql(statement)
