"""The pages that list beliefs, show one belief, and verify it."""

from collections.abc import Mapping
from typing import Any

from flask.typing import ResponseReturnValue

from beliefdb.client import Belief, Client
from beliefdb.errors import Invalid, NotFound, Refusal, TooLarge
from beliefdb.web.alerts import load_belief_alert
from beliefdb.web.belief_figures import select_figures
from beliefdb.web.blueprint import PageBlueprint
from beliefdb.web.dashboard import load_dashboard
from beliefdb.web.dashboard_filters import Filters
from beliefdb.web.entry_descriptions import describe_write
from beliefdb.web.history_page import get_window_bounds, load_history_page
from beliefdb.web.page_context import create_client, get_all_query_args, get_query_args, render_page
from beliefdb.web.summaries import SUMMARY_INCLUDES, summarize_belief

blueprint = PageBlueprint("belief_pages", __name__)

_VIEW_ARGS = "since", "until", "half_life", "last", "level", "version"


@blueprint.declare_page("GET", "/", permission="read")
def list_beliefs() -> ResponseReturnValue:
    """Show the dashboard: the firing alerts, the total and one page of the selected beliefs."""
    args = get_all_query_args()
    try:
        filters = Filters.from_query(args)
        dashboard = load_dashboard(create_client(), filters, args.get("after", ""))
    except Invalid as error:
        return render_page("dashboard.html", error, filters=Filters())
    return render_page("dashboard.html", dashboard=dashboard, filters=filters)


@blueprint.declare_page("GET", "/beliefs/<name>", permission="read")
def show_belief(name: str) -> ResponseReturnValue:
    """Show a belief through the view in the query. If that is invalid, show the error and no view."""
    client = create_client()
    latest = client.get(name)
    try:
        return _render_belief(client, latest, get_all_query_args())
    except (Invalid, NotFound, TooLarge) as error:
        return _render_belief(client, latest, {}, error)


@blueprint.declare_page("GET", "/beliefs/<name>/verify", permission="read")
def verify_belief(name: str) -> ResponseReturnValue:
    """Verify a belief's history, and show the result with its receipt."""
    client = create_client()
    belief = client.get(name)
    return render_page("verify.html", belief=belief, verification=client.verify(name, belief))


def _render_belief(
    client: Client, latest: Belief, args: Mapping[str, str], error: Refusal | None = None
) -> ResponseReturnValue:
    """Render the page of the belief whose `latest` version is given, as the query parameters `args` ask."""
    view: dict[str, Any] = {field: args[field] for field in _VIEW_ARGS if field in args}
    belief = selection = client.get(latest.name, include=SUMMARY_INCLUDES, **view)
    if (parameter := args.get("parameter")) is not None:
        selection = client.get(latest.name, include=SUMMARY_INCLUDES, parameter=parameter, **view)
        # The response has the name in normalized form.
        parameter = next(iter(selection.estimates or selection.posterior.get("probabilities", ())), parameter)
    summary = summarize_belief(selection, parameter)
    history = load_history_page(client, belief, args)
    return render_page(
        "belief.html",
        error,
        belief=belief,
        latest=latest,
        recent=selection.recent,
        summary=summary,
        alert=None if view.keys() - {"level"} else load_belief_alert(client, belief),
        history=history,
        figures=select_figures(client, belief, summary, history.entries, view, args),
        view=view,
        window_bounds=get_window_bounds(belief),
        link_args=view | {field: args[field] for field in ("parameter", "figure", "by") if field in args},
        write_notice=_describe_requested_write(client, latest),
    )


def _describe_requested_write(client: Client, latest: Belief) -> str | None:
    """Return the sentence about the write from which the visitor was redirected, if there was one."""
    for text in get_query_args("saved", "replayed").values():
        if text.isdecimal() and len(text) < 19 and int(text) <= latest.version:
            return describe_write(
                next(client.history(latest.name, order="desc", after=int(text) + 1, page_size=1))
            )
    return None
