"""The cost estimators of the figures."""

from beliefdb import limits
from beliefdb.api.cost import Cost
from beliefdb.api.costs.components import estimate_response, estimate_scan, estimate_selection, measure_belief
from beliefdb.api.costs.question_costs import estimate_question_cost
from beliefdb.api.request import ApiRequest
from beliefdb.questions import plot_queries

# Rendering is never inline, because importing matplotlib alone takes most of a second.
_RENDERING_COST = Cost(extra_microseconds=2_000_000)


def estimate_figure_cost(
    request: ApiRequest, name: str | None = None, query: object = None, **_: object
) -> Cost:
    """Return the cost of a figure of belief `name` or of a prior, which can show about ten posteriors."""
    if name is None:
        return _RENDERING_COST
    row, size = measure_belief(request, name)
    posteriors_cost = Cost(0, 10 * estimate_response(size).microseconds)
    return (
        _RENDERING_COST
        + estimate_question_cost(request, name, query)
        + estimate_scan(row, size)
        + posteriors_cost
    )


def estimate_selection_figure_cost(
    request: ApiRequest, format: str, query: plot_queries.SelectionPlotQuery
) -> Cost:
    """Return the cost of a figure of several beliefs."""
    is_comparison = isinstance(query, plot_queries.ComparisonPlotQuery)
    max_count = limits.MAX_COMPARED_BELIEFS if is_comparison else limits.MAX_UNITS
    rows = request.select_rows(query.get_selection(), query, max_count)
    return _RENDERING_COST + estimate_selection(request, rows, query, 2_000)
