"""The pages that list past imports, show one, and undo it."""

import re
from itertools import islice

from flask import redirect, url_for
from flask.typing import ResponseReturnValue

from beliefdb.errors import Archived, NotFound, Refusal, VersionConflict, format_value
from beliefdb.schemas.imports import ImportListResponse, ImportResponse
from beliefdb.web.blueprint import PageBlueprint
from beliefdb.web.form_handling import show_errors_in
from beliefdb.web.import_descriptions import describe_choices, describe_import_error, describe_skipped_rows
from beliefdb.web.page_context import create_client, get_form, render_page
from beliefdb.web.summaries import SUMMARY_INCLUDES, summarize_belief

blueprint = PageBlueprint("import_pages", __name__)

_IMPORTS_PER_PAGE = 25
_MAX_LISTED_BELIEF_COUNT = 10


@blueprint.declare_page("GET", "/imports", permission="read")
def list_imports() -> ResponseReturnValue:
    """Show a page of the imports, newest first."""
    listing = create_client().session.get_json(
        ImportListResponse, "/v1/imports", after=get_form().get("after"), limit=_IMPORTS_PER_PAGE
    )
    return render_page("imports.html", listing=listing)


@blueprint.declare_page("GET", "/imports/<import_id>", permission="read")
def show_import(import_id: str) -> ResponseReturnValue:
    """Show what an import read and left out, and what its first beliefs say now."""
    client, record = create_client(), _load_import(import_id)
    beliefs = [
        client.get(belief.name, include=SUMMARY_INCLUDES)
        for belief in islice(record.beliefs, _MAX_LISTED_BELIEF_COUNT)
    ]
    return render_page(
        "import.html",
        record=record,
        summaries=[(belief, summarize_belief(belief)) for belief in beliefs],
        choices=describe_choices(record.options or {}),
        skipped_rows=describe_skipped_rows(record.left_out or {}),
    )


@blueprint.declare_page("GET", "/imports/<import_id>/undo", permission="write")
def show_undo_form(import_id: str, error: Refusal | None = None) -> ResponseReturnValue:
    """Ask whether to undo an import, with the numbers of batches that this would remove and restore."""
    record, plan = _load_import(import_id), None
    try:
        plan = create_client().undo_import(import_id, dry_run=True)
    except (Archived, VersionConflict) as conflict:
        error = error or conflict
    later_ids = set(re.findall(r"\bimport ([0-9a-f]{16})\b", str(error))) - {import_id}
    error = error and describe_import_error(error)
    return render_page("import_undo.html", error, record=record, plan=plan, later_ids=later_ids)


@blueprint.declare_page("POST", "/imports/<import_id>/undo", permission="write", is_slow=True)
@show_errors_in(show_undo_form)
def undo_import(import_id: str) -> ResponseReturnValue:
    """Undo an import, and redirect to its page."""
    create_client().undo_import(import_id, get_form().get("reason"))
    return redirect(url_for(".show_import", import_id=import_id), 303)


def _load_import(import_id: str) -> ImportResponse:
    """Return the import `import_id` with all the beliefs that the visitor can read."""
    try:
        return create_client().get_import(import_id)
    except NotFound:
        raise NotFound(f"no import has the id {format_value(import_id)}") from None
