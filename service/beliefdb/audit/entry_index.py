"""Look up a belief's earlier entries in the live database during replay."""

from beliefdb.chain.replay import IndexedEntry
from beliefdb.store import Database
from beliefdb.store.rows import Record


class DatabaseEntryIndex:
    """Implement `EntryIndex` on the history table, whose constraints make `key` and `key_turn` unique."""

    def __init__(self, database: Database, name: str) -> None:
        self._database = database
        self._name = name
        self._prefetched_by_version: dict[int, Record] = {}
        self._prefetched_by_key: dict[tuple[str | None, int], Record] = {}

    def prefetch_retracted_records(self, page: list[Record]) -> None:
        """Load every record that `page` retracts in one query, instead of one query for each retraction."""
        # A corrupt SQLite column can have any type.
        versions = {record.row.retracts for record in page if type(record.row.retracts) is int}
        records: dict[int, Record] = {}
        if versions:
            records = self._database.run_read(lambda queries: queries.get_records(self._name, versions))
        self._prefetched_by_version = records
        self._prefetched_by_key = {
            (record.row.key, record.row.key_turn): record for record in records.values()
        }

    def get_by_version(self, version: int) -> IndexedEntry | None:
        record = self._prefetched_by_version.get(version)
        if record is None:
            record = self._database.run_read(lambda queries: queries.get_record(self._name, version))
        return _to_indexed_entry(record)

    def get_by_key(self, key: str, turn: int) -> IndexedEntry | None:
        record = self._prefetched_by_key.get((key, turn))
        if record is None:
            record = self._database.run_read(lambda queries: queries.get_record_by_key(self._name, key, turn))
        return _to_indexed_entry(record)


def _to_indexed_entry(record: Record | None) -> IndexedEntry | None:
    """Return the fields of `record` that replay needs, or None if there is no record."""
    if record is None:
        return None
    entry = record.parse_entry().entry
    return IndexedEntry(record.row.version, entry.statistics, record.retracted_by, entry.revision)
