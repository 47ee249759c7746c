"""Define the interface through which the client sends requests, over HTTP or in process."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple, Protocol

# The server returns 503 when it is overloaded, and a reverse proxy can return any of these.
RETRYABLE_STATUSES = (408, 429, 502, 503, 504)


class TransportResponse(NamedTuple):
    """Hold a response's status code, its headers by lowercase name, and the chunks of its body."""

    status: int
    headers: Mapping[str, str]
    chunks: Iterable[bytes]


class Transport(Protocol):
    """Deliver requests to the service. `address` is the URL of the server or database, for messages."""

    address: str

    def send_request(
        self, method: str, target: str, body: bytes | None, headers: Mapping[str, str], stream: bool
    ) -> TransportResponse:
        """Send a request, and return its response, whatever the status.

        `target` is the path with its query string. If `stream` is true, the body is read as it is iterated.
        """

    def close(self) -> None:
        """Release the open connections."""
