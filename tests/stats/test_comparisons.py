"""Test the probability of being best, the expected loss and the contrasts against independent references."""

import math

import numpy as np
import pytest
from mpmath import fp
from scipy import stats

from beliefdb.errors import Invalid
from beliefdb.stats.analysis.comparison import choose_by_thompson_sampling, compare_marginals
from beliefdb.stats.analysis.contrasts import ContrastCalculator
from beliefdb.stats.distributions import Beta, Gamma, InverseGamma, Normal, StudentT
from beliefdb.stats.distributions.mixture import create_mixture
from tests.stats import oracles

MARGINAL_PAIRS = {
    "few trials": (Beta(8, 7), Beta(11, 4)),
    "J-shaped": (Beta(0.5, 20.5), Beta(1, 3)),
    "U-shaped and uniform": (Beta(0.5, 0.5), Beta(1, 1)),
    "narrow and wide": (Beta(3e3, 7e3), Beta(2, 3)),
    "rates": (Gamma(3.0, 2.0), Gamma(40.0, 11.0)),
    "variances": (InverseGamma(3.0, 2.0), InverseGamma(2.5, 5.0)),
    "means near 0": (StudentT(3.0, 0.5, 1.0), Normal(1.0, 0.3)),
}


def convert_to_scipy(distribution):
    match distribution:
        case Beta(alpha, beta):
            return stats.beta(alpha, beta)
        case Gamma(shape, rate):
            return stats.gamma(shape, scale=1 / rate)
        case InverseGamma(shape, scale):
            return stats.invgamma(shape, scale=scale)
        case StudentT(df, location, scale):
            return stats.t(df, location, scale)
        case Normal(location, scale):
            return stats.norm(location, scale)


def compute_expectation(function, distribution, breakpoints):
    """Return E[`function`(X)] by tanh-sinh quadrature over the quantiles of X, split at `breakpoints`."""
    steps = np.arange(-3.2, 3.2, 1 / 64)
    nodes = 1 / (1 + np.exp(-np.pi * np.sinh(steps)))
    weights = np.pi * np.cosh(steps) * nodes * (1 - nodes) / 64
    edges = np.unique([0, *distribution.cdf(breakpoints), 1])
    probabilities = np.clip(edges[:-1, None] + np.diff(edges)[:, None] * nodes, 1e-300, 1 - 2**-53)
    return float(np.diff(edges) @ function(distribution.ppf(probabilities)) @ weights)


@pytest.mark.parametrize("marginals", MARGINAL_PAIRS.values(), ids=MARGINAL_PAIRS)
def test_difference_and_ratio_match_reference_quadrature(marginals):
    first, second = map(convert_to_scipy, marginals)
    second_breakpoints = np.array([0, 1, second.median()])
    calculator = ContrastCalculator(*marginals, 0.9)
    difference = calculator.compute_difference(0.0, upper_tail=True)
    ratio = calculator.compute_ratio(1.5, upper_tail=False)

    def difference_cdf(value):
        return compute_expectation(lambda x: second.cdf(x + value), first, second_breakpoints - value)

    def ratio_cdf(value):
        return compute_expectation(
            lambda x: np.where(x > 0, second.cdf(value * x), second.sf(value * x)),
            first,
            second_breakpoints / value,
        )

    assert list(map(difference_cdf, difference.interval)) == pytest.approx([0.05, 0.95], abs=1e-9)
    assert list(map(ratio_cdf, ratio.interval)) == pytest.approx([0.05, 0.95], abs=1e-9)
    assert difference.probability == pytest.approx(1 - difference_cdf(0), abs=1e-10)
    assert ratio.probability == pytest.approx(ratio_cdf(1.5), abs=1e-10)
    probabilities, _ = compare_marginals(marginals, maximize=True)
    assert probabilities[1] == pytest.approx(1 - difference_cdf(0), abs=1e-11)
    if ratio.mean is not None:
        expected_mean = second.mean() * compute_expectation(lambda x: 1 / x, first, [])
        assert ratio.mean == pytest.approx(expected_mean, rel=1e-8)


@pytest.mark.parametrize(
    "shapes", [(1e-3, 2e-3), (1e-6, 0.5), (7.0, 1e3), (1e9, 1e9 + 3e4), (1e15, 1e15 + 4e7)]
)
def test_probability_best_of_two_gammas_matches_closed_form(shapes):
    """For gamma variates X and Y with the same rate, X / (X + Y) has a beta distribution."""
    marginals = [Gamma(shape, 1e-50) for shape in shapes]
    expected = oracles.compute_tail_probability(Beta(*shapes), 0.5)
    probabilities, _ = compare_marginals(marginals, maximize=True)
    assert probabilities[1] == pytest.approx(expected, abs=1e-11 + 1e-13 * math.sqrt(shapes[0]))


@pytest.mark.parametrize("count", [2, 7, 100])
@pytest.mark.parametrize("maximize", [True, False])
def test_identical_posteriors_have_uniform_probability_best(count, maximize):
    """The expected losses follow from the means of uniform and exponential order statistics."""
    harmonic_number = math.fsum(1 / k for k in range(1, count + 1))
    for marginal, expected_loss in (
        (Beta(1, 1), count / (count + 1) - 0.5),
        (Gamma(1.0, 1e9), (harmonic_number - 1 if maximize else 1 - 1 / count) / 1e9),
    ):
        probabilities, losses = compare_marginals([marginal] * count, maximize)
        assert probabilities == pytest.approx([1 / count] * count, rel=1e-10)
        assert losses == pytest.approx([expected_loss] * count, rel=1e-10)


def test_small_expected_loss_keeps_relative_precision():
    z_score = 6 / math.sqrt(2)
    expected_loss = math.sqrt(2) * (fp.npdf(z_score) - z_score * fp.ncdf(-z_score))
    _, losses = compare_marginals([Normal(1e3, 1.0), Normal(1e3 + 6, 1.0)], maximize=True)
    assert losses[1] == pytest.approx(expected_loss, rel=1e-9)


@pytest.mark.parametrize("maximize", [True, False])
def test_thompson_sampling_frequencies_match_probability_best(maximize):
    marginals = [
        Beta(1e-3, 5.0),
        Beta(2e-3, 5.0),
        create_mixture([0.999, 0.001], [Beta(5e-4, 1.0), Beta(9.0, 9.0)]),
    ]
    choices = choose_by_thompson_sampling(marginals, maximize, np.random.default_rng(1), 100_000)
    probabilities, _ = compare_marginals(marginals, maximize)
    assert np.bincount(choices) / 100_000 == pytest.approx(probabilities, abs=0.006)


def test_expected_loss_is_none_without_means():
    probabilities, losses = compare_marginals(
        [StudentT(1.0, 0.0, 1.0), StudentT(1.0, 2.0, 1.0)], maximize=True
    )
    assert probabilities == pytest.approx([0.25, 0.75])
    assert losses == [None, None]


@pytest.mark.parametrize(
    "marginal", [StudentT(0.01, 0.0, 1.0), Normal(1e9, 1e-9)], ids=["heavy-tailed", "narrow"]
)
def test_comparison_beyond_double_precision_is_rejected(marginal):
    with pytest.raises(Invalid, match="its samples"):
        compare_marginals([marginal, marginal], maximize=True)
