"""Loading many beliefs through views, with one query for the batches of all that have a short history."""

from collections.abc import Iterable, Iterator
from itertools import batched, groupby
from typing import Any

import msgspec

from beliefdb import limits
from beliefdb.chain.view import UNBOUNDED_WINDOW, BatchPage, View
from beliefdb.errors import NotFound
from beliefdb.ledger.read import views
from beliefdb.ledger.read.batch_scanner import find_next_batch_time
from beliefdb.ledger.read.decayed_sums import DecayedSumLoader
from beliefdb.ledger.read.period_loader import PeriodLoader
from beliefdb.ledger.read.views import BeliefSnapshot, ResolvedView
from beliefdb.ledger.state_loader import StateLoader
from beliefdb.stats.dynamic import Period
from beliefdb.stats.numerics import exact_sums
from beliefdb.store import Database
from beliefdb.store.rows import BeliefRow

# The number of beliefs whose batches are fetched in one query.
CHUNK_SIZE = 256

# An entry's version, the version that it retracts, and the observation time and the statistics of its batch.
_decode_entries = msgspec.json.Decoder(list[tuple[int, int | None, int | None, dict[str, Any] | None]]).decode


class BulkLoader:
    """Loads the snapshots and the periods of many beliefs. The results equal those of `Reader`."""

    def __init__(
        self,
        database: Database,
        state_loader: StateLoader,
        period_loader: PeriodLoader,
        decayed_sums: DecayedSumLoader,
    ) -> None:
        self._database = database
        self._state_loader = state_loader
        self._period_loader = period_loader
        self._decayed_sums = decayed_sums

    def iter_snapshots(
        self, rows: Iterable[BeliefRow], view: View | None, archived: bool | None
    ) -> Iterator[BeliefSnapshot]:
        """Yield the beliefs of `rows`. Unless `archived` is None, only those that exist in that state."""
        for chunk in iter_chunks(rows):
            beliefs = []
            for row in chunk:
                try:
                    belief = self.resolve_view(row, view)
                except NotFound:
                    if archived is not None:
                        continue
                    raise
                if archived in (None, belief.head.archived):
                    beliefs.append(belief)
            histories = self.fetch_short_histories(belief for belief in beliefs if belief.window)
            for belief in beliefs:
                yield self.load_snapshot(belief, decode_history(belief, histories))

    def resolve_view(self, row: BeliefRow, view: View | None) -> ResolvedView:
        """Return the version and the window that `view` selects, or raise NotFound."""
        return views.resolve_view(self._database, self._state_loader, row, view)

    def fetch_short_histories(self, beliefs: Iterable[ResolvedView]) -> dict[str, str]:
        """Return the input of `decode_history` for up to `CHUNK_SIZE` beliefs.

        It omits a large state, a history that is long enough for its periods to be calendar units, and a
        belief whose decayed sum is cached.
        """
        versions = {
            head.name: head.version
            for head, window, _ in beliefs
            if head.version <= limits.MAX_AUTOMATIC_PERIODS
            and not (window and self._decayed_sums.has_sum(head.name, window))
            and head.is_small()
        }
        if not versions:
            return {}
        return self._database.run_read(
            lambda queries: queries.fetch_entry_summaries(list(versions), max(versions.values()))
        )

    def load_snapshot(self, belief: ResolvedView, history: BatchPage | None) -> BeliefSnapshot:
        """Return the snapshot of `belief`, from the result of `decode_history`."""
        return views.apply_window(self._database, self._decayed_sums, belief, history)

    def find_first_time(self, belief: ResolvedView, history: BatchPage | None) -> int:
        """Return the time of the first batch from the start of the window on, or a time after any."""
        head, window, _ = belief
        if window is None:
            return UNBOUNDED_WINDOW.start
        if history is None:
            return find_next_batch_time(self._database, head.name, head.version, window.start)
        return min(
            (time for time in history.observed_at if time >= window.start), default=UNBOUNDED_WINDOW.end
        )

    def load_periods(self, belief: ResolvedView, history: BatchPage | None) -> list[Period]:
        """Return the periods of `belief`, which has no half-life, from the result of `decode_history`."""
        head, window, _ = belief
        if history is None:
            return self._period_loader.load_series(head, window, None, limits.MAX_PERIODS).periods
        batches = window.select_batches(history) if window else history
        totals_by_time: dict[int, exact_sums.Statistics] = {}
        for time, encoded_statistics in zip(batches.observed_at, batches.encoded_statistics, strict=True):
            statistics = exact_sums.decode_statistics(encoded_statistics)
            if time in totals_by_time:
                exact_sums.add_in_place(statistics, totals_by_time[time])
            totals_by_time[time] = statistics
        return [Period(time, totals_by_time[time]) for time in sorted(totals_by_time)]


def iter_chunks(rows: Iterable[BeliefRow], size: int = CHUNK_SIZE) -> Iterator[tuple[BeliefRow, ...]]:
    """Yield `rows` in chunks to load together. A belief whose state is too large for its row is alone."""
    for is_large, adjacent_rows in groupby(rows, lambda row: row.totals is None):
        yield from batched(adjacent_rows, 1 if is_large else size, strict=False)


def decode_history(belief: ResolvedView, histories: dict[str, str]) -> BatchPage | None:
    """Return the batches that are active at the version of `belief`, or None if `histories` omits it."""
    if (history := histories.get(belief.head.name)) is None:
        return None
    entries = [entry for entry in _decode_entries(f"[{history}]") if entry[0] <= belief.head.version]
    retracted_versions = {retracts for _, retracts, _, _ in entries}
    batches = BatchPage([], [])
    for version, _, time, statistics in entries:
        if time is not None and statistics is not None and version not in retracted_versions:
            batches.observed_at.append(time)
            batches.encoded_statistics.append(statistics)
    return batches
