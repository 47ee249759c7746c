"""Test the format and the privacy of the server log."""

import json
import sqlite3
from contextlib import closing

from tests.support.server import BELIEFDB_COMMAND, Server, run_command


def test_log_is_json_with_request_ids_and_omits_tokens_and_data(tmp_path, capfd):
    token_result = run_command(*BELIEFDB_COMMAND, "token", "create", "me", "--rights=write", cwd=tmp_path)
    token = token_result.stdout.strip()
    headers = {"Authorization": f"Bearer {token}", "X-Request-Id": "from-the-proxy"}
    definition = {"name": "secret-name", "family": "beta_binomial", "prior": "flat"}
    belief_path = "/v1/beliefs/secret-name"
    with Server("--workers=1", "--log-level=info", cwd=tmp_path) as server:
        server.request_json("POST", "/v1/beliefs", definition, headers)
        server.request_json("POST", f"{belief_path}/observations?secret=1", {"note": "secret"}, headers)
        # Corrupt the row, so that reading it raises an unexpected exception.
        with closing(sqlite3.connect(tmp_path / "beliefs.db")) as connection, connection:
            connection.execute('UPDATE beliefs SET totals = \'{"trials": "secret"}\'')
        assert server.request_json("GET", belief_path, None, headers)[0] == 500

    log_text = capfd.readouterr().err
    records = [json.loads(line) for line in log_text.splitlines()]
    assert [record.get("status") for record in records] == [201, 422, None, 500]
    assert {record["request_id"] for record in records} == {"from-the-proxy"}
    exception_record = records[2]
    assert exception_record["at"]
    assert "secret" not in log_text
    assert token not in log_text
