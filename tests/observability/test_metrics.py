"""Test the Prometheus metrics of a server with several processes."""

import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from urllib.request import urlopen

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.server import Server, wait_until

OBSERVATIONS_PATH = "/v1/beliefs/secret-name/observations"
BELIEF_DEFINITION = {"name": "secret-name", "family": "beta_binomial", "prior": "flat"}


def fetch_metrics_text(server):
    with urlopen(f"{server.url}/metrics") as response:
        return response.read().decode()


def fetch_samples(server):
    """Return the value of each sample, keyed by its name followed by its sorted label values."""
    return {
        (sample.name, *sorted(sample.labels.values())): sample.value
        for family in text_string_to_metric_families(fetch_metrics_text(server))
        for sample in family.samples
    }


def test_metrics_are_summed_across_processes_and_pass_promtool(tmp_path):
    valid_bodies = [{"values": [1]}] * 60
    invalid_bodies = [{"values": [2]}] * 7
    # These are large enough to run in a pool process. The first is valid and the second is invalid.
    pooled_bodies = [{"values": [1] * 99_999 + [last_value]} for last_value in (1, 2)]
    bodies = valid_bodies + invalid_bodies + pooled_bodies
    route = "/v1/beliefs/<name>/observations"
    expected_samples = {
        ("beliefdb_request_seconds_count", route, "201", "POST"): 61,
        ("beliefdb_request_seconds_bucket", "+Inf", route, "422", "POST"): 8,
        ("beliefdb_refusals_total", "invalid"): 8,
        ("beliefdb_commit_writes_sum",): 62,
        ("beliefdb_waiting_writes",): 0,
    }
    with Server("--workers=2", cwd=tmp_path) as server, ThreadPoolExecutor(8) as pool:
        server.request_json("POST", "/v1/beliefs", BELIEF_DEFINITION)
        list(pool.map(lambda body: server.request_json("POST", OBSERVATIONS_PATH, body), bodies))
        # The snapshots of the other processes can be up to 0.5 seconds old.
        wait_until(lambda: expected_samples.items() <= fetch_samples(server).items())
        metrics_text = fetch_metrics_text(server)
    assert "secret" not in metrics_text
    if not shutil.which("promtool"):
        pytest.skip("promtool is not installed")
    result = subprocess.run(
        ["promtool", "check", "metrics"], input=metrics_text, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
