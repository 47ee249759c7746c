"""Compare wide regressions with release 1: python -m benchmarks.regression PATH_OF_ITS_EXECUTABLE."""

import argparse
import json
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.measurement import compute_column_medians, time_call
from tests.support.server import BELIEFDB_COMMAND, Server

ARM_COUNT = 5
ARM_FEATURE_COUNT = 50
WIDE_FEATURE_COUNT = 200
STORED_ROW_COUNT = 100


def time_request(connection, path, body=None):
    """Return the seconds that a successful request takes, without encoding or decoding its JSON."""
    encoded_body = None if body is None else json.dumps(body)

    def send_request():
        connection.request(
            "GET" if body is None else "POST", path, encoded_body, {"Content-Type": "application/json"}
        )
        response = connection.getresponse()
        content = response.read()
        assert response.status < 300, f"status of {path} is {response.status}; expected success: {content}"

    return time_call(send_request)


def define_regression(feature_count):
    """Return the definition of a regression with a proper prior."""
    return {
        "family": "linear_regression",
        "prior": {"mean": [0] * feature_count, "precision": 1, "shape": 2, "scale": 1},
        "known": {"features": [f"x{index}" for index in range(feature_count)]},
    }


def draw_batch(rng, row_count, feature_count):
    """Return a batch of random rows."""
    return {
        "x": rng.normal(size=(row_count, feature_count)).tolist(),
        "y": rng.normal(size=row_count).tolist(),
    }


def create_beliefs(connection, definition, batches):
    """Store `batches`, which are pairs of a name and a batch, without computing a posterior."""
    body = {"create": definition, "batches": [batch | {"belief": name} for name, batch in batches]}
    time_request(connection, "/v1/observations", body)


def start_server(command, database_path):
    """Start a server with one worker, so that every request meets the same caches."""
    return Server("--workers=1", f"--database={database_path}", command=command, quiet=True)


def measure_wide_regression(command, database_path, round_count):
    """Return the median milliseconds of each operation on a regression of WIDE_FEATURE_COUNT features."""
    rng = np.random.default_rng(1)
    names = [f"wide:{index}" for index in range(round_count)]
    with start_server(command, database_path) as server, server.open_connection() as connection:
        batches = [(name, draw_batch(rng, 400, WIDE_FEATURE_COUNT)) for name in names]
        create_beliefs(connection, define_regression(WIDE_FEATURE_COUNT), batches)
        create_beliefs(connection, define_regression(20), [("warm-up", draw_batch(rng, 40, 20))])
    # The second server has none of these beliefs in a cache.
    with start_server(command, database_path) as server, server.open_connection() as connection:
        time_request(connection, "/v1/beliefs/warm-up")

        def time_each_belief(suffix, row_count=0):
            bodies = [draw_batch(rng, row_count, WIDE_FEATURE_COUNT) if row_count else None for _ in names]
            pairs = zip(names, bodies, strict=True)
            return 1e3 * median(
                time_request(connection, f"/v1/beliefs/{name}{suffix}", body) for name, body in pairs
            )

        return {
            "first read of 200 features, ms": time_each_belief(""),
            "write of 1 row of 200 features, ms": time_each_belief("/observations", 1),
            "write of 400 rows of 200 features, ms": time_each_belief("/observations", 400),
        }


def measure_choices(command, database_path, is_release_1):
    """Return the median milliseconds of a plain and a linear choice. Release 1 uses `samples`."""
    rng = np.random.default_rng(1)
    with start_server(command, database_path) as server, server.open_connection() as connection:
        batches = [(f"plain:{index}", {"successes": 30, "trials": 100}) for index in range(ARM_COUNT)]
        create_beliefs(connection, {"family": "beta_binomial", "prior": "flat"}, batches)
        batches = [(f"linear:{index}", draw_batch(rng, 100, ARM_FEATURE_COUNT)) for index in range(ARM_COUNT)]
        create_beliefs(connection, define_regression(ARM_FEATURE_COUNT), batches)

        def time_linear_choice():
            if is_release_1:
                return sum(time_request(connection, f"/v1/beliefs/{name}/samples?n=1") for name, _ in batches)
            x = rng.normal(size=ARM_FEATURE_COUNT).tolist()
            return time_request(connection, "/v1/choices", {"prefix": "linear:", "x": x})

        rounds = [
            (time_request(connection, "/v1/choices", {"prefix": "plain:"}), time_linear_choice())
            for _ in range(3 if is_release_1 else 300)
        ]
    plain_seconds, linear_seconds = compute_column_medians(rounds)
    return {
        "linear choice among 5 arms of 50 features, ms": 1e3 * linear_seconds,
        "the same, in plain choices": linear_seconds / plain_seconds,
    }


def measure_storage(command, database_path):
    """Return the kilobytes by which the SQLite database grows for each batch of one row."""
    rng = np.random.default_rng(1)

    def get_database_bytes():
        with closing(sqlite3.connect(database_path)) as database:
            return database.execute(
                "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
            ).fetchone()[0]

    with start_server(command, database_path) as server, server.open_connection() as connection:
        initial_bytes = get_database_bytes()
        batches = [("arm", draw_batch(rng, 1, ARM_FEATURE_COUNT)) for _ in range(STORED_ROW_COUNT)]
        create_beliefs(connection, define_regression(ARM_FEATURE_COUNT), batches)
        return {
            "one row of 50 features as stored, KB": (get_database_bytes() - initial_bytes)
            / STORED_ROW_COUNT
            / 1e3
        }


def measure_release(command, directory, is_release_1):
    """Return all measurements of the release that `command` runs, by label."""
    directory.mkdir()
    return (
        measure_choices(command, directory / "choices.db", is_release_1)
        | measure_wide_regression(command, directory / "wide.db", 1 if is_release_1 else 7)
        | measure_storage(command, directory / "storage.db")
    )


def run_benchmark(release_1_executable):
    """Print each measurement for release 1 and for this release, with their ratio."""
    with tempfile.TemporaryDirectory(prefix=".bench-", dir=Path.cwd()) as directory:
        baseline = measure_release([release_1_executable], Path(directory) / "baseline", is_release_1=True)
        current = measure_release(BELIEFDB_COMMAND, Path(directory) / "current", is_release_1=False)
    print(f"{'':50}{'release 1':>10}{'now':>10}{'ratio':>10}")
    for label, value in current.items():
        print(f"{label:50}{baseline[label]:10.1f}{value:10.1f}{baseline[label] / value:10.1f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("executable", help="the path of release 1's `beliefdb` executable")
    run_benchmark(parser.parse_args().executable)
