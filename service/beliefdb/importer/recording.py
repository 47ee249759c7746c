"""Build the provenance that an import stores with its batches."""

import secrets
import time
from itertools import accumulate

import msgspec

from beliefdb.client import Client
from beliefdb.importer.options import ImportOptions
from beliefdb.importer.report import ImportReport
from beliefdb.schemas.field_types import JsonObject
from beliefdb.schemas.imports import Provenance

# A belief's first entry records its prior and its known constants, which can be large.
_UNRECORDED_OPTIONS = ("prior", "known", "display", "dry_run")
# These keep a provenance within `limits.MAX_PROVENANCE_BYTES`.
_MAX_OPTION_BYTES = 6_000
_MAX_REASON_COUNT = 50


def create_provenance(
    client: Client, options: ImportOptions, report: ImportReport, start_date: str
) -> Provenance:
    """Return the provenance of the import in `report`. One that resumes the last import keeps its id."""
    recorded_options = _serialize_options(options)
    import_id = _generate_import_id()
    if report.already_counted:
        latest = next(client.imports(options.belief, page_size=1), None)
        identity = "counted", report.file, report.sha256, recorded_options
        if latest and (latest.status, latest.file, latest.sha256, latest.options) == identity:
            import_id = latest.id
    left_out = dict(list(report.left_out.items())[:_MAX_REASON_COUNT])
    return Provenance(import_id, report.file, report.sha256, recorded_options, start_date, left_out)


def _generate_import_id() -> str:
    """Return 16 hexadecimal digits that sort by time: 11 for the milliseconds since 1970, and 5 random."""
    return f"{time.time_ns() // 1_000_000:011x}{secrets.randbits(20):05x}"


def _serialize_options(options: ImportOptions) -> JsonObject:
    """Return the options that differ from their defaults as JSON values. A very long list ends with "..."."""
    serialized: JsonObject = {}
    for field in msgspec.structs.fields(options):
        value = getattr(options, field.name)
        if field.name in _UNRECORDED_OPTIONS or value == field.default:
            continue
        if isinstance(value, tuple):
            sizes = accumulate(len(msgspec.json.encode(item)) + 1 for item in value)
            kept_count = sum(size <= _MAX_OPTION_BYTES for size in sizes)
            value = list(value) if kept_count == len(value) else [*value[:kept_count], "..."]
        serialized[field.name] = value
    return serialized
