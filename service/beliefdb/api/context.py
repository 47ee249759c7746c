"""The services that all requests of one application share."""

from flask import current_app

from beliefdb.api.authentication import Authenticator, AuthMode
from beliefdb.api.belief_cache import BeliefCache
from beliefdb.api.scheduler import Scheduler
from beliefdb.ledger import Ledger

EXTENSION_NAME = "beliefdb"


class ApiContext:
    """The ledger, the authenticator, the response cache and the scheduler."""

    def __init__(self, ledger: Ledger, auth_mode: AuthMode) -> None:
        self.ledger = ledger
        self.authenticator = Authenticator(ledger.tokens, ledger.sessions, auth_mode)
        self.belief_cache = BeliefCache(ledger.reader)
        self.scheduler = Scheduler()


def get_current_context() -> ApiContext:
    """Return the context of the Flask application that is handling the current request."""
    context: ApiContext = current_app.extensions[EXTENSION_NAME]
    return context
