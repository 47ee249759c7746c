"""The query parameters of the routes that read and write beliefs."""

from typing import Annotated, Literal

from msgspec import Meta

from beliefdb import limits
from beliefdb.errors import Invalid
from beliefdb.schemas.selection import Selection
from beliefdb.validation.json_decoder import StrictStruct

Version = Annotated[int, Meta(ge=0, le=limits.MAX_VERSION, description="a whole number of at least 0")]
PageSize = Annotated[int, Meta(ge=1, le=limits.MAX_PAGE_SIZE, description="a whole number from 1 to 1,000")]
EntryCount = Annotated[int, Meta(ge=1, le=limits.MAX_VERSION, description="a whole number of at least 1")]
Hash = Annotated[str, Meta(pattern="^[0-9a-fA-F]{64}$", max_length=64, description="64 hexadecimal digits")]
CredibleLevel = Annotated[float, Meta(gt=0, lt=1, description="a number between 0 and 1, such as 0.95")]
ModelChoice = Literal["auto", "constant", "dynamic"]
CalendarUnit = Literal["hour", "day", "week", "month", "year"]


class EmptyQuery(StrictStruct, frozen=True):
    """The query of a route that accepts no parameters."""


class LevelQuery(StrictStruct, frozen=True):
    level: CredibleLevel = 0.95


class WriteQuery(LevelQuery, frozen=True):
    include: str = ""


class ObservationQuery(WriteQuery, frozen=True):
    model: ModelChoice = "auto"


class SharedViewQuery(LevelQuery, frozen=True):
    """The view parameters that can apply to several beliefs at once."""

    as_of: str | None = None
    since: str | None = None
    until: str | None = None
    half_life: str | None = None
    last: str | None = None


class ViewQuery(SharedViewQuery, frozen=True):
    """The view parameters of one belief."""

    version: Version | None = None


class BeliefQuery(ViewQuery, frozen=True):
    include: str = ""
    parameter: str | None = None


class SelectionQuery(SharedViewQuery, frozen=True):
    """The view of the beliefs that have `prefix` and every `label`, which is KEY:VALUE."""

    prefix: str = ""
    label: tuple[str, ...] = ()

    def get_selection(self) -> Selection:
        """Return the validated selection."""
        return Selection.from_query(self.prefix, self.label)


class BeliefListQuery(SelectionQuery, frozen=True):
    include: str = ""
    after: str = ""
    limit: PageSize = limits.DEFAULT_PAGE_SIZE
    archived: bool = False
    search: str = ""


class DryRunQuery(StrictStruct, frozen=True):
    dry_run: bool = False


class BulkQuery(DryRunQuery, frozen=True):
    totals: str | None = None
    posteriors: bool = False


class EntryQuery(LevelQuery, frozen=True):
    include: str = ""
    parameter: str | None = None
    model: ModelChoice = "auto"


class HistoryQuery(EntryQuery, frozen=True):
    after: Version | None = None
    limit: PageSize = limits.DEFAULT_PAGE_SIZE
    order: Literal["asc", "desc"] = "asc"
    key: str | None = None
    since: str | None = None
    until: str | None = None


class BatchListQuery(StrictStruct, frozen=True):
    prefix: str = ""
    after: str = ""
    limit: PageSize = limits.DEFAULT_PAGE_SIZE


class ReceiptListQuery(StrictStruct, frozen=True):
    prefix: str = ""
    label: tuple[str, ...] = ()
    after: str = ""
    limit: PageSize = limits.DEFAULT_PAGE_SIZE
    as_of: str | None = None

    def get_selection(self) -> Selection:
        """Return the validated selection."""
        return Selection.from_query(self.prefix, self.label)


class SelectionUpdateQuery(StrictStruct, frozen=True):
    """Selects the beliefs to change. It needs a `prefix` or a `label`, so that no mistake selects all."""

    prefix: str = ""
    label: tuple[str, ...] = ()

    def get_selection(self) -> Selection:
        """Return the validated selection."""
        if not self.prefix and not self.label:
            raise Invalid("prefix and label are both missing or empty; expected one of them, or both")
        return Selection.from_query(self.prefix, self.label)


class ExportQuery(StrictStruct, frozen=True):
    format: Literal["jsonl", "csv"] = "jsonl"
    since: str | None = None
    until: str | None = None


class VerificationQuery(StrictStruct, frozen=True):
    """`version` and `hash` are a receipt to check, and `after` and `limit` select a range of entries.

    The state at `after` is trusted, because the request for the previous range verified it.
    """

    version: Version | None = None
    hash: Hash | None = None
    after: Version | None = None
    limit: EntryCount | None = None
