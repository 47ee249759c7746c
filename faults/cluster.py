"""Run two servers on one database, and inject faults into the servers and the database."""

import fcntl
import http.client
import resource
import signal
import sqlite3
import time
from contextlib import ExitStack, closing, suppress
from datetime import UTC, datetime
from pathlib import Path

import psutil
import psycopg
from sqlalchemy import make_url

from beliefdb import Client, limits
from beliefdb.store.backends import STALLED_TRANSACTION_TIMEOUT_SECONDS
from faults.backup import check_backup
from faults.clients import BELIEF_DEFINITION, HOT_BELIEF_NAME
from faults.journal import ViolationType
from faults.proxy import PostgresProxy
from tests.support.server import Server, wait_until

WORKER_COUNTS = (2, 1)  # By server index.
SERVER_HOOKS_DIRECTORY = Path(__file__).with_name("server_hooks")
FULL_DISK_FILE_SIZE = 2**16
SHORT_STALL_TIMEOUT_SECONDS = 2
# A lock that is unavailable for this long after a freeze is taken to be held by the frozen server.
LOCK_PROBE_SECONDS = 0.5
# The time that a server may take to respond, beyond the timeout that it waits for.
RESPONSE_MARGIN_SECONDS = 10
LOCK_HOT_BELIEF = f"SELECT 1 FROM beliefs WHERE name = '{HOT_BELIEF_NAME}' FOR UPDATE"


class FaultCluster:
    """Run two servers on one database for the duration of a `with` block.

    The database is Postgres at `database_url`, or an SQLite file in `directory` if that is None.
    `postgres_cluster` is the `PostgresCluster` that faults may stop, or None. On Postgres, the second server
    connects through a `PostgresProxy`. A fault that checks its own outcome reports to `journal`.

    With `inject_bug`, some commits roll back. With `short_freeze`, a server stays frozen for about 2 seconds
    instead of until the real timeouts expire.
    """

    def __init__(
        self, database_url, postgres_cluster, directory, journal, rng, inject_bug=False, short_freeze=False
    ):
        self._database = database_url or str(directory / "ledger.db")
        self._is_sqlite = database_url is None
        self._postgres_cluster = postgres_cluster
        self._directory = directory
        self._journal = journal
        self._rng = rng
        self._short_freeze = short_freeze
        self._stall_timeout_seconds = (
            SHORT_STALL_TIMEOUT_SECONDS if short_freeze else STALLED_TRANSACTION_TIMEOUT_SECONDS
        )
        self._server_environment = {"PYTHONPATH": str(SERVER_HOOKS_DIRECTORY)}
        if inject_bug:
            self._server_environment["FAULTS_INJECT_BUG"] = "1"
        if short_freeze:
            self._server_environment["FAULTS_STALL_TIMEOUT_SECONDS"] = str(SHORT_STALL_TIMEOUT_SECONDS)
        self._clock_jump_count = 0
        self._exit_stack = ExitStack()

    def __enter__(self):
        second_database = self._database if self._is_sqlite else self._start_proxy()
        self._server_databases = (self._database, second_database)
        # Both servers find the database empty and migrate it concurrently.
        self.servers = self._start_servers([0, 1])
        return self

    def __exit__(self, *_):
        for server in self.servers:
            server.close()
        self._exit_stack.close()

    def restart_exited_servers(self):
        """Replace each server whose main process has exited, as a process supervisor would."""
        indexes = [index for index, server in enumerate(self.servers) if server.process.poll() is not None]
        for index in indexes:
            self.servers[index].close()
        for index, server in zip(indexes, self._start_servers(indexes), strict=True):
            self.servers[index] = server

    def list_faults(self):
        """Return the fault injection methods that apply to this database."""
        faults = [
            self.kill_worker,
            self.kill_server,
            self.terminate_server,
            self.kill_all_servers,
            self.hold_database_lock,
            self.freeze_server,
            self.jump_clock,
            self.back_up_under_load,
        ]
        if self._is_sqlite or self._postgres_cluster:
            faults.append(self.simulate_full_disk)
        if not self._is_sqlite:
            faults += [self.drop_commit_responses, self.terminate_database_connections]
        if self._postgres_cluster:
            faults += [self.restart_postgres, self.crash_postgres]
        return faults

    def kill_worker(self):
        """Kill a random worker, and the pool processes of all other workers."""
        wait_until(self._list_workers)
        workers = self._list_workers()
        target_worker, *other_workers = self._rng.sample(workers, len(workers))
        for process in [target_worker, *_list_pool_processes(other_workers)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()

    def kill_server(self):
        """Send SIGKILL to a random server."""
        _stop_servers([self._rng.choice(self.servers)], signal.SIGKILL)

    def terminate_server(self):
        """Send SIGTERM to a random server."""
        _stop_servers([self._rng.choice(self.servers)], signal.SIGTERM)

    def kill_all_servers(self):
        """Send SIGKILL to both servers, so that they restart concurrently."""
        _stop_servers(self.servers, signal.SIGKILL)

    def hold_database_lock(self):
        """Hold SQLite's write lock, or the hot belief's row lock on Postgres, for 0.5 to 2.5 seconds."""
        if self._is_sqlite:
            connection = sqlite3.connect(self._database, timeout=0)
            statement = "BEGIN IMMEDIATE"
        else:
            connection = psycopg.connect(self._database)
            statement = LOCK_HOT_BELIEF

        def try_acquire_lock():
            """Execute `statement`, and return False if SQLite is busy."""
            try:
                connection.execute(statement)
            except sqlite3.OperationalError:
                return False
            return True

        with closing(connection):
            wait_until(try_acquire_lock, timeout=60)
            time.sleep(self._rng.uniform(0.5, 2.5))

    def freeze_server(self):
        """Stop a random server with SIGSTOP while it holds a lock, and check that the other one responds."""
        frozen_server, other_server = self._rng.sample(self.servers, 2)

        def try_freeze_with_lock():
            """Let the server run briefly, stop it, and return whether it holds the lock."""
            frozen_server.send_signal(signal.SIGCONT)
            time.sleep(self._rng.uniform(0.02, 0.1))
            frozen_server.send_signal(signal.SIGSTOP)
            return self._is_hot_belief_locked()

        try:
            wait_until(try_freeze_with_lock, timeout=120)
            if not self._is_sqlite:
                self._check_write_response(other_server, (200,), self._stall_timeout_seconds)
            elif self._short_freeze:
                time.sleep(SHORT_STALL_TIMEOUT_SECONDS)
            else:
                # Nothing can take a file lock from a frozen process, so a timely rejection is correct.
                self._check_write_response(other_server, (200, 503), limits.LOCK_TIMEOUT_SECONDS)
        finally:
            frozen_server.send_signal(signal.SIGCONT)

    def jump_clock(self):
        """Set a random server's clock a year ahead, correct it, and check the time of a later batch."""
        self._clock_jump_count += 1
        name = f"clock{self._clock_jump_count}"
        index = self._rng.randrange(len(self.servers))
        with Client(self.servers[index].url) as client:
            client.create(name, **BELIEF_DEFINITION)
            self._get_clock_jump_path(index).touch()
            try:
                jumped_belief = client.observe(name, successes=0, trials=1)
                time.sleep(self._rng.uniform(0.3, 1))
            finally:
                self._get_clock_jump_path(index).unlink()
            assert jumped_belief.recorded_at > datetime.now(UTC), "the server's clock did not jump"
            client.observe(name, successes=0, trials=1000)
            for view in ({"until": datetime.now(UTC)}, {"half_life": "30d"}):
                trial_count = client.get(name, **view).totals["trials"]
                if round(trial_count) != 1000:
                    detail = f"{name} has {trial_count} trials in the view {view}; expected 1000"
                    self._journal.add_violation(ViolationType.MISDATED_BATCH, detail)

    def back_up_under_load(self):
        """Export the ledger while the clients write, and check a database that is restored from it."""
        self._journal.violations.extend(check_backup(self._database, self._journal, self._directory))

    def simulate_full_disk(self):
        """Lower RLIMIT_FSIZE temporarily in the processes that write the database files."""
        if self._postgres_cluster:
            processes = self._postgres_cluster.list_backends()
        else:
            workers = self._list_workers()
            processes = workers + _list_pool_processes(workers)
        for max_bytes in (FULL_DISK_FILE_SIZE, resource.RLIM_INFINITY):
            for process in processes:
                self._limit_file_size(process, max_bytes)
            time.sleep(self._rng.uniform(0.3, 1))
        if self._postgres_cluster:
            wait_until(self._postgres_cluster.is_ready, timeout=120)

    def drop_commit_responses(self):
        """Make the proxy close five connections after Postgres commits, but before the server is told."""
        self._proxy.pending_drop_count = 5
        wait_until(lambda: self._proxy.pending_drop_count <= 0, timeout=60)

    def terminate_database_connections(self):
        """Terminate every beliefdb connection that the current user has to the Postgres database."""
        with psycopg.connect(self._database) as connection:
            connection.execute(
                "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
                "WHERE application_name = 'beliefdb' "
                "AND usename = current_user AND datname = current_database()"
            )

    def restart_postgres(self):
        """Shut Postgres down cleanly and start it again."""
        self._postgres_cluster.stop_server("fast")
        self._postgres_cluster.start_server()

    def crash_postgres(self):
        """Stop Postgres without a checkpoint, so that it starts again with crash recovery."""
        self._postgres_cluster.stop_server("immediate")
        self._postgres_cluster.start_server()

    def _is_hot_belief_locked(self):
        """Return whether the lock that a write to the hot belief needs stays held for LOCK_PROBE_SECONDS."""
        if self._is_sqlite:
            deadline = time.monotonic() + LOCK_PROBE_SECONDS
            with Path(f"{self._database}-lock").open() as lock_file:
                while time.monotonic() < deadline:
                    with suppress(BlockingIOError):
                        fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                        return False
                    time.sleep(0.001)
            return True
        try:
            with psycopg.connect(self._database) as connection:
                # Citus waits for the lock on a worker node, and plain Postgres ignores this setting.
                connection.execute("SET LOCAL citus.propagate_set_commands = 'local'")
                connection.execute(f"SET LOCAL lock_timeout = '{LOCK_PROBE_SECONDS}s'")
                connection.execute(LOCK_HOT_BELIEF)
        except psycopg.errors.LockNotAvailable:
            return True
        return False

    def _check_write_response(self, server, expected_statuses, timeout_seconds):
        """Check that a write to the hot belief gets one of `expected_statuses` soon after the timeout."""
        # Creating the belief again locks it, and adds nothing to its history.
        body = {"name": HOT_BELIEF_NAME, **BELIEF_DEFINITION}
        max_seconds = timeout_seconds + RESPONSE_MARGIN_SECONDS
        deadline = time.monotonic() + max_seconds
        status = None
        while time.monotonic() < deadline:
            if status in expected_statuses:
                return
            time.sleep(0.05)
            with suppress(OSError, http.client.HTTPException):
                status, _ = server.request_json("POST", "/v1/beliefs", body)
        detail = f"status is {status}; expected one of {expected_statuses} within {max_seconds} seconds"
        self._journal.add_violation(ViolationType.BLOCKED_BY_FROZEN_SERVER, detail)

    def _get_clock_jump_path(self, index):
        """Return the path of the file whose existence sets the clock of server `index` ahead."""
        return self._directory / f"clock-jump-{index}"

    def _start_proxy(self):
        """Start the proxy and return its database URL, with TLS disabled so that it can detect commits."""
        url = make_url(self._database)
        self._proxy = self._exit_stack.enter_context(PostgresProxy(url.host, url.port or 5432))
        proxy_url = url.set(host="127.0.0.1", port=self._proxy.server_address[1])
        return proxy_url.update_query_dict({"sslmode": "disable"}).render_as_string(hide_password=False)

    def _start_servers(self, indexes):
        """Start the servers with `indexes` concurrently, and return them once all are listening."""
        servers = [
            Server(
                f"--database={self._server_databases[index]}",
                f"--workers={WORKER_COUNTS[index]}",
                quiet=True,
                FAULTS_CLOCK_JUMP_FILE=str(self._get_clock_jump_path(index)),
                **self._server_environment,
            )
            for index in indexes
        ]
        for server in servers:
            server.wait_until_listening()
        return servers

    def _list_workers(self):
        """Return the worker processes of both servers."""
        return [worker for server in self.servers for worker in server.list_workers()]

    def _limit_file_size(self, process, max_bytes):
        """Set the soft RLIMIT_FSIZE of `process` to `max_bytes`, ignoring a process that has exited."""
        if self._postgres_cluster:
            self._postgres_cluster.limit_file_size(process.pid, max_bytes)
        else:
            with suppress(psutil.NoSuchProcess):
                process.rlimit(resource.RLIMIT_FSIZE, (max_bytes, resource.RLIM_INFINITY))


def _list_pool_processes(workers):
    """Return the child processes of those `workers` that are still running."""
    processes = []
    for worker in workers:
        with suppress(psutil.NoSuchProcess):
            processes += worker.children()
    return processes


def _stop_servers(servers, signal_number):
    """Send `signal_number` to `servers`, and wait until they have exited."""
    for server in servers:
        server.send_signal(signal_number)
    for server in servers:
        server.process.wait(timeout=60)
