"""Point and interval estimates of a posterior."""

from collections.abc import Collection
from typing import NamedTuple, TypedDict

from msgspec.structs import replace

from beliefdb.schemas.field_types import JsonObject
from beliefdb.schemas.query_parameters import ModelChoice
from beliefdb.schemas.responses import Estimate
from beliefdb.stats.analysis.posterior import create_no_parameter_error
from beliefdb.stats.distributions import Continuous, Distribution, Normal
from beliefdb.stats.distributions.hdi import compute_hdi
from beliefdb.stats.distributions.scipy_parameters import get_scipy_parameters
from beliefdb.stats.families import PosteriorSummary
from beliefdb.stats.families.base import MaximumLikelihoodEstimate
from beliefdb.stats.families.model import Model
from beliefdb.stats.numerics.exact_sums import Statistics

# The values of `include` that add to the estimates.
OPTIONAL_ESTIMATES = ("hdi", "frequentist", "map", "distribution")


class EstimateOptions(NamedTuple):
    """The interval level, the one parameter to report (or None for all), and the optional outputs."""

    level: float
    parameter: str | None = None
    include: frozenset[str] = frozenset()
    # The model of the surprise, if `include` has it.
    model: ModelChoice = "auto"


class EstimateFields(TypedDict):
    """The fields of a response that hold estimates."""

    estimates: dict[str, Estimate]
    map: JsonObject | None


def compute_interval(distribution: Distribution, level: float) -> tuple[float, float]:
    """Return the equal-tailed interval with probability `level`."""
    tail_probability = (1 - level) / 2
    return distribution.quantile(tail_probability), distribution.quantile(tail_probability, upper=True)


def compute_estimate(marginal: Continuous | None, level: float) -> Estimate:
    """Summarize `marginal`. Every field is None if the posterior is improper, and so has no marginal."""
    if marginal is None:
        return Estimate(mean=None, median=None, mode=None, sd=None, interval=None)
    return Estimate(
        mean=marginal.mean(),
        median=marginal.quantile(0.5),
        mode=marginal.mode(),
        sd=marginal.sd(),
        interval=compute_interval(marginal, level),
    )


def compute_estimates(
    model: Model, totals: Statistics, summary: PosteriorSummary, level: float, include: Collection[str]
) -> EstimateFields:
    """Return an estimate for each marginal of `summary`, with the optional outputs named in `include`."""
    marginals = summary.marginals
    estimates = {name: compute_estimate(marginal, level) for name, marginal in marginals.items()}
    if not include:
        return {"estimates": estimates, "map": None}
    if model.family.name == "hypotheses" and ("hdi" in include or "frequentist" in include):
        raise create_no_parameter_error(model.family.name)
    mles = model.family.compute_mle(totals, marginals) if "frequentist" in include else {}
    for name, marginal in marginals.items():
        if "distribution" in include:
            estimates[name] = _add_distribution(estimates[name], marginal)
        if "hdi" in include:
            estimates[name] = _add_hdi(estimates[name], marginal, level)
        if "frequentist" in include:
            estimates[name] = _add_mle(estimates[name], mles.get(name), level)
    if "map" not in include:
        return {"estimates": estimates, "map": None}
    mode = model.family.compute_joint_mode(model.prior, totals, marginals) if summary.proper else {}
    return {"estimates": estimates, "map": {name: mode.get(name) for name in marginals or mode}}


def _add_distribution(estimate: Estimate, marginal: Continuous | None) -> Estimate:
    """Return `estimate` with the name and arguments of `marginal` in scipy.stats."""
    if marginal is None:
        return estimate.with_explicit_nulls("distribution")
    return replace(estimate, distribution=get_scipy_parameters(marginal))


def _add_hdi(estimate: Estimate, marginal: Continuous | None, level: float) -> Estimate:
    """Return `estimate` with the highest-density region of `marginal`."""
    if marginal is None:
        return estimate.with_explicit_nulls("hdi")
    return replace(estimate, hdi=compute_hdi(marginal, level))


def _add_mle(estimate: Estimate, mle: MaximumLikelihoodEstimate | None, level: float) -> Estimate:
    """Return `estimate` with `mle` and its Wald interval, mle ± z * standard error."""
    if mle is None:
        return estimate.with_explicit_nulls("mle", "wald_interval")
    return replace(estimate, mle=mle.value, wald_interval=compute_interval(Normal(*mle), level))
