"""The numeric field types and base structs that the families share.

The `description` of a type completes "expected ..." in an error message, and appears in the JSON Schema.
"""

from typing import Annotated, ClassVar

from msgspec import Meta

from beliefdb.errors import Invalid
from beliefdb.limits import MAX_COUNT, MAX_MAGNITUDE, MAX_SHAPE, MIN_MAGNITUDE
from beliefdb.validation.json_decoder import StrictStruct

# A count is decoded as a float, like every number, so that 8.0 and 1e6 are valid counts.
Count = Annotated[float, Meta(ge=0, le=MAX_COUNT, multiple_of=1, description="a whole number from 0 to 1e15")]
Real = Annotated[
    float, Meta(ge=-MAX_MAGNITUDE, le=MAX_MAGNITUDE, description="a number from -1e100 to 1e100")
]
NonNegative = Annotated[float, Meta(ge=0, le=MAX_MAGNITUDE, description="a number from 0 to 1e100")]
Positive = Annotated[
    float, Meta(ge=MIN_MAGNITUDE, le=MAX_MAGNITUDE, description="a number from 1e-100 to 1e100")
]
Probability = Annotated[float, Meta(ge=0, le=1, description="a number from 0 to 1")]
Shape = Annotated[float, Meta(ge=0, le=MAX_SHAPE, description="a number from 0 to 1e18")]
# Some improper priors have a negative shape.
SignedShape = Annotated[float, Meta(ge=-MAX_SHAPE, le=MAX_SHAPE, description="a number from -1e18 to 1e18")]


class EmptyKnown(StrictStruct, frozen=True):
    """The `known` of a likelihood without constants."""


class Batch(StrictStruct, frozen=True):
    """The base class of batches. A batch sets the fields of one form, and its other fields are None."""

    # The valid combinations of fields, each in the order in which the struct declares them.
    forms: ClassVar[tuple[tuple[str, ...], ...]]

    def is_raw(self) -> bool:
        """Return whether the batch has raw values, which may be personal data and must be redactable."""
        return getattr(self, "values", None) is not None

    def check_form(self, *extra_forms: tuple[str, ...]) -> None:
        """Raise `Invalid` unless the fields that are set equal one of `forms` or `extra_forms`."""
        present_fields = tuple([name for name in self.__struct_fields__ if getattr(self, name) is not None])
        valid_forms = self.forms + extra_forms
        if present_fields not in valid_forms:
            actual = ", ".join(present_fields) or "no data"
            expected = "; or ".join(", ".join(form) for form in valid_forms)
            raise Invalid(f"the batch has {actual}; expected {expected}")
