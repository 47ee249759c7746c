"""The Jinja filters that the templates use."""

import json
from collections.abc import Callable, Iterable
from typing import Any

from beliefdb.client.formatting import (
    format_inline,
    format_number,
    format_percent,
    format_probability,
    tabulate_belief,
)
from beliefdb.stats.families import FAMILIES
from beliefdb.web import entry_descriptions, sentences, value_formatting
from beliefdb.web.wording import Wording


def get_family_titles(family_names: Iterable[str]) -> dict[str, str]:
    """Return the title of each family, by name."""
    return {name: value_formatting.capitalize_first(FAMILIES[name].labels.title) for name in family_names}


FILTERS: dict[str, Callable[..., Any]] = {
    "capitalize_first": value_formatting.capitalize_first,
    "describe_entry_data": entry_descriptions.describe_entry_data,
    "describe_entry_kind": entry_descriptions.describe_entry_kind,
    "describe_entry_source": entry_descriptions.describe_entry_source,
    "describe_window": sentences.describe_window,
    "format_count": value_formatting.format_count,
    "format_date": value_formatting.format_date,
    "format_inline": format_inline,
    # Flask's tojson would sort the keys, and escape for a script instead of an attribute.
    "format_json": json.dumps,
    "format_number": format_number,
    "format_percent": format_percent,
    "format_probability": format_probability,
    "format_rounded": value_formatting.format_rounded,
    "get_family_titles": get_family_titles,
    "get_wording": Wording.from_belief,
    "is_surprising": entry_descriptions.is_surprising,
    "tabulate_belief": tabulate_belief,
}
