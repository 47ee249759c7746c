"""Verify a belief's rows in the label index against its history."""

from msgspec.structs import replace

from beliefdb import limits
from beliefdb.audit.chain_reader import ChainReader
from beliefdb.chain.metadata import NO_METADATA, Metadata
from beliefdb.chain.replay import ChainIntegrityError
from beliefdb.store.label_index import LabelRow, build_label_rows, list_unchanged_keys
from beliefdb.store.rows import Record


def verify_label_index(chain: ChainReader, metadata: Metadata) -> None:
    """Raise ChainIntegrityError unless `labels` matches the entries of `chain`, which must be verified."""
    stored_rows = chain.database.run_read(lambda queries: queries.list_label_rows(chain.name))
    expected_rows = set() if metadata == NO_METADATA else _rebuild_label_rows(chain)
    if set(stored_rows) == expected_rows:
        return
    # A write may have changed the labels since the chain was opened. The next verification covers it.
    current_row = chain.database.get_beliefs([chain.name]).get(chain.name)
    if current_row is not None and current_row.texts_hash == chain.require_row().texts_hash:
        raise ChainIntegrityError(chain.max_version, "labels does not match the replayed labels")


def _rebuild_label_rows(chain: ChainReader) -> set[LabelRow]:
    """Return the rows that the entries of `chain` produce."""
    records = chain.read_page(0, 0, limit=1) + _list_metadata_updates(chain)
    removed_rows: set[LabelRow] = set()
    current_rows: list[LabelRow] = []
    for record in records:
        unchanged_keys = list_unchanged_keys(record)
        removed_at = record.row.recorded_at
        removed_rows |= {
            replace(row, removed_at=removed_at) for row in current_rows if row.key not in unchanged_keys
        }
        current_rows = [row for row in current_rows if row.key in unchanged_keys] + build_label_rows(record)
    return removed_rows.union(current_rows)


def _list_metadata_updates(chain: ChainReader) -> list[Record]:
    """Return the "update_metadata" records of `chain`, in version order."""
    return chain.database.run_read(
        lambda queries: queries.list_metadata_updates(chain.name, chain.max_version, limits.MAX_VERSION)
    )[::-1]
