"""Export a belief's history as CSV, for spreadsheets. This format cannot be verified or restored."""

import codecs
import csv
import io
import re
from collections.abc import Iterator
from typing import Any

import msgspec

from beliefdb.audit.chain_reader import ChainReader
from beliefdb.chain.entry import Entry, Origin
from beliefdb.chain.payload import Texts, parse_texts
from beliefdb.chain.view import Window
from beliefdb.ledger.state_loader import create_belief_not_found_error, load_row_model
from beliefdb.stats.families.mixable_base import MixableFamily
from beliefdb.stats.numerics import exact_sums
from beliefdb.store.rows import Record

_COMMON_COLUMNS = (
    "name",
    "version",
    "kind",
    "recorded_at",
    "observed_at",
    "actor",
    "key",
    "note",
    "retracts",
    "retracted_by",
    "redacts",
    "redacted_by",
)
_ORIGIN_COLUMNS = ("import_id", "file", "first_line", "last_line", "undoes")
# Matches before text that a spreadsheet would evaluate as a formula: at the start of a cell, and after a
# semicolon, tab or line break, where a spreadsheet with other delimiter settings starts a new cell.
_FORMULA_START_PATTERN = re.compile(r"""(^|[;\t\r\n])(?=[\s"]*[=+\-@\uff1d\uff0b\uff0d\uff20])""")


def find_last_row_hash(chain: ChainReader, window: Window | None) -> str | None:
    """Return the hash in the last row of `export_csv`, or None if it has no rows."""
    if window is None:
        return chain.row.to_receipt().hash if chain.row else None
    versions = range(chain.max_version, 0, -1)
    records = chain.database.run_read(
        lambda queries: queries.list_window_records(chain.name, versions, window, 1)
    )
    return records[0].row.hash if records else None


def export_csv(chain: ChainReader, window: Window | None = None) -> Iterator[bytes]:
    """Yield the CSV export of `chain` in chunks: the header, then each version, or each batch in `window`."""
    if chain.row is None:
        raise create_belief_not_found_error(chain.name)
    family = load_row_model(chain.row).family.get_base_family()
    statistics_fields = list(family.create_empty_statistics())
    posterior_fields = list(family.prior_type.__struct_fields__)
    if isinstance(family, MixableFamily):
        # Any version's prior may be a mixture, whether or not the current prior is one.
        posterior_fields.append("mixture")
    posterior_columns = [f"posterior_{field}" for field in posterior_fields]
    header = [*_COMMON_COLUMNS, *statistics_fields, *posterior_columns, "hash", *_ORIGIN_COLUMNS, "metadata"]
    # Without the byte order mark, Excel decodes UTF-8 with the local code page.
    yield codecs.BOM_UTF8 + _encode_rows([header])
    files: dict[str | None, str] = {}
    for page in chain.iter_pages():
        # A row outside the window can hold the file name that later rows need.
        rows = [(record, _build_row(record, statistics_fields, posterior_fields, files)) for record in page]
        yield _encode_rows([row for record, row in rows if window is None or _is_in_window(record, window)])


def _is_in_window(record: Record, window: Window) -> bool:
    """Return whether `record` is a batch that was observed in `window`."""
    return record.row.observed_at is not None and window.start <= record.row.observed_at < window.end


def _build_row(
    record: Record, statistics_fields: list[str], posterior_fields: list[str], files: dict[str | None, str]
) -> list[Any]:
    """Return the cells for `record` in the header's order. `files` collects the file name of each import."""
    entry = record.parse_entry().entry
    texts = parse_texts(record.texts)
    if texts.provenance:
        files[texts.provenance.id] = texts.provenance.file
    origin = entry.origin or Origin()
    statistics = exact_sums.round_statistics(exact_sums.decode_statistics(entry.statistics or {}))
    posterior = entry.posterior or {}
    recorded_at, observed_at = msgspec.to_builtins((entry.recorded_at, entry.get_observation_time()))
    return [
        _format_cell(entry.name),
        entry.version,
        entry.kind,
        recorded_at,
        observed_at,
        _format_cell(entry.actor),
        _format_cell(entry.key),
        _format_cell(texts.note or texts.reason or texts.rationale),
        entry.retracts,
        record.retracted_by,
        entry.redacts,
        record.redacted_by,
        *[_format_cell(statistics.get(field)) for field in statistics_fields],
        *[_format_cell(posterior.get(field)) for field in posterior_fields],
        record.row.hash,
        _format_cell(origin.import_id),
        _format_cell(files.get(origin.import_id)),
        *(origin.lines or (None, None)),
        _format_cell(origin.undoes),
        _format_cell(_describe_metadata(entry, texts)),
    ]


def _describe_metadata(entry: Entry, texts: Texts) -> dict[str, Any] | None:
    """Return the texts that `entry` sets and the alert rule after it, or None if it has no metadata."""
    if entry.metadata is None:
        return None
    fields = {"description": texts.description, "labels": texts.labels, "display": texts.display}
    return {field: value for field, value in fields.items() if value} | {"alert": entry.metadata.alert}


def _format_cell(value: object) -> object:
    """Encode a dict or list as JSON, and escape formulas in text with an apostrophe (CSV injection)."""
    if type(value) in (dict, list):
        value = msgspec.json.encode(value).decode()
    if type(value) is str:
        return _FORMULA_START_PATTERN.sub(r"\1'", value)
    return value


def _encode_rows(rows: list[list[Any]]) -> bytes:
    """Return `rows` as CSV in UTF-8."""
    buffer = io.StringIO()
    csv.writer(buffer).writerows(rows)
    return buffer.getvalue().encode()
