"""The routes that help to choose a prior. None of them stores anything."""

from beliefdb import limits
from beliefdb.api.costs import selection_costs, write_costs
from beliefdb.api.request import ApiRequest
from beliefdb.api.route import ApiBlueprint
from beliefdb.ledger.write.create import BeliefTemplate
from beliefdb.questions import priors
from beliefdb.questions.schemas import ElicitationRequest, PriorFitRequest
from beliefdb.schemas.query_parameters import EmptyQuery, LevelQuery, SharedViewQuery
from beliefdb.schemas.responses import PreviewResponse, PriorResponse

blueprint = ApiBlueprint("priors", __name__)


@blueprint.declare_route(
    "POST",
    "/v1/priors/elicit",
    permission="read",
    example={"family": "beta_binomial", "interval": [0.05, 0.3], "level": 0.9},
)
def elicit_prior(request: ApiRequest, query: EmptyQuery, body: ElicitationRequest) -> PriorResponse:
    """Elicit a prior from an interval or from moments."""
    return priors.elicit_prior(body)


@blueprint.declare_route(
    "POST",
    "/v1/priors/fit",
    permission="read",
    example={"prefix": "demo:hospital:"},
    cost_estimator=selection_costs.estimate_ranking_cost,
    too_large_advice="select fewer beliefs",
)
def fit_prior(request: ApiRequest, query: SharedViewQuery, body: PriorFitRequest) -> PriorResponse:
    """Fit a prior to many units by empirical Bayes."""
    if body.batches is not None:
        # A view applies only to stored beliefs, so reject its parameters.
        request.decode_query(EmptyQuery)
        return priors.fit_prior_to_batches(body)
    snapshots = request.select_snapshots(body.get_selection(), query, limits.MAX_UNITS)
    return priors.fit_prior_to_beliefs(snapshots, body)


@blueprint.declare_route(
    "POST",
    "/v1/priors/preview",
    permission="read",
    example={"family": "beta_binomial", "prior": {"alpha": 2, "beta": 10}},
    cost_estimator=write_costs.estimate_template_cost,
)
def preview_prior(request: ApiRequest, query: LevelQuery, body: BeliefTemplate) -> PreviewResponse:
    """Get the estimates that a prior implies."""
    return priors.preview_prior(body, query.level)
