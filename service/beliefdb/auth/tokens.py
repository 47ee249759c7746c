"""Manage named API tokens. Only the hash of a token's secret is stored."""

import hashlib
import math
import secrets
import time
from collections.abc import Sequence

from beliefdb import limits
from beliefdb.auth.permissions import PERMISSIONS, Permission, Principal
from beliefdb.concurrency.batcher import Batcher, DrainQueue
from beliefdb.errors import Exists, NotFound, format_value
from beliefdb.store import Database, Queries, Transaction
from beliefdb.store.rows import TokenRow
from beliefdb.validation import strings, timestamps

# The lifetime of each process's token cache. Creating or revoking a token sleeps this long, so the change
# is in effect on every server when the call returns.
TOKEN_CACHE_SECONDS = 0.5
# The number of random bytes in the secret of a token or a session.
SECRET_BYTES = 32


class TokenService:
    """Create and revoke tokens, and authenticate them against a short-lived cache."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._principals_by_hash: dict[str, Principal] = {}
        self._has_any_token = False
        self._cache_expires_at = -math.inf
        self._reload_batcher: Batcher[None, None] = Batcher(self._reload_cache, "requests")

    def create_token(self, name: str, permission: Permission, prefix: str = "") -> str:
        """Create a token with `permission` on the beliefs whose names start with `prefix`.

        Return the token's secret, which cannot be retrieved later.
        """
        secret = f"bdb_{secrets.token_urlsafe(SECRET_BYTES)}"
        if prefix:
            prefix = strings.validate_key(prefix, "prefix", limits.MAX_NAME_LENGTH)
        token = TokenRow(
            name=strings.validate_name(name),
            hash=hash_secret(secret),
            rights=permission,
            prefix=prefix,
            created_at=timestamps.to_microseconds(timestamps.get_current_time()),
        )

        def insert_token(transaction: Transaction) -> None:
            """Insert the token, or raise `Exists`, which rolls the transaction back."""
            if not transaction.insert_token(token):
                raise Exists(
                    f"a token named {format_value(name)} already exists; revoke it, or choose another name"
                )

        self._database.run_write(insert_token)
        time.sleep(TOKEN_CACHE_SECONDS)
        return secret

    def revoke_token(self, name: str) -> None:
        """Revoke the active token called `name`, or raise `NotFound` if there is none."""
        name = strings.validate_name(name)
        now = timestamps.to_microseconds(timestamps.get_current_time())
        was_revoked = self._database.run_write(lambda transaction: transaction.revoke_token(name, now))
        if not was_revoked:
            raise NotFound(f"no active token is named {format_value(name)}")
        time.sleep(TOKEN_CACHE_SECONDS)

    def list_tokens(self) -> list[TokenRow]:
        """Return all tokens from the database, including revoked ones."""
        return self._database.run_read(Queries.list_tokens)

    def find_principal(self, secret: str) -> Principal | None:
        """Return the principal of the active token with `secret`, or None if there is none."""
        self._refresh_cache_if_expired()
        return self._principals_by_hash.get(hash_secret(secret))

    def has_any_token(self) -> bool:
        """Return whether a token has ever been created, even if it has been revoked."""
        if not self._has_any_token:
            self._refresh_cache_if_expired()
        return self._has_any_token

    def _refresh_cache_if_expired(self) -> None:
        """Reload the cache if it has expired. Concurrent callers share one reload."""
        if time.monotonic() >= self._cache_expires_at:
            self._reload_batcher.submit_item(None)

    def _reload_cache(self, drain_queue: DrainQueue[None]) -> Sequence[None]:
        """Reload the cache unless an earlier batch already has, and return None for each queued caller."""
        queued_items = drain_queue()
        started_at = time.monotonic()
        if started_at >= self._cache_expires_at:
            tokens = self.list_tokens()
            self._principals_by_hash = {
                token.hash: create_principal(token) for token in tokens if token.revoked_at is None
            }
            if tokens:
                self._has_any_token = True
            self._cache_expires_at = started_at + TOKEN_CACHE_SECONDS
        return queued_items


def create_principal(token: TokenRow) -> Principal:
    """Return the principal of `token`, with the token's permission and all those that it implies."""
    permissions = PERMISSIONS[: PERMISSIONS.index(token.rights) + 1]
    return Principal(token.name, frozenset(permissions), token.prefix)


def hash_secret(secret: str) -> str:
    """Return the SHA-256 hex digest of `secret`. With 256 random bits, a secret needs no slow hash."""
    return hashlib.sha256(secret.encode()).hexdigest()
