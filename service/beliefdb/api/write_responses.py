"""The options and the response that all writes to one belief share."""

from beliefdb.api.query_parser import parse_include
from beliefdb.api.responses import Response
from beliefdb.ledger.write.writer import WriteOutcome
from beliefdb.schemas.query_parameters import WriteQuery
from beliefdb.schemas.responses import BeliefResponse
from beliefdb.stats.analysis.estimates import EstimateOptions

# A write's response follows its commit, so it can include only what cannot fail.
WRITE_INCLUDES = ("distribution",)


def parse_write_options(query: WriteQuery) -> EstimateOptions:
    """Return the options of a write's response."""
    return EstimateOptions(query.level, None, parse_include(query.include, WRITE_INCLUDES))


def build_write_response(
    outcome: WriteOutcome, appended_status: int, *headers: tuple[str, str]
) -> Response[BeliefResponse]:
    """Return the belief, with `appended_status` if the write appended an entry, and otherwise with 200."""
    if outcome.replayed:
        headers = (("Idempotent-Replayed", "true"), *headers)
    return Response(outcome.belief, appended_status if outcome.appended else 200, headers)
