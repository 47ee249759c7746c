"""Migrate a database to this release's schema, and check its revision."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection, exc, select

from beliefdb import settings
from beliefdb.errors import StartupError, Unavailable, format_value
from beliefdb.store import citus
from beliefdb.store.backends import create_backend
from beliefdb.store.database import Database
from beliefdb.store.dialect_statements import DialectStatements
from beliefdb.store.rows import BeliefRow
from beliefdb.store.tables import beliefs
from beliefdb.store.time_buckets import UPDATE_INTERVAL
from beliefdb.store.transaction import Transaction
lazy from beliefdb.chain.replay import CORRUPTION_ERRORS


def upgrade_database(database_url: str) -> str:
    """Apply all pending migrations in one transaction, and return the database's address for display."""
    # A database that needs no migration is not locked, so that a server can start during a long write.
    with suppress(StartupError):
        return require_current_schema(database_url)
    config = _create_alembic_config()
    with closing(Database(database_url)) as database, begin_migration(database, config) as connection:
        config.attributes["connection"] = connection
        command.upgrade(config, "head")
        _fill_time_buckets(connection)
    return database.backend.address


def distribute_database(database_url: str) -> str:
    """Upgrade the database, shard its tables on Citus, and return its address for display."""
    upgrade_database(database_url)
    config = _create_alembic_config()
    with closing(Database(database_url)) as database, begin_migration(database, config) as connection:
        citus.distribute_tables(connection)
    return database.backend.address


def require_current_schema(database_url: str) -> str:
    """Return the database's address, or raise `StartupError` unless it exists and has the latest revision.

    Nothing is written. This stops a command from treating a mistyped `database_url` as an empty ledger.
    """
    backend = create_backend(database_url)
    if backend.is_absent():
        raise StartupError(f"{backend.address} does not exist; specify another database with --database")
    engine = backend.create_engine(1)
    config = _create_alembic_config()
    try:
        with engine.connect() as connection:
            revision = _get_validated_revision(connection, config, backend.address)
    except exc.DBAPIError as error:
        raise _create_startup_error(backend.address, error) from error
    finally:
        engine.dispose()
    if revision is None:
        raise StartupError(
            f"{backend.address} does not contain a ledger; specify another database with --database"
        )
    if revision != ScriptDirectory.from_config(config).get_current_head():
        raise StartupError(f"{backend.address} is from an earlier release; run `beliefdb db upgrade`")
    return backend.address


@contextmanager
def begin_migration(database: Database, config: Config) -> Iterator[Connection]:
    """Yield a connection in a transaction that excludes other migrations.

    Raise `StartupError` if the database fails or has a revision that the scripts of `config` do not define.
    """
    address = database.backend.address
    try:
        with database.begin_transaction() as connection:
            database.backend.prepare_migration(connection)
            _get_validated_revision(connection, config, address)
            yield connection
    except (exc.DBAPIError, OSError, Unavailable) as error:
        raise _create_startup_error(address, error) from error


def _fill_time_buckets(connection: Connection) -> None:
    """Bring the time buckets of every long history up to date, which needs the current schema."""
    transaction = Transaction(connection, DialectStatements(connection.dialect, is_sharded=False))
    transaction.disable_idle_timeout()
    for row in connection.execute(select(beliefs).where(beliefs.c.version >= UPDATE_INTERVAL)).all():
        # A damaged history must still open, so that it can be verified. It is then read without buckets.
        connection.exec_driver_sql("SAVEPOINT time_buckets")
        try:
            transaction.update_time_buckets(BeliefRow(*row))
        except CORRUPTION_ERRORS:
            connection.exec_driver_sql("ROLLBACK TO time_buckets")
        connection.exec_driver_sql("RELEASE time_buckets")


def _create_alembic_config() -> Config:
    """Return an Alembic configuration that points to the packaged migration scripts."""
    script_directory = str(settings.get_data_directory("migrations"))
    config = Config()
    # ConfigParser would treat a single percent sign as interpolation.
    config.set_main_option("script_location", script_directory.replace("%", "%%"))
    return config


def _get_validated_revision(connection: Connection, config: Config, address: str) -> str | None:
    """Return the database's revision, or None if it has none. Raise `StartupError` if it is unknown."""
    known_revisions = {script.revision for script in ScriptDirectory.from_config(config).walk_revisions()}
    revisions = MigrationContext.configure(connection).get_current_heads()
    if unknown_revisions := set(revisions) - known_revisions:
        raise StartupError(
            f"{address} has the revision {format_value(unknown_revisions.pop())}, so a newer release of "
            "beliefdb or another program wrote it. Upgrade beliefdb, or choose another database"
        )
    return revisions[0] if revisions else None


def _create_startup_error(address: str, error: Exception) -> StartupError:
    """Return a `StartupError` with the driver's message for `error`."""
    driver_error = getattr(error, "orig", error)
    return StartupError(f"cannot use {address}: {driver_error}".strip())
