"""Represent a matrix of sums of products exactly, as integers over one denominator."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import combinations_with_replacement
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from beliefdb.stats.numerics.fraction import Fraction

# An object array of Python integers.
Integers = NDArray[Any]
Floats = NDArray[np.float64]

# Products of two slices, summed over a block, stay below 2^53, so BLAS makes no rounding error.
_SLICE_BITS = 20
_BLOCK_ROWS = 4096
_MAX_DEFERRED_ROWS = 256


class _Terms(NamedTuple):
    """Hold the matrix `triangle` / `denominator`, plus the outer product of each of `deferred_rows`."""

    triangle: Integers
    denominator: int
    deferred_rows: tuple[Floats, ...] = ()


class GramMatrix:
    """An immutable symmetric matrix of rationals, which is added and scaled like a number.

    It holds the upper triangle column by column, in lowest terms and without trailing columns of zeros, so
    that equal matrices have equal contents. The products of single rows are deferred until the value is
    needed, because one matrix product for many rows costs about as much as that for a few.
    """

    def __init__(self, terms: _Terms) -> None:
        """Wrap normalized `terms`. Other modules use the `from_` constructors."""
        self._terms = terms
        # The row whose outer product is this matrix, if `from_rows` got only that row.
        self.single_row: Floats | None = None

    @staticmethod
    def from_triangle(triangle: Integers, denominator: int) -> GramMatrix:
        """Return the matrix whose upper triangle, column by column, is `triangle` / `denominator`."""
        dimension = _get_dimension(triangle)
        while dimension and not triangle[math.comb(dimension, 2) :].any():
            triangle = triangle[: math.comb(dimension, 2)]
            dimension -= 1
        divisor = math.gcd(denominator, *triangle.tolist())
        return GramMatrix(_Terms(triangle if divisor == 1 else triangle // divisor, denominator // divisor))

    @staticmethod
    def from_numerators(numerators: Integers, denominator: int) -> GramMatrix:
        """Return the symmetric matrix `numerators` / `denominator`."""
        return GramMatrix.from_triangle(numerators[get_triangle_indices(len(numerators))], denominator)

    @staticmethod
    def from_floats(matrix: Floats) -> GramMatrix:
        """Return the exact value of the symmetric `matrix`."""
        return GramMatrix.from_triangle(*to_integers(matrix[get_triangle_indices(len(matrix))]))

    @staticmethod
    def from_rows(rows: Floats) -> GramMatrix:
        """Return `rows.T @ rows`."""
        if len(rows) != 1:
            blocks = (rows[start : start + _BLOCK_ROWS] for start in range(0, len(rows), _BLOCK_ROWS))
            return sum(map(_multiply_block, blocks), ZERO_MATRIX)
        (nonzero_indices,) = rows[0].nonzero()
        if not nonzero_indices.size:
            return ZERO_MATRIX
        row = rows[0, : nonzero_indices[-1] + 1]
        matrix = GramMatrix(ZERO_MATRIX._terms._replace(deferred_rows=(row,)))
        matrix.single_row = row
        return matrix

    @staticmethod
    def from_weighted_rows(rows: Sequence[Floats], weights: Sequence[int]) -> GramMatrix:
        """Return the sum of the outer product of each of `rows` with itself, times its weight."""
        padded_rows = _stack_rows(rows, max(map(len, rows), default=0))
        if len(rows) > 1 and set(weights) == {1}:
            return GramMatrix.from_rows(padded_rows)
        numerators, denominator = to_integers(padded_rows)
        i, j = get_triangle_indices(padded_rows.shape[1])
        triangle = np.zeros(len(i), object)
        for row, weight in zip(numerators, weights, strict=True):
            triangle += (row * weight)[i] * row[j]
        return GramMatrix.from_triangle(triangle, denominator**2)

    @property
    def triangle(self) -> Integers:
        """The numerators of the upper triangle, column by column."""
        return self._evaluate_terms().triangle

    @property
    def denominator(self) -> int:
        """The least common denominator of the entries."""
        return self._evaluate_terms().denominator

    @cached_property
    def dimension(self) -> int:
        """The number of columns up to the last that is not zero."""
        terms = self._terms
        return max([_get_dimension(terms.triangle), *map(len, terms.deferred_rows)])

    def to_numerators(self, dimension: int) -> Integers:
        """Return the numerators as a square array of `dimension` columns."""
        return unpack_triangle(self.triangle, dimension)

    def to_floats(self, dimension: int) -> Floats:
        """Return a square array of `dimension` columns, with each entry correctly rounded."""
        return unpack_triangle((self.triangle / self.denominator).astype(float), dimension)

    def to_fractions(self, dimension: int) -> NDArray[Any]:
        """Return a square array of `dimension` columns, whose entries are Fractions or the integer 0."""
        fractions = np.frompyfunc(Fraction, 2, 1)(self.triangle, np.array(self.denominator, object))
        return unpack_triangle(fractions, dimension)

    def __add__(self, other: GramMatrix) -> GramMatrix:
        if not (self and other):
            return self or other
        terms, other_terms = self._terms, other._terms
        deferred_rows = terms.deferred_rows + other_terms.deferred_rows
        if not other_terms.triangle.size and len(deferred_rows) <= _MAX_DEFERRED_ROWS:
            return GramMatrix(terms._replace(deferred_rows=deferred_rows))
        denominator = math.lcm(self.denominator, other.denominator)
        shorter, longer = sorted((self._rescale(denominator), other._rescale(denominator)), key=len)
        triangle = np.concatenate([longer[: len(shorter)] + shorter, longer[len(shorter) :]])
        return GramMatrix.from_triangle(triangle, denominator)

    def __radd__(self, zero: Literal[0]) -> GramMatrix:
        """Return this matrix, so that a sum can start at 0."""
        return self if zero == 0 else NotImplemented

    def __mul__(self, factor: int | Fraction) -> GramMatrix:
        if factor == 1:
            return self
        return GramMatrix.from_triangle(
            self.triangle * factor.numerator, self.denominator * factor.denominator
        )

    def __bool__(self) -> bool:
        return self.dimension > 0

    def __eq__(self, other: object) -> bool:
        return isinstance(other, GramMatrix) and self._content == other._content

    def __hash__(self) -> int:
        return self._content_hash

    @property
    def _content(self) -> tuple[int, ...]:
        return self.denominator, *self.triangle.tolist()

    @cached_property
    def _content_hash(self) -> int:
        return hash(self._content)

    def _rescale(self, denominator: int) -> Integers:
        """Return the numerators of the triangle over `denominator`, a multiple of this matrix's."""
        return (
            self.triangle
            if denominator == self.denominator
            else self.triangle * (denominator // self.denominator)
        )

    def _evaluate_terms(self) -> _Terms:
        """Add the products of the deferred rows to the triangle. One assignment makes this thread-safe."""
        terms = self._terms
        if terms.deferred_rows:
            rows = _stack_rows(terms.deferred_rows, self.dimension)
            terms = self._terms = (
                GramMatrix(terms._replace(deferred_rows=())) + _multiply_block(rows)
            )._terms
        return terms


ZERO_MATRIX = GramMatrix(_Terms(np.zeros(0, object), 1))


def to_integers(values: Floats) -> tuple[Integers, int]:
    """Return the numerators of `values` over a common power of two, and that denominator."""
    mantissas, exponents = np.frexp(values)
    exponents = np.where(values == 0, 0, exponents - 53)
    min_exponent = int(exponents.min(initial=0))
    integers = np.ldexp(mantissas, 53).astype(np.int64).astype(object)
    return integers << (exponents - min_exponent), 1 << -min_exponent


@lru_cache(maxsize=32)
def get_triangle_indices(dimension: int) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return the row indices and the column indices of an upper triangle, column by column."""
    columns, rows = np.tril_indices(dimension)
    return rows, columns


def unpack_triangle(triangle: NDArray[Any], dimension: int) -> NDArray[Any]:
    """Return the symmetric matrix of `dimension` columns whose upper triangle starts with `triangle`."""
    rows, columns = get_triangle_indices(_get_dimension(triangle))
    matrix = np.zeros((dimension, dimension), triangle.dtype)
    matrix[rows, columns] = matrix[columns, rows] = triangle
    return matrix


def _get_dimension(triangle: NDArray[Any]) -> int:
    """Return the number of columns of `triangle`."""
    return math.isqrt(8 * len(triangle) + 1) // 2


def _stack_rows(rows: Sequence[Floats], dimension: int) -> Floats:
    """Return `rows` as a matrix, with each row padded with zeros to `dimension` columns."""
    matrix = np.zeros((len(rows), dimension))
    for padded_row, row in zip(matrix, rows, strict=True):
        padded_row[: len(row)] = row
    return matrix


def _multiply_block(rows: Floats) -> GramMatrix:
    """Return `rows.T @ rows` for up to _BLOCK_ROWS rows.

    This is the Ozaki scheme (Ozaki, Ogita, Oishi and Rump, 2012): split the matrix into slices of small
    integers, multiply each pair of slices with BLAS, and add the shifted products as Python integers.
    """
    i, j = get_triangle_indices(rows.shape[1])
    if len(rows) == 1:
        numerators, denominator = to_integers(rows[0])
        return GramMatrix.from_triangle(numerators[i] * numerators[j], denominator**2)

    # Dividing each column by 2^exponent brings its magnitudes below 2^(_SLICE_BITS - 1).
    column_exponents = np.frexp(abs(rows).max(axis=0))[1] - (_SLICE_BITS - 1)
    slices = list(_split_into_slices(np.ldexp(rows, -column_exponents)))
    products_by_level: dict[int, Any] = defaultdict(int)
    for (left_level, left), (right_level, right) in combinations_with_replacement(slices, 2):
        product = (left.T @ right).astype(np.int64)
        products_by_level[left_level + right_level] += product if left is right else product + product.T

    max_level = max(products_by_level, default=0)
    mantissas = np.zeros(len(i), object)
    for level, product in products_by_level.items():
        mantissas += product[i, j].astype(object) << _SLICE_BITS * (max_level - level)
    exponents = column_exponents[i] + column_exponents[j] - _SLICE_BITS * max_level
    min_exponent = int(exponents.min(initial=0))
    return GramMatrix.from_triangle(mantissas << (exponents - min_exponent), 1 << -min_exponent)


def _split_into_slices(block: Floats) -> Iterator[tuple[int, Floats]]:
    """Yield the nonzero (level, slice) pairs for which `block` = sum(slice * 2^(-_SLICE_BITS * level)).

    Each slice holds integers of magnitude at most 2^(_SLICE_BITS - 1).
    """
    remainder = block
    level = 0
    while remainder.any():
        integer_slice = np.rint(remainder)
        if integer_slice.any():
            yield level, integer_slice
        remainder = (remainder - integer_slice) * 2.0**_SLICE_BITS
        level += 1
