"""The cost estimators of the routes about several beliefs."""

from beliefdb import limits
from beliefdb.api.cost import NO_COST, Cost
from beliefdb.api.costs.components import (
    count_page_items,
    estimate_fit,
    estimate_include_microseconds,
    estimate_response,
    estimate_selection,
    estimate_view,
)
from beliefdb.api.request import ApiRequest
from beliefdb.ledger.read.reader import RowPage
from beliefdb.questions import schemas
from beliefdb.schemas import query_parameters as queries
from beliefdb.schemas.selection import BeliefSelection
from beliefdb.store.rows import BeliefRow


def fit_belief_page(request: ApiRequest, query: queries.BeliefListQuery) -> RowPage:
    """Return the page of rows that `query` selects, ended early at the time or the memory of a page."""
    page = request.list_rows(query)
    count = count_page_items(_estimate_listed_beliefs(request, page.rows, query))
    return page if count >= len(page.rows) else RowPage(page.rows[:count], page.rows[count - 1].name)


def estimate_belief_list_cost(request: ApiRequest, query: queries.BeliefListQuery) -> Cost:
    """Return the cost of a page of beliefs."""
    return sum(_estimate_listed_beliefs(request, fit_belief_page(request, query).rows, query), NO_COST)


def estimate_receipt_list_cost(request: ApiRequest, query: queries.ReceiptListQuery) -> Cost:
    """Return the cost of a page of receipts. A past receipt needs a search of its belief's history."""
    return Cost(0, query.limit * (10 if query.as_of is None else 500))


def estimate_comparison_cost(
    request: ApiRequest, query: queries.SharedViewQuery, body: schemas.ComparisonRequest
) -> Cost:
    """Return the cost of a comparison, which integrates each marginal against the others and the control."""
    rows = request.select_rows(body.get_selection(), query, limits.MAX_COMPARED_BELIEFS)
    return (
        Cost(5_000)
        + estimate_selection(request, rows, query, 8_000)
        + _estimate_comparison_quadrature(request, rows)
    )


def estimate_choice_cost(
    request: ApiRequest, query: schemas.ChoiceQuery, body: schemas.ChoiceRequest
) -> Cost:
    """Return the cost of Thompson sampling. Propensities cost as much as a comparison."""
    rows = request.select_rows(body.get_selection(), query, limits.MAX_UNITS)
    number_count = min(body.n * len(rows), limits.MAX_SAMPLED_NUMBERS)
    cost = estimate_selection(request, rows, query, 3_000 if query.include else 50)
    if query.include:
        cost += _estimate_comparison_quadrature(request, rows)
    return cost + Cost(0, number_count / 4, 16 * number_count)


def estimate_ranking_cost(request: ApiRequest, query: queries.SharedViewQuery, body: BeliefSelection) -> Cost:
    """Return the cost of fitting a population to beliefs, or to the batches of a `PriorFitRequest`."""
    fixed_cost = Cost(50_000)
    if isinstance(body, schemas.PriorFitRequest) and body.batches is not None:
        return fixed_cost + Cost(0, 1_000 * len(body.batches))
    rows = request.select_rows(body.get_selection(), query, limits.MAX_UNITS)
    return fixed_cost + estimate_selection(request, rows, query, 1_000)


def _estimate_comparison_quadrature(request: ApiRequest, rows: list[BeliefRow]) -> Cost:
    """Return the further cost of comparing those of `rows` whose marginals have no closed form."""
    return Cost(0, sum(request.ledger.sizer.measure_row(row).comparison_microseconds for row in rows))


def _estimate_listed_beliefs(
    request: ApiRequest, rows: list[BeliefRow], query: queries.BeliefListQuery
) -> list[Cost]:
    """Return the cost of each of `rows` in a page of beliefs."""
    costs = []
    for row in rows:
        size = request.ledger.sizer.measure_row(row)
        cost = estimate_response(size)
        if query.include or query.as_of:
            cost += Cost(estimate_include_microseconds(size, query.include), 500 if query.as_of else 0)
        if "current" in query.include or "recent" in query.include:
            cost += estimate_fit(row, size, "auto", query)
        costs.append(cost + estimate_view(request, row, size, query))
    return costs
