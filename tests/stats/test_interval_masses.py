"""Test that every interval from root finding has its probability, at extreme shapes and scales."""

import math
import sys
from contextlib import suppress

import numpy as np
import pytest
from scipy.special import log_expit

from beliefdb.errors import Invalid
from beliefdb.stats.analysis.contrasts import ContrastCalculator
from beliefdb.stats.distributions import (
    Beta,
    Gamma,
    InverseGamma,
    Normal,
    RootInverseGamma,
    ScaledBetaPrime,
    StudentT,
)
from beliefdb.stats.distributions.hdi import compute_hdi
from beliefdb.stats.distributions.mixture import create_mixture
from beliefdb.stats.numerics.precision_errors import translate_arithmetic_errors
from beliefdb.stats.numerics.root_finding import verify_root
from beliefdb.stats.numerics.transforms import IDENTITY, LOGIT
from tests.stats import oracles

POSITIVE_CLASSES = [Gamma, InverseGamma, RootInverseGamma, Beta]
SAMPLE_COUNT = 40_000


def draw_distribution(rng, distribution_class):
    """Return a distribution with shapes from 1e-3 to 1e12, half of them below 10, and a scale in 1e±50."""
    shape, second_shape = (10 ** rng.uniform(-3, rng.choice([1, 12])) for _ in range(2))
    scale = 10 ** rng.uniform(*rng.choice([(-50, 50), (-3, 3)]))
    location = scale * float(rng.choice([-1, 0, 1])) * 10 ** rng.uniform(-3, 6)
    arguments = {
        Beta: (shape, second_shape),
        Normal: (location, scale),
        StudentT: (shape, location, scale),
        ScaledBetaPrime: (shape, second_shape, scale),
    }
    return distribution_class(*arguments.get(distribution_class, (shape, scale)))


def draw_mixture(rng, distribution_class):
    weight = rng.uniform(0.01, 0.99)
    components = [draw_distribution(rng, distribution_class) for _ in range(2)]
    return create_mixture([weight, 1 - weight], components)


def get_neighbors(x):
    """Return a value just below `x` and one just above it. A cdf can jump between adjacent doubles."""
    x = float(np.clip(x, -sys.float_info.max, sys.float_info.max))
    margin = 1e-11 * abs(x) + 1e-307
    return x - margin, x + margin


def create_empirical_cdfs(first, second, rng):
    """Return the cdfs of the difference and of the ratio, estimated from samples."""
    x, y = (marginal.sample_unconstrained(rng, SAMPLE_COUNT) for marginal in (first, second))
    if first.get_transform() is IDENTITY:
        return lambda value: np.mean(y - x < value), lambda value: np.mean(y / x < value)
    # The samples stay in log space, because their values can overflow or underflow.
    log_x, log_y = (log_expit(x), log_expit(y)) if first.get_transform() is LOGIT else (x, y)

    def difference_cdf(value):
        if value > 0:
            return np.mean(log_y < np.logaddexp(log_x, math.log(value)))
        return np.mean(np.logaddexp(log_y, math.log(-value)) < log_x)

    return difference_cdf, lambda value: np.mean(log_y - log_x < math.log(value)) if value > 0 else 0


def assert_contrasts_have_mass(first, second, level, rng):
    with translate_arithmetic_errors():
        calculator = ContrastCalculator(first, second, level)
        contrasts = calculator.compute_difference(None, True), calculator.compute_ratio(None, True)
    tail = (1 - level) / 2
    tolerance = 5 * math.sqrt(tail * (1 - tail) / SAMPLE_COUNT)
    for contrast, cdf in zip(contrasts, create_empirical_cdfs(first, second, rng), strict=True):
        assert contrast.interval[0] <= contrast.interval[1], (first, second)
        for end, expected_mass in zip(contrast.interval, (tail, 1 - tail), strict=True):
            below, above = get_neighbors(end)
            assert cdf(below) - tolerance <= expected_mass <= cdf(above) + tolerance, (first, second, level)


def assert_region_has_mass(distribution, region, level):
    endpoints = [end for interval in region for end in interval]
    assert endpoints == sorted(endpoints), distribution
    min_mass = max_mass = 0
    for interval in region:
        (outer_low, inner_low), (inner_high, outer_high) = (
            [compute_reference_cdf(distribution, x) for x in get_neighbors(end)] for end in interval
        )
        min_mass += inner_high - inner_low
        max_mass += outer_high - outer_low
    assert min_mass - 1e-6 <= level <= max_mass + 1e-6, distribution


def compute_reference_cdf(distribution, x):
    return float(x > 0) if math.isinf(x) else oracles.compute_tail_probability(distribution, x)


def test_difference_end_is_accurate_at_the_smaller_of_two_scales():
    difference = ContrastCalculator(Gamma(1e-3, 1e-3), Gamma(5.0, 1e12), 0.95).compute_difference(None, True)
    assert difference.interval[1] == pytest.approx(1.02e-11, rel=0.005, abs=0)


@pytest.mark.parametrize(
    "marginals",
    [
        (Gamma(1e-3, 1e-3), Gamma(5.0, 1e12)),
        (Gamma(1e-3, 1e-100), Gamma(1e12, 1.0)),
        (Gamma(1e-3, 1.0), Gamma(1e-3, 1e100)),
        (InverseGamma(2e-3, 1.0), InverseGamma(1e-3, 1.0)),
        (Beta(1e-3, 1e-3), Beta(1e12, 1e-3)),
        (Normal(3e13, 3e16), create_mixture([0.03, 0.97], [Normal(-3.3e49, 2.6e44), Normal(0.0, 0.8)])),
    ],
)
@pytest.mark.parametrize("level", [0.2, 0.95])
def test_contrasts_of_skewed_marginals_have_their_mass(marginals, level):
    rng = np.random.default_rng(0)
    assert_contrasts_have_mass(*marginals, level, rng)
    assert_contrasts_have_mass(*reversed(marginals), level, rng)


@pytest.mark.parametrize("distribution_class", [*POSITIVE_CLASSES, Normal, StudentT])
def test_contrasts_of_random_marginals_have_their_mass(distribution_class):
    rng = np.random.default_rng(1)
    answer_count = 0
    for draw in [draw_distribution, draw_distribution, draw_mixture] * 5:
        marginals = [draw(rng, distribution_class) for _ in range(2)]
        with suppress(Invalid):
            assert_contrasts_have_mass(*marginals, rng.choice([0.5, 0.95]), rng)
            answer_count += 1
    # A Student's t with df below about 0.2 has too much mass beyond the range of the quadrature.
    assert answer_count >= (3 if distribution_class is StudentT else 15)


@pytest.mark.parametrize("distribution_class", [*POSITIVE_CLASSES, Normal, StudentT, ScaledBetaPrime])
def test_quantiles_of_random_mixtures_have_their_mass(distribution_class):
    rng = np.random.default_rng(2)
    for _ in range(10):
        mixture = draw_mixture(rng, distribution_class)
        for upper in (False, True):
            oracles.assert_is_quantile(mixture, mixture.quantile(0.025, upper), 0.025, upper)


def test_mixture_quantile_is_accurate_far_from_the_narrowest_component():
    mixture = create_mixture([0.5, 0.5], [Normal(0.0, 2.0), Normal(1e100, 1.0)])
    assert mixture.quantile(0.0125) == pytest.approx(-2 * 1.959963984540054, rel=1e-12)


@pytest.mark.parametrize("distribution_class", [*POSITIVE_CLASSES, Normal, StudentT])
def test_highest_density_regions_of_random_distributions_have_their_mass(distribution_class):
    rng = np.random.default_rng(3)
    for draw in [draw_distribution, draw_mixture] * 5:
        distribution, level = draw(rng, distribution_class), float(rng.choice([0.3, 0.95]))
        assert_region_has_mass(distribution, compute_hdi(distribution, level), level)


@pytest.mark.parametrize("location", [1e16, 1e100])
def test_highest_density_region_without_its_mass_is_rejected(location):
    mixture = create_mixture([0.5, 0.5], [Normal(0.0, 2.0), Normal(location, 1.0)])
    with pytest.raises(Invalid, match="double precision"):
        compute_hdi(mixture, 0.95)


@pytest.mark.parametrize("root", [-math.inf, -1e308, -1.0, 0.0, 5e-324, 1e-200, 1e308, math.inf])
@pytest.mark.parametrize("estimate", [-math.inf, -3.0, 0.0, 1e-200, 1e300, math.inf, math.nan])
def test_root_is_found_from_any_estimate(root, estimate):
    assert verify_root(lambda x: (x > root) - (x < root), estimate, 0.5) == root


def test_interval_probability_is_finite_where_the_density_overflows():
    distribution = Beta(1e-3, 0.5)
    assert distribution.interval_probability(5e-324, 5e-324) == 0
    low, high = 1e-315, 1.000001e-315
    expected = distribution.cdf(low) * math.expm1(1e-3 * math.log(high / low))
    assert distribution.interval_probability(low, high) == pytest.approx(expected, rel=1e-7, abs=0)
