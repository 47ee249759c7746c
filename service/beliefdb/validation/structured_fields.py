"""Parse and format the String type of HTTP structured fields (RFC 8941, section 3.3.3)."""

import re

_STRING_PATTERN = re.compile(r'"((?:[^"\\]|\\["\\])*)"')


def parse_quoted_string(header_value: str) -> str | None:
    """Return the text that `header_value` quotes, or None if it is not one quoted string."""
    match = _STRING_PATTERN.fullmatch(header_value)
    return re.sub(r"\\(.)", r"\1", match[1]) if match else None


def format_quoted_string(text: str) -> str:
    """Return `text` in double quotes, with its quotes and backslashes escaped."""
    return '"' + re.sub(r'["\\]', r"\\\g<0>", text) + '"'
