"""The commands that correct a belief. Each appends an entry, and none rewrites an earlier one."""

from typing import ClassVar, Self

from msgspec import Struct
from msgspec.structs import replace

from beliefdb.chain.entry import BATCH_KINDS, Entry, EntryKind
from beliefdb.chain.head import Change, Head
from beliefdb.chain.payload import Texts, compute_payload_digest, create_payload, parse_texts
from beliefdb.errors import AlreadyRetracted, Invalid
from beliefdb.ledger.write.idempotency import WriteContext, WritePreconditions, replay_write
from beliefdb.ledger.write.unit_of_work import PendingChanges, WriteResult
from beliefdb.schemas.field_types import PriorInput
from beliefdb.schemas.query_parameters import Version
from beliefdb.stats.numerics.exact_sums import decode_statistics
from beliefdb.store.rows import Record
from beliefdb.validation.strings import validate_free_text


class CorrectionRequest(WritePreconditions, frozen=True, kw_only=True):
    """The base class of corrections. A subclass adds its fields and the change that they make."""

    kind: ClassVar[EntryKind]
    reason: str | None = None

    def build_change(self, changes: PendingChanges, head: Head) -> tuple[Change, Record | None]:
        """Return the change to append, and the record that it corrects, if any."""
        return Change(self.kind), None

    def find_differing_field(self, entry: Entry, head: Head) -> str | None:
        """Return the subclass's field in which `entry`, an earlier correction of this kind, differs."""
        return None


class ArchiveRequest(CorrectionRequest, frozen=True):
    kind = "archive"


class UnarchiveRequest(CorrectionRequest, frozen=True):
    kind = "unarchive"


class RetractionRequest(CorrectionRequest, frozen=True, kw_only=True):
    """Subtracts the batch at `version` from the totals."""

    kind = "retract"
    version: Version

    def build_change(self, changes: PendingChanges, head: Head) -> tuple[Change, Record]:
        target = changes.get_record(head, self.version)
        if target.row.kind not in BATCH_KINDS:
            raise Invalid(f"version {self.version} has kind {target.row.kind}; only a batch can be retracted")
        if target.retracted_by is not None:
            raise AlreadyRetracted(
                f"version {self.version} was already retracted or replaced at version {target.retracted_by}"
            )
        withdrawn = decode_statistics(target.parse_entry().entry.statistics or {})
        return Change(self.kind, retracts=self.version, withdrawn=withdrawn), target

    def find_differing_field(self, entry: Entry, head: Head) -> str | None:
        return None if entry.retracts == self.version else "version"


class RedactionRequest(CorrectionRequest, frozen=True, kw_only=True):
    """Erases the raw values and free text of the entry at `version`."""

    kind = "redact"
    version: Version

    def build_change(self, changes: PendingChanges, head: Head) -> tuple[Change, Record]:
        return Change(self.kind, redacts=self.version), changes.get_record(head, self.version)

    def find_differing_field(self, entry: Entry, head: Head) -> str | None:
        return None if entry.redacts == self.version else "version"


class PriorRevisionRequest(CorrectionRequest, frozen=True, kw_only=True):
    """Replaces the prior. `reason` is required, and becomes the rationale."""

    kind = "revise_prior"
    prior: PriorInput

    def build_change(self, changes: PendingChanges, head: Head) -> tuple[Change, None]:
        if not (self.reason or "").strip():
            raise Invalid(
                "reason is missing or blank; "
                "a prior revision requires a reason, which is stored as the prior's rationale"
            )
        return Change(self.kind, model=head.model.with_prior(self.prior)), None

    def find_differing_field(self, entry: Entry, head: Head) -> str | None:
        is_same = head.model.with_prior(self.prior).prior == head.model.with_prior(entry.prior).prior
        return None if is_same else "prior"


class CorrectionCommand(Struct, frozen=True):
    """Applies one correction to a belief."""

    name: str
    request: CorrectionRequest
    key: str | None
    context: WriteContext

    @classmethod
    def from_request(cls, name: str, request: CorrectionRequest, context: WriteContext) -> Self:
        """Validate the reason and the key of `request`."""
        validate_free_text(request.reason, "reason")
        return cls(name, request, context.resolve_idempotency_key(request.key), context)

    def get_belief_names(self) -> list[str]:
        return [self.name]

    def get_idempotency_keys(self) -> list[tuple[str, str]]:
        return self.context.list_lookup_keys(self.name, self.key)

    def apply_to(self, changes: PendingChanges) -> tuple[WriteResult, Head]:
        """Append or replay the correction. Return the result and the belief's state."""
        head = changes.get_head(self.name)
        if previous_record := self.context.find_previous_record(changes, self.name, self.key):
            return replay_write(previous_record, self._find_differing_field(previous_record, head)), head
        self.request.check_version(head)
        head.check_accepts_write(self.request.kind)
        change, target = self.request.build_change(changes, head)
        payload = create_payload(Texts(reason=self.request.reason))
        change = replace(
            change, payload=compute_payload_digest(payload), key=self.key, actor=self.context.principal.actor
        )
        return changes.append_change(head, change, payload, target), head

    def _find_differing_field(self, previous_record: Record, head: Head) -> str | None:
        """Return the first field in which `previous_record` differs from this correction, or None."""
        if previous_record.row.kind != self.request.kind:
            return "kind of write"
        if field := self.request.find_differing_field(previous_record.parse_entry().entry, head):
            return field
        if previous_record.redacted_by or parse_texts(previous_record.texts).reason == self.request.reason:
            return None
        return "reason"
