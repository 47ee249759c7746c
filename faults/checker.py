"""Check the clients' journal against the final history of every belief."""

import json
from collections import defaultdict
from typing import NamedTuple

from beliefdb import Client
from faults.clients import BELIEF_NAMES
from faults.journal import BeliefState, Outcome, Violation, ViolationType


class EntrySummary(NamedTuple):
    """Hold the fields of a history entry that the checks use. The creation entry has `write_id` 0."""

    write_id: int
    is_batch: bool
    hash: str
    retracted_version: int | None


def find_violations(server_url, journal):
    """Return the violations that the clients recorded, that verification finds, or that the history shows."""
    violations = list(journal.violations)
    histories = {}
    with Client(server_url, timeout=600) as client:
        for name in BELIEF_NAMES:
            histories[name] = fetch_history(client, name)
            verification = client.verify(name)
            if not verification:
                violations.append(Violation(ViolationType.VERIFICATION_FAILED, f"{name}: {verification}"))
    violations.extend(find_history_violations(journal, histories))
    return violations


def find_history_violations(journal, histories):
    """Yield each conflict between `journal` and `histories`, which maps names to lists of `EntrySummary`."""
    locations_by_write_id = _locate_writes(histories)
    for detail in _describe_partial_bulk_writes(journal, locations_by_write_id):
        yield Violation(ViolationType.PARTIAL_BULK_WRITE, detail)

    for write in journal.writes:
        locations = locations_by_write_id.pop(write.id, [])
        if len(locations) > 1:
            yield Violation(ViolationType.DUPLICATE_WRITE, f"{write} is stored at {locations}")
        elif write.outcome is Outcome.REJECTED and locations:
            yield Violation(ViolationType.REJECTED_WRITE_STORED, str(write))
        elif write.outcome is Outcome.ACKNOWLEDGED and locations != [(write.belief_name, *write.receipt)]:
            yield Violation(ViolationType.LOST_WRITE, str(write))
    for locations in locations_by_write_id.values():
        yield Violation(ViolationType.UNSENT_WRITE_STORED, str(locations))

    stored_states = set(_replay_states(histories))
    for state in journal.reads:
        if state not in stored_states:
            yield Violation(ViolationType.READ_NOT_IN_HISTORY, str(state))


def find_backup_violations(journal, acknowledged_writes, histories):
    """Yield the violations in a backup's `histories`. `acknowledged_writes` precede the backup."""
    locations_by_write_id = _locate_writes(histories)
    for detail in _describe_partial_bulk_writes(journal, locations_by_write_id):
        yield Violation(ViolationType.PARTIAL_BULK_WRITE_IN_BACKUP, detail)
    for write in acknowledged_writes:
        if locations_by_write_id.get(write.id) != [(write.belief_name, *write.receipt)]:
            yield Violation(ViolationType.WRITE_MISSING_FROM_BACKUP, str(write))


def fetch_history(client, belief_name):
    """Export belief `belief_name`, and return an `EntrySummary` for each version in order."""
    records = map(json.loads, b"".join(client.export(belief_name)).splitlines())
    return [_summarize_entry(record) for record in records if "entry" in record]


def _describe_partial_bulk_writes(journal, locations_by_write_id):
    """Yield a description of each bulk request that has some but not all of its writes stored."""
    for write_ids in journal.bulk_write_ids:
        stored_count = sum(write_id in locations_by_write_id for write_id in write_ids)
        if 0 < stored_count < len(write_ids):
            yield f"{stored_count} of {write_ids} are stored"


def _summarize_entry(record):
    """Return the `EntrySummary` of `record`, a decoded line of an export."""
    entry = json.loads(record["entry"])
    is_batch = "batch" in entry
    write_id = entry["batch"]["trials"] if is_batch else entry.get("key", 0)
    return EntrySummary(int(write_id), is_batch, record["hash"], entry.get("retracts"))


def _locate_writes(histories):
    """Map each stored write ID to the (belief name, version, hash) of every entry that has it."""
    locations_by_write_id = defaultdict(list)
    for name, history in histories.items():
        for version, entry in enumerate(history[1:], start=1):
            locations_by_write_id[entry.write_id].append((name, version, entry.hash))
    return dict(locations_by_write_id)


def _replay_states(histories):
    """Yield the `BeliefState` of every version, using the fact that a batch's `trials` is its write ID."""
    for name, history in histories.items():
        total_trials = 0
        for version, entry in enumerate(history):
            if entry.is_batch:
                total_trials += entry.write_id
            if entry.retracted_version:
                total_trials -= history[entry.retracted_version].write_id
            yield BeliefState(name, version, entry.hash, total_trials)
