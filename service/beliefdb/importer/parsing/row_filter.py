"""Separate data rows from notes, labeled totals, repeated headers and the rows that flags filter out.

In this module, `row` is a row's text as read, and `cells` is that text after `normalize_label`.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cache, lru_cache
from itertools import chain
from typing import NamedTuple

from beliefdb.errors import Invalid, format_value
from beliefdb.importer.errors import Answer, create_input_error
from beliefdb.importer.options import ImportOptions
from beliefdb.importer.parsing.cell_parser import CellParser
from beliefdb.importer.parsing.row_source import UNCALCULATED_FORMULA, Chunk, Row
from beliefdb.importer.parsing.table import MAX_TRACKED_LABELS, Table, normalize_label
from beliefdb.importer.report import NOTE_REASON, TOTAL_REASON, format_count

EXCLUDED_REASON = "excluded"

_TOTAL_WORDS = "total|totaal|gesamt|summe|合計|合计|总计|итого"
_NOTE_WORDS = "source|note|nota|fonte|fuente|quelle|generated|exported|printed|report"
_TOTAL = rf"(?:grand |sub[- ]?|ins)?(?:{_TOTAL_WORDS})[se]?"
# The group "possible" matches "Ward A total" and "All wards", but also "Total hip replacement".
_SUMMARY_PATTERN = re.compile(
    rf"\W*(?:(?P<total>{_TOTAL}(?: (?:\(.*\)|[\d/-]+|(?:all|for|of) .*|g[eé](?:n[eé])?ral))?|sum|overall)"
    r"|(?P<average>average|mean|median)"
    r"|(?P<statistic>n|count|sd|std|st\w*\.? ?(?:dev|err)\w*|variance|range|m(?:in|ax)(?:imum)?))\W*"
    rf"|(?P<possible>\W*{_TOTAL}\b.{{,50}}|.{{,80}}\b{_TOTAL}\W*|all(?: (?:\w+ )?\w+s| people| staff)?)"
)
_NOTE_PATTERN = re.compile(rf"(?:{_NOTE_WORDS})s?(?: run)? ?(?::|on |by |at ).*|(?:©|# ).*|\(\d+ rows?\b.*\)")
# Two words in a row, or a trailing colon.
_PROSE_PATTERN = re.compile(r"[^\W\d]{2}\W* \W*[^\W\d]{2}|:$")
# If the distinct cells of a chunk, joined by line feeds, have none of these, no row is a total or a note.
_NON_DATA_SUBSTRINGS = (
    *f"{_TOTAL_WORDS}|sum|overall|average|mean|median".split("|"),
    *(f"\n{start}" for start in (*_NOTE_WORDS.split("|"), "©", "# ", "(", "\ufeff", " ")),
)


class SkippedRow(NamedTuple):
    """Hold a row that is not data."""

    line_number: int
    row: Row
    reason: str


class _CellPattern:
    """Match rows against `COLUMN=VALUE`, `VALUE` or `line:NUMBER`. In a value, only `*` is a wildcard."""

    def __init__(self, text: str, table: Table, flag: str) -> None:
        column_name, equals_sign, value = text.partition("=")
        self.text = text
        self.column_index = table.get_column_index(column_name, flag) if equals_sign else None
        self.is_used = False
        self._glob = re.sub(r"[?[]", r"[\g<0>]", normalize_label(value if equals_sign else text))

    def find_matches(self, line_number: int | None, cells: Row) -> list[int]:
        """Return the indexes of the `cells` that match. With no `line_number`, they are column names."""
        indexes = (
            range(len(cells)) if self.column_index is None else [self.column_index] if line_number else []
        )
        is_line = self.text == f"line:{line_number}"
        matches = [index for index in indexes if is_line or fnmatchcase(cells[index], self._glob)]
        self.is_used |= bool(matches)
        return matches


class RowFilter:
    """Select the data rows of `table`, and the value columns of a wide table."""

    def __init__(self, table: Table, options: ImportOptions, cell_parser: CellParser) -> None:
        self._where = [_CellPattern(text, table, "--where") for text in options.where]
        self._exclude = [_CellPattern(text, table, "--exclude") for text in options.exclude]
        self._keep = [_CellPattern(text, table, "--keep") for text in options.keep]
        self.column_indexes = {pattern.column_index for pattern in self._where + self._exclude}
        self._table = table
        self._options = options
        self._parser = cell_parser
        self._width = len(table.header)
        self._normalize = lru_cache(MAX_TRACKED_LABELS)(normalize_label)
        self._classify = lru_cache(MAX_TRACKED_LABELS)(classify_label)
        self._count_labels = cache(self._scan_labels)
        self._is_below_average_row = False

    def iter_chunks(self) -> Iterator[tuple[Chunk, list[SkippedRow]]]:
        """Yield the data rows of each chunk and its other non-blank rows, padded to the header's width."""
        for chunk in self._table.iter_chunks():
            if self._has_only_data_rows(chunk[1]):
                yield chunk, []
                continue
            data_rows, skipped_rows = {}, []
            for line_number, row in zip(*chunk, strict=True):
                if "".join(row).strip():
                    if reason := self._find_skip_reason(line_number, row):
                        skipped_rows.append(SkippedRow(line_number, self._pad(row), reason))
                    else:
                        data_rows[line_number] = self._pad(row)
            yield (list(data_rows), list(data_rows.values())), skipped_rows

    def should_skip_column(self, name: str) -> bool:
        """Return whether the column `name` of a wide table is excluded or is labeled as a total."""
        label = normalize_label(name)
        if self.is_column_kept(name) or _find_matches(self._exclude, None, [label]):
            return not self.is_column_kept(name)
        if classify_label(label) == "possible":
            raise create_question(f"the column {format_value(name)} could be a total", name)
        return classify_label(label) in ("total", "average")

    def is_column_kept(self, name: str) -> bool:
        """Return whether a `--keep` pattern without a `COLUMN=` part matches the column `name`."""
        return bool(_find_matches(self._keep, None, [normalize_label(name)]))

    def is_decided(self, line_number: int, row: Row) -> bool:
        """Return whether `row` is skipped or `--keep` matches it, so that no question about it remains."""
        cells = list(map(normalize_label, self._pad(row)))
        is_kept = bool(_find_matches(self._keep, line_number, cells))
        return is_kept or not any(cells) or self._find_skip_reason(line_number, row) is not None

    def list_unused_excludes(self) -> list[str]:
        """Return the `--exclude` patterns that have matched no row and no column."""
        return [pattern.text for pattern in self._exclude if not pattern.is_used]

    def format_pattern(self, line_number: int, row: Row, column_index: int | None) -> str:
        """Return a pattern for the rows that share a cell with `row`, or else for `line_number` alone."""
        if column_index is not None and "*" not in row[column_index]:
            name = self._table.header[column_index]
            if name and "=" not in name and self._table.header.count(name) == 1:
                return f"{name}={row[column_index].strip()}"
        return f"line:{line_number}"

    def _pad(self, row: Row) -> Row:
        """Return `row` with at least as many cells as the header."""
        return row if len(row) >= self._width else [*row, *[""] * (self._width - len(row))]

    def _has_only_data_rows(self, rows: Sequence[Row]) -> bool:
        """Return True if a substring search shows that all `rows` are data, so none needs its own check."""
        if self._where or self._exclude or self._is_below_average_row or set(map(len, rows)) != {self._width}:
            return False
        cells = set(chain.from_iterable(rows))
        text = "\n".join(["", *cells, ""]).lower()
        # A note can also be text in the first cell only, which in a single column needs two words.
        if ("" in cells and not all(any(row[1:]) for row in rows)) or (self._width == 1 and " " in text):
            return False
        header_start = "\n" + next(filter(None, self._table.header), "").lower()
        # The search for one character is much faster, and usually fails in a chunk of numbers.
        return not any(max(part) in text and part in text for part in (*_NON_DATA_SUBSTRINGS, header_start))

    def _find_skip_reason(self, line_number: int, row: Row) -> str | None:
        """Return the reason to skip `row`, or None if it is data. Raise `Invalid` if that is unknown."""
        cells = list(map(self._normalize, self._pad(row)))
        if _find_matches(self._exclude, line_number, cells):
            return EXCLUDED_REASON
        kept_indexes = _find_matches(self._where + self._keep, line_number, cells)
        if self._width == 1 and self._parser.cell_types.get(0) == "label":
            # A single column of labels can contain any word, including "total" and the column's name.
            kept_indexes.add(0)
        elif cells[: self._width] == self._table.normalized_header:
            return "header again"
        is_note = 0 not in kept_indexes and self._is_note(row, cells)
        if is_note:
            return NOTE_REASON
        self._check_width(line_number, row)
        if not self._matches_where(line_number, cells):
            return "not picked by --where"
        is_total_by_index = {
            index: self._is_total(index, cells)
            for index, cell in enumerate(cells)
            if self._classify(cell) not in (None, "possible") and index not in kept_indexes
        }
        if any(is_total_by_index.values()):
            return TOTAL_REASON
        for index, is_special in [(0, is_note), *is_total_by_index.items()]:
            if is_special is None:
                problem = f"{format_value(row[index])} could mark a {'note' if is_note is None else 'total'}"
                pattern = self.format_pattern(line_number, row, index)
                raise create_question(f"line {line_number}: {problem}", pattern)
        return None

    def _matches_where(self, line_number: int, cells: Row) -> bool:
        """Return whether `cells` pass `--where`: patterns for one column are ORed, and columns are ANDed."""
        results: dict[int | None, bool] = {}
        for pattern in self._where:
            index = pattern.column_index
            if index is not None and cells[index] == UNCALCULATED_FORMULA:
                raise Invalid(f"line {line_number}: --where tests a formula that has no stored result")
            results[index] = results.get(index) or bool(pattern.find_matches(line_number, cells))
        return all(results.values())

    def _check_width(self, line_number: int, row: Row) -> None:
        """Raise `Invalid` unless `row` has as many cells as the header, or `--align` allows it not to."""
        can_align = not "".join(row[self._width :]).strip() and not self._is_unsplit_row(row)
        if len(row) != self._width and not (can_align and self._options.align == "left"):
            answers = [Answer("align", "left", "Only empty last cells differ")] if can_align else []
            if len(row) == self._width + 1 and not self._options.align:
                answers.append(Answer("align", "right", "The first column holds row names"))
            cell_count = format_count(len(row), "cell")
            problem = f"line {line_number} has {cell_count}; expected {self._width}, as in the header"
            raise create_input_error(f"{problem}. A cell with the delimiter in it must be quoted", answers)

    def _is_unsplit_row(self, row: Row) -> bool:
        """Return whether the only cell of `row` is a data row that is quoted or has another delimiter."""
        parts = re.split(r"[,;\t|]", row[0]) if len(row) == 1 else []
        return len(parts) == self._width > 1 and self._has_all_values(parts)

    def _has_all_values(self, cells: Row) -> bool:
        """Return whether each data column of `cells` has a value or a missing-value marker."""
        return all(self._parser.is_value(cells[index], index) for index in self._parser.cell_types)

    def _is_note(self, row: Row, cells: Row) -> bool | None:
        """Return whether `row` is text without data, or None if it starts like a note but is complete."""
        indexes, is_value = self._parser.cell_types, self._parser.is_value
        if _NOTE_PATTERN.fullmatch(cells[0]):
            return None if len(row) == self._width and self._has_all_values(cells) else True
        if (len(row) == self._width and any(cells[1:])) or self._is_unsplit_row(row):
            return False
        # In a row with too many cells, a value may have moved to the right.
        shifts = range(len(cells) - self._width + 1)
        has_value = any(is_value(cells[index + shift], index) for index in indexes for shift in shifts)
        return not has_value and (len(row) == 1 < self._width or _PROSE_PATTERN.search(cells[0]) is not None)

    def _is_total(self, index: int, cells: Row) -> bool | None:
        """Return whether the cell at `index` marks its row as a summary, or None if that is ambiguous."""
        label, kind = cells[index], self._classify(cells[index])
        is_first, is_category = not any(cells[:index]), self._parser.cell_types.get(index) == "label"
        has_numbers = bool(self._parser.numeric_indexes)
        # Only a total can be labeled in any column. Elsewhere, "average" is a rating or a measure.
        if kind in ("average", "statistic") or not has_numbers:
            if not is_first or (is_category and kind != "total"):
                return False
            if kind == "statistic":
                return self._is_below_average_row
        counts = self._count_labels(index)
        if counts[label] > 1 and len(counts) == 1:
            # Every row has this label, so it distinguishes none.
            return False
        # The sum or the mean of flags is rarely a flag, so "sum,1" is more likely a task of that name.
        is_valid_row = not has_numbers and self._has_all_values(cells)
        if kind == "average":
            is_belief = self._table.normalized_header[index] in map(normalize_label, self._options.by)
            self._is_below_average_row = True
            return None if counts[label] > 1 or is_belief or is_valid_row else True
        # Repeated totals need two other labels and two other rows each, unlike "Partial" and "Total".
        is_too_frequent = counts[label] > 1 and (len(counts) < 3 or counts.total() < 3 * counts[label])
        return None if is_too_frequent or is_valid_row else True

    def _scan_labels(self, column_index: int) -> Counter[str]:
        """Count the non-empty normalized cells of a column, until `MAX_TRACKED_LABELS` are distinct."""
        counts = Counter[str]()
        for _, cell in self._table.iter_cells(column_index):
            counts[self._normalize(cell)] += 1
            if len(counts) > MAX_TRACKED_LABELS:
                break
        del counts[""]
        return counts


def create_question(problem: str, pattern: str) -> Invalid:
    """Return the error that asks whether the rows or the column that `pattern` matches are data."""
    answers = Answer("exclude", pattern, "It is not data"), Answer("keep", pattern, "It is data")
    return create_input_error(problem, answers)


def classify_label(label: str) -> str | None:
    """Return the name of the group of `_SUMMARY_PATTERN` that the normalized `label` matches, if any."""
    return match.lastgroup if (match := _SUMMARY_PATTERN.fullmatch(label)) else None


def _find_matches(patterns: list[_CellPattern], line_number: int | None, cells: Row) -> set[int]:
    """Return the indexes of the `cells` that any of `patterns` matches."""
    return {index for pattern in patterns for index in pattern.find_matches(line_number, cells)}
