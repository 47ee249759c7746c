"""Manage browser sessions. A browser stores an expiring session secret, never the token itself."""

import secrets
from datetime import timedelta

from beliefdb.auth.permissions import Principal
from beliefdb.auth.tokens import SECRET_BYTES, create_principal, hash_secret
from beliefdb.store import Database, Transaction
from beliefdb.validation import timestamps

SESSION_LIFETIME = timedelta(hours=12)
# A session that expires later than this from now was created while the clock was ahead, and is rejected.
_MAX_REMAINING_LIFETIME = SESSION_LIFETIME + timedelta(hours=1)


class SessionService:
    """Create, delete and authenticate browser sessions."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def create_session(self, token_secret: str) -> str:
        """Create a session for the token with `token_secret`, and return the session's secret."""
        session_secret = secrets.token_urlsafe(SECRET_BYTES)
        now = timestamps.get_current_time()
        expires_at = timestamps.to_microseconds(now + SESSION_LIFETIME)

        def insert_session(transaction: Transaction) -> None:
            """Delete the expired sessions, and insert the new one."""
            transaction.delete_expired_sessions(timestamps.to_microseconds(now))
            transaction.insert_session(hash_secret(session_secret), hash_secret(token_secret), expires_at)

        self._database.run_write(insert_session)
        return session_secret

    def delete_session(self, session_secret: str) -> None:
        """Delete the session with `session_secret`, if it exists."""
        self._database.run_write(lambda transaction: transaction.delete_session(hash_secret(session_secret)))

    def find_principal(self, session_secret: str) -> Principal | None:
        """Return the session's principal, or None if it is unknown or expired or its token is revoked."""
        session_hash = hash_secret(session_secret)
        now = timestamps.get_current_time()
        min_expiry = timestamps.to_microseconds(now)
        max_expiry = timestamps.to_microseconds(now + _MAX_REMAINING_LIFETIME)
        token = self._database.run_read(
            lambda queries: queries.get_session_token(session_hash, min_expiry, max_expiry)
        )
        return create_principal(token) if token else None
