"""The alert rule that a belief can store, which the server and the client share."""

from typing import Annotated

from msgspec import Meta

from beliefdb import limits
from beliefdb.schemas.query_parameters import CredibleLevel, ModelChoice
from beliefdb.validation.json_decoder import StrictStruct

Threshold = Annotated[float, Meta(ge=-1.7e308, le=1.7e308, description="a number")]
MinCount = Annotated[float, Meta(ge=0, le=limits.MAX_COUNT, description="a number from 0 to 1e15")]


class AlertRule(StrictStruct, frozen=True):
    """Fires if `parameter` is `above` or `below` a threshold with at least `probability`.

    It needs `min_count` trials, events or values in the view that `last` and `half_life` define. A rule
    about a hypothesis has no threshold, and uses the probability of the hypothesis in `parameter`.
    """

    above: Threshold | None = None
    below: Threshold | None = None
    probability: CredibleLevel = 0.95
    parameter: str | None = None
    min_count: MinCount = 1
    model: ModelChoice = "auto"
    last: str | None = None
    half_life: str | None = None
