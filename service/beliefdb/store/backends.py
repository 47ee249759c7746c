"""Encapsulate the differences between SQLite and Postgres: durability settings, write locking and erasure."""

import math
import shutil
import sqlite3
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from sqlalchemy import URL, Connection, Engine, create_engine, event, text
from sqlalchemy.exc import DBAPIError

from beliefdb import limits
from beliefdb.errors import StartupError
from beliefdb.store import citus, postgres_wipe, sqlite_wipe
from beliefdb.store.database_url import PostgresTarget, parse_database_url
from beliefdb.store.failover import FailoverMonitor
from beliefdb.store.file_lock import FileLock, create_private_file

# This key is present in `Connection.info` if Citus has sharded the tables.
SHARDED_INFO_KEY = "sharded"

# A write transaction on Postgres is rolled back when its client has been silent for this long, so that a
# frozen or disconnected server does not keep its beliefs locked.
STALLED_TRANSACTION_TIMEOUT_SECONDS = 20

_MIN_SQLITE_VERSION = (3, 33)
# Earlier releases are reported to lose commits when two connections write and checkpoint concurrently.
_MIN_CONCURRENT_CHECKPOINT_VERSION = (3, 51, 3)
_SQLITE_PRAGMAS = (
    "journal_mode = WAL",
    "synchronous = FULL",
    "fullfsync = ON",  # On macOS, a plain fsync leaves data in the drive's cache.
    "secure_delete = ON",
    "temp_store = MEMORY",  # Otherwise every large group commit spills its statement journal to a file.
    f"journal_size_limit = {2**26}",
)
# After a low-priority write, the SQLite write lock is probed for other writers. If there is one, the next
# low-priority write is delayed by a multiple of the time for which this one held the lock.
_CONTENTION_PROBE_COUNT = 3
_CONTENTION_PROBE_INTERVAL_SECONDS = 0.001
_BACKOFF_MULTIPLIER = 3
_CHECKPOINT_RETRY_INTERVAL_SECONDS = 0.02
_LOW_DISK_SPACE_BYTES = 2**20
# The wait for the rewrites of other redactions, each of which takes seconds in a large ledger.
_REWRITE_LOCK_TIMEOUT_SECONDS = 120

# Every statement is written to use an index. The Postgres planner relies on statistics from the last
# ANALYZE, so after a large load it would otherwise scan a belief's whole history for every page.
_FORCE_INDEX_SCANS = "; ".join(
    f"SET LOCAL {setting} = off"
    for setting in ("enable_seqscan", "enable_hashjoin", "enable_mergejoin", "jit")
)
# The Citus setting propagates later SET LOCAL commands to the worker nodes. Plain Postgres ignores it.
_POSTGRES_BEGIN = "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL citus.propagate_set_commands = 'local'"
_SHORT_LOCK_TIMEOUT_SECONDS = 0.25
# These timeouts detect an unreachable database host within 30 seconds. The URL can override any of them.
_DEFAULT_CONNECTION_PARAMETERS = {
    "application_name": "beliefdb",
    "connect_timeout": "5",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "tcp_user_timeout": "25000",
}
# `idle_in_transaction_session_timeout` misses a client that stalls in the middle of a statement or a result.
# Only a transaction that has locked or written a row has a `backend_xid`.
_TERMINATE_STALLED_WRITERS = text("""
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND usename = current_user
        AND application_name = current_setting('application_name')
        AND backend_xid IS NOT NULL AND state = 'active' AND wait_event IN ('ClientRead', 'ClientWrite')
        AND state_change < clock_timestamp() - make_interval(secs => :timeout_seconds)
""")
_STALLED_WRITER_CHECK_INTERVAL_SECONDS = 1


class Backend(Protocol):
    """Define the operations that depend on the database engine."""

    # The URL to display in messages. It contains no password.
    address: str
    # The SQL that begins a write transaction.
    begin_write: str
    # The same for a group commit, whose writes must not all block on one locked belief.
    begin_with_short_timeout: str
    # The SQL that begins a transaction for reading history, or None if no transaction is needed.
    # The transaction holds no snapshot between statements.
    begin_read: str | None
    failover_monitor: FailoverMonitor

    def create_engine(self, pool_size: int) -> Engine:
        """Create an engine with a pool of `pool_size` connections."""

    def connect_writer(self, engine: Engine, low_priority: bool) -> AbstractContextManager[Connection]:
        """Return a connection of `engine` that holds the locks which a writer needs before BEGIN."""

    def is_absent(self) -> bool:
        """Return whether connecting would create an empty database."""

    def is_disk_space_low(self) -> bool:
        """Return whether the database's disk is known to be almost full."""

    def terminate_stalled_writers(self, connection: Connection) -> None:
        """Roll back the transactions of servers that have stopped responding, where that is possible."""

    def wipe_metadata_copies(self) -> None:
        """Remove the stale copies of redacted labels and display names, while other writes continue."""

    def wipe_erased_content(self, connection: Connection, rebuild: bool) -> bool:
        """Remove erased content from the database files, and return False if open readers prevent it.

        `connection` must come from `connect_writer`. Set `rebuild` if rows were deleted. A rebuild
        rewrites the whole ledger.
        """

    def prepare_migration(self, connection: Connection) -> None:
        """Check the database's requirements and block other migrations, inside the migration transaction."""


class SQLiteBackend:
    """Implement `Backend` for an SQLite file, serializing writers with a lock file."""

    begin_write = "BEGIN IMMEDIATE"
    begin_with_short_timeout = begin_write
    begin_read: str | None = None

    def __init__(self, path: Path) -> None:
        if sqlite3.sqlite_version_info < _MIN_SQLITE_VERSION:
            raise StartupError(f"Python has SQLite {sqlite3.sqlite_version}; beliefdb needs 3.33 or later")
        self._path = path.expanduser().resolve()
        self._write_lock = FileLock(self._path, "-lock")
        self._low_priority_lock = FileLock(self._path, "-lock-large")
        self._rewrite_lock = FileLock(self._path, "-lock-wipe")
        self.address = f"sqlite:///{self._path}"
        # No connection is registered with it, because a file does not fail over.
        self.failover_monitor = FailoverMonitor()

    def create_engine(self, pool_size: int) -> Engine:
        url = URL.create("sqlite", database=str(self._path))
        engine = _create_pooled_engine(url, pool_size, {"timeout": limits.LOCK_TIMEOUT_SECONDS})
        event.listen(engine, "do_connect", self._create_file)
        event.listen(engine, "connect", self._configure_connection)
        return engine

    def connect_writer(self, engine: Engine, low_priority: bool) -> AbstractContextManager[Connection]:
        # A lock file is used because SQLite's busy handler polls, which starves writers.
        deadline = time.monotonic() + limits.LOCK_TIMEOUT_SECONDS
        if low_priority:
            return self._connect_low_priority_writer(engine, deadline)
        return self._connect_with_write_lock(engine, deadline)

    def is_absent(self) -> bool:
        return not self._path.exists() or self._path.stat().st_size == 0

    def is_disk_space_low(self) -> bool:
        try:
            return shutil.disk_usage(self._path).free < _LOW_DISK_SPACE_BYTES
        except OSError:
            return False

    def terminate_stalled_writers(self, connection: Connection) -> None:
        # Only the process that holds a file lock can release it.
        pass

    def wipe_metadata_copies(self) -> None:
        # A low-priority write changes the settings of its connection, so the connection is not shared.
        engine = self.create_engine(1)

        @contextmanager
        def begin_transaction() -> Iterator[Connection]:
            with self.connect_writer(engine, low_priority=True) as connection:
                connection.exec_driver_sql(self.begin_write)
                yield connection
                connection.exec_driver_sql("COMMIT")

        try:
            with self._rewrite_lock.acquire(time.monotonic() + _REWRITE_LOCK_TIMEOUT_SECONDS):
                sqlite_wipe.rewrite_metadata_tables(begin_transaction)
        finally:
            engine.dispose()

    def wipe_erased_content(self, connection: Connection, rebuild: bool) -> bool:
        if rebuild:
            sqlite_wipe.drop_spare_tables(connection)
            for statement in ("PRAGMA temp_store = FILE", "VACUUM", "PRAGMA temp_store = MEMORY"):
                connection.exec_driver_sql(statement)
        # The busy handler waits for readers, but not for the checkpoint that follows a low-priority write.
        deadline = time.monotonic() + limits.LOCK_TIMEOUT_SECONDS
        while connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar():
            if time.monotonic() >= deadline:
                return False
            time.sleep(_CHECKPOINT_RETRY_INTERVAL_SECONDS)
        return True

    def prepare_migration(self, connection: Connection) -> None:
        # The write lock already excludes other migrations.
        pass

    @contextmanager
    def _connect_with_write_lock(self, engine: Engine, deadline: float) -> Iterator[Connection]:
        """Yield a connection under the write lock. An open transaction is rolled back before its release."""
        with self._write_lock.acquire(deadline), engine.connect() as connection:
            yield connection

    @contextmanager
    def _connect_low_priority_writer(self, engine: Engine, deadline: float) -> Iterator[Connection]:
        """Yield a connection under the write lock, then back off if other writers are contending for it.

        A second lock file serializes low-priority (large) writes and stays locked during the backoff,
        so waiting small writes get most of the time. Copying a large write from the log to the database
        takes almost as long as the write, so that is done after the write lock is released, where it is safe.
        """
        defers_checkpoint = sqlite3.sqlite_version_info >= _MIN_CONCURRENT_CHECKPOINT_VERSION
        with self._low_priority_lock.acquire(deadline):
            with self._connect_with_write_lock(engine, deadline) as connection:
                acquired_at = time.monotonic()
                if defers_checkpoint:
                    connection.exec_driver_sql("PRAGMA wal_autocheckpoint = 0")
                yield connection
                held_seconds = time.monotonic() - acquired_at
            if defers_checkpoint:
                # The commit is already durable, and a later write repeats a checkpoint that fails.
                with suppress(DBAPIError), engine.connect() as connection:
                    connection.exec_driver_sql("PRAGMA wal_checkpoint(PASSIVE)")
            if self._is_write_lock_contended():
                max_backoff_seconds = limits.LOCK_TIMEOUT_SECONDS / 5
                time.sleep(min(_BACKOFF_MULTIPLIER * held_seconds, max_backoff_seconds))

    def _is_write_lock_contended(self) -> bool:
        """Return whether another writer holds the write lock at any of several probes."""
        for _ in range(_CONTENTION_PROBE_COUNT):
            time.sleep(_CONTENTION_PROBE_INTERVAL_SECONDS)
            if self._write_lock.is_held():
                return True
        return False

    def _create_file(self, *_event_arguments: object) -> None:
        """Create a missing database file with mode 0600. SQLite gives its other files the same mode."""
        # After an OS error, SQLite fails to open the file too, and reports that.
        with suppress(OSError):
            create_private_file(self._path)

    @staticmethod
    def _configure_connection(driver_connection: sqlite3.Connection, _pool_entry: object) -> None:
        """Set the text decoding and the pragmas of a new connection."""
        # Replace invalid UTF-8, so that corrupted text is reported by `verify` and is not a database error.
        driver_connection.text_factory = partial(str, errors="replace")
        for pragma in _SQLITE_PRAGMAS:
            driver_connection.execute(f"PRAGMA {pragma}")


class PostgresBackend:
    """Implement `Backend` for Postgres, with or without Citus. Writers are serialized by row locks."""

    begin_read: str | None = f"""
        {_POSTGRES_BEGIN};
        SET LOCAL enable_sort = off;
        SET LOCAL enable_material = off;
        SET LOCAL enable_bitmapscan = off;
        SET LOCAL max_parallel_workers_per_gather = 0;
        {_FORCE_INDEX_SCANS}
    """

    def __init__(self, target: PostgresTarget) -> None:
        self.begin_write = self._build_begin_write(limits.LOCK_TIMEOUT_SECONDS)
        self.begin_with_short_timeout = self._build_begin_write(_SHORT_LOCK_TIMEOUT_SECONDS)
        self.address = target.address
        self.failover_monitor = FailoverMonitor()
        self._parameters = _DEFAULT_CONNECTION_PARAMETERS | target.parameters | {"client_encoding": "utf8"}
        if "," in str(self._parameters.get("host") or self._parameters.get("hostaddr")):
            # By default, libpq selects the first host that responds, even if it is read-only.
            self._parameters.setdefault("target_session_attrs", "read-write")
        self._next_stalled_writer_check = -math.inf

    def create_engine(self, pool_size: int) -> Engine:
        engine = _create_pooled_engine(URL.create("postgresql+psycopg"), pool_size, self._parameters)
        event.listen(engine, "connect", self._configure_connection)
        event.listen(engine, "connect", self.failover_monitor.register_connection)
        event.listen(engine, "checkout", self.failover_monitor.reject_expired_connection)
        return engine

    def connect_writer(self, engine: Engine, low_priority: bool) -> AbstractContextManager[Connection]:
        return engine.connect()

    def is_absent(self) -> bool:
        return False

    def is_disk_space_low(self) -> bool:
        # Postgres does not report its free space.
        return False

    def terminate_stalled_writers(self, connection: Connection) -> None:
        if time.monotonic() >= self._next_stalled_writer_check:
            self._next_stalled_writer_check = time.monotonic() + _STALLED_WRITER_CHECK_INTERVAL_SECONDS
            parameters = {"timeout_seconds": STALLED_TRANSACTION_TIMEOUT_SECONDS}
            connection.execute(_TERMINATE_STALLED_WRITERS, parameters)

    def wipe_metadata_copies(self) -> None:
        # They are dead rows, which remain until a rebuild.
        pass

    def wipe_erased_content(self, connection: Connection, rebuild: bool) -> bool:
        # Only a rewrite clears the files, and it blocks every reader and writer, so a redaction omits it.
        return postgres_wipe.rewrite_tables(connection) if rebuild else True

    def prepare_migration(self, connection: Connection) -> None:
        encoding = connection.exec_driver_sql("SHOW server_encoding").scalar()
        if encoding != "UTF8":
            raise StartupError(f"{self.address} has the encoding {encoding}; beliefdb needs UTF8")
        # Another server's migration can hold the lock for any time, and a migration can need table scans.
        connection.exec_driver_sql("SET LOCAL lock_timeout = 0; SET LOCAL enable_seqscan = on")
        connection.exec_driver_sql("SELECT pg_advisory_xact_lock(hashtext('beliefdb migration'))")

    @staticmethod
    def _build_begin_write(lock_timeout_seconds: float) -> str:
        """Return the SQL that begins a write transaction.

        The settings are transaction-local, so neither a server default nor a pooler can override them.
        """
        return f"""
            {_POSTGRES_BEGIN};
            SET LOCAL synchronous_commit = on;
            SET LOCAL lock_timeout = '{lock_timeout_seconds}s';
            SET LOCAL idle_in_transaction_session_timeout = '{STALLED_TRANSACTION_TIMEOUT_SECONDS}s';
            {_FORCE_INDEX_SCANS}
            """

    @staticmethod
    def _configure_connection(driver_connection: Any, pool_entry: Any) -> None:
        """Disable prepared statements behind a connection pooler, and record whether the tables are sharded.

        A pooler is detected when `pg_backend_pid()` differs from the PID of the handshake. It can switch
        the server connection between transactions, which loses prepared statements.
        """
        (backend_pid,) = driver_connection.execute("SELECT pg_backend_pid()").fetchone()
        if backend_pid != driver_connection.info.backend_pid:
            driver_connection.prepare_threshold = None
        if citus.is_distributed(driver_connection):
            pool_entry.info[SHARDED_INFO_KEY] = True
        driver_connection.commit()


def create_backend(database_url: str) -> Backend:
    """Return the backend for `database_url`: a URL, a libpq connection string, or an SQLite file's path."""
    target = parse_database_url(database_url)
    return SQLiteBackend(target) if isinstance(target, Path) else PostgresBackend(target)


def _create_pooled_engine(url: URL, pool_size: int, connect_args: dict[str, Any]) -> Engine:
    """Create an engine in autocommit mode: a read takes one round trip, and a writer issues BEGIN itself."""
    return create_engine(
        url,
        isolation_level="AUTOCOMMIT",
        pool_size=pool_size,
        max_overflow=0,
        pool_use_lifo=True,
        pool_timeout=limits.LOCK_TIMEOUT_SECONDS,
        hide_parameters=True,
        connect_args=connect_args,
    )
