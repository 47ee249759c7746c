"""Conversion of exceptions to RFC 9457 problem responses."""

import logging
from http import HTTPStatus
from wsgiref.types import WSGIEnvironment

from werkzeug.exceptions import HTTPException, MethodNotAllowed, NotFound
from werkzeug.wsgi import get_path_info

from beliefdb.api import environ_keys
from beliefdb.api.responses import Headers, Response
from beliefdb.errors import Internal, Refusal, Unauthorized, Unavailable, format_value
from beliefdb.schemas.responses import ProblemResponse

log = logging.getLogger(__name__)

_MEDIA_TYPE = "application/problem+json"
_HEADERS_BY_STATUS = {
    Unavailable.status: [("Retry-After", "1")],
    Unauthorized.status: [("WWW-Authenticate", 'Bearer realm="beliefdb"')],
}


def get_error_headers(status: int) -> list[tuple[str, str]]:
    """Return the headers that a response with `status` needs."""
    return _HEADERS_BY_STATUS.get(status, [])


def log_unexpected_error(error: BaseException | None) -> None:
    """Log `error` without the request's path, which can hold a belief's name."""
    log.error("a request failed", exc_info=error)


def create_internal_error() -> Internal:
    """Return the error that a client sees in place of an unexpected exception."""
    return Internal("internal server error; see the server's log for the cause")


def build_problem_response(error: Refusal, environ: WSGIEnvironment) -> Response[ProblemResponse]:
    """Return the response for one of beliefdb's errors, and record its code in `environ`."""
    problem = ProblemResponse(
        type="about:blank",
        title=HTTPStatus(error.status).phrase,
        status=error.status,
        code=error.code,
        detail=str(error),
        index=error.batch,
        field=error.field,
        related_field=error.related_field,
        row_index=error.row_index,
    )
    return _build_response(problem, get_error_headers(error.status), environ)


def handle_http_exception(error: HTTPException, environ: WSGIEnvironment) -> Response[ProblemResponse]:
    """Return the response for a routing error, or for a call to `flask.abort` in a hook."""
    status = HTTPStatus(error.code or 500)
    path = format_value("/" + get_path_info(environ).lstrip("/"))
    detail = error.description or status.phrase
    headers = [(name, value) for name, value in error.get_headers() if name != "Content-Type"]
    if isinstance(error, NotFound):
        detail = f"no route has the path {path}"
    elif isinstance(error, MethodNotAllowed):
        allowed_methods = ", ".join(sorted(error.valid_methods or []))
        detail = f"{path} does not take {format_value(environ['REQUEST_METHOD'])}; it takes {allowed_methods}"
        headers = [("Allow", allowed_methods)]
    problem = ProblemResponse(
        type="about:blank", title=status.phrase, status=status.value, code=status.name.lower(), detail=detail
    )
    return _build_response(problem, headers, environ)


def _build_response(
    problem: ProblemResponse, headers: Headers, environ: WSGIEnvironment
) -> Response[ProblemResponse]:
    """Wrap `problem` in a response, and record its code for the metrics and the log."""
    environ[environ_keys.ERROR_CODE] = problem.code
    return Response(problem, problem.status, headers, _MEDIA_TYPE)
