"""Define the `token` commands, which create, list and revoke access tokens."""

from typing import Literal

import click

from beliefdb.cli.database_options import database_option, open_ledger
from beliefdb.errors import escape_control_characters
lazy from beliefdb.client.formatting import TextTable, render_text
lazy from beliefdb.validation import timestamps


@click.group("token")
def manage_tokens() -> None:
    """Create, list and revoke access tokens."""


@manage_tokens.command("create")
@click.argument("name")
@click.option(
    "--rights",
    type=click.Choice(["read", "write", "admin"]),
    default="read",
    help="write includes read; admin adds redacting and archiving.",
)
@click.option("--prefix", default="", help="Restrict the token to the beliefs whose names start with this.")
@database_option
def create_token(name: str, rights: Literal["read", "write", "admin"], prefix: str, database: str) -> None:
    """Create a token and print its secret. NAME is recorded as the actor of its entries.

    Once the first token exists, every request to this database requires a token.

    Example: beliefdb token create lab-feed --rights write --prefix sepsis:
    """
    with open_ledger(database, create=True) as ledger:
        click.echo(ledger.tokens.create_token(name, rights, prefix))
        click.echo(
            f"This token has {rights} rights to {ledger.database.backend.address}, and is not shown again.\n"
            'Send it as the header "Authorization: Bearer TOKEN".',
            err=True,
        )


@manage_tokens.command("list")
@database_option
def list_tokens(database: str) -> None:
    """List all tokens, including revoked ones, without their secrets.

    Example: beliefdb token list
    """
    with open_ledger(database) as ledger:
        rows = [
            (
                token.name,
                token.rights,
                token.prefix,
                _format_timestamp(token.created_at),
                _format_timestamp(token.revoked_at),
            )
            for token in ledger.tokens.list_tokens()
        ]
    click.echo(render_text(TextTable(header=("NAME", "RIGHTS", "PREFIX", "CREATED", "REVOKED"), rows=rows)))


@manage_tokens.command("revoke")
@click.argument("name")
@database_option
def revoke_token(name: str, database: str) -> None:
    """Revoke a token on every server. A new token can then reuse its name.

    Example: beliefdb token revoke lab-feed
    """
    with open_ledger(database) as ledger:
        ledger.tokens.revoke_token(name)
    click.echo(f"{escape_control_characters(name)} is revoked")


def _format_timestamp(microseconds: int | None) -> str:
    """Format a time in `microseconds` since the Unix epoch as UTC, or return "" if it is None."""
    if microseconds is None:
        return ""
    return f"{timestamps.from_microseconds(microseconds):%Y-%m-%dT%H:%M:%SZ}"
