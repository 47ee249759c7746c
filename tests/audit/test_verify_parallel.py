"""Test that verifying in several processes gives the results of verifying in one."""

from contextlib import closing

from beliefdb.audit import verify_parallel
from beliefdb.audit.verify_database import verify_beliefs
from beliefdb.store import Database


def test_parallel_results_equal_serial_ones(api, cli, database, sql, monkeypatch):
    names = ["damaged", "purged", "short", "valid"]
    for name in names:
        batches = [{"belief": name, "values": [1], "note": "n"}] * (2 if name == "short" else 35)
        api.observe_bulk(batches, create={"family": "beta_binomial", "prior": "flat"})
        api.retract_batch(1, name)
        api.redact_entry(2, name)
    cli("purge", "purged", "--version", "3", "--yes", "--no-wipe")
    sql.drop_triggers()
    sql("UPDATE history SET observed_at = 0 WHERE name = 'damaged' AND version = 15")
    monkeypatch.setattr(verify_parallel, "_ENTRIES_PER_TASK", 10)
    monkeypatch.setattr("os.process_cpu_count", lambda: 2)
    serially_verified = []

    def record_names(store, receipts, names, must_exist):
        serially_verified.extend(names)
        return verify_beliefs(store, receipts, names, must_exist)

    monkeypatch.setattr(verify_parallel, "verify_beliefs", record_names)
    with closing(Database(database)) as store:
        results = list(map(str, verify_parallel.verify_in_parallel(store, database, {}, None)))
        assert results == list(map(str, verify_beliefs(store, {}, names, must_exist=False)))
    assert "observed_at" in results[0]
    assert serially_verified == ["damaged", "purged"]
