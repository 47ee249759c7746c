"""Test whether arms received their planned shares of the units."""

from collections.abc import Sequence

import numpy as np
from scipy.special import chdtrc

from beliefdb.stats.numerics.exact_sums import Statistics

MISMATCH_P_VALUE = 0.001


def count_units(totals: Statistics) -> float | None:
    """Return the number of trials or values in `totals`, or None if they hold only events and exposure."""
    count = totals.get("trials", totals.get("n"))
    return None if count is None else float(count)


def compute_sample_ratio_p_value(counts: Sequence[float], shares: Sequence[float]) -> float:
    """Return the p-value of Pearson's chi-squared test that `counts` are proportional to `shares`."""
    if not any(counts):
        return 1.0
    expected_counts = sum(counts) * (np.array(shares) / sum(shares))
    statistic = ((np.array(counts) - expected_counts) ** 2 / expected_counts).sum()
    return float(chdtrc(len(counts) - 1, statistic))
