"""Define the commands that create or change a belief."""

import shlex
from typing import Any

import click

from beliefdb.cli.client_options import CommandResult, with_client
from beliefdb.cli.metadata_options import metadata_options
from beliefdb.cli.selection_options import NAME_OR_SELECTION_MESSAGE, format_belief_count, with_selection
from beliefdb.cli.shared_options import (
    PRIOR_HELP,
    ParametersType,
    convert_to_usage_error,
    create_label_option,
    family_option,
    known_option,
    name_argument,
)
from beliefdb.cli.shell_completion import complete_belief_name
from beliefdb.errors import NotFound
lazy from beliefdb.client import Belief, Client
lazy from beliefdb.client.argument_parser import parse_assignments
lazy from beliefdb.client.batch_schema import Batch, BatchField, BatchSchema
lazy from beliefdb.client.formatting import TextTable, tabulate_belief
lazy from beliefdb.schemas.selection import Selection

_KEY_REPLAYED_MESSAGE = "A write with this key is already stored, so it was not applied again."

_key_option = click.option(
    "--key", help="An idempotency key. Repeating a write with its key changes nothing."
)
_prior_option = click.option("--prior", type=ParametersType(), required=True, help=PRIOR_HELP)
_reason_option = click.option("--reason", help="The reason to record in the history.")


@click.command("create")
@click.argument("name")
@family_option
@_prior_option
@known_option
@create_label_option("A label of the belief. Can be repeated.")
@metadata_options
@click.option("--rationale", help="The reason for choosing this prior.")
@with_client(create_database=True)
def create_belief(client: Client, name: str, **definition: Any) -> CommandResult:
    """Create a belief.

    Repeating the command with the same definition changes nothing.

    Example: beliefdb create sepsis --family beta_binomial --prior alpha=2,beta=10
    """
    return _build_result(client.create(name, **definition), replayed_message="The belief already exists.")


@click.command("observe")
@name_argument
@click.argument("assignments", nargs=-1, required=True, metavar="FIELD=VALUE...")
@_key_option
@click.option("--observed-at", metavar="TIME", help="The observation time, such as 2027-01.  [default: now]")
@click.option("--note", help="Free text to store with the batch.")
@click.option("--replace", is_flag=True, default=None, help="Replace the batch that has this --key.")
@click.option("--revision", type=int, help="With --replace, ignore the batch if a higher revision is stored.")
@click.option("--expected-version", type=int, help="Fail unless the belief is at this version.")
@with_client()
def observe_batch(client: Client, name: str, assignments: tuple[str, ...], **options: Any) -> CommandResult:
    """Add a batch of data.

    Commas make a list, as in values=1,0,1. A dot sets one item of a table, as in counts.aspirin=5.

    Example: beliefdb observe sepsis successes=8 trials=20 --key 2027-01
    """
    families = client.families()
    schema = BatchSchema(families[client.get(name).family])
    batch = _parse_batch(assignments, schema.fields)
    return _build_result(client.observe(name, **batch, **options))


@click.command("retract")
@name_argument
@click.argument("version", type=int)
@_reason_option
@_key_option
@with_client()
def retract_batch(client: Client, name: str, version: int, **options: Any) -> CommandResult:
    """Remove the batch of a version from the totals.

    The history keeps both the batch and its retraction.

    Example: beliefdb retract sepsis 1 --reason "typed twice"
    """
    return _build_result(client.retract(name, version, **options))


@click.command("revise")
@name_argument
@_prior_option
@click.option("--reason", required=True, help="The reason, which becomes the prior's rationale.")
@_key_option
@with_client()
def revise_prior(client: Client, name: str, **options: Any) -> CommandResult:
    """Replace the prior, and keep the data.

    Example: beliefdb revise sepsis --prior jeffreys --reason "agreed at review"
    """
    return _build_result(client.revise_prior(name, **options))


@click.command("redact")
@name_argument
@click.argument("version", type=int)
@_reason_option
@click.confirmation_option(
    prompt="Erase that entry's raw values and free text permanently?", help="Do not ask for confirmation."
)
@with_client()
def redact_entry(client: Client, name: str, version: int, reason: str | None) -> CommandResult:
    """Permanently erase the raw values and free text of a version.

    Its statistics are kept. `beliefdb purge NAME --version VERSION` erases those too.

    Example: beliefdb redact sepsis 1 --reason "a patient's name" --yes
    """
    # The entry is read first, so that a failed read cannot hide a successful redaction.
    has_statistics = client.entry(name, version).statistics is not None
    belief, table = _build_result(client.redact(name, version, reason))
    if has_statistics:
        footnote = (
            "The batch's statistics remain, and those of a small batch reveal its values. "
            f"To erase them too, run: beliefdb purge {shlex.quote(name)} --version {version}"
        )
        table = table._replace(footnotes=[*table.footnotes, footnote])
    return belief, table


@click.command("archive")
@click.argument("name", required=False, shell_complete=complete_belief_name)
@with_selection
@click.option("--undo", is_flag=True, help="Unarchive instead.")
@_reason_option
@with_client()
def archive_beliefs(
    client: Client, name: str | None, selection: Selection | None, undo: bool, reason: str | None
) -> CommandResult:
    """Close a belief or a selection to writes, and omit it from lists.

    A selection is archived one belief at a time. If that is interrupted, repeat the command.

    Example: beliefdb archive sepsis --reason "the study ended"
    """
    if (name is None) == (selection is None):
        raise click.UsageError(NAME_OR_SELECTION_MESSAGE)
    change_belief = client.unarchive if undo else client.archive
    if selection is None:
        return _build_result(change_belief(name or "", reason))
    selected = client.beliefs(selection.prefix, labels=selection.labels, archived=undo)
    beliefs = [change_belief(belief.name, reason) for belief in selected]
    if not beliefs:
        raise NotFound(
            f"among the {'archived' if undo else 'active'} beliefs, {selection.describe_no_match()}"
        )
    return beliefs, TextTable(
        [f"{'Unarchived' if undo else 'Archived'} {format_belief_count(len(beliefs))}."]
    )


def _parse_batch(assignments: tuple[str, ...], fields: dict[str, BatchField]) -> Batch:
    """Parse FIELD=VALUE `assignments` as a batch of a family that has `fields`."""
    list_fields = [name for name, field in fields.items() if not field.accepts_scalar]
    has_labels = any(field.cell_type == "label" for field in fields.values())
    with convert_to_usage_error():
        batch = parse_assignments(assignments, list_fields, has_labels)
    for name, value in batch.items():
        if name not in fields:
            raise click.UsageError(f"the fields of this belief's batches are {', '.join(fields)}")
        if isinstance(value, list):
            batch[name] = _coerce_list(value, name, fields[name])
    return batch


def _coerce_list(items: list[Any], field_name: str, field: BatchField) -> list[Any]:
    """Convert `items` to the types and nesting that `field` requires."""
    if field.accepts_scalar:
        raise click.UsageError(f"{field_name} is a list; expected one number, without commas")
    if field.cell_type == "flag":
        return [bool(item) if item in (0, 1) else item for item in items]
    is_single_row = field.container == "list" and len(items) > 0 and not isinstance(items[0], list)
    return [items] if is_single_row else items


def _build_result(belief: Belief, replayed_message: str = _KEY_REPLAYED_MESSAGE) -> tuple[Belief, TextTable]:
    """Return `belief` and its table, with `replayed_message` as a footnote if the write was a replay."""
    table = tabulate_belief(belief)
    if belief.replayed:
        table = table._replace(footnotes=[*table.footnotes, replayed_message])
    return belief, table
