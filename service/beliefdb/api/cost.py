"""The estimated cost of a request, and the limits that decide where it runs."""

from msgspec import Struct

from beliefdb import limits
from beliefdb.errors import TooLarge

_MEBIBYTE = 2**20


class Cost(Struct, frozen=True, gc=False):
    """The resources that a request is estimated to need.

    `microseconds` is processor time that follows from the request and its beliefs' rows. `extra_microseconds`
    is an upper bound on further time, such as that of a window which may hold every batch or none. It can
    send a request to the pool, but never rejects one. `stored_bytes` is what a bulk request inserts while it
    holds the write lock.
    """

    microseconds: float = 0
    extra_microseconds: float = 0
    memory_bytes: float = 0
    stored_bytes: float = 0

    def __add__(self, other: Cost) -> Cost:
        return Cost(
            self.microseconds + other.microseconds,
            self.extra_microseconds + other.extra_microseconds,
            self.memory_bytes + other.memory_bytes,
            self.stored_bytes + other.stored_bytes,
        )

    @property
    def max_microseconds(self) -> float:
        """The upper bound on the time."""
        return self.microseconds + self.extra_microseconds

    def fits_inline(self) -> bool:
        """Return whether the request is cheap enough to run in a worker, next to other requests."""
        return (
            self.max_microseconds <= limits.MAX_INLINE_MICROSECONDS
            and self.memory_bytes <= limits.MAX_INLINE_MEMORY_BYTES
        )

    def get_timeout_seconds(self) -> float:
        """Return the time after which a pool process that runs the request is killed."""
        seconds = min(self.max_microseconds, limits.MAX_REQUEST_MICROSECONDS) / 1e6
        return limits.MIN_POOL_TIMEOUT_SECONDS + limits.POOL_TIMEOUT_FACTOR * seconds

    def check_limits(self, advice: str) -> None:
        """Raise TooLarge, with a message that ends in `advice`, if the cost exceeds a limit."""
        for description, value, limit, unit, unit_name in (
            ("size in the database", self.stored_bytes, limits.MAX_BULK_STORED_BYTES, _MEBIBYTE, "MiB"),
            ("memory", self.memory_bytes, limits.MAX_REQUEST_MEMORY_BYTES, _MEBIBYTE, "MiB"),
            ("time", self.microseconds, limits.MAX_REQUEST_MICROSECONDS, 1e6, "seconds"),
        ):
            if value > limit:
                raise TooLarge(
                    f"the request's estimated {description} is {value / unit:,.1f} {unit_name}; "
                    f"expected at most {limit / unit:,.0f} {unit_name}, so {advice}"
                )


NO_COST = Cost()
# For work whose size is unknown until it has begun.
UNKNOWN_COST = Cost(extra_microseconds=limits.MAX_REQUEST_MICROSECONDS)
