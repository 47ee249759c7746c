"""Classify the errors of the database drivers, and translate them into errors for callers."""

import sqlite3

from beliefdb.errors import Unavailable

LOCKED_MESSAGE = "another program holds a lock, and nothing was changed; try again"

_SQLSTATE_READ_ONLY = "25006"
_SQLSTATE_DEADLOCK_DETECTED = "40P01"
_SQLSTATE_DISK_FULL = "53100"
_SQLSTATE_LOCK_NOT_AVAILABLE = "55P03"
# The low byte of an extended SQLite result code is the primary result code.
_SQLITE_PRIMARY_CODE_MASK = 0xFF

# By Postgres SQLSTATE or by primary SQLite result code.
_CAUSES_BY_CODE: dict[object, str] = {
    _SQLSTATE_DISK_FULL: "the database's disk is full",
    _SQLSTATE_READ_ONLY: "the database is read-only",
    sqlite3.SQLITE_BUSY: "another program holds a lock",
    sqlite3.SQLITE_FULL: "the database's disk is full",
    sqlite3.SQLITE_READONLY: "the database is read-only",
}


class LockTimeoutError(Unavailable):
    """Report that a Postgres lock was not acquired, because of the lock timeout or a deadlock."""

    def __init__(self, message: str = LOCKED_MESSAGE) -> None:
        super().__init__(message)


def translate_failure(driver_error: object) -> Unavailable:
    """Return the error that reports `driver_error`, after which the transaction was rolled back."""
    code = _get_error_code(driver_error)
    if code in (_SQLSTATE_LOCK_NOT_AVAILABLE, _SQLSTATE_DEADLOCK_DETECTED):
        return LockTimeoutError()
    cause = _CAUSES_BY_CODE.get(code, "the database is down, full or locked")
    return Unavailable(f"{cause}, and nothing was changed; try again")


def is_read_only_error(driver_error: object) -> bool:
    """Return whether Postgres rejected a write because it is a standby or is set to be read-only."""
    return _get_error_code(driver_error) == _SQLSTATE_READ_ONLY


def is_retryable_conflict(driver_error: object) -> bool:
    """Return whether Postgres reported a deadlock, or that another writer created the same belief first."""
    diagnostic = getattr(driver_error, "diag", None)
    if diagnostic is None:
        return False
    if diagnostic.sqlstate == _SQLSTATE_DEADLOCK_DETECTED:
        return True
    # A substring also matches on Citus, which appends the shard ID to the name of the primary key.
    return "beliefs_by_name" in (diagnostic.message_primary or "")


def _get_error_code(driver_error: object) -> object:
    """Return the primary SQLite result code or the SQLSTATE of `driver_error`, or None if it has neither."""
    if sqlite_code := getattr(driver_error, "sqlite_errorcode", None):
        return sqlite_code & _SQLITE_PRIMARY_CODE_MASK
    return getattr(driver_error, "sqlstate", None)
