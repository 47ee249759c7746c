"""Describe how a file differs from earlier imports, and ask what to do without risking their data."""

from collections import Counter
from pathlib import PurePath

from beliefdb.client.batch_schema import FieldSet, RowValues
from beliefdb.client.formatting import format_inline
from beliefdb.errors import Invalid, escape_control_characters, format_value
from beliefdb.importer.deduplication.imported_batches import ImportedBatch
from beliefdb.importer.deduplication.row_comparison import (
    are_mostly_distinct,
    is_significant,
    round_to_15_digits,
)
from beliefdb.importer.deduplication.row_matcher import Revision, RowMatcher
from beliefdb.importer.errors import AmbiguousInputError, Answer
from beliefdb.importer.report import ImportReport, format_count
from beliefdb.importer.spool import RowSpool

NOTHING_REDATED_MESSAGE = (
    "--redated finds none of these rows under other dates, so nothing was written. "
    "Undo the import that they correct, and leave the flag out"
)

_MAX_SOURCE_LENGTH = 60


class RevisionAdvisor:
    """Record the differences in `report`, with the evidence on whether the file revises the earlier rows."""

    def __init__(self, form: FieldSet, spool: RowSpool, matcher: RowMatcher, report: ImportReport) -> None:
        self._form = form
        self._spool = spool
        self._matcher = matcher
        self._report = report
        # The first batch without a date that differs, or that the file may only seem to extend.
        self._undated_batch: ImportedBatch | None = None
        self._newly_dated_count = 0

    def record_revision(self, revision: Revision) -> None:
        """Record each changed row of `revision`."""
        batch, report = revision.batch, self._report
        location = self._locate_batch(batch)
        for stored_values, new_row in revision.changes:
            stored_text = f"{_format_row(batch.form, stored_values)} at version {batch.version}"
            report.withdrawn += 1
            if new_row is None:
                report.record_revision(f"{location}: the file does not have {stored_text}")
            else:
                new_text = _format_row(self._form, new_row[1])
                report.record_revision(f"line {new_row[0]} ({location}): {new_text}; it was {stored_text}")
                report.counted += 1

    def record_doubts(self) -> None:
        """Record the groups to which the file may be unrelated, although it has all their rows."""
        matcher, record = self._matcher, self._report.record_revision
        for batch in matcher.interleaved_batches:
            record(f"{self._locate_batch(batch)}: has more rows than were counted, in another order")
        if matcher.extended_batch and not (
            matcher.interleaved_batches or is_significant(matcher.matched_rows)
        ):
            location = self._locate_batch(matcher.extended_batch)
            record(f"{location}: has the rows of another file and more, but too few to be sure")

    def compare_undated_batches(self, batches: list[ImportedBatch]) -> None:
        """Record whether the file gives dates to the rows of `batches`, which belong to one belief."""
        active_batches = (batch for batch in batches if batch.is_active)
        stored_rows = [round_to_15_digits(values) for batch in active_batches for values in batch.rows or ()]
        if stored_rows:
            file_rows = Counter(
                round_to_15_digits(row[1]) for row in self._spool.iter_rows(batches[0].belief)
            )
            if are_mostly_distinct(stored_rows) or Counter(stored_rows) == file_rows:
                self._newly_dated_count += (Counter(stored_rows) & file_rows).total()

    def create_error(self, current_source: str | None) -> AmbiguousInputError:
        """Return the error that lists the differences, and asks whether they are revisions.

        Files without dates cannot be told apart, so it offers --replace for one only if the rows show that
        it is a version of the earlier file. Otherwise next month's file would replace this month's.
        """
        report = self._report
        lines = ["the file differs from what earlier imports counted, so nothing was written:"]
        lines += [f"  {escape_control_characters(revision)}" for revision in report.first_revisions]
        if unlisted_count := report.revised - len(report.first_revisions):
            lines.append(f"  and {unlisted_count:,} more")

        source = PurePath(report.file).stem[:_MAX_SOURCE_LENGTH]
        if current_source is not None:
            source += f"-{report.sha256[:6]}"
        answers = [Answer("source", source, "They are further data: keep them and the earlier rows")]
        matcher, earlier = self._matcher, self._undated_batch
        matched_count = (
            report.already_counted - matcher.coincidental_count if is_significant(matcher.matched_rows) else 0
        )
        if (
            earlier is None
            or matched_count > report.withdrawn
            or 2 * self._newly_dated_count > report.withdrawn
        ):
            removal = (
                f", and take out {format_count(report.withdrawn, 'earlier row')}" if report.withdrawn else ""
            )
            answers.append(Answer("replace", True, f"They are a corrected version: apply them{removal}"))
        elif earlier.import_id:
            lines.append(
                "The earlier rows have no dates, and do not look like a version of this file. "
                f"If they were a mistake, first run `beliefdb imports undo {earlier.import_id}`."
            )
        else:
            lines.append(
                "The earlier rows have no dates, and do not look like a version of this file. "
                'If they were a mistake, see "Corrected files" in docs/reimport.md.'
            )
        return AmbiguousInputError.create("\n".join([*lines, "Say what the file's rows are:"]), *answers)

    def _locate_batch(self, batch: ImportedBatch) -> str:
        """Return the belief and date of `batch` for a message, and remember the batch if it has no date."""
        if not batch.date:
            self._undated_batch = self._undated_batch or batch
        return _format_group(batch)


def create_date_change_error(batches: list[ImportedBatch]) -> AmbiguousInputError:
    """Return the error that asks whether the rows of `batches` were redated."""
    row_count = sum(len(batch.rows or ()) for batch in batches)
    first = batches[0]
    origin = f"import {first.import_id}" if first.import_id else format_value(first.file.stem)
    return AmbiguousInputError.create(
        f"these rows match, or nearly match, {format_count(row_count, 'row')} counted under other dates, "
        f"so nothing was written. The first is at version {first.version} of {_format_group(first)}, "
        f"from {origin}. Say what they are:",
        Answer("redated", False, "They are further data that look the same: keep both"),
        Answer("redated", True, "They are the same rows with corrected dates: take the earlier ones out"),
    )


def create_recount_error(batch: ImportedBatch) -> Invalid:
    """Return the error for a redacted or retracted `batch` whose rows `--redated` would count again."""
    location = f"version {batch.version} of {format_value(batch.belief)}"
    if batch.is_active:
        return Invalid(f"{location} was redacted, so --redated cannot find its rows; retract it first")
    origin = f". It came from line {batch.lines[0]}" if batch.lines else ""
    return Invalid(
        f"{location} was retracted, and --redated would count it again; "
        f"leave its rows out with --exclude{origin}"
    )


def create_missing_dates_error(belief: str) -> Invalid:
    """Return the error for a file without dates, if `belief` has dated batches."""
    return Invalid(
        f"{format_value(belief)} has rows that were imported with dates, and these have none to tell them "
        "apart by. Give --date or --observed-at or, if these are other data, --source NAME"
    )


def _format_group(batch: ImportedBatch) -> str:
    """Format the belief and the date of `batch` for a message."""
    return f"{format_value(batch.belief)}, {batch.date or 'undated'}"


def _format_row(form: FieldSet, values: RowValues) -> str:
    """Format a row's `values`, labeled with the field names in `form`, for a message."""
    return format_inline(dict(zip(form, values, strict=True)), digits=15)
