"""Encode requests, and decode responses into structs or typed errors."""

import secrets
import time
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Protocol
from urllib.parse import quote

import msgspec

from beliefdb.client.error_decoder import decode_error
from beliefdb.client.export_checker import iter_checked_chunks
from beliefdb.client.serialization import encode_body, format_query_string, to_label
from beliefdb.client.transport import Transport, TransportResponse
from beliefdb.errors import Internal, Invalid, Refusal
from beliefdb.schemas.responses import BulkObservationResponse, WriteReceipt
from beliefdb.validation import strings
from beliefdb.validation.structured_fields import format_quoted_string

_JSON_HEADERS = {"Content-Type": "application/json"}


class _Page(Protocol):
    """Describe a paginated response."""

    @property
    def next(self) -> str | int | None:
        """Return the `after` parameter of the next page, or None on the last page."""


class Session:
    """Send JSON requests through a transport, and raise a `Refusal` for each error response."""

    def __init__(self, transport: Transport) -> None:
        self.transport = transport

    def get_json[T](self, response_type: type[T], path: str, /, **query: Any) -> T:
        """Send a GET request, and decode the response as `response_type`."""
        response, _ = self.send_request(response_type, "GET", path, None, query)
        return response

    def post_json[T](self, response_type: type[T], path: str, body: Mapping[str, Any], /, **query: Any) -> T:
        """Send `body` in a POST request, and decode the response as `response_type`."""
        response, _ = self.send_request(response_type, "POST", path, encode_body(body), query)
        return response

    def observe_many(self, body: bytes, key: str | None, dry_run: bool) -> list[WriteReceipt]:
        """Send the encoded bulk request `body`, and return a receipt for each batch, or none in a dry run."""
        query = {"dry_run": dry_run or None}
        try:
            response, _ = self.send_request(
                BulkObservationResponse, "POST", "/v1/observations", body, query, key
            )
        except Refusal as error:
            error.key = key
            raise
        return response.receipts or []

    def preview_batches(self, body: bytes, names: list[str]) -> BulkObservationResponse:
        """Send the bulk request `body` as a dry run, which reports the totals and posteriors of `names`."""
        query = {"dry_run": True, "totals": join_names(names or None), "posteriors": bool(names) or None}
        response, _ = self.send_request(BulkObservationResponse, "POST", "/v1/observations", body, query)
        return response

    def iter_pages[P: _Page](self, page_type: type[P], path: str, /, **query: Any) -> Iterator[P]:
        """Yield the pages of a list, requesting each one only when the iteration reaches it."""
        while True:
            page = self.get_json(page_type, path, **query)
            yield page
            if page.next is None:
                return
            query["after"] = page.next

    def send_request[T](
        self,
        response_type: type[T],
        method: str,
        path: str,
        body: bytes | None,
        query: Mapping[str, Any],
        key: str | None = None,
    ) -> tuple[T, TransportResponse]:
        """Send a request, and return the decoded body and the response.

        `key` is sent as the Idempotency-Key header.
        """
        headers = _JSON_HEADERS
        if key is not None:
            _validate_header_key(key)
            # The server removes one level of quoting.
            header_value = format_quoted_string(key) if key.strip().startswith('"') else key
            headers = _JSON_HEADERS | {"Idempotency-Key": header_value}
        target = path + format_query_string(query)
        response = self._send_checked_request(method, target, body, headers, stream=False)
        try:
            return msgspec.json.decode(b"".join(response.chunks), type=response_type), response
        except msgspec.DecodeError as error:
            raise Internal(
                f"{self.transport.address} returned a body that is not a beliefdb response: {error}"
            ) from error

    def stream_bytes(self, path: str, /, **query: Any) -> Iterable[bytes]:
        """Send a GET request, and return the chunks of the response body without decoding them."""
        target = path + format_query_string(query)
        return self._send_checked_request("GET", target, None, {}, stream=True).chunks

    def stream_export(self, path: str, export_format: str) -> Iterator[bytes]:
        """Yield the chunks of the export at `path`, and then raise an error if it is incomplete."""
        target = path + format_query_string({"format": export_format})
        response = self._send_checked_request("GET", target, None, {}, stream=True)
        yield from iter_checked_chunks(response, export_format)

    def _send_checked_request(
        self, method: str, target: str, body: bytes | None, headers: Mapping[str, str], stream: bool
    ) -> TransportResponse:
        """Send a request through the transport, and return its response or raise the error that it holds."""
        response = self.transport.send_request(method, target, body, headers, stream)
        if response.status >= 300:
            raise decode_error(response, self.transport.address)
        return response


def get_belief_path(name: str, suffix: str = "") -> str:
    """Return the URL path of belief `name`, followed by `suffix`.

    The name is validated here because one that contains a slash would address a different route.
    """
    return f"/v1/beliefs/{quote(_validate_name(name), safe='')}{suffix}"


def join_names(names: Iterable[str] | None) -> str | None:
    """Join the belief `names` with slashes, which a name cannot contain, for use as one query parameter."""
    if names is None:
        return None
    if isinstance(names, str):
        raise Invalid("beliefs is a string; expected a list of names")
    return "/".join(map(_validate_name, names))


def generate_key() -> str:
    """Return a random idempotency key. Its timestamp prefix keeps new keys adjacent in the database index."""
    return f"{time.time_ns() // 1_000_000:x}-{secrets.token_hex(10)}"


def _validate_name(name: object) -> str:
    """Convert `name` to a string, and return it if it is a valid belief name."""
    return strings.validate_name(to_label(name))


def _validate_header_key(key: object) -> None:
    """Raise Invalid unless `key` can be sent in an HTTP header."""
    if not (isinstance(key, str) and key and key.isascii() and key.isprintable()):
        raise Invalid(
            "key of a bulk request must be printable ASCII; to use other characters, set key on each batch"
        )
