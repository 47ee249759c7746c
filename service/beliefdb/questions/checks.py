"""Checks: alert rules over a selection of beliefs, with a cache of the outcomes that cannot be stale."""

import hashlib
from collections.abc import Iterable, Sequence
from itertools import batched
from operator import attrgetter
from typing import NamedTuple

import msgspec
from msgspec.structs import asdict, replace

from beliefdb.chain.replay import CORRUPTION_ERRORS
from beliefdb.chain.view import UNBOUNDED_WINDOW, View
from beliefdb.errors import NotFound
from beliefdb.ledger import Ledger
from beliefdb.ledger.read.bulk_loader import CHUNK_SIZE, iter_chunks
from beliefdb.ledger.read.views import ResolvedView
from beliefdb.questions.check_evaluation import (
    CheckInput,
    Outcome,
    convert_failure,
    evaluate_rules,
)
from beliefdb.schemas.alert_rule import AlertRule
from beliefdb.schemas.field_types import JsonObject
from beliefdb.schemas.monitoring import Check, CheckQuery
from beliefdb.store.rows import BeliefRow
from beliefdb.validation import timestamps

# This many beliefs are looked up in the cache together, so that the few that changed share a run of filters.
_LOOKUP_SIZE = 10_000


class _Plan(NamedTuple):
    """What to evaluate for all beliefs that have the same stored rule."""

    alert: JsonObject
    rule: AlertRule
    view: View | None
    # The rule and the view, without the clock.
    fingerprint: bytes


class _Task(NamedTuple):
    """A belief through the view of its `plan`."""

    belief: ResolvedView
    plan: _Plan

    def compute_cache_key(self) -> bytes:
        """Return the digest of the name and the plan, so that a new outcome replaces the previous one."""
        return hashlib.blake2b(
            self.plan.fingerprint + self.belief.head.name.encode(), digest_size=16
        ).digest()


class _CachedOutcome(msgspec.Struct, frozen=True, gc=False, array_like=True):
    """An outcome for the entry with `hash`, and a window that starts from `min_start` to `max_start`."""

    hash: str
    min_start: int
    max_start: int
    outcome: Outcome

    def is_valid_for(self, belief: ResolvedView) -> bool:
        """Return whether `belief` has the same prior and the same batches."""
        return self.hash == belief.head.hash and self.min_start <= _get_start(belief) <= self.max_start


_decode_cached_outcome = msgspec.msgpack.Decoder(_CachedOutcome).decode


class Checker:
    """Runs the checks of one request, whose `view` is that of its `query`."""

    def __init__(self, ledger: Ledger, query: CheckQuery, view: View | None) -> None:
        self._ledger = ledger
        self._query = query
        self._view = view
        # The number of beliefs so far that had no rule.
        self.skipped_count = 0
        self._plans: dict[bytes, _Plan | None] = {}

    def check_rows(self, rows: Iterable[BeliefRow]) -> list[Check]:
        """Return a check for each belief of `rows` that has a rule, and is active under the view."""
        return [check for chunk in iter_chunks(rows, _LOOKUP_SIZE) for check in self._check_chunk(chunk)]

    def _check_chunk(self, rows: Sequence[BeliefRow]) -> list[Check]:
        """Return the checks of `rows`, in name order."""
        checks, tasks = [], []
        for row in rows:
            try:
                if task := self._resolve_belief(row):
                    tasks.append(task)
            except CORRUPTION_ERRORS as error:
                outcome = convert_failure(error)
                checks.append(Check(**asdict(row.to_receipt()), labels={}, **asdict(outcome)))
        checks += map(_build_check, tasks, self._get_outcomes(tasks), strict=True)
        return sorted(checks, key=attrgetter("name"))

    def _resolve_belief(self, row: BeliefRow) -> _Task | None:
        """Return the belief of `row` through the view of its rule, or None if it has no check."""
        loader = self._ledger.reader.bulk_loader
        if self._view and self._view.as_of:
            try:
                head = loader.resolve_view(row, self._view).head
            except NotFound:
                return None
            if head.archived:
                return None
            metadata = head.metadata
        else:
            metadata = row.parse_metadata()
        if (plan := self._get_plan(metadata.outline.alert)) is None:
            self.skipped_count += 1
            return None
        return _Task(loader.resolve_view(row, plan.view), plan)

    def _get_plan(self, stored_alert: JsonObject | None) -> _Plan | None:
        """Return the plan for a belief with `stored_alert`, or None if it has no rule."""
        key = msgspec.json.encode(stored_alert)
        if key not in self._plans:
            alert = self._query.override_alert(stored_alert)
            self._plans[key] = None if alert is None else _create_plan(alert, self._view)
        return self._plans[key]

    def _get_outcomes(self, tasks: list[_Task]) -> list[Outcome]:
        """Return the outcome of each of `tasks`, from the cache where it is valid."""
        tasks_by_key = {task.compute_cache_key(): task for task in tasks}
        outcomes = {}
        for key, value in self._ledger.result_cache.get_values(tasks_by_key).items():
            cached = _decode_cached_outcome(value)
            if cached.is_valid_for(tasks_by_key[key].belief):
                outcomes[key] = cached.outcome

        for keys in batched([key for key in tasks_by_key if key not in outcomes], CHUNK_SIZE, strict=False):
            outcomes |= self._compute_outcomes({key: tasks_by_key[key] for key in keys})
        return [outcomes[key] for key in tasks_by_key]

    def _compute_outcomes(self, tasks: dict[bytes, _Task]) -> dict[bytes, Outcome]:
        """Evaluate and cache `tasks`, so that their outcomes remain if the request is then cancelled."""
        inputs = [CheckInput(belief, plan.rule) for belief, plan in tasks.values()]
        evaluations = dict(zip(tasks, evaluate_rules(self._ledger.reader.bulk_loader, inputs), strict=True))
        values = {}
        for key, (outcome, max_start) in evaluations.items():
            # An error can quote a belief's data, which must not outlive a purge.
            if max_start is not None and outcome.error is None:
                belief = tasks[key].belief
                cached = _CachedOutcome(belief.head.hash, _get_start(belief), max_start, outcome)
                values[key] = msgspec.msgpack.encode(cached)
        self._ledger.result_cache.put_values(values)
        return {key: evaluation.outcome for key, evaluation in evaluations.items()}


def _get_start(belief: ResolvedView) -> int:
    """Return the start of the window of `belief`. Its end does not depend on the clock."""
    return (belief.window or UNBOUNDED_WINDOW).start


def _create_plan(alert: JsonObject, query_view: View | None) -> _Plan:
    """Return the plan of the rule `alert`, whose durations are added to `query_view`."""
    rule = msgspec.convert(alert, AlertRule)
    durations = {
        field: timestamps.Duration.from_text(alert[field], field)
        for field in ("last", "half_life")
        if alert.get(field)
    }
    view = (
        replace(query_view or View(timestamps.get_current_time()), **durations) if durations else query_view
    )
    times = view and (view.as_of, view.since, view.until)
    return _Plan(alert, rule, view, msgspec.json.encode([rule, times]))


def _build_check(task: _Task, outcome: Outcome) -> Check:
    """Return the check of `task`."""
    (head, _, applied_view), plan = task
    return Check(
        name=head.name,
        version=head.version,
        hash=head.hash,
        recorded_at=head.recorded_at,
        view=applied_view,
        labels=head.metadata.labels,
        display=head.metadata.display or None,
        alert=plan.alert,
        **asdict(outcome),
    )
