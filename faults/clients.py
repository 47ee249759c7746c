"""Send random requests and record every response, using `http.client` so that no retry is hidden."""

import http.client
import time

from faults.journal import BeliefState, Outcome, Receipt, ViolationType
from tests.support.server import request_json

BELIEF_NAMES = [f"b{index}" for index in range(24)]
HOT_BELIEF_NAME = BELIEF_NAMES[0]
BELIEF_DEFINITION = {"family": "beta_binomial", "prior": "flat"}

SUCCESS_STATUSES = (200, 201)
# Only this text in its `detail` distinguishes a 503 that guarantees a rollback from one that does not.
NOT_APPLIED_MESSAGE = "nothing was changed"

MAX_ATTEMPTS = 5
RETRY_PROBABILITY_AFTER_FAILURE = 0.7
RETRY_PROBABILITY_AFTER_SUCCESS = 0.02
LARGE_BULK_PROBABILITY = 0.02
BACKOFF_SECONDS = 0.02


class WorkloadClient:
    """Send requests chosen by `rng` to the servers of `cluster`, and record the results in `journal`."""

    def __init__(self, cluster, journal, rng):
        self._cluster = cluster
        self._journal = journal
        self._rng = rng
        self._connections_by_port = {}
        self._correctable_writes = []  # Acknowledged batches that are not yet replaced or retracted.
        self._acknowledged_versions = dict.fromkeys(BELIEF_NAMES, 0)

    def run_workload(self, stop_event):
        """Send requests until `stop_event` is set."""
        weights_by_operation = {
            self._observe_batch: 60,
            self._observe_bulk: 10,
            self._replace_batch: 10,
            self._retract_batch: 5,
            self._read_belief: 15,
        }
        operations = list(weights_by_operation)
        weights = list(weights_by_operation.values())
        try:
            while not stop_event.is_set():
                (operation,) = self._rng.choices(operations, weights)
                operation()
        finally:
            for connection in self._connections_by_port.values():
                connection.close()

    def _observe_batch(self):
        """Write one batch."""
        write = self._journal.add_write(self._choose_belief_name())
        self._send_writes([write], f"/v1/beliefs/{write.belief_name}/observations", _build_batch(write))

    def _observe_bulk(self):
        """Write several batches in one atomic request."""
        batch_count = self._rng.randrange(2, 60)
        writes = [self._journal.add_write(self._choose_belief_name()) for _ in range(batch_count)]
        batches = [{"belief": write.belief_name, **_build_batch(write)} for write in writes]
        if self._rng.random() < LARGE_BULK_PROBABILITY:
            # Long notes make the body large enough for a pool process to handle it.
            batches = [batch | {"note": "n" * 9000} for batch in batches]
        self._journal.bulk_write_ids.append([write.id for write in writes])
        self._send_writes(writes, "/v1/observations", {"batches": batches})

    def _replace_batch(self):
        """Replace this client's latest correctable batch, if there is one."""
        if not self._correctable_writes:
            return
        original = self._correctable_writes.pop()
        write = self._journal.add_write(original.belief_name, original.key)
        body = _build_batch(write) | {"replace": True}
        self._send_writes([write], f"/v1/beliefs/{write.belief_name}/observations", body)

    def _retract_batch(self):
        """Retract this client's latest correctable batch, if there is one."""
        if not self._correctable_writes:
            return
        original = self._correctable_writes.pop()
        write = self._journal.add_write(original.belief_name)
        body = {"key": write.key, "version": original.receipt.version}
        self._send_writes([write], f"/v1/beliefs/{write.belief_name}/retractions", body, is_correctable=False)

    def _read_belief(self):
        """Read a belief, and check that it includes this client's acknowledged writes."""
        name = self._choose_belief_name()
        status, belief = self._send_request("GET", f"/v1/beliefs/{name}")
        if status != 200:
            return
        state = BeliefState(name, belief["version"], belief["hash"], belief["totals"]["trials"])
        self._journal.reads.append(state)
        min_version = self._acknowledged_versions[name]
        if state.version < min_version:
            detail = f"version of {name} is {state.version}; expected at least {min_version}"
            self._journal.add_violation(ViolationType.STALE_READ, detail)

    def _choose_belief_name(self):
        """Return the hot belief's name with probability 1/2, and otherwise a uniformly random name."""
        return self._rng.choice([HOT_BELIEF_NAME, self._rng.choice(BELIEF_NAMES)])

    def _send_writes(self, writes, path, body, is_correctable=True):
        """POST `body` and record the outcome of `writes`. Retry most failures, and a few successes too."""
        for _ in range(MAX_ATTEMPTS):
            status, response = self._send_request("POST", path, body)
            if status in SUCCESS_STATUSES:
                self._record_success(writes, status, response, is_correctable)
                retry_probability = RETRY_PROBABILITY_AFTER_SUCCESS
            else:
                _record_failure(writes, response)
                retry_probability = RETRY_PROBABILITY_AFTER_FAILURE
            if self._rng.random() > retry_probability:
                return

    def _record_success(self, writes, status, response, is_correctable):
        """Mark `writes` as acknowledged, and check `response` against their earlier attempts."""
        results = response.get("receipts", [response])
        is_replay = status == 200 or results[0].get("replayed")
        if is_replay and writes[0].outcome is Outcome.REJECTED:
            self._journal.add_violation(ViolationType.REJECTED_WRITE_STORED, str(writes[0]))
        for write, result in zip(writes, results, strict=True):
            receipt = Receipt(result["version"], result["hash"])
            if write.receipt is None:
                self._journal.acknowledged_count += 1
                if is_correctable:
                    self._correctable_writes.append(write)
            elif write.receipt != receipt:
                self._journal.add_violation(ViolationType.CONFLICTING_RECEIPT, f"{write} also got {receipt}")
            # The backup check reads the receipt of an acknowledged write from another thread.
            write.receipt = receipt
            write.outcome = Outcome.ACKNOWLEDGED
            previous_version = self._acknowledged_versions[write.belief_name]
            self._acknowledged_versions[write.belief_name] = max(previous_version, receipt.version)

    def _send_request(self, method, path, body=None):
        """Return the status and body from a random server, or (None, None) if the connection fails."""
        server = self._rng.choice(self._cluster.servers)
        if server.port not in self._connections_by_port:
            connection = http.client.HTTPConnection(server.host, server.port, timeout=60)
            self._connections_by_port[server.port] = connection
        try:
            status, response = request_json(self._connections_by_port[server.port], method, path, body)
        except OSError, http.client.HTTPException:
            self._connections_by_port.pop(server.port).close()
            status = response = None
        if status not in SUCCESS_STATUSES:
            time.sleep(BACKOFF_SECONDS)
            if status not in (503, None):
                detail = f"{method} {path} returned {status}: {response}"
                self._journal.add_violation(ViolationType.UNEXPECTED_STATUS, detail)
        return status, response


def _build_batch(write):
    """Return the request body of `write`. Every fourth has a note, which adds a row to `payloads` too."""
    note = "n" if write.id % 4 == 0 else None
    return {"key": write.key, "successes": 0, "trials": write.id, "note": note}


def _record_failure(writes, problem):
    """Mark unacknowledged `writes` as indeterminate, unless `problem` says that they were not applied."""
    if problem is not None and NOT_APPLIED_MESSAGE in problem["detail"]:
        return
    for write in writes:
        if write.outcome is Outcome.REJECTED:
            write.outcome = Outcome.INDETERMINATE
