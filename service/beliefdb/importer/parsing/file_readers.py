"""Identify a file's format, decode text, and read the formats that have named fields."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import batched, islice, starmap
from pathlib import Path
from typing import Any

import msgspec

from beliefdb.errors import Invalid, format_value
from beliefdb.importer.errors import AmbiguousInputError, Answer
from beliefdb.importer.options import ImportOptions
from beliefdb.importer.parsing.delimited_reader import iter_delimited_chunks
from beliefdb.importer.parsing.row_source import Chunk, RowSource, TypedCell, iter_typed_chunks
lazy from beliefdb.importer.parsing.workbook_reader import list_sheet_sources

_DELIMITER_NAMES = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
# The magic numbers of ZIP (xlsx, ods) and of OLE2 (xls).
_WORKBOOK_SIGNATURES = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_BATCH_ROWS = 1_000
_ENCODING_ANSWERS = (
    Answer("encoding", "cp1252", "It is Western European text"),
    Answer("encoding", "cp1250", "It is Central European text"),
    Answer("encoding", "utf-16", 'It is "Unicode text" from Excel or PowerShell'),
)


def list_row_sources(path: Path, options: ImportOptions) -> list[RowSource]:
    """Return one source per sheet or per delimiter. `find_table` selects one by the required columns."""
    with path.open("rb") as file:
        signature = file.read(4)
    if signature in _WORKBOOK_SIGNATURES:
        return list_sheet_sources(path, options.sheet)
    if options.sheet is not None:
        raise Invalid(f"--sheet is {format_value(options.sheet)}, but the file is not a workbook")
    if signature == b"PAR1":
        return [_create_parquet_source(path)]

    iter_lines = partial(_iter_lines, path, options.encoding or "utf-8")
    leading_text = "".join(map(str.strip, islice(filter(str.strip, iter_lines()), 2)))
    if re.match(r"\[\s*\{", leading_text):
        raise Invalid("the file is a JSON list; expected JSON lines, with one object on each line")
    if leading_text.startswith("{"):
        return [_create_json_source(iter_lines)]
    iter_chunks = partial(iter_delimited_chunks, iter_lines, options.quotes)
    return [
        RowSource(f"text with {name}", partial(iter_chunks, delimiter), delimiter)
        for delimiter, name in _DELIMITER_NAMES.items()
    ]


def create_typed_source(
    description: str, header: Sequence[str], iter_rows: Callable[[], Iterable[Iterable[object]]]
) -> RowSource:
    """Return a source for rows of Python values. The header is line 0, and the first row is line 1."""

    def iter_chunks(chunk_size: int) -> Iterator[Chunk]:
        yield [0], [header]
        yield from iter_typed_chunks(iter_rows(), chunk_size)

    return RowSource(description, iter_chunks)


def _iter_lines(path: Path, encoding: str) -> Iterator[str]:
    """Yield the lines of the file at `path`, with their line endings and without a byte order mark."""
    try:
        with path.open(encoding=encoding, newline="") as file:
            yield file.readline().removeprefix("\ufeff")
            yield from file
    except LookupError:
        raise Invalid(f"--encoding is {format_value(encoding)}; expected a name such as cp1252") from None
    except UnicodeError:
        # The decoder works on blocks, so its error does not identify the line.
        line_number, line = 1, ""
        with suppress(UnicodeError), path.open(encoding=encoding, errors="replace") as file:
            line_number, line = next((item for item in enumerate(file, 1) if "\ufffd" in item[1]), (1, ""))
        question = f"line {line_number} is not {encoding} text: {format_value(line)}. What is its encoding?"
        raise AmbiguousInputError.create(question, *_ENCODING_ANSWERS) from None


def _create_parquet_source(path: Path) -> RowSource:
    """Return a source with the columns of a Parquet file, in which a struct's field is `column.field`."""
    try:
        import pyarrow.parquet  # type: ignore[import-untyped]

        table = pyarrow.parquet.read_table(path)
    except ImportError:
        raise Invalid("reading Parquet requires pyarrow: pip install 'beliefdb[parquet]'") from None
    except (OSError, pyarrow.ArrowException) as error:
        raise Invalid(f"the file cannot be read as Parquet: {format_value(str(error))}") from None
    while any(map(pyarrow.types.is_struct, table.schema.types)):
        table = table.flatten()

    def iter_rows() -> Iterator[tuple[object, ...]]:
        for batch in table.to_batches(_BATCH_ROWS):
            yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)

    return create_typed_source("Parquet", table.column_names, iter_rows)


def _create_json_source(iter_lines: Callable[[], Iterator[str]]) -> RowSource:
    """Return a source with one column for each field. Any line can add one, so this reads the whole file."""
    fields: dict[str, Any] = {}
    for record in _iter_json_records(iter_lines(), None):
        fields |= record

    def iter_rows() -> Iterator[Iterable[object]]:
        # A float keeps its text, because formatting it again would be the slowest step.
        return (map(record.get, fields) for record in _iter_json_records(iter_lines(), TypedCell))

    return create_typed_source("JSON lines", list(fields), iter_rows)


def _iter_json_records(lines: Iterator[str], float_hook: type[str] | None) -> Iterator[dict[str, Any]]:
    """Yield the flattened object on each of `lines`. Chunks of flat objects are decoded by msgspec."""
    decode = msgspec.json.Decoder(dict[str, Any], float_hook=float_hook).decode
    for index, chunk in enumerate(batched(lines, _BATCH_ROWS, strict=False)):
        records = []
        with suppress(msgspec.DecodeError, RecursionError):
            records = list(map(decode, chunk)) if "".join(chunk).count("{") == len(chunk) else []
        yield from records or starmap(_parse_json_line, enumerate(chunk, index * _BATCH_ROWS + 1))


def _parse_json_line(line_number: int, line: str) -> dict[str, Any]:
    """Return the flattened object on `line`, which may be blank or contain Python's NaN."""
    try:
        record = json.loads(line.strip() or "{}", parse_float=TypedCell)
        if not isinstance(record, dict):
            raise ValueError("it is another type of value")
        # Unlike msgspec, `json` accepts a lone surrogate, which cannot be stored.
        msgspec.json.encode(record, enc_hook=str)
        return dict(_iter_nested_fields(record))
    except (ValueError, RecursionError) as error:
        text = format_value(line.strip())
        raise Invalid(f"line {line_number} is {text}, which is not a JSON object: {error}") from None


def _iter_nested_fields(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the dotted path and the value of each field of `record` that is not an object."""
    for name, value in record.items():
        if isinstance(value, dict):
            yield from _iter_nested_fields(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value
