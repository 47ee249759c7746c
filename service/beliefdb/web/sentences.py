"""Sentences that describe a prediction, an alert rule or a view to readers without statistical training."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

import msgspec

from beliefdb.client.formatting import format_interval, format_number, format_percent, format_probability
from beliefdb.schemas.alert_rule import AlertRule
from beliefdb.schemas.responses import PredictionResponse
from beliefdb.web.value_formatting import format_date
from beliefdb.web.wording import Wording

_PREDICTION_OPENINGS = {
    "trials": "In {} more {trials}",
    "exposure": "In an exposure of {}",
    "x": "At {}",
    "parameter": "For the next {}",
}
_WINDOW_PHRASES = {
    "since": "from {}",
    "last": "in the last {}",
    "until": "before {}",
    "half_life": "weighted with a half-life of {}",
}


def describe_prediction(prediction: PredictionResponse, target: dict[str, Any], wording: Wording) -> str:
    """Return a sentence with the prediction for `target`, the query parameters that size the future data."""
    if prediction.probabilities is not None:
        top_outcomes = sorted(prediction.probabilities.items(), key=lambda item: -item[1])[:3]
        phrases = [f"“{outcome}” {format_probability(probability)}" for outcome, probability in top_outcomes]
        return f"Next: {', '.join(phrases) or 'anything'}."
    openings = (
        text.format(target[field], trials=wording.get_noun("trials"))
        for field, text in _PREDICTION_OPENINGS.items()
        if field in target
    )
    low, high = prediction.interval or (None, None)
    expected = format_number(low) if low == high else format_interval(prediction.interval)
    for size_field, count_field in (("trials", "successes"), ("exposure", "events")):
        if size_field in target:
            expected += f" {wording.get_noun(count_field)}"
    return f"{next(openings, 'Next')}, expect {expected} ({format_percent(prediction.level or 0)} sure)."


def describe_alert_condition(alert: Mapping[str, Any], wording: Wording, default_parameter: str) -> str:
    """Return the clause whose probability the rule `alert` tests, such as "the rate is above 3"."""
    rule = msgspec.convert(alert, AlertRule)
    parameter = rule.parameter or default_parameter
    direction, threshold = ("above", rule.above) if rule.below is None else ("below", rule.below)
    if threshold is None:
        return f"“{parameter}” holds"
    value = format_percent(threshold) if wording.is_percent(parameter) else f"{threshold:,.12g}"
    clause = wording.describe_value(parameter, f"{direction} {value}")
    window = describe_window({"last": rule.last, "half_life": rule.half_life})
    return f"{clause} (for data {window})" if window else clause


def describe_window(view: Mapping[str, Any]) -> str:
    """Return a phrase for the window in `view`, such as "from 1 Jan 2025 and before 1 Jul 2025"."""
    phrases = []
    for field, phrase in _WINDOW_PHRASES.items():
        if text := view.get(field):
            is_time = field in ("since", "until")
            phrases.append(phrase.format(format_date(datetime.fromisoformat(text)) if is_time else text))
    return " and ".join(phrases)
