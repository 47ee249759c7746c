"""Applying a view to a belief: selecting a version, and summing the batches in a window."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple, TypedDict

from msgspec import Struct
from msgspec.structs import replace

from beliefdb.chain.head import Head
from beliefdb.chain.view import BatchPage, View, Window
from beliefdb.errors import NotFound, format_value
from beliefdb.ledger.read.decayed_sums import DecayedSumLoader
from beliefdb.ledger.read.period_loader import FittedSeries
from beliefdb.ledger.read.window_sums import sum_window
from beliefdb.ledger.record_source import DatabaseRecordSource
from beliefdb.ledger.state_loader import StateLoader, create_version_not_found_error
from beliefdb.schemas.display_names import intersect_display_names
from beliefdb.schemas.field_types import JsonObject
from beliefdb.schemas.responses import ModelName
from beliefdb.stats.families.model import Model
from beliefdb.stats.numerics import exact_sums
from beliefdb.stats.numerics.exact_sums import Statistics
from beliefdb.store import Database
from beliefdb.store.rows import BeliefRow
from beliefdb.validation import timestamps

# A half-life that leaves the batches less than this weight in total leaves no data.
_MIN_TOTAL_WEIGHT = 1e-6


class ReceiptFields(TypedDict):
    """The fields of a response that identify the data from which it was computed."""

    name: str
    version: int
    hash: str
    recorded_at: datetime
    view: JsonObject | None


class BeliefSnapshot(Struct, frozen=True):
    """A read-only state of a belief. With a `window`, the head's totals are the window's.

    `is_view_empty` is true if the belief has data, but the window gives it no weight. `dynamic` is set if
    questions about the present and the future use the dynamic model.
    """

    head: Head
    window: Window | None = None
    applied_view: JsonObject | None = None
    is_view_empty: bool = False
    dynamic: FittedSeries | None = None

    @property
    def has_data(self) -> bool:
        """Whether the view contains any data."""
        return any(self.head.totals.values()) and not self.is_view_empty

    @property
    def has_half_life(self) -> bool:
        """Whether the totals are decayed."""
        return self.window is not None and self.window.half_life is not None

    @property
    def model_name(self) -> ModelName:
        """The name of the selected model."""
        return "dynamic" if self.dynamic else "constant"

    def get_current_state(self) -> tuple[Model, Statistics]:
        """Return the prior and the totals whose posterior describes the parameter now."""
        if self.dynamic:
            return self.dynamic.fit.current_model, self.head.model.family.create_empty_statistics()
        return self.head.model, self.head.totals

    def get_forecast_state(self) -> tuple[Model, Statistics]:
        """Return the prior and the totals whose posterior describes the parameter of the next period."""
        if self.dynamic:
            return (
                self.dynamic.get_forecast_fit().forecast_model,
                self.head.model.family.create_empty_statistics(),
            )
        return self.head.model, self.head.totals

    def get_receipt_fields(self) -> ReceiptFields:
        """Return the receipt and the view, as keyword arguments for a response."""
        return {
            "name": self.head.name,
            "version": self.head.version,
            "hash": self.head.hash,
            "recorded_at": self.head.recorded_at,
            "view": self.applied_view,
        }


def get_shared_display(snapshots: Sequence[BeliefSnapshot]) -> dict[str, str] | None:
    """Return the display names on which all of `snapshots` agree, or None if there are none."""
    return intersect_display_names([snapshot.head.metadata.display for snapshot in snapshots]) or None


class ResolvedView(NamedTuple):
    """The version of a belief that a view selects, and the window that is still to be applied to it."""

    head: Head
    window: Window | None
    applied_view: JsonObject | None


def resolve_view(
    database: Database, state_loader: StateLoader, row: BeliefRow, view: View | None
) -> ResolvedView:
    """Load the version of the belief of `row` that `view` selects, which is the latest if it is None."""
    source = DatabaseRecordSource(database)
    if view is None:
        return ResolvedView(state_loader.load_latest(source, row), None, None)
    version = _resolve_version(database, row, view)
    if version == row.version:
        head = state_loader.load_latest(source, row)
    else:
        head = state_loader.load_version(source, row, version)
    written_at = head.recorded_at
    if view.version is not None and (view.half_life or view.last):
        # Ages are measured from this time, and `recorded_at` stays ahead after a write with a wrong clock.
        written_at = source.get_records(row.name, [version])[version].parse_entry().entry.get_clock_time()
    return ResolvedView(head, view.get_window(written_at), view.describe_at_version(version, written_at))


def apply_window(
    database: Database, decayed_sums: DecayedSumLoader, belief: ResolvedView, history: BatchPage | None = None
) -> BeliefSnapshot:
    """Return the snapshot whose totals are the window's. A `history` has every active batch."""
    head, window, applied_view = belief
    if window is None:
        return BeliefSnapshot(head, None, applied_view)
    if window.half_life is None:
        totals = _sum_unweighted_batches(database, head, window, history)
        has_weight = True
    else:
        totals, total_weight = decayed_sums.load_sum(head, window, history).get_totals(window.origin)
        has_weight = total_weight >= _MIN_TOTAL_WEIGHT
    is_view_empty = any(head.totals.values()) and not (has_weight and any(totals.values()))
    return BeliefSnapshot(replace(head, totals=totals), window, applied_view, is_view_empty)


def _sum_unweighted_batches(
    database: Database, head: Head, window: Window, history: BatchPage | None
) -> Statistics:
    """Return the totals of the batches in `window`, which are fetched if `history` is None."""
    totals = head.model.family.create_empty_statistics()
    if history is not None:
        exact_sums.add_in_place(totals, window.sum_batches(window.select_batches(history)))
        return totals
    for batch_sum in sum_window(database, head, window).values():
        exact_sums.add_in_place(totals, batch_sum.totals)
    return totals


def _resolve_version(database: Database, row: BeliefRow, view: View) -> int:
    """Return the version that `view` selects, or raise NotFound."""
    if view.as_of is not None:
        timestamp = timestamps.to_microseconds(view.as_of)
        version = database.run_read(lambda queries: queries.get_version_at_time(row, timestamp))
        if version is None:
            raise NotFound(f"{format_value(row.name)} did not exist yet at {view.as_of.isoformat()}")
        return version
    if view.version is None:
        return row.version
    if view.version > row.version:
        raise create_version_not_found_error(row.name, view.version, row.version)
    return view.version
