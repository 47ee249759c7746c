"""The Flask application that serves the API."""

from functools import cached_property
from io import BytesIO
from typing import IO, Any
from wsgiref.types import WSGIApplication

import flask
from werkzeug.exceptions import HTTPException, InternalServerError

from beliefdb import limits
from beliefdb.api import error_handlers
from beliefdb.api.authentication import AuthMode
from beliefdb.api.context import EXTENSION_NAME, ApiContext
from beliefdb.api.request_body import read_body
from beliefdb.api.routes import BLUEPRINTS
from beliefdb.errors import Refusal
from beliefdb.ledger import Ledger


class BufferedRequest(flask.Request):
    """A request whose body goes through `read_body`, so a hook can read it before the handler does."""

    @cached_property
    def stream(self) -> IO[bytes]:
        """The complete body."""
        return BytesIO(read_body(self.environ, self.max_content_length or limits.MAX_BODY_BYTES))


class ApiApp(flask.Flask):
    """A Flask application with the API's blueprints and error handlers."""

    request_class = BufferedRequest

    def __init__(self, ledger: Ledger, auth_mode: AuthMode) -> None:
        super().__init__("beliefdb", static_folder=None)
        self.ledger = ledger
        self.context = self.extensions[EXTENSION_NAME] = ApiContext(ledger, auth_mode)
        # Merging would redirect a write for the empty name to another route.
        self.url_map.merge_slashes = False
        for blueprint in BLUEPRINTS:
            self.register_blueprint(blueprint)
        self.register_error_handler(Refusal, _handle_refusal)
        self.register_error_handler(HTTPException, _handle_http_exception)
        self.register_error_handler(InternalServerError, _handle_unexpected_error)

    def log_exception(self, exc_info: Any) -> None:
        """Log an unhandled exception. Flask's own message would include the path."""
        error_handlers.log_unexpected_error(exc_info[1])


def _handle_refusal(error: Refusal) -> WSGIApplication:
    """Respond to one of beliefdb's errors."""
    # The traceback would keep a large body alive until the next garbage collection.
    return error_handlers.build_problem_response(error.with_traceback(None), flask.request.environ)


def _handle_http_exception(error: HTTPException) -> WSGIApplication:
    """Respond to an error that Flask or a hook raised."""
    return error_handlers.handle_http_exception(error, flask.request.environ)


def _handle_unexpected_error(error: InternalServerError) -> WSGIApplication:
    """Respond to an unhandled exception, which Flask has logged, without revealing it."""
    return _handle_refusal(error_handlers.create_internal_error())
