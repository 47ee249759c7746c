"""Calling the API's handlers without Flask's request context, and therefore without its hooks."""

import re
from collections.abc import Iterable
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from werkzeug.exceptions import HTTPException

from beliefdb.api import error_handlers
from beliefdb.api.app import ApiApp
from beliefdb.api.context import ApiContext
from beliefdb.api.route import Route
from beliefdb.api.routes import ROUTES, beliefs
from beliefdb.errors import Refusal

_ROUTES_BY_ENDPOINT = {route.endpoint: route for route in ROUTES}
_FAST_PATH_HANDLERS = beliefs.get_belief, beliefs.observe_batch


class FastPathMiddleware:
    """Serves the two busiest routes directly, because Flask's contexts cost more than a whole read.

    Only `beliefdb serve` installs it, as it has no hooks to run.
    """

    def __init__(self, app: ApiApp) -> None:
        self._app = app
        self._routes_by_method = {
            route.method: (re.compile(route.path.replace("<name>", "([^/]+)")), route)
            for route in ROUTES
            if route.handler in _FAST_PATH_HANDLERS
        }

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        if candidate := self._routes_by_method.get(environ["REQUEST_METHOD"]):
            path_pattern, route = candidate
            if match := path_pattern.fullmatch(environ["PATH_INFO"]):
                name = match[1].encode("latin-1").decode(errors="replace")
                response = _call_route(route, self._app.context, environ, {"name": name})
                return response(environ, start_response)
        return self._app(environ, start_response)


def dispatch_in_process(app: ApiApp, environ: WSGIEnvironment) -> WSGIApplication:
    """Return the response to an API request that a page or a local client makes within this process."""
    try:
        endpoint, path_parameters = app.url_map.bind_to_environ(environ).match()
    except HTTPException as error:
        return error_handlers.handle_http_exception(error, environ)
    return _call_route(_ROUTES_BY_ENDPOINT[endpoint], app.context, environ, dict(path_parameters))


def _call_route(
    route: Route, context: ApiContext, environ: WSGIEnvironment, path_parameters: dict[str, Any]
) -> WSGIApplication:
    """Return the response of `route`, with errors handled as the application's error handlers do."""
    try:
        return route.handle_request(context, environ, path_parameters)
    except Refusal as error:
        # The traceback would keep a large body alive until the next garbage collection.
        return error_handlers.build_problem_response(error.with_traceback(None), environ)
    except Exception as error:
        error_handlers.log_unexpected_error(error)
        return error_handlers.build_problem_response(error_handlers.create_internal_error(), environ)
