"""The startup and shutdown of a granian worker process."""

import gc
import multiprocessing
import os
import shutil
import signal
import socket
import sys
import time
from contextlib import suppress
from threading import Thread
from wsgiref.types import WSGIApplication

from beliefdb.observability import json_logging, metrics
lazy from beliefdb.api.authentication import AuthMode
lazy from beliefdb.api.direct_dispatch import FastPathMiddleware
lazy from beliefdb.api.forwarded_prefix import ForwardedPrefixMiddleware
lazy from beliefdb.api.middleware import RequestLoggingMiddleware
lazy from beliefdb.app import build_app
lazy from beliefdb.ledger import Ledger
lazy from beliefdb.server.process_pool import ProcessPool

SHUTDOWN_TIMEOUT_SECONDS = 30
DEFAULT_ENVIRONMENT = {
    # The workers provide the parallelism, so numpy needs no threads.
    "OPENBLAS_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    # With an arena for each thread, glibc would retain the memory of a large batch in each one.
    "MALLOC_ARENA_MAX": "1",
    # The thread caches of glibc and of granian's jemalloc cost 100 KB for each thread, and gain no speed.
    "GLIBC_TUNABLES": "glibc.malloc.tcache_count=1",
    "_RJEM_MALLOC_CONF": "tcache:false",
}
_SERVER_CPUS_ENV_VAR = "_BELIEFDB_CPUS"
_STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM}
_LISTENER_POLL_COUNT, _LISTENER_POLL_SECONDS = 1200, 0.05


def start_worker(database_url: str, worker_count: int, is_on_loopback: bool) -> WSGIApplication:
    """Set up this process as a worker, and return its WSGI application."""
    # Threads inherit the CPU affinity and the signal mask, so set both before starting any.
    if sys.platform == "linux":
        _pin_to_cpu(worker_count)
    signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
    Thread(target=_handle_first_stop_signal, daemon=True).start()
    Thread(target=_stop_with_parent, daemon=True).start()
    if sys.platform == "linux":
        Thread(target=_enable_tcp_keepalive, daemon=True).start()
    auth_mode = AuthMode.OPTIONAL_ON_LOOPBACK if is_on_loopback else AuthMode.REQUIRED
    ledger = Ledger(database_url)
    app = load_app(
        ledger, auth_mode, ProcessPool(database_url, auth_mode, ledger.reader.decayed_sums.add_items)
    )
    return RequestLoggingMiddleware(ForwardedPrefixMiddleware(app))


def load_app(ledger: Ledger, auth_mode: AuthMode, pool: ProcessPool | None) -> WSGIApplication:
    """Configure logging, metrics and the garbage collector, and return the application with its fast path.

    A worker has a `pool`. A process of that pool has none.
    """
    json_logging.configure_logging()
    metrics.start_snapshot_writer()
    app = build_app(ledger, auth_mode)
    app.context.scheduler.pool = pool
    # Imported objects are never freed, so exclude them from collections.
    gc.freeze()
    # A large body allocates many lists, and the default threshold would double its decoding time.
    gc.set_threshold(50_000)
    return FastPathMiddleware(app)


def get_server_cpus() -> set[int]:
    """Return the CPUs that the server could use before its worker was pinned to one."""
    return set(map(int, os.environ[_SERVER_CPUS_ENV_VAR].split()))


def _pin_to_cpu(worker_count: int) -> None:
    """Pin this worker to a free CPU if there is one worker per CPU. GIL handoffs across CPUs are slow."""
    cpus = os.sched_getaffinity(0)
    os.environ[_SERVER_CPUS_ENV_VAR] = " ".join(map(str, cpus))
    if len(cpus) != worker_count:
        return
    for cpu in cpus:
        # An abstract socket is a lock that its owner's exit releases, so a respawned worker finds its CPU.
        with suppress(OSError), socket.socket(socket.AF_UNIX) as cpu_lock:
            cpu_lock.bind(f"\0beliefdb-{os.getppid()}-{cpu}")
            os.sched_setaffinity(0, {cpu})
            cpu_lock.detach()
            return


def _enable_tcp_keepalive() -> None:
    """Wait for granian's listening socket, and enable TCP keepalive, for which granian has no setting.

    Without it, a client whose host disappears during an upload would occupy a thread forever.
    """
    for _ in range(_LISTENER_POLL_COUNT):
        time.sleep(_LISTENER_POLL_SECONDS)
        for descriptor in range(3, 64):
            with suppress(OSError):
                listener = socket.socket(fileno=descriptor)
                try:
                    if listener.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN):
                        # Accepted connections inherit these options.
                        listener.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
                        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 30)
                        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 10)
                        return
                finally:
                    listener.detach()


def _handle_first_stop_signal() -> None:
    """Pass the first stop signal to granian's handler, and exit if the shutdown times out.

    Ctrl-C signals a worker twice, and that handler can miss a second signal or deadlock on it.
    """
    signal.sigwait(_STOP_SIGNALS)
    if callable(granian_handler := signal.getsignal(signal.SIGTERM)):
        granian_handler(signal.SIGTERM, None)
        time.sleep(SHUTDOWN_TIMEOUT_SECONDS)
    os._exit(1)


def _stop_with_parent() -> None:
    """Stop this worker when the main process dies. granian's workers would otherwise keep serving."""
    if parent := multiprocessing.parent_process():
        parent.join()
        shutil.rmtree(os.environ.pop(metrics.METRICS_DIRECTORY_ENV_VAR), ignore_errors=True)
        os.kill(os.getpid(), signal.SIGTERM)
