"""The command that creates a belief."""

from typing import Self

from msgspec import UNSET, Struct
from msgspec.structs import replace

from beliefdb.chain.head import Change, Head, create_initial_head
from beliefdb.chain.metadata import EMPTY_OUTLINE, NO_METADATA
from beliefdb.chain.payload import compute_payload_digest, create_payload, parse_texts
from beliefdb.errors import Exists, format_value
from beliefdb.ledger.metadata_loader import resolve_metadata
from beliefdb.ledger.metadata_validation import validate_alert_rule, validate_display_names
from beliefdb.ledger.write.idempotency import WriteContext, replay_write
from beliefdb.ledger.write.metadata_patch import MetadataPatch, check_metadata_size, parse_alert_fields
from beliefdb.ledger.write.unit_of_work import PendingChanges, WriteResult
from beliefdb.ledger.write.update_metadata import apply_patch
from beliefdb.schemas.field_types import AlertFields, KnownInput, PriorInput
from beliefdb.stats.families.model import Model, define_model
from beliefdb.validation.json_decoder import StrictStruct
from beliefdb.validation.labels import validate_labels
from beliefdb.validation.strings import validate_free_text, validate_name


class BeliefTemplate(StrictStruct, frozen=True, kw_only=True):
    """The definition of a belief, without a name."""

    family: str
    prior: PriorInput
    known: KnownInput = None
    description: str | None = None
    rationale: str | None = None
    labels: dict[str, str] | None = None
    display: dict[str, str] | None = None
    alert: AlertFields | None = None


class CreateBeliefRequest(BeliefTemplate, frozen=True, kw_only=True):
    name: str
    key: str | None = None


class BeliefDefinition(Struct, frozen=True):
    """A validated template."""

    model: Model
    rationale: str | None
    patch: MetadataPatch

    @classmethod
    def from_template(cls, template: BeliefTemplate) -> Self:
        """Validate `template`."""
        description = validate_free_text(template.description, "description")
        rationale = validate_free_text(template.rationale, "rationale")
        model = define_model(template.family, template.known, template.prior)
        validate_display_names(template.display or {}, model)
        if template.alert:
            rule = parse_alert_fields(template.alert)
            validate_alert_rule(rule, model, model.family.create_empty_statistics())
        patch = MetadataPatch(
            UNSET if description is None else description,
            validate_labels(template.labels or {}),
            template.display or {},
            template.alert or {},
        )
        return cls(model, rationale, patch)

    def with_labels(self, labels: dict[str, str]) -> BeliefDefinition:
        """Return a copy with the validated `labels` too, which override those with the same keys."""
        return replace(self, patch=replace(self.patch, labels={**(self.patch.labels or {}), **labels}))

    def create_belief(
        self, changes: PendingChanges, name: str, actor: str | None, key: str | None = None
    ) -> WriteResult:
        """Append version 0 of the new belief `name` to `changes`."""
        outline, texts, _ = self.patch.apply_to(NO_METADATA, None, version=0)
        payload = create_payload(replace(texts, rationale=self.rationale))
        change = Change(
            "create",
            payload=compute_payload_digest(payload),
            key=key,
            actor=actor,
            metadata=None if outline == EMPTY_OUTLINE else outline,
        )
        head = create_initial_head(name, self.model, changes.now)
        result = changes.append_change(head, change, payload)
        check_metadata_size(head.metadata)
        return result

    def find_differing_field(self, changes: PendingChanges, head: Head) -> str | None:
        """Return the first field in which the existing belief differs from this definition, or None.

        Omitted metadata matches any stored value. The original prior and metadata match too, so that a
        program that creates its beliefs at each start still works after they have been revised.
        """
        first_record = changes.get_record(head, 0)
        if self.model.family.name != head.model.family.name:
            return "family"
        if self.model.family.known != head.model.family.known:
            return "known"
        is_revised = head.prior_version > 0
        matching_priors = [head.model.prior]
        if is_revised:
            matching_priors.append(head.model.with_prior(first_record.parse_entry().entry.prior).prior)
        if self.model.prior not in matching_priors:
            return "prior"
        if first_record.redacted_by:
            return None
        if not is_revised and self.rationale not in (None, parse_texts(first_record.texts).rationale):
            return "rationale"
        original_metadata = resolve_metadata(first_record, lambda _versions: {})
        if apply_patch(self.patch, original_metadata, changes, head).changed_field is None:
            return None
        return apply_patch(self.patch, head.metadata, changes, head).changed_field


class CreateCommand(Struct, frozen=True):
    """Creates a belief, or does nothing if it exists with the same definition."""

    name: str
    definition: BeliefDefinition
    key: str | None
    context: WriteContext

    @classmethod
    def from_request(cls, request: CreateBeliefRequest, context: WriteContext) -> Self:
        """Validate `request`, and check that the principal may write to its name."""
        name = context.principal.check_name_in_scope(validate_name(request.name))
        definition = BeliefDefinition.from_template(request)
        return cls(name, definition, context.resolve_idempotency_key(request.key), context)

    def get_belief_names(self) -> list[str]:
        return [self.name]

    def get_idempotency_keys(self) -> list[tuple[str, str]]:
        return self.context.list_lookup_keys(self.name, self.key)

    def apply_to(self, changes: PendingChanges) -> tuple[WriteResult | None, Head]:
        """Return the result and the belief's state. The result is None if the belief already exists."""
        head = changes.find_head(self.name)
        if head is None:
            result = self.definition.create_belief(changes, self.name, self.context.principal.actor, self.key)
            return result, changes.get_head(self.name)
        differing_field = self.definition.find_differing_field(changes, head)
        if previous_record := self.context.find_previous_record(changes, self.name, self.key):
            if previous_record.row.version != 0:
                differing_field = "kind of write"
            return replay_write(previous_record, differing_field), head
        head.check_accepts_write("create")
        if differing_field:
            raise Exists(f"{format_value(self.name)} already exists with a different {differing_field}")
        return None, head
