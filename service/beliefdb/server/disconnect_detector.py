"""Detecting that the client of a request has disconnected, on Linux.

granian closes the socket of a client that disconnects, but it neither tells a WSGI application nor reveals
which socket a request came from. So this module looks for any socket of this process that could still be
waiting for the response. If the client's address has several such connections, the client counts as
connected until all of them have closed or been served.
"""

import socket
import struct
import sys
from pathlib import Path
from time import perf_counter
from wsgiref.types import WSGIEnvironment

from beliefdb.api import environ_keys

# The fields tcpi_last_data_sent and tcpi_last_data_recv of Linux's `struct tcp_info`, in milliseconds.
_TCP_INFO = struct.Struct("44xI4xI")
_DESCRIPTOR_DIRECTORY = Path("/proc/self/fd")
_CLOCK_TOLERANCE_SECONDS = 0.05
# The time that a request can spend in granian's queue, before the application starts its timer.
_QUEUE_ALLOWANCE_SECONDS = 2


class DisconnectDetector:
    """Tracks the connections that could belong to the request `environ`, whose body has been read."""

    def __init__(self, environ: WSGIEnvironment) -> None:
        self._environ = environ
        # Nothing is sent on the request's connection after it arrives, except for "100 Continue".
        self._silent_since = perf_counter() if "HTTP_EXPECT" in environ else environ[environ_keys.STARTED_AT]
        self._candidates: list[int] | None = None

    def is_disconnected(self) -> bool:
        """Return whether no connection is waiting for the response. It is False if that is unknown."""
        if sys.platform != "linux":
            return False
        if self._candidates is None:
            try:
                self._candidates = [int(path.name) for path in _DESCRIPTOR_DIRECTORY.iterdir()]
            except OSError:
                return False
        while self._candidates and not self._could_be_waiting(self._candidates[-1]):
            self._candidates.pop()
        return not self._candidates

    def _could_be_waiting(self, descriptor: int) -> bool:
        """Return whether `descriptor` is a connection from the client's address with a pending request."""
        now = perf_counter()
        idle_times = self._get_idle_times(descriptor)
        if idle_times is None:
            return False
        seconds_since_send, seconds_since_receive = idle_times
        # A kernel that does not track these times reports zeros.
        if seconds_since_send == seconds_since_receive == 0:
            return True
        if seconds_since_send < now - self._silent_since - _CLOCK_TOLERANCE_SECONDS:
            return False
        # A request can arrive in the same clock tick as the previous response, and then only its age tells.
        max_request_age = now - self._environ[environ_keys.STARTED_AT] + _QUEUE_ALLOWANCE_SECONDS
        return seconds_since_receive < seconds_since_send or seconds_since_receive <= max_request_age

    def _get_idle_times(self, descriptor: int) -> tuple[float, float] | None:
        """Return the seconds since data was last sent and received, or None for another file or peer."""
        try:
            connection = socket.socket(fileno=descriptor)
        except OSError:
            return None
        try:
            tcp_info = connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _TCP_INFO.size)
            endpoints = connection.getpeername()[0], str(connection.getsockname()[1])
        except OSError:
            return None
        finally:
            connection.detach()
        client_address = self._environ["REMOTE_ADDR"].removeprefix("::ffff:")
        if (endpoints[0].removeprefix("::ffff:"), endpoints[1]) != (
            client_address,
            self._environ["SERVER_PORT"],
        ):
            return None
        sent_milliseconds, received_milliseconds = _TCP_INFO.unpack(tcp_info)
        return sent_milliseconds / 1000, received_milliseconds / 1000
