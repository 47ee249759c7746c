"""The alerts of a selection of beliefs, and of one belief."""

from collections import Counter
from datetime import datetime, timedelta
from typing import NamedTuple

from beliefdb.client import Belief, Client
from beliefdb.client.formatting import format_probability
from beliefdb.client.options import Labels
from beliefdb.schemas.monitoring import Check, CheckListResponse
from beliefdb.validation import timestamps
from beliefdb.web.sentences import describe_alert_condition
from beliefdb.web.value_formatting import capitalize_first, format_rounded
from beliefdb.web.wording import Wording

# The outcome of a rule with `last` or `half_life` can change with no write.
_MAX_MOVING_WINDOW_AGE = timedelta(minutes=1)


class SelectionAlerts(NamedTuple):
    """The firing checks by name, most probable first, and the number of checks with each status.

    `checked_at` is None unless a rule depends on the time.
    """

    firing: dict[str, Check]
    counts: Counter[str]
    checked_at: datetime | None

    def is_expired(self) -> bool:
        """Return whether the passing of time may have changed an outcome."""
        now = timestamps.get_current_time()
        return self.checked_at is not None and now - self.checked_at > _MAX_MOVING_WINDOW_AGE


class BeliefAlert(NamedTuple):
    """The `status` of the alert of belief `name`, a sentence that explains it, and the tested `value`."""

    name: str
    status: str
    sentence: str
    value: str | None = None


def load_selection_alerts(client: Client, prefix: str, labels: Labels) -> SelectionAlerts:
    """Evaluate the alert of each belief that has `prefix` and `labels`."""
    checked_at = timestamps.get_current_time()
    checks = client.checks(prefix or None, labels=labels).checks
    firing = sorted(
        (check for check in checks if check.status == "firing"), key=lambda check: -(check.probability or 0)
    )
    has_moving_window = any("age_from" in (check.view or ()) for check in checks)
    return SelectionAlerts(
        {check.name: check for check in firing},
        Counter(check.status for check in checks),
        checked_at if has_moving_window else None,
    )


def load_belief_alert(client: Client, belief: Belief) -> BeliefAlert | None:
    """Evaluate the alert of `belief`, or return None if it has none or is archived."""
    if belief.alert is None or belief.archived:
        return None
    # A name sorts before every longer name that it starts.
    page = client.session.get_json(CheckListResponse, "/v1/checks", prefix=belief.name, limit=1)
    return next((describe_check(check, belief) for check in page.checks if check.name == belief.name), None)


def describe_check(check: Check, belief: Belief) -> BeliefAlert:
    """Return the alert of `belief`, whose outcome is `check`."""
    if check.error or check.alert is None:
        return BeliefAlert(check.name, check.status, f"It cannot be checked: {check.error}.")
    parameter = check.parameter or next(iter(belief.estimates), "")
    wording = Wording.from_belief(belief)
    condition = describe_alert_condition(check.alert, wording, parameter)
    if check.status == "no_data" or check.probability is None:
        sentence = f"There is too little data to tell whether {condition}."
    else:
        sentence = capitalize_first(
            f"the chance that {condition} is {format_probability(check.probability)}."
        )
    value = None if check.mean is None else format_rounded(check.mean, wording.is_percent(parameter))
    return BeliefAlert(check.name, check.status, sentence, value)
