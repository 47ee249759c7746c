"""Manage connections and transactions, and retry transient failures."""

import logging
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial

from sqlalchemy import Connection, exc

from beliefdb.errors import Unavailable
from beliefdb.store import failures
from beliefdb.store.backends import SHARDED_INFO_KEY, create_backend
from beliefdb.store.dialect_statements import DialectStatements
from beliefdb.store.failures import LockTimeoutError
from beliefdb.store.queries import Queries
from beliefdb.store.rows import BeliefRow
from beliefdb.store.transaction import Transaction

__all__ = ["Database", "LockTimeoutError"]

_READ_POOL_SIZE = 5
_MAX_ATTEMPTS = 5

logger = logging.getLogger(__name__)


class Database:
    """Run reads and write transactions on one database, retrying transient failures."""

    def __init__(self, database_url: str, low_priority: bool = False) -> None:
        """Create the connection pools. Set `low_priority` in a process whose writes are large."""
        self.backend = create_backend(database_url)
        self.low_priority = low_priority
        # Writes have a dedicated connection, so that slow reads cannot delay them by exhausting the pool.
        self._write_engine = self.backend.create_engine(1)
        self._read_engine = self.backend.create_engine(_READ_POOL_SIZE)
        self._cached_connection: Connection | None = None
        # Whether a write has failed since the last successful write probe.
        self._has_write_failed = False
        # The remaining argument is whether the connection's tables are sharded.
        self._get_statements = cache(partial(DialectStatements, self._write_engine.dialect))

    def run_read[T](self, callback: Callable[[Queries], T]) -> T:
        """Run `callback` on a read connection and return its result. A retry calls it again."""
        return self._run_with_retries(partial(self._attempt_read, callback, self.backend.begin_read))

    def get_beliefs(self, names: Collection[str]) -> dict[str, BeliefRow]:
        """Return the rows of the existing beliefs among `names`, in one round trip without a transaction."""
        return self._run_with_retries(
            partial(self._attempt_read, lambda queries: queries.get_beliefs(names), begin_sql=None)
        )

    def get_beliefs_on_cached_connection(self, names: Collection[str]) -> dict[str, BeliefRow]:
        """Return the same as `get_beliefs`, reusing one connection. This method is not thread-safe.

        Checking a connection out of the pool costs as much as the query.
        """

        failover_monitor = self.backend.failover_monitor

        def attempt_read() -> dict[str, BeliefRow]:
            """Run the query, and cache the connection only if it succeeds."""
            if self._cached_connection and failover_monitor.is_expired(self._cached_connection.info):
                self._close_cached_connection()
            connection = self._cached_connection or self._read_engine.connect()
            self._cached_connection = None
            try:
                statements = self._get_statements(SHARDED_INFO_KEY in connection.info)
                rows = Queries(connection, statements).get_beliefs(names)
                self._reject_demoted_server(connection)
            except BaseException:
                connection.close()
                raise
            self._cached_connection = connection
            return rows

        return self._run_with_retries(attempt_read)

    def find_locked_beliefs(self, names: Collection[str]) -> set[str]:
        """Return the names among `names` whose rows are currently locked by a transaction.

        First roll back the transaction of any server that has stalled while it holds a lock.
        """

        def attempt_read() -> set[str]:
            """Terminate stalled writers, and then try the locks."""
            with self._read_engine.connect() as connection:
                self.backend.terminate_stalled_writers(connection)
            return self._attempt_read(
                lambda queries: queries.find_locked_beliefs(names), self.backend.begin_with_short_timeout
            )

        try:
            return self._run_with_retries(attempt_read)
        except LockTimeoutError:
            # The query skips locked rows, so a timeout means that the whole table is locked.
            return set(names)

    def run_write[T](
        self, callback: Callable[[Transaction], T], retryable: bool = True, short_lock_timeout: bool = False
    ) -> T:
        """Run `callback` in a write transaction, and return its result once the commit is durable.

        If `retryable` is true, `callback` can be called again after a rollback.

        A transaction that locks an empty set of beliefs is a readiness check. It succeeds even on a full
        disk, so a write probe follows it if a write has failed or the disk is almost full.
        """

        def attempt_write() -> tuple[T, bool]:
            """Run `callback` in one transaction. Return its result, and whether it was a readiness check."""
            with self.begin_transaction(short_lock_timeout) as connection:
                transaction = Transaction(
                    connection, self._get_statements(SHARDED_INFO_KEY in connection.info)
                )
                return callback(transaction), transaction.is_readiness_check

        try:
            result, is_readiness_check = self._run_with_retries(
                attempt_write, _MAX_ATTEMPTS if retryable else 1
            )
        except Unavailable as error:
            if not isinstance(error, LockTimeoutError):
                self._has_write_failed = True
            raise
        if is_readiness_check and (self._has_write_failed or self.backend.is_disk_space_low()):
            self._probe_writes()
        return result

    def wipe_erased_content(self, rebuild: bool = False, has_metadata: bool = False) -> None:
        """Remove erased content from the database files, after the commit of a redaction or a purge.

        Set `rebuild` to rewrite the whole ledger, which deleted rows require. Set `has_metadata` if the
        content includes labels or display names.
        """

        def attempt_wipe() -> bool:
            """Wipe under the write lock, and return whether it succeeded."""
            with self.backend.connect_writer(self._write_engine, low_priority=False) as connection:
                return self.backend.wipe_erased_content(connection, rebuild)

        with suppress(Unavailable):
            if has_metadata:
                self._run_with_retries(self.backend.wipe_metadata_copies)
            if self._run_with_retries(attempt_wipe):
                return
        raise Unavailable(
            "the erasure is recorded, but the database's files still hold the content, "
            "because the disk is full or another program is reading the database; "
            "when that is resolved, run `beliefdb db wipe`"
        )

    @contextmanager
    def begin_transaction(self, short_lock_timeout: bool = False) -> Iterator[Connection]:
        """Yield the write connection in a transaction, and commit when the block ends without an error.

        After an error, the pool rolls the transaction back when the connection is returned to it.
        """
        backend = self.backend
        begin_sql = backend.begin_with_short_timeout if short_lock_timeout else backend.begin_write
        with backend.connect_writer(self._write_engine, self.low_priority) as connection:
            connection.exec_driver_sql(begin_sql)
            yield connection
            try:
                connection.exec_driver_sql("COMMIT")
            except exc.DBAPIError as error:
                logger.error("the commit failed: %s", error.orig)
                raise Unavailable(
                    "the commit was not confirmed, so this write may or may not have been applied; "
                    "with a key, it is safe to send again"
                ) from error

    def close(self) -> None:
        """Close all connections."""
        self._close_cached_connection()
        self._read_engine.dispose()
        self._write_engine.dispose()

    def _close_cached_connection(self) -> None:
        """Return the cached connection, if there is one, to the pool."""
        if self._cached_connection:
            self._cached_connection.close()
            self._cached_connection = None

    def _probe_writes(self) -> None:
        """Commit a transaction that needs disk space and changes nothing, or raise `Unavailable`."""
        try:
            self.run_write(Transaction.write_probe)
        except Unavailable as error:
            raise Unavailable(
                "the database does not accept writes, because its disk is full or failing, or it is "
                "read-only or locked; nothing was changed"
            ) from error
        self._has_write_failed = False

    def _attempt_read[T](self, callback: Callable[[Queries], T], begin_sql: str | None) -> T:
        """Run `callback` once on a pooled connection, in a transaction if `begin_sql` is set."""
        with self._read_engine.connect() as connection:
            if begin_sql:
                connection.exec_driver_sql(begin_sql)
            statements = self._get_statements(SHARDED_INFO_KEY in connection.info)
            result = callback(Queries(connection, statements))
            if begin_sql:
                # On a rollback, psycopg would discard its prepared statements.
                connection.exec_driver_sql("COMMIT")
            self._reject_demoted_server(connection)
            return result

    def _reject_demoted_server(self, connection: Connection) -> None:
        """Raise `DisconnectionError` if what `connection` has just read may be stale after a failover."""
        if self.backend.failover_monitor.detect_demotion(connection.info):
            raise exc.DisconnectionError("the server has become read-only")

    def _run_with_retries[T](self, operation: Callable[[], T], max_attempts: int = _MAX_ATTEMPTS) -> T:
        """Call `operation`, retrying after a lost connection, a failover or a conflict, which change nothing.

        Raise `Unavailable` if the database fails and no retry is possible.
        """
        try:
            return operation()
        except (exc.DBAPIError, exc.DisconnectionError, exc.TimeoutError) as error:
            driver_error = getattr(error, "orig", error)
            is_retryable = (
                isinstance(error, exc.DisconnectionError)
                or getattr(error, "connection_invalidated", False)
                or failures.is_retryable_conflict(driver_error)
            )
            if is_retryable and max_attempts > 1:
                return self._run_with_retries(operation, max_attempts - 1)
            if failures.is_read_only_error(driver_error):
                self.backend.failover_monitor.expire_connections()
                if max_attempts > 1:
                    # One new connection shows whether the address has moved to another server.
                    return self._run_with_retries(operation, 1)
            if isinstance(error, exc.IntegrityError | exc.DataError | exc.ProgrammingError):
                # The cause is one write's data or a bug in this code. The database is still available.
                raise
            failure = failures.translate_failure(driver_error)
            if not isinstance(failure, LockTimeoutError):
                logger.error("the database failed: %s", driver_error)
            raise failure from error
