"""One page of a belief's history, which follows the belief's view."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from itertools import islice
from typing import Any, NamedTuple

from msgspec.structs import replace

from beliefdb.client import Belief, Client, Entry
from beliefdb.errors import Invalid, format_value
from beliefdb.validation.timestamps import Duration

_ENTRIES_PER_PAGE = 15
# The API omits a batch that was posted in over 4 KiB, which includes its note.
_LONG_NOTE_BYTES = 1_000
_INCLUDES = "surprise", "batch"


class HistoryPage(NamedTuple):
    """Entries, latest first, and whether the view has `newer` and `older` ones."""

    entries: list[Entry]
    has_newer: bool
    has_older: bool


def get_window_bounds(belief: Belief) -> dict[str, Any]:
    """Return `since` and `until` for the observation times that count in the view of `belief`."""
    view = belief.view or {}
    bounds: dict[str, Any] = {field: view[field] for field in ("since", "until") if field in view}
    if "last" in view:
        origin = datetime.fromisoformat(view["age_from"])
        duration = timedelta(microseconds=Duration.from_text(view["last"], "last").microseconds)
        if duration < origin - datetime.min.replace(tzinfo=origin.tzinfo):
            bounds["since"] = (origin - duration).isoformat()
    return bounds


def load_history_page(client: Client, belief: Belief, args: Mapping[str, str]) -> HistoryPage:
    """Return the entries just `before` or just `after` a version in `args`, or else the latest entries."""
    bounds = get_window_bounds(belief)

    def fetch_entries(order: Any, after: int, count: int, include: tuple[str, ...] = ()) -> list[Entry]:
        """Return up to `count` entries that follow version `after` in `order`, up to the belief's version."""
        entries = client.history(
            belief.name, order=order, after=after, include=include, page_size=count, **bounds
        )
        return [entry for entry in islice(entries, count) if entry.version <= belief.version]

    end_version = belief.version + 1
    before = min(_parse_version(args, "before", end_version), end_version)
    if "after" in args:
        newer_entries = fetch_entries("asc", _parse_version(args, "after", 0), _ENTRIES_PER_PAGE + 1)
        before = newer_entries[-1].version if len(newer_entries) > _ENTRIES_PER_PAGE else end_version
    entries = fetch_entries("desc", before, _ENTRIES_PER_PAGE + 1, _INCLUDES)
    has_newer = before < end_version and bool(entries) and bool(fetch_entries("asc", entries[0].version, 1))
    page = [_add_omitted_batch(client, belief.name, entry) for entry in entries[:_ENTRIES_PER_PAGE]]
    return HistoryPage(page, has_newer, len(entries) > _ENTRIES_PER_PAGE)


def _add_omitted_batch(client: Client, name: str, entry: Entry) -> Entry:
    """Return `entry` with its batch, if a page of history omitted that only because of a long note."""
    if entry.batch is None and len((entry.note or "").encode()) > _LONG_NOTE_BYTES:
        return replace(entry, batch=client.entry(name, entry.version).batch)
    return entry


def _parse_version(args: Mapping[str, str], name: str, default: int) -> int:
    """Return the version in the query parameter `name`, or `default` if it is absent."""
    text = args.get(name, str(default))
    if not (text.isdecimal() and len(text) < 19):
        raise Invalid(f"{name} is {format_value(text)}; expected a version", field=name)
    return int(text)
