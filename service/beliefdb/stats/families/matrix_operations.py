"""Matrix operations that `linear_regression` and `multivariate_normal` share."""

from collections.abc import Callable, Hashable
from functools import wraps
from typing import Any

import msgspec
import numpy as np

from beliefdb.concurrency.lru_cache import ThreadSafeLRUCache
from beliefdb.stats.numerics.exact_sums import FloatArray, Statistics
from beliefdb.stats.numerics.gram_encoding import MAX_NARROW_DIMENSION

_CACHE_BYTES = 32 * 2**20

# The values are pairs of a result and its size in bytes.
_result_cache: ThreadSafeLRUCache[Hashable, tuple[Any, int]] = ThreadSafeLRUCache(
    _CACHE_BYTES, lambda item: item[1]
)


def cache_by_content[Result](
    method: Callable[[Any, Any, Statistics], Result],
) -> Callable[[Any, Any, Statistics], Result]:
    """Cache a family's `method` of a prior and totals. The key is their content, so it is never stale."""

    @wraps(method)
    def call_method(family: Any, prior: Any, totals: Statistics) -> Result:
        definition = msgspec.msgpack.encode((family.known, prior))
        key = method, definition, totals["n"], totals["products"]
        item = _result_cache.get(key)
        if item is None:
            byte_count = 2_000 + len(definition) + 120 * len(prior.mean) ** 2
            item = _result_cache.put(key, (method(family, prior, totals), byte_count))
        result: Result = item[0]
        return result

    return call_method


def compute_covariance_root(covariance: FloatArray) -> FloatArray:
    """Return a matrix R such that R @ R.T equals `covariance`.

    This uses the eigendecomposition of the correlation matrix, because a Cholesky factorization fails on a
    matrix that is singular in floating point.
    """
    sds = np.sqrt(covariance.diagonal())
    eigenvalues, eigenvectors = np.linalg.eigh(covariance / np.outer(sds, sds))
    return np.asarray(sds[:, None] * eigenvectors * np.sqrt(np.maximum(eigenvalues, 0)))


def estimate_solve_microseconds(column_count: int) -> int:
    """Estimate the time to build, solve and round an exact matrix with `column_count` columns."""
    if column_count < MAX_NARROW_DIMENSION:
        return 250 + 25 * column_count**2
    return 1_000 + 5 * column_count**2 // 4
