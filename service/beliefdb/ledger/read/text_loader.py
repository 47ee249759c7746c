"""Load and cache the description and the rationale of beliefs, which only payloads store."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from beliefdb.chain.head import Head
from beliefdb.chain.payload import EMPTY_TEXTS, Texts, parse_texts
from beliefdb.concurrency.lru_cache import ThreadSafeLRUCache
from beliefdb.store import Database, Queries
from beliefdb.store.rows import BeliefRow

_CACHE_BYTES = 16 * 2**20


class _TextsKey(NamedTuple):
    """Identifies a belief's texts. `texts_hash` changes whenever a redaction may have erased them."""

    name: str
    texts_hash: str
    prior_version: int
    description_version: int


class TextLoader:
    """Loads the description and the rationale that are in effect at a version."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._cache: ThreadSafeLRUCache[_TextsKey, Texts] = ThreadSafeLRUCache(
            _CACHE_BYTES, lambda texts: 400 + len(texts.description or "") + len(texts.rationale or "")
        )

    def load_texts(self, head: Head) -> Texts:
        """Return the description and the rationale at `head`."""
        if head.texts_hash is None:
            return EMPTY_TEXTS
        key = _TextsKey(head.name, head.texts_hash, head.prior_version, head.metadata.outline.description)
        return self._cache.get(key) or self._fetch_texts([key])[0]

    def prefetch_texts(self, rows: Iterable[BeliefRow]) -> None:
        """Cache the current texts of `rows`, so that serializing them needs no query for each."""
        keys = (
            _TextsKey(row.name, row.texts_hash, row.prior_version, row.parse_metadata().outline.description)
            for row in rows
            if row.texts_hash is not None
        )
        if missing_keys := [key for key in keys if self._cache.get(key) is None]:
            self._fetch_texts(missing_keys)

    def _fetch_texts(self, keys: list[_TextsKey]) -> list[Texts]:
        """Fetch, cache and return the texts of `keys`, with one query for each distinct version."""
        names_by_version: dict[int, list[str]] = defaultdict(list)
        for key in keys:
            for version in {key.prior_version, key.description_version}:
                names_by_version[version].append(key.name)

        def fetch_payload_texts(queries: Queries) -> dict[int, dict[str, str]]:
            return {version: queries.get_texts(names, version) for version, names in names_by_version.items()}

        payload_texts = self._database.run_read(fetch_payload_texts)
        results = []
        for key in keys:
            description = parse_texts(payload_texts[key.description_version].get(key.name)).description
            prior_texts = parse_texts(payload_texts[key.prior_version].get(key.name))
            texts = Texts(description=description, rationale=prior_texts.rationale or prior_texts.reason)
            results.append(self._cache.put(key, texts))
        return results
