"""The registry of families, each a likelihood with its conjugate prior."""

from typing import Any

from beliefdb.errors import Invalid, format_value
from beliefdb.stats.families.base import Family, PosteriorSummary
from beliefdb.stats.families.beta_binomial import BetaBinomial
from beliefdb.stats.families.delta_lognormal import DeltaLognormal
from beliefdb.stats.families.dirichlet_multinomial import DirichletMultinomial
from beliefdb.stats.families.gamma_exponential import GammaExponential
from beliefdb.stats.families.gamma_poisson import GammaPoisson
from beliefdb.stats.families.hypotheses import Hypotheses
from beliefdb.stats.families.linear_regression import LinearRegression
from beliefdb.stats.families.lognormal import Lognormal
from beliefdb.stats.families.mixable_base import MixableFamily
from beliefdb.stats.families.mixture import MixtureFamily
from beliefdb.stats.families.multivariate_normal import MultivariateNormal
from beliefdb.stats.families.negative_binomial import NegativeBinomial
from beliefdb.stats.families.normal import NormalUnknownSd
from beliefdb.stats.families.normal_known_mean import NormalKnownMean
from beliefdb.stats.families.normal_known_sd import NormalKnownSd
from beliefdb.stats.families.pareto import Pareto
from beliefdb.stats.families.product_base import AnyProductFamily, ProductFamily
from beliefdb.stats.families.scalar_base import AnyScalarFamily, ScalarFamily
from beliefdb.stats.families.weibull_known_shape import WeibullKnownShape
from beliefdb.validation.json_decoder import format_suggestion

__all__ = [
    "FAMILIES",
    "SEPARABLE_CLASSES",
    "AnyFamily",
    "PosteriorSummary",
    "SeparableFamily",
    "get_family_class",
    "require_scalar_family",
    "require_separable_family",
    "select_family_for_prior",
]

AnyFamily = Family[Any, Any, Any]
# The families that can be elicited, fitted to a population and followed over time.
SeparableFamily = AnyScalarFamily | AnyProductFamily
SEPARABLE_CLASSES = ScalarFamily, ProductFamily

_FAMILY_CLASSES: list[type[AnyFamily]] = [
    BetaBinomial,
    GammaPoisson,
    NormalKnownSd,
    NormalUnknownSd,
    DirichletMultinomial,
    Hypotheses,
    GammaExponential,
    Lognormal,
    LinearRegression,
    MultivariateNormal,
    DeltaLognormal,
    NegativeBinomial,
    WeibullKnownShape,
    Pareto,
    NormalKnownMean,
]
FAMILIES = {family_class.name: family_class for family_class in _FAMILY_CLASSES}


def get_family_class(name: str) -> type[AnyFamily]:
    """Return the family registered under `name`, or raise `Invalid`."""
    if name not in FAMILIES:
        raise Invalid(f"family is {format_value(name)}; {format_suggestion(name, FAMILIES)}")
    return FAMILIES[name]


def select_family_for_prior(family: AnyFamily, prior: object) -> AnyFamily:
    """Return the family with the likelihood of `family` that can parse `prior`, which may be a mixture."""
    if isinstance(prior, dict) and "mixture" in prior:
        return MixtureFamily(_require_subclass(family, MixableFamily, "be a mixture"))
    return family.get_base_family()


def require_scalar_family(family: AnyFamily, operation: str) -> AnyScalarFamily:
    """Return the base family of `family` if it is a `ScalarFamily`, or raise `Invalid`.

    `operation` completes the message "a prior of FAMILY cannot ...".
    """
    scalar_family: AnyScalarFamily = _require_subclass(family, ScalarFamily, operation)
    return scalar_family


def require_separable_family(family: AnyFamily, operation: str) -> SeparableFamily:
    """Return the base family of `family` if it is scalar or a product of scalar ones, or raise `Invalid`."""
    separable_family: SeparableFamily = _require_subclass(family, SEPARABLE_CLASSES, operation)
    return separable_family


def _require_subclass(family: AnyFamily, required_class: type | tuple[type, ...], operation: str) -> Any:
    """Return the base family of `family` if it is a `required_class`, or raise `Invalid`."""
    base = family.get_base_family()
    if not isinstance(base, required_class):
        names = ", ".join(name for name in FAMILIES if issubclass(FAMILIES[name], required_class))
        raise Invalid(
            f"a prior of {base.name} cannot {operation}; give its hyperparameters, or use one of {names}"
        )
    return base
