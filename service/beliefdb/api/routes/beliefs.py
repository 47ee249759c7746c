"""The routes that create, read and update beliefs."""

from typing import Any

from beliefdb import limits
from beliefdb.api.costs import question_costs, selection_costs, write_costs
from beliefdb.api.query_parser import parse_include, parse_view
from beliefdb.api.request import ApiRequest
from beliefdb.api.responses import Response
from beliefdb.api.route import ApiBlueprint
from beliefdb.api.write_responses import WRITE_INCLUDES, build_write_response, parse_write_options
from beliefdb.errors import Invalid, TooLarge
from beliefdb.ledger.write.create import CreateBeliefRequest
from beliefdb.ledger.write.observe import Observation
from beliefdb.ledger.write.observe_bulk import BulkObservationRequest
from beliefdb.schemas.query_parameters import (
    BeliefListQuery,
    BeliefQuery,
    BulkQuery,
    ObservationQuery,
    WriteQuery,
)
from beliefdb.schemas.responses import BeliefListResponse, BeliefResponse, BulkObservationResponse
from beliefdb.stats.analysis.estimates import OPTIONAL_ESTIMATES, EstimateOptions
from beliefdb.validation.json_decoder import convert_value, parse_json_object
from beliefdb.validation.strings import validate_name

blueprint = ApiBlueprint("beliefs", __name__)

_BELIEF_INCLUDES = (*OPTIONAL_ESTIMATES, "current", "recent")
_OBSERVATION_INCLUDES = ("surprise", *WRITE_INCLUDES)
_EXAMPLE_TEMPLATE = {"family": "beta_binomial", "prior": {"alpha": 2, "beta": 10}}


def _decode_observation(request: ApiRequest, body_type: type[Observation]) -> Observation:
    """Parse the body. The ledger validates its fields, once it knows the belief's family."""
    source_json = request.read_json_body()
    return body_type(parse_json_object(source_json), source_json)


def _decode_bulk_body(request: ApiRequest, body_type: type[BulkObservationRequest]) -> BulkObservationRequest:
    """Decode the body, checking the number of batches before the slower checks."""
    return convert_value(parse_json_object(request.read_json_body(), _check_batch_count), body_type)


def _check_batch_count(fields: dict[str, Any]) -> None:
    """Raise TooLarge if a bulk body has more batches than the limit."""
    batches = fields.get("batches")
    if isinstance(batches, list) and len(batches) > limits.MAX_BATCHES_PER_REQUEST:
        raise TooLarge(f"batches has {len(batches):,} items; the limit is {limits.MAX_BATCHES_PER_REQUEST:,}")


def _parse_previewed_names(query: BulkQuery) -> list[str] | None:
    """Return the names in `query.totals`."""
    if query.totals is None:
        if query.posteriors:
            raise Invalid("posteriors is set without totals; expected both", field="posteriors")
        return None
    if not query.dry_run:
        raise Invalid("totals is set without dry_run; expected dry_run=true", field="totals")
    names = query.totals.split("/")
    if len(names) > limits.MAX_PREVIEWED_BELIEFS:
        raise TooLarge(f"totals has {len(names):,} names; the limit is {limits.MAX_PREVIEWED_BELIEFS}")
    return [validate_name(name, "totals") for name in names]


@blueprint.declare_route(
    "POST",
    "/v1/beliefs",
    permission="write",
    example={"name": "sepsis", **_EXAMPLE_TEMPLATE},
    cost_estimator=write_costs.estimate_template_cost,
)
def create_belief(
    request: ApiRequest, query: WriteQuery, body: CreateBeliefRequest
) -> Response[BeliefResponse]:
    """Create a belief."""
    context = request.get_write_context(body.key)
    outcome = request.ledger.writer.create_belief(body, context, parse_write_options(query))
    location = request.get_url_path(f"/v1/beliefs/{outcome.belief.name}")
    return build_write_response(outcome, 201, ("Location", location))


@blueprint.declare_route(
    "GET", "/v1/beliefs", permission="read", cost_estimator=selection_costs.estimate_belief_list_cost
)
def list_beliefs(request: ApiRequest, query: BeliefListQuery) -> BeliefListResponse:
    """List beliefs by name."""
    reader = request.ledger.reader
    view = parse_view(query)
    options = EstimateOptions(query.level, None, parse_include(query.include, _BELIEF_INCLUDES))
    page = selection_costs.fit_belief_page(request, query)
    if view is None:
        beliefs = request.belief_cache.get_encoded_beliefs(page.rows, options)
    else:
        reader.text_loader.prefetch_texts(page.rows)
        snapshots = reader.load_existing_snapshots(page.rows, view, query.archived)
        beliefs = [reader.serialize_belief(snapshot, options) for snapshot in snapshots]
    return BeliefListResponse(beliefs=beliefs, next=page.next)


@blueprint.declare_route(
    "GET",
    "/v1/beliefs/<name>",
    permission="read",
    cost_estimator=question_costs.estimate_belief_cost,
    is_deterministic=True,
)
def get_belief(request: ApiRequest, name: str, query: BeliefQuery) -> BeliefResponse:
    """Get a belief, at its latest version or through a view."""
    reader = request.ledger.reader
    view = parse_view(query)
    options = EstimateOptions(query.level, query.parameter, parse_include(query.include, _BELIEF_INCLUDES))
    row = request.get_row(name)
    if view is None:
        return request.belief_cache.get_encoded_belief(row, options)
    return reader.serialize_belief(reader.load_snapshot(row, view), options)


@blueprint.declare_route(
    "POST",
    "/v1/beliefs/<name>/observations",
    permission="write",
    body_decoder=_decode_observation,
    cost_estimator=write_costs.estimate_observation_cost,
)
def observe_batch(
    request: ApiRequest, name: str, query: ObservationQuery, body: Observation
) -> Response[BeliefResponse]:
    """Observe a batch."""
    context = request.get_write_context(body.fields.get("key"))
    options = EstimateOptions(
        query.level, None, parse_include(query.include, _OBSERVATION_INCLUDES), query.model
    )
    outcome = request.ledger.writer.observe_batch(name, body, context, options, request.get_row)
    return build_write_response(outcome, 201)


@blueprint.declare_route(
    "POST",
    "/v1/observations",
    permission="write",
    body_decoder=_decode_bulk_body,
    example={"batches": [{"belief": "sepsis", "successes": 8, "trials": 20}], "create": _EXAMPLE_TEMPLATE},
    cost_estimator=write_costs.estimate_bulk_cost,
    too_large_advice="send fewer batches in one request",
)
def observe_batches(
    request: ApiRequest, query: BulkQuery, body: BulkObservationRequest
) -> Response[BulkObservationResponse]:
    """Observe many batches atomically."""
    writer, context = request.ledger.writer, request.get_write_context()
    names = _parse_previewed_names(query)
    if query.dry_run:
        return Response(writer.dry_run_batches(body, context, request.get_rows, names, query.posteriors))
    return Response(
        BulkObservationResponse(receipts=writer.observe_batches(body, context, request.get_rows)), 201
    )
