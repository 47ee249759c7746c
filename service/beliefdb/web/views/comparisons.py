"""The pages that compare and rank beliefs."""

from typing import Any

from flask.typing import ResponseReturnValue

from beliefdb.api.responses import Response
from beliefdb.errors import Invalid, NotFound, Refusal, TooLarge
from beliefdb.web import comparison_page
from beliefdb.web.blueprint import PageBlueprint
from beliefdb.web.name_suggestions import load_name_suggestions
from beliefdb.web.page_context import create_client, get_all_query_args, get_form, get_query_args, render_page
from beliefdb.web.ranking_page import build_ranking_page
from beliefdb.web.selection_form import PageSelection, format_selection_form

blueprint = PageBlueprint("comparison_pages", __name__)

_INPUT_ERRORS = Invalid, NotFound, TooLarge
_UNITS_PER_PAGE = 250


@blueprint.declare_page("GET", "/compare", permission="read")
def show_comparison() -> ResponseReturnValue:
    """Show the decision between the selected beliefs, with the figures behind it."""
    client, form = create_client(), get_form()
    settings_error = None
    try:
        selection = PageSelection.from_args(get_all_query_args())
        if selection is None:
            return _render_question("comparison.html")
        try:
            comparison = comparison_page.load_comparison(
                client, selection, comparison_page.parse_experiment(form)
            )
        except Invalid as error:
            # The form of the settings needs the arms. If this fails too, the selection is at fault.
            settings_error = error
            comparison = comparison_page.load_comparison(client, selection, get_query_args("parameter"))
        # The API's route is a POST, which a link cannot send.
        if form.get("format") == "json" and settings_error is None:
            return Response(comparison)
        page = comparison_page.build_comparison_page(client, selection, comparison)
    except _INPUT_ERRORS as error:
        return _render_question("comparison.html", error)
    return _render_question(
        "comparison.html",
        settings_error,
        selection=selection,
        page=page,
        share_prefix=comparison_page.SHARE_PREFIX,
        max_detailed_arm_count=comparison_page.MAX_DETAILED_ARM_COUNT,
    )


@blueprint.declare_page("GET", "/rank", permission="read")
def show_ranking() -> ResponseReturnValue:
    """Show the unusual units among the selected beliefs, the funnel plot, and the ranking."""
    try:
        selection = PageSelection.from_args(get_all_query_args())
        if selection is None:
            return _render_question("ranking.html")
        ranking = create_client().rank(**selection.to_client_arguments(), **get_query_args("goal"))
    except _INPUT_ERRORS as error:
        return _render_question("ranking.html", error)
    if get_form().get("format") == "json":
        return Response(ranking)
    page = build_ranking_page(ranking)
    offset = min(max(get_all_query_args().get("offset", 0, type=int), 0), len(page.rows) - 1)
    return _render_question(
        "ranking.html", selection=selection, page=page, offset=offset, page_size=_UNITS_PER_PAGE
    )


def _render_question(template_name: str, error: Refusal | None = None, **context: Any) -> ResponseReturnValue:
    """Render a page that has the selection form. Without a result, it suggests groups of beliefs."""
    groups = [] if context else load_name_suggestions(create_client()).groups
    selection_form = format_selection_form(get_all_query_args())
    return render_page(template_name, error, selection_form=selection_form, groups=groups, **context)
