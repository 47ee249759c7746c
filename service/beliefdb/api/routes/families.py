"""The route that describes the families."""

import inspect
from functools import cache

import msgspec

from beliefdb.api.request import ApiRequest
from beliefdb.api.route import ApiBlueprint
from beliefdb.schemas.query_parameters import EmptyQuery
from beliefdb.schemas.responses import FamilyDescription, FamilyListResponse
from beliefdb.stats.families import FAMILIES, SEPARABLE_CLASSES, AnyFamily
from beliefdb.stats.families.mixable_base import MixableFamily

blueprint = ApiBlueprint("families", __name__)


@blueprint.declare_route("GET", "/v1/families", permission="read")
def list_families(request: ApiRequest, query: EmptyQuery) -> FamilyListResponse:
    """List the families."""
    return FamilyListResponse(families=[describe_family(name) for name in FAMILIES])


@cache
def describe_family(name: str) -> FamilyDescription:
    """Return the description, the schemas and the example of the family `name`."""
    family_class = FAMILIES[name]
    family: AnyFamily = family_class(family_class.example.get("known"))
    struct_types = {"prior": family.prior_type, "known": family.known_type, "batch": family.batch_type}
    return FamilyDescription(
        name=name,
        description=" ".join((inspect.getdoc(family_class) or "").split()),
        presets=list(family.presets),
        takes_mixtures=isinstance(family, MixableFamily),
        can_elicit=isinstance(family, SEPARABLE_CLASSES),
        parameters=list(family.parameters) if isinstance(family, MixableFamily) else [],
        forms=[list(form) for form in family.batch_type.forms],
        schemas={part: msgspec.json.schema(struct_type) for part, struct_type in struct_types.items()},
        example=family.example,
    )
