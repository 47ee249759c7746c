"""Find the table in a file: its header row and the rows below it."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from itertools import islice, pairwise
from operator import itemgetter
from unicodedata import normalize

from beliefdb.errors import Invalid, format_value
from beliefdb.importer.errors import AmbiguousInputError, Answer, ColumnMappingError
from beliefdb.importer.parsing.row_source import Chunk, Row, RowSource
from beliefdb.validation.json_decoder import format_suggestion

MAX_TRACKED_LABELS = 5_000

_HEADER_SEARCH_ROWS = 200
_MAX_LISTED_COLUMNS = 200
# A chunk of this size stays in the CPU cache.
_CELLS_PER_CHUNK = 10_000
_MIN_ROWS_PER_CHUNK = 200
_SPACING_PATTERN = re.compile(r"[\s_\u200b-\u200f\ufeff]+")


def normalize_label(text: str) -> str:
    """Return `text` without differences of case, Unicode form, spacing, underscores and invisible marks."""
    return _SPACING_PATTERN.sub(" ", normalize("NFKC", text).casefold()).strip()


class Table:
    """Read the rows of `source` below `header`, which is at `header_line_number`."""

    def __init__(self, source: RowSource, header: Row, header_line_number: int) -> None:
        self.source = source
        self.header = [" ".join(name.split()) for name in header]
        self.normalized_header = list(map(normalize_label, header))
        self.header_line_number = header_line_number

    def has_column(self, name: str) -> bool:
        """Return whether a column's normalized name equals the normalized `name`."""
        return normalize_label(name) in self.normalized_header

    def get_column_index(self, name: str, flag: str) -> int:
        """Return the index of the column `name`, preferring an exact match. An error starts with `flag`."""
        label = normalize_label(name)
        indexes = [index for index, other in enumerate(self.normalized_header) if other == label]
        indexes = [index for index in indexes if self.header[index] == name] or indexes
        if not indexes:
            suggestion = format_suggestion(name, list(filter(None, self.header)), _MAX_LISTED_COLUMNS)
            raise ColumnMappingError(f"{flag}: no column is named {format_value(name)}; {suggestion}")
        if len(indexes) > 1:
            problem = f"{len(indexes)} columns named {format_value(name)}"
            raise Invalid(f"line {self.header_line_number} has {problem}; rename all but one")
        return indexes[0]

    def iter_chunks(self) -> Iterator[Chunk]:
        """Yield the rows below the header in chunks, reading the file from the start."""
        chunk_size = max(_MIN_ROWS_PER_CHUNK, _CELLS_PER_CHUNK // (len(self.header) + 2))
        for line_numbers, rows in self.source.iter_chunks(chunk_size):
            start_index = bisect_right(line_numbers, self.header_line_number)
            yield line_numbers[start_index:], rows[start_index:]

    def iter_rows(self) -> Iterator[tuple[int, Row]]:
        """Yield the line number and the cells of each row below the header."""
        for chunk in self.iter_chunks():
            yield from zip(*chunk, strict=True)

    def iter_cells(self, column_index: int) -> Iterator[tuple[int, str]]:
        """Yield the line number and the text of each cell in a column."""
        return ((number, row[column_index]) for number, row in self.iter_rows() if column_index < len(row))


def find_table[T](sources: list[RowSource], align: str | None, map_columns: Callable[[Table], T]) -> T:
    """Return the result of `map_columns` for the source whose header has the most columns.

    A source's header is the first row that `map_columns` accepts. If no source has one, raise the error of
    the row that has the most words.
    """
    matches: list[tuple[Table, T]] = []
    errors: list[tuple[int, Invalid]] = [(-1, Invalid("the file is empty"))]
    for source in sorted(sources, key=lambda source: source.is_hidden):
        if source.is_hidden and any(not table.source.is_hidden for table, _ in matches):
            break
        match = None
        for (line_number, row), (_, next_row) in pairwise([*_iter_leading_rows(source, errors), (0, [])]):
            header = ["", *row] if align == "right" else list(row)
            # A delimiter at the end of the header alone adds no column.
            while len(header) > len(next_row) > 1 and not header[-1].strip():
                header.pop()
            if source.delimiter and any(len(header) < len(table.header) for table, _ in matches):
                continue
            table = Table(source, header, line_number)
            # A row with one cell may be a title that equals a column name, so a later, wider header wins.
            is_wide = sum(map(bool, table.header)) > 1
            try:
                if is_wide or match is None:
                    match = table, map_columns(table)
                if is_wide:
                    break
            except ColumnMappingError as error:
                errors.append((_count_text_cells(row), error))
            if line_number == 0:
                break
        if match is not None:
            matches.append(match)
    if not matches:
        raise max(errors, key=itemgetter(0))[1]
    sheet_names = [table.source.sheet_name for table, _ in matches if table.source.sheet_name]
    if len(sheet_names) > 1:
        answers = (Answer("sheet", name, f"Read the sheet {format_value(name)}") for name in sheet_names)
        raise AmbiguousInputError.create(f"{len(sheet_names)} sheets have the required columns", *answers)
    # Tabs win a tie, because in a single column a comma is more likely part of a number than a delimiter.
    return max(matches, key=lambda match: (len(match[0].header), match[0].source.delimiter == "\t"))[1]


def _iter_leading_rows(source: RowSource, errors: list[tuple[int, Invalid]]) -> Iterator[tuple[int, Row]]:
    """Yield the non-blank rows that can be a header, with their line numbers.

    Text can be invalid only because the delimiter is wrong, so its error is appended to `errors`.
    """
    try:
        for chunk in islice(source.iter_chunks(1), _HEADER_SEARCH_ROWS):
            yield from ((number, row) for number, row in zip(*chunk, strict=True) if "".join(row).strip())
    except Invalid as error:
        if source.delimiter is None:
            raise
        errors.append((1, error))


def _count_text_cells(row: Row) -> int:
    """Return the number of cells in `row` that contain a letter."""
    return sum(bool(re.search(r"[^\W\d]", cell)) for cell in row)
