"""The figures of a belief's page: the trend, and one other that the visitor selects."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from beliefdb.client import Belief, Client, Entry
from beliefdb.errors import Invalid, TooLarge
from beliefdb.stats.families import FAMILIES
from beliefdb.web.sentences import describe_prediction
from beliefdb.web.summaries import BeliefSummary

_TITLES_BY_KIND = {
    "update": "Prior to posterior",
    "predictive": "Prediction",
    "trajectory": "Trajectory",
    "sequence": "Sequence",
    "priors": "Other priors",
}


class Prediction(NamedTuple):
    """The query parameters that size the future data, and a sentence with the result or the problem."""

    target: dict[str, Any]
    sentence: str
    is_available: bool = False


class BeliefFigures(NamedTuple):
    """The kinds of figure on offer with their titles, and the queries of the figures to show."""

    titles_by_kind: dict[str, str]
    query: dict[str, Any]
    trend_query: dict[str, Any] | None
    prediction: Prediction | None


def select_figures(
    client: Client,
    belief: Belief,
    summary: BeliefSummary,
    entries: list[Entry],
    view: dict[str, Any],
    args: Mapping[str, str],
) -> BeliefFigures:
    """Return the figures of `belief`, which was read through `view`. `args` can select one by its kind."""
    # The browser requests the figures separately, and they must show the same version.
    if view.keys().isdisjoint(("half_life", "last")):
        view = view | {"version": belief.version}
    is_offered = {
        "predictive": belief.proper and (summary.has_data or not _has_window(view)),
        "trajectory": summary.has_data,
        "sequence": summary.has_data and belief.version > 1,
        "priors": summary.has_data,
    }
    titles_by_kind = {kind: title for kind, title in _TITLES_BY_KIND.items() if is_offered.get(kind, True)}
    kind = _select_kind(titles_by_kind, args)
    query = {"name": belief.name, **view}
    has_trend = belief.recent is not None and len(belief.recent.periods) > 1
    trend_query = query | {"kind": "trend"} if has_trend else None
    prediction = None
    if kind == "predictive":
        prediction = _predict_next_data(client, belief, summary, view, args)
        query |= prediction.target
    elif "parameter" in args:
        query["parameter"] = args["parameter"]
    elif summary.headline:
        query["parameter"] = summary.wording.get_figure_parameter(summary.headline.parameter)
    if kind in ("trajectory", "sequence"):
        query["by"] = "time" if _has_window(view) else _select_axis(entries, args.get("by"))
    return BeliefFigures(titles_by_kind, query | {"kind": kind}, trend_query, prediction)


def _has_window(view: Mapping[str, Any]) -> bool:
    """Return whether `view` selects or weights batches by their observation time."""
    return not view.keys().isdisjoint(("since", "until", "half_life", "last"))


def _select_kind(kinds: Mapping[str, str], args: Mapping[str, str]) -> str:
    """Return the kind of figure that `args` names, or whose own parameters it has, if it is in `kinds`."""
    default_kind = "trajectory" if "by" in args else "update"
    if not args.keys().isdisjoint(("trials", "exposure", "x")):
        default_kind = "predictive"
    kind = args.get("figure", default_kind)
    return kind if kind in kinds else "update"


def _select_axis(entries: list[Entry], requested_axis: str | None) -> str:
    """Return "time" or "version". The default is time if `entries` have several explicit dates."""
    if requested_axis in ("time", "version"):
        return requested_axis
    times = {entry.observed_at for entry in entries if entry.observed_at not in (None, entry.recorded_at)}
    return "time" if len(times) > 1 else "version"


def _predict_next_data(
    client: Client, belief: Belief, summary: BeliefSummary, view: dict[str, Any], args: Mapping[str, str]
) -> Prediction:
    """Return the prediction for the target in `args`, or for the family's default target."""
    target: dict[str, Any] = {}
    if default_prediction := FAMILIES[belief.family].labels.default_prediction:
        field, default_value = default_prediction
        target = {field: args.get(field, default_value)}
    if "dimensions" in belief.known:
        target = {"parameter": args.get("parameter", belief.known["dimensions"][0])}
    if "" in target.values():
        features = ", ".join(belief.known["features"])
        return Prediction(
            target, f"To predict, give a number for each feature, with commas between: {features}."
        )
    try:
        prediction = client.predict(belief.name, **target, **view)
    except (Invalid, TooLarge) as error:
        return Prediction(target, f"There is no prediction: {error}.")
    return Prediction(target, describe_prediction(prediction, target, summary.wording), is_available=True)
