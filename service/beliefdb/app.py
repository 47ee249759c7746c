"""The application factory: the API and the pages."""

import logging

from beliefdb import settings
from beliefdb.api.app import ApiApp
from beliefdb.api.authentication import AuthMode
from beliefdb.api.forwarded_prefix import ForwardedPrefixMiddleware
from beliefdb.api.middleware import RequestLoggingMiddleware
from beliefdb.ledger import Ledger
from beliefdb.web import register_pages
lazy from beliefdb.store.migration import upgrade_database

log = logging.getLogger(__name__)


def build_app(ledger: Ledger, auth_mode: AuthMode) -> ApiApp:
    """Return a Flask application that serves the API and the pages over `ledger`."""
    app = ApiApp(ledger, auth_mode)
    register_pages(app)
    return app


def create_app(database: str | None = None) -> ApiApp:
    """Migrate `database`, and return a Flask application for any WSGI server. It always requires tokens."""
    database_url = database or settings.get_database_url()
    upgrade_database(database_url)
    ledger = Ledger(database_url)
    if not ledger.tokens.list_tokens():
        log.warning(
            "beliefdb needs a token, and none has been created. Run: %s", settings.CREATE_TOKEN_COMMAND
        )
    # The ledger reconnects on demand, so processes that are forked after this share no connection.
    ledger.close()
    app = build_app(ledger, AuthMode.REQUIRED)
    app.wsgi_app = RequestLoggingMiddleware(ForwardedPrefixMiddleware(app.wsgi_app))  # type: ignore[method-assign]
    return app
