"""Test the commands that use a client: their examples, input syntax, output and exit codes."""

import json
import os
import re
import shlex
import socket
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from beliefdb.cli import main
from beliefdb.stats.families import FAMILIES
from tests.support.server import run_command

PROJECT_ROOT = Path(__file__).parents[2]


@pytest.fixture
def local_cli(tmp_path):
    """Return a function that runs a command line against the database of the `local` fixture."""

    def run_command_line(command_line, exit_code=0, **options):
        arguments = [*shlex.split(command_line), "--database", str(tmp_path / "local.db")]
        result = CliRunner().invoke(main, arguments, catch_exceptions=False, **options)
        assert result.exit_code == exit_code, result.output
        return json.loads(result.stdout) if "--json" in command_line else result.output

    return run_command_line


def test_subcommand_names_match_the_command_table():
    for name in main.list_commands(None):
        assert main.get_command(None, name).name == name


def test_help_examples_run_with_and_without_json(local_cli, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").symlink_to(PROJECT_ROOT / "examples")
    commands = [main.get_command(None, name) for name in main.list_commands(None)]
    json_commands = [
        command for command in commands if "--json" in [option.opts[0] for option in command.params]
    ]
    assert len(json_commands) == 26
    for command in json_commands:
        example = " ".join(command.help.partition("Example: beliefdb ")[2].split())
        assert local_cli(example).strip()
        # These two examples fail when they are repeated.
        if command.name not in ("retract", "archive"):
            assert isinstance(local_cli(f"{example} --json"), dict | list)


def test_demo_is_idempotent_and_matches_published_values(local_cli):
    local_cli("demo")
    first_listing = local_cli("list --json")
    local_cli("demo")
    assert local_cli("list --json") == first_listing
    beliefs = {belief["name"]: belief for belief in first_listing}
    assert beliefs["demo:sepsis"]["estimates"]["p"]["mean"] == 0.3125
    assert beliefs["demo:coin"]["posterior"] == {"alpha": 15, "beta": 7}
    assert beliefs["demo:semmelweis"]["version"] == 98
    assert beliefs["demo:semmelweis"]["display"] == {"successes": "deaths", "trials": "births"}
    assert len(local_cli("rank --prefix demo:hospital: --json")["units"]) == 12


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_supports_create_observe_and_show(local_cli, family):
    example = FAMILIES[family].example
    prior = json.dumps(example["prior"])
    known = json.dumps(example.get("known", {}))
    assignments = " ".join(f"'{field}={json.dumps(value)}'" for field, value in example["batch"].items())
    local_cli(f"create b --family {family} --prior '{prior}' --known '{known}'")
    local_cli(f"observe b {assignments}")
    assert "version 1" in local_cli("show b")
    assert "observe" in local_cli("history b --surprise")
    assert family in local_cli("list")
    predict_command = "predict b --x 1,2" if family == "linear_regression" else "predict b"
    assert re.search(r"\d", local_cli(predict_command))


@pytest.mark.parametrize(
    ("create_flags", "assignments", "expected_batch"),
    [
        ("--prior flat", "values=yes", {"values": [True]}),
        (
            "--family dirichlet_multinomial --prior alpha.1=1,alpha.no=1",
            "values=1,no",
            {"values": ["1", "no"]},
        ),
        (
            "--family dirichlet_multinomial --prior flat --known size=9",
            "counts.a.b=2 counts.c=1",
            {"counts": {"a.b": 2, "c": 1}},
        ),
        (
            "--family gamma_exponential --prior flat",
            "values=6,7.5 censored=0,yes",
            {"values": [6, 7.5], "censored": [False, True]},
        ),
        (
            "--family linear_regression --prior flat --known features=a,b,sd=2",
            "x=1,2 y=3",
            {"x": [[1, 2]], "y": [3]},
        ),
    ],
)
def test_observe_parses_assignments(local_cli, local, create_flags, assignments, expected_batch):
    local_cli(f"create b {create_flags}")
    local_cli(f"observe b {assignments}")
    assert local.entry("b", 1).batch == expected_batch


def test_exit_codes_distinguish_rejection_usage_error_and_unavailability(local_cli, tmp_path):
    assert "does not exist" in local_cli("show b", exit_code=1)
    assert not (tmp_path / "local.db").exists()
    local_cli("create b --prior flat")
    assert "no more than trials" in local_cli("observe b successes=3 trials=2", exit_code=1)
    local_cli("observe b successes=1,000 trials=2,000", exit_code=2)
    local_cli("observe b successes=1,250 trials=2,500", exit_code=2)
    local_cli("observe b 8 20", exit_code=2)
    local_cli("redact b 0", exit_code=1, input="n")
    # A socket that is bound but not listening refuses connections.
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        port = bound_socket.getsockname()[1]
        result = CliRunner().invoke(main, ["show", "b", f"--url=http://127.0.0.1:{port}"])
    assert result.exit_code == 3
    assert "beliefdb serve" in result.output


def test_tables_align_wide_characters_and_escape_control_characters(local_cli, local):
    local.create("病棟", "beta_binomial", "flat", description="\x1b]0;title\x07")
    local.create("ward", "beta_binomial", "flat")
    local.observe("病棟", values=[1], note="a\nb\x1b[2J")
    _header, ascii_row, wide_row = local_cli("list").splitlines()
    assert ascii_row.index("beta") == wide_row.index("beta") + 2
    assert not re.search("[\x1b\x07]", local_cli("show 病棟", color=True))
    assert not re.search("[\x1b\x07]", local_cli("history 病棟", color=True))


def test_narrow_interval_is_shown_with_enough_digits(local_cli):
    local_cli("create b --family normal_known_sd --known sd=1 --prior mean=299852.4,sd=0.01")
    assert "299852.38 to 299852.42" in local_cli("show b")


def test_bash_completes_commands_and_escapes_belief_names(shared_server):
    script = """
        eval "$(beliefdb completion bash)"; beliefdb create 'completed:a $(b)' --prior flat > /dev/null
        print_completions() {
            COMP_LINE=$1 COMP_POINT=${#1}; _beliefdb_completion beliefdb; echo "${COMPREPLY[@]}"
        }
        print_completions 'beliefdb pred'
        print_completions 'beliefdb show compl'
        print_completions 'beliefdb show completed:a'
        print_completions 'beliefdb show "compl'
    """
    search_path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    result = run_command("bash", "-c", script, BELIEFDB_URL=shared_server.url, PATH=search_path)
    assert result.stdout.splitlines() == [
        "predict predictive-success",
        r"completed:a\ \$\(b\)",
        r"a\ \$\(b\)",
        r"completed:a \$(b)",
    ]


def test_rank_does_not_count_unit_without_data_as_ordinary(local_cli):
    for name in "abcd":
        local_cli(f"create unit:{name} --prior flat")
    for name in "abc":
        local_cli(f"observe unit:{name} successes=10 trials=100")
    output = local_cli("rank --prefix unit:")
    assert re.search(r"unit:d .* not assessed", output)
    assert "0 of 3." in output
    assert "differ no more than chance" in output


def test_show_names_collinear_features(local_cli):
    local_cli("create b --family linear_regression --prior flat --known features=age,cm,mm")
    output = local_cli("observe b 'x=[[1,1,10],[5,2,20],[2,3,30],[7,4,40],[3,5,50]]' y=1,2,3,5,4")
    assert '"cm" and "mm" are collinear' in output


def test_show_names_features_that_are_collinear_up_to_rounding(local_cli):
    rows = [[1, 0.1 * index, 0.1 * index * 1.8 + 32] for index in range(20)]
    local_cli("create b --family linear_regression --prior jeffreys --known features=one,celsius,fahrenheit")
    output = local_cli(f"observe b 'x={json.dumps(rows)}' y={json.dumps([1, 2, 4, 3] * 5).replace(' ', '')}")
    assert '"celsius" and "fahrenheit" are collinear' in output
