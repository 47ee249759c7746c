"""The routes that list and undo imports."""

from beliefdb.api.costs import import_costs
from beliefdb.api.request import ApiRequest
from beliefdb.api.responses import Response
from beliefdb.api.route import ApiBlueprint
from beliefdb.schemas.imports import (
    ImportListQuery,
    ImportListResponse,
    ImportResponse,
    UndoRequest,
    UndoResponse,
)
from beliefdb.schemas.query_parameters import DryRunQuery

blueprint = ApiBlueprint("imports", __name__)


@blueprint.declare_route(
    "GET", "/v1/imports", permission="read", cost_estimator=import_costs.estimate_import_list_cost
)
def list_imports(request: ApiRequest, query: ImportListQuery) -> ImportListResponse:
    """List imports, newest first."""
    return request.ledger.imports.list_imports(request.principal, query)


@blueprint.declare_route(
    "GET", "/v1/imports/<id>", permission="read", cost_estimator=import_costs.estimate_import_list_cost
)
def get_import(request: ApiRequest, id: str, query: ImportListQuery) -> ImportResponse:
    """Get an import, with a page of its beliefs."""
    return request.ledger.imports.get_import(request.principal, id, query)


@blueprint.declare_route(
    "POST",
    "/v1/imports/<id>/undo",
    permission="write",
    example={"reason": "the wrong file"},
    cost_estimator=import_costs.estimate_undo_cost,
)
def undo_import(
    request: ApiRequest, id: str, query: DryRunQuery, body: UndoRequest
) -> Response[UndoResponse]:
    """Undo an import, and restore the batches that it replaced."""
    response = request.ledger.imports.undo_import(request.principal, id, body, query.dry_run)
    has_written = (response.removed or response.restored) and not query.dry_run
    return Response(response, 201 if has_written else 200)
