"""Compare beliefdb with programs that do part of its job, and with the upper bounds of its own stack."""

import http.client
import json
import random
import re
import subprocess
import sys
import timeit
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path

import psutil
import psycopg
lazy from conjugate.distributions import Beta
lazy from conjugate.models import binomial_beta
lazy from river import proba

from beliefdb.stats.analysis.estimates import compute_estimate
from beliefdb.stats.families.model import define_model
from beliefdb.validation.json_decoder import convert_value
from benchmarks.datasets import create_beliefs
from benchmarks.wrk import run_wrk
from tests.support import postgres
from tests.support.server import Server, build_environment, is_port_open, request_json, wait_until

MLFLOW_EXECUTABLE = Path(__file__).parents[1] / ".venv/mlflow/bin/mlflow"
PGBENCH_SCHEMA = """
    CREATE TABLE belief (id int PRIMARY KEY, n int);
    CREATE TABLE log (id serial PRIMARY KEY, n int);
    INSERT INTO belief VALUES (1, 0);
"""
# The baseline's transaction: lock a row, update it, and append to its history.
PGBENCH_TRANSACTION = """
    BEGIN;
    SELECT n FROM belief WHERE id = 1 FOR UPDATE;
    UPDATE belief SET n = n + 1 WHERE id = 1;
    INSERT INTO log (n) VALUES (1);
    COMMIT;
"""
CALLS_PER_TIMING = 10


def run_benchmark(directory, postgres_url, seconds):
    """Print the throughput of each alternative. pgbench is skipped if `postgres_url` is None."""
    print("\nrequests/s with 32 connections")
    with Server(f"--database={directory}/peers.db") as server:
        create_beliefs(server, 1000)
        for mode, label in (("hot", "writes to one belief"), ("read", "reads")):
            print_rate(f"beliefdb on SQLite, {label}", run_wrk(server.url, mode, seconds).requests_per_second)
    print_rate("MLflow on SQLite, logging a metric", measure_mlflow(directory, seconds))
    print_rate("empty Flask route under granian", measure_empty_route(seconds))
    if postgres_url:
        print_rate("pgbench, one transaction per write", measure_pgbench(postgres_url, seconds))
    measure_posterior_computation()


def print_rate(label, rate):
    """Print one row of the throughput table."""
    print(f"{label:50}{rate:10,.0f}")


@contextmanager
def run_http_server(command, cwd=None, env=None):
    """Start `command` with a --port option, yield the port once it is open, then kill the process tree."""
    port = postgres.find_free_port()
    with psutil.Popen(
        [*command, f"--port={port}"], cwd=cwd, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as main_process:
        try:
            wait_until(lambda: is_port_open(port), timeout=120)
            yield port
        finally:
            for process in [*main_process.children(recursive=True), main_process]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()


def measure_mlflow(directory, seconds):
    """Return the metrics per second that an MLflow server logs to SQLite, in the better of two runs."""
    environment = build_environment(
        MLFLOW_DISABLE_TELEMETRY="true", DO_NOT_TRACK="true", MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false"
    )
    command = [MLFLOW_EXECUTABLE, "server", "--backend-store-uri=sqlite:///mlflow.db", "--workers=2"]
    with run_http_server(command, cwd=directory, env=environment) as port:
        with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=120)) as connection:
            _, response = request_json(
                connection, "POST", "/api/2.0/mlflow/runs/create", {"experiment_id": "0"}
            )
        run_id = response["run"]["info"]["run_id"]
        # load.lua replaces SENT with the request's sequence number.
        body = json.dumps({"run_id": run_id, "key": "p", "value": 0.3, "timestamp": 1, "step": "SENT"})
        script_arguments = ("b", "1", body, "/api/2.0/mlflow/runs/log-metric")
        url = f"http://127.0.0.1:{port}"
        results = [run_wrk(url, "hot", seconds, script_arguments=script_arguments) for _ in range(2)]
    return max(result.requests_per_second for result in results)


def measure_empty_route(seconds):
    """Return the requests per second of an empty Flask route under granian."""
    options = ["--interface=wsgi", "--workers=2", "--blocking-threads=1"]
    with run_http_server([sys.executable, "-m", "granian", *options, "benchmarks.empty_app:app"]) as port:
        return run_wrk(f"http://127.0.0.1:{port}", "read", seconds).requests_per_second


def measure_pgbench(postgres_url, seconds):
    """Return the transactions per second of PGBENCH_TRANSACTION with 32 connections."""
    executable = postgres.find_binary_directory() / "pgbench"
    with postgres.create_temporary_schema(postgres_url) as schema_url:
        with psycopg.connect(schema_url) as connection:
            connection.execute(PGBENCH_SCHEMA)
        command = [executable, "-n", "-c32", f"-T{seconds}", "-Mprepared", "-f-", schema_url]
        result = subprocess.run(
            command, input=PGBENCH_TRANSACTION, capture_output=True, text=True, check=True
        )
    return float(re.search(r"tps = ([\d.]+)", result.stdout)[1])


def measure_posterior_computation():
    """Print each library's time from a batch to the posterior mean and 95% interval, without storage."""
    model = define_model("beta_binomial", None, {"alpha": 2, "beta": 10})
    update_functions = {
        "beliefdb": partial(update_with_beliefdb, model),
        "conjugate-models": update_with_conjugate_models,
        "river (no interval)": update_with_river,
    }
    rng = random.Random(1)
    batches = [rng.choices([0, 1], k=value_count) for value_count in (20, 100_000)]
    print(f"\n{'computation only, microseconds':40}{'20 values':>12}{'100,000':>12}")
    for label, update_posterior in update_functions.items():
        row = f"{label:40}"
        for values in batches:
            durations = timeit.repeat(partial(update_posterior, values), number=CALLS_PER_TIMING, repeat=5)
            row += f"{min(durations) / CALLS_PER_TIMING * 1e6:12,.0f}"
        print(row)


def update_with_beliefdb(model, values):
    """Validate `values`, and return the posterior estimate of `model` with its 95% interval."""
    family = model.family
    totals = family.summarize_batch(convert_value({"values": values}, family.batch_type))
    return compute_estimate(family.summarize_posterior(model.prior, totals).marginals["p"], 0.95)


def update_with_conjugate_models(values):
    """Return the posterior mean and 95% interval for `values` under a Beta(2, 10) prior."""
    posterior = binomial_beta(n=len(values), x=sum(values), prior=Beta(2, 10)).dist
    return posterior.mean(), posterior.interval(0.95)


def update_with_river(values):
    """Return the posterior mode for `values` under a Beta(2, 10) prior, as river computes no interval."""
    posterior = proba.Beta(2, 10)
    for value in values:
        posterior.update(value)
    return posterior.mode
