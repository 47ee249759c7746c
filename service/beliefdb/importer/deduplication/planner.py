"""Plan the batches that make the stored beliefs match a file.

A stored batch is orphaned if the file has no group for its belief and date. To withdraw a batch is to replace
it with an empty one.
"""

from collections.abc import Iterable, Iterator
from itertools import chain, groupby, islice
from typing import NamedTuple

from beliefdb import limits
from beliefdb.client.batch_schema import Batch
from beliefdb.errors import Invalid, NotFound, format_value
from beliefdb.importer import advice
from beliefdb.importer.deduplication.date_change_detector import DateChangeDetector
from beliefdb.importer.deduplication.imported_batches import ImportedBatch, ImportedBatchRepository
from beliefdb.importer.deduplication.provenance import FileIdentity
from beliefdb.importer.deduplication.row_matcher import MatchResult, Revision, RowMatcher
from beliefdb.importer.options import ImportOptions
from beliefdb.importer.parsing.row_reader import RowReader
from beliefdb.importer.report import PARTIAL_FILE_NAMES, ImportReport
from beliefdb.importer.spool import NumberedRow, RowSpool
from beliefdb.importer.target import CREATE_BELIEF_HINT, ImportTarget

_MAX_CELLS_PER_BATCH = 50_000
# A sentinel that sorts after every date.
_END_OF_DATES = "~"


class PlannedBatch(NamedTuple):
    """Hold one batch to send."""

    envelope: Batch  # Every field of the batch except the data, such as belief, key and observed_at.
    rows: list[NumberedRow]


class BatchPlanner:
    """Compare the rows that `reader` put in `spool` with `repository`, and record the result in `report`."""

    def __init__(
        self,
        repository: ImportedBatchRepository,
        spool: RowSpool,
        reader: RowReader,
        options: ImportOptions,
        target: ImportTarget,
        report: ImportReport,
    ) -> None:
        self._repository, self._spool, self._reader = repository, spool, reader
        self._options, self._target, self._report = options, target, report
        self._first_dates = dict(spool.iter_first_dates())
        self.file = FileIdentity.create(report.file, min(self._first_dates.values()), options.by)
        self._min_date = min([self.file.start_date, *reader.excluded_dates])
        self._matcher = RowMatcher(target.schema, repository.form, self.file.stem, report)
        self.advisor = advice.RevisionAdvisor(repository.form, spool, self._matcher, report)
        self._beliefs_with_orphans = set[str]()
        self._absent_groups = set[tuple[str, str]]()  # The groups of the orphans within the file's dates.
        self._withdrawn_versions = set[tuple[str, int]]()

    def plan_batches(self) -> Iterator[PlannedBatch]:
        """Yield the batches to send, in order. The report is complete once the iterator is exhausted."""
        report, is_redated = self._report, self._options.redated
        beliefs = [belief for belief in self._first_dates if belief in self._target.families_by_belief]
        detector = DateChangeDetector(self._repository, self._spool, self.file.start_date, beliefs)
        if is_redated:
            # Withdrawals go first, so that the rerun of an interrupted import still finds the remaining ones.
            yield from self._plan_withdrawals(detector.find_redated(beliefs, is_confirmed=True))
        for belief, first_date in self._first_dates.items():
            yield from self._plan_belief(belief, first_date)
        if report.already_counted:
            yield from self._plan_withdrawals(self._iter_removed_batches())

        if report.counted and is_redated is None:
            batches = detector.find_redated(sorted(self._beliefs_with_orphans), is_confirmed=False)
            if batches := list(filter(self._remains_active, batches)):
                raise advice.create_date_change_error(batches)
        is_resuming = self.file in detector.latest_files
        if is_redated and report.counted and not (self._withdrawn_versions or is_resuming):
            raise Invalid(advice.NOTHING_REDATED_MESSAGE)
        self.advisor.record_doubts()
        report.dates_absent = len(self._absent_groups)

    def _plan_belief(self, belief: str, first_date: str) -> Iterator[PlannedBatch]:
        """Yield the replacements and the new batches for `belief`, whose earliest date is `first_date`."""
        schema, family = self._target.schema, self._target.families_by_belief.get(belief)
        if family not in (None, schema.name):
            raise Invalid(f"{format_value(belief)} is of the family {family}, not {schema.name}")
        # The same rows must not count once with dates and once without. In a key, "$" sorts between the two.
        if family and first_date:
            undated_batches = list(self._repository.iter_batches([belief], key_start="#"))
            self.advisor.compare_undated_batches(undated_batches)
            yield from self._plan_withdrawals(undated_batches)
        elif family and any(batch.is_active for batch in self._repository.iter_batches([belief], since="$")):
            raise advice.create_missing_dates_error(belief)

        rows_per_batch = max(1, _MAX_CELLS_PER_BATCH // self._reader.layouts[0].cells_per_row)
        # In a file that fits in one request, each summary row is its own entry, so it can be retracted alone.
        is_small_file = self._spool.row_count <= limits.MAX_BATCHES_PER_REQUEST
        if not self._matcher.can_merge_rows or (is_small_file and schema.is_summary(self._repository.form)):
            rows_per_batch = 1
        labels = None if family else self._reader.labels_by_belief.get(belief)
        stored_batches = self._repository.iter_batches([belief] if family else [], self._min_date)
        for date, (new_rows, revisions, number) in self._match_groups(belief, first_date, stored_batches):
            yield from map(self._plan_revision, revisions)
            while rows := list(islice(new_rows, rows_per_batch)):
                if not (family or self._options.family):
                    message = f"no belief is named {format_value(belief)}; {CREATE_BELIEF_HINT}"
                    raise NotFound(f"line {rows[0][0]}: {message}")
                self._report.counted += len(rows)
                number += 1
                yield self._plan_batch(belief, date, number, rows, {"labels": labels} if labels else {})
                labels = None

    def _match_groups(
        self, belief: str, first_date: str, stored_batches: Iterable[ImportedBatch]
    ) -> Iterator[tuple[str, MatchResult]]:
        """Yield each date of `belief` with its match result, by a merge join of file and stored dates."""
        stored_groups = groupby(stored_batches, lambda batch: self._spool.truncate_date(batch.date))
        exhausted: tuple[None, Iterator[ImportedBatch]] = (None, iter(()))
        stored_date, batches = next(stored_groups, exhausted)
        for date, rows in chain(self._spool.iter_groups(belief), [(_END_OF_DATES, iter(()))]):
            while stored_date is not None and stored_date < date:
                if any(map(self._remains_active, batches)):
                    self._beliefs_with_orphans.add(belief)
                    if first_date < stored_date and date != _END_OF_DATES:
                        self._absent_groups.add((belief, stored_date))
                stored_date, batches = next(stored_groups, exhausted)
            if stored_date == date:
                yield date, self._matcher.match_rows(batches, rows)
                stored_date, batches = next(stored_groups, exhausted)
            else:
                yield date, (rows, [], 0)

    def _iter_removed_batches(self) -> Iterator[ImportedBatch]:
        """Yield the batches from an earlier version of this file whose date or `--by` label is absent."""
        options, target, excluded_dates = self._options, self._target, self._reader.excluded_dates
        # Piped input and the rows that --where selects may be only part of a file.
        if self._report.file in PARTIAL_FILE_NAMES or options.where:
            return
        absent = target.families_by_belief.keys() - self._first_dates.keys() - target.archived_beliefs
        absent = {name for name in absent if name.removeprefix(options.belief).count(":") == len(options.by)}
        for batch in self._repository.iter_batches(
            sorted(self._beliefs_with_orphans | absent), self._min_date
        ):
            file = batch.file
            # Before --exclude matched its first rows, the file started earlier.
            if batch.date in excluded_dates and file.start_date in excluded_dates & self._matcher.start_dates:
                file = file._replace(start_date=self.file.start_date)
            if file == self.file and not self._spool.has_group(batch.belief, batch.date):
                yield batch

    def _remains_active(self, batch: ImportedBatch) -> bool:
        """Return whether `batch` is active and this import has not withdrawn it."""
        return batch.is_active and (batch.belief, batch.version) not in self._withdrawn_versions

    def _plan_withdrawals(self, batches: Iterable[ImportedBatch]) -> Iterator[PlannedBatch]:
        """Yield an empty replacement for each of `batches` that is active and not redacted."""
        for batch in filter(self._remains_active, batches):
            self._withdrawn_versions.add((batch.belief, batch.version))
            self._absent_groups.discard((batch.belief, self._spool.truncate_date(batch.date)))
            if batch.rows:
                yield self._plan_revision(Revision(batch, [], [(values, None) for values in batch.rows]))

    def _plan_revision(self, revision: Revision) -> PlannedBatch:
        """Return the replacement that applies `revision`, and record each changed row."""
        self.advisor.record_revision(revision)
        batch, rows, _ = revision
        return self._plan_batch(batch.belief, batch.date, batch.sequence_number, rows, {"replace": True})

    def _plan_batch(
        self, belief: str, date: str, number: int, rows: list[NumberedRow], envelope: Batch
    ) -> PlannedBatch:
        """Return `rows` as batch `number` of `belief` and `date`, after completing `envelope`."""
        envelope |= {"belief": belief, "key": f"{self._repository.key_prefix}{date}#{number:08}"}
        if rows:
            envelope["lines"] = rows[0][0], rows[-1][0]
        if date:
            envelope["observed_at"] = f"{date}Z" if "T" in date else date
        return PlannedBatch(envelope, rows)
