"""Provide a size-bounded cache that threads can share."""

from collections.abc import Callable
from threading import Lock

from cachetools import LRUCache


class ThreadSafeLRUCache[K, V]:
    """Cache the most recently used values, up to a total size of `capacity` as measured by `get_size`.

    A value that exceeds `capacity` is cached alone, because the largest values cost the most to rebuild.
    """

    def __init__(self, capacity: int, get_size: Callable[[V], int]) -> None:
        self._cache: LRUCache[K, V] = LRUCache(capacity, lambda value: min(get_size(value), capacity))
        self._lock = Lock()

    def get(self, key: K) -> V | None:
        """Return the value for `key`, or None if it is not cached."""
        with self._lock:
            return self._cache.get(key)

    def put(self, key: K, value: V) -> V:
        """Cache `value` under `key`, and return `value`."""
        with self._lock:
            self._cache[key] = value
        return value
