"""Define the `imports` commands, which list, show and undo recorded imports."""

import shlex
from itertools import islice

import click

from beliefdb.cli.client_options import CommandResult, with_client
lazy from beliefdb.client import Client
lazy from beliefdb.client.formatting import TextTable, format_inline
lazy from beliefdb.importer.report import format_count, format_skipped_rows
lazy from beliefdb.schemas.field_types import JsonObject
lazy from beliefdb.schemas.imports import ImportSummary

_MAX_LISTED_BELIEFS = 20
_REDACTED = "(redacted)"

_id_argument = click.argument("import_id", metavar="ID")


@click.group("imports")
def manage_imports() -> None:
    """List, show and undo imports."""


@manage_imports.command("list")
@click.option("--prefix", default="", help="Only the imports into beliefs whose names start with this.")
@click.option("--limit", type=click.IntRange(min=1), help="List at most this many imports.")
@with_client()
def list_imports(client: Client, prefix: str, limit: int | None) -> CommandResult:
    """List imports, newest first.

    Example: beliefdb imports list --prefix ae:
    """
    imports = list(islice(client.imports(prefix), limit))
    if not imports:
        return imports, TextTable(["No import is recorded."])
    header = ["id", "recorded", "file", "beliefs", "batches", "status"]
    rows = [
        [
            summary.id,
            format_inline(summary.recorded_at),
            summary.file or _REDACTED,
            _describe_beliefs(summary),
            f"{summary.batch_count:,}",
            summary.status.replace("_", " "),
        ]
        for summary in imports
    ]
    return imports, TextTable(header=header, rows=rows)


@manage_imports.command("show")
@_id_argument
@with_client()
def show_import(client: Client, import_id: str) -> CommandResult:
    """Show an import's file, options, skipped rows and beliefs.

    Example: beliefdb imports show 1a2d7a9c4f03b6e1
    """
    details = client.get_import(import_id)
    preamble = [
        f"Import {details.id}: {details.status.replace('_', ' ')}",
        f"Recorded: {format_inline(details.recorded_at)}" + (f" by {details.actor}" if details.actor else ""),
        f"File: {details.file or _REDACTED}",
        f"SHA-256: {details.sha256 or _REDACTED}",
        f"Options: {_REDACTED if details.options is None else _format_flags(details.options)}",
        *(format_skipped_rows(reason, skipped) for reason, skipped in (details.left_out or {}).items()),
    ]
    rows = [
        [belief.name, f"{belief.batch_count:,}", ", ".join(map(str, belief.provenance_versions))]
        for belief in details.beliefs[:_MAX_LISTED_BELIEFS]
    ]
    unlisted_count = len(details.beliefs) - len(rows)
    footnotes = [f"{format_count(unlisted_count, 'more belief')}; see --json."] if unlisted_count else []
    return details, TextTable(preamble, ["belief", "batches", "provenance at version"], rows, footnotes)


@manage_imports.command("undo")
@_id_argument
@click.option("--reason", help="The reason, which is stored in each belief's history.")
@click.option("--dry-run", is_flag=True, help="Check and report without writing.")
@with_client()
def undo_import(client: Client, import_id: str, reason: str | None, dry_run: bool) -> CommandResult:
    """Remove an import's batches, and restore those that it replaced. Repeating it is safe.

    Example: beliefdb imports undo 1a2d7a9c4f03b6e1 --reason "the wrong file"
    """
    result = client.undo_import(import_id, reason, dry_run=dry_run)
    removed, restored = format_count(result.removed, "batch"), format_count(result.restored, "batch")
    if not (result.removed or result.restored):
        message = f"Import {result.id} has nothing left to undo"
    elif dry_run:
        message = f"Would remove {removed} and restore {restored}. This was a dry run: nothing was written"
    else:
        message = f"Undid import {result.id}: removed {removed} and restored {restored}"
    return result, TextTable([message])


def _describe_beliefs(summary: ImportSummary) -> str:
    """Return the name of the import's first belief, and the number of the others."""
    other_count = summary.belief_count - 1
    return f"{summary.first_belief} and {other_count:,} more" if other_count else summary.first_belief


def _format_flags(options: JsonObject) -> str:
    """Return `options` as the flags of `beliefdb import`."""
    arguments = []
    for option, value in options.items():
        name = option.replace("_", "-")
        if isinstance(value, bool):
            arguments.append(f"--{name}" if value else f"--not-{name}")
        else:
            for item in value if isinstance(value, list) else [value]:
                arguments += [f"--{name}", str(item)]
    return shlex.join(arguments)
