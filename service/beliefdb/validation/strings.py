"""Validate names, keys, labels and free text.

Strings that are compared are normalized to NFC, so that canonically equivalent strings are equal. In every
function, `field` is the name of the field that holds `text`, and becomes the error's `field` attribute. The
message starts with `subject` if there is one (such as "a name in counts"), and otherwise with `field`.
"""

import re
from unicodedata import normalize

from beliefdb import limits
from beliefdb.errors import Invalid, format_value

# C0 and C1 control characters, DEL, and surrogates, which stand for bytes that were not valid UTF-8.
_CONTROL_OR_SURROGATE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def validate_label(
    text: str, field: str, max_length: int = limits.MAX_LABEL_LENGTH, *, subject: str | None = None
) -> str:
    """Return the name of a category, hypothesis or outcome in NFC, after checking its length.

    Every character is allowed, because a category can be a text token such as a line break.
    """
    text = normalize("NFC", text)
    if not 1 <= len(text) <= max_length:
        raise _create_error(text, field, subject, f"expected 1 to {max_length:,} characters")
    return text


def validate_key(
    text: str, field: str = "key", max_length: int = limits.MAX_KEY_LENGTH, *, subject: str | None = None
) -> str:
    """Return a key in NFC, which must have 1 to `max_length` characters and no control characters."""
    if _CONTROL_OR_SURROGATE.search(text):
        raise _create_error(text, field, subject, "expected no control characters or invalid bytes")
    return validate_label(text, field, max_length, subject=subject)


def validate_name(text: str, field: str = "name", *, subject: str | None = None) -> str:
    """Return the name of a belief or token in NFC, after checking that it can be a URL path segment."""
    text = validate_key(text, field, limits.MAX_NAME_LENGTH, subject=subject)
    if "/" in text or text in (".", ".."):
        raise _create_error(
            text, field, subject, 'expected a name that does not contain "/" and is not "." or ".."'
        )
    if text != text.strip():
        raise _create_error(text, field, subject, "expected a name without leading or trailing spaces")
    return text


def validate_free_text(text: str | None, field: str) -> str | None:
    """Return a note, description or rationale unchanged, after checking its length and that it has no NUL."""
    if text is None:
        return None
    if len(text) > limits.MAX_TEXT_LENGTH:
        raise Invalid(
            f"{field} has {len(text):,} characters; expected at most {limits.MAX_TEXT_LENGTH:,}", field=field
        )
    if "\x00" in text:
        raise Invalid(f"{field} is {format_value(text)}; expected no NUL character", field=field)
    return text


def _create_error(text: str, field: str, subject: str | None, rule: str) -> Invalid:
    """Return the error for a `text` that violates `rule`."""
    return Invalid(f"{subject or field} is {format_value(text)}; {rule}", field=field)
