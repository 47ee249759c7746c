"""Apply the writes of one transaction in memory, and then save them together.

Each write changes copies of the beliefs' states, so a rejected write does not affect the others.
"""

from collections.abc import Collection, Sequence
from typing import Any, Protocol

from msgspec import Struct

from beliefdb.chain.entry import Entry, Receipt
from beliefdb.chain.head import Change, Head
from beliefdb.chain.payload import Payload
from beliefdb.errors import Refusal
from beliefdb.ledger.record_source import RecordSource
from beliefdb.ledger.state_loader import (
    StateLoader,
    create_belief_not_found_error,
    create_version_not_found_error,
)
from beliefdb.store import Transaction
from beliefdb.store.rows import BeliefRow, Record
from beliefdb.validation import timestamps

# Records by (belief name, idempotency key).
type _RecordsByKey = dict[tuple[str, str | None], Record]
# Records by (belief name, version).
type _RecordsByVersion = dict[tuple[str, int], Record]


class WriteCommand[Result](Protocol):
    """Represent a write request that has been validated as far as is possible without a lock."""

    def get_belief_names(self) -> Collection[str]:
        """Return the names of the beliefs that must be locked for this write."""

    def get_idempotency_keys(self) -> Collection[tuple[str, str]]:
        """Return the pairs of (belief name, idempotency key) whose latest records must be loaded."""

    def apply_to(self, changes: PendingChanges, /) -> Result:
        """Append this write's entries to `changes` and return its result, or raise a `Refusal`."""


class WriteResult(Struct, frozen=True):
    """Identify the entry of a write: a new one or, if `replayed`, the one that its key created earlier."""

    receipt: Receipt
    replayed: bool = False


class PendingChanges:
    """Collect the changes of one write, as an overlay on the state of its unit of work."""

    def __init__(self, unit_of_work: _UnitOfWork) -> None:
        self._unit_of_work = unit_of_work
        self.record_source = unit_of_work.record_source
        self.now = unit_of_work.now
        self.heads: dict[str, Head] = {}
        self.latest_entries: dict[str, Entry] = {}
        self.records_by_key: _RecordsByKey = {}
        self.new_records: _RecordsByVersion = {}
        # Earlier records, with this write's retractions and redactions applied.
        self.corrected_records: _RecordsByVersion = {}

    def find_head(self, name: str) -> Head | None:
        """Return this write's mutable copy of the state of belief `name`, or None if it does not exist."""
        if name not in self.heads and name in self._unit_of_work.heads:
            self.heads[name] = self._unit_of_work.heads[name].copy()
        return self.heads.get(name)

    def get_head(self, name: str) -> Head:
        """Return the same as `find_head`, but raise `NotFound` if belief `name` does not exist."""
        head = self.find_head(name)
        if head is None:
            raise create_belief_not_found_error(name)
        return head

    def find_latest_record_by_key(self, name: str, key: str | None) -> Record | None:
        """Return the latest record of belief `name` with `key`, including unsaved changes, or None."""
        record = self.records_by_key.get((name, key)) or self._unit_of_work.records_by_key.get((name, key))
        if record is None:
            return None
        return self._find_unsaved_record(name, record.row.version) or record

    def get_record(self, head: Head, version: int) -> Record:
        """Return the belief's record at `version`, including unsaved changes, or raise `NotFound`."""
        record = self._find_unsaved_record(head.name, version)
        if record is None:
            record = self.record_source.get_records(head.name, [version]).get(version)
        if record is None:
            raise create_version_not_found_error(head.name, version, head.version)
        return record

    def append_change(
        self, head: Head, change: Change, payload: Payload | None, target: Record | None = None
    ) -> WriteResult:
        """Append an entry for `change` to `head`. `target` is the record that it retracts or redacts."""
        hashed_entry = head.append_change(change, self.now)
        head.advance_metadata(hashed_entry.entry, payload)
        record = Record.from_entry(hashed_entry, payload)
        self.heads[head.name] = head
        self.latest_entries[head.name] = hashed_entry.entry
        self.new_records[head.name, head.version] = record
        if change.key is not None:
            self.records_by_key[head.name, change.key] = record
        if target is not None:
            corrected_record = target.apply_correction(hashed_entry.entry)
            self.corrected_records[head.name, target.row.version] = corrected_record
        return WriteResult(hashed_entry.to_receipt())

    def _find_unsaved_record(self, name: str, version: int) -> Record | None:
        """Return the most recent form of a record that this transaction has created or corrected, or None."""
        record_id = (name, version)
        return (
            self.corrected_records.get(record_id)
            or self.new_records.get(record_id)
            or self._unit_of_work.corrected_records.get(record_id)
            or self._unit_of_work.new_records.get(record_id)
        )


class StoredState(Struct, frozen=True):
    """Hold the rows of the beliefs of some writes, and the latest records of their idempotency keys."""

    rows: dict[str, BeliefRow]
    records_by_key: _RecordsByKey


class _UnitOfWork:
    """Accumulate the changes of the successful writes of one transaction."""

    def __init__(self, record_source: RecordSource, state_loader: StateLoader, stored: StoredState) -> None:
        """Load the states of the beliefs in `stored`."""
        self.record_source = record_source
        self._state_loader = state_loader
        self.stored_rows = stored.rows
        self.records_by_key = stored.records_by_key
        self.heads = {name: state_loader.load_latest(record_source, row) for name, row in stored.rows.items()}
        self.now = timestamps.get_current_time()
        self.latest_entries: dict[str, Entry] = {}
        self.new_records: _RecordsByVersion = {}
        self.corrected_records: _RecordsByVersion = {}

    def apply_write(self, write: WriteCommand[Any]) -> object:
        """Merge the changes of `write` and return its result, or discard them and return its `Refusal`."""
        changes = PendingChanges(self)
        try:
            result = write.apply_to(changes)
        except Refusal as error:
            return error.with_traceback(None)
        self.heads |= changes.heads
        self.latest_entries |= changes.latest_entries
        self.records_by_key |= changes.records_by_key
        self.new_records |= changes.new_records
        self.corrected_records |= changes.corrected_records
        return result

    def build_rows(self) -> list[BeliefRow]:
        """Return the rows of the changed beliefs, and cache their new states."""
        rows = []
        for name, latest_entry in self.latest_entries.items():
            head = self._state_loader.cache_state(self.heads[name])
            rows.append(BeliefRow.from_head(head, latest_entry))
        return rows

    def save_changes(self, transaction: Transaction, rows: list[BeliefRow]) -> None:
        """Write `rows`, the result of `build_rows`, and the new entries to `transaction`."""
        transaction.save_beliefs(rows, self.stored_rows)
        transaction.save_entries(list(self.new_records.values()))
        for row in rows:
            stored_row = self.stored_rows.get(row.name)
            transaction.update_time_buckets(row, stored_row.version if stored_row else 0)


class StagedWrites:
    """Apply large writes before their transaction, so that it holds the write lock only to insert them.

    This is optimistic concurrency control. Every change to a belief changes its row, so the staged entries
    are valid if the rows are the same when the transaction locks them.
    """

    def __init__(
        self,
        record_source: RecordSource,
        state_loader: StateLoader,
        writes: Sequence[WriteCommand[Any]],
        stored: StoredState,
    ) -> None:
        """Apply `writes` to `stored` in memory, and set `outcomes` to the result or the `Refusal` of each."""
        self._state_loader = state_loader
        self._writes = writes
        self._unit_of_work = _UnitOfWork(record_source, state_loader, stored)
        self.outcomes = [self._unit_of_work.apply_write(write) for write in writes]
        self._rows = self._unit_of_work.build_rows()

    def save_writes(self, transaction: Transaction) -> list[object]:
        """Save the writes and return their outcomes. If a belief has changed, apply them again first."""
        if transaction.lock_beliefs(_get_belief_names(self._writes)) != self._unit_of_work.stored_rows:
            return apply_writes(transaction, self._state_loader, self._writes)
        self._unit_of_work.save_changes(transaction, self._rows)
        return self.outcomes


def apply_writes(
    transaction: Transaction, state_loader: StateLoader, writes: Sequence[WriteCommand[Any]]
) -> list[object]:
    """Apply and save `writes` in order, and return the result or the `Refusal` of each."""
    unit_of_work = _UnitOfWork(transaction, state_loader, lock_stored_state(transaction, writes))
    outcomes = [unit_of_work.apply_write(write) for write in writes]
    unit_of_work.save_changes(transaction, unit_of_work.build_rows())
    return outcomes


def _get_belief_names(writes: Sequence[WriteCommand[Any]]) -> set[str]:
    """Return the names of the beliefs that `writes` must lock."""
    return {name for write in writes for name in write.get_belief_names()}


def lock_stored_state(transaction: Transaction, writes: Sequence[WriteCommand[Any]]) -> StoredState:
    """Lock the beliefs of `writes`, and return their rows and the records of their idempotency keys."""
    rows = transaction.lock_beliefs(_get_belief_names(writes))
    keys = {(name, key) for write in writes for name, key in write.get_idempotency_keys() if name in rows}
    return StoredState(rows, transaction.get_latest_records_by_key(keys))
