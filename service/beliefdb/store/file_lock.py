"""Provide an exclusive lock between processes, with a timeout."""

import fcntl
import os
import stat
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from queue import Empty, SimpleQueue

from beliefdb.errors import Unavailable
from beliefdb.store.failures import LOCKED_MESSAGE

_OWNER_ONLY_MODE = 0o600

# A descriptor to lock and then close, and the queue for whether locking it succeeded.
type _LockRequest = tuple[int, SimpleQueue[bool]]


class FileLock:
    """Lock a file next to an SQLite database with `flock`.

    `flock` has no timeout, and polling it would starve writers, so a helper thread makes the blocking call.
    """

    def __init__(self, database_path: Path, suffix: str) -> None:
        """Use the lock file whose path is `database_path` followed by `suffix`."""
        self._database_path = database_path
        self._path = f"{database_path}{suffix}"
        self._helper: threading.Thread | None = None
        self._lock_requests: SimpleQueue[_LockRequest] = SimpleQueue()
        # Allows one request at a time, so that descriptors do not accumulate while the lock stays held.
        self._helper_slot = threading.Lock()

    @contextmanager
    def acquire(self, deadline: float) -> Iterator[None]:
        """Hold the lock, or raise `Unavailable` if it is not free by the `time.monotonic` time `deadline`."""
        with ExitStack() as stack:
            try:
                descriptor = self._open_file()
                stack.callback(os.close, descriptor)
                if not _try_lock(descriptor):
                    self._wait_for_lock(descriptor, deadline)
            except OSError as error:
                raise Unavailable(
                    f"the database's lock file cannot be used ({error.strerror}), and nothing was changed"
                ) from error
            yield

    def is_held(self) -> bool:
        """Return whether the lock is held. An OS error counts as held."""
        try:
            descriptor = self._open_file()
            try:
                return not _try_lock(descriptor)
            finally:
                os.close(descriptor)
        except OSError:
            return True

    def _wait_for_lock(self, descriptor: int, deadline: float) -> None:
        """Block until `descriptor` has the lock, or raise `Unavailable` at `deadline`.

        The helper thread locks a duplicate of `descriptor`, which shares its lock. If the caller has timed
        out and closed `descriptor`, closing the duplicate releases the lock.
        """
        outcomes: SimpleQueue[bool] = SimpleQueue()
        if self._helper_slot.acquire(timeout=max(0, deadline - time.monotonic())):
            try:
                # A thread does not survive a fork.
                if self._helper is None or not self._helper.is_alive():
                    arguments = self._lock_requests, self._helper_slot
                    self._helper = threading.Thread(target=_serve_lock_requests, args=arguments, daemon=True)
                    self._helper.start()
                self._lock_requests.put((os.dup(descriptor), outcomes))
            except OSError, RuntimeError:
                self._helper_slot.release()
                raise
            with suppress(Empty):
                if outcomes.get(timeout=max(0, deadline - time.monotonic())):
                    return
        if not _try_lock(descriptor):
            raise Unavailable(LOCKED_MESSAGE)

    def _open_file(self) -> int:
        """Open the lock file. A new one gets the database's mode and owner, as SQLite's own files do."""
        with suppress(FileNotFoundError):
            return os.open(self._path, os.O_RDONLY)
        create_private_file(self._database_path)
        database_status = self._database_path.stat()
        descriptor = os.open(self._path, os.O_RDONLY | os.O_CREAT, _OWNER_ONLY_MODE)
        # Only root can change the owner, and some file systems have no modes.
        with suppress(OSError):
            os.fchmod(descriptor, stat.S_IMODE(database_status.st_mode))
            os.fchown(descriptor, database_status.st_uid, database_status.st_gid)
        return descriptor


def create_private_file(path: Path) -> None:
    """Create an empty file at `path` that only its owner can access, unless the file exists."""
    with suppress(FileExistsError):
        path.touch(_OWNER_ONLY_MODE, exist_ok=False)


def _serve_lock_requests(requests: SimpleQueue[_LockRequest], slot: threading.Lock) -> None:
    """Wait for the lock of each request. After an OS error, the caller's `_try_lock` reports the outcome."""
    while True:
        descriptor, outcomes = requests.get()
        # Every system call waits for the GIL again, so none lies between the lock and the caller's work.
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            outcomes.put(True)
        except OSError:
            outcomes.put(False)
        os.close(descriptor)
        slot.release()


def _try_lock(descriptor: int) -> bool:
    """Lock `descriptor` without blocking, and return whether it has the lock."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
