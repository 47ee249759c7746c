"""Run one fault test: inject faults in sequence while clients write, then check the history."""

import random
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from faults.checker import find_violations
from faults.clients import BELIEF_DEFINITION, BELIEF_NAMES, WorkloadClient
from faults.cluster import FaultCluster
from faults.journal import Journal, Outcome, Violation
from tests.support.server import wait_until

CLIENT_COUNT = 12
MIN_WRITES_BETWEEN_FAULTS = 100
RECOVERY_TIMEOUT_SECONDS = 120


class FaultTestResult(NamedTuple):
    """Summarize one run. `fault_counts` is keyed by the name of the `FaultCluster` method."""

    outcome_counts: Counter[Outcome]
    read_count: int
    fault_counts: Counter[str]
    violations: list[Violation]
    elapsed_seconds: float


def run_fault_test(database_url=None, postgres_cluster=None, *, min_writes, min_faults=None, seed, **options):
    """Run until `min_writes` writes are acknowledged and `min_faults` faults are injected.

    `database_url` defaults to a temporary SQLite file, and `min_faults` to the number of fault types. See
    `FaultCluster` for `postgres_cluster` and the keyword arguments in `options`.
    """
    start_time = time.monotonic()
    rng = random.Random(seed)
    journal = Journal()
    stop_event = threading.Event()
    # The system's temporary directory may be a tmpfs, so use the working directory.
    with (
        tempfile.TemporaryDirectory(prefix=".faults-", dir=Path.cwd()) as directory,
        FaultCluster(database_url, postgres_cluster, Path(directory), journal, rng, **options) as cluster,
        ThreadPoolExecutor(CLIENT_COUNT) as pool,
    ):
        for name in BELIEF_NAMES:
            body = {"name": name, **BELIEF_DEFINITION}
            cluster.servers[0].request_json("POST", "/v1/beliefs", body)
        clients = [
            WorkloadClient(cluster, journal, random.Random(f"{seed} {index}"))
            for index in range(CLIENT_COUNT)
        ]
        client_futures = [pool.submit(client.run_workload, stop_event) for client in clients]
        try:
            fault_counts = _inject_faults(cluster, journal, rng, min_writes, min_faults)
        finally:
            stop_event.set()
        for future in client_futures:
            future.result()
        cluster.restart_exited_servers()
        violations = find_violations(cluster.servers[0].url, journal)
    return FaultTestResult(
        outcome_counts=Counter(write.outcome for write in journal.writes),
        read_count=len(journal.reads),
        fault_counts=fault_counts,
        violations=violations,
        elapsed_seconds=time.monotonic() - start_time,
    )


def _inject_faults(cluster, journal, rng, min_writes, min_faults):
    """Inject faults in shuffled rounds of every type until both minimums are met, and return their counts."""
    faults = cluster.list_faults()
    if min_faults is None:
        min_faults = len(faults)
    writes_between_faults = max(MIN_WRITES_BETWEEN_FAULTS, min_writes // (min_faults + 1))
    fault_counts = Counter()
    while True:
        for inject_fault in rng.sample(faults, len(faults)):
            # The service must recover without intervention and accept writes before the next fault.
            _wait_for_writes(journal, writes_between_faults)
            if fault_counts.total() >= min_faults and journal.acknowledged_count >= min_writes:
                return fault_counts
            inject_fault()
            cluster.restart_exited_servers()
            fault_counts[inject_fault.__name__] += 1


def _wait_for_writes(journal, write_count):
    """Wait until `journal` has `write_count` more acknowledged writes."""
    target_count = journal.acknowledged_count + write_count
    wait_until(lambda: journal.acknowledged_count >= target_count, timeout=RECOVERY_TIMEOUT_SECONDS)
