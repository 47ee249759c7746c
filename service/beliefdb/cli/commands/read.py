"""Define the commands that show beliefs, their history and the families."""

from itertools import islice
from typing import Any

import click

from beliefdb.cli.client_options import CommandResult, with_client
from beliefdb.cli.shared_options import (
    label_option,
    model_option,
    name_argument,
    parameter_option,
    version_option,
    view_options,
)
from beliefdb.errors import format_value
from beliefdb.schemas.display_names import DisplayNames, rename_fields
lazy from beliefdb import limits
lazy from beliefdb.client import Belief, Client, Entry
lazy from beliefdb.client.formatting import (
    TextTable,
    describe_origin,
    format_headline_cells,
    format_inline,
    format_number,
    format_percent,
    tabulate_belief,
)
lazy from beliefdb.client.metadata_formatting import format_metadata
lazy from beliefdb.schemas.selection import Selection

_MAX_CELL_LENGTH = 70


@click.command("show")
@name_argument
@parameter_option
@click.option("--hdi", is_flag=True, help="Also show the highest-density region.")
@version_option
@view_options
@with_client()
def show_belief(client: Client, name: str, hdi: bool, **view: Any) -> CommandResult:
    """Show a belief and its estimates.

    Example: beliefdb show sepsis --level 0.9
    """
    belief = client.get(name, include=["current", "hdi"] if hdi else ["current"], **view)
    return belief, tabulate_belief(belief)


@click.command("list")
@click.argument("prefix", default="")
@label_option
@click.option("--archived", is_flag=True, help="List the archived beliefs instead of the active ones.")
@view_options
@with_client()
def list_beliefs(client: Client, prefix: str, **options: Any) -> CommandResult:
    """List the beliefs, or those whose names start with PREFIX.

    Example: beliefdb list sepsis
    """
    beliefs = list(client.beliefs(prefix, **options))
    if not beliefs:
        if options["labels"]:
            clause = Selection.from_alternatives(None, prefix, options["labels"]).describe_no_match()
            message = f"{clause[0].upper()}{clause[1:]}."
        elif prefix:
            message = f"No name starts with {format_value(prefix)}."
        else:
            message = (
                "There are no beliefs. `beliefdb create` creates one, and `beliefdb demo` loads examples."
            )
        return beliefs, TextTable([message])
    interval_title = f"{format_percent(beliefs[0].level)} interval"
    header = ["belief", "family", "version", "parameter", "mean", interval_title]
    rows = [_format_belief_row(belief) for belief in beliefs]
    if any(belief.labels for belief in beliefs):
        for row, belief in zip(rows, beliefs, strict=True):
            row += [""] * (len(header) - len(row))
            row.append(_truncate_cell(format_metadata(belief.labels, None, None).get("labels", "")))
        header.append("labels")
    return beliefs, TextTable(header=header, rows=rows)


@click.command("history")
@name_argument
@click.option(
    "--last", "entry_count", type=click.IntRange(1), default=100, help="The number of latest entries to show."
)
@click.option("--all", "all_entries", is_flag=True, help="Show every entry.")
@click.option(
    "--surprise",
    is_flag=True,
    help="Also show each batch's surprise. A small value means that it conflicts with the earlier belief.",
)
@model_option
@with_client()
def show_history(
    client: Client, name: str, entry_count: int, all_entries: bool, surprise: bool, model: Any
) -> CommandResult:
    """Show the entries of a belief's history, oldest first.

    Example: beliefdb history sepsis --surprise
    """
    page_size = limits.MAX_PAGE_SIZE if all_entries else min(entry_count, limits.MAX_PAGE_SIZE)
    include = ["surprise"] if surprise else []
    newest_first = client.history(name, order="desc", include=include, model=model, page_size=page_size)
    entries = list(newest_first if all_entries else islice(newest_first, entry_count))
    entries.reverse()
    return entries, _tabulate_history(entries, client.get(name).display)


@click.command("families")
@with_client()
def list_families(client: Client) -> CommandResult:
    """List the families, with the fields of their priors and batches.

    Example: beliefdb families
    """
    families = list(client.families().values())
    rows = [
        [
            family["name"],
            ", ".join(family["example"].get("prior", ())),
            ", ".join(family["example"].get("known", ())),
            "; or ".join(", ".join(form) for form in family["forms"]),
        ]
        for family in families
    ]
    return families, TextTable(header=["family", "prior", "known", "batch"], rows=rows)


def _format_belief_row(belief: Belief) -> list[str]:
    """Return the cells for `belief` in a list, with its first estimate or its most probable hypothesis."""
    row = [belief.name, belief.family, str(belief.version)]
    return row + format_headline_cells(belief.estimates, belief.posterior, belief.display)


def _tabulate_history(entries: list[Entry], display: DisplayNames) -> TextTable:
    """Return a table of `entries`, which are in version order, without the columns that are empty."""
    columns = {
        "version": [str(entry.version) for entry in entries],
        "kind": [_describe_entry_kind(entry) for entry in entries],
        "observed": [format_inline(entry.observed_at) for entry in entries],
        "recorded": [format_inline(entry.recorded_at) for entry in entries],
        "batch": [
            _truncate_cell(format_inline(rename_fields(entry.statistics or {}, display))) for entry in entries
        ],
        "posterior": [_truncate_cell(format_inline(entry.posterior)) for entry in entries],
        "surprise": ["" if entry.surprise is None else format_number(entry.surprise) for entry in entries],
        "metadata": [_truncate_cell(_describe_metadata(entry)) for entry in entries],
        "actor": [entry.actor or "" for entry in entries],
        "origin": [describe_origin(entry.origin) for entry in entries],
        "note": [_truncate_cell(entry.note or entry.reason or "") for entry in entries],
    }
    columns = {title: cells for title, cells in columns.items() if any(cells)}
    omitted_count = entries[0].version
    preamble = [f"{omitted_count:,} earlier entries are not shown; see --all."] if omitted_count else []
    return TextTable(preamble, list(columns), list(zip(*columns.values(), strict=True)))


def _describe_metadata(entry: Entry) -> str:
    """Return the alert rule and the labels in effect after `entry`, if it sets metadata."""
    texts = format_metadata(entry.labels, None, entry.alert)
    return "; ".join(f"{title} {text}" for title, text in sorted(texts.items()))


def _describe_entry_kind(entry: Entry) -> str:
    """Return the kind of `entry`, with the version that it corrects and the version that retracted it."""
    description = entry.kind
    target_version = entry.redacts if entry.retracts is None else entry.retracts
    if target_version is not None:
        description += f" {target_version}"
    if entry.retracted_by:
        description += f" (out at {entry.retracted_by})"
    return description


def _truncate_cell(text: str) -> str:
    """Return `text`, shortened with "..." if it is longer than `_MAX_CELL_LENGTH`."""
    return text if len(text) <= _MAX_CELL_LENGTH else text[: _MAX_CELL_LENGTH - 3] + "..."
