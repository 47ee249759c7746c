"""Compare windows, trends, checks and decayed choices on a long history with those on a short one.

Every timed request follows a write, so no cached response can answer it.
"""

import argparse
import random
import tempfile
from datetime import UTC, datetime, timedelta
from itertools import batched
from pathlib import Path

from benchmarks.datasets import BULK_SIZE, post_batches
from benchmarks.measurement import compute_column_medians, post_json, time_call, time_get
from tests.support.server import Server, request_json

SHORT_BATCH_COUNT = 2_000
LONG_BATCH_COUNT = 2_000_000
ARM_COUNT = 5
# Every history covers this time before the start of the run, whatever its number of batches.
HISTORY_SPAN = timedelta(days=300)
ROUND_COUNT = 30


def run_benchmark(database_url, long_batch_count=LONG_BATCH_COUNT):
    """Create the histories, and print the median milliseconds of each request."""
    rng = random.Random(1)
    with Server(f"--database={database_url}", "--workers=1") as server:
        for name, batch_count in (("short", SHORT_BATCH_COUNT), ("long", long_batch_count)):
            create_events(server, [name], batch_count, rng)
        arm_event_counts = long_batch_count // 20, long_batch_count
        for event_count in arm_event_counts:
            create_events(server, list_arms(event_count), event_count, rng)
        with server.open_connection() as connection:
            print(f"\n{'ms, by batch count':30}{SHORT_BATCH_COUNT:10,}{long_batch_count:10,}{'ratio':>8}")
            measure_views(server, connection, rng)
            print(
                f"\n{f'ms for a choice among {ARM_COUNT} arms':30}{'plain':>10}{'half_life':>10}{'ratio':>8}"
            )
            for event_count in arm_event_counts:
                measure_choices(server, connection, event_count, rng)


def list_arms(event_count):
    """Return the names of the arms that share `event_count` events."""
    return [f"arm{event_count}:{index}" for index in range(ARM_COUNT)]


def create_events(server, names, event_count, rng):
    """Spread `event_count` single trials over the beliefs `names`. One in a hundred arrives a day late."""
    start = datetime.now(UTC) - HISTORY_SPAN
    for indices in batched(range(event_count), BULK_SIZE, strict=False):
        batches = []
        for index in indices:
            time = start + HISTORY_SPAN * (index / event_count) - timedelta(days=rng.random() < 0.01)
            batch = {"successes": int(rng.random() < 0.1), "trials": 1, "observed_at": time.isoformat()}
            batches.append({"belief": names[index % len(names)], **batch})
        post_batches(server, batches)


def add_event(server, name):
    """Write one trial to belief `name`."""
    post_json(server, f"/v1/beliefs/{name}/observations", {"successes": 0, "trials": 1})


def print_ratio(label, seconds_by_round):
    """Print the medians of the two columns of `seconds_by_round` in milliseconds, and their ratio."""
    first_ms, second_ms = (1000 * seconds for seconds in compute_column_medians(seconds_by_round))
    print(f"{label:30}{first_ms:10.2f}{second_ms:10.2f}{second_ms / first_ms:8.1f}", flush=True)


def measure_views(server, connection, rng):
    """Print the latency of each view, alternating between the short and the long history."""

    def draw_time(min_share, max_share):
        age = HISTORY_SPAN * rng.uniform(min_share, max_share)
        return f"{datetime.now(UTC) - age:%Y-%m-%dT%H:%M:%S.%fZ}"

    path_builders = {
        "window": lambda name: f"/v1/beliefs/{name}?since={draw_time(0.5, 1)}&until={draw_time(0, 0.5)}",
        "last": lambda name: f"/v1/beliefs/{name}?last=90d",
        "trend": lambda name: f"/v1/beliefs/{name}/trend",
        "trend of a window": lambda name: f"/v1/beliefs/{name}/trend?since={draw_time(0.5, 1)}",
        "check": lambda name: f"/v1/checks?prefix={name}&above=0.2",
        "check with last": lambda name: f"/v1/checks?prefix={name}&above=0.2&last=200d",
    }
    for label, build_path in path_builders.items():
        seconds_by_round = []
        for _ in range(ROUND_COUNT):
            for name in ("short", "long"):
                add_event(server, name)
            seconds_by_round.append([time_get(connection, build_path(name)) for name in ("short", "long")])
        print_ratio(label, seconds_by_round)


def measure_choices(server, connection, event_count, rng):
    """Print the latency of a plain choice and of one with a half-life, each after a write to an arm."""
    arms = list_arms(event_count)

    def choose_arm(query):
        status, response = request_json(connection, "POST", f"/v1/choices{query}", {"beliefs": arms})
        assert status == 200, response

    def time_choice(query):
        add_event(server, rng.choice(arms))
        return time_call(choose_arm, query)

    seconds_by_round = [[time_choice(""), time_choice("?half_life=7d")] for _ in range(5 * ROUND_COUNT)]
    print_ratio(f"{event_count:,} events", seconds_by_round)
    print(f"{'  the first with half_life':40}{1000 * seconds_by_round[0][1]:10.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument(
        "--batches", type=int, default=LONG_BATCH_COUNT, help="the length of the long history"
    )
    with tempfile.TemporaryDirectory(prefix=".bench-", dir=Path.cwd()) as directory:
        run_benchmark(f"sqlite:///{directory}/history.db", parser.parse_args().batches)
