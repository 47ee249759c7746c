"""The routes that plan and monitor trials. None of them stores anything."""

from beliefdb.api.costs import trial_costs
from beliefdb.api.request import ApiRequest
from beliefdb.api.route import ApiBlueprint
from beliefdb.api.routes.questions import ask_question
from beliefdb.questions import trials
from beliefdb.questions.trial_schemas import DesignRequest, PredictiveSuccessQuery
from beliefdb.schemas import responses
from beliefdb.schemas.query_parameters import EmptyQuery

blueprint = ApiBlueprint("trials", __name__)

DESIGN_ADVICE = "use fewer looks or fewer true values"


@blueprint.declare_route(
    "GET",
    "/v1/beliefs/<name>/predictive-success",
    permission="read",
    cost_estimator=trial_costs.estimate_predictive_success_cost,
    is_deterministic=True,
)
def get_predictive_success(
    request: ApiRequest, name: str, query: PredictiveSuccessQuery
) -> responses.PredictiveSuccessResponse:
    """Get the probability that a criterion will be met after more data."""
    return ask_question(request, name, query, trials.predict_success)


@blueprint.declare_route(
    "POST",
    "/v1/designs",
    permission="read",
    example={
        "family": "beta_binomial",
        "prior": "flat",
        "looks": [10, 20, 30, 40],
        "success": {"above": 0.2, "probability": 0.95},
        "true_values": [0.2, 0.4],
    },
    cost_estimator=trial_costs.estimate_design_cost,
    too_large_advice=DESIGN_ADVICE,
)
def evaluate_design(request: ApiRequest, query: EmptyQuery, body: DesignRequest) -> responses.DesignResponse:
    """Get the exact operating characteristics of a trial."""
    return trials.evaluate_design(body)
