"""The sum of the data of a selection of beliefs, as the dashboard shows it."""

from datetime import datetime
from typing import Any, NamedTuple

from beliefdb.client import Belief, Client
from beliefdb.errors import Invalid, NotFound, TooLarge
from beliefdb.web.value_formatting import format_rounded
from beliefdb.web.wording import Wording


class SelectionTotal(NamedTuple):
    """The summed data of `belief_count` beliefs, and the headline parameter's `value` for that sum.

    It has no interval, which would ignore the variation between beliefs and between periods.
    """

    belief_count: int
    data: str
    value: str | None


def load_selection_total(
    client: Client, selection: dict[str, Any], member: Belief, since: datetime | None
) -> SelectionTotal | None:
    """Sum the data from `since` on, or return None if the beliefs' totals cannot be summed.

    `selection` holds arguments of `Client.aggregate`, and `member` is one of the beliefs that it selects.
    """
    try:
        aggregation = client.aggregate(
            **selection, prior=member.prior, include=["frequentist"] if member.estimates else (), since=since
        )
    except Invalid, NotFound, TooLarge:
        return None
    (group,) = aggregation.groups
    wording = Wording(member.family, member.known, aggregation.display or {})
    value = None
    parameter = wording.select_headline_parameter(group.estimates)
    if parameter is not None and (mle := group.estimates[parameter].mle) is not None:
        value = format_rounded(mle, wording.is_percent(parameter))
        if parameter != "p":
            value = wording.describe_value(parameter, value)
    return SelectionTotal(group.belief_count, wording.describe_totals(group.totals), value)
