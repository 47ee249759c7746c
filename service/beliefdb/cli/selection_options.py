"""Let a command that changes or audits one belief act on a selection of beliefs instead."""

from collections.abc import Callable, Iterator
from functools import wraps
from typing import Any

import click

from beliefdb.cli.shared_options import convert_to_usage_error, label_option
lazy from beliefdb import limits
lazy from beliefdb.auth.permissions import OWNER
lazy from beliefdb.ledger import Ledger
lazy from beliefdb.schemas.selection import Selection
lazy from beliefdb.store.rows import BeliefRow

NAME_OR_SELECTION_MESSAGE = "expected either the NAME of a belief, or --prefix, --label or both"


def with_selection(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add --prefix and --label to `command`, and pass them as `selection`, which is None without either."""

    @click.option("--prefix", help="Select the beliefs whose names start with this.")
    @label_option
    @wraps(command)
    def run_command(prefix: str | None, labels: dict[str, str] | None, **arguments: Any) -> Any:
        # An unset shell variable must not select every belief.
        if prefix == "":
            raise click.UsageError("--prefix is empty; expected the start of a name")
        with convert_to_usage_error():
            selection = Selection.from_alternatives(None, prefix, labels) if prefix or labels else None
        return command(selection=selection, **arguments)

    return run_command


def iter_selected_rows(ledger: Ledger, selection: Selection) -> Iterator[BeliefRow]:
    """Yield the row of every belief of `selection`, archived or not, in name order."""
    cursor: str | None = ""
    while cursor is not None:
        page = ledger.reader.list_rows(OWNER, selection, cursor, limits.MAX_PAGE_SIZE)
        yield from page.rows
        cursor = page.next


def format_belief_count(count: int) -> str:
    """Return a phrase such as "1 belief" or "1,200 beliefs"."""
    return f"{count:,} {'belief' if count == 1 else 'beliefs'}"
