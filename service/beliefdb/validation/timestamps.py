"""Parse and convert timestamps, which are always in UTC, and durations."""

import re
from contextlib import suppress
from datetime import UTC, datetime, time, timedelta
from typing import Annotated, Self

import msgspec

from beliefdb.errors import Invalid, format_value

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_MONTH_OR_DATE_PATTERN = re.compile(r"(?P<month>\d{4}-\d\d)(?P<day>-\d\d)?")
# The usual form of RFC 3339, which needs none of the adjustments.
_PLAIN_TIMESTAMP_PATTERN = re.compile(
    r"\d{4}-\d\d-\d\dT(?:[01]\d|2[0-3]):\d\d:\d\d(?:\.\d{1,6})?(?:Z|[+-]\d\d:[0-5]\d)", re.ASCII
)
_SUBMICROSECOND_DIGITS_PATTERN = re.compile(r"(?<=\.[0-9]{6})[0-9]+")
_LEAP_SECOND_PATTERN = re.compile(r"(?<=:[0-9]{2}:)60(?:\.[0-9]+)?(?=[Zz+-])")
_SECONDS_PER_DAY = 86_400
# There is no unit "m", because it could mean minutes or months.
_SECONDS_PER_UNIT = {
    "s": 1,
    "min": 60,
    "h": 3600,
    "d": _SECONDS_PER_DAY,
    "w": 7 * _SECONDS_PER_DAY,
    "mo": 30.4375 * _SECONDS_PER_DAY,
    "y": 365.25 * _SECONDS_PER_DAY,
}
_DURATION_PATTERN = re.compile(
    rf"(?P<amount>[0-9]{{1,12}}(?:\.[0-9]{{1,12}})?) ?(?P<unit>{'|'.join(_SECONDS_PER_UNIT)})"
)
_AwareDatetime = Annotated[datetime, msgspec.Meta(tz=True)]


def get_current_time() -> datetime:
    """Return the current time in UTC."""
    return datetime.now(UTC)


def parse_timestamp(text: str, field: str) -> datetime:
    """Parse an RFC 3339 timestamp to UTC. A date or a month stands for its first instant in UTC.

    The result stays in the day that `text` names: digits beyond the microsecond are truncated, and a leap
    second, 23:59:60 in UTC, becomes the last microsecond before it.
    """
    if _PLAIN_TIMESTAMP_PATTERN.fullmatch(text):
        with suppress(ValueError, OverflowError):
            return datetime.fromisoformat(text).astimezone(UTC)
    rfc3339_text = _SUBMICROSECOND_DIGITS_PATTERN.sub("", text, count=1)
    rfc3339_text, leap_second_count = _LEAP_SECOND_PATTERN.subn("59.999999", rfc3339_text)
    if match := _MONTH_OR_DATE_PATTERN.fullmatch(text):
        rfc3339_text = f"{match['month']}{match['day'] or '-01'}T00:00:00Z"
    with suppress(msgspec.ValidationError, OverflowError):
        timestamp: datetime = msgspec.convert(rfc3339_text, _AwareDatetime).astimezone(UTC)
        if leap_second_count == 0 or timestamp.time() == time.max:
            return timestamp
    raise Invalid(
        f"{field} is {format_value(text)}; expected a month (2027-01), a date (2027-01-04) "
        "or a time with its offset (2027-01-04T09:30:00Z)",
        field=field,
    )


def is_rounded_timestamp(timestamp: datetime | None, text: str | None) -> bool:
    """Return whether `timestamp` is `text` rounded to the nearest microsecond, as release 1 stored it."""
    if text is None:
        return False
    try:
        return bool(timestamp == msgspec.convert(text, _AwareDatetime))
    except msgspec.ValidationError:
        return False


class Duration(msgspec.Struct, frozen=True):
    """A positive duration, with the text that it was parsed from."""

    text: str
    microseconds: int

    @classmethod
    def from_text(cls, text: str, field: str) -> Self:
        """Parse a number followed by a unit, such as "30d" or "1.5 h"."""
        if match := _DURATION_PATTERN.fullmatch(text):
            microseconds = round(float(match["amount"]) * _SECONDS_PER_UNIT[match["unit"]] * 1e6)
            if microseconds > 0:
                return cls(text, microseconds)
        units = ", ".join(_SECONDS_PER_UNIT)
        raise Invalid(
            f"{field} is {format_value(text)}; expected a duration above 0 such as 30d, in one of {units}",
            field=field,
        )


def to_microseconds(timestamp: datetime) -> int:
    """Return the number of microseconds from the Unix epoch to `timestamp`."""
    return (timestamp - _EPOCH) // _MICROSECOND


def from_microseconds(microseconds: int) -> datetime:
    """Return the UTC timestamp that is `microseconds` after the Unix epoch."""
    return _EPOCH + microseconds * _MICROSECOND
