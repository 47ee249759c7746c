"""The subprocesses in which a worker runs slow requests, so that these do not hold its GIL.

Each process has its own socket, and the thread that waits for it also supervises it. The executors of
concurrent.futures and pebble share one locked queue, which a process that is stopped while idle can block.
"""

import logging
import os
import socket
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from tempfile import SpooledTemporaryFile
from threading import Condition
from typing import IO
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

import flask

from beliefdb import limits
from beliefdb.api import environ_keys
from beliefdb.api.authentication import AuthMode
from beliefdb.api.request_body import iter_body_chunks
from beliefdb.api.responses import download_limiter
from beliefdb.api.scheduler import BodyCallback
from beliefdb.concurrency.limiter import ConcurrencyLimiter, create_overload_error
from beliefdb.errors import Unavailable
from beliefdb.ledger.read.decayed_sums import CacheItem
from beliefdb.observability import json_logging
from beliefdb.server.channel import MAX_FRAME_BYTES, Channel, ResponseHead
from beliefdb.server.disconnect_detector import DisconnectDetector

log = logging.getLogger(__name__)

_RESOURCE_NAME = "slow requests"
# With -P, a file in the working directory cannot shadow a module.
_PROCESS_ARGUMENTS = ("-P", "-m", "beliefdb.server.pool_process")
_POLL_INTERVAL_SECONDS = 0.25
_MAX_REPORTED_BODY_BYTES = 2 * 2**20
# A request that is shorter than this finishes in less time than its process would take to restart.
_MIN_SECONDS_BEFORE_CANCELLATION = 1
# The pool is unready while a request has been queued for this long, and for this long after a failure.
_UNREADY_SECONDS = 10


class _ProcessError(Exception):
    """A pool process cannot finish its request. The message is the reason, as a predicate."""


class _ClientDisconnected(_ProcessError):
    """The response can no longer be delivered."""


class ProcessPool:
    """Runs requests in subprocesses, in order of arrival. A process starts when it is first needed."""

    def __init__(
        self, database_url: str, auth_mode: AuthMode, add_decayed_sums: Callable[[list[CacheItem]], None]
    ) -> None:
        """Start no process yet. `add_decayed_sums` receives the sums that each request has computed."""
        self._add_decayed_sums = add_decayed_sums
        self._limiter = ConcurrencyLimiter(_RESOURCE_NAME, limits.MAX_POOLED_REQUESTS)
        self._processes = [_Process(database_url, auth_mode) for _ in range(limits.POOL_PROCESS_COUNT)]
        self._condition = Condition()
        # A stack, so that the process with warm caches is reused.
        self._idle_processes = self._processes.copy()
        self._queue: deque[_Job] = deque()

    def run_request(
        self,
        environ: WSGIEnvironment,
        timeout_seconds: float,
        is_write: bool,
        on_success: BodyCallback | None = None,
    ) -> WSGIApplication:
        """Run the request in a process for up to `timeout_seconds`, as `RequestPool` specifies."""
        with ExitStack() as resources:
            # Large bodies are spooled to disk, so that neither the worker's memory nor the time for which a
            # slow client occupies a process grows with them.
            spool = resources.enter_context(SpooledTemporaryFile(MAX_FRAME_BYTES))
            _spool_request_body(environ, spool)
            job = _Job(environ, timeout_seconds, is_write)
            with self._limiter, self._acquire_process(job) as process:
                head = process.run_job(job, spool)
            environ[environ_keys.ERROR_CODE] = head.error_code
            self._add_decayed_sums(head.decayed_sums)
            if on_success and head.status.startswith("200") and spool.tell() <= _MAX_REPORTED_BODY_BYTES:
                spool.seek(0)
                on_success(spool.read())
            # The download limit never rejects the response to a write, which is already committed.
            if spool.tell() > MAX_FRAME_BYTES and not is_write:
                resources.enter_context(download_limiter)
            chunks = _stream_spool(spool, resources.pop_all())

        def send_response(_: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
            start_response(head.status, head.headers)
            return chunks

        return send_response

    def check_ready(self) -> None:
        """Raise Unavailable if the last running process has just failed, or if requests wait too long."""
        cutoff = time.monotonic() - _UNREADY_SECONDS
        with self._condition:
            if self._queue and self._queue[0].created_at < cutoff:
                raise create_overload_error(_RESOURCE_NAME)
        has_failed = any(process.failed_at > cutoff for process in self._processes)
        if has_failed and not any(process.is_started for process in self._processes):
            raise Unavailable(
                "the pool processes are failing, and nothing was changed; the log has the cause"
            )

    @contextmanager
    def _acquire_process(self, job: _Job) -> Iterator[_Process]:
        """Wait until `job` is first in the queue and a process is idle, and yield that process."""
        deadline = job.created_at + limits.POOL_QUEUE_TIMEOUT_SECONDS
        with self._condition:
            self._queue.append(job)
            try:
                while not (self._idle_processes and self._queue[0] is job):
                    self._condition.wait(_POLL_INTERVAL_SECONDS)
                    if time.monotonic() > deadline or job.is_abandoned():
                        raise create_overload_error(_RESOURCE_NAME)
                process = self._idle_processes.pop()
            finally:
                self._queue.remove(job)
                self._condition.notify_all()
        try:
            yield process
        finally:
            with self._condition:
                self._idle_processes.append(process)
                self._condition.notify_all()


class _Job:
    """A request that is waiting for a process or running in one."""

    def __init__(self, environ: WSGIEnvironment, timeout_seconds: float, is_write: bool) -> None:
        self.environ: WSGIEnvironment = {key: value for key, value in environ.items() if type(value) is str}
        self.environ[environ_keys.REQUEST_ID] = json_logging.request_id.get()
        self.environ[environ_keys.PRINCIPAL] = environ.get(environ_keys.PRINCIPAL)
        self.timeout_seconds = timeout_seconds
        self.is_write = is_write
        self.created_at = time.monotonic()
        # The client of a page's inner request is the client of the page.
        self._detector = DisconnectDetector(flask.request.environ if flask.has_request_context() else environ)

    def is_abandoned(self) -> bool:
        """Return whether the job is a read whose client has disconnected. A write is useful regardless."""
        return not self.is_write and self._detector.is_disconnected()


class _Process:
    """A subprocess that runs one job at a time. It is replaced if it has exited or has been stopped."""

    def __init__(self, database_url: str, auth_mode: AuthMode) -> None:
        self._app_arguments = database_url, auth_mode
        self._running: tuple[subprocess.Popen[bytes], socket.socket] | None = None
        # The monotonic time at which the last job failed, or minus infinity if it did not.
        self.failed_at = float("-inf")

    @property
    def is_started(self) -> bool:
        """Whether a subprocess has been started, and not killed since."""
        return self._running is not None

    def run_job(self, job: _Job, spool: IO[bytes]) -> ResponseHead:
        """Send `job` with the body in `spool`, and overwrite `spool` with the body of the response."""
        is_sent = False
        try:
            channel = Channel(self._ensure_started(), self._create_supervisor(job))
            channel.send_object(job.environ)
            spool.seek(0)
            is_sent = True
            channel.send_stream(iter(partial(spool.read, MAX_FRAME_BYTES), b""))
            head: ResponseHead = channel.receive_object()
            spool.seek(0)
            spool.truncate()
            for chunk in channel.receive_stream():
                spool.write(chunk)
            spool.flush()
        except (_ProcessError, OSError, EOFError) as error:
            self._kill_process()
            reason = _describe_failure(error)
            if not isinstance(error, _ClientDisconnected):
                self.failed_at = time.monotonic()
                log.error("a pool process %s", reason)
            outcome = "and nothing was changed; try again"
            if job.is_write and is_sent:
                outcome = (
                    "so the write may or may not have been applied; with a key, it is safe to send again"
                )
            raise Unavailable(f"the process for this request {reason}, {outcome}") from None
        self.failed_at = float("-inf")
        return head

    def _create_supervisor(self, job: _Job) -> Callable[[], None]:
        """Return a function that raises `_ProcessError` once `job` must be cancelled."""
        started_at = time.monotonic()

        def check_job() -> None:
            elapsed_seconds = time.monotonic() - started_at
            self._check_progress(elapsed_seconds, job.timeout_seconds)
            if elapsed_seconds > _MIN_SECONDS_BEFORE_CANCELLATION and job.is_abandoned():
                raise _ClientDisconnected("was cancelled because the client disconnected")

        return check_job

    def _check_progress(self, elapsed_seconds: float, timeout_seconds: float) -> None:
        """Raise `_ProcessError` if the process has been stopped or has run out of time."""
        if self._is_stopped():
            raise _ProcessError("was stopped by a signal")
        if elapsed_seconds > timeout_seconds:
            raise _ProcessError(f"exceeded its timeout of {timeout_seconds:.0f} seconds")

    def _ensure_started(self) -> socket.socket:
        """Return the socket of a process that is ready for a job, starting one if necessary."""
        if self._running:
            process, connection = self._running
            if process.poll() is None and not self._is_stopped():
                return connection
            log.error("an idle pool process exited or was stopped by a signal")
            self._kill_process()
        connection, child_connection = socket.socketpair()
        with child_connection, ExitStack() as on_error:
            on_error.enter_context(connection)
            command = [sys.executable, *_PROCESS_ARGUMENTS]
            process = subprocess.Popen(command, stdin=child_connection.fileno(), stdout=sys.stderr)
            self._running = process, connection
            on_error.pop_all()
        connection.settimeout(_POLL_INTERVAL_SECONDS)
        started_at = time.monotonic()
        channel = Channel(
            connection,
            lambda: self._check_progress(time.monotonic() - started_at, limits.MIN_POOL_TIMEOUT_SECONDS),
        )
        channel.send_object(self._app_arguments)
        channel.receive_object()
        return connection

    def _is_stopped(self) -> bool:
        """Return whether the process is suspended, as by SIGSTOP."""
        assert self._running
        process, _ = self._running
        try:
            return os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WNOHANG | os.WNOWAIT) is not None
        except ChildProcessError:
            return False

    def _kill_process(self) -> None:
        """Kill the process, if there is one. The database rolls back its open transaction."""
        if self._running:
            process, connection = self._running
            self._running = None
            process.kill()
            connection.close()
            # A process in uninterruptible sleep cannot exit yet, and `subprocess` reaps it later.
            with suppress(subprocess.TimeoutExpired):
                process.wait(limits.LOCK_TIMEOUT_SECONDS)


def _describe_failure(error: Exception) -> str:
    """Return what happened to a process whose job ended with `error`, as a predicate."""
    if isinstance(error, EOFError | ConnectionError):
        return "exited"
    if isinstance(error, OSError):
        return f"failed ({error.strerror})"
    return str(error)


def _spool_request_body(environ: WSGIEnvironment, spool: IO[bytes]) -> None:
    """Write the request's body to `spool`, unless its route takes none and so has not begun to read it."""
    if environ_keys.BODY_PREFIX not in environ:
        return
    try:
        for chunk in iter_body_chunks(environ):
            spool.write(chunk)
        spool.flush()
    except OSError as error:
        raise Unavailable(
            f"cannot spool the body to a temporary file: {error.strerror}; nothing was changed"
        ) from None


def _stream_spool(spool: IO[bytes], resources: ExitStack) -> Iterator[bytes]:
    """Return the chunks of `spool`. `resources` is closed when the iterator ends or is discarded."""

    def generate_chunks() -> Iterator[bytes]:
        with resources:
            yield b""
            spool.seek(0)
            yield from iter(partial(spool.read, MAX_FRAME_BYTES), b"")

    chunks = generate_chunks()
    # A generator runs its cleanup only if it has started.
    next(chunks)
    return chunks
