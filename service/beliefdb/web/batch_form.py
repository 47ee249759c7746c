"""Conversion between a batch and the inputs of its form, which follow from the family's schema."""

import json
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from beliefdb.client.argument_parser import parse_parameters
from beliefdb.client.batch_schema import BatchField, BatchSchema
from beliefdb.errors import Invalid, format_value
from beliefdb.schemas.responses import BeliefResponse
from beliefdb.web.form_parser import (
    Form,
    get_required_field,
    parse_number,
    parse_numbers,
    parse_required_number,
    split_lines,
)
from beliefdb.web.value_formatting import capitalize_first, format_exact
from beliefdb.web.wording import Wording

_BOOLEANS = {"1": True, "yes": True, "true": True, "0": False, "no": False, "false": False}
_MAX_LISTED_CHOICES = 100
_NEW_CATEGORY_ROW_COUNT = 3
_HINTS_BY_FIELD = {
    "successes": "How many had the outcome that you count, good or bad, such as deaths or clicks.",
    "trials": "How many there were in all, with or without that outcome.",
    "failures": "How many did not have that outcome.",
    "events": "How many times it happened.",
    "exposure": "The total time or size in which it could have happened, such as bed days.",
    "exposures": "The time or size for each of the values, in the same order.",
    "sd": "The sample standard deviation, with the divisor n - 1.",
    "censored": "For each value, yes if it ended before its event was seen, and otherwise no.",
    "likelihoods": "The probability of what you saw, if each hypothesis holds.",
}
_LIST_HINTS_BY_CELL_TYPE = {
    "bit": "1 or yes for each with the outcome, and 0 or no for the others, with spaces between.",
    "count": "Whole numbers, with spaces or line breaks between.",
    "number": "Numbers, with spaces or line breaks between.",
}


class BatchInput(NamedTuple):
    """The input for one field of a batch, and the indices of the batch forms that have that field."""

    name: str
    field: BatchField
    label: str
    hint: str | None
    form_indices: list[int]


class BatchForm:
    """The inputs for a batch of one belief. One HTML form holds the inputs of all its batch forms."""

    def __init__(self, belief: BeliefResponse, family: dict[str, Any]) -> None:
        """Describe the inputs of `belief`. `family` is its value in `Client.families()`."""
        self._belief = belief
        self._schema = BatchSchema(family)
        self._wording = Wording.from_belief(belief)
        self.new_category_row_count = _NEW_CATEGORY_ROW_COUNT if self._accepts_other_categories() else 0

    def get_form_titles(self) -> list[str]:
        """Return a title for each batch form."""
        nouns_by_form = [[self._wording.get_noun(name) for name in names] for names in self._schema.forms]
        return [capitalize_first(" and ".join(nouns)) for nouns in nouns_by_form]

    def get_form_index(self, form: Form) -> int:
        """Return the index of the batch form that `form` selects, or of the default one."""
        indices = {str(index): index for index in range(len(self._schema.forms))}
        # Hypotheses without a table of outcomes accept only likelihoods, their last form.
        has_no_outcomes = self._belief.family == "hypotheses" and not self._belief.known.get("likelihoods")
        return indices.get(form.get("form", ""), len(indices) - 1 if has_no_outcomes else 0)

    def list_inputs(self) -> list[BatchInput]:
        """Return an input for each field of any batch form."""
        forms = self._schema.forms
        return [
            BatchInput(
                name,
                self._schema.fields[name],
                capitalize_first(self._wording.get_noun(name)),
                self._build_hint(name),
                [index for index, names in enumerate(forms) if name in names],
            )
            for name in dict.fromkeys(name for names in forms for name in names)
        ]

    def list_table_labels(self, form: Form) -> list[str]:
        """Return a table's row labels: those that `form` was opened with, or else the belief's own."""
        if label_inputs := [key for key in form if key.startswith("known:")]:
            return [_parse_hidden_label(form[key]) for key in label_inputs]
        return self._list_categories()

    def list_number_lists(self, form: Form) -> list[str]:
        """Return the names of the selected form's inputs that hold several numbers."""
        fields = {name: self._schema.fields[name] for name in self._schema.forms[self.get_form_index(form)]}
        return [
            name
            for name, field in fields.items()
            if field.cell_type in ("number", "count") and not field.accepts_scalar
        ]

    def parse_batch(self, form: Form) -> dict[str, Any]:
        """Return the batch that `form` holds."""
        return {name: self._parse_field(form, name) for name in self._schema.forms[self.get_form_index(form)]}

    def format_batch(self, batch: Mapping[str, Any]) -> dict[str, str]:
        """Return the form that holds `batch`, as it was posted."""
        values = {name: batch[name] for name in self._schema.fields if batch.get(name) is not None}
        indices = (index for index, names in enumerate(self._schema.forms) if values.keys() <= set(names))
        form = {"form": str(next(indices, 0))}
        for name, value in values.items():
            if isinstance(value, dict):
                for row_number, label in enumerate(dict.fromkeys([*self._list_categories(), *value]), 1):
                    form[f"known:{name}:{row_number}"] = json.dumps(label)
                    form[f"{name}:{row_number}"] = format_exact(value[label]) if label in value else ""
            else:
                form[name] = "\n".join(map(_format_row, value if isinstance(value, list) else [value]))
        return form

    def _list_categories(self) -> list[str]:
        """Return the categories or the hypotheses that the belief's response names."""
        posterior = self._belief.posterior
        table = posterior.get("probabilities") or posterior.get("alpha")
        return list(table) if isinstance(table, dict) else []

    def _accepts_other_categories(self) -> bool:
        """Return whether a batch can have a category that `_list_categories` omits."""
        is_open = self._belief.prior.get("size") is not None
        return is_open or self._belief.categories_omitted > 0

    def _build_hint(self, name: str) -> str | None:
        """Return the explanation of the field `name`, with the choices or the columns that it takes."""
        field, known = self._schema.fields[name], self._belief.known
        if field.container == "list":
            return f"One row on each line: {', '.join(known.get('features') or known['dimensions'])}."
        if field.cell_type == "label":
            is_outcome = self._belief.family == "hypotheses"
            choices = list(known.get("likelihoods") or ()) if is_outcome else self._list_categories()
            listed_choices = [f"“{choice}”" for choice in choices[:_MAX_LISTED_CHOICES]]
            if self._accepts_other_categories():
                listed_choices.append("or another category" if choices else "any category")
            return f"One on each line: {', '.join(listed_choices) or 'this belief defines no outcomes'}."
        list_hint = None if field.accepts_scalar else _LIST_HINTS_BY_CELL_TYPE.get(field.cell_type)
        return _HINTS_BY_FIELD.get(name, list_hint)

    def _parse_field(self, form: Form, name: str) -> Any:
        """Return the value of the batch field `name`."""
        field, noun = self._schema.fields[name], self._wording.get_noun(name)
        if field.container == "table":
            return _parse_table(form, name)
        # A single value has no sd.
        if name == "sd" and name not in form and form.get("n") == "1":
            return None
        text = get_required_field(form, name, noun)
        lines = split_lines(text)
        if field.accepts_scalar:
            # A corrected batch can hold a list of summaries, which has one on each line.
            numbers = [parse_number(line, name, noun) for line in lines]
            return numbers if len(numbers) > 1 else numbers[0]
        if field.cell_type == "label":
            return lines
        if field.container:
            return [parse_numbers(line, name, noun) for line in lines]
        if field.cell_type in ("bit", "flag"):
            return [_parse_boolean(word, name) for word in re.findall(r"[^\s;,]+", text)]
        return parse_numbers(text, name, noun)


def _parse_table(form: Form, name: str) -> dict[str, float]:
    """Return the table whose rows are the inputs `name`:1, `name`:2 and so on.

    A row's label is typed into label:ROW, or is hidden in known:ROW as JSON, which preserves its whitespace.
    """
    input_names = [key.removeprefix("label:") for key in form if re.fullmatch(rf"(label:)?{name}:\d+", key)]
    table = {}
    for input_name in dict.fromkeys(input_names):
        label = form.get(f"label:{input_name}")
        if label is None:
            label = _parse_hidden_label(
                get_required_field(form, f"known:{input_name}", "the name beside a number")
            )
        if label in table:
            raise Invalid(
                f"{format_value(label)} appears twice in {name}; expected it once", field=input_name
            )
        table[label] = parse_required_number(form, input_name, f"the number for {format_value(label)}")
    if not table:
        raise Invalid(f"{name} is empty")
    return table


def _parse_hidden_label(label_json: str) -> str:
    """Parse the JSON string in a hidden input."""
    return str(parse_parameters(f"[{label_json}]")[0])


def _parse_boolean(word: str, field: str) -> bool:
    """Parse `word` as yes or no."""
    if word.lower() not in _BOOLEANS:
        raise Invalid(f"{field} has {format_value(word)}; expected yes or no, or 1 or 0", field=field)
    return _BOOLEANS[word.lower()]


def _format_row(row: Any) -> str:
    """Format one item of a batch field. Its commas show that its spaces separate no thousands."""
    if isinstance(row, list):
        return ", ".join(map(format_exact, row))
    if isinstance(row, bool):
        return "yes" if row else "no"
    return row if isinstance(row, str) else format_exact(row)
