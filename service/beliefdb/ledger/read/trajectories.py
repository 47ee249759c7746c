"""Loading a sample of a belief's past states, for figures."""

import numpy as np

from beliefdb.chain.head import Head
from beliefdb.chain.view import UNBOUNDED_WINDOW, BatchPage, Window
from beliefdb.ledger.read.batch_scanner import iter_active_batches
from beliefdb.ledger.record_source import DatabaseRecordSource
from beliefdb.ledger.state_loader import StateLoader
from beliefdb.stats.analysis.trajectory import Trajectory, TrajectoryPoint
from beliefdb.stats.numerics import exact_sums
from beliefdb.stats.numerics.fraction import Fraction
from beliefdb.store import Database
from beliefdb.store.rows import BeliefRow
from beliefdb.validation import timestamps

_MIN_POINT_COUNT, _MAX_POINT_COUNT = 6, 100
_MAX_CORRECTION_COUNT = 200
_TIME_BUDGET_MICROSECONDS = 60_000


def load_trajectory_by_version(
    database: Database, state_loader: StateLoader, row: BeliefRow, head: Head
) -> Trajectory:
    """Return the belief's states at evenly spaced versions from 0 to the version of `head`."""
    retractions = database.run_read(
        lambda queries: queries.list_retractions(row.name, head.version, _MAX_CORRECTION_COUNT)
    )
    states = state_loader.load_versions(
        DatabaseRecordSource(database), row, _select_indices(head.version + 1, head)
    )
    points = [TrajectoryPoint(state.version, state.model, state.totals) for state in states]
    retraction_versions = {version for version, _ in retractions}
    revision_versions = {state.prior_version for state in states} - {0}
    return Trajectory(points, sorted(retraction_versions | revision_versions), is_time_indexed=False)


def load_trajectory_by_time(database: Database, head: Head, window: Window | None) -> Trajectory:
    """Return the running totals of the batches that are active at `head`, in order of observation time."""
    points = _accumulate_batches(database, head, window or UNBOUNDED_WINDOW)
    selected_points = [points[index] for index in _select_indices(len(points), head)]
    if not selected_points:
        recorded_at = timestamps.to_microseconds(head.recorded_at)
        empty_totals = head.model.family.create_empty_statistics()
        selected_points = [TrajectoryPoint(recorded_at, head.model, empty_totals)]
    retractions = database.run_read(
        lambda queries: queries.list_retractions(head.name, head.version, _MAX_CORRECTION_COUNT)
    )
    retracted_records = DatabaseRecordSource(database).get_records(
        head.name, [version for _, version in retractions]
    )
    correction_times = {record.row.observed_at or 0 for record in retracted_records.values()}
    return Trajectory(selected_points, sorted(correction_times), is_time_indexed=True)


def _accumulate_batches(database: Database, head: Head, window: Window) -> list[TrajectoryPoint]:
    """Sum the batches of `window` in chunks, and return the running totals at each distinct end time."""
    totals = head.model.family.create_empty_statistics()
    max_point_count = _get_max_point_count(head)
    points_by_time: dict[int, TrajectoryPoint] = {}
    batch_count = 0
    for page in iter_active_batches(database, head, window):
        order = np.argsort(page.observed_at, kind="stable")
        batch_count += len(order)
        chunk_count = max(1, min(len(order), max_point_count * len(order) // batch_count))
        for chunk in np.array_split(order, chunk_count):
            times = [page.observed_at[index] for index in chunk.tolist()]
            statistics = [page.encoded_statistics[index] for index in chunk.tolist()]
            totals = exact_sums.add_statistics(totals, window.sum_batches(BatchPage(times, statistics)))
            point_totals = totals
            if window.half_life:
                # Decay each point's data relative to that point's time, not to the end of the window.
                (weight,), denominator = window.compute_weights(times[-1:])
                point_totals = exact_sums.scale_statistics(totals, Fraction(denominator, weight))
            points_by_time[times[-1]] = TrajectoryPoint(times[-1], head.model, point_totals)
    return list(points_by_time.values())


def _get_max_point_count(head: Head) -> int:
    """Return the number of posteriors of this belief that fit in the time budget."""
    point_cost = 0 if head.is_small() else 10 * head.model.family.estimate_cost_microseconds(head.totals)
    return max(_MIN_POINT_COUNT, min(_MAX_POINT_COUNT, _TIME_BUDGET_MICROSECONDS // (1 + point_cost)))


def _select_indices(count: int, head: Head) -> list[int]:
    """Return evenly spaced indices in range(`count`), including the first and the last."""
    indices = np.linspace(0, count - 1, min(count, _get_max_point_count(head)))
    return list(indices.round().astype(int).tolist())
