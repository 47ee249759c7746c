"""Replace the connections to a Postgres server that has stopped being the primary.

A demoted server still answers reads, with stale data. Since version 14, Postgres reports whether it is
read-only with the response to any statement, so the check costs no round trip.
"""

import math
import time
from typing import Any, NamedTuple

from sqlalchemy.exc import DisconnectionError

# A connection that was opened to a read-only server is replaced after this long, because the address may
# have moved to the new primary since.
_READ_ONLY_LIFETIME_SECONDS = 1
_INFO_KEY = "failover"
_IS_NEW_INFO_KEY = "is_new"


class _ConnectionState(NamedTuple):
    """Describe a connection when it was opened. `opened_at` is from `time.monotonic`."""

    libpq_connection: Any
    opened_at: float
    was_read_only: bool


class FailoverMonitor:
    """Track the connections to one database. The parameter `info` is a connection's `Connection.info`."""

    def __init__(self) -> None:
        self._expired_at = -math.inf

    def register_connection(self, driver_connection: Any, pool_entry: Any) -> None:
        """Record the state of a new connection. This handles the pool's `connect` event."""
        libpq_connection = driver_connection.pgconn
        state = _ConnectionState(libpq_connection, time.monotonic(), _is_read_only(libpq_connection))
        pool_entry.info[_INFO_KEY] = state
        pool_entry.info[_IS_NEW_INFO_KEY] = True

    def reject_expired_connection(self, _driver_connection: Any, pool_entry: Any, _proxy: Any) -> None:
        """Make the pool replace an expired connection. This handles the pool's `checkout` event."""
        # The pool fails if a replacement is rejected too, so a new connection is always accepted.
        is_new = pool_entry.info.pop(_IS_NEW_INFO_KEY, False)
        if not is_new and self.is_expired(pool_entry.info):
            raise DisconnectionError("the server is read-only")

    def expire_connections(self) -> None:
        """Mark every open connection to be replaced before its next use."""
        self._expired_at = time.monotonic()

    def is_expired(self, info: dict[Any, Any]) -> bool:
        """Return whether the connection must be replaced before it is used."""
        state: _ConnectionState | None = info.get(_INFO_KEY)
        if state is None:
            return False
        if state.was_read_only and time.monotonic() - state.opened_at > _READ_ONLY_LIFETIME_SECONDS:
            return True
        return state.opened_at < self._expired_at

    def detect_demotion(self, info: dict[Any, Any]) -> bool:
        """Return whether the connection's server has become read-only, and if so expire every connection."""
        state: _ConnectionState | None = info.get(_INFO_KEY)
        if state is None or state.was_read_only or not _is_read_only(state.libpq_connection):
            return False
        self.expire_connections()
        return True


def _is_read_only(libpq_connection: Any) -> bool:
    """Return whether the server last reported that it is a standby or is set to be read-only."""
    return b"on" in (
        libpq_connection.parameter_status(b"default_transaction_read_only"),
        libpq_connection.parameter_status(b"in_hot_standby"),
    )
