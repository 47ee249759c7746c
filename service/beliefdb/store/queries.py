"""Provide the read queries that run on one connection."""

from collections.abc import Collection, Iterable, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

import msgspec
from sqlalchemy import ColumnElement, Connection, Executable, Select, bindparam, func, select

from beliefdb import limits
from beliefdb.schemas.selection import Selection
from beliefdb.store.dialect_statements import DialectStatements
from beliefdb.store.import_queries import ImportQueries
from beliefdb.store.label_index import (
    SELECT_LABEL_ROWS,
    LabelRow,
    bind_labels_rarest_first,
    select_labelled_beliefs,
)
from beliefdb.store.read_statements import (
    SELECT_ACTIVE_BATCH_PAGE,
    SELECT_CHAIN_HEADS,
    SELECT_ENTRY_SIZES,
    SELECT_ENTRY_SUMMARIES,
    SELECT_FULL_RECORDS,
    SELECT_LATEST_BATCHES,
    SELECT_LATEST_OBSERVATION_TIME,
    SELECT_MAX_VERSIONS_AND_BELIEF,
    SELECT_METADATA_UPDATES,
    SELECT_NEXT_NAMES,
    SELECT_RECORD_RANGE,
    SELECT_RECORDS,
    SELECT_RECORDS_BY_VERSION,
    SELECT_TEXTS,
    SELECT_VERSION_AT_TIME,
    suppress_index,
)
from beliefdb.store.rows import BeliefRow, ChainHead, EntrySize, HistoryRow, Record, TokenRow
from beliefdb.store.tables import BLANK_SALT, beliefs, history, labels, payloads, sessions, tokens
from beliefdb.store.timeline import TimelineQueries
from beliefdb.store.window_versions import select_window_versions
lazy from beliefdb.chain.view import Window

# `prefix + _MAX_SUFFIX` is an upper bound on every name or key that starts with `prefix`.
_MAX_SUFFIX = chr(0x10FFFF) * limits.MAX_KEY_LENGTH

# A scan of history starts with this many rows, and `next_page_size` sizes each later page.
FIRST_PAGE_SIZE = 16
_MAX_PAGE_GROWTH_FACTOR = 8
_TARGET_PAGE_CHARACTERS = 2**20


class Queries(ImportQueries):
    """Run read queries on one connection.

    Each statement sees the data committed before it starts, so a long-running job holds no snapshot open.
    All times are in microseconds since the Unix epoch.
    """

    def __init__(self, connection: Connection, statements: DialectStatements) -> None:
        self._connection = connection
        self._statements = statements

    @property
    def timeline(self) -> TimelineQueries:
        """The queries by observation time, on the same connection."""
        return TimelineQueries(self._connection)

    def get_beliefs(self, names: Iterable[str]) -> dict[str, BeliefRow]:
        """Return the rows of the existing beliefs among `names`, by name."""
        return self._fetch_belief_rows(self._statements.select_beliefs, names)

    def find_locked_beliefs(self, names: Collection[str]) -> set[str]:
        """Return the names among `names` whose rows are locked by another transaction."""
        existing_rows = self.get_beliefs(names)
        unlocked_rows = self._fetch_belief_rows(self._statements.lock_beliefs_skip_locked, names)
        return existing_rows.keys() - unlocked_rows.keys()

    def list_beliefs(
        self,
        selection: Selection,
        after: str,
        limit: int,
        archived: bool | None,
        search: str,
        time: int | None,
    ) -> list[BeliefRow]:
        """Return up to `limit` beliefs that have the prefix and the labels of `selection`, in name order.

        The names sort after `after`. A non-empty `search` must occur in the name, ignoring case. `archived`
        filters unless it is None. The labels are those at `time`, or the current ones if it is None.
        """
        parameters: dict[str, Any] = {
            "min_name": max(selection.prefix, after),
            "max_name": selection.prefix + _MAX_SUFFIX,
            "limit": limit,
            "time": time,
        }
        query: Select[*tuple[Any, ...]] = select(beliefs)
        name: ColumnElement[str] = beliefs.c.name
        if selection.labels:
            query, name = select_labelled_beliefs(len(selection.labels), time is not None), labels.c.name
            parameters |= bind_labels_rarest_first(self._connection, selection.labels, parameters)
        query = query.where(name >= bindparam("min_name"), name <= bindparam("max_name"), name != after)
        if search:
            query = query.where(name.icontains(search, autoescape=True))
        if archived is not None:
            query = query.where(beliefs.c.archived == archived)
        rows = self._connection.execute(query.order_by(name).limit(bindparam("limit")), parameters)
        return [BeliefRow(*row) for row in rows]

    def list_label_rows(self, name: str) -> list[LabelRow]:
        """Return the rows of belief `name` in the label index."""
        return [LabelRow(*row) for row in self._connection.execute(SELECT_LABEL_ROWS, {"name": name})]

    def list_metadata_updates(self, name: str, max_version: int, limit: int) -> list[Record]:
        """Return the last `limit` "update_metadata" records up to `max_version`, newest first."""
        parameters = {"name": name, "max_version": max_version, "limit": limit}
        return [build_record(row) for row in self._connection.execute(SELECT_METADATA_UPDATES, parameters)]

    def get_prefix_fingerprint(self, prefix: str) -> tuple[Any, ...]:
        """Return sums that change when a belief whose name starts with `prefix` is written to or purged."""
        query = select(func.count(), func.sum(beliefs.c.version), func.sum(beliefs.c.recorded_at % 2**30))
        query = query.where(beliefs.c.name >= prefix, beliefs.c.name <= prefix + _MAX_SUFFIX)
        return tuple(self._connection.execute(query).one())

    def get_next_name(self, after: str) -> str | None:
        """Return the first belief name that sorts after `after`, or None if there is none.

        All ledger tables are searched, so that an audit finds a history whose `beliefs` row is missing.
        """
        next_names = self._connection.execute(SELECT_NEXT_NAMES, {"after": after}).one()
        return min(filter(None, next_names), default=None)

    def get_row_and_max_version(self, name: str) -> tuple[BeliefRow | None, int | None]:
        """Return the row of belief `name` and its highest stored version, both from one snapshot."""
        row: Sequence[Any] = self._connection.execute(SELECT_MAX_VERSIONS_AND_BELIEF, {"name": name}).one()
        max_history_version, max_payload_version, *belief_columns = row
        versions = [version for version in (max_history_version, max_payload_version) if version is not None]
        belief_row = None if belief_columns[0] is None else BeliefRow(*belief_columns)
        return belief_row, max(versions, default=None)

    def list_chain_heads(self) -> list[ChainHead]:
        """Return the head of every belief in name order, all from one snapshot."""
        return [ChainHead(*row) for row in self._connection.execute(SELECT_CHAIN_HEADS)]

    def list_records(
        self,
        name: str,
        min_version: int,
        max_version: int,
        limit: int,
        descending: bool = False,
        key: str | None = None,
    ) -> list[Record]:
        """Return up to `limit` records of belief `name` from `min_version` to `max_version` inclusive.

        If `key` is set, return only the records with that key.
        """
        filter_by_key = key is not None
        parameters = {
            "name": name,
            "min_version": min_version,
            "max_version": max_version,
            "limit": limit,
            "key": key,
        }
        rows = self._connection.execute(SELECT_RECORD_RANGE[descending, filter_by_key], parameters).all()
        return [build_record(row) for row in rows]

    def list_window_records(self, name: str, versions: range, window: Window, limit: int) -> list[Record]:
        """Return the first `limit` records of `versions`, in their order, that are batches in `window`."""
        matches = select_window_versions(self._connection, name, versions, window, limit)
        records = self.get_records(name, matches)
        return [records[version] for version in matches if version in records]

    def list_entry_sizes(self, name: str, max_version: int, limit: int) -> list[EntrySize]:
        """Return the sizes of the last `limit` entries of belief `name` up to `max_version`, latest first."""
        parameters = {"name": name, "max_version": max_version, "limit": limit}
        return [EntrySize(*row) for row in self._connection.execute(SELECT_ENTRY_SIZES, parameters)]

    def get_entry_length(self, name: str, version: int) -> int:
        """Return the number of characters in the entry of belief `name` at `version`."""
        query = select(func.length(history.c.entry)).where(
            history.c.name == name, history.c.version == version
        )
        return self._connection.scalar(query) or 0

    def get_records(self, name: str, versions: Collection[int]) -> dict[int, Record]:
        """Return the existing records of belief `name` among `versions`, by version."""
        parameters = {"name": name, "versions": list(versions)}
        rows = self._connection.execute(SELECT_RECORDS_BY_VERSION, parameters).all()
        return {record.row.version: record for record in map(build_record, rows)}

    def get_record(self, name: str, version: int) -> Record | None:
        """Return the record of belief `name` at `version`, or None if there is none."""
        return self.get_records(name, [version]).get(version)

    def get_texts(self, names: Collection[str], version: int) -> dict[str, str]:
        """Return the `texts` of each of the beliefs `names` that has a payload at `version`, by name."""
        rows = self._connection.execute(SELECT_TEXTS, {"names": list(names), "version": version})
        return {row[0]: row[1] for row in rows}

    def get_record_by_key(self, name: str, key: str, key_turn: int) -> Record | None:
        """Return the record of belief `name` with `key` and `key_turn`, or None if there is none."""
        query = SELECT_RECORDS.where(
            history.c.name == name, history.c.key == key, history.c.key_turn == key_turn
        )
        rows = self._connection.execute(query).all()
        return build_record(rows[0]) if rows else None

    def list_latest_batches(self, name: str, prefix: str, after: str, limit: int) -> list[Record]:
        """Return the latest batch of up to `limit` keys of belief `name`, in key order.

        The keys start with `prefix` and sort after `after`.
        """
        parameters = {
            "name": name,
            "min_key": max(prefix, after),
            "max_key": prefix + _MAX_SUFFIX,
            "excluded_key": after,
            "limit": limit,
        }
        rows = self._connection.execute(SELECT_LATEST_BATCHES, parameters).all()
        return [build_record(row) for row in rows]

    def list_retractions(self, name: str, version: int, limit: int) -> list[tuple[int, int]]:
        """Return up to `limit` pairs of (retracting version, retracted version) as of `version`.

        The pairs are in descending order of the retracted version.
        """
        query = (
            select(history.c.version, history.c.retracts)
            .where(
                history.c.name == name,
                history.c.retracts.is_not(None),
                suppress_index(history.c.version) <= version,
            )
            .order_by(history.c.retracts.desc())
            .limit(limit)
        )
        return [(row[0], row[1]) for row in self._connection.execute(query)]

    def get_last_redaction_version(self, name: str, version: int) -> int:
        """Return the highest redaction version of belief `name` that is <= `version`, or 0 if it has none."""
        query = select(func.max(suppress_index(history.c.version))).where(
            history.c.name == name,
            history.c.redacts.is_not(None),
            suppress_index(history.c.version) <= version,
        )
        return self._connection.scalar(query) or 0

    def get_version_at_time(self, row: BeliefRow, timestamp: int) -> int | None:
        """Return the belief's last version recorded at or before `timestamp`, or None if there is none."""
        if row.recorded_at <= timestamp:
            return row.version
        parameters = {"name": row.name, "time": timestamp, "low": -1, "high": row.version}
        version: int = self._connection.execute(SELECT_VERSION_AT_TIME, parameters).scalar_one()
        return None if version < 0 else version

    def fetch_active_batch_page(
        self, name: str, version: int, end_time: int, after: tuple[int, int], limit: int
    ) -> list[str]:
        """Return the times, the versions and the statistics of a page of batches, as comma-separated JSON.

        The batches are not retracted as of `version`, and follow the pair of (time, version) `after`.
        """
        parameters = {
            "name": name,
            "version": version,
            "after_time": after[0],
            "after_version": after[1],
            "end_time": end_time,
            "limit": limit,
        }
        return [text or "" for text in self._connection.execute(SELECT_ACTIVE_BATCH_PAGE, parameters).one()]

    def fetch_entry_summaries(self, names: list[str], max_version: int) -> dict[str, str]:
        """Return each belief's entries up to `max_version`, as comma-separated JSON arrays in any order.

        An array holds `version`, `retracts`, `observed_at` and `statistics`.
        """
        rows = self._connection.execute(SELECT_ENTRY_SUMMARIES, {"names": names, "max_version": max_version})
        return {row[0]: row[1] for row in rows}

    def get_latest_observation_time(self, name: str, version: int) -> int | None:
        """Return the latest `observed_at` of the batches that are not retracted as of `version`."""
        parameters = {"name": name, "version": version}
        observed_at: int | None = self._connection.scalar(SELECT_LATEST_OBSERVATION_TIME, parameters)
        return observed_at

    def list_tokens(self) -> list[TokenRow]:
        """Return all tokens, including revoked ones, ordered by name and creation time."""
        query = select(tokens).order_by(tokens.c.name, tokens.c.created_at)
        return [TokenRow(*row) for row in self._connection.execute(query)]

    def get_session_token(self, session_hash: str, min_expiry: int, max_expiry: int) -> TokenRow | None:
        """Return the unrevoked token of a session that expires in (`min_expiry`, `max_expiry`], or None."""
        query = (
            select(tokens)
            .join(sessions, sessions.c.token_hash == tokens.c.hash)
            .where(sessions.c.hash == session_hash, tokens.c.revoked_at.is_(None))
            .where(sessions.c.ends_at > min_expiry, sessions.c.ends_at <= max_expiry)
        )
        rows = self._connection.execute(query).all()
        return TokenRow(*rows[0]) if rows else None

    def get_batch_size_bytes(self, record: Record) -> int:
        """Return the size of the batch that a partial `record` omits, or 0 if the record is complete."""
        if not record.is_partial():
            return 0
        query = select(func.length(payloads.c.batch)).where(
            payloads.c.name == record.row.name, payloads.c.version == record.row.version
        )
        return self._connection.scalar(query) or 0

    def load_full_record(self, record: Record) -> Record:
        """Return `record` with its batch, however large.

        A partial record is read again, so the result has no payload if it has been erased since.
        """
        if not record.is_partial():
            return record
        query = SELECT_FULL_RECORDS.where(
            history.c.name == record.row.name, history.c.version == record.row.version
        )
        row = self._connection.execute(query).one_or_none()
        return Record(record.row) if row is None else build_record(row)

    def _fetch_belief_rows(self, statement: Executable, names: Iterable[str]) -> dict[str, BeliefRow]:
        """Execute a query on `beliefs` for `names`, and return the rows by name."""
        rows = self._execute_routed(statement, [{"name": name} for name in names])
        return {row[0]: BeliefRow(*row) for row in rows}

    def _execute_routed(
        self, statement: Executable, input_rows: list[dict[str, Any]]
    ) -> Sequence[Sequence[Any]]:
        """Execute `statement` on `input_rows`, which all have the key "name", and return the result rows.

        If the tables are sharded, execute it once per belief, in name order.
        """
        if not self._statements.is_sharded:
            return self._execute_with_json_rows(statement, input_rows)
        get_name = itemgetter("name")
        result_rows: list[Sequence[Any]] = []
        for name, belief_rows in groupby(sorted(input_rows, key=get_name), get_name):
            result_rows.extend(self._execute_with_json_rows(statement, list(belief_rows), belief_name=name))
        return result_rows

    def _execute_with_json_rows(
        self, statement: Executable, input_rows: Sequence[object], **parameters: str
    ) -> Sequence[Sequence[Any]]:
        """Execute `statement` with `input_rows` as its JSON parameter `rows`, and return any result rows."""
        rows_json = msgspec.json.encode(input_rows).decode()
        sql, bind_parameters = self._statements.compile_statement(statement)
        result = self._connection.exec_driver_sql(sql, bind_parameters({"rows": rows_json, **parameters}))
        return result.all() if result.returns_rows else []


def build_record(row: Sequence[Any]) -> Record:
    """Convert a result row of `SELECT_RECORDS` or `SELECT_FULL_RECORDS` to a `Record`."""
    *history_columns, salt, texts, batch, retracted_by, redacted_by = row
    # On SQLite, a redacted payload is overwritten with blanks instead of being deleted.
    if salt == BLANK_SALT and redacted_by and str(texts).isspace() and not (batch or b"").strip(b"\0"):
        salt = texts = batch = None
    return Record(HistoryRow(*history_columns), salt, texts, batch, retracted_by, redacted_by)


def compute_next_page_size(row_count: int, character_count: int) -> int:
    """Return the row limit that makes the next page of a history scan about 1 MiB.

    The estimate assumes rows like those of the last page: `row_count` rows with `character_count` characters.
    """
    target_row_count = _TARGET_PAGE_CHARACTERS * row_count // (1 + character_count)
    return max(1, min(_MAX_PAGE_GROWTH_FACTOR * row_count, target_row_count))
