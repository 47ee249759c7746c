"""Load the state of a belief at any version from its stored rows."""

from functools import cache, partial

import msgspec
from msgspec.structs import replace

from beliefdb import limits
from beliefdb.chain.entry import HashedEntry
from beliefdb.chain.head import Head, create_initial_head
from beliefdb.concurrency.lru_cache import ThreadSafeLRUCache
from beliefdb.errors import Invalid, NotFound, format_value
from beliefdb.ledger.metadata_loader import load_metadata
from beliefdb.ledger.record_source import RecordSource
from beliefdb.stats.families.model import Model, load_model
from beliefdb.stats.numerics import exact_sums
from beliefdb.store.rows import BeliefRow
from beliefdb.validation import strings, timestamps

# The size of a cached state is the count of numbers in its totals, plus a fixed overhead. The largest
# state fits, with room for others.
_CACHE_CAPACITY = limits.MAX_CATEGORIES + 100_000
_CACHE_ENTRY_OVERHEAD = 100


def create_belief_not_found_error(name: str) -> NotFound:
    """Return the error for a belief `name` that does not exist."""
    return NotFound(f"no belief is named {format_value(name)}")


def create_version_not_found_error(name: str, version: int, latest_version: int) -> NotFound:
    """Return the error for a `version` that belief `name` does not have."""
    return NotFound(f"{format_value(name)} has no version {version}; its latest version is {latest_version}")


def normalize_name(name: str) -> str:
    """Return the stored form of a belief name from a URL path, or raise `NotFound` if it is invalid."""
    try:
        return strings.validate_name(name)
    except Invalid as error:
        raise NotFound(f"the belief name is invalid: {error}") from None


def load_row_model(row: BeliefRow) -> Model:
    """Return the model of the belief in `row`, with its current prior."""
    return load_model(row.family, row.known, row.prior)


def load_head_from_row(row: BeliefRow) -> Head | None:
    """Return the latest state of the belief, or None if the state is too large to be stored in `row`."""
    if row.totals is None:
        return None
    return Head(
        name=row.name,
        model=load_row_model(row),
        totals=exact_sums.decode_statistics(msgspec.json.decode(row.totals)),
        recorded_at=timestamps.from_microseconds(row.recorded_at),
        version=row.version,
        hash=row.hash,
        prior_version=row.prior_version,
        texts_hash=row.texts_hash,
        archived=bool(row.archived),
        metadata=row.parse_metadata(),
    )


class StateLoader:
    """Load belief states, and cache the large ones by entry hash.

    A hash identifies a state permanently, so the cache needs no invalidation. A returned `Head` can be
    shared through the cache, so a caller must copy it before mutating it.
    """

    def __init__(self) -> None:
        self._large_state_cache: ThreadSafeLRUCache[str, Head] = ThreadSafeLRUCache(
            _CACHE_CAPACITY, lambda head: _CACHE_ENTRY_OVERHEAD + exact_sums.count_numbers(head.totals)
        )

    def load_latest(self, source: RecordSource, row: BeliefRow) -> Head:
        """Return the belief's latest state, from `row` if possible, then the cache, then its history."""
        head = (
            load_head_from_row(row)
            or self._large_state_cache.get(row.hash)
            or self.load_version(source, row, row.version)
        )
        if head.texts_hash != row.texts_hash:
            return replace(head, texts_hash=row.texts_hash, metadata=row.parse_metadata())
        return head

    def load_version(self, source: RecordSource, row: BeliefRow, version: int) -> Head:
        """Return the state of the belief at `version`.

        Read the history backward to a checkpoint or a cached state, and then apply the entries after it.
        """
        recorded_at = timestamps.from_microseconds(row.recorded_at)
        initial_head = create_initial_head(row.name, load_row_model(row), recorded_at)
        descending_entries: list[HashedEntry] = []
        while True:
            max_version = version - len(descending_entries)
            # The first page is one row, which is usually a checkpoint. Later pages grow geometrically.
            page_size = 2 * len(descending_entries) + 1
            records = source.list_records(row.name, 0, max_version, page_size, descending=True)
            if not records:
                raise LookupError(
                    f"the history of {format_value(row.name)} has no checkpoint by version {version}"
                )
            for record in records:
                if cached_head := self._large_state_cache.get(record.row.hash):
                    return self._apply_entries(source, row, cached_head.copy(), descending_entries)
                hashed_entry = record.parse_entry()
                descending_entries.append(hashed_entry)
                is_checkpoint = hashed_entry.entry.totals is not None
                if is_checkpoint:
                    return self._apply_entries(source, row, initial_head, descending_entries)

    def load_versions(self, source: RecordSource, row: BeliefRow, versions: list[int]) -> list[Head]:
        """Return the state of the belief at each of `versions`. One query loads all that are checkpoints."""
        records = source.get_records(row.name, versions)
        get_model = cache(partial(_load_model_with_prior, source, row))
        heads = []
        for version in versions:
            hashed_entry = records[version].parse_entry()
            entry = hashed_entry.entry
            if entry.totals is None:
                head = self.load_version(source, row, entry.version)
            else:
                head = create_initial_head(row.name, get_model(entry.prior_version), entry.recorded_at)
                head.apply_stored_entry(hashed_entry)
            heads.append(head)
        return heads

    def cache_state(self, head: Head) -> Head:
        """Cache `head` if it is a large state, and return it."""
        if not head.is_small():
            self._large_state_cache.put(head.hash, head)
        return head

    def _apply_entries(
        self, source: RecordSource, row: BeliefRow, head: Head, descending_entries: list[HashedEntry]
    ) -> Head:
        """Apply `descending_entries` to `head` in place, oldest first, then cache and return it."""
        for hashed_entry in reversed(descending_entries):
            head.apply_stored_entry(hashed_entry)
        head.model = _load_model_with_prior(source, row, head.prior_version)
        # Always refer to the current texts, so that a view of an old version cannot expose redacted text.
        head.texts_hash = row.texts_hash
        head.metadata = row.parse_metadata()
        if head.metadata.version > head.version:
            head.metadata = load_metadata(source, row.name, head.version)
        return self.cache_state(head)


def _load_model_with_prior(source: RecordSource, row: BeliefRow, prior_version: int) -> Model:
    """Return the model of the belief in `row`, with the prior that the entry at `prior_version` set."""
    if prior_version == row.prior_version:
        return load_row_model(row)
    record = source.get_records(row.name, [prior_version])[prior_version]
    prior_json = msgspec.json.encode(record.parse_entry().entry.prior).decode()
    return load_model(row.family, row.known, prior_json)
