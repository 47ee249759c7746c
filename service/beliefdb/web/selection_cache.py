"""A cache of what the dashboard computes over a whole selection, valid until one of its beliefs changes."""

from collections.abc import Callable, Hashable
from typing import Any, cast
from unicodedata import normalize

from flask import Flask, current_app, g

from beliefdb.api.context import get_current_context
from beliefdb.concurrency.lru_cache import ThreadSafeLRUCache

_EXTENSION_NAME = "beliefdb.selection_cache"
_CAPACITY_CHARACTERS = 4 * 2**20


def install_selection_cache(app: Flask) -> None:
    """Give `app` an empty cache."""
    app.extensions[_EXTENSION_NAME] = ThreadSafeLRUCache(
        _CAPACITY_CHARACTERS, lambda item: 1_000 + len(repr(item))
    )


class SelectionCache:
    """The cached results about the beliefs with one prefix that the visitor may read, for one request."""

    def __init__(self, prefix: str) -> None:
        """Read the fingerprint of the beliefs with `prefix`. A result that is computed later is no older."""
        self._cache: ThreadSafeLRUCache[Hashable, tuple[Hashable, Any]] = current_app.extensions[
            _EXTENSION_NAME
        ]
        self._prefix = g.principal.restrict_prefix(normalize("NFC", prefix))
        database = get_current_context().ledger.database
        self._fingerprint = database.run_read(lambda queries: queries.get_prefix_fingerprint(self._prefix))

    def get_or_compute[Result](
        self,
        key: Hashable,
        compute: Callable[[], Result],
        is_expired: Callable[[Result], bool] = lambda _: False,
    ) -> Result:
        """Return the result of `compute` for `key`, from the cache unless a belief has changed since."""
        fingerprint, result = self._cache.get((self._prefix, key)) or (None, None)
        if fingerprint != self._fingerprint or is_expired(cast(Result, result)):
            _, result = self._cache.put((self._prefix, key), (self._fingerprint, compute()))
        return cast(Result, result)
