"""The preview of a prior that is being typed: before any data, or with a belief's data."""

import json
from collections.abc import Callable
from typing import Any, NamedTuple

from beliefdb.client import Belief, Client
from beliefdb.client.formatting import format_inline, format_number
from beliefdb.errors import Invalid, TooLarge
from beliefdb.schemas.responses import PreviewResponse, Scenario
from beliefdb.web.summaries import describe_headline, explain_missing_estimate, find_headline
from beliefdb.web.value_formatting import capitalize_first
from beliefdb.web.wording import Wording

# A figure's URL holds the prior, and proxies reject long URLs.
_MAX_FIGURE_QUERY_LENGTH = 2_500


class PriorPreview(NamedTuple):
    """What a prior implies. Without `details`, `sentence` says why there is no preview yet."""

    sentence: str
    details: str | None = None
    figure_endpoint: str | None = None
    figure_query: dict[str, Any] | None = None


def try_preview(build_preview: Callable[[], PriorPreview]) -> PriorPreview:
    """Return the result of `build_preview`, or a preview that names the mistake in the form."""
    try:
        return build_preview()
    except (Invalid, TooLarge) as error:
        return PriorPreview(capitalize_first(f"there is no preview yet: {error}."))


def preview_new_belief(client: Client, wording: Wording, prior: Any, level: float) -> PriorPreview:
    """Return the preview of a belief with `prior`, and with the family and the constants of `wording`."""
    state = client.preview(wording.family, prior, known=wording.known, level=level)
    query = {
        "family": wording.family,
        "prior": json.dumps(prior),
        "known": json.dumps(wording.known),
        "level": level,
    }
    return _build_preview(state, wording, level, "before any data, ", "plots.plot_prior", query)


def preview_revision(client: Client, belief: Belief, prior: Any) -> PriorPreview:
    """Return the preview of `belief` with `prior` in place of its own.

    `belief` must include `current`, which is set if its value varies over time.
    """
    (state,) = client.what_if(belief.name, priors=[prior])
    query = {"name": belief.name, "version": belief.version, "kind": "priors", "priors": json.dumps([prior])}
    opening = f"with this prior and {'averaged over ' if belief.current else ''}all the data, "
    return _build_preview(
        state, Wording.from_belief(belief), belief.level, opening, "plots.plot_belief", query
    )


def _build_preview(
    state: PreviewResponse | Scenario,
    wording: Wording,
    level: float,
    opening: str,
    endpoint: str,
    query: dict[str, Any],
) -> PriorPreview:
    """Describe `state`. `endpoint` and `query` locate its figure."""
    details = f"The prior is {format_inline(state.prior, digits=4)}."
    if state.effective_sample_size:
        details += f" It is worth a sample of about {format_number(state.effective_sample_size)}."
    headline = find_headline(state, wording)
    if headline is None:
        return PriorPreview(explain_missing_estimate(state.proper), details)
    sentence = describe_headline(headline, wording, level, opening)
    if len(str(query)) > _MAX_FIGURE_QUERY_LENGTH:
        return PriorPreview(sentence, details)
    return PriorPreview(
        sentence, details, endpoint, query | {"parameter": wording.get_figure_parameter(headline.parameter)}
    )
