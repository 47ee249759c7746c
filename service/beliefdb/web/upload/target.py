"""The step that says what a file measures: an existing belief or group, or a new one."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from beliefdb.client import Belief, Client
from beliefdb.errors import Exists, Forbidden, NotFound, format_value
from beliefdb.validation.strings import validate_name
from beliefdb.web.definition_form import DefinitionForm
from beliefdb.web.form_parser import Form, get_required_field
from beliefdb.web.wording import Wording

# The mapping of a count to a column whose name reads as words, unlike "n" or "Q3 (%)".
_NAMED_COUNT_PATTERN = re.compile(r"(successes|trials|failures|events|exposure)=((?:[^\W\d]|[ -]){3,40})")


class Target(Struct, frozen=True):
    """The belief `name` or the group `name:`, and the definition of the beliefs that an import creates.

    `prior` is None if no belief can be created. `is_group` is None for a new name that can be either.
    """

    name: str
    is_group: bool | None
    family: str
    known: dict[str, Any]
    display: dict[str, str]
    prior: Any

    @property
    def wording(self) -> Wording:
        """The words for the target's parameters and data."""
        return Wording(self.family, self.known, self.display)

    def with_column_names(self, assignments: Iterable[str]) -> Target:
        """Return a copy whose missing display names are the columns in `assignments`, each FIELD=COLUMN."""
        matches = filter(None, map(_NAMED_COUNT_PATTERN.fullmatch, assignments))
        nouns = {match[1]: match[2].replace("_", " ").strip() for match in matches}
        display = {field: noun for field, noun in nouns.items() if noun and noun.lower() != field}
        return replace(self, display=display | self.display)

    def to_import_options(self) -> dict[str, Any]:
        """Return the `ImportOptions` that name the target, and define its missing beliefs."""
        if self.prior is None:
            return {"belief": self.name}
        definition = {"family": self.family, "prior": self.prior, "known": self.known or None}
        return {"belief": self.name, "display": self.display or None, **definition}


def parse_target(client: Client, form: Form) -> Target:
    """Return the target that `form` describes. A name that ends in a colon is a group's."""
    field = "name" if form.get("into") == "new" else "existing"
    text = get_required_field(form, field, "the name")
    name = validate_name(text.removesuffix(":"), field)
    belief = _find_belief(client, name, text.endswith(":"))
    if field == "existing":
        if belief is None:
            message = f"no belief or group is named {format_value(text)}; pick one, or describe a new one"
            raise NotFound(message, field=field)
        # A response omits the rare categories of a large prior.
        prior = None if belief.categories_omitted else belief.prior
        return Target(name, belief.name != name, belief.family, belief.known, belief.display, prior)
    if belief is not None:
        message = f"{format_value(text)} exists already; choose another name, or add the file to it"
        raise Exists(message, field=field)
    wording, prior = DefinitionForm(client, form).parse_definition()
    known = {key: value for key, value in wording.known.items() if value is not None}
    client.preview(wording.family, prior, known=known)  # validates the definition
    return Target(name, text.endswith(":") or None, wording.family, known, dict(wording.display), prior)


def _find_belief(client: Client, name: str, is_group: bool) -> Belief | None:
    """Return the belief `name` unless `is_group`, or else the first member of the group, or else None."""
    if not is_group:
        # A token that is restricted to `name:` cannot read `name`.
        with suppress(NotFound, Forbidden):
            return client.get(name)
    return next(client.beliefs(f"{name}:", page_size=1), None)
