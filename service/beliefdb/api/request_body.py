"""Reading request bodies. A stalled client occupies a thread, so concurrent uploads are limited."""

from collections.abc import Iterator
from contextlib import suppress
from wsgiref.types import WSGIEnvironment

from beliefdb import limits
from beliefdb.api import environ_keys
from beliefdb.concurrency.limiter import ConcurrencyLimiter
from beliefdb.errors import Malformed, TooLarge, Unavailable

_MEBIBYTE = 2**20
# A worker decodes only a body that is shorter than this.
_PREFIX_BYTES = 2**17
_MAX_DRAINED_MEBIBYTES = 1024

upload_limiter = ConcurrencyLimiter("uploads in progress", limits.MAX_CONCURRENT_UPLOADS)
# For bodies that need no token, and bodies that are read only to be discarded.
anonymous_upload_limiter = ConcurrencyLimiter("unauthenticated uploads", limits.MAX_ANONYMOUS_UPLOADS)


def read_body(environ: WSGIEnvironment, max_bytes: int = limits.MAX_BODY_BYTES) -> bytes:
    """Return the complete request body. It is kept in `environ`, so a later call returns it again."""
    body: bytes | None = environ.get(environ_keys.BODY)
    if body is not None:
        return body
    body = environ[environ_keys.BODY] = b"".join(iter_body_chunks(environ, max_bytes))
    return body


def is_body_large(environ: WSGIEnvironment) -> bool:
    """Return whether even decoding the body would be slow. Only a body of unknown length is read for this."""
    content_length = _get_content_length(environ)
    return (len(read_body_prefix(environ)) if content_length is None else content_length) >= _PREFIX_BYTES


def read_body_prefix(environ: WSGIEnvironment, max_bytes: int = limits.MAX_BODY_BYTES) -> bytes:
    """Return the start of the body, which is all of it unless the body is large."""
    prefix: bytes | None = environ.get(environ_keys.BODY_PREFIX)
    if prefix is not None:
        return prefix
    content_length = _get_content_length(environ)
    if content_length is not None and content_length > max_bytes:
        raise _create_too_large_error(max_bytes)
    length = _PREFIX_BYTES if content_length is None else min(content_length, _PREFIX_BYTES)
    with upload_limiter:
        prefix = environ[environ_keys.BODY_PREFIX] = bytes(environ["wsgi.input"].read(length))
    return prefix


def iter_body_chunks(environ: WSGIEnvironment, max_bytes: int = limits.MAX_BODY_BYTES) -> Iterator[bytes]:
    """Yield the body from its start, and then raise an error if it is truncated or exceeds `max_bytes`."""
    prefix = read_body_prefix(environ, max_bytes)
    yield prefix
    length = len(prefix)
    content_length = _get_content_length(environ)
    if length == _PREFIX_BYTES:
        end = max_bytes + 1 if content_length is None else content_length
        with upload_limiter:
            while length < end and (chunk := environ["wsgi.input"].read(min(end - length, _MEBIBYTE))):
                length += len(chunk)
                yield chunk
    if length > max_bytes:
        raise _create_too_large_error(max_bytes)
    # WSGI servers deliver a truncated body without an error.
    if content_length not in (None, length):
        raise Malformed(f"the body is truncated: {length:,} of {content_length:,} bytes arrived")


def has_body(environ: WSGIEnvironment) -> bool:
    """Return whether the request's headers announce a body."""
    return environ.get("CONTENT_LENGTH", "0") not in ("", "0") or "HTTP_TRANSFER_ENCODING" in environ


def has_unread_body(environ: WSGIEnvironment) -> bool:
    """Return whether the request has a body that `read_body` has not consumed."""
    return has_body(environ) and environ_keys.BODY not in environ


def send_and_drain_request_body(response_body: bytes, environ: WSGIEnvironment) -> Iterator[bytes]:
    """Yield `response_body`, and then discard the unread request body.

    Most clients send the whole request before they read, and would otherwise get a broken pipe.
    """
    yield response_body
    if environ.get("wsgi.input_terminated") and "HTTP_EXPECT" not in environ:
        with suppress(Unavailable), anonymous_upload_limiter, upload_limiter:
            for _ in range(_MAX_DRAINED_MEBIBYTES):
                if not environ["wsgi.input"].read(_MEBIBYTE):
                    break


def _get_content_length(environ: WSGIEnvironment) -> int | None:
    """Return the body's length, or None if it is unknown and the server signals its end."""
    if content_length := environ.get("CONTENT_LENGTH"):
        return int(content_length)
    return None if environ.get("wsgi.input_terminated") else 0


def _create_too_large_error(max_bytes: int) -> TooLarge:
    """Return the error for a body of more than `max_bytes`."""
    limit = f"{max_bytes // _MEBIBYTE} MiB" if max_bytes >= _MEBIBYTE else f"{max_bytes:,} bytes"
    return TooLarge(f"the body is over the limit of {limit}; split it into batches")
