"""Run `beliefdb serve` and other commands as subprocesses, and send HTTP requests to them."""

import http.client
import json
import os
import re
import select
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path

import psutil

BELIEFDB_COMMAND = (sys.executable, "-m", "beliefdb")
# This only bounds a hang, so it is long enough for a machine that other processes keep busy.
TIMEOUT_SECONDS = 60


def build_environment(**variables):
    """Return `os.environ` plus `variables`, without BELIEFDB_* settings that could select a real database."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("BELIEFDB_")}
    return inherited | variables


def run_command(*command, cwd=None, **variables):
    """Run `command` with the environment `variables`, and return the completed process with its output."""
    return subprocess.run(
        command, cwd=cwd, env=build_environment(**variables), capture_output=True, text=True, timeout=300
    )


def wait_until(predicate, timeout=TIMEOUT_SECONDS):
    """Poll `predicate` until it returns a true value, and fail after `timeout` seconds."""
    deadline = time.monotonic() + timeout
    while not predicate():
        assert time.monotonic() < deadline, f"predicate is still false after a timeout of {timeout} seconds"
        time.sleep(0.01)


def is_port_open(port):
    """Return whether a process is listening on the loopback TCP `port`."""
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def has_exited(process):
    """Return whether all threads of the psutil `process` have exited."""
    try:
        # A process is a zombie once its main thread exits, but cannot be reaped until its last thread does.
        return process.status() == psutil.STATUS_ZOMBIE and process.num_threads() == 1
    except psutil.NoSuchProcess:
        return True


class Server:
    """Run `beliefdb serve` with `options` and the environment `variables`, in a new process group.

    The constructor starts the process, so that several servers can start concurrently. Entering a `with`
    block waits until the server listens, and leaving it kills the process group. With `quiet`, stderr goes
    to a temporary file.
    """

    def __init__(self, *options, command=BELIEFDB_COMMAND, cwd=None, quiet=False, **variables):
        self._stderr_file = tempfile.TemporaryFile() if quiet else None  # noqa: SIM115
        self.process = subprocess.Popen(
            [*command, "serve", "--port=0", *options],
            cwd=cwd,
            env=build_environment(**variables),
            stdout=subprocess.PIPE,
            stderr=self._stderr_file,
            text=True,
            start_new_session=True,
        )

    def __enter__(self):
        self.wait_until_listening()
        return self

    def __exit__(self, *_):
        self.close()

    def wait_until_listening(self):
        """Wait for the startup message, and set `startup_message`, `url`, `host` and `port` from it."""
        readable, _, _ = select.select([self.process.stdout], [], [], TIMEOUT_SECONDS)
        self.startup_message = self.process.stdout.readline() if readable else ""
        match = re.search(r"(?P<url>http://\[?(?P<host>[\d.:]+?)\]?:(?P<port>\d+)) ", self.startup_message)
        if not match:
            stderr = os.pread(self._stderr_file.fileno(), 10_000, 0).decode() if self._stderr_file else None
            self.close()
            raise AssertionError(
                f"the server did not start: exit status {self.process.returncode}, "
                f"stdout {self.startup_message!r}, stderr {stderr!r}"
            )
        self.url = match["url"]
        self.host = match["host"]
        self.port = int(match["port"])

    def close(self):
        """Kill the process group and release its resources."""
        self.send_signal(signal.SIGKILL)
        self.process.wait()
        # A killed server cannot delete its metrics directory.
        for metrics_directory in Path("/dev/shm").glob(f"beliefdb-metrics-{self.process.pid}-*"):
            shutil.rmtree(metrics_directory, ignore_errors=True)
        self.process.stdout.close()
        if self._stderr_file:
            self._stderr_file.close()

    def list_workers(self):
        """Return the running granian worker processes."""
        workers = []
        for child in psutil.Process(self.process.pid).children():
            with suppress(psutil.NoSuchProcess):  # A killed worker stays a child until it is reaped.
                if "--multiprocessing-fork" in child.cmdline():
                    workers.append(child)
        return workers

    def send_signal(self, signal_number):
        """Send `signal_number` to the server's process group, if that still exists."""
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal_number)

    def open_connection(self):
        """Return a context manager for a keep-alive HTTP connection to the server."""
        return closing(http.client.HTTPConnection(self.host, self.port, timeout=TIMEOUT_SECONDS))

    def request_json(self, method, path, body=None, headers=()):
        """Send one request on a new connection, and return the status and the decoded JSON body."""
        with self.open_connection() as connection:
            return request_json(connection, method, path, body, headers)


def request_json(connection, method, path, body=None, headers=()):
    """Send a request, JSON-encoding `body` if it is a dict, and return the status and the decoded body."""
    encoded_body = json.dumps(body) if isinstance(body, dict) else body
    connection.request(method, path, encoded_body, {"Content-Type": "application/json", **dict(headers)})
    response = connection.getresponse()
    return response.status, json.loads(response.read())
