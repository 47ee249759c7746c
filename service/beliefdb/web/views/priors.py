"""The form that revises a belief's prior, with a preview of the posterior that results."""

import json
from typing import Any

from flask import request
from flask.typing import ResponseReturnValue

from beliefdb.client import Belief, Client
from beliefdb.errors import Refusal
from beliefdb.web.blueprint import PageBlueprint
from beliefdb.web.form_handling import redirect_to_belief, show_errors_in
from beliefdb.web.form_parser import Form, get_required_field
from beliefdb.web.page_context import compute_form_key, create_client, get_form, render_page
from beliefdb.web.prior_form import PriorForm
from beliefdb.web.prior_preview import PriorPreview, preview_revision, try_preview
from beliefdb.web.schema_inputs import format_inputs

blueprint = PageBlueprint("prior_pages", __name__)


@blueprint.declare_page("GET", "/beliefs/<name>/prior", permission="write")
def show_prior_form(name: str, error: Refusal | None = None) -> ResponseReturnValue:
    """Show the inputs for a new prior, which start from the current one, with a preview."""
    client = create_client()
    belief, prior_form = _load_prior_form(client, name)
    form = get_form() if request.method == "POST" else _format_current_prior(belief, prior_form)

    def build_preview() -> PriorPreview:
        return preview_revision(client, belief, prior_form.parse_prior(client, form, belief.known))

    return render_page(
        "prior.html",
        error,
        belief=belief,
        prior_form=prior_form,
        form=form,
        preview=try_preview(build_preview),
    )


@blueprint.declare_page("POST", "/beliefs/<name>/prior", permission="write")
@show_errors_in(show_prior_form)
def revise_prior(name: str) -> ResponseReturnValue:
    """Revise the prior or preview the revision, according to the button that was pressed."""
    client, form = create_client(), get_form()
    if form.get("do") != "revise":
        return show_prior_form(name)
    belief, prior_form = _load_prior_form(client, name)
    prior = prior_form.parse_prior(client, form, belief.known)
    reason = get_required_field(form, "reason", "the reason")
    belief = client.revise_prior(name, prior, reason, key=compute_form_key())
    return redirect_to_belief(name, belief.version, belief.replayed)


def _load_prior_form(client: Client, name: str) -> tuple[Belief, PriorForm]:
    """Return belief `name`, and the inputs for its prior."""
    belief = client.get(name, include=["current"])
    return belief, PriorForm(client.families()[belief.family])


def _format_current_prior(belief: Belief, prior_form: PriorForm) -> Form:
    """Return the form that holds the prior of `belief`, unless the response omits some of its categories."""
    prior: dict[str, Any] = belief.prior
    if belief.categories_omitted:
        return {"prior": "fields"}
    if "mixture" in prior:
        return {"prior": "own", "own": json.dumps(prior)}
    return {"prior": "fields"} | format_inputs(prior, prior_form.inputs)
