"""Convert a caller's values, including numpy and pandas objects, to JSON bodies and query strings.

numpy and pandas objects are recognized by their attributes, so that neither library has to be imported.
"""

import math
import re
from collections.abc import Iterable, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any
from urllib.parse import quote, urlencode

import msgspec

from beliefdb.errors import Invalid, format_value
from beliefdb.validation.json_decoder import convert_value
from beliefdb.validation.labels import format_labels, validate_labels

# float is excluded because it needs a check: NaN is encoded as null, which the server treats as an absent
# field. Inside a list the server rejects null, so a list of floats needs no check.
_SCALAR_TYPES = frozenset({str, int, bool, type(None)})
_LIST_ITEM_TYPES = _SCALAR_TYPES | {float}
# These fields map names to numbers, so a pandas Series is converted to a dict by its index.
_MAPPING_FIELDS = frozenset({"counts", "likelihoods", "alpha", "probabilities"})
# These fields hold one row whose items are positional: `x`, the writer's `value`, or an item of a list.
_ROW_FIELD_PATTERN = re.compile(r"x|value|.*\]")
# The server splits these query parameters at commas. It reads every other one as a single value.
_LIST_QUERY_PARAMETERS = frozenset({"include", "q", "unpenalized", "x"})
_NULLABLE_TIME_TYPE_NAMES = ("NaTType", "datetime64", "timedelta64")


def encode_body(body: Mapping[str, Any], keep_nulls: bool = False) -> bytes:
    """Convert `body` with `to_json_value` and encode it, without the None fields unless `keep_nulls`."""
    fields = {field: value for field, value in body.items() if keep_nulls or value is not None}
    return encode_json(to_json_value(fields))


def encode_json(json_value: object) -> bytes:
    """Encode a result of `to_json_value` as JSON."""
    try:
        return msgspec.json.encode(json_value)
    except UnicodeEncodeError as error:
        raise _build_encoding_error(error) from None


def format_query_string(parameters: Mapping[str, Any]) -> str:
    """Return "?" followed by the URL-encoded `parameters` that are not None, or "" if there are none.

    The mapping `labels` becomes one parameter `label` for each of its items.
    """
    pairs = [
        (name, _format_query_value(to_json_value(value, name), name))
        for name, value in parameters.items()
        if value is not None and name != "labels"
    ]
    if parameters.get("labels") is not None:
        pairs += [("label", text) for text in format_labels(_convert_labels(parameters["labels"]))]
    if not pairs:
        return ""
    try:
        return "?" + urlencode(pairs, quote_via=quote)
    except UnicodeEncodeError as error:
        raise _build_encoding_error(error) from None


def to_json_value(value: Any, field: str = "") -> Any:
    """Return a deep copy of `value` that contains only JSON types.

    `field` is the name of the value. It selects the conversion of a pandas Series and appears in errors.
    """
    value_type = type(value)
    if value_type in _SCALAR_TYPES:
        return value
    if value_type is list and _LIST_ITEM_TYPES.issuperset(map(type, value)):
        return value.copy()
    if (
        value_type is dict
        or isinstance(value, Mapping)
        or (field in _MAPPING_FIELDS and hasattr(value, "items"))
    ):
        json_object = {
            name if type(name) is str else to_label(name): to_json_value(item, str(name))
            for name, item in value.items()
        }
        if len(json_object) < len(value):
            raise Invalid(f"{field} has a duplicate name; expected unique names")
        return json_object
    if isinstance(value, float | Decimal):
        if not math.isfinite(value):
            raise Invalid(f"{field} is {value}; expected a finite number")
        return float(value)
    return _convert_object(value, field)


def to_label(name: object) -> str:
    """Convert the name of a belief or category to a string.

    1.0 becomes "1", because pandas stores a column of integers as floats once one value is missing.
    """
    json_value = to_json_value(name, "a name")
    if isinstance(json_value, float) and json_value.is_integer():
        return str(int(json_value))
    if isinstance(json_value, str | int | float):
        return str(json_value)
    raise Invalid(f"a name is {name!r:.60}; expected a string or a number")


def has_named_items(value: Any) -> bool:
    """Return whether `value` is a pandas Series with a string index, such as a row of a data frame."""
    if not hasattr(value, "to_numpy"):
        return False
    first_label = next(iter(getattr(value, "index", ())), None)
    return isinstance(first_label, str)


def _convert_labels(labels: object) -> dict[str, str]:
    """Return `labels` as a dict, or raise Invalid unless it maps valid keys to strings."""
    return validate_labels(convert_value(to_json_value(labels, "labels"), dict[str, str], "labels"))


def _convert_object(value: Any, field: str) -> Any:
    """Convert a time, a numpy or pandas object, a subclass of str or an iterable to JSON types."""
    # NaT, like NaN, is not equal to itself.
    if type(value).__name__ in _NULLABLE_TIME_TYPE_NAMES and value != value:
        raise Invalid(f"{field} is NaT; expected a time")
    if isinstance(value, date):
        return _format_time(value)
    if isinstance(value, timedelta):
        return f"{value.total_seconds():f}s"
    if hasattr(value, "columns") or (_ROW_FIELD_PATTERN.fullmatch(field) and has_named_items(value)):
        raise Invalid(
            f"{field} has column names, but would be read by position; order it and pass .to_numpy()"
        )
    if hasattr(value, "to_numpy") and hasattr(value, "__len__"):
        value = value.to_numpy()
    if hasattr(value, "dtype") and hasattr(value, "tolist"):
        return _convert_numpy_value(value, field)
    if isinstance(value, str):
        # This returns an exact str with the same characters, even if the subclass overrides `__str__`.
        return "".join(value)
    # A set is rejected because it has already lost its duplicate values.
    if isinstance(value, Iterable) and not isinstance(value, bytes | set | frozenset):
        return [to_json_value(item, f"{field}[{index}]") for index, item in enumerate(value)]
    raise Invalid(f"{field} is {value!r:.60}; expected numbers, strings, times, or lists or dicts of them")


def _convert_numpy_value(value: Any, field: str) -> Any:
    """Convert a numpy array or scalar to JSON types."""
    dtype_kind = value.dtype.kind
    if dtype_kind in "mM":
        # `tolist` returns integers for timedelta64 and datetime64 values with nanosecond resolution.
        value = value.astype(f"{dtype_kind}8[us]")
    elif dtype_kind == "f":
        value = value.astype(float)
    is_numeric_array = value.ndim > 0 and dtype_kind in "biuf"
    if is_numeric_array:
        return value.tolist()
    return to_json_value(value.tolist(), field)


def _format_time(value: date) -> str:
    """Format `value` in ISO 8601. A naive midnight becomes a date, because pandas stores dates that way."""
    if isinstance(value, datetime) and value.tzinfo is None and value.time() == time():
        return value.date().isoformat()
    return value.isoformat()


def _format_query_value(json_value: Any, name: str) -> str:
    """Format the value of the query parameter `name`. A list is comma-separated, if `name` takes one."""
    if not isinstance(json_value, list):
        return _format_query_scalar(json_value, name)
    if len(json_value) == 1:
        return _format_query_value(json_value[0], name)
    if name not in _LIST_QUERY_PARAMETERS:
        raise Invalid(f"{name} is {format_value(json_value)}; expected a single value", field=name)
    items = [_format_query_scalar(item, f"{name}[{index}]") for index, item in enumerate(json_value)]
    for index, item in enumerate(items):
        # No value of `include` contains a comma, so one of its items can safely be a list itself.
        if "," in item and name != "include":
            raise Invalid(
                f"{name}[{index}] is {format_value(item)}; expected no comma in a list of several items",
                field=name,
            )
    return ",".join(items)


def _format_query_scalar(json_value: Any, name: str) -> str:
    """Format a string, a number or a boolean for a query string, and reject any other `json_value`."""
    if isinstance(json_value, bool):
        return "true" if json_value else "false"
    if not isinstance(json_value, str | int | float):
        raise Invalid(f"{name} is {format_value(json_value)}; expected a string or a number")
    return str(json_value)


def _build_encoding_error(error: UnicodeEncodeError) -> Invalid:
    """Return an Invalid error for a string that has unpaired surrogates."""
    return Invalid(f"{format_value(error.object)} contains undecodable bytes; expected UTF-8")
