"""The form that edits a belief's description, labels, display names and alert."""

from typing import Any

from flask import request
from flask.typing import ResponseReturnValue

from beliefdb.client import Belief, Client
from beliefdb.errors import Refusal
from beliefdb.web.blueprint import PageBlueprint
from beliefdb.web.form_handling import redirect_to_belief, show_errors_in
from beliefdb.web.metadata_form import build_metadata_patch, format_metadata, list_display_fields
from beliefdb.web.page_context import compute_form_key, create_client, get_form, render_page

blueprint = PageBlueprint("metadata_pages", __name__)


@blueprint.declare_page("GET", "/beliefs/<name>/edit", permission="write")
def show_metadata_form(name: str, error: Refusal | None = None) -> ResponseReturnValue:
    """Show the inputs for a belief's metadata."""
    belief, display_fields = _load_edited_belief(create_client(), name)
    form = get_form() if request.method == "POST" else format_metadata(belief)
    return render_page("metadata.html", error, belief=belief, display_fields=display_fields, form=form)


@blueprint.declare_page("POST", "/beliefs/<name>/edit", permission="write")
@show_errors_in(show_metadata_form)
def update_metadata(name: str) -> ResponseReturnValue:
    """Store the fields that were edited, and redirect to the belief."""
    client, form = create_client(), get_form()
    edited_belief, display_fields = _load_edited_belief(client, name)
    patch = build_metadata_patch(form, edited_belief, display_fields)
    if not patch:
        return redirect_to_belief(name, None)
    belief = client.update_metadata(name, reason=form.get("reason"), key=compute_form_key(), **patch)
    return redirect_to_belief(name, belief.version, belief.replayed)


def _load_edited_belief(client: Client, name: str) -> tuple[Belief, list[str]]:
    """Return belief `name` at the version at which the form was opened, and its fields with display names."""
    version: Any = get_form().get("version")
    belief = client.get(name, version=version)
    return belief, list_display_fields(client.families()[belief.family], belief.display)
