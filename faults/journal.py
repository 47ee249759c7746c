"""Define the record of what the clients sent and received, and the violations that a run can find."""

import itertools
from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import NamedTuple


class Outcome(StrEnum):
    """Classify a write by what its client knows after all attempts."""

    ACKNOWLEDGED = auto()  # An attempt succeeded, so the write must be stored.
    REJECTED = auto()  # Every attempt was reported as not applied, so the write must not be stored.
    INDETERMINATE = auto()  # The write may or may not be stored.


class ViolationType(StrEnum):
    """Name the ways in which the service can violate its guarantees."""

    LOST_WRITE = auto()
    DUPLICATE_WRITE = auto()
    REJECTED_WRITE_STORED = auto()
    UNSENT_WRITE_STORED = auto()
    PARTIAL_BULK_WRITE = auto()
    CONFLICTING_RECEIPT = auto()
    STALE_READ = auto()
    READ_NOT_IN_HISTORY = auto()
    UNEXPECTED_STATUS = auto()
    VERIFICATION_FAILED = auto()
    BLOCKED_BY_FROZEN_SERVER = auto()
    MISDATED_BATCH = auto()
    BACKUP_FAILED = auto()
    PARTIAL_BULK_WRITE_IN_BACKUP = auto()
    WRITE_MISSING_FROM_BACKUP = auto()


class Violation(NamedTuple):
    """Describe one violated guarantee."""

    type: ViolationType
    detail: str


class Receipt(NamedTuple):
    """Identify the entry that a response reported for a write."""

    version: int
    hash: str


class BeliefState(NamedTuple):
    """Describe a belief at one version."""

    belief_name: str
    version: int
    hash: str
    total_trials: int


@dataclass(slots=True)
class Write:
    """Track one batch or retraction across its attempts.

    The unique `id` identifies the write in the history: a batch has it as `trials`, a retraction as `key`.
    """

    id: int
    belief_name: str
    key: str
    outcome: Outcome = Outcome.REJECTED
    receipt: Receipt | None = None


@dataclass
class Journal:
    """Collect the writes, reads and violations of all client threads."""

    writes: list[Write] = field(default_factory=list)
    reads: list[BeliefState] = field(default_factory=list)
    bulk_write_ids: list[list[int]] = field(default_factory=list)  # One list for each bulk request.
    violations: list[Violation] = field(default_factory=list)
    acknowledged_count: int = 0
    write_id_counter: itertools.count = field(default_factory=lambda: itertools.count(1))

    def add_write(self, belief_name, key=None):
        """Record and return a write to `belief_name` with a new ID, which is also the default `key`."""
        write_id = next(self.write_id_counter)
        write = Write(write_id, belief_name, key or str(write_id))
        self.writes.append(write)
        return write

    def add_violation(self, violation_type, detail):
        """Record a violation that a client detected during the run."""
        self.violations.append(Violation(violation_type, detail))
