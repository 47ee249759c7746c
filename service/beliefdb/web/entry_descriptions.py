"""The words for the entries of a history."""

import re

from beliefdb.client.formatting import describe_origin, format_inline
from beliefdb.schemas.responses import Entry
from beliefdb.web.page_context import FORM_KEY_PREFIX
from beliefdb.web.wording import Wording

_SURPRISE_THRESHOLD = 0.01
# The client generates such a key for a batch that has none.
_GENERATED_KEY_PATTERN = re.compile(r"[0-9a-f]{11,}-[0-9a-f]{20}(#\d+)?")
# For each kind: the label in a history, and the notice after the write. `target` is the corrected version.
_TEXTS_BY_KIND = {
    "create": ("Created", "The belief is created."),
    "observe": ("Batch", "The batch is counted, as version {version}."),
    "replace": ("Corrects version {target}", "Version {target} is corrected by version {version}."),
    "retract": ("Retracts version {target}", "Version {target} is retracted."),
    "revise_prior": ("New prior", "The prior is revised, as version {version}."),
    "update_metadata": ("Details edited", "The details are saved, as version {version}."),
    "redact": ("Redacts version {target}", "Version {target} is redacted."),
    "purge": ("Purges version {target}", "Version {target} is purged."),
    "archive": ("Archived", "The belief is archived."),
    "unarchive": ("Unarchived", "The belief is unarchived."),
}


def describe_entry_kind(entry: Entry) -> str:
    """Return a label for the kind of `entry`, with the version that it corrects, if any."""
    return _fill_in_versions(_TEXTS_BY_KIND[entry.kind][0], entry)


def describe_write(entry: Entry) -> str:
    """Return a sentence that confirms the write that made `entry`."""
    return _fill_in_versions(_TEXTS_BY_KIND[entry.kind][1], entry)


def describe_entry_data(entry: Entry, wording: Wording) -> str:
    """Return the batch of `entry` as it was posted, or its prior or its metadata, or else nothing."""
    if entry.batch:
        return wording.describe_batch(entry.batch)
    if entry.statistics is not None:
        return wording.describe_totals(entry.statistics)
    if entry.prior is not None:
        return f"Prior: {format_inline(entry.prior, digits=6)}"
    metadata = {
        "Description": entry.description,
        "Labels": entry.labels,
        "Names": entry.display,
        "Alert": entry.alert,
    }
    return "\n".join(f"{title}: {format_inline(value)}" for title, value in metadata.items() if value)


def describe_entry_source(entry: Entry) -> str:
    """Return where the batch of `entry` came from, as far as the entry records that."""
    if entry.origin or entry.statistics is None or entry.key is None:
        return describe_origin(entry.origin)
    if entry.key.startswith(FORM_KEY_PREFIX):
        return "Typed in"
    return "" if _GENERATED_KEY_PATTERN.fullmatch(entry.key) else f"Key {entry.key}"


def is_surprising(entry: Entry) -> bool:
    """Return whether the surprise of the batch in `entry` is below the threshold."""
    return entry.surprise is not None and entry.surprise < _SURPRISE_THRESHOLD


def _fill_in_versions(text: str, entry: Entry) -> str:
    """Return `text` with the version of `entry` and the version that it corrects."""
    return text.format(
        version=entry.version, target=entry.redacts if entry.retracts is None else entry.retracts
    )
