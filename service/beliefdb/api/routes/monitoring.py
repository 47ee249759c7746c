"""The routes that check and aggregate a selection of beliefs. Neither stores anything."""

from beliefdb import limits
from beliefdb.api.check_gauges import render_gauges
from beliefdb.api.costs import monitoring_costs
from beliefdb.api.query_parser import parse_include, parse_view
from beliefdb.api.request import ApiRequest
from beliefdb.api.responses import Response
from beliefdb.api.route import ApiBlueprint
from beliefdb.errors import Invalid, NotFound, format_value
from beliefdb.observability.metrics import METRICS_MEDIA_TYPE
from beliefdb.questions.aggregation import aggregate_beliefs, validate_group_keys
from beliefdb.questions.checks import Checker
from beliefdb.schemas.monitoring import (
    AggregationQuery,
    AggregationRequest,
    AggregationResponse,
    Check,
    CheckListResponse,
    CheckQuery,
)
from beliefdb.stats.analysis.estimates import EstimateOptions

blueprint = ApiBlueprint("monitoring", __name__)


@blueprint.declare_route(
    "GET",
    "/v1/checks",
    permission="read",
    media_types=("text/plain",),
    cost_estimator=monitoring_costs.estimate_checks_cost,
)
def list_checks(request: ApiRequest, query: CheckQuery) -> CheckListResponse | Response[bytes]:
    """Evaluate the alert rules of many beliefs."""
    checker = Checker(request.ledger, query, parse_view(query))
    selection, row_count = query.get_selection(), query.get_max_row_count()
    if query.format == "prometheus":
        rows, next_name = request.select_rows(selection, query, row_count), None
    else:
        rows, next_name = request.list_active_rows(selection, query, query.after or "", row_count)
    checks = checker.check_rows(rows)
    if query.has_rule and not query.after and next_name is None:
        _check_rule_fits(checks)
    if query.format == "prometheus":
        return Response(render_gauges(checks), media_type=METRICS_MEDIA_TYPE)
    if query.status:
        checks = [check for check in checks if check.status == query.status]
        if len(checks) > (limit := query.limit or limits.DEFAULT_PAGE_SIZE):
            checks, next_name = checks[:limit], checks[limit - 1].name
    return CheckListResponse(checks=checks, next=next_name, skipped_count=checker.skipped_count)


@blueprint.declare_route(
    "POST",
    "/v1/aggregations",
    permission="read",
    example={"prefix": "demo:hospital:", "prior": "flat"},
    cost_estimator=monitoring_costs.estimate_aggregation_cost,
    too_large_advice="select fewer beliefs",
)
def aggregate_totals(
    request: ApiRequest, query: AggregationQuery, body: AggregationRequest
) -> AggregationResponse:
    """Sum the totals of many beliefs, by the values of their labels."""
    options = EstimateOptions(query.level, query.parameter, parse_include(query.include))
    selection = body.get_selection()
    group_by = validate_group_keys(body.group_by or [])
    rows = request.select_rows(selection, query, limits.MAX_MONITORED_BELIEFS)
    snapshots = request.ledger.reader.bulk_loader.iter_snapshots(
        rows, parse_view(query), archived=None if selection.names else False
    )
    if response := aggregate_beliefs(
        (snapshot.head for snapshot in snapshots), group_by, body.prior, options
    ):
        return response
    raise NotFound(selection.describe_no_match())


def _check_rule_fits(checks: list[Check]) -> None:
    """Raise Invalid if every one of `checks` failed, which shows that the query's rule is at fault."""
    if checks and all(check.error for check in checks):
        raise Invalid(
            f"the rule fits none of the beliefs; for {format_value(checks[0].name)}, {checks[0].error}"
        )
