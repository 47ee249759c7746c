"""Define the commands that export, verify and restore history, and the one that prints receipts."""

import io
import os
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

import click
import msgspec

from beliefdb.cli.database_options import database_option, open_ledger
from beliefdb.cli.selection_options import format_belief_count, iter_selected_rows, with_selection
from beliefdb.cli.shared_options import label_option
from beliefdb.errors import NotFound, Refusal, Unavailable
lazy from beliefdb import limits
lazy from beliefdb.audit.chain_reader import ChainReader
lazy from beliefdb.audit.export_csv import export_csv
lazy from beliefdb.audit.export_jsonl import export_jsonl
lazy from beliefdb.audit.export_ledger import export_ledger
lazy from beliefdb.audit.receipts import parse_receipt_files
lazy from beliefdb.audit.restore import restore_export
lazy from beliefdb.audit.results import TrustedReceipts, VerificationResult, add_missing_beliefs
lazy from beliefdb.audit.verify_export import verify_export_file
lazy from beliefdb.audit.verify_parallel import verify_in_parallel
lazy from beliefdb.audit.verify_selection import select_receipts, verify_export_selection
lazy from beliefdb.auth.permissions import OWNER
lazy from beliefdb.chain.replay import ChainIntegrityError
lazy from beliefdb.ledger import Ledger
lazy from beliefdb.schemas.selection import Selection
lazy from beliefdb.validation import strings
lazy from beliefdb.validation.timestamps import parse_timestamp

_SQLITE_FILE_SUFFIXES = ("", "-wal", "-shm", "-lock", "-lock-large", "-lock-wipe")


@click.command("export")
@click.argument("name", required=False)
@with_selection
@click.option(
    "--all", "all_beliefs", is_flag=True, help="Export every belief, including archived ones, as a backup."
)
@click.option(
    "--format",
    "file_format",
    type=click.Choice(["jsonl", "csv"]),
    default="jsonl",
    help="The file format. csv supports only one belief.",
)
@click.option(
    "--output",
    "-o",
    "output_path",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write to this file instead of standard output.",
)
@database_option
def export_history(
    name: str | None,
    selection: Selection | None,
    all_beliefs: bool,
    file_format: str,
    output_path: Path | None,
    database: str,
) -> None:
    """Export the history of one belief, or of several as of one instant.

    Example: beliefdb export --all --output backup.jsonl
    """
    has_several = all_beliefs or selection is not None
    if has_several == (name is not None) or (has_several and file_format == "csv"):
        raise click.UsageError(
            "expected either the NAME of a belief, or --all, --prefix or --label with --format jsonl"
        )
    with open_ledger(database) as ledger:
        if output_path and _is_database_file(output_path, ledger.database.backend.address):
            raise click.UsageError("--output is one of the database's own files")
        try:
            if name is None:
                names = set(_list_selected_names(ledger, selection)) if selection else None
                spool_directory = output_path.resolve().parent if output_path else None
                chunks = export_ledger(ledger.database, spool_directory, names)
            elif file_format == "csv":
                chunks = export_csv(ChainReader(ledger.database, name))
            else:
                chunks = export_jsonl([ChainReader(ledger.database, name)])
            if output_path is None:
                for chunk in chunks:
                    click.echo(chunk, nl=False)
            else:
                _write_export(chunks, output_path, verify=file_format == "jsonl" and output_path.exists())
        except OSError as error:
            raise click.ClickException(f"cannot write the export: {error.strerror}") from error
        except ChainIntegrityError as error:
            raise click.ClickException(
                f"{error}; `beliefdb verify --all` names the damaged belief"
            ) from error


@click.command("verify")
@click.argument("file", type=click.File("rb"), required=False)
@click.option("--all", "all_beliefs", is_flag=True, help="Verify the live database instead of a file.")
@click.option(
    "--receipts",
    "receipt_files",
    type=click.File("rb"),
    multiple=True,
    help="A file of trusted receipts that the history must contain. Can be repeated.",
)
@click.option("--belief", "name", metavar="NAME", help="Verify only this belief and its receipts.")
@with_selection
@database_option
def verify_history(
    file: io.BufferedReader | None,
    all_beliefs: bool,
    receipt_files: tuple[IO[bytes], ...],
    name: str | None,
    selection: Selection | None,
    database: str,
) -> None:
    """Verify an export or the database by replaying each history.

    Exits with 1 if any belief fails. Verifying a FILE needs no server and no database.

    Example: beliefdb verify backup.jsonl --receipts receipts.json
    """
    has_no_source = file is None and not all_beliefs and name is None and selection is None
    has_two_sources = file is not None and all_beliefs
    if has_no_source or has_two_sources:
        raise click.UsageError("expected either the FILE of an export, or --all for the live database")
    if name is not None and selection is not None:
        raise click.UsageError("expected either --belief, or --prefix and --label")
    if name is not None:
        name = strings.validate_name(name)
    receipts: TrustedReceipts = parse_receipt_files(receipt_file.read() for receipt_file in receipt_files)
    if name is not None:
        receipts = {name: receipts.get(name, set())}

    if file is None:
        with open_ledger(database) as ledger:
            names = None if name is None else [name]
            if selection is not None:
                names = _list_selected_names(ledger, selection)
                receipts = select_receipts(receipts, selection, names)
            _report_verification(verify_in_parallel(ledger.database, database, receipts, names), receipts)
    else:
        try:
            results: Iterable[VerificationResult]
            if selection is None:
                results = verify_export_file(file, receipts)
            else:
                results = verify_export_selection(file, receipts, selection)
                receipts = select_receipts(receipts, selection, [result.name for result in results])
            _report_verification((result for result in results if name in (None, result.name)), receipts)
        except OSError as error:
            raise click.ClickException(f"cannot verify the export: {error.strerror}") from error


@click.command("receipts")
@click.option("--prefix", default="", help="Select the beliefs whose names start with this.")
@label_option
@click.option("--as-of", metavar="TIME", help="Print the receipts that were the latest at this time.")
@database_option
def print_receipts(prefix: str, labels: dict[str, str] | None, as_of: str | None, database: str) -> None:
    """Print the latest receipt of every belief.

    Store them where the database's owner cannot change them.

    Example: beliefdb receipts > receipts.json
    """
    selection = Selection.from_alternatives(None, prefix, labels)
    as_of_time = None if as_of is None else parse_timestamp(as_of, "as_of")
    with open_ledger(database) as ledger:
        cursor: str | None = ""
        while cursor is not None:
            page = ledger.reader.list_receipts(OWNER, selection, cursor, limits.MAX_PAGE_SIZE, as_of_time)
            click.echo(msgspec.json.Encoder().encode_lines(page.receipts), nl=False)
            cursor = page.next


@click.command("restore")
@click.argument("file", type=click.File("rb"))
@database_option
def restore_history(file: io.BufferedReader, database: str) -> None:
    """Verify an export and load it atomically, with the same hashes and keys.

    Example: beliefdb restore backup.jsonl --database postgresql://localhost/beliefs
    """
    with open_ledger(database, create=True) as ledger:
        try:
            results = restore_export(ledger.database, file)
        except Unavailable as error:
            # The commit may have succeeded, so the message makes no claim about the outcome.
            raise click.ClickException(str(error)) from error
        except OSError as error:
            raise click.ClickException(
                f"cannot read the export: {error.strerror}. Nothing was restored"
            ) from error
        except Refusal as error:
            raise click.ClickException(f"{error}. Nothing was restored") from error
        entry_count = sum(result.entry_count for result in results)
        click.echo(
            f"Restored {_format_counts(len(results), entry_count)} to {ledger.database.backend.address}"
        )


def _list_selected_names(ledger: Ledger, selection: Selection) -> list[str]:
    """Return the names of the beliefs of `selection`, or raise NotFound if it has none."""
    if names := [row.name for row in iter_selected_rows(ledger, selection)]:
        return names
    raise NotFound(selection.describe_no_match())


def _is_database_file(path: Path, database_address: str) -> bool:
    """Return whether `path` is one of the files of the SQLite database at `database_address`."""
    path_url = f"sqlite:///{path.resolve()}"
    return any(path_url == database_address + suffix for suffix in _SQLITE_FILE_SUFFIXES)


def _write_export(chunks: Iterable[bytes], output_path: Path, verify: bool) -> None:
    """Write `chunks` to a temporary file, fsync it, and rename it to `output_path`.

    An existing backup is therefore replaced only by a complete file and, if `verify` is true, a valid one.
    """
    if output_path.exists() and not output_path.is_file():
        raise click.UsageError("--output is not a regular file; omit it to write to a pipe")
    output_path = output_path.resolve()
    with tempfile.TemporaryDirectory(dir=output_path.parent, prefix=".export-") as directory:
        temporary_path = Path(directory, "export")
        with temporary_path.open("wb") as file:
            file.writelines(chunks)
            file.flush()
            os.fsync(file.fileno())
        if verify:
            with temporary_path.open("rb") as export_file:
                failures = [result for result in verify_export_file(export_file, {}) if result.error]
            if failures:
                raise click.ClickException(
                    f"the ledger is damaged, so the earlier file was kept: {failures[0]}"
                )
        temporary_path.chmod(0o600)
        temporary_path.replace(output_path)


def _report_verification(results: Iterator[VerificationResult], receipts: TrustedReceipts) -> None:
    """Print each failure and a summary. A belief that is in `receipts` but not in `results` is a failure."""
    belief_count = entry_count = failure_count = attested_count = 0
    for result in add_missing_beliefs(results, receipts):
        belief_count += 1
        entry_count += result.entry_count
        if receipts.get(result.name):
            attested_count += 1
        if result.error:
            failure_count += 1
            click.echo(f"FAILED: {result}")
    if failure_count:
        raise click.ClickException(f"{failure_count:,} of {belief_count:,} failed")
    click.echo(
        f"OK: {_format_counts(belief_count, entry_count)}; {attested_count:,} checked against receipts"
    )
    if attested_count < belief_count:
        click.echo("Without a receipt, a chain that was entirely rewritten or truncated also passes.")


def _format_counts(belief_count: int, entry_count: int) -> str:
    """Return a phrase such as "1 belief with 3 entries"."""
    entry_noun = "entry" if entry_count == 1 else "entries"
    return f"{format_belief_count(belief_count)} with {entry_count:,} {entry_noun}"
