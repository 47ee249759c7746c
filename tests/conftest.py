"""Fixtures and pytest hooks for the whole suite.

Under pytest-xdist, each worker process has its own session fixtures, including its own Postgres cluster.
"""

import os
import uuid
from pathlib import Path

import pytest
from hypothesis import settings

from beliefdb import Client
from beliefdb.store.backends import create_backend
from beliefdb.store.migration import distribute_database
from tests.support import postgres
from tests.support.client import CommandRunner, SqlConsole, open_api
from tests.support.server import Server

SLOW_TEST_DIRECTORIES = {Path(__file__).parent / "faults", Path(__file__).parent / "server"}

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail a test that would be skipped")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """Return one more process than there are cores, because many tests wait for a timeout or a disk.

    An external Postgres makes the run serial, as the fault tests terminate all its connections.
    """
    return 0 if os.environ.get(postgres.URL_ENV_VAR) else (os.process_cpu_count() or 1) + 1


def pytest_collection_modifyitems(items):
    """Run the slowest tests first, so that no xdist worker starts one when the others are nearly done."""
    items.sort(key=lambda item: item.path.parent not in SLOW_TEST_DIRECTORIES)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """Report a skipped test as failed when `--no-skips` is set."""
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome = "failed"
        report.longrepr = f"--no-skips is set, but the test was skipped: {report.longrepr[-1]}"
    return report


@pytest.fixture(scope="session")
def postgres_url():
    """Yield the URL of the Postgres server that the session's tests share."""
    with postgres.provide_server() as url:
        if url is None:
            pytest.skip(postgres.SKIP_REASON)
        yield url


@pytest.fixture
def cluster():
    """Yield a dedicated Postgres cluster, which the test may stop and start."""
    if not postgres.find_binary_directory():
        pytest.skip("Postgres is not installed, so the test cannot start a dedicated cluster")
    with postgres.PostgresCluster() as dedicated_cluster:
        yield dedicated_cluster


@pytest.fixture(params=["sqlite", "postgres"])
def database(request, tmp_path):
    """Yield the URL of an empty database, once for each backend."""
    if request.param == "sqlite":
        yield f"sqlite:///{tmp_path}{os.sep}beliefs.db"
    else:
        with postgres.create_temporary_schema(request.getfixturevalue("postgres_url")) as url:
            if postgres.has_citus(url) and not request.node.get_closest_marker("unsharded"):
                distribute_database(url)
            yield url


@pytest.fixture
def api(database):
    """Yield a client of an in-process application on `database`."""
    with open_api(database) as client:
        yield client


@pytest.fixture
def other_api(api, database):
    """Yield a client of a second application on `database`, which shares no cache with `api`."""
    with open_api(database) as client:
        yield client


@pytest.fixture
def tamper(api, sql):
    """Return the SQL console after dropping the triggers that protect the tables from modification."""
    sql.drop_triggers()
    return sql


@pytest.fixture
def cli(database, tmp_path, monkeypatch):
    """Return a runner of `beliefdb` commands on `database`, with `tmp_path` as the working directory."""
    monkeypatch.chdir(tmp_path)
    return CommandRunner(database)


@pytest.fixture
def sql(database):
    """Yield a console that executes SQL directly on `database`."""
    engine = create_backend(database).create_engine(2)
    yield SqlConsole(engine)
    engine.dispose()


@pytest.fixture
def local(tmp_path):
    """Yield a `Client.local` on an empty SQLite file."""
    with Client.local(tmp_path / "local.db") as client:
        yield client


@pytest.fixture(scope="session")
def shared_server(tmp_path_factory):
    """Yield a server that the session's tests share, so each test must use unique belief names."""
    with Server("--workers=1", cwd=tmp_path_factory.mktemp("server")) as server:
        yield server


@pytest.fixture
def name():
    """Return a unique belief name with characters that need percent-encoding in a URL."""
    return f"b{uuid.uuid4().hex[:12]} é?#%"
