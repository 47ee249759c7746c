"""The pages of an upload. A posted step is saved and redirects, so Back and reload never resend a form."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

from flask import g, redirect, request, url_for
from flask.typing import ResponseReturnValue

from beliefdb import limits
from beliefdb.errors import Invalid, NotFound, Refusal, TooLarge, Unavailable, VersionConflict, format_value
from beliefdb.web.blueprint import PageBlueprint
from beliefdb.web.definition_form import DefinitionForm
from beliefdb.web.form_handling import show_errors_in
from beliefdb.web.import_descriptions import LABELS_BY_OPTION, describe_choices, describe_skipped_rows
from beliefdb.web.name_suggestions import load_name_suggestions
from beliefdb.web.page_context import create_client, get_form, render_page
lazy from beliefdb.web.upload import storage
lazy from beliefdb.web.upload.steps import UploadSteps

blueprint = PageBlueprint("upload_pages", __name__)

type _StepHandler = Callable[[storage.Upload, UploadSteps, str], ResponseReturnValue]

_RECENT_IMPORT_COUNT = 10
_MAX_FORM_LENGTH = 2**20
_STALE_REVISION_MESSAGE = (
    "Nothing was done, because this upload changed after that page was opened. This is its current state."
)


@blueprint.declare_page("GET", "/upload", permission="write")
def show_upload_form(error: Refusal | None = None) -> ResponseReturnValue:
    """Show the form that asks for a file, and the latest imports."""
    records = list(islice(create_client().imports(page_size=_RECENT_IMPORT_COUNT), _RECENT_IMPORT_COUNT))
    return render_page("upload.html", error, records=records, max_megabytes=limits.MAX_UPLOAD_BYTES // 2**20)


@blueprint.declare_page("POST", "/upload", permission="write", is_slow=True)
@show_errors_in(show_upload_form)
def upload_file() -> ResponseReturnValue:
    """Store the posted file, and redirect to its first step that needs a choice."""
    file = request.files.get("file")
    if not file:
        raise Invalid("no file is chosen", field="file")
    with _translate_storage_errors():
        content = file.read(limits.MAX_UPLOAD_BYTES + 1)
        upload, draft = storage.UploadStorage(g.principal).create_upload(file.filename or "", content)
        steps = UploadSteps(create_client(), draft, upload.get_file_path(draft))
        is_clear = steps.start_upload(_get_step_form().get("belief"))
        upload.save_draft(draft)
    return _redirect_to_step(upload.id, "target" if is_clear else "file")


@blueprint.declare_page("GET", "/upload/<upload_id>/<step>", permission="write")
def show_step(upload_id: str, step: str) -> ResponseReturnValue:
    """Show `step`, or redirect to an earlier one that is unfinished."""
    return _handle_step(upload_id, step, _render_step)


@blueprint.declare_page("POST", "/upload/<upload_id>/target", permission="write")
def submit_target(upload_id: str) -> ResponseReturnValue:
    """Apply the choice of what the file measures, or preview the prior that is being typed."""
    is_preview = get_form().get("do") == "preview"
    return _handle_step(upload_id, "target", _render_step if is_preview else _apply_step)


@blueprint.declare_page("POST", "/upload/<upload_id>/<step>", permission="write", is_slow=True)
def submit_step(upload_id: str, step: str) -> ResponseReturnValue:
    """Apply a step that reads the file."""
    get_form()  # checks the CSRF token
    return _handle_step(upload_id, step, _apply_step)


def _handle_step(upload_id: str, step: str, handle: _StepHandler) -> ResponseReturnValue:
    """Return the response of `handle` if `step` is open, or else a page that says what became of it."""
    if step not in ("file", "target", "columns", "preview"):
        raise NotFound(f"no step is named {format_value(step)}")
    try:
        with _translate_storage_errors():
            upload = storage.UploadStorage(g.principal).get_upload(upload_id)
            draft = upload.load_draft()
            if step not in (open_steps := draft.list_open_steps()):
                return _redirect_to_step(upload_id, open_steps[-1], is_stale=request.method == "POST")
            try:
                return handle(upload, UploadSteps(create_client(), draft, upload.get_file_path(draft)), step)
            except FileNotFoundError:
                upload.load_draft()  # raises if another request has imported or deleted the file
                raise
    except storage.UploadImported as imported:
        return render_page("upload_finished.html", import_id=imported.import_id)
    except storage.UploadExpired as error:
        return show_upload_form(error)


def _apply_step(upload: storage.Upload, steps: UploadSteps, step: str) -> ResponseReturnValue:
    """Apply the posted form of `step`, and redirect to the next step or to the one that has a problem."""
    draft, form = steps.draft, _get_step_form()
    # An answer or an import applies only to the question or the preview that the visitor saw.
    if (step == "preview" or "answer" in form) and get_form().get("revision") != draft.revision:
        return _redirect_to_step(upload.id, step, is_stale=True)
    if "answer" in form:
        steps.answer_question(form["answer"])
    elif step == "file":
        reading = {name: value for name, value in form.items() if name in ("sheet", "encoding", "quotes")}
        is_same_sheet = draft.sample is not None and draft.sample.sheet == form.get("sheet")
        steps.read_file(reading, request.form.get("header_line", type=int) if is_same_sheet else None)
    elif step == "target":
        steps.choose_target(form)
    elif step == "columns":
        steps.choose_columns(form)
    elif import_id := steps.import_file():
        upload.finish_upload(import_id)
        return redirect(url_for("import_pages.show_import", import_id=import_id), 303)
    upload.save_draft(draft)
    if draft.problem:
        return _redirect_to_step(upload.id, draft.problem.step)
    stays = step == "file" and get_form().get("do") != "continue"
    return _redirect_to_step(upload.id, step if stays else draft.list_open_steps()[-1])


def _render_step(upload: storage.Upload, steps: UploadSteps, step: str) -> ResponseReturnValue:
    """Render the form of `step` with what was typed, and with its error or its question."""
    draft = steps.draft
    problem = draft.problem if draft.problem and draft.problem.step == step else None
    question = problem if problem and problem.answers else None
    error: Refusal | None = (
        Invalid(problem.message, field=problem.field) if problem and not question else None
    )
    if request.args.get("stale"):
        error = VersionConflict(_STALE_REVISION_MESSAGE)
    context: dict[str, Any] = {"form": draft.reading}
    if step == "target":
        client = create_client()
        if request.method == "POST":
            form, suggestions, error = _get_step_form(), None, None
        else:
            form, suggestions = {"prior": "flat"} | draft.target_fields, load_name_suggestions(client)
        context = {"form": form, "definition": DefinitionForm(client, form), "suggestions": suggestions}
    elif step == "columns":
        context = {"form": draft.column_fields, "column_form": steps.create_column_form()}
    elif step == "preview":
        options = steps.get_import_options()
        skipped_rows = describe_skipped_rows(draft.preview.report.left_out) if draft.preview else []
        context = {"options": options, "choices": describe_choices(options), "skipped_rows": skipped_rows}
    context |= {"upload_id": upload.id, "step": step, "draft": draft, "question": question}
    return render_page(f"upload_{step}.html", error, labels=LABELS_BY_OPTION, **context)


def _get_step_form() -> dict[str, str]:
    """Return the posted fields that hold a step's choices."""
    form = {name: value for name, value in get_form().items() if name not in ("csrf", "revision", "do")}
    if sum(len(name) + len(value) for name, value in form.items()) > _MAX_FORM_LENGTH:
        raise TooLarge(f"the form has over {_MAX_FORM_LENGTH:,} characters; expected fewer")
    return form


def _redirect_to_step(upload_id: str, step: str, is_stale: bool = False) -> ResponseReturnValue:
    """Redirect to `step`, which reports it if the posted form `is_stale`."""
    return redirect(url_for(".show_step", upload_id=upload_id, step=step, stale=int(is_stale) or None), 303)


@contextmanager
def _translate_storage_errors() -> Iterator[None]:
    """Raise `Unavailable` in place of an error of the temporary directory, such as a full disk."""
    try:
        yield
    except OSError as error:
        raise Unavailable(f"the server cannot keep the file: {error.strerror}; try again later") from error
