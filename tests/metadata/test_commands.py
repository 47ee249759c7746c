"""Test metadata and selections through the client and the command line."""

import json

import pytest

from beliefdb.errors import Invalid

on_sqlite = pytest.mark.parametrize("database", ["sqlite"], indirect=True)


@pytest.fixture
def run_client_command(api, cli, database):
    """Create n1 and n2 at the site north and s1 at south, and return a runner of client commands."""
    batches = [
        {"belief": name, "successes": 1, "trials": 5, "labels": {"site": site}}
        for name, site in (("n1", "north"), ("n2", "north"), ("s1", "south"))
    ]
    api.observe_bulk(batches, create={"family": "beta_binomial", "prior": "flat"})
    return lambda *arguments, **options: cli(*arguments, "--database", database, **options)


def test_client_sets_removes_and_selects_metadata(local):
    value = 'org/model: "病棟",\n&'
    for name in "abc":
        local.create(name, "beta_binomial", "flat", labels={"group": "x"}, description="d")
    belief = local.update_metadata("a", labels={"model": value}, description=None, alert={"above": 0.2})
    assert belief.labels == {"group": "x", "model": value}
    assert belief.description is None
    assert belief.alert == {"above": 0.2}
    assert [belief.name for belief in local.beliefs(labels={"model": value, "group": "x"})] == ["a"]

    receipts = local.update_selection("", {"group": "x"}, labels={"model": value})
    assert [receipt.version for receipt in receipts] == [1, 1, 1]
    assert list(local.receipts(labels={"model": value})) == receipts
    assert len(local.compare(labels={"model": value}).results) == 3
    assert b"<svg" in local.plot_comparison(labels={"model": value}).data
    with pytest.raises(Invalid, match="expected text"):
        list(local.beliefs(labels={"year": 2027}))
    with pytest.raises(Invalid, match="both missing or empty"):
        local.update_selection(description="everything")


def test_selection_update_is_atomic(api, run_client_command):
    api.create_belief("n3", "gamma_poisson", labels={"site": "north"})
    receipts = api.get_json("/v1/receipts")
    arguments = ("metadata", "--label", "site:north", "--set-label", "region=x")
    output = run_client_command(*arguments, "--alert", "above=0.1,parameter=p", status=1)
    assert '"n3": alert.parameter is "p"' in output
    assert api.get_json("/v1/receipts") == receipts
    assert "3 beliefs" in run_client_command(*arguments)
    assert len(api.get_json("/v1/beliefs", label="region:x")["beliefs"]) == 3


@on_sqlite
def test_metadata_command_sets_replaces_and_removes(api, run_client_command):
    options = ("--display", "trials=bed days, total", "--alert", "above=0.1,last=3d")
    run_client_command("create", "b", "--prior", "flat", "--label", "url=http://x\x1b", *options)
    output = run_client_command("show", "b")
    assert "labels: url:http://x" in output
    assert "\x1b" not in output
    assert "alert: above=0.1,last=3d" in output

    run_client_command(
        "metadata", "b", "--alert", "below=0.5", "--remove", "labels.url", "--remove", "display"
    )
    belief = api.get_belief()
    assert belief["alert"] == {"below": 0.5}
    assert belief["labels"] == belief["display"] == {}
    assert "alert below=0.5" in run_client_command("history", "b")


@on_sqlite
def test_commands_reject_ambiguous_selections(run_client_command, subtests):
    for arguments, status, message in [
        (("metadata", "n1", "--label", "site:x"), 2, "use --set-label"),
        (("metadata", "n1"), 2, "expected --set-label"),
        (("metadata", "n1", "--remove", "site"), 2, "labels.site"),
        (("metadata", "n1", "--alert", "0.1"), 2, "such as above=0.1"),
        (("metadata", "--label", "site:x", "--description", "d"), 1, 'no belief has the label "site:x"'),
        (("archive", "--prefix", ""), 2, "--prefix is empty"),
        (("archive",), 2, "expected either"),
        (("purge", "--label", "site:north", "--yes"), 1, "archive them first"),
        (("purge", "--label", "site:north", "--version", "1"), 2, "NAME of one belief"),
        (("export", "--label", "site:x"), 1, "no belief has"),
        (("export", "--label", "site:\udcff"), 2, "invalid bytes"),
        (("list", "--label", "site"), 2, "expected KEY:VALUE"),
    ]:
        with subtests.test(ascii(arguments)):
            assert message in run_client_command(*arguments, status=status)


@on_sqlite
def test_audit_commands_select_by_label(cli, run_client_command, tmp_path):
    north = ("--label", "site:north")
    assert [json.loads(line)["name"] for line in cli("receipts", *north).splitlines()] == ["n1", "n2"]
    assert "site:north" in run_client_command("list", *north)
    (tmp_path / "receipts.json").write_text(cli("receipts"))
    cli("export", *north, "-o", "north.jsonl")
    cli("export", "--all", "-o", "all.jsonl")
    for source in ((), ("north.jsonl",), ("all.jsonl",)):
        output = cli("verify", *source, *north, "--receipts", "receipts.json")
        assert "2 beliefs with 4 entries; 2 checked" in output
    assert "2 beliefs" in cli("verify", "north.jsonl")


def test_archive_and_purge_of_selection_leave_no_rows(api, cli, sql, run_client_command):
    assert "Archived 2 beliefs" in run_client_command("archive", "--label", "site:north")
    assert "Unarchived 1 belief" in run_client_command("archive", "--prefix", "n2", "--undo")
    run_client_command("archive", "s1")
    assert "Archived 1 belief" in run_client_command("archive", "--prefix", "n")
    assert "2 beliefs" in cli("purge", "--label", "site:north", input="y\n")
    for table_name in ("beliefs", "history", "payloads", "labels"):
        assert sql(f"SELECT DISTINCT name FROM {table_name}") == [("s1",)]
