"""Measure the duration of calls and HTTP requests, and the peak memory of a server."""

import re
import time
from pathlib import Path
from statistics import median

import psutil


def time_call(function, *arguments):
    """Return the seconds that `function(*arguments)` takes."""
    start_time = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start_time


def time_get(connection, path):
    """Return the seconds that a successful GET of `path` takes, without decoding the response."""
    start_time = time.perf_counter()
    connection.request("GET", path)
    response = connection.getresponse()
    response.read()
    assert response.status == 200, f"status of GET {path} is {response.status}; expected 200"
    return time.perf_counter() - start_time


def time_post(server, path, body):
    """Return the seconds that `post_json` takes."""
    return time_call(post_json, server, path, body)


def post_json(server, path, body):
    """POST `body` to `path` on a new connection, and check that the status is 201."""
    status, response = server.request_json("POST", path, body)
    assert status == 201, f"status of POST {path} is {status}; expected 201: {response}"


def compute_column_medians(rows):
    """Return the median of each column of `rows`, which has one row of measurements per round."""
    return [median(column) for column in zip(*rows, strict=True)]


def get_peak_memory_mb(server):
    """Return the peak resident set size of the largest child process of `server`, or "?" except on Linux."""
    if not psutil.LINUX:
        return "?"
    children = psutil.Process(server.process.pid).children(recursive=True)
    return max(_read_peak_memory_bytes(child.pid) for child in children) // 10**6


def _read_peak_memory_bytes(pid):
    """Return the peak resident set size of process `pid`, including its shared libraries."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.search(r"VmHWM:\s+(\d+) kB", status)[1]) * 1024
