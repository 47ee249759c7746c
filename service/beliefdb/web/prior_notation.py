"""Parsing of a prior that is written on one line: as Beta(2, 10), as "alpha 2, beta 10", or as JSON."""

import re
from collections.abc import Mapping
from typing import Any

from beliefdb.client.argument_parser import parse_parameters
from beliefdb.errors import Invalid, format_value
from beliefdb.web.form_parser import parse_number
from beliefdb.web.schema_inputs import get_struct_schema

_FIELD = "own"
_MAX_NESTING_DEPTH = 4
_CALL_PATTERN = re.compile(r"([A-Za-z][\w-]*(?: [\w-]+)*) ?\((.*)\)", re.DOTALL)
_NAMED_ITEM_PATTERN = re.compile(r"([^(]*[^\s:=(])[\s:=]+(\(.*\)|[^\s()]+)", re.DOTALL)


def parse_prior_notation(text: str, family: Mapping[str, Any]) -> Any:
    """Return the preset's name or the hyperparameters in `text`. `family` is from `Client.families()`."""
    if text.lower() in family["presets"]:
        return text.lower()
    fields = list(get_struct_schema(family, "prior")["properties"])
    call = _CALL_PATTERN.fullmatch(text)
    if call and _normalize_name(call[1]) == _normalize_name(get_distribution_name(family)):
        text = call[2]
    elif call and call[1].split()[0] not in fields:
        raise _create_notation_error(text, family)
    if "{" in text or "=" in text:
        return parse_parameters(text)
    values = _parse_items(text, depth=0)
    if isinstance(values, dict):
        return values
    if len(values) > len(fields):
        raise _create_notation_error(text, family)
    return dict(zip(fields, values, strict=False))


def get_distribution_name(family: Mapping[str, Any]) -> str:
    """Return the name of the prior's distribution, such as "Beta"."""
    return str(get_struct_schema(family, "prior")["title"]).removesuffix("Prior")


def _parse_items(text: str, depth: int) -> dict[str, Any] | list[Any]:
    """Parse comma-separated items that either all have a name, or all have none."""
    items = _split_items(text)
    matches = [match for item in items if (match := _NAMED_ITEM_PATTERN.fullmatch(item))]
    if not matches:
        return [_parse_value(item, depth) for item in items]
    values = {match[1]: _parse_value(match[2], depth) for match in matches}
    if len(values) < len(items):
        raise Invalid(
            f"the prior has {format_value(text)}; expected a different name for each number", field=_FIELD
        )
    return values


def _parse_value(text: str, depth: int) -> Any:
    """Parse a number, items in parentheses, or "-", which stands for null."""
    if text.startswith("(") and text.endswith(")") and depth < _MAX_NESTING_DEPTH:
        return _parse_items(text[1:-1], depth + 1)
    return None if text == "-" else parse_number(text, _FIELD, "the prior")


def _split_items(text: str) -> list[str]:
    """Split `text` at the commas and line breaks that are outside parentheses."""
    items = []
    depth = start = 0
    for match in re.finditer(r"[(),\n]", text):
        depth += {"(": 1, ")": -1}.get(match[0], 0)
        if depth == 0 and match[0] in ",\n":
            items.append(text[start : match.start()].strip())
            start = match.end()
    return [item for item in (*items, text[start:].strip()) if item]


def _normalize_name(name: str) -> str:
    """Return the letters of `name` in lower case."""
    return re.sub(r"[^a-z]", "", name.lower())


def _create_notation_error(text: str, family: Mapping[str, Any]) -> Invalid:
    """Return the error that `text` is not the distribution of the prior of `family`."""
    fields = ", ".join(get_struct_schema(family, "prior")["properties"])
    expected = f"{get_distribution_name(family)}({fields})"
    return Invalid(f"the prior is {format_value(text)}; expected {expected}", field=_FIELD)
