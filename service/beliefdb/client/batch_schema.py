"""Convert between rows and the batches of a family, using the JSON Schema that /v1/families returns.

A form is one set of fields that makes a valid batch, such as ("successes", "trials") or ("values",).
"""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

Batch = dict[str, Any]
# The field names of one form.
FieldSet = tuple[str, ...]
# One value for each field of a form. To be hashable, a list is stored as a tuple and a dict as sorted pairs.
RowValues = tuple[Any, ...]
# A "flag" is a boolean. A "bit" is a boolean, 0 or 1.
CellType = Literal["number", "count", "flag", "bit", "label"]

# The raw-value form that holds the same rows as a summary form, where a family has both.
_RAW_FORMS_BY_SUMMARY_FORM: dict[FieldSet, FieldSet] = {("events", "exposure"): ("values", "exposures")}


class BatchField(NamedTuple):
    """Describe the values that one field of a batch accepts."""

    cell_type: CellType
    # Whether the field accepts the value of a single row.
    accepts_scalar: bool
    # Whether the field accepts a list with one item for each row.
    accepts_list: bool
    # The JSON array ("list") or object ("table") that holds one row's value, if that has several cells.
    container: Literal["list", "table"] | None


class BatchSchema:
    """Describe the forms and fields of one family's batches."""

    def __init__(self, family: dict[str, Any]) -> None:
        """Read the schema from `family`, a value of `Client.families()`."""
        self.name: str = family["name"]
        self.forms: list[FieldSet] = [tuple(form) for form in family["forms"]]
        (batch_schema,) = family["schemas"]["batch"]["$defs"].values()
        self.fields = {name: _parse_field(schema) for name, schema in batch_schema["properties"].items()}

    def get_multi_row_form(self, form: FieldSet) -> FieldSet | None:
        """Return the form that holds many rows of `form` in one batch, or None if there is none."""
        raw_form = _RAW_FORMS_BY_SUMMARY_FORM.get(form, form)
        if raw_form in self.forms:
            form = raw_form
        return form if all(self.fields[name].accepts_list for name in form) else None

    def is_summary(self, form: FieldSet) -> bool:
        """Return whether one row of `form` is a batch by itself, without being wrapped in lists."""
        return all(self.fields[name].accepts_scalar for name in form)

    def are_forms_equivalent(self, first: FieldSet, second: FieldSet) -> bool:
        """Return whether the rows of the forms `first` and `second` have the same meaning."""
        return (self.get_multi_row_form(first) or first) == (self.get_multi_row_form(second) or second)

    def build_batch(self, form: FieldSet, rows: Sequence[RowValues]) -> Batch:
        """Return the batch that holds `rows`, whose values are in the order of `form`."""
        if not rows:
            raw_form = next(candidate for candidate in self.forms if not self.is_summary(candidate))
            return {name: [] for name in raw_form}
        if len(rows) == 1 and self.is_summary(form):
            return {
                name: dict(value) if self.fields[name].container else value
                for name, value in zip(form, rows[0], strict=True)
            }
        columns = [[row[column_index] for row in rows] for column_index in range(len(form))]
        return dict(zip(self.get_multi_row_form(form) or (), columns, strict=True))

    def split_into_rows(self, batch: Batch) -> tuple[FieldSet, list[RowValues]]:
        """Return the form and the rows of `batch`. This is the inverse of `build_batch`."""
        form = tuple(name for name in self.fields if batch.get(name) is not None)
        columns = []
        for name in form:
            column = batch[name] if isinstance(batch[name], list) else [batch[name]]
            columns.append(map(_to_hashable, column) if self.fields[name].container else column)
        return form, list(zip(*columns, strict=True))


def _to_hashable(value: Any) -> tuple[Any, ...]:
    """Convert a list to a tuple, or a dict to a sorted tuple of its items."""
    return tuple(sorted(value.items()) if isinstance(value, dict) else value)


def _parse_field(schema: dict[str, Any]) -> BatchField:
    """Return the description of the optional batch field that has the JSON Schema `schema`."""
    schemas_by_type = {variant["type"]: variant for variant in schema["anyOf"]}
    if "object" in schemas_by_type:
        cell_kind = _parse_cell_kind(schemas_by_type["object"]["additionalProperties"])
        return BatchField(cell_kind, accepts_scalar=True, accepts_list=False, container="table")
    if "array" not in schemas_by_type:
        cell_kind = _parse_cell_kind(schemas_by_type["number"])
        return BatchField(cell_kind, accepts_scalar=True, accepts_list=False, container=None)
    item_schema = schemas_by_type["array"]["items"]
    if item_schema.get("type") == "array":
        cell_kind = _parse_cell_kind(item_schema["items"])
        return BatchField(cell_kind, accepts_scalar=False, accepts_list=True, container="list")
    cell_kind = _parse_cell_kind(item_schema)
    return BatchField(
        cell_kind, accepts_scalar="number" in schemas_by_type, accepts_list=True, container=None
    )


def _parse_cell_kind(schema: dict[str, Any]) -> CellType:
    """Return the `CellKind` of a scalar that has the JSON Schema `schema`."""
    if "anyOf" in schema:
        return "bit"
    if schema["type"] == "number":
        return "count" if schema.get("multipleOf") else "number"
    return "flag" if schema["type"] == "boolean" else "label"
