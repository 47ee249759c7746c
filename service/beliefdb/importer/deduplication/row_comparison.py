"""Normalize rows for comparison, and estimate whether equal rows could be a coincidence."""

from collections import Counter
from collections.abc import Collection, Hashable
from typing import Any

from beliefdb.client.batch_schema import RowValues

# Two sets of rows nearly match if this share of them does.
NEAR_MATCH_SHARE = 0.9
_MIN_DISTINCT_ROWS = 3
_MIN_NON_MODAL_ROWS = 10


def is_significant(row_counts: Counter[RowValues]) -> bool:
    """Return whether matched rows vary enough that an unrelated file is unlikely to contain them."""
    counts = row_counts.values()
    return len(counts) >= _MIN_DISTINCT_ROWS or sum(counts) - max(counts, default=0) >= _MIN_NON_MODAL_ROWS


def is_near_match(matched: Counter[RowValues], compared: Counter[RowValues]) -> bool:
    """Return whether nearly all `compared` rows are `matched`, with and without the most frequent one."""
    return bool(compared) and all(
        matched.total() - matched[ignored] >= NEAR_MATCH_SHARE * (compared.total() - compared[ignored])
        for ignored in ((), compared.most_common(1)[0][0])
    )


def are_mostly_distinct(rows: Collection[Hashable]) -> bool:
    """Return whether the number of distinct rows is more than half of the number of `rows`."""
    return 2 * len(set(rows)) > len(rows)


def round_to_15_digits(value: Any) -> Any:
    """Round each float in `value`, recursively, to the 15 significant digits that a spreadsheet saves."""
    if type(value) is tuple:
        return tuple(map(round_to_15_digits, value))
    return float(f"{value:.15g}") if type(value) is float else value
