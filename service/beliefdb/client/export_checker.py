"""Detect an incomplete export from its content.

The HTTP framing is not enough: a proxy that reads the server's response until the connection closes, as
with HTTP/1.0, passes a truncated body on as a complete one.
"""

from collections.abc import Iterator

from beliefdb.client.transport import TransportResponse
from beliefdb.errors import FAILED_EXPORT_MARKER, Internal, Unavailable

# This exceeds the length of a receipt line, whose longest field is the belief's name.
_TAIL_BYTES = 4096


def iter_checked_chunks(response: TransportResponse, export_format: str) -> Iterator[bytes]:
    """Yield the chunks of the export in `response`, and then raise an error if it is incomplete.

    JSON lines end with a receipt. CSV has no closing line, so it must contain the hash that the response's
    Beliefdb-Hash header names. That row is the last, unless a redaction during the export added more.
    """
    last_hash = response.headers.get("beliefdb-hash", "").encode()
    has_last_row = False
    tail = b""
    for chunk in response.chunks:
        yield chunk
        tail = tail[-_TAIL_BYTES:] + chunk
        has_last_row = has_last_row or (export_format == "csv" and last_hash in tail)
    if tail.endswith(FAILED_EXPORT_MARKER):
        raise Internal("the export failed and is incomplete; the server's log has the cause")
    has_receipt = tail[:-1].rpartition(b"\n")[2].startswith(b'{"receipt":')
    if not (tail.endswith(b"\n") and (has_last_row if export_format == "csv" else has_receipt)):
        raise Unavailable("the export is incomplete, because its connection closed early; export it again")
