"""Define the time buckets, which index the totals of a long history by observation time.

The buckets of a belief form a tree. The root covers all time, and its children are calendar years. A bucket
with more than `MAX_UNSPLIT_BATCHES` batches is split into buckets of the next level, and an empty bucket is
not stored. So the tree depends only on the batches that are active at its version, and the totals of any
window are those of a bounded number of buckets and batches. All times are in microseconds.
"""

import calendar
from datetime import UTC, datetime
from enum import IntEnum
from typing import Self

from msgspec import Struct

from beliefdb.validation import timestamps
lazy from beliefdb.stats.numerics import exact_sums
lazy from beliefdb.stats.numerics.exact_sums import Statistics

# The tree is updated whenever a small state's version passes a multiple of this. A reader applies the
# entries between the tree's version and its own, so that most writes do nothing for the tree.
UPDATE_INTERVAL = 256
MAX_UNSPLIT_BATCHES = 256

# The start of the year 1 and the end of the year 9999.
MIN_TIME = -62_135_596_800_000_000
MAX_TIME = 253_402_300_800_000_000


class Level(IntEnum):
    """A depth in the tree. The numbers are stored."""

    ROOT = 0
    YEAR = 1
    MONTH = 2
    DAY = 3
    HOUR = 4
    MINUTE = 5
    SECOND = 6
    CENTISECOND = 7
    HUNDRED_MICROSECONDS = 8
    INSTANT = 9


FIXED_WIDTHS: dict[int, int] = {
    Level.DAY: 86_400_000_000,
    Level.HOUR: 3_600_000_000,
    Level.MINUTE: 60_000_000,
    Level.SECOND: 1_000_000,
    Level.CENTISECOND: 10_000,
    Level.HUNDRED_MICROSECONDS: 100,
    Level.INSTANT: 1,
}


class BatchSum(Struct):
    """The number of some batches, and their exact totals. A removed batch counts negatively."""

    batch_count: int = 0
    totals: Statistics = {}

    def add_sum(self, other: BatchSum) -> Self:
        """Add `other` in place, and return this sum."""
        if not self.totals:
            self.totals = {field: {} if type(value) is dict else 0 for field, value in other.totals.items()}
        self.batch_count += other.batch_count
        exact_sums.add_in_place(self.totals, other.totals)
        return self


class TimeBucket(Struct, frozen=True, gc=False):
    """Represent a row of `time_buckets` without its name. Only the root has a `version`."""

    level: int
    start: int
    batch_count: int
    totals: str
    version: int | None = None

    @property
    def is_stored(self) -> bool:
        """Whether the tree has this bucket. The root is stored even if it is empty."""
        return self.batch_count > 0 or self.level == Level.ROOT


def get_bucket_bounds(level: int, time: int) -> tuple[int, int]:
    """Return the start and the exclusive end of the bucket of `level` that contains `time`."""
    if level >= Level.DAY:
        width = FIXED_WIDTHS[level]
        start = time - time % width
        return start, start + width
    if level == Level.ROOT:
        return MIN_TIME, MAX_TIME
    instant = timestamps.from_microseconds(time)
    if level == Level.YEAR:
        month, day_count = 1, 365 + calendar.isleap(instant.year)
    else:
        month, (_, day_count) = instant.month, calendar.monthrange(instant.year, instant.month)
    start = timestamps.to_microseconds(datetime(instant.year, month, 1, tzinfo=UTC))
    return start, start + day_count * FIXED_WIDTHS[Level.DAY]


def is_split(level: int, batch_count: int) -> bool:
    """Return whether a bucket of `level` with `batch_count` batches has children."""
    return level == Level.ROOT or (batch_count > MAX_UNSPLIT_BATCHES and level < Level.INSTANT)


def get_indexed_version(version: int) -> int:
    """Return the version that the tree of a small state has while the belief is at `version`."""
    return version - version % UPDATE_INTERVAL
