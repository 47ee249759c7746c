"""The routes that read, verify and export a belief's history."""

from beliefdb.api.costs import history_costs, selection_costs
from beliefdb.api.query_parser import parse_include, parse_time, parse_window
from beliefdb.api.request import ApiRequest
from beliefdb.api.responses import StreamingResponse
from beliefdb.api.route import ApiBlueprint
from beliefdb.audit import verify_database
from beliefdb.audit.chain_reader import ChainReader
from beliefdb.audit.export_csv import export_csv, find_last_row_hash
from beliefdb.audit.export_jsonl import export_jsonl
from beliefdb.errors import Invalid
from beliefdb.schemas.query_parameters import (
    BatchListQuery,
    EntryQuery,
    ExportQuery,
    HistoryQuery,
    ReceiptListQuery,
    VerificationQuery,
)
from beliefdb.schemas.responses import (
    BatchListResponse,
    Entry,
    HistoryResponse,
    ReceiptListResponse,
    VerificationResponse,
)
from beliefdb.stats.analysis.estimates import OPTIONAL_ESTIMATES, EstimateOptions

blueprint = ApiBlueprint("history", __name__)


@blueprint.declare_route(
    "GET",
    "/v1/beliefs/<name>/history",
    permission="read",
    cost_estimator=history_costs.estimate_history_cost,
)
def list_entries(request: ApiRequest, name: str, query: HistoryQuery) -> HistoryResponse:
    """List a belief's entries."""
    query = history_costs.fit_history_page(request, name, query)
    return request.ledger.reader.list_entries(
        request.get_row(name), query, parse_window(query), _parse_entry_options(query)
    )


@blueprint.declare_route(
    "GET",
    "/v1/beliefs/<name>/history/<int:version>",
    permission="read",
    cost_estimator=history_costs.estimate_entry_cost,
)
def get_entry(request: ApiRequest, name: str, version: int, query: EntryQuery) -> Entry:
    """Get one entry, with its batch."""
    return request.ledger.reader.get_entry(request.get_row(name), version, _parse_entry_options(query))


@blueprint.declare_route(
    "GET",
    "/v1/beliefs/<name>/batches",
    permission="read",
    cost_estimator=history_costs.estimate_batch_list_cost,
)
def list_batches(request: ApiRequest, name: str, query: BatchListQuery) -> BatchListResponse:
    """List the latest batch of each key."""
    query = history_costs.fit_batch_page(request, name, query)
    return request.ledger.reader.list_batches(request.get_row(name), query)


@blueprint.declare_route(
    "GET",
    "/v1/beliefs/<name>/verify",
    permission="read",
    cost_estimator=history_costs.estimate_verification_cost,
    too_large_advice="verify it in ranges, with after and limit",
)
def verify_belief(request: ApiRequest, name: str, query: VerificationQuery) -> VerificationResponse:
    """Verify a belief's history by replaying it from the prior."""
    return verify_database.verify_belief(request.ledger.database, name, query)


@blueprint.declare_route(
    "GET",
    "/v1/beliefs/<name>/export",
    permission="read",
    media_types=("application/x-ndjson", "text/csv"),
    cost_estimator=history_costs.estimate_export_cost,
)
def export_belief(request: ApiRequest, name: str, query: ExportQuery) -> StreamingResponse:
    """Export a belief's history."""
    chain = ChainReader(request.ledger.database, name)
    window = parse_window(query)
    if query.format == "csv":
        # CSV has no closing line, so a client needs the hash of the last row to detect truncation.
        last_hash = find_last_row_hash(chain, window)
        headers = [("Beliefdb-Hash", last_hash)] if last_hash else []
        return StreamingResponse(
            export_csv(chain, window), "text/csv; charset=utf-8", f"{chain.name}.csv", headers
        )
    if window is not None:
        raise Invalid(
            'since or until is set; expected format "csv", because only a whole chain can be verified'
        )
    return StreamingResponse(export_jsonl([chain]), "application/x-ndjson", f"{chain.name}.jsonl")


@blueprint.declare_route(
    "GET", "/v1/receipts", permission="read", cost_estimator=selection_costs.estimate_receipt_list_cost
)
def list_receipts(request: ApiRequest, query: ReceiptListQuery) -> ReceiptListResponse:
    """List every belief's receipt."""
    as_of = parse_time(query.as_of, "as_of")
    return request.ledger.reader.list_receipts(
        request.principal, query.get_selection(), query.after, query.limit, as_of
    )


def _parse_entry_options(query: EntryQuery) -> EstimateOptions:
    """Return the options for the entries of a response."""
    include = parse_include(query.include, ("estimates", "surprise", "batch", *OPTIONAL_ESTIMATES))
    return EstimateOptions(query.level, query.parameter, include, query.model)
