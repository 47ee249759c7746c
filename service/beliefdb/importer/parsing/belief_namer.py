"""Derive belief names from the labels of a row."""

import re
from collections.abc import Collection, Sequence
from unicodedata import normalize

from beliefdb.errors import Invalid, format_value


class BeliefNamer(dict[tuple[str, ...], str]):
    """Map the labels in the columns `column_names` to the name `prefix:first:second`."""

    def __init__(self, prefix: str, column_names: Sequence[str], existing_names: Collection[str]) -> None:
        self.labels_by_belief: dict[str, dict[str, str]] = {}
        self._prefix = prefix
        self._column_names = column_names
        self._labels_by_name: dict[str, tuple[str, ...]] = {}
        # A spreadsheet saves the code 007 as 7, so both resolve to the existing belief. Exact names win.
        self._existing_names = {_get_lookup_key(name): name for name in existing_names}
        self._existing_names |= {name: name for name in existing_names}

    def __missing__(self, labels: tuple[str, ...]) -> str:
        """Return the name for new `labels`, or raise `Invalid` if other labels already have it."""
        name = ":".join([self._prefix, *labels]).replace("/", "-")
        name = self._existing_names.get(name) or self._existing_names.get(_get_lookup_key(name), name)
        is_new = name not in self._existing_names
        other_labels = self._labels_by_name.setdefault(_fold_width(name) if is_new else name, labels)
        if other_labels != labels:
            first, second = (", ".join(map(format_value, parts)) for parts in (other_labels, labels))
            raise Invalid(f"the labels {first} and {second} would both be {format_value(name)}; rename one")
        self.labels_by_belief[name] = dict(zip(self._column_names, labels, strict=False))
        self[labels] = name
        return name


def _fold_width(name: str) -> str:
    """Return `name` without full-width forms and invisible marks, which a reader cannot tell apart."""
    return re.sub(r"[\u200b\u200e\u200f\ufeff]", "", normalize("NFKC", name))


def _get_lookup_key(name: str) -> str:
    """Return `name` folded and without the leading zeros of numeric labels: "ward:007" becomes "ward:7"."""
    return re.sub(r":0+(?=\d+(?::|$))", ":", _fold_width(name))
