"""Define the `db` commands, which maintain the database."""

import click

from beliefdb.cli.database_options import database_option, open_ledger
lazy from beliefdb.store import migration


@click.group("db")
def manage_database() -> None:
    """Maintain the database: migrate it, shard it, or clear erased content."""


@manage_database.command("upgrade")
@database_option
def upgrade_database(database: str) -> None:
    """Create the tables, or migrate them to this release's schema.

    Example: beliefdb db upgrade --database beliefs.db
    """
    address = migration.upgrade_database(database)
    click.echo(f"{address} is up to date")


@manage_database.command("distribute")
@database_option
def distribute_database(database: str) -> None:
    """Shard the ledger by belief across the workers of a Citus cluster. Stop every server first.

    Example: beliefdb db distribute --database postgresql://coordinator/beliefs
    """
    address = migration.distribute_database(database)
    click.echo(f"{address} is sharded by belief")


@manage_database.command("wipe")
@database_option
def wipe_erased_content(database: str) -> None:
    """Rewrite the database's files without the content that was redacted or purged.

    Writers are blocked until it finishes, and on Postgres so are readers.

    Example: beliefdb db wipe
    """
    with open_ledger(database) as ledger:
        ledger.database.wipe_erased_content(rebuild=True)
    click.echo(
        f"Rewrote {ledger.database.backend.address}. Backups, replicas and Postgres's WAL are unchanged."
    )
