"""The state of an upload between its steps."""

from typing import Any

from msgspec import Struct, field

from beliefdb.importer.errors import Answer
from beliefdb.importer.sampling import TableSample
from beliefdb.web.upload.preview import Preview
from beliefdb.web.upload.target import Target


class Problem(Struct, frozen=True):
    """An error at `step`, in the control `field` if known. If it has `answers`, it is a question."""

    step: str
    message: str
    field: str | None = None
    answers: list[Answer] = []


class Draft(Struct):
    """What has been typed at each step, and its result. A step without a result hides the later ones.

    `revision` changes with every save, so that a form can say which state it showed.
    """

    file_name: str
    revision: str = ""
    problem: Problem | None = None
    # The `ImportOptions` that decode the file, such as its sheet.
    reading: dict[str, Any] = field(default_factory=dict)
    sample: TableSample | None = None
    target_fields: dict[str, str] = field(default_factory=dict)
    target: Target | None = None
    column_fields: dict[str, str] = field(default_factory=dict)
    # The target and the header that `column_fields` are for, and the file whose choices they started from.
    columns_key: list[str] = field(default_factory=list)
    remembered_file: str | None = None
    # The `ImportOptions` that `column_fields` give, and the answers that amend them.
    column_options: dict[str, Any] | None = None
    answers: list[Answer] = field(default_factory=list)
    preview: Preview | None = None

    def list_open_steps(self) -> list[str]:
        """Return the steps whose predecessors all have a result."""
        results = [self.sample, self.target, self.column_options, None]
        return ["file", "target", "columns", "preview"][: results.index(None) + 1]

    def reopen_step(self, step: str) -> None:
        """Discard the results of `step` and of the later steps, and keep what was typed."""
        self.problem = self.preview = None
        if step != "preview":
            self.column_options, self.answers = None, []
        if step in ("file", "target"):
            self.target = None
        if step == "file":
            self.sample = None
