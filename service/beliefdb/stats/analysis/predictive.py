"""The posterior predictive distribution, and samples of parameters and of future data."""

import math
from collections.abc import Iterable

import numpy as np
from msgspec.structs import asdict
from numpy.random import Generator

from beliefdb import limits
from beliefdb.errors import Invalid, TooLarge
from beliefdb.stats.analysis.posterior import Posterior
from beliefdb.stats.families.base import PredictionTarget, PredictiveDistribution
from beliefdb.stats.families.hypotheses import HypothesesPrior
from beliefdb.stats.numerics.transforms import Reals


def get_predictive(posterior: Posterior, target: PredictionTarget) -> PredictiveDistribution:
    """Return the predictive distribution of `target`, after checking that the family accepts its fields."""
    family = posterior.family
    for field, value in asdict(target).items():
        if value is not None and field not in family.prediction_fields:
            accepted = " and ".join(family.prediction_fields) or "no parameters"
            raise Invalid(
                f"{field} does not apply to the predictive of {family.name}, which takes {accepted}"
            )
    distribution = family.get_predictive(posterior.prior, posterior.totals, target)
    if isinstance(distribution, dict) and target.trials not in (None, 1):
        raise Invalid("trials applies to the count of one category, so it requires category")
    return distribution


def sample_parameters(posterior: Posterior, rng: Generator, n: int, marginal_only: bool) -> dict[str, Reals]:
    """Draw `n` joint samples of all parameters or, with `marginal_only`, of the selected parameter."""
    if marginal_only:
        parameter, marginal = posterior.get_marginal()
        return {parameter: marginal.sample(rng, n)}
    check_sample_count(n, len(posterior.summary.marginals))
    if isinstance(posterior.prior, HypothesesPrior):
        check_sampled_label_length(n, posterior.prior.probabilities)
    return posterior.family.sample_parameters(posterior.prior, posterior.totals, rng, n)


def sample_predictive(
    posterior: Posterior, target: PredictionTarget, rng: Generator, n: int
) -> dict[str, Reals]:
    """Draw `n` samples of the future data that `target` describes."""
    family = posterior.family
    distribution = get_predictive(posterior, target)
    if isinstance(distribution, dict):
        return {family.prediction_name: _sample_outcomes(distribution, rng, n)}
    if "parameter" in family.prediction_fields and target.parameter is None:
        check_sample_count(n, len(posterior.summary.marginals))
        return family.sample_predictive_rows(posterior.prior, posterior.totals, rng, n)
    return {target.category or target.parameter or family.prediction_name: distribution.sample(rng, n)}


def check_sample_count(n: int, numbers_per_sample: int) -> None:
    """Raise TooLarge if `n` samples would hold more numbers than the limit."""
    number_count = n * numbers_per_sample
    if number_count > limits.MAX_SAMPLED_NUMBERS:
        raise TooLarge(
            f"n is {n:,}, which makes {number_count:,} numbers to draw; "
            f"the limit is {limits.MAX_SAMPLED_NUMBERS:,}"
        )


def check_sampled_label_length(n: int, labels: Iterable[str]) -> None:
    """Raise TooLarge if `n` samples of `labels` could hold more characters than the limit."""
    max_count = limits.MAX_SAMPLED_CHARACTERS // max(map(len, labels), default=1)
    if n > max_count:
        raise TooLarge(f"n is {n:,}; with names this long, the limit is {max_count:,}")


def _sample_outcomes(probabilities: dict[str, float], rng: Generator, n: int) -> Reals:
    """Draw `n` outcomes. None represents an unnamed outcome, which has the remaining probability."""
    check_sampled_label_length(n, probabilities)
    weights = np.array([*probabilities.values(), max(0, 1 - math.fsum(probabilities.values()))])
    if weights.sum() > 1 + 1e-9:
        raise Invalid(
            "the outcomes' probabilities sum to over 1, so an outcome cannot be sampled; "
            "specify one with category"
        )
    return rng.choice(np.array([*probabilities, None], object), n, p=weights / weights.sum())
