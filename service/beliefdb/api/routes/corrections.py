"""The routes that correct or archive a belief."""

from beliefdb.api.costs import write_costs
from beliefdb.api.request import ApiRequest
from beliefdb.api.responses import Response
from beliefdb.api.route import ApiBlueprint
from beliefdb.api.write_responses import build_write_response, parse_write_options
from beliefdb.ledger.write.corrections import (
    ArchiveRequest,
    CorrectionRequest,
    PriorRevisionRequest,
    RedactionRequest,
    RetractionRequest,
    UnarchiveRequest,
)
from beliefdb.schemas.query_parameters import WriteQuery
from beliefdb.schemas.responses import BeliefResponse

blueprint = ApiBlueprint("corrections", __name__)


@blueprint.declare_route(
    "POST",
    "/v1/beliefs/<name>/retractions",
    permission="write",
    example={"version": 1, "reason": "entered twice"},
    cost_estimator=write_costs.estimate_correction_cost,
)
def retract_batch(
    request: ApiRequest, name: str, query: WriteQuery, body: RetractionRequest
) -> Response[BeliefResponse]:
    """Retract a batch."""
    return _apply_correction(request, name, query, body, 201)


@blueprint.declare_route(
    "POST",
    "/v1/beliefs/<name>/prior",
    permission="write",
    example={"prior": "flat", "reason": "a review"},
    cost_estimator=write_costs.estimate_correction_cost,
)
def revise_prior(
    request: ApiRequest, name: str, query: WriteQuery, body: PriorRevisionRequest
) -> Response[BeliefResponse]:
    """Revise the prior."""
    return _apply_correction(request, name, query, body, 201)


@blueprint.declare_route(
    "POST",
    "/v1/beliefs/<name>/redactions",
    permission="admin",
    example={"version": 1},
    cost_estimator=write_costs.estimate_correction_cost,
)
def redact_entry(
    request: ApiRequest, name: str, query: WriteQuery, body: RedactionRequest
) -> Response[BeliefResponse]:
    """Erase an entry's raw values and free text."""
    return _apply_correction(request, name, query, body, 201)


@blueprint.declare_route(
    "DELETE",
    "/v1/beliefs/<name>",
    permission="admin",
    body_decoder=ApiRequest.decode_optional_body,
    example={},
    cost_estimator=write_costs.estimate_correction_cost,
)
def archive_belief(
    request: ApiRequest, name: str, query: WriteQuery, body: ArchiveRequest
) -> Response[BeliefResponse]:
    """Archive a belief."""
    return _apply_correction(request, name, query, body, 200)


@blueprint.declare_route(
    "POST",
    "/v1/beliefs/<name>/unarchive",
    permission="admin",
    body_decoder=ApiRequest.decode_optional_body,
    example={},
    cost_estimator=write_costs.estimate_correction_cost,
)
def unarchive_belief(
    request: ApiRequest, name: str, query: WriteQuery, body: UnarchiveRequest
) -> Response[BeliefResponse]:
    """Unarchive a belief."""
    return _apply_correction(request, name, query, body, 200)


def _apply_correction(
    request: ApiRequest, name: str, query: WriteQuery, body: CorrectionRequest, appended_status: int
) -> Response[BeliefResponse]:
    """Apply the correction `body` to belief `name`."""
    context = request.get_write_context(body.key)
    outcome = request.ledger.writer.apply_correction(name, body, context, parse_write_options(query))
    return build_write_response(outcome, appended_status)
