"""The query parameters and request bodies of the questions about trials."""

from typing import Annotated

from msgspec import Meta

from beliefdb.questions.plot_queries import DEFAULT_WIDTH, Width
from beliefdb.questions.schemas import TrialCount
from beliefdb.schemas.field_types import PriorInput
from beliefdb.schemas.query_parameters import ViewQuery
from beliefdb.stats.families.field_types import NonNegative, Positive
from beliefdb.validation.json_decoder import StrictStruct

Threshold = Annotated[float, Meta(gt=0, lt=1, description="a number between 0 and 1, such as 0.95")]


class Criterion(StrictStruct, frozen=True):
    """The posterior probability `above` a value, or `below` it, exceeds `probability`."""

    above: NonNegative | None = None
    below: NonNegative | None = None
    probability: Threshold = 0.95


class PredictiveSuccessQuery(ViewQuery, frozen=True):
    """The size of the future sample, and the fields of a `Criterion`."""

    trials: TrialCount | None = None
    exposure: Positive | None = None
    above: NonNegative | None = None
    below: NonNegative | None = None
    probability: Threshold = 0.95


class DesignRequest(StrictStruct, frozen=True):
    """A single-arm trial. `looks` are the cumulative trials or exposures at which it is analyzed."""

    family: str
    prior: PriorInput
    looks: list[Positive]
    success: Criterion
    futility: Criterion | None = None
    true_values: list[NonNegative] | None = None


class DesignPlotQuery(StrictStruct, frozen=True):
    """`design` is the body of `POST /v1/designs`, in JSON."""

    design: str
    width: Width = DEFAULT_WIDTH
