"""The cost estimators of the questions about one belief."""

from beliefdb import limits
from beliefdb.api.cost import NO_COST, Cost
from beliefdb.api.costs.components import (
    encode_json,
    estimate_fit,
    estimate_include_microseconds,
    estimate_response,
    estimate_scan,
    estimate_view,
    measure_belief,
)
from beliefdb.api.request import ApiRequest
from beliefdb.ledger.belief_size import measure_definition
from beliefdb.ledger.state_loader import load_row_model
from beliefdb.questions import schemas
from beliefdb.schemas import query_parameters as queries
from beliefdb.stats.analysis.predictive import check_sample_count
from beliefdb.stats.families.linear_regression import LinearRegression
from beliefdb.stats.families.multivariate_normal import MultivariateNormal


def estimate_question_cost(
    request: ApiRequest, name: str | None = None, query: object = None, **_: object
) -> Cost:
    """Return the cost of computing the posterior of belief `name` through the view and model in `query`."""
    if name is None:
        return NO_COST
    row, size = measure_belief(request, name)
    cost = estimate_response(size)
    if isinstance(query, queries.ViewQuery):
        cost += estimate_view(request, row, size, query) + estimate_fit(
            row, size, schemas.get_model_choice(query), query
        )
    return cost


def estimate_belief_cost(request: ApiRequest, name: str, query: queries.BeliefQuery) -> Cost:
    """Return the cost of reading a belief."""
    row, size = measure_belief(request, name)
    cost = estimate_response(size)
    if not request.environ.get("QUERY_STRING"):
        return cost
    if "current" in query.include or "recent" in query.include:
        cost += estimate_fit(row, size, "auto", query)
    return (
        cost
        + estimate_view(request, row, size, query)
        + Cost(estimate_include_microseconds(size, query.include))
    )


def estimate_quantiles_cost(request: ApiRequest, name: str, query: schemas.QuantilesQuery) -> Cost:
    """Return the cost of quantiles. Those of a mixture, as under the dynamic model, need root finding."""
    row, size = measure_belief(request, name)
    component_count = size.component_count
    if estimate_fit(row, size, query.model) != NO_COST:
        component_count = limits.MAX_MIXTURE_COMPONENTS
    microseconds = (query.q.count(",") + 1) * (10 + 60 * component_count + size.quadrature_microseconds / 4)
    return estimate_question_cost(request, name, query) + Cost(0, microseconds)


def estimate_prediction_cost(request: ApiRequest, name: str, query: schemas.PredictiveQuery) -> Cost:
    """Return the cost of a prediction, whose interval can sum a term for each count and each component."""
    _, size = measure_belief(request, name)
    term_count = min(query.trials or 1, limits.MAX_SUMMED_COUNTS) * max(
        size.component_count, size.batch_numbers
    )
    return estimate_question_cost(request, name, query) + Cost(2 * size.state_numbers, term_count / 4)


def estimate_samples_cost(request: ApiRequest, name: str, query: schemas.SamplesQuery) -> Cost:
    """Return the cost of drawing and encoding samples, or raise TooLarge before a solve is wasted."""
    row, size = measure_belief(request, name)
    if query.n * size.marginal_count > limits.MAX_SAMPLED_NUMBERS and not (
        size.is_vocabulary or query.parameter
    ):
        family = load_row_model(row).family
        if isinstance(family, MultivariateNormal) or (
            isinstance(family, LinearRegression) and query.of == "posterior"
        ):
            check_sample_count(query.n, len(family.parameters))
    number_count = min(query.n * max(1, size.marginal_count), limits.MAX_SAMPLED_NUMBERS)
    sampling_cost = Cost(size.posterior_microseconds / 2, number_count / 2, 60 * number_count)
    return estimate_question_cost(request, name, query) + sampling_cost


def estimate_what_if_cost(
    request: ApiRequest, name: str, query: queries.BeliefQuery, body: schemas.WhatIfRequest
) -> Cost:
    """Return the cost of a posterior and an evidence for each prior. The question limits their number."""
    row, size = measure_belief(request, name)
    microseconds = 0.0
    for prior in (body.priors or [None])[: limits.MAX_WHAT_IF_PRIORS]:
        prior_size = measure_definition(row.family, row.known, encode_json(prior))
        microseconds += estimate_response(prior_size).microseconds + 2 * size.posterior_microseconds
        microseconds += estimate_include_microseconds(
            prior_size if prior_size.component_count else size, query.include
        )
    return estimate_question_cost(request, name, query) + Cost(0, microseconds)


def estimate_series_cost(request: ApiRequest, name: str, query: schemas.ModelQuery) -> Cost:
    """Return the cost of a question that computes a posterior or an evidence for each period."""
    row, size = measure_belief(request, name)
    if isinstance(query, schemas.TrendQuery):
        max_periods = limits.MAX_PERIODS if query.period else limits.MAX_AUTOMATIC_PERIODS
        series_cost = Cost(
            0,
            min(row.version, max_periods)
            * (80 + 400 * size.component_count + 2 * size.quadrature_microseconds),
        )
    else:
        series_cost = Cost(0, row.version * (25 + 4 * size.posterior_microseconds))
    return estimate_question_cost(request, name, query) + estimate_scan(row, size) + series_cost


def estimate_penalized_cost(request: ApiRequest, name: str, query: schemas.PenalizedQuery) -> Cost:
    """Return the cost of a penalized regression, which solves the system several times."""
    _, size = measure_belief(request, name)
    return estimate_question_cost(request, name, query) + Cost(0, 8 * size.posterior_microseconds)
