"""The decision, from a request's estimated cost, to run it inline, run it in the pool, or reject it."""

import time
from collections.abc import Callable
from functools import partial
from threading import Semaphore
from typing import Protocol
from wsgiref.types import WSGIApplication, WSGIEnvironment

from beliefdb import limits
from beliefdb.api.cost import UNKNOWN_COST, Cost
from beliefdb.concurrency.limiter import create_overload_error
from beliefdb.concurrency.lru_cache import ThreadSafeLRUCache

# Each thread that computes delays every other thread by one GIL switch interval for each system call, so
# inline reads that take longer than this run only a few at a time.
_MAX_UNTHROTTLED_MICROSECONDS = 15_000
_MAX_CONCURRENT_THROTTLED_READS = 2
# An ill-conditioned regression needs arbitrary precision, which no estimate can foresee. So inline requests
# from this estimate up are timed, and one that is too slow sends its successors to the pool for a while.
_MIN_MEASURED_MICROSECONDS = 5_000
_MAX_MEASURED_SECONDS = 0.5
_POOLED_SECONDS = 600
_MAX_SLOW_SUBJECTS = 10_000

type BodyCallback = Callable[[bytes], None]


class RequestPool(Protocol):
    """Processes that run the same application."""

    def run_request(
        self,
        environ: WSGIEnvironment,
        timeout_seconds: float,
        is_write: bool,
        on_success: BodyCallback | None = None,
    ) -> WSGIApplication:
        """Return the response to the request, or raise Unavailable.

        `on_success` is called with the body of a response whose status is 200, unless it is very long.
        """

    def check_ready(self) -> None:
        """Raise Unavailable if the pool cannot run requests."""


class Scheduler:
    """Runs each request where its cost allows. Without a `pool`, all that it accepts run inline."""

    def __init__(self) -> None:
        self.pool: RequestPool | None = None
        self._throttle = Semaphore(_MAX_CONCURRENT_THROTTLED_READS)
        self._pooled_until: ThreadSafeLRUCache[str, float] = ThreadSafeLRUCache(
            _MAX_SLOW_SUBJECTS, lambda _: 1
        )

    def run_request[Result](
        self,
        environ: WSGIEnvironment,
        cost: Cost,
        is_write: bool,
        advice: str,
        run_inline: Callable[[], Result],
        on_pooled_success: BodyCallback | None,
        subject: str,
    ) -> Result | WSGIApplication:
        """Return the result of `run_inline` or the pool's response, or raise TooLarge with `advice`.

        `subject` is the name of the request's belief, or else its route.
        """
        if cost.max_microseconds >= _MIN_MEASURED_MICROSECONDS:
            run_inline = partial(self._run_measured, run_inline, subject)
            if time.monotonic() < (self._pooled_until.get(subject) or 0):
                cost += UNKNOWN_COST
        if not cost.fits_inline():
            cost.check_limits(advice)
            if self.pool is not None:
                return self.pool.run_request(environ, cost.get_timeout_seconds(), is_write, on_pooled_success)
        # Writes need no throttle, because one thread at a time commits them.
        if is_write or self.pool is None or cost.max_microseconds <= _MAX_UNTHROTTLED_MICROSECONDS:
            return run_inline()
        if not self._throttle.acquire(timeout=limits.LOCK_TIMEOUT_SECONDS):
            raise create_overload_error("slow requests")
        try:
            return run_inline()
        finally:
            self._throttle.release()

    def check_ready(self) -> None:
        """Raise Unavailable if there is a pool and it cannot run requests."""
        if self.pool is not None:
            self.pool.check_ready()

    def _run_measured[Result](self, run_inline: Callable[[], Result], subject: str) -> Result:
        """Return the result of `run_inline`, and record `subject` as slow if it uses too much CPU time."""
        start_seconds = time.thread_time()
        try:
            return run_inline()
        finally:
            if time.thread_time() - start_seconds > _MAX_MEASURED_SECONDS:
                self._pooled_until.put(subject, time.monotonic() + _POOLED_SECONDS)
