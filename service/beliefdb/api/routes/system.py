"""The routes for monitoring. The two probes are public, and ignore their query string."""

from beliefdb.api.request import ApiRequest
from beliefdb.api.responses import Response
from beliefdb.api.route import ApiBlueprint
from beliefdb.observability.metrics import METRICS_MEDIA_TYPE, render_metrics
from beliefdb.schemas.query_parameters import EmptyQuery
from beliefdb.schemas.responses import HealthResponse

blueprint = ApiBlueprint("system", __name__)


@blueprint.declare_route("GET", "/metrics", permission="read", media_types=("text/plain",))
def get_metrics(request: ApiRequest, query: EmptyQuery) -> Response[bytes]:
    """Get the metrics in Prometheus's text format."""
    return Response(render_metrics(), media_type=METRICS_MEDIA_TYPE)


@blueprint.declare_route("GET", "/healthz", permission=None)
def get_health(request: ApiRequest) -> HealthResponse:
    """Check that the process responds."""
    return HealthResponse(ok=True)


@blueprint.declare_route("GET", "/readyz", permission=None)
def get_readiness(request: ApiRequest) -> HealthResponse:
    """Check that the database and the process pool are usable."""
    request.ledger.writer.check_ready()
    request.scheduler.check_ready()
    return HealthResponse(ok=True)
