"""Compare selecting 100 of 100,000 beliefs by label with reading a page of 100. To run it by itself:

python -m benchmarks.labels [--postgres]
"""

import argparse
import sys
import tempfile
from contextlib import ExitStack
from functools import partial

from benchmarks.measurement import compute_column_medians, post_json, time_get
from tests.support import postgres
from tests.support.server import Server

BELIEF_COUNT = 100_000
PAGE_SIZE = 100
GROUP_COUNT = BELIEF_COUNT // PAGE_SIZE
BATCHES_PER_REQUEST = 5_000
MAX_RATIO = 2
ROUND_COUNT = 100
# Each query returns PAGE_SIZE beliefs of the group with the given number. The first is the reference.
QUERIES = {
    "a page by prefix": "prefix=b{:03}",
    "one label": "label=group:{}",
    "a rare label, then a common one": "label=group:{}&label=status:active",
    "a common label, then a rare one": "label=status:active&label=group:{}",
}


def run_benchmark(database_url):
    """Print the median latency of each query, cold and cached. Return whether all are within MAX_RATIO."""
    with Server(f"--database={database_url}", "--workers=1") as server:
        create_labelled_beliefs(server)
        for query in QUERIES.values():
            _, page = server.request_json("GET", build_path(query, 0))
            assert len(page["beliefs"]) == PAGE_SIZE, f"{query} has {len(page['beliefs'])} beliefs"
        with server.open_connection() as connection:
            time_path = partial(time_get, connection)
            # No two cold requests have the same group number.
            cold_seconds = compute_column_medians(
                [
                    time_path(build_path(query, number + index * ROUND_COUNT))
                    for index, query in enumerate(QUERIES.values())
                ]
                for number in range(1, ROUND_COUNT + 1)
            )
            cached_seconds = compute_column_medians(
                [time_path(build_path(query, 0)) for query in QUERIES.values()] for _ in range(ROUND_COUNT)
            )
    heading = f"{PAGE_SIZE} of {BELIEF_COUNT:,} beliefs"
    print(f"\n{heading:34}{'cold ms':>9}{'ratio':>7}{'cached ms':>11}{'ratio':>7}")
    ratios = []
    for title, cold, cached in zip(QUERIES, cold_seconds, cached_seconds, strict=True):
        cold_ratio, cached_ratio = cold / cold_seconds[0], cached / cached_seconds[0]
        print(f"{title:34}{cold * 1e3:9.2f}{cold_ratio:7.2f}{cached * 1e3:11.2f}{cached_ratio:7.2f}")
        ratios += [cold_ratio, cached_ratio]
    return max(ratios) <= MAX_RATIO


def build_path(query, group_number):
    """Return the path of the page that `query`, a template, selects for `group_number`."""
    return f"/v1/beliefs?limit={PAGE_SIZE}&{query.format(group_number)}"


def create_labelled_beliefs(server):
    """Create the beliefs. The members of a group are spread over all names, and the last group is retired."""
    for start in range(0, BELIEF_COUNT, BATCHES_PER_REQUEST):
        batches = []
        for index in range(start, start + BATCHES_PER_REQUEST):
            group_number = index % GROUP_COUNT
            status = "retired" if group_number == GROUP_COUNT - 1 else "active"
            labels = {"group": str(group_number), "status": status}
            batches.append({"belief": f"b{index:05}", "successes": 1, "trials": 9, "labels": labels})
        template = {"family": "beta_binomial", "prior": "flat"}
        post_json(server, "/v1/observations", {"batches": batches, "create": template})


def main():
    """Run the benchmark on a temporary database, and exit with 1 if a ratio exceeds MAX_RATIO."""
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--postgres", action="store_true", help="use Postgres instead of SQLite")
    with ExitStack() as stack:
        if parser.parse_args().postgres:
            server_url = stack.enter_context(postgres.provide_server())
            database_url = stack.enter_context(postgres.create_temporary_schema(server_url))
        else:
            database_url = f"sqlite:///{stack.enter_context(tempfile.TemporaryDirectory())}/beliefs.db"
        sys.exit(0 if run_benchmark(database_url) else 1)


if __name__ == "__main__":
    main()
