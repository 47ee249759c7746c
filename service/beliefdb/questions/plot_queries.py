"""The query parameters of the figures."""

from typing import Annotated, Literal

from msgspec import Meta

from beliefdb.errors import Invalid
from beliefdb.questions.schemas import Goal, PredictionTargetQuery
from beliefdb.schemas.query_parameters import CalendarUnit, LevelQuery, SharedViewQuery
from beliefdb.schemas.selection import Selection
from beliefdb.validation.labels import parse_labels

Width = Annotated[int, Meta(ge=320, le=2000, description="a whole number from 320 to 2,000")]
PlotKind = Literal["update", "trajectory", "sequence", "predictive", "priors", "trend"]

DEFAULT_WIDTH = 720


class BeliefPlotQuery(PredictionTargetQuery, frozen=True):
    """`priors` is a list in JSON."""

    kind: PlotKind = "update"
    by: Literal["version", "time"] | None = None
    priors: str | None = None
    period: CalendarUnit | None = None
    width: Width = DEFAULT_WIDTH

    def check_parameters_match_kind(self) -> None:
        """Raise Invalid if a parameter is set that only other kinds of figure accept."""
        for name, value, kinds in (
            ("by", self.by, ["trajectory", "sequence"]),
            ("priors", self.priors, ["priors"]),
            ("period", self.period, ["trend"]),
            ("trials", self.trials, ["predictive"]),
            ("exposure", self.exposure, ["predictive"]),
            ("x", self.x, ["predictive"]),
            ("category", self.category, ["predictive"]),
        ):
            if value is not None and self.kind not in kinds:
                raise Invalid(f"{name} is for kind={' or '.join(kinds)}, and kind is {self.kind}")


class SelectionPlotQuery(SharedViewQuery, frozen=True):
    """`beliefs` holds names separated by slashes, which no name can contain."""

    beliefs: str | None = None
    prefix: str | None = None
    label: tuple[str, ...] = ()
    width: Width = DEFAULT_WIDTH

    def get_selection(self) -> Selection:
        """Return the validated selection."""
        names = None if self.beliefs is None else self.beliefs.split("/")
        return Selection.from_alternatives(names, self.prefix, parse_labels(self.label))


class ComparisonPlotQuery(SelectionPlotQuery, frozen=True):
    parameter: str | None = None


class RankingPlotQuery(SelectionPlotQuery, frozen=True):
    kind: Literal["ranking", "funnel"] = "ranking"
    goal: Goal = "max"


class PriorPlotQuery(LevelQuery, frozen=True, kw_only=True):
    """`prior` and `known` are JSON."""

    family: str
    prior: str
    known: str = "null"
    parameter: str | None = None
    width: Width = DEFAULT_WIDTH
