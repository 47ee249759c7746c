"""Define the `metadata` command."""

from typing import Any

import click

from beliefdb.cli.client_options import CommandResult, with_client
from beliefdb.cli.metadata_options import metadata_options
from beliefdb.cli.selection_options import NAME_OR_SELECTION_MESSAGE, format_belief_count, with_selection
from beliefdb.cli.shared_options import create_label_option
from beliefdb.cli.shell_completion import complete_belief_name
from beliefdb.errors import NotFound, format_value
lazy from beliefdb.client import Client
lazy from beliefdb.client.formatting import TextTable, tabulate_belief
lazy from beliefdb.schemas.alert_rule import AlertRule
lazy from beliefdb.schemas.selection import Selection

_FIELDS = ("labels", "description", "display", "alert")


@click.command("metadata")
@click.argument("name", required=False, shell_complete=complete_belief_name)
@with_selection
@create_label_option("Add or change this label. Can be repeated.", "--set-label", "new_labels")
@metadata_options
@click.option(
    "--remove",
    "removed_paths",
    multiple=True,
    metavar="FIELD[.KEY]",
    help="Remove labels, description, display or alert, or one key such as labels.site. Can be repeated.",
)
@click.option("--reason", help="The reason to record in the history.")
@with_client()
def update_metadata(
    client: Client,
    name: str | None,
    selection: Selection | None,
    new_labels: dict[str, str] | None,
    removed_paths: tuple[str, ...],
    reason: str | None,
    **fields: Any,
) -> CommandResult:
    """Set the labels, description, display names or alert rule.

    It changes the belief NAME, or atomically every active belief that --prefix and --label select. --alert
    replaces the whole rule.

    Example: beliefdb metadata sepsis --set-label site:north --alert above=0.1
    """
    if (name is None) == (selection is None):
        raise click.UsageError(f"{NAME_OR_SELECTION_MESSAGE}; to set a label, use --set-label")
    patch = _build_patch({"labels": new_labels, **fields}, removed_paths)
    if selection is None:
        belief = client.update_metadata(name or "", reason=reason, **patch)
        return belief, tabulate_belief(belief)
    receipts = client.update_selection(selection.prefix, selection.labels, reason=reason, **patch)
    if not receipts:
        raise NotFound(selection.describe_no_match())
    return receipts, TextTable([f"Set the metadata of {format_belief_count(len(receipts))}."])


def _build_patch(fields: dict[str, Any], removed_paths: tuple[str, ...]) -> dict[str, Any]:
    """Return the merge patch that sets the `fields` that are not None, and removes `removed_paths`."""
    patch = {field: value for field, value in fields.items() if value is not None}
    if "alert" in patch:
        patch["alert"] = dict.fromkeys(AlertRule.__struct_fields__) | patch["alert"]
    for path in dict.fromkeys(removed_paths):
        field, dot, key = path.partition(".")
        if field not in _FIELDS or (dot and field == "description"):
            raise click.UsageError(
                f"--remove is {format_value(path)}; expected {', '.join(_FIELDS)}, or a key: labels.site"
            )
        container, key = (patch.setdefault(field, {}), key) if dot else (patch, field)
        if container is None or container.get(key) is not None:
            raise click.UsageError(f"--remove is {format_value(path)}, which another option also changes")
        container[key] = None
    if not patch:
        raise click.UsageError("expected --set-label, --description, --display, --alert or --remove")
    return patch
