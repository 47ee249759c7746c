"""Define a view: which version of a belief to read, and the weight of each of its batches."""

from collections.abc import Hashable, Sequence
from datetime import datetime, timedelta
from itertools import compress
from typing import Any

import msgspec

from beliefdb import limits
from beliefdb.stats.numerics import exact_sums
from beliefdb.stats.numerics.exact_sums import Statistics
from beliefdb.validation import timestamps

# Exceeds the magnitude of every timestamp, and still fits in a 64-bit column.
_UNBOUNDED_MICROSECONDS = 2**62
# Multiplying a double in [0.5, 1] by this gives an integer exactly.
_MANTISSA_SCALE = 2**53
# The clocks of two servers can differ by this much. A version that is further ahead has a wrong time.
_MAX_CLOCK_SKEW = timedelta(minutes=1)


class BatchPage(msgspec.Struct, frozen=True):
    """Hold one page of batches as parallel lists, in no particular order. Times are in microseconds."""

    observed_at: list[int]
    encoded_statistics: list[dict[str, Any]]


class Window(msgspec.Struct, frozen=True):
    """Select the batches with `start <= observed_at < end`. All fields are in microseconds.

    With a `half_life`, a batch has the weight `2 ** (-(origin - observed_at) / half_life)`.
    """

    start: int
    end: int
    half_life: int | None = None
    origin: int = 0
    # With a half-life, the view parameters that the windows of a belief's latest version share over time.
    cache_key: Hashable = None

    def select_batches(self, batches: BatchPage) -> BatchPage:
        """Return those of `batches` that are in this window."""
        mask = [self.start <= time < self.end for time in batches.observed_at]
        return BatchPage(
            list(compress(batches.observed_at, mask)), list(compress(batches.encoded_statistics, mask))
        )

    def sum_batches(self, batches: BatchPage) -> Statistics:
        """Return the exact weighted sum of the statistics of `batches`."""
        numerators, denominator = self.compute_weights(batches.observed_at)
        return exact_sums.compute_weighted_sum(batches.encoded_statistics, numerators, denominator)

    def compute_weights(self, observed_at: Sequence[int]) -> tuple[list[int], int]:
        """Return the weights for the times `observed_at`, as integer numerators and a common denominator.

        Each weight is rounded once, to the precision of a double, and is then applied exactly. Decayed
        totals therefore suffer no catastrophic cancellation either.
        """
        half_life = self.half_life
        if half_life is None:
            return [1] * len(observed_at), 1
        # Whole half-lives become a bit shift, so only the remainder of an age goes through floating point.
        ages = [divmod(self.origin - time, half_life) for time in observed_at]
        max_halvings, _ = max(ages)
        numerators = [
            int(2.0 ** (-remainder / half_life) * _MANTISSA_SCALE) << (max_halvings - halvings)
            for halvings, remainder in ages
        ]
        return numerators, _MANTISSA_SCALE << max_halvings


UNBOUNDED_WINDOW = Window(-_UNBOUNDED_MICROSECONDS, _UNBOUNDED_MICROSECONDS)


class View(msgspec.Struct, frozen=True):
    """Hold a request's view parameters, and the time `now` at which they are evaluated.

    `version` or `as_of` selects a version. `since`, `until` and `half_life` filter and weight its batches,
    and `last` stands for a `since` that long before the time from which ages are measured.

    The methods take `recorded_at`, the time at which the selected version was recorded.
    """

    now: datetime
    version: int | None = None
    as_of: datetime | None = None
    since: datetime | None = None
    until: datetime | None = None
    half_life: timestamps.Duration | None = None
    last: timestamps.Duration | None = None

    def get_window(self, recorded_at: datetime) -> Window | None:
        """Return the window of batches to sum, or None if every batch has weight 1."""
        if (self.since, self.until, self.half_life, self.last) == (None,) * 4:
            return None
        start = UNBOUNDED_WINDOW.start if self.since is None else timestamps.to_microseconds(self.since)
        end = UNBOUNDED_WINDOW.end if self.until is None else timestamps.to_microseconds(self.until)
        origin = timestamps.to_microseconds(self._get_age_origin(recorded_at))
        if self.last is not None:
            start = max(start, origin - self.last.microseconds)
        if self.half_life is None:
            return Window(start, end)
        half_life = self.half_life.microseconds
        decay_cutoff = origin - limits.MAX_HALF_LIVES * half_life
        is_latest = self.version is None and self.as_of is None
        cache_key = (half_life, self.since, self.until, self.last) if is_latest else None
        return Window(max(start, decay_cutoff), min(end, origin + 1), half_life, origin, cache_key)

    def describe_at_version(self, version: int, recorded_at: datetime) -> dict[str, Any]:
        """Return the `view` field of a response: the selected `version` and the parameters that are set."""
        parameters = {"version": version, "as_of": self.as_of, "since": self.since, "until": self.until}
        description: dict[str, Any] = {name: value for name, value in parameters.items() if value is not None}
        if self.half_life is not None:
            description["half_life"] = self.half_life.text
        if self.last is not None:
            description["last"] = self.last.text
        if self.half_life is not None or self.last is not None:
            description["age_from"] = self._get_age_origin(recorded_at)
        return description

    def _get_age_origin(self, recorded_at: datetime) -> datetime:
        """Return the time from which the age of a batch is measured."""
        if self.until is not None:
            return self.until
        if self.as_of is not None:
            return self.as_of
        if self.version is not None:
            return recorded_at
        if recorded_at - self.now > _MAX_CLOCK_SKEW:
            return self.now
        # A server whose clock is slightly ahead may have recorded the latest batch, which must still count.
        return max(self.now, recorded_at)
