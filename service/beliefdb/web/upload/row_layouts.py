"""The ways in which a file's rows can hold a family's data, each with the column pickers that it needs."""

from typing import Any, NamedTuple

from beliefdb.client.batch_schema import BatchSchema, FieldSet
from beliefdb.web.upload.target import Target
from beliefdb.web.value_formatting import capitalize_first

WIDE_LAYOUT = "wide"

_MAX_CATEGORY_PICKER_COUNT = 30
_CONSTANT_FIELDS = "trials", "exposure", "exposures", "n"
_HINTS_BY_FIELD = {
    "successes": "How many had the outcome, good or bad.",
    "trials": "How many there were in all.",
    "failures": "How many did not have the outcome.",
    "events": "How many times it happened.",
    "exposure": "The time or size in which it could happen.",
    "exposures": "The time or size in which it could happen.",
}
_VALUE_NOUNS_BY_CELL_TYPE = {"bit": "yes or no", "label": "category", "count": "count", "number": "value"}


class Picker(NamedTuple):
    """The control that maps a column to `target`, which is a field or `field.component`.

    `constants` are the choices that are not columns, with their labels. A checkbox maps the column `label`.
    """

    target: str
    label: str
    hint: str | None = None
    is_required: bool = True
    constants: frozendict[str, str] = frozendict()
    accepts_number: bool = False
    is_checkbox: bool = False


class RowLayout(NamedTuple):
    """One choice of what each row has."""

    key: str
    title: str
    pickers: list[Picker]
    hint: str | None = None

    def get_field_name(self, picker: Picker, kind: str = "map") -> str:
        """Return the name of the form field of `picker`: of its column, or of its "constant"."""
        return f"{kind}:{self.key}:{picker.target}"


def list_row_layouts(family: dict[str, Any], target: Target, columns: list[str]) -> list[RowLayout]:
    """Return the layouts of a file with `columns`, for `target` and its `family`."""
    schema = BatchSchema(family)
    layouts = []
    for form in schema.forms:
        container = next((field for field in form if schema.fields[field].container), None)
        if container == "counts":
            layouts += _list_count_layouts(target, columns)
        elif container:
            layouts.append(_create_component_layout(target, form, container))
        elif form == ("values",) and "censored" in schema.fields:
            layouts.append(_create_duration_layout(target))
        elif "censored" not in form:
            pickers = [_create_picker(schema, target, field) for field in form]
            title = " and ".join(picker.label for picker in pickers)
            if form[0] == "values" and "values" not in target.display:
                title = f"one {title}"
            layouts.append(RowLayout("+".join(form), capitalize_first(title), pickers))
    if ("values",) in schema.forms and not schema.fields["values"].container:
        hint = (
            "Every other column holds values. With a belief for each row, each column is a date. "
            "With a date column, each column is a belief."
        )
        layouts.append(RowLayout(WIDE_LAYOUT, "A table of values", [], hint))
    return layouts


def _create_picker(schema: BatchSchema, target: Target, field: str) -> Picker:
    """Return the picker of `field`, which has one cell in each row."""
    label = target.wording.get_noun(field)
    if field == "values" and field not in target.display:
        label = _VALUE_NOUNS_BY_CELL_TYPE[schema.fields[field].cell_type]
    return Picker(field, label, _HINTS_BY_FIELD.get(field), accepts_number=field in _CONSTANT_FIELDS)


def _create_duration_layout(target: Target) -> RowLayout:
    """Return the layout of durations, which have either an event column or its inverse."""
    pickers = [
        Picker("values", target.display.get("values", "duration")),
        Picker("event", "event", "Yes or 1 if it happened, as in relapsed or died.", is_required=False),
        Picker(
            "censored",
            "or censored",
            "Yes or 1 if it had not happened by then.",
            is_required=False,
            constants=frozendict({"0": "None: every duration ended in an event"}),
        ),
    ]
    return RowLayout("values", "One duration", pickers)


def _create_component_layout(target: Target, form: FieldSet, container: str) -> RowLayout:
    """Return the layout in which the field `container` has a column for each of its components."""
    constants = frozendict({"1": "Always 1"} if container == "x" else {})
    pickers = [Picker(f"{container}.{name}", name, constants=constants) for name in _list_components(target)]
    pickers += [Picker(field, "response") for field in form if field != container]
    titles = {"x": "Features and a response", "likelihoods": "The likelihood of each hypothesis"}
    return RowLayout("+".join(form), titles.get(container, "A value for each dimension"), pickers)


def _list_count_layouts(target: Target, columns: list[str]) -> list[RowLayout]:
    """Return the layouts with one row, and with one column, for each category."""
    categories = _list_components(target)
    if 0 < len(categories) <= _MAX_CATEGORY_PICKER_COUNT:
        pickers = [Picker(f"counts.{name}", name, is_required=False) for name in categories]
    else:
        pickers = [Picker(f"counts.{name}", name, is_required=False, is_checkbox=True) for name in columns]
    long_pickers = [Picker("category", "category"), Picker("counts", "count")]
    return [
        RowLayout("category+counts", "A category and its count", long_pickers),
        RowLayout("counts", "A count for each category", pickers),
    ]


def _list_components(target: Target) -> list[str]:
    """Return the features, dimensions, categories or hypotheses that the definition of `target` names."""
    prior = target.prior if isinstance(target.prior, dict) else {}
    candidates = [
        *(value for value in target.known.values() if isinstance(value, list)),
        *(value for value in prior.values() if isinstance(value, dict)),
        *target.known.get("likelihoods", {}).values(),
    ]
    return list(next(iter(candidates), ()))
