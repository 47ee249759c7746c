"""The command that observes one batch, deduplicates it by key, or replaces it."""

from typing import Any, Self
from unicodedata import normalize

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from beliefdb.chain.entry import BATCH_KINDS, Entry
from beliefdb.chain.head import Change, Head
from beliefdb.chain.payload import (
    Payload,
    Texts,
    compute_payload_digest,
    create_payload,
    get_posted_batch,
    parse_texts,
)
from beliefdb.errors import AlreadyRetracted, Invalid, format_value
from beliefdb.ledger.write.corrections import CorrectionCommand, RetractionRequest
from beliefdb.ledger.write.idempotency import WriteContext, WritePreconditions, replay_write
from beliefdb.ledger.write.unit_of_work import PendingChanges, WriteResult
from beliefdb.schemas.query_parameters import Version
from beliefdb.stats.families.model import Model
from beliefdb.stats.numerics.exact_sums import decode_statistics
from beliefdb.store.rows import Record
from beliefdb.validation.json_decoder import convert_value
from beliefdb.validation.keyed_fields import check_unkeyed_batch
from beliefdb.validation.strings import validate_free_text
from beliefdb.validation.timestamps import is_rounded_timestamp, parse_timestamp


class BatchEnvelope(WritePreconditions, frozen=True):
    """The fields of an observation that are not the family's data."""

    observed_at: str | None = None
    note: str | None = None
    replace: bool | None = None
    revision: Version | None = None
    retracts: Version | None = None


_ENVELOPE_FIELDS = frozenset(BatchEnvelope.__struct_fields__)


class Observation(Struct, frozen=True):
    """An envelope's and a batch's fields, unvalidated because the batch's type depends on the belief.

    `source_json` is the text from which `fields` was parsed, if available. Storing it as the payload avoids
    encoding the raw values again.
    """

    fields: dict[str, Any]
    source_json: bytes = b""


class ObserveCommand(Struct, frozen=True):
    """Appends one batch to a belief."""

    name: str
    model: Model
    context: WriteContext
    envelope: BatchEnvelope
    change: Change
    payload: Payload | None

    @classmethod
    def from_observation(
        cls, name: str, model: Model, observation: Observation, context: WriteContext
    ) -> Self:
        """Validate and summarize `observation`, so that no work that grows with it runs under a lock."""
        fields = observation.fields
        batch_fields = fields.copy()
        envelope_fields = {field: batch_fields.pop(field) for field in fields if field in _ENVELOPE_FIELDS}
        envelope = convert_value(envelope_fields, BatchEnvelope)
        key = context.resolve_idempotency_key(envelope.key)
        if key is None:
            check_unkeyed_batch(envelope_fields)
        if envelope.retracts is not None and (envelope.replace or context.origin):
            raise Invalid(
                f"retracts is {envelope.retracts}; expected none with replace or in an import",
                field="retracts",
            )
        observed_at = None
        if envelope.observed_at is not None:
            observed_at = parse_timestamp(envelope.observed_at, "observed_at")
        texts = Texts(note=validate_free_text(envelope.note, "note"), provenance=context.provenance)
        batch = convert_value(batch_fields, model.family.batch_type, sibling_fields=_ENVELOPE_FIELDS)
        statistics = model.family.summarize_batch(batch)
        # Raw values go in the payload, which can be redacted. A summary goes in the entry.
        if batch.is_raw():
            summary = None
            payload = create_payload(texts, observation.source_json or msgspec.json.encode(fields))
        else:
            summary = batch_fields
            payload = create_payload(texts)
        change = Change(
            "observe",
            statistics=statistics,
            batch=summary,
            payload=compute_payload_digest(payload),
            key=key,
            observed_at=observed_at,
            actor=context.principal.actor,
            revision=envelope.revision,
            origin=context.origin,
        )
        return cls(name, model, context, envelope, change, payload)

    def get_belief_names(self) -> list[str]:
        return [self.name]

    def get_idempotency_keys(self) -> list[tuple[str, str]]:
        return self.context.list_lookup_keys(self.name, self.change.key)

    def apply_to(self, changes: PendingChanges) -> tuple[WriteResult, Head]:
        """Append, replay or replace the batch. Return the result and the belief's state."""
        head = changes.get_head(self.name)
        if not self.model.shares_likelihood(head.model):
            # The belief was created with another family after this batch was validated.
            observation = Observation(self._get_batch_fields() | msgspec.to_builtins(self.envelope))
            return self.from_observation(self.name, head.model, observation, self.context).apply_to(changes)
        if previous_record := self.context.find_previous_record(changes, self.name, self.change.key):
            return self._apply_with_used_key(changes, head, previous_record), head
        return self._append_change(changes, head, self.change), head

    def _apply_with_used_key(
        self, changes: PendingChanges, head: Head, previous_record: Record
    ) -> WriteResult:
        """Replay or replace `previous_record`, the latest entry with this command's key."""
        previous_entry = previous_record.parse_entry().entry
        if previous_entry.kind not in BATCH_KINDS:
            return replay_write(previous_record, "kind of write")
        if self.envelope.replace and previous_entry.revision is not None:
            revision = self.envelope.revision
            if revision is not None and revision < previous_entry.revision:
                return replay_write(previous_record, None)
            # A batch without a revision could be a redelivery or a correction, so it is rejected.
            if revision in (None, previous_entry.revision):
                differing_field = self._find_differing_field(changes, previous_entry, previous_record)
                advice = f"a revised batch needs a revision above {previous_entry.revision}"
                return replay_write(previous_record, differing_field, advice)
        change = replace(self.change, key=previous_entry.key, key_turn=previous_entry.key_turn + 1)
        if previous_record.retracted_by is not None:
            if self.envelope.replace:
                return self._append_change(changes, head, change)
            raise AlreadyRetracted(
                f"the batch with key {format_value(previous_entry.key)} was retracted "
                f'at version {previous_record.retracted_by}; to observe it again, add "replace": true'
            )
        differing_field = self._find_differing_field(changes, previous_entry, previous_record)
        if differing_field is None or not self.envelope.replace:
            advice = 'use a new key for a new batch, or "replace": true for a revised batch'
            return replay_write(previous_record, differing_field, advice)
        withdrawn = decode_statistics(previous_entry.statistics or {})
        change = replace(change, kind="replace", retracts=previous_entry.version, withdrawn=withdrawn)
        return self._append_change(changes, head, change, previous_record)

    def _append_change(
        self, changes: PendingChanges, head: Head, change: Change, replaced_record: Record | None = None
    ) -> WriteResult:
        """Check the expected version, and append `change` after the retraction that it asks for, if any."""
        self.envelope.check_version(head)
        if self.envelope.retracts is not None:
            request = RetractionRequest(
                version=self.envelope.retracts, reason=f"corrected by version {head.version + 2}"
            )
            CorrectionCommand(self.name, request, None, WriteContext(self.context.principal)).apply_to(
                changes
            )
        return changes.append_change(head, change, self.payload, replaced_record)

    def _find_differing_field(self, changes: PendingChanges, entry: Entry, record: Record) -> str | None:
        """Return the first field in which the stored batch differs from this one, or None.

        It compares the stored content itself, because a stored fingerprint would outlive a redaction.
        """
        if entry.revision != self.change.revision:
            return "revision"
        if self.envelope.retracts is not None:
            target = changes.get_record(changes.get_head(self.name), self.envelope.retracts)
            if target.retracted_by != entry.version - 1:
                return "retracts"
        if entry.observed_at != self.change.observed_at and not is_rounded_timestamp(
            entry.observed_at, self.envelope.observed_at
        ):
            return "observed_at"
        if record.redacted_by is not None:
            stored_statistics = decode_statistics(entry.statistics or {})
            is_same = self.model.family.are_statistics_close(stored_statistics, self.change.statistics or {})
            return None if is_same else "batch"
        if parse_texts(record.texts).note != self.envelope.note:
            return "note"
        payload = changes.record_source.load_full_record(record).get_payload()
        return None if self._has_same_data(entry.batch, payload) else "batch"

    def _has_same_data(self, summary: dict[str, Any] | None, payload: Payload | None) -> bool:
        """Return whether the stored `summary` or `payload` decodes to this command's batch."""
        if summary == self.change.batch and _get_raw_json(payload) == _get_raw_json(self.payload):
            return True
        family = self.model.family
        stored_batch = convert_value(get_posted_batch(family, summary, payload), family.batch_type)
        new_batch = convert_value(self._get_batch_fields(), family.batch_type)
        return bool(
            stored_batch == new_batch or _normalize_batch(stored_batch) == _normalize_batch(new_batch)
        )

    def _get_batch_fields(self) -> dict[str, Any]:
        """Return this command's batch as posted."""
        return get_posted_batch(self.model.family, self.change.batch, self.payload)


def _get_raw_json(payload: Payload | None) -> bytes | None:
    """Return the observation stored in `payload`, or None if there is no payload."""
    return None if payload is None else payload.batch


def _normalize_batch(batch: object) -> object:
    """Return `batch` as builtin values, with its strings in Unicode NFC."""
    return msgspec.json.decode(normalize("NFC", msgspec.json.encode(batch).decode()))
