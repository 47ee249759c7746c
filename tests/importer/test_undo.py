"""Test that an undo returns the beliefs to their state before an import."""

import random
from contextlib import suppress

import pytest

from beliefdb import Client, limits
from beliefdb.errors import Archived, Unavailable, VersionConflict
from tests.support.client import CommandRunner

MONTHLY_CSV = "observed_at,successes,trials\n2026-01,1,10\n2026-02,2,20\n2026-03,3,30\n"
REVISED_CSV = MONTHLY_CSV.replace("2,20", "2,25").replace("2026-03,3,30", "2026-04,4,40")


def get_monthly_trials(client):
    """Return the cumulative trials at the end of each of the first four months."""
    return [client.get("b", until=f"2026-0{month}").totals["trials"] for month in range(2, 6)]


def list_statuses(client):
    return [summary.status for summary in client.imports()]


def test_renamed_copy_of_last_file_is_undone_separately(run_import, local):
    run_import(MONTHLY_CSV)
    text = REVISED_CSV.replace("2026-04,4,40\n", "")
    run_import(text, file_name="copy.csv", replace=True)
    # Only under its first name does the file also remove March.
    local.undo_import(run_import(text, replace=True).import_id)
    assert get_monthly_trials(local) == [10, 35, 65, 65]


def test_undo_restores_replaced_and_removed_rows_in_reverse_order(run_import, database):
    with Client.local(database) as client:
        first_id = run_import(MONTHLY_CSV, client=client).import_id
        second_id = run_import(REVISED_CSV, client=client, replace=True).import_id
        assert get_monthly_trials(client) == [10, 35, 35, 75]
        with pytest.raises(VersionConflict, match=f"import {second_id} revised .* undo that first"):
            client.undo_import(first_id)
        assert client.undo_import(second_id, dry_run=True).restored == 2
        assert get_monthly_trials(client) == [10, 35, 35, 75]

        result = client.undo_import(second_id, "the wrong file")
        assert (result.removed, result.restored) == (3, 2)
        assert get_monthly_trials(client) == [10, 30, 60, 60]
        assert run_import(MONTHLY_CSV, client=client).batches == 0
        client.undo_import(first_id)
        assert client.get("b").totals["trials"] == 0

        assert run_import(MONTHLY_CSV, client=client).counted == 3
        for import_id in (first_id, second_id):
            assert client.undo_import(import_id).removed == 0
        assert get_monthly_trials(client) == [10, 30, 60, 60]
        assert list_statuses(client) == ["counted", "undone", "undone"]
        assert client.verify("b")


def test_rows_added_again_by_later_import_are_not_restored_twice(run_import, local):
    run_import(MONTHLY_CSV)
    removal_id = run_import(MONTHLY_CSV.replace("2,20", ",20"), replace=True).import_id
    later_id = run_import(MONTHLY_CSV).import_id
    with pytest.raises(VersionConflict, match=later_id):
        local.undo_import(removal_id)


def test_manual_replacement_blocks_undo_until_retracted(run_import, local):
    run_import(MONTHLY_CSV)
    import_id = run_import(REVISED_CSV, replace=True).import_id
    key = "import:2026-02-01#00000001"
    version = local.observe("b", successes=2, trials=99, key=key, replace=True, revision=4).version
    with pytest.raises(VersionConflict, match=f"correction at version {version}; retract"):
        local.undo_import(import_id)
    local.retract("b", version)
    local.archive("b")
    with pytest.raises(Archived):
        local.undo_import(import_id)
    local.unarchive("b")
    local.undo_import(import_id)
    assert get_monthly_trials(local) == [10, 30, 60, 60]
    assert local.verify("b")


def test_purged_batch_is_not_restored_and_blocks_no_undo(run_import, local, tmp_path):
    first_id = run_import(MONTHLY_CSV).import_id
    second_id = run_import(REVISED_CSV, replace=True).import_id
    CommandRunner(str(tmp_path / "local.db"))("purge", "b", "--version", "2", "--yes")
    local.undo_import(second_id)
    assert get_monthly_trials(local) == [10, 10, 40, 40]
    local.undo_import(first_id)
    assert list_statuses(local) == ["undone", "undone"]
    assert local.verify("b")


def test_retracted_batch_stays_out_after_undo(run_import, local):
    import_id = run_import(MONTHLY_CSV).import_id
    local.retract("b", 1)
    assert local.undo_import(import_id).removed == 2
    assert list_statuses(local) == ["undone"]
    assert run_import(MONTHLY_CSV).totals == {"b": {"successes": 5, "trials": 50}}


@pytest.mark.parametrize("is_redacted", [False, True])
def test_undo_restores_raw_values_and_their_time(run_import, local, is_redacted):
    run_import("values\n1.25\n2\n7.5\n", family="normal")
    initial_entry = local.entry("b", 1)
    import_id = run_import("values\n1.25\n2\n9\n", family="normal", replace=True).import_id
    if is_redacted:
        local.redact("b", 1)
    local.undo_import(import_id)
    restored_entry = local.entry("b", 4 if is_redacted else 3)
    assert restored_entry.totals == initial_entry.totals
    assert restored_entry.observed_at == initial_entry.observed_at
    assert restored_entry.batch == (None if is_redacted else initial_entry.batch)
    assert local.verify("b")


def test_interrupted_import_keeps_its_id_and_interrupted_undo_resumes(run_import, local, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BATCHES_PER_REQUEST", 2)
    send_request = local.session.send_request
    should_fail = True

    def lose_first_write_response(response_type, method, path, body, query, key=None):
        nonlocal should_fail
        response = send_request(response_type, method, path, body, query, key)
        if should_fail and method == "POST" and not query.get("dry_run"):
            should_fail = False
            raise Unavailable("the response was lost")
        return response

    monkeypatch.setattr(local.session, "send_request", lose_first_write_response)
    with suppress(Unavailable):
        run_import(MONTHLY_CSV)
    report = run_import(MONTHLY_CSV)
    assert (report.already_counted, list_statuses(local)) == (2, ["counted"])
    should_fail = True
    with pytest.raises(Unavailable, match="repeating it is safe"):
        local.undo_import(report.import_id)
    assert list_statuses(local) == ["partly_undone"]
    assert local.undo_import(report.import_id).removed == 1
    assert (local.get("b").totals["trials"], list_statuses(local)) == (0, ["undone"])


@pytest.mark.parametrize("header", ["observed_at,successes,trials", "observed_at,values,ignored"])
def test_random_imports_and_undos_behave_as_a_stack(run_import, local, header):
    rng = random.Random(len(header))
    stack = []
    for _ in range(30):
        if stack and rng.random() < 0.4:
            import_id, expected_totals = stack.pop()
            local.undo_import(import_id)
            assert local.get("b").totals == expected_totals
            continue
        initial_totals = local.get("b").totals if stack else {"successes": 0, "trials": 0}
        months = [1, 2, *(rng.randint(1, 2) for _ in range(rng.randrange(5)))]
        text = header + "".join(f"\n2026-0{month},{rng.randrange(2)},{rng.randint(1, 2)}" for month in months)
        preview = run_import(text, replace=True, dry_run=True)
        report = run_import(text, replace=True)
        assert preview.totals == report.totals
        if report.import_id:
            stack.append((report.import_id, initial_totals))
    assert local.verify("b")
