"""Test compatibility with stored data.

The data files are exactly as a release wrote them. Never regenerate them; write a migration.
"""

import json
import shutil
from pathlib import Path
from typing import get_args

import pytest

from beliefdb.chain.entry import EntryKind
from beliefdb.stats.families import FAMILIES
from tests.support.client import open_api

DATA_DIRECTORY = Path(__file__).parent
DATABASE_PATH = DATA_DIRECTORY / "ledger.db"
EXPORT_PATH = DATA_DIRECTORY / "ledger.jsonl"
# Maps each belief's name to its posterior, the batch that has the key "kept", and that batch's version.
EXPECTED_BY_NAME = json.loads((DATA_DIRECTORY / "expected.json").read_text())
# A belief of each family that the data above predates, named after it, with two of its example batches.
LATER_EXPORT_PATH = DATA_DIRECTORY / "later_families.jsonl"


def flatten_values(value):
    """Return the scalars in the nested dicts and lists of `value`, in order."""
    if isinstance(value, dict):
        return flatten_values(list(value.values()))
    if isinstance(value, list):
        return [scalar for item in value for scalar in flatten_values(item)]
    return [value]


def assert_ledger_is_valid_and_writable(api):
    """Read, verify and write to every stored belief. They must cover every kind of entry."""
    entry_kinds = set()
    for name, (expected_posterior, batch, batch_version) in EXPECTED_BY_NAME.items():
        belief = api.get_belief(name)
        expected_values = flatten_values(expected_posterior)
        assert flatten_values(belief["posterior"]) == pytest.approx(expected_values, rel=1e-9)
        assert api.verify_belief(name) == {"ok": True, "entries": belief["version"] + 1}
        entry_kinds |= {entry["kind"] for entry in api.get_history(name)}

        assert api.observe_batch(name, status=200, key="kept", **batch)["version"] == batch_version
        assert api.observe_batch(name, key="new", **batch)["version"] == belief["version"] + 1
        api.retract_batch(batch_version, name)
        assert api.get_belief(name)["totals"] == belief["totals"]
        assert api.verify_belief(name)["ok"] is True
    # The kind "purge" belongs to format 2, which this data predates.
    assert entry_kinds == set(get_args(EntryKind)) - {"purge", "update_metadata"}


def test_released_database_opens_verifies_and_accepts_writes(tmp_path):
    database_copy = shutil.copy(DATABASE_PATH, tmp_path)
    with open_api(str(database_copy)) as api:
        last_entry_line = api.export_belief("beta_binomial").splitlines()[-2]
        assert last_entry_line in EXPORT_PATH.read_bytes()
        assert_ledger_is_valid_and_writable(api)


def test_released_export_restores_verifies_and_accepts_writes(api, cli):
    cli("restore", str(EXPORT_PATH))
    assert_ledger_is_valid_and_writable(api)


def test_export_of_later_families_restores_verifies_and_accepts_writes(api, cli):
    cli("restore", str(LATER_EXPORT_PATH))
    for name in FAMILIES.keys() - EXPECTED_BY_NAME.keys():
        assert api.observe_batch(name, **FAMILIES[name].example["batch"])["version"] == 3
        assert api.verify_belief(name) == {"ok": True, "entries": 4}
