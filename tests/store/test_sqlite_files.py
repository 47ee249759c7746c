"""Test the modes of SQLite's files, and the lock file."""

import fcntl
import os
import stat
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from beliefdb import limits
from beliefdb.errors import Unavailable
from beliefdb.store import Database, Transaction
from beliefdb.store.migration import upgrade_database
from tests.support.client import open_api

pytestmark = pytest.mark.parametrize("database", ["sqlite"], indirect=True)


@pytest.fixture
def permissive_umask():
    original_umask = os.umask(0)
    yield
    os.umask(original_umask)


def get_modes(directory):
    return {path.name: stat.S_IMODE(path.stat().st_mode) for path in directory.iterdir()}


def test_new_files_are_accessible_only_to_their_owner(database, tmp_path, permissive_umask):
    with open_api(database) as api, closing(Database(database, low_priority=True)) as store:
        api.create_belief()
        store.run_write(Transaction.write_probe)
        suffixes = ("", "-wal", "-shm", "-lock", "-lock-large")
        assert get_modes(tmp_path) == {f"beliefs.db{suffix}": 0o600 for suffix in suffixes}


def test_new_files_inherit_mode_of_existing_database(database, tmp_path):
    (tmp_path / "beliefs.db").touch()
    (tmp_path / "beliefs.db").chmod(0o660)
    with open_api(database) as api:
        api.create_belief()
        assert set(get_modes(tmp_path).values()) == {0o660}


def test_write_returns_503_while_lock_file_is_held(database, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "LOCK_TIMEOUT_SECONDS", 0.05)
    with open_api(database) as api:
        api.create_belief()
        thread_count = threading.active_count()
        with (tmp_path / "beliefs.db-lock").open() as lock_file:
            fcntl.flock(lock_file, fcntl.LOCK_EX)
            for _ in range(3):
                detail = api.observe_batch(values=[1], status=503)["detail"]
                assert "holds a lock, and nothing was changed" in detail
            assert threading.active_count() <= thread_count + 1
            api.get_json("/readyz", 503)
            assert api.get_belief()["version"] == 0
            assert upgrade_database(database) == database
        monkeypatch.undo()
        assert api.observe_batch(values=[1])["version"] == 1
        api.get_json("/readyz")


@pytest.mark.parametrize("suffix", ["-lock", "-lock-large"])
def test_low_priority_write_times_out_on_either_lock_file(api, database, tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(limits, "LOCK_TIMEOUT_SECONDS", 0.05)
    with (
        closing(Database(database, low_priority=True)) as store,
        Path(tmp_path, f"beliefs.db{suffix}").open("a") as lock_file,
    ):
        fcntl.flock(lock_file, fcntl.LOCK_EX)
        with pytest.raises(Unavailable, match="holds a lock"):
            store.run_write(Transaction.write_probe)


def test_write_lock_excludes_other_writers(database, tmp_path):
    counter_path = tmp_path / "counter"
    counter_path.write_text("0")

    def increment_counter(_index):
        with closing(Database(database)) as store:
            engine = store.backend.create_engine(1)
            for _ in range(50):
                with store.backend.connect_writer(engine, low_priority=False):
                    counter_path.write_text(str(int(counter_path.read_text()) + 1))
            engine.dispose()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(increment_counter, range(4)))
    assert counter_path.read_text() == "200"


def test_low_priority_write_is_checkpointed_before_it_returns(api, database, tmp_path):
    size_before = (tmp_path / "beliefs.db").stat().st_size
    with closing(Database(database, low_priority=True)) as store:
        store.run_write(lambda transaction: transaction.insert_session("hash", "0" * 2**20, expires_at=0))
        assert (tmp_path / "beliefs.db").stat().st_size > size_before + 2**19
