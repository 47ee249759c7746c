"""Alter the servers under test, as the environment variables that `FaultCluster` sets request."""

import itertools
import os
from datetime import UTC, datetime, timedelta
from pathlib import Path

from sqlalchemy import Engine, event

from beliefdb.store import backends
from beliefdb.validation import timestamps

ROLLBACK_INTERVAL = 60
CLOCK_JUMP = timedelta(days=365)

commit_counter = itertools.count(1)
clock_jump_path = Path(os.environ["FAULTS_CLOCK_JUMP_FILE"])


def get_simulated_time():
    """Return the current time, plus CLOCK_JUMP while the file at `clock_jump_path` exists."""
    now = datetime.now(UTC)
    return now + CLOCK_JUMP if clock_jump_path.exists() else now


def replace_commit_with_rollback(connection, cursor, statement, parameters, *_):
    """Replace one COMMIT in every ROLLBACK_INTERVAL with ROLLBACK: a bug that the harness must detect."""
    if statement == "COMMIT" and next(commit_counter) % ROLLBACK_INTERVAL == 0:
        return "ROLLBACK", parameters
    return statement, parameters


timestamps.get_current_time = get_simulated_time
if timeout_seconds := os.environ.get("FAULTS_STALL_TIMEOUT_SECONDS"):
    backends.STALLED_TRANSACTION_TIMEOUT_SECONDS = int(timeout_seconds)
if os.environ.get("FAULTS_INJECT_BUG"):
    event.listen(Engine, "before_cursor_execute", replace_commit_with_rollback, retval=True)
