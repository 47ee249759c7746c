"""Read delimited text, and detect quotation marks that merge several rows into one cell."""

import csv
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, islice, tee

from beliefdb.errors import Invalid
from beliefdb.importer.errors import AmbiguousInputError, Answer
from beliefdb.importer.parsing.row_source import Chunk, Row

_MAX_CELL_LENGTH = 2**27
_LITERAL_ANSWER = Answer("quotes", "literal", "Quotation marks are ordinary text, and each line is a row")
_CSV_ANSWER = Answer("quotes", "csv", "The lines are one cell")


def iter_delimited_chunks(
    iter_lines: Callable[[], Iterator[str]], quotes: str | None, delimiter: str, chunk_size: int
) -> Iterator[Chunk]:
    """Yield the rows of about `chunk_size` lines at a time. `quotes` is the `--quotes` option."""
    csv.field_size_limit(_MAX_CELL_LENGTH)
    quote_character = None if quotes == "literal" else '"'
    create_reader = partial(csv.reader, delimiter=delimiter, skipinitialspace=True, quotechar=quote_character)
    remaining_lines = iter_lines()
    first_line = 1
    try:
        while lines := list(islice(remaining_lines, chunk_size)):
            # The added line is a row of its own, unless the chunk ends inside a quoted cell.
            rows = list(create_reader([*lines, "\n"]))[:-1]
            if len(rows) == len(lines):
                yield range(first_line, first_line + len(rows)), rows
                first_line += len(rows)
                continue
            reader_lines, raw_lines = tee(chain(lines, remaining_lines))
            reader = create_reader(reader_lines)
            rows_by_line: dict[int, Row] = {}
            while (offset := reader.line_num) < len(lines):
                row = next(reader)
                row_lines = list(islice(raw_lines, reader.line_num - offset))
                checked_rows = _check_quotes(first_line + offset, row, row_lines, delimiter, quotes)
                rows_by_line.update(enumerate(checked_rows, first_line + offset))
            yield list(rows_by_line), list(rows_by_line.values())
            first_line += reader.line_num
    except csv.Error as error:
        raise Invalid(f"line {first_line} or a later one cannot be read: {error}") from None


def _check_quotes(
    line_number: int, row: Row, lines: list[str], delimiter: str, quotes: str | None
) -> list[Row]:
    """Return the rows that `lines` hold. They were parsed as the single `row`, which may be wrong."""
    if len(lines) == 1:
        return [row]
    literal_rows: list[Row] = [line.rstrip("\r\n").split(delimiter) for line in lines]
    try:
        list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error:
        # Plain TSV has no quoting, so invalid quoting identifies it.
        if delimiter == "\t" and quotes is None:
            return literal_rows
        question = f"line {line_number} opens a quotation mark that is not closed at the end of a cell"
        raise AmbiguousInputError.create(question, _LITERAL_ANSWER) from None
    if quotes is None and any(
        _have_same_shape(literal_rows[0], other, len(row)) for other in literal_rows[1:]
    ):
        last_line = line_number + len(lines) - 1
        question = (
            f"line {line_number} has a quoted cell that ends on line {last_line} and seems to hold rows"
        )
        raise AmbiguousInputError.create(question, _LITERAL_ANSWER, _CSV_ANSWER)
    return [row]


def _have_same_shape(first: Row, second: Row, cell_count: int) -> bool:
    """Return whether both rows have `cell_count` cells or more, and a number in the same column if any."""
    if min(len(first), len(second)) < cell_count:
        return False
    numeric_indexes = [index for index in range(cell_count) if first[index].lstrip("-")[:1].isdigit()]
    return not numeric_indexes or any(second[index].lstrip("-")[:1].isdigit() for index in numeric_indexes)
