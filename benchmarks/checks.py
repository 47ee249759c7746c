"""Measure checks and aggregations of many beliefs through a server, and fail if a check misses its target.

Run it alone with `python -m benchmarks.checks [BELIEF_COUNT]`. Every request uses a new connection, as a cron
job does, so any worker can receive it.
"""

import random
import sys
import tempfile
from contextlib import closing
from functools import partial
from http.client import HTTPConnection
from itertools import batched
from pathlib import Path

import psutil
from scipy.special import expit

from beliefdb import Client
from benchmarks.datasets import BULK_SIZE, FLAT_BETA_BINOMIAL
from benchmarks.measurement import post_json, time_call, time_get
from tests.support.server import Server

BELIEF_COUNT = 10_000
PERIOD_COUNT = 36
# The targets for BELIEF_COUNT beliefs.
MAX_COLD_SECONDS = 20
MAX_WARM_SECONDS = 1
TIMEOUT_SECONDS = 600
TEMPLATE = FLAT_BETA_BINOMIAL | {"alert": {"above": 0.2}}
GAUGES_PATH = "/v1/checks?format=prometheus"


def run_benchmark(database_url, belief_count=BELIEF_COUNT):
    """Print the time of each request, and return whether the targets were met."""
    rng = random.Random(1)
    with Server(f"--database={database_url}") as server:
        write_batches(
            server, (batch for index in range(belief_count) for batch in simulate_belief(index, rng))
        )
    # A new server has empty caches, and has not started its pool processes.
    with Server(f"--database={database_url}") as server:

        def scrape_gauges(query=""):
            with closing(HTTPConnection(server.host, server.port, timeout=TIMEOUT_SECONDS)) as connection:
                time_get(connection, GAUGES_PATH + query)

        def call_client(method, **arguments):
            with Client(server.url, timeout=TIMEOUT_SECONDS) as client:
                method(client, **arguments)

        def measure_after_change(label, request):
            """Measure `request` after a new period in 1% of the beliefs, and return the median of five."""
            measurements = []
            for _ in range(5):
                indexes = rng.sample(range(belief_count), max(1, belief_count // 100))
                write_batches(server, [build_batch(index, PERIOD_COUNT, 0.2, rng) for index in indexes])
                measurements.append(measure_request(server, request))
            return print_measurement(label, *sorted(measurements)[2])

        print(f"\n{f'{belief_count:,} beliefs of {PERIOD_COUNT} periods':44}{'seconds':>9}{'server CPU':>12}")
        cold_seconds = print_measurement("gauges, cold", *measure_request(server, scrape_gauges))
        warm_seconds = max(
            measure_after_change("gauges, 1% changed", scrape_gauges),
            measure_after_change("client, all pages, 1% changed", lambda: call_client(Client.checks)),
        )
        scrape_gauges("&last=100y")
        measure_after_change("gauges with last, 1% changed", lambda: scrape_gauges("&last=100y"))
        for label, view in (
            ("aggregation into 100 groups", {}),
            ("aggregation with since", {"since": "2021-01"}),
        ):
            request = partial(call_client, Client.aggregate, prefix="", group_by="site", **view)
            print_measurement(label, *measure_request(server, request))
    scale = max(1, belief_count / BELIEF_COUNT)
    has_passed = cold_seconds < MAX_COLD_SECONDS * scale and warm_seconds < MAX_WARM_SECONDS * scale
    print("ok" if has_passed else "FAILED: a check took longer than its target")
    return has_passed


def simulate_belief(index, rng):
    """Yield the batches of belief `index`. Nine in ten vary between months, and so cost more."""
    log_odds = rng.gauss(-1.8, 0.4)
    scale = 1 if index % 10 else 0
    for period in range(PERIOD_COUNT):
        log_odds += rng.gauss(0, 0.05) * scale
        yield build_batch(index, period, expit(log_odds + rng.gauss(0, 0.2) * scale), rng)


def build_batch(index, period, rate, rng):
    """Return the batch of belief `index` for the month `period`, for a bulk request."""
    trials = rng.randint(500, 10_000)
    return {
        "belief": f"unit:{index}",
        "labels": {"site": f"site {index % 100}", "ward": f"ward {index // 100}"},
        "observed_at": f"{2020 + period // 12}-{period % 12 + 1:02}",
        "successes": rng.binomialvariate(trials, rate),
        "trials": trials,
    }


def write_batches(server, batches):
    """Write `batches` in bulk requests, which create the beliefs with an alert rule."""
    for chunk in batched(batches, BULK_SIZE, strict=False):
        post_json(server, "/v1/observations", {"create": TEMPLATE, "batches": chunk})


def measure_request(server, request):
    """Return the seconds that the call `request` takes, and the server's processor time during it."""
    initial_cpu_seconds = measure_cpu_seconds(server)
    seconds = time_call(request)
    return seconds, measure_cpu_seconds(server) - initial_cpu_seconds


def measure_cpu_seconds(server):
    """Return the processor time that the workers and the pool processes of `server` have used."""
    children = psutil.Process(server.process.pid).children(recursive=True)
    return sum(sum(child.cpu_times()[:2]) for child in children)


def print_measurement(label, seconds, cpu_seconds):
    """Print a row of the table, and return `seconds`."""
    print(f"{label:44}{seconds:9.2f}{cpu_seconds:12.2f}", flush=True)
    return seconds


if __name__ == "__main__":
    # The system's temporary directory may be a tmpfs, where a commit's fsync costs nothing.
    with tempfile.TemporaryDirectory(prefix=".bench-", dir=Path.cwd()) as directory:
        sys.exit(not run_benchmark(f"sqlite:///{directory}/checks.db", *map(int, sys.argv[1:])))
