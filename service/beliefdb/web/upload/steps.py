"""Apply the form of each step to an upload's draft."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from beliefdb import importer
from beliefdb.client import Client
from beliefdb.errors import Invalid, Refusal, VersionConflict, format_value
from beliefdb.importer.errors import Answer
from beliefdb.importer.options import REPEATABLE_OPTIONS
from beliefdb.importer.sampling import TableSample, sample_table
from beliefdb.web.form_parser import Form
from beliefdb.web.import_descriptions import replace_flags
from beliefdb.web.upload.column_form import ColumnForm
from beliefdb.web.upload.draft import Draft, Problem
from beliefdb.web.upload.earlier_imports import find_matching_import, list_earlier_imports
from beliefdb.web.upload.preview import build_preview
from beliefdb.web.upload.target import Target, parse_target
from beliefdb.web.value_formatting import capitalize_first


class UploadSteps:
    """Advance `draft`, whose file is at `path`. A step that fails records its problem in the draft."""

    def __init__(self, client: Client, draft: Draft, path: Path) -> None:
        self.draft = draft
        self._client = client
        self._path = path

    def start_upload(self, target_name: str | None) -> bool:
        """Read a new file, and suggest its target. Return whether it is clear how to read the file."""
        draft = self.draft
        if target_name:
            draft.target_fields = {"into": "existing", "existing": target_name}
        self.read_file({})
        if draft.sample is None or len(draft.sample.sheet_names) < 2:
            return draft.sample is not None
        sheets = (earlier.options.get("sheet") for earlier in list_earlier_imports(self._client, None))
        sheet = next((sheet for sheet in sheets if sheet in draft.sample.sheet_names), None)
        if sheet is None:
            return False
        self.read_file({"sheet": sheet})
        return bool(draft.sample and draft.target_fields)

    def read_file(self, reading: dict[str, Any], header_line: int | None = None) -> None:
        """Sample the file with the `ImportOptions` in `reading`."""
        draft = self.draft
        draft.reading = reading
        with self._run_step("file"):
            draft.sample = sample_table(self._path, importer.ImportOptions(belief="", **reading), header_line)
            draft.reading = reading | {"sheet": draft.sample.sheet}
            if not draft.columns_key and (draft.remembered_file or not draft.target_fields):
                self._suggest_target(draft.sample)

    def choose_target(self, form: Form) -> None:
        """Apply the target's `form`. For a new target or header, suggest the columns."""
        draft = self.draft
        draft.target_fields, draft.remembered_file = dict(form), None
        with self._run_step("target"):
            target = draft.target = parse_target(self._client, form)
            column_form = self.create_column_form()
            columns_key = [target.name, target.family, *column_form.columns]
            if draft.sample and columns_key != draft.columns_key:
                imports = list_earlier_imports(self._client, target.name + (":" if target.is_group else ""))
                earlier = find_matching_import(imports, draft.file_name, draft.sample)
                options = earlier.get_reusable_options(draft.file_name) if earlier else {}
                draft.column_fields, draft.columns_key = column_form.format_options(options), columns_key
                draft.remembered_file = earlier.file_name if earlier else None

    def choose_columns(self, form: Form) -> None:
        """Apply the columns' `form`, and preview the import."""
        self.draft.column_fields, self.draft.remembered_file = dict(form), None
        with self._run_step("columns"):
            self.draft.column_options = self.create_column_form().parse_options(form)
            self._preview_import()

    def answer_question(self, answer_index: str) -> None:
        """Apply the answer with `answer_index` to the draft's question, and repeat the step that asked."""
        draft, problem = self.draft, self.draft.problem
        answers = dict(enumerate(problem.answers if problem else ()))
        answer = next((answer for index, answer in answers.items() if str(index) == answer_index), None)
        if problem is None or answer is None:
            raise Invalid(f"answer is {format_value(answer_index)}; expected one of the question's buttons")
        if problem.step == "file":
            self.read_file(_apply_answers(draft.reading, [answer]))
            return
        draft.answers.append(answer)
        with self._run_step("preview"):
            self._preview_import()

    def import_file(self) -> str | None:
        """Import the file if that still does what the preview shows, and return the import's id."""
        previewed = self.draft.preview
        with self._run_step("preview"):
            report = self._preview_import()
            if previewed is None or not previewed.has_same_effect(report):
                raise VersionConflict(
                    "nothing was imported, because the beliefs changed after the preview; check this new one"
                )
            options = importer.ImportOptions(**self.get_import_options())
            return importer.import_file(self._client, self._path, options).import_id
        return None

    def create_column_form(self) -> ColumnForm:
        """Return the controls of the columns' step, which must be open."""
        sample, target = self.draft.sample, self.draft.target
        assert sample is not None
        assert target is not None
        return ColumnForm(self._client.families()[target.family], target, sample.columns)

    def get_import_options(self) -> dict[str, Any]:
        """Return the `ImportOptions` of all steps, which both the preview and the import use."""
        draft = self.draft
        assert draft.column_options is not None
        options = draft.reading | self._build_target().to_import_options() | draft.column_options
        return _apply_answers(options, draft.answers)

    def _build_target(self) -> Target:
        """Return the draft's target. A new one takes its default display names from the chosen columns."""
        draft = self.draft
        assert draft.target is not None
        assert draft.column_options is not None
        if draft.target_fields.get("into") != "new":
            return draft.target
        return draft.target.with_column_names(draft.column_options["map"])

    def _preview_import(self) -> importer.ImportReport:
        """Store the preview of a dry run in the draft, and return its report."""
        options = importer.ImportOptions(**self.get_import_options(), dry_run=True)
        report = importer.import_file(self._client, self._path, options)
        self.draft.preview = build_preview(self._client, report, self._build_target().wording)
        return report

    def _suggest_target(self, sample: TableSample) -> None:
        """Select the target of the latest import that named columns of `sample` or had this file's name."""
        draft = self.draft
        imports = list_earlier_imports(self._client, None)
        imports = [item for item in imports if item.list_columns() or item.file_name == draft.file_name]
        earlier = find_matching_import(imports, draft.file_name, sample)
        draft.target_fields = {"into": "existing", "existing": earlier.target_name} if earlier else {}
        draft.remembered_file = earlier.file_name if earlier else None

    @contextmanager
    def _run_step(self, step: str) -> Iterator[None]:
        """Reopen `step`, and record the error or the question that the body raises."""
        draft = self.draft
        draft.reopen_step(step)
        try:
            yield
        except importer.AmbiguousInputError as error:
            message = capitalize_first(replace_flags(error.question))
            draft.problem = Problem("file" if step == "file" else "preview", message, None, [*error.answers])
        except Refusal as error:
            if draft.preview is None:
                # Without a preview to show, the columns are what the visitor can change.
                step = "columns" if step == "preview" else step
                draft.reopen_step(step)
            draft.problem = Problem(step, capitalize_first(replace_flags(str(error))), error.field)


def _apply_answers(options: dict[str, Any], answers: list[Answer]) -> dict[str, Any]:
    """Return `options` with `answers`. The value of a repeatable option is added to its others."""
    options = dict(options)
    for option, value, _ in answers:
        options[option] = [*options.get(option, ()), value] if option in REPEATABLE_OPTIONS else value
    return options
