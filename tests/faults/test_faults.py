"""Run the fault harness with each fault type once, and test that the harness detects violations."""

import sys

import pytest

from faults.checker import EntrySummary, find_backup_violations, find_history_violations
from faults.journal import BeliefState, Journal, Outcome, Receipt, ViolationType, Write
from faults.runner import run_fault_test
from tests.support import postgres

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the harness needs Linux's prlimit")


def test_faults_on_sqlite_do_not_lose_or_duplicate_writes():
    result = run_fault_test(min_writes=3000, seed=1, short_freeze=True)
    assert result.violations == []
    assert len(result.fault_counts) == 9
    assert result.outcome_counts[Outcome.ACKNOWLEDGED] > 0
    assert result.outcome_counts[Outcome.INDETERMINATE] > 0
    assert result.read_count > 0


def test_faults_on_postgres_do_not_lose_or_duplicate_writes(postgres_url):
    with postgres.provide_fault_database() as (database_url, postgres_cluster):
        result = run_fault_test(database_url, postgres_cluster, min_writes=3000, seed=1, short_freeze=True)
    assert result.violations == []
    assert len(result.fault_counts) == (13 if postgres_cluster else 10)


def test_harness_detects_acknowledgment_without_commit():
    # A busy machine groups more writes into each commit, and a worker needs 60 commits to trigger the bug.
    result = run_fault_test(min_writes=6000, min_faults=0, seed=1, inject_bug=True, short_freeze=True)
    assert ViolationType.LOST_WRITE in {violation.type for violation in result.violations}


@pytest.mark.parametrize(
    ("outcome", "stored_count", "reads", "expected_type"),
    [
        (Outcome.INDETERMINATE, 2, [], ViolationType.DUPLICATE_WRITE),
        (Outcome.REJECTED, 1, [], ViolationType.REJECTED_WRITE_STORED),
        (Outcome.INDETERMINATE, 1, [BeliefState("b", 1, "hash", 8)], ViolationType.READ_NOT_IN_HISTORY),
    ],
)
def test_checker_detects_violation(outcome, stored_count, reads, expected_type):
    journal = Journal(writes=[Write(id=7, belief_name="b", key="7", outcome=outcome)], reads=reads)
    creation_entry = EntrySummary(write_id=0, is_batch=False, hash="first", retracted_version=None)
    batch_entry = EntrySummary(write_id=7, is_batch=True, hash="hash", retracted_version=None)
    history = [creation_entry] + [batch_entry] * stored_count
    violations = find_history_violations(journal, {"b": history})
    assert [violation.type for violation in violations] == [expected_type]


def test_checker_detects_partial_and_missing_writes_in_backup():
    acknowledged_write = Write(9, "b", "9", Outcome.ACKNOWLEDGED, Receipt(2, "later"))
    journal = Journal(writes=[acknowledged_write], bulk_write_ids=[[7, 8]])
    history = [EntrySummary(0, False, "first", None), EntrySummary(7, True, "hash", None)]
    violations = find_backup_violations(journal, [acknowledged_write], {"b": history})
    assert [violation.type for violation in violations] == [
        ViolationType.PARTIAL_BULK_WRITE_IN_BACKUP,
        ViolationType.WRITE_MISSING_FROM_BACKUP,
    ]
