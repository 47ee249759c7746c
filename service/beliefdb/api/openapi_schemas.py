"""The component schemas of the OpenAPI document, including those that depend on a belief's family."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import msgspec

from beliefdb.ledger.write.observe import BatchEnvelope
from beliefdb.schemas.alert_rule import AlertRule
from beliefdb.schemas.responses import ProblemResponse
from beliefdb.stats.families import FAMILIES, AnyFamily

type Schema = dict[str, Any]

_REFERENCE_TEMPLATE = "#/components/schemas/{name}"
_CONSTRAINT_KEYWORDS = {
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
    "description",
}


def create_reference(name: str) -> Schema:
    """Return a reference to the component schema `name`."""
    return {"$ref": _REFERENCE_TEMPLATE.format(name=name)}


def build_component_schemas(struct_types: list[type]) -> dict[str, Schema]:
    """Return the schemas of `struct_types`, and every schema that they refer to, by name."""
    families = [family_class(family_class.example.get("known")) for family_class in FAMILIES.values()]
    struct_types = [*struct_types, AlertRule, ProblemResponse]
    for family in families:
        struct_types += [family.prior_type, family.known_type]
    _, schemas = msgspec.json.schema_components(struct_types, ref_template=_REFERENCE_TEMPLATE)
    for schema in schemas.values():
        if schema["properties"].get("family") == {"type": "string"}:
            schema["properties"]["family"] = {"enum": list(FAMILIES)}
    schemas |= _build_input_schemas(families) | _build_output_schemas(families)
    schemas["BulkObservationRequest"]["properties"]["batches"]["items"] = create_reference("NamedObservation")
    return {name: _simplify_schema(schema) for name, schema in sorted(schemas.items())}


def _build_input_schemas(families: list[AnyFamily]) -> dict[str, Schema]:
    """Return the schemas of the request fields that are valid if they match any one family."""
    presets = sorted({preset for family in families for preset in family.presets})
    priors = _remove_duplicates(create_reference(family.prior_type.__name__) for family in families)
    knowns = _remove_duplicates(create_reference(family.known_type.__name__) for family in families)
    mixture = {"type": "object", "required": ["mixture"], "properties": {"mixture": {"type": "array"}}}
    return {
        "PriorInput": {"anyOf": [{"enum": presets}, *priors, mixture]},
        "KnownInput": {"anyOf": [*knowns, {"type": "null"}]},
        "Observation": _build_observation_schema(families, {}, {}),
        "NamedObservation": _build_observation_schema(
            families, {"belief": {"type": "string"}}, {"labels": msgspec.json.schema(dict[str, str])}
        ),
    }


def _build_observation_schema(
    families: list[AnyFamily], required_properties: Schema, optional_properties: Schema
) -> Schema:
    """Return the schema of any family's batch, with its envelope and the other properties."""
    envelope_properties = _get_properties(BatchEnvelope) | optional_properties
    return {
        "anyOf": [
            {
                "title": family.name,
                "type": "object",
                "properties": required_properties | _get_properties(family.batch_type) | envelope_properties,
                "required": list(required_properties),
                "additionalProperties": False,
            }
            for family in families
        ]
    }


def _build_output_schemas(families: list[AnyFamily]) -> dict[str, Schema]:
    """Return the schemas of the response fields whose properties depend on the family."""
    mixture_properties = {"mixture": {"type": "array", "items": _infer_schema({})}}
    prior_properties = [_get_properties(family.prior_type) for family in families]
    empty_totals = [family.format_statistics(family.create_empty_statistics()) for family in families]
    return {
        "Hyperparameters": _merge_properties([*prior_properties, mixture_properties]),
        "KnownConstants": _merge_properties(_get_properties(family.known_type) for family in families),
        "Totals": _merge_properties(
            {name: _infer_schema(value) for name, value in totals.items()} for totals in empty_totals
        ),
    }


def _infer_schema(value: object) -> Schema:
    """Return the schema of `value`: a number, a table of numbers, or a vector or matrix."""
    if isinstance(value, dict):
        return {"type": "object", "additionalProperties": {"type": "number"}}
    if isinstance(value, list):
        return {"type": "array", "items": _infer_schema(value[0])}
    return {"type": "number"}


def _get_properties(struct_type: type) -> Schema:
    """Return the schema of each field of `struct_type`, which must not contain other structs."""
    (schema,) = msgspec.json.schema(struct_type)["$defs"].values()
    return dict(schema["properties"])


def _merge_properties(property_sets: Iterable[Schema]) -> Schema:
    """Return an object schema in which every property of `property_sets` is optional.

    The limits on inputs are removed, because a posterior can exceed those of a prior.
    """
    options_by_name: dict[str, list[Schema]] = defaultdict(list)
    for properties in property_sets:
        for name, schema in properties.items():
            options_by_name[name] += _remove_keywords(schema.get("anyOf", [schema]), _CONSTRAINT_KEYWORDS)
    merged_properties = {}
    for name, options in options_by_name.items():
        distinct_options = _remove_duplicates(_remove_keywords(options, {"default"}))
        merged_properties[name] = (
            distinct_options[0] if len(distinct_options) == 1 else {"anyOf": distinct_options}
        )
    return {"type": "object", "properties": merged_properties}


def _remove_duplicates(schemas: Iterable[Schema]) -> list[Schema]:
    """Return the distinct items of `schemas`, in order."""
    return list({msgspec.json.encode(schema, order="sorted"): schema for schema in schemas}.values())


def _remove_keywords(node: Any, keywords: set[str]) -> Any:
    """Return a copy of the field schema `node` without `keywords`, at any depth."""
    if isinstance(node, list):
        return [_remove_keywords(item, keywords) for item in node]
    if isinstance(node, dict):
        return {key: _remove_keywords(value, keywords) for key, value in node.items() if key not in keywords}
    return node


def _simplify_schema(node: Any) -> Any:
    """Return a copy of `node` without the constructs that client generators misread.

    They treat a property with a default as required, so the default moves to the description. They mishandle
    prefixItems, and every tuple here is a pair of one type. They ignore the siblings of a reference,
    and take an object without declared properties to be empty.
    """
    if isinstance(node, list):
        return [_simplify_schema(item) for item in node]
    if not isinstance(node, dict):
        return node
    if "$ref" in node:
        return {"$ref": node["$ref"]}
    schema = {key: _simplify_schema(value) for key, value in node.items()}
    if schema.get("type") == "object" and "properties" not in schema:
        schema.setdefault("additionalProperties", True)
    if "prefixItems" in schema:
        schema["items"] = schema.pop("prefixItems")[0]
    if (default := schema.pop("default", None)) is not None:
        default_note = f"(default: {msgspec.json.encode(default).decode()})"
        schema["description"] = f"{schema.get('description', '')} {default_note}".lstrip()
    return schema
