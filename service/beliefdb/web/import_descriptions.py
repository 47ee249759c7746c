"""The importer's options and messages in the words of the upload form, which has no flags."""

import re
from collections.abc import Mapping
from typing import Any

from beliefdb.errors import Refusal
from beliefdb.schemas.imports import SkippedRows
from beliefdb.web.value_formatting import capitalize_first, format_count

# The label of the control that sets each field of `ImportOptions`.
LABELS_BY_OPTION = {
    "belief": "Name",
    "family": "What is it about?",
    "prior": "What you believe before any data",
    "map": "Columns",
    "by": "A belief for each",
    "date": "Date column",
    "observed_at": "Date of the file",
    "wide": "A table of values",
    "source": "Source",
    "where": "Only these rows",
    "exclude": "Leave out these rows",
    "keep": "Always count these rows",
    "missing": "Words for a missing value",
    "true": "Words for yes",
    "false": "Words for no",
    "suppressed": "Suppressed cells",
    "date_format": "Date format",
    "decimal": "Decimal mark",
    "encoding": "Encoding",
    "sheet": "Sheet",
    "quotes": "Quotation marks",
    "align": "Uneven rows",
    "replace": "Apply corrections",
    "redated": "Corrected dates",
}
# The advice that a label cannot replace word for word, as regular expressions.
_REPLACEMENTS_BY_PATTERN = {
    r"run `beliefdb imports undo \w+`": "undo that import, under Past imports",
    r'see "Corrected files" in docs/reimport\.md': "retract them in the belief's history",
    r"Say which is which with --map FIELD=COLUMN": "Choose a column for each",
    r"[Gg]ive --date or --observed-at or, if these are other data, --source NAME": (
        "Choose a date column or the date of the file or, if these are other data, name their source"
    ),
    r"give --source NAME": "name the file's source",
    r"give --family and --prior to make it": "create it first",
    r"and leave the flag out": "and upload the file again",
    r"--map (\S+):": r"the column for \1:",
    r"(?:Run|run) it again": "Import it again",
}
# A user's value is in double quotes, and is closed or truncated. It can look like a flag.
_FLAG_PATTERN = re.compile(r'"(?:[^"\\]|\\.){0,60}?(?:"|\.\.\.)|(?<![\w-])--(?:not-)?([a-z][a-z-]*)')


def replace_flags(message: str) -> str:
    """Return the importer's `message` with the label of a control in place of each command-line flag."""

    def replace_flag(match: re.Match[str]) -> str:
        label = LABELS_BY_OPTION.get((match[1] or "").replace("-", "_"))
        return f"“{label}”" if label else match[0]

    for pattern, replacement in _REPLACEMENTS_BY_PATTERN.items():
        message = re.sub(pattern, replacement, message)
    return _FLAG_PATTERN.sub(replace_flag, message)


def describe_import_error(error: Refusal) -> Refusal:
    """Return `error` with a message for the pages."""
    return type(error)(capitalize_first(replace_flags(str(error))), field=error.field)


def describe_choices(options: Mapping[str, Any]) -> dict[str, str]:
    """Return the text of each of an import's recorded `options` about the file, by the control's label."""
    choices = {}
    for option, label in LABELS_BY_OPTION.items():
        value = options.get(option)
        if option in ("belief", "family", "prior") or value is None:
            continue
        if isinstance(value, bool):
            choices[label] = "yes" if value else "no"
        else:
            items = map(str, value if isinstance(value, list | tuple) else [value])
            choices[label] = ", ".join(item.replace("=", ": ", 1) for item in items)
    return choices


def describe_skipped_rows(left_out: Mapping[str, SkippedRows]) -> list[str]:
    """Return a line for each reason in `left_out`, with the number of rows and their first line numbers."""
    return [
        f"{format_count(skipped.rows, 'row')} ({replace_flags(reason)}): "
        f"{'lines' if len(skipped.first_lines) > 1 else 'line'} {', '.join(map(str, skipped.first_lines))}"
        f"{', …' if skipped.rows > len(skipped.first_lines) else ''}"
        for reason, skipped in left_out.items()
    ]
