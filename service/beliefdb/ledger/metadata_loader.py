"""Load a belief's metadata at any version from its history."""

from collections.abc import Callable, Collection

from beliefdb.chain.head import Head
from beliefdb.chain.metadata import EMPTY_OUTLINE, Metadata, list_text_versions
from beliefdb.chain.payload import parse_texts
from beliefdb.ledger.record_source import RecordSource
from beliefdb.store.rows import Record


def load_metadata(source: RecordSource, name: str, version: int) -> Metadata:
    """Return the metadata of belief `name` at `version`, without any text that has been redacted since."""
    records = source.list_metadata_updates(name, version, limit=1) or [source.get_records(name, [0])[0]]
    return resolve_metadata(records[0], lambda versions: source.get_records(name, versions))


def sets_metadata_texts(source: RecordSource, head: Head, version: int) -> bool:
    """Return whether the entry at `version` set a label or a display name, even if it is redacted."""
    if version > head.metadata.version:
        return False
    outline = source.get_records(head.name, [version])[version].parse_entry().entry.metadata
    return version in list_text_versions(outline or EMPTY_OUTLINE)


def resolve_metadata(record: Record, get_records: Callable[[Collection[int]], dict[int, Record]]) -> Metadata:
    """Return the metadata after `record`, a "create" or "update_metadata" entry."""
    outline = record.parse_entry().entry.metadata or EMPTY_OUTLINE
    records = {record.row.version: record}
    if earlier_versions := list_text_versions(outline) - records.keys():
        records |= get_records(earlier_versions)
    texts = {version: parse_texts(source.texts) for version, source in records.items()}
    return Metadata.from_outline(record.row.version, outline, texts)
