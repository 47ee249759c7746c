"""Insert rows with one set of parameters for each."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import asdict, astuple
from sqlalchemy import Connection, Table, insert


def insert_rows(connection: Connection, table: Table, rows: Sequence[Struct]) -> None:
    """Insert `rows`, whose fields have the names and the order of the columns of `table`."""
    if connection.dialect.name == "sqlite":
        # SQLAlchemy takes as long to bind a row by name as SQLite takes to insert it.
        connection.exec_driver_sql(str(insert(table).compile(connection)), list(map(astuple, rows)))
    else:
        connection.execute(insert(table), list(map(asdict, rows)))
