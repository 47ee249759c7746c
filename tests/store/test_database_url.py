"""Test the forms in which a database can be named."""

from pathlib import Path
from urllib.parse import quote

import pytest

from beliefdb.errors import StartupError
from beliefdb.store.database_url import parse_database_url
from tests.support.client import CommandRunner
from tests.support.postgres import find_free_port


def test_libpq_forms_connect_without_printing_password(cluster, tmp_path, monkeypatch, subtests):
    monkeypatch.chdir(tmp_path)
    port, closed_port = cluster.port, find_free_port()
    for database in (
        f"host=127.0.0.1 port={port} dbname=postgres user=beliefdb password=hunter2",
        f" password = 'hunter2 ://x' user=beliefdb dbname=postgres host={cluster.directory} port={port}",
        f"host=127.0.0.1,127.0.0.1 port={closed_port},{port} dbname=postgres user=beliefdb",
        f"postgresql://beliefdb:hunter2@127.0.0.1:{closed_port},127.0.0.1:{port}/postgres",
        f"postgres://beliefdb:hunter2@{quote(str(cluster.directory), safe='')}:{port}/postgres",
        f"postgresql:///postgres?host=127.0.0.1,127.0.0.1&port={port}&user=beliefdb&password=hunter2",
        f"postgresql+psycopg://beliefdb:hunter2/%@127.0.0.1:{port}/postgres",
        f"postgresql://beliefdb@/postgres?host=127.0.0.1:{closed_port}&host=127.0.0.1:{port}",
    ):
        with subtests.test(database):
            output = CommandRunner(database)("db", "upgrade")
            assert "is up to date" in output
            assert "hunter2" not in output
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "database",
    [
        "hots=db password=hunter2",
        "host=db password=first hunter2",
        "host=db password='hunter2",
        "Host=db;Password=hunter2",
        "host=db;password=hunter2",
        "'host=db password=hunter2'",
        "postgresql:me:hunter2@db/x",
        "postgresql://me:hunter2/x@a:1,b:2/x",
        "postgresql://me:x@hunter2@a:1,b:2/x",
    ],
)
def test_invalid_connection_string_is_rejected_without_password(database):
    with pytest.raises(StartupError, match="cannot be parsed") as error:
        parse_database_url(database)
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize("path", ["year=2027.db", "data/host=a/b.db", "./host=a.db", "postgres.db"])
def test_file_name_is_not_mistaken_for_connection_string(path):
    assert parse_database_url(path) == Path(path)
