"""Detect total rows and total columns by arithmetic, whatever their labels are.

A total is either next to the rows that it sums, or is one of the rows with a common label. Each aggregation
level of a table has the same sum, so in a table with k levels the rows of one level hold 1/k of the sum.
"""

import math
from collections import Counter, defaultdict, deque
from collections.abc import Collection, Iterator, Sequence
from operator import add, itemgetter, sub
from typing import NamedTuple

from beliefdb.importer.parsing.row_source import Chunk
from beliefdb.importer.parsing.table import MAX_TRACKED_LABELS
from beliefdb.importer.report import TOTAL_REASON

type Vector = Sequence[float]

# Of a longer table, this many rows at each end are compared with their neighbors.
_HEAD_ROWS, _TAIL_ROWS = 500, 20
_MAX_FOOTER_ROWS = 3
_MAX_LABEL_SUM_COLUMNS = 4
_RELATIVE_TOLERANCE = 1e-6
_ROUNDING_UNITS = 100, 10, 5
# A match's score estimates the odds against a coincidence. It is divided by a penalty for part of a table.
_MIN_SCORE, _PARTIAL_PENALTY = 20, 5
# The score's factor for a sum of 0, 1, 2, 3 or more terms.
_WEIGHTS = 0, 0, 0.5, 1, 2
# A round sum of two terms, as in 10, 20 and 30, is often a coincidence.
_ROUND_PAIR_PENALTY = 10
# The penalty for each ratio of a label's sum to that of the other rows: 1 for two levels, 1/2 for three.
_PENALTIES = {1: 1, 1 / 2: 50}
# A pivot table leaves a label blank on several levels, so blank labels can hold a larger share.
_BLANK_LABEL_PENALTIES = _PENALTIES | dict.fromkeys((1, 2, 3), _WEIGHTS[2] / _ROUND_PAIR_PENALTY)


class NumericRow(NamedTuple):
    """Hold the numbers of a row, in which a missing number is 0."""

    line_number: int
    values: Vector
    skip_reason: str | None = None


class TotalDetector:
    """Accumulate the sums of `column_count` numeric columns, overall and by the cells at `label_indexes`."""

    def __init__(self, column_count: int, label_indexes: Collection[int]) -> None:
        self.label_counts = {index: Counter[str]() for index in sorted(label_indexes)}
        # The numeric columns that have a missing or substituted cell, whose true value a total may include.
        self.incomplete_columns = set[int]()
        # The rows that are labeled as totals or excluded.
        self.skipped_rows = deque[NumericRow](maxlen=_HEAD_ROWS)
        self._head: list[NumericRow] = []
        self._tail = deque[NumericRow](maxlen=_TAIL_ROWS)
        self._sums = [0.0] * column_count
        self._sampled_columns = range(0, column_count, column_count // (_MAX_LABEL_SUM_COLUMNS + 1) + 1)
        self._label_sums: dict[tuple[int, int], dict[str, float]] = defaultdict(lambda: defaultdict(float))

    def add_rows(self, chunk: Chunk, columns: list[Vector]) -> None:
        """Add the data rows of `chunk`, whose numbers are in `columns`."""
        line_numbers, rows = chunk
        self._sums = list(map(add, self._sums, map(sum, columns), strict=True))
        head_count = min(_HEAD_ROWS - len(self._head), len(rows))
        for index in (*range(head_count), *range(max(head_count, len(rows) - _TAIL_ROWS), len(rows))):
            row = NumericRow(line_numbers[index], [column[index] for column in columns])
            (self._head if index < head_count else self._tail).append(row)
        for label_index, counts in list(self.label_counts.items()):
            labels = list(map(itemgetter(label_index), rows))
            counts.update(labels)
            for column_index in self._sampled_columns:
                sums = self._label_sums[label_index, column_index]
                for label, value in zip(labels, columns[column_index], strict=True):
                    sums[label] += value
            if len(counts) > MAX_TRACKED_LABELS:
                del self.label_counts[label_index]

    def find_total_columns(self) -> list[int]:
        """Return the indexes of the numeric columns that are sums of all others, or of those on one side."""
        rows = [row.values for row in self._head]
        tolerances = [
            _get_tolerance(row, len(row), bool(self.incomplete_columns) and 0 in row) for row in rows
        ]
        columns, row_sums = list(zip(*rows, strict=True)), list(map(sum, rows))
        indexes = _find_totals(columns, tolerances)
        for index, column in enumerate(columns):
            other_sums = list(map(sub, row_sums, column, strict=True))
            if (
                _score_match(column, other_sums, tolerances, len(columns) - 1)
                >= _MIN_SCORE * _PARTIAL_PENALTY
            ):
                indexes.append(index)
        return indexes

    def iter_total_labels(self) -> Iterator[tuple[int, str]]:
        """Yield the column index and the text of each label whose rows hold the share of one level."""
        for label_index, counts in self.label_counts.items():
            row_count = counts.total()
            tolerances = self._list_tolerances(self._sampled_columns, row_count)
            for label, count in counts.items():
                sums, other_sums = self._split_sums(label_index, label)
                for ratio, penalty in (_PENALTIES if label.strip() else _BLANK_LABEL_PENALTIES).items():
                    expected, term_count = (
                        [ratio * item for item in other_sums],
                        ratio * (row_count - count) / count,
                    )
                    if _score_match(sums, expected, tolerances, int(term_count)) >= _MIN_SCORE * penalty:
                        yield label_index, label

    def has_ordinary_size(self, label_index: int, label: str) -> bool:
        """Return whether the rows with `label` are too small to be totals, in a table that has no others."""
        counts = self.label_counts[label_index]
        count, other_count = counts[label], counts.total() - counts[label]
        pairs = zip(*self._split_sums(label_index, label), strict=True)
        is_comparable = other_count > count and not self.skipped_rows
        return is_comparable and all(own / count <= 1.5 * other / other_count for own, other in pairs)

    def iter_suspicious_lines(self) -> Iterator[tuple[int, str]]:
        """Yield the line and a description of each sum of adjacent rows, and of a row below the total."""
        rows = [*self._head, *self._tail]
        if len(self._tail) == _TAIL_ROWS:
            columns = zip(self._sums, *(row.values for row in rows), strict=True)
            rows.append(NumericRow(self._head[-1].line_number, [a - sum(b) for a, *b in columns], "middle"))
        rows = sorted([*rows, *self.skipped_rows], key=itemgetter(0))
        vectors, tolerances = (
            [row.values for row in rows],
            self._list_tolerances(range(len(self._sums)), len(rows)),
        )
        for index in _find_totals(vectors, tolerances):
            if not rows[index].skip_reason:
                yield rows[index].line_number, "has the sums of other rows, and could be a total"
        totals = _find_trailing_totals(vectors, tolerances)
        labeled = [index for index, row in enumerate(rows) if row.skip_reason == TOTAL_REASON]
        last_index = max([*totals, *labeled], default=0)
        # A single labeled total need not be exact, but if it is less than the sum it ends the table.
        ends_table = labeled == [last_index] and sum(vectors[last_index]) < sum(self._sums) * 0.99
        if last_index > 1 and rows[last_index] in self.skipped_rows and (ends_table or last_index in totals):
            # A row that a skipped row repeats is a group of one, with its subtotal.
            skipped_vectors = [row.values for row in self.skipped_rows]
            later_rows = (row for row in rows[last_index + 1 :] if row.values not in skipped_vectors)
            if footer := next(later_rows, None):
                yield footer.line_number, "is below a total, and could be a footer"

    def _split_sums(self, label_index: int, label: str) -> tuple[Vector, Vector]:
        """Return the sums of the sampled columns over the rows with `label`, and over the other rows."""
        sums = {column: self._label_sums[label_index, column][label] for column in self._sampled_columns}
        return list(sums.values()), [self._sums[column] - value for column, value in sums.items()]

    def _list_tolerances(self, column_indexes: range, row_count: int) -> Vector:
        """Return the tolerance of a sum of up to `row_count` rows, for each of `column_indexes`."""
        return [
            _get_tolerance(
                [row.values[index] for row in self._head], row_count, index in self.incomplete_columns
            )
            for index in column_indexes
        ]


def _get_tolerance(sample: Vector, term_count: int, is_incomplete: bool) -> float:
    """Return how far a published total can be from the sum of `term_count` numbers like those of `sample`."""
    unit = next((unit for unit in _ROUNDING_UNITS if not any(value % unit for value in sample)), 0)
    # Other numbers may be rounded in their last digit, unless they are so small that they are exact counts.
    return math.inf if is_incomplete else (unit or min(1, sum(sample) / 10_000)) * math.sqrt(term_count)


def _find_totals(vectors: Sequence[Vector], tolerances: Vector) -> list[int]:
    """Return the indexes of the `vectors` that are sums of the vectors before them or after them."""
    indexes = _find_trailing_totals(vectors, tolerances)
    for footer_count in range(min(_MAX_FOOTER_ROWS + 1, len(vectors))):
        body = vectors[-1 - footer_count :: -1]
        matches = _find_trailing_totals(body, tolerances, _PARTIAL_PENALTY if footer_count else 1)
        if not footer_count or len(body) - 1 in matches:
            indexes += [len(body) - 1 - index for index in matches]
    return indexes


def _find_trailing_totals(vectors: Sequence[Vector], tolerances: Vector, penalty: int = 1) -> list[int]:
    """Return the indexes of the `vectors` that are subtotals or totals of the vectors before them."""
    empty_run: tuple[Vector, int] = ([0.0] * len(tolerances), 0)
    # The sum and the count of nonzero vectors: all of them, those that are not totals, and those since one.
    runs = [empty_run] * 3
    scores: dict[int, float] = {}
    for index, vector in enumerate(vectors):
        if not any(vector):
            continue
        run_scores = [_score_match(vector, sums, tolerances, count) for sums, count in runs]
        if run_scores[0] >= _MIN_SCORE:
            # This total includes every earlier vector, so none of those is a total.
            scores.clear()
        previous_runs, runs = runs, [(list(map(add, sums, vector, strict=True)), n + 1) for sums, n in runs]
        if any(run_scores):
            scores[index] = max(run_scores)
            runs[1:] = previous_runs[1], empty_run
    if len(vectors) - 1 in scores and math.prod(scores.values()) >= _MIN_SCORE * penalty:
        return list(scores)
    return [index for index, score in scores.items() if score >= _MIN_SCORE * _PARTIAL_PENALTY * penalty]


def _score_match(values: Vector, sums: Vector, tolerances: Vector, term_count: int) -> float:
    """Return the odds against `values` matching `sums` of `term_count` terms by chance, or else 0."""
    exact_score, near_scores = 1.0, []
    for value, total, tolerance in zip(values, sums, tolerances, strict=True):
        if math.isclose(value, total, rel_tol=_RELATIVE_TOLERANCE):
            exact_score *= max(abs(value), 1)
        elif abs(value - total) <= tolerance:
            near_scores.append(value / (1 + 5 * abs(value - total)))
        else:
            return 0
    # Columns tend to be proportional, so only the best near match adds evidence. A poor one removes some.
    score = exact_score * max([1, *near_scores]) * math.prod(min(max(item, 0), 1) for item in near_scores)
    score *= _WEIGHTS[min(term_count, len(_WEIGHTS) - 1)]
    if term_count == 2 and (near_scores or any(value % 10 == 0 for value in values if value)):
        score /= _ROUND_PAIR_PENALTY
    return score if score >= _MIN_SCORE or not near_scores else 0
