"""Test wide matrices that are stored as tables. Release 0.1.0 wrote wide_matrices.jsonl; never rewrite it."""

from pathlib import Path

import pytest

EXPORT_PATH = Path(__file__).parent / "wide_matrices.jsonl"
ROW = [0.5 + index for index in range(12)]


@pytest.mark.parametrize("name", ["dense", "sparse", "rows"])
def test_tables_verify_and_mix_with_packed_matrices(api, cli, name):
    cli("restore", str(EXPORT_PATH))
    totals = api.get_belief(name)["totals"]
    version = api.observe_batch(name, **({"values": [ROW]} if name == "rows" else {"x": [ROW], "y": [1]}))[
        "version"
    ]
    assert api.get_belief(name, since="2000-01")["totals"] == api.get_belief(name)["totals"]
    assert api.retract_batch(version, name)["totals"] == totals
    api.retract_batch(1, name)
    assert api.verify_belief(name)["ok"]
    # The purge packs the later entries, including a retraction and a redacted batch.
    cli("purge", name, "--version=1", "--yes", "--no-wipe")
    assert api.verify_belief(name)["ok"]
