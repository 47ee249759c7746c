"""Connect a command to the service through a `Client`, and print its result as a table or as JSON."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click
lazy import msgspec

from beliefdb import settings
lazy from beliefdb.client import Client, formatting
lazy from beliefdb.client.formatting import TextTable

# The value to print with --json, the table to print without it, and optionally the exit code.
type CommandResult = tuple[object, TextTable] | tuple[object, TextTable, int]

# This is enough to recover from a lost connection, yet reports within a second that no server is running.
_RETRY_COUNT = 3


def with_client(
    create_database: bool = False,
) -> Callable[[Callable[..., CommandResult]], Callable[..., None]]:
    """Return a decorator that passes a client as a command's first argument, and prints the command's result.

    It adds --json, --url, --token and --database. If `create_database` is true, a database that --database
    names is created or migrated.
    """

    def decorate_command(command: Callable[..., CommandResult]) -> Callable[..., None]:
        """Add the connection options to `command`."""

        @click.option("--json", "as_json", is_flag=True, help="Print JSON instead of a table.")
        @click.option(
            "--url",
            default=settings.DEFAULT_URL,
            envvar=settings.URL_ENV_VAR,
            show_envvar=True,
            help="The URL of the server.",
        )
        @click.option(
            "--token",
            envvar=settings.TOKEN_ENV_VAR,
            show_envvar=True,
            help="The access token, if the server requires one.",
        )
        @click.option(
            "--database", metavar="URL", help="Open this file or database directly, without a server."
        )
        @wraps(command)
        def run_command(
            as_json: bool, url: str, token: str | None, database: str | None, **arguments: Any
        ) -> None:
            if database:
                client = Client.local(database, create_database)
            else:
                client = Client(url, token, retries=_RETRY_COUNT)
            with client:
                json_value, table, *exit_code = command(client, **arguments)
            click.echo(msgspec.json.encode(json_value) if as_json else formatting.render_text(table))
            click.get_current_context().exit(*exit_code)

        return run_command

    return decorate_command
