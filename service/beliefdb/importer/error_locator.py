"""Translate a server error about a batch into an error about a line and the columns of the file."""

from bisect import bisect_left
from collections.abc import Sequence

from beliefdb.client import Client
from beliefdb.errors import Invalid, Refusal, format_value
from beliefdb.importer.batch_encoder import BatchEncoder
from beliefdb.importer.deduplication.planner import PlannedBatch
from beliefdb.importer.parsing.column_mapping import Layout
from beliefdb.importer.spool import NumberedRow

# An error in one of these fields is about the whole batch, and not about a data cell.
_BATCH_IDENTITY_FIELDS = ("belief", "key", "note")
_MAX_LISTED_COLUMNS = 6


class ErrorLocator:
    """Locate errors in the file. Only the server has the validation rules, so this sends it dry runs."""

    def __init__(self, client: Client, encoder: BatchEncoder, layouts: list[Layout]) -> None:
        self._client = client
        self._encoder = encoder
        self._layouts = layouts

    def locate_error(self, error: Refusal, batch: PlannedBatch) -> Refusal:
        """Return `error`, which rejected `batch`, with a file location instead of the batch index."""
        if not isinstance(error, Invalid) or error.field in _BATCH_IDENTITY_FIELDS:
            location = f"{_format_line_range(batch.rows)}: " if batch.rows else ""
            return type(error)(location + error.batch_message)
        row_index, row_error = self._find_first_invalid_row(error, batch)
        rows = batch.rows if row_index is None else [batch.rows[row_index]]
        message = row_error.batch_message
        # The line number replaces the index in a path such as "values[3]".
        for field in (row_error.field, row_error.related_field):
            if field is not None:
                message = message.replace(f"{field}[{row_index}]", field)
        return Invalid(f"{_format_line_range(rows)}, {self._describe_columns(row_error, batch)}: {message}")

    def _find_first_invalid_row(self, error: Invalid, batch: PlannedBatch) -> tuple[int | None, Invalid]:
        """Return the index of the first invalid row of `batch`, or None if no row is, and its error."""
        row_count = len(batch.rows)
        while error.row_index is not None:
            if row_count == 1:
                return 0, error
            # The server checks one rule at a time, so an earlier row may violate another rule. The first row
            # is checked alone, because a one-row summary uses the file's field names: "events", not "values".
            row_count = max(error.row_index, 1)
            prefix_error = self._validate_prefix(batch, row_count)
            if prefix_error is None:
                return error.row_index, error
            error = prefix_error
        return self._bisect_rows(error, batch, row_count)

    def _bisect_rows(self, error: Invalid, batch: PlannedBatch, row_count: int) -> tuple[int | None, Invalid]:
        """Locate an `error` with no `row_index` by finding the shortest prefix that the server rejects."""
        errors_by_row_index = {}

        def is_rejected(row_index: int) -> bool:
            """Return whether the server rejects the rows up to and including `row_index`."""
            prefix_error = self._validate_prefix(batch, row_index + 1)
            if prefix_error is not None:
                errors_by_row_index[row_index] = prefix_error
            return prefix_error is not None

        row_index = bisect_left(range(row_count), True, key=is_rejected)
        if row_index == row_count:
            return None, error
        return row_index, errors_by_row_index[row_index]

    def _validate_prefix(self, batch: PlannedBatch, row_count: int) -> Invalid | None:
        """Send the first `row_count` rows of `batch` as a dry run, and return the validation error if any."""
        prefix = PlannedBatch({"belief": batch.envelope["belief"]}, batch.rows[:row_count])
        try:
            self._client.session.observe_many(self._encoder.encode_request([prefix]), None, dry_run=True)
        except Invalid as error:
            return error
        return None

    def _describe_columns(self, error: Invalid, batch: PlannedBatch) -> str:
        """Name the columns of the fields in `error`, or all data columns if it names none of those fields."""
        if len(self._layouts) > 1:
            belief = format_value(batch.envelope["belief"])
            return f"in the cell for {belief} on {batch.envelope['observed_at']}"
        layout = self._layouts[0]
        # A batch of several rows may have other field names than the file's form.
        multi_row_form = self._encoder.schema.get_multi_row_form(layout.form) or layout.form
        error_fields = {error.field, error.related_field}
        invalid_fields = [
            field
            for field, multi_row_field in zip(layout.form, multi_row_form, strict=True)
            if field in error_fields or multi_row_field in error_fields
        ]
        names = [
            format_value(column.name)
            for field in invalid_fields or layout.form
            for column in layout.columns[field].values()
        ]
        noun = "columns" if len(names) > 1 else "column"
        return f"{noun} {', '.join(names[:_MAX_LISTED_COLUMNS])}"


def _format_line_range(rows: Sequence[NumberedRow]) -> str:
    """Return the line numbers of the first and last of `rows`."""
    if len(rows) == 1:
        return f"line {rows[0][0]}"
    return f"{len(rows):,} rows from line {rows[0][0]} to {rows[-1][0]}" if rows else "a removed batch"
