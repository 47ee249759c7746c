"""Send the client's requests to a server over HTTP."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from urllib.parse import urlsplit

# Importing urllib3 takes about 30 ms, which a local client does not need to spend.
lazy from urllib3 import BaseHTTPResponse, HTTPConnectionPool
lazy from urllib3.exceptions import ClosedPoolError, HTTPError

from beliefdb.client.transport import TransportResponse
from beliefdb.errors import Invalid, Unavailable, escape_control_characters
lazy from beliefdb.client.connection_pool import create_pool, get_root_cause

_URL_PATTERN = re.compile(
    r"https?://(?:\[[\w:.]+\]|[\w.-]+)(?::(?P<port>\d{1,5}))?(?:/[\w./%~-]*)?", re.ASCII
)
_MAX_PORT = 65535
_CHUNK_SIZE = 2**16


class HttpTransport:
    """Implement `Transport` with pooled connections and retries. It is safe across threads and forks."""

    def __init__(self, url: str, token: str | None, timeout: float, retries: int) -> None:
        """Validate `url` and `token`. Each attempt waits up to `timeout` seconds."""
        _validate_url(url)
        self.address = url
        self._base_path = urlsplit(url).path.rstrip("/")
        self._auth_headers = _build_auth_headers(token)
        self._timeout = timeout
        self._retries = retries
        # A forked child that shared its parent's connections would read the parent's responses.
        self._pools_by_pid = {os.getpid(): create_pool(url, timeout, retries)}

    def send_request(
        self, method: str, target: str, body: bytes | None, headers: Mapping[str, str], stream: bool
    ) -> TransportResponse:
        """Implement `Transport.send_request`. Raise Unavailable if the last attempt gets no response."""
        try:
            response = self._open_response(method, target, body, headers, stream)
        except HTTPError as error:
            raise self._build_unavailable_error(error) from error
        response_headers = {name.lower(): value for name, value in response.headers.items()}
        chunks = self._iter_chunks(response) if stream else [response.data]
        return TransportResponse(response.status, response_headers, chunks)

    def close(self) -> None:
        """Close this process's idle connections. A later request opens a new one."""
        if pool := self._pools_by_pid.pop(os.getpid(), None):
            pool.close()

    def _get_pool(self) -> HTTPConnectionPool:
        """Return this process's pool, creating it after a fork or after `close`."""
        pid = os.getpid()
        if pool := self._pools_by_pid.get(pid):
            return pool
        return self._pools_by_pid.setdefault(pid, create_pool(self.address, self._timeout, self._retries))

    def _open_response(
        self, method: str, target: str, body: bytes | None, headers: Mapping[str, str], stream: bool
    ) -> BaseHTTPResponse:
        """Send a request through the pool, which retries it, and return the last response."""
        while True:
            # If another thread calls `close` between two attempts, continue with a new pool.
            with suppress(ClosedPoolError):
                return self._get_pool().urlopen(
                    method,
                    self._base_path + target,
                    body,
                    {**self._auth_headers, **headers},
                    redirect=False,
                    preload_content=not stream,
                    decode_content=False,
                )

    def _iter_chunks(self, response: BaseHTTPResponse) -> Iterator[bytes]:
        """Yield the body of `response` in chunks. Raise Unavailable if it is truncated."""
        with response:
            try:
                yield from response.stream(_CHUNK_SIZE)
            except HTTPError as error:
                raise self._build_unavailable_error(error) from error

    def _build_unavailable_error(self, error: HTTPError) -> Unavailable:
        """Return an Unavailable error that names the server's address and the root cause of `error`."""
        cause = get_root_cause(error)
        reason = cause.strerror if isinstance(cause, OSError) and cause.strerror else str(cause)
        reason = escape_control_characters(reason)
        return Unavailable(f"no response from {self.address} ({reason}); is `beliefdb serve` running there?")


def _validate_url(url: str) -> None:
    """Raise Invalid unless `url` is an HTTP or HTTPS URL without credentials or a query string."""
    match = _URL_PATTERN.fullmatch(url)
    if match is None or int(match["port"] or 0) > _MAX_PORT:
        # The message omits `url`, which may contain a password or be a token passed by mistake.
        raise Invalid("url is invalid; expected a URL such as http://127.0.0.1:8000, with no user or query")


def _build_auth_headers(token: str | None) -> dict[str, str]:
    """Return the Authorization header for `token`, or no headers if there is no token."""
    if not token:
        return {}
    token = token.strip()
    if not re.fullmatch(r"[!-~]+", token):
        raise Invalid("token has an invalid character; expected printable ASCII without spaces")
    return {"Authorization": f"Bearer {token}"}
