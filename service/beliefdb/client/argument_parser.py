"""Parse the FIELD=VALUE syntax in which users type priors, known constants and batches."""

import json
import math
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from beliefdb.errors import Invalid, format_value
lazy from beliefdb.validation.json_decoder import reject_duplicate_keys

_JSON_PREFIXES = ("{", "[")
_BOOLEANS_BY_WORD = {"true": True, "yes": True, "false": False, "no": False}
# A comma or space separates two assignments only if "FIELD=" follows. Otherwise it is part of a value.
_ASSIGNMENT_SEPARATOR_REGEX = r"[, ]+(?=[^,=]+=)"
# In 1,000 the comma must be a thousands separator, because a list item would not have a leading zero.
_THOUSANDS_SEPARATOR_REGEX = r"\d,0\d\d\b"


def parse_parameters(text: str) -> Any:
    """Parse `text` as the name of a preset, as JSON, or as assignments such as alpha=2,beta=10."""
    text = text.strip()
    if not re.search(r"[={\[]", text):
        return text
    if text.startswith(_JSON_PREFIXES):
        return _parse_json(text)
    return parse_assignments(re.split(_ASSIGNMENT_SEPARATOR_REGEX, text))


def parse_assignments(
    assignments: Iterable[str],
    list_fields: Iterable[str] = ("features", "dimensions"),
    has_labels: bool = False,
) -> dict[str, Any]:
    """Parse FIELD=VALUE `assignments`. Commas make a list, and a dot makes a dict, as in counts.aspirin=5.

    A field in `list_fields` is a list even if it has one item. If `has_labels` is true, the items of those
    fields stay strings.
    """
    fields: dict[str, Any] = {}
    for assignment in assignments:
        path, equals_sign, text = (part.strip() for part in assignment.partition("="))
        field, dot, key = path.partition(".")
        if dot:
            container = fields.setdefault(field, {})
        else:
            container = fields
            key = field
        if not equals_sign or not isinstance(container, dict) or key in container:
            raise Invalid(f"{format_value(assignment)} is not FIELD=VALUE, or repeats a field")

        if text.startswith(_JSON_PREFIXES):
            container[key] = _parse_json(text)
        elif path in list_fields or "," in text:
            if not has_labels and re.search(_THOUSANDS_SEPARATOR_REGEX, text):
                raise Invalid(
                    f"{format_value(assignment)}: commas separate list items; "
                    "expected a number without commas"
                )
            items = [item.strip() for item in text.split(",")] if text else []
            if has_labels and path in list_fields:
                container[key] = items
            else:
                container[key] = [_parse_scalar(item) for item in items]
        else:
            container[key] = _parse_scalar(text)
    return fields


def _parse_scalar(text: str) -> Any:
    """Parse `text` as a finite number or a boolean. Return it unchanged if it is neither."""
    for number_type in (int, float):
        with suppress(ValueError, OverflowError):
            number = number_type(text)
            if math.isfinite(number):
                return number
    return _BOOLEANS_BY_WORD.get(text.lower(), text)


def _parse_json(text: str) -> Any:
    """Parse `text` as JSON. Raise Invalid if it is malformed or if an object has a duplicate key."""
    try:
        return json.loads(text, object_pairs_hook=_build_json_object)
    except (ValueError, RecursionError) as error:
        raise Invalid(
            f"{format_value(text)} is not JSON ({error}); in a shell, it needs single quotes"
        ) from None


def _build_json_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Return `pairs` as a dict, after checking that their keys are unique."""
    reject_duplicate_keys(pairs)
    return dict(pairs)
