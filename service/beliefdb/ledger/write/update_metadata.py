"""The commands that update the metadata of one belief, and of several atomically."""

from collections.abc import Collection
from typing import Self

from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import replace

from beliefdb.chain.entry import Receipt
from beliefdb.chain.head import Change, Head
from beliefdb.chain.metadata import Metadata
from beliefdb.chain.payload import compute_payload_digest, create_payload, parse_texts
from beliefdb.errors import Refusal, format_value
from beliefdb.ledger.metadata_loader import resolve_metadata
from beliefdb.ledger.metadata_validation import validate_alert_rule, validate_display_names
from beliefdb.ledger.write.idempotency import WriteContext, WritePreconditions, replay_write
from beliefdb.ledger.write.metadata_patch import (
    MetadataChange,
    MetadataPatch,
    check_metadata_size,
    parse_alert_fields,
)
from beliefdb.ledger.write.unit_of_work import PendingChanges, WriteResult
from beliefdb.schemas.field_types import JsonObject
from beliefdb.store.rows import Record
from beliefdb.validation.labels import validate_labels
from beliefdb.validation.strings import validate_free_text


class MetadataUpdateRequest(WritePreconditions, frozen=True, kw_only=True):
    """A JSON merge patch: an omitted field or key is kept, and null removes it."""

    description: str | UnsetType | None = UNSET
    labels: dict[str, str | None] | UnsetType | None = UNSET
    display: dict[str, str | None] | UnsetType | None = UNSET
    alert: JsonObject | UnsetType | None = UNSET
    reason: str | None = None


class UpdateMetadataCommand(Struct, frozen=True):
    """Appends an "update_metadata" entry, unless the patch changes nothing."""

    name: str
    request: MetadataUpdateRequest
    patch: MetadataPatch
    key: str | None
    context: WriteContext

    @classmethod
    def from_request(cls, name: str, request: MetadataUpdateRequest, context: WriteContext) -> Self:
        """Validate the parts of `request` that do not depend on the belief."""
        validate_free_text(request.description or None, "description")
        validate_free_text(request.reason, "reason")
        parse_alert_fields(request.alert or {})
        labels = validate_labels(request.labels) if request.labels else request.labels
        patch = MetadataPatch(request.description, labels, request.display, request.alert)
        return cls(name, request, patch, context.resolve_idempotency_key(request.key), context)

    def get_belief_names(self) -> list[str]:
        return [self.name]

    def get_idempotency_keys(self) -> list[tuple[str, str]]:
        return self.context.list_lookup_keys(self.name, self.key)

    def apply_to(self, changes: PendingChanges) -> tuple[WriteResult | None, Head]:
        """Append or replay the update. Return the result, which is None without either, and the state."""
        head = changes.get_head(self.name)
        if previous_record := self.context.find_previous_record(changes, self.name, self.key):
            differing_field = self._find_differing_field(changes, head, previous_record)
            return replay_write(previous_record, differing_field), head
        self.request.check_version(head)
        head.check_accepts_write("update_metadata")
        validate_display_names(self.request.display or {}, head.model)
        outline, texts, changed_field = apply_patch(self.patch, head.metadata, changes, head)
        if changed_field is None:
            return None, head
        payload = create_payload(replace(texts, reason=self.request.reason))
        change = Change(
            "update_metadata",
            payload=compute_payload_digest(payload),
            key=self.key,
            actor=self.context.principal.actor,
            metadata=outline,
        )
        result = changes.append_change(head, change, payload)
        check_metadata_size(head.metadata)
        if self.request.alert and (rule := head.metadata.get_alert_rule()):
            validate_alert_rule(rule, head.model, head.totals)
        return result, head

    def _find_differing_field(self, changes: PendingChanges, head: Head, record: Record) -> str | None:
        """Return a field that this patch would change after `record`, the earlier write with its key."""

        def get_records(versions: Collection[int]) -> dict[int, Record]:
            return {version: changes.get_record(head, version) for version in versions}

        if record.row.kind != "update_metadata":
            return "kind of write"
        if record.redacted_by:
            return None
        if parse_texts(record.texts).reason != self.request.reason:
            return "reason"
        return apply_patch(self.patch, resolve_metadata(record, get_records), changes, head).changed_field


class BulkUpdateMetadataCommand(Struct, frozen=True):
    """Applies the patch of `template` to all of the beliefs `names`, or to none."""

    names: list[str]
    template: UpdateMetadataCommand

    def get_belief_names(self) -> list[str]:
        return self.names

    def get_idempotency_keys(self) -> list[tuple[str, str]]:
        context, key = self.template.context, self.template.key
        return [pair for name in self.names for pair in context.list_lookup_keys(name, key)]

    def apply_to(self, changes: PendingChanges) -> list[Receipt]:
        """Update every belief, and return the receipt of a version of each that has the metadata."""
        receipts = []
        for name in self.names:
            try:
                result, head = replace(self.template, name=name).apply_to(changes)
            except Refusal as error:
                raise error.with_context(format_value(name)) from None
            receipt = Receipt(name, head.version, head.hash, head.recorded_at)
            receipts.append(result.receipt if result else receipt)
        return receipts


def apply_patch(
    patch: MetadataPatch, metadata: Metadata, changes: PendingChanges, head: Head
) -> MetadataChange:
    """Apply `patch` to `metadata`, of the belief of `head`. Its description is loaded only if needed."""
    description = None
    if patch.description is not UNSET:
        description = parse_texts(changes.get_record(head, metadata.outline.description).texts).description
    return patch.apply_to(metadata, description, head.version + 1)
