"""The middleware that assigns request ids, and records metrics and log lines."""

import itertools
import logging
import re
import secrets
from collections.abc import Iterable
from time import perf_counter
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from beliefdb.api import environ_keys
from beliefdb.observability import json_logging, metrics

log = logging.getLogger(__name__)

_REQUEST_ID_PATTERN = re.compile(r"[\w.:-]{1,64}", re.ASCII)


class RequestLoggingMiddleware:
    """Adds an X-Request-Id header to each response, and records the request when its response starts."""

    def __init__(self, app: WSGIApplication) -> None:
        self._app = app
        self._id_prefix = secrets.token_hex(4)
        self._request_numbers = itertools.count()

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        start_time = environ[environ_keys.STARTED_AT] = perf_counter()
        request_id = environ.get("HTTP_X_REQUEST_ID", "")
        if not request_id or not _REQUEST_ID_PATTERN.fullmatch(request_id):
            request_id = f"{self._id_prefix}-{next(self._request_numbers):x}"
        environ[environ_keys.REQUEST_ID] = request_id
        json_logging.request_id.set(request_id)

        def start_recorded_response(status: str, headers: list[tuple[str, str]], *exc_info: Any) -> Any:
            _record_request(environ, status[:3], perf_counter() - start_time)
            return start_response(status, [*headers, ("X-Request-Id", request_id)], *exc_info)

        return self._app(environ, start_recorded_response)


def _record_request(environ: WSGIEnvironment, status: str, seconds: float) -> None:
    """Update the metrics, and write a log line."""
    # Paths and unknown methods are never recorded: they hold users' text, and have unbounded cardinality.
    route = environ.get(environ_keys.ROUTE, "")
    method = environ["REQUEST_METHOD"] if route else ""
    metrics.REQUEST_SECONDS.record_value(seconds, method, route, status)
    if error_code := environ.get(environ_keys.ERROR_CODE):
        metrics.ERROR_COUNT.record_value(1, error_code)
    level = logging.WARNING if status >= "500" else logging.INFO
    if log.isEnabledFor(level):
        fields = {
            "method": method,
            "route": route,
            "status": int(status),
            "code": error_code,
            "seconds": round(seconds, 5),
        }
        log.log(level, "answered", extra={"fields": fields})
