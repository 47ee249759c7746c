"""Generate HTTP load with wrk and load.lua, and parse wrk's report."""

import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

SCRIPT_PATH = Path(__file__).with_name("load.lua")
MILLISECONDS_PER_UNIT = {"us": 0.001, "ms": 1, "s": 1000}


class WrkResult(NamedTuple):
    """Summarize one run of wrk."""

    request_count: int
    requests_per_second: float
    p99_ms: float


def run_wrk(url, mode, seconds, *, connection_count=32, script_arguments=(), token=None, allow_errors=False):
    """Send requests to `url` for `seconds`, and exit on an error response unless `allow_errors` is set.

    `mode` is "hot" (writes to one belief), "spread" (writes to random beliefs) or "read". `script_arguments`
    are the optional arguments of load.lua: name prefix, belief count, request body and path.
    """
    command = ["wrk", "-t1", f"-c{connection_count}", f"-d{seconds}s", "--latency", "--timeout=30s"]
    if token:
        command.append(f"--header=Authorization: Bearer {token}")
    command += ["-s", SCRIPT_PATH, url, "--", mode, *script_arguments]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    if "Non-2xx" in report and not allow_errors:
        sys.exit(f"wrk received error responses from {url}:\n{report}")
    return _parse_report(report)


def _parse_report(report):
    """Return the `WrkResult` in `report`, the output of wrk."""
    request_count = re.search(r"(\d+) requests in", report)[1]
    requests_per_second = re.search(r"Requests/sec: +([\d.]+)", report)[1]
    p99, unit = re.search(r"^ +99% +([\d.]+)(\w+)", report, re.MULTILINE).groups()
    return WrkResult(int(request_count), float(requests_per_second), float(p99) * MILLISECONDS_PER_UNIT[unit])
