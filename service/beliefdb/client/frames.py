"""Convert lists of responses to flat data frames. pandas and polars are loaded on demand."""

import importlib
from collections.abc import Iterable, Iterator
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import asdict

from beliefdb.errors import Invalid, format_value

FrameLibrary = Literal["pandas", "polars"]

# A tuple whose name ends with one of these is a pair of bounds, which gets a column for each.
_BOUND_NAMES_BY_SUFFIX = {"interval": ("low", "high"), "lines": ("first", "last")}
# This describes how to build a scipy distribution, and repeats the posterior.
_OMITTED_FIELDS = frozenset({"distribution"})


class FrameIterator[Item: Struct](Iterator[Item]):
    """Iterate over the items of a paginated list, or convert those that remain with `to_frame`."""

    def __init__(self, items: Iterator[Item]) -> None:
        self._items = items

    def __next__(self) -> Item:
        return next(self._items)

    def to_frame(self, library: FrameLibrary = "pandas") -> Any:
        """Return a data frame with a row for each remaining item."""
        return create_frame(self._items, library)


def create_frame(items: Iterable[Struct], library: FrameLibrary) -> Any:
    """Return a data frame of `library` with a row for each of `items`, and a column for each nested value."""
    if library not in ("pandas", "polars"):
        raise Invalid(f'library is {format_value(str(library))}; expected "pandas" or "polars"')
    module = importlib.import_module(library)
    rows = [
        {
            column: value
            for field, field_value in asdict(item).items()
            for column, value in _flatten_value(field, field_value, is_field=True)
        }
        for item in items
    ]
    column_names = dict.fromkeys(column for row in rows for column in row)
    columns = {name: [row.get(name) for row in rows] for name in column_names}
    # Totals mix integers and floats, which polars converts to one type only if it is not strict.
    return module.DataFrame(columns, **({"strict": False} if library == "polars" else {}))


def _flatten_value(path: str, value: Any, is_field: bool) -> Iterator[tuple[str, Any]]:
    """Yield the column name and the value of each scalar in `value`. A null has no column."""
    if value is None:
        return
    if isinstance(value, Struct):
        for field, item in asdict(value).items():
            if field not in _OMITTED_FIELDS:
                yield from _flatten_value(f"{path}.{field}", item, is_field=True)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _flatten_value(f"{path}.{key}", item, is_field=False)
    elif isinstance(value, list | tuple):
        bound_names = [names for suffix, names in _BOUND_NAMES_BY_SUFFIX.items() if path.endswith(suffix)]
        keys = bound_names[0] if is_field and bound_names and isinstance(value, tuple) else range(len(value))
        for key, item in zip(keys, value, strict=True):
            yield from _flatten_value(f"{path}.{key}", item, is_field=False)
    else:
        yield path, value
