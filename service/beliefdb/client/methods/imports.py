"""The client's methods that import data frames, and that list and undo imports."""

from typing import TYPE_CHECKING, Any, cast

from msgspec.structs import replace

from beliefdb import limits
from beliefdb.client.frames import FrameIterator
from beliefdb.client.methods.base import ClientBase
from beliefdb.errors import Invalid, Refusal, format_value
from beliefdb.schemas.imports import ImportListResponse, ImportResponse, ImportSummary, UndoResponse
lazy from beliefdb.importer import frames
lazy from beliefdb.importer.report import ImportReport

if TYPE_CHECKING:
    from beliefdb.client.client import Client

_IMPORTS_PATH = "/v1/imports"


class ImportMethods(ClientBase):
    """Import data frames, and list and undo imports."""

    def import_frame(
        self, frame: Any, belief: str, *, name: str | None = None, **options: Any
    ) -> ImportReport:
        """Import a pandas or polars `frame` as `beliefdb import` imports a file, and return the report.

        `options` are the command's flags, such as `by="ward"`, `map={"successes": "deaths"}` and
        `dry_run=True`. `name` takes the place of the file's name.
        """
        return frames.import_frame(cast("Client", self), frame, name, {"belief": belief, **options})

    def imports(
        self, prefix: str = "", *, page_size: int = limits.DEFAULT_PAGE_SIZE
    ) -> FrameIterator[ImportSummary]:
        """Iterate over the imports into the beliefs whose names start with `prefix`, newest first."""
        pages = self.session.iter_pages(ImportListResponse, _IMPORTS_PATH, prefix=prefix, limit=page_size)
        return FrameIterator(summary for page in pages for summary in page.imports)

    def get_import(self, import_id: str, *, prefix: str = "") -> ImportResponse:
        """Return import `import_id` with all its beliefs whose names start with `prefix`."""
        path = _get_import_path(import_id)
        pages = list(self.session.iter_pages(ImportResponse, path, prefix=prefix, limit=limits.MAX_PAGE_SIZE))
        return replace(pages[-1], beliefs=[belief for page in pages for belief in page.beliefs])

    def undo_import(
        self, import_id: str, reason: str | None = None, *, dry_run: bool = False
    ) -> UndoResponse:
        """Remove the batches of import `import_id`, and restore those that it replaced.

        The whole undo is checked before anything is written. Repeating the call resumes it, or does nothing.
        """
        result = self._send_undo_requests(import_id, reason, dry_run=True)
        if dry_run or not (result.removed or result.restored):
            return result
        try:
            return self._send_undo_requests(import_id, reason, dry_run=False)
        except Refusal as error:
            raise type(error)(f"{error}. The undo may be incomplete; repeating it is safe") from error

    def _send_undo_requests(self, import_id: str, reason: str | None, dry_run: bool) -> UndoResponse:
        """Send the requests of an undo in order, and return the sums of their counts."""
        path = _get_import_path(import_id) + "/undo"
        removed_count = restored_count = 0
        cursor = None
        while True:
            page = self.session.post_json(
                UndoResponse, path, {"reason": reason, "after": cursor}, dry_run=dry_run
            )
            removed_count += page.removed
            restored_count += page.restored
            cursor = page.next
            if cursor is None:
                return replace(page, removed=removed_count, restored=restored_count)


def _get_import_path(import_id: str) -> str:
    """Return the URL path of import `import_id`."""
    if not (isinstance(import_id, str) and import_id.isascii() and import_id.isalnum()):
        raise Invalid(f"id is {format_value(str(import_id))}; expected an id from the list of imports")
    return f"{_IMPORTS_PATH}/{import_id}"
