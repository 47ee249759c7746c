"""The query parameters and request bodies of the questions."""

import math
from typing import Annotated, Any, Literal

from msgspec import Meta

from beliefdb import limits
from beliefdb.errors import Invalid, format_value
from beliefdb.schemas.field_types import KnownInput, PriorInput
from beliefdb.schemas.query_parameters import (
    CalendarUnit,
    CredibleLevel,
    ModelChoice,
    PageSize,
    SharedViewQuery,
    Version,
    ViewQuery,
)
from beliefdb.schemas.selection import BeliefSelection
from beliefdb.stats.analysis.elicitation import PriorStatement
from beliefdb.stats.families.base import PredictionTarget
from beliefdb.stats.families.field_types import NonNegative, Positive, Real
from beliefdb.validation.json_decoder import StrictStruct, convert_list

Bound = Annotated[float, Meta(ge=-1.7e308, le=1.7e308, description="a number")]
TrialCount = Annotated[
    float, Meta(ge=1, le=limits.MAX_COUNT, multiple_of=1, description="a whole number from 1 to 1e15")
]
SampleCount = Annotated[
    int, Meta(ge=1, le=limits.MAX_SAMPLES, description="a whole number from 1 to 1,000,000")
]
# A seed has the range of a version, so that every JSON parser represents it exactly.
Seed = Version
Goal = Literal["max", "min"]


class ParameterQuery(ViewQuery, frozen=True):
    parameter: str | None = None


class ModelQuery(ViewQuery, frozen=True):
    """The query of a question about the present or the future."""

    model: ModelChoice = "auto"


class ModelParameterQuery(ModelQuery, frozen=True):
    parameter: str | None = None


class ProbabilityQuery(ModelParameterQuery, frozen=True):
    above: Bound | None = None
    below: Bound | None = None

    def get_bounds(self) -> tuple[float, float] | None:
        """Return the range that `above` and `below` define, or None if both are absent."""
        return _build_range("above", self.above, "below", self.below)


class QuantilesQuery(ModelParameterQuery, frozen=True):
    q: str = "0.025,0.5,0.975"


class PredictionTargetQuery(ModelParameterQuery, frozen=True):
    trials: TrialCount | None = None
    exposure: Positive | None = None
    x: str | None = None
    category: str | None = None

    def get_prediction_target(self) -> PredictionTarget:
        """Return the future data that the parameters describe."""
        x = None if self.x is None else convert_list(self.x, Real, "x")
        trials = None if self.trials is None else int(self.trials)
        return PredictionTarget(trials, self.exposure, x, self.category, self.parameter)


class PredictiveQuery(PredictionTargetQuery, frozen=True):
    at_least: Bound | None = None
    at_most: Bound | None = None

    def get_bounds(self) -> tuple[float, float] | None:
        """Return the range that `at_least` and `at_most` define, or None if both are absent."""
        return _build_range("at_least", self.at_least, "at_most", self.at_most)


class SamplesQuery(PredictionTargetQuery, frozen=True):
    n: SampleCount = 1000
    seed: Seed | None = None
    of: Literal["posterior", "predictive"] = "posterior"


class TrendQuery(ModelQuery, frozen=True):
    period: CalendarUnit | None = None


class ChangePointQuery(ModelQuery, frozen=True):
    limit: PageSize = limits.DEFAULT_PAGE_SIZE


class PenalizedQuery(ViewQuery, frozen=True, kw_only=True):
    penalty: Literal["l1", "l2"]
    strength: NonNegative
    unpenalized: str = ""


class WhatIfRequest(StrictStruct, frozen=True):
    priors: list[PriorInput] | None = None
    batch: dict[str, Any] | None = None


class ParameterSelection(BeliefSelection, frozen=True):
    parameter: str | None = None
    goal: Goal = "max"


class Margins(StrictStruct, frozen=True):
    difference: Bound | None = None
    ratio: Bound | None = None


class ComparisonRequest(ParameterSelection, frozen=True):
    control: str | None = None
    allocation: dict[str, Positive] | None = None
    margin: Bound | Margins | None = None
    level: CredibleLevel | None = None


class ChoiceQuery(SharedViewQuery, frozen=True):
    include: str = ""


class ChoiceRequest(ParameterSelection, frozen=True):
    x: list[Real] | None = None
    n: SampleCount = 1
    seed: Seed | None = None


class RankingRequest(BeliefSelection, frozen=True):
    goal: Goal = "max"
    level: CredibleLevel | None = None


class ElicitationRequest(PriorStatement, frozen=True, kw_only=True):
    family: str
    known: KnownInput = None


class PriorFitRequest(BeliefSelection, frozen=True):
    family: str | None = None
    known: KnownInput = None
    batches: list[dict[str, Any]] | None = None


def get_model_choice(query: ViewQuery) -> ModelChoice:
    """Return the model that `query` asks for. A question without that parameter uses the stored posterior."""
    return query.model if isinstance(query, ModelQuery) else "constant"


def _build_range(
    low_name: str, low: float | None, high_name: str, high: float | None
) -> tuple[float, float] | None:
    """Return (`low`, `high`), with an infinity for an absent bound, or None if both are absent."""
    if low is None and high is None:
        return None
    if low is not None and high is not None and low > high:
        raise Invalid(
            f"{low_name} is {format_value(low)}; "
            f"expected no more than {high_name}, which is {format_value(high)}"
        )
    return -math.inf if low is None else low, math.inf if high is None else high
