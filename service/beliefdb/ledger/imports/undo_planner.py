"""Find the batches that the undo of an import must remove and restore, without holding a lock."""

from collections.abc import Iterator
from itertools import groupby
from operator import attrgetter

from beliefdb import limits
from beliefdb.chain.entry import Origin
from beliefdb.errors import Invalid, VersionConflict, format_value
from beliefdb.ledger.imports.catalog import get_import_totals
from beliefdb.ledger.imports.undo import BeliefUndo, UndoStep
from beliefdb.store import Queries
from beliefdb.store.import_queries import ImportRun
from beliefdb.store.queries import FIRST_PAGE_SIZE, compute_next_page_size
from beliefdb.store.rows import Record
from beliefdb.validation.strings import validate_name

# One request ends once it has read this much, which bounds its memory and its time under the write lock.
_MAX_REQUEST_BYTES = 16 * 2**20


class UndoPlanner:
    """Plan one request of the undo of import `import_id`, in the beliefs whose names start with `prefix`."""

    def __init__(self, queries: Queries, import_id: str, prefix: str) -> None:
        self._queries = queries
        self._import_id = import_id
        self._prefix = prefix
        # The pairs of belief name and key stem that no later import has written to.
        self._checked_stems = set[tuple[str, str]]()

    def plan_undo(self, after: str | None) -> tuple[list[BeliefUndo], str | None]:
        """Return the steps for the batches that follow the cursor `after`, and the next cursor, if any.

        A cursor is NAME/VERSION. Raise VersionConflict if a later write depends on one of the batches.
        """
        min_name, after_version = ("", 0) if after is None else _parse_cursor(after)
        totals = get_import_totals(self._queries, self._prefix, self._import_id)
        if totals.undone_batch_count >= totals.batch_count:
            return [], None
        runs = self._queries.list_import_runs(self._prefix, self._import_id, min_name, limit=None)
        plans: list[BeliefUndo] = []
        batch_count = byte_count = 0
        cursor = None
        for name, belief_runs in groupby(runs, attrgetter("name")):
            plans += [BeliefUndo(row, []) for row in self._queries.get_beliefs([name]).values()]
            first_version = after_version + 1 if name == min_name else 0
            for record in self._iter_records(list(belief_runs), first_version):
                if batch_count >= limits.MAX_BATCHES_PER_REQUEST or byte_count >= _MAX_REQUEST_BYTES:
                    return plans, cursor
                cursor = f"{name}/{record.row.version}"
                batch_count += 1
                byte_count += len(record.row.entry)
                if step := self._plan_step(record):
                    plans[-1].steps.append(step)
                    byte_count += (
                        len(step.restored.row.entry) + len(step.restored.batch or b"") if step.restored else 0
                    )
        return plans, None

    def _iter_records(self, runs: list[ImportRun], first_version: int) -> Iterator[Record]:
        """Yield the records of `runs`, which belong to one belief, from `first_version` on."""
        page_size = FIRST_PAGE_SIZE
        for name, version, batch_count in runs:
            next_version, last_version = max(version, first_version), version + batch_count - 1
            while next_version <= last_version and (
                page := self._queries.list_records(name, next_version, last_version, page_size)
            ):
                yield from page
                next_version = page[-1].row.version + 1
                page_size = compute_next_page_size(len(page), sum(len(record.row.entry) for record in page))

    def _plan_step(self, record: Record) -> UndoStep | None:
        """Return the step that undoes the imported batch in `record`, or None if nothing is left to do."""
        latest = self._find_latest_record(record)
        if latest is None:
            return None
        restored = self._load_replaced_record(record)
        if restored is None:
            return UndoStep(latest, None) if latest.retracted_by is None else None
        self._check_no_later_batches(record)
        return UndoStep(latest, restored)

    def _find_latest_record(self, record: Record) -> Record | None:
        """Return the latest record with the key of `record`, or None if this batch needs no undo.

        The result is `record`, a copy that the undo of a later import restored, or a retracted correction.
        """
        name, key = record.row.name, record.row.key or ""
        latest = record
        while latest.retracted_by and (successor := self._queries.get_record(name, latest.retracted_by)):
            origin = _get_origin(successor)
            if successor.row.kind == "retract" and origin.undoes != self._import_id:
                reuse = self._queries.get_record_by_key(name, key, latest.row.key_turn + 1)
                if reuse is None:
                    # The undo of a later import restores this batch, even if its own was retracted.
                    if origin.undoes is None and _get_origin(latest).import_id not in (None, self._import_id):
                        raise self._create_conflict_error(record, latest)
                    return latest
                successor, origin = reuse, _get_origin(reuse)
            # If the import wrote the key twice, its second batch is the one to undo.
            if (origin.undoes or origin.import_id) == self._import_id:
                return None
            latest = successor
        if latest is not record and _get_origin(latest).import_id != self._import_id:
            raise self._create_conflict_error(record, latest)
        return latest

    def _load_replaced_record(self, record: Record) -> Record | None:
        """Return the batch that `record` replaced with its raw values, or None if there is none."""
        if record.row.retracts is None:
            return None
        replaced = self._queries.get_record(record.row.name, record.row.retracts)
        if replaced is None or replaced.parse_entry().entry.purged:
            return None
        return self._queries.load_full_record(replaced)

    def _check_no_later_batches(self, record: Record) -> None:
        """Raise VersionConflict if a later import added a batch for the date of `record`.

        That import was compared with `record`, so it may hold the rows of the batch that `record` replaced.
        """
        name, key = record.row.name, record.row.key or ""
        # The keys of one source and date differ only after the last "#".
        stem = key[: key.rfind("#") + 1] or key
        if (name, stem) in self._checked_stems:
            return
        self._checked_stems.add((name, stem))
        after_key = ""
        while page := self._queries.list_latest_batches(name, stem, after_key, FIRST_PAGE_SIZE):
            for other in page:
                origin = _get_origin(other)
                # A restored batch has a new version, so only its import's id shows its age.
                is_later = other.row.version > record.row.version and (
                    origin.undoes is None or (origin.import_id or "") > self._import_id
                )
                if (
                    is_later
                    and other.retracted_by is None
                    and origin.import_id not in (None, self._import_id)
                ):
                    raise self._create_conflict_error(record, other)
            if len(page) < FIRST_PAGE_SIZE:
                return
            after_key = page[-1].row.key or ""

    def _create_conflict_error(self, record: Record, later: Record) -> VersionConflict:
        """Return the error for a `later` batch that prevents the undo of `record`."""
        location = f"its batch at version {record.row.version} of {format_value(record.row.name)}"
        later_id, version = _get_origin(later).import_id, later.row.version
        if later_id is None:
            cause = (
                f"{location} was replaced by a correction at version {version}; retract that version first"
            )
        else:
            cause = f"import {later_id} revised or extended {location}, at version {version}; undo that first"
        return VersionConflict(f"import {self._import_id} cannot be undone: {cause}")


def _get_origin(record: Record) -> Origin:
    """Return the origin of the entry in `record`, which is empty unless an import or an undo wrote it."""
    return record.parse_entry().entry.origin or Origin()


def _parse_cursor(cursor: str) -> tuple[str, int]:
    """Return the belief name and the version in `cursor`."""
    name, _, version = cursor.rpartition("/")
    if not (name and version.isdecimal() and len(version) <= len(str(limits.MAX_VERSION))):
        raise Invalid(
            f"after is {format_value(cursor)}; expected next from an earlier response", field="after"
        )
    return validate_name(name, "after"), int(version)
