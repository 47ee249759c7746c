"""Convert an error response, from beliefdb or from a proxy in front of it, to a typed error."""

from http.client import responses as reason_phrases

import msgspec

from beliefdb import errors
from beliefdb.client.transport import RETRYABLE_STATUSES, TransportResponse
from beliefdb.schemas.responses import ProblemResponse

_REDIRECT_STATUSES = (301, 302, 303, 307, 308)
# The classes for a response that has none of beliefdb's error codes. 404 is absent, because NotFound means
# that a belief does not exist.
_ERROR_CLASSES_BY_STATUS: dict[int, type[errors.Refusal]] = {
    400: errors.Malformed,
    401: errors.Unauthorized,
    403: errors.Forbidden,
    **dict.fromkeys((413, 414, 431), errors.TooLarge),
    **dict.fromkeys((*_REDIRECT_STATUSES, *RETRYABLE_STATUSES), errors.Unavailable),
}


def decode_error(response: TransportResponse, address: str) -> errors.Refusal:
    """Return the error for `response`, which came from `address` and whose status is not a success."""
    default_class = _ERROR_CLASSES_BY_STATUS.get(response.status, errors.Internal)
    try:
        problem = msgspec.json.decode(b"".join(response.chunks), type=ProblemResponse)
    except msgspec.DecodeError, UnicodeDecodeError:
        return default_class(errors.escape_control_characters(_describe_proxy_response(response, address)))
    error = errors.ERROR_CLASSES_BY_CODE.get(problem.code, default_class)(
        errors.escape_control_characters(problem.detail),
        field=problem.field,
        related_field=problem.related_field,
        row_index=problem.row_index,
    )
    error.batch = problem.index
    return error


def _describe_proxy_response(response: TransportResponse, address: str) -> str:
    """Return a message with the status of `response`, and its Location or Retry-After header."""
    status = f"{response.status} {reason_phrases.get(response.status, '')}".rstrip()
    message = f"{address} returned status {status}, which is not a beliefdb response"
    if response.status in _REDIRECT_STATUSES and (location := response.headers.get("location")):
        # Following it would send the token and the data to an address that the caller did not choose.
        return f"{message}; it redirects to {location:.200}, and url must be the final address"
    if retry_after := response.headers.get("retry-after"):
        return f"{message}; Retry-After is {retry_after:.40}"
    return message
