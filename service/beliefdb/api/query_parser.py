"""Parsing of query strings into structs, and of their text values into the ledger's arguments."""

import re
from datetime import datetime
from urllib.parse import parse_qsl

from beliefdb.chain.view import View, Window
from beliefdb.errors import Invalid, format_value
from beliefdb.schemas.query_parameters import ExportQuery, HistoryQuery, SharedViewQuery, ViewQuery
from beliefdb.stats.analysis.estimates import OPTIONAL_ESTIMATES
from beliefdb.validation import timestamps
from beliefdb.validation.json_decoder import convert_query, format_suggestion, reject_duplicate_keys

# The unescaped "+" of a UTC offset is decoded as a space.
_DECODED_PLUS_PATTERN = re.compile(r"(?<=:\d\d)(\.\d+)? (?=\d\d:\d\d$)")


def parse_query_string[Query](query_string: str, query_type: type[Query]) -> Query:
    """Decode a WSGI query string into `query_type`. Only `include` and `label` may be repeated."""
    if not query_string:
        return convert_query({}, query_type)
    try:
        pairs = parse_qsl(query_string.encode("latin-1").decode(), keep_blank_values=True, errors="strict")
    except UnicodeError:
        raise Invalid("the query string is not UTF-8") from None
    include_values = [value for name, value in pairs if name == "include"]
    if len(include_values) > 1:
        pairs = [(name, value) for name, value in pairs if name != "include"]
        pairs.append(("include", ",".join(include_values)))
    reject_duplicate_keys([pair for pair in pairs if pair[0] != "label"], "the query")
    parameters: dict[str, str | list[str]] = dict(pairs)
    if "label" in parameters:
        parameters["label"] = [value for name, value in pairs if name == "label"]
    return convert_query(parameters, query_type)


def parse_include(text: str, allowed_values: tuple[str, ...] = OPTIONAL_ESTIMATES) -> frozenset[str]:
    """Parse the comma-separated `include` parameter, whose items must be in `allowed_values`."""
    if not text:
        return frozenset()
    values = frozenset(text.split(","))
    if unknown_values := values.difference(allowed_values):
        value = min(unknown_values)
        raise Invalid(f"include has {format_value(value)}; {format_suggestion(value, allowed_values)}")
    return values


def parse_time(text: str | None, parameter_name: str) -> datetime | None:
    """Parse an optional timestamp parameter."""
    if text is None:
        return None
    return timestamps.parse_timestamp(_DECODED_PLUS_PATTERN.sub(r"\1+", text), parameter_name)


def parse_view(query: SharedViewQuery) -> View | None:
    """Return the view that `query` describes, or None if it asks for the latest state."""
    version = query.version if isinstance(query, ViewQuery) else None
    if (version, query.as_of, query.since, query.until, query.half_life, query.last) == (None,) * 6:
        return None
    if version is not None and query.as_of is not None:
        raise Invalid("version and as_of both select a version; expected one of them")
    if query.since is not None and query.last is not None:
        raise Invalid("since and last both set the start of the window; expected one of them")
    since, until = parse_time(query.since, "since"), parse_time(query.until, "until")
    if since and until and since > until:
        raise Invalid(
            f"since is {format_value(query.since)}; expected no later than until, {format_value(query.until)}"
        )
    half_life, last = _parse_duration(query.half_life, "half_life"), _parse_duration(query.last, "last")
    as_of = parse_time(query.as_of, "as_of")
    return View(timestamps.get_current_time(), version, as_of, since, until, half_life, last)


def parse_window(query: HistoryQuery | ExportQuery) -> Window | None:
    """Return the window from `query.since` to `query.until`, or None if both are absent."""
    view = parse_view(SharedViewQuery(since=query.since, until=query.until))
    return view.get_window(view.now) if view else None


def _parse_duration(text: str | None, parameter_name: str) -> timestamps.Duration | None:
    """Parse an optional duration parameter."""
    return None if text is None else timestamps.Duration.from_text(text, parameter_name)
