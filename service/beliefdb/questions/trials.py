"""Plan and monitor a single-arm trial: its operating characteristics, and its probability of success."""

import math
from itertools import pairwise

import numpy as np

from beliefdb import limits
from beliefdb.errors import Invalid, TooLarge, format_value
from beliefdb.ledger.read.views import BeliefSnapshot
from beliefdb.questions.trial_schemas import Criterion, DesignRequest, PredictiveSuccessQuery
from beliefdb.schemas.responses import DesignLook, DesignResponse, PredictiveSuccessResponse
from beliefdb.stats.analysis.operating_characteristics import Look, compute_operating_characteristics
from beliefdb.stats.analysis.posterior import Posterior
from beliefdb.stats.analysis.stopping_rules import (
    EMPTY_RANGE,
    CountLikelihood,
    CountRange,
    StoppingRule,
    compute_predictive_success,
    find_stopping_counts,
    get_count_likelihood,
)
from beliefdb.stats.families.model import define_model
from beliefdb.stats.numerics.precision_errors import translate_arithmetic_errors

# The default true values are the value in the success rule and this many on each side, a third of a standard
# error apart.
_DEFAULT_STEP_COUNT = 20


@translate_arithmetic_errors()
def predict_success(snapshot: BeliefSnapshot, query: PredictiveSuccessQuery) -> PredictiveSuccessResponse:
    """Return the probability that the posterior will meet the criterion in `query` after more data."""
    model, totals = snapshot.head.model, snapshot.head.totals
    likelihood = get_count_likelihood(model.family.name)
    sizes = {"trials": query.trials, "exposure": query.exposure}
    size = sizes.pop(likelihood.size_field)
    for field, value in sizes.items():
        if value is not None:
            raise Invalid(f"{field} does not apply to {model.family.name}; expected {likelihood.size_field}")
    if size is None:
        raise Invalid(f"{likelihood.size_field} is missing; expected the amount of data that is to come")
    rule = _parse_criterion(Criterion(query.above, query.below, query.probability), likelihood, "")
    parameter, _ = Posterior(model, totals).get_marginal()
    return PredictiveSuccessResponse(
        **snapshot.get_receipt_fields(),
        parameter=parameter,
        probability=compute_predictive_success(model, totals, size, rule),
    )


@translate_arithmetic_errors()
def evaluate_design(request: DesignRequest) -> DesignResponse:
    """Return the counts that stop the trial at each look, and its results at each true value."""
    true_values = validate_design(request)
    likelihood = get_count_likelihood(request.family)
    model = define_model(request.family, None, request.prior)
    success, futility = _parse_rules(request, likelihood)
    totals = model.family.create_empty_statistics()
    looks = [
        Look(
            size,
            find_stopping_counts(model, totals, size, success),
            find_stopping_counts(model, totals, size, futility) if futility else EMPTY_RANGE,
        )
        for size in request.looks
    ]
    return DesignResponse(
        looks=[_describe_look(look, success.is_upper) for look in looks],
        results=[compute_operating_characteristics(likelihood, looks, value) for value in true_values],
    )


def validate_design(request: DesignRequest) -> list[float]:
    """Check all of `request` but its prior, and return its true values or the default ones."""
    likelihood = get_count_likelihood(request.family)
    _validate_looks(request.looks, likelihood)
    success, _ = _parse_rules(request, likelihood)
    final_size = request.looks[-1]
    true_values = request.true_values
    if true_values is None:
        true_values = _choose_true_values(success.value, final_size, likelihood)
    _check_length("true_values", true_values, limits.MAX_TRUE_VALUES)
    for index, value in enumerate(true_values):
        likelihood.check_value(value, f"true_values[{index}]")
    if (mean_count := final_size * max(true_values)) > limits.MAX_DESIGN_COUNT:
        raise TooLarge(
            f"the last look expects {format_value(mean_count)} {likelihood.count_field} "
            f"at the largest true value; the limit is {limits.MAX_DESIGN_COUNT:,}"
        )
    return true_values


def _check_length(field: str, values: list[float], max_length: int) -> None:
    """Raise a refusal about `field` unless it has from 1 to `max_length` `values`."""
    if not values:
        raise Invalid(f"{field} is empty; expected at least one number")
    if len(values) > max_length:
        raise TooLarge(f"{field} has {len(values):,} numbers; the limit is {max_length:,}")


def _validate_looks(looks: list[float], likelihood: CountLikelihood) -> None:
    """Raise a refusal unless `looks` are increasing sample sizes."""
    _check_length("looks", looks, limits.MAX_LOOKS)
    for index, (previous_size, size) in enumerate(pairwise([0, *looks])):
        subject = f"looks[{index}] is {format_value(size)}"
        if likelihood.is_bounded and (size % 1 or size > limits.MAX_COUNT):
            raise Invalid(f"{subject}; expected a whole number of trials from 1 to 1e15")
        if size <= previous_size:
            raise Invalid(
                f"{subject}; expected more than {format_value(previous_size)}, because looks are cumulative"
            )


def _parse_criterion(criterion: Criterion, likelihood: CountLikelihood, path: str) -> StoppingRule:
    """Return the rule of `criterion`, whose field names in error messages start with `path`."""
    match criterion.above, criterion.below:
        case float(value), None:
            likelihood.check_value(value, f"{path}above")
        case None, float(value):
            likelihood.check_value(value, f"{path}below")
        case _:
            state = "missing" if criterion.above is None else "given"
            raise Invalid(f"{path}above and {path}below are both {state}; expected exactly one of them")
    return StoppingRule(value, criterion.above is not None, criterion.probability)


def _parse_rules(
    request: DesignRequest, likelihood: CountLikelihood
) -> tuple[StoppingRule, StoppingRule | None]:
    """Return the success rule, and the futility rule if there is one, which is for the opposite tail."""
    success = _parse_criterion(request.success, likelihood, "success.")
    if request.futility is None:
        return success, None
    futility = _parse_criterion(request.futility, likelihood, "futility.")
    if futility.is_upper == success.is_upper:
        # A futility rule about the tail of success stops when that tail's probability is too low.
        futility = StoppingRule(futility.value, not futility.is_upper, 1 - futility.probability)
    return success, futility


def _choose_true_values(center: float, size: float, likelihood: CountLikelihood) -> list[float]:
    """Return values around `center` over which the power of a trial of `size` rises from about 0 to 1."""
    max_value = 1 if likelihood.is_bounded else math.inf
    standard_error = math.sqrt(center * (1 - center / max_value) * size + 1) / size
    step = float(f"{standard_error / 3:.1g}")
    values = center + step * np.arange(-_DEFAULT_STEP_COUNT, _DEFAULT_STEP_COUNT + 1)
    # Rounding removes the error of the multiplication, which would otherwise be shown.
    digits = 10 - math.floor(math.log10(step))
    return sorted({round(value, digits) for value in np.clip(values, 0, max_value).tolist()})


def _describe_look(look: Look, is_upper: bool) -> DesignLook:
    """Return `look` for a response, without the futile counts that are also a success."""
    success, futility = look.success_counts, look.futility_counts
    if success.low <= success.high:
        if is_upper:
            futility = futility._replace(high=min(futility.high, success.low - 1))
        else:
            futility = futility._replace(low=max(futility.low, success.high + 1))
    return DesignLook(
        sample_size=look.size, success_counts=_to_bounds(success), futility_counts=_to_bounds(futility)
    )


def _to_bounds(counts: CountRange) -> tuple[int, int | None] | None:
    """Return the ends of `counts`, with None for an infinite end, or None if the range is empty."""
    if counts.low > counts.high:
        return None
    return int(counts.low), None if math.isinf(counts.high) else int(counts.high)
