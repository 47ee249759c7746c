"""The contents of the dashboard."""

from collections import Counter
from datetime import datetime
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from beliefdb.client import Belief, Client
from beliefdb.errors import Refusal, TooLarge, Unavailable
from beliefdb.web.alerts import BeliefAlert, SelectionAlerts, describe_check, load_selection_alerts
from beliefdb.web.dashboard_filters import Filters
from beliefdb.web.selection_cache import SelectionCache
from beliefdb.web.selection_total import SelectionTotal, load_selection_total
from beliefdb.web.sparkline import Sparkline, build_sparkline
from beliefdb.web.summaries import SUMMARY_INCLUDES, BeliefSummary, summarize_belief
from beliefdb.web.value_formatting import format_date

_BELIEFS_PER_PAGE = 25
_TOP_ALERT_COUNT = 5
_MAX_GROUP_REQUEST_COUNT = 5


class DashboardRow(NamedTuple):
    """One belief of the dashboard."""

    belief: Belief
    summary: BeliefSummary
    sparkline: Sparkline | None


class Dashboard(NamedTuple):
    """A page of the selected beliefs, with the alerts, the name prefixes and the totals of them all."""

    rows: list[DashboardRow]
    has_more: bool
    alerts: SelectionAlerts | None
    alert_error: Refusal | None
    top_alerts: list[BeliefAlert]
    groups: list[str]
    totals: dict[str, SelectionTotal]


def load_dashboard(client: Client, filters: Filters, after: str) -> Dashboard:
    """Return the dashboard with the beliefs whose names sort after `after`."""
    fetch_count = _BELIEFS_PER_PAGE + 1
    beliefs = client.beliefs(
        **filters.to_list_arguments(), after=after, include=SUMMARY_INCLUDES, page_size=fetch_count
    )
    # This request comes first, because it validates the filters.
    page = list(islice(beliefs, fetch_count))
    cache = SelectionCache(filters.prefix)
    alerts = alert_error = None
    if not filters.archived:
        load_alerts = partial(load_selection_alerts, client, filters.prefix, filters.labels)
        try:
            alerts = cache.get_or_compute(("alerts", filters.labels), load_alerts, SelectionAlerts.is_expired)
        except (TooLarge, Unavailable) as error:
            alert_error = error
    firing = alerts.firing if alerts else {}
    if filters.firing:
        names = sorted(name for name in firing if name > after and filters.search.lower() in name.lower())
        page = [client.get(name, include=SUMMARY_INCLUDES) for name in names[:fetch_count]]
    has_more = len(page) == fetch_count
    return Dashboard(
        rows=[_build_row(belief) for belief in page[:_BELIEFS_PER_PAGE]],
        has_more=has_more,
        alerts=alerts,
        alert_error=alert_error,
        top_alerts=[
            describe_check(check, client.get(check.name))
            for check in islice(firing.values(), _TOP_ALERT_COUNT)
        ],
        groups=cache.get_or_compute(("groups", filters), partial(_find_groups, client, filters)),
        totals=_load_totals(client, cache, filters, page, is_whole_selection=not (after or has_more)),
    )


def _load_totals(
    client: Client, cache: SelectionCache, filters: Filters, page: list[Belief], is_whole_selection: bool
) -> dict[str, SelectionTotal]:
    """Return the totals of all the data and of the latest period in `page`, by title.

    There are none without a filter, because unrelated beliefs can have the same family.
    """
    selection: dict[str, Any] = {"prefix": filters.prefix or None, "labels": filters.labels or None}
    if filters.search or filters.firing:
        selection = {
            "beliefs": tuple(belief.name for belief in page) if is_whole_selection and len(page) > 1 else None
        }
    if filters.archived or not page or not any(selection.values()):
        return {}
    starts_by_title: dict[str, datetime | None] = {"All data": None}
    series = [belief.recent.periods for belief in page if belief.recent]
    if latest_starts := [periods[-1].observed_at for periods in series if len(periods) > 1]:
        starts_by_title = {
            f"From {format_date(max(latest_starts))} on": max(latest_starts),
            **starts_by_title,
        }
    totals = {
        title: cache.get_or_compute(
            ("total", frozendict(selection), since),
            partial(load_selection_total, client, selection, page[0], since),
        )
        for title, since in starts_by_title.items()
    }
    return {title: total for title, total in totals.items() if total}


def _build_row(belief: Belief) -> DashboardRow:
    """Summarize `belief`, which was read with `SUMMARY_INCLUDES`."""
    summary = summarize_belief(belief)
    sparkline = build_sparkline(belief.recent, summary.headline.parameter) if summary.headline else None
    return DashboardRow(belief, summary, sparkline)


def _find_groups(client: Client, filters: Filters) -> list[str]:
    """Return the first prefixes of several beliefs that extend that of `filters` to the next colon.

    Each request skips the rest of the group in which the previous one ended.
    """
    counts: Counter[str] = Counter()
    after = ""
    for _ in range(_MAX_GROUP_REQUEST_COUNT):
        beliefs = client.beliefs(**filters.to_list_arguments(), after=after, page_size=_BELIEFS_PER_PAGE)
        names = [belief.name for belief in islice(beliefs, _BELIEFS_PER_PAGE)]
        groups = [name[: name.find(":", len(filters.prefix)) + 1] for name in names]
        counts.update(filter(None, groups))
        if len(names) < _BELIEFS_PER_PAGE:
            break
        # A semicolon is the character after a colon. A group with one name so far may have more.
        after = groups[-1].removesuffix(":") + ";" if counts[groups[-1]] > 1 else names[-1]
    return [group for group, count in counts.items() if count > 1]
