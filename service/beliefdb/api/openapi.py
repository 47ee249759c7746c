"""The OpenAPI 3.1 document, generated from the route declarations."""

import re
from collections import defaultdict
from functools import cache
from http import HTTPStatus
from importlib.metadata import version

import msgspec

from beliefdb.api.openapi_schemas import Schema, build_component_schemas, create_reference
from beliefdb.api.request import ApiRequest
from beliefdb.api.route import Route
from beliefdb.api.routes import BLUEPRINTS, ROUTES
from beliefdb.errors import ERROR_CLASSES_BY_CODE
from beliefdb.ledger.write.observe import Observation
from beliefdb.stats.families import FAMILIES

_JSON = "application/json"
_PATH_PARAMETER_SCHEMAS: dict[str, Schema] = {
    "name": {"type": "string", "minLength": 1, "pattern": "^[^/]+$", "examples": ["sepsis"]},
    "version": {"type": "integer", "minimum": 0},
    "id": {"type": "string", "pattern": "^[0-9a-f]{16}$"},
    "format": {"enum": ["svg", "png"]},
}
_QUERY_PARAMETER_DESCRIPTIONS = {
    "version": "Selects the belief's state at this version.",
    "as_of": "Selects the belief's state at this time.",
    "since": "Counts only data observed at or after this month, date, or time with an offset.",
    "until": "Counts only data observed before this month, date, or time with an offset.",
    "half_life": "Decays older data with this half-life, such as 30d or 6mo.",
    "last": "Counts only data observed within this duration, such as 3d, before now, until or as_of.",
    "model": "Whether the parameter is constant or varies over time. With auto, the data decides.",
    "period": "The calendar unit by which batches are grouped. The default depends on their number.",
    "level": "The probability that intervals contain.",
    "include": "A comma-separated list. Reads accept hdi, frequentist, map and distribution; one "
    "belief also current, and history also estimates and surprise. "
    "Writes accept distribution, and an observation also surprise. A choice accepts propensity.",
    "parameter": "One parameter, category or hypothesis. The default is the first.",
    "after": "The value of next in the previous page.",
    "prefix": "Selects the names or keys that start with this text.",
    "label": "Selects the beliefs with this label, as KEY:VALUE. Repeat it to require several.",
    "min_count": "The number of trials, events or values below which a check has no data. The default is 1.",
    "q": "A comma-separated list of probabilities.",
    "x": "A comma-separated list with a number for each feature of a regression.",
    "totals": "In a dry run, the beliefs whose resulting totals to return, separated by slashes.",
    "beliefs": "Names, separated by slashes.",
    "priors": 'A list in JSON, such as ["flat", {"alpha": 2, "beta": 2}].',
    "prior": "The prior, in JSON.",
    "known": "The known constants, in JSON.",
}
_IDEMPOTENCY_KEY_HEADER = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": "A write that is repeated with the same key is applied once.",
    "schema": {"type": "string"},
}


@cache
def build_openapi_document() -> Schema:
    """Return the OpenAPI document of all API routes."""
    error_responses = _build_error_responses()
    paths: dict[str, Schema] = defaultdict(dict)
    for route in ROUTES:
        paths[route.path_template][route.method.lower()] = _build_operation(route, list(error_responses))
    struct_types = [route.response_type for route in ROUTES if route.has_json_response]
    struct_types += [route.body_type for route in ROUTES if route.body_type not in (None, Observation)]
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "beliefdb",
            "version": version("beliefdb"),
            "description": "A ledger of Bayesian beliefs.",
        },
        "tags": [{"name": blueprint.name} for blueprint in BLUEPRINTS],
        "paths": dict(paths),
        "components": {
            "schemas": build_component_schemas(struct_types),
            "responses": error_responses,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _build_operation(route: Route, error_statuses: list[str]) -> Schema:
    """Return the operation object of `route`."""
    parameters = _build_path_parameters(route) + _build_query_parameters(route)
    success_descriptions = {"200": "Success"}
    if route.permission in ("write", "admin"):
        parameters.append(_IDEMPOTENCY_KEY_HEADER)
        success_descriptions = {"200": "Success, or a replay of an earlier write", "201": "Stored durably"}
    content: Schema = {media_type: {} for media_type in route.media_types}
    if route.has_json_response:
        content = {_JSON: {"schema": create_reference(route.response_type.__name__)}} | content
    responses: Schema = {
        status: {"description": description, "content": content}
        for status, description in success_descriptions.items()
    }
    responses |= {status: {"$ref": f"#/components/responses/{status}"} for status in error_statuses}
    operation: Schema = {
        "tags": [route.blueprint_name],
        "operationId": route.operation_id,
        "summary": route.summary,
        "description": "It needs no token.",
        "security": [],
        "parameters": parameters,
        "responses": responses,
    }
    if route.permission:
        operation["description"] = f"On a server with tokens, it needs the {route.permission} right."
        operation["security"] = [{"token": []}, {}]
    if route.body_type:
        operation["requestBody"] = _build_request_body(route, route.body_type)
    return operation


def _build_request_body(route: Route, body_type: type) -> Schema:
    """Return the request body object of `route`. An observation has an example for each family."""
    media_type: Schema = {"schema": create_reference(body_type.__name__)}
    if body_type is Observation:
        media_type["examples"] = {
            name: {"value": family.example["batch"]} for name, family in FAMILIES.items()
        }
    else:
        media_type["example"] = route.example
    is_required = route.body_decoder is not ApiRequest.decode_optional_body
    return {"required": is_required, "content": {_JSON: media_type}}


def _build_path_parameters(route: Route) -> list[Schema]:
    """Return a parameter object for each variable in the route's path."""
    return [
        {"name": name, "in": "path", "required": True, "schema": _PATH_PARAMETER_SCHEMAS[name]}
        for name in re.findall(r"{(\w+)}", route.path_template)
    ]


def _build_query_parameters(route: Route) -> list[Schema]:
    """Return a parameter object for each field of the route's query type."""
    if route.query_type is None:
        return []
    (query_schema,) = msgspec.json.schema(route.query_type)["$defs"].values()
    parameters = []
    for name, schema in query_schema["properties"].items():
        # A query string cannot hold null, so an optional field has the schema of its other option.
        non_null_schema = next(
            option for option in schema.get("anyOf", [schema]) if option.get("type") != "null"
        )
        parameters.append(
            {
                "name": name,
                "in": "query",
                "description": _QUERY_PARAMETER_DESCRIPTIONS.get(name, ""),
                "required": name in query_schema["required"],
                "schema": non_null_schema,
            }
        )
    return parameters


def _build_error_responses() -> Schema:
    """Return a response object for each error status, with the codes that it can have."""
    codes_by_status: dict[int, list[str]] = defaultdict(list)
    for code, error_class in ERROR_CLASSES_BY_CODE.items():
        codes_by_status[error_class.status].append(code)
    responses = {}
    for status, codes in sorted(codes_by_status.items()):
        constraints = {"type": "object", "properties": {"status": {"const": status}, "code": {"enum": codes}}}
        schema = {"allOf": [create_reference("ProblemResponse"), constraints]}
        responses[str(status)] = {
            "description": f"{HTTPStatus(status).phrase}: {', '.join(codes)}",
            "content": {"application/problem+json": {"schema": schema}},
        }
    return responses
