"""What the forms that write to a belief share."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from flask import redirect, url_for
from flask.typing import ResponseReturnValue

from beliefdb.errors import Refusal
from beliefdb.web.page_context import get_form

type View = Callable[..., ResponseReturnValue]


def show_errors_in(show_form: View) -> Callable[[View], View]:
    """Return a decorator that passes a view's error to `show_form`, which shows what was typed again."""

    def decorate_view(view: View) -> View:
        @wraps(view)
        def run_view(**path_parameters: Any) -> ResponseReturnValue:
            get_form()  # checks the CSRF token
            try:
                return view(**path_parameters)
            except Refusal as write_error:
                try:
                    return show_form(**path_parameters, error=write_error)
                except Refusal:
                    # The write's error can say that its outcome is unknown.
                    raise write_error from None

        return run_view

    return decorate_view


def redirect_to_belief(name: str, version: int | None, is_replay: bool = False) -> ResponseReturnValue:
    """Redirect to the page of belief `name`, which then reports the write that made `version`, if any."""
    outcome: dict[str, Any] = {"replayed" if is_replay else "saved": version}
    return redirect(url_for("belief_pages.show_belief", name=name, **outcome), 303)
