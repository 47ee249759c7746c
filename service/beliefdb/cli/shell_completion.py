"""Answer a shell's requests to complete belief names. The `completion` command prints the shell's script."""

from itertools import islice

import click

from beliefdb.errors import Refusal, StartupError
lazy from beliefdb.client import Client

# The shell's script sets this variable when it runs `beliefdb` to request completions.
COMPLETION_ENV_VAR = "_BELIEFDB_COMPLETE"

_COMPLETION_TIMEOUT_SECONDS = 1
_MAX_COMPLETIONS = 100


def complete_belief_name(context: click.Context, _parameter: click.Parameter, prefix: str) -> list[str]:
    """Return the belief names that start with `prefix`, for shell completion, or none after an error."""
    try:
        if database := context.params.get("database"):
            client = Client.local(database, create=False)
        else:
            url = context.params.get("url")
            client = Client(url, context.params.get("token"), timeout=_COMPLETION_TIMEOUT_SECONDS, retries=0)
        with client:
            return [belief.name for belief in islice(client.beliefs(prefix), _MAX_COMPLETIONS)]
    except StartupError, Refusal:
        return []
