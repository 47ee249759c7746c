"""Time large requests, each type on a new server, relative to a reference measured in the same run."""

import json
import random
from statistics import median

import msgspec

from benchmarks.datasets import BULK_SIZE, FLAT_BETA_BINOMIAL
from benchmarks.measurement import get_peak_memory_mb, time_call, time_post
from tests.support.server import Server

VALUE_COUNT = 10**6
VOCABULARY_SIZE = 50_000
REPEAT_COUNT = 5
OBSERVATIONS_PATH = "/v1/beliefs/b/observations"


def run_benchmark(create_database, baseline_write_rate):
    """Print the cost of large batches, and the throughput of bulk writes against `baseline_write_rate`."""
    measure_large_batches(create_database)
    measure_bulk_writes(create_database(), baseline_write_rate)


def measure_large_batches(create_database):
    """Print the time to write VALUE_COUNT values, relative to the time to decode their JSON."""
    rng = random.Random(1)
    vocabulary = [f"token{index}" for index in range(VOCABULARY_SIZE)]
    vocabulary_prior = {"alpha": {}, "default_alpha": 1, "size": VOCABULARY_SIZE}
    cases = [
        ("beta_binomial", "flat", rng.choices([0, 1], k=VALUE_COUNT)),
        ("normal", "flat", [rng.gauss(0, 1) for _ in range(VALUE_COUNT)]),
        ("dirichlet_multinomial", vocabulary_prior, rng.choices(vocabulary, k=VALUE_COUNT)),
    ]
    print(f"\n{f'{VALUE_COUNT:,} values':30}{'seconds':>10}{'decoding':>10}{'ratio':>8}{'peak MB':>9}")
    for family, prior, values in cases:
        body = json.dumps({"values": values}).encode()
        decode_seconds = median(time_call(msgspec.json.decode, body) for _ in range(REPEAT_COUNT))
        with Server(f"--database={create_database()}") as server:
            server.request_json("POST", "/v1/beliefs", {"name": "b", "family": family, "prior": prior})
            seconds = median(time_post(server, OBSERVATIONS_PATH, body) for _ in range(REPEAT_COUNT))
            ratio = seconds / decode_seconds
            print(
                f"{family:30}{seconds:10.2f}{decode_seconds:10.3f}{ratio:8.1f}{get_peak_memory_mb(server):>9}"
            )
            if prior is vocabulary_prior:
                measure_sparse_update(server, vocabulary, rng)


def measure_sparse_update(server, vocabulary, rng):
    """Print the time to add 10 tokens to a belief that has every category of `vocabulary`."""
    bodies = [{"values": rng.choices(vocabulary, k=10)} for _ in range(100)]
    seconds = median(time_post(server, OBSERVATIONS_PATH, body) for body in bodies)
    print(f"\n10 tokens added to {len(vocabulary):,} categories: {seconds * 1000:.1f} ms")


def measure_bulk_writes(database_url, baseline_write_rate):
    """Print the batches per second of bulk requests, and its ratio to `baseline_write_rate`."""
    with Server(f"--database={database_url}") as server:
        bodies = map(build_bulk_body, range(REPEAT_COUNT))
        rate = BULK_SIZE / median(time_post(server, "/v1/observations", body) for body in bodies)
    print(f"bulk: {rate:,.0f} batches/s, {rate / baseline_write_rate:.0f} times the baseline")


def build_bulk_body(key_prefix):
    """Return the JSON of BULK_SIZE batches for 1,000 beliefs, with keys that start with `key_prefix`."""
    batches = [
        {"belief": f"b{index % 1000}", "key": f"{key_prefix}-{index}", "successes": index % 21, "trials": 20}
        for index in range(BULK_SIZE)
    ]
    return json.dumps({"create": FLAT_BETA_BINOMIAL, "batches": batches})
