"""Questions about a typed batch that is valid but may be a mistake. Each must be answered first."""

import re
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from typing import NamedTuple

from beliefdb.validation import timestamps
from beliefdb.web.form_parser import THOUSANDS_SPACE_PATTERN, Form, remove_thousands_spaces, split_lines
from beliefdb.web.value_formatting import format_date

# Today's date can be a day ahead of UTC.
_MAX_FUTURE_DISTANCE = timedelta(days=1)
_MAX_PAST_DISTANCE = timedelta(days=10 * 366)


class Question(NamedTuple):
    """A question whose answer is the form field `name`. `answers` maps each value to a button's label."""

    text: str
    name: str
    answers: dict[str, str]


def resolve_thousands_spaces(form: Form, field_names: Iterable[str]) -> Form | Question:
    """Return `form` with its lists of numbers made unambiguous, or the question of how to read them."""
    groups_by_field = {name: _find_ambiguous_groups(form.get(name, "")) for name in field_names}
    ambiguous_fields = [name for name, groups in groups_by_field.items() if groups]
    if not ambiguous_fields:
        return form
    group = groups_by_field[ambiguous_fields[0]][0]
    if form.get("spaces") == "thousands":
        return {**form, **{name: remove_thousands_spaces(form[name]) for name in ambiguous_fields}}
    if form.get("spaces") == "separators":
        return {**form, **{name: re.sub(r"(?<=\d)[^\S\n]+", ", ", form[name]) for name in ambiguous_fields}}
    parts = group.split()
    answers = {
        "thousands": f"One number: {''.join(parts)}",
        "separators": f"Separate numbers: {', '.join(parts)}",
    }
    return Question(f"Is “{group}” one number, or {len(parts)}?", "spaces", answers)


def find_date_question(form: Form, get_latest_time: Callable[[], datetime | None]) -> Question | None:
    """Return a question if the form's date is in the future, or far from both today and the latest batch."""
    text = form.get("observed_at")
    if text is None or form.get("confirmed_date") == text:
        return None
    observed_at, now = timestamps.parse_timestamp(text, "observed_at"), timestamps.get_current_time()
    if observed_at - now > _MAX_FUTURE_DISTANCE:
        problem = "in the future"
    elif (
        now - observed_at <= _MAX_PAST_DISTANCE
        or abs((get_latest_time() or now) - observed_at) <= _MAX_PAST_DISTANCE
    ):
        return None
    else:
        problem = f"{now.year - observed_at.year:,} years ago"
    date = format_date(observed_at)
    return Question(f"{date} is {problem}. Is that date right?", "confirmed_date", {text: f"Yes, use {date}"})


def _find_ambiguous_groups(text: str) -> list[str]:
    """Return the runs of digits in `text` whose spaces could separate either thousands or numbers.

    A single line of four or more numbers that all have three digits is taken to be a list, because as one
    number it would exceed 10^11.
    """
    if len(split_lines(text)) == 1 and re.fullmatch(r"[1-9]\d\d(\.\d+)?( +[1-9]\d\d(\.\d+)?){3,}", text):
        return []
    return [match[0] for match in THOUSANDS_SPACE_PATTERN.finditer(text)]
