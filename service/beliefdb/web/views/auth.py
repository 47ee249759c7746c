"""The pages for signing in with a token, and for signing out."""

import re

from flask import redirect, request, url_for
from flask.typing import ResponseReturnValue
from werkzeug import Response

from beliefdb.api.authentication import SESSION_COOKIE, get_session_secret
from beliefdb.api.context import get_current_context
from beliefdb.auth.sessions import SESSION_LIFETIME
from beliefdb.errors import Malformed, Refusal, Unauthorized
from beliefdb.settings import CREATE_TOKEN_COMMAND
from beliefdb.web.blueprint import PageBlueprint
from beliefdb.web.page_context import get_form, render_page

blueprint = PageBlueprint("auth_pages", __name__)

# A path on this server. A second slash or a backslash would make it an open redirect.
_LOCAL_URL_PATTERN = re.compile(r"/(?!/)[!-\[\]-~]*")


@blueprint.declare_page("GET", "/sign-in", permission=None)
def show_sign_in_form(error: Refusal | None = None) -> ResponseReturnValue:
    """Show the form that asks for a token."""
    # granian delivers a header that has a non-ASCII byte as an empty one.
    if error is None and request.environ.get("HTTP_COOKIE") == "":
        error = Malformed(
            "the session cookie cannot be read, because another cookie for this host has a non-ASCII "
            "character; delete that cookie in the browser, and sign in again"
        )
    return render_page("sign_in.html", error, create_token_command=CREATE_TOKEN_COMMAND)


@blueprint.declare_page("POST", "/sign-in", permission=None)
def sign_in() -> ResponseReturnValue:
    """Create a session for the posted token, and redirect to the page that the visitor requested."""
    ledger, form = get_current_context().ledger, get_form()
    token, next_url = form.get("token", ""), form.get("next", "")
    if ledger.tokens.find_principal(token) is None:
        return show_sign_in_form(Unauthorized("the token is unknown or revoked", field="token"))
    if not _LOCAL_URL_PATTERN.fullmatch(next_url):
        next_url = url_for("belief_pages.list_beliefs")
    if previous_secret := get_session_secret(request.environ):
        ledger.sessions.delete_session(previous_secret)
    secret = ledger.sessions.create_session(token)
    return _redirect_with_cookie(next_url, secret, int(SESSION_LIFETIME.total_seconds()))


@blueprint.declare_page("POST", "/sign-out", permission=None)
def sign_out() -> ResponseReturnValue:
    """Delete the session and its cookie."""
    get_form()  # checks the Origin header
    get_current_context().ledger.sessions.delete_session(get_session_secret(request.environ))
    return _redirect_with_cookie(url_for(".show_sign_in_form"), "", 0)


def _redirect_with_cookie(url: str, secret: str, max_age_seconds: int) -> Response:
    """Return a redirect to `url` that sets the session cookie to `secret`."""
    response = redirect(url, 303)
    # The Origin header shows whether the browser uses TLS, even behind a proxy.
    is_secure = str(request.origin).startswith("https:")
    response.set_cookie(
        SESSION_COOKIE,
        secret,
        max_age_seconds,
        # Under a sub-path, the host's other applications must not receive or overwrite the session.
        path=request.script_root or "/",
        secure=is_secure,
        httponly=True,
        samesite="Lax",
    )
    return response
