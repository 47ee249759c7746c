"""Test that acknowledged writes survive SIGKILL of the server."""

import http.client
import signal
from concurrent.futures import ThreadPoolExecutor

from tests.support.server import Server, request_json, wait_until

CRASH_COUNT = 3
WRITES_BEFORE_CRASH = 700
WRITER_COUNT = 16
MAX_WRITES_PER_WRITER = 5000
CREATE_BODY = {"name": "b", "family": "beta_binomial", "prior": "flat"}
OBSERVATIONS_PATH = "/v1/beliefs/b/observations"


def build_batch(key):
    return {"key": key, "successes": 1, "trials": 3}


def fetch_history(server):
    entries = []
    cursor = 0
    while cursor is not None:
        _, page = server.request_json("GET", f"/v1/beliefs/b/history?limit=1000&after={cursor}")
        entries += page["entries"]
        cursor = page["next"]
    return entries


def write_until_disconnected(server, key_prefix, receipts):
    """Add each acknowledged write to `receipts`, and return the key of the write that got no response."""
    with server.open_connection() as connection:
        for index in range(MAX_WRITES_PER_WRITER):
            key = f"{key_prefix}-{index}"
            try:
                status, belief = request_json(connection, "POST", OBSERVATIONS_PATH, build_batch(key))
            except OSError, http.client.HTTPException:
                return key
            assert status == 201
            receipts[key] = belief["version"], belief["hash"]
    raise AssertionError(f"the server was not killed within {MAX_WRITES_PER_WRITER} writes")


def kill_server_under_load(database, key_prefix, receipts):
    """Start a server, kill it during concurrent writes, and return the keys that got no response."""
    # The server exits first, so the writers also stop if the test fails before the kill.
    with ThreadPoolExecutor(WRITER_COUNT) as pool, Server(f"--database={database}", "--workers=2") as server:
        server.request_json("POST", "/v1/beliefs", CREATE_BODY)
        target_count = len(receipts) + WRITES_BEFORE_CRASH
        writers = [
            pool.submit(write_until_disconnected, server, f"{key_prefix}-{index}", receipts)
            for index in range(WRITER_COUNT)
        ]
        wait_until(lambda: len(receipts) > target_count)
        server.send_signal(signal.SIGKILL)
        return [writer.result() for writer in writers]


def test_sigkill_under_load_does_not_lose_or_duplicate_writes(database):
    receipts = {}
    unacknowledged_keys = []
    for crash_index in range(CRASH_COUNT):
        unacknowledged_keys += kill_server_under_load(database, crash_index, receipts)

    with Server(f"--database={database}") as server:
        stored_receipts = {entry["key"]: (entry["version"], entry["hash"]) for entry in fetch_history(server)}
        assert receipts.items() <= stored_receipts.items()

        for key in unacknowledged_keys:
            status, _ = server.request_json("POST", OBSERVATIONS_PATH, build_batch(key))
            assert status == (200 if key in stored_receipts else 201)

        sent_keys = sorted([*receipts, *unacknowledged_keys])
        assert sorted(entry["key"] for entry in fetch_history(server)) == sent_keys
        _, belief = server.request_json("GET", "/v1/beliefs/b")
        assert belief["totals"] == {"successes": len(sent_keys), "trials": 3 * len(sent_keys)}
        _, verification = server.request_json("GET", "/v1/beliefs/b/verify")
        assert verification == {"ok": True, "entries": len(sent_keys) + 1}
