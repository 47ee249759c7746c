"""Reading a belief's entries and batches."""

from msgspec.structs import replace

from beliefdb import limits
from beliefdb.chain.entry import Entry as StoredEntry
from beliefdb.chain.head import Head
from beliefdb.chain.payload import get_posted_batch, parse_texts
from beliefdb.chain.view import Window
from beliefdb.errors import Invalid
from beliefdb.ledger.imports.origins import find_undone_versions, serialize_origin
from beliefdb.ledger.read.period_loader import FittedSeries
from beliefdb.ledger.record_source import DatabaseRecordSource, RecordSource
from beliefdb.ledger.serializers import serialize_entry
from beliefdb.ledger.state_loader import StateLoader, create_version_not_found_error, load_row_model
from beliefdb.schemas.field_types import JsonObject
from beliefdb.schemas.query_parameters import BatchListQuery, HistoryQuery
from beliefdb.schemas.responses import (
    BatchListResponse,
    BeliefResponse,
    Entry,
    HistoryResponse,
    KeyedBatch,
    ModelName,
)
from beliefdb.stats.analysis import evidence
from beliefdb.stats.analysis.estimates import EstimateOptions
from beliefdb.stats.families import AnyFamily
from beliefdb.stats.numerics import exact_sums
from beliefdb.store import Queries
from beliefdb.store.rows import BeliefRow, Record
from beliefdb.validation.json_decoder import convert_value
from beliefdb.validation.strings import validate_key

# A bulk request appends "#N" to its key for each batch.
_MAX_STORED_KEY_LENGTH = limits.MAX_KEY_LENGTH + len(f"#{limits.MAX_BATCHES_PER_REQUEST}")
_MAX_PAGE_BYTES = 2**20


def select_records(
    source: DatabaseRecordSource, row: BeliefRow, query: HistoryQuery, window: Window | None
) -> list[Record]:
    """Return the records of the history page that `query` and `window` select, and the one after it."""
    descending = query.order == "desc"
    first_version, last_version = 0, row.version
    if query.after is not None and descending:
        last_version = min(query.after - 1, last_version)
    elif query.after is not None:
        first_version = query.after + 1
    if window is not None:
        if query.key is not None:
            raise Invalid("key is set together with since or until; expected only one of the two filters")
        versions = range(first_version, last_version + 1)[:: -1 if descending else 1]
        return source.list_window_records(row.name, versions, window, query.limit + 1)
    key = None if query.key is None else validate_key(query.key, "key", _MAX_STORED_KEY_LENGTH)
    return source.list_records(row.name, first_version, last_version, query.limit + 1, descending, key)


def list_entries(
    source: DatabaseRecordSource,
    state_loader: StateLoader,
    row: BeliefRow,
    query: HistoryQuery,
    window: Window | None,
    options: EstimateOptions,
    fit: FittedSeries | None,
) -> HistoryResponse:
    """Return the page of the belief's history that `query` selects. `fit` is as in `add_batch_score`."""
    descending = query.order == "desc"
    records = select_records(source, row, query, window)
    page = records[: query.limit]
    next_version = page[-1].row.version if len(records) > len(page) else None
    if descending:
        page.reverse()
    entries = _serialize_records(source, state_loader, row, page, options, fit)
    if descending:
        entries.reverse()
    model = _get_model_name(fit) if "surprise" in options.include else None
    return HistoryResponse(entries=entries, next=next_version, model=model)


def get_entry(
    source: RecordSource,
    state_loader: StateLoader,
    row: BeliefRow,
    version: int,
    options: EstimateOptions,
    fit: FittedSeries | None,
) -> Entry:
    """Return the entry at `version`, with its batch as posted."""
    records = source.list_records(row.name, version, version, 1) if version <= row.version else []
    if not records:
        raise create_version_not_found_error(row.name, version, row.version)
    record = source.load_full_record(records[0])
    batch = _get_batch(load_row_model(row).family, record, record.parse_entry().entry)
    (entry,) = _serialize_records(source, state_loader, row, records, options, fit)
    return replace(entry, batch=batch).with_explicit_nulls("batch")


def select_latest_batches(queries: Queries, row: BeliefRow, query: BatchListQuery) -> list[Record]:
    """Return the latest record of each key in the page that `query` selects, and the one after it."""
    prefix = validate_key(query.prefix, "prefix", _MAX_STORED_KEY_LENGTH) if query.prefix else ""
    after = validate_key(query.after, "after", _MAX_STORED_KEY_LENGTH) if query.after else ""
    return queries.list_latest_batches(row.name, prefix, after, query.limit + 1)


def list_batches(
    source: RecordSource, row: BeliefRow, records: list[Record], limit: int
) -> BatchListResponse:
    """Return the batches of up to `limit` of `records`. The page ends early once it exceeds 1 MiB."""
    family = load_row_model(row).family
    batches: list[KeyedBatch] = []
    page_bytes = 0
    undone_versions = find_undone_versions(source, row.name, records[:limit])
    for partial_record in records[:limit]:
        record = source.load_full_record(partial_record)
        entry = record.parse_entry().entry
        batches.append(
            KeyedBatch(
                key=record.row.key or "",
                revision=record.parse_entry().entry.revision,
                version=record.row.version,
                retracted_by=record.retracted_by,
                note=parse_texts(record.texts).note,
                batch=_get_batch(family, record, entry),
                origin=serialize_origin(entry),
                undone=record.row.version in undone_versions,
            )
        )
        page_bytes += len(record.row.entry) + len(record.batch or b"")
        if page_bytes > _MAX_PAGE_BYTES:
            break
    return BatchListResponse(batches=batches, next=batches[-1].key if len(records) > len(batches) else None)


def add_batch_score[T: (BeliefResponse, Entry)](
    response: T, source: RecordSource, record: Record, head: Head, fit: FittedSeries | None
) -> T:
    """Return `response` with the log evidence and the surprise of the batch in `record`.

    `head` is the state at that record. Without a `fit`, the batch is scored against the posterior just before
    it, and with one, against the dynamic model's forecast from the periods before the batch's own.
    """
    stored_entry = record.parse_entry().entry
    model = head.model
    statistics = exact_sums.decode_statistics(stored_entry.statistics or {})
    previous_totals = exact_sums.subtract_statistics(head.totals, statistics)
    log_evidence = surprise = None
    if statistics and (fit or model.family.is_proper(model.prior, previous_totals)):
        payload = source.load_full_record(record).get_payload()
        fields = get_posted_batch(model.family, stored_entry.batch, payload)
        batch = convert_value(fields, model.family.batch_type) if fields else None
        if fit:
            log_evidence, surprise = fit.score_batch(record.row.observed_at or 0, statistics, batch)
        else:
            log_evidence = evidence.log_evidence(model, previous_totals, statistics, batch)
            surprise = evidence.compute_surprise(model, previous_totals, statistics, batch)
    response = replace(response, model=_get_model_name(fit), log_evidence=log_evidence, surprise=surprise)
    return response.with_explicit_nulls("log_evidence", "surprise")


def _get_model_name(fit: FittedSeries | None) -> ModelName:
    """Return the name of the model that scores batches."""
    return "dynamic" if fit else "constant"


def _get_batch(family: AnyFamily, record: Record, entry: StoredEntry) -> JsonObject | None:
    """Return the batch of `entry` and its fully loaded `record`, or None if it has none or is redacted."""
    if record.redacted_by:
        return None
    return get_posted_batch(family, entry.batch, record.get_payload()) or None


def _serialize_records(
    source: RecordSource,
    state_loader: StateLoader,
    row: BeliefRow,
    records: list[Record],
    options: EstimateOptions,
    fit: FittedSeries | None,
) -> list[Entry]:
    """Convert `records`, which are in ascending order, to entries. Consecutive ones share a replay."""
    includes_surprise = "surprise" in options.include
    entries = []
    head: Head | None = None
    for record in records:
        hashed_entry = record.parse_entry()
        if head is not None and record.row.version == head.version + 1:
            head.apply_stored_entry(hashed_entry)
            head.advance_metadata(hashed_entry.entry, record.get_payload())
        else:
            head = state_loader.load_version(source, row, record.row.version).copy()
        entry = serialize_entry(hashed_entry, record, head, options)
        if "batch" in options.include and not record.is_partial():
            entry = replace(entry, batch=_get_batch(head.model.family, record, hashed_entry.entry))
        entries.append(add_batch_score(entry, source, record, head, fit) if includes_surprise else entry)
    return entries
