"""The parts that the cost estimators share: the cost of a belief's state, posterior, view and fit."""

from collections.abc import Iterable
from functools import lru_cache

import msgspec

from beliefdb import limits
from beliefdb.api.cost import NO_COST, Cost
from beliefdb.api.request import ApiRequest
from beliefdb.ledger.belief_size import BeliefSize
from beliefdb.schemas import query_parameters as queries
from beliefdb.store.rows import BeliefRow
from beliefdb.validation import timestamps

_MEMORY_BYTES_PER_NUMBER = 150
# An exact number of a matrix or of a hypothesis is stored in an entry, its copy and its checkpoint.
STORED_BYTES_PER_NUMBER = 250
# A state of up to this many numbers has its posterior computed for every entry.
_MAX_SMALL_STATE_NUMBERS = 64
# The most batches, or buckets at the same cost, that are read for a window and for a series of periods.
_MAX_BATCHES_PER_INDEXED_WINDOW = 2_000
_MAX_BATCHES_PER_INDEXED_SERIES = 150_000


def measure_belief(request: ApiRequest, name: str) -> tuple[BeliefRow, BeliefSize]:
    """Return the row and the size of belief `name`, or raise NotFound."""
    row = request.get_row(name)
    return row, request.ledger.sizer.measure_row(row)


def encode_json(value: object) -> str:
    """Return `value` as compact JSON, as it would be stored."""
    return msgspec.json.encode(value).decode()


@lru_cache(maxsize=256)
def estimate_load(size: BeliefSize) -> Cost:
    """Return the cost of building a belief's model and state."""
    microseconds = (
        20 + 0.15 * size.definition_length + (0.5 if size.row_numbers else 1.5) * size.state_numbers
    )
    return Cost(microseconds, 0, 2 * size.definition_length + _MEMORY_BYTES_PER_NUMBER * size.state_numbers)


@lru_cache(maxsize=256)
def estimate_response(size: BeliefSize) -> Cost:
    """Return the cost of loading a belief, and of its posterior with the default estimates."""
    return estimate_load(size) + Cost(size.posterior_microseconds + estimate_intervals_microseconds(size))


def estimate_append_microseconds(size: BeliefSize) -> float:
    """Return the time to apply one batch and encode its entry."""
    if size.row_numbers:
        return 100 + size.batch_numbers
    is_small = size.state_numbers <= _MAX_SMALL_STATE_NUMBERS
    return 10 + 10 * size.batch_numbers + (size.posterior_microseconds if is_small else 0)


def estimate_intervals_microseconds(size: BeliefSize) -> float:
    """Return the time for the credible intervals of one response."""
    return size.marginal_count * (15 + 400 * size.component_count) + size.quadrature_microseconds


def estimate_include_microseconds(size: BeliefSize, include: str) -> float:
    """Return the time for the optional estimates in the query parameter `include`."""
    if not include:
        return 0
    posterior_count = ("frequentist" in include) + ("map" in include)
    hdi_microseconds = (
        size.marginal_count * (1_000 + 400 * size.component_count) + 30 * size.quadrature_microseconds
    )
    return posterior_count * size.posterior_microseconds + (hdi_microseconds if "hdi" in include else 0)


def estimate_surprise_microseconds(size: BeliefSize) -> float:
    """Return the time to score one batch against the posterior before it."""
    return 300 + 3 * size.posterior_microseconds + 100 * size.component_count


def estimate_scan(row: BeliefRow, size: BeliefSize, max_batch_count: int = limits.MAX_VERSION) -> Cost:
    """Return the cost of summing the batches of a belief, up to `max_batch_count`."""
    batch_count = min(row.version, max_batch_count)
    microseconds = batch_count * (1 + size.batch_numbers)
    if size.is_vocabulary:
        microseconds += 7 * (size.state_numbers + batch_count * size.marginal_count)
    return Cost(0, microseconds)


def estimate_view(
    request: ApiRequest, row: BeliefRow, size: BeliefSize, query: queries.SharedViewQuery
) -> Cost:
    """Return the cost of the window in `query`, if it has one."""
    if (query.since, query.until, query.half_life, query.last) == (None,) * 4:
        return NO_COST
    view = request.get_view(query)
    window = view and view.get_window(timestamps.from_microseconds(row.recorded_at))
    if window and window.half_life:
        return estimate_scan(row, size, request.ledger.reader.decayed_sums.estimate_batch_count(row, window))
    if _uses_time_buckets(row, query):
        return estimate_scan(row, size, _MAX_BATCHES_PER_INDEXED_WINDOW)
    return estimate_scan(row, size)


def estimate_fit(
    row: BeliefRow, size: BeliefSize, model: queries.ModelChoice, query: queries.SharedViewQuery | None = None
) -> Cost:
    """Return the cost of fitting the dynamic model, which only a scalar family without a half-life has."""
    if model == "constant" or not size.is_scalar or (query and query.half_life):
        return NO_COST
    fit_cost = Cost(0, 80 * min(row.version, 2 * limits.MAX_AUTOMATIC_PERIODS))
    if _uses_time_buckets(row, query):
        return fit_cost + estimate_scan(row, size, _MAX_BATCHES_PER_INDEXED_SERIES)
    return fit_cost + estimate_scan(row, size)


def _uses_time_buckets(row: BeliefRow, query: queries.SharedViewQuery | None) -> bool:
    """Return whether the belief has time buckets near the version that `query` selects."""
    version = query.version if isinstance(query, queries.ViewQuery) else None
    return row.totals is not None and version is None and (query is None or query.as_of is None)


def estimate_selection(
    request: ApiRequest,
    rows: list[BeliefRow],
    query: queries.SharedViewQuery,
    microseconds_per_marginal: float,
) -> Cost:
    """Return the cost of the posteriors of `rows`, and of a computation on one marginal of each."""
    cost = Cost(0, 500 * len(rows) if query.as_of else 0)
    for row in rows:
        size = request.ledger.sizer.measure_row(row)
        marginal_cost = Cost(
            size.posterior_microseconds,
            microseconds_per_marginal * (1 + size.component_count) + 10 * size.quadrature_microseconds,
        )
        cost += estimate_load(size) + estimate_view(request, row, size, query) + marginal_cost
    return cost


def count_page_items(costs: Iterable[Cost]) -> int:
    """Return how many leading items with `costs` fit in a page. The first always does."""
    count = 0
    microseconds = memory_bytes = 0.0
    for cost in costs:
        microseconds += cost.microseconds
        memory_bytes += cost.memory_bytes
        if microseconds > limits.MAX_PAGE_MICROSECONDS or memory_bytes > limits.MAX_PAGE_MEMORY_BYTES:
            break
        count += 1
    return max(1, count)
