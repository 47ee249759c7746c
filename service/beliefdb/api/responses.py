"""Responses, as minimal WSGI applications that work with and without Flask's request context."""

import logging
from collections.abc import Iterable, Iterator
from http import HTTPStatus
from urllib.parse import quote
from wsgiref.types import StartResponse, WSGIEnvironment

import msgspec

from beliefdb import limits
from beliefdb.api.request_body import has_unread_body, send_and_drain_request_body
from beliefdb.concurrency.limiter import ConcurrencyLimiter
from beliefdb.errors import FAILED_EXPORT_MARKER

log = logging.getLogger(__name__)

type Headers = Iterable[tuple[str, str]]

_STATUS_LINES = {status.value: f"{status.value} {status.phrase}" for status in HTTPStatus}

download_limiter = ConcurrencyLimiter("downloads in progress", limits.MAX_CONCURRENT_DOWNLOADS)
# The hook converts numpy scalars to Python numbers.
encode_json = msgspec.json.Encoder(enc_hook=lambda value: value.tolist()).encode


class Response[Body](msgspec.Struct, frozen=True):
    """A response with a status and headers. A body of bytes is sent as it is, and any other as JSON."""

    body: Body
    status: int = 200
    headers: Headers = ()
    media_type: str = "application/json"

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        content = self.body if isinstance(self.body, bytes) else encode_json(self.body) + b"\n"
        headers = [
            ("Content-Type", self.media_type),
            ("Content-Length", str(len(content))),
            ("X-Content-Type-Options", "nosniff"),
            *self.headers,
        ]
        start_response(_STATUS_LINES[self.status], headers)
        if self.status >= HTTPStatus.BAD_REQUEST and has_unread_body(environ):
            return send_and_drain_request_body(content, environ)
        return [content]


class StreamingResponse:
    """A file download that is sent while it is generated.

    A slow client occupies a thread, so it holds a download slot from its creation until its last chunk.
    """

    def __init__(
        self, chunks: Iterator[bytes], media_type: str, file_name: str, headers: Headers = ()
    ) -> None:
        self._chunks = self._hold_download_slot(chunks)
        next(self._chunks)
        self._headers = [
            ("Content-Type", media_type),
            ("Content-Disposition", f"attachment; filename*=UTF-8''{quote(file_name, safe='')}"),
            ("X-Content-Type-Options", "nosniff"),
            *headers,
        ]

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        start_response(_STATUS_LINES[200], self._headers)
        return self._chunks

    @staticmethod
    def _hold_download_slot(chunks: Iterator[bytes]) -> Iterator[bytes]:
        """Acquire a slot, yield an empty chunk, and then yield `chunks`. Closing it releases the slot."""
        with download_limiter:
            yield b""
            try:
                yield from chunks
            except Exception:
                # The status has been sent, and a server may terminate the body as if it were complete.
                log.exception("an export failed")
                yield FAILED_EXPORT_MARKER
