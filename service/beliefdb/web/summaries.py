"""The summary of a belief that the dashboard and its own page show: a value, an interval and a sentence."""

from datetime import time
from typing import Any, NamedTuple

from beliefdb.client.formatting import describe_collinear_features, format_percent, format_probability
from beliefdb.schemas.responses import (
    BeliefResponse,
    Estimate,
    PreviewedPosterior,
    PreviewResponse,
    RecentPeriods,
    Scenario,
)
from beliefdb.web.value_formatting import capitalize_first, format_date, format_estimate
from beliefdb.web.wording import Wording

# The values of `include` with which to read a belief for `summarize_belief`.
SUMMARY_INCLUDES = "current", "recent"


class Headline(NamedTuple):
    """The formatted estimate of one parameter. A hypothesis has no interval."""

    parameter: str
    value: str
    low: str | None = None
    high: str | None = None


class BeliefSummary(NamedTuple):
    """What a belief says now. If its parameter varies over time, `average` is the posterior's headline."""

    wording: Wording
    headline: Headline | None
    average: Headline | None
    sentence: str
    has_data: bool
    # The label of the latest period, if the response has recent periods.
    latest_period: str | None


def summarize_belief(belief: BeliefResponse, parameter: str | None = None) -> BeliefSummary:
    """Summarize `parameter`, or the headline parameter, of a belief read with `SUMMARY_INCLUDES`."""
    wording = Wording.from_belief(belief)
    headline = find_headline(belief, wording, parameter)
    has_data = any(map(_is_nonzero, belief.totals.values()))
    latest_period = _format_latest_period(belief.recent)
    average = None
    opening = "" if has_data else "with no data, "
    if headline and belief.current and headline.parameter in belief.current:
        average, headline = headline, _format_headline(wording, headline.parameter, belief.current)
        opening = f"as of {latest_period}, "
    if headline is None:
        sentence = describe_collinear_features(belief) or explain_missing_estimate(belief.proper)
    else:
        sentence = describe_headline(headline, wording, belief.level, opening)
    return BeliefSummary(wording, headline, average, sentence, has_data, latest_period)


def find_headline(
    state: BeliefResponse | PreviewResponse | PreviewedPosterior | Scenario,
    wording: Wording,
    parameter: str | None = None,
) -> Headline | None:
    """Return the posterior's estimate of `parameter` or of the headline parameter, or None without one."""
    if not state.proper:
        return None
    if probabilities := state.posterior.get("probabilities"):
        hypothesis = parameter or max(probabilities, key=probabilities.get)
        return Headline(hypothesis, format_probability(probabilities[hypothesis]))
    parameter = parameter or wording.select_headline_parameter(state.estimates)
    return None if parameter is None else _format_headline(wording, parameter, state.estimates)


def describe_headline(headline: Headline, wording: Wording, level: float, opening: str = "") -> str:
    """Return a sentence that starts with `opening`, and states `headline` with its interval at `level`."""
    if headline.low is None:
        return capitalize_first(f"{opening}{wording.describe_value(headline.parameter, headline.value)}.")
    clause = wording.describe_value(headline.parameter, f"about {headline.value}")
    interval = f"{format_percent(level)} sure between {headline.low} and {headline.high}"
    return capitalize_first(f"{opening}{clause}; {interval}.")


def explain_missing_estimate(is_proper: bool) -> str:
    """Return a sentence that says why a belief has no headline."""
    return "No category has been seen yet." if is_proper else "There is no estimate until there is more data."


def _format_headline(wording: Wording, parameter: str, estimates: dict[str, Estimate]) -> Headline:
    """Return the headline of `parameter`, one of `estimates`."""
    return Headline(parameter, *format_estimate(estimates[parameter], wording.is_percent(parameter)))


def _format_latest_period(recent: RecentPeriods | None) -> str | None:
    """Return the label of the last of `recent`. Periods that all start a month are labelled as months."""
    if recent is None or not recent.periods:
        return None
    starts = [period.observed_at for period in recent.periods]
    if recent.period == "instant" and all(start.day == 1 and start.time() == time.min for start in starts):
        return format_date(starts[-1], "month")
    return format_date(starts[-1], recent.period)


def _is_nonzero(total: Any) -> bool:
    """Return whether `total`, which can be a vector, a matrix or a table, has a number other than 0."""
    if isinstance(total, list):
        return any(map(_is_nonzero, total))
    return bool(total)
