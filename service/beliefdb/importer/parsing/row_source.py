"""Define the rows of text cells that every file format is converted to."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import batched
from typing import NamedTuple

Row = Sequence[str]
# The line numbers of some rows, and the rows.
Chunk = tuple[Sequence[int], Sequence[Row]]

# The text of a workbook cell whose formula has no stored result.
UNCALCULATED_FORMULA = "=formula"


class TypedCell(str):
    """Mark the text of a stored number or date, to which `--decimal` and `--date-format` do not apply."""


class RowSource(NamedTuple):
    """Describe one interpretation of a file as rows."""

    description: str  # The format, as the import report shows it.
    iter_chunks: Callable[[int], Iterator[Chunk]]  # Reads from the start, with about this many rows a chunk.
    delimiter: str | None = None
    sheet_name: str | None = None
    is_hidden: bool = False


def _format_cell(value: object) -> str:
    """Return the text of a `value` that is not a string."""
    if isinstance(value, int):
        return str(value)
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() and abs(value) < 1e16 else TypedCell(value)
    return "" if value is None else TypedCell(value)


def iter_typed_chunks(rows: Iterable[Iterable[object]], chunk_size: int) -> Iterator[Chunk]:
    """Yield `rows` of typed values as chunks of text, numbered from 1."""
    for index, chunk in enumerate(batched(rows, chunk_size, strict=False)):
        first_line = index * chunk_size + 1
        texts = [[cell if isinstance(cell, str) else _format_cell(cell) for cell in row] for row in chunk]
        yield range(first_line, first_line + len(chunk)), texts
