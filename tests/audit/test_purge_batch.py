"""Test erasing one batch by rebuilding its chain."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
import pytest

from beliefdb.audit import purge_batch
from beliefdb.stats.families import FAMILIES
from tests.support.client import CommandRunner, open_api
from tests.support.server import wait_until

# An integer, so that its exact sum has the same digits.
SECRET_VALUE = 987654321987
sqlite_only = pytest.mark.parametrize("database", ["sqlite"], indirect=True)


def list_entries(api, name="b"):
    *lines, _receipt = map(json.loads, api.export_belief(name).splitlines())
    return [json.loads(line["entry"]) for line in lines]


def write_corrected_history(api, name, values):
    """Write every kind of entry, with `values` as the batch of version 2, which replaces version 1."""
    api.create_belief(name, "normal", description="d")
    api.observe_batch(name, values=[7], key="k", observed_at="2020-01")
    api.observe_batch(name, values=values, key="k", replace=True, note="n", observed_at="2020-02")
    api.observe_batch(name, values=[0, 0], note="erased", observed_at="2020-03")
    api.redact_entry(3, name)
    api.revise_prior("jeffreys", name)
    api.archive_belief(name)
    api.unarchive_belief(name)
    api.retract_batch(2, name, reason="r")
    api.observe_batch(name, values=[1, 2, 4], key="k", replace=True, note="kept", observed_at="2020-04")


def test_rebuilt_chain_equals_chain_without_the_batch(api, other_api, cli):
    write_corrected_history(api, "b", [SECRET_VALUE])
    write_corrected_history(api, "control", [])
    receipts = [other_api.get_belief(version=version) for version in range(10)]
    assert "beliefdb purge b --version 2" in cli("redact", "b", "2", "--yes", f"--database={cli.database}")
    assert "purge" not in cli("redact", "control", "0", "--yes", f"--database={cli.database}")

    assert "Version 11 records this" in cli("purge", "b", "--version=2", "--reason=on request", input="y\n")
    for version in range(10):
        for view in ({}, {"since": "2020-02"}):
            expected_totals = api.get_belief("control", version=version, **view)["totals"]
            assert other_api.get_belief(version=version, **view)["totals"] == expected_totals
    history = other_api.get_history()
    assert [entry["recorded_at"] for entry in history[:10]] == [item["recorded_at"] for item in receipts]
    assert history[9]["note"] == "kept"
    assert history[11]["kind"] == "purge"
    assert "Purges version 2" in api.send_request("GET", "/beliefs/b").text
    assert history[11]["redacts"] == 2
    assert history[11]["reason"] == "on request"
    assert [entry["version"] for entry in list_entries(api) if entry["format"] == 2] == [2, 11]

    assert api.verify_belief(version=1, hash=receipts[1]["hash"])["ok"]
    reason = api.verify_belief(version=5, hash=receipts[5]["hash"])["reason"]
    assert "rebuilt without the batch of version 2" in reason
    assert all(api.verify_belief(after=after, limit=1)["ok"] for after in range(11))
    assert other_api.observe_batch(values=[1])["version"] == 12
    cli("export", "--all", "-o", "backup.jsonl")
    cli("restore", "backup.jsonl", database="copy.db")
    cli("verify", "--all", database="copy.db")


@pytest.mark.parametrize("backend", ["sqlite", "postgres"])
def test_purged_value_is_absent_from_files_and_responses(backend, request, tmp_path):
    cluster = request.getfixturevalue("cluster") if backend == "postgres" else None
    database = cluster.url if cluster else str(tmp_path / "beliefs.db")
    secret = str(SECRET_VALUE).encode()

    def read_files():
        directory = tmp_path
        if cluster:
            with psycopg.connect(database, autocommit=True) as connection:
                connection.execute("CHECKPOINT")
            directory = cluster.directory / "data/base"
        return b"".join(path.read_bytes() for path in directory.rglob("*") if path.is_file())

    def read_responses():
        views = [{}, {"version": 2}, {"version": 3}, {"since": "2000-01"}]
        paths = ["/v1/beliefs/b", "/v1/beliefs/large"]
        responses = [api.get_json(path, **view) for path in paths for view in views]
        responses += [api.get_json(f"{path}/{route}") for path in paths for route in ("history", "history/2")]
        return repr([responses, api.get_json("/v1/beliefs"), api.export_belief()]).encode()

    with open_api(database) as api:
        api.create_belief(family="normal")
        for values in ([0], [SECRET_VALUE], [0]):
            api.observe_batch(values=values)
        api.create_belief("large", "dirichlet_multinomial", known={"size": 200})
        api.observe_batch("large", values=[f"label {index}" for index in range(100)])
        for counts in ({str(SECRET_VALUE): 5}, {"label 0": 1}):
            api.observe_batch("large", counts=counts)
        if cluster:
            with psycopg.connect(database, autocommit=True) as connection:
                connection.execute("ANALYZE")
        assert secret in read_files()
        assert secret in read_responses()

        cli = CommandRunner(database)
        assert "db wipe" in cli("purge", "large", "--version=2", "--yes", "--no-wipe")
        cli("purge", "b", "--version=2", "--yes")
        assert secret not in read_files()
        assert secret not in read_responses()
        cli("verify", "--all")


@sqlite_only
def test_every_family_serves_purged_batch(api, cli):
    for name, family_class in FAMILIES.items():
        example = family_class.example
        api.create_belief(name, name, example["prior"], known=example.get("known"))
        expected_belief = api.observe_batch(name, **example["batch"])
        api.observe_batch(name, key="k", **example["batch"])
        cli("purge", name, "--version=2", "--yes", "--no-wipe")
        assert api.get_belief(name)["posterior"] == expected_belief["posterior"]
        assert api.get_history(name, include="surprise")[2]["redacted_by"] == 3
        assert api.get_json(f"/v1/beliefs/{name}/batches")["batches"][0]["batch"] is None
        # A late retry of the original request does not bring the data back.
        assert api.observe_batch(name, key="k", status=422, **example["batch"])["code"] == "key_reused"
        assert api.verify_belief(name)["ok"]


def test_archived_belief_stays_archived_through_several_purges(api, cli):
    api.create_belief()
    for trials in (1, 10, 100):
        api.observe_batch(successes=0, trials=trials)
    api.archive_belief()
    for version in (2, 1):
        cli("purge", "b", f"--version={version}", "--yes", "--no-wipe")
    assert api.get_belief(version=5)["archived"]
    api.observe_batch(values=[1], status=409)
    assert api.unarchive_belief()["totals"]["trials"] == 100
    assert api.verify_belief()["ok"]


def test_invalid_purge_changes_nothing(api, cli, sql, tamper):
    api.create_belief()
    for _ in range(3):
        api.observe_batch(values=[1])
    cli("purge", "b", "--version=1", "--yes", "--no-wipe")
    tables_before = sql.dump_tables()
    for version, expected_message in (
        (0, "expected a batch"),
        (1, "already purged"),
        (4, "expected a batch"),
        (5, "has no version 5"),
        (-1, "has no version -1"),
        (2, "Aborted"),
    ):
        assert expected_message in cli("purge", "b", f"--version={version}", input="\n", status=1)
    assert sql.dump_tables() == tables_before
    tamper("UPDATE history SET hash = 'x' WHERE version = 3")
    assert "fails verification at version 3" in cli("purge", "b", "--version=2", "--yes", status=1)


@sqlite_only
def test_verify_detects_purge_that_no_entry_records(api, cli):
    api.create_belief()
    api.observe_batch(values=[1])
    cli("purge", "b", "--version=1", "--yes")
    first_line, purged_line, *_ = api.export_belief().decode().splitlines()
    belief = api.get_belief(version=1)
    receipt = {field: belief[field] for field in ("name", "version", "hash", "recorded_at")}
    Path("export.jsonl").write_text("\n".join([first_line, purged_line, json.dumps({"receipt": receipt})]))
    assert "no entry records the purge" in cli("verify", "export.jsonl", status=1)


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
def test_write_that_waits_for_purge_is_applied_to_rebuilt_chain(api, cli, sql, monkeypatch):
    api.create_belief()
    api.observe_batch(successes=0, trials=1)
    rewrite_entries = purge_batch._rewrite_entries
    futures = []

    def rewrite_while_writer_waits(*arguments):
        rewrite_entries(*arguments)
        futures.append(pool.submit(api.observe_batch, successes=0, trials=10))
        wait_until(lambda: sql("SELECT 1 FROM pg_locks WHERE NOT granted"))

    monkeypatch.setattr(purge_batch, "_rewrite_entries", rewrite_while_writer_waits)
    with ThreadPoolExecutor(1) as pool:
        cli("purge", "b", "--version=1", "--yes", "--no-wipe")
    assert futures[0].result()["totals"]["trials"] == 10
    assert api.verify_belief() == {"ok": True, "entries": 4}
