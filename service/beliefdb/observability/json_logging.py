"""Write the server log as one JSON object per line, without tokens, belief names or user data."""

import logging
import os
import traceback
from contextvars import ContextVar
from datetime import UTC, datetime

import msgspec

LOG_LEVEL_ENV_VAR = "BELIEFDB_LOG_LEVEL"
# The ID of the request that the current thread is handling.
request_id: ContextVar[str | None] = ContextVar("request_id", default=None)


class JsonFormatter(logging.Formatter):
    """Format a log record as one line of JSON."""

    def format(self, record: logging.LogRecord) -> str:
        """Return the JSON for `record`, with its message's first line and any `extra={"fields": ...}`."""
        fields = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "process": record.process,
            "request_id": request_id.get(),
            "message": record.getMessage().partition("\n")[0],
            **getattr(record, "fields", {}),
        }
        error = record.exc_info[1] if record.exc_info else None
        if error:
            # Omit the exception's message, which can contain user data.
            frames = traceback.extract_tb(error.__traceback__)
            fields["error"] = type(error).__name__
            fields["at"] = [f"{frame.filename}:{frame.lineno}" for frame in frames]
        return msgspec.json.encode(fields).decode()


def configure_logging() -> None:
    """Send log records and warnings to stderr as JSON, with the level from `LOG_LEVEL_ENV_VAR`."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(handlers=[handler], force=True)
    logging.getLogger("beliefdb").setLevel(os.environ.get(LOG_LEVEL_ENV_VAR, "warning").upper())
    logging.captureWarnings(True)
