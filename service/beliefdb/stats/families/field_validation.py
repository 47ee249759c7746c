"""Checks on the numbers and labels in priors and batches that their types cannot express.

A `path` names a value in the message, as in `prior.alpha` or `values[3]`. `field` and `row_index` become the
attributes of the error.
"""

from collections import Counter
from collections.abc import Mapping, Sized

import numpy as np

from beliefdb.errors import Invalid, format_value
from beliefdb.limits import MIN_MAGNITUDE, MIN_SHAPE
from beliefdb.stats.numerics.exact_sums import FloatArray
from beliefdb.stats.numerics.transforms import Reals
from beliefdb.validation import strings

# The largest accepted difference between 1 and a sum of probabilities.
PROBABILITY_SUM_TOLERANCE = 1e-9
# Shorter lists are faster to process without numpy.
_MIN_ARRAY_LENGTH = 100


def check_magnitude(
    path: str,
    value: float | None,
    minimum: float = MIN_MAGNITUDE,
    *,
    field: str | None = None,
    row_index: int | None = None,
) -> None:
    """Raise `Invalid` if `value` is nonzero and its magnitude is below `minimum`."""
    if value and abs(value) < minimum:
        raise Invalid(
            f"{path} is {format_value(value)}; expected 0, or a magnitude of at least {minimum:g}",
            field=field,
            row_index=row_index,
        )


def check_shape_magnitude(path: str, value: float | None) -> None:
    """Raise `Invalid` if the shape hyperparameter `value` is nonzero and below `MIN_SHAPE` in magnitude."""
    check_magnitude(path, value, MIN_SHAPE)


def check_same_length(field: str, items: Sized | None, related_field: str, related_items: Sized) -> None:
    """Raise `Invalid` if `items` is present and its length differs from that of `related_items`."""
    if items is not None and len(items) != len(related_items):
        raise Invalid(
            f"{field} has {len(items)} items; expected {len(related_items)}, as {related_field} has",
            field=field,
            related_field=related_field,
        )


def validate_values(field: str, values: list[float]) -> list[float] | FloatArray:
    """Return `values` after checking that none is so small that its square could underflow.

    A long list is returned as an array, so that it is converted only once for all the sums over it.
    """
    if len(values) < _MIN_ARRAY_LENGTH:
        for index, value in enumerate(values):
            if value and abs(value) < MIN_MAGNITUDE:
                check_magnitude(f"{field}[{index}]", value, field=field, row_index=index)
        return values
    array = np.fromiter(values, np.float64, len(values))
    is_too_small = (np.abs(array) < MIN_MAGNITUDE) & (array != 0)
    if is_too_small.any():
        index = int(is_too_small.argmax())
        check_magnitude(f"{field}[{index}]", values[index], field=field, row_index=index)
    return array


def reject_first_value(values: FloatArray, is_invalid: Reals, expected: str) -> None:
    """Raise `Invalid` about the first of a batch's `values` for which `is_invalid` is true, if any."""
    if is_invalid.any():
        index = int(is_invalid.argmax())
        message = f"values[{index}] is {format_value(float(values[index]))}; expected {expected}"
        raise Invalid(message, field="values", row_index=index)


def normalize_labels[V](path: str, mapping: Mapping[str, V], *, field: str) -> dict[str, V]:
    """Return `mapping` in the same order, with its keys validated as labels and normalized to NFC."""
    subject = f"a name in {path}"
    normalized = {
        strings.validate_label(label, field, subject=subject): value for label, value in mapping.items()
    }
    if len(normalized) < len(mapping):
        label_counts = Counter(strings.validate_label(label, field) for label in mapping)
        duplicate, _ = label_counts.most_common(1)[0]
        raise Invalid(
            f"{path} has {format_value(duplicate)} twice, in two Unicode spellings; expected it once",
            field=field,
        )
    return normalized


def count_labels(field: str, values: list[str]) -> dict[str, int]:
    """Return the number of occurrences of each label in `values`, after normalization to NFC."""
    subject = f"one of the {field}"
    counts: dict[str, int] = {}
    for value, count in Counter(values).items():
        try:
            label = strings.validate_label(value, field, subject=subject)
        except Invalid as error:
            error.row_index = values.index(value)
            raise
        counts[label] = counts.get(label, 0) + count
    return counts
