"""Limit how many requests wait for one resource, so that they cannot occupy every thread."""

from threading import Lock

from beliefdb.errors import Unavailable


def create_overload_error(description: str) -> Unavailable:
    """Return the error for a server that has too many of `description`, a plural noun phrase."""
    return Unavailable(f"the server has too many {description}, and nothing was changed; try again")


class ConcurrencyLimiter:
    """Hold one of `slot_count` slots during a `with` block, or raise `Unavailable` if none is free.

    Entering never blocks. `description` is the plural noun phrase for the error message.
    """

    def __init__(self, description: str, slot_count: int) -> None:
        self._description = description
        self._free_slot_count = slot_count
        self._lock = Lock()

    def __enter__(self) -> None:
        with self._lock:
            if not self._free_slot_count:
                raise create_overload_error(self._description)
            self._free_slot_count -= 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._free_slot_count += 1
