"""The command that undoes the batches of an import, by appending retractions and replacements."""

from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from beliefdb.chain.entry import Origin
from beliefdb.chain.head import Change, Head
from beliefdb.chain.payload import Texts, compute_payload_digest, create_payload, parse_texts
from beliefdb.errors import VersionConflict, format_value
from beliefdb.ledger.write.unit_of_work import PendingChanges
from beliefdb.stats.numerics.exact_sums import decode_statistics
from beliefdb.store.rows import BeliefRow, Record


class UndoStep(NamedTuple):
    """Remove `latest`, the last batch of a key, unless it is retracted, and count `restored` in its place."""

    latest: Record
    restored: Record | None


class BeliefUndo(NamedTuple):
    """Hold the steps for one belief, and its row from before they were planned."""

    row: BeliefRow
    steps: list[UndoStep]


class UndoCommand(Struct, frozen=True):
    """Applies `plans`, which all have steps, if no other write has changed their batches since."""

    import_id: str
    plans: list[BeliefUndo]
    reason: str | None
    actor: str | None

    def get_belief_names(self) -> list[str]:
        return [plan.row.name for plan in self.plans]

    def get_idempotency_keys(self) -> list[tuple[str, str]]:
        return [(plan.row.name, step.latest.row.key or "") for plan in self.plans for step in plan.steps]

    def apply_to(self, changes: PendingChanges) -> None:
        """Append an entry for each step. The first in each belief starts a run, and has the reason."""
        for plan in self.plans:
            head = changes.get_head(plan.row.name)
            _check_unchanged(changes, head, plan)
            run_length, reason = len(plan.steps), self.reason
            for step in plan.steps:
                self._apply_step(
                    changes, head, step, Origin(undoes=self.import_id, run_length=run_length), reason
                )
                run_length, reason = 0, None

    def _apply_step(
        self, changes: PendingChanges, head: Head, step: UndoStep, origin: Origin, reason: str | None
    ) -> None:
        """Append the entry that retracts `step.latest`, or replaces it with a copy of `step.restored`."""
        latest, restored = step
        change = Change("retract", actor=self.actor, origin=origin)
        target = latest if latest.retracted_by is None else None
        if target is not None:
            withdrawn = decode_statistics(target.parse_entry().entry.statistics or {})
            change = replace(change, retracts=target.row.version, withdrawn=withdrawn)
        if restored is None:
            payload = create_payload(Texts(reason=reason))
            changes.append_change(
                head, replace(change, payload=compute_payload_digest(payload)), payload, target
            )
            return

        entry = restored.parse_entry().entry
        latest_revision = latest.parse_entry().entry.revision
        restored_origin = entry.origin or Origin()
        # Redacted raw values cannot be copied. Their statistics are, in an entry that is redacted at once.
        is_redacted = entry.batch is None and restored.redacted_by is not None
        texts = Texts(note=parse_texts(restored.texts).note, reason=reason)
        stored_payload = restored.get_payload()
        payload = (
            None if is_redacted else create_payload(texts, stored_payload.batch if stored_payload else b"")
        )
        change = replace(
            change,
            kind="observe" if target is None else "replace",
            statistics=decode_statistics(entry.statistics or {}),
            batch=entry.batch,
            payload=entry.payload if is_redacted else compute_payload_digest(payload),
            key=entry.key,
            key_turn=latest.row.key_turn + 1,
            # Once a key has a revision, each of its later batches needs a higher one.
            revision=entry.revision if latest_revision is None else latest_revision + 1,
            observed_at=entry.get_observation_time(),
            origin=replace(origin, import_id=restored_origin.import_id, lines=restored_origin.lines),
        )
        changes.append_change(head, change, payload, target)
        if is_redacted:
            payload = create_payload(Texts(reason=reason))
            redaction = Change(
                "redact", payload=compute_payload_digest(payload), actor=self.actor, redacts=head.version
            )
            changes.append_change(head, redaction, payload, changes.get_record(head, head.version))


def _check_unchanged(changes: PendingChanges, head: Head, plan: BeliefUndo) -> None:
    """Raise VersionConflict if a batch of `plan` was corrected, or any was erased, after the planning."""
    for planned, _ in plan.steps:
        current = changes.find_latest_record_by_key(head.name, planned.row.key)
        is_same = current and (current.row, current.retracted_by) == (planned.row, planned.retracted_by)
        if not is_same or head.texts_hash != plan.row.texts_hash:
            raise VersionConflict(f"{format_value(head.name)} changed during the undo; run it again")
