"""Connect an operator's command directly to the database."""

from contextlib import closing

import click

from beliefdb import settings
lazy from beliefdb.ledger import Ledger
lazy from beliefdb.store import migration
lazy from beliefdb.store.backends import create_backend

database_option = click.option(
    "--database",
    metavar="URL",
    default=settings.DEFAULT_DATABASE,
    envvar=settings.DATABASE_ENV_VAR,
    show_envvar=True,
    help="An SQLite file, postgresql://USER:PASSWORD@HOST/DATABASE, or a libpq connection string.",
)


def open_ledger(database: str, create: bool = False) -> closing[Ledger]:
    """Return a context manager for the ledger in `database`.

    If `create` is true, create or migrate the database. Otherwise it must have the current schema.
    """
    if create:
        backend = create_backend(database)
        if backend.is_absent():
            click.echo(
                f"Creating a new database, {backend.address}. "
                "A server that uses another database is not affected.",
                err=True,
            )
        migration.upgrade_database(database)
    else:
        migration.require_current_schema(database)
    return closing(Ledger(database))
