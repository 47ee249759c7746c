"""Validate the labels of beliefs, and convert them from and to the form KEY:VALUE."""

import re
from collections.abc import Iterable, Mapping
from unicodedata import normalize

from beliefdb import limits
from beliefdb.errors import Invalid, format_value
from beliefdb.validation.strings import validate_key

# A surrogate stands for a byte of a command-line argument that was not valid UTF-8.
_NUL_OR_SURROGATE = re.compile(r"[\x00\ud800-\udfff]")


def validate_label_key(key: str, field: str = "labels") -> str:
    """Return `key` in NFC. It cannot contain ":" or "=", which end a key in a query or an option."""
    subject = f"a key in {field}"
    key = validate_key(key, field, limits.MAX_LABEL_KEY_LENGTH, subject=subject)
    if ":" in key or "=" in key or key != key.strip():
        raise Invalid(
            f'{subject} is {format_value(key)}; expected no ":" or "=", and no leading or trailing spaces',
            field=field,
        )
    return key


def validate_labels[Value: str | None](
    labels: Mapping[str, Value], field: str = "labels"
) -> dict[str, Value]:
    """Return `labels` with their keys and values in NFC. A value of None, which removes a label, is kept."""
    value_count = sum(value is not None for value in labels.values())
    if value_count > limits.MAX_LABELS or len(labels) > 2 * limits.MAX_LABELS:
        raise Invalid(f"{field} has {len(labels):,} keys; expected at most {limits.MAX_LABELS}", field=field)
    validated: dict[str, Value] = {}
    for raw_key, value in labels.items():
        key = validate_label_key(raw_key, field)
        if key in validated:
            raise Invalid(f"{format_value(key)} appears twice in {field}; expected it once", field=field)
        validated[key] = value if value is None else _validate_value(value, key, field)  # type: ignore[assignment]
    return validated


def parse_labels(texts: Iterable[str], field: str = "label") -> dict[str, str]:
    """Parse and validate `texts`, each of the form KEY:VALUE. The value can contain more colons."""
    labels: dict[str, str] = {}
    for text in texts:
        key, separator, value = text.partition(":")
        if not separator:
            raise Invalid(
                f"{field} is {format_value(text)}; expected KEY:VALUE, such as site:north", field=field
            )
        if labels.setdefault(key, value) != value:
            raise Invalid(
                f"{field} has two values for {format_value(key)}; expected one, as a belief has", field=field
            )
    return validate_labels(labels, field)


def format_labels(labels: Mapping[str, str]) -> list[str]:
    """Return each of `labels` in the form that `parse_labels` reads."""
    return [f"{key}:{value}" for key, value in labels.items()]


def _validate_value(value: str, key: str, field: str) -> str:
    """Return the `value` of the label `key` in NFC."""
    value = normalize("NFC", value)
    if len(value) > limits.MAX_LABEL_LENGTH or _NUL_OR_SURROGATE.search(value):
        raise Invalid(
            f"{field}[{format_value(key)}] is {format_value(value)}; "
            f"expected at most {limits.MAX_LABEL_LENGTH:,} characters, without NUL or invalid bytes",
            field=field,
        )
    return value
