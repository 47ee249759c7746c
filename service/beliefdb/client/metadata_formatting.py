"""Format a belief's metadata as text."""

from collections.abc import Mapping
from typing import Any

from beliefdb.validation.labels import format_labels


def format_metadata(
    labels: Mapping[str, str] | None, display: Mapping[str, str] | None, alert: Mapping[str, Any] | None
) -> dict[str, str]:
    """Return the text of each field that is set, by title, in the syntax of the command line's options."""
    texts = {
        "labels": ", ".join(format_labels(labels or {})),
        "display": ", ".join(f"{field}={name}" for field, name in (display or {}).items()),
        "alert": ",".join(f"{field}={value}" for field, value in (alert or {}).items()),
    }
    return {title: text for title, text in texts.items() if text}
