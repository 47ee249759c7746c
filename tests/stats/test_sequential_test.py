"""Test the error rates and the power of the decision. `benchmarks.decisions` has the full simulations."""

import pytest

from tests.support.experiment_simulation import (
    measure_equivalence_rate,
    measure_winner_rate,
    sample_conversions,
    sample_different_baskets,
    sample_events,
    sample_lognormal,
    sample_normal,
    sample_revenue,
    simulate_arms,
)

EQUAL_ARMS = {
    "conversions": (sample_conversions(0.04), 2000),
    "rare conversions": (sample_conversions(0.001), 500),
    "rare failures": (sample_conversions(0.999), 500),
    "events": (sample_events(0.03), 100),
    "lognormal revenue": (sample_revenue("lognormal, log sd 2", 0.02), 200),
    "revenue at price points": (sample_revenue("price points", 0.02), 200),
    "Pareto revenue": (sample_revenue("Pareto, index 1.2", 0.02), 200),
    "Pareto values as lognormal": (sample_lognormal("Pareto, index 2.5"), 4),
    "price points as normal": (sample_normal("price points"), 4),
}


@pytest.mark.parametrize("shares", [[1, 1], [1, 9], [1] * 5], ids=str)
@pytest.mark.parametrize("case", EQUAL_ARMS)
def test_equal_arms_rarely_have_a_winner_in_100_looks(case, shares):
    sampler, size = EQUAL_ARMS[case]
    arms = simulate_arms(sampler, [size * share for share in shares], 100, 400)
    assert measure_winner_rate(arms) <= 0.05


def test_equal_mean_revenue_rarely_has_a_winner_if_one_arm_is_more_skewed():
    sampler = sample_different_baskets(["lognormal, log sd 1", "lognormal, log sd 2"], 0.02)
    assert measure_winner_rate(simulate_arms(sampler, [400, 400], 100, 1000)) <= 0.05


def test_arm_that_ties_with_another_rarely_wins():
    arms = simulate_arms(sample_conversions([0.04, 0.04, 0.01]), [2000] * 3, 100, 1000)
    assert measure_winner_rate(arms) <= 0.05


def test_lift_from_4_to_4_8_percent_is_found_within_14_looks():
    arms = simulate_arms(sample_conversions([0.04, 0.048]), [2000, 2000], 14, 2000)
    assert measure_winner_rate(arms, arm_index=1) >= 0.9


@pytest.mark.parametrize("shares", [[1, 1], [1, 9], [9, 1]], ids=str)
@pytest.mark.parametrize(
    ("sampler", "margin"),
    [
        (sample_conversions([0.003, 0.001]), {"difference": 0.002}),
        (sample_events([0.06, 0.03]), {"ratio": 2}),
        (sample_revenue("price points", 0.01, [1.5, 1]), {"ratio": 1.5}),
    ],
)
def test_arms_that_differ_by_the_margin_are_rarely_equivalent(sampler, margin, shares):
    arms = simulate_arms(sampler, [500 * share for share in shares], 100, 400)
    assert measure_equivalence_rate(arms, **margin) <= 0.05


def test_equal_arms_become_equivalent():
    arms = simulate_arms(sample_conversions(0.04), [2000] * 3, 14, 400)
    assert measure_equivalence_rate(arms, difference=0.01) >= 0.9
