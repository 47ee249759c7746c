"""Provide Postgres databases for tests, from a temporary cluster on loopback or from an external server."""

import os
import shutil
import socket
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

import psutil
import psycopg
from sqlalchemy import make_url

from beliefdb.store.migration import distribute_database

URL_ENV_VAR = "BELIEFDB_TEST_DATABASE_URL"
SKIP_REASON = f"Postgres is not installed and {URL_ENV_VAR} is not set"


def find_free_port():
    """Return a free loopback TCP port, protected from parallel tests until the caller binds it.

    The port is left in TIME_WAIT. For that period (60 seconds on Linux), the kernel assigns it to no socket
    that requests an ephemeral port, but a server that sets SO_REUSEADDR can bind it explicitly.
    """
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = listener.getsockname()
        with socket.create_connection(address):
            connection, _ = listener.accept()
            connection.close()  # The side that closes first enters TIME_WAIT.
    return address[1]


def find_binary_directory():
    """Return the directory of the Postgres server binaries, or None. Debian does not put them on PATH."""
    debian_paths = list(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    if debian_paths:
        initdb_path = max(debian_paths, key=lambda path: float(path.parts[-3]))
    else:
        initdb_path = shutil.which("initdb")
    return Path(initdb_path).resolve().parent if initdb_path else None


class PostgresCluster:
    """Run a temporary Postgres cluster on loopback for the duration of a `with` block."""

    def __init__(self):
        self.directory = Path(tempfile.mkdtemp(prefix="beliefdb-postgres-"))
        self.port = find_free_port()
        self.url = f"postgresql://beliefdb@127.0.0.1:{self.port}/postgres"
        # Postgres does not run as root.
        self.user = "nobody" if os.geteuid() == 0 else None
        if self.user:
            shutil.chown(self.directory, self.user)
        self._pid_file = self.directory / "data/postmaster.pid"

    def __enter__(self):
        self._run_program(
            "initdb", "--auth=trust", "--username=beliefdb", "--encoding=UTF8", "--no-locale", "--no-sync"
        )
        self.start_server()
        return self

    def __exit__(self, *_):
        if self._pid_file.exists():
            self.stop_server()
        shutil.rmtree(self.directory)

    def start_server(self):
        """Start Postgres and wait until it accepts connections."""
        options = f"-p {self.port} -h 127.0.0.1 -k {self.directory}"
        self._run_program("pg_ctl", "start", "--wait", f"--options={options}", f"--log={self.directory}/log")

    def stop_server(self, mode="immediate"):
        """Stop Postgres with the pg_ctl shutdown `mode` and wait until it has exited."""
        self._run_program("pg_ctl", "stop", "--wait", f"--mode={mode}")

    def is_ready(self):
        """Return whether Postgres accepts connections."""
        command = [find_binary_directory() / "pg_isready", "-q", "-h127.0.0.1", f"-p{self.port}"]
        return subprocess.run(command).returncode == 0

    def list_backends(self):
        """Return the child processes of the postmaster."""
        postmaster_pid = int(self._pid_file.read_text().split()[0])
        return psutil.Process(postmaster_pid).children()

    def limit_file_size(self, pid, max_bytes):
        """Set the soft RLIMIT_FSIZE of process `pid` to `max_bytes`, ignoring a process that has exited.

        prlimit runs as the cluster's user, which needs no capability to change its own processes' limits.
        """
        command = ["prlimit", f"--pid={pid}", f"--fsize={max_bytes}:"]
        subprocess.run(command, user=self.user, stderr=subprocess.DEVNULL)

    def _run_program(self, program, *arguments):
        """Run the Postgres binary `program` on this cluster's data directory."""
        command = [find_binary_directory() / program, f"--pgdata={self.directory}/data", *arguments]
        subprocess.run(command, user=self.user, cwd=self.directory, check=True, stdout=subprocess.DEVNULL)


@contextmanager
def provide_server():
    """Yield the URL in URL_ENV_VAR, else that of a temporary cluster, or None if Postgres is missing."""
    if url := os.environ.get(URL_ENV_VAR):
        yield make_url(url).set(drivername="postgresql").render_as_string(hide_password=False)
    elif find_binary_directory():
        with PostgresCluster() as cluster:
            yield cluster.url
    else:
        yield None


@contextmanager
def create_temporary_schema(url):
    """Yield `url` with a new, empty schema as its search path, which isolates the rest of the database."""
    schema_name = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(f"CREATE SCHEMA {schema_name}")
    try:
        schema_url = make_url(url).update_query_dict({"options": f"-csearch_path={schema_name}"})
        yield schema_url.render_as_string(hide_password=False)
    finally:
        with psycopg.connect(url, autocommit=True) as connection:
            connection.execute(f"DROP SCHEMA {schema_name} CASCADE")


@contextmanager
def provide_fault_database():
    """Yield an empty database's URL and its cluster, or None for an external server, which must not stop."""
    if not os.environ.get(URL_ENV_VAR):
        with PostgresCluster() as cluster:
            yield cluster.url, cluster
        return
    with provide_server() as server_url, create_temporary_schema(server_url) as schema_url:
        if has_citus(schema_url):
            distribute_database(schema_url)
        yield schema_url, None


def has_citus(url):
    """Return whether the Citus extension is installed in the database at `url`."""
    with psycopg.connect(url) as connection:
        return bool(connection.execute("SELECT 1 FROM pg_extension WHERE extname = 'citus'").fetchone())
