"""Record what an import counted and skipped, and format it as text.

The field names of these structs are the `--json` output of `beliefdb import`.
"""

from collections.abc import Iterator
from itertools import islice

from msgspec import Struct, field

from beliefdb.client.formatting import format_inline
from beliefdb.errors import escape_control_characters, format_value
from beliefdb.schemas.field_types import JsonObject
from beliefdb.schemas.imports import SkippedRows
from beliefdb.schemas.responses import PreviewedPosterior

# The file names of inputs that have none. They are stored, so they cannot change.
STANDARD_INPUT = "standard input"
DATA_FRAME = "data frame"
# Such an input may be only part of a file.
PARTIAL_FILE_NAMES = (STANDARD_INPUT, DATA_FRAME)
# Keys of `ImportReport.left_out`.
TOTAL_REASON = "total"
NOTE_REASON = "note"

_MAX_EXAMPLES = 10
_MAX_SUMMARY_COLUMNS = 12
_IRREGULAR_PLURALS = {"batch": "batches"}


class ImportReport(Struct, kw_only=True):
    """Hold the result of an import. In a wide table, each cell counts as a row."""

    file: str
    sha256: str = ""
    import_id: str | None = None  # None if nothing was written.
    form: str = ""  # The detected file format, such as "text with commas".
    columns: dict[str, str] = field(default_factory=dict)  # Column names by batch field.
    dry_run: bool = False
    counted: int = 0
    batches: int = 0
    beliefs: int = 0  # The number of beliefs that were written to.
    created: int = 0
    first_created: list[str] = field(default_factory=list)
    totals: dict[str, JsonObject] = field(default_factory=dict)  # The resulting totals of the first beliefs.
    # In a dry run, the resulting posteriors of those of them whose batches fit in one request.
    posteriors: dict[str, PreviewedPosterior] = field(default_factory=dict)
    already_counted: int = 0
    withdrawn: int = 0
    revised: int = 0
    first_revisions: list[str] = field(default_factory=list)
    left_out: dict[str, SkippedRows] = field(default_factory=dict)  # Skipped rows by reason.
    columns_of_totals: list[str] = field(default_factory=list)
    # The number of previously imported dates that are within the file's date range but not in the file.
    dates_absent: int = 0
    date_column_unused: str | None = None
    excludes_unused: list[str] = field(default_factory=list)

    def record_skipped_row(self, reason: str, line_number: int) -> None:
        """Count the row at `line_number` as skipped for `reason`."""
        skipped = self.left_out.get(reason)
        if skipped is None:
            skipped = self.left_out[reason] = SkippedRows()
        skipped.rows += 1
        if len(skipped.first_lines) < _MAX_EXAMPLES and line_number not in skipped.first_lines:
            skipped.first_lines.append(line_number)

    def record_revision(self, description: str) -> None:
        """Count one difference from an earlier import, and keep `description` if it is among the first."""
        self.revised += 1
        if len(self.first_revisions) < _MAX_EXAMPLES:
            self.first_revisions.append(description)


def format_summary(report: ImportReport, unit: str) -> Iterator[str]:
    """Yield the lines of the text summary of `report`. `unit` is "row", or "cell" for a wide table."""
    yield _format_input(report)
    yield _format_counted(report, unit)
    if report.already_counted:
        yield f"Counted before: {format_count(report.already_counted, unit)}"
    if report.revised:
        yield f"Revised, with {format_count(report.withdrawn, f'earlier {unit}')} taken out:"
        for revision in report.first_revisions:
            yield f"  {revision}"
    for reason, skipped in report.left_out.items():
        advice = ". If that is data, say so with --keep" if reason == TOTAL_REASON else ""
        yield format_skipped_rows(reason, skipped) + advice
    for column_name in report.columns_of_totals:
        yield f"Left out the column {format_value(column_name)} (total)"
    if report.dates_absent:
        date_count = format_count(report.dates_absent, "date")
        yield f"Still counted: {date_count} within this file's span that it lacks"
    for pattern in report.excludes_unused:
        yield f"No row matches --exclude {format_value(pattern)}"
    if report.date_column_unused:
        yield f"The rows have no dates. To take them from the file, give --date {report.date_column_unused}"
    if report.totals:
        yield from _format_totals(report)
    if report.import_id:
        yield f"To undo it: beliefdb imports undo {report.import_id}"
    if report.dry_run:
        yield "This was a dry run: nothing was written"


def _format_input(report: ImportReport) -> str:
    """Return the summary line with the file's name, its format and the column mapping."""
    line = f"Read {report.file} as {report.form}"
    if report.columns:
        line += ": " + ", ".join(
            f"{field_name} from {format_value(column_name)}"
            for field_name, column_name in islice(report.columns.items(), _MAX_SUMMARY_COLUMNS)
        )
    return line


def _format_totals(report: ImportReport) -> Iterator[str]:
    """Yield the summary lines with the resulting totals of the first beliefs."""
    yield "The totals would be:" if report.dry_run else "The totals are now:"
    for name, totals in report.totals.items():
        yield escape_control_characters(f"  {name}: {format_inline(totals)}")
    if report.beliefs > len(report.totals):
        yield "  ..."


def _format_counted(report: ImportReport, unit: str) -> str:
    """Return the summary line with the numbers of rows, batches and beliefs that were written."""
    verb = "Would count" if report.dry_run else "Counted"
    line = f"{verb} {format_count(report.counted, unit)}"
    if report.batches:
        line += f", as {format_count(report.batches, 'batch')} to {format_count(report.beliefs, 'belief')}"
        if report.created:
            line += f" ({report.created:,} new)"
    return line


def format_skipped_rows(reason: str, skipped: SkippedRows) -> str:
    """Return the summary line for the rows that were skipped for `reason`."""
    noun = "lines" if len(skipped.first_lines) > 1 else "line"
    line = f"Left out {skipped.rows:,} ({reason}): {noun} {', '.join(map(str, skipped.first_lines))}"
    if len(skipped.first_lines) == _MAX_EXAMPLES and skipped.rows > _MAX_EXAMPLES:
        line += ", ..."
    return line


def format_count(count: int, noun: str) -> str:
    """Return `count` followed by the singular or plural of `noun`."""
    if count == 1:
        return f"1 {noun}"
    plural = _IRREGULAR_PLURALS.get(noun, f"{noun}s")
    return f"{count:,} {plural}"
