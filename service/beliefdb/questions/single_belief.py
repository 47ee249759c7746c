"""Questions about the posterior of one belief."""

import heapq
import math

from beliefdb import limits
from beliefdb.errors import Invalid, TooLarge
from beliefdb.ledger.read.views import BeliefSnapshot, get_shared_display
from beliefdb.questions import schemas
from beliefdb.questions.seeds import create_seeded_rng
from beliefdb.schemas.display_names import describe_prediction_target
from beliefdb.schemas.responses import (
    DensityResponse,
    PenalizedResponse,
    PredictionResponse,
    ProbabilityResponse,
    QuantilesResponse,
    SamplesResponse,
)
from beliefdb.stats.analysis import density_grid, predictive
from beliefdb.stats.analysis.estimates import compute_interval
from beliefdb.stats.analysis.penalized_regression import solve_lasso, solve_ridge
from beliefdb.stats.analysis.posterior import Posterior
from beliefdb.stats.distributions import Continuous
from beliefdb.stats.families.base import PredictionTarget, validate_choice
from beliefdb.stats.families.field_types import Probability
from beliefdb.stats.families.hypotheses import HypothesesPrior
from beliefdb.stats.families.linear_regression import LinearRegression
from beliefdb.stats.numerics.precision_errors import translate_arithmetic_errors
from beliefdb.validation.json_decoder import convert_list
from beliefdb.validation.strings import validate_label


@translate_arithmetic_errors()
def compute_probability(snapshot: BeliefSnapshot, query: schemas.ProbabilityQuery) -> ProbabilityResponse:
    """Return the probability that a parameter is within the bounds, or that a hypothesis is true."""
    posterior = Posterior(*snapshot.get_current_state(), query.parameter)
    bounds = query.get_bounds()
    if bounds is None and isinstance(hypotheses := posterior.summary.posterior, HypothesesPrior):
        parameter, probability = next(iter(hypotheses.probabilities.items()))
    else:
        parameter, marginal = posterior.get_marginal()
        if bounds is None:
            raise Invalid("above and below are both missing; expected one of them, or both")
        probability = marginal.interval_probability(*bounds)
    return ProbabilityResponse(
        **snapshot.get_receipt_fields(),
        model=snapshot.model_name,
        parameter=parameter,
        probability=probability,
        display=get_shared_display([snapshot]),
    )


@translate_arithmetic_errors()
def compute_quantiles(snapshot: BeliefSnapshot, query: schemas.QuantilesQuery) -> QuantilesResponse:
    """Return a parameter's quantile at each probability in `query.q`."""
    parameter, marginal = Posterior(*snapshot.get_current_state(), query.parameter).get_marginal()
    probabilities = convert_list(query.q, Probability, "q")
    if len(probabilities) > limits.MAX_QUANTILES:
        raise TooLarge(f"q has {len(probabilities):,} numbers; the limit is {limits.MAX_QUANTILES:,}")
    return QuantilesResponse(
        **snapshot.get_receipt_fields(),
        model=snapshot.model_name,
        parameter=parameter,
        q=probabilities,
        quantiles=[_compute_quantile(marginal, probability) for probability in probabilities],
    )


@translate_arithmetic_errors()
def compute_prediction(snapshot: BeliefSnapshot, query: schemas.PredictiveQuery) -> PredictionResponse:
    """Summarize the posterior predictive distribution of the future data that `query` describes."""
    bounds = query.get_bounds()
    distribution = predictive.get_predictive(
        Posterior(*snapshot.get_forecast_state()), query.get_prediction_target()
    )
    if isinstance(distribution, dict):
        if bounds:
            raise Invalid("at_least and at_most are bounds on a count, so they require category")
        probabilities = _select_top_outcomes(distribution)
        remainder = 1 - math.fsum(probabilities.values())
        return PredictionResponse(
            **snapshot.get_receipt_fields(),
            model=snapshot.model_name,
            probabilities=probabilities,
            rest=remainder if remainder > 1e-12 else None,
        )
    return PredictionResponse(
        **snapshot.get_receipt_fields(),
        model=snapshot.model_name,
        mean=distribution.mean(),
        sd=distribution.sd(),
        interval=compute_interval(distribution, query.level),
        level=query.level,
        subject=_describe_subject(snapshot, query.get_prediction_target()),
        probability=distribution.interval_probability(*bounds) if bounds else None,
    ).with_explicit_nulls("mean", "sd", "probability")


@translate_arithmetic_errors()
def draw_samples(snapshot: BeliefSnapshot, query: schemas.SamplesQuery) -> SamplesResponse:
    """Draw seeded samples of the parameters or of future data."""
    seed, rng = create_seeded_rng(query.seed)
    target = query.get_prediction_target()
    if query.of == "predictive":
        samples = predictive.sample_predictive(
            Posterior(*snapshot.get_forecast_state()), target, rng, query.n
        )
    elif target == PredictionTarget(parameter=query.parameter):
        posterior = Posterior(*snapshot.get_current_state(), query.parameter)
        samples = predictive.sample_parameters(posterior, rng, query.n, query.parameter is not None)
    else:
        raise Invalid("trials, exposure, x and category describe future data, so they need of=predictive")
    return SamplesResponse(
        **snapshot.get_receipt_fields(),
        model=snapshot.model_name,
        seed=seed,
        samples={name: values.tolist() for name, values in samples.items()},
    )


@translate_arithmetic_errors()
def compute_density(snapshot: BeliefSnapshot, query: schemas.ParameterQuery) -> DensityResponse:
    """Return a parameter's prior, likelihood and posterior on a grid."""
    densities = density_grid.compute_densities(
        Posterior(snapshot.head.model, snapshot.head.totals, query.parameter)
    )
    return DensityResponse(
        **snapshot.get_receipt_fields(),
        parameter=densities.parameter,
        x=densities.x.tolist(),
        prior=None if densities.prior is None else densities.prior.tolist(),
        likelihood=None if densities.likelihood is None else densities.likelihood.tolist(),
        posterior=densities.posterior.tolist(),
    )


@translate_arithmetic_errors()
def compute_penalized_estimates(snapshot: BeliefSnapshot, query: schemas.PenalizedQuery) -> PenalizedResponse:
    """Return the lasso (l1) or ridge (l2) coefficients of a regression."""
    family, totals = snapshot.head.model.family, snapshot.head.totals
    if not isinstance(family, LinearRegression):
        raise Invalid(
            f"penalty requires the family linear_regression, but the belief's family is {family.name}; "
            "use include=map"
        )
    unpenalized_features = _parse_feature_names(query.unpenalized, family)
    is_penalized = [feature not in unpenalized_features for feature in family.features]
    solve = solve_lasso if query.penalty == "l1" else solve_ridge
    coefficients = solve(family.get_gram_matrix(totals), query.strength, is_penalized, family.features)
    return PenalizedResponse(
        **snapshot.get_receipt_fields(), coefficients=dict(zip(family.features, coefficients, strict=True))
    )


def _describe_subject(snapshot: BeliefSnapshot, target: PredictionTarget) -> str | None:
    """Return what a prediction for `target` is about, or None if the belief has no display name for it."""
    display, family = snapshot.head.metadata.display, snapshot.head.model.family
    key = target.category or target.parameter or family.prediction_name
    if display.keys().isdisjoint([key, *family.prediction_fields]):
        return None
    return describe_prediction_target(display, key, family.prediction_fields, target.trials, target.exposure)


def _compute_quantile(marginal: Continuous, probability: float) -> float:
    """Return the quantile at `probability`, computed from the nearer tail for precision."""
    if probability == 0:
        return marginal.get_transform().low
    if probability == 1:
        return marginal.get_transform().high
    return marginal.quantile(min(probability, 1 - probability), upper=probability > 0.5)


def _select_top_outcomes(probabilities: dict[str, float]) -> dict[str, float]:
    """Return `probabilities`, reduced to the largest ones if there are more than a response may hold."""
    if len(probabilities) <= limits.MAX_CATEGORIES_PER_RESPONSE:
        return probabilities
    outcomes = heapq.nlargest(limits.MAX_CATEGORIES_PER_RESPONSE, probabilities, probabilities.__getitem__)
    return {outcome: probabilities[outcome] for outcome in outcomes}


def _parse_feature_names(text: str, family: LinearRegression) -> set[str]:
    """Parse `text` as one feature's name, which can contain commas, or as a comma-separated list."""
    if not text:
        return set()
    names = [text] if text in family.features else text.split(",")
    return {
        validate_choice(validate_label(name, "unpenalized"), family.features, "unpenalized") for name in names
    }
