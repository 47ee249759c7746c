"""The inputs for a family's prior or known constants, which follow from their JSON Schema."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple

from beliefdb.errors import Invalid, format_value
from beliefdb.web.form_parser import Form, parse_number, parse_numbers, split_lines
from beliefdb.web.value_formatting import format_exact

type Section = Literal["prior", "known"]
type InputKind = Literal["number", "names", "vector", "matrix", "table", "nested_table"]

_TABLE_ROW_PATTERN = re.compile(r"(.*[^\s:=,])[\s:=,]+(\S+)")
_FORMAT_HINTS: dict[InputKind, str] = {
    "names": "One name on each line.",
    "vector": "One number for each name above, with spaces between.",
    "matrix": "One row of the matrix on each line.",
    "table": "A name and its number on each line.",
    "nested_table": "One outcome on each line, then its probability under each hypothesis.",
}
# What a field means, by the title of its schema. A field without an entry has only its example.
_MEANINGS = {
    ("BetaPrior", "alpha"): "Counts like earlier successes.",
    ("BetaPrior", "beta"): "Counts like earlier failures.",
    ("GammaPrior", "shape"): "Counts like earlier events.",
    ("GammaPrior", "rate"): "Counts like earlier exposure.",
    ("NormalPrior", "sd"): "How far off the mean could be.",
    ("NormalInverseGammaPrior", "kappa"): "How many values the mean is worth.",
    ("NormalKnownSdKnown", "sd"): "The standard deviation of one value.",
    ("DirichletPrior", "alpha"): "Each number counts like earlier sightings of its category.",
    ("DirichletPrior", "default_alpha"): "For categories that are not named yet.",
    ("DirichletPrior", "size"): "The number of categories, named or not.",
    ("DirichletMultinomialKnown", "size"): "The number of categories, for a flat or Jeffreys prior.",
    ("HypothesesPrior", "probabilities"): "They must sum to 1.",
    ("LinearRegressionPrior", "precision"): "One number stands for that multiple of the identity matrix.",
    ("LinearRegressionKnown", "features"): "For an intercept, add a feature whose value is always 1.",
    ("LinearRegressionKnown", "sd"): "The standard deviation of the noise, if you know it.",
}


class SchemaInput(NamedTuple):
    """The input `name`, which holds the `field` of a prior or of the known constants."""

    name: str
    field: str
    kind: InputKind
    is_required: bool
    accepts_number: bool
    hint: str
    example: str


def get_struct_schema(family: Mapping[str, Any], section: Section) -> dict[str, Any]:
    """Return the JSON Schema of `section` in `family`, a value of `Client.families()`."""
    schema = family["schemas"][section]
    struct_schema: dict[str, Any] = schema["$defs"][schema["$ref"].rpartition("/")[2]]
    return struct_schema


def list_inputs(family: Mapping[str, Any], section: Section) -> list[SchemaInput]:
    """Return an input for each field of `section` in `family`."""
    schema = get_struct_schema(family, section)
    examples = family["example"].get(section, {})
    inputs = []
    for field, field_schema in schema["properties"].items():
        variants = {variant["type"]: variant for variant in field_schema.get("anyOf", [field_schema])}
        kind = _select_kind(variants)
        hints = filter(None, [_FORMAT_HINTS.get(kind), _MEANINGS.get((schema["title"], field))])
        inputs.append(
            SchemaInput(
                name=f"{section}.{field}",
                field=field,
                kind=kind,
                is_required="null" not in variants,
                accepts_number="number" in variants,
                hint=" ".join(hints),
                example=_format_value(examples.get(field)),
            )
        )
    return inputs


def parse_inputs(form: Form, inputs: Iterable[SchemaInput]) -> dict[str, Any]:
    """Return the object that `form` holds in `inputs`."""
    return {schema_input.field: _parse_input(form, schema_input) for schema_input in inputs}


def format_inputs(values: Mapping[str, Any], inputs: Iterable[SchemaInput]) -> dict[str, str]:
    """Return the form that holds `values` in `inputs`. This is the inverse of `parse_inputs`."""
    return {schema_input.name: _format_value(values.get(schema_input.field)) for schema_input in inputs}


def _select_kind(variants: Mapping[str, Any]) -> InputKind:
    """Return the kind of input for a field whose schemas are `variants`, by JSON type."""
    if "object" in variants:
        is_nested = variants["object"]["additionalProperties"]["type"] == "object"
        return "nested_table" if is_nested else "table"
    if "array" not in variants:
        return "number"
    kinds_by_item_type: dict[str, InputKind] = {"string": "names", "array": "matrix"}
    return kinds_by_item_type.get(variants["array"]["items"]["type"], "vector")


def _parse_input(form: Form, schema_input: SchemaInput) -> Any:
    """Return the value of one input. An empty table is valid, as for an open vocabulary."""
    name, field, kind = schema_input.name, schema_input.field, schema_input.kind
    text = form.get(name, "")
    if not text and not schema_input.is_required:
        return None
    if not text and kind != "table":
        raise Invalid(f"{field} is empty", field=name)
    lines = split_lines(text)
    match kind:
        case "number":
            return parse_number(text, name, field)
        case "names":
            return lines if len(lines) > 1 else split_lines(text.replace(",", "\n"))
        case "vector":
            return parse_numbers(text, name, field)
        case "matrix":
            rows = [parse_numbers(line, name, field) for line in lines]
            return rows[0][0] if schema_input.accepts_number and list(map(len, rows)) == [1] else rows
        case "table":
            return _parse_table(lines if len(lines) > 1 else _split_items(text), schema_input)
        case "nested_table":
            rows_by_name = _build_unique_dict(
                [_split_row_name(line, schema_input) for line in lines], schema_input
            )
            return {key: _parse_table(_split_items(row), schema_input) for key, row in rows_by_name.items()}


def _split_items(text: str) -> list[str]:
    """Split a line such as "ill 0.9, well 0.08" after each number."""
    return split_lines(re.sub(r"(?<=\d)[,;]\s", "\n", text))


def _split_row_name(line: str, schema_input: SchemaInput) -> tuple[str, str]:
    """Return the parts of a nested table's `line` before and after its first colon."""
    row_name, colon, row = line.partition(":")
    if not colon:
        raise _create_format_error(line, schema_input)
    return row_name.strip(), row


def _parse_table(items: Iterable[str], schema_input: SchemaInput) -> dict[str, float]:
    """Parse `items`, each of which is a name followed by a number."""
    pairs = []
    for item in items:
        if (match := _TABLE_ROW_PATTERN.fullmatch(item)) is None or re.search(r"\d,\d+$", item):
            raise _create_format_error(item, schema_input)
        pairs.append((match[1], parse_number(match[2], schema_input.name, schema_input.field)))
    return _build_unique_dict(pairs, schema_input)


def _build_unique_dict[Value](pairs: list[tuple[str, Value]], schema_input: SchemaInput) -> dict[str, Value]:
    """Return `pairs` as a dict, or raise Invalid if a name is repeated."""
    table: dict[str, Value] = {}
    for key, value in pairs:
        if key in table:
            message = f"{format_value(key)} appears twice in {schema_input.field}; expected it once"
            raise Invalid(message, field=schema_input.name)
        table[key] = value
    return table


def _create_format_error(text: str, schema_input: SchemaInput) -> Invalid:
    """Return the error that `text`, a part of a table, does not have the format of the example."""
    example = format_value(schema_input.example.partition("\n")[0])
    message = f"{schema_input.field} has {format_value(text)}; expected lines such as {example}"
    return Invalid(message, field=schema_input.name)


def _format_value(value: Any, is_nested: bool = False) -> str:
    """Format `value` in the syntax that `_parse_input` reads."""
    if isinstance(value, dict):
        items = [
            f"{key}{':' if isinstance(item, dict) else ''} {_format_value(item, is_nested=True)}"
            for key, item in value.items()
        ]
        return (", " if is_nested else "\n").join(items)
    if isinstance(value, list):
        separator = "\n" if any(isinstance(item, list | str) for item in value) else " "
        return separator.join(map(_format_value, value))
    return format_exact(value) if isinstance(value, int | float) else value or ""
