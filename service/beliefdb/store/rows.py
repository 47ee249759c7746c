"""Define the row types of the tables, and build them from the hash chain's types.

The fields of `BeliefRow`, `HistoryRow` and `TokenRow` have the names and the order of their tables' columns.
"""

from typing import Any, Self

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from beliefdb.chain.entry import Entry, HashedEntry, Receipt, parse_entry
from beliefdb.chain.metadata import Metadata, encode_metadata, parse_metadata
from beliefdb.chain.payload import Payload
from beliefdb.store.batch_compression import compress_batch, decompress_batch
from beliefdb.validation import timestamps
lazy from beliefdb.chain.head import Head

# The columns of `beliefs` that every batch changes.
STATE_COLUMNS = ("version", "hash", "recorded_at", "totals", "hyperparameters")
# The other mutable columns. They are updated separately, because they can be large and rarely change.
METADATA_COLUMNS = ("archived", "prior_version", "prior", "texts_hash", "metadata")


class BeliefRow(Struct, frozen=True):
    """Represent a row of `beliefs`: the latest version of one belief."""

    name: str
    version: int
    hash: str
    recorded_at: int
    totals: str | None
    hyperparameters: str | None
    archived: bool
    family: str
    known: str
    prior_version: int
    prior: str
    texts_hash: str | None
    metadata: str | None

    @classmethod
    def from_head(cls, head: Head, latest_entry: Entry) -> Self:
        """Build the row for `head`, whose last entry is `latest_entry`. A large state is left out."""
        is_large_state = latest_entry.posterior is None
        return cls(
            name=head.name,
            version=head.version,
            hash=head.hash,
            recorded_at=timestamps.to_microseconds(head.recorded_at),
            totals=None if is_large_state else _encode_json(latest_entry.totals),
            hyperparameters=None if is_large_state else _encode_json(latest_entry.posterior),
            archived=head.archived,
            family=head.model.family.name,
            known=head.model.known_json,
            prior_version=head.prior_version,
            prior=head.model.prior_json,
            texts_hash=head.texts_hash,
            metadata=encode_metadata(head.metadata),
        )

    def parse_metadata(self) -> Metadata:
        """Return the belief's current labels, display names and alert rule."""
        return parse_metadata(self.metadata)

    def to_receipt(self) -> Receipt:
        """Return the receipt of the belief's latest version."""
        return Receipt(self.name, self.version, self.hash, timestamps.from_microseconds(self.recorded_at))

    def get_state_values(self) -> dict[str, Any]:
        """Return the primary key and the values of `STATE_COLUMNS`, by column name."""
        return {
            "name": self.name,
            "version": self.version,
            "hash": self.hash,
            "recorded_at": self.recorded_at,
            "totals": self.totals,
            "hyperparameters": self.hyperparameters,
        }

    def get_metadata_values(self) -> dict[str, Any]:
        """Return the primary key and the values of `METADATA_COLUMNS`, by column name."""
        return {
            "name": self.name,
            "archived": self.archived,
            "prior_version": self.prior_version,
            "prior": self.prior,
            "texts_hash": self.texts_hash,
            "metadata": self.metadata,
        }


class ChainHead(Struct, frozen=True, gc=False):
    """Hold the receipt in a belief's row, and its highest stored version, which differs only after damage."""

    name: str
    version: int
    hash: str
    recorded_at: int
    max_version: int

    def to_receipt(self) -> Receipt:
        """Return the receipt in the belief's row."""
        return Receipt(self.name, self.version, self.hash, timestamps.from_microseconds(self.recorded_at))


class HistoryRow(Struct, frozen=True, gc=False):
    """Represent a row of `history`: an entry's text and hash, and copies of the fields that queries use."""

    name: str
    version: int
    kind: str
    key: str | None
    key_turn: int
    retracts: int | None
    redacts: int | None
    recorded_at: int
    observed_at: int | None
    hash: str
    statistics: str | None
    entry: str
    import_id: str | None
    import_batch_delta: int | None

    @classmethod
    def from_entry(cls, hashed_entry: HashedEntry) -> Self:
        """Build the row that stores `hashed_entry`."""
        entry = hashed_entry.entry
        observed_at = entry.get_observation_time()
        import_id = import_batch_delta = None
        if (origin := entry.origin) and origin.run_length:
            import_id = origin.undoes or origin.import_id
            import_batch_delta = -origin.run_length if origin.undoes else origin.run_length
        return cls(
            name=entry.name,
            version=entry.version,
            kind=entry.kind,
            key=entry.key,
            key_turn=entry.key_turn,
            retracts=entry.retracts,
            redacts=entry.redacts,
            recorded_at=timestamps.to_microseconds(entry.recorded_at),
            observed_at=None if observed_at is None else timestamps.to_microseconds(observed_at),
            hash=hashed_entry.hash,
            statistics=None if entry.statistics is None else _encode_json(entry.statistics),
            entry=hashed_entry.text,
            import_id=import_id,
            import_batch_delta=import_batch_delta,
        )


class EntrySize(Struct, frozen=True, gc=False):
    """Describe a stored entry by whether it has totals, and by the length of its statistics."""

    version: int
    hash: str
    is_checkpoint: bool
    statistics_length: int


class Record(Struct, frozen=True, gc=False):
    """Combine a history row with the columns of its payload and the versions of its corrections.

    `batch` is in its stored form. If it is large, it is None until `Queries.load_full_record` fetches it.
    """

    row: HistoryRow
    salt: str | None = None
    texts: str | None = None
    batch: bytes | None = None
    # The version of the entry that retracted this entry's batch.
    retracted_by: int | None = None
    # The version of the entry that erased this entry's payload.
    redacted_by: int | None = None

    @classmethod
    def from_entry(cls, hashed_entry: HashedEntry, payload: Payload | None) -> Self:
        """Build the record that stores `hashed_entry` and its `payload`."""
        row = HistoryRow.from_entry(hashed_entry)
        if payload is None:
            return cls(row)
        return cls(row, payload.salt, payload.texts, compress_batch(payload.batch))

    def parse_entry(self) -> HashedEntry:
        """Parse the stored text of the entry."""
        return parse_entry(self.row.entry, self.row.hash)

    def apply_correction(self, correction: Entry) -> Self:
        """Return a copy of this record as retracted or redacted by the entry `correction`."""
        if correction.redacts is None:
            return replace(self, retracted_by=correction.version)
        return replace(self, salt=None, texts=None, batch=None, redacted_by=correction.version)

    def is_partial(self) -> bool:
        """Return whether the record has a payload whose batch has not been fetched."""
        return self.salt is not None and self.batch is None

    def get_payload(self) -> Payload | None:
        """Return the payload, or None if there is none, it is redacted, or the record is partial."""
        if self.salt is None or self.texts is None or self.batch is None:
            return None
        return Payload(self.salt, self.texts, decompress_batch(self.batch))


class TokenRow(Struct, frozen=True):
    """Represent a row of `tokens`. The field `rights` holds the token's highest permission."""

    name: str
    hash: str
    rights: str
    prefix: str
    created_at: int
    revoked_at: int | None = None


def _encode_json(value: object) -> str:
    """Return `value` as JSON text."""
    return msgspec.json.encode(value).decode()
