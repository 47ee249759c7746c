"""Measure the latency of statistical questions from one client, relative to a plain read."""

import json
import random
import time
from statistics import median

import msgspec
from scipy.special import expit

from benchmarks.datasets import create_history, post_batches
from benchmarks.measurement import (
    compute_column_medians,
    get_peak_memory_mb,
    post_json,
    time_call,
    time_get,
    time_post,
)
from tests.support.server import Server, request_json

BELIEFS_PER_GROUP = 1000
TRIAL_RANGES = {"unit": (50, 3000), "large": (100_000, 1_000_000)}  # By the name prefix of the group.
SINGLE_BELIEF_QUESTIONS = {
    "probability": "/probability?above=0.3",
    "quantiles": "/quantiles?q=0.05,0.5,0.95",
    "predictive": "/predictive?trials=20&at_least=6",
    "1,000 samples": "/samples?n=1000",
    "density": "/density?parameter=p",
    "include=hdi": "?include=hdi",
    "include=frequentist,map": "?include=frequentist,map",
}
# Each question has a label, a path, a belief count and a repeat count.
MULTI_BELIEF_QUESTIONS = [
    ("compare 2", "/v1/comparisons", 2, 100),
    ("compare 100", "/v1/comparisons", 100, 10),
    ("choose among 20", "/v1/choices", 20, 100),
    ("rank 1,000", "/v1/rankings", 1000, 3),
]
PERIOD_COUNT = 400
DYNAMIC_QUESTIONS = {"trend": "/trend", "predictive": "/predictive?trials=200"}
CHANGE_POINT_BATCH_COUNT = 10_000
REGRESSION_ROW_COUNT = 100_000
REGRESSION_FEATURE_COUNT = 50


def run_benchmark(database_url):
    """Print the latency of each type of question, and of a large regression batch."""
    rng = random.Random(1)
    with Server(f"--database={database_url}") as server, server.open_connection() as connection:
        create_belief_groups(server, rng)
        measure_single_belief_questions(connection, rng)
        measure_multi_belief_questions(connection, rng)
        measure_dynamic_questions(server, connection, rng)
        measure_change_points(server, connection, rng)
        measure_regression(server, rng)


def create_belief_groups(server, rng):
    """Create BELIEFS_PER_GROUP beliefs for each of TRIAL_RANGES, with rates drawn from Beta(30, 70)."""
    for prefix, (min_trials, max_trials) in TRIAL_RANGES.items():
        trial_counts = [rng.randint(min_trials, max_trials) for _ in range(BELIEFS_PER_GROUP)]
        batches = []
        for index, trials in enumerate(trial_counts):
            successes = round(trials * rng.betavariate(30, 70))
            batches.append({"belief": f"{prefix}:{index}", "successes": successes, "trials": trials})
        post_batches(server, batches)


def measure_single_belief_questions(connection, rng):
    """Print each question's latency, and its ratio to that of a plain read.

    A random `level` makes every question a cache miss, whereas the plain read may hit the cache.
    """
    print(f"\n{'one parameter':30}{'ms':>10}{'reads':>8}")
    for label, suffix in SINGLE_BELIEF_QUESTIONS.items():
        seconds_by_round = []
        for _ in range(300):
            read_path = f"/v1/beliefs/unit:{rng.randrange(20)}"
            question_path = f"{read_path}{suffix}&level={rng.uniform(0.8, 0.99)}"
            seconds_by_round.append([time_get(connection, path) for path in (read_path, question_path)])
        read_seconds, question_seconds = compute_column_medians(seconds_by_round)
        print(f"{label:30}{question_seconds * 1000:10.2f}{question_seconds / read_seconds:8.1f}")


def measure_multi_belief_questions(connection, rng):
    """Print the latency of comparisons, choices and rankings for each of TRIAL_RANGES."""
    print(f"\n{'several beliefs, ms':30}{'trials to 3,000':>16}{'to 1,000,000':>16}")
    for label, path, belief_count, repeat_count in MULTI_BELIEF_QUESTIONS:
        row = f"{label:30}"
        for prefix in TRIAL_RANGES:
            durations = []
            for _ in range(repeat_count):
                indexes = rng.sample(range(BELIEFS_PER_GROUP), belief_count)
                durations.append(time_question(connection, path, [f"{prefix}:{index}" for index in indexes]))
            row += f"{median(durations) * 1000:16.1f}"
        print(row)


def time_question(connection, path, belief_names):
    """Return the seconds that a successful POST of `belief_names` to `path` takes."""
    start_time = time.perf_counter()
    status, response = request_json(connection, "POST", path, {"beliefs": belief_names})
    assert status == 200, f"status of POST {path} is {status}; expected 200: {response}"
    return time.perf_counter() - start_time


def measure_dynamic_questions(server, connection, rng):
    """Print the latency of questions about new beliefs with PERIOD_COUNT drifting months, and of a repeat."""
    print(f"\n{f'{PERIOD_COUNT} periods':30}{'first, ms':>12}{'repeat, reads':>16}")
    for label, suffix in DYNAMIC_QUESTIONS.items():
        seconds_by_round = []
        for index in range(15):
            post_batches(server, simulate_drifting_months(f"{label}:{index}", rng))
            path = f"/v1/beliefs/{label}:{index}"
            first_seconds = time_get(connection, path + suffix)
            repeats = [[time_get(connection, path + ending) for ending in (suffix, "")] for _ in range(20)]
            seconds_by_round.append([first_seconds, *compute_column_medians(repeats)])
        first_seconds, repeat_seconds, read_seconds = compute_column_medians(seconds_by_round)
        print(f"{label:30}{first_seconds * 1000:12.1f}{repeat_seconds / read_seconds:16.1f}")


def simulate_drifting_months(belief_name, rng):
    """Return PERIOD_COUNT monthly batches of 200 trials, whose log odds follow a random walk."""
    log_odds = -2.0
    batches = []
    for index in range(PERIOD_COUNT):
        log_odds += rng.gauss(0, 0.05)
        successes = rng.binomialvariate(200, expit(log_odds + rng.gauss(0, 0.2)))
        month = f"{1990 + index // 12}-{index % 12 + 1:02}"
        batches.append({"belief": belief_name, "successes": successes, "trials": 200, "observed_at": month})
    return batches


def measure_change_points(server, connection, rng):
    """Print the latency of a change point search over CHANGE_POINT_BATCH_COUNT batches."""
    print()
    for family in ("beta_binomial", "normal"):
        path = f"/v1/beliefs/{family}"
        create_history(server, family, family, CHANGE_POINT_BATCH_COUNT, rng)
        # Each view includes every batch, and differs from the others so that no request is a cache hit.
        paths = [f"{path}/changepoint?since={year}-01" for year in range(1001, 1006)]
        seconds = median(time_get(connection, view_path) for view_path in paths)
        print(f"change point over {CHANGE_POINT_BATCH_COUNT:,} batches, {family}: {seconds:.2f} s")


def measure_regression(server, rng):
    """Print the time to write a large regression batch, with values rounded to 4 and to 17 decimals."""
    known = {"features": [f"x{index}" for index in range(REGRESSION_FEATURE_COUNT)]}
    definition = {"name": "wide", "family": "linear_regression", "prior": "flat", "known": known}
    post_json(server, "/v1/beliefs", definition)
    for decimals in (4, 17):
        body = build_regression_body(rng, decimals)
        decode_seconds = time_call(msgspec.json.decode, body)
        seconds = median(time_post(server, "/v1/beliefs/wide/observations", body) for _ in range(3))
        print(
            f"{REGRESSION_ROW_COUNT:,} rows of {REGRESSION_FEATURE_COUNT} features, {decimals} decimals, "
            f"{len(body) // 10**6} MB: {seconds:.2f} s (decoding only: {decode_seconds:.2f} s), "
            f"peak {get_peak_memory_mb(server)} MB"
        )


def build_regression_body(rng, decimals):
    """Return the JSON of a batch in which each y is the sum of its row of x plus standard normal noise."""
    x = [
        [round(rng.gauss(0, 1), decimals) for _ in range(REGRESSION_FEATURE_COUNT)]
        for _ in range(REGRESSION_ROW_COUNT)
    ]
    y = [round(sum(row) + rng.gauss(0, 1), decimals) for row in x]
    return json.dumps({"x": x, "y": y}).encode()
