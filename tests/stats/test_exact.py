"""Test exact summation and the arithmetic of sufficient statistics against `fractions.Fraction`."""

import math
import random
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from beliefdb.stats.numerics import exact_sums

SUPPORTED_FLOATS = st.just(0.0) | st.floats(1e-100, 1e100) | st.floats(-1e100, -1e-100)


def assert_sums_are_exact(values):
    fractions = [Fraction(value) for value in values]
    for sequence in (values, np.array(values)):
        assert exact_sums.sum_exactly(sequence) == sum(fractions)
        assert exact_sums.sum_squares_exactly(sequence) == sum(fraction**2 for fraction in fractions)


@given(st.lists(SUPPORTED_FLOATS, max_size=20), st.sampled_from([1, 30]))
def test_sums_match_fraction_arithmetic(values, repeat_count):
    assert_sums_are_exact(values * repeat_count)


@pytest.mark.parametrize(
    "generate_value",
    [
        lambda rng: rng.gauss(1e9, 1),
        lambda rng: rng.choice([-1, 1]) * rng.uniform(1, 10) * 10.0 ** rng.randint(-100, 99),
        lambda rng: math.nextafter(2, 0),
        lambda rng: -math.nextafter(2, 0),
    ],
    ids=["offset", "every magnitude", "all bits set", "all bits set, negative"],
)
def test_sums_are_exact_across_multiple_blocks(generate_value):
    rng = random.Random(1)
    assert_sums_are_exact([generate_value(rng) for _ in range(35_000)])


@given(st.floats(1e-150, 1e150), st.sampled_from([-1, 1]))
def test_square_root_near_tie_is_correctly_rounded(low, sign):
    high = math.nextafter(low, math.inf)
    midpoint = (Fraction(low) + Fraction(high)) / 2
    perturbed_square = midpoint**2 * (1 + Fraction(sign, 3**200))
    expected = high if sign > 0 else low
    assert exact_sums.sqrt_and_round(perturbed_square) == expected
    assert exact_sums.sqrt_and_round(Fraction(low) ** 2) == low


def test_add_and_round_avoids_double_rounding():
    # Rounding the integer first would give 2^53, and the sum would then be a tie that rounds down again.
    assert exact_sums.add_and_round(1.0, 2**53 + 1) == 2**53 + 2


@given(st.dictionaries(st.text(), SUPPORTED_FLOATS.map(Fraction)), st.integers())
def test_statistics_encoding_round_trips(table, count):
    statistics = {"n": count, "table": table}
    assert exact_sums.decode_statistics(exact_sums.encode_statistics(statistics)) == statistics


def test_adding_negated_statistics_restores_totals():
    totals = {"sum": Fraction(0.1), "counts": {"a": 1}}
    exact_sums.add_in_place(totals, {"sum": Fraction(1e12), "counts": {"b": 2, "c": 0}})
    exact_sums.add_in_place(totals, {"sum": Fraction(-1e12), "counts": {"b": -2}})
    assert totals == {"sum": Fraction(0.1), "counts": {"a": 1}}
