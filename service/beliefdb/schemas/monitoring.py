"""The requests and the responses of checks and aggregations, which the server and the client share."""

from typing import Literal, override

from beliefdb import limits
from beliefdb.errors import Invalid
from beliefdb.schemas.alert_rule import AlertRule, MinCount, Threshold
from beliefdb.schemas.field_types import AlertFields, Hyperparameters, JsonObject, PriorInput, Totals
from beliefdb.schemas.query_parameters import (
    CredibleLevel,
    ModelChoice,
    PageSize,
    SelectionQuery,
    SharedViewQuery,
)
from beliefdb.schemas.responses import Estimate, ModelName, Number, Receipt, ResponseStruct
from beliefdb.schemas.selection import BeliefSelection, Selection

CheckStatus = Literal["firing", "ok", "no_data"]


class CheckQuery(SelectionQuery, frozen=True):
    """The query of checks. It has every field of an `AlertRule`."""

    above: Threshold | None = None
    below: Threshold | None = None
    probability: CredibleLevel | None = None
    parameter: str | None = None
    min_count: MinCount | None = None
    model: ModelChoice | None = None
    format: Literal["json", "prometheus"] = "json"
    status: CheckStatus | None = None
    after: str | None = None
    limit: PageSize | None = None

    def __post_init__(self) -> None:
        if self.above is not None and self.below is not None:
            raise Invalid("above and below are both set; expected one of them")
        if self.format == "prometheus" and (self.status, self.after, self.limit) != (None, None, None):
            raise Invalid(
                'format is "prometheus", which gives every check; expected no status, after or limit'
            )

    @property
    def has_rule(self) -> bool:
        """Whether the query states what to check, so that stored rules do not apply."""
        return (self.above, self.below, self.parameter) != (None, None, None)

    def get_max_row_count(self) -> int:
        """Return the number of beliefs that one response can cover."""
        if self.format == "prometheus" or self.status:
            return limits.MAX_MONITORED_BELIEFS
        return self.limit or limits.DEFAULT_PAGE_SIZE

    def override_alert(self, stored_alert: JsonObject | None) -> JsonObject | None:
        """Return the query's own rule, or else `stored_alert` with the fields that the query sets."""
        fields = {
            field: value
            for field in AlertRule.__struct_fields__
            if (value := getattr(self, field)) is not None
        }
        if self.has_rule:
            return fields
        if stored_alert is None:
            return None
        alert = stored_alert | fields
        if self.since is not None:
            alert.pop("last", None)
        return alert


class Check(Receipt, frozen=True, kw_only=True):
    """The result of the rule `alert` for one belief. `mean` is the current estimate of `parameter`.

    If the rule cannot be evaluated, `status` is no_data and `error` has the cause.
    """

    labels: dict[str, str]
    status: CheckStatus
    probability: Number
    model: ModelName | None
    alert: AlertFields | None = None
    parameter: str | None = None
    mean: Number = None
    display: dict[str, str] | None = None
    error: str | None = None


class CheckListResponse(ResponseStruct, frozen=True, kw_only=True):
    """`skipped_count` is the number of examined beliefs that have no rule, and so no check."""

    checks: list[Check]
    next: str | None
    skipped_count: int = 0


class AggregationQuery(SharedViewQuery, frozen=True):
    include: str = ""
    parameter: str | None = None


class AggregationRequest(BeliefSelection, frozen=True):
    """The selection, the keys of the labels that define a group, and the prior of each group."""

    group_by: list[str] | None = None
    prior: PriorInput = None

    @override
    def get_selection(self) -> Selection:
        """Return the validated selection, which by default has every belief."""
        is_default = self.beliefs is None and self.prefix is None and not self.labels
        return Selection() if is_default else super().get_selection()


class AggregateGroup(ResponseStruct, frozen=True, kw_only=True):
    """The summed totals of the beliefs with `labels`. A null value stands for beliefs without that label."""

    labels: dict[str, str | None]
    belief_count: int
    totals: Totals
    posterior: Hyperparameters
    proper: bool
    estimates: dict[str, Estimate]
    map: JsonObject | None = None
    categories_omitted: int = 0


class AggregationResponse(ResponseStruct, frozen=True, kw_only=True):
    """The groups in the order of their labels. `display` has the names that all of the beliefs share."""

    family: str
    prior: Hyperparameters
    level: float
    groups: list[AggregateGroup]
    display: dict[str, str] | None = None
