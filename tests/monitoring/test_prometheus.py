"""Test the documented scrape job and alerting rules with a real Prometheus."""

import json
import shutil
import socket
import subprocess
import time
from contextlib import closing, contextmanager
from http.client import HTTPConnection

import pytest

from beliefdb import Client
from tests.docs.test_docs import read_code_blocks
from tests.support.client import CommandRunner
from tests.support.server import (
    TIMEOUT_SECONDS,
    Server,
    is_port_open,
    wait_until,
)

NAME = 'sepsis:"icu" {{ 1 }}'
LABELS = {"ward": 'say "hi" \\n', "note": "two\nlines", "site": "東京の病棟"}


@contextmanager
def run_prometheus(directory, server):
    """Start Prometheus with the documented files and short intervals, and yield its port."""
    configuration, rules = read_code_blocks("docs/monitoring.md", "yaml")
    configuration = configuration.replace("127.0.0.1:8000", f"{server.host}:{server.port}")
    (directory / "prometheus.yml").write_text(configuration.replace(": 1m", ": 1s"))
    (directory / "beliefdb.rules.yml").write_text(rules.replace("interval: 1m", "interval: 200ms"))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = [
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=data",
        f"--web.listen-address=127.0.0.1:{port}",
    ]
    with subprocess.Popen(["prometheus", *options, "--log.level=error"], cwd=directory) as process:
        try:
            wait_until(lambda: process.poll() is not None or is_port_open(port))
            yield port
        finally:
            process.kill()


def query_prometheus(port, path):
    """Return the data of an API response, or an empty dict while Prometheus is starting."""
    time.sleep(0.05)
    with closing(HTTPConnection("127.0.0.1", port, timeout=TIMEOUT_SECONDS)) as connection:
        connection.request("GET", f"/api/v1/{path}")
        response = connection.getresponse()
        return json.loads(response.read())["data"] if response.status == 200 else {}


def test_documented_alert_fires_and_resolves(tmp_path):
    if not shutil.which("prometheus"):
        pytest.skip("prometheus is not installed")
    database = tmp_path / "beliefs.db"
    with Client.local(database) as client:
        labels = LABELS | {"job": "nurse", "Org Code": "R0A"}
        client.create(NAME, "beta_binomial", "flat", labels=labels, alert={"above": 0.1})
        client.observe(NAME, successes=5, trials=100, observed_at="2020-01")
        token = CommandRunner(f"sqlite:///{database}")("token", "create", "prometheus", "--rights=read")
        (tmp_path / "beliefdb.token").write_text(token)

        with (
            Server("--workers=1", f"--database={database}") as server,
            run_prometheus(tmp_path, server) as port,
        ):

            def list_firing_alerts():
                alerts = query_prometheus(port, "alerts").get("alerts", [])
                return [alert for alert in alerts if alert["state"] == "firing"]

            def is_scraped_as_ok():
                return query_prometheus(port, "query?query=beliefdb_check_firing==0").get("result")

            wait_until(is_scraped_as_ok)
            assert list_firing_alerts() == []

            client.observe(NAME, successes=400, trials=1000, observed_at="2020-01")
            wait_until(list_firing_alerts)
            (alert,) = list_firing_alerts()
            assert alert["annotations"] == {"summary": f"{NAME} is past its limit"}
            assert alert["labels"] == LABELS | {
                "alertname": "BeliefPastLimit",
                "name": NAME,
                "label_job": "nurse",
                "Org_Code": "R0A",
                "job": "beliefdb-checks",
                "instance": f"{server.host}:{server.port}",
            }

            for month in range(2, 12):
                client.observe(NAME, successes=20, trials=1000, observed_at=f"2020-{month:02}")
            wait_until(lambda: is_scraped_as_ok() and not list_firing_alerts())
