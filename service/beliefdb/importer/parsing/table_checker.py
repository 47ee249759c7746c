"""Ask about a table whose cells are all valid, but which could give a wrong result if it were read as is."""

import re
from collections import Counter, defaultdict
from operator import itemgetter
from typing import Any

from beliefdb.client.batch_schema import BatchSchema
from beliefdb.errors import Invalid, format_value
from beliefdb.importer.errors import AmbiguousInputError, Answer
from beliefdb.importer.options import ImportOptions
from beliefdb.importer.parsing.column_mapping import Column, ColumnMapping
from beliefdb.importer.parsing.row_filter import classify_label, create_question
from beliefdb.importer.parsing.row_source import Chunk
from beliefdb.importer.parsing.table import normalize_label
from beliefdb.importer.parsing.total_detector import TotalDetector
from beliefdb.importer.spool import RowGroups

_MAX_SUPPRESSED_SHARE = 0.1
_EVENT_COLUMN_NAMES = "event", "status"


class TableChecker:
    """Hold the statistics that `RowReader` collects from a table, and check them."""

    def __init__(self, mapping: ColumnMapping, options: ImportOptions, schema: BatchSchema) -> None:
        layout, numeric_indexes = mapping.layouts[0], mapping.cell_parser.numeric_indexes
        # In a summary with a mean, a total is the sum of the sample sizes only.
        columns = layout.columns["n"].values() if "n" in layout.form else mapping.columns
        self.summed_columns = [column for column in columns if column.column_index in numeric_indexes]
        # A table without numbers has no totals to find, so its labels are not counted.
        indexes = range(len(mapping.table.header) if self.summed_columns else 0)
        self._label_indexes = set(indexes) - {layout.date.column_index, *numeric_indexes}
        self.detector = TotalDetector(len(self.summed_columns), self._label_indexes)
        if options.suppressed not in (None, "skip"):
            self.detector.incomplete_columns.update(range(len(self.summed_columns)))
        # The numbers of counted rows and of suppressed rows, by belief.
        self.row_counts, self.suppressed_counts = Counter[str](), Counter[str]()
        self._mapping = mapping
        self._options = options
        self._can_be_censored = (*layout.form, "censored") in schema.forms and not options.wide
        # For each column, the first cell with a percent sign (True) and the first without one (False).
        self._percent_examples: dict[Column, dict[bool, str]] = defaultdict(dict)

    def count_rows(self, groups: RowGroups) -> RowGroups:
        """Add the rows of `groups` to `row_counts`, and return `groups`."""
        for (belief, _), rows in groups.items():
            self.row_counts[belief] += len(rows)
        return groups

    def check_percent_signs(self, chunk: Chunk, values: dict[Column, list[Any]]) -> None:
        """Raise `Invalid` if a column has both 12% and 13, since the 13 could be a percentage too."""
        for column in values:
            if column.column_index is None or column.parse_cell != self._mapping.cell_parser.parse_number:
                continue
            examples, cells = (
                self._percent_examples[column],
                list(map(itemgetter(column.column_index), chunk[1])),
            )
            if False not in examples or "%" in "".join(cells):
                for line_number, cell, value in zip(chunk[0], cells, values[column], strict=True):
                    if ("%" in cell or abs(value) > 1) and ("%" in cell) not in examples:
                        examples["%" in cell] = f"{format_value(cell)} on line {line_number}"
            if len(examples) == 2:
                problem = f"the column {format_value(column.name)} has {examples[True]} and {examples[False]}"
                raise Invalid(f"{problem}; expected a % on all or on none")

    def check_table(self) -> None:
        """Raise `AmbiguousInputError` for the first doubt that the options do not resolve."""
        for index in self.detector.find_total_columns() if self._options.wide else ():
            name = self.summed_columns[index].name
            if not self._mapping.row_filter.is_column_kept(name):
                raise create_question(f"the column {format_value(name)} is the sum of other columns", name)
        self._check_total_labels()
        self._check_total_lines()
        if self._can_be_censored:
            self._check_censoring()
        for belief, count in self.suppressed_counts.items() if self._options.suppressed is None else ():
            total = count + self.row_counts[belief]
            if _MAX_SUPPRESSED_SHARE * total < count < total:
                raise AmbiguousInputError.create(
                    f"{count:,} of the {total:,} rows of {format_value(belief)} have a suppressed cell. "
                    "If small numbers were suppressed, the other rows alone give too high an estimate",
                    Answer("suppressed", "2", "Read them as 2, the middle of 0 to 4 (or as any number)"),
                    Answer("suppressed", "skip", "They were not suppressed for their size"),
                )

    def _check_total_labels(self) -> None:
        """Ask about the first label that is suspected of marking totals, unless `--keep` matches its rows."""
        row_filter, detector = self._mapping.row_filter, self.detector
        problems = dict.fromkeys(detector.iter_total_labels(), "whose rows have the sums of other rows")
        # A row for all wards can hold the mean of a measurement, so only counts can rule it out.
        has_counts = "count" in self._mapping.cell_parser.cell_types.values()
        for index, counts in detector.label_counts.items():
            for label in counts if len(counts) > 1 else ():
                is_total_like = classify_label(normalize_label(label)) == "possible"
                if is_total_like and not (has_counts and detector.has_ordinary_size(index, label)):
                    problems.setdefault((index, label), "which could mark a total")
        for line_number, row in self._mapping.table.iter_rows() if problems else ():
            for index, label in enumerate(row):
                if (index, label) in problems and not row_filter.is_decided(line_number, row):
                    problem = (
                        f"line {line_number} has the label {format_value(label)}, {problems[index, label]}"
                    )
                    raise create_question(problem, row_filter.format_pattern(line_number, row, index))

    def _check_total_lines(self) -> None:
        """Ask about the first suspected total or footer that `--keep` does not match."""
        row_filter, label_counts = self._mapping.row_filter, self.detector.label_counts
        problems = dict(self.detector.iter_suspicious_lines())
        date = self._mapping.layouts[0].date
        has_labels = any(len(label_counts.get(index, ())) != 1 for index in self._label_indexes)
        for line_number, row in self._mapping.table.iter_rows() if problems else ():
            if line_number not in problems or row_filter.is_decided(line_number, row):
                continue
            # A row that only its day or month distinguishes is not a total.
            if has_labels or date.column_index is None or _is_long_period(date.get_cell(row)):
                index = next((i for i in label_counts if i < len(row) and label_counts[i][row[i]] == 1), None)
                pattern = row_filter.format_pattern(line_number, row, index)
                raise create_question(f"line {line_number} {problems[line_number]}", pattern)

    def _check_censoring(self) -> None:
        """Ask about unmapped two-valued columns, because ignoring one makes every duration uncensored."""
        mapping, names = self._mapping, []
        used_indexes = {column.column_index for column in mapping.columns} | mapping.row_filter.column_indexes
        for index, counts in self.detector.label_counts.items():
            name = mapping.table.header[index]
            values = {normalize_label(cell) for cell in counts if not mapping.cell_parser.is_missing(cell)}
            # A column can also mark events with one code, and leave the other cells empty.
            is_candidate = 2 in (len(values), len(counts)) or name.lower() in _EVENT_COLUMN_NAMES
            if name and is_candidate and index not in used_indexes:
                names.append(name)
        answers = [
            Answer("map", f"{field}={name}", f"{format_value(name)} is true if the event {outcome}")
            for name in names
            for field, outcome in (("event", "occurred"), ("censored", "had not occurred"))
        ]
        if names:
            question = f"does {' or '.join(map(format_value, names))} say which durations ended in an event?"
            raise AmbiguousInputError.create(question, *answers, Answer("map", "censored=0", "All did"))


def _is_long_period(cell: str) -> bool:
    """Return whether the date `cell` is a year, a half-year or a quarter."""
    return re.search(r"^\d{4}$|[qh]\d", normalize_label(cell)) is not None
