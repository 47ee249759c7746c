"""Represent the evolution of a belief as a subsample of its states."""

from typing import NamedTuple

from beliefdb.stats.families.model import Model
from beliefdb.stats.numerics.exact_sums import Statistics


class TrajectoryPoint(NamedTuple):
    """The state of a belief at one position in its history."""

    position: int  # a version, or microseconds since the epoch if the trajectory is time-indexed
    model: Model
    totals: Statistics


class Trajectory(NamedTuple):
    """A subsample of a belief's states, in increasing order of position."""

    points: list[TrajectoryPoint]
    correction_positions: list[
        int
    ]  # the positions of the corrections, in the unit of `TrajectoryPoint.position`
    is_time_indexed: bool
