"""Reject a computation that exceeds double precision, instead of returning NaN or an inaccurate result."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from beliefdb.errors import Invalid


def create_precision_error() -> Invalid:
    """Return the error for a result that cannot be computed in double precision."""
    return Invalid(
        "cannot compute this result in double precision: a distribution is too narrow, too heavy-tailed or "
        "too extreme in magnitude; request its quantiles or its samples, or give the belief more data or a "
        "more informative prior"
    )


@contextmanager
def translate_arithmetic_errors() -> Iterator[None]:
    """Raise the precision error for any ArithmeticError, or any numpy operation that produces NaN.

    Overflow and division by zero in numpy produce infinities without a warning.
    """
    try:
        with np.errstate(invalid="raise", over="ignore", divide="ignore"):
            yield
    except ArithmeticError as error:
        raise create_precision_error() from error
