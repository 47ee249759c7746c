"""The cost estimators of checks and aggregations.

They inspect one page of rows at most, because reading a whole selection would itself stall the worker.
"""

from beliefdb import limits
from beliefdb.api.cost import UNKNOWN_COST, Cost
from beliefdb.api.costs.components import (
    encode_json,
    estimate_fit,
    estimate_include_microseconds,
    estimate_response,
    estimate_scan,
    estimate_view,
)
from beliefdb.api.request import ApiRequest
from beliefdb.ledger.belief_size import measure_definition
from beliefdb.schemas.monitoring import AggregationQuery, AggregationRequest, CheckQuery
from beliefdb.schemas.query_parameters import SharedViewQuery

# A larger selection runs in the pool, whatever it holds.
_MAX_INSPECTED_ROWS = 200
# The time to find a past version and its metadata.
_AS_OF_MICROSECONDS = 1_500


def estimate_checks_cost(request: ApiRequest, query: CheckQuery) -> Cost:
    """Return an upper bound on the cost of checks. It rejects none, because their outcomes may be cached."""
    page_size = query.get_max_row_count()
    page = request.list_active_rows(
        query.get_selection(), query, query.after or "", min(page_size, _MAX_INSPECTED_ROWS)
    )
    if page.next is not None and page_size > _MAX_INSPECTED_ROWS:
        return UNKNOWN_COST
    costs = []
    for row in page.rows:
        size = request.ledger.sizer.measure_row(row)
        # A stored rule can have a window and any model.
        costs.append(
            estimate_response(size)
            + estimate_scan(row, size)
            + estimate_fit(row, size, query.model or "auto", query)
        )
    return _combine_costs(costs, query)


def estimate_aggregation_cost(request: ApiRequest, query: AggregationQuery, body: AggregationRequest) -> Cost:
    """Return an upper bound on the cost of an aggregation, in which each belief can be a group."""
    selection = body.get_selection()
    if selection.names is None:
        rows, next_name = request.list_active_rows(selection, query, "", _MAX_INSPECTED_ROWS)
        if next_name is not None:
            return UNKNOWN_COST
    elif len(selection.names) > _MAX_INSPECTED_ROWS:
        return UNKNOWN_COST
    else:
        rows = request.select_rows(selection, query, limits.MAX_MONITORED_BELIEFS)
    prior_json = encode_json(body.prior)
    costs = []
    for row in rows:
        size = request.ledger.sizer.measure_row(row)
        cost = estimate_view(request, row, size, query)
        for group_size in (size, measure_definition(row.family, row.known, prior_json)):
            cost += estimate_response(group_size) + Cost(
                estimate_include_microseconds(group_size, query.include)
            )
        costs.append(cost)
    return _combine_costs(costs, query)


def _combine_costs(costs: list[Cost], query: SharedViewQuery) -> Cost:
    """Return the cost of beliefs with `costs`. Large states are loaded one at a time."""
    microseconds = sum(cost.max_microseconds + (_AS_OF_MICROSECONDS if query.as_of else 0) for cost in costs)
    return Cost(0, microseconds, max((cost.memory_bytes for cost in costs), default=0))
