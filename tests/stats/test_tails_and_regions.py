"""Test tail probabilities, highest-density regions and count distributions against mpmath."""

import math
from itertools import product

import pytest
from mpmath import mp, mpf

from beliefdb.stats.distributions import (
    Beta,
    Gamma,
    InverseGamma,
    LogStudentT,
    Normal,
    RootInverseGamma,
    ScaledBetaPrime,
    StudentT,
)
from beliefdb.stats.distributions.discrete import BetaBinomial, Binomial, NegativeBinomial
from beliefdb.stats.distributions.hdi import compute_hdi
from beliefdb.stats.distributions.mixture import create_mixture
from tests.stats import oracles

SHAPES = [1e-3, 0.5, 1.0, 1.02, 7.5, 1000.0, 9e4, 1e5, 1e8, 1e12]
SCALES = [1e-3, 1e12]
MIXTURES = [
    create_mixture([0.8, 0.2], [Beta(40, 60), Beta(1, 1)]),
    create_mixture([0.5, 0.5], [Beta(4e6, 6e6), Beta(1, 1)]),
    create_mixture([0.3, 0.3, 0.4], [Beta(3, 90), Beta(50, 50), Beta(900, 30)]),
    create_mixture([0.9, 0.1], [Beta(20, 20), Beta(0.5, 0.5)]),
    create_mixture([0.6, 0.4], [Gamma(0.5, 1), Gamma(1e4, 1e3)]),
    create_mixture([0.7, 0.3], [Normal(0, 1), Normal(2.5, 0.5)]),
    create_mixture([0.4, 0.6], [StudentT(3, -50, 0.01), StudentT(1, 7, 2)]),
]
DISTRIBUTIONS_BY_TYPE = {
    "beta": [Beta(a, b) for a, b in product(SHAPES, SHAPES)],
    "gamma": [
        distribution_class(shape, scale)
        for distribution_class in (Gamma, InverseGamma, RootInverseGamma)
        for shape, scale in product(SHAPES, SCALES)
    ],
    "normal": [Normal(3.0, 1e-3), *(StudentT(df, 0.0, scale) for df, scale in product(SHAPES, SCALES))],
    "log-t": [
        LogStudentT(StudentT(df, 1.0, scale))
        for df, scale in product([1.0, 5.0, 1e3, 1e12], [1e-3, 0.7, 3.0])
    ],
    "mixture": MIXTURES,
}
BETA_PRIMES = [ScaledBetaPrime(events, shape, 3.0) for events, shape in product([1, 40], SHAPES)]
COUNT_DISTRIBUTIONS = [
    *(BetaBinomial(60, a, b) for a, b in product([1e-3, 2.5, 1e13], repeat=2)),
    *(NegativeBinomial(2.0, shape, shape / 3 + 4) for shape in (1e-3, 2.5, 1e6, 1e13)),
    Binomial(60, 0.3),
]


def approx_nine_digits(expected):
    return pytest.approx(expected, rel=1e-9, abs=1e-300)


def is_interior_point(distribution, x):
    """Return whether `x` is inside the support, and not close to underflow or overflow."""
    transform = distribution.get_transform()
    return transform.low + 1e-300 < x < min(transform.high, 1e300) and x > -1e300


def compute_region_probability(distribution, intervals, margin_sign):
    """Return the probability of `intervals` widened (`margin_sign` 1) or narrowed (-1) by a relative 1e-9."""

    def compute_cdf(endpoint, direction):
        shift = direction * margin_sign * (abs(endpoint) * mpf(1e-9) + 1e-307)
        return oracles.compute_tail_probability(distribution, mpf(endpoint) + shift)

    return sum(compute_cdf(high, 1) - compute_cdf(low, -1) for low, high in intervals)


def compute_logpdf_range(distribution, x):
    """Return the lower and the higher of the log densities a relative 1e-9 to either side of `x`."""
    margin = min(abs(x), distribution.get_transform().high - x) * 1e-9 + 2 * math.ulp(x)
    return sorted(oracles.compute_logpdf(distribution, x + shift) for shift in (-margin, margin))


@mp.workdps(60)
def compute_reference_pmf(distribution, k):
    match distribution:
        case BetaBinomial(n, a, b):
            return mp.binomial(n, k) * mp.beta(mpf(a) + k, mpf(b) + n - k) / mp.beta(a, b)
        case Binomial(n, p):
            return mp.binomial(n, k) * mpf(p) ** k * (1 - mpf(p)) ** (n - k)
        case NegativeBinomial(exposure, shape, rate):
            odds = mpf(exposure) / rate
            return mp.binomial(k + mpf(shape) - 1, k) * odds**k / (1 + odds) ** (k + mpf(shape))


@pytest.mark.parametrize(
    "distributions",
    [*DISTRIBUTIONS_BY_TYPE.values(), BETA_PRIMES],
    ids=[*DISTRIBUTIONS_BY_TYPE, "beta-prime"],
)
def test_tails_and_quantiles_have_nine_digits(distributions):
    tails = [(0.3, False), (1e-7, True), (1e-40, False), (1e-200, True)]
    for distribution, (tail_probability, upper) in product(distributions, tails):
        x = distribution.quantile(tail_probability, upper)
        if tail_probability > 1e-10:
            oracles.assert_is_quantile(distribution, x, tail_probability, upper)
        if is_interior_point(distribution, x):
            actual = distribution.ccdf(x) if upper else distribution.cdf(x)
            expected = oracles.compute_tail_probability(distribution, x, upper)
            assert actual == approx_nine_digits(expected), (distribution, x)


@pytest.mark.parametrize("distribution", [Beta(3, 5), Gamma(1e9, 1e9), MIXTURES[2]], ids=repr)
@pytest.mark.parametrize("width", [1e-15, 1e-10, 1e-6, 1e-2])
def test_narrow_interval_probability_avoids_cancellation(distribution, width):
    low = distribution.quantile(0.4)
    high = low + width * min(1, 1e3 * distribution.sd())
    with mp.workdps(30):
        expected = mp.quad(
            lambda x: mp.exp(oracles.compute_logpdf(distribution, x)), mp.linspace(low, high, 5)
        )
    assert distribution.interval_probability(low, high) == approx_nine_digits(float(expected))


@pytest.mark.parametrize("distributions", DISTRIBUTIONS_BY_TYPE.values(), ids=DISTRIBUTIONS_BY_TYPE)
@pytest.mark.parametrize("level", [0.2, 0.95])
def test_hdi_has_requested_probability_and_equal_endpoint_densities(distributions, level):
    """Allow each endpoint a relative error of 1e-9, by comparing with a narrower and a wider region."""
    for distribution in distributions:
        intervals = compute_hdi(distribution, level)
        endpoints = [endpoint for interval in intervals for endpoint in interval]
        assert endpoints == sorted(endpoints), distribution
        if not all(map(math.isfinite, endpoints)):
            overflow_probability = oracles.compute_tail_probability(distribution, 1e300, upper=True)
            assert overflow_probability > (1 - level) / 3, distribution
            continue

        min_probability = compute_region_probability(distribution, intervals, margin_sign=-1)
        max_probability = compute_region_probability(distribution, intervals, margin_sign=1)
        assert min_probability - 1e-12 <= level <= max_probability + 1e-12, distribution

        logpdf_ranges = [
            compute_logpdf_range(distribution, x)
            for x in endpoints
            if is_interior_point(distribution, x * (1 + 2e-9)) and is_interior_point(distribution, x)
        ]
        if not logpdf_ranges:
            continue
        threshold = min(high for _, high in logpdf_ranges) + 1e-9
        assert max(low for low, _ in logpdf_ranges) <= threshold, (distribution, intervals)
        for octile in range(1, 8):
            x = distribution.quantile(octile / 8)
            if is_interior_point(distribution, x) and not any(low <= x <= high for low, high in intervals):
                assert oracles.compute_logpdf(distribution, x) <= threshold, (distribution, intervals)


def test_hdi_intervals_match_density_shape():
    assert compute_hdi(Beta(1, 1), 0.9) == [approx_nine_digits((0.05, 0.95))]
    assert compute_hdi(Beta(1, 21), 0.95) == [approx_nine_digits((0, 1 - 0.05 ** (1 / 21)))]
    assert len(compute_hdi(Beta(0.5, 0.5), 0.95)) == 2
    assert len(compute_hdi(MIXTURES[0], 0.95)) == 1
    assert len(compute_hdi(MIXTURES[1], 0.95)) == 1
    assert len(compute_hdi(MIXTURES[2], 0.95)) == 3


def test_mixture_mode_is_global_maximum():
    modes = [mixture.mode() for mixture in MIXTURES]
    assert modes[:3] == approx_nine_digits([39 / 98, 3999999 / 9999998, 899 / 928])
    assert modes[3] is None
    assert modes[4] == 0


@pytest.mark.parametrize("distribution", COUNT_DISTRIBUTIONS, ids=repr)
@pytest.mark.parametrize("use_tail_formulas", [False, True])
def test_count_probabilities_have_nine_digits(distribution, use_tail_formulas, monkeypatch):
    if use_tail_formulas:
        monkeypatch.setattr("beliefdb.limits.MAX_SUMMED_COUNTS", 2)
    max_count = int(min(distribution.get_max_count(), 400))
    pmf = [compute_reference_pmf(distribution, k) for k in range(max_count + 1)]
    for low, high in ((0, 0), (0, 7), (3, 3), (2, 40), (1, math.inf), (55, math.inf), (60, 60)):
        expected = float(sum(pmf[low : int(min(high, 400)) + 1]))
        assert distribution.interval_probability(low, high) == approx_nine_digits(expected), (low, high)
    expected_mean = sum(k * probability for k, probability in enumerate(pmf))
    assert distribution.mean() == approx_nine_digits(float(expected_mean))
    for probability in (0.025, 0.9):
        k = distribution.quantile(probability)
        assert sum(pmf[:k]) < probability <= sum(pmf[: k + 1])
        assert distribution.quantile(1 - probability, upper=True) == k


@pytest.mark.parametrize("outcome_count", [10**5, 10**9, 10**15])
def test_beta_binomial_is_uniform_under_uniform_prior(outcome_count):
    distribution = BetaBinomial(outcome_count - 1, 1.0, 1.0)
    second_quarter = (outcome_count // 4, outcome_count // 2 - 1)
    assert distribution.interval_probability(*second_quarter) == approx_nine_digits(0.25)
    assert distribution.interval_probability(77, 77) == approx_nine_digits(1 / outcome_count)
    assert distribution.quantile(0.025) == pytest.approx(outcome_count / 40 - 1, rel=1e-9, abs=0.5)


def test_beta_binomial_far_tail_is_accurate_for_many_trials():
    distribution = BetaBinomial(10**6, 2e5, 8e5)
    with mp.workdps(40):
        term = expected = compute_reference_pmf(distribution, 210_000)
        for k in range(210_000, 212_000):
            term *= mpf(10**6 - k) * (k + 200_000) / ((k + 1) * (1_799_999 - k))
            expected += term
    assert distribution.interval_probability(210_000, math.inf) == approx_nine_digits(float(expected))
