"""The contents of the page that compares beliefs: the settings of an experiment, and its results."""

from decimal import Decimal
from typing import Any, NamedTuple

from msgspec.structs import replace

from beliefdb.client import Client
from beliefdb.client.comparison_formatting import tabulate_comparison
from beliefdb.client.formatting import TextTable
from beliefdb.errors import Invalid
from beliefdb.schemas.responses import ComparisonResponse
from beliefdb.web.form_parser import Form, parse_number
from beliefdb.web.selection_form import PageSelection
from beliefdb.web.wording import Wording

# The name of a belief follows this in the field of its planned share.
SHARE_PREFIX = "share:"
# Above this, the page has neither each arm's totals nor its planned share.
MAX_DETAILED_ARM_COUNT = 20


class IntervalBar(NamedTuple):
    """A difference from the control and its interval, in percent of an axis that has zero at 50."""

    low: float
    center: float
    high: float


class ComparisonPage(NamedTuple):
    """A comparison with its table, and by name each arm's amount of data and difference from the control."""

    comparison: ComparisonResponse
    table: TextTable
    wording: Wording
    parameters: list[str]
    totals: dict[str, str]
    bars: dict[str, IntervalBar]


def parse_experiment(form: Form) -> dict[str, Any]:
    """Return the arguments of `Client.compare` that the experiment's settings in `form` give."""
    allocation = {
        field.removeprefix(SHARE_PREFIX): parse_number(text.removesuffix("%"), field, "the planned share")
        for field, text in form.items()
        if field.startswith(SHARE_PREFIX)
    }
    settings = {field: form[field] for field in ("goal", "control", "parameter") if field in form}
    return settings | {"allocation": allocation or None, "margin": _parse_margin(form)}


def load_comparison(client: Client, selection: PageSelection, settings: dict[str, Any]) -> ComparisonResponse:
    """Compare the beliefs of `selection`. The default control has data, and is the first or is named so."""
    comparison = client.compare(**selection.to_client_arguments(), **settings)
    names = [arm.name for arm in comparison.results if arm.has_data] or [comparison.control]
    control = next((name for name in names if name.rpartition(":")[2].lower() == "control"), names[0])
    if "control" in settings or control == comparison.control:
        return comparison
    return client.compare(**selection.to_client_arguments(), **settings, control=control)


def build_comparison_page(
    client: Client, selection: PageSelection, comparison: ComparisonResponse
) -> ComparisonPage:
    """Return the page of `comparison`, with each arm's totals at the version that was compared."""
    control = client.get(comparison.control)
    wording = Wording(control.family, control.known, comparison.display or {})
    arms = [arm for arm in comparison.results if arm.has_data]
    totals = {
        arm.name: wording.describe_totals(client.get(arm.name, version=arm.version, **selection.view).totals)
        for arm in (arms if len(arms) <= MAX_DETAILED_ARM_COUNT else ())
    }
    parameters = list(dict.fromkeys([*control.estimates, comparison.parameter]))
    table = tabulate_comparison(_sort_arms(comparison))
    bars = _scale_differences(comparison, {row[0] for row in table.rows})
    return ComparisonPage(comparison, table, wording, parameters, totals, bars)


def _sort_arms(comparison: ComparisonResponse) -> ComparisonResponse:
    """Return `comparison` with the best observed value first."""
    sign = -1 if comparison.goal == "max" else 1
    results = sorted(comparison.results, key=lambda arm: (arm.observed is None, sign * (arm.observed or 0)))
    return replace(comparison, results=results)


def _parse_margin(form: Form) -> float | None:
    """Return the negligible difference, which `margin_points` gives in percentage points."""
    field = "margin_points" if "margin_points" in form else "margin"
    if field not in form:
        return None
    margin = parse_number(form[field], field, "the negligible difference")
    if margin < 0:
        raise Invalid(f"the negligible difference is {form[field]}; expected 0 or more", field=field)
    return margin if field == "margin" else float(Decimal(repr(margin)) / 100)


def _scale_differences(comparison: ComparisonResponse, names: set[str]) -> dict[str, IntervalBar]:
    """Return the bar of each of `names` that has a finite difference from the control, on one scale."""
    differences = {}
    for contrast in comparison.contrasts if comparison.control in names else ():
        if contrast.name in names and (difference := contrast.difference):
            center = difference.median if difference.mean is None else difference.mean
            values = [difference.interval[0], center, difference.interval[1]]
            if len(finite_values := [value for value in values if value is not None]) == len(values):
                differences[contrast.name] = finite_values
    extent = max((abs(value) for values in differences.values() for value in values), default=0) or 1
    return {
        name: IntervalBar(*(round(50 + 46 * (value / extent), 1) for value in values))
        for name, values in differences.items()
    }
