"""The provenance of an import, and the requests and responses of the routes that list and undo imports."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from beliefdb import limits
from beliefdb.schemas.field_types import JsonObject
from beliefdb.schemas.query_parameters import Hash, PageSize, Version
from beliefdb.schemas.responses import ResponseStruct
from beliefdb.validation.json_decoder import StrictStruct

ImportId = Annotated[
    str, Meta(pattern="^[0-9a-f]{16}$", max_length=16, description="16 lowercase hexadecimal digits")
]
ImportStatus = Literal["counted", "partly_undone", "undone"]


class SkippedRows(Struct, forbid_unknown_fields=True):
    """The number of rows that an import left out for one reason, and their first line numbers."""

    rows: Version = 0
    first_lines: list[Version] = field(default_factory=list)


class Provenance(StrictStruct, frozen=True):
    """What an import read. This is stored in payloads, so never rename its fields.

    `start_date` is the earliest date of the file's rows, and `left_out` is keyed by reason.
    """

    id: ImportId
    file: str
    sha256: Hash
    options: JsonObject = field(default_factory=dict)
    start_date: Annotated[
        str, Meta(pattern="^[-0-9T:.]*$", max_length=26, description="an ISO 8601 time")
    ] = ""
    left_out: dict[str, SkippedRows] = field(default_factory=dict)


class ImportListQuery(StrictStruct, frozen=True):
    prefix: str = ""
    after: str = ""
    limit: PageSize = limits.DEFAULT_PAGE_SIZE


class UndoRequest(StrictStruct, frozen=True):
    """`after` is the `next` of the previous response."""

    reason: str | None = None
    after: str | None = None


class ImportSummary(ResponseStruct, frozen=True, kw_only=True):
    """One import. The counts and `status` cover only the selected beliefs.

    `file`, `sha256`, `options` and `left_out` are null once every copy is redacted.
    """

    id: str
    recorded_at: datetime
    actor: str | None
    status: ImportStatus
    belief_count: int
    batch_count: int
    first_belief: str
    file: str | None
    sha256: str | None
    options: JsonObject | None
    start_date: str | None
    left_out: dict[str, SkippedRows] | None


class ImportListResponse(ResponseStruct, frozen=True, kw_only=True):
    imports: list[ImportSummary]
    next: str | None


class ImportedBelief(ResponseStruct, frozen=True, kw_only=True):
    """A belief that an import wrote to. Redacting `provenance_versions` erases the file and the options."""

    name: str
    batch_count: int
    provenance_versions: list[int]


class ImportResponse(ImportSummary, frozen=True, kw_only=True):
    """One import, with a page of its beliefs."""

    beliefs: list[ImportedBelief]
    next: str | None


class UndoResponse(ResponseStruct, frozen=True, kw_only=True):
    """The numbers of batches that were `removed`, and of earlier batches that were `restored`."""

    id: str
    removed: int
    restored: int
    next: str | None
