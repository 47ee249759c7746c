"""Provide the distributions of single parameters and of future data, built on scipy.special."""

from beliefdb.stats.distributions.base import Continuous, Distribution
from beliefdb.stats.distributions.beta import Beta, ScaledBetaPrime
from beliefdb.stats.distributions.gamma import Gamma, GeneralizedGamma, InverseGamma, RootInverseGamma
from beliefdb.stats.distributions.lognormal_mean import LognormalMean
from beliefdb.stats.distributions.normal import LogStudentT, Normal, StudentT
from beliefdb.stats.distributions.zero_inflated import ZeroInflated

__all__ = [
    "Beta",
    "Continuous",
    "Distribution",
    "Gamma",
    "GeneralizedGamma",
    "InverseGamma",
    "LogStudentT",
    "LognormalMean",
    "Normal",
    "RootInverseGamma",
    "ScaledBetaPrime",
    "StudentT",
    "ZeroInflated",
]
