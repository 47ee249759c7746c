"""Determine which of a file's rows for one belief and date were counted by earlier imports."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import NamedTuple

from beliefdb.client.batch_schema import BatchSchema, FieldSet, RowValues
from beliefdb.importer.deduplication.imported_batches import ImportedBatch
from beliefdb.importer.deduplication.row_comparison import (
    NEAR_MATCH_SHARE,
    are_mostly_distinct,
    is_significant,
    round_to_15_digits,
)
from beliefdb.importer.report import ImportReport
from beliefdb.importer.spool import NumberedRow


class Revision(NamedTuple):
    """Describe the replacement of a stored batch that differs from the file."""

    batch: ImportedBatch
    rows: list[NumberedRow]  # The contents of the batch after the replacement.
    changes: list[tuple[RowValues, NumberedRow | None]]  # Each removed row, with its replacement if any.


# The new rows, the revisions, and the highest sequence number of the stored batches.
type MatchResult = tuple[Iterator[NumberedRow], list[Revision], int]


class RowMatcher:
    """Match groups of rows of the fields `form` from the file `file_stem`, and record the evidence."""

    def __init__(self, schema: BatchSchema, form: FieldSet, file_stem: str, report: ImportReport) -> None:
        self.can_merge_rows = schema.get_multi_row_form(form) is not None
        self.start_dates = set[str]()  # Those of the files that share a group with this one.
        self.matched_rows = Counter[RowValues]()  # A sample, which ends once it is significant.
        self.coincidental_count = 0  # The number of matches that an unrelated file could have too.
        # A batch of each group with new rows that may be unrelated: they are interleaved with the stored
        # rows, or they follow the flags, counts or labels of another file.
        self.interleaved_batches: list[ImportedBatch] = []
        self.extended_batch: ImportedBatch | None = None
        self._is_discrete = not schema.is_summary(form) and schema.fields[form[0]].cell_type != "number"
        self._file_stem, self._report = file_stem, report

    def match_rows(self, batches: Iterator[ImportedBatch], rows: Iterator[NumberedRow]) -> MatchResult:
        """Stream `rows` against the stored `batches`, and load both only from the first mismatch on."""
        seen: list[ImportedBatch] = []
        revisions: list[Revision] = []
        for batch in batches:
            batch_rows = list(islice(rows, len(batch.rows or ())))
            if batch.is_comparable and [values for _, values in batch_rows] == batch.rows:
                self._record_match(batch, batch_rows)
                seen.append(batch._replace(rows=batch.rows[:1]))
            else:
                seen += (remainder := [batch, *batches])
                new_rows, revisions = self._match_remainder(remainder, [*batch_rows, *rows])
                rows = iter(new_rows)
        active_batches = [batch for batch in seen if batch.is_active]
        self.start_dates.update(batch.file.start_date for batch in active_batches)
        first_rows = list(islice(rows, 1))
        is_renamed = all(batch.file.stem != self._file_stem for batch in active_batches)
        if first_rows and active_batches and is_renamed and self._is_discrete and not revisions:
            self.extended_batch = active_batches[0]
        return chain(first_rows, rows), revisions, max(batch.sequence_number for batch in seen)

    def _match_remainder(
        self, batches: list[ImportedBatch], rows: list[NumberedRow]
    ) -> tuple[Iterable[NumberedRow], list[Revision]]:
        """Return the new `rows`, and the revisions of `batches`, among those from the first mismatch on."""
        if any(batch.rows is None for batch in batches):
            for line_number, _ in rows:
                self._report.record_skipped_row("not comparable with a batch that was redacted", line_number)
            return [], []
        rounded_rows = [round_to_15_digits(values) for _, values in rows]
        # A file that is sorted newest first grows at the top, and then has the batches in reverse order.
        for ordered_batches in (batches, batches[::-1]):
            stored_rows = _round_stored_rows(ordered_batches)
            if stored_rows and rounded_rows[-len(stored_rows) :] == stored_rows:
                suffix = iter(rows[-len(stored_rows) :])
                for batch in ordered_batches:
                    self._record_match(batch, list(islice(suffix, len(batch.rows or ()))))
                return rows[: -len(stored_rows)], []

        active_batches = [batch for batch in batches if batch.is_active]
        indexes = _pair_equal_rows(_round_stored_rows(active_batches), rounded_rows)
        new_rows = deque(rows[index] for index in sorted(set(range(len(rows))).difference(indexes)))
        self._report.already_counted += len(rows) - len(new_rows)
        self._add_evidence(rounded_rows[index] for index in indexes if index is not None)
        has_distinct_rows = are_mostly_distinct(rounded_rows)
        aligned_count = sum(position == index for position, index in enumerate(indexes))
        if not has_distinct_rows and aligned_count < NEAR_MATCH_SHARE * len(indexes):
            self.coincidental_count += len(rows) - len(new_rows)
        for batch in batches:
            # Rows that often repeat identify a retracted batch only if no other row is unmatched.
            if batch.is_retracted and (has_distinct_rows or len(new_rows) == len(batch.rows or ())):
                new_rows = self._skip_retracted_rows(batch, new_rows)
        matches = (None if index is None else rows[index] for index in indexes)
        revisions = [self._revise_batch(batch, matches, new_rows) for batch in active_batches]
        revisions = [revision for revision in revisions if revision.changes]
        is_extension = has_distinct_rows and any(batch.file.stem == self._file_stem for batch in batches)
        if new_rows and not (revisions or is_extension) and aligned_count < len(indexes):
            self.interleaved_batches.append(active_batches[0])
        return new_rows, revisions

    def _revise_batch(
        self, batch: ImportedBatch, matches: Iterator[NumberedRow | None], new_rows: deque[NumberedRow]
    ) -> Revision:
        """Take a match for each row of `batch`, and replace each unmatched row with one of `new_rows`."""
        revision = Revision(batch, [], [])
        for stored_values, row in zip(batch.rows or (), matches, strict=False):
            if row is None:
                if new_rows and (self.can_merge_rows or not revision.rows):
                    row = new_rows.popleft()
                revision.changes.append((stored_values, row))
            if row is not None:
                revision.rows.append(row)
        return revision

    def _skip_retracted_rows(self, batch: ImportedBatch, rows: deque[NumberedRow]) -> deque[NumberedRow]:
        """Return `rows` without those of the retracted `batch`, or unchanged unless it has all of them."""
        rounded_rows = [round_to_15_digits(values) for _, values in rows]
        indexes = set(_pair_equal_rows(_round_stored_rows([batch]), rounded_rows))
        if None in indexes:
            return rows
        self._record_match(batch, [row for index, row in enumerate(rows) if index in indexes])
        return deque(row for index, row in enumerate(rows) if index not in indexes)

    def _record_match(self, batch: ImportedBatch, rows: list[NumberedRow]) -> None:
        """Report the `rows` that match `batch` as already counted, or as skipped if it is retracted."""
        self._add_evidence(batch.rows or ())
        if batch.is_retracted:
            for line_number, _ in rows:
                self._report.record_skipped_row("retracted since an earlier import", line_number)
        else:
            self._report.already_counted += len(rows)

    def _add_evidence(self, matched_rows: Iterable[RowValues]) -> None:
        """Count `matched_rows`, until the matches are significant."""
        if not is_significant(self.matched_rows):
            self.matched_rows.update(matched_rows)


def _round_stored_rows(batches: list[ImportedBatch]) -> list[RowValues | None]:
    """Return the rounded rows of `batches`, with None for each that no row of the file can equal."""
    return [
        round_to_15_digits(values) if batch.is_comparable else None
        for batch in batches
        for values in batch.rows or ()
    ]


def _pair_equal_rows(stored_rows: list[RowValues | None], file_rows: list[RowValues]) -> list[int | None]:
    """Return, for each stored row, the index of an unused equal file row or None. Its own index is best."""
    aligned = {
        index for index, values in enumerate(file_rows[: len(stored_rows)]) if values == stored_rows[index]
    }
    unused_indexes: dict[RowValues | None, deque[int]] = defaultdict(deque)
    for index, values in enumerate(file_rows):
        if index not in aligned:
            unused_indexes[values].append(index)
    return [
        index if index in aligned else unused_indexes[values].popleft() if unused_indexes[values] else None
        for index, values in enumerate(stored_rows)
    ]
