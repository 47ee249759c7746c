"""The results of checks and aggregations, with their tables for terminals and notebooks."""

from collections import Counter
from collections.abc import Iterator

from beliefdb.client.formatting import (
    TextTable,
    format_headline_cells,
    format_inline,
    format_number,
    format_percent,
    format_probability,
    render_html,
    render_text,
)
from beliefdb.schemas.display_names import get_display_name, rename_fields
from beliefdb.schemas.monitoring import AggregateGroup, AggregationResponse, Check, CheckListResponse

_STATUS_ORDER = ("firing", "no_data", "ok")
_MAX_LISTED_ERRORS = 5
_MAX_SHOWN_PROBABILITY = 0.999


class CheckReport(CheckListResponse, frozen=True, kw_only=True):
    """The checks of a whole selection, over which it iterates."""

    @property
    def firing(self) -> list[Check]:
        """The checks that are firing."""
        return [check for check in self.checks if check.status == "firing"]

    def __iter__(self) -> Iterator[Check]:
        return iter(self.checks)

    def __str__(self) -> str:
        return render_text(tabulate_checks(self))

    def _repr_html_(self) -> str:
        return render_html(tabulate_checks(self))


class Aggregation(AggregationResponse, frozen=True, kw_only=True):
    def __str__(self) -> str:
        return render_text(tabulate_aggregation(self))

    def _repr_html_(self) -> str:
        return render_html(tabulate_aggregation(self))


def tabulate_checks(report: CheckListResponse, includes_ok: bool = False) -> TextTable:
    """Return a row for each check that needs attention, most probable first, and the count by status."""
    checks = [check for check in report.checks if includes_ok or check.status != "ok"]
    checks.sort(key=_get_sort_key)
    counts = Counter(check.status for check in report.checks)
    footnotes = [f"Firing: {counts['firing']:,}. No data: {counts['no_data']:,}. OK: {counts['ok']:,}."]
    if report.skipped_count:
        footnotes.append(f"Not checked, because they have no alert rule: {report.skipped_count:,}.")
    failures = [check for check in checks if check.error]
    footnotes += [f"Cannot check {check.name}: {check.error}" for check in failures[:_MAX_LISTED_ERRORS]]
    if len(failures) > _MAX_LISTED_ERRORS:
        footnotes.append(f"Other beliefs that cannot be checked: {len(failures) - _MAX_LISTED_ERRORS:,}.")
    header = ["belief", "status", "condition", "probability", "now", "model"] if checks else []
    return TextTable(header=header, rows=[_format_check_row(check) for check in checks], footnotes=footnotes)


def tabulate_aggregation(aggregation: AggregationResponse) -> TextTable:
    """Return a row for each group, with its first estimate or its most probable hypothesis."""
    header = [*aggregation.groups[0].labels, "beliefs", "data", "parameter", "mean"]
    return TextTable(
        [f"{aggregation.family}, with the prior {format_inline(aggregation.prior)} for each group"],
        [*header, f"{format_percent(aggregation.level)} interval"],
        [_format_group_row(group, aggregation.display or {}) for group in aggregation.groups],
    )


def _get_sort_key(check: Check) -> tuple[int, float, float]:
    """Return a key that orders by status, by the probability as shown, and by how extreme the estimate is."""
    direction = 1 if (check.alert or {}).get("above") is None else -1
    probability = min(check.probability or 0, _MAX_SHOWN_PROBABILITY)
    return _STATUS_ORDER.index(check.status), -probability, direction * (check.mean or 0)


def _format_check_row(check: Check) -> list[str]:
    """Return the cells for `check`."""
    alert = check.alert or {}
    words = [get_display_name(check.display, check.parameter or alert.get("parameter") or "")]
    words += [
        f"{relation} {format_inline(alert[relation])}"
        for relation in ("above", "below")
        if alert.get(relation) is not None
    ]
    return [
        check.name,
        check.status,
        " ".join(filter(None, words)),
        "-" if check.probability is None else format_probability(check.probability),
        format_number(check.mean),
        check.model or "-",
    ]


def _format_group_row(group: AggregateGroup, display: dict[str, str]) -> list[str]:
    """Return the cells for `group`."""
    scalar_totals = {
        field: total for field, total in group.totals.items() if not isinstance(total, dict | list)
    }
    row = ["(none)" if value is None else value for value in group.labels.values()]
    row += [f"{group.belief_count:,}", format_inline(rename_fields(scalar_totals, display))]
    return row + format_headline_cells(group.estimates, group.posterior, display)
