"""Benchmark beliefdb and the baseline in one run. docs/performance.md describes the method."""

import argparse
import itertools
import os
import platform
import shutil
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from benchmarks import (
    alternatives,
    bandits,
    calibration,
    checks,
    clients,
    decisions,
    history,
    labels,
    large_requests,
    limits,
    load,
    long_history,
    overload,
    pages,
    questions,
    ranking_calibration,
    regression,
    release_comparison,
    scaling,
)
from tests.support import postgres

# `make bench` installs release 1 here.
RELEASE_1_BIN = Path(sys.prefix) / "release-1" / "bin"
SUITES = [
    "requests",
    "variety",
    "history",
    "questions",
    "labels",
    "checks",
    "pages",
    "clients",
    "strain",
    "limits",
    "release",
    "peers",
    "calibration",
]


def parse_arguments():
    """Return the command-line options."""
    parser = argparse.ArgumentParser(prog="make bench", description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="runs per workload; the median is reported")
    parser.add_argument("--seconds", type=int, default=4, help="duration of each run")
    parser.add_argument(
        "--crowd-seconds",
        dest="overload_seconds",
        type=int,
        default=30,
        help="duration of the run with 1,000 connections",
    )
    parser.add_argument("--only", choices=SUITES, nargs="+", default=SUITES, help="run only these suites")
    return parser.parse_args()


def run_database_suites(create_database, directory, options):
    """Run the selected suites on one backend, for which `create_database` returns an empty database's URL."""
    if "requests" in options.only:
        baseline_write_rate = load.run_benchmark(create_database, options.rounds, options.seconds)
        large_requests.run_benchmark(create_database, baseline_write_rate)
    if "variety" in options.only:
        scaling.run_benchmark(create_database, options.rounds, options.seconds)
    if "history" in options.only:
        history.run_benchmark(create_database, directory)
        long_history.run_benchmark(create_database())
    if "questions" in options.only:
        questions.run_benchmark(create_database())
    if "labels" in options.only:
        labels.run_benchmark(create_database())
    if "checks" in options.only:
        checks.run_benchmark(create_database())
    if "pages" in options.only:
        pages.run_benchmark(create_database())
    if "clients" in options.only:
        clients.run_benchmark(create_database(), directory)
    if "strain" in options.only:
        overload.run_benchmark(create_database(), options.seconds, options.overload_seconds)
    if "release" in options.only:
        release_comparison.run_benchmark(create_database, directory, RELEASE_1_BIN / "python", options.rounds)
    if "limits" in options.only:
        limits.run_benchmark(create_database())


def main():
    """Run the selected suites on SQLite, and on Postgres if it is available."""
    options = parse_arguments()
    if not shutil.which("wrk"):
        sys.exit("The benchmark needs wrk: apt-get install wrk, or brew install wrk")
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    # The system's temporary directory may be a tmpfs, where a commit's fsync costs nothing.
    with (
        tempfile.TemporaryDirectory(prefix=".bench-", dir=Path.cwd()) as directory_name,
        postgres.provide_server() as postgres_url,
        ExitStack() as schemas,
    ):
        directory = Path(directory_name)
        file_counter = itertools.count()

        def create_sqlite_database():
            """Return the URL of an unused SQLite file."""
            return f"sqlite:///{directory}/{next(file_counter)}.db"

        def create_postgres_database():
            """Return the URL of an empty schema, which is dropped at the end of the run."""
            return schemas.enter_context(postgres.create_temporary_schema(postgres_url))

        database_factories = {"SQLite": create_sqlite_database}
        if postgres_url:
            database_factories["Postgres"] = create_postgres_database
        else:
            print(f"Skipping Postgres: {postgres.SKIP_REASON}")
        for backend, create_database in database_factories.items():
            print(f"\n{backend}")
            run_database_suites(create_database, directory, options)
        if "release" in options.only:
            regression.run_benchmark(RELEASE_1_BIN / "beliefdb")
        if "peers" in options.only:
            bandits.run_benchmark()
            alternatives.run_benchmark(directory, postgres_url, options.seconds)
    if "calibration" in options.only:
        calibration.run_benchmark()
        ranking_calibration.run_benchmark()
        decisions.run_benchmark()


if __name__ == "__main__":
    main()
