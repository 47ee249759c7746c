"""Parse the lines of an export file."""

import io
from collections.abc import Iterator

import msgspec
from msgspec import UNSET

from beliefdb.audit.export_jsonl import ExportLine
from beliefdb.errors import Malformed, escape_control_characters, format_value


def read_export_lines(file: io.BufferedReader) -> Iterator[tuple[int, ExportLine]]:
    """Yield each non-blank line of `file` with its line number. Raise Malformed at an invalid line."""
    decode_line = msgspec.json.Decoder(ExportLine).decode
    # Shell redirection may have saved the file with a byte order mark or with CRLF line endings.
    with io.TextIOWrapper(file, "utf-8-sig", errors="surrogateescape") as text_file:
        for line_number, raw_line in enumerate(text_file, start=1):
            if raw_line.isspace():
                continue
            try:
                line = decode_line(raw_line)
            except UnicodeError:
                raise Malformed(f"line {line_number:,} is not UTF-8; save the file as UTF-8") from None
            except (msgspec.DecodeError, RecursionError) as error:
                raise Malformed(_describe_decode_error(line_number, raw_line, str(error))) from None
            has_entry = line.entry is not None
            has_receipt = line.receipt is not UNSET
            if has_entry == has_receipt:
                raise Malformed(f"line {line_number:,} must have exactly one of entry and receipt")
            yield line_number, line


def _describe_decode_error(line_number: int, raw_line: str, decoder_message: str) -> str:
    """Return the message for a line that cannot be decoded: a wrong file type, truncation, or bad JSON."""
    if line_number == 1 and not raw_line.startswith('{"'):
        return f"the file is not a JSON Lines export: it starts with {format_value(raw_line.strip())}"
    # The exporter ends every line with a line feed.
    if not raw_line.endswith("\n"):
        return f"the export is truncated, within line {line_number:,}"
    return f"line {line_number:,} cannot be read: {escape_control_characters(decoder_message)}"
