"""List the imports that wrote to the beliefs with a name prefix."""

from msgspec.structs import asdict

from beliefdb.chain.payload import parse_texts
from beliefdb.errors import NotFound, Unavailable, format_value
from beliefdb.schemas.imports import (
    ImportedBelief,
    ImportListResponse,
    ImportResponse,
    ImportStatus,
    ImportSummary,
)
from beliefdb.store import Queries
from beliefdb.store.import_queries import ImportTotals


def list_imports(queries: Queries, prefix: str, after: str, limit: int) -> ImportListResponse:
    """Return up to `limit` imports, newest first, that follow the id `after`."""
    page = queries.list_import_totals(prefix, after, limit + 1)
    imports = [_summarize_import(queries, prefix, totals) for totals in page[:limit]]
    return ImportListResponse(imports=imports, next=imports[-1].id if len(page) > limit else None)


def get_import(queries: Queries, import_id: str, prefix: str, after: str, limit: int) -> ImportResponse:
    """Return import `import_id`, with up to `limit` of its beliefs whose names follow `after`."""
    summary = _summarize_import(queries, prefix, get_import_totals(queries, prefix, import_id))
    page = queries.list_imported_beliefs(prefix, import_id, after, limit + 1)
    beliefs = [
        ImportedBelief(name=name, batch_count=batch_count, provenance_versions=versions)
        for name, batch_count, versions in page[:limit]
    ]
    return ImportResponse(
        **asdict(summary), beliefs=beliefs, next=beliefs[-1].name if len(page) > limit else None
    )


def get_import_totals(queries: Queries, prefix: str, import_id: str) -> ImportTotals:
    """Return the totals of import `import_id`, or raise NotFound."""
    totals = queries.get_import_totals(prefix, import_id)
    if totals is None:
        raise NotFound(
            f"no import has the id {format_value(import_id)}; `beliefdb imports list` shows the ids"
        )
    return totals


def _summarize_import(queries: Queries, prefix: str, totals: ImportTotals) -> ImportSummary:
    """Combine `totals` with the import's first entry, and with its provenance unless that is redacted."""
    import_id, first_belief = totals.import_id, totals.first_belief
    runs = queries.list_import_runs(prefix, import_id, first_belief, limit=1)
    record = queries.get_record(runs[0].name, runs[0].version) if runs else None
    if record is None:
        raise Unavailable(f"a belief of import {import_id} was purged during the request; retry it")
    entry = record.parse_entry().entry
    provenance = parse_texts(
        record.texts or queries.find_import_texts(prefix, import_id, first_belief)
    ).provenance
    return ImportSummary(
        id=import_id,
        recorded_at=entry.recorded_at,
        actor=entry.actor,
        status=_get_status(queries, prefix, totals),
        belief_count=totals.belief_count,
        batch_count=totals.batch_count,
        first_belief=first_belief,
        file=provenance.file if provenance else None,
        sha256=provenance.sha256 if provenance else None,
        options=provenance.options if provenance else None,
        start_date=(entry.origin.start_date or None) if entry.origin else None,
        left_out=provenance.left_out if provenance else None,
    )


def _get_status(queries: Queries, prefix: str, totals: ImportTotals) -> ImportStatus:
    """Return whether the import is undone. An undo writes no entry for a batch that was already retracted."""
    if not totals.undone_batch_count:
        return "counted"
    is_complete = (
        totals.undone_batch_count >= totals.batch_count
        or queries.count_retracted_import_batches(prefix, totals.import_id) >= totals.batch_count
    )
    return "undone" if is_complete else "partly_undone"
