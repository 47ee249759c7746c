"""Test the completion scripts for zsh and fish in those shells."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from beliefdb import Client
from tests.support.server import run_command


@pytest.fixture
def run_script(shared_server, tmp_path):
    """Return a function that runs a script in a shell with an empty home directory, and returns its lines."""

    def run_in_shell(shell, script):
        if shutil.which(shell) is None:
            pytest.skip(f"{shell} is not installed")
        search_path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        variables = {"BELIEFDB_URL": shared_server.url, "HOME": str(tmp_path)}
        result = run_command(shell, "-c", f"export PATH='{search_path}'; {script}", cwd=tmp_path, **variables)
        assert result.stderr == ""
        return result.stdout.splitlines()

    return run_in_shell


def test_zsh_script_registers_its_function_without_compinit(run_script):
    script = 'eval "$(beliefdb completion zsh)"; print $_comps[beliefdb]'
    assert run_script("zsh", script) == ["_beliefdb_completion"]


def test_fish_completes_names_with_commas_and_files(run_script, shared_server, tmp_path):
    names = ["fish:Smith, J,", "fish:a,b", "fish:a,c $(d)"]
    with Client(shared_server.url) as client:
        for name in names:
            client.create(name, "beta_binomial", "flat")
    (tmp_path / "rows,2027.csv").touch()
    script = """
        beliefdb completion fish | source
        complete --do-complete 'beliefdb show fish:'
        complete --do-complete 'beliefdb import rows,'
    """
    assert sorted(run_script("fish", script)) == [*names, "rows,2027.csv"]
