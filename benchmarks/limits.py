"""Drive every route at its published limits on one worker, while another client writes and reads.

Each family has its widest belief. The run fails if a response is a 5xx, if a process exceeds its documented
memory, or if a small write or a read takes a second. To run only some parts, name them:

    python -m benchmarks.limits hypotheses selections
"""

import argparse
import http.client
import json
import random
import re
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from threading import Event, Thread
from urllib.parse import urlencode

from beliefdb import limits
from beliefdb.api.routes import ROUTES
from beliefdb.stats.families import FAMILIES
from benchmarks.measurement import post_json, time_get, time_post
from tests.support import postgres
from tests.support.server import Server

MAX_PROBE_SECONDS = 1
MAX_WORKER_MB = 200
MAX_POOL_PROCESS_MB = 200 + limits.MAX_REQUEST_MEMORY_BYTES // 10**6
PARTS = [*FAMILIES, "selections", "imports", "bodies"]
ROUTES_BY_OPERATION = {route.operation_id: route for route in ROUTES}
IMPORT_ID = "0" * 16
ALL_ESTIMATES = "hdi,frequentist,map,distribution"


class Driver:
    """Sends requests by operation id, and records their statuses and the probe's worst latencies."""

    def __init__(self, server):
        self.server = server
        self.statuses = Counter()
        self.operations = set()
        self.probe_seconds = []

    def call_operation(self, operation, name="", body=None, version=1, **query):
        """Send one request, print a line about it, and return its status."""
        route = ROUTES_BY_OPERATION[operation]
        path = route.path_template.format(name=name, version=version, format="png", id=IMPORT_ID)
        encoded_body = json.dumps(body, separators=(",", ":")) if isinstance(body, dict) else body
        first_probe_index = len(self.probe_seconds)
        start_time = time.perf_counter()
        with closing(
            http.client.HTTPConnection(self.server.host, self.server.port, timeout=600)
        ) as connection:
            connection.request(
                route.method, f"{path}?{urlencode(query)}", encoded_body, {"Content-Type": "application/json"}
            )
            response = connection.getresponse()
            first_chunk = response.read(2**16)
            while response.read(2**20):
                pass
        seconds = time.perf_counter() - start_time
        probe_seconds = max(self.probe_seconds[first_probe_index:], default=0)
        self.statuses[response.status] += 1
        self.operations.add(operation)
        detail = json.loads(first_chunk)["detail"][:70] if response.status >= 400 else ""
        worker_mb = measure_peak_mb(self.server.list_workers())
        label = f"{operation} {name} {query.get('kind', '')}"
        print(
            f"{label:52}{response.status:7}{seconds:9.2f}{probe_seconds:9.2f}{worker_mb:10}  {detail}",
            flush=True,
        )
        return response.status

    @contextmanager
    def run_probe(self):
        """Write to one small belief and read another in a loop, for the duration of the block."""
        for name in ("probe-write", "probe-read"):
            post_json(self.server, "/v1/beliefs", {"name": name, "family": "beta_binomial", "prior": "flat"})
        stop_event = Event()

        def probe_until_stopped():
            """Record each latency, or infinity for a failure."""
            with self.server.open_connection() as connection:
                while not stop_event.wait(0.05):
                    try:
                        path = "/v1/beliefs/probe-write/observations"
                        self.probe_seconds.append(time_post(self.server, path, {"values": [1]}))
                        self.probe_seconds.append(time_get(connection, "/v1/beliefs/probe-read"))
                    except AssertionError, OSError:
                        self.probe_seconds.append(float("inf"))

        thread = Thread(target=probe_until_stopped)
        thread.start()
        try:
            yield
        finally:
            stop_event.set()
            thread.join()


def run_benchmark(database_url, parts=PARTS):
    """Print a line for each request of `parts`, and then a summary. Return whether every bound held."""
    rng = random.Random(1)
    print(f"\n{'request at its limits':52}{'status':>7}{'seconds':>9}{'probe':>9}{'worker MB':>10}")
    with Server(f"--database={database_url}", "--workers=1") as server:
        driver = Driver(server)
        with driver.run_probe():
            for part in parts:
                if part == "selections":
                    drive_selections(driver, rng)
                elif part == "imports":
                    drive_imports(driver, rng)
                elif part == "bodies":
                    drive_bodies(driver, rng)
                else:
                    drive_family(driver, part, rng)
        (worker,) = server.list_workers()
        worker_mb, pool_mb = measure_peak_mb([worker]), measure_peak_mb(worker.children())
    max_probe_seconds = max(driver.probe_seconds)
    checks = {
        f"statuses {dict(sorted(driver.statuses.items()))}": max(driver.statuses) < 500,
        f"slowest small write or read {max_probe_seconds:.2f} s": max_probe_seconds < MAX_PROBE_SECONDS,
        f"worker {worker_mb} MB": worker_mb < MAX_WORKER_MB,
        f"largest pool process {pool_mb} MB": pool_mb < MAX_POOL_PROCESS_MB,
    }
    if parts == PARTS:
        missed_operations = sorted(ROUTES_BY_OPERATION.keys() - driver.operations)
        checks[f"routes not driven {missed_operations}"] = not missed_operations
    for description, has_passed in checks.items():
        print(f"{'ok' if has_passed else 'FAILED':7}{description}")
    return all(checks.values())


def measure_peak_mb(processes):
    """Return the largest peak resident set size of `processes` on Linux, and elsewhere the current one."""
    sizes = [process.memory_info().rss for process in processes]
    if sys.platform == "linux":
        statuses = [Path(f"/proc/{process.pid}/status").read_text() for process in processes]
        sizes = [1024 * int(re.search(r"VmHWM:\s+(\d+)", status)[1]) for status in statuses]
    return max(sizes, default=0) // 10**6


def define_widest_belief(family, rng):
    """Return the template of the widest belief of `family`, a batch that fills its state, and a small one."""
    columns = [f"x{index}" for index in range(limits.MAX_COLUMNS)]
    rows = [[rng.gauss(0, 1) for _ in columns] for _ in range(2 * len(columns))]
    if family == "linear_regression":
        prior = {"mean": [0] * len(columns), "precision": 1, "shape": 1, "scale": 1}
        full_batch = {"x": rows, "y": [rng.gauss(0, 1) for _ in rows]}
        return {"prior": prior, "known": {"features": columns}}, full_batch, {"x": rows[:1], "y": [1]}
    if family == "multivariate_normal":
        return {"prior": "jeffreys", "known": {"dimensions": columns}}, {"values": rows}, {"values": rows[:1]}
    if family == "dirichlet_multinomial":
        words = [f"w{index}" for index in range(limits.MAX_CATEGORIES)]
        return {"prior": "flat", "known": {"size": len(words)}}, {"values": words}, {"values": words[:1]}
    if family == "hypotheses":
        heads = {f"h{index}": rng.uniform(0.1, 0.9) for index in range(limits.MAX_HYPOTHESES)}
        likelihoods = {"heads": heads, "tails": {name: 1 - p for name, p in heads.items()}}
        template = {"prior": "flat", "known": {"likelihoods": likelihoods}}
        return template, {"values": ["heads", "tails"]}, {"values": ["heads"]}
    example = FAMILIES[family].example
    count = limits.MAX_MIXTURE_COMPONENTS
    components = [
        {"weight": 1 / count}
        | {field: value * rng.uniform(1, 2) for field, value in example["prior"].items()}
        for _ in range(count)
    ]
    return (
        {"prior": {"mixture": components}, "known": example.get("known")},
        example["batch"],
        example["batch"],
    )


def drive_family(driver, family, rng):
    """Call each route about one belief on the widest belief of `family`, which has the family's name."""
    template, full_batch, small_batch = define_widest_belief(family, rng)
    template["family"] = name = family
    prior = template["prior"]
    driver.call_operation("preview_prior", body=template)
    driver.call_operation("create_belief", body={"name": name, **template})
    driver.call_operation("observe_batch", name, full_batch | {"key": "full", "observed_at": "2020-01-01"})
    driver.call_operation("observe_batch", name, small_batch, include="surprise")
    # Halve the request until it is accepted, which leaves it above half of the limit.
    batches = [
        {
            "belief": name,
            "observed_at": f"{2021 + index // 5000}-01-01T00:{index // 60 % 60:02}:{index % 60:02}Z",
            **small_batch,
        }
        for index in range(limits.MAX_BATCHES_PER_REQUEST if len(json.dumps(small_batch)) < 1000 else 24)
    ]
    while driver.call_operation("observe_batches", body={"batches": batches}) == 413:
        batches = batches[: len(batches) // 2]

    targets = {
        "linear_regression": {"x": ",".join(["1"] * limits.MAX_COLUMNS)},
        "multivariate_normal": {"parameter": "x0"},
        "dirichlet_multinomial": {"category": "w0", "trials": 10**15},
        "hypotheses": {"category": "heads", "trials": 499},
        "beta_binomial": {"trials": 10**15},
    }
    target = targets.get(family, {})
    page = {"limit": limits.MAX_PAGE_SIZE}
    driver.call_operation(
        "get_belief", name, include="map,distribution" if family == "hypotheses" else ALL_ESTIMATES
    )
    driver.call_operation("get_belief", name, half_life="1000d")
    driver.call_operation("list_beliefs", prefix=name, **page)
    driver.call_operation("list_entries", name, **page)
    driver.call_operation("list_entries", name, include="surprise,estimates", **page)
    driver.call_operation("get_entry", name, include="surprise")
    driver.call_operation("list_batches", name, **page)
    driver.call_operation("verify_belief", name)
    driver.call_operation("export_belief", name)
    driver.call_operation("export_belief", name, format="csv")
    rules = {"hypotheses": {"parameter": "h0"}, "dirichlet_multinomial": {"parameter": "w0", "above": 0.5}}
    driver.call_operation("list_checks", prefix=name, last="100y", **rules.get(family, {"above": 0.5}))
    driver.call_operation("aggregate_totals", body={"beliefs": [name]}, half_life="1000d")
    driver.call_operation("get_probability", name, above=0.5)
    driver.call_operation(
        "get_quantiles", name, q=",".join(f"{rng.random():.4f}" for _ in range(limits.MAX_QUANTILES))
    )
    driver.call_operation("get_prediction", name, **target)
    sample_count = limits.MAX_SAMPLES
    while driver.call_operation("get_samples", name, n=sample_count, seed=1) == 413:
        sample_count //= 7
    if family == "linear_regression":
        choice = {"beliefs": [name], "x": [1] * limits.MAX_COLUMNS, "n": limits.MAX_SAMPLES}
        driver.call_operation("choose_beliefs", body=choice, include="propensity")
    driver.call_operation("get_density", name)
    prior_count = limits.MAX_WHAT_IF_PRIORS
    while (
        driver.call_operation("evaluate_scenarios", name, {"priors": [prior] * prior_count}) == 413
        and prior_count > 1
    ):
        prior_count = max(1, prior_count // 3)
    driver.call_operation("find_change_points", name, **page)
    driver.call_operation("get_trend", name, period="hour")
    driver.call_operation("get_penalized_estimates", name, penalty="l1", strength=1)
    for kind in ("update", "trajectory", "sequence", "priors", "trend"):
        driver.call_operation("plot_belief", name, kind=kind, width=2000)
    driver.call_operation("plot_belief", name, kind="predictive", width=2000, **target)
    driver.call_operation("retract_batch", name, {"version": 2})
    driver.call_operation("redact_entry", name, {"version": 1})
    driver.call_operation("revise_prior", name, {"prior": prior, "reason": "r" * limits.MAX_TEXT_LENGTH})
    labels = {f"key{index}": "v" * 115 for index in range(limits.MAX_LABELS)}
    driver.call_operation(
        "update_metadata", name, {"labels": labels, "description": "d" * limits.MAX_TEXT_LENGTH}
    )
    driver.call_operation("archive_belief", name)
    driver.call_operation("unarchive_belief", name)


def drive_selections(driver, rng):
    """Call the routes about many beliefs with as many as each accepts, and the routes that have no limits."""
    units = [{"successes": rng.randrange(5, 40), "trials": 200} for _ in range(limits.MAX_UNITS)]
    batches = [{"belief": f"unit:{index:04}", **unit} for index, unit in enumerate(units)]
    driver.call_operation(
        "observe_batches", body={"batches": batches, "create": {"family": "beta_binomial", "prior": "flat"}}
    )
    labels = {f"key{index}": "value" for index in range(limits.MAX_LABELS)}
    while (
        driver.call_operation(
            "update_selection", body={"labels": labels, "alert": {"above": 0.1}}, prefix="unit:"
        )
        == 413
    ):
        labels = dict(list(labels.items())[::2])
    driver.call_operation("redact_entry", "unit:0000", {"version": 2})
    page = {"prefix": "unit:", "limit": limits.MAX_PAGE_SIZE}
    driver.call_operation("list_beliefs", include=ALL_ESTIMATES, half_life="1d", **page)
    driver.call_operation("list_receipts", as_of="2100-01-01", **page)
    driver.call_operation("compare_beliefs", body={"prefix": "unit:0", "margin": 0.01})
    driver.call_operation("get_predictive_success", "unit:0000", trials=int(limits.MAX_COUNT), above=0.1)
    design = {"family": "beta_binomial", "prior": "flat", "success": {"above": 0.5}}
    for look_count, value_count in ((limits.MAX_LOOKS, 10), (2, limits.MAX_TRUE_VALUES)):
        looks = [(index + 1) * limits.MAX_DESIGN_COUNT // look_count for index in range(look_count)]
        true_values = [0.5 - index / 1e7 for index in range(value_count)]
        driver.call_operation("evaluate_design", body=design | {"looks": looks, "true_values": true_values})
    driver.call_operation("plot_design", design=json.dumps(design | {"looks": looks}), width=2000)
    driver.call_operation(
        "choose_beliefs", body={"prefix": "unit:", "n": limits.MAX_SAMPLED_NUMBERS // limits.MAX_UNITS}
    )
    driver.call_operation("list_checks", prefix="unit:", above=0.1, model="dynamic", format="prometheus")
    driver.call_operation("list_checks", above=0.1, as_of="2100-01-01", half_life="1d", **page)
    driver.call_operation("aggregate_totals", body={"prefix": "unit:"}, half_life="1d")
    driver.call_operation("choose_beliefs", body={"prefix": "unit:0"}, include="propensity")
    driver.call_operation("rank_beliefs", body={"prefix": "unit:"})
    driver.call_operation("fit_prior", body={"prefix": "unit:"})
    driver.call_operation("fit_prior", body={"family": "beta_binomial", "batches": units})
    driver.call_operation("plot_comparison", prefix="unit:0", width=2000)
    for kind in ("ranking", "funnel"):
        driver.call_operation("plot_ranking", prefix="unit:", kind=kind, width=2000)
    driver.call_operation("plot_prior", family="beta_binomial", prior='"jeffreys"', width=2000)
    driver.call_operation(
        "elicit_prior", body={"family": "beta_binomial", "interval": [0.05, 0.3], "level": 0.9}
    )
    for operation in ("list_families", "get_metrics", "get_health", "get_readiness"):
        driver.call_operation(operation)


def drive_imports(driver, rng):
    """List and undo imports that each replace a batch in as many beliefs as a request allows."""
    template = {"family": "beta_binomial", "prior": "flat"}
    for import_id in ("1" * 16, "2" * 16, IMPORT_ID):
        values = [rng.randrange(2) for _ in range(64)]
        batches = [
            {"belief": f"imported:{index:04}", "key": "k", "replace": True, "values": values}
            for index in range(limits.MAX_BATCHES_PER_REQUEST)
        ]
        provenance = {"id": import_id, "file": "units.csv", "sha256": "0" * 64}
        driver.call_operation(
            "observe_batches", body={"batches": batches, "create": template, "provenance": provenance}
        )
    for operation in ("list_imports", "get_import"):
        driver.call_operation(operation, limit=limits.MAX_PAGE_SIZE)
    driver.call_operation("undo_import", body={"reason": "a test"})


def drive_bodies(driver, rng):
    """Post a body near both the byte limit and the value limit, and read it back."""
    values = [f"{rng.uniform(1, 9):.10f}".encode() for _ in range(1000)]
    body = b'{"key":"k","values":[' + b",".join(values * (limits.MAX_BODY_VALUES // 1000 - 1)) + b"]}"
    driver.call_operation("create_belief", body={"name": "long", "family": "normal", "prior": "flat"})
    driver.call_operation("observe_batch", "long", body)
    for operation in ("get_entry", "list_batches", "verify_belief", "export_belief"):
        driver.call_operation(operation, "long")
    driver.call_operation("redact_entry", "long", {"version": 1})
    driver.call_operation("observe_batch", "long", b"[" * limits.MAX_BODY_BYTES)


def main():
    """Run the parts that the command line names, and exit with 1 if a bound failed."""
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("parts", nargs="*", choices=PARTS)
    parser.add_argument("--postgres", action="store_true", help="use Postgres instead of SQLite")
    arguments = parser.parse_args()
    with ExitStack() as stack:
        if arguments.postgres:
            server_url = stack.enter_context(postgres.provide_server())
            database_url = stack.enter_context(postgres.create_temporary_schema(server_url))
        else:
            # The system's temporary directory may be a tmpfs, where a commit's fsync costs nothing.
            directory = stack.enter_context(tempfile.TemporaryDirectory(prefix=".bench-", dir=Path.cwd()))
            database_url = f"sqlite:///{directory}/limits.db"
        sys.exit(not run_benchmark(database_url, arguments.parts or PARTS))


if __name__ == "__main__":
    main()
