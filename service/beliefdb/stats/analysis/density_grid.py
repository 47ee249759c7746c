"""The prior, likelihood and posterior of one parameter, evaluated on a grid."""

from typing import NamedTuple

import numpy as np

from beliefdb.stats.analysis.posterior import Posterior
from beliefdb.stats.distributions import Continuous
from beliefdb.stats.numerics.transforms import IDENTITY, Reals

_OMITTED_TAIL_PROBABILITY = 1e-4
_UNIFORM_POINT_COUNT = 129
_POINTS_PER_COMPONENT = 81


class Densities(NamedTuple):
    """Three curves over the grid `x`. A curve that does not exist is None."""

    parameter: str
    x: Reals
    prior: Reals | None
    likelihood: Reals | None
    posterior: Reals


def compute_densities(posterior: Posterior) -> Densities:
    """Evaluate the prior, the posterior, and the likelihood scaled to the posterior's maximum."""
    parameter, marginal = posterior.get_marginal()
    x = build_grid(marginal)
    with np.errstate(over="ignore"):
        posterior_logpdf = marginal.logpdf(x)
        likelihood = None
        if (log_values := log_likelihood(posterior, x)) is not None:
            likelihood = np.exp(log_values - log_values.max() + posterior_logpdf.max())
        prior_logpdf = _compute_prior_logpdf(posterior, x)
        prior = None if prior_logpdf is None else np.exp(prior_logpdf)
        return Densities(parameter, x, prior, likelihood, np.exp(posterior_logpdf))


def log_likelihood(posterior: Posterior, x: Reals) -> Reals | None:
    """Return the parameter's log likelihood at `x`, up to a constant: log posterior - log prior."""
    parameter, marginal = posterior.get_marginal()
    prior_logpdf = _compute_prior_logpdf(posterior, x)
    if prior_logpdf is None:
        return posterior.family.log_likelihood(posterior.totals, parameter, x)
    return marginal.logpdf(x) - prior_logpdf


def build_grid(marginal: Continuous) -> Reals:
    """Return sorted points strictly inside the support that cover nearly all the mass of `marginal`.

    Uniform points span the range, and sinh-spaced points resolve the peak of each component.
    """
    transform = marginal.get_transform()
    quantiles = [marginal.quantile(_OMITTED_TAIL_PROBABILITY, upper) for upper in (False, True)]
    minimum = -1e300 if transform is IDENTITY else 1e-300
    maximum = min(1e300, np.nextafter(transform.high, 0))
    low, high = np.clip(quantiles, minimum, maximum)
    points = [np.linspace(low, high, _UNIFORM_POINT_COUNT)]
    for component in marginal.get_component_densities():
        end_offsets = np.clip(transform.forward(np.array([low, high])) - component.center, -1e150, 1e150)
        start, stop = np.arcsinh(end_offsets / component.width)
        steps = np.sinh(np.linspace(start, stop, _POINTS_PER_COMPONENT)[1:-1])
        points.append(transform.inverse(component.center + component.width * steps))
    return np.unique(np.clip(np.concatenate(points), low, high))


def _compute_prior_logpdf(posterior: Posterior, x: Reals) -> Reals | None:
    """Return the log density of the parameter's prior at `x`, or None if the prior is improper."""
    family = posterior.family
    parameter, _ = posterior.get_marginal()
    summary = family.summarize_posterior(posterior.prior, family.create_empty_statistics(), parameter)
    prior_marginal = summary.marginals[parameter]
    return None if prior_marginal is None else prior_marginal.logpdf(x)
