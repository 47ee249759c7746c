"""The routes that update the metadata of beliefs."""

from msgspec.structs import asdict

from beliefdb import limits
from beliefdb.api.costs import write_costs
from beliefdb.api.request import ApiRequest
from beliefdb.api.responses import Response
from beliefdb.api.route import ApiBlueprint
from beliefdb.api.write_responses import build_write_response, parse_write_options
from beliefdb.ledger.write.update_metadata import MetadataUpdateRequest
from beliefdb.schemas.query_parameters import SelectionUpdateQuery, SharedViewQuery, WriteQuery
from beliefdb.schemas.responses import BeliefResponse, Receipt, ReceiptListResponse

blueprint = ApiBlueprint("metadata", __name__)


@blueprint.declare_route(
    "PATCH",
    "/v1/beliefs/<name>",
    permission="write",
    example={
        "labels": {"ward": "icu", "site": "north"},
        "display": {"successes": "sepsis cases", "trials": "admissions"},
        "alert": {"above": 0.1, "probability": 0.95},
    },
    cost_estimator=write_costs.estimate_metadata_update_cost,
)
def update_metadata(
    request: ApiRequest, name: str, query: WriteQuery, body: MetadataUpdateRequest
) -> Response[BeliefResponse]:
    """Update a belief's labels, description, display names or alert rule."""
    context = request.get_write_context(body.key)
    outcome = request.ledger.writer.update_metadata(name, body, context, parse_write_options(query))
    return build_write_response(outcome, 200)


@blueprint.declare_route(
    "PATCH",
    "/v1/beliefs",
    permission="write",
    example={"alert": {"above": 0.1}},
    cost_estimator=write_costs.estimate_selection_update_cost,
    too_large_advice="select fewer beliefs in one request",
)
def update_selection(
    request: ApiRequest, query: SelectionUpdateQuery, body: MetadataUpdateRequest
) -> ReceiptListResponse:
    """Update the metadata of every selected belief atomically."""
    rows = request.select_rows(query.get_selection(), SharedViewQuery(), limits.MAX_UNITS)
    context = request.get_write_context(body.key)
    receipts = request.ledger.writer.update_metadata_in_bulk([row.name for row in rows], body, context)
    return ReceiptListResponse(receipts=[Receipt(**asdict(receipt)) for receipt in receipts], next=None)
