"""The form that creates a belief, with a preview of its prior."""

from flask.typing import ResponseReturnValue

from beliefdb.errors import Exists, Refusal, format_value
from beliefdb.web.blueprint import PageBlueprint
from beliefdb.web.definition_form import DefinitionForm
from beliefdb.web.form_handling import redirect_to_belief, show_errors_in
from beliefdb.web.form_parser import get_required_field
from beliefdb.web.metadata_form import parse_label_lines
from beliefdb.web.page_context import create_client, get_form, render_page

blueprint = PageBlueprint("creation_pages", __name__)


@blueprint.declare_page("GET", "/new", permission="write")
def show_creation_form(error: Refusal | None = None) -> ResponseReturnValue:
    """Show the inputs of the selected family, with a preview of the prior that they define."""
    return render_page("new.html", error, definition=DefinitionForm(create_client(), get_form()))


@blueprint.declare_page("POST", "/new", permission="write")
@show_errors_in(show_creation_form)
def submit_creation_form() -> ResponseReturnValue:
    """Create the belief or preview its prior, according to the button that was pressed."""
    client, form = create_client(), get_form()
    if form.get("do") != "create":
        return show_creation_form()
    name = get_required_field(form, "name", "the name")
    wording, prior = DefinitionForm(client, form).parse_definition()
    name_taken_error = Exists(
        f"a belief named {format_value(name)} exists already; choose another name", field="name"
    )
    try:
        belief = client.create(
            name,
            wording.family,
            prior,
            known=wording.known,
            description=form.get("description"),
            rationale=form.get("rationale"),
            labels=parse_label_lines(form),
            display=wording.display,
        )
    except Exists:
        raise name_taken_error from None
    # The API accepts a repeated definition, but a visitor would take the existing data for their own.
    if belief.replayed:
        raise name_taken_error
    return redirect_to_belief(belief.name, belief.version)
