"""Provide the operations that run inside a write transaction."""

import secrets
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import asdict
from sqlalchemy import Executable, Table, bindparam, delete, insert, update
from sqlalchemy.exc import IntegrityError

from beliefdb.chain.entry import METADATA_KINDS
from beliefdb.store import label_index
from beliefdb.store.plain_insert import insert_rows
from beliefdb.store.queries import Queries, build_record
from beliefdb.store.rows import BeliefRow, HistoryRow, Record, TokenRow
from beliefdb.store.tables import BELIEF_TABLES, beliefs, history, payloads, sessions, tokens
from beliefdb.store.time_bucket_updater import update_buckets
from beliefdb.store.time_buckets import get_indexed_version
from beliefdb.store.timeline import BucketTable

# More than a small write needs, so that the space that a failed write leaves cannot satisfy the probe.
_WRITE_PROBE_BYTES = 2**18

# Entries of a greater mean length are inserted as plain parameters. Encoding them as one JSON parameter, and
# parsing that in the database, would triple the time under the write lock and double the memory.
_MAX_JSON_ROW_LENGTH = 4096
# SQLite inserts plain parameters in little over half the time, but its driver then releases the GIL for each
# row, which is slow in a worker with other threads. A write of more rows than this runs in a pool process.
_MAX_SQLITE_JSON_ROWS = 4000


class Transaction(Queries):
    """Extend `Queries` with locks and writes, on a connection that is in a write transaction."""

    # Whether the transaction has locked an empty set of beliefs.
    is_readiness_check = False

    def lock_beliefs(self, names: Collection[str]) -> dict[str, BeliefRow]:
        """Lock the rows of the existing beliefs among `names`, and return them by name."""
        self.is_readiness_check = not names
        return self._fetch_belief_rows(self._statements.lock_beliefs, names)

    def get_latest_records_by_key(
        self, keys: Iterable[tuple[str, str]]
    ) -> dict[tuple[str, str | None], Record]:
        """Return the latest record, if any, of each pair of (belief name, idempotency key) in `keys`.

        Call this after `lock_beliefs`. Joined to the locking statement, the query would use a snapshot
        from before the lock wait, and miss the keys committed during it.
        """
        input_rows = [{"name": name, "key": key} for name, key in keys]
        if not input_rows:
            return {}
        rows = self._execute_routed(self._statements.select_latest_records_by_key, input_rows)
        return {(record.row.name, record.row.key): record for record in map(build_record, rows)}

    def save_beliefs(self, rows: Sequence[BeliefRow], stored_rows: Mapping[str, BeliefRow]) -> None:
        """Update the `rows` whose names are in `stored_rows`, and insert the others."""
        new_rows = [row for row in rows if row.name not in stored_rows]
        if new_rows:
            # Insert in name order, so that writers that create the same beliefs do not deadlock.
            new_rows.sort(key=attrgetter("name"))
            self._insert_rows(self._statements.insert_beliefs, beliefs, new_rows)

        state_updates = []
        metadata_updates = []
        for row in rows:
            if row.name in stored_rows:
                state_updates.append(row.get_state_values())
                metadata = row.get_metadata_values()
                if metadata != stored_rows[row.name].get_metadata_values():
                    metadata_updates.append(metadata)
        if state_updates:
            self._execute_routed(self._statements.update_state, state_updates)
        if metadata_updates:
            self._execute_routed(self._statements.update_metadata, metadata_updates)

    def save_entries(self, records: Sequence[Record]) -> None:
        """Insert the history rows, payloads and labels of `records`, and erase what they redact."""
        history_rows = [record.row for record in records]
        if sum(len(row.entry) for row in history_rows) > _MAX_JSON_ROW_LENGTH * len(history_rows):
            self._connection.execute(insert(history), list(map(asdict, history_rows)))
        elif history_rows:
            self._insert_rows(self._statements.insert_history, history, history_rows)
        payload_rows = [
            {
                "name": record.row.name,
                "version": record.row.version,
                "salt": record.salt,
                "texts": record.texts,
                "batch": record.batch,
            }
            for record in records
            if record.salt is not None
        ]
        if payload_rows:
            self._connection.execute(insert(payloads), payload_rows)
        if metadata_records := [record for record in records if record.row.kind in METADATA_KINDS]:
            label_index.index_records(self._connection, metadata_records)
        for row in history_rows:
            if row.redacts is not None:
                self._erase_payload(row.name, row.redacts)

    def update_time_buckets(self, row: BeliefRow, previous_version: int = 0) -> None:
        """Index the saved entries of `row`'s belief by time, if that is due since `previous_version`."""
        indexed_version = get_indexed_version(row.version)
        if indexed_version > previous_version and row.totals is not None:
            table = BucketTable(self._connection, row.name)
            update_buckets(lambda callback: callback(self), table, row.name, indexed_version)

    def rebuild_time_buckets(self, row: BeliefRow) -> None:
        """Replace the time buckets of the belief in `row`, whose history has been rewritten."""
        BucketTable(self._connection, row.name).delete_all_buckets()
        self.update_time_buckets(row)

    def delete_beliefs(self, names: Iterable[str]) -> None:
        """Delete the rows of the beliefs `names` from all tables."""
        parameters = [{"belief_name": name} for name in names]
        for table in BELIEF_TABLES:
            self._connection.execute(
                delete(table).where(table.c.name == bindparam("belief_name")), parameters
            )

    def insert_restored_rows(self, rows: Sequence[BeliefRow], records: Sequence[Record]) -> bool:
        """Insert `rows` and `records`, or return False if one exists. The caller must then roll back."""
        try:
            self.save_beliefs(rows, {})
            self.save_entries(records)
        except IntegrityError:
            return False
        for row in rows:
            self.update_time_buckets(row)
        return True

    @contextmanager
    def allow_history_rewrite(self, name: str) -> Iterator[None]:
        """Let the block delete rows of the history and the payloads of the locked belief `name`.

        The triggers allow that only while `beliefs` has no row with the name, so the row is renamed. If it
        were deleted and inserted again, a writer that waits for its lock would find no belief.
        """
        if self._statements.is_sharded:
            # Sharded tables have no triggers.
            yield
            return
        # No belief's name contains a control character.
        temporary_name = f"{name}\n"
        self._connection.execute(update(beliefs).where(beliefs.c.name == name).values(name=temporary_name))
        yield
        self._connection.execute(update(beliefs).where(beliefs.c.name == temporary_name).values(name=name))

    def replace_history(self, rows: Sequence[HistoryRow]) -> None:
        """Overwrite consecutive versions of one belief with `rows`, inside `allow_history_rewrite`."""
        is_replaced = history.c.version.between(rows[0].version, rows[-1].version)
        self._connection.execute(delete(history).where(history.c.name == rows[0].name, is_replaced))
        self._insert_rows(self._statements.insert_history, history, rows)

    def delete_payload(self, name: str, version: int) -> None:
        """Delete the payload of belief `name` at `version`, inside `allow_history_rewrite`."""
        self._connection.execute(
            delete(payloads).where(payloads.c.name == name, payloads.c.version == version)
        )

    def insert_token(self, token: TokenRow) -> bool:
        """Insert `token`, or return False if an active token has its name. The caller must then roll back."""
        try:
            self._connection.execute(insert(tokens).values(asdict(token)))
        except IntegrityError:
            return False
        return True

    def revoke_token(self, name: str, revoked_at: int) -> bool:
        """Revoke the active token called `name`, and return whether there was one."""
        statement = (
            update(tokens)
            .where(tokens.c.name == name, tokens.c.revoked_at.is_(None))
            .values(revoked_at=revoked_at)
        )
        return bool(self._connection.execute(statement).rowcount)

    def delete_expired_sessions(self, now: int) -> None:
        """Delete the sessions that expire at or before `now`."""
        self._connection.execute(delete(sessions).where(sessions.c.ends_at <= now))

    def insert_session(self, session_hash: str, token_hash: str, expires_at: int) -> None:
        """Insert a session for the token with `token_hash`."""
        statement = insert(sessions).values(hash=session_hash, token_hash=token_hash, ends_at=expires_at)
        self._connection.execute(statement)

    def delete_session(self, session_hash: str) -> None:
        """Delete the session with `session_hash`, if it exists."""
        self._connection.execute(delete(sessions).where(sessions.c.hash == session_hash))

    def write_probe(self) -> None:
        """Insert and delete a large incompressible row, so that the commit needs a writable disk."""
        probe_hash = secrets.token_hex()
        self.insert_session(probe_hash, secrets.token_hex(_WRITE_PROBE_BYTES // 2), expires_at=0)
        self.delete_session(probe_hash)

    def disable_idle_timeout(self) -> None:
        """Let this transaction wait between statements for any time, such as for input from a pipe."""
        if self._connection.dialect.name == "postgresql":
            self._connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")

    def _erase_payload(self, name: str, version: int) -> None:
        """Erase the payload of belief `name` at `version`, and the index rows of its labels."""
        parameters = {"belief_name": name, "redacted_version": version}
        self._connection.execute(self._statements.erase_payload, parameters)
        label_index.delete_label_rows(self._connection, name, version)

    def _insert_rows(self, statement: Executable, table: Table, rows: Sequence[Struct]) -> None:
        """Insert `rows` into `table` with the prebuilt `statement`, unless a plain INSERT is better."""
        is_large = len(rows) > _MAX_SQLITE_JSON_ROWS and self._connection.dialect.name == "sqlite"
        # Citus would run INSERT ... SELECT as a COPY, whose errors omit the original cause.
        if is_large or self._statements.is_sharded:
            insert_rows(self._connection, table, rows)
        else:
            self._execute_with_json_rows(statement, rows)
