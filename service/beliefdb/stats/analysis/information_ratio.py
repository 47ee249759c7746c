"""A prior's effective sample size by the expected local information ratio (ELIR).

It is the prior mean of -(log density)'' divided by the Fisher information of one observation, both as
functions of the family's first parameter. See Neuenschwander, Weber, Schmidli and O'Hagan (2020),
"Predictively consistent prior effective sample sizes".
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from beliefdb.errors import Invalid
from beliefdb.stats.families.scalar_base import AnyScalarFamily
from beliefdb.stats.numerics import quadrature
from beliefdb.stats.numerics.transforms import Reals


def compute_elir_sample_size(
    family: AnyScalarFamily, weights: Sequence[float], priors: Sequence[Any]
) -> float | None:
    """Return the ELIR of the mixture of `priors`, or None if it diverges or cannot be computed.

    The local information of a mixture is the mean of its components' minus the variance of their scores,
    both weighted by the components' shares of the density.
    """
    components = [(weight, prior) for weight, prior in zip(weights, priors, strict=True) if weight]
    total = 0.0
    for weight, prior in components:
        sample_size = family.compute_elir(prior) if family.get_marginals(prior) else None
        if sample_size is None:
            return None
        total += weight * sample_size
    if len(components) == 1:
        return total
    if family.has_unknown_variance:
        return None
    try:
        total -= _integrate_score_variance(family, components)
    except ArithmeticError, Invalid:
        return None
    return total if math.isfinite(total) else None


@np.errstate(all="ignore")
def _integrate_score_variance(family: AnyScalarFamily, components: list[tuple[float, Any]]) -> float:
    """Return the prior mean of the variance of the components' scores divided by the Fisher information.

    The ratio is the same on every scale, so it is integrated on the unconstrained one.
    """
    densities = [family.get_first_marginal(prior).get_transformed_density() for _, prior in components]
    log_weights = [math.log(weight) for weight, _ in components]

    def evaluate_integrand(t: Reals) -> Reals:
        log_terms = np.array(
            [
                log_weight + density.logpdf(t - density.center)
                for log_weight, density in zip(log_weights, densities, strict=True)
            ]
        )
        log_density = np.logaddexp.reduce(log_terms)
        shares = np.exp(log_terms - log_density)
        scores = np.where(
            shares > 0, [density.logpdf_derivative(t - density.center) for density in densities], 0
        )
        variance = (shares * (scores - (shares * scores).sum(axis=0)) ** 2).sum(axis=0)
        return np.nan_to_num(variance * np.exp(log_density - family.log_fisher_information(t)))

    breakpoints = np.unique(np.concatenate([density.get_breakpoints() for density in densities]))
    return quadrature.integrate_adaptively(evaluate_integrand, breakpoints, 1e-8, relative=True)
