"""Define the `beliefdb` command and the table of its subcommands.

Imports are lazy, so that a subcommand loads only the modules that it uses and starts quickly.
"""

import os
import shlex
from collections.abc import Callable
from itertools import groupby
from typing import Any, NamedTuple, override

import click

from beliefdb.cli.shell_completion import COMPLETION_ENV_VAR
from beliefdb.errors import Refusal, StartupError, Unauthorized, Unavailable
lazy from beliefdb.cli.commands import (
    audit,
    completion,
    db,
    demo,
    import_file,
    imports,
    metadata,
    monitoring,
    plot,
    purge,
    questions,
    read,
    serve,
    tokens,
    trials,
    write,
)


class _Subcommand(NamedTuple):
    """Hold a subcommand's heading in the help, and a function that imports and returns the subcommand."""

    help_section: str
    load: Callable[[], click.Command]


# The help lists the subcommands in this order.
_SUBCOMMANDS = {
    "serve": _Subcommand("Start", lambda: serve.run_server),
    "demo": _Subcommand("Start", lambda: demo.load_demo),
    "completion": _Subcommand("Start", lambda: completion.print_completion_script),
    "create": _Subcommand("Write", lambda: write.create_belief),
    "observe": _Subcommand("Write", lambda: write.observe_batch),
    "metadata": _Subcommand("Write", lambda: metadata.update_metadata),
    "retract": _Subcommand("Write", lambda: write.retract_batch),
    "revise": _Subcommand("Write", lambda: write.revise_prior),
    "redact": _Subcommand("Write", lambda: write.redact_entry),
    "archive": _Subcommand("Write", lambda: write.archive_beliefs),
    "import": _Subcommand("Write", lambda: import_file.import_file),
    "imports": _Subcommand("Write", lambda: imports.manage_imports),
    "show": _Subcommand("Read", lambda: read.show_belief),
    "list": _Subcommand("Read", lambda: read.list_beliefs),
    "history": _Subcommand("Read", lambda: read.show_history),
    "families": _Subcommand("Read", lambda: read.list_families),
    "plot": _Subcommand("Read", lambda: plot.plot_beliefs),
    "probability": _Subcommand("Ask", lambda: questions.compute_probability),
    "predict": _Subcommand("Ask", lambda: questions.predict_data),
    "trend": _Subcommand("Ask", lambda: questions.show_trend),
    "changepoint": _Subcommand("Ask", lambda: questions.find_changepoint),
    "compare": _Subcommand("Ask", lambda: questions.compare_beliefs),
    "choose": _Subcommand("Ask", lambda: questions.choose_beliefs),
    "rank": _Subcommand("Ask", lambda: questions.rank_beliefs),
    "design": _Subcommand("Ask", lambda: trials.evaluate_design),
    "predictive-success": _Subcommand("Ask", lambda: trials.predict_success),
    "aggregate": _Subcommand("Ask", lambda: monitoring.aggregate_beliefs),
    "check": _Subcommand("Ask", lambda: monitoring.check_beliefs),
    "elicit": _Subcommand("Ask", lambda: questions.elicit_prior),
    "token": _Subcommand("Administer", lambda: tokens.manage_tokens),
    "export": _Subcommand("Administer", lambda: audit.export_history),
    "verify": _Subcommand("Administer", lambda: audit.verify_history),
    "receipts": _Subcommand("Administer", lambda: audit.print_receipts),
    "restore": _Subcommand("Administer", lambda: audit.restore_history),
    "purge": _Subcommand("Administer", lambda: purge.purge_archived_beliefs),
    "db": _Subcommand("Administer", lambda: db.manage_database),
}
_SUBCOMMANDS_WITH_KEY_OPTION = ("observe", "retract", "revise")
_MAX_SHORT_HELP_LENGTH = 90


class _UnavailableExit(click.ClickException):
    """Exit with the code that tells a script that it can retry."""

    exit_code = 3


class _LazyGroup(click.Group):
    """Load each subcommand from `_SUBCOMMANDS` on demand, and convert beliefdb's errors to exit codes."""

    @override
    def main(self, *args: Any, **kwargs: Any) -> Any:
        if COMPLETION_ENV_VAR in os.environ:
            completion.register_bash_completion()
        return super().main(*args, **kwargs)

    @override
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_SUBCOMMANDS)

    @override
    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        subcommand = _SUBCOMMANDS.get(cmd_name)
        return subcommand.load() if subcommand else None

    @override
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """List the subcommands by section, with the descriptions of all sections aligned."""
        name_width = max(map(len, _SUBCOMMANDS))
        for section, names in groupby(_SUBCOMMANDS, lambda name: _SUBCOMMANDS[name].help_section):
            rows = [
                (name.ljust(name_width), _SUBCOMMANDS[name].load().get_short_help_str(_MAX_SHORT_HELP_LENGTH))
                for name in names
            ]
            with formatter.section(section):
                formatter.write_dl(rows)

    @override
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except Unavailable as error:
            message = str(error)
            if error.key and ctx.invoked_subcommand in _SUBCOMMANDS_WITH_KEY_OPTION:
                message += f"\nIt may have been applied: repeat it only with --key {shlex.quote(error.key)}"
            raise _UnavailableExit(message) from error
        except Unauthorized as error:
            raise click.ClickException(f"{error}. Pass a token with BELIEFDB_TOKEN or --token") from error
        except (StartupError, Refusal) as error:
            raise click.ClickException(str(error)) from error


@click.group(
    cls=_LazyGroup,
    context_settings={"show_default": True, "help_option_names": ["-h", "--help"]},
    epilog="Exit codes: 1 for a rejected request, 2 for a usage error, 3 if the server or its database "
    "is unavailable, and 4 if a check is firing.",
)
@click.version_option(package_name="beliefdb")
def main() -> None:
    """Store and query Bayesian beliefs. `beliefdb COMMAND --help` shows an example."""
