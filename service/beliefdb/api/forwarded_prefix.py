"""The middleware that mounts the application under the sub-path that a reverse proxy names."""

import re
from collections.abc import Iterable
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from beliefdb.api.error_handlers import build_problem_response
from beliefdb.errors import Malformed, format_value

# Any client can send the header, so it must not be able to name another host, as "//host" would.
_PREFIX_PATTERN = re.compile(r"(?:/(?!\.\.?(?:/|$))[\w.~-]+)*/?", re.ASCII)


class ForwardedPrefixMiddleware:
    """Sets SCRIPT_NAME to the X-Forwarded-Prefix header, unless the WSGI server has set it.

    The proxy removes the prefix from the path, so the header affects only the URLs in the response.
    """

    def __init__(self, app: WSGIApplication) -> None:
        self._app = app

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        prefix = environ.get("HTTP_X_FORWARDED_PREFIX")
        if prefix and not environ.get("SCRIPT_NAME"):
            if not _PREFIX_PATTERN.fullmatch(prefix):
                error = Malformed(
                    f"X-Forwarded-Prefix is {format_value(prefix)}; expected a path such as /beliefdb, "
                    'of ASCII letters, digits and "._~-"'
                )
                return build_problem_response(error, environ)(environ, start_response)
            environ["SCRIPT_NAME"] = prefix.removesuffix("/")
        return self._app(environ, start_response)
