"""Run the migrations, as Alembic's entry point.

`upgrade_database` passes a connection in the configuration. The `alembic` command passes none, and then
migrates BELIEFDB_DATABASE in the same way as `beliefdb db upgrade`.
"""

from contextlib import closing

from alembic import context
from alembic.util import CommandError
from sqlalchemy import Connection

from beliefdb import settings
from beliefdb.errors import StartupError
from beliefdb.store import Database
from beliefdb.store.migration import begin_migration
from beliefdb.store.tables import metadata


def run_migrations(connection: Connection) -> None:
    """Run the requested migrations on `connection`, which is in a migration transaction."""
    context.configure(connection=connection, target_metadata=metadata)
    context.run_migrations()


def migrate_configured_database() -> None:
    """Connect to the database that the environment names, and run the requested migrations."""
    try:
        with (
            closing(Database(settings.get_database_url())) as database,
            begin_migration(database, context.config) as connection,
        ):
            run_migrations(connection)
    except StartupError as error:
        raise CommandError(str(error)) from error


if context.is_offline_mode():
    raise CommandError("beliefdb migrates a live database only, so --sql is not supported")
if "connection" in context.config.attributes:
    run_migrations(context.config.attributes["connection"])
else:
    migrate_configured_database()
