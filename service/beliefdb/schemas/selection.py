"""The selection of beliefs, which every request about several beliefs makes in one of these forms."""

from collections.abc import Iterable, Mapping
from typing import Self

from msgspec import Struct

from beliefdb.errors import Invalid, format_value
from beliefdb.validation.json_decoder import StrictStruct
from beliefdb.validation.labels import format_labels, parse_labels, validate_labels
from beliefdb.validation.strings import validate_key


class Selection(Struct, frozen=True):
    """Selects the beliefs in `names`, or else those that have `prefix` and all of `labels`.

    It is validated and hashable. The default selects every belief.
    """

    names: tuple[str, ...] | None = None
    prefix: str = ""
    labels: frozendict[str, str] = frozendict()

    @classmethod
    def from_query(cls, prefix: str, label_texts: Iterable[str]) -> Self:
        """Validate `prefix` and `label_texts`, which have the form KEY:VALUE."""
        return cls(None, prefix and validate_key(prefix, "prefix"), frozendict(parse_labels(label_texts)))

    @classmethod
    def from_alternatives(
        cls, names: Iterable[str] | None, prefix: str | None, labels: Mapping[str, str] | None
    ) -> Self:
        """Validate a selection that has either `names`, or at least one of `prefix` and `labels`."""
        if (names is None) == (prefix is None and not labels):
            raise Invalid("expected either beliefs, a list of names, or prefix, labels or both")
        if names is not None:
            return cls(tuple(names))
        return cls.from_query(prefix or "", format_labels(validate_labels(labels or {})))

    def matches_belief(self, name: str, labels: Mapping[str, str]) -> bool:
        """Return whether a belief with `name` and `labels` has this selection's prefix and labels."""
        return name.startswith(self.prefix) and self.labels.items() <= labels.items()

    def describe_no_match(self) -> str:
        """Return the message that no belief has `prefix` and `labels`."""
        if not self.labels:
            return f"no belief's name starts with {format_value(self.prefix)}"
        subject = f"belief whose name starts with {format_value(self.prefix)}" if self.prefix else "belief"
        noun = "label" if len(self.labels) == 1 else "labels"
        return f"no {subject} has the {noun} {' and '.join(map(format_value, format_labels(self.labels)))}"


class BeliefSelection(StrictStruct, frozen=True):
    """Selects beliefs by their names, or by a name prefix, labels or both."""

    beliefs: list[str] | None = None
    prefix: str | None = None
    labels: dict[str, str] | None = None

    def get_selection(self) -> Selection:
        """Return the validated selection."""
        return Selection.from_alternatives(self.beliefs, self.prefix, self.labels)
