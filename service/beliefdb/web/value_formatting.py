"""Formatting of estimates, quantities and dates for readers without statistical training."""

import math
from datetime import datetime, time
from typing import NamedTuple

from beliefdb.schemas.responses import Estimate

_MAX_SIGNIFICANT_DIGITS = 15
_DATE_FORMATS_BY_PERIOD = {
    "year": "{year}",
    "month": "{month} {year}",
    "week": "the week of {day} {month} {year}",
}


class FormattedEstimate(NamedTuple):
    """An estimate's center, and the bounds of its interval."""

    center: str
    low: str
    high: str


def format_estimate(estimate: Estimate, as_percent: bool) -> FormattedEstimate:
    """Format `estimate`. The center is the mean if the interval contains it, and otherwise the median."""
    low, high = estimate.interval or (None, None)
    center, width = estimate.median, math.inf
    if low is not None and high is not None:
        width = high - low
        if estimate.mean is not None and low <= estimate.mean <= high:
            center = estimate.mean
    return FormattedEstimate(*(format_rounded(value, as_percent, width) for value in (center, low, high)))


def format_rounded(value: float | None, as_percent: bool, interval_width: float | None = None) -> str:
    """Format `value` with the digits that `interval_width` justifies, never rounding it to 0% or 100%.

    Without `interval_width`, it has three significant digits.
    """
    if value is None:
        return "beyond all numbers"
    factor, suffix = (100, "%") if as_percent else (1, "")
    number = value * factor if abs(value) > 1e-300 else 0
    width = abs(value) / 10 if interval_width is None else interval_width
    distances = [factor * width, abs(number), 1e300]
    if as_percent:
        distances.append(factor - number)
    resolution = min(distance for distance in distances if distance > 0)
    digits = 2 + math.floor(math.log10(abs(number) or resolution)) - math.floor(math.log10(resolution))
    digits = min(digits, _MAX_SIGNIFICANT_DIGITS)
    rounded = float(f"{number:.{digits}g}")
    if 1e-4 <= abs(rounded) < 1e15:
        # Significant trailing zeros are kept, as in "5.0%".
        return f"{rounded:,.{max(0, digits - 1 - math.floor(math.log10(abs(rounded))))}f}{suffix}"
    return f"{rounded:,.15g}{suffix}" if abs(rounded) < 1e15 else f"{rounded:.{digits}g}"


def format_quantity(value: float | None) -> str:
    """Format a count exactly, or another sum to six significant digits, with thousands separators."""
    if value is None:
        return "-"
    return f"{value:,.0f}" if 1e5 <= abs(value) < 1e16 else f"{value:,.6g}"


def format_exact(value: float) -> str:
    """Format `value` as the shortest text that parses back to it."""
    return repr(value).removesuffix(".0")


def format_count(count: int, noun: str) -> str:
    """Format `count` with `noun`, which is plural unless `count` is 1."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def format_date(timestamp: datetime, period: str = "day") -> str:
    """Format the `period` that starts at `timestamp`. A time of day is included unless it is midnight."""
    pattern = _DATE_FORMATS_BY_PERIOD.get(period, "{day} {month} {year}")
    text = pattern.format(day=timestamp.day, month=f"{timestamp:%b}", year=f"{timestamp.year:04}")
    return text if timestamp.time() == time.min else f"{text}, {timestamp:%H:%M}"


def capitalize_first(text: str) -> str:
    """Return `text` with its first letter in upper case, and the others unchanged."""
    return text[:1].upper() + text[1:]
