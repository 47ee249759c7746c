"""Identify the file that a batch came from. "Imports" in docs/format.md specifies the stored forms."""

import re
from collections.abc import Sequence
from pathlib import PurePath
from typing import NamedTuple, Self

# Release 1 stored no provenance, but this note in each batch.
_NOTE_PATTERN = re.compile(
    r"(?P<file>.*), (?:line (?P<only>\d+)|[\d,]+ rows from line (?P<first>\d+) to (?P<last>\d+)"
    r"|no longer there)(?: \((?:from (?P<start_date>[-\d:.T]+))?(?:, )?(?:by (?P<by>.*))?\))?"
)


class FileIdentity(NamedTuple):
    """Identify a file across its versions. Monthly files often share a name, but not their earliest date."""

    stem: str = ""
    start_date: str = ""
    by_columns: str = ""

    @classmethod
    def create(cls, file_name: str, start_date: str, by_columns: Sequence[str]) -> Self:
        """Return the identity of a file, which ignores its extension and the case of `by_columns`."""
        return cls(PurePath(file_name).stem, start_date, ", ".join(by_columns).lower())


def parse_note(note: str) -> tuple[FileIdentity, tuple[int, int] | None]:
    """Return the file, and the first and last line numbers, in the `note` of a batch from release 1."""
    match = _NOTE_PATTERN.fullmatch(note)
    if match is None:
        return FileIdentity(), None
    file = FileIdentity.create(match["file"], match["start_date"] or "", [match["by"] or ""])
    lines = [int(line) for line in match.group("only", "first", "last") if line]
    return file, (lines[0], lines[-1]) if lines else None
