"""The cost estimators of the routes that read a belief's history."""

from msgspec.structs import replace

from beliefdb import limits
from beliefdb.api.cost import NO_COST, UNKNOWN_COST, Cost
from beliefdb.api.costs.components import (
    STORED_BYTES_PER_NUMBER,
    count_page_items,
    estimate_append_microseconds,
    estimate_fit,
    estimate_include_microseconds,
    estimate_intervals_microseconds,
    estimate_load,
    estimate_surprise_microseconds,
    measure_belief,
)
from beliefdb.api.query_parser import parse_window
from beliefdb.api.request import ApiRequest
from beliefdb.chain.replay import CORRUPTION_ERRORS
from beliefdb.errors import NotFound
from beliefdb.ledger.belief_size import BeliefSize
from beliefdb.schemas import query_parameters as queries
from beliefdb.store.batch_compression import MAX_COMPRESSION_RATIO, MIN_COMPRESSED_BATCH_BYTES
from beliefdb.store.rows import BeliefRow, Record

_MAX_BATCH_PAGE_BYTES = 4 * 2**20
# An export holds about five copies of a batch. A belief with batches this large has few of them, so only
# the latest entries are inspected.
_MAX_STREAMED_BATCH_BYTES = min(
    limits.MAX_INLINE_MEMORY_BYTES // 5, MIN_COMPRESSED_BATCH_BYTES // MAX_COMPRESSION_RATIO
)
_INSPECTED_ENTRY_COUNT = 200


def fit_history_page(request: ApiRequest, name: str, query: queries.HistoryQuery) -> queries.HistoryQuery:
    """Return `query` with a lower `limit` if the page would exceed the time or the memory of a page."""
    _, size = measure_belief(request, name)
    return replace(query, limit=count_page_items([_estimate_entry(size, query.include)] * query.limit))


def estimate_history_cost(request: ApiRequest, name: str, query: queries.HistoryQuery) -> Cost:
    """Return the cost of a page of entries."""
    row, size = measure_belief(request, name)
    query = fit_history_page(request, name, query)
    entry_cost = _estimate_entry(size, query.include)
    entry_count = min(query.limit, row.version + 1)
    cost = estimate_load(size) + Cost(
        entry_count * entry_cost.microseconds, 0, entry_count * entry_cost.memory_bytes
    )
    if window := parse_window(query):
        # The index of observation times is scanned, and entries that are not consecutive share no replay.
        cost += Cost(0, 0.15 * row.version + entry_count * (200 + estimate_load(size).microseconds))
    if "surprise" not in query.include:
        return cost
    cost += estimate_fit(row, size, query.model)
    if cost.fits_inline():
        cost += _estimate_payloads(
            request, request.ledger.reader.select_records(row, query, window)[: query.limit]
        )
    return cost


def estimate_entry_cost(request: ApiRequest, name: str, version: int, query: queries.EntryQuery) -> Cost:
    """Return the cost of one entry with its batch."""
    row, size = measure_belief(request, name)
    cost = estimate_load(size) + _estimate_entry(size, query.include)
    if "surprise" in query.include:
        cost += estimate_fit(row, size, query.model)
    return add_payload_cost(request, cost, row, version, version)


def fit_batch_page(request: ApiRequest, name: str, query: queries.BatchListQuery) -> queries.BatchListQuery:
    """Return `query` with a lower `limit` if the belief's entries are too large to fetch that many."""
    _, size = measure_belief(request, name)
    max_count = _MAX_BATCH_PAGE_BYTES // (1 + size.batch_numbers * STORED_BYTES_PER_NUMBER)
    return replace(query, limit=max(1, min(query.limit, max_count)))


def estimate_batch_list_cost(request: ApiRequest, name: str, query: queries.BatchListQuery) -> Cost:
    """Return the cost of a page of batches."""
    row, size = measure_belief(request, name)
    query = fit_batch_page(request, name, query)
    cost = estimate_load(size) + Cost(min(query.limit, row.version) * (15 + size.batch_numbers))
    if cost.fits_inline():
        cost += _estimate_payloads(request, request.ledger.reader.select_latest_batches(row, query))
    return cost


def estimate_verification_cost(request: ApiRequest, name: str, query: queries.VerificationQuery) -> Cost:
    """Return the cost of replaying the entries that `query` selects."""
    try:
        row, size = measure_belief(request, name)
        if not isinstance(row.version, int):
            return UNKNOWN_COST
        first_version = 0 if query.after is None else query.after + 1
        entry_count = max(0, min(row.version + 1 - first_version, query.limit or limits.MAX_VERSION))
        cost = estimate_load(size) + Cost(entry_count * (25 + estimate_append_microseconds(size)))
        return add_payload_cost(request, cost, row, first_version, first_version + entry_count - 1)
    except NotFound:
        return NO_COST
    except CORRUPTION_ERRORS:
        # The row can hold anything, and the handler reports that as its result.
        return UNKNOWN_COST


def estimate_export_cost(request: ApiRequest, name: str, query: queries.ExportQuery) -> Cost:
    """Return the cost of an export, which a worker streams unless a few entries would fill its memory."""
    reader = request.ledger.reader
    try:
        row, size = measure_belief(request, name)
        page_bytes = estimate_load(size).memory_bytes + 64 * size.batch_numbers * STORED_BYTES_PER_NUMBER
        if page_bytes > limits.MAX_INLINE_MEMORY_BYTES:
            return UNKNOWN_COST
        max_count = _MAX_BATCH_PAGE_BYTES // (1 + size.state_numbers * STORED_BYTES_PER_NUMBER)
        record_count = max(1, min(_INSPECTED_ENTRY_COUNT, max_count))
        records = reader.record_source.list_records(row.name, 0, row.version, record_count, descending=True)
        max_batch_bytes = max(reader.iter_payload_sizes(records), default=0)
    except CORRUPTION_ERRORS:
        # A damaged belief can still be exported, and the handler reports a missing one.
        return NO_COST
    return UNKNOWN_COST if max_batch_bytes > _MAX_STREAMED_BATCH_BYTES else NO_COST


def _estimate_entry(size: BeliefSize, include: str) -> Cost:
    """Return the cost of one entry of a history page, which holds its statistics, totals and posterior."""
    microseconds = 30 + size.posterior_microseconds + 2 * size.batch_numbers
    if "surprise" in include:
        microseconds += estimate_surprise_microseconds(size)
    if "batch" in include:
        microseconds += 100
    if set(include.split(",")) - {"", "surprise", "batch"}:
        microseconds += estimate_intervals_microseconds(size) + estimate_include_microseconds(size, include)
    return Cost(microseconds, 0, 2_000 + 200 * size.marginal_count + 600 * size.batch_numbers)


def _estimate_payloads(request: ApiRequest, records: list[Record]) -> Cost:
    """Return the cost of decoding the batches of `records`, and of summarizing them again."""
    microseconds = 0.0
    for byte_count in request.ledger.reader.iter_payload_sizes(records):
        microseconds += 0.1 * byte_count
        if microseconds > limits.MAX_INLINE_MICROSECONDS:
            return UNKNOWN_COST
    return Cost(0, microseconds)


def add_payload_cost(
    request: ApiRequest, cost: Cost, row: BeliefRow, first_version: int, last_version: int
) -> Cost:
    """Add the cost of the stored batches in a range of versions, unless `cost` already rules out inline."""
    if not cost.fits_inline():
        return cost + UNKNOWN_COST
    reader = request.ledger.reader
    last_version = min(last_version, row.version)
    if first_version > last_version:
        return cost
    records = reader.record_source.list_records(
        row.name, first_version, last_version, last_version - first_version + 1
    )
    return cost + _estimate_payloads(request, records)
