"""The routes that render figures."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, cast

import msgspec

from beliefdb import limits
from beliefdb.api.cost import Cost
from beliefdb.api.costs import figure_costs, trial_costs
from beliefdb.api.request import ApiRequest
from beliefdb.api.responses import Response
from beliefdb.api.route import ApiBlueprint
from beliefdb.api.routes.questions import load_question_snapshot
from beliefdb.api.routes.trials import DESIGN_ADVICE
from beliefdb.errors import Invalid, Malformed
from beliefdb.ledger.read.views import BeliefSnapshot, get_shared_display
from beliefdb.plots import inputs
from beliefdb.questions.arms import get_marginals_by_name, load_arms
from beliefdb.questions.marginals import check_posterior_is_proper
from beliefdb.questions.plot_queries import (
    BeliefPlotQuery,
    ComparisonPlotQuery,
    PlotKind,
    PriorPlotQuery,
    RankingPlotQuery,
)
from beliefdb.questions.ranking import compute_funnel, rank_beliefs
from beliefdb.questions.schemas import TrendQuery
from beliefdb.questions.trend import compute_trend
from beliefdb.questions.trial_schemas import DesignPlotQuery, DesignRequest
from beliefdb.questions.trials import evaluate_design
from beliefdb.schemas.responses import RankedUnit
from beliefdb.stats.families.model import define_model
from beliefdb.stats.numerics.precision_errors import translate_arithmetic_errors
from beliefdb.validation.json_decoder import convert_value, parse_json_object
lazy from beliefdb.plots.canvas import Canvas, render_figure
lazy from beliefdb.plots.comparison import RankingRow, draw_comparison, draw_ranking
lazy from beliefdb.plots.estimates import IntervalEstimate, get_marginal, is_proportion
lazy from beliefdb.plots.funnel import draw_funnel
lazy from beliefdb.plots.history import draw_sequence, draw_trajectory
lazy from beliefdb.plots.posterior import draw_predictive, draw_priors, draw_update
lazy from beliefdb.plots.power import draw_power
lazy from beliefdb.plots.trend import draw_trend

ImageFormat = Literal["svg", "png"]

blueprint = ApiBlueprint("plots", __name__)

_FILE_NAME = "plot.<any(svg, png):format>"
_MEDIA_TYPE_BY_FORMAT = {"svg": "image/svg+xml", "png": "image/png"}
_MEDIA_TYPES = tuple(_MEDIA_TYPE_BY_FORMAT.values())
_TITLES: dict[PlotKind, str] = {
    "update": "from prior to posterior",
    "trajectory": "how the estimate moved",
    "sequence": "successive posteriors",
    "predictive": "what to expect next",
    "trend": "each period against its prediction",
    "priors": "the same data under several priors",
}
# An SVG that is opened as a document must not load or run anything.
_CONTENT_SECURITY_POLICY = ("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'")


@blueprint.declare_route(
    "GET",
    f"/v1/beliefs/<name>/{_FILE_NAME}",
    permission="read",
    media_types=_MEDIA_TYPES,
    cost_estimator=figure_costs.estimate_figure_cost,
)
def plot_belief(
    request: ApiRequest, name: str, format: ImageFormat, query: BeliefPlotQuery
) -> Response[bytes]:
    """Plot a belief."""
    query.check_parameters_match_kind()
    if query.kind in ("predictive", "trend"):
        snapshot = load_question_snapshot(request, name, query)
    else:
        snapshot = request.load_snapshot(name, query)
    model, totals = snapshot.head.model, snapshot.head.totals

    def draw_belief(canvas: Canvas) -> None:
        match query.kind:
            case "update":
                draw_update(canvas, model, totals, query.parameter, query.level)
            case "priors" if query.priors is None:
                models = inputs.build_preset_models(model, totals)
                draw_priors(canvas, models, totals, query.parameter, query.level)
            case "priors":
                priors = _parse_json_parameter(query.priors or "", "priors")
                models = inputs.build_alternative_models(model, totals, priors)
                draw_priors(canvas, models, totals, query.parameter, query.level)
            case "predictive":
                target = inputs.complete_prediction_target(model, totals, query.get_prediction_target())
                draw_predictive(canvas, *snapshot.get_forecast_state(), target, query.level)
            case "trend":
                trend_query = TrendQuery(level=query.level, model=query.model, period=query.period)
                trend = compute_trend(request.ledger.reader.period_loader, snapshot, trend_query)
                draw_trend(canvas, trend, is_proportion(get_marginal(model, totals, trend.parameter)))
            case "trajectory":
                trajectory = request.ledger.reader.load_trajectory(snapshot, query.by)
                draw_trajectory(canvas, trajectory, query.parameter, query.level)
            case "sequence":
                trajectory = request.ledger.reader.load_trajectory(snapshot, query.by)
                draw_sequence(canvas, trajectory, query.parameter, query.level)

    title = f"{snapshot.head.name}: {_TITLES[query.kind]}"
    if query.kind == "predictive" and snapshot.dynamic:
        title += " (dynamic model)"
    return _render_response(title, draw_belief, format, query.width, [snapshot])


@blueprint.declare_route(
    "GET",
    f"/v1/comparisons/{_FILE_NAME}",
    permission="read",
    media_types=_MEDIA_TYPES,
    cost_estimator=figure_costs.estimate_selection_figure_cost,
    too_large_advice="select fewer beliefs",
)
def plot_comparison(request: ApiRequest, format: ImageFormat, query: ComparisonPlotQuery) -> Response[bytes]:
    """Plot a comparison."""
    snapshots = request.select_snapshots(query.get_selection(), query, limits.MAX_COMPARED_BELIEFS)
    request.ledger.reader.check_view_has_data(snapshots)
    parameter, arms = load_arms(snapshots, query.parameter)
    for arm in arms:
        if arm.is_improper_with_data:
            check_posterior_is_proper(arm.snapshot)
    marginals_by_name = get_marginals_by_name(arms, requires_data=True) or get_marginals_by_name(arms)
    return _render_response(
        "Posteriors compared",
        lambda canvas: draw_comparison(canvas, parameter, marginals_by_name, query.level),
        format,
        query.width,
        snapshots,
    )


@blueprint.declare_route(
    "GET",
    f"/v1/rankings/{_FILE_NAME}",
    permission="read",
    media_types=_MEDIA_TYPES,
    cost_estimator=figure_costs.estimate_selection_figure_cost,
    too_large_advice="select fewer beliefs",
)
def plot_ranking(request: ApiRequest, format: ImageFormat, query: RankingPlotQuery) -> Response[bytes]:
    """Plot a ranking."""
    snapshots = request.select_snapshots(query.get_selection(), query, limits.MAX_UNITS)
    if query.kind == "funnel":
        funnel = compute_funnel(snapshots)
        return _render_response(
            "Funnel plot", lambda canvas: draw_funnel(canvas, funnel), format, query.width, snapshots
        )
    ranking = rank_beliefs(snapshots, query.goal, query.level)
    rows = [_build_ranking_row(unit, ranking.parameter) for unit in ranking.units if unit.rank]
    head = snapshots[0].head
    fitted_model = head.model.with_prior(ranking.prior)
    as_percent = is_proportion(get_marginal(fitted_model, head.totals, ranking.parameter))
    return _render_response(
        "Ranked, with shrinkage",
        lambda canvas: draw_ranking(canvas, ranking.parameter, rows, as_percent, query.level),
        format,
        query.width,
        snapshots,
    )


@blueprint.declare_route(
    "GET",
    f"/v1/priors/{_FILE_NAME}",
    permission="read",
    media_types=_MEDIA_TYPES,
    cost_estimator=figure_costs.estimate_figure_cost,
)
def plot_prior(request: ApiRequest, format: ImageFormat, query: PriorPlotQuery) -> Response[bytes]:
    """Plot a prior."""
    known = _parse_json_parameter(query.known, "known")
    model = define_model(query.family, known, _parse_json_parameter(query.prior, "prior"))
    totals = model.family.create_empty_statistics()
    return _render_response(
        "The prior, before any data",
        lambda canvas: draw_update(canvas, model, totals, query.parameter, query.level),
        format,
        query.width,
    )


def _parse_design(query: DesignPlotQuery) -> DesignRequest:
    """Return the design in `query`."""
    return convert_value(_parse_json_parameter(query.design, "design"), DesignRequest, "design")


def _estimate_design_figure_cost(request: ApiRequest, format: ImageFormat, query: DesignPlotQuery) -> Cost:
    """Return the cost of evaluating the design in `query`, and of rendering it."""
    design_cost = trial_costs.estimate_design_cost(request, _parse_design(query))
    return design_cost + figure_costs.estimate_figure_cost(request)


@blueprint.declare_route(
    "GET",
    f"/v1/designs/{_FILE_NAME}",
    permission="read",
    media_types=_MEDIA_TYPES,
    cost_estimator=_estimate_design_figure_cost,
    too_large_advice=DESIGN_ADVICE,
)
def plot_design(request: ApiRequest, format: ImageFormat, query: DesignPlotQuery) -> Response[bytes]:
    """Plot a trial's power against the true value."""
    design = _parse_design(query)
    results = evaluate_design(design).results
    rule_value = design.success.above or design.success.below or 0.0
    return _render_response(
        "Power against the true value",
        lambda canvas: draw_power(canvas, results, rule_value, design.family == "beta_binomial"),
        format,
        query.width,
    )


def _render_response(
    title: str,
    draw: Callable[[Canvas], None],
    format: ImageFormat,
    width: int,
    snapshots: Sequence[BeliefSnapshot] = (),
) -> Response[bytes]:
    """Render the figure that `draw` draws, under `title`, with the display names of `snapshots`."""

    def draw_with_title(canvas: Canvas) -> None:
        canvas.display = get_shared_display(snapshots) or {}
        canvas.set_title(title)
        draw(canvas)

    with translate_arithmetic_errors():
        image = render_figure(draw_with_title, format, width)
    return Response(image, headers=[_CONTENT_SECURITY_POLICY], media_type=_MEDIA_TYPE_BY_FORMAT[format])


def _build_ranking_row(unit: RankedUnit, parameter: str) -> RankingRow:
    """Convert `unit` to a row of the figure. A fitted prior is proper, so every unit has an interval."""
    low, high = cast(tuple[float, float], unit.estimates[parameter].interval)
    estimate = IntervalEstimate(cast(float, unit.shrunk), low, high)
    return RankingRow(unit.name, unit.raw, estimate, bool(unit.unusual))


def _parse_json_parameter(text: str, parameter_name: str) -> Any:
    """Parse the query parameter `text` as one JSON value, with the same checks as for a body."""
    try:
        # Raw accepts only text that is exactly one value, so wrapping it cannot add a field.
        value = msgspec.json.decode(text, type=msgspec.Raw)
        return parse_json_object(msgspec.json.encode({parameter_name: value}))[parameter_name]
    except (Malformed, msgspec.DecodeError, RecursionError) as error:
        raise Invalid(f"{parameter_name} is not JSON: {error}") from None
