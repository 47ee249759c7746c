"""The response bodies. The server encodes these structs, and the client decodes into them."""

from datetime import datetime
from functools import cache
from typing import Any, Literal, Self

from msgspec import Struct, defstruct
from msgspec.structs import asdict

from beliefdb.schemas.field_types import AlertFields, Hyperparameters, JsonObject, KnownConstants, Totals

# None represents a number that does not exist or that overflows a double.
Number = float | None
Interval = tuple[Number, Number]
ModelName = Literal["constant", "dynamic"]


class ResponseStruct(Struct, frozen=True, kw_only=True, omit_defaults=True, repr_omit_defaults=True):
    """The base class of responses. An optional field is omitted from the JSON while it has its default."""

    def with_explicit_nulls(self, *field_names: str) -> Self:
        """Return a copy that encodes the optional fields `field_names` as null when they are None."""
        if all(getattr(self, field_name) is not None for field_name in field_names):
            return self
        response: Self = _require_fields(type(self), field_names)(**asdict(self))
        return response


@cache
def _require_fields(struct_type: type, field_names: tuple[str, ...]) -> Any:
    """Return a subclass of `struct_type` in which `field_names` have no default, and so are never omitted."""
    return defstruct(struct_type.__name__, field_names, bases=(struct_type,), kw_only=True)


# Beliefs


class Receipt(ResponseStruct, frozen=True, kw_only=True):
    """Identifies one version of a belief. It proves later that the history up to it is unchanged."""

    name: str
    version: int
    hash: str
    recorded_at: datetime
    view: JsonObject | None = None


class WriteReceipt(Receipt, frozen=True, kw_only=True):
    """The receipt of one batch of a bulk request. `replayed` is true if its key had been used."""

    replayed: bool


class Estimate(ResponseStruct, frozen=True, kw_only=True):
    """The summary of one parameter's marginal posterior."""

    mean: Number
    median: Number
    mode: Number
    sd: Number
    interval: Interval | None
    hdi: list[Interval] | None = None
    mle: Number = None
    wald_interval: Interval | None = None
    distribution: JsonObject | None = None


class RecentPeriod(ResponseStruct, frozen=True, kw_only=True):
    """One period's data, with each parameter's maximum likelihood estimate from that period alone."""

    observed_at: datetime
    totals: Totals
    mle: dict[str, Number]


class RecentPeriods(ResponseStruct, frozen=True, kw_only=True):
    """The latest `periods` of a trend, whose unit is `period`."""

    period: str
    periods: list[RecentPeriod]


class BeliefResponse(Receipt, frozen=True, kw_only=True):
    """A belief at one version."""

    family: str
    description: str | None
    rationale: str | None
    labels: dict[str, str]
    display: dict[str, str]
    alert: AlertFields | None
    archived: bool
    known: KnownConstants
    prior: Hyperparameters
    totals: Totals
    posterior: Hyperparameters
    proper: bool
    level: float
    estimates: dict[str, Estimate]
    map: JsonObject | None = None
    categories_omitted: int = 0
    model: ModelName | None = None
    current: dict[str, Estimate] | None = None
    recent: RecentPeriods | None = None
    surprise: Number = None
    log_evidence: Number = None


class BeliefListResponse(ResponseStruct, frozen=True, kw_only=True):
    beliefs: list[BeliefResponse]
    next: str | None


class PreviewedPosterior(ResponseStruct, frozen=True, kw_only=True):
    """The posterior that a bulk request would give to a belief, with 95% intervals."""

    posterior: Hyperparameters
    proper: bool
    estimates: dict[str, Estimate]


class BulkObservationResponse(ResponseStruct, frozen=True, kw_only=True):
    """One item for each batch: in `receipts`, or in `replayed` after a dry run, which can add `totals`."""

    receipts: list[WriteReceipt] | None = None
    replayed: list[bool] | None = None
    totals: dict[str, Totals] | None = None
    posteriors: dict[str, PreviewedPosterior] | None = None


# History


class EntryOrigin(ResponseStruct, frozen=True, kw_only=True):
    """The import and the range of `lines` that a batch came from, or the import that an entry `undoes`."""

    import_id: str | None = None
    file: str | None = None
    lines: tuple[int, int] | None = None
    undoes: str | None = None


class Entry(ResponseStruct, frozen=True, kw_only=True):
    """One version in a belief's history. The optional fields depend on `kind` and on the query."""

    version: int
    kind: str
    recorded_at: datetime
    observed_at: datetime | None
    actor: str | None
    key: str | None
    revision: int | None = None
    note: str | None
    statistics: Totals | None
    totals: Totals
    posterior: Hyperparameters
    proper: bool
    retracted_by: int | None
    redacted_by: int | None
    previous_hash: str | None
    hash: str
    family: str | None = None
    known: KnownConstants | None = None
    prior: Hyperparameters | None = None
    description: str | None = None
    rationale: str | None = None
    labels: dict[str, str] | None = None
    display: dict[str, str] | None = None
    alert: AlertFields | None = None
    reason: str | None = None
    retracts: int | None = None
    redacts: int | None = None
    origin: EntryOrigin | None = None
    batch: JsonObject | None = None
    estimates: dict[str, Estimate] | None = None
    map: JsonObject | None = None
    categories_omitted: int = 0
    model: ModelName | None = None
    surprise: Number = None
    log_evidence: Number = None


class HistoryResponse(ResponseStruct, frozen=True, kw_only=True):
    entries: list[Entry]
    next: int | None
    model: ModelName | None = None


class KeyedBatch(ResponseStruct, frozen=True, kw_only=True):
    """The latest batch of one key. `batch` is null after a redaction.

    `undone` is true if the undo of an import retracted it.
    """

    key: str
    revision: int | None = None
    version: int
    retracted_by: int | None
    note: str | None
    batch: JsonObject | None
    origin: EntryOrigin | None = None
    undone: bool = False


class BatchListResponse(ResponseStruct, frozen=True, kw_only=True):
    batches: list[KeyedBatch]
    next: str | None


class ReceiptListResponse(ResponseStruct, frozen=True, kw_only=True):
    receipts: list[Receipt]
    next: str | None


class VerificationResponse(ResponseStruct, frozen=True, kw_only=True):
    """The number of `entries` that were verified, or the first invalid `version` and the `reason`."""

    ok: bool
    entries: int | None = None
    version: int | None = None
    reason: str | None = None
    next: int | None = None

    def __bool__(self) -> bool:
        return self.ok


# Questions about one belief


class ProbabilityResponse(Receipt, frozen=True, kw_only=True):
    model: ModelName
    parameter: str
    probability: float
    display: dict[str, str] | None = None


class QuantilesResponse(Receipt, frozen=True, kw_only=True):
    model: ModelName
    parameter: str
    q: list[float]
    quantiles: list[Number]


class PredictionResponse(Receipt, frozen=True, kw_only=True):
    """The predictive distribution of a number, or the `probabilities` of the next outcome."""

    model: ModelName
    mean: Number = None
    sd: Number = None
    interval: Interval | None = None
    level: Number = None
    probability: Number = None
    probabilities: dict[str, float] | None = None
    rest: Number = None
    # The predicted quantity by its display name, such as "sepsis cases in 20 admissions", if it has one.
    subject: str | None = None


class SamplesResponse(Receipt, frozen=True, kw_only=True):
    model: ModelName
    seed: int
    samples: dict[str, list[int | float | str | None]]


class DensityResponse(Receipt, frozen=True, kw_only=True):
    parameter: str
    x: list[float]
    prior: list[Number] | None
    likelihood: list[Number] | None
    posterior: list[Number]


class Scenario(ResponseStruct, frozen=True, kw_only=True):
    """The posterior under one prior of a what-if question."""

    prior: Hyperparameters
    totals: Totals
    posterior: Hyperparameters
    proper: bool
    estimates: dict[str, Estimate]
    log_bayes_factor: Number
    effective_sample_size: Number = None
    sample_size_definition: str | None = None
    elir_sample_size: Number = None
    map: JsonObject | None = None
    categories_omitted: int = 0


class WhatIfResponse(Receipt, frozen=True, kw_only=True):
    level: float
    results: list[Scenario]


class ChangePointCandidate(ResponseStruct, frozen=True, kw_only=True):
    observed_at: datetime
    probability: float


class ChangePointResponse(Receipt, frozen=True, kw_only=True):
    model: ModelName
    period: str
    changes: list[ChangePointCandidate]
    candidates: int
    log_bayes_factor: Number


class CurrentEstimate(ResponseStruct, frozen=True, kw_only=True):
    """The parameter's level after the last period."""

    mean: Number
    median: Number
    sd: Number
    interval: Interval | None


class PeriodEstimate(ResponseStruct, frozen=True, kw_only=True):
    """The parameter's level after one period."""

    mean: Number
    interval: Interval | None


class TrendPeriod(ResponseStruct, frozen=True, kw_only=True):
    """One period. `predictive_interval` is for its `mle`, and like `surprise` uses earlier periods only."""

    observed_at: datetime
    totals: Totals
    mle: Number
    estimate: PeriodEstimate
    predictive_interval: Interval | None
    surprise: Number


class TrendResponse(Receipt, frozen=True, kw_only=True):
    """`log_bayes_factor` is against a constant parameter, and `period` is the unit of `periods`."""

    model: ModelName
    log_bayes_factor: Number
    parameter: str
    level: float
    period: str
    current: CurrentEstimate
    periods: list[TrendPeriod]
    display: dict[str, str] | None = None


class PenalizedResponse(Receipt, frozen=True, kw_only=True):
    coefficients: dict[str, Number]


# Questions about several beliefs


class ComparisonResult(Receipt, frozen=True, kw_only=True):
    """`observed` is from the data alone. `probability_best_with_data` leaves out any beliefs without data."""

    has_data: bool
    observed: Number
    probability_best: Number
    expected_loss: Number
    probability_best_with_data: Number = None


class Contrast(ResponseStruct, frozen=True, kw_only=True):
    """The difference or the ratio of a belief to the control. `median` is present if `mean` is null."""

    mean: Number
    interval: Interval
    median: Number = None
    margin: Number = None
    probability: Number = None


class ArmContrast(ResponseStruct, frozen=True, kw_only=True):
    """One belief against the control. A contrast is null if it is undefined or cannot be computed."""

    name: str
    difference: Contrast | None
    ratio: Contrast | None


class Decision(ResponseStruct, frozen=True, kw_only=True):
    """A decision that is valid however often it is read. With `needs_more_data`, only data is lacking."""

    status: Literal["continue", "winner", "equivalent"]
    winner: str | None
    reason: str
    needs_more_data: bool = False


class SampleRatio(ResponseStruct, frozen=True, kw_only=True):
    """The test of the sample sizes against the allocation. `p_value` is null if they are not counts."""

    p_value: Number
    mismatch: bool


class ComparisonResponse(ResponseStruct, frozen=True, kw_only=True):
    """`difference` and `ratio` repeat the only contrast if there are exactly two beliefs.

    With `is_log_median`, the parameter is the logarithm of a median, and each `ratio` is that of the medians.
    """

    parameter: str
    is_proportion: bool
    is_log_median: bool
    goal: str
    level: float
    control: str
    decision: Decision
    warnings: list[str]
    results: list[ComparisonResult]
    contrasts: list[ArmContrast]
    sample_ratio: SampleRatio | None = None
    difference: Contrast | None = None
    ratio: Contrast | None = None
    display: dict[str, str] | None = None


class ChoiceResponse(ResponseStruct, frozen=True, kw_only=True):
    parameter: str
    seed: int
    choices: list[str]
    propensities: dict[str, float] | None = None
    receipts: list[Receipt]


class RankedUnit(Receipt, frozen=True, kw_only=True):
    rank: int | None
    rank_interval: tuple[int, int] | None = None
    raw: Number
    shrunk: Number
    totals: Totals
    posterior: Hyperparameters
    proper: bool
    estimates: dict[str, Estimate]
    surprise: Number
    false_discovery_rate: Number
    unusual: bool | None


class RankingResponse(ResponseStruct, frozen=True, kw_only=True):
    prior: Hyperparameters
    effective_sample_size: Number
    sample_size_definition: str
    family: str
    pooled: list[str]
    parameter: str
    level: float
    units: list[RankedUnit]
    display: dict[str, str] | None = None


# Trials


class PredictiveSuccessResponse(Receipt, frozen=True, kw_only=True):
    parameter: str
    probability: float


class DesignLook(ResponseStruct, frozen=True, kw_only=True):
    """The inclusive ranges of cumulative counts that stop a trial. A null end is unbounded."""

    sample_size: float
    success_counts: tuple[int, int | None] | None
    futility_counts: tuple[int, int | None] | None


class DesignResult(ResponseStruct, frozen=True, kw_only=True):
    true_value: float
    success_probability: float
    futility_probability: float
    expected_sample_size: float


class DesignResponse(ResponseStruct, frozen=True, kw_only=True):
    looks: list[DesignLook]
    results: list[DesignResult]


# Priors


class PriorResponse(ResponseStruct, frozen=True, kw_only=True):
    """An elicited or fitted prior. A fit adds `family`, and `receipts` if it used stored beliefs."""

    prior: Hyperparameters
    effective_sample_size: Number
    sample_size_definition: str
    elir_sample_size: Number = None
    predictive_prior: Hyperparameters | None = None
    family: str | None = None
    receipts: list[Receipt] | None = None


class PreviewResponse(ResponseStruct, frozen=True, kw_only=True):
    """The state of a belief before any data."""

    family: str
    prior: Hyperparameters
    totals: Totals
    posterior: Hyperparameters
    proper: bool
    level: float
    estimates: dict[str, Estimate]
    effective_sample_size: Number = None
    sample_size_definition: str | None = None
    elir_sample_size: Number = None
    categories_omitted: int = 0


# The service


class FamilyDescription(ResponseStruct, frozen=True, kw_only=True):
    """A family, with the JSON Schemas of its prior, known constants and batch."""

    name: str
    description: str
    presets: list[str]
    takes_mixtures: bool
    # Whether an interval, with a sample size if the prior has `kappa`, is enough to elicit a prior.
    can_elicit: bool
    # Empty if the parameters are named by each belief.
    parameters: list[str]
    forms: list[list[str]]
    schemas: dict[str, JsonObject]
    example: JsonObject


class FamilyListResponse(ResponseStruct, frozen=True, kw_only=True):
    families: list[FamilyDescription]


class HealthResponse(ResponseStruct, frozen=True, kw_only=True):
    ok: bool


class ProblemResponse(ResponseStruct, frozen=True, kw_only=True):
    """An error in the format of RFC 9457. The optional fields locate the cause in the request."""

    type: str
    title: str
    status: int
    code: str
    detail: str
    index: int | None = None
    field: str | None = None
    related_field: str | None = None
    row_index: int | None = None
