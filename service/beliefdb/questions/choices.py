"""Choose among beliefs, the arms of a bandit, by Thompson sampling."""

from typing import cast

from beliefdb import limits
from beliefdb.errors import Invalid, TooLarge, format_value
from beliefdb.ledger.read.views import BeliefSnapshot
from beliefdb.questions.marginals import get_marginals
from beliefdb.questions.schemas import ChoiceRequest
from beliefdb.questions.seeds import create_seeded_rng
from beliefdb.schemas.responses import ChoiceResponse, Receipt
from beliefdb.stats.analysis.bandit import Arms, choose_arms, compute_propensities
from beliefdb.stats.analysis.predictive import check_sample_count, check_sampled_label_length
from beliefdb.stats.families.linear_regression import LinearRegression, LinearRegressionPrior
from beliefdb.stats.families.matrix_validation import check_vector
from beliefdb.stats.numerics.precision_errors import translate_arithmetic_errors

# The `parameter` of a response to a request that has `x`.
_CONTEXTUAL_PARAMETER = "predicted_mean"


@translate_arithmetic_errors()
def choose_beliefs(
    snapshots: list[BeliefSnapshot], request: ChoiceRequest, includes_propensity: bool
) -> ChoiceResponse:
    """Choose a belief `request.n` times by Thompson sampling."""
    names = [snapshot.head.name for snapshot in snapshots]
    check_sample_count(request.n, len(names))
    check_sampled_label_length(request.n, names)
    if includes_propensity and len(names) > limits.MAX_COMPARED_BELIEFS:
        raise TooLarge(
            f"{len(names):,} beliefs are selected; "
            f"with include=propensity, the limit is {limits.MAX_COMPARED_BELIEFS:,}"
        )
    if request.x is None:
        if not request.parameter:
            _check_no_regression(snapshots)
        parameter, arms = get_marginals(snapshots, request.parameter)
    elif request.parameter:
        raise Invalid("x and parameter are both set; expected x for the predicted mean, or else parameter")
    else:
        parameter, arms = _CONTEXTUAL_PARAMETER, _get_contextual_arms(snapshots, request.x)
    seed, rng = create_seeded_rng(request.seed)
    maximize = request.goal == "max"
    indices = choose_arms(arms, maximize, rng, request.n)
    propensities = None
    if includes_propensity:
        propensities = dict(zip(names, compute_propensities(arms, maximize, rng, indices), strict=True))
    return ChoiceResponse(
        parameter=parameter,
        seed=seed,
        choices=[names[index] for index in indices],
        propensities=propensities,
        receipts=[Receipt(**snapshot.get_receipt_fields()) for snapshot in snapshots],
    )


def _check_no_regression(snapshots: list[BeliefSnapshot]) -> None:
    """Raise Invalid if one of `snapshots` is a regression, which has no default parameter to choose by."""
    for snapshot in snapshots:
        if isinstance(family := snapshot.head.model.family, LinearRegression):
            raise Invalid(
                f"x is missing; expected a number for each of the {len(family.features)} features, "
                "or parameter to choose by one coefficient"
            ).with_context(format_value(snapshot.head.name))


def _get_contextual_arms(snapshots: list[BeliefSnapshot], x: list[float]) -> Arms:
    """Return the posterior of each regression's mean response at `x`."""
    heads = [snapshot.head for snapshot in snapshots]
    families: list[LinearRegression] = []
    for head in heads:
        family = head.model.family
        if not isinstance(family, LinearRegression):
            raise Invalid(
                f"x requires the family linear_regression, but {format_value(head.name)} is {family.name}"
            )
        if families and family.features != families[0].features:
            raise Invalid(
                f"the features of {format_value(head.name)} differ from those of "
                f"{format_value(heads[0].name)}; x requires the same features in the same order"
            )
        families.append(family)
    check_vector("x", x, len(families[0].features))
    if not any(x):
        # Every regression predicts exactly 0, so all are equally likely to be chosen.
        return [None] * len(heads)
    return [
        family.predict_expected_response(cast(LinearRegressionPrior, head.model.prior), head.totals, x)
        for family, head in zip(families, heads, strict=True)
    ]
