"""The names under which sentences, tables and figures show a belief's fields and parameters."""

from collections.abc import Collection, Mapping, Sequence

# A belief's `display`: names by field or parameter, such as {"successes": "sepsis cases"}.
type DisplayNames = Mapping[str, str]

# The numerator and the denominator of each parameter that is a ratio of totals.
_RATIO_FIELDS = {"p": ("successes", "trials"), "rate": ("events", "exposure")}
_SUMMARIES_OF_VALUES = ("mean", "median", "sd", "variance")


def get_display_name(display: DisplayNames | None, key: str) -> str:
    """Return the name of the field or parameter `key`, which a parameter can derive from those of fields."""
    if not display:
        return key
    if key in display:
        return display[key]
    fields = _RATIO_FIELDS.get(key, ())
    if any(field in display for field in fields):
        return " / ".join(display.get(field, field) for field in fields)
    if key in _SUMMARIES_OF_VALUES and "values" in display:
        return f"{key} of {display['values']}"
    return key


def describe_prediction_target(
    display: DisplayNames, key: str, fields: Collection[str], trials: int | None, exposure: float | None
) -> str:
    """Return a phrase such as "sepsis cases in 20 admissions", for a family with the prediction `fields`."""
    name = display.get(key, key)
    if "trials" in fields:
        return f"{name} in {trials or 1:,} {display.get('trials', 'trials')}"
    if "exposure" not in fields:
        return name
    if "exposure" in display:
        return f"{name} in {exposure or 1:g} {display['exposure']}"
    return f"{name} in an exposure of {exposure or 1:g}"


def rename_fields[Value](totals: Mapping[str, Value], display: DisplayNames) -> dict[str, Value]:
    """Return `totals` by display name. Its own names are kept if two fields have the same display name."""
    renamed = {display.get(field, field): value for field, value in totals.items()}
    return renamed if len(renamed) == len(totals) else dict(totals)


def intersect_display_names(displays: Sequence[DisplayNames]) -> dict[str, str]:
    """Return the names on which all of `displays` agree."""
    first, *others = displays or [{}]
    return {key: name for key, name in first.items() if all(other.get(key) == name for other in others)}
