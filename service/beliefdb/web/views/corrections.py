"""The forms that ask only for a reason: retracting, redacting, archiving and unarchiving."""

from flask.typing import ResponseReturnValue

from beliefdb.errors import Invalid, NotFound, Refusal
from beliefdb.web.blueprint import PageBlueprint
from beliefdb.web.form_handling import redirect_to_belief, show_errors_in
from beliefdb.web.page_context import compute_form_key, create_client, get_form, render_page

blueprint = PageBlueprint("correction_pages", __name__)


@blueprint.declare_page("GET", "/beliefs/<name>/retract/<int:version>", permission="write")
def show_retraction_form(name: str, version: int, error: Refusal | None = None) -> ResponseReturnValue:
    """Show the batch at `version`, and ask for a reason to retract it."""
    return _render_entry_form("retract", name, version, error)


@blueprint.declare_page("POST", "/beliefs/<name>/retract/<int:version>", permission="write")
@show_errors_in(show_retraction_form)
def retract_batch(name: str, version: int) -> ResponseReturnValue:
    """Retract the batch at `version`, and redirect to the belief."""
    belief = create_client().retract(name, version, get_form().get("reason"), key=compute_form_key())
    return redirect_to_belief(name, belief.version, belief.replayed)


@blueprint.declare_page("GET", "/beliefs/<name>/redact/<int:version>", permission="admin")
def show_redaction_form(name: str, version: int, error: Refusal | None = None) -> ResponseReturnValue:
    """Show the entry at `version`, and ask for a reason to redact it."""
    return _render_entry_form("redact", name, version, error)


@blueprint.declare_page("POST", "/beliefs/<name>/redact/<int:version>", permission="admin")
@show_errors_in(show_redaction_form)
def redact_entry(name: str, version: int) -> ResponseReturnValue:
    """Redact the entry at `version`, and redirect to the belief."""
    belief = create_client().redact(name, version, get_form().get("reason"), key=compute_form_key())
    return redirect_to_belief(name, belief.version, belief.replayed)


@blueprint.declare_page("GET", "/beliefs/<name>/<any(archive, unarchive):action>", permission="admin")
def show_archival_form(name: str, action: str, error: Refusal | None = None) -> ResponseReturnValue:
    """Ask for a reason to archive or unarchive a belief."""
    return render_page("confirm.html", error, action=action, belief=create_client().get(name))


@blueprint.declare_page("POST", "/beliefs/<name>/<any(archive, unarchive):action>", permission="admin")
@show_errors_in(show_archival_form)
def change_archival_state(name: str, action: str) -> ResponseReturnValue:
    """Archive or unarchive a belief, and redirect to it."""
    client = create_client()
    send_write = client.archive if action == "archive" else client.unarchive
    belief = send_write(name, get_form().get("reason"), key=compute_form_key())
    return redirect_to_belief(name, belief.version, belief.replayed)


def _render_entry_form(action: str, name: str, version: int, error: Refusal | None) -> ResponseReturnValue:
    """Render the form that confirms `action` on the entry at `version`."""
    client = create_client()
    entry = next(client.history(name, order="desc", after=version + 1, include=["batch"], page_size=1))
    if entry.version != version:
        raise NotFound(f"version is {version}; expected at most {entry.version}, the latest version")
    if action == "retract" and entry.statistics is None:
        raise Invalid(f"version {version} is not a batch, so it cannot be retracted")
    return render_page("confirm.html", error, action=action, belief=client.get(name), entry=entry)
