"""The current page request: its API client, its query and form fields, and the rendering of its template."""

import hashlib
import hmac
import secrets
from contextlib import nullcontext
from typing import Any, cast

from flask import Response, current_app, g, render_template, request
from werkzeug.datastructures import MultiDict

from beliefdb import limits
from beliefdb.api.app import ApiApp
from beliefdb.api.authentication import ANONYMOUS, get_session_secret
from beliefdb.api.error_handlers import get_error_headers
from beliefdb.api.request_body import anonymous_upload_limiter
from beliefdb.client import Client
from beliefdb.client.wsgi_transport import WsgiTransport
from beliefdb.errors import Forbidden, Refusal

FORM_KEY_PREFIX = "form-"


class StaleForm(Forbidden):
    """A form from this server has the CSRF token of another session, such as one before a sign-in."""


def create_client() -> Client:
    """Return an in-process API client with the visitor's permissions."""
    return Client.from_transport(WsgiTransport(cast(ApiApp, current_app), g.principal))


def get_all_query_args() -> MultiDict[str, str]:
    """Return the query parameters, without the empty ones that a form submits."""
    return MultiDict([(name, value) for name, value in request.args.items(multi=True) if value])


def get_query_args(*names: str) -> dict[str, Any]:
    """Return the non-empty query parameters among `names`."""
    args = get_all_query_args()
    return {name: args[name] for name in names if name in args}


def get_form() -> dict[str, str]:
    """Return the non-blank form fields: of a POST's body after a CSRF check, or else of the query."""
    if "form" not in g:
        fields = _read_posted_form() if request.method == "POST" else get_all_query_args()
        g.form = {
            name: value.strip().replace("\r\n", "\n") for name, value in fields.items() if value.strip()
        }
    form: dict[str, str] = g.form
    return form


def compute_form_key() -> str:
    """Return an idempotency key that is the same for a resubmitted form, and differs for a new one."""
    fields = sorted((name, value) for name, value in get_form().items() if name != "csrf")
    return FORM_KEY_PREFIX + hashlib.sha256(repr(fields).encode()).hexdigest()[:32]


def render_page(template_name: str, error: Refusal | None = None, **context: Any) -> Response:
    """Render a page for the visitor. After an `error`, its form shows the submitted values again."""
    form = get_form()
    defaults = {
        "nonce": form.get("nonce") or secrets.token_hex(16),
        "args": get_all_query_args(),
        "form": form,
    }
    return render_html(template_name, error, **defaults | context)


def render_html(template_name: str, error: Refusal | None = None, **context: Any) -> Response:
    """Render a template as a response with the status of `error`. It needs no authenticated visitor."""
    principal = g.get("principal", ANONYMOUS)
    # The macros have no template context, and read the error from here.
    g.error = error
    html = render_template(
        template_name,
        error=error,
        actor=principal.actor,
        may_write="write" in principal.permissions,
        may_administer="admin" in principal.permissions,
        csrf=_compute_csrf_token(),
        **context,
    )
    status = error.status if error else 200
    # User input can hold lone surrogates, which UTF-8 cannot encode.
    return Response(html.encode(errors="replace"), status, get_error_headers(status), mimetype="text/html")


def _read_posted_form() -> MultiDict[str, str]:
    """Parse the posted form, and check that one of this server's pages sent it."""
    # Anyone can post to the sign-in page, so anonymous requests get lower limits.
    is_anonymous = not g.principal.permissions
    request.max_content_length = limits.MAX_SIGN_IN_BYTES if is_anonymous else limits.MAX_BODY_BYTES
    request.max_form_memory_size = limits.MAX_BODY_BYTES
    with anonymous_upload_limiter if is_anonymous else nullcontext():
        form = request.form
    # Browsers send Origin with every POST, and the authenticator has checked its value.
    if request.origin is None:
        raise Forbidden("the Origin header is missing; expected a form from this server's pages")
    # Signing in or out needs no CSRF token, because another tab can have changed the session.
    has_valid_token = hmac.compare_digest(form.get("csrf", "").encode(), _compute_csrf_token().encode())
    if not (is_anonymous or has_valid_token):
        raise StaleForm("this form was opened in another session; send it again")
    return form


def _compute_csrf_token() -> str:
    """Return a token that is derived from the session's secret, and so unknown to other sites."""
    return hashlib.sha256(f"csrf {get_session_secret(request.environ)}".encode()).hexdigest()
