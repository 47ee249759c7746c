"""Describe where the entries of a response came from."""

from msgspec.structs import replace

from beliefdb.chain.entry import Entry as StoredEntry
from beliefdb.chain.payload import parse_texts
from beliefdb.ledger.record_source import RecordSource
from beliefdb.schemas.responses import Entry, EntryOrigin
from beliefdb.store import Database
from beliefdb.store.rows import Record


def serialize_origin(entry: StoredEntry) -> EntryOrigin | None:
    """Return the origin of `entry` without its file's name, or None if no import or undo wrote it."""
    origin = entry.origin
    if origin is None:
        return None
    return EntryOrigin(import_id=origin.import_id, lines=origin.lines, undoes=origin.undoes)


def find_undone_versions(source: RecordSource, name: str, records: list[Record]) -> set[int]:
    """Return the versions of those `records` of belief `name` that the undo of an import retracted."""
    versions = [record.retracted_by for record in records if record.retracted_by is not None]
    retractions = source.get_records(name, versions).values() if versions else ()
    entries = (retraction.parse_entry().entry for retraction in retractions)
    return {entry.retracts for entry in entries if entry.retracts and entry.origin and entry.origin.undoes}


def add_file_names(database: Database, name: str, entries: list[Entry]) -> list[Entry]:
    """Return `entries` of belief `name` with the file of each imported batch, unless that is redacted."""
    import_ids = {entry.origin.import_id for entry in entries if entry.origin and entry.origin.import_id}
    if not import_ids:
        return entries
    payload_texts = database.run_read(lambda queries: queries.list_import_texts(name, import_ids))
    provenances = filter(None, (parse_texts(texts).provenance for texts in payload_texts))
    files: dict[str | None, str] = {provenance.id: provenance.file for provenance in provenances}
    return [
        replace(entry, origin=replace(entry.origin, file=files.get(entry.origin.import_id)))
        if entry.origin
        else entry
        for entry in entries
    ]
