"""Test that each date is read exactly or rejected."""

import random
from datetime import UTC, datetime, timedelta, timezone

import pytest
from babel.dates import format_date

from beliefdb.errors import Invalid
from beliefdb.importer.errors import CellParseError
from beliefdb.importer.parsing.date_parser import DateParser
from tests.support.table_reader import get_answers, read_rows

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
LANGUAGES = "en", "de", "es", "fr", "it", "pt", "nl", "sv", "da", "nb", "fi", "pl", "cs", "tr", "ru"
# `strftime` formats that are never ambiguous, by their precision.
UNAMBIGUOUS_FORMATS = {
    "year": ["%Y"],
    "month": ["%Y-%m", "%Y%m", "%YM%m", "%Y.%m", "%-m/%Y", "%b %Y", "%B %Y", "%b-%y", "%Y/%b", "%Y年%-m月"],
    "week": ["%G-W%V", "%GW%V"],
    "day": [
        *("%Y-%m-%d", "%Y%m%d", "%Y/%-m/%-d", "%Y. %-m. %-d.", "%G-W%V-%u", "%Y년 %-m월 %-d일", "%Y-%b-%d"),
        *("%-d %b %Y", "%d-%b-%y", "%d%b%Y", "%B %-d, %Y", "%A, %-d %B %Y", "%a %b %d %Y"),
    ],
    "minute": ["%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M%:z", "%b %-d, %Y at %-I:%M %p", "%Y/%m/%d %-H:%M UTC"],
    "second": [
        *("%Y-%m-%dT%H:%M:%SZ", "%Y%m%dT%H%M%S%z", "%a, %d %b %Y %H:%M:%S %z", "%a %b %e %H:%M:%S %Y"),
        *("%a %b %d %Y %H:%M:%S GMT%z (Local Time)", "%d/%b/%Y:%H:%M:%S %z", "%Y-%m-%d %I:%M:%S%p UTC%:z"),
    ],
    "microsecond": ["%Y-%m-%d %H:%M:%S.%f%:z", "%Y-%m-%d %H:%M:%S,%f", "%Y-%m-%d %H:%M:%S.%f %z UTC"],
}
AMBIGUOUS_FORMATS = {
    "month": ["%Y/%m", "%b %y"],
    "day": ["%d/%m/%Y", "%-m/%-d/%Y", "%d.%m.%y", "%d/%m/%y", "%m-%d-%y", "%y/%m/%d", "%y-%m-%d"],
    "minute": ["%-m/%-d/%Y %-I:%M %p", "%d.%m.%Y %H:%M", "%d/%m/%y %H:%M %z"],
}


def parse_cell(cell, date_format=None):
    return DateParser(lambda: [(1, cell)], date_format).parse_date(cell)


def sample_instant(rng):
    return datetime(2002, 1, 1, tzinfo=UTC) + timedelta(days=rng.uniform(0, 24 * 365))


def truncate_instant(instant, precision):
    if precision == "week":
        return truncate_instant(instant - timedelta(instant.weekday()), "day")
    starts = {"year": 0, "month": 1, "day": 1, "hour": 0, "minute": 0, "second": 0, "microsecond": 0}
    return instant.replace(**dict(list(starts.items())[list(starts).index(precision) + 1 :]))


def format_expected(instant):
    return instant.astimezone(UTC).replace(tzinfo=None).isoformat().removesuffix("T00:00:00")


def iter_spellings(rng, formats):
    """Yield the text of a random instant in each of `formats`, and the instant."""
    for precision, date_formats in formats.items():
        for date_format in date_formats:
            instant = sample_instant(rng)
            if "z" in date_format:
                instant = instant.astimezone(timezone(timedelta(minutes=15 * rng.randint(-48, 56))))
            yield instant.strftime(date_format), truncate_instant(instant, precision)


def iter_other_spellings(rng):
    """Yield spellings that `strftime` lacks, and their instants."""
    instant = sample_instant(rng)
    day, second = truncate_instant(instant, "day"), truncate_instant(instant, "second")
    microseconds = (instant - EPOCH) // timedelta(microseconds=1)
    yield str(microseconds // 10**6), second
    yield str(microseconds // 1000), instant.replace(microsecond=instant.microsecond // 1000 * 1000)
    yield str(microseconds), instant
    yield f"{microseconds}000", instant
    yield f"{microseconds // 10**6}.{instant:%f}", instant
    yield f"{(second - EPOCH) / timedelta(1) + 25569:.8f}", second
    quarter, half = (day.month - 1) // 3, (day.month - 1) // 6
    yield f"{day.year}-Q{quarter + 1}", day.replace(month=3 * quarter + 1, day=1)
    yield f"H{half + 1} {day.year}", day.replace(month=6 * half + 1, day=1)
    for language in LANGUAGES:
        yield format_date(day, "d MMMM y", language), day
        yield format_date(day, "EEEE dd/MMM/y", language), day
        yield format_date(day, "LLLL y", language), day.replace(day=1)


def test_random_instants_are_read_exactly():
    rng = random.Random(1)
    for _ in range(150):
        for text, instant in (*iter_spellings(rng, UNAMBIGUOUS_FORMATS), *iter_other_spellings(rng)):
            assert parse_cell(text) == format_expected(instant), text


def test_random_ambiguous_instants_are_read_exactly_or_rejected():
    rng = random.Random(2)
    read_count = 0
    for _ in range(500):
        for text, instant in iter_spellings(rng, AMBIGUOUS_FORMATS):
            try:
                actual = parse_cell(text)
            except CellParseError:
                continue
            assert actual == format_expected(instant), text
            read_count += 1
    assert read_count > 1_000


@pytest.mark.parametrize(
    "cell",
    [
        *("2026-02-30", "2026-13", "2026 H3", "2026-W54", "Jan 05", "27-Jan", "4 Jxn 2027", "4 Jan 2027 x"),
        *("Tue 4 Jan 2027", "4 Jan 2027 10:00 CET", "4 Jan 2027 13:00 PM", "4 Jan 2027 10:00-11:00"),
        *("2027-01-04x10", "2027-01 10:00", "Jan-04 10:00", "2027.5", "123", "17010112000", "1/2", "set"),
    ],
)
def test_invalid_date_is_rejected(cell):
    with pytest.raises(CellParseError):
        parse_cell(cell)


@pytest.mark.parametrize(
    ("cell", "date_format", "expected"),
    [
        ("3rd February 2026", None, "2026-02-03"),
        ("3 de fevereiro de 2026", None, "2026-02-03"),
        ("3. Mrz 26", None, "2026-03-03"),
        ("4 Jan 2027 10:00 GMT+9", None, "2027-01-04T01:00:00"),
        ("4 Jan 2027 12 a.m.", None, "2027-01-04"),
        ("03/02/2026", "dmy", "2026-02-03"),
        ("26/01/05", "ymd", "2026-01-05"),
        ("03/02/50", "%m/%d/%y", "1950-03-02"),
        ("2026-03-02", "%Y-%d-%m", "2026-02-03"),
        ("2026-10", "%Y-%W", "2026-03-09"),
        ("2026-10", "%Y-%U", "2026-03-08"),
        ("2026-10", "%G-%V", "2026-03-02"),
        ("2026 034", "%Y %j", "2026-02-03"),
        ("MSitAE-MARCH-2026", "MSitAE-%B-%Y", "2026-03-01"),
    ],
)
def test_date_is_parsed(cell, date_format, expected):
    assert parse_cell(cell, date_format) == expected


@pytest.mark.parametrize("date_format", ["%Y-%M-%d", "%d/%m", "%Y %d", "%Y-%V", "%F %I:%M", "%Y %Y", "ydm"])
def test_format_that_identifies_no_date_is_rejected(date_format):
    with pytest.raises(Invalid, match="does not identify a date"):
        parse_cell("2026", date_format)


def format_column(*cells):
    return "observed_at,values\n" + "".join(f"{cell},1\n" for cell in cells)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["03.02.2026", "13.02.2026"], "2026-02-03"),
        (["2/3/26 4:05 PM", "2/13/26"], "2026-02-03T16:05:00"),
        (["15/01/26", "31/01/99"], "2026-01-15"),
        (["2011-12", "2012-01"], "2011-12-01"),
    ],
)
def test_later_cell_determines_order_of_column(cells, expected):
    assert read_rows(format_column(*cells))[0][1] == expected


@pytest.mark.parametrize(
    ("cells", "expected_formats"),
    [
        (["01/02/2026", "01/03/2026"], ["dmy", "mdy"]),
        (["26/01/05", "26/01/06"], ["dmy", "ymd"]),
        (["2008/09", "2009/10"], ["%Y/%m"]),
        (["Jan-01", "Jan-02"], ["%b-%y"]),
    ],
)
def test_ambiguous_column_asks_for_format(cells, expected_formats):
    assert get_answers(format_column(*cells), "line 2") == [
        ("date_format", text) for text in expected_formats
    ]
