"""The command that observes many batches, of any beliefs, atomically."""

from collections import Counter
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, Self

from msgspec import Struct

from beliefdb.errors import Invalid, Refusal, format_value
from beliefdb.ledger.imports.recording import ImportRecorder, check_runs_complete
from beliefdb.ledger.state_loader import create_belief_not_found_error
from beliefdb.ledger.write.create import BeliefDefinition, BeliefTemplate
from beliefdb.ledger.write.idempotency import WriteContext
from beliefdb.ledger.write.observe import Observation, ObserveCommand
from beliefdb.ledger.write.unit_of_work import PendingChanges, WriteResult
from beliefdb.schemas.imports import Provenance
from beliefdb.stats.families.model import Model
from beliefdb.validation.json_decoder import StrictStruct, convert_value
from beliefdb.validation.labels import validate_labels
from beliefdb.validation.strings import validate_name


class BulkObservationRequest(StrictStruct, frozen=True):
    """Observations that each name their `belief`. `create` defines the beliefs that do not exist.

    A batch's `labels` are added to its belief if the request creates it. With `provenance`, the request is
    part of an import, and each batch has a `key` and can have `lines`.
    """

    batches: list[dict[str, Any]]
    create: BeliefTemplate | None = None
    provenance: Provenance | None = None


class BulkObserveCommand(Struct, frozen=True):
    """Applies `commands` in order, and creates missing beliefs from `definition` and `labels_by_name`."""

    commands: list[ObserveCommand]
    definition: BeliefDefinition | None
    labels_by_name: dict[str, dict[str, str]] = {}

    @classmethod
    def from_request(
        cls,
        request: BulkObservationRequest,
        context: WriteContext,
        load_models: Callable[[set[str]], dict[str, Model]],
    ) -> Self:
        """Validate and summarize the batches of `request`, removing `belief` and `labels` from each.

        If `context` has the default key KEY, the Nth keyless batch of each belief gets the key KEY#N.
        """
        principal = context.principal
        definition = BeliefDefinition.from_template(request.create) if request.create else None
        check_name = cache(lambda name: principal.check_name_in_scope(validate_name(name, "belief")))
        names = _map_batches(lambda batch: check_name(_pop_name(batch)), request.batches)
        models = load_models(set(names))
        recorder = ImportRecorder(request.provenance, principal, names) if request.provenance else None
        plain_context = WriteContext(principal)
        keyless_counts: Counter[str] = Counter()
        labels_by_name: dict[str, dict[str, str]] = {}

        def create_command(named_batch: tuple[str, dict[str, Any]]) -> ObserveCommand:
            name, batch = named_batch
            model = models.get(name, definition.model if definition else None)
            if model is None:
                raise create_belief_not_found_error(name)
            if (labels := batch.pop("labels", None)) is not None:
                _merge_labels(labels_by_name.setdefault(name, {}), labels, definition)
            batch_context = recorder.create_context(name, batch) if recorder else plain_context
            if context.default_key and batch.get("key") is None:
                batch_context = context.with_key_suffix(f"#{keyless_counts[name]}")
                keyless_counts[name] += 1
            return ObserveCommand.from_observation(name, model, Observation(batch), batch_context)

        commands = _map_batches(create_command, zip(names, request.batches, strict=True))
        return cls(commands, definition, labels_by_name)

    def get_belief_names(self) -> set[str]:
        return {command.name for command in self.commands}

    def get_idempotency_keys(self) -> list[tuple[str, str]]:
        return [key for command in self.commands for key in command.get_idempotency_keys()]

    def apply_to(self, changes: PendingChanges) -> list[WriteResult]:
        """Apply every batch, and return the result of each."""

        def apply_command(command: ObserveCommand) -> WriteResult:
            if self.definition and not changes.find_head(command.name):
                definition = self.definition.with_labels(self.labels_by_name.get(command.name, {}))
                definition.create_belief(changes, command.name, command.change.actor)
            result, _ = command.apply_to(changes)
            return result

        results = _map_batches(apply_command, self.commands)
        if self.commands and self.commands[0].context.origin:
            check_runs_complete(results)
        return results


def _map_batches[Item, Result](function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Apply `function` to each of `items`. An error is raised again with the index of its item."""
    results: list[Result] = []
    try:
        for item in items:
            results.append(function(item))
    except Refusal as error:
        raise error.with_batch_index(len(results)) from None
    return results


def _merge_labels(belief_labels: dict[str, str], labels: object, definition: BeliefDefinition | None) -> None:
    """Validate the `labels` of a batch, and add them to `belief_labels`, those of its belief's others."""
    if definition is None:
        raise Invalid(
            "labels is set without create; expected create too, or PATCH to label an existing belief",
            field="labels",
        )
    for key, value in validate_labels(convert_value(labels, dict[str, str], "labels")).items():
        if belief_labels.setdefault(key, value) != value:
            raise Invalid(
                f"labels[{format_value(key)}] is {format_value(value)}; "
                f"expected {format_value(belief_labels[key])}, as in an earlier batch of this belief",
                field="labels",
            )


def _pop_name(batch: dict[str, Any]) -> str:
    """Remove the `belief` field from `batch`, and return it."""
    name = batch.pop("belief", None)
    if not isinstance(name, str):
        description = "missing" if name is None else format_value(name)
        raise Invalid(f"belief is {description}; expected a name", field="belief")
    return name
