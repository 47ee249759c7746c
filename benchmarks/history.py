"""Measure views, verification, export and restore on a long history, and compare reads with a short one."""

import random
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from threading import Event

import psutil
import psycopg

from benchmarks import routes
from benchmarks.datasets import create_history, format_observed_at
from benchmarks.measurement import compute_column_medians, get_peak_memory_mb, time_call, time_get
from tests.support.server import BELIEFDB_COMMAND, Server, build_environment, request_json

BATCH_COUNTS = {"short": 1000, "long": 1_000_000}  # By belief name.
WINDOW_BATCH_COUNT = 100_000


def run_benchmark(create_database, directory):
    """Create the histories and print every measurement. The export file is written to `directory`."""
    rng = random.Random(1)
    database_url = create_database()
    database_option = f"--database={database_url}"
    with Server(database_option) as server:
        for name, batch_count in BATCH_COUNTS.items():
            create_history(server, name, "beta_binomial", batch_count, rng)
        create_history(server, "real", "normal", WINDOW_BATCH_COUNT, rng)
    entry_count = sum(BATCH_COUNTS.values()) + WINDOW_BATCH_COUNT
    print(f"\nstorage: {get_storage_bytes(database_url) / entry_count:.0f} bytes per entry")

    with Server(database_option) as server, server.open_connection() as connection:
        measure_historical_reads(connection, rng)
        measure_window_views(connection)
    measure_full_scans(database_url)
    with Server(database_option) as server:
        routes.run_benchmark(server, "long")

    print()
    export_path = directory / "export.jsonl"
    measure_command("beliefdb export", "export", "long", database_option, f"--output={export_path}")
    measure_command("beliefdb verify FILE", "verify", export_path)
    measure_command("beliefdb restore", "restore", export_path, f"--database={create_database()}")


def get_storage_bytes(database_url):
    """Return the size of the SQLite file, or of the Postgres `history` table with its indexes."""
    if database_url.startswith("sqlite"):
        return Path(database_url.removeprefix("sqlite:///")).stat().st_size
    with psycopg.connect(database_url) as connection:
        return connection.execute("SELECT pg_total_relation_size('history')").fetchone()[0]


def measure_historical_reads(connection, rng):
    """Print the latency of reads at random versions, alternating between the short and the long history."""

    def build_as_of_path(name, version):
        """Return the path that reads belief `name` as of the time when `version` was recorded."""
        _, belief = request_json(connection, "GET", f"/v1/beliefs/{name}?version={version}")
        return f"/v1/beliefs/{name}?as_of={belief['recorded_at']}"

    path_builders = {
        "version": lambda name, version: f"/v1/beliefs/{name}?version={version}",
        "as_of": build_as_of_path,
        "history page": lambda name, version: f"/v1/beliefs/{name}/history?after={version}",
    }
    print(f"\n{'ms, by entry count':30}{BATCH_COUNTS['short']:10,}{BATCH_COUNTS['long']:10,}{'ratio':>8}")
    for label, build_path in path_builders.items():
        seconds_by_round = []
        for _ in range(200):
            paths = (build_path(name, rng.randrange(count - 100)) for name, count in BATCH_COUNTS.items())
            seconds_by_round.append([time_get(connection, path) for path in paths])
        short_ms, long_ms = (seconds * 1000 for seconds in compute_column_medians(seconds_by_round))
        print(f"{label:30}{short_ms:10.2f}{long_ms:10.2f}{long_ms / short_ms:8.1f}")


def measure_window_views(connection):
    """Print the latency of a view over WINDOW_BATCH_COUNT batches, without and with decay."""
    print(f"\n{f'window of {WINDOW_BATCH_COUNT:,} batches':30}{'seconds':>10}{'decayed':>10}")
    for name, family in (("long", "beta_binomial"), ("real", "normal")):
        path = f"/v1/beliefs/{name}?until={format_observed_at(WINDOW_BATCH_COUNT)}"
        seconds = median(time_get(connection, path) for _ in range(5))
        decayed_seconds = median(time_get(connection, f"{path}&half_life=9d") for _ in range(5))
        print(f"{family:30}{seconds:10.2f}{decayed_seconds:10.2f}")


def measure_full_scans(database_url):
    """Print the throughput of verifying and exporting the long history during concurrent writes to it."""
    entry_count = BATCH_COUNTS["long"]
    print(f"\n{f'{entry_count:,} entries':30}{'entries/s':>10}{'peak MB':>10}{'concurrent writes/s':>28}")
    for label, suffix in (("verify", "verify"), ("export", "export"), ("export as CSV", "export?format=csv")):
        with Server(f"--database={database_url}") as server, run_background_writer(server) as statuses:
            seconds = time_call(download_response, server, f"/v1/beliefs/long/{suffix}")
            write_rate = len(statuses) / seconds
            print(
                f"{label:30}{entry_count / seconds:10,.0f}{get_peak_memory_mb(server):>10}{write_rate:28,.0f}"
            )


def download_response(server, path):
    """Read and discard the response to `path`, and check that its last chunk reports no failure."""
    last_chunk = b""
    with server.open_connection() as connection:
        connection.request("GET", path)
        response = connection.getresponse()
        while chunk := response.read(2**20):
            last_chunk = chunk
    assert b'"ok":false' not in last_chunk
    assert b"FAILED" not in last_chunk


@contextmanager
def run_background_writer(server):
    """Write to the long history from a thread, and yield the growing list of response statuses."""
    statuses = []
    stop_event = Event()

    def write_until_stopped():
        """Write one batch at a time, 5 ms apart."""
        batch = {"successes": 1, "trials": 2}
        with server.open_connection() as connection:
            while not stop_event.wait(0.005):
                status, _ = request_json(connection, "POST", "/v1/beliefs/long/observations", batch)
                statuses.append(status)

    with ThreadPoolExecutor(1) as pool:
        writer_future = pool.submit(write_until_stopped)
        try:
            yield statuses
        finally:
            stop_event.set()
        writer_future.result()
    assert set(statuses) == {201}


def measure_command(label, *arguments):
    """Run `beliefdb` with `arguments` on the long history, and print its entries per second and peak MB."""
    command = [*BELIEFDB_COMMAND, *arguments]
    peak_bytes = 0
    start_time = time.perf_counter()
    with psutil.Popen(command, env=build_environment(), stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak_bytes = max(peak_bytes, process.memory_info().rss)
            time.sleep(0.05)
    seconds = time.perf_counter() - start_time
    assert process.returncode == 0, f"exit status of {label} is {process.returncode}; expected 0"
    print(f"{label:30}{BATCH_COUNTS['long'] / seconds:10,.0f}{peak_bytes // 10**6:>10}")
