"""Measure how authentication, the family and the number of beliefs affect throughput and startup time."""

import json
import sys
import time

from beliefdb.stats.families import FAMILIES
from benchmarks.datasets import create_beliefs
from benchmarks.measurement import compute_column_medians, post_json, time_call
from benchmarks.wrk import run_wrk
from tests.support.server import BELIEFDB_COMMAND, Server, run_command

LARGE_BELIEF_COUNT = 10**6
IMPORT_DEPENDENCIES_COMMAND = (sys.executable, "-c", "import flask, sqlalchemy, scipy.special")
LABELS_BY_MODE = {"hot": "writes, one belief", "spread": "writes, random beliefs", "read": "reads"}


def run_benchmark(create_database, rounds, seconds):
    """Print the slowdown of each variant relative to 1,000 beta-binomial beliefs without authentication."""
    token_database_url = create_database()
    large_database_url = create_database()
    with (
        Server(f"--database={create_database()}") as reference_server,
        Server(f"--database={token_database_url}") as token_server,
        Server(f"--database={large_database_url}") as large_server,
    ):
        create_beliefs(reference_server, 1000)
        create_beliefs(token_server, 1000)
        create_beliefs(large_server, LARGE_BELIEF_COUNT)
        token = create_token(token_database_url)
        large_arguments = ("b", str(LARGE_BELIEF_COUNT))
        print(f"\n{'slowdown':30}{'requests/s':>10}{'tokens':>10}{f'{LARGE_BELIEF_COUNT:,} beliefs':>20}")
        for mode, label in LABELS_BY_MODE.items():
            rates_by_round = []
            for _ in range(rounds):
                results = [
                    run_wrk(reference_server.url, mode, seconds),
                    run_wrk(token_server.url, mode, seconds, token=token),
                    run_wrk(large_server.url, mode, seconds, script_arguments=large_arguments),
                ]
                rates_by_round.append([result.requests_per_second for result in results])
            rate, token_rate, large_rate = compute_column_medians(rates_by_round)
            print(f"{label:30}{rate:10,.0f}{rate / token_rate:10.2f}{rate / large_rate:20.2f}")
        measure_families(reference_server, max(1, seconds // 2))
    measure_startup(large_database_url)


def create_token(database_url):
    """Create a write token in `database_url`, which enables authentication, and return its secret."""
    arguments = ("token", "create", "bench", "--rights=write", f"--database={database_url}")
    return run_command(*BELIEFDB_COMMAND, *arguments).stdout.strip()


def measure_families(server, seconds):
    """Print each family's write rate, and its slowdown against beta-binomial runs before and after it."""
    print(f"\n{'writes to one belief':30}{'requests/s':>10}{'slowdown':>10}")
    for name, family in FAMILIES.items():
        example = family.example
        body = {"name": f"{name}0", "family": name, "prior": example["prior"], "known": example.get("known")}
        post_json(server, "/v1/beliefs", body)
        script_arguments = (name, "1", json.dumps(example["batch"]))
        rate_before = run_wrk(server.url, "hot", seconds).requests_per_second
        rate = run_wrk(server.url, "hot", seconds, script_arguments=script_arguments).requests_per_second
        rate_after = run_wrk(server.url, "hot", seconds).requests_per_second
        reference_rate = (rate_before + rate_after) / 2
        print(f"{name:30}{rate:10,.0f}{reference_rate / rate:10.2f}")


def measure_startup(database_url):
    """Print the startup time on `database_url`, and the time to import the largest dependencies."""
    seconds_by_round = [
        (time_startup(database_url), time_call(run_command, *IMPORT_DEPENDENCIES_COMMAND)) for _ in range(5)
    ]
    startup_seconds, import_seconds = compute_column_medians(seconds_by_round)
    print(f"startup: {startup_seconds:.2f} s (importing Flask, SQLAlchemy and scipy: {import_seconds:.2f} s)")


def time_startup(database_url):
    """Return the seconds from starting a server until /readyz succeeds."""
    start_time = time.perf_counter()
    with Server(f"--database={database_url}") as server:
        assert server.request_json("GET", "/readyz")[0] == 200
        return time.perf_counter() - start_time
