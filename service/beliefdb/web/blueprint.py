"""The blueprint class of the pages, which adds authentication, security headers and HTML error pages."""

from collections.abc import Callable
from http import HTTPStatus
from typing import Any, NamedTuple
from urllib.parse import quote

from flask import Blueprint, Response, g, redirect, request, url_for
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import InternalServerError

from beliefdb.api import environ_keys
from beliefdb.api.context import get_current_context
from beliefdb.api.cost import UNKNOWN_COST
from beliefdb.api.error_handlers import create_internal_error
from beliefdb.api.request_body import is_body_large, read_body_prefix
from beliefdb.auth.permissions import Permission
from beliefdb.errors import Refusal, Unauthorized
from beliefdb.web.page_context import StaleForm, render_html

CONTENT_SECURITY_POLICY = (
    "default-src 'none'; img-src 'self'; style-src 'self'; script-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_DEFAULT_HEADERS = {
    "Content-Security-Policy": CONTENT_SECURITY_POLICY,
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
# Back can show the response to a POST only from the browser's cache, and only in the same session.
_POSTED_PAGE_HEADERS = {"Cache-Control": "private, no-cache", "Vary": "Cookie"}


class Page(NamedTuple):
    """A page's method and URL rule, and the permission that it requires, or None if it is public."""

    method: str
    path: str
    permission: Permission | None


class PageBlueprint(Blueprint):
    """A blueprint in which every view declares the permission that it requires."""

    def __init__(self, name: str, import_name: str, *, html_errors: bool = True) -> None:
        """Create a blueprint. Without `html_errors`, its errors are JSON problems, as in the API."""
        super().__init__(name, import_name, template_folder="../templates")
        self.pages: list[Page] = []
        self.after_request(_add_default_headers)
        if html_errors:
            self.register_error_handler(Refusal, _render_error)
            self.register_error_handler(InternalServerError, lambda _: _render_error(create_internal_error()))

    def declare_page[View: Callable[..., ResponseReturnValue]](
        self, method: str, path: str, *, permission: Permission | None, is_slow: bool = False
    ) -> Callable[[View], View]:
        """Return a decorator that registers a view, which runs with the visitor in `g.principal`.

        Each API request that a view makes has its own cost estimate. The view of a posted form runs as a
        whole in the server's pool if the form is large, or if `is_slow` says that its own work can be slow.
        """

        def register_view(view: View) -> View:
            def authenticate_and_dispatch(**path_parameters: Any) -> ResponseReturnValue:
                request.environ[environ_keys.ROUTE] = path
                # A cookie may authorize a write here, because every form is checked for a CSRF token.
                context = get_current_context()
                g.principal = context.authenticator.authenticate_request(
                    request.environ, permission, accepts_cookie=True
                )
                if "name" in path_parameters:
                    g.principal.check_name_in_scope(path_parameters["name"])
                pool = context.scheduler.pool
                is_write = method == "POST" and permission is not None
                if pool is not None and is_write and (is_slow or is_body_large(request.environ)):
                    read_body_prefix(request.environ)
                    return pool.run_request(request.environ, UNKNOWN_COST.get_timeout_seconds(), is_write)
                return view(**path_parameters)

            self.pages.append(Page(method, path, permission))
            self.add_url_rule(path, view.__name__, authenticate_and_dispatch, methods=[method])
            return view

        return register_view


def _add_default_headers(response: Response) -> Response:
    """Set the security and cache headers that the view has not set."""
    headers = _DEFAULT_HEADERS | _POSTED_PAGE_HEADERS if request.method == "POST" else _DEFAULT_HEADERS
    for name, value in headers.items():
        response.headers.setdefault(name, value)
    return response


def _render_error(error: Refusal) -> ResponseReturnValue:
    """Redirect an unauthenticated visitor to the sign-in page, and show any other `error` as a page."""
    request.environ[environ_keys.ERROR_CODE] = error.code
    if isinstance(error, StaleForm):
        return render_html("resend.html", error, fields=request.form)
    if not isinstance(error, Unauthorized):
        return render_html("problem.html", error, title=HTTPStatus(error.status).phrase)
    next_url = quote(request.script_root + request.path)
    if query_string := request.environ.get("QUERY_STRING"):
        next_url += f"?{query_string}"
    unsaved = "1" if request.method == "POST" else None
    return redirect(url_for("auth_pages.show_sign_in_form", next=next_url, unsaved=unsaved), 303)
