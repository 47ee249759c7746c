"""Compare the throughput of small requests between beliefdb and the baseline, in alternating runs."""

import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from benchmarks.datasets import FLAT_BETA_BINOMIAL
from benchmarks.measurement import compute_column_medians
from benchmarks.wrk import WrkResult, run_wrk
from tests.support.postgres import find_free_port
from tests.support.server import Server, build_environment, is_port_open, wait_until

BENCHMARKS_DIRECTORY = Path(__file__).parent
# Each workload has a label, a wrk mode and a connection count.
WORKLOADS = [
    ("keyed writes, one belief", "hot", 32),
    ("keyed writes, 1,000 beliefs", "spread", 32),
    ("reads", "read", 32),
    ("keyed writes, one connection", "hot", 1),
]


def run_benchmark(create_database, rounds, seconds):
    """Print the medians of each workload, and return the baseline's highest rate of writes per second."""
    print(f"{'requests/s':30}{'beliefdb':>10}{'baseline':>10}{'ratio':>8}{'p99 ms':>9}{'baseline':>10}")
    baseline_write_rate = 0
    acknowledged_count = 0
    with Server(f"--database={create_database()}") as server, run_baseline(create_database()) as baseline_url:
        for index in range(1000):
            server.request_json("POST", "/v1/beliefs", {"name": f"b{index}", **FLAT_BETA_BINOMIAL})
        for label, mode, connection_count in WORKLOADS:
            beliefdb_runs = []
            baseline_runs = []
            for _ in range(rounds):
                beliefdb_runs.append(run_wrk(server.url, mode, seconds, connection_count=connection_count))
                baseline_runs.append(run_wrk(baseline_url, mode, seconds, connection_count=connection_count))
            beliefdb_median = WrkResult(*compute_column_medians(beliefdb_runs))
            baseline_median = WrkResult(*compute_column_medians(baseline_runs))
            print_comparison(label, beliefdb_median, baseline_median)
            if mode != "read":
                baseline_write_rate = max(baseline_write_rate, baseline_median.requests_per_second)
                acknowledged_count += sum(run.request_count for run in beliefdb_runs)
        check_writes_stored(server, acknowledged_count)
    return baseline_write_rate


def print_comparison(label, beliefdb_result, baseline_result):
    """Print one table row that compares two `WrkResult` values."""
    beliefdb_rate = beliefdb_result.requests_per_second
    baseline_rate = baseline_result.requests_per_second
    print(
        f"{label:30}{beliefdb_rate:10,.0f}{baseline_rate:10,.0f}{beliefdb_rate / baseline_rate:8.1f}"
        f"{beliefdb_result.p99_ms:9.1f}{baseline_result.p99_ms:10.1f}"
    )


def check_writes_stored(server, acknowledged_count):
    """Exit if fewer than `acknowledged_count` batches are stored, as replayed keys would inflate the rate."""
    _, page = server.request_json("GET", "/v1/beliefs?limit=1000")
    stored_count = sum(belief["version"] for belief in page["beliefs"])
    if stored_count < acknowledged_count:
        sys.exit(f"the stored batch count is {stored_count}; expected at least {acknowledged_count}")


@contextmanager
def run_baseline(database_url):
    """Create the baseline's tables in `database_url`, serve it with gunicorn, and yield its URL."""
    environment = build_environment(DATABASE_URL=database_url.replace("postgresql:", "postgresql+psycopg:"))
    subprocess.run([sys.executable, "baseline.py"], check=True, cwd=BENCHMARKS_DIRECTORY, env=environment)
    port = find_free_port()
    # With --preload, the port opens only after the application has loaded.
    options = ["--workers=2", "--preload", f"--bind=127.0.0.1:{port}", "--log-level=warning"]
    command = [sys.executable, "-m", "gunicorn", *options, "baseline:app"]
    with subprocess.Popen(command, cwd=BENCHMARKS_DIRECTORY, env=environment) as process:
        try:
            wait_until(lambda: is_port_open(port), timeout=60)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.terminate()
