"""Test the quantiles, moments and modes of the continuous distributions."""

import pytest
from mpmath import mp, mpf

from beliefdb import limits
from beliefdb.stats.distributions import Beta, Gamma, InverseGamma, Normal, RootInverseGamma, StudentT
from tests.stats.oracles import assert_is_quantile

SHAPES = [limits.MIN_SHAPE, 1e-6, 1e-3, 0.5, 1.0, 7.5, 1000.0, 99999.0, 1e5, 1e9, 1e15, 1e24]
# (tail_probability, upper). 2^-54 is the tail probability of the largest level below 1.
TAILS = [(0.5, False), (0.025, False), (0.025, True), (2**-54, False), (2**-54, True)]


def assert_quantiles_are_accurate(distribution):
    for tail_probability, upper in TAILS:
        actual = distribution.quantile(tail_probability, upper)
        assert_is_quantile(distribution, actual, tail_probability, upper)


@pytest.mark.parametrize("alpha", SHAPES)
def test_beta_quantiles_have_nine_digits(alpha):
    for beta in SHAPES:
        assert_quantiles_are_accurate(Beta(alpha, beta))


@pytest.mark.parametrize("distribution_class", [Gamma, InverseGamma, RootInverseGamma])
@pytest.mark.parametrize("shape", SHAPES)
def test_gamma_quantiles_have_nine_digits(distribution_class, shape):
    for rate in (1e-100, 3.0, 1e100):
        assert_quantiles_are_accurate(distribution_class(shape, rate))


@pytest.mark.parametrize("df", [*SHAPES, 0.01, 0.1, 2.0])
def test_student_t_quantiles_have_nine_digits(df):
    for scale in (1e-100, 3.0):
        assert_quantiles_are_accurate(StudentT(df, 0.0, scale))


def test_normal_quantiles_have_nine_digits():
    assert_quantiles_are_accurate(Normal(-3.0, 0.25))


@pytest.mark.parametrize("shape", [1.000001, 1.5, 20.4, 20.6, 21.1, 500.0, 1e9, 1e15])
@mp.workdps(80)
def test_root_inverse_gamma_moments_avoid_cancellation(shape):
    expected_mean = mp.sqrt(7) * mp.gammaprod([mpf(shape) - 0.5], [shape])
    expected_sd = mp.sqrt(7 / (mpf(shape) - 1) - expected_mean**2)
    distribution = RootInverseGamma(shape, 7.0)
    assert distribution.mean() == pytest.approx(float(expected_mean), rel=1e-11, abs=0)
    assert distribution.sd() == pytest.approx(float(expected_sd), rel=1e-11, abs=0)


@pytest.mark.parametrize(
    ("alpha", "beta", "expected_mode"),
    [(1, 1, None), (0.5, 0.7, None), (1, 21, 0), (0.5, 1, 0), (3, 0.5, 1), (1, 0.5, 1)],
)
def test_beta_has_mode_only_if_unimodal(alpha, beta, expected_mode):
    assert Beta(alpha, beta).mode() == expected_mode


def test_undefined_moments_are_none():
    assert StudentT(1, 0, 1).mean() is None
    assert StudentT(2, 0, 1).sd() is None
    assert InverseGamma(1, 1).mean() is None
    assert InverseGamma(2, 1).sd() is None
    assert RootInverseGamma(0.5, 1).mean() is None
    assert RootInverseGamma(1, 1).sd() is None
