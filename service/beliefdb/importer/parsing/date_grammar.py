"""Define the spellings of dates and times. Each pattern must match all of a lowercase text."""

import re
from functools import cache
from unicodedata import normalize

lazy import babel.dates

_YEAR = r"(?P<year>[12]\d{3})"
_ANY_YEAR = r"'?(?P<year>[12]\d{3}|\d\d)"
_MONTH = r"(?P<month>\d\d?)"
_MONTH_NAME = r"(?P<month_name>[^\W\d]{3,})\.?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|er|o)?"
_WEEKDAY = r"(?:(?P<weekday>[^\W\d]{2,}(?:-feira)?)\.?,? )?"
_SEPARATOR = r"(?:,? (?:de |del |of )?|[-/.] ?)"
_PART_OF_YEAR = r"(?P<unit>[qh])(?P<index>[1-4])"

# Three numbers whose order is unknown: 3/2/26 or 03.02.2026.
NUMERIC_DATE_PATTERN = re.compile(
    rf"{_WEEKDAY}(?P<first>\d\d?)(?P<separator>[-/. ]) ?(?P<second>\d\d?)(?P=separator) ?"
    r"(?P<third>\d{4}|\d\d?)\.?"
)
DATE_PATTERNS = (
    NUMERIC_DATE_PATTERN,
    re.compile(rf"{_WEEKDAY}{_YEAR}(?P<separator>[-/. ]) ?{_MONTH}(?P=separator) ?{_DAY}\.?"),  # 2027/1/4
    re.compile(r"(?P<year>(?:1[5-9]|20)\d\d)(?P<month>\d\d)(?P<day>\d\d)?"),  # 202701, 20270104
    re.compile(rf"{_YEAR}(?:(?:[-/m]|\.(?=\d\d)){_MONTH})?"),  # 2027, 2027-01, 2027M01
    re.compile(rf"{_MONTH}[-/.]{_YEAR}"),  # 1/2027
    re.compile(rf"{_YEAR}[-/ ]?{_PART_OF_YEAR}"),  # 2027-Q1, 2027 H2
    re.compile(rf"{_PART_OF_YEAR}[-/ ]{_YEAR}"),  # Q1 2027
    re.compile(rf"{_YEAR}[- ]?w(?P<week>\d\d)(?:-?(?P<day>[1-7]))?"),  # 2027-W01
    re.compile(rf"{_YEAR} ?[年년] ?{_MONTH} ?[月월](?: ?{_DAY} ?[日일])?"),  # 2027年1月4日
    re.compile(rf"{_WEEKDAY}{_DAY}{_SEPARATOR}?{_MONTH_NAME}{_SEPARATOR}?{_ANY_YEAR}"),  # 4 Jan 2027
    re.compile(rf"{_WEEKDAY}{_MONTH_NAME}{_SEPARATOR}?{_DAY}(?:,|{_SEPARATOR}){_ANY_YEAR}"),  # Jan 4, 2027
    re.compile(rf"{_YEAR}{_SEPARATOR}?{_MONTH_NAME}(?:{_SEPARATOR}{_DAY})?"),  # 2008/Fev
    # Jan 2027 or Jan-27, but not Jan 05, in which the number could be a day.
    re.compile(rf"{_MONTH_NAME}(?! ?(?:[0-2]\d|3[01])$){_SEPARATOR}?{_ANY_YEAR}"),
)
# A date and then a time. A zone's name may follow its offset, and the year may come last, as in ctime.
TIME_PATTERN = re.compile(
    r"(?P<date>.+?)(?:,? (?:at )?|[t:])(?P<hour>\d\d?)"
    r"(?::(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?|(?= ?[ap]\.?m))"
    r"(?: ?(?P<meridiem>[ap])\.?m\.?)?(?: ?(?P<zone>[a-z]{1,5}))?"
    # 10:00-11:00 is a range of times, and not an offset.
    r"(?:(?: |(?<! \d\d:\d\d)(?<! \d:\d\d))(?P<sign>[-+])(?P<offset_hours>\d\d?)"
    r"(?::?(?P<offset_minutes>[0-5]\d))?(?: \([^()]+\)| [a-z]{3,5})?)?(?P<year> \d{4})?"
)
# The subset of ISO 8601 that `datetime.fromisoformat` is given. It would accept any separator.
ISO_PATTERN = re.compile(
    r"(?:\d{4}-\d\d-\d\d(?:$|[T ]\d\d(?::\d\d(?::\d\d(?:[.,]\d+)?)?)?)|\d{8}T\d{4}(?:\d\d(?:\.\d+)?)?)"
    r"(?:Z|[-+]\d\d(?::?[0-5]\d)?)?"
)
# A spreadsheet's serial day number, from 1954 to 2064.
SERIAL_DATE_PATTERN = re.compile(r"[2-5]\d{4}(?:\.\d+)?")
# Unix time from 2001 to 2030, in seconds, milliseconds, microseconds or nanoseconds.
UNIX_TIME_PATTERN = re.compile(r"(?P<seconds>1[0-8]\d{8})(?:\.(?=\d)|(?=(?:\d{3}){0,3}$))(?P<fraction>\d*)")

_OTHER_LANGUAGES = "de de_AT es es_MX fr it pt nl sv da nb fi pl cs tr ru"


def find_name_index(name: str, is_weekday: bool = False) -> int:
    """Return the number of a month from 1, or of a weekday from 0. Raise `ValueError` if there is none."""
    for languages in ("en en_GB", _OTHER_LANGUAGES):
        indexes = _load_names(languages, is_weekday).get(_fold_name(name), ())
        if len(indexes) == 1:
            return next(iter(indexes))
    raise ValueError(name)


@cache
def _load_names(languages: str, is_weekday: bool) -> dict[str, set[int]]:
    """Return the numbers that each weekday or month name has in the CLDR tables of `languages`."""
    get_names = babel.dates.get_day_names if is_weekday else babel.dates.get_month_names
    # German spreadsheets abbreviate März in a way that CLDR lacks.
    indexes_by_name = {} if is_weekday else {"mrz": {3}}
    for language in languages.split():
        for width in ("wide", "abbreviated"):
            for context in ("format", "stand-alone"):
                for index, name in get_names(width, context, language).items():
                    indexes_by_name.setdefault(_fold_name(name), set()).add(index)
    return indexes_by_name


def _fold_name(name: str) -> str:
    """Return `name` in lowercase, with no accents or punctuation."""
    return "".join(filter(str.isalpha, normalize("NFKD", name.casefold())))
