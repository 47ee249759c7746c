"""Test exporting a ledger, verifying the export, and restoring it."""

import codecs
import csv
import hashlib
import io
import json
from fractions import Fraction
from pathlib import Path

import pytest

from beliefdb.audit import export_jsonl, restore
from beliefdb.audit.chain_reader import ChainReader
from tests.support.client import open_api

# Relative to the temporary working directory that the `cli` fixture sets.
EXPORT_PATH = Path("export.jsonl")


@pytest.fixture
def populated_ledger(api):
    """Create belief "b" with every kind of entry (9 entries), and "c" and "d" with 2 entries each."""
    api.create_belief(description="é\u2028語")
    api.observe_batch(values=[1, 0] * 3000, key="k", note="large")
    api.observe_batch(successes=1, trials=2, key="k", replace=True)
    api.observe_batch(values=[1], note="erased")
    api.redact_entry(3)
    api.retract_batch(2, reason="r")
    api.revise_prior("jeffreys")
    api.archive_belief()
    api.unarchive_belief()
    api.create_belief("c", "normal")
    api.observe_batch("c", values=[0.1, 0.2], key="k")
    api.create_belief("d")
    api.archive_belief("d")


def compute_sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


def forge_export(export, overrides_by_version):
    """Return a one-belief `export` with entry fields overridden, and with every hash recomputed."""
    *entry_lines, receipt_line = map(json.loads, export.splitlines())
    previous_hash = None
    for line in entry_lines:
        entry = json.loads(line["entry"])
        overrides = overrides_by_version.get(entry["version"], {})
        line["entry"] = json.dumps(entry | {"previous_hash": previous_hash} | overrides)
        line["hash"] = compute_sha256(line["entry"])
        previous_hash = line["hash"]
    receipt_line["receipt"]["hash"] = previous_hash
    return "\n".join(map(json.dumps, [*entry_lines, receipt_line]))


def test_export_is_verifiable_with_only_hashlib_and_json(api, populated_ledger):
    """Follow the verification steps in docs/format.md."""
    *entry_lines, receipt_line = map(json.loads, api.export_belief().splitlines())
    entries = [json.loads(line["entry"]) for line in entry_lines]
    totals = {"successes": 0, "trials": 0}
    previous_hash = None
    for version, (line, entry) in enumerate(zip(entry_lines, entries, strict=True)):
        assert compute_sha256(line["entry"]) == line["hash"]
        assert entry["name"] == "b"
        assert entry["version"] == version
        assert entry["previous_hash"] == previous_hash
        previous_hash = line["hash"]

        if payload := line.get("payload"):
            payload_text = "\n".join([payload["salt"], payload["texts"], payload["batch"]])
            assert compute_sha256(payload_text) == entry["payload"]
        elif "payload" in entry:
            assert entries[line["redacted_by"]]["redacts"] == version
        if "retracts" in entry:
            assert entry["withdrawn"] == entries[entry["retracts"]]["statistics"]

        for field, number in entry.get("withdrawn", {}).items():
            totals[field] -= Fraction(number)
        for field, number in entry.get("statistics", {}).items():
            totals[field] += Fraction(number)
        assert {field: Fraction(number) for field, number in entry["totals"].items()} == totals

    belief = api.get_belief()
    expected_receipt = {field: belief[field] for field in ("name", "version", "hash", "recorded_at")}
    assert receipt_line == {"receipt": expected_receipt}
    assert belief["hash"] == entry_lines[-1]["hash"]
    assert belief["totals"] == totals


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_verify_accepts_encodings_and_line_endings_of_shell_redirection(api, cli, populated_ledger, encoding):
    EXPORT_PATH.write_text(cli("export", "--all") + "\n", encoding, newline="\r\n")
    receipt_list_json = json.dumps(api.get_json("/v1/receipts", prefix="b"), indent=2)
    belief_json = json.dumps(api.get_belief("c", version=0))
    Path("receipts.json").write_text(receipt_list_json + belief_json, encoding)
    output = cli(
        "verify", str(EXPORT_PATH), "--receipts", "receipts.json", database="postgresql://nowhere.invalid"
    )
    assert output.startswith("OK: 3 beliefs with 13 entries; 2 checked against receipts")


def test_verify_rejects_utf_16(cli, populated_ledger):
    EXPORT_PATH.write_text(cli("export", "--all"), "utf-16")
    assert "line 1 is not UTF-8" in cli("verify", str(EXPORT_PATH), status=1)
    Path("receipts.json").write_text(cli("receipts"), "utf-16")
    assert "is not UTF-8" in cli("verify", "--all", "--receipts", "receipts.json", status=1)


def test_verify_detects_dropped_swapped_and_truncated_lines(cli, populated_ledger):
    lines = cli("export", "--all").encode().splitlines(keepends=True)
    without_first_belief = lines[10:]
    without_second_belief = lines[:10] + lines[13:]
    corrupt_exports = [without_first_belief, without_second_belief, lines + lines]
    for index, line in enumerate(lines):
        lines_before, lines_after = lines[:index], lines[index + 1 :]
        corrupt_exports.append(lines_before)
        corrupt_exports.append([*lines_before, line[:40]])
        corrupt_exports.append(lines_before + lines_after)
        if index > 0:
            corrupt_exports.append([*lines_before[:-1], line, lines_before[-1], *lines_after])
    for corrupt_lines in corrupt_exports:
        EXPORT_PATH.write_bytes(b"".join(corrupt_lines))
        cli("verify", str(EXPORT_PATH), status=1)


def test_only_receipts_detect_rewritten_or_deleted_belief(api, cli, populated_ledger):
    Path("receipts.json").write_text(cli("receipts"))
    overrides_by_version = {version: {"actor": "forger"} for version in range(9)}
    EXPORT_PATH.write_text(forge_export(api.export_belief(), overrides_by_version))
    assert "Without a receipt" in cli("verify", str(EXPORT_PATH))
    output = cli("verify", str(EXPORT_PATH), "--receipts", "receipts.json", status=1)
    assert 'FAILED: "b" at version 8: the entry does not have the receipt\'s hash' in output
    assert 'FAILED: "c" at version 0: the belief is missing' in output

    EXPORT_PATH.write_bytes(api.export_belief())
    cli("verify", str(EXPORT_PATH), "--receipts", "receipts.json", "--belief", "b")
    cli("verify", "--all", "--receipts", "receipts.json")
    cli("purge", "d", "--yes")
    assert '"d" at version 0' in cli("verify", "--all", "--receipts", "receipts.json", status=1)


@pytest.mark.parametrize(
    ("version", "overrides", "expected_message"),
    [
        (2, {"key": "k"}, "counted twice"),
        (2, {"key": "k", "key_turn": 1}, "counted twice"),
        (4, {"retracts": 1}, "does not retract an active batch"),
    ],
)
def test_verify_detects_duplicate_key_or_retraction_in_export(api, cli, version, overrides, expected_message):
    api.create_belief()
    for key in ("k", None):
        api.observe_batch(successes=1, trials=2, key=key)
    for batch_version in (1, 2):
        api.retract_batch(batch_version)
    EXPORT_PATH.write_text(forge_export(api.export_belief(), {version: overrides}))
    output = cli("verify", str(EXPORT_PATH), status=1)
    assert f"at version {version}: " in output
    assert expected_message in output


def test_missing_belief_row_fails_verify_and_export(cli, populated_ledger, tamper):
    tamper("DELETE FROM beliefs WHERE name = 'c'")
    output = cli("verify", "--all", status=1)
    assert output.startswith('FAILED: "c" at version 1: the belief\'s row is missing')
    EXPORT_PATH.write_text("the last backup")
    cli("export", "--all", "-o", str(EXPORT_PATH), status=1)
    assert EXPORT_PATH.read_text() == "the last backup"


def test_export_stays_consistent_during_concurrent_redactions(api, cli, monkeypatch):
    monkeypatch.setattr(export_jsonl, "_CHUNK_BYTES", 0)
    api.create_belief()
    api.observe_bulk([{"belief": "b", "values": [1]}] * 40)
    chunks = export_jsonl.export_jsonl([ChainReader(api.app.ledger.database, "b")])
    first_chunks = next(chunks) + next(chunks)
    for version in (1, 30):
        api.redact_entry(version)
    EXPORT_PATH.write_bytes(first_chunks + b"".join(chunks))
    cli("restore", str(EXPORT_PATH), database="copy.db")
    assert cli("export", "b", database="copy.db") == cli("export", "b")


def test_restore_round_trip_preserves_hashes_and_keys(api, cli, sql, populated_ledger):
    original_export = cli("export", "--all")
    EXPORT_PATH.write_text(original_export)
    assert "Restored 3 beliefs with 13 entries" in cli("restore", str(EXPORT_PATH), database="copy.db")
    with open_api("copy.db") as restored_api:
        assert restored_api.get_belief() == api.get_belief()
        restored_api.observe_batch("c", values=[0.1, 0.2], key="k", status=200)

    for name in "bc":
        api.archive_belief(name)
    for name in "bcd":
        cli("purge", name, "--yes")
    cli("export", "--all", "-o", str(EXPORT_PATH), database="copy.db")
    cli("restore", str(EXPORT_PATH))
    assert cli("export", "--all") == original_export
    cli("verify", "--all")


def test_restore_is_atomic(api, cli, sql, monkeypatch):
    monkeypatch.setattr(restore, "_MAX_BUFFERED_BYTES", 0)
    with open_api("source.db") as source_api:
        for name in "ab":
            source_api.create_belief(name)
    export = cli("export", "--all", database="source.db")
    api.create_belief("b")
    tables_before = sql.dump_tables()
    for content, expected_message in (
        (export, '"b" already exists'),
        (export[:400], "is truncated"),
        ("a,b\n", "not a JSON Lines export"),
    ):
        EXPORT_PATH.write_text(content)
        assert expected_message in cli("restore", str(EXPORT_PATH), status=1)
        assert sql.dump_tables() == tables_before


def test_empty_ledger_can_be_exported_and_restored(api, cli):
    cli("export", "--all", "-o", str(EXPORT_PATH))
    assert "Restored 0 beliefs" in cli("restore", str(EXPORT_PATH))


def test_commands_reject_nonexistent_database_without_creating_it(cli, tmp_path):
    for command in (("verify", "--all"), ("export", "--all"), ("token", "list")):
        assert "does not exist" in cli(*command, database="typo.db", status=1)
    assert not list(tmp_path.iterdir())


def test_csv_export_escapes_spreadsheet_formulas(api):
    api.create_belief("=name")
    api.observe_batch("=name", values=[1, 0, 0], key="@key", note=' +1;-2\n"語"', observed_at="1847-05")
    content = api.export_belief("=name", format="csv")
    assert content.startswith(codecs.BOM_UTF8)
    _, row = csv.DictReader(io.StringIO(content.decode("utf-8-sig"), newline=""))
    assert row["name"] == "'=name"
    assert row["key"] == "'@key"
    assert row["note"] == "' +1;'-2\n\"語\""
    assert row["observed_at"] == "1847-05-01T00:00:00Z"
    assert row["trials"] == "3"
    assert row["posterior_beta"] == "3.0"


def test_export_of_corrupt_ledger_does_not_overwrite_valid_backup(cli, populated_ledger, tamper):
    cli("export", "--all", "-o", str(EXPORT_PATH))
    tamper("DELETE FROM history WHERE name = 'b' AND version = 6")
    assert '"b" at version 6' in cli("export", "--all", "-o", str(EXPORT_PATH), status=1)
    cli("verify", str(EXPORT_PATH))


def test_cached_state_stays_correct_after_purge_and_restore_of_earlier_version(api, cli):
    api.create_belief(family="dirichlet_multinomial", known={"size": 200}, description="d")
    api.observe_batch(values=[str(index) for index in range(100)])
    EXPORT_PATH.write_bytes(api.export_belief())
    api.redact_entry(0)
    api.get_belief(version=1)
    api.archive_belief()
    cli("purge", "b", "--yes")
    cli("restore", str(EXPORT_PATH))
    assert api.observe_batch(values=["1"])["description"] == "d"
    assert api.verify_belief()["ok"]
