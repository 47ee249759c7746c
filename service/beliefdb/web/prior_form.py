"""The part of a form that defines a prior, for a new belief or for a revision."""

from collections.abc import Mapping
from typing import Any

from beliefdb.client import Client
from beliefdb.client.formatting import format_inline
from beliefdb.errors import Invalid, format_value
from beliefdb.stats.families import FAMILIES
from beliefdb.web.form_parser import Form, get_required_field, parse_percent, parse_required_number
from beliefdb.web.prior_notation import get_distribution_name, parse_prior_notation
from beliefdb.web.schema_inputs import list_inputs, parse_inputs

STATEMENT_FIELDS = "sure", "low", "high", "size", "nonzero"
_DEFAULT_LEVEL = 0.95


class PriorForm:
    """The ways to give the prior of one family: a statement, a preset, its fields, or one line of text."""

    def __init__(self, family: Mapping[str, Any]) -> None:
        """Describe the inputs of `family`, a value of `Client.families()`."""
        self.family = family
        self.labels = FAMILIES[family["name"]].labels
        self.inputs = list_inputs(family, "prior")
        self.statement_fields = _list_statement_fields(family)

    def get_method(self, form: Form) -> str:
        """Return the selected way to give the prior, or the default if this family lacks that one."""
        methods = ["statement"] if self.statement_fields else []
        methods += ["fields", "own", *self.family["presets"]]
        return form["prior"] if form.get("prior") in methods else methods[0]

    def get_level(self, form: Form) -> float:
        """Return the level of the preview's interval, which for a statement is the stated one."""
        is_statement = self.get_method(form) == "statement"
        return parse_percent(form, "sure", "how sure you are") if is_statement else _DEFAULT_LEVEL

    def format_notation_hint(self) -> str:
        """Return the example prior in the notations of `parse_prior_notation`."""
        example = self.family["example"]["prior"]
        call = f"{get_distribution_name(self.family)}({format_inline(list(example.values()))})"
        is_scalar = all(schema_input.kind == "number" for schema_input in self.inputs)
        return f"Such as {f'{call}, or ' if is_scalar else ''}{format_inline(example)}."

    def parse_prior(self, client: Client, form: Form, known: Any) -> Any:
        """Return the hyperparameters, or the name of the preset, that `form` defines."""
        match method := self.get_method(form):
            case "statement":
                return self._elicit_prior(client, form, known)
            case "fields":
                return parse_inputs(form, self.inputs)
            case "own":
                return parse_prior_notation(get_required_field(form, "own", "the prior"), self.family)
        return method

    def _elicit_prior(self, client: Client, form: Form, known: Any) -> Any:
        """Return the prior that matches the form's interval and its probability."""
        low, high = (
            self._parse_bound(form, "low", "the lower end"),
            self._parse_bound(form, "high", "the upper end"),
        )
        if not low < high:
            raise Invalid(
                f"the lower end is {form['low']}; expected less than the upper end, {form['high']}",
                field="low",
            )
        statement = {}
        if "size" in self.statement_fields:
            statement["sample_size"] = parse_required_number(form, "size", "the sample size")
        if "nonzero" in self.statement_fields:
            statement["nonzero_probability"] = parse_percent(form, "nonzero", "the share above zero")
        return client.elicit(
            self.family["name"],
            known=known,
            interval=sorted(map(self.labels.to_first_parameter, (low, high))),
            level=self.get_level(form),
            **statement,
        ).prior

    def _parse_bound(self, form: Form, field: str, description: str) -> float:
        """Parse one end of the stated interval, in the unit of the family's `subject`."""
        if "p" in self.labels.proportions:
            return 100 * parse_percent(form, field, description)
        bound = parse_required_number(form, field, description)
        if bound <= 0 and self.labels.headline_parameter:
            raise Invalid(f"{description} is {format_value(bound)}; expected a number above 0", field=field)
        return bound


def _list_statement_fields(family: Mapping[str, Any]) -> list[str]:
    """Return the inputs of a statement about the prior of `family`, or none if it cannot be elicited."""
    if not family["can_elicit"]:
        return []
    fields = ["sure", "low", "high"]
    if "kappa" in family["example"]["prior"]:
        fields.append("size")
    if "nonzero_probability" in FAMILIES[family["name"]].labels.proportions:
        fields.append("nonzero")
    return fields
