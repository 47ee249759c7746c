"""Parse dates and times by the grammar of `date_grammar`, or by `--date-format`."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from functools import cached_property, lru_cache

from beliefdb.errors import Invalid, format_value
from beliefdb.importer.errors import Answer, CellParseError
from beliefdb.importer.parsing import date_grammar as grammar
from beliefdb.importer.parsing.row_source import TypedCell

_ORDER_NAMES = {"dmy": "day-first", "mdy": "month-first", "ymd": "year-first"}
_MONTHS_BY_UNIT = {"q": 3, "h": 6}
_SERIAL_DATE_EPOCH = datetime(1899, 12, 30, tzinfo=UTC)
_MAX_YEARS_AHEAD = 10
_MAX_DATE_LENGTH = 100
_DATE_REQUIREMENT = "with its year, or a --date-format such as '%d %b %Y'"
# The directive and the value of the first weekday, which `strptime` needs in order to use a week number.
_WEEK_STARTS = {"%V": (" %u", " 1"), "%W": (" %w", " 1"), "%U": (" %w", " 0")}
# A month or a fiscal year: 2008/09.
_FISCAL_YEAR_PATTERN = re.compile(r"\d\d(\d\d)[-/](\d\d)")
# A month name and a number that is a year, or could be a day: Jan-05.
_MONTH_AND_NUMBER_PATTERN = re.compile(r"(\D{3,})[-/]([0-2]\d|3[01])")


class DateParser:
    """Parse the dates of one column, whose line numbers and cells `iter_cells` yields.

    `date_format` is the `--date-format` option: a field order such as "dmy", or a `strptime` format.
    """

    def __init__(self, iter_cells: Callable[[], Iterable[tuple[int, str]]], date_format: str | None) -> None:
        self._iter_cells = iter_cells
        self._order = date_format.lower() if date_format and date_format.lower() in _ORDER_NAMES else None
        self._format = None if self._order else date_format
        self._accepts_iso = "%Y-%d" not in (self._format or "")
        self._parse_cached_day = lru_cache(1_000)(self._parse_day)
        if self._format is not None and not _identifies_date(self._format):
            raise Invalid(
                f"--date-format is {format_value(date_format)}, which does not identify a date; "
                'expected dmy, mdy, ymd, or a format such as "%d/%m/%Y %H:%M"'
            )

    def parse_date(self, cell: str) -> str:
        """Return `cell` as ISO 8601 text in UTC, with no offset, and with no time if it is midnight."""
        text = " ".join(cell.split())
        try:
            if grammar.ISO_PATTERN.fullmatch(text) and (type(cell) is TypedCell or self._accepts_iso):
                instant = datetime.fromisoformat(text)
            elif self._format:
                instant = _parse_with_format(text, self._format)
            else:
                instant = self._parse_instant(text.lower().replace("º", "o"))
            if instant.tzinfo:
                instant = instant.astimezone(UTC).replace(tzinfo=None)
        except ValueError, OverflowError:
            expected = f"in the format {format_value(self._format)}" if self._format else _DATE_REQUIREMENT
            raise CellParseError(f"expected a date {expected}") from None
        return instant.isoformat().removesuffix("T00:00:00")

    def _parse_instant(self, text: str) -> datetime:
        """Parse a number that counts days or seconds, or a date with an optional time."""
        if len(text) > _MAX_DATE_LENGTH:
            raise ValueError(text)
        if grammar.SERIAL_DATE_PATTERN.fullmatch(text):
            return _SERIAL_DATE_EPOCH + timedelta(seconds=round(float(text) * 86_400))
        if match := grammar.UNIX_TIME_PATTERN.fullmatch(text):
            microsecond = int(match["fraction"][:6].ljust(6, "0"))
            return datetime.fromtimestamp(int(match["seconds"]), UTC).replace(microsecond=microsecond)
        match = grammar.TIME_PATTERN.fullmatch(text)
        if match is None:
            return datetime.combine(self._parse_cached_day(text, False), time())
        if match["zone"] not in (None, "z", "utc", "gmt"):
            zone = format_value(match["zone"].upper())
            raise CellParseError(f"the zone {zone} is not known; expected an offset, such as +01:00")
        hour = int(match["hour"])
        if match["meridiem"]:
            if hour > 12:
                raise ValueError(text)
            hour = hour % 12 + (12 if match["meridiem"] == "p" else 0)
        day = self._parse_cached_day(match["date"] + (match["year"] or ""), True)
        template = ":{minute}:{second}.{fraction}"
        template += "{sign}{offset_hours:0>2}:{offset_minutes}" if match["sign"] else ""
        return datetime.fromisoformat(f"{day}T{hour:02}" + template.format_map(match.groupdict("00")))

    def _parse_day(self, text: str, requires_day: bool) -> date:
        """Return the first day of the period that `text` names."""
        match = next(filter(None, (pattern.fullmatch(text) for pattern in grammar.DATE_PATTERNS)), None)
        parts = {name: value for name, value in match.groupdict().items() if value} if match else {}
        if not parts or (requires_day and not parts.keys() & {"day", "first"}):
            raise ValueError(text)
        if _is_fiscal_year(text) and self._has_fiscal_years:
            answer = Answer("date_format", f"%Y{text[4]}%m", "They are months")
            raise CellParseError("these could be fiscal years, whose first day is unknown", answer)
        if _MONTH_AND_NUMBER_PATTERN.fullmatch(text) and self._has_days_without_years:
            answer = Answer("date_format", f"%b{text[-3]}%y", "The numbers are years")
            raise CellParseError("its column could hold days without years", answer)
        if "first" in parts:
            result = self._parse_numeric_date(parts)
        elif "week" in parts:
            result = date.fromisocalendar(int(parts["year"]), int(parts["week"]), int(parts.get("day", 1)))
        else:
            month = int(parts.get("month", 1))
            if "month_name" in parts:
                month = grammar.find_name_index(parts["month_name"])
            elif "unit" in parts:
                month += _MONTHS_BY_UNIT[parts["unit"]] * (int(parts["index"]) - 1)
            year, day = parts["year"], parts.get("day", "1")
            if self._order == "ymd" and len(year) == 2 and "day" in parts:
                year, day = day, year
            result = date(_expand_year(year), month, int(day))
        if "weekday" in parts and grammar.find_name_index(parts["weekday"], True) != result.weekday():
            raise CellParseError(f"{result} is a {result:%A}")
        return result

    def _parse_numeric_date(self, parts: dict[str, str]) -> date:
        """Return the date that the three numbers in `parts` give in every order that the column allows."""
        orders, reason = self._column_orders
        dates = _parse_in_orders(parts, orders)
        if not dates and reason:
            raise CellParseError(f"expected a {_ORDER_NAMES[orders[0]]} date, as {reason}")
        if len(set(dates.values())) > 1:
            problem = f"its column could be {' or '.join(_ORDER_NAMES[order] for order in dates)}"
            answers = (Answer("date_format", order, f"It is {day:%d %B %Y}") for order, day in dates.items())
            raise CellParseError(problem, *answers)
        (result,) = set(dates.values())
        return result

    @cached_property
    def _column_orders(self) -> tuple[list[str], str]:
        """The orders in which every date of the column is valid and, if there is only one, the reason."""
        if self._order:
            return [self._order], "--date-format says"
        orders = list(_ORDER_NAMES)
        for line_number, cell in self._iter_cells():
            if match := grammar.NUMERIC_DATE_PATTERN.match(cell.strip().lower()):
                dates = _parse_in_orders(match.groupdict(), orders)
                # Nobody writes the year first with points and two digits, or for dates far in the future.
                if "ymd" in dates and (
                    match["separator"] == "." or dates["ymd"].year > datetime.now(UTC).year + 1
                ):
                    del dates["ymd"]
                orders = list(dates) or orders
                if len(orders) == 1:
                    return orders, f"{format_value(cell)} on line {line_number} is"
        return orders, ""

    @cached_property
    def _has_days_without_years(self) -> bool:
        """Whether the cells of the form Jan-05 lack some months, and have more numbers than months."""
        matches = (_MONTH_AND_NUMBER_PATTERN.fullmatch(cell.strip()) for _, cell in self._iter_cells())
        pairs = {match.groups() for match in matches if match}
        month_count = len({month for month, _ in pairs})
        return month_count < 12 and len({number for _, number in pairs}) > month_count

    @cached_property
    def _has_fiscal_years(self) -> bool:
        """Whether the cells of the form 2008/09 all name consecutive years, and are not one ISO month."""
        cells = {
            cell.strip() for _, cell in self._iter_cells() if _FISCAL_YEAR_PATTERN.fullmatch(cell.strip())
        }
        return all(map(_is_fiscal_year, cells)) and (len(cells) > 1 or "/" in "".join(cells))


def _is_fiscal_year(text: str) -> bool:
    """Return whether `text` is a year and the last two digits of the next year."""
    match = _FISCAL_YEAR_PATTERN.fullmatch(text)
    return match is not None and (int(match[1]) + 1) % 100 == int(match[2])


def _parse_in_orders(parts: dict[str, str], orders: list[str]) -> dict[str, date]:
    """Return the date that the three numbers in `parts` give in each of `orders`, where that is valid."""
    dates = {}
    for order in orders:
        numbers = dict(zip(order, (parts["first"], parts["second"], parts["third"]), strict=True))
        if len(numbers["y"]) > 1:
            with suppress(ValueError):
                dates[order] = date(_expand_year(numbers["y"]), int(numbers["m"]), int(numbers["d"]))
    return dates


def _expand_year(digits: str) -> int:
    """Return the year `digits`. A short year is the latest one that is at most `_MAX_YEARS_AHEAD` ahead."""
    max_year = datetime.now(UTC).year + _MAX_YEARS_AHEAD
    return int(digits) if len(digits) == 4 else max_year - (max_year - int(digits)) % 100


def _parse_with_format(text: str, date_format: str) -> datetime:
    """Parse `text` with `strptime`, correcting its treatment of weeks, short years and zone names."""
    for directive, (format_suffix, text_suffix) in _WEEK_STARTS.items():
        if directive in date_format and not re.search("%[aAuw]", date_format):
            date_format, text = date_format + format_suffix, text + text_suffix
    instant = datetime.strptime(text, date_format.replace("%Z", "UTC"))  # noqa: DTZ007
    return instant.replace(year=_expand_year(f"{instant:%y}")) if "%y" in date_format else instant


def _identifies_date(date_format: str) -> bool:
    """Return whether `date_format` restores an instant, or the start of a period that contains it."""
    instant = datetime(2013, 11, 23, 17, 48, 39, tzinfo=UTC)
    fields = instant.timetuple()[:6]
    starts = [fields[:count] + (1, 1, 1, 0, 0, 0)[count:] for count in range(1, 7)]
    week_starts = [(2013, 11, day, 0, 0, 0) for day in (17, 18)]
    try:
        return (
            _parse_with_format(instant.strftime(date_format), date_format).timetuple()[:6]
            in starts + week_starts
        )
    except ValueError, re.PatternError:
        return False
