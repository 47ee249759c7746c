"""Caches of encoded responses, which save a repeated request from computing and encoding them again."""

from collections.abc import Callable, Hashable
from typing import cast

from msgspec import Raw

from beliefdb.api import responses
from beliefdb.concurrency.lru_cache import ThreadSafeLRUCache
from beliefdb.ledger.read.reader import Reader
from beliefdb.schemas.responses import BeliefResponse
from beliefdb.stats.analysis.estimates import EstimateOptions
from beliefdb.store.rows import BeliefRow

type _Cache = ThreadSafeLRUCache[tuple[str, Hashable], tuple[str, Raw]]

_CAPACITY_BYTES = 8 * 2**20
_OVERHEAD_BYTES_PER_ITEM = 700


class BeliefCache:
    """Holds JSON about each belief's latest version, with the hash that identifies that version.

    A new version replaces the previous one, so a frequently written belief does not evict others. The
    methods return pre-encoded JSON in place of the struct, which is usable only within a response body.
    """

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        # Separate, so that large responses to questions do not evict beliefs.
        self._beliefs: _Cache = ThreadSafeLRUCache(_CAPACITY_BYTES, _get_item_size)
        self._questions: _Cache = ThreadSafeLRUCache(_CAPACITY_BYTES, _get_item_size)

    def get_encoded_belief(self, row: BeliefRow, options: EstimateOptions) -> BeliefResponse:
        """Return the belief of `row`."""
        reader = self._reader
        return _get_or_encode(
            self._beliefs,
            row,
            options,
            lambda: reader.serialize_belief(reader.load_snapshot(row, None), options),
        )

    def get_encoded_beliefs(self, rows: list[BeliefRow], options: EstimateOptions) -> list[BeliefResponse]:
        """Return the belief of each of `rows`. Those that are not cached share the query for their texts."""
        self._reader.text_loader.prefetch_texts(
            row
            for row in rows
            if row.texts_hash and (self._beliefs.get((row.name, options)) or [None])[0] != row.hash
        )
        return [self.get_encoded_belief(row, options) for row in rows]

    def get_encoded_response[Body](
        self, row: BeliefRow, query: Hashable, compute: Callable[[], Body]
    ) -> Body:
        """Return the result of `compute`, which must depend only on the belief's history and on `query`."""
        return _get_or_encode(self._questions, row, query, compute)

    def find_pooled_response(self, row: BeliefRow, key: Hashable) -> Raw | None:
        """Return the body that `add_pooled_response` stored under `key` at the version of `row`, or None."""
        cached_hash, encoded_body = self._questions.get((row.name, key)) or (None, None)
        return encoded_body if cached_hash == row.hash else None

    def add_pooled_response(self, row: BeliefRow, key: Hashable, body: bytes) -> None:
        """Cache the `body` that a pool process computed, at the version of `row` or a later one."""
        self._questions.put((row.name, key), (row.hash, Raw(body.removesuffix(b"\n"))))


def _get_or_encode[Body](cache: _Cache, row: BeliefRow, key: Hashable, compute: Callable[[], Body]) -> Body:
    """Return the cached JSON for `key` at the version of `row`, or else encode and cache `compute()`."""
    cached_hash, encoded_body = cache.get((row.name, key)) or (None, None)
    if cached_hash != row.hash:
        encoded_body = Raw(responses.encode_json(compute()))
        cache.put((row.name, key), (row.hash, encoded_body))
    return cast(Body, encoded_body)


def _get_item_size(item: tuple[str, Raw]) -> int:
    """Return the approximate memory of a cache item in bytes."""
    return _OVERHEAD_BYTES_PER_ITEM + len(item[1])
