"""The part of a page's query that selects several beliefs, and the window in which to read them."""

from typing import Any, NamedTuple, Self

from werkzeug.datastructures import MultiDict

from beliefdb.errors import Invalid
from beliefdb.validation.labels import format_labels, parse_labels
from beliefdb.web.form_parser import split_lines
from beliefdb.web.metadata_form import parse_label_lines

_VIEW_FIELDS = "since", "until", "level"


class PageSelection(NamedTuple):
    """Beliefs by their `names`, or else by `prefix` and `labels`. `view` has the window and the level."""

    names: list[str] | None
    prefix: str | None
    labels: dict[str, str]
    view: dict[str, Any]

    @classmethod
    def from_args(cls, args: MultiDict[str, str]) -> Self | None:
        """Return the selection in `args`, or None if there is none.

        A link repeats `belief` or `label`. The form has one on each line of `names` or `labels`.
        """
        view = {field: args[field] for field in _VIEW_FIELDS if field in args}
        method = get_selection_method(args)
        if method == "names":
            if names := list_names(args):
                return cls(names, None, {}, view)
            raise Invalid("no belief is named; expected one name on each line", field="names")
        labels = parse_labels(args.getlist("label")) | parse_label_lines(args)
        if "prefix" in args or labels:
            return cls(None, args.get("prefix"), labels, view)
        if "select" in args:
            raise Invalid("the start of the names and the labels are empty; expected either", field="prefix")
        return None

    def to_client_arguments(self) -> dict[str, Any]:
        """Return the keyword arguments of a client's question."""
        return {"beliefs": self.names, "prefix": self.prefix, "labels": self.labels or None, **self.view}

    def to_page_query(self) -> dict[str, Any]:
        """Return the query of a link to a page."""
        return {"belief": self.names, "prefix": self.prefix, "label": format_labels(self.labels), **self.view}

    def to_figure_query(self) -> dict[str, Any]:
        """Return the query of a figure."""
        return self.to_page_query() | {"belief": None, "beliefs": self.names and "/".join(self.names)}


def get_selection_method(args: MultiDict[str, str]) -> str:
    """Return "names" or "group": the way to select beliefs that `args` states, or else implies."""
    has_group = any(field in args for field in ("prefix", "label", "labels"))
    return args.get("select", "names" if list_names(args) and not has_group else "group")


def list_names(args: MultiDict[str, str]) -> list[str]:
    """Return the names of beliefs in `args`."""
    return [*args.getlist("belief"), *split_lines(args.get("names", ""))]


def format_selection_form(args: MultiDict[str, str]) -> dict[str, str]:
    """Return the values of the selection form's controls, even if `args` is invalid."""
    label_lines = [label.replace(":", ": ", 1) for label in args.getlist("label")]
    return args.to_dict() | {
        "select": get_selection_method(args),
        "names": "\n".join(list_names(args)),
        "labels": "\n".join([*label_lines, *split_lines(args.get("labels", ""))]),
    }
