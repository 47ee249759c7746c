"""Conversion between a belief's metadata and the inputs of its form."""

from collections.abc import Iterable, Mapping
from typing import Any

from beliefdb.client.batch_schema import BatchSchema
from beliefdb.client.formatting import format_percent
from beliefdb.errors import Invalid, format_value
from beliefdb.schemas.alert_rule import AlertRule
from beliefdb.schemas.responses import BeliefResponse
from beliefdb.web.form_parser import Form, parse_percent, parse_required_number, split_lines
from beliefdb.web.value_formatting import format_exact
from beliefdb.web.wording import Wording

_DISPLAY_PREFIX = "display."
_ALERT_TEXT_FIELDS = "parameter", "last", "half_life", "model"


def list_display_fields(family: dict[str, Any], display: Iterable[str] = ()) -> list[str]:
    """Return the fields for which a form offers a display name: those in `display` or in the usual batch."""
    schema = BatchSchema(family)
    usual_fields = [name for name in schema.forms[0] if not schema.fields[name].container]
    return list(dict.fromkeys([*usual_fields, *display]))


def parse_display_names(form: Form, fields: Iterable[str]) -> dict[str, str]:
    """Return the display names that `form` gives to `fields`."""
    return {field: form[_DISPLAY_PREFIX + field] for field in fields if _DISPLAY_PREFIX + field in form}


def parse_label_lines(form: Form) -> dict[str, str]:
    """Return the labels of `form`, which has one KEY: VALUE on each line."""
    labels: dict[str, str] = {}
    for line in split_lines(form.get("labels", "")):
        key, colon, value = (part.strip() for part in line.partition(":"))
        if not colon or key in labels:
            message = f'labels has {format_value(line)}; expected each name once, as in "site: north"'
            raise Invalid(message, field="labels")
        labels[key] = value
    return labels


def format_metadata(belief: BeliefResponse) -> dict[str, str]:
    """Return the form that holds the metadata of `belief`, without its blank fields."""
    form = {
        "description": belief.description or "",
        "labels": "\n".join(f"{key}: {' '.join(value.splitlines())}" for key, value in belief.labels.items()),
        **{_DISPLAY_PREFIX + field: name for field, name in belief.display.items()},
        **_format_alert(belief),
    }
    return {name: text.strip().replace("\r\n", "\n") for name, text in form.items() if text.strip()}


def build_metadata_patch(form: Form, belief: BeliefResponse, display_fields: list[str]) -> dict[str, Any]:
    """Return the merge patch of the edits in `form`, which was opened on `belief`.

    It omits what was not edited, and so keeps the changes that others have made since.
    """
    old, new = (_parse_metadata(fields, belief, display_fields) for fields in (format_metadata(belief), form))
    patch = {field: value for field, value in new.items() if value != old[field]}
    for field in patch.keys() & {"labels", "display"}:
        keys = [*new[field], *old[field]]
        patch[field] = {
            key: new[field].get(key) for key in keys if new[field].get(key) != old[field].get(key)
        }
    return patch


def _parse_metadata(form: Form, belief: BeliefResponse, display_fields: list[str]) -> dict[str, Any]:
    """Return the metadata that `form` holds."""
    return {
        "description": form.get("description"),
        "labels": parse_label_lines(form),
        "display": parse_display_names(form, display_fields),
        "alert": _parse_alert(form, belief),
    }


def _parse_alert(form: Form, belief: BeliefResponse) -> dict[str, Any] | None:
    """Return the alert rule of `form`, with None for each absent field, or None if it has no alert."""
    if form.get("alert") != "on":
        return None
    alert: dict[str, Any] = dict.fromkeys(AlertRule.__struct_fields__)
    alert |= {field: form.get(f"alert.{field}") for field in _ALERT_TEXT_FIELDS}
    alert["probability"] = parse_percent(form, "alert.probability", "how sure the alert is")
    if "alert.min_count" in form:
        alert["min_count"] = parse_required_number(form, "alert.min_count", "the least amount of data")
    if belief.family != "hypotheses":
        parse_threshold = parse_percent if _has_percent_threshold(belief, alert) else parse_required_number
        direction = "below" if form.get("alert.direction") == "below" else "above"
        alert[direction] = parse_threshold(form, "alert.threshold", "the threshold")
    return alert


def _format_alert(belief: BeliefResponse) -> dict[str, str]:
    """Return the inputs that hold the alert rule of `belief`."""
    alert = belief.alert or {}
    form = {f"alert.{field}": alert.get(field, "") for field in _ALERT_TEXT_FIELDS}
    form["alert"] = "on" if alert else "off"
    form["alert.probability"] = format_percent(
        alert.get("probability", AlertRule().probability)
    ).removesuffix("%")
    if "min_count" in alert:
        form["alert.min_count"] = format_exact(alert["min_count"])
    for direction in alert.keys() & {"above", "below"}:
        format_threshold = format_percent if _has_percent_threshold(belief, alert) else format_exact
        form["alert.direction"] = direction
        form["alert.threshold"] = format_threshold(alert[direction]).removesuffix("%")
    return form


def _has_percent_threshold(belief: BeliefResponse, alert: Mapping[str, Any]) -> bool:
    """Return whether the threshold of `alert` is typed in percent."""
    return Wording.from_belief(belief).is_percent(alert.get("parameter") or next(iter(belief.estimates), ""))
