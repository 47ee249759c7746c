"""The dashboard's filters, and their form in a query string."""

from typing import Any, NamedTuple, Self

from werkzeug.datastructures import MultiDict

from beliefdb.validation.labels import format_labels, parse_labels


class Filters(NamedTuple):
    """The visitor's selection of beliefs. With `firing`, it has only those whose alert is firing."""

    search: str = ""
    prefix: str = ""
    labels: frozendict[str, str] = frozendict()
    archived: bool = False
    firing: bool = False

    @classmethod
    def from_query(cls, args: MultiDict[str, str]) -> Self:
        """Parse `args`. A typed label can have spaces around its colon, and replaces one with its key."""
        labels = parse_labels(args.getlist("label"))
        if "add_label" in args:
            labels |= parse_labels([":".join(map(str.strip, args["add_label"].split(":", 1)))], "add_label")
        archived, firing = args.get("archived") == "true", args.get("firing") == "true"
        return cls(
            args.get("search", ""),
            args.get("prefix", ""),
            frozendict(labels),
            archived,
            firing and not archived,
        )

    def to_list_arguments(self) -> dict[str, Any]:
        """Return the arguments of `Client.beliefs` for these filters, other than `firing`."""
        return {
            "search": self.search,
            "prefix": self.prefix,
            "labels": self.labels,
            "archived": self.archived,
        }

    def to_query(self, **changes: Any) -> dict[str, Any]:
        """Return the query parameters of these filters, with the fields in `changes` replaced."""
        fields = self._replace(**changes)._asdict()
        fields["label"] = format_labels(fields.pop("labels"))
        return {name: "true" if value is True else value for name, value in fields.items() if value}

    def to_query_with_label(self, key: str, value: str | None) -> dict[str, Any]:
        """Return the query parameters after setting the label `key`, or removing it if `value` is None."""
        labels = {**self.labels, key: value}
        return self.to_query(labels={key: value for key, value in labels.items() if value is not None})
