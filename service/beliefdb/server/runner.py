"""The server's main process, which runs the application under granian."""

import os
import resource
import signal
import socket
import tempfile
import time
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from ipaddress import ip_address
from threading import Thread

from granian import Granian
from granian.constants import HTTPModes, Interfaces
from granian.log import LogLevels

from beliefdb import limits
from beliefdb.errors import StartupError, format_value
from beliefdb.observability import metrics
from beliefdb.observability.json_logging import JsonFormatter
from beliefdb.server import worker
from beliefdb.settings import CREATE_TOKEN_COMMAND, is_loopback
from beliefdb.store import Database, Queries
from beliefdb.store.migration import upgrade_database

# Above this many queued requests in a worker, granian itself responds with 503.
_MAX_QUEUED_REQUESTS = 4096
_GRANIAN_LOG_CONFIG = {
    "formatters": {"json": {"()": f"{JsonFormatter.__module__}.{JsonFormatter.__name__}"}},
    "handlers": {
        "console": {"class": "logging.StreamHandler", "formatter": "json"},
        "access": {"class": "logging.StreamHandler", "formatter": "json"},
    },
}


def run_server(
    database_url: str, host: str, port: int, worker_count: int, on_ready: Callable[[str], None]
) -> None:
    """Serve until interrupted. Call `on_ready` with a startup message once the server accepts connections."""
    address = _parse_host(host)
    # Keep metrics in shared memory, so that they still work when the disk is full.
    parent_directory = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
    metrics_directory = tempfile.TemporaryDirectory(
        prefix=f"beliefdb-metrics-{os.getpid()}-", dir=parent_directory, ignore_cleanup_errors=True
    )
    with metrics_directory, _reserve_port(address, port) as reservation:
        os.environ[metrics.METRICS_DIRECTORY_ENV_VAR] = metrics_directory.name
        port = reservation.getsockname()[1]
        database_address = upgrade_database(database_url)
        url = f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"
        startup_message = (
            f"beliefdb is serving {database_address} at {url} (Ctrl-C stops it)\n"
            f"{_describe_auth_mode(database_url, address)}"
        )
        report_ready = partial(on_ready, startup_message)
        Thread(target=_call_when_listening, args=(address, port, report_ready), daemon=True).start()
        _run_granian(database_url, address, port, worker_count)


def _run_granian(database_url: str, address: str, port: int, worker_count: int) -> None:
    """Start the workers, and block until they stop."""
    for name, value in worker.DEFAULT_ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    _raise_open_file_limit()
    server = Granian(
        "beliefdb",
        address=address,
        port=port,
        interface=Interfaces.WSGI,
        http=HTTPModes.http1,
        websockets=False,
        workers=worker_count,
        blocking_threads=limits.WORKER_THREAD_COUNT,
        backlog=_MAX_QUEUED_REQUESTS,
        backpressure=_MAX_QUEUED_REQUESTS,
        respawn_failed_workers=True,
        workers_kill_timeout=worker.SHUTDOWN_TIMEOUT_SECONDS,
        log_level=LogLevels.error,
        log_dictconfig=_GRANIAN_LOG_CONFIG,
    )
    # granian installs a handler that restarts the workers on SIGHUP, and would so undo nohup. Processes
    # inherit an ignored signal, but not a handled one.
    if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
        server.on_startup(lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN))
    start_worker = partial(worker.start_worker, database_url, worker_count, is_loopback(address))
    server.serve(target_loader=start_worker, wrap_loader=False)


def _raise_open_file_limit() -> None:
    """Raise the soft limit on open files, whose default of 1,024 is below a busy server's connections."""
    with suppress(ValueError, OSError):
        soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
        soft_limit = max(soft_limit, min(hard_limit, 4 * _MAX_QUEUED_REQUESTS))
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft_limit, hard_limit))


def _parse_host(host: str) -> str:
    """Return `host` as a normalized IP address."""
    try:
        return str(ip_address("127.0.0.1" if host == "localhost" else host.strip("[]")))
    except ValueError:
        raise StartupError(
            f"the host is {format_value(host)}; expected an address, such as 127.0.0.1 or 0.0.0.0"
        ) from None


def _describe_auth_mode(database_url: str, address: str) -> str:
    """Return a sentence that says whether requests need a token."""
    with closing(Database(database_url)) as database:
        tokens = database.run_read(Queries.list_tokens)
    if any(token.revoked_at is None for token in tokens):
        return "Requests need a token."
    if not tokens and is_loopback(address):
        return "It is open to everyone on this machine until a token is created."
    return (
        f"Requests need a token, and no token is active. Create one for this database: {CREATE_TOKEN_COMMAND}"
    )


def _reserve_port(address: str, port: int, attempts: int = 5) -> socket.socket:
    """Check that the TCP `port` is free, and return a UDP socket bound to that number. Port 0 picks one.

    granian would silently share a port with another server. The UDP socket acts as a lock against a server
    that starts before this one listens.
    """
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    reservation = socket.socket(family, socket.SOCK_DGRAM)
    try:
        with socket.create_server((address, port), family=family) as probe:
            reservation.bind(probe.getsockname())
        return reservation
    except OSError as error:
        reservation.close()
        # The number of a free TCP port can be in use for UDP.
        if port == 0 and attempts > 1:
            return _reserve_port(address, port, attempts - 1)
        reason = os.strerror(error.errno or 0)
        raise StartupError(
            f"cannot listen on {address}, port {port}: {reason}. Choose another with --port"
        ) from None


def _call_when_listening(address: str, port: int, callback: Callable[[], None]) -> None:
    """Poll until `port` accepts a connection, and then call `callback`."""
    while True:
        try:
            socket.create_connection((address, port)).close()
            return callback()
        except OSError:
            time.sleep(0.02)
