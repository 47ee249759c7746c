"""Find the orphaned batches, of dates that the file lacks, whose rows the file has under other dates."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable
from heapq import nsmallest
from itertools import islice

from beliefdb.client.batch_schema import RowValues
from beliefdb.importer import advice
from beliefdb.importer.deduplication.imported_batches import ImportedBatch, ImportedBatchRepository
from beliefdb.importer.deduplication.row_comparison import (
    NEAR_MATCH_SHARE,
    are_mostly_distinct,
    is_near_match,
    is_significant,
    round_to_15_digits,
)
from beliefdb.importer.spool import RowSpool

# The sizes of the sample that is compared line by line. A larger file is not compared in any other order.
_SAMPLE_ROW_COUNT = 10_000
_SAMPLE_BATCH_COUNT = 1_000
_SAMPLE_BELIEF_COUNT = 10
_MAX_SAMPLE_MISMATCHES = 100


class DateChangeDetector:
    """Compare the rows in `spool` with earlier imports into `beliefs`. Each is known by its start date."""

    def __init__(
        self, repository: ImportedBatchRepository, spool: RowSpool, start_date: str, beliefs: list[str]
    ) -> None:
        self._repository, self._spool = repository, spool
        self._start_date, self._beliefs = start_date, beliefs
        self.latest_files = set(repository.iter_latest_files(beliefs[:_SAMPLE_BELIEF_COUNT]))

    def find_redated(self, beliefs_with_orphans: list[str], is_confirmed: bool) -> list[ImportedBatch]:
        """Return the redated batches. If `is_confirmed` and none is certain, a weak match is accepted."""
        orphaned_dates, kept_dates = set[str](), set[str]()
        for batch in self._repository.iter_batches(beliefs_with_orphans, self._start_date):
            if batch.is_active:
                (orphaned_dates if self._is_orphaned(batch) else kept_dates).add(batch.file.start_date)
        overlapping_dates = orphaned_dates & kept_dates
        latest_dates = {file.start_date for file in self.latest_files}
        certain_batches, weak_matches = [], []
        for date in sorted((latest_dates | overlapping_dates) - {""}):
            if date < self._start_date or date in orphaned_dates:
                aligned_rows = self._match_lines(date) if date in latest_dates else Counter()
                if aligned_rows or date in overlapping_dates or self._spool.row_count <= _SAMPLE_ROW_COUNT:
                    orphans, is_certain = self._compare_import(date, aligned_rows, is_confirmed)
                    certain_batches += orphans if is_certain else []
                    weak_matches.append(orphans)
        return certain_batches or max(weak_matches, key=len, default=[])

    def _match_lines(self, start_date: str) -> Counter[RowValues]:
        """Return a sample of the rows of import `start_date`, if the file has nearly all at their lines."""
        compared, matched = Counter[RowValues](), Counter[RowValues]()
        for belief in self._beliefs:
            page = islice(self._repository.iter_batches([belief], start_date), _SAMPLE_BATCH_COUNT)
            batches = (batch for batch in page if batch.is_active and batch.file.start_date == start_date)
            sample = [(*batch.lines, batch.rows) for batch in batches if batch.lines and batch.rows]
            min_line = min((first_line for first_line, _, _ in sample), default=0)
            later_rows = (row for row in self._spool.iter_rows(belief) if row[0] >= min_line)
            file_rows = nsmallest(_SAMPLE_ROW_COUNT, later_rows)
            row_set = set(map(round_to_15_digits, file_rows))
            for first_line, last_line, stored_rows in sample:
                start, stop = bisect_left(file_rows, (first_line,)), bisect_left(file_rows, (last_line + 1,))
                if stop - start > len(stored_rows):
                    # Other dates share these lines, so only the lines of the first and last rows are known.
                    known_rows = list({first_line: stored_rows[0], last_line: stored_rows[-1]}.items())
                else:
                    lines = (line for line, _ in file_rows[start:stop])
                    known_rows = list(zip(lines, stored_rows, strict=False))
                for row in map(round_to_15_digits, known_rows):
                    compared[row[1]] += 1
                    matched[row[1]] += row in row_set
            row_count = compared.total()
            if row_count > _SAMPLE_ROW_COUNT or row_count - matched.total() > _MAX_SAMPLE_MISMATCHES:
                break
        return +matched if is_near_match(matched, compared) else Counter()

    def _compare_import(
        self, start_date: str, aligned_rows: Counter[RowValues], is_confirmed: bool
    ) -> tuple[list[ImportedBatch], bool]:
        """Return the orphans of import `start_date` if they may be redated, and whether that is certain."""
        orphans, kept_batches, other_orphans, stored_count = [], [], [], 0
        for batch in self._repository.iter_batches(self._beliefs, min(start_date, self._start_date)):
            if not self._is_orphaned(batch):
                kept_batches += [batch] if batch.is_active else []
            elif batch.is_active and batch.rows and batch.file.start_date == start_date:
                orphans.append(batch)
                stored_count += len(batch.rows)
                if NEAR_MATCH_SHARE * stored_count > self._spool.row_count:
                    return [], False
            elif batch.file.start_date in (start_date, "") and batch.date >= start_date:
                other_orphans.append(batch)
        file_rows = ((belief, row[1]) for belief in self._beliefs for row in self._spool.iter_rows(belief))
        new_rows = Counter(map(round_to_15_digits, file_rows)) - _count_rows(kept_batches)
        orphaned_rows = _count_rows(orphans)
        moved_rows = Counter(values for _, values in (orphaned_rows & new_rows).elements())
        if not is_near_match(moved_rows, Counter(values for _, values in orphaned_rows.elements())):
            return [], False

        dates = {date for belief in self._beliefs for date, _ in self._spool.iter_groups(belief)}
        days_and_minutes = {date[:length] for date in dates for length in (10, 16)}
        only_adds_precision = all(batch.date.removesuffix(":00") in days_and_minutes for batch in orphans)
        # A rolling window can drop a row and gain an equal one. It then starts later and ends at a new date.
        is_rolling = min(batch.date for batch in orphans) < self._start_date
        is_rolling &= max(dates) not in {batch.date for batch in kept_batches}
        kept_rows = _count_rows(batch for batch in kept_batches if batch.file.start_date == start_date)
        is_partial = moved_rows.total() < kept_rows.total() and not is_rolling
        is_reordered = (
            is_significant(moved_rows) and moved_rows.total() >= NEAR_MATCH_SHARE * new_rows.total()
        )
        is_certain = is_significant(aligned_rows) or (bool(aligned_rows) and only_adds_precision)
        is_certain |= (is_partial or is_reordered) and are_mostly_distinct(list(orphaned_rows.elements()))
        if is_confirmed and (is_certain or aligned_rows):
            for batch in other_orphans:
                if batch.is_active or (batch.rows and _count_rows([batch]) <= new_rows - orphaned_rows):
                    raise advice.create_recount_error(batch)
            return orphans, is_certain
        return (orphans if is_certain else []), is_certain

    def _is_orphaned(self, batch: ImportedBatch) -> bool:
        """Return whether the file has no group for the belief and date of `batch`."""
        return not self._spool.has_group(batch.belief, batch.date)


def _count_rows(batches: Iterable[ImportedBatch]) -> Counter[tuple[str, RowValues]]:
    """Return the multiset of the rounded rows of `batches`, each paired with its belief."""
    return Counter((batch.belief, round_to_15_digits(row)) for batch in batches for row in batch.rows or ())
