"""Measure the command line and the Python client end to end."""

import csv
import random
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from statistics import median
from typing import NamedTuple

import psutil

from beliefdb import Client
from benchmarks.datasets import FLAT_BETA_BINOMIAL
from benchmarks.measurement import time_call
from tests.support.server import BELIEFDB_COMMAND, Server, build_environment, request_json

BINOMIAL_OPTIONS = ("--family=beta_binomial", "--prior=flat")
NORMAL_OPTIONS = ("--family=normal", "--prior=flat")


class ImportCase(NamedTuple):
    """Describe a generated file and the options to import it. `format_row` takes an rng and a row index."""

    label: str
    header: str
    format_row: Callable[[random.Random, int], str]
    options: tuple[str, ...]
    row_counts: tuple[int, ...] = (10**6,)


class WriterCase(NamedTuple):
    """Describe a workload for the buffered writer. `send_event` takes the writer, a name, and 0 or 1."""

    label: str
    belief_count: int
    event_count: int
    send_event: Callable


class CommandResult(NamedTuple):
    """Hold the duration and the peak resident set size of a command."""

    seconds: float
    peak_memory_mib: int


IMPORT_CASES = [
    ImportCase(
        label="real values",
        header="values",
        format_row=lambda rng, index: f"{rng.gauss(100, 15):.6f}",
        options=NORMAL_OPTIONS,
        row_counts=(10**6, 4 * 10**6),
    ),
    ImportCase(
        label="decimal commas",
        header="id;values",
        format_row=lambda rng, index: f"{index};{rng.gauss(100, 15):.4f}".replace(".", ","),
        options=NORMAL_OPTIONS,
    ),
    ImportCase(
        label="JSON lines",
        header="",
        format_row=lambda rng, index: f'{{"id": {index}, "values": {rng.gauss(100, 15)}}}',
        options=NORMAL_OPTIONS,
    ),
    ImportCase(
        label="yes and no, by 2 arms",
        header="id,arm,values",
        format_row=lambda rng, index: f"{index},{rng.choice('AB')},{rng.choice(['yes', 'no'])}",
        options=(*BINOMIAL_OPTIONS, "--by=arm"),
    ),
    ImportCase(
        label="counts",
        header="successes,trials",
        format_row=lambda rng, index: f"{rng.randrange(20)},{rng.randrange(20, 200)}",
        options=BINOMIAL_OPTIONS,
    ),
    ImportCase(
        label="counts, 100 wards x 120 months",
        header="ward,month,successes,trials",
        format_row=lambda rng, index: (
            f"w{rng.randrange(100)},{rng.randrange(2010, 2020)}-{rng.randrange(1, 13):02},"
            f"{rng.randrange(20)},99"
        ),
        options=(*BINOMIAL_OPTIONS, "--by=ward", "--date=month"),
    ),
    ImportCase(
        label="timestamp per row",
        header="at,values",
        format_row=lambda rng, index: f"{1_700_000_000 + index},{index % 2}",
        options=(*BINOMIAL_OPTIONS, "--date=at"),
        row_counts=(100_000,),
    ),
]

WRITER_CASES = [
    WriterCase(
        label="add, 10 beliefs",
        belief_count=10,
        event_count=10**6,
        send_event=lambda writer, name, value: writer.add(name, value),
    ),
    WriterCase(
        label="add, 1,000 beliefs",
        belief_count=1000,
        event_count=10**6,
        send_event=lambda writer, name, value: writer.add(name, value),
    ),
    WriterCase(
        label="observe, 10 beliefs",
        belief_count=10,
        event_count=10**6,
        send_event=lambda writer, name, value: writer.observe(name, successes=value, trials=1),
    ),
    WriterCase(
        label="observe, with timestamps",
        belief_count=10,
        event_count=10**5,
        send_event=lambda writer, name, value: writer.observe(name, values=[value], observed_at="2027-01"),
    ),
]


def run_benchmark(database_url, directory):
    """Print the speed of imports, commands and client calls. Generated files are written to `directory`."""
    with Server(f"--database={database_url}") as server, Client(server.url) as client:
        print(f"\n{'import':32}{'rows':>10}{'rows/s':>10}{'repeated':>10}{'csv only':>11}{'MiB':>5}")
        for case in IMPORT_CASES:
            for row_count in case.row_counts:
                measure_import(server, case, row_count, directory / "rows")
        client.create("b", **FLAT_BETA_BINOMIAL)
        measure_command_startup(server)
        measure_call_latency(server, client, database_url)
        measure_buffered_writer(client)


def measure_import(server, case, row_count, path):
    """Generate `case` at `path`, and print the rate of a first import, a repeated one and `csv.reader`."""
    rng = random.Random(row_count)
    with path.open("w") as file:
        file.write(case.header + "\n")
        file.writelines(case.format_row(rng, index) + "\n" for index in range(row_count))
    with path.open() as file:
        csv_seconds = time_call(lambda: deque(csv.reader(file), maxlen=0))

    def import_file(name_suffix):
        """Import the file into the belief whose name ends in `name_suffix`."""
        belief_option = f"--belief={case.label} {row_count} {name_suffix}"
        command = [*BELIEFDB_COMMAND, "import", path, belief_option, *case.options]
        return measure_command(server, command, sample_memory=True)

    first_imports = [import_file(name_suffix) for name_suffix in (1, 2, 3)]
    repeated_import = import_file(3)
    first_seconds = median(result.seconds for result in first_imports)
    peak_memory_mib = max(result.peak_memory_mib for result in [*first_imports, repeated_import])
    print(
        f"{case.label:32}{row_count:10,}{row_count / first_seconds:10,.0f}"
        f"{row_count / repeated_import.seconds:10,.0f}{row_count / csv_seconds:11,.0f}{peak_memory_mib:5}"
    )


def measure_command_startup(server):
    """Print the duration of `beliefdb show`, and that of starting the interpreter."""
    python_seconds = median(measure_command(server, [sys.executable, "-c", ""]).seconds for _ in range(15))
    show_seconds = median(
        measure_command(server, [*BELIEFDB_COMMAND, "show", "b"]).seconds for _ in range(15)
    )
    print(f"beliefdb show: {show_seconds * 1000:.0f} ms (Python startup: {python_seconds * 1000:.0f} ms)")


def measure_command(server, command, sample_memory=False):
    """Run `command` against `server` and return its `CommandResult`.

    The peak memory is 0 unless `sample_memory` is set, since polling adds up to 20 ms to the duration.
    """
    peak_bytes = 0
    start_time = time.perf_counter()
    environment = build_environment(BELIEFDB_URL=server.url)
    with subprocess.Popen(
        command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as process:
        while sample_memory and process.poll() is None:
            with suppress(psutil.Error):
                peak_bytes = max(peak_bytes, psutil.Process(process.pid).memory_info().rss)
            time.sleep(0.02)
    assert process.returncode == 0, f"exit status of {command} is {process.returncode}; expected 0"
    return CommandResult(time.perf_counter() - start_time, peak_bytes // 2**20)


def measure_call_latency(server, client, database_url):
    """Print the latency of a read and a write through `http.client`, `Client` and `Client.local`."""
    batch = {"successes": 1, "trials": 2}
    with server.open_connection() as connection, Client.local(database_url) as local_client:
        operations_by_label = {
            "http.client": (
                partial(request_json, connection, "GET", "/v1/beliefs/b"),
                partial(request_json, connection, "POST", "/v1/beliefs/b/observations", batch),
            ),
            "Client": (partial(client.get, "b"), partial(client.observe, "b", **batch)),
            "Client.local": (partial(local_client.get, "b"), partial(local_client.observe, "b", **batch)),
        }
        for label, (read_belief, write_batch) in operations_by_label.items():
            read_ms = median(time_call(read_belief) for _ in range(100)) * 1000
            write_ms = median(time_call(write_batch) for _ in range(100)) * 1000
            print(f"{label}: read {read_ms:.2f} ms, write {write_ms:.2f} ms")


def measure_buffered_writer(client):
    """Print the events per second of each of WRITER_CASES, and check that every event is stored."""
    rng = random.Random(1)
    for label, belief_count, event_count, send_event in WRITER_CASES:
        events = [(f"{label}:{rng.randrange(belief_count)}", rng.randrange(2)) for _ in range(event_count)]
        start_time = time.perf_counter()
        with client.writer(create=FLAT_BETA_BINOMIAL) as writer:
            for name, value in events:
                send_event(writer, name, value)
        seconds = time.perf_counter() - start_time
        assert sum(belief.totals["trials"] for belief in client.beliefs(f"{label}:")) == event_count
        print(f"buffered writer, {label}: {event_count / seconds:,.0f} events/s")
