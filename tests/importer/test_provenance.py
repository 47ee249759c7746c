"""Test what an import records, and that imports made by release 1 are still recognized.

Release 1 wrote release_1_imports.jsonl by importing `WARDS_CSV` and `FLIPS_CSV`, so never regenerate it.
"""

import csv
import hashlib
import io
import json
from pathlib import Path

import pytest

from beliefdb import Client
from beliefdb.auth import tokens
from beliefdb.errors import Invalid
from beliefdb.importer.deduplication.provenance import FileIdentity, parse_note
from beliefdb.importer.errors import AmbiguousInputError
from tests.support.client import ApiClient, CommandRunner

WARDS_CSV = "month,Ward,successes,trials\n2026-01,A,1,10\n2026-02,A,2,20\n2026-03,A,3,30\n2026-01,B,4,40\n"
WARDS_OPTIONS = {"file_name": "wards.csv", "belief": "wards", "by": "Ward", "date": "month"}
FLIPS_CSV = "values\n1\n0\n0\n1\n1\n"
PROVENANCE = {"id": "0123456789abcdef", "file": "f.csv", "sha256": "0" * 64}

sqlite_only = pytest.mark.parametrize("database", ["sqlite"], indirect=True)


@pytest.fixture
def release_1_client(tmp_path):
    """Yield a client of a database that holds release 1's imports."""
    database = f"sqlite:///{tmp_path}/release_1.db"
    CommandRunner(database)("restore", str(Path(__file__).with_name("release_1_imports.jsonl")))
    with Client.local(database) as client:
        yield client


def get_trials(client):
    return {belief.name: belief.totals["trials"] for belief in client.beliefs()}


@pytest.mark.parametrize(
    ("note", "file", "lines"),
    [
        ("wards.csv, line 2", ("wards", "", ""), (2, 2)),
        ("a, line 1.csv, line 2 (by ward (old))", ("a, line 1", "", "ward (old)"), (2, 2)),
        ("w.xlsx, 1,500 rows from line 2 to 1501 (from 2026-01-01)", ("w", "2026-01-01", ""), (2, 1501)),
        ("w.csv, no longer there (from 2026-01-13T09:30:41, by x)", ("w", "2026-01-13T09:30:41", "x"), None),
        ("typed by hand", ("", "", ""), None),
    ],
)
def test_release_1_note_is_parsed(note, file, lines):
    assert parse_note(note) == (FileIdentity(*file), lines)


def test_release_1_imports_count_once_and_are_restored_by_undo(run_import, release_1_client):
    client = release_1_client
    initial_trials = {"flips": 5, "wards:A": 60, "wards:B": 40}
    for replace in (False, True):
        assert run_import(WARDS_CSV, client=client, replace=replace, **WARDS_OPTIONS).batches == 0
        assert run_import(FLIPS_CSV, client=client, replace=replace, belief="flips").batches == 0
    assert client.get("wards:A").labels == {"Ward": "A"}
    assert list(client.imports()) == []
    with pytest.raises(AmbiguousInputError, match="--redated"):
        run_import(WARDS_CSV.replace("2026", "2025"), client=client, **WARDS_OPTIONS)

    revised_csv = WARDS_CSV.replace("2,20", "2,25").replace("2026-01,B,4,40\n", "")
    report = run_import(revised_csv, client=client, replace=True, **WARDS_OPTIONS)
    assert get_trials(client) == {"flips": 5, "wards:A": 65, "wards:B": 0}
    client.undo_import(report.import_id)
    assert get_trials(client) == initial_trials
    assert run_import(WARDS_CSV, client=client, **WARDS_OPTIONS).batches == 0
    assert client.verify("wards:B")


def test_import_stores_keys_origins_and_one_provenance(run_import, local):
    text = "day,values\n2026-01-05,1\n2026-01-05,0\n2026-01-06,\n2026-01-06 09:30,1\n"
    report = run_import(text, file_name="wards.csv", date="day", source="north")
    lines = [json.loads(line) for line in b"".join(local.export("b")).splitlines()[1:3]]
    first, second = (json.loads(line["entry"]) for line in lines)
    assert [first["key"], second["key"]] == [
        "import(north):2026-01-05#00000001",
        "import(north):2026-01-06T09:30:00#00000001",
    ]
    origin = {"import_id": report.import_id}
    assert first["origin"] == origin | {"lines": [2, 3], "run_length": 2, "start_date": "2026-01-05"}
    assert second["origin"] == origin | {"lines": [5, 5]}
    assert lines[1]["payload"]["texts"] == "{}"
    provenance = json.loads(lines[0]["payload"]["texts"])["provenance"]
    assert provenance["sha256"] == hashlib.sha256(text.encode()).hexdigest()
    assert provenance["options"] == {
        "belief": "b",
        "date": "day",
        "source": "north",
        "family": "beta_binomial",
    }
    assert list(provenance["left_out"].values()) == [{"rows": 1, "first_lines": [4]}]

    assert [entry.origin.file for entry in local.history("b", after=1)] == ["wards.csv"]
    *_, row = csv.DictReader(io.StringIO(b"".join(local.export("b", "csv")).decode("utf-8-sig")))
    assert (row["import_id"], row["file"], row["first_line"]) == (report.import_id, "wards.csv", "5")


def test_key_without_sequence_number_is_rejected(run_import, local):
    local.create("b", "beta_binomial", "flat")
    local.observe("b", values=[1], key="import:january")
    with pytest.raises(Invalid, match="--source NAME"):
        run_import(FLIPS_CSV)


def test_commands_list_show_restore_and_erase_import(cli, database, tmp_path):
    def run_command(command, database=database):
        return cli(*command.split(), "--database", database)

    (tmp_path / "secret.csv").write_text(WARDS_CSV)
    import_command = "import secret.csv --belief w --by Ward --date month --family beta_binomial --prior flat"
    assert "w:A: successes 6, trials 60" in run_command(f"{import_command} --dry-run")
    assert json.loads(run_command("imports list --json")) == []
    import_id = json.loads(run_command(f"{import_command} --json"))["import_id"]
    assert "secret.csv  w:A and 1 more  4" in run_command("imports list")
    assert "--date month --by Ward" in run_command(f"imports show {import_id}")
    assert "secret.csv, line 3" in run_command("history w:A")
    assert "removed 4 batches" in run_command(f"imports undo {import_id}")
    assert "nothing left" in run_command(f"imports undo {import_id}")

    details = json.loads(run_command(f"imports show {import_id} --json"))
    assert details["status"] == "undone"
    run_command("export --all --output all.jsonl")
    run_command("restore all.jsonl", "copy.db")
    assert json.loads(run_command(f"imports show {import_id} --json", "copy.db")) == details

    for belief in details["beliefs"]:
        assert "secret" in run_command("imports list")
        (version,) = belief["provenance_versions"]
        run_command(f"redact {belief['name']} {version} --yes")
    for command in ("imports list", f"imports show {import_id}", "history w:A", "export --all"):
        assert "secret" not in run_command(command)
    run_command("verify --all")


def test_token_sees_and_undoes_only_its_prefix(api, cli, monkeypatch):
    monkeypatch.setattr(tokens, "TOKEN_CACHE_SECONDS", 0)
    template = {"family": "beta_binomial", "prior": "flat"}
    for import_id, names in (("a" * 16, ["other", "team:1"]), ("b" * 16, ["other"])):
        batches = [{"belief": name, "key": import_id, "values": [1]} for name in names]
        api.observe_bulk(batches, create=template, provenance=PROVENANCE | {"id": import_id})
    page = api.get_json("/v1/imports", limit=1)
    assert api.get_json("/v1/imports", after=page["next"])["imports"][0]["belief_count"] == 2

    team = ApiClient(api.app, cli("token", "create", "t", "--rights", "write", "--prefix", "team:").strip())
    (summary,) = team.get_json("/v1/imports")["imports"]
    assert (summary["first_belief"], summary["belief_count"], summary["batch_count"]) == ("team:1", 1, 1)
    team.get_json(f"/v1/imports/{'b' * 16}", 404)
    team.post_json(f"/v1/imports/{'b' * 16}/undo", {}, 404)
    assert team.post_json(f"/v1/imports/{'a' * 16}/undo", {"after": "a/0"})["removed"] == 1
    owner = ApiClient(api.app, cli("token", "create", "owner").strip())
    assert owner.get_belief("other")["totals"]["trials"] == 2
    assert owner.get_json(f"/v1/imports/{'a' * 16}")["status"] == "partly_undone"


@sqlite_only
def test_invalid_provenance_is_rejected(api):
    api.create_belief()
    batch = {"belief": "b", "key": "k", "values": [1]}
    for batch_fields, provenance_fields, message in [
        ({"key": None}, {}, "key is missing"),
        ({"lines": [1]}, {}, "lines"),
        ({}, {"id": "x"}, "provenance.id"),
        ({}, {"file": "a\nb"}, "provenance.file"),
        ({}, {"start_date": "soon"}, "provenance.start_date"),
        ({}, {"options": {"map": "x" * 70_000}}, "expected at most 65,536"),
    ]:
        body = {"batches": [batch | batch_fields], "provenance": PROVENANCE | provenance_fields}
        assert message in api.post_json("/v1/observations", body, 422)["detail"]
    api.observe_bulk([batch], provenance=PROVENANCE)
    api.observe_bulk([batch, batch | {"key": "new"}], 422, provenance=PROVENANCE)
    for cursor in ("", "b/x", "b/" + "9" * 30, "\0/1"):
        api.post_json(f"/v1/imports/{PROVENANCE['id']}/undo", {"after": cursor}, 422)
    assert api.get_belief()["version"] == 1
