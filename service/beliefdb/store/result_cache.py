"""Provide a cache of computed results that the processes of one server share."""

import logging
import sqlite3
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from threading import Lock

log = logging.getLogger(__name__)

# At about 130 bytes each, they fit in the 64 MB of shared memory that Docker provides by default.
_MAX_RESULT_COUNT = 200_000
_SETUP_SCRIPT = """
    PRAGMA synchronous = OFF;
    CREATE TABLE IF NOT EXISTS results (key BLOB PRIMARY KEY, value BLOB NOT NULL);
"""
# A replaced row gets a new rowid, so this evicts the results that were stored longest ago.
_EVICT_RESULTS = """
    DELETE FROM results WHERE rowid <= (SELECT rowid FROM results ORDER BY rowid DESC LIMIT 1 OFFSET ?)
"""


class ResultCache:
    """Map bytes to bytes in a temporary SQLite database. An I/O error is logged, and acts as a cache miss."""

    def __init__(self, path: Path | None, capacity: int = _MAX_RESULT_COUNT) -> None:
        """Connect lazily to the file at `path`, or to a private database in memory if it is None."""
        self._path = path
        self._capacity = capacity
        self._lock = Lock()
        self._connection: sqlite3.Connection | None = None

    def get_values(self, keys: Collection[bytes]) -> dict[bytes, bytes]:
        """Return the cached values of up to 32,766 `keys`, by key."""
        query = f"SELECT key, value FROM results WHERE key IN ({','.join('?' * len(keys))})"
        with self._lock, _log_errors():
            return dict(self._connect().execute(query, tuple(keys)))
        return {}

    def put_values(self, values: Mapping[bytes, bytes]) -> None:
        """Cache `values`, and evict the oldest ones above the capacity."""
        if not values:
            return
        with self._lock, _log_errors(), self._connect() as connection:
            connection.executemany("REPLACE INTO results VALUES (?, ?)", values.items())
            connection.execute(_EVICT_RESULTS, (self._capacity,))

    def close(self) -> None:
        """Close the connection. The cache reconnects if it is used again."""
        with self._lock:
            if self._connection:
                self._connection.close()
                self._connection = None

    def _connect(self) -> sqlite3.Connection:
        """Return the connection, which is opened on first use."""
        if self._connection is None:
            with ExitStack() as on_error:
                connection = sqlite3.connect(self._path or ":memory:", check_same_thread=False)
                on_error.callback(connection.close)
                connection.executescript(_SETUP_SCRIPT)
                on_error.pop_all()
            self._connection = connection
        return self._connection


@contextmanager
def _log_errors() -> Iterator[None]:
    """Log and suppress an SQLite error, such as that of a full disk."""
    try:
        yield
    except sqlite3.Error as error:
        log.warning("the result cache failed, so results are computed again: %s", error)
