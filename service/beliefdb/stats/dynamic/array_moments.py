"""Compute the moments of many distributions at once, whose fields are arrays as in `tail_probabilities`."""

from typing import Any

import numpy as np

from beliefdb.stats.distributions import Beta, Gamma, InverseGamma, Normal, ScaledBetaPrime, StudentT
from beliefdb.stats.distributions.discrete import BetaBinomial, BetaNegativeBinomial, NegativeBinomial
from beliefdb.stats.numerics.transforms import Reals


def compute_means(distribution: Any) -> Reals:
    """Return the means, with NaN where one does not exist."""
    match distribution:
        case StudentT(df, location):
            return np.where(df > 1, location, np.nan)
        case InverseGamma(shape, scale):
            return np.where(shape > 1, scale / (shape - 1), np.nan)
        case BetaNegativeBinomial(successes, alpha, beta):
            return np.where(alpha > 1, successes * beta / (alpha - 1), np.nan)
    return distribution.mean()


def estimate_centers_and_widths(distribution: Any) -> tuple[Reals, Reals]:
    """Return the approximate center and sd of the unconstrained value, which for a count is its logarithm."""
    match distribution:
        case Normal(location, scale) | StudentT(_, location, scale):
            return location, scale
        case Gamma(shape, rate):
            return np.log(shape / rate), np.sqrt(1 / shape)
        case InverseGamma(shape, scale):
            return np.log(scale / shape), np.sqrt(1 / shape)
        case Beta(alpha, beta):
            return np.log(alpha / beta), np.sqrt(1 / alpha + 1 / beta)
        case ScaledBetaPrime(events, shape, rate):
            return np.log(rate * events / shape), np.sqrt(1 / events + 1 / shape)
        case NegativeBinomial(exposure, shape, rate):
            count = shape * (exposure / rate) + 0.5
            return np.log(count), np.sqrt(1 / count + 1 / shape)
        case BetaBinomial(trials, alpha, beta):
            count = trials * (alpha / (alpha + beta)) + 0.5
            return np.log(count), np.sqrt(beta / (alpha + beta) * (1 / count + 1 / alpha))
        case BetaNegativeBinomial(successes, alpha, beta):
            count = successes * (beta / alpha) + 0.5
            return np.log(count), np.sqrt(1 / count + 1 / successes + 1 / alpha + 1 / beta)
    raise NotImplementedError(type(distribution).__name__)
