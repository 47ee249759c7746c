"""Restore an export into a database in a single transaction."""

import io

from beliefdb.audit.results import VerificationResult
from beliefdb.audit.verify_export import verify_export_file
from beliefdb.chain.entry import Entry, HashedEntry
from beliefdb.chain.head import Head
from beliefdb.chain.payload import Payload
from beliefdb.errors import Exists, Invalid, Unavailable, format_value
from beliefdb.store import Database, Transaction
from beliefdb.store.failures import LockTimeoutError
from beliefdb.store.rows import BeliefRow, Record

_MAX_BUFFERED_BYTES = 2**21


def restore_export(database: Database, file: io.BufferedReader) -> list[VerificationResult]:
    """Verify the export in `file` while loading it, and return one result for each belief.

    Nothing is committed if a belief fails verification or already exists in `database`.
    """
    try:
        return database.run_write(
            lambda transaction: _ExportLoader(transaction).load_file(file), retryable=False
        )
    except LockTimeoutError as error:
        raise Unavailable(
            "another restore or writer is creating the same beliefs or holds a lock, and nothing was changed"
        ) from error
    except _InsertConflictError as error:
        name = min(database.get_beliefs(error.names), default=min(error.names))
        raise Exists(
            f"{format_value(name)} already exists in this database: another restore or writer created it"
        ) from None


class _InsertConflictError(Exception):
    """Report that another transaction has stored one of the beliefs `names` since they were looked up."""

    def __init__(self, names: set[str]) -> None:
        super().__init__()
        self.names = names


class _ExportLoader:
    """Buffer the verified entries of an export, and insert them in bulk within one transaction."""

    def __init__(self, transaction: Transaction) -> None:
        self._transaction = transaction
        self._latest_head_and_entry: tuple[Head, Entry] | None = None
        self._buffered_rows: list[BeliefRow] = []
        self._buffered_records: list[Record] = []
        self._buffered_bytes = 0

    def load_file(self, file: io.BufferedReader) -> list[VerificationResult]:
        """Insert every belief in `file`. Raise Invalid at the first belief that fails verification."""
        self._transaction.disable_idle_timeout()
        results = []
        for result in verify_export_file(file, {}, on_entry=self._buffer_entry):
            if result.error is not None or self._latest_head_and_entry is None:
                raise Invalid(str(result))
            head, entry = self._latest_head_and_entry
            self._buffered_rows.append(BeliefRow.from_head(head, entry))
            results.append(result)
        self._flush_buffers()
        return results

    def _buffer_entry(self, head: Head, hashed_entry: HashedEntry, payload: Payload | None) -> None:
        """Buffer a verified entry, and flush the buffers if they exceed _MAX_BUFFERED_BYTES."""
        self._latest_head_and_entry = (head, hashed_entry.entry)
        self._buffered_records.append(Record.from_entry(hashed_entry, payload))
        self._buffered_bytes += len(hashed_entry.text)
        if payload is not None:
            self._buffered_bytes += len(payload.texts) + len(payload.batch)
        if self._buffered_bytes > _MAX_BUFFERED_BYTES:
            self._flush_buffers()

    def _flush_buffers(self) -> None:
        """Insert the buffered rows and records. Raise Exists if they create a belief that already exists."""
        new_names = [record.row.name for record in self._buffered_records if record.row.version == 0]
        if existing_beliefs := self._transaction.get_beliefs(new_names):
            name = next(iter(existing_beliefs))
            raise Exists(f"{format_value(name)} already exists in this database")
        if not self._transaction.insert_restored_rows(self._buffered_rows, self._buffered_records):
            names = {row.name for row in self._buffered_rows}
            raise _InsertConflictError(names | {record.row.name for record in self._buffered_records})
        self._buffered_rows = []
        self._buffered_records = []
        self._buffered_bytes = 0
