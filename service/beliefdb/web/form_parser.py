"""Parsing of the text of single form fields. Each error names the input in its `field`."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from decimal import Decimal

from beliefdb.errors import Invalid, format_value

type Form = Mapping[str, str]

# A space, including a no-break one, between digits and a group of exactly three.
THOUSANDS_SPACE_PATTERN = re.compile(r"(?<![\d.])(\d{1,3})((?:[ \u00a0\u2009\u202f]\d{3})+)(?!\d)")


def get_required_field(form: Form, field: str, description: str) -> str:
    """Return `form[field]`, or raise Invalid with `description` as the field's name."""
    if field not in form:
        raise Invalid(f"{description} is empty", field=field)
    return form[field]


def parse_number(text: str, field: str, description: str | None = None) -> float:
    """Parse `text` as one finite number, which may have a Unicode minus sign and spaces between thousands."""
    with suppress(ValueError):
        value = float(remove_thousands_spaces(text).replace("\N{MINUS SIGN}", "-"))
        if math.isfinite(value):
            return value
    raise Invalid(
        f"{description or field} has {format_value(text)}; "
        "expected a number, with a decimal point and no commas",
        field=field,
    )


def parse_required_number(form: Form, field: str, description: str) -> float:
    """Parse the number in `form[field]`, which must not be empty."""
    return parse_number(get_required_field(form, field, description), field, description)


def parse_percent(form: Form, field: str, description: str) -> float:
    """Parse the percentage in `form[field]` as a proportion. It must be strictly between 0 and 100."""
    text = get_required_field(form, field, description)
    percent = parse_number(text.removesuffix("%"), field, description)
    if not 0 < percent < 100:
        raise Invalid(
            f"{description} is {format_value(percent)}%; expected above 0% and below 100%", field=field
        )
    # In floats, 7.3 / 100 is not the double nearest to 0.073.
    return float(Decimal(repr(percent)) / 100)


def parse_numbers(text: str, field: str, description: str | None = None) -> list[float]:
    """Parse a list of numbers. A comma before a digit separates nothing, as it can be a decimal comma."""
    return [parse_number(item, field, description) for item in re.split(r"(?:[\s;]|,(?!\d))+", text) if item]


def split_lines(text: str) -> list[str]:
    """Return the lines of `text` that are not blank, without their surrounding whitespace."""
    return [line.strip() for line in text.split("\n") if line.strip()]


def remove_thousands_spaces(text: str) -> str:
    """Return `text` without the spaces that could separate thousands."""
    return THOUSANDS_SPACE_PATTERN.sub(lambda match: "".join(match[0].split()), text)
