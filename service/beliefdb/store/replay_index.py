"""Index replayed entries in a temporary file, so that verifying an export uses constant memory."""

import sqlite3

import msgspec

from beliefdb.chain.entry import Entry
from beliefdb.chain.replay import DUPLICATE_KEY_MESSAGE, ChainIntegrityError, IndexedEntry
from beliefdb.errors import Unavailable


class TemporaryEntryIndex:
    """Implement `EntryIndex` on a temporary SQLite database, for one belief at a time."""

    def __init__(self) -> None:
        # An empty path makes SQLite spill to a temporary file, which it deletes on close.
        self._connection = sqlite3.connect("")
        self._connection.executescript("""
            PRAGMA journal_mode = OFF;
            PRAGMA cache_size = -32768;
            CREATE TABLE past (version INTEGER PRIMARY KEY, statistics, retracted_by, key, turn, revision);
            CREATE UNIQUE INDEX keys ON past (key, turn) WHERE key IS NOT NULL;
        """)

    def add_entry(self, entry: Entry) -> None:
        """Index `entry`, and mark the entry that it retracts, if any.

        Raise `ChainIntegrityError` if an entry with the same `key` and `key_turn` is already indexed.
        """
        row = (
            entry.version,
            msgspec.json.encode(entry.statistics),
            entry.key,
            entry.key_turn,
            entry.revision,
        )
        try:
            self._connection.execute("INSERT INTO past VALUES (?, ?, NULL, ?, ?, ?)", row)
        except sqlite3.IntegrityError:
            raise ChainIntegrityError(entry.version, DUPLICATE_KEY_MESSAGE) from None
        except sqlite3.OperationalError as error:
            raise Unavailable(f"cannot write to the temporary directory (TMPDIR): {error}") from error
        if entry.retracts is not None:
            self._connection.execute(
                "UPDATE past SET retracted_by = ? WHERE version = ?", (entry.version, entry.retracts)
            )

    def get_by_version(self, version: int) -> IndexedEntry | None:
        """Return the entry with `version`, or None if there is none."""
        return self._find_entry("version = ?", version)

    def get_by_key(self, key: str, turn: int) -> IndexedEntry | None:
        """Return the entry with `key` whose `key_turn` is `turn`, or None if there is none."""
        return self._find_entry("key = ? AND turn = ?", key, turn)

    def clear(self) -> None:
        """Delete all entries, so that the index can be reused for the next belief."""
        self._connection.execute("DELETE FROM past")

    def close(self) -> None:
        """Close the database, which deletes its temporary file."""
        self._connection.close()

    def _find_entry(self, condition: str, *parameters: object) -> IndexedEntry | None:
        """Return the entry that matches the SQL `condition`, or None if there is none."""
        query = f"SELECT version, statistics, retracted_by, revision FROM past WHERE {condition}"
        row = self._connection.execute(query, parameters).fetchone()
        if row is None:
            return None
        version, statistics_json, retracted_by, revision = row
        return IndexedEntry(version, msgspec.json.decode(statistics_json), retracted_by, revision)
