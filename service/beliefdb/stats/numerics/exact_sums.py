"""Sum doubles without rounding, and add, scale and encode the resulting sufficient statistics.

Every double is a dyadic rational, and so is any sum or product of doubles. Totals stored as rationals
do not depend on the order of addition and have no catastrophic cancellation.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beliefdb.stats.numerics import gram_encoding
from beliefdb.stats.numerics.fraction import Fraction
from beliefdb.stats.numerics.gram_matrix import ZERO_MATRIX, GramMatrix

ExactNumber = int | Fraction
FloatArray = NDArray[np.float64]
Values = Sequence[float] | FloatArray
# Each field is an ExactNumber, or a table: a dict from label to ExactNumber. The exception is
# `PRODUCTS_FIELD`, which is a GramMatrix.
Statistics = dict[str, Any]
PRODUCTS_FIELD = "products"

# For up to this many values, Python's integer arithmetic costs less than numpy's call overhead.
_MAX_UNVECTORIZED_LENGTH = 128
# A block of 2^_BLOCK_BITS doubles fits in the CPU cache.
_BLOCK_BITS = 14
_VELTKAMP_FACTOR = 2.0**27 + 1


def sum_exactly(values: Values) -> Fraction:
    """Return the exact sum of `values`."""
    if len(values) > _MAX_UNVECTORIZED_LENGTH:
        values = [partial for block in _iterate_blocks(values) for partial in _extract_exact_partials(block)]
    numerators, denominator = _to_common_denominator(values)
    return Fraction(sum(numerators), denominator)


def sum_squares_exactly(values: Values) -> Fraction:
    """Return the exact sum of the squares of `values`.

    Veltkamp splitting writes each double as high + low, with at most 26 significant bits in each, so
    that high^2, 2 high low and low^2 are exact doubles. The magnitudes of `values` must be within the
    documented limits, or those products would overflow or underflow.
    """
    if len(values) <= _MAX_UNVECTORIZED_LENGTH:
        numerators, denominator = _to_common_denominator(values)
        return Fraction(sum([numerator * numerator for numerator in numerators]), denominator * denominator)
    partials: list[float] = []
    for block in _iterate_blocks(values):
        scaled = block * _VELTKAMP_FACTOR
        high = scaled - (scaled - block)
        low = block - high
        for products in (high * high, 2 * high * low, low * low):
            partials += _extract_exact_partials(products)
    return sum_exactly(partials)


def add_and_round(value: float, addend: ExactNumber) -> float:
    """Return `value` + `addend`, correctly rounded."""
    if type(addend) is int and addend < 2**53:
        return value + addend
    return float(Fraction(value) + addend)


def sqrt_and_round(value: Fraction) -> float:
    """Return the square root of `value`, correctly rounded, from an integer root of about 60 bits or more."""
    shift = max(0, 60 + (value.denominator.bit_length() - value.numerator.bit_length()) // 2)
    scaled, remainder = divmod(value.numerator << 2 * shift, value.denominator)
    root = math.isqrt(scaled)
    # Round to odd: the sticky bit records any truncation, so that a near tie is not rounded as a tie.
    sticky_bit = remainder != 0 or root * root != scaled
    return (root | sticky_bit) / (1 << shift)


def add_in_place(totals: Statistics, statistics: Statistics) -> None:
    """Add `statistics` to `totals` in place, and delete the table entries that become zero.

    The cost depends only on the size of `statistics`.
    """
    for field, addend in statistics.items():
        if type(addend) is not dict:
            totals[field] += addend
            continue
        table = totals[field]
        for label, number in addend.items():
            if total := table.get(label, 0) + number:
                table[label] = total
            else:
                table.pop(label, None)


def compute_weighted_sum(
    encoded_batches: Sequence[dict[str, Any]], weights: Sequence[int], weight_denominator: int = 1
) -> Statistics:
    """Return the sum of the encoded statistics of many batches, each times weight / `weight_denominator`."""
    if not encoded_batches:
        return {}
    totals: Statistics = {}
    for field in encoded_batches[0]:
        column = [batch[field] for batch in encoded_batches]
        if field == PRODUCTS_FIELD:
            totals[field] = _sum_encoded_matrices(column, weights, weight_denominator)
        elif type(column[0]) is dict:
            totals[field] = _sum_encoded_tables(column, weights, weight_denominator)
        else:
            totals[field] = _sum_encoded_numbers(column, weights, weight_denominator)
    return totals


def add_statistics(totals: Statistics, statistics: Statistics) -> Statistics:
    """Return `totals` + `statistics`, without modifying either."""
    result = copy_statistics(totals)
    add_in_place(result, statistics)
    return result


def subtract_statistics(totals: Statistics, statistics: Statistics) -> Statistics:
    """Return `totals` - `statistics`, without modifying either."""
    return add_statistics(totals, scale_statistics(statistics, -1))


def scale_statistics(statistics: Statistics, factor: ExactNumber) -> Statistics:
    """Return `statistics` with every number multiplied by `factor`."""
    return {
        field: scale_statistics(value, factor) if type(value) is dict else value * factor
        for field, value in statistics.items()
    }


def is_close(stored: Any, replayed: Any, tolerance: float) -> bool:
    """Compare nested dicts and lists: floats and Fractions to a relative `tolerance`, all else exactly."""
    if stored == replayed:
        return True
    if isinstance(stored, dict) and isinstance(replayed, dict):
        return stored.keys() == replayed.keys() and all(
            is_close(stored[key], replayed[key], tolerance) for key in stored
        )
    if isinstance(stored, list) and isinstance(replayed, list):
        return len(stored) == len(replayed) and all(map(is_close, stored, replayed, repeat(tolerance)))
    if tolerance > 0 and isinstance(replayed, float | Fraction):
        return math.isclose(stored, replayed, rel_tol=tolerance, abs_tol=1e-300)
    return False


def copy_statistics(statistics: Statistics) -> Statistics:
    """Return a copy of `statistics` that shares no table with it."""
    return {field: value.copy() if type(value) is dict else value for field, value in statistics.items()}


def count_numbers(statistics: dict[str, Any]) -> int:
    """Return the count of scalar fields, table entries and distinct matrix entries in `statistics`."""
    count = len(statistics)
    for value in statistics.values():
        if type(value) is dict:
            count += len(value) - 1
        elif type(value) is GramMatrix:
            count += math.comb(value.dimension + 1, 2) - 1
    return count


def count_independent_numbers(statistics: Statistics) -> int:
    """Return `count_numbers`, or the count of numbers in the rows behind a matrix if that is less."""
    count = count_numbers(statistics)
    if PRODUCTS_FIELD in statistics:
        return min(count, int(statistics["n"]) * statistics[PRODUCTS_FIELD].dimension + 1)
    return count


def encode_statistics(statistics: Statistics, allows_packing: bool = True) -> dict[str, Any]:
    """Encode each number as a string such as "8" or "3/4", so that no JSON parser can round it.

    A matrix is encoded as a table, or with `allows_packing`, in the form that suits its size.
    """
    encoded: dict[str, Any] = {}
    for field, value in statistics.items():
        if type(value) is dict:
            encoded[field] = {label: str(number) for label, number in value.items()}
        elif field != PRODUCTS_FIELD:
            encoded[field] = str(value)
        elif allows_packing:
            encoded[field] = gram_encoding.encode_matrix(value, statistics["n"])
        else:
            encoded[field] = gram_encoding.encode_table(value)
    return encoded


def has_packed_matrix(encoded: dict[str, Any] | None) -> bool:
    """Return whether the output `encoded` of `encode_statistics` has a matrix in a packed form."""
    return (
        encoded is not None and PRODUCTS_FIELD in encoded and gram_encoding.is_packed(encoded[PRODUCTS_FIELD])
    )


def decode_statistics(encoded: dict[str, Any]) -> Statistics:
    """Decode the output of `encode_statistics`."""
    return {
        field: _decode_container(field, value) if type(value) is dict else _decode_number(value)
        for field, value in encoded.items()
    }


def round_statistics(statistics: Statistics) -> dict[str, Any]:
    """Return `statistics` for display, as ints and floats, with each table sorted by label."""
    if type(matrix := statistics.get(PRODUCTS_FIELD)) is GramMatrix:
        statistics = statistics | {PRODUCTS_FIELD: gram_encoding.convert_to_table(matrix)}
    return {
        field: round_statistics(dict(sorted(value.items()))) if type(value) is dict else _round_number(value)
        for field, value in statistics.items()
    }


def _decode_container(field: str, encoded: dict[str, Any]) -> dict[str, ExactNumber] | GramMatrix:
    """Decode the table or the matrix in `field`."""
    if field == PRODUCTS_FIELD and gram_encoding.is_packed(encoded):
        return gram_encoding.decode_packed(encoded)
    table = {label: _decode_number(text) for label, text in encoded.items()}
    return gram_encoding.convert_from_table(table) if field == PRODUCTS_FIELD else table


def _round_number(number: ExactNumber) -> float:
    """Return `number` as an int if it is a 64-bit integer, and otherwise as the nearest double."""
    if number.denominator == 1 and abs(number.numerator) < 2**63:
        return number.numerator
    return float(number)


def _decode_number(text: str) -> ExactNumber:
    """Parse an integer such as "8" or a fraction such as "3/4"."""
    numerator, _, denominator = text.partition("/")
    return Fraction(int(numerator), int(denominator)) if denominator else int(numerator)


def _sum_encoded_numbers(
    encoded_numbers: Sequence[str], weights: Sequence[int], weight_denominator: int
) -> ExactNumber:
    """Return the weighted sum, constructing one Fraction per distinct denominator instead of per number."""
    if weight_denominator == 1 and "/" not in "".join(encoded_numbers):
        return int(math.sumprod(map(int, encoded_numbers), weights))
    numerator_sums: dict[str, int] = defaultdict(int)
    for text, weight in zip(encoded_numbers, weights, strict=True):
        numerator, _, denominator = text.partition("/")
        numerator_sums[denominator] += int(numerator) * weight
    total = sum(
        Fraction(numerator_sum, int(denominator or 1) * weight_denominator)
        for denominator, numerator_sum in numerator_sums.items()
    )
    return total.numerator if total.denominator == 1 else total


def _sum_encoded_tables(
    tables: Sequence[dict[str, str]], weights: Sequence[int], weight_denominator: int
) -> dict[str, ExactNumber]:
    """Return the weighted sum for each label that occurs in any of `tables`."""
    terms_by_label: dict[str, tuple[list[str], list[int]]] = defaultdict(lambda: ([], []))
    for table, weight in zip(tables, weights, strict=True):
        for label, text in table.items():
            encoded_numbers, label_weights = terms_by_label[label]
            encoded_numbers.append(text)
            label_weights.append(weight)
    return {
        label: _sum_encoded_numbers(encoded_numbers, label_weights, weight_denominator)
        for label, (encoded_numbers, label_weights) in terms_by_label.items()
    }


def _sum_encoded_matrices(
    matrices: Sequence[dict[str, Any]], weights: Sequence[int], weight_denominator: int
) -> GramMatrix:
    """Return the weighted sum of `matrices`, which can be in any forms."""
    tables, table_weights, rows, row_weights = [], [], [], []
    total = ZERO_MATRIX
    for encoded, weight in zip(matrices, weights, strict=True):
        if not gram_encoding.is_packed(encoded):
            tables.append(encoded)
            table_weights.append(weight)
        elif (matrix := gram_encoding.decode_packed(encoded)).single_row is not None:
            rows.append(matrix.single_row)
            row_weights.append(weight)
        else:
            total += matrix * weight
    total += gram_encoding.convert_from_table(_sum_encoded_tables(tables, table_weights, 1))
    if rows:
        total += GramMatrix.from_weighted_rows(rows, row_weights)
    return total * Fraction(1, weight_denominator)


def _to_common_denominator(values: Values) -> tuple[list[int], int]:
    """Return the numerators of `values` over their common denominator, and that denominator."""
    ratios = [value.as_integer_ratio() for value in values]
    # Every denominator is a power of two, so the largest is a multiple of all the others.
    common_denominator = max([denominator for _, denominator in ratios], default=1)
    numerators = [numerator * (common_denominator // denominator) for numerator, denominator in ratios]
    return numerators, common_denominator


def _iterate_blocks(values: Values) -> Iterator[FloatArray]:
    """Return an iterator over consecutive arrays of up to 2^_BLOCK_BITS of `values`."""
    array = np.asarray(values, dtype=np.float64)
    return (array[start : start + 2**_BLOCK_BITS] for start in range(0, len(array), 2**_BLOCK_BITS))


def _extract_exact_partials(block: FloatArray) -> Iterator[float]:
    """Yield a few doubles whose exact sum equals that of `block`.

    This is error-free extraction (ExtractVector in Rump, Ogita and Oishi, 2008, "Accurate Floating-Point
    Summation"). Adding and then subtracting a large power of two rounds every value to a multiple of a
    unit so large that these high-order parts sum without rounding. The remainders are extracted in the
    next iteration.
    """
    while max_magnitude := max(block.max(), -block.min()):
        power_of_two = math.ldexp(1, math.frexp(max_magnitude)[1] + _BLOCK_BITS + 1)
        high = (block + power_of_two) - power_of_two
        yield float(high.sum())
        block = block - high
