"""Measure the server with 1,000 connections, with concurrent slow requests, and with oversized input."""

import json
import random
import resource
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from statistics import median
from threading import Event
from urllib.request import urlopen

import psutil

from beliefdb import limits
from benchmarks.datasets import create_beliefs
from benchmarks.measurement import post_json, time_get, time_post
from benchmarks.wrk import run_wrk
from tests.support.server import Server

POOL_MEMORY_LIMIT_BYTES = 2 * 2**30
BACKGROUND_CLIENT_COUNT = 3
ROUND_COUNT = 3


def run_benchmark(database_url, seconds, overload_seconds):
    """Print all three measurements. The run with 1,000 connections lasts `overload_seconds`."""
    with Server(f"--database={database_url}") as server:
        create_beliefs(server, 1000)
        measure_high_concurrency(server, overload_seconds)
        measure_slow_request_interference(server, seconds)
        measure_oversized_requests(server)


def measure_high_concurrency(server, seconds):
    """Print the throughput, latency, rejections and worker memory with 500 writers and 500 readers."""
    workers = server.list_workers()
    memory_samples_mb = []
    with ThreadPoolExecutor(2) as pool:
        futures = [
            pool.submit(run_wrk, server.url, mode, seconds, connection_count=500, allow_errors=True)
            for mode in ("spread", "read")
        ]
        while not all(future.done() for future in futures):
            time.sleep(seconds / 10)
            memory_samples_mb.append(max(worker.memory_info().rss for worker in workers) // 10**6)
    write_result, read_result = (future.result() for future in futures)
    with urlopen(f"{server.url}/metrics") as response:
        metric_lines = response.read().decode().splitlines()
    rejection_lines = [line for line in metric_lines if line.startswith("beliefdb_refusals")]
    print(
        f"\n1,000 connections for {seconds} s: {write_result.requests_per_second:,.0f} writes/s "
        f"and {read_result.requests_per_second:,.0f} reads/s"
    )
    print(
        f"p99 {write_result.p99_ms:.0f} and {read_result.p99_ms:.0f} ms; "
        f"rejections: {rejection_lines or 'none'}; worker memory in MB: {memory_samples_mb}"
    )


def measure_slow_request_interference(server, seconds):
    """Print the fraction of small-write throughput that remains while other clients send slow requests."""
    rng = random.Random(1)
    post_json(server, "/v1/beliefs", {"name": "large", "family": "normal", "prior": "flat"})
    large_body = json.dumps({"values": [rng.gauss(0, 1) for _ in range(490_000)]}).encode()
    slow_requests = {
        "10 MB batches": lambda _: time_post(server, "/v1/beliefs/large/observations", large_body),
        "plots": lambda connection: time_get(connection, "/v1/beliefs/b1/plot.svg"),
    }
    for label, time_request in slow_requests.items():
        with run_background_clients(server, time_request):
            time.sleep(5)  # The pool processes start during this warm-up.
        uncontended_rates = []
        contended_rates = []
        slow_request_count = 0
        for _ in range(ROUND_COUNT):
            uncontended_rates.append(run_wrk(server.url, "spread", seconds).requests_per_second)
            with run_background_clients(server, time_request) as durations:
                contended_rates.append(run_wrk(server.url, "spread", seconds).requests_per_second)
                slow_request_count += len(durations)
        slow_request_rate = slow_request_count / ROUND_COUNT / seconds
        uncontended_rate = median(uncontended_rates)
        print(
            f"with {label} from {BACKGROUND_CLIENT_COUNT} clients ({slow_request_rate:.1f}/s), small writes "
            f"reach {median(contended_rates) / uncontended_rate:.0%} of {uncontended_rate:,.0f}/s"
        )


@contextmanager
def run_background_clients(server, time_request):
    """Call `time_request(connection)` in a loop on several threads, and yield the growing list of results."""
    durations = []
    stop_event = Event()

    def send_until_stopped():
        """Repeat the request with this thread's connection."""
        with server.open_connection() as connection:
            while not stop_event.is_set():
                durations.append(time_request(connection))

    with ThreadPoolExecutor(BACKGROUND_CLIENT_COUNT) as pool:
        futures = [pool.submit(send_until_stopped) for _ in range(BACKGROUND_CLIENT_COUNT)]
        try:
            yield durations
        finally:
            stop_event.set()
    for future in futures:
        future.result()


def measure_oversized_requests(server):
    """Print the status and latency of requests that exceed a limit, with pool process memory capped."""
    limit_pool_memory(server)
    print(f"\n{'exceeded limit (pool memory: 2 GiB)':40}{'status':>8}{'seconds':>10}")
    for label, (path, body) in build_oversized_requests().items():
        method = "GET" if body is None else "POST"
        encoded_body = json.dumps(body) if isinstance(body, dict) else body
        start_time = time.perf_counter()
        status, _ = server.request_json(method, path, encoded_body)
        print(f"{label:40}{status:8}{time.perf_counter() - start_time:10.2f}")


def limit_pool_memory(server):
    """Set RLIMIT_AS of the running pool processes to POOL_MEMORY_LIMIT_BYTES, on Linux only."""
    if not psutil.LINUX:
        return
    for process in psutil.Process(server.process.pid).children(recursive=True):
        if "beliefdb.server.pool_process" in process.cmdline():
            process.rlimit(resource.RLIMIT_AS, (POOL_MEMORY_LIMIT_BYTES, POOL_MEMORY_LIMIT_BYTES))


def build_oversized_requests():
    """Return a path and a body for each limit, keyed by what exceeds it."""
    observations_path = "/v1/beliefs/b1/observations"
    names = [str(index) for index in range(limits.MAX_CATEGORIES + 1)]
    nested_list = b"[" * 100 + b"]" * 100 + b","
    categories_body = {
        "name": "c",
        "family": "dirichlet_multinomial",
        "prior": {"alpha": dict.fromkeys(names, 1)},
    }
    features_body = {
        "name": "f",
        "family": "linear_regression",
        "prior": "flat",
        "known": {"features": names},
    }
    return {
        "bytes": (observations_path, b" " * (limits.MAX_BODY_BYTES + 1)),
        "values": (observations_path, b'{"values": [' + b"1," * 60_000_000 + b"1]}"),
        "brackets": (observations_path, b'{"values": [' + nested_list * 600_000 + b"1]}"),
        "nesting": (observations_path, b"[" * 5_000_000),
        "batches": ("/v1/observations", {"batches": [{"belief": "b1", "values": [1]}] * 500_000}),
        "categories": ("/v1/beliefs", categories_body),
        "features": ("/v1/beliefs", features_body),
        "beliefs in a question": ("/v1/comparisons", {"beliefs": names}),
        "samples": ("/v1/beliefs/b1/samples?n=1000000000", None),
    }
