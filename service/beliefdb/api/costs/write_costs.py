"""The cost estimators of request bodies and of writes."""

from collections import defaultdict
from contextlib import suppress
from functools import lru_cache
from typing import Any

from beliefdb import limits
from beliefdb.api.cost import NO_COST, UNKNOWN_COST, Cost
from beliefdb.api.costs.components import (
    STORED_BYTES_PER_NUMBER,
    encode_json,
    estimate_append_microseconds,
    estimate_fit,
    estimate_load,
    estimate_response,
    estimate_surprise_microseconds,
    measure_belief,
)
from beliefdb.api.costs.history_costs import add_payload_cost
from beliefdb.api.request import ApiRequest
from beliefdb.errors import Refusal
from beliefdb.ledger.belief_size import BeliefSize, measure_definition
from beliefdb.ledger.write.corrections import CorrectionRequest, PriorRevisionRequest, RedactionRequest
from beliefdb.ledger.write.create import BeliefTemplate
from beliefdb.ledger.write.observe import Observation
from beliefdb.ledger.write.observe_bulk import BulkObservationRequest
from beliefdb.ledger.write.update_metadata import MetadataUpdateRequest
from beliefdb.schemas import query_parameters as queries
from beliefdb.validation.strings import validate_name

# A packed row is stored in an entry, its copy and its payload, and pays for part of a checkpoint.
_STORED_BYTES_PER_ROW_NUMBER = 120
# A row of the label index is small, but it holds the write lock for as long as this many bytes do.
_INDEX_BYTES_PER_LABEL = 1_200


def estimate_body_cost(byte_count: int) -> Cost:
    """Return the cost of decoding, validating and summarizing a body."""
    return Cost(0.2 * byte_count, 0, 12 * byte_count)


def estimate_template_cost(request: ApiRequest, query: queries.LevelQuery, body: BeliefTemplate) -> Cost:
    """Return the cost of validating a definition and describing its prior."""
    return estimate_response(_measure_template(body))


def estimate_observation_cost(
    request: ApiRequest, name: str, query: queries.ObservationQuery, body: Observation
) -> Cost:
    """Return the cost of observing one batch. A belief whose model is cached needs no query."""
    model = request.ledger.writer.get_cached_model(name)
    if model is not None and not query.include:
        size = measure_definition(model.family.name, model.known_json, model.prior_json)
        if not size.is_vocabulary:
            return _estimate_write(size)
    row, size = measure_belief(request, name)
    cost = _estimate_write(size)
    if "surprise" in query.include:
        cost += Cost(estimate_surprise_microseconds(size)) + estimate_fit(row, size, query.model)
    return cost


def estimate_correction_cost(
    request: ApiRequest, name: str, query: queries.WriteQuery, body: CorrectionRequest
) -> Cost:
    """Return the cost of a correction."""
    row, size = measure_belief(request, name)
    cost = _estimate_write(size)
    if isinstance(body, PriorRevisionRequest):
        cost += estimate_response(measure_definition(row.family, row.known, encode_json(body.prior)))
    if isinstance(body, RedactionRequest):
        if row.metadata is not None and body.version <= row.parse_metadata().version:
            # On SQLite, erasing labels rewrites the row and the labels of every belief.
            cost += UNKNOWN_COST
        return add_payload_cost(request, cost, row, body.version, body.version)
    return cost


def estimate_metadata_update_cost(
    request: ApiRequest, name: str, query: queries.WriteQuery, body: MetadataUpdateRequest
) -> Cost:
    """Return the cost of a metadata update, whose alert rule and display names each need a posterior."""
    _, size = measure_belief(request, name)
    return _estimate_write(size) + Cost(0, 2 * size.posterior_microseconds)


def estimate_selection_update_cost(
    request: ApiRequest, query: queries.SelectionUpdateQuery, body: MetadataUpdateRequest
) -> Cost:
    """Return the cost of updating the metadata of every selected belief."""
    rows = request.select_rows(query.get_selection(), queries.SharedViewQuery(), limits.MAX_UNITS)
    texts = [body.description or None, body.display or None, body.reason]
    patch_bytes = _estimate_stored_metadata_bytes(body.labels or None, texts)
    cost = NO_COST
    for row in rows:
        size = request.ledger.sizer.measure_row(row)
        microseconds = 300 + estimate_append_microseconds(size) + 2 * size.posterior_microseconds
        stored_bytes = patch_bytes + len(row.metadata or "")
        cost += estimate_load(size) + Cost(microseconds, 0, 6 * stored_bytes, stored_bytes)
    return cost


def estimate_bulk_cost(request: ApiRequest, query: queries.BulkQuery, body: BulkObservationRequest) -> Cost:
    """Return the cost of a bulk request. Invalid batches are left for the handler to report."""
    batches_by_posted_name: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for batch in body.batches:
        if isinstance(name := batch.get("belief"), str):
            batches_by_posted_name[name].append(batch)
    batches_by_name: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for name, batches in batches_by_posted_name.items():
        with suppress(Refusal):
            batches_by_name[request.principal.check_name_in_scope(validate_name(name))] += batches
    rows = request.get_rows(batches_by_name.keys())
    template_size = _measure_template(body.create) if body.create else BeliefSize(0)
    provenance_bytes = len(encode_json(body.provenance)) if body.provenance else 0
    template_bytes = (
        _estimate_stored_metadata_bytes(body.create.labels, body.create.display) if body.create else 0
    )
    posterior_names = query.totals.split("/") if query.posteriors and query.totals else []
    microseconds = memory_bytes = stored_bytes = 0.0
    for name, batches in batches_by_name.items():
        size = request.ledger.sizer.measure_row(rows[name]) if name in rows else template_size
        load_cost = estimate_load(size)
        packed_row_count = sum(map(_has_one_row, batches)) if size.row_numbers else 0
        other_count = len(batches) - packed_row_count
        microseconds += load_cost.microseconds + other_count * estimate_append_microseconds(size)
        microseconds += size.posterior_microseconds if name in posterior_names else 0
        microseconds += packed_row_count * (100 + 3 * size.row_numbers)
        memory_bytes += load_cost.memory_bytes
        stored_bytes += other_count * size.batch_numbers * STORED_BYTES_PER_NUMBER
        stored_bytes += packed_row_count * size.row_numbers * _STORED_BYTES_PER_ROW_NUMBER
        if size.is_vocabulary:
            stored_bytes += sum(map(_estimate_stored_label_bytes, batches))
        stored_bytes += provenance_bytes
        if name not in rows:
            stored_bytes += 2 * size.definition_length + template_bytes
            stored_bytes += max(_estimate_stored_metadata_bytes(batch.get("labels")) for batch in batches)
    # One batch is accepted here if it would be on its own route.
    if len(body.batches) == 1:
        stored_bytes = min(stored_bytes, limits.MAX_BULK_STORED_BYTES)
    return Cost(microseconds, 0, memory_bytes + 6 * stored_bytes, stored_bytes)


def _has_one_row(batch: dict[str, Any]) -> bool:
    """Return whether the unvalidated `batch` of a regression or a multivariate normal has one row."""
    rows = batch.get("x") or batch.get("values")
    return isinstance(rows, list) and len(rows) == 1


def _estimate_stored_metadata_bytes(labels: object, other_texts: object = None) -> int:
    """Return the bytes that `labels`, which may be invalid, and `other_texts` add to the tables."""
    if not labels and not other_texts:
        return 0
    index_bytes = _INDEX_BYTES_PER_LABEL * len(labels) if isinstance(labels, dict) else 0
    # A text is stored in a payload and in the belief's row.
    return index_bytes + 2 * len(encode_json([labels, other_texts]).encode())


def _measure_template(template: BeliefTemplate) -> BeliefSize:
    """Return the size of a belief that `template` would create."""
    return measure_definition(template.family, encode_json(template.known), encode_json(template.prior))


@lru_cache(maxsize=256)
def _estimate_write(size: BeliefSize) -> Cost:
    """Return the cost of appending one entry and responding with the belief."""
    return estimate_response(size) + Cost(estimate_append_microseconds(size))


def _estimate_stored_label_bytes(batch: dict[str, Any]) -> int:
    """Return the bytes that the distinct categories of `batch` add to the entries and the checkpoints."""
    labels = batch.get("counts") or batch.get("values")
    if not isinstance(labels, list | dict):
        return 0
    return sum(4 * (len(label) + 7) for label in {label for label in labels if isinstance(label, str)})
