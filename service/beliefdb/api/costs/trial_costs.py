"""The cost estimators of the routes about trials."""

from itertools import pairwise

from beliefdb.api.cost import Cost
from beliefdb.api.costs.components import measure_belief
from beliefdb.api.costs.question_costs import estimate_question_cost
from beliefdb.api.request import ApiRequest
from beliefdb.questions.trial_schemas import DesignRequest, PredictiveSuccessQuery
from beliefdb.questions.trials import validate_design
from beliefdb.stats.analysis.operating_characteristics import compute_count_radius
from beliefdb.stats.families.model import define_model

# A design is never inline, because importing scipy.stats alone takes most of a second.
_IMPORT_COST = Cost(extra_microseconds=1_000_000)
_MULTIPLICATIONS_PER_MICROSECOND = 4_000


def estimate_predictive_success_cost(request: ApiRequest, name: str, query: PredictiveSuccessQuery) -> Cost:
    """Return the cost of a bisection over posteriors, and of one predictive tail probability."""
    _, size = measure_belief(request, name)
    return estimate_question_cost(request, name, query) + Cost(0, 5_000 * (1 + size.component_count))


def estimate_design_cost(request: ApiRequest, body: DesignRequest, **_: object) -> Cost:
    """Return the cost of two bisections for each look, and of a convolution for each look and true value."""
    true_values = validate_design(body)
    mean_value = sum(true_values) / len(true_values)
    microseconds_per_value = 0.0
    for previous_size, size in pairwise([0, *body.looks]):
        state_length = 2 * compute_count_radius(mean_value * previous_size)
        increment_length = 2 * compute_count_radius(mean_value * (size - previous_size))
        convolution_microseconds = state_length * increment_length / _MULTIPLICATIONS_PER_MICROSECOND
        microseconds_per_value += 40 + state_length / 100 + increment_length / 10 + convolution_microseconds
    boundary_microseconds = 500 * define_model(body.family, None, body.prior).prior_number_count
    return _IMPORT_COST + Cost(
        len(true_values) * microseconds_per_value + len(body.looks) * boundary_microseconds
    )
