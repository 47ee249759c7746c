"""Convert the posterior of a belief to a frozen scipy.stats distribution."""

from typing import Any

import numpy as np
from scipy import stats
from scipy.optimize.elementwise import find_root

from beliefdb.errors import Invalid, format_value
from beliefdb.schemas.responses import BeliefResponse
from beliefdb.stats.distributions import Beta, LognormalMean
from beliefdb.validation.json_decoder import format_suggestion

# scipy's type annotations do not cover the private methods that subclasses override.
_ContinuousDistribution: Any = stats.rv_continuous

# The keys are the values of `name` in the `distribution` field of an estimate.
_SCIPY_DISTRIBUTIONS: dict[str, Any] = {
    "beta": stats.beta,
    "gamma": stats.gamma,
    "gengamma": stats.gengamma,
    "invgamma": stats.invgamma,
    "norm": stats.norm,
    "t": stats.t,
}


def freeze_posterior(belief: BeliefResponse, parameter: str | None) -> Any:
    """Return the frozen posterior distribution of `parameter`, as `Belief.distribution` documents it."""
    if not belief.proper:
        raise Invalid("the posterior is improper, so it has no distribution; its data does not determine it")
    if belief.family == "dirichlet_multinomial" and parameter is None:
        alpha = belief.posterior["alpha"]
        if belief.categories_omitted or len(alpha) < max(2, belief.posterior.get("size", 0)):
            raise Invalid(
                "the response does not include every category; pass parameter for one category's distribution"
            )
        return stats.dirichlet(list(alpha.values()))
    if belief.family == "hypotheses":
        probabilities = belief.posterior["probabilities"]
        if parameter is None and len(probabilities) > 1:
            return stats.multinomial(1, list(probabilities.values()))
        return stats.bernoulli(_select_parameter(probabilities, parameter))
    estimate = _select_parameter(belief.estimates, parameter)
    return _freeze_distribution(**estimate.distribution)


def _select_parameter(values_by_parameter: dict[str, Any], parameter: str | None) -> Any:
    """Return the value for `parameter`, or the first value if `parameter` is None."""
    if parameter is not None and parameter not in values_by_parameter:
        suggestion = format_suggestion(parameter, values_by_parameter)
        raise Invalid(f"parameter is {format_value(parameter)}; {suggestion}")
    return values_by_parameter[parameter or next(iter(values_by_parameter))]


def _freeze_distribution(name: str, **arguments: Any) -> Any:
    """Return the frozen distribution that the `distribution` field of an estimate describes."""
    if name == "exp":
        return _LogStudentT(_freeze_distribution(**arguments["of"])).freeze()
    if name == "lognormal_mean":
        share = Beta(arguments["alpha"], arguments["beta"]) if "alpha" in arguments else None
        mean, kappa, shape, scale = (arguments[field] for field in ("mean", "kappa", "shape", "scale"))
        return _LognormalMean(LognormalMean(mean, kappa, shape, scale, share)).freeze()
    if name == "mixture":
        components = [_freeze_distribution(**component) for component in arguments["of"]]
        return _Mixture(arguments["weights"], components).freeze()
    return _SCIPY_DISTRIBUTIONS[name](**arguments)


class _LogStudentT(_ContinuousDistribution):  # type: ignore[misc]
    """Model exp(T), where T has the Student's t distribution `log_distribution`. No moment is finite."""

    def __init__(self, log_distribution: Any, **options: Any) -> None:
        super().__init__(**options | {"a": 0})
        self._log_distribution = log_distribution

    def _updated_ctor_param(self) -> Any:
        """Return the constructor arguments from which `freeze` creates a new instance."""
        return super()._updated_ctor_param() | {"log_distribution": self._log_distribution}

    def _pdf(self, x: Any) -> Any:
        positive_x = np.where(x > 0, x, 1)
        return np.where(x > 0, self._log_distribution.pdf(np.log(positive_x)) / positive_x, np.inf)

    def _cdf(self, x: Any) -> Any:
        return self._log_distribution.cdf(np.log(x))

    def _sf(self, x: Any) -> Any:
        return self._log_distribution.sf(np.log(x))

    def _ppf(self, q: Any) -> Any:
        return np.exp(self._log_distribution.ppf(q))

    def _munp(self, n: Any) -> float:
        return np.inf


class _LognormalMean(_ContinuousDistribution):  # type: ignore[misc]
    """Give `distribution`, which scipy.stats lacks, the interface of scipy.stats. No moment is finite."""

    def __init__(self, distribution: LognormalMean, **options: Any) -> None:
        super().__init__(**options | {"a": 0})
        self._distribution = distribution

    def _updated_ctor_param(self) -> Any:
        """Return the constructor arguments from which `freeze` creates a new instance."""
        return super()._updated_ctor_param() | {"distribution": self._distribution}

    def _pdf(self, x: Any) -> Any:
        return np.exp(self._distribution.logpdf(np.maximum(x, 1e-300)))

    def _cdf(self, x: Any) -> Any:
        return np.vectorize(self._distribution.cdf, [float])(x)

    def _sf(self, x: Any) -> Any:
        return np.vectorize(self._distribution.ccdf, [float])(x)

    def _ppf(self, q: Any) -> Any:
        return np.vectorize(self._distribution.quantile, [float])(q)

    def _rvs(self, size: Any, random_state: Any) -> Any:
        return self._distribution.sample(np.random.default_rng(random_state), size)

    def _munp(self, n: Any) -> float:
        return np.inf


class _Mixture(_ContinuousDistribution):  # type: ignore[misc]
    """Model a weighted mixture. scipy.stats.Mixture is unsuitable: it has no `ppf`, `rvs` or `interval`."""

    def __init__(self, weights: list[float], components: list[Any], **options: Any) -> None:
        low, high = components[0].support()
        super().__init__(**options | {"a": low, "b": high})
        self._weights = weights
        self._components = components

    def _updated_ctor_param(self) -> Any:
        """Return the constructor arguments from which `freeze` creates a new instance."""
        return super()._updated_ctor_param() | {"weights": self._weights, "components": self._components}

    def _pdf(self, x: Any) -> Any:
        return np.tensordot(self._weights, [component.pdf(x) for component in self._components], 1)

    def _cdf(self, x: Any) -> Any:
        return np.tensordot(self._weights, [component.cdf(x) for component in self._components], 1)

    def _sf(self, x: Any) -> Any:
        return np.tensordot(self._weights, [component.sf(x) for component in self._components], 1)

    def _munp(self, n: Any) -> Any:
        return np.dot(self._weights, [component.moment(n) for component in self._components])

    def _stats(self) -> tuple[float, float, None, None]:
        """Return the mean, and the variance by the law of total variance.

        scipy's default, E[X^2] - E[X]^2, suffers cancellation when the sd is small relative to the mean.
        """
        means, variances = np.transpose([component.stats("mv") for component in self._components])
        mean = np.dot(self._weights, means)
        variance = np.dot(self._weights, variances + (means - mean) ** 2) if np.isfinite(mean) else np.inf
        return mean, variance, None, None

    def _ppf(self, q: Any) -> Any:
        """Solve cdf(x) = `q` between the components' quantiles, which bracket the root at any scale."""
        component_quantiles = [component.ppf(q) for component in self._components]
        low = np.min(component_quantiles, axis=0)
        high = np.max(component_quantiles, axis=0)
        solver: Any = find_root
        root = solver(lambda x, q: self._cdf(x) - q, (low, high), args=(q,)).x
        # If one component has nearly all the weight, rounding can put the root just outside the bracket.
        # The solver then returns NaN.
        nearest_bound = np.where(abs(self._cdf(low) - q) < abs(self._cdf(high) - q), low, high)
        return np.where(np.isnan(root), nearest_bound, root)

    def _rvs(self, size: Any, random_state: Any) -> Any:
        samples = [component.rvs(size, random_state) for component in self._components]
        component_indices = random_state.choice(len(samples), size, p=self._weights)
        return np.choose(component_indices, samples)
