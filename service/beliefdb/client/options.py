"""Define the types of the client's arguments, including the keyword arguments that methods share."""

from collections.abc import Iterable, Mapping
from datetime import date, timedelta
from typing import Any, Literal, TypedDict

Time = str | date
Goal = Literal["max", "min"]
ModelChoice = Literal["auto", "constant", "dynamic"]
ImageFormat = Literal["svg", "png"]
# The name of a preset, or hyperparameters.
Prior = str | Mapping[str, Any]
Labels = Mapping[str, str]


class ViewOptions(TypedDict, total=False):
    """Select and weight the data by time. `level` is the probability mass of credible intervals."""

    as_of: Time | None
    since: Time | None
    until: Time | None
    half_life: str | timedelta | None
    last: str | timedelta | None
    level: float | None


class BeliefViewOptions(ViewOptions, total=False):
    """Add `version`, which applies only to a request for one belief."""

    version: int | None


class ParameterViewOptions(BeliefViewOptions, total=False):
    """Add `parameter`, which selects one parameter, category or hypothesis."""

    parameter: str | None


class ModelOptions(BeliefViewOptions, total=False):
    """Add `model`, for a question about the present or the future."""

    model: ModelChoice | None


class ModelParameterOptions(ModelOptions, ParameterViewOptions, total=False):
    """Combine `model` and `parameter`."""


class PredictionOptions(ModelParameterOptions, total=False):
    """Add the description of the future data to predict."""

    trials: int | None
    exposure: float | None
    x: Iterable[float] | None
    category: str | None


class WritePreconditions(TypedDict, total=False):
    """Hold the idempotency `key` of a write, and the version that the belief must have for it to apply."""

    key: str | None
    expected_version: int | None


class MetadataPatch(WritePreconditions, total=False):
    """Hold the metadata to change, and the `reason` for the change."""

    description: str | None
    labels: Mapping[str, str | None] | None
    display: Mapping[str, str | None] | None
    alert: Mapping[str, Any] | None
    reason: str | None
