"""The connection between a worker and a pool process, which carries length-prefixed frames."""

import pickle
import socket
import struct
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

lazy from beliefdb.ledger.read.decayed_sums import CacheItem

MAX_FRAME_BYTES = 2**18
_LENGTH_PREFIX = struct.Struct("!I")


class ResponseHead(NamedTuple):
    """What a pool process sends before the body of a response."""

    status: str
    headers: list[tuple[str, str]]
    error_code: str | None
    # The decayed sums that the request computed, which let the worker run later requests itself.
    decayed_sums: list[CacheItem]


class Channel:
    """Sends and receives objects and byte streams over `connection`.

    `poll` is called before each socket operation, and again after each timeout of the socket. It can raise
    an exception to abandon the transfer, after which the channel is unusable.
    """

    def __init__(self, connection: socket.socket, poll: Callable[[], None] = lambda: None) -> None:
        self._connection = connection
        self._poll = poll

    def send_object(self, value: object) -> None:
        """Send `value`, pickled."""
        self.send_stream([pickle.dumps(value)])

    def receive_object(self) -> Any:
        """Return the next object. Raise EOFError if the peer has closed the connection."""
        return pickle.loads(b"".join(self.receive_stream()))

    def send_stream(self, chunks: Iterable[bytes]) -> None:
        """Send `chunks` in frames of up to `MAX_FRAME_BYTES`, and then an empty frame."""
        for chunk in chunks:
            for start in range(0, len(chunk), MAX_FRAME_BYTES):
                self._send_frame(chunk[start : start + MAX_FRAME_BYTES])
        self._send_frame(b"")

    def receive_stream(self) -> Iterator[bytes]:
        """Yield the frames of the next stream."""
        while length := _LENGTH_PREFIX.unpack(self._receive_bytes(_LENGTH_PREFIX.size))[0]:
            yield self._receive_bytes(length)

    def _send_frame(self, content: bytes) -> None:
        """Send the length of `content`, and then `content`."""
        unsent = memoryview(_LENGTH_PREFIX.pack(len(content)) + content)
        while unsent:
            self._poll()
            with suppress(TimeoutError):
                unsent = unsent[self._connection.send(unsent) :]

    def _receive_bytes(self, length: int) -> bytes:
        """Return exactly `length` bytes."""
        received = b""
        while len(received) < length:
            self._poll()
            with suppress(TimeoutError):
                chunk = self._connection.recv(length - len(received))
                if not chunk:
                    raise EOFError
                received += chunk
        return received
