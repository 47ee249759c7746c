"""Keep uploads between their steps, in a temporary directory that all the processes of a host share."""

import hashlib
import os
import re
import secrets
import shutil
import stat
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from beliefdb import limits
from beliefdb.auth.permissions import Principal
from beliefdb.errors import NotFound, TooLarge, Unavailable, escape_control_characters
from beliefdb.web.upload.draft import Draft

LIFETIME_SECONDS = 2 * 3600
MAX_UPLOADS_PER_TOKEN = 20
MAX_TOTAL_BYTES = 2**30

_MAX_FILE_NAME_LENGTH = 60
_ID_PATTERN = re.compile(r"[0-9a-f]{32}")
_DRAFT_FILE_NAME = "draft.json"
_RESULT_FILE_NAME = "import-id"


class UploadExpired(NotFound):
    """An upload has expired, never existed, or belongs to another token."""


class UploadImported(Exception):
    """An upload's file was deleted, because it became the import `import_id`."""

    def __init__(self, import_id: str) -> None:
        super().__init__(import_id)
        self.import_id = import_id


class Upload:
    """The file and the draft in `directory`."""

    def __init__(self, directory: Path) -> None:
        self.id = directory.name.partition("-")[2]
        self._directory = directory

    def get_file_path(self, draft: Draft) -> Path:
        """Return the path of the file, which ends in its own name because an import records that."""
        return self._directory / "content" / draft.file_name

    def load_draft(self) -> Draft:
        """Return the draft, or raise `UploadImported` or `UploadExpired`."""
        with suppress(FileNotFoundError):
            raise UploadImported((self._directory / _RESULT_FILE_NAME).read_text())
        try:
            return msgspec.json.decode((self._directory / _DRAFT_FILE_NAME).read_bytes(), type=Draft)
        except FileNotFoundError, msgspec.DecodeError:
            raise UploadExpired("this upload is no longer available; choose the file again") from None

    def save_draft(self, draft: Draft) -> None:
        """Store `draft` with a new revision. This restarts the upload's lifetime."""
        draft.revision = secrets.token_hex(8)
        self._write_file(_DRAFT_FILE_NAME, msgspec.json.encode(draft))

    def finish_upload(self, import_id: str) -> None:
        """Delete the file and the draft, and keep only `import_id`."""
        shutil.rmtree(self._directory / "content", ignore_errors=True)
        # The import is stored, so a failure here must not be reported as its failure.
        with suppress(OSError):
            self._write_file(_RESULT_FILE_NAME, import_id.encode())
            (self._directory / _DRAFT_FILE_NAME).unlink()

    def _write_file(self, name: str, content: bytes) -> None:
        """Replace the file `name` atomically."""
        temporary_path = self._directory / f"{secrets.token_hex(8)}.tmp"
        temporary_path.write_bytes(content)
        temporary_path.replace(self._directory / name)


class UploadStorage:
    """The uploads of the token of `principal`. Opening it deletes the expired uploads of all tokens."""

    def __init__(self, principal: Principal) -> None:
        self._root = _create_private_directory()
        self._owner = hashlib.sha256(repr((principal.actor, principal.prefix)).encode()).hexdigest()[:32]
        for directory in self._root.iterdir():
            if _get_age_seconds(directory) > LIFETIME_SECONDS:
                shutil.rmtree(directory, ignore_errors=True)

    def create_upload(self, file_name: str, content: bytes) -> tuple[Upload, Draft]:
        """Store `content`, and return its upload with an unsaved draft. The token's oldest one may go."""
        if len(content) > limits.MAX_UPLOAD_BYTES:
            limit = limits.MAX_UPLOAD_BYTES // 2**20
            raise TooLarge(f"the file is over {limit} MiB; split it into smaller files", field="file")
        token_directories = sorted(self._root.glob(f"{self._owner}-*"), key=_get_age_seconds)
        for directory in token_directories[MAX_UPLOADS_PER_TOKEN - 1 :]:
            shutil.rmtree(directory, ignore_errors=True)
        if self._measure_total_bytes() + len(content) > MAX_TOTAL_BYTES:
            raise Unavailable("too many uploads are unfinished; try again later")
        safe_name = escape_control_characters(file_name.replace("/", "-"))[-_MAX_FILE_NAME_LENGTH:]
        draft = Draft(safe_name.strip(". ") or "upload")
        upload = self.get_upload(secrets.token_hex(16))
        path = upload.get_file_path(draft)
        path.parent.mkdir(parents=True)
        path.write_bytes(content)
        return upload, draft

    def get_upload(self, upload_id: str) -> Upload:
        """Return the token's upload `upload_id`, which need not exist."""
        return Upload(self._root / f"{self._owner}-{upload_id if _ID_PATTERN.fullmatch(upload_id) else ''}")

    def _measure_total_bytes(self) -> int:
        """Return the size of the files of all tokens."""
        total_bytes = 0
        for path in self._root.rglob("*"):
            with suppress(FileNotFoundError):
                total_bytes += path.stat().st_size
        return total_bytes


def _create_private_directory() -> Path:
    """Return the directory of the uploads. Its name is predictable, so another user must not control it."""
    path = Path(tempfile.gettempdir(), f"beliefdb-uploads-{os.getuid()}")
    path.mkdir(mode=0o700, exist_ok=True)
    status = path.lstat()
    if status.st_uid != os.getuid() or status.st_mode & ~stat.S_ISGID != stat.S_IFDIR | 0o700:
        raise Unavailable(f"{path.name} in the server's temporary directory is not private; delete it")
    return path


def _get_age_seconds(directory: Path) -> float:
    """Return the time since the last save in `directory`, or 0 if another process has deleted it."""
    with suppress(FileNotFoundError):
        return time.time() - directory.stat().st_mtime
    return 0
