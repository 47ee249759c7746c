"""The cost estimators of the routes that list and undo imports."""

from beliefdb.api.cost import UNKNOWN_COST, Cost
from beliefdb.api.request import ApiRequest
from beliefdb.schemas.imports import ImportListQuery

# Reading this many runs takes about as long as an inline request may.
_MAX_COUNTED_RUNS = 20_000


def estimate_import_list_cost(request: ApiRequest, query: ImportListQuery, id: str | None = None) -> Cost:
    """Return the cost of summing the runs under the prefix, and of describing a page of imports or one."""
    run_count = request.ledger.imports.count_runs(request.principal, query.prefix, _MAX_COUNTED_RUNS)
    if run_count == _MAX_COUNTED_RUNS:
        return UNKNOWN_COST
    import_count = min(run_count, query.limit) if id is None else 1
    return Cost(0, 3 * run_count + 600 * import_count)


def estimate_undo_cost(request: ApiRequest, **_: object) -> Cost:
    """Return the cost of an undo. The size of the batches that it restores is unknown until it reads them."""
    return UNKNOWN_COST
