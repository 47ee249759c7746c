"""Parse a table's data rows into typed values, grouped by belief and date.

Chunks are processed column by column, which keeps most per-cell work inside built-in functions.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache, partial
from itertools import compress
from operator import itemgetter
from typing import Any

from beliefdb.errors import Invalid, format_value
from beliefdb.importer.errors import Answer, CellParseError, create_input_error
from beliefdb.importer.options import ImportOptions
from beliefdb.importer.parsing.belief_namer import BeliefNamer
from beliefdb.importer.parsing.cell_parser import ParseFunction
from beliefdb.importer.parsing.column_mapping import NO_COMPONENT, Column, ColumnMapping, Layout
from beliefdb.importer.parsing.row_filter import EXCLUDED_REASON, SkippedRow
from beliefdb.importer.parsing.row_source import UNCALCULATED_FORMULA, Chunk, Row, RowSource
from beliefdb.importer.parsing.table import find_table
from beliefdb.importer.parsing.table_checker import TableChecker
from beliefdb.importer.parsing.total_detector import NumericRow
from beliefdb.importer.report import TOTAL_REASON, ImportReport
from beliefdb.importer.spool import RowGroups
from beliefdb.importer.target import ImportTarget

# For each cell of each column: a value, None if it is missing, or a `CellParseError`.
type _Values = dict[Column, list[Any]]

_MAX_BUFFERED_CELLS = 100_000
_MAX_CACHED_CELLS = 20_000
_LIKELY_DATE_COLUMNS = "date", "month", "timestamp"
_NON_VALUE_TYPES = {type(None), CellParseError}


class RowReader:
    """Find the table in `sources` and parse its rows. What is left out is recorded in `report`."""

    def __init__(
        self, sources: list[RowSource], options: ImportOptions, target: ImportTarget, report: ImportReport
    ) -> None:
        mapping = find_table(sources, options.align, lambda table: ColumnMapping(table, options, target))
        label_names = [column.name for column in mapping.layouts[0].labels if options.by]
        self._namer = BeliefNamer(options.belief, label_names, target.families_by_belief)
        self.labels_by_belief = self._namer.labels_by_belief
        self.layouts = mapping.layouts
        # The dates of the rows that --exclude matched.
        self.excluded_dates = set[str]()
        self._mapping = mapping
        self._options = options
        self._schema = target.schema
        self._report = report
        self._checker = TableChecker(mapping, options, target.schema)
        # A `TypedCell` equals the same text, but can have another value.
        cache_cells = lru_cache(_MAX_CACHED_CELLS, typed=mapping.table.source.delimiter is None)
        self._get_cached_parser = cache(lambda parse_cell: cache_cells(partial(_try_parse, parse_cell)))

    def iter_row_groups(self) -> Iterator[RowGroups]:
        """Yield the parsed rows, about `_MAX_BUFFERED_CELLS` cells at a time, and then check the table.

        A group whose rows all have missing values is present and empty.
        """
        groups: RowGroups = defaultdict(list)
        cell_count = 0
        for chunk, skipped_rows in self._mapping.row_filter.iter_chunks():
            self._record_skipped_rows(skipped_rows)
            values, incomplete_columns = self._parse_rows(chunk[1])
            for layout in self.layouts:
                self._read_chunk(layout, chunk, values, incomplete_columns, groups)
            self._add_to_sums(chunk, values, incomplete_columns)
            cell_count += len(chunk[1]) * len(self.layouts) * self.layouts[0].cells_per_row
            if cell_count > _MAX_BUFFERED_CELLS:
                yield self._checker.count_rows(groups)
                groups, cell_count = defaultdict(list), 0
        yield self._checker.count_rows(groups)
        self._complete_report()
        self._checker.check_table()

    def _parse_rows(self, rows: Sequence[Row]) -> tuple[_Values, set[Column]]:
        """Return the parsed cells of `rows`, and the columns that have a missing or invalid one."""
        parser = self._mapping.cell_parser
        values_by_column, incomplete_columns = {}, set()
        for column in self._mapping.columns:
            index = column.column_index
            cells = [column.name] if index is None else list(map(itemgetter(index), rows))
            values = parser.parse_plain_numbers(cells) if column.parse_cell == parser.parse_number else None
            if values is None:
                values = list(map(self._get_cached_parser(column.parse_cell), cells))
                if not _NON_VALUE_TYPES.isdisjoint(map(type, values)):
                    incomplete_columns.add(column)
            values_by_column[column] = values * len(rows) if index is None else values
        return values_by_column, incomplete_columns

    def _read_chunk(
        self, layout: Layout, chunk: Chunk, values: _Values, incomplete: set[Column], groups: RowGroups
    ) -> None:
        """Append the complete rows of `chunk` to `groups`, and record or reject the others."""
        values = {column: values[column] for column in layout.all_columns}
        if not incomplete.isdisjoint(values):
            for line_number, row, *row_values in zip(*chunk, *values.values(), strict=True):
                if not _NON_VALUE_TYPES.isdisjoint(map(type, row_values)):
                    values_by_column = dict(zip(values, row_values, strict=True))
                    self._skip_row(layout, line_number, row, values_by_column, groups)
            chunk, values = _select_complete_rows(chunk, values, incomplete.intersection(values))
        self._checker.check_percent_signs(chunk, values)

        dates = values[layout.date]
        rows = zip(chunk[0], zip(*self._iter_field_values(layout, values), strict=True), strict=True)
        if dates and not layout.labels and layout.date.column_index is None:
            groups[self._options.belief, dates[0]] += rows
            return
        labels = zip(*(values[column] for column in layout.labels), strict=True)
        beliefs = list(map(self._namer.__getitem__, labels)) or [self._options.belief] * len(dates)
        for group_key, numbered_row in zip(zip(beliefs, dates, strict=True), rows, strict=True):
            groups[group_key].append(numbered_row)

    def _skip_row(
        self, layout: Layout, line_number: int, row: Row, values: dict[Column, Any], groups: RowGroups
    ) -> None:
        """Record a `row` that has a missing value, or else raise `Invalid` for its first invalid cell."""
        # A missing value takes precedence, because a footer can have any text next to an empty cell.
        missing_columns = [column for column, value in values.items() if value is None]
        column = next(iter(missing_columns or [key for key in values if type(values[key]) is CellParseError]))
        name, cell = format_value(column.name), column.get_cell(row)
        if not missing_columns:
            answers = values[column].answers
            if column == layout.date and not answers and not re.search(r"\d|^=", cell):
                pattern = self._mapping.row_filter.format_pattern(line_number, row, column.column_index)
                answers = [Answer("exclude", pattern, "The row is a total or a note")]
            problem = f"line {line_number}, column {name} is {format_value(cell)}; {values[column]}"
            raise create_input_error(problem, answers)
        reason = f"marked {format_value(cell.strip())}" if cell.strip() else f"empty in {name}"
        self._report.record_skipped_row(reason, line_number)
        *labels, date = key = [values[column] for column in (*layout.labels, layout.date)]
        if _NON_VALUE_TYPES.isdisjoint(map(type, key)):
            belief = self._namer[tuple(labels)]
            groups.setdefault((belief, date), [])
            if any(self._mapping.cell_parser.is_suppressed(item.get_cell(row)) for item in missing_columns):
                self._checker.suppressed_counts[belief] += 1

    def _iter_field_values(self, layout: Layout, values: _Values) -> Iterator[Sequence[Any]]:
        """Yield one value per row for each field, combining the columns of a field with components."""
        for field_name, columns in layout.columns.items():
            components = zip(*(values[column] for column in columns.values()), strict=True)
            if layout.category:
                yield list(zip(zip(values[layout.category], values[columns[NO_COMPONENT]], strict=True)))
            elif self._schema.fields[field_name].container == "table":
                yield [tuple(sorted(zip(columns, row, strict=True))) for row in components]
            else:
                yield values[columns[NO_COMPONENT]] if NO_COMPONENT in columns else list(components)

    def _add_to_sums(self, chunk: Chunk, values: _Values, incomplete: set[Column]) -> None:
        """Pass the rows that have a belief and a date to the total detector, even if they lack a number."""
        layout, detector = self.layouts[0], self._checker.detector
        if key_columns := incomplete & {*layout.labels, layout.date}:
            chunk, values = _select_complete_rows(chunk, values, key_columns)
        columns = enumerate(self._checker.summed_columns)
        detector.incomplete_columns.update(index for index, column in columns if column in incomplete)
        detector.add_rows(chunk, self._list_numbers(values, incomplete))

    def _list_numbers(self, values: _Values, incomplete: set[Column]) -> list[Sequence[float]]:
        """Return the values of each summed column, with 0 for a cell that has no number."""
        for column in incomplete.intersection(self._checker.summed_columns):
            values[column] = [0 if type(value) in _NON_VALUE_TYPES else value for value in values[column]]
        return [values[column] for column in self._checker.summed_columns]

    def _record_skipped_rows(self, skipped_rows: list[SkippedRow]) -> None:
        """Report `skipped_rows`, and parse the excluded rows and the totals for later comparisons."""
        for line_number, _, reason in skipped_rows:
            self._report.record_skipped_row(reason, line_number)
        skipped_rows = [item for item in skipped_rows if item.reason in (EXCLUDED_REASON, TOTAL_REASON)]
        values, incomplete = self._parse_rows([item.row for item in skipped_rows])
        date_column, numbers = self.layouts[0].date, self._list_numbers(values, incomplete)
        for (line_number, _, reason), date, *row in zip(
            skipped_rows, values[date_column], *numbers, strict=True
        ):
            self._checker.detector.skipped_rows.append(NumericRow(line_number, row, reason))
            if reason == EXCLUDED_REASON and date_column.column_index is not None and type(date) is str:
                self.excluded_dates.add(date)

    def _complete_report(self) -> None:
        """Describe the table in the report, and raise `Invalid` if it has no data."""
        report, table, layout = self._report, self._mapping.table, self.layouts[0]
        report.form = table.source.description
        report.columns_of_totals = self._mapping.skipped_column_names
        report.excludes_unused = self._mapping.row_filter.list_unused_excludes()
        for field, columns in layout.columns.items() if not self._options.wide else ():
            for component, column in columns.items():
                report.columns[f"{field}.{component}" if component else field] = str(column.name)
        if layout.date.column_index is not None:
            report.columns["observed_at"] = layout.date.name
        elif not layout.date.name:
            report.date_column_unused = next(filter(table.has_column, _LIKELY_DATE_COLUMNS), None)
        if not self._checker.row_counts.total():
            reasons = "".join(f"; {item.rows:,} left out as {key}" for key, item in report.left_out.items())
            raise Invalid(f"the file has no rows of data below line {table.header_line_number}{reasons}")


def _try_parse(parse_cell: ParseFunction, cell: str) -> Any:
    """Return the result of `parse_cell`, or the `CellParseError` that it raises."""
    if cell == UNCALCULATED_FORMULA:
        return CellParseError("it has no stored result. Open the workbook and save it")
    try:
        return parse_cell(cell)
    except CellParseError as error:
        return error.with_traceback(None)


def _select_complete_rows(chunk: Chunk, values: _Values, columns: set[Column]) -> tuple[Chunk, _Values]:
    """Return the rows of `chunk`, and their `values`, that have a value in each of `columns`."""
    rows = zip(*(values[column] for column in columns), strict=True)
    mask = [_NON_VALUE_TYPES.isdisjoint(map(type, row)) for row in rows]
    selected_values = {column: list(compress(items, mask)) for column, items in values.items()}
    return (list(compress(chunk[0], mask)), list(compress(chunk[1], mask))), selected_values
