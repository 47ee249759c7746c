"""Scanning the batches of a window, without holding a connection while a page is processed."""

from collections.abc import Iterator

import msgspec

from beliefdb import limits
from beliefdb.chain.head import Head
from beliefdb.chain.view import UNBOUNDED_WINDOW, BatchPage, Window
from beliefdb.store import Database, Queries
from beliefdb.store.queries import FIRST_PAGE_SIZE, compute_next_page_size
from beliefdb.store.timeline import BatchChanges

# The batches of a small state are small too, so one query can fetch an unsplit bucket or a short history.
_SMALL_STATE_FIRST_PAGE_SIZE = 512


def iter_active_batches(
    database: Database, head: Head, window: Window, version: int | None = None
) -> Iterator[BatchPage]:
    """Yield pages of the batches in `window` that are not retracted at `head`, or as of another `version`.

    Later pages hold later observation times. The order within a page is unspecified.
    """
    after = window.start - 1, limits.MAX_VERSION
    page_size = _SMALL_STATE_FIRST_PAGE_SIZE if head.is_small() else FIRST_PAGE_SIZE
    last_version = head.version if version is None else version

    def fetch_page(queries: Queries) -> list[str]:
        return queries.fetch_active_batch_page(head.name, last_version, window.end, after, page_size)

    while True:
        texts = database.run_read(fetch_page)
        observation_times, versions, statistics = (msgspec.json.decode(f"[{text}]") for text in texts)
        if versions:
            yield BatchPage(observation_times, statistics)
        if len(versions) < page_size:
            return
        after = max(zip(observation_times, versions, strict=True))
        page_size = compute_next_page_size(page_size, len(texts[-1]))


def iter_batch_changes(database: Database, head: Head, from_version: int) -> Iterator[BatchChanges]:
    """Yield pages of the changes that turn the active batches of `from_version` into those of `head`."""
    page_size = _SMALL_STATE_FIRST_PAGE_SIZE if head.is_small() else FIRST_PAGE_SIZE

    def fetch_page(queries: Queries) -> BatchChanges:
        return queries.timeline.fetch_batch_changes(head.name, from_version, to_version)

    while from_version != head.version:
        to_version = max(from_version - page_size, min(from_version + page_size, head.version))
        yield database.run_read(fetch_page)
        from_version = to_version


def find_next_batch_time(database: Database, name: str, version: int, start: int) -> int:
    """Return the time of the first active batch from `start` on, or a time that is later than any."""
    end = UNBOUNDED_WINDOW.end
    time = database.run_read(lambda queries: queries.timeline.find_batch_time(name, version, start, end))
    return end if time is None else time
