"""Prior elicitation from an interval or from moments, and a prior's effective sample size."""

import math
from typing import Annotated, Any, NamedTuple

import msgspec
from msgspec import Meta

from beliefdb.errors import Invalid, format_value
from beliefdb.stats.analysis.information_ratio import compute_elir_sample_size
from beliefdb.stats.distributions import Continuous
from beliefdb.stats.distributions.mixture import create_mixture
from beliefdb.stats.families import SEPARABLE_CLASSES, AnyFamily, SeparableFamily, require_separable_family
from beliefdb.stats.families.field_types import Positive, Real
from beliefdb.stats.families.mixture import MixtureFamily
from beliefdb.stats.families.product_base import AnyProductFamily, ProductFamily
from beliefdb.stats.families.scalar_base import AnyScalarFamily
from beliefdb.stats.numerics.root_finding import bracket_and_find_root
from beliefdb.stats.numerics.transforms import IDENTITY, LOG, Transform
from beliefdb.validation.json_decoder import StrictStruct

Proportion = Annotated[float, Meta(gt=0, lt=1, description="a number between 0 and 1")]
_NO_SOLUTION_MESSAGE = "no prior of this family, within the limits, fits that statement"


class PriorStatement(StrictStruct, frozen=True, kw_only=True):
    """What a user knows about a parameter. `robust` is the weight of a vague mixture component."""

    interval: list[Real] | None = None
    level: Proportion = 0.95
    mean: Real | None = None
    sd: Positive | None = None
    sample_size: Positive | None = None
    robust: Proportion | None = None
    nonzero_probability: Proportion | None = None


class SampleSize(NamedTuple):
    """A prior's effective sample size, and its definition in words."""

    value: float
    definition: str
    # The effective sample size by the expected local information ratio, where that exists.
    elir_value: float | None


def elicit_prior(family: SeparableFamily, statement: PriorStatement) -> Any:
    """Return the prior of `family` that satisfies `statement`."""
    _check_statement_fields(family, statement)
    if isinstance(family, ProductFamily):
        return _elicit_product_prior(family, statement)
    solve = _solve_from_mean if statement.interval is None else _solve_from_interval
    try:
        mean, sample_size, *sd = solve(family, statement)
    except ArithmeticError, ValueError:
        raise Invalid(_NO_SOLUTION_MESSAGE) from None
    prior = validate_fitted_prior(family, family.create_prior(mean, sample_size, *sd))
    if statement.robust is None:
        return prior
    # The family's default vague prior can be more informative than a weak elicited prior.
    candidates = family.create_vague_prior(mean, *sd), family.create_prior(mean, sample_size / 4, *sd)
    vague_prior = validate_fitted_prior(family, min(candidates, key=family.get_effective_sample_size))
    return MixtureFamily(family).join_components(
        [1 - statement.robust, statement.robust], [prior, vague_prior]
    )


def validate_fitted_prior(family: AnyFamily, prior: Any) -> Any:
    """Apply the limits on a user's prior to the computed `prior`, and return it."""
    try:
        return family.parse_prior(msgspec.to_builtins(prior))
    except Invalid as error:
        raise Invalid(f"the fitted prior exceeds the limits: {error}") from None


def find_effective_sample_size(family: AnyFamily, prior: Any) -> SampleSize | None:
    """Return the effective sample size of `prior`, or None if `family` defines none."""
    if isinstance(family.get_base_family(), SEPARABLE_CLASSES):
        return compute_effective_sample_size(family, prior)
    return None


def compute_effective_sample_size(family: AnyFamily, prior: Any) -> SampleSize:
    """Return the effective sample size of `prior`.

    A mixture gets that of the conjugate prior with the same mean and sd (moment matching) or, if the
    variance is unknown or there is no sd, the weighted mean over its components.
    """
    base = require_separable_family(family, "have a sample size")
    if isinstance(base, ProductFamily):
        return _compute_first_part_sample_size(family, base, prior)
    if not isinstance(family, MixtureFamily):
        elir_value = compute_elir_sample_size(base, [1.0], [prior])
        return SampleSize(base.get_effective_sample_size(prior), base.sample_size_definition, elir_value)
    weights, components = family.split_prior(prior)
    elir_value = compute_elir_sample_size(base, weights, components)
    marginal = create_mixture(weights, list(map(base.get_first_marginal, components)))
    if base.has_unknown_variance or marginal.sd() is None:
        weighted_components = zip(weights, components, strict=True)
        value = math.fsum(
            weight * base.get_effective_sample_size(component) for weight, component in weighted_components
        )
        return SampleSize(value, f"{base.sample_size_definition}, averaged over the components", elir_value)
    value = base.compute_sample_size_from_moments(marginal.mean(), marginal.sd())
    return SampleSize(
        value, f"{base.sample_size_definition}, of the one prior with the mixture's mean and sd", elir_value
    )


def _compute_first_part_sample_size(family: AnyFamily, base: AnyProductFamily, prior: Any) -> SampleSize:
    """Return the effective sample size of the first part of `base`, which every value informs."""
    part = base.parts[0]
    if not isinstance(family, MixtureFamily):
        return compute_effective_sample_size(part, base.split_prior(prior)[0])._replace(elir_value=None)
    weights, components = family.split_prior(prior)
    part_family = MixtureFamily(part)
    part_prior = part_family.join_components(
        weights, [base.split_prior(component)[0] for component in components]
    )
    return compute_effective_sample_size(part_family, part_prior)._replace(elir_value=None)


def _elicit_product_prior(family: AnyProductFamily, statement: PriorStatement) -> Any:
    """Return the prior of `family` that satisfies `statement`, whose fields are valid."""
    interval = _validate_interval(LOG, statement)
    sample_size, share = statement.sample_size or 0.0, statement.nonzero_probability or 0.0
    prior = validate_fitted_prior(family, family.solve_prior(interval, statement.level, sample_size, share))
    if statement.robust is None:
        return prior
    vague_priors = []
    for part, part_prior in zip(family.parts, family.split_prior(prior), strict=True):
        center = part.get_first_marginal(part_prior).quantile(0.5)
        vague_priors.append(
            part.create_vague_prior(center, math.sqrt(part.get_link_variance_unit(part_prior)))
        )
    components = [prior, validate_fitted_prior(family, family.join_priors(vague_priors))]
    return MixtureFamily(family).join_components([1 - statement.robust, statement.robust], components)


def _check_statement_fields(family: SeparableFamily, statement: PriorStatement) -> None:
    """Raise Invalid unless the fields that are set in `statement` determine one prior of `family`."""
    values = {
        "interval": statement.interval,
        "mean": statement.mean,
        "sd": statement.sd,
        "sample_size": statement.sample_size,
        "nonzero_probability": statement.nonzero_probability,
    }
    fields = [field for field, value in values.items() if value is not None]
    if isinstance(family, ProductFamily):
        valid_field_sets = [["interval", "sample_size", "nonzero_probability"]]
    elif family.has_unknown_variance:
        valid_field_sets = [["interval", "sample_size"], ["mean", "sd", "sample_size"]]
    else:
        valid_field_sets = [["interval"], ["mean", "sd"], ["mean", "sample_size"]]
    if fields not in valid_field_sets:
        expected = "; or ".join(", ".join(field_set) for field_set in valid_field_sets)
        raise Invalid(f"the statement has {', '.join(fields) or 'nothing'}; {family.name} needs {expected}")


def _check_in_support(transform: Transform, field: str, value: float) -> None:
    """Raise Invalid unless `value` is inside the support of `transform`."""
    low, high = transform.low, transform.high
    if not low < value < high:
        upper_bound = f" and below {format_value(high)}" if math.isfinite(high) else ""
        raise Invalid(f"{field} is {format_value(value)}; expected a number above 0{upper_bound}")


def _validate_interval(transform: Transform, statement: PriorStatement) -> list[float]:
    """Return the two bounds of the stated interval, which must ascend within the support of `transform`."""
    bounds = statement.interval or []
    if len(bounds) != 2 or bounds[0] >= bounds[1]:
        raise Invalid("interval is invalid; expected two numbers in increasing order")
    for index, bound in enumerate(bounds):
        _check_in_support(transform, f"interval[{index}]", bound)
    return bounds


def _solve_from_mean(family: AnyScalarFamily, statement: PriorStatement) -> list[float]:
    """Return the arguments of `family.create_prior` by the method of moments."""
    mean, sd = statement.mean or 0.0, statement.sd or 0.0
    _check_in_support(family.transform, "mean", mean)
    sample_size = statement.sample_size or family.compute_sample_size_from_moments(mean, sd)
    if sample_size <= 0:
        max_sd = math.sqrt(mean * (1 - mean))
        raise Invalid(f"sd is {format_value(sd)}; with that mean, expected less than {max_sd:.6g}")
    mean = family.convert_stated_mean(mean, sample_size)
    return [mean, sample_size, sd] if family.has_unknown_variance else [mean, sample_size]


def _solve_from_interval(family: AnyScalarFamily, statement: PriorStatement) -> list[float]:
    """Return the arguments of `family.create_prior` whose equal-tailed interval is the stated one."""
    low, high = _validate_interval(family.transform, statement)
    tail_probability = (1 - statement.level) / 2
    if family.transform is not IDENTITY:
        return _match_quantiles(family, low, high, tail_probability)
    # The prior is symmetric, and the width of its interval is proportional to its scale.
    sample_size = statement.sample_size or 1.0
    standard_marginal = family.get_first_marginal(family.create_prior(0.0, sample_size, 1.0))
    scale = (high - low) / 2 / standard_marginal.quantile(tail_probability, upper=True)
    center = (low + high) / 2
    return [center, sample_size, scale] if family.has_unknown_variance else [center, scale**-2]


def _match_quantiles(
    family: AnyScalarFamily, low: float, high: float, tail_probability: float
) -> list[float]:
    """Return the mean and sample size that leave `tail_probability` below `low` and above `high`.

    Two root searches are nested: the inner one solves for the mean, and the outer one for the sample size.
    """
    transform = family.transform
    start = transform.forward(low)
    width = transform.forward(high) - start

    def get_marginal(mean: float, sample_size: float) -> Continuous:
        return family.get_first_marginal(family.create_prior(mean, sample_size))

    def solve_for_mean(sample_size: float) -> float:
        def compute_lower_residual(unconstrained_mean: float) -> float:
            mean = float(transform.inverse(unconstrained_mean))
            return tail_probability - get_marginal(mean, sample_size).cdf(low)

        root = bracket_and_find_root(compute_lower_residual, start + width / 2, width / 4, max_distance=600)
        return float(transform.inverse(root))

    def compute_upper_residual(log_sample_size: float) -> float:
        sample_size = math.exp(log_sample_size)
        return tail_probability - get_marginal(solve_for_mean(sample_size), sample_size).ccdf(high)

    center = (low + high) / 2
    initial_size = family.compute_sample_size_from_moments(
        center, min(high - low, transform.high - center) / 4
    )
    log_sample_size = bracket_and_find_root(
        compute_upper_residual, math.log(initial_size), 0.5, max_distance=100
    )
    if not abs(compute_upper_residual(log_sample_size)) < 1e-6 * tail_probability:
        raise Invalid(_NO_SOLUTION_MESSAGE)
    sample_size = math.exp(log_sample_size)
    return [solve_for_mean(sample_size), sample_size]
