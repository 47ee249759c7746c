"""Find the earlier import whose choices suit a new file."""

import re
from collections.abc import Mapping
from itertools import islice
from typing import Any, NamedTuple

import msgspec

from beliefdb.client import Client
from beliefdb.errors import Invalid
from beliefdb.importer.options import REPEATABLE_OPTIONS, ImportOptions
from beliefdb.importer.parsing.table import normalize_label
from beliefdb.importer.sampling import TableSample

_SEARCHED_IMPORT_COUNT = 100
_CONSTANT_PATTERN = re.compile(r"-?[\d.]+")


class EarlierImport(NamedTuple):
    """The name of an imported file, and its recorded options."""

    file_name: str
    options: Mapping[str, Any]

    @property
    def target_name(self) -> str:
        """The name of the belief, or of the group with its colon."""
        is_group = self.options.get("by") or self.options.get("wide")
        return f"{self.options['belief']}{':' if is_group else ''}"

    def list_columns(self) -> list[str]:
        """Return the columns that the options name."""
        mapped_columns = [assignment.partition("=")[2] for assignment in self.options.get("map", ())]
        columns = [column for column in mapped_columns if not _CONSTANT_PATTERN.fullmatch(column)]
        return [*columns, *self.options.get("by", ()), *filter(None, [self.options.get("date")])]

    def get_reusable_options(self, file_name: str) -> dict[str, Any]:
        """Return the options without those that are true only of the earlier file."""
        options = dict(self.options)
        for option in options.keys() & {"where", "exclude", "keep"}:
            options[option] = [pattern for pattern in options[option] if not pattern.startswith("line:")]
        # Without dates, the source is what tells one month's file from the next.
        if file_name != self.file_name and not options.keys() & {"date", "observed_at", "wide"}:
            options.pop("source", None)
        return options


def list_earlier_imports(client: Client, target_name: str | None) -> list[EarlierImport]:
    """Return the latest imports that still count, into `target_name` if that is set, newest first."""
    records = islice(client.imports(target_name or ""), _SEARCHED_IMPORT_COUNT)
    imports = [
        EarlierImport(record.file, record.options)
        for record in records
        if record.status == "counted" and record.file and record.options and _is_complete(record.options)
    ]
    return [earlier for earlier in imports if target_name in (None, earlier.target_name)]


def find_matching_import(
    imports: list[EarlierImport], file_name: str, sample: TableSample
) -> EarlierImport | None:
    """Return the first of `imports` whose columns are all in `sample`, preferring one of `file_name`."""
    labels = set(map(normalize_label, sample.columns))
    matches = [
        earlier for earlier in imports if labels.issuperset(map(normalize_label, earlier.list_columns()))
    ]
    return min(matches, key=lambda earlier: earlier.file_name != file_name, default=None)


def _is_complete(options: Mapping[str, Any]) -> bool:
    """Return whether `options` are the importer's own and untruncated. Any program can record others."""
    try:
        parsed_options = msgspec.convert(options, ImportOptions)
    except msgspec.ValidationError, Invalid:
        return False
    return all("..." not in getattr(parsed_options, option) for option in REPEATABLE_OPTIONS)
