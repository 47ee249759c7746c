"""Authentication by token or session, and the checks that protect a server without tokens.

A page on any site can make a browser send requests to such a server: cross-origin, or under the site's own
name after DNS rebinding to 127.0.0.1. The Origin header reveals the first, and the Host header the second.
"""

import re
from enum import Enum, auto
from functools import lru_cache
from wsgiref.types import WSGIEnvironment

from msgspec import Struct

from beliefdb.api import environ_keys
from beliefdb.auth.permissions import OWNER, Permission, Principal
from beliefdb.auth.sessions import SessionService
from beliefdb.auth.tokens import TokenService
from beliefdb.errors import Forbidden, Unauthorized, format_value
from beliefdb.settings import CREATE_TOKEN_COMMAND, is_loopback

SESSION_COOKIE = "beliefdb_session"
ANONYMOUS = Principal(None, frozenset())

_HOST_HEADER_PATTERN = re.compile(r"(?:\[([^\]]+)\]|([^:]+))(?::\d+)?")
_SESSION_COOKIE_PATTERN = re.compile(rf"(?:^|;) *{SESSION_COOKIE}=([\w-]*)", re.ASCII)


class AuthMode(Enum):
    """Whether requests need a token."""

    REQUIRED = auto()
    # Local requests need none until the first token is created. Only for a server bound to loopback.
    OPTIONAL_ON_LOOPBACK = auto()


class Authenticator(Struct, frozen=True):
    """Determines the principal of a request."""

    tokens: TokenService
    sessions: SessionService
    mode: AuthMode

    def authenticate_request(
        self, environ: WSGIEnvironment, permission: Permission | None, accepts_cookie: bool
    ) -> Principal:
        """Return the request's principal, after checking that it has `permission`.

        If `permission` is None, the request needs no token, and a local one needs no database access.
        """
        host, origin = environ.get("HTTP_HOST", ""), environ.get("HTTP_ORIGIN")
        # Either scheme is valid, because a proxy can terminate TLS.
        if origin is not None and origin not in (f"http://{host}", f"https://{host}"):
            raise Forbidden(f"Origin is {format_value(origin)}; cross-origin requests are not allowed")
        remote_reason = _explain_why_remote(environ, host)
        if remote_reason and self._is_token_optional():
            raise Forbidden(
                f"{remote_reason}. Until a token is created, this server accepts only local requests"
            )
        if permission is None:
            return ANONYMOUS
        principal: Principal | None = environ.get(environ_keys.PRINCIPAL)
        if principal is None:
            principal = OWNER if self._is_token_optional() else self._identify_client(environ, accepts_cookie)
        principal.require_permission(permission)
        return principal

    def _is_token_optional(self) -> bool:
        """Return whether local requests are accepted without a token."""
        return self.mode is AuthMode.OPTIONAL_ON_LOOPBACK and not self.tokens.has_any_token()

    def _identify_client(self, environ: WSGIEnvironment, accepts_cookie: bool) -> Principal:
        """Return the principal of the bearer token or, if there is none, of the session cookie."""
        scheme, _, token = environ.get("HTTP_AUTHORIZATION", "").partition(" ")
        # A header with another scheme, such as Basic, holds the credentials of a proxy.
        if scheme.lower() != "bearer":
            session_secret = get_session_secret(environ) if accepts_cookie else ""
            if session_secret and (principal := self.sessions.find_principal(session_secret)):
                return principal
            raise Unauthorized(
                'this server needs the header "Authorization: Bearer TOKEN"; '
                f"its operator creates a token with `{CREATE_TOKEN_COMMAND}`"
            )
        if (principal := self.tokens.find_principal(token.strip())) is None:
            raise Unauthorized("the token is unknown or revoked")
        return principal


def get_session_secret(environ: WSGIEnvironment) -> str:
    """Return the value of the session cookie, or an empty string.

    The other cookies are not parsed: they belong to other applications on the host, and can be malformed.
    """
    match = _SESSION_COOKIE_PATTERN.search(environ.get("HTTP_COOKIE", ""))
    return match[1] if match else ""


def _explain_why_remote(environ: WSGIEnvironment, host: str) -> str | None:
    """Return the reason why the request does not count as local, or None if it does."""
    if not _is_loopback_host_header(host):
        return f"Host is {format_value(host)}; expected localhost or a loopback address"
    if "HTTP_X_FORWARDED_FOR" in environ or "HTTP_FORWARDED" in environ:
        return "the request came through a proxy"
    if not is_loopback(environ.get("REMOTE_ADDR") or "localhost"):
        return "the client's address is not a loopback address"
    return None


@lru_cache(maxsize=64)
def _is_loopback_host_header(header: str) -> bool:
    """Return whether the Host `header` names a loopback address, with or without a port."""
    match = _HOST_HEADER_PATTERN.fullmatch(header)
    return match is not None and is_loopback(match[1] or match[2])
