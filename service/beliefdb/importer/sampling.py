"""Find the header and the first rows of a file before any of its columns are mapped."""

import re
from collections import Counter
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from beliefdb.errors import Invalid
from beliefdb.importer.options import ImportOptions
from beliefdb.importer.parsing.file_readers import list_row_sources
from beliefdb.importer.parsing.row_source import RowSource

_SEARCHED_ROW_COUNT = 200
_SAMPLED_ROW_COUNT = 5
_MAX_COLUMN_COUNT = 1_000
_MAX_CELL_LENGTH = 200
_MAX_LINE_LENGTH = 60
_NUMBER_PATTERN = re.compile(r"\W{0,2}\d")

type _RowsByLine = dict[int, list[str]]


class TableSample(Struct, frozen=True):
    """Hold the start of a file's table. `leading_lines` has the text of each line that can be the header."""

    description: str
    sheet: str | None
    sheet_names: list[str]
    header_line: int
    header: list[str]
    rows: list[list[str]]
    leading_lines: dict[int, str]

    @property
    def columns(self) -> list[str]:
        """The distinct names in the header."""
        return list(dict.fromkeys(filter(None, self.header)))


class _Candidate(NamedTuple):
    """One interpretation of a file, with its first non-blank rows. The highest `score` is the likeliest."""

    score: tuple[int, ...]
    source: RowSource
    rows: _RowsByLine
    header_line: int


def sample_table(path: Path, options: ImportOptions, header_line: int | None = None) -> TableSample:
    """Return the start of the likeliest table in the file, whose header is on `header_line` if it has one."""
    sources = list_row_sources(
        path, ImportOptions(belief="", encoding=options.encoding, quotes=options.quotes)
    )
    sheet_names = [source.sheet_name for source in sources if source.sheet_name]
    candidates, errors = [], []
    for source in [source for source in sources if source.sheet_name == options.sheet] or sources:
        rows, error = _read_leading_rows(source)
        if rows:
            candidates.append(_create_candidate(source, rows))
        elif error:
            errors.append(error)
    if not candidates:
        raise errors[0] if errors else Invalid(f"the {'sheet' if options.sheet else 'file'} is empty")
    _, source, rows, best_header_line = max(candidates, key=lambda candidate: candidate.score)
    # A format with named fields has its header on line 0, and nowhere else.
    lines = {} if 0 in rows else {number: ", ".join(row)[:_MAX_LINE_LENGTH] for number, row in rows.items()}
    header_line = header_line if header_line in lines else best_header_line
    data_rows = islice((row for number, row in rows.items() if number > header_line), _SAMPLED_ROW_COUNT)
    return TableSample(
        source.description,
        source.sheet_name,
        sheet_names,
        header_line,
        rows[header_line],
        [*data_rows],
        lines,
    )


def _read_leading_rows(source: RowSource) -> tuple[_RowsByLine, Invalid | None]:
    """Return the first non-blank rows of `source`, and the error that ended them early, if any."""
    rows: _RowsByLine = {}
    try:
        for chunk in islice(source.iter_chunks(1), _SEARCHED_ROW_COUNT):
            for number, row in zip(*chunk, strict=True):
                cells = [" ".join(cell[:_MAX_CELL_LENGTH].split()) for cell in row[:_MAX_COLUMN_COUNT]]
                if any(cells):
                    rows[number] = cells
    except Invalid as error:
        return rows, error
    return rows, None


def _create_candidate(source: RowSource, rows: _RowsByLine) -> _Candidate:
    """Take the first of `rows` that is as full as most are for the header, and score the table below it."""
    # The first cell of a header is often blank.
    widths = {number: 1 + sum(map(bool, row[1:])) for number, row in rows.items()}
    row_counts = Counter(widths.values())
    width = max(row_counts, key=lambda width: (width * row_counts[width], width))
    header_line = next(number for number in rows if number == 0 or widths[number] >= width)
    cells = [cell for number, row in rows.items() if number > header_line for cell in row]
    # A wrong delimiter splits numbers, but not the header.
    has_names = source.delimiter is None or bool(re.search(r"[^\W\d]", "".join(rows[header_line])))
    has_numbers = 10 * sum(bool(_NUMBER_PATTERN.match(cell)) for cell in cells) >= len(cells) > 0
    score = (not source.is_hidden, has_names, has_numbers, width > 1, row_counts[width], width)
    return _Candidate(score, source, rows, header_line)
