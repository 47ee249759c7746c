"""Test that a mutated request body or export is accepted or rejected, and never causes an internal error."""

import json
from contextlib import suppress
from io import BufferedReader, BytesIO
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from beliefdb import limits
from beliefdb.audit.restore import restore_export
from beliefdb.chain.entry import compute_hash
from beliefdb.errors import Refusal
from beliefdb.stats.families import FAMILIES
from tests.support.client import open_api

pytestmark = pytest.mark.parametrize("database", ["sqlite"], indirect=True)
fuzz_settings = settings(max_examples=150, suppress_health_check=list(HealthCheck))

EXPORT_PATH = Path(__file__).parents[1] / "stored_format/ledger.jsonl"
EXPORT_LINES = EXPORT_PATH.read_bytes().splitlines(keepends=True)

json_scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4)
json_values = st.recursive(
    json_scalars,
    lambda children: (
        st.lists(children, max_size=3) | st.dictionaries(st.text(max_size=3), children, max_size=3)
    ),
)


def mutate_json(data, value):
    """Return a copy of `value` with one element, at any depth, replaced by an arbitrary JSON value."""
    has_children = isinstance(value, dict | list) and len(value) > 0
    if not has_children or data.draw(st.integers(0, 9)) == 0:
        return data.draw(json_scalars | json_values)
    keys = list(value) if isinstance(value, dict) else range(len(value))
    key = data.draw(st.sampled_from(keys))
    mutated = value.copy()
    mutated[key] = mutate_json(data, value[key])
    return mutated


def mutate_bytes(data, content):
    """Return `content` with a slice of up to 9 bytes replaced by up to 4 arbitrary bytes."""
    start = data.draw(st.integers(0, len(content)))
    replacement = data.draw(st.binary(max_size=4))
    end = start + data.draw(st.integers(0, 9))
    return content[:start] + replacement + content[end:]


def mutate_export_line(data, line):
    """Return the export `line` with a mutation of its bytes, of its JSON, or of the entry that it holds."""
    record = json.loads(line)
    mutation = data.draw(st.integers(0, 3))
    if mutation == 0:
        return mutate_bytes(data, line)
    if mutation > 1 and "entry" in record:
        # A recomputed hash lets the mutation reach the checks that follow the hash check.
        entry = json.dumps(mutate_json(data, json.loads(record["entry"])))
        record |= {"entry": entry, "hash": compute_hash(entry)}
    else:
        record = mutate_json(data, record)
    return json.dumps(record).encode() + b"\n"


@pytest.mark.parametrize("family", FAMILIES)
@fuzz_settings
@given(data=st.data())
def test_mutated_body_is_accepted_or_rejected(api, family, data):
    example = FAMILIES[family].example
    definition = {"family": family, "prior": example["prior"], "known": example.get("known")}
    belief_count = len(api.get_json("/v1/receipts", limit=1000)["receipts"])
    name = f"{belief_count:04}"
    body = {"create": definition, "batches": [{"belief": name, "observed_at": "2027-01", **example["batch"]}]}
    if data.draw(st.booleans()):
        mutated_body = mutate_bytes(data, json.dumps(body).encode())
    else:
        mutated_body = json.dumps(mutate_json(data, body))
    response = api.send_request("POST", "/v1/observations", mutated_body)
    assert response.status_code < 500, mutated_body
    if response.status_code == 201 and api.send_request("GET", f"/v1/beliefs/{name}").status_code != 404:
        assert api.get_belief(name)["version"] == 1
        assert api.verify_belief(name)["ok"] is True


@settings(fuzz_settings, max_examples=200)
@given(data=st.data())
def test_mutated_export_is_restored_atomically(database, tmp_path_factory, data):
    # The export of each belief ends with its receipt.
    boundaries = [index + 1 for index, line in enumerate(EXPORT_LINES) if line.startswith(b'{"receipt"')]
    belief_index = data.draw(st.sampled_from(range(len(boundaries) - 1)))
    lines = EXPORT_LINES[boundaries[belief_index] : boundaries[belief_index + 1]]
    line_index = data.draw(st.integers(0, len(lines) - 1))
    lines[line_index] = mutate_export_line(data, lines[line_index])
    with open_api(str(tmp_path_factory.mktemp("restored") / "ledger.db")) as api:
        with suppress(Refusal):
            restore_export(api.app.ledger.database, BufferedReader(BytesIO(b"".join(lines))))
        for receipt in api.get_json("/v1/receipts")["receipts"]:
            assert api.verify_belief(receipt["name"])["ok"]


def test_brackets_count_toward_body_value_limit(api, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BODY_VALUES", 50)
    api.create_belief()
    api.post_json("/v1/beliefs/b/observations", '{"values": ' + "[" * 60 + "]" * 60 + "}", 413)
