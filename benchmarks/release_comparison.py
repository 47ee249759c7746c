"""Compare bulk writes, imports, verification, restores, listings and small requests with release 1.

Each round measures both releases in turn, on databases of their own.
"""

import argparse
import itertools
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from random import Random
from typing import NamedTuple

from benchmarks.datasets import BULK_SIZE, create_beliefs, format_observed_at
from benchmarks.measurement import compute_column_medians, time_call, time_post
from benchmarks.wrk import run_wrk
from tests.support.server import Server, build_environment

ROW_COUNT = 5 * BULK_SIZE
LISTED_BELIEF_COUNT = 50_000
# The programs run in the interpreter of each release, so that each uses its own client.
WRITER_PROGRAM = """
import sys
from beliefdb import Client
with Client().writer(create={"family": "beta_binomial", "prior": "flat"}) as writer:
    for index, time in enumerate(sys.stdin.read().split()):
        writer.observe(f"{sys.argv[1]}:{index % 10}", values=[index % 2], observed_at=time)
"""
LISTING_PROGRAM = """
import sys
from beliefdb import Client
assert sum(1 for _ in Client().beliefs("b", since="2020-01", page_size=1000)) == int(sys.argv[1])
"""


class Release(NamedTuple):
    """A running server, with the interpreter of its release and the option that names its database."""

    python: str
    server: Server
    database_option: str

    def time_python(self, *arguments, stdin=""):
        """Return the seconds that the release's interpreter takes to run with `arguments`."""
        command = [self.python, "-P", *map(str, arguments)]
        environment = build_environment(BELIEFDB_URL=self.server.url)
        options = {"env": environment, "input": stdin, "text": True, "capture_output": True, "check": True}
        return time_call(lambda: subprocess.run(command, **options))

    def time_command(self, *arguments):
        """Return the seconds that the release's `beliefdb` command takes."""
        return self.time_python("-m", "beliefdb", *arguments)


def run_benchmark(create_database, directory, release_1_python, rounds=3):
    """Print the median rate of each operation in this release and in release 1, and their ratio."""
    rng = Random(1)
    names = (f"run{index}" for index in itertools.count())
    times = [format_observed_at(index) for index in range(ROW_COUNT)]
    csv_path = directory / "times.csv"
    csv_path.write_text("at,values\n" + "".join(f"{time},{rng.randrange(2)}\n" for time in times))
    import_options = "--family=beta_binomial", "--prior=flat", "--date=at"

    def time_bulk_writes(release):
        name = next(names)
        batches = [
            {"belief": name, "key": time, "observed_at": time, "successes": rng.randrange(20), "trials": 20}
            for time in times
        ]
        template = {"family": "beta_binomial", "prior": "flat"}
        return sum(
            time_post(release.server, "/v1/observations", {"create": template, "batches": part})
            for part in itertools.batched(batches, BULK_SIZE, strict=True)
        )

    def time_restore(release):
        export_path = directory / f"export-{release.server.port}.jsonl"
        if not export_path.exists():
            release.time_command("export", "--all", release.database_option, f"--output={export_path}")
        return release.time_command("restore", export_path, f"--database={create_database()}")

    with ExitStack() as stack:
        releases = []
        for python in (sys.executable, str(release_1_python)):
            database_option = f"--database={create_database()}"
            server = stack.enter_context(Server(database_option, command=(python, "-P", "-m", "beliefdb")))
            releases.append(Release(python, server, database_option))

        def compare_rates(label, measure_rate):
            rates = [[measure_rate(release) for release in releases] for _ in range(rounds)]
            rate, release_1_rate = compute_column_medians(rates)
            print(f"{label:44}{rate:12,.0f}{release_1_rate:12,.0f}{rate / release_1_rate:8.2f}", flush=True)

        print(f"\n{'per second':44}{'beliefdb':>12}{'release 1':>12}{'ratio':>8}")
        compare_rates("batches in bulk writes", lambda release: ROW_COUNT / time_bulk_writes(release))
        entry_count = rounds * (ROW_COUNT + 1)
        compare_rates(
            "entries in verify --all",
            lambda release: entry_count / release.time_command("verify", "--all", release.database_option),
        )
        compare_rates("entries in restore", lambda release: entry_count / time_restore(release))
        compare_rates(
            "imported rows with a time on each",
            lambda release: (
                ROW_COUNT
                / release.time_command("import", csv_path, f"--belief={next(names)}", *import_options)
            ),
        )
        compare_rates(
            "buffered events with a time on each",
            lambda release: (
                ROW_COUNT / release.time_python("-c", WRITER_PROGRAM, next(names), stdin=" ".join(times))
            ),
        )
        for release in releases:
            create_beliefs(release.server, LISTED_BELIEF_COUNT)
        compare_rates(
            "beliefs in a listing with since",
            lambda release: (
                LISTED_BELIEF_COUNT / release.time_python("-c", LISTING_PROGRAM, LISTED_BELIEF_COUNT)
            ),
        )
        for label, mode in (("one belief", "hot"), ("1,000 beliefs", "spread")):
            compare_rates(
                f"keyed writes, {label}",
                lambda release, mode=mode: run_wrk(release.server.url, mode, 3).requests_per_second,
            )
        compare_rates("reads", lambda release: run_wrk(release.server.url, "read", 3).requests_per_second)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("python", help="the interpreter of an environment that has release 1")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix=".bench-", dir=Path.cwd()) as directory_name:
        database_urls = (f"sqlite:///{directory_name}/{index}.db" for index in itertools.count())
        run_benchmark(database_urls.__next__, Path(directory_name), options.python, options.rounds)
