"""Name the collinear features of a regression, whose coefficients its data cannot determine."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from beliefdb.errors import format_value

# The rounding error of an eigenvalue, relative to the largest one.
_EIGENVALUE_TOLERANCE = 4e-15
# A feature is part of a dependency if its squared projection on the null space is above this.
_MIN_NULL_SPACE_WEIGHT = 1e-12
_MAX_NAMED_FEATURES = 10


def explain_improper_regression(
    known: Mapping[str, Any], totals: Mapping[str, Any], posterior: Mapping[str, Any]
) -> str | None:
    """Return why an improper posterior has no estimates, if the cause is collinear features.

    The arguments are the fields of a belief's response. The result is None for any other family or cause.
    """
    if "features" not in known or not totals["n"]:
        return None
    description = describe_collinearity(known["features"], posterior["precision"], totals["n"])
    if description is None:
        return None
    return (
        f"the posterior is improper because {description}; more rows of the same kind will not help: "
        "revise the prior to a positive precision, or create a belief without the redundant features"
    )


def describe_collinearity(
    features: Sequence[str], gram_matrix: Any, row_count: float | None = None
) -> str | None:
    """Return a clause that names the `features` in the null space of `gram_matrix`.

    The result is None if there are none, or if `row_count` is so small that any features would be collinear.
    """
    matrix = np.array(gram_matrix, float)
    norms = np.sqrt(matrix.diagonal())
    is_zero = norms == 0
    norms[is_zero] = 1
    eigenvalues, eigenvectors = np.linalg.eigh(matrix / norms / norms[:, None])
    is_null = eigenvalues <= _EIGENVALUE_TOLERANCE * eigenvalues.max()
    rank = np.count_nonzero(~is_null)
    if rank == len(features) or (row_count is not None and row_count <= rank):
        return None
    is_collinear = ((eigenvectors[:, is_null] ** 2).sum(axis=1) > _MIN_NULL_SPACE_WEIGHT) & ~is_zero
    clauses = []
    if is_collinear.any():
        clauses.append(f"{_format_subject(features, is_collinear)} collinear")
    if is_zero.any():
        clauses.append(f"{_format_subject(features, is_zero)} 0 in every row")
    return ", and ".join(clauses)


def _format_subject(features: Sequence[str], is_selected: Any) -> str:
    """Return the selected `features` with their verb, as in 'the features "a" and "b" are'."""
    names = [format_value(features[index]) for index in np.flatnonzero(is_selected).tolist()]
    if len(names) == 1:
        return f"the feature {names[0]} is"
    if len(names) > _MAX_NAMED_FEATURES:
        names[_MAX_NAMED_FEATURES:] = [f"{len(names) - _MAX_NAMED_FEATURES} more"]
    return f"the features {', '.join(names[:-1])} and {names[-1]} are"
