"""The names of beliefs and of groups that a form suggests."""

from collections import Counter
from itertools import islice
from typing import NamedTuple

from beliefdb.client import Client

_NAMES_PER_REQUEST = 50
_MAX_REQUEST_COUNT = 8


class NameSuggestions(NamedTuple):
    """Some `names` of beliefs, and the `groups`: prefixes up to a last colon that several of them share."""

    names: list[str]
    groups: list[str]


def load_name_suggestions(client: Client) -> NameSuggestions:
    """Return the first names and groups. Each request skips the rest of the previous one's last group."""
    names: list[str] = []
    group_sizes: Counter[str] = Counter()
    after = ""
    for _ in range(_MAX_REQUEST_COUNT):
        beliefs = client.beliefs(after=after, page_size=_NAMES_PER_REQUEST)
        page = [belief.name for belief in islice(beliefs, _NAMES_PER_REQUEST)]
        groups = [name[: name.rfind(":") + 1] for name in page]
        names += page
        group_sizes.update(filter(None, groups))
        if len(page) < _NAMES_PER_REQUEST:
            break
        # A semicolon is the character after a colon.
        after = groups[-1].removesuffix(":") + ";" if group_sizes[groups[-1]] > 1 else page[-1]
    return NameSuggestions(names, [group for group, size in group_sizes.items() if size > 1])
