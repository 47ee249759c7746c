"""How a family is presented to readers who do not know its parameters."""

from collections.abc import Callable
from typing import Any, NamedTuple


class FamilyLabels(NamedTuple):
    """A family's labels and defaults on the pages."""

    title: str
    # The quantity for which the creation form asks for an interval, and its map to the first parameter.
    subject: str = "it"
    to_first_parameter: Callable[[float], float] = float
    # The parameter in a page's headline, if it is not the first one.
    headline_parameter: str | None = None
    # The field and value of the prediction that a belief's page shows by default.
    default_prediction: tuple[str, Any] | None = None
    # The parameters that are shown in percent.
    proportions: tuple[str, ...] = ()
