"""Import a pandas or polars data frame through the pipeline of a file."""

import hashlib
from collections.abc import Callable, Iterable
from functools import partial
from itertools import batched
from typing import Any

import msgspec

from beliefdb.client import Client
from beliefdb.client.serialization import to_json_value
from beliefdb.errors import Invalid
from beliefdb.importer.options import REPEATABLE_OPTIONS, ImportOptions
from beliefdb.importer.parsing.file_readers import create_typed_source
from beliefdb.importer.pipeline import import_rows
from beliefdb.importer.report import DATA_FRAME, ImportReport
from beliefdb.validation.json_decoder import format_suggestion

_ROWS_PER_HASHED_CHUNK = 10_000

type RowIterator = Callable[[], Iterable[tuple[Any, ...]]]


def import_frame(client: Client, frame: Any, name: str | None, arguments: dict[str, Any]) -> ImportReport:
    """Import `frame` with the options in `arguments`. Its first row is line 1."""
    options = _parse_options(arguments)
    header, iter_rows = _open_frame(frame)
    source = create_typed_source("a data frame", header, iter_rows)
    return import_rows(client, [source], name or DATA_FRAME, _hash_rows(header, iter_rows), options)


def _parse_options(arguments: dict[str, Any]) -> ImportOptions:
    """Validate `arguments`. A repeatable option can be one string, or a dict in place of KEY=VALUE items."""
    values = {}
    for option, argument in arguments.items():
        value = to_json_value(argument, option)
        if option in REPEATABLE_OPTIONS and isinstance(value, dict):
            value = [f"{key}={item}" for key, item in value.items()]
        elif option in REPEATABLE_OPTIONS and isinstance(value, str):
            value = [value]
        elif option == "suppressed" and isinstance(value, int | float):
            value = str(value)
        if option not in ImportOptions.__struct_fields__:
            raise Invalid(
                f"{option} is not an option; {format_suggestion(option, ImportOptions.__struct_fields__)}"
            )
        if value is not None:
            values[option] = value
    try:
        return msgspec.convert(values, ImportOptions)
    except msgspec.ValidationError as error:
        raise Invalid(f"an option has the wrong type: {error}") from None


def _open_frame(frame: Any) -> tuple[list[str], RowIterator]:
    """Return the column names of `frame`, and a function that iterates over its rows."""
    if hasattr(frame, "iter_rows"):
        return list(frame.columns), frame.iter_rows
    if not hasattr(frame, "itertuples"):
        raise Invalid(f"frame has the type {type(frame).__name__}; expected a pandas or polars DataFrame")
    # A named index, such as the result of groupby, holds data.
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    return list(map(str, frame.columns)), partial(frame.itertuples, index=False, name=None)


def _hash_rows(header: list[str], iter_rows: RowIterator) -> str:
    """Return the SHA-256 of the header and the rows as JSON lines, with other types than JSON's as text."""
    encoder = msgspec.json.Encoder(enc_hook=str)
    hasher = hashlib.sha256(encoder.encode_lines([header]))
    for rows in batched(iter_rows(), _ROWS_PER_HASHED_CHUNK, strict=False):
        hasher.update(encoder.encode_lines(rows))
    return hasher.hexdigest()
