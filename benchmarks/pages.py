"""Measure the dashboard over many beliefs and the page of a long history, and fail if one misses its target.

Run it alone with `python -m benchmarks.pages [BELIEF_COUNT [ENTRY_COUNT]]`. Figures are separate requests,
and are not measured.
"""

import random
import sys
import tempfile
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from statistics import median

from benchmarks.checks import (
    PERIOD_COUNT,
    TIMEOUT_SECONDS,
    build_batch,
    measure_cpu_seconds,
    simulate_belief,
    write_batches,
)
from benchmarks.datasets import create_history, format_observed_at
from benchmarks.measurement import time_get
from tests.support.server import Server

BELIEF_COUNT = 10_000
ENTRY_COUNT = 1_000_000
MAX_WARM_SECONDS = 0.15
ROUND_COUNT = 9


def run_benchmark(database_url, belief_count=BELIEF_COUNT, entry_count=ENTRY_COUNT):
    """Print the time of each page, and return whether every warm page met the target."""
    rng = random.Random(1)
    with Server(f"--database={database_url}") as server:
        write_batches(
            server, (batch for index in range(belief_count) for batch in simulate_belief(index, rng))
        )
        create_history(server, "years", "beta_binomial", entry_count, rng)
    middle_day = format_observed_at(entry_count // 2)[:10]
    paths_by_label = {
        f"dashboard, {belief_count:,} beliefs with alerts": "/",
        "dashboard, with the total of them all": "/?prefix=unit:",
        "dashboard, one label": "/?label=site:site+1",
        f"belief, {entry_count:,} entries": "/beliefs/years",
        "belief, the later half": f"/beliefs/years?since={middle_day}",
        "belief, the earlier half": f"/beliefs/years?until={middle_day}",
    }
    print(f"\n{'page':44}{'first ms':>10}{'warm ms':>10}{'warm CPU ms':>13}")
    # A connection stays with one worker, whose caches the first request fills.
    with (
        Server(f"--database={database_url}") as server,
        closing(HTTPConnection(server.host, server.port, timeout=TIMEOUT_SECONDS)) as connection,
    ):
        warm_times = [measure_page(server, connection, label, path) for label, path in paths_by_label.items()]
        write_batches(server, [build_batch(0, PERIOD_COUNT, 0.2, rng)])
        measure_page(server, connection, "dashboard, after a write", "/")
    has_passed = max(warm_times) < MAX_WARM_SECONDS
    print("ok" if has_passed else "FAILED: a warm page took longer than its target")
    return has_passed


def measure_page(server, connection, label, path):
    """Print the time of the first request for `path` and the median of later ones, and return that median."""
    first_seconds = time_get(connection, path)
    initial_cpu_seconds = measure_cpu_seconds(server)
    warm_seconds = median(time_get(connection, path) for _ in range(ROUND_COUNT))
    cpu_seconds = (measure_cpu_seconds(server) - initial_cpu_seconds) / ROUND_COUNT
    print(
        f"{label:44}{1000 * first_seconds:10.0f}{1000 * warm_seconds:10.0f}{1000 * cpu_seconds:13.0f}",
        flush=True,
    )
    return warm_seconds


if __name__ == "__main__":
    # The system's temporary directory may be a tmpfs, where a commit's fsync costs nothing.
    with tempfile.TemporaryDirectory(prefix=".bench-", dir=Path.cwd()) as directory:
        sys.exit(not run_benchmark(f"sqlite:///{directory}/pages.db", *map(int, sys.argv[1:])))
