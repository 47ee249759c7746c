"""Measure the latency of every route, page and plot from one client, on a short and on a long history."""

import json
from statistics import median
from urllib.parse import quote

from beliefdb.api.routes import ROUTES
from benchmarks.datasets import post_batches
from benchmarks.measurement import time_call
from tests.support.server import BELIEFDB_COMMAND, run_command

SHORT_BELIEF_NAME = "ten"
PAGE_PATHS = [
    "/",
    "/beliefs/{name}",
    "/beliefs/{name}/observe",
    "/new",
    "/compare?prefix=demo:ab:",
    "/rank?prefix=demo:hospital:",
]
PLOT_KINDS = ["trajectory", "sequence", "predictive", "trend", "priors"]
QUERIES_BY_PATH = {
    "/v1/beliefs/{name}/probability": "?above=0.5",
    "/v1/beliefs/{name}/predictive-success": "?trials=100&above=0.5",
    "/v1/designs/plot.{format}": "?design="
    + quote('{"family": "beta_binomial", "prior": "flat", "looks": [20, 40], "success": {"above": 0.2}}'),
    "/v1/beliefs/{name}/verify": "?limit=10",
    "/v1/comparisons/plot.{format}": "?prefix=demo:ab:",
    "/v1/rankings/plot.{format}": "?prefix=demo:hospital:",
    "/v1/priors/plot.{format}": "?family=beta_binomial&prior=%22flat%22",
}
# The body of this route depends on the family, so the route declares no example.
BODIES_BY_PATH = {"/v1/beliefs/{name}/observations": {"successes": 1, "trials": 2}}
EXCLUDED_ROUTES = {
    # These scan a whole history or need another family, so they are left to other benchmarks.
    ("GET", "/v1/beliefs/{name}/export"),
    ("GET", "/v1/beliefs/{name}/changepoint"),
    ("GET", "/v1/beliefs/{name}/penalized"),
    # These cannot be repeated in isolation, so `time_corrections` sends them in sequence.
    ("POST", "/v1/beliefs/{name}/retractions"),
    ("POST", "/v1/beliefs/{name}/redactions"),
    ("DELETE", "/v1/beliefs/{name}"),
    ("POST", "/v1/beliefs/{name}/unarchive"),
}


def run_benchmark(server, long_belief_name):
    """Print each request's median latency on a belief with 10 batches and on `long_belief_name`."""
    run_command(*BELIEFDB_COMMAND, "demo", BELIEFDB_URL=server.url)
    post_batches(
        server, [{"belief": SHORT_BELIEF_NAME, "successes": index, "trials": 20} for index in range(10)]
    )
    belief_names = (SHORT_BELIEF_NAME, long_belief_name)
    print(f"\n{'ms, by version count':66}{'10':>8}{'1,000,000':>12}")
    with server.open_connection() as connection:
        measure_requests(connection, belief_names)
        measure_corrections(connection, belief_names)


def list_requests():
    """Return the method, path template and body of every repeatable request, with reads before writes."""
    requests = [("GET", path, None) for path in PAGE_PATHS]
    requests += [("GET", "/v1/beliefs/{name}/plot.svg?kind=" + kind, None) for kind in PLOT_KINDS]
    requests.append(("GET", "/v1/beliefs/{name}/plot.png", None))
    for route in sorted(ROUTES, key=lambda route: route.permission != "read"):
        path = route.path_template
        if (route.method, path) not in EXCLUDED_ROUTES:
            body = BODIES_BY_PATH.get(path, route.example)
            requests.append((route.method, path + QUERIES_BY_PATH.get(path, ""), body))
    return requests


def measure_requests(connection, belief_names):
    """Print a row for each request, with a single column if its path has no belief name."""
    for method, path_template, body in list_requests():
        names = belief_names if "{name}" in path_template else belief_names[:1]
        medians = []
        for name in names:
            path = path_template.format(name=name, version=5, format="svg")
            medians.append(median(time_request(connection, method, path, body) for _ in range(11)))
        print_row(f"{method} {path_template}", medians)


def measure_corrections(connection, belief_names):
    """Print a row for each correction, with a column for each of `belief_names`."""
    medians_by_label = {}
    for name in belief_names:
        rounds = [time_corrections(connection, name) for _ in range(5)]
        for label in rounds[0]:
            medians_by_label.setdefault(label, []).append(median(durations[label] for durations in rounds))
    for label, medians in medians_by_label.items():
        print_row(label, medians)


def time_corrections(connection, belief_name):
    """Write a batch, then return the seconds to retract it, redact it, archive the belief and undo that."""
    path = f"/v1/beliefs/{belief_name}"
    belief = json.loads(send_request(connection, "POST", f"{path}/observations", {"values": [1]}))
    body = {"version": belief["version"]}
    return {
        "retract": time_request(connection, "POST", f"{path}/retractions", body),
        "redact": time_request(connection, "POST", f"{path}/redactions", body),
        "archive": time_request(connection, "DELETE", path, {}),
        "unarchive": time_request(connection, "POST", f"{path}/unarchive", {}),
    }


def time_request(connection, method, path, body):
    """Return the seconds that `send_request` takes."""
    return time_call(send_request, connection, method, path, body)


def send_request(connection, method, path, body):
    """Send `body` as JSON, check that the request succeeds, and return the raw response body."""
    encoded_body = None if body is None else json.dumps(body)
    connection.request(method, path, encoded_body, {"Content-Type": "application/json"})
    response = connection.getresponse()
    content = response.read()
    assert response.status < 300, f"status of {method} {path} is {response.status}; expected 2xx: {content}"
    return content


def print_row(label, durations):
    """Print `label` and one or two `durations`, converted from seconds to milliseconds."""
    cells = [f"{seconds * 1000:{width}.1f}" for seconds, width in zip(durations, (8, 12), strict=False)]
    print(f"{label:66}" + "".join(cells))
