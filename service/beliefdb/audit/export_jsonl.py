"""Export chains as JSON lines, with each entry's text exactly as stored. docs/format.md specifies them."""

from collections.abc import Iterable, Iterator

import msgspec
from msgspec import UNSET, Struct, UnsetType

from beliefdb.audit.chain_reader import ChainReader
from beliefdb.chain.entry import Receipt
from beliefdb.chain.payload import Payload
from beliefdb.store.rows import Record

_CHUNK_BYTES = 2**18


class ExportedPayload(Struct, frozen=True, forbid_unknown_fields=True):
    """Represent a `Payload` in an export, where `batch` is text instead of bytes."""

    salt: str
    texts: str
    batch: str

    def to_payload(self) -> Payload:
        """Return the payload as it is stored."""
        return Payload(self.salt, self.texts, self.batch.encode())


class ExportLine(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Represent one line of an export: either an `entry`, or the `receipt` that closes a belief.

    The fields are the export format, so never rename or reorder them.
    """

    entry: str | None = None
    hash: str = ""
    payload: ExportedPayload | None = None
    redacted_by: int | None = None
    receipt: Receipt | UnsetType | None = UNSET  # None in the export of an empty ledger
    # Every receipt line but the last sets `more`, and the last sets `beliefs` to the number of beliefs, so
    # that verification detects the loss of a whole belief.
    more: bool = False
    beliefs: int = 1


def export_jsonl(chains: Iterable[ChainReader]) -> Iterator[bytes]:
    """Yield a separate export of each of `chains`, in chunks that end at line boundaries."""
    encoder = msgspec.json.Encoder()
    chunk = bytearray()
    for line in _iter_export_lines(chains):
        encoder.encode_into(line, chunk, -1)  # an offset of -1 appends
        chunk += b"\n"
        if len(chunk) > _CHUNK_BYTES:
            yield bytes(chunk)
            chunk.clear()
    yield bytes(chunk)


def _iter_export_lines(chains: Iterable[ChainReader]) -> Iterator[ExportLine]:
    """Yield each chain's entries and then its receipt."""
    for chain in chains:
        for page in chain.iter_pages():
            for record in page:
                yield build_entry_line(chain, record)
        yield ExportLine(receipt=chain.require_row().to_receipt())


def build_entry_line(chain: ChainReader, record: Record) -> ExportLine:
    """Return the line for `record`, with its payload if it has one."""
    payload, redacted_by = chain.load_payload(record)
    if payload is None:
        return ExportLine(record.row.entry, record.row.hash, redacted_by=redacted_by)
    # Invalid UTF-8 is replaced so that a corrupt payload is still exported. It then fails its digest check.
    exported_payload = ExportedPayload(payload.salt, payload.texts, payload.batch.decode(errors="replace"))
    return ExportLine(record.row.entry, record.row.hash, exported_payload, redacted_by)
