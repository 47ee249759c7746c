"""Test the arithmetic and the encodings of exact Gram matrices."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from beliefdb.stats.numerics import exact_sums
from beliefdb.stats.numerics.fraction import Fraction
from beliefdb.stats.numerics.gram_matrix import ZERO_MATRIX, GramMatrix
from tests.stats.examples import finite_floats

COLUMN_COUNT = 16


def encode_rows(rows):
    return exact_sums.encode_statistics({"n": len(rows), "products": GramMatrix.from_rows(rows)})


@given(st.lists(st.lists(finite_floats | st.just(0.0), min_size=11, max_size=11), max_size=6))
def test_any_split_of_the_rows_has_the_same_encoding(row_lists):
    rows = np.array(row_lists).reshape(-1, 11)
    total = sum((GramMatrix.from_rows(row[None]) for row in rows), ZERO_MATRIX)
    encoded = exact_sums.encode_statistics({"n": len(rows), "products": total})
    assert encoded == encode_rows(rows)
    assert exact_sums.decode_statistics(encoded)["products"] == total
    assert not total + total * -1


@pytest.mark.parametrize(("row_count", "form"), [(1, "row"), (2, "basis"), (8, "basis"), (9, "triangle")])
def test_encoding_is_exact_and_depends_only_on_the_sums_of_products(row_count, form):
    rows = np.random.default_rng(1).normal(size=(row_count, COLUMN_COUNT))
    rows[:, 1] = 0
    encoded = encode_rows(rows)
    assert form in encoded["products"]
    assert json.dumps(encode_rows(-rows[::-1])) == json.dumps(encoded)
    fractions = np.frompyfunc(Fraction, 1, 1)(rows)
    decoded = exact_sums.decode_statistics(encoded)["products"]
    assert (decoded.to_fractions(COLUMN_COUNT) == fractions.T @ fractions).all()


def test_rotated_rows_have_the_same_encoding():
    first, second = np.random.default_rng(1).integers(-99, 99, (2, COLUMN_COUNT)).astype(float)
    rotated_rows = np.array([3 * first + 4 * second, 4 * first - 3 * second])
    assert encode_rows(rotated_rows) == encode_rows(5 * np.array([first, second]))


@pytest.mark.parametrize("weights", [[1] * 5, [3, 2**300, 1, 5, 7]])
def test_weighted_sum_mixes_all_forms(weights):
    rng = np.random.default_rng(1)
    batches = [rng.normal(size=shape) for shape in [(1, 16), (1, 12), (3, 16), (20, 16), (2, 4)]]
    total = exact_sums.compute_weighted_sum(list(map(encode_rows, batches)), weights, 8)
    expected = sum(
        GramMatrix.from_rows(rows).to_fractions(16) * Fraction(weight, 8)
        for rows, weight in zip(batches, weights, strict=True)
    )
    assert (total["products"].to_fractions(16) == expected).all()


@pytest.mark.parametrize("products", [{"0,99999": "1"}, {"row": ["0x1p0"] * 999}, {"row": ["inf"]}])
def test_corrupt_matrix_is_rejected(products):
    with pytest.raises(ValueError, match=r"the limit is|infs"):
        exact_sums.decode_statistics({"n": "1", "products": products})
