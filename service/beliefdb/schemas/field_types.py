"""Field types whose structure depends on a belief's family.

Each is plain JSON in Python. Its annotation points to the OpenAPI schema that `api/openapi` builds from the
families' own types.
"""

from typing import Annotated, Any

from msgspec import Meta

JsonObject = dict[str, Any]


def _link_schema(schema_name: str) -> Meta:
    """Return an annotation that makes a field's JSON Schema a reference to `schema_name`."""
    return Meta(extra_json_schema={"$ref": f"#/components/schemas/{schema_name}"})


# In requests.
PriorInput = Annotated[Any, _link_schema("PriorInput")]
KnownInput = Annotated[Any, _link_schema("KnownInput")]

# In both. It has the fields of an `AlertRule` that were set, without the defaults of the others.
AlertFields = Annotated[JsonObject, _link_schema("AlertRule")]

# In responses.
Hyperparameters = Annotated[JsonObject, _link_schema("Hyperparameters")]
KnownConstants = Annotated[JsonObject, _link_schema("KnownConstants")]
Totals = Annotated[JsonObject, _link_schema("Totals")]
