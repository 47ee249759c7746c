"""Define the `purge` command."""

import click

from beliefdb.cli.database_options import database_option, open_ledger
from beliefdb.cli.selection_options import (
    NAME_OR_SELECTION_MESSAGE,
    format_belief_count,
    iter_selected_rows,
    with_selection,
)
from beliefdb.errors import Invalid, NotFound, format_value
lazy from beliefdb.audit.purge_batch import purge_batch, verify_purge_target
lazy from beliefdb.ledger import Ledger
lazy from beliefdb.ledger.write.purge import get_archived_row, purge_beliefs
lazy from beliefdb.schemas.selection import Selection
lazy from beliefdb.store.rows import BeliefRow

_WIPE_WARNING = "Rewriting the database's files blocks writers, and on Postgres readers too."


@click.command("purge")
@click.argument("name", required=False)
@with_selection
@click.option(
    "--version", type=int, help="Erase only the batch of this version, and rebuild the chain without it."
)
@click.option("--reason", help="With --version, the reason to record in the history.")
@click.option(
    "--wipe/--no-wipe",
    "should_wipe",
    default=True,
    help="Rewrite the database's files now, or leave that to `beliefdb db wipe`.",
)
@click.option("--yes", "is_confirmed", is_flag=True, help="Do not ask for confirmation.")
@database_option
def purge_archived_beliefs(
    name: str | None,
    selection: Selection | None,
    version: int | None,
    reason: str | None,
    should_wipe: bool,
    is_confirmed: bool,
    database: str,
) -> None:
    """Permanently delete archived beliefs, or one batch of any belief.

    With --prefix or --label, it deletes the archived beliefs of the selection in one transaction.

    Example: beliefdb purge sepsis:test
    """
    if (name is None) == (selection is None):
        raise click.UsageError(NAME_OR_SELECTION_MESSAGE)
    if selection is not None and version is not None:
        raise click.UsageError("--version needs the NAME of one belief")
    if reason is not None and version is None:
        raise click.UsageError("--reason needs --version, because a purged belief has no history")
    with open_ledger(database) as ledger:
        if should_wipe and not is_confirmed:
            click.echo(_WIPE_WARNING, err=True)
        if selection is not None:
            _purge_beliefs(ledger, _select_archived_rows(ledger, selection), is_confirmed)
        elif version is None:
            _purge_beliefs(ledger, [get_archived_row(ledger.reader, name or "")], is_confirmed)
        else:
            _purge_batch(ledger, name or "", version, reason, is_confirmed)
        if should_wipe:
            ledger.database.wipe_erased_content(rebuild=True)
        else:
            click.echo("The database's files can hold the content until you run `beliefdb db wipe`")


def _select_archived_rows(ledger: Ledger, selection: Selection) -> list[BeliefRow]:
    """Return the archived beliefs of `selection`, and report how many others it has."""
    rows = list(iter_selected_rows(ledger, selection))
    if not rows:
        raise NotFound(selection.describe_no_match())
    archived_rows = [row for row in rows if row.archived]
    if not archived_rows:
        raise Invalid("no selected belief is archived; archive them first, with `beliefdb archive`")
    if active_count := len(rows) - len(archived_rows):
        click.echo(f"Not archived, and therefore kept: {format_belief_count(active_count)}", err=True)
    return archived_rows


def _purge_beliefs(ledger: Ledger, rows: list[BeliefRow], is_confirmed: bool) -> None:
    """Delete the archived beliefs of `rows`, after asking for confirmation unless `is_confirmed`."""
    subject, pronoun = format_value(rows[0].name), "its"
    if len(rows) > 1:
        subject, pronoun = f"{len(rows):,} beliefs, {subject} to {format_value(rows[-1].name)},", "their"
    entry_count = sum(row.version + 1 for row in rows)
    description = f"{subject} and {pronoun} {entry_count:,} entries from {ledger.database.backend.address}"
    if not is_confirmed:
        click.confirm(f"Delete {description}? {pronoun.title()} receipts will no longer verify", abort=True)
    purge_beliefs(ledger.database, rows)
    click.echo(f"Deleted {description}")


def _purge_batch(ledger: Ledger, name: str, version: int, reason: str | None, is_confirmed: bool) -> None:
    """Erase the batch at `version` of belief `name`, after asking for confirmation unless `is_confirmed`."""
    row = verify_purge_target(ledger.database, name, version)
    address = ledger.database.backend.address
    description = f"the batch at version {version} of {format_value(row.name)} from {address}"
    if not is_confirmed:
        click.confirm(
            f"Delete {description}? Receipts of that and later versions will no longer verify", abort=True
        )
    receipt = purge_batch(ledger.database, row, version, reason)
    click.echo(f"Deleted {description}. Version {receipt.version} records this, with hash {receipt.hash}")
