"""Compare random sequences of every kind of write with a reference model that stores each state in full."""

import itertools
import random
from collections import Counter
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from fractions import Fraction
from types import SimpleNamespace
from typing import NamedTuple

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from beliefdb.store import time_buckets
from beliefdb.validation import timestamps

# There are enough words that some states are large, so that not every entry is a checkpoint.
WORDS = [f"w{index}" for index in range(95)]
BELIEF_NAMES = map(str, itertools.count())
key_strategy = st.sampled_from([None, "k", "l"])
text_strategy = st.sampled_from([None, "x", "y"])
metadata_patch_strategy = st.fixed_dictionaries(
    {},
    optional={
        "description": text_strategy,
        "labels": st.dictionaries(st.sampled_from(["a", "b"]), text_strategy, min_size=1),
        "alert": st.sampled_from([None, {"parameter": "w0", "above": 0.5}]),
    },
)
values_strategy = st.builds(
    lambda size, seed: random.Random(seed).sample(WORDS, size),
    st.sampled_from([0, 1, 3, 80]),
    st.integers(0, 2),
)


def convert_day_to_datetime(day):
    """Return midnight of `day`, where day 0 is 2027-01-01."""
    return datetime(2027, 1, 1, tzinfo=UTC) + timedelta(days=day)


def format_day(day):
    return convert_day_to_datetime(day).isoformat()


def build_prior(alpha):
    return {"alpha": {}, "default_alpha": alpha, "size": 100}


class Batch(NamedTuple):
    values: list[str]
    observed_day: int | None


@dataclass
class ExpectedState:
    """Hold the reference model's state at one version."""

    alpha: int
    recorded_day: int = 0
    archived: bool = False
    # The batches that are not retracted, by version. `observed_day` is never None here.
    active_batches: dict[int, Batch] = field(default_factory=dict)
    # The labels, and the description under the key None, each with the version that set it.
    texts: dict[str | None, tuple[str, int]] = field(default_factory=dict)
    alert: dict | None = None

    def get_texts(self, redacted_versions):
        return {key: text for key, (text, version) in self.texts.items() if version not in redacted_versions}

    def compute_counts(self, get_weight=lambda observed_day: 1):
        """Return the positive word counts, with each batch weighted by `get_weight(observed_day)`."""
        counts = Counter()
        for batch in self.active_batches.values():
            counts.update(dict.fromkeys(batch.values, get_weight(batch.observed_day)))
        return {word: count for word, count in counts.items() if count > 0}

    def compute_posterior_alpha(self, counts):
        return {word: self.alpha + count for word, count in counts.items()}

    def compute_decay_weight(self, observed_day):
        """Return the weight of a batch for a half-life of one day, with age measured from `recorded_day`."""
        age = self.recorded_day - observed_day
        return Fraction(1, 2**age) if age >= 0 else 0


class LedgerStateMachine(RuleBasedStateMachine):
    """Apply each write to one belief and to the reference model, and compare them in `teardown`."""

    def __init__(self, clients, clock):
        super().__init__()
        self.clients = itertools.cycle(clients)
        self.clock = clock
        self.name = next(BELIEF_NAMES)
        self.states = [ExpectedState(alpha=1)]  # indexed by version
        self.posted_batches = {}  # by version, including the retracted ones
        self.latest_version_by_key = {}
        self.redacted_versions = set()

    @property
    def api(self):
        """Alternate between the servers on each access, so that neither has every state cached."""
        return next(self.clients)

    @property
    def latest_state(self):
        return self.states[-1]

    def append_state(self, **changes):
        """Append and return a copy of the latest state with `changes`, recorded on the current day."""
        active_batches = dict(self.latest_state.active_batches)
        state = replace(
            self.latest_state, recorded_day=self.clock.day, active_batches=active_batches, **changes
        )
        self.states.append(state)
        return state

    def get_expected_status(self, status_if_unarchived=201):
        return 409 if self.latest_state.archived else status_if_unarchived

    def matches_posted_batch(self, version, batch):
        """Return whether `batch` is a retry of `version`. A redaction erases the order of the values."""
        posted_batch = self.posted_batches[version]
        if batch.observed_day != posted_batch.observed_day:
            return False
        if version in self.redacted_versions:
            return sorted(batch.values) == sorted(posted_batch.values)
        return batch.values == posted_batch.values

    @initialize()
    def create_belief(self):
        self.clock.day = 0
        self.api.create_belief(self.name, "dirichlet_multinomial", build_prior(1))

    @rule()
    def advance_clock(self):
        self.clock.day += 1

    @rule(
        values=values_strategy,
        observed_day=st.none() | st.integers(-2, 4),
        key=key_strategy,
        should_replace=st.booleans(),
        use_bulk_route=st.booleans(),
    )
    def observe_batch(self, values, observed_day, key, should_replace, use_bulk_route):
        batch = Batch(values, observed_day)
        should_replace = should_replace and key is not None
        previous_version = self.latest_version_by_key.get(key)
        is_previous_active = previous_version in self.latest_state.active_batches
        if is_previous_active and self.matches_posted_batch(previous_version, batch):
            expected_status = 200
        elif previous_version is not None and not should_replace:
            expected_status = 422 if is_previous_active else 409
        else:
            expected_status = self.get_expected_status()

        observed_at = None if observed_day is None else format_day(observed_day)
        body = {"values": values, "observed_at": observed_at, "key": key, "replace": should_replace}
        if use_bulk_route:
            # The bulk route returns 201 for a retry too.
            bulk_status = 201 if expected_status == 200 else expected_status
            self.api.observe_bulk([{"belief": self.name, **body}], bulk_status)
        else:
            response = self.api.observe_batch(self.name, expected_status, **body)
            if expected_status == 200:
                assert response["version"] == previous_version

        if expected_status == 201:
            version = len(self.states)
            state = self.append_state()
            state.active_batches.pop(previous_version, None)
            state.active_batches[version] = Batch(
                values, self.clock.day if observed_day is None else observed_day
            )
            self.posted_batches[version] = batch
            if key is not None:
                self.latest_version_by_key[key] = version

    @rule(version_seed=st.integers(0, 99))
    def retract_batch(self, version_seed):
        version = version_seed % len(self.states)
        if version in self.latest_state.active_batches:
            expected_status = self.get_expected_status(201)
        elif version in self.posted_batches:
            expected_status = 409
        else:
            expected_status = self.get_expected_status(422)
        self.api.retract_batch(version, self.name, expected_status, reason="r")
        if expected_status == 201:
            state = self.append_state()
            del state.active_batches[version]

    @rule(version_seed=st.integers(0, 99))
    def redact_entry(self, version_seed):
        version = version_seed % len(self.states)
        expected_status = self.get_expected_status()
        self.api.redact_entry(version, self.name, expected_status)
        if expected_status == 201:
            self.append_state()
            self.redacted_versions.add(version)

    @rule(alpha=st.integers(1, 5))
    def revise_prior(self, alpha):
        expected_status = self.get_expected_status()
        self.api.revise_prior(build_prior(alpha), self.name, expected_status)
        if expected_status == 201:
            self.append_state(alpha=alpha)

    @rule(patch=metadata_patch_strategy)
    def update_metadata(self, patch):
        expected_status = self.get_expected_status(200)
        self.api.update_metadata(self.name, expected_status, **patch)
        state = self.latest_state
        current_texts = state.get_texts(self.redacted_versions)
        texts = patch.get("labels", {}) | {None: patch.get("description", current_texts.get(None))}
        changed_texts = {key: text for key, text in texts.items() if text != current_texts.get(key)}
        alert = patch.get("alert", state.alert)
        if expected_status == 200 and (changed_texts or alert != state.alert):
            texts = state.texts | {key: (text, len(self.states)) for key, text in changed_texts.items()}
            self.append_state(texts={key: item for key, item in texts.items() if item[0]}, alert=alert)

    @rule(stay_archived=st.sampled_from([False, False, True]))
    def toggle_archived(self, stay_archived):
        if not self.latest_state.archived:
            self.api.archive_belief(self.name)
            self.append_state(archived=True)
            if stay_archived:
                return
        self.api.unarchive_belief(self.name)
        self.append_state(archived=False)

    @rule()
    def read_latest_views(self):
        """Read between writes, so that a cached decayed sum is extended."""
        state = replace(self.latest_state, recorded_day=self.clock.day)
        self.assert_view_matches(state, state.compute_counts(state.compute_decay_weight), half_life="1d")
        recent_counts = state.compute_counts(lambda observed_day: int(observed_day >= self.clock.day - 1))
        self.assert_view_matches(state, recent_counts, last="1d")

    def assert_view_matches(self, state, expected_counts, **view):
        belief = self.api.get_belief(self.name, **view)
        assert belief["totals"]["counts"] == expected_counts
        assert belief["posterior"]["alpha"] == state.compute_posterior_alpha(expected_counts)
        assert belief["archived"] == state.archived
        texts = state.get_texts(self.redacted_versions)
        assert belief["description"] == texts.pop(None, None)
        assert belief["labels"] == texts
        assert belief["alert"] == state.alert

    def assert_selection_matches(self, state, **view):
        receipts = self.api.get_json("/v1/receipts", label="a:x", prefix=self.name, limit=1, **view)[
            "receipts"
        ]
        is_selected = [receipt["name"] for receipt in receipts] == [self.name]
        assert is_selected == (state.get_texts(self.redacted_versions).get("a") == "x")

    def teardown(self):
        entries = self.api.get_history(self.name)
        expected_alphas = [state.compute_posterior_alpha(state.compute_counts()) for state in self.states]
        assert [entry["posterior"]["alpha"] for entry in entries] == expected_alphas
        assert {entry["version"] for entry in entries if entry["redacted_by"]} == self.redacted_versions

        self.assert_view_matches(self.latest_state, self.latest_state.compute_counts())
        for version, state in enumerate(self.states):
            self.assert_view_matches(state, state.compute_counts(), version=version)
            window_counts = state.compute_counts(lambda observed_day: 1 if 0 <= observed_day < 2 else 0)
            self.assert_view_matches(
                state, window_counts, version=version, since=format_day(0), until=format_day(2)
            )
            decayed_counts = state.compute_counts(state.compute_decay_weight)
            self.assert_view_matches(state, decayed_counts, version=version, half_life="1d")
        last_state_by_day = {state.recorded_day: state for state in self.states}
        for day, state in last_state_by_day.items():
            self.assert_view_matches(state, state.compute_counts(), as_of=format_day(day))
            self.assert_selection_matches(state, as_of=format_day(day))
        self.assert_selection_matches(self.latest_state)
        assert self.api.verify_belief(self.name) == {"ok": True, "entries": len(self.states)}


@pytest.fixture
def clock(monkeypatch):
    """Replace the current time with midnight of `clock.day`."""
    fake_clock = SimpleNamespace(day=0)
    monkeypatch.setattr(timestamps, "get_current_time", lambda: convert_day_to_datetime(fake_clock.day))
    return fake_clock


def test_every_version_and_view_matches_reference_model(api, other_api, clock, cli, monkeypatch):
    # These make even a short history have time buckets, which are split and merged.
    monkeypatch.setattr(time_buckets, "UPDATE_INTERVAL", 3)
    monkeypatch.setattr(time_buckets, "MAX_UNSPLIT_BATCHES", 1)
    run_state_machine_as_test(
        lambda: LedgerStateMachine([api, other_api], clock),
        settings=settings(max_examples=25, stateful_step_count=30),
    )
    cli("export", "--all", "-o", "all.jsonl")
    cli("restore", "all.jsonl", database="copy.db")
    assert cli("receipts", database="copy.db") == cli("receipts")
    cli("verify", "--all", database="copy.db")
