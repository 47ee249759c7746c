"""Test that the guide to running a bandit prints what it shows."""

import doctest
from pathlib import Path

GUIDE_PATH = Path(__file__).parents[2] / "docs/bandits.md"


def test_bandit_guide_doctests_pass(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    results = doctest.testfile(str(GUIDE_PATH), module_relative=False, encoding="utf-8")
    assert results.failed == 0
    assert results.attempted > 15
