"""Configure a urllib3 connection pool with the client's retry policy."""

import random
import time
from ssl import SSLCertVerificationError
from typing import Any, Self, override

from urllib3 import BaseHTTPResponse, HTTPConnectionPool, HTTPResponse, Retry, connection_from_url
from urllib3.connection import HTTPConnection, HTTPSConnection
from urllib3.exceptions import HTTPError, InvalidHeader

from beliefdb.client.transport import RETRYABLE_STATUSES

_INITIAL_BACKOFF_SECONDS = 0.1
_MAX_BACKOFF_SECONDS = 5
_MAX_JITTER_FACTOR = 1.5
_MAX_RETRY_AFTER_SECONDS = 60


def create_pool(url: str, timeout: float, retries: int) -> HTTPConnectionPool:
    """Return a thread-safe pool of connections to the host of `url`. It ignores proxy variables."""
    retry_policy = _RetryPolicy(
        total=retries,
        # Every write has an idempotency key, so every method is safe to retry.
        allowed_methods=None,
        status_forcelist=RETRYABLE_STATUSES,
        # Return the last response, which has the server's error message.
        raise_on_status=False,
        # If true, a 413 with Retry-After would be retried. `_RetryPolicy.sleep` reads the header.
        respect_retry_after_header=False,
    )
    # A maxsize of 0 makes the queue of idle connections unbounded, so any number of threads can reuse theirs.
    pool = connection_from_url(url, timeout=timeout, retries=retry_policy, maxsize=0)
    pool.ConnectionCls = _HttpsConnection if pool.scheme == "https" else _HttpConnection
    return pool


def get_root_cause(error: BaseException) -> BaseException:
    """Return the socket, TLS or http.client error that the urllib3 `error` wraps, or else `error` itself."""
    if isinstance(error, HTTPError):
        for cause in (error.__cause__, *error.args):
            if isinstance(cause, BaseException):
                return get_root_cause(cause)
    return error


class _RetryPolicy(Retry):
    """Retry with exponential backoff and jitter, starting with the first retry."""

    @override
    def increment(self, *args: Any, **kwargs: Any) -> Self:
        """Count a failed attempt. Do not count a stale connection, and never retry a certificate error."""
        if error := kwargs.get("error"):
            cause = get_root_cause(error)
            if isinstance(cause, _StaleConnectionError):
                return self
            if isinstance(cause, SSLCertVerificationError):
                raise error
        if self._get_retry_after_seconds(kwargs.get("response")) > _MAX_RETRY_AFTER_SECONDS:
            # An earlier retry would be rejected too, so end the attempts with this response.
            return Retry.increment(self.new(total=0), *args, **kwargs)
        return super().increment(*args, **kwargs)

    @override
    def sleep(self, response: BaseHTTPResponse | None = None) -> None:
        """Sleep for the longer of the backoff and the Retry-After of `response`."""
        failure_count = len(self.history)
        if failure_count == 0:
            return
        jitter_factor = random.uniform(1, _MAX_JITTER_FACTOR)
        backoff = _INITIAL_BACKOFF_SECONDS * 2 ** (failure_count - 1)
        retry_after = self._get_retry_after_seconds(response)
        delay = min(max(backoff, retry_after) * jitter_factor, _MAX_BACKOFF_SECONDS)
        time.sleep(max(delay, retry_after))

    def _get_retry_after_seconds(self, response: BaseHTTPResponse | None) -> float:
        """Return the delay in the Retry-After of `response`, which is seconds or a date, or else 0."""
        if response is None:
            return 0
        try:
            return self.get_retry_after(response) or 0
        except InvalidHeader, ValueError:
            return 0


class _StaleConnectionError(ConnectionError):
    """Signal that a reused connection turned out to be closed."""


class _HttpConnection(HTTPConnection):
    """Distinguish the failure of a reused connection from the failure of a new one.

    urllib3 polls an idle connection before it reuses it. The poll misses a close that is still in transit,
    and a connection that a load balancer has dropped silently.
    """

    _is_reused = False

    @override
    def connect(self) -> None:
        self._is_reused = False
        super().connect()

    @override
    def getresponse(self) -> HTTPResponse:  # type: ignore[override]
        try:
            response = super().getresponse()
        except ConnectionError as error:
            if self._is_reused:
                raise _StaleConnectionError from error
            raise
        self._is_reused = True
        return response


class _HttpsConnection(_HttpConnection, HTTPSConnection):
    """Add the behavior of `_HttpConnection` to a TLS connection."""
