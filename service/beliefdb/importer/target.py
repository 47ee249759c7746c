"""Resolve the `--belief` and `--family` options to a family and the existing beliefs."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from beliefdb.client import Belief, Client
from beliefdb.client.batch_schema import BatchSchema
from beliefdb.errors import Invalid, NotFound, format_value
from beliefdb.importer.options import ImportOptions
from beliefdb.validation import strings
from beliefdb.validation.json_decoder import format_suggestion

CREATE_BELIEF_HINT = "give --family and --prior to make it"


class ImportTarget(NamedTuple):
    """Describe the beliefs that an import can write to."""

    schema: BatchSchema  # The batch schema of the file's family.
    component_names: list[str]  # The family's features, dimensions, categories or hypotheses.
    families_by_belief: dict[str, str]  # The family of each existing belief, archived or not.
    archived_beliefs: set[str]
    labels_by_belief: dict[str, dict[str, str]]  # The stored labels of each existing belief.


def load_target(client: Client, options: ImportOptions) -> ImportTarget:
    """Fetch the existing beliefs, and take the family from `options` or else from the first of them."""
    if (options.family is None) != (options.prior is None) or (options.known and not options.family):
        raise Invalid("--family and --prior make the beliefs that are missing; give both, or neither")
    name = strings.validate_name(options.belief, "--belief")
    is_prefix = bool(options.by) or options.wide

    families_by_belief: dict[str, str] = {}
    labels_by_belief: dict[str, dict[str, str]] = {}
    archived_beliefs: set[str] = set()
    first_belief = None
    with suppress(NotFound):
        for belief in _iter_existing_beliefs(client, name, is_prefix):
            families_by_belief[belief.name] = belief.family
            labels_by_belief[belief.name] = belief.labels
            if belief.archived:
                archived_beliefs.add(belief.name)
            if first_belief is None:
                first_belief = belief

    if options.family:
        family, known, prior = options.family, options.known, options.prior
    elif first_belief is not None:
        family, known, prior = first_belief.family, first_belief.known, first_belief.prior
    else:
        pattern = f"{name}:..." if is_prefix else name
        raise NotFound(f"no belief is named {format_value(pattern)}; {CREATE_BELIEF_HINT}")

    families = client.families()
    if family not in families:
        raise Invalid(f"--family is {format_value(family)}; {format_suggestion(family, families)}")
    component_names = _find_component_names(known, list) or _find_component_names(prior, dict)
    schema = BatchSchema(families[family])
    return ImportTarget(schema, component_names, families_by_belief, archived_beliefs, labels_by_belief)


def _iter_existing_beliefs(client: Client, name: str, is_prefix: bool) -> Iterator[Belief]:
    """Yield the belief `name` or, if `is_prefix`, every belief named `name:...`, archived ones last."""
    if is_prefix:
        yield from client.beliefs(f"{name}:", archived=False)
        yield from client.beliefs(f"{name}:", archived=True)
    else:
        yield client.get(name)


def _find_component_names(parameters: Any, container_type: type[list[str] | dict[str, Any]]) -> list[str]:
    """Return the items or keys of the first value in `parameters` that is a `container_type`."""
    if isinstance(parameters, dict):
        for value in parameters.values():
            if isinstance(value, container_type):
                return list(map(str, value))
    return []
