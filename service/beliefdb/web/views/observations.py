"""The forms that observe a batch and correct one."""

from collections.abc import Mapping
from datetime import datetime
from itertools import islice
from typing import Any

from flask import request
from flask.typing import ResponseReturnValue

from beliefdb.client import Client, Entry
from beliefdb.errors import AlreadyRetracted, Invalid, Refusal
from beliefdb.web.batch_confirmation import Question, find_date_question, resolve_thousands_spaces
from beliefdb.web.batch_form import BatchForm
from beliefdb.web.blueprint import PageBlueprint
from beliefdb.web.form_handling import redirect_to_belief, show_errors_in
from beliefdb.web.form_parser import Form
from beliefdb.web.page_context import compute_form_key, create_client, get_form, render_page

blueprint = PageBlueprint("observation_pages", __name__)

_RECENT_ENTRY_COUNT = 10


@blueprint.declare_page("GET", "/beliefs/<name>/observe", permission="write")
def show_observation_form(name: str, error: Refusal | None = None) -> ResponseReturnValue:
    """Show the inputs for a new batch."""
    return _render_form(name, _load_batch_form(create_client(), name), get_form(), error)


@blueprint.declare_page("POST", "/beliefs/<name>/observe", permission="write")
@show_errors_in(show_observation_form)
def observe_batch(name: str) -> ResponseReturnValue:
    """Observe the posted batch once any question about it is answered, and redirect to the belief."""
    client = create_client()
    batch_form = _load_batch_form(client, name)
    form, question = _confirm_batch(client, name, batch_form, get_form())
    if question:
        return _render_form(name, batch_form, form, question=question)
    belief = client.observe(name, key=compute_form_key(), **_parse_observation(batch_form, form))
    return redirect_to_belief(name, belief.version, belief.replayed)


@blueprint.declare_page("GET", "/beliefs/<name>/correct/<int:version>", permission="write")
def show_correction_form(name: str, version: int, error: Refusal | None = None) -> ResponseReturnValue:
    """Show the inputs for the batch at `version`, filled in with its data."""
    client = create_client()
    batch_form, entry = _load_batch_form(client, name), client.entry(name, version)
    form = get_form()
    if request.method == "GET":
        _check_correctable(entry)
        form = batch_form.format_batch(entry.batch or {}) | {
            "observed_at": _format_day(entry),
            "note": entry.note or "",
        }
    return _render_form(name, batch_form, form, error, entry=entry)


@blueprint.declare_page("POST", "/beliefs/<name>/correct/<int:version>", permission="write")
@show_errors_in(show_correction_form)
def correct_batch(name: str, version: int) -> ResponseReturnValue:
    """Replace the batch at `version` with the posted one, and redirect to the belief."""
    client = create_client()
    # If another write gets in between, it could have replaced this batch.
    expected_version = client.get(name).version
    batch_form, entry = _load_batch_form(client, name), client.entry(name, version)
    _check_correctable(entry)
    form, question = _confirm_batch(
        client, name, batch_form, {"confirmed_date": _format_day(entry), **get_form()}
    )
    if question:
        return _render_form(name, batch_form, form, question=question, entry=entry)
    observation = _parse_observation(batch_form, form)
    observation["expected_version"] = expected_version
    if observation["observed_at"] in (None, _format_day(entry)):
        observation["observed_at"] = entry.observed_at
    if entry.key is None:
        observation |= {"key": compute_form_key(), "retracts": version}
    else:
        revision = None if entry.revision is None else entry.revision + 1
        observation |= {"key": entry.key, "replace": True, "revision": revision}
    belief = client.observe(name, **observation)
    # A replay means that nothing was edited.
    return redirect_to_belief(name, None if belief.replayed else belief.version)


def _load_batch_form(client: Client, name: str) -> BatchForm:
    """Return the inputs for a batch of belief `name`."""
    belief = client.get(name)
    return BatchForm(belief, client.families()[belief.family])


def _render_form(
    name: str, batch_form: BatchForm, form: Form, error: Refusal | None = None, **context: Any
) -> ResponseReturnValue:
    """Render the form of a batch, with the values in `form`."""
    return render_page("observe.html", error, name=name, batch_form=batch_form, form=form, **context)


def _confirm_batch(
    client: Client, name: str, batch_form: BatchForm, form: Form
) -> tuple[Form, Question | None]:
    """Return `form` with its answers applied, and the next question about it, if there is one."""
    resolved_form = resolve_thousands_spaces(form, batch_form.list_number_lists(form))
    if not isinstance(resolved_form, Mapping):
        return form, resolved_form
    return resolved_form, find_date_question(resolved_form, lambda: _find_latest_time(client, name))


def _find_latest_time(client: Client, name: str) -> datetime | None:
    """Return the observation time of the batch that was added last and still counts, if it is recent."""
    entries = islice(client.history(name, order="desc", page_size=_RECENT_ENTRY_COUNT), _RECENT_ENTRY_COUNT)
    return next(
        (entry.observed_at for entry in entries if entry.observed_at and not entry.retracted_by), None
    )


def _parse_observation(batch_form: BatchForm, form: Form) -> dict[str, Any]:
    """Return the batch in `form`, with its date and its note."""
    return batch_form.parse_batch(form) | {"observed_at": form.get("observed_at"), "note": form.get("note")}


def _check_correctable(entry: Entry) -> None:
    """Raise an error unless `entry` is a batch that still counts."""
    if entry.statistics is None:
        raise Invalid(f"version {entry.version} is not a batch, so it cannot be corrected")
    if entry.retracted_by is not None:
        raise AlreadyRetracted(
            f"version {entry.version} was already corrected or retracted at version {entry.retracted_by}"
        )


def _format_day(entry: Entry) -> str:
    """Return the day on which the batch of `entry` was observed, as the value of a date input."""
    return (entry.observed_at or entry.recorded_at).date().isoformat()
