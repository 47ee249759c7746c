"""Define the `import` command."""

import gc
import shutil
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, override

import click

from beliefdb.cli.client_options import CommandResult, with_client
from beliefdb.cli.shared_options import PRIOR_HELP, ParametersType, known_option
from beliefdb.cli.shell_completion import complete_belief_name
lazy from beliefdb import importer
lazy from beliefdb.client import Client
lazy from beliefdb.client.formatting import TextTable
lazy from beliefdb.importer.pipeline import ProgressCallback
lazy from beliefdb.importer.report import STANDARD_INPUT

_FILTER_METAVAR = "[COLUMN=]VALUE"
_PROGRESS_LOG_INTERVAL_SECONDS = 2
_ANSI_CLEAR_LINE = "\r\033[K"
_GC_THRESHOLD = 100_000


class _StrictCommand(click.Command):
    """Reject a repeated single-valued option, of which click would silently use the last value."""

    @override
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        _, _, parameters = self.make_parser(ctx).parse_args(list(args))
        for parameter, count in Counter(parameters).items():
            if count > 1 and not parameter.multiple and not ctx.resilient_parsing:
                raise click.UsageError(f"{parameter.opts[0]} is given {count} times; expected it once", ctx)
        return super().parse_args(ctx, args)


@click.command("import", cls=_StrictCommand)
@click.argument("file", type=click.Path(exists=True, dir_okay=False, allow_dash=True, path_type=Path))
@click.option(
    "--belief",
    required=True,
    metavar="NAME",
    shell_complete=complete_belief_name,
    help="The belief to add the rows to.",
)
@click.option(
    "--map",
    multiple=True,
    metavar="FIELD=COLUMN",
    help="Read a field from a column with a different name. event=COLUMN is the opposite of censored=COLUMN.",
)
@click.option("--date", metavar="COLUMN", help="The column with each row's observation time.")
@click.option("--observed-at", metavar="TIME", help="The observation time of the whole file.")
@click.option(
    "--by",
    multiple=True,
    metavar="COLUMN",
    help="Add each row to the belief NAME:value, by this column's value. Repeat it for NAME:first:second.",
)
@click.option(
    "--wide", is_flag=True, help="Read each remaining column as a belief (with --date) or a date (with --by)."
)
@click.option("--family", help="With --prior, create the beliefs that do not exist.")
@click.option("--prior", type=ParametersType(), help=PRIOR_HELP)
@known_option
@click.option("--dry-run", is_flag=True, help="Validate and report without writing.")
@click.option("--replace", is_flag=True, help="Apply the rows that differ from an earlier import.")
@click.option(
    "--redated/--not-redated",
    default=None,
    help="Whether these rows were already imported under other dates. --redated implies --replace.",
)
@click.option(
    "--source", metavar="NAME", help="Keep these rows separate from other sources' rows for the same dates."
)
@click.option(
    "--where", multiple=True, metavar=_FILTER_METAVAR, help="Import only matching rows. * is a wildcard."
)
@click.option("--exclude", multiple=True, metavar=_FILTER_METAVAR, help="Skip matching rows.")
@click.option(
    "--keep",
    multiple=True,
    metavar=_FILTER_METAVAR,
    help="Import matching rows even if they look like totals or notes.",
)
@click.option("--missing", multiple=True, metavar="TEXT", help="Also read this text as a missing value.")
@click.option(
    "--suppressed",
    metavar="skip|NUMBER",
    help="Skip the rows with a cell such as * or <5, or read it as NUMBER.",
)
@click.option("--true", multiple=True, metavar="TEXT", help="Also read this text as true.")
@click.option("--false", multiple=True, metavar="TEXT", help="Also read this text as false.")
@click.option("--date-format", metavar="FORM", help='dmy, mdy, ymd, or a pattern such as "%d %b %Y".')
@click.option("--decimal", type=click.Choice([".", ","]), help="The decimal separator, if it is ambiguous.")
@click.option("--encoding", help="The text encoding, such as cp1252 or utf-16, if it is not UTF-8.")
@click.option(
    "--quotes",
    type=click.Choice(["csv", "literal"]),
    help="Whether quotation marks enclose cells, which can span lines, or are ordinary text.",
)
@click.option(
    "--align",
    type=click.Choice(["left", "right"]),
    help="Accept rows with missing or extra empty last cells (left), or with row names (right).",
)
@click.option("--sheet", help="The worksheet to read, if several have the required columns.")
@with_client(create_database=True)
def import_file(client: Client, file: Path, **options: Any) -> CommandResult:
    """Import a CSV, TSV, JSON lines, Parquet or Excel file.

    FILE can be - for standard input. The whole file is validated first, and importing it again counts no row
    twice.

    Example: beliefdb import examples/semmelweis_monthly.csv --belief vienna --family beta_binomial
    --prior flat --map successes=deaths --map trials=births --date month
    """
    # An import allocates many small lists without reference cycles, so frequent collections waste time.
    gc.set_threshold(_GC_THRESHOLD)
    with _ensure_regular_file(file) as path, _display_progress() as report_progress:
        report = importer.import_file(client, path, importer.ImportOptions(**options), report_progress)
    summary_lines = importer.format_summary(report, "cell" if options["wide"] else "row")
    return report, TextTable(list(summary_lines))


@contextmanager
def _ensure_regular_file(path: Path) -> Iterator[Path]:
    """Yield `path`, or a temporary copy if it is standard input or a pipe, so that it can be read again."""
    is_standard_input = str(path) == "-"
    if not is_standard_input and path.is_file():
        yield path
        return
    with tempfile.TemporaryDirectory() as directory:
        copy_path = Path(directory, STANDARD_INPUT if is_standard_input else path.name)
        with click.open_file(path, "rb") as source, copy_path.open("wb") as destination:
            shutil.copyfileobj(source, destination)
        yield copy_path


@contextmanager
def _display_progress() -> Iterator[ProgressCallback]:
    """Yield a callback that prints progress to standard error."""
    is_terminal = sys.stderr.isatty()
    last_log_time = time.monotonic()

    def report_progress(stage: str, row_count: int) -> None:
        """Overwrite the current line of a terminal, or append a line to a log at intervals."""
        nonlocal last_log_time
        message = f"{stage}: {row_count:,} rows"
        if is_terminal:
            click.echo(_ANSI_CLEAR_LINE + message, nl=False, err=True)
        elif time.monotonic() - last_log_time > _PROGRESS_LOG_INTERVAL_SECONDS:
            click.echo(message, err=True)
            last_log_time = time.monotonic()

    try:
        yield report_progress
    finally:
        if is_terminal:
            click.echo(_ANSI_CLEAR_LINE, nl=False, err=True)
