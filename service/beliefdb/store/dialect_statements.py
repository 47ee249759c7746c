"""Build the statements that depend on the dialect or on sharding. Most run on every request.

A statement on many rows takes them as one JSON parameter, `rows`. Its text is therefore constant, it cannot
exceed the limit on bind parameters, and a whole group of requests costs one round trip.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

from sqlalchemy import (
    ClauseElement,
    Column,
    ColumnElement,
    Delete,
    Dialect,
    Executable,
    FromClause,
    Insert,
    LargeBinary,
    Select,
    Table,
    Text,
    Update,
    any_,
    bindparam,
    cast,
    column,
    delete,
    func,
    insert,
    select,
    update,
)
from sqlalchemy.dialects.postgresql import JSON
from sqlalchemy.sql.compiler import SQLCompiler

from beliefdb.store.read_statements import IS_LATEST_FOR_KEY, SELECT_RECORDS
from beliefdb.store.rows import METADATA_COLUMNS, STATE_COLUMNS
from beliefdb.store.tables import BLANK_SALT, beliefs, history, payloads


class DialectStatements:
    """Hold the prebuilt statements for one dialect.

    If `is_sharded`, a SELECT or UPDATE applies only to the belief in the parameter `belief_name`, so that
    Citus routes it to a single shard.
    """

    def __init__(self, dialect: Dialect, is_sharded: bool) -> None:
        self._dialect = dialect
        self.compile_statement = cache(self._compile_statement)
        self._is_postgres = dialect.name == "postgresql"
        self.is_sharded = is_sharded

        self.select_beliefs = self._build_select_beliefs()
        # Every writer locks rows in name order, which prevents deadlocks. SQLite has no row locks, and
        # relies on the transaction's write lock.
        self.lock_beliefs = self.select_beliefs.order_by(beliefs.c.name).with_for_update()
        self.lock_beliefs_skip_locked = self.select_beliefs.with_for_update(skip_locked=True)
        self.select_latest_records_by_key = self._build_select_latest_records_by_key()

        self.insert_history = self._build_insert(history)
        self.insert_beliefs = self._build_insert(beliefs)
        self.update_state = self._build_update_beliefs(STATE_COLUMNS)
        self.update_metadata = self._build_update_beliefs(METADATA_COLUMNS)
        self.erase_payload = self._build_erase_payload()

    def _compile_statement(self, statement: Executable) -> tuple[str, Callable[[dict[str, Any]], Any]]:
        """Return the SQL of `statement`, and a function from its named parameters to the driver's.

        For statements this short, `Connection.execute` spends as long on its cache key and its parameters as
        the database spends on the statement. Their parameters and results need no conversion.
        """
        assert isinstance(statement, ClauseElement)
        compiled = statement.compile(dialect=self._dialect)
        assert isinstance(compiled, SQLCompiler)
        constants = compiled.params
        if compiled.positiontup is None:
            return compiled.string, constants.__or__
        names = compiled.positiontup
        return compiled.string, lambda values: tuple(map((constants | values).__getitem__, names))

    def _build_select_beliefs(self) -> Select[Any]:
        """Return a query for the beliefs that are named in `rows`."""
        if self.is_sharded:
            return select(beliefs).where(_match_belief_name(beliefs))
        names = select(self._build_input_table(beliefs.c.name))
        if self._is_postgres:
            # For a join instead of an array, the planner estimates 100 names and scans the table.
            return select(beliefs).where(beliefs.c.name == any_(func.array(names.scalar_subquery())))
        return select(beliefs).where(beliefs.c.name.in_(names))

    def _build_select_latest_records_by_key(self) -> Select[Any]:
        """Return a query for the latest record of each pair of name and key in `rows`."""
        if self.is_sharded:
            # Citus routes a query to a single shard only if every function in it is immutable.
            json_row = func.json_array_elements(cast(bindparam("rows", type_=Text), JSON))
            keys = func.array(select(func.json_extract_path_text(json_row, "key")).scalar_subquery())
            return SELECT_RECORDS.where(
                _match_belief_name(history), history.c.key == any_(keys), IS_LATEST_FOR_KEY
            )
        input_rows = self._build_input_table(history.c.name, history.c.key)
        candidates = history.alias("candidates")
        latest_version = (
            select(candidates.c.version)
            .where(candidates.c.name == input_rows.c.name, candidates.c.key == input_rows.c["key"])
            .order_by(candidates.c.key_turn.desc())
            .limit(1)
            .scalar_subquery()
        )
        return SELECT_RECORDS.where(history.c.name == input_rows.c.name, history.c.version == latest_version)

    def _build_insert(self, table: Table) -> Insert:
        """Return a statement that inserts `rows` into `table`."""
        return insert(table).from_select(list(table.c), select(self._build_input_table(*table.c)))

    def _build_update_beliefs(self, column_names: tuple[str, ...]) -> Update:
        """Return a statement that copies the columns `column_names` from `rows` to `beliefs`."""
        input_rows = self._build_input_table(beliefs.c.name, *(beliefs.c[name] for name in column_names))
        statement = update(beliefs).where(beliefs.c.name == input_rows.c.name)
        if self.is_sharded:
            statement = statement.where(_match_belief_name(beliefs))
        return statement.values({name: input_rows.c[name] for name in column_names})

    def _build_erase_payload(self) -> Delete | Update:
        """Return a statement that erases the payload of `belief_name` at `redacted_version`."""
        conditions = (
            payloads.c.name == bindparam("belief_name"),
            payloads.c.version == bindparam("redacted_version"),
        )
        if self._is_postgres:
            return delete(payloads).where(*conditions)
        # Deleting or resizing a row makes SQLite move adjacent rows, and even secure_delete then leaves
        # stale copies of them. Rows that are only appended, and overwritten at the same size, never move.
        texts_byte_count = func.length(cast(payloads.c.texts, LargeBinary))
        return (
            update(payloads)
            .where(*conditions)
            .values(
                salt=BLANK_SALT,
                texts=func.printf("%*s", texts_byte_count, ""),
                batch=func.zeroblob(func.length(payloads.c.batch)),
            )
        )

    def _build_input_table(self, *fields: Column[Any]) -> FromClause:
        """Return the parameter `rows`, a JSON array of objects, as a table with the columns `fields`."""
        rows_parameter = bindparam("rows", type_=Text)
        if self._is_postgres:
            typed_columns = [column(field.name, field.type) for field in fields]
            table = func.json_to_recordset(cast(rows_parameter, JSON)).table_valued(*typed_columns)
            return table.render_derived("input_rows", with_types=True)
        json_row = func.json_each(rows_parameter).table_valued("value").c.value
        columns = [func.json_extract(json_row, f"$.{field.name}").label(field.name) for field in fields]
        return select(*columns).subquery()


def _match_belief_name(table: Table) -> ColumnElement[bool]:
    """Return the condition on the distribution column of `table` that routes a statement to one shard."""
    return table.c.name == bindparam("belief_name", type_=Text)
