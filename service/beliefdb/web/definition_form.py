"""The part of a form that defines a new belief: its family, known constants, display names and prior."""

from typing import Any

from beliefdb.client import Client
from beliefdb.errors import Invalid, format_value
from beliefdb.validation.json_decoder import format_suggestion
from beliefdb.web.form_parser import Form
from beliefdb.web.metadata_form import list_display_fields, parse_display_names
from beliefdb.web.prior_form import STATEMENT_FIELDS, PriorForm
from beliefdb.web.prior_preview import PriorPreview, preview_new_belief, try_preview
from beliefdb.web.schema_inputs import list_inputs, parse_inputs
from beliefdb.web.wording import Wording


class DefinitionForm:
    """The inputs of the family that `form` selects, and their values."""

    def __init__(self, client: Client, form: Form) -> None:
        self._client = client
        self._form = form
        self.families = client.families()
        name = form.get("family", "beta_binomial")
        if name not in self.families:
            raise Invalid(f"family is {format_value(name)}; {format_suggestion(name, self.families)}")
        self.family = self.families[name]
        self.known_inputs = list_inputs(self.family, "known")
        self.display_fields = list_display_fields(self.family)
        self.prior_form = PriorForm(self.family)

    def parse_definition(self) -> tuple[Wording, Any]:
        """Return the family with its known constants and display names, and the prior."""
        known = parse_inputs(self._form, self.known_inputs)
        wording = Wording(self.family["name"], known, parse_display_names(self._form, self.display_fields))
        return wording, self.prior_form.parse_prior(self._client, self._form, known)

    def preview_prior(self) -> PriorPreview | None:
        """Return what the prior implies, or None if the form has none yet."""

        def build_preview() -> PriorPreview:
            level = self.prior_form.get_level(self._form)
            return preview_new_belief(self._client, *self.parse_definition(), level)

        return try_preview(build_preview) if "prior" in self._form else None

    def get_hidden_fields(self) -> dict[str, str]:
        """Return what was typed for other families, which is kept in case the visitor returns to one."""
        prior_form = self.prior_form
        visible_names = [schema_input.name for schema_input in (*self.known_inputs, *prior_form.inputs)]
        visible_names += [f"display.{field}" for field in self.display_fields]
        visible_names += prior_form.statement_fields
        return {
            name: value
            for name, value in self._form.items()
            if (name.startswith(("prior.", "known.", "display.")) or name in STATEMENT_FIELDS)
            and name not in visible_names
        }
