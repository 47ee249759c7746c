"""Export every belief as of one instant, without holding a database snapshot open.

One query fixes the head of every chain, and the entries up to those heads are copied to a spool file. If a
redaction or a purge erases something before it is copied, that instant cannot be exported. The heads are then
fixed again, and only the difference is copied.
"""

import tempfile
from collections.abc import Container, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

import msgspec

from beliefdb.audit.chain_reader import ChainPurgedError, ChainReader, iter_belief_names
from beliefdb.audit.export_jsonl import ExportLine, build_entry_line
from beliefdb.errors import NotFound, Unavailable
from beliefdb.store import Database, Queries
from beliefdb.store.rows import ChainHead

_MAX_PASS_COUNT = 20
_CHUNK_BYTES = 2**18


@dataclass(slots=True)
class _SpooledChain:
    """Locate the lines of one belief in the spool file."""

    # The last entry that has been copied, or None if there is none.
    head: ChainHead | None = None
    # The start and end offsets of the lines that each pass copied.
    segments: list[tuple[int, int]] = field(default_factory=list)
    # The highest version that redacts a copied entry. The export must include it.
    last_redaction_version: int = -1


def export_ledger(
    database: Database, spool_directory: Path | None = None, names: Container[str] | None = None
) -> Iterator[bytes]:
    """Yield the JSON lines of the beliefs `names`, by default all, in chunks.

    `spool_directory` defaults to the temporary directory.
    """
    with tempfile.TemporaryFile(dir=spool_directory) as spool_file:
        spool = _Spool(database, spool_file)
        heads = spool.copy_ledger(names)
        if not heads:
            yield _encode_line(ExportLine(receipt=None, beliefs=0))
        for belief_count, head in enumerate(heads, start=1):
            yield from spool.iter_chunks(head.name)
            if belief_count < len(heads):
                yield _encode_line(ExportLine(receipt=head.to_receipt(), more=True))
            else:
                yield _encode_line(ExportLine(receipt=head.to_receipt(), beliefs=belief_count))


class _Spool:
    """Copy chains from a database to a file, incrementally."""

    def __init__(self, database: Database, file: IO[bytes]) -> None:
        self._database = database
        self._file = file
        self._chains: dict[str, _SpooledChain] = {}

    def copy_ledger(self, names: Container[str] | None) -> list[ChainHead]:
        """Copy the chains of `names`, or all, as of one instant, and return their heads in name order."""
        for _ in range(_MAX_PASS_COUNT):
            heads = self._database.run_read(Queries.list_chain_heads)
            if names is not None:
                heads = [head for head in heads if head.name in names]
            incomplete_heads = [head for head in heads if not self._copy_chain(head)]
            if not incomplete_heads:
                if names is None:
                    self._check_no_row_is_missing({head.name for head in heads})
                return heads
        raise Unavailable(
            f"entries were redacted or purged during each of {_MAX_PASS_COUNT} attempts to export; try again"
        )

    def iter_chunks(self, name: str) -> Iterator[bytes]:
        """Yield the entry lines of belief `name` in chunks."""
        for start, end in self._chains[name].segments:
            self._file.seek(start)
            for offset in range(start, end, _CHUNK_BYTES):
                yield self._file.read(min(_CHUNK_BYTES, end - offset))

    def _copy_chain(self, head: ChainHead) -> bool:
        """Copy the entries up to `head`, and return whether they form a valid export."""
        spooled = self._chains.setdefault(head.name, _SpooledChain())
        if spooled.head != head:
            try:
                self._append_entries(spooled, head)
            except ChainPurgedError, NotFound:
                del self._chains[head.name]
                return False
        return spooled.last_redaction_version <= head.max_version

    def _append_entries(self, spooled: _SpooledChain, head: ChainHead) -> None:
        """Copy the entries after those of `spooled` up to `head`. Raise ChainPurgedError after a purge."""
        chain = ChainReader(self._database, head.name)
        for expected_head in filter(None, (spooled.head, head)):
            chain.check_contains(expected_head.version, expected_head.hash)
        first_version = 0 if spooled.head is None else spooled.head.max_version + 1
        start = self._file.tell()
        for page in chain.iter_pages(first_version, head.max_version):
            for record in page:
                line = build_entry_line(chain, record)
                self._file.write(_encode_line(line))
                # A corrupt SQLite column can have any type.
                if type(line.redacted_by) is int:
                    spooled.last_redaction_version = max(spooled.last_redaction_version, line.redacted_by)
        spooled.segments.append((start, self._file.tell()))
        spooled.head = head

    def _check_no_row_is_missing(self, exported_names: set[str]) -> None:
        """Raise ChainIntegrityError if a history was not exported because its belief's row is missing."""
        for name in iter_belief_names(self._database):
            if name not in exported_names:
                with suppress(NotFound):
                    ChainReader(self._database, name).require_row()


def _encode_line(line: ExportLine) -> bytes:
    """Return `line` as JSON, with its line feed."""
    return msgspec.json.encode(line) + b"\n"
