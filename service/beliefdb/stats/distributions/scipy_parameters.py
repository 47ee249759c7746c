"""Describe a distribution by its name and arguments in scipy.stats."""

import math
from typing import Any

from msgspec.structs import asdict

from beliefdb.stats.distributions.base import Continuous
from beliefdb.stats.distributions.beta import Beta
from beliefdb.stats.distributions.gamma import Gamma, GeneralizedGamma, InverseGamma, RootInverseGamma
from beliefdb.stats.distributions.lognormal_mean import LognormalMean
from beliefdb.stats.distributions.mixture import Mixture
from beliefdb.stats.distributions.normal import LogStudentT, Normal, StudentT
from beliefdb.stats.numerics.quantile_approximations import exp_or_infinity


def get_scipy_parameters(marginal: Continuous) -> dict[str, Any]:
    """Return the scipy.stats name and keyword arguments of `marginal`.

    Three names are not scipy's. "exp" and "mixture" are composed from the distributions under "of", and
    "lognormal_mean" has the hyperparameters of its family.
    """
    match marginal:
        case Beta(alpha, beta):
            return {"name": "beta", "a": alpha, "b": beta}
        case Gamma(shape, rate):
            return {"name": "gamma", "a": shape, "scale": 1 / rate}
        case InverseGamma(shape, scale):
            return {"name": "invgamma", "a": shape, "scale": scale}
        case RootInverseGamma(shape, scale):
            return {"name": "gengamma", "a": shape, "c": -2, "scale": math.sqrt(scale)}
        case GeneralizedGamma(shape, rate, exponent):
            scale = exp_or_infinity(-math.log(rate) / exponent)
            return {"name": "gengamma", "a": shape, "c": exponent, "scale": scale}
        case Normal(location, scale):
            return {"name": "norm", "loc": location, "scale": scale}
        case StudentT(df, location, scale):
            return {"name": "t", "df": df, "loc": location, "scale": scale}
        case LogStudentT(log_distribution):
            return {"name": "exp", "of": get_scipy_parameters(log_distribution)}
        case LognormalMean(mean, kappa, shape, scale, share):
            arguments = {"mean": mean, "kappa": kappa, "shape": shape, "scale": scale}
            return {"name": "lognormal_mean", **arguments, **(asdict(share) if share else {})}
        case Mixture(components):
            return {
                "name": "mixture",
                "weights": [weight for weight, _ in components],
                "of": [get_scipy_parameters(component) for _, component in components],
            }
    raise NotImplementedError(type(marginal))
