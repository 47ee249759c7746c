"""The routes of the questions about beliefs. None of them stores anything."""

from collections.abc import Callable
from functools import partial

from beliefdb import limits
from beliefdb.api.costs import question_costs, selection_costs
from beliefdb.api.query_parser import parse_include, parse_view
from beliefdb.api.request import ApiRequest, depends_on_clock
from beliefdb.api.route import ApiBlueprint
from beliefdb.ledger.read.views import BeliefSnapshot
from beliefdb.questions import (
    change_point,
    choices,
    comparisons,
    ranking,
    schemas,
    single_belief,
    trend,
    what_if,
)
from beliefdb.schemas import responses
from beliefdb.schemas.query_parameters import BeliefQuery, SharedViewQuery, ViewQuery
from beliefdb.stats.analysis.estimates import EstimateOptions

blueprint = ApiBlueprint("questions", __name__)


@blueprint.declare_route("GET", "/v1/beliefs/<name>/probability", permission="read", is_deterministic=True)
def get_probability(
    request: ApiRequest, name: str, query: schemas.ProbabilityQuery
) -> responses.ProbabilityResponse:
    """Get the probability that a parameter is in a range."""
    return ask_question(request, name, query, single_belief.compute_probability)


@blueprint.declare_route(
    "GET",
    "/v1/beliefs/<name>/quantiles",
    permission="read",
    cost_estimator=question_costs.estimate_quantiles_cost,
    is_deterministic=True,
)
def get_quantiles(
    request: ApiRequest, name: str, query: schemas.QuantilesQuery
) -> responses.QuantilesResponse:
    """Get a parameter's quantiles."""
    return ask_question(request, name, query, single_belief.compute_quantiles)


@blueprint.declare_route(
    "GET",
    "/v1/beliefs/<name>/predictive",
    permission="read",
    cost_estimator=question_costs.estimate_prediction_cost,
    is_deterministic=True,
)
def get_prediction(
    request: ApiRequest, name: str, query: schemas.PredictiveQuery
) -> responses.PredictionResponse:
    """Get the predictive distribution of future data."""
    return ask_question(request, name, query, single_belief.compute_prediction)


@blueprint.declare_route(
    "GET",
    "/v1/beliefs/<name>/samples",
    permission="read",
    cost_estimator=question_costs.estimate_samples_cost,
)
def get_samples(request: ApiRequest, name: str, query: schemas.SamplesQuery) -> responses.SamplesResponse:
    """Get seeded samples of the parameters or of future data."""
    return single_belief.draw_samples(load_question_snapshot(request, name, query), query)


@blueprint.declare_route("GET", "/v1/beliefs/<name>/density", permission="read", is_deterministic=True)
def get_density(request: ApiRequest, name: str, query: schemas.ParameterQuery) -> responses.DensityResponse:
    """Get the prior, the likelihood and the posterior on a grid."""
    return ask_question(request, name, query, single_belief.compute_density)


@blueprint.declare_route(
    "POST",
    "/v1/beliefs/<name>/what-if",
    permission="read",
    example={"priors": ["flat"]},
    cost_estimator=question_costs.estimate_what_if_cost,
)
def evaluate_scenarios(
    request: ApiRequest, name: str, query: BeliefQuery, body: schemas.WhatIfRequest
) -> responses.WhatIfResponse:
    """Evaluate other priors, or a hypothetical batch."""
    options = EstimateOptions(query.level, query.parameter, parse_include(query.include))
    return what_if.evaluate_scenarios(load_question_snapshot(request, name, query), body, options)


@blueprint.declare_route(
    "GET",
    "/v1/beliefs/<name>/changepoint",
    permission="read",
    cost_estimator=question_costs.estimate_series_cost,
    is_deterministic=True,
)
def find_change_points(
    request: ApiRequest, name: str, query: schemas.ChangePointQuery
) -> responses.ChangePointResponse:
    """Find the most probable times of a change."""
    loader = request.ledger.reader.period_loader
    return ask_question(request, name, query, partial(change_point.find_change_points, loader))


@blueprint.declare_route(
    "GET",
    "/v1/beliefs/<name>/trend",
    permission="read",
    cost_estimator=question_costs.estimate_series_cost,
    is_deterministic=True,
)
def get_trend(request: ApiRequest, name: str, query: schemas.TrendQuery) -> responses.TrendResponse:
    """Get each period's data against its prediction, and the current level."""
    loader = request.ledger.reader.period_loader
    return ask_question(request, name, query, partial(trend.compute_trend, loader))


@blueprint.declare_route(
    "GET",
    "/v1/beliefs/<name>/penalized",
    permission="read",
    cost_estimator=question_costs.estimate_penalized_cost,
    is_deterministic=True,
)
def get_penalized_estimates(
    request: ApiRequest, name: str, query: schemas.PenalizedQuery
) -> responses.PenalizedResponse:
    """Get a regression's ridge or lasso estimates."""
    return ask_question(request, name, query, single_belief.compute_penalized_estimates)


@blueprint.declare_route(
    "POST",
    "/v1/comparisons",
    permission="read",
    example={"prefix": "demo:ab:"},
    cost_estimator=selection_costs.estimate_comparison_cost,
    too_large_advice="select fewer beliefs",
)
def compare_beliefs(
    request: ApiRequest, query: SharedViewQuery, body: schemas.ComparisonRequest
) -> responses.ComparisonResponse:
    """Compare beliefs."""
    snapshots = request.select_snapshots(body.get_selection(), query, limits.MAX_COMPARED_BELIEFS)
    request.ledger.reader.check_view_has_data(snapshots)
    return comparisons.compare_beliefs(snapshots, body, body.level or query.level)


@blueprint.declare_route(
    "POST",
    "/v1/choices",
    permission="read",
    example={"prefix": "demo:ab:"},
    cost_estimator=selection_costs.estimate_choice_cost,
    too_large_advice="select fewer beliefs",
)
def choose_beliefs(
    request: ApiRequest, query: schemas.ChoiceQuery, body: schemas.ChoiceRequest
) -> responses.ChoiceResponse:
    """Choose among beliefs by Thompson sampling."""
    snapshots = request.select_snapshots(body.get_selection(), query, limits.MAX_UNITS)
    return choices.choose_beliefs(snapshots, body, bool(parse_include(query.include, ("propensity",))))


@blueprint.declare_route(
    "POST",
    "/v1/rankings",
    permission="read",
    example={"prefix": "demo:hospital:"},
    cost_estimator=selection_costs.estimate_ranking_cost,
    too_large_advice="select fewer beliefs",
)
def rank_beliefs(
    request: ApiRequest, query: SharedViewQuery, body: schemas.RankingRequest
) -> responses.RankingResponse:
    """Rank beliefs with shrinkage."""
    snapshots = request.select_snapshots(body.get_selection(), query, limits.MAX_UNITS)
    return ranking.rank_beliefs(snapshots, body.goal, body.level or query.level)


def load_question_snapshot(request: ApiRequest, name: str, query: ViewQuery) -> BeliefSnapshot:
    """Load belief `name` through the view in `query`, with the model that `query` selects."""
    view, reader = parse_view(query), request.ledger.reader
    return reader.load_question_snapshot(request.get_row(name), view, schemas.get_model_choice(query))


def ask_question[Query: ViewQuery, Body](
    request: ApiRequest, name: str, query: Query, compute: Callable[[BeliefSnapshot, Query], Body]
) -> Body:
    """Return the response to a deterministic question about belief `name`, from the cache if possible."""
    view, reader = parse_view(query), request.ledger.reader
    row = request.get_row(name)

    def compute_response() -> Body:
        return compute(reader.load_question_snapshot(row, view, schemas.get_model_choice(query)), query)

    if depends_on_clock(query):
        return compute_response()
    return request.belief_cache.get_encoded_response(row, query, compute_response)
