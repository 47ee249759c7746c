"""The results of checks as Prometheus gauges."""

import re
from functools import lru_cache

from beliefdb.schemas.monitoring import Check

# Labels that identify a belief or a target, or that have a meaning to Prometheus.
_RESERVED_LABEL_NAMES = frozenset(["name", "job", "instance", "alertname", "alertstate", "le", "quantile"])
_INVALID_CHARACTER_PATTERN = re.compile(r"[^A-Za-z0-9_]")


def render_gauges(checks: list[Check]) -> bytes:
    """Return `checks` in the Prometheus text format. A check without data has no sample of the probability.

    prometheus_client would validate and escape the labels again for every sample, at five times the cost.
    """
    firing = [_format_header("firing", "1 if the belief's check is firing, and otherwise 0.")]
    probability = [_format_header("probability", "The probability that the belief is past its limit.")]
    no_data = [_format_header("no_data", "1 if the check has no result, and otherwise 0.")]
    for check in checks:
        labels = _format_labels(check)
        firing.append(f"beliefdb_check_firing{labels} {float(check.status == 'firing')}\n")
        no_data.append(f"beliefdb_check_no_data{labels} {float(check.status == 'no_data')}\n")
        if check.probability is not None:
            probability.append(f"beliefdb_check_probability{labels} {check.probability}\n")
    return "".join(firing + probability + no_data).encode()


def _format_header(suffix: str, description: str) -> str:
    """Return the comment lines that declare the gauge whose name ends in `suffix`."""
    return f"# HELP beliefdb_check_{suffix} {description}\n# TYPE beliefdb_check_{suffix} gauge\n"


def _format_labels(check: Check) -> str:
    """Return the labels and the name of the belief of `check`, sorted and in braces."""
    labels = zip(_convert_label_names(tuple(check.labels)), check.labels.values(), strict=True)
    pairs = [f'{name}="{_escape_value(value)}"' for name, value in sorted([("name", check.name), *labels])]
    return "{" + ",".join(pairs) + "}"


def _escape_value(value: str) -> str:
    """Escape the three characters that the text format reserves in a label's `value`."""
    return value.replace("\\", r"\\").replace("\n", r"\n").replace('"', r"\"")


@lru_cache(maxsize=256)
def _convert_label_names(keys: tuple[str, ...]) -> tuple[str, ...]:
    """Return a distinct Prometheus label name for each of `keys`. A key that is a usable name is kept."""
    names = {key: key for key in keys if _convert_label_name(key) == key}
    for key in sorted(set(keys) - set(names)):
        name = _convert_label_name(key)
        while name in names.values():
            name += "_"
        names[key] = name
    return tuple(names[key] for key in keys)


def _convert_label_name(key: str) -> str:
    """Return `key` as a label name that every version of Prometheus accepts, and that is not reserved."""
    name = _INVALID_CHARACTER_PATTERN.sub(
        lambda match: "_" if match[0].isascii() else f"_{ord(match[0]):x}", key
    )
    return name if name[:1].isalpha() and name not in _RESERVED_LABEL_NAMES else f"label_{name}"
