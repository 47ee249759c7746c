"""Define an entry: one version of a belief, as it is stored and hashed. docs/format.md specifies it."""

import hashlib
from datetime import datetime
from typing import Annotated, Any, Literal

import msgspec

from beliefdb import limits
from beliefdb.chain.metadata import MetadataOutline
from beliefdb.schemas.query_parameters import Version

# An entry has the lowest format that can express it, so most entries have format 1.
LATEST_FORMAT = 2

EntryKind = Literal[
    "create",
    "observe",
    "replace",
    "retract",
    "revise_prior",
    "redact",
    "archive",
    "unarchive",
    "purge",
    "update_metadata",
]

# The kinds of entry that add a batch to the totals, and those that subtract an earlier batch.
BATCH_KINDS = ("observe", "replace")
RETRACTING_KINDS = ("retract", "replace")
# The kinds of entry that can set metadata.
METADATA_KINDS = ("create", "update_metadata")
# The kinds of entry whose field `redacts` names an earlier entry that has lost its payload.
ERASING_KINDS = ("redact", "purge")


class Origin(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    """Identify the import that wrote a batch, or that an entry undoes. This is hashed, as `Entry` is.

    A run is the consecutive entries that one request appends to one belief.
    """

    import_id: str | None = None
    lines: tuple[int, int] | None = None  # the line numbers of the batch's first and last rows
    undoes: str | None = None  # the id of an import
    # These are set only in the first entry of a run: its number of batches, and the file's earliest date.
    run_length: Annotated[int, msgspec.Meta(ge=0, le=limits.MAX_BATCHES_PER_REQUEST)] = 0
    start_date: str = ""


class Entry(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Record one version of a belief.

    The JSON encoding of this struct is what is hashed, so never rename or reorder its fields.
    """

    format: int
    rules: int  # the revision number of the family's formulas
    name: str
    version: int
    kind: EntryKind
    previous_hash: str | None
    prior_version: int  # the version of the entry that defines the current prior
    recorded_at: datetime
    # Set only if the request had it, because the idempotency check compares the value as it was sent.
    observed_at: datetime | None = None
    actor: str | None = None
    key: str | None = None
    key_turn: int = 0  # the number of earlier entries that have the same key
    retracts: int | None = None
    redacts: int | None = None
    family: str | None = None
    known: Any = None
    prior: Any = None
    batch: dict[str, Any] | None = None  # a summary batch as posted; raw values are in the payload
    payload: str | None = None  # the payload's digest
    statistics: dict[str, Any] | None = None
    withdrawn: dict[str, Any] | None = None  # the statistics of the entry at version `retracts`
    totals: dict[str, Any] | None = None  # set only in a checkpoint
    posterior: Any = None  # set only in a checkpoint of a small state

    # The remaining fields need format 2.
    clock_at: datetime | None = None  # the server's time, if `recorded_at` had to be later to stay monotonic
    purged: bool = False  # whether a purge has emptied this entry's batch
    archived: bool = False  # set only in a "purge" entry, which leaves an archived belief archived
    metadata: MetadataOutline | None = None  # all the metadata after this entry, if the entry sets any
    revision: Version | None = None  # the client's number for this batch among those that have `key`
    origin: Origin | None = None

    def get_clock_time(self) -> datetime:
        """Return the time of the write by the server's clock."""
        return self.clock_at or self.recorded_at

    def get_observation_time(self) -> datetime | None:
        """Return `observed_at`, defaulting to the time of the write, or None if the entry has no batch."""
        if self.statistics is None:
            return None
        return self.observed_at or self.get_clock_time()


class Receipt(msgspec.Struct, frozen=True):
    """Identify one version of a belief by its hash.

    A copy stored outside the database proves later that the history up to `version` is unchanged.
    """

    name: str
    version: int
    hash: str
    recorded_at: datetime


class HashedEntry(msgspec.Struct, frozen=True):
    """Hold an entry together with its stored JSON `text` and the `hash` of that text."""

    entry: Entry
    text: str
    hash: str

    def to_receipt(self) -> Receipt:
        """Return the receipt for this entry."""
        return Receipt(self.entry.name, self.entry.version, self.hash, self.entry.recorded_at)


def hash_entry(entry: Entry) -> HashedEntry:
    """Encode `entry` as JSON and hash the text."""
    text = msgspec.json.encode(entry).decode()
    return HashedEntry(entry, text, compute_hash(text))


def parse_entry(text: str, stored_hash: str) -> HashedEntry:
    """Decode the stored entry `text` without checking it against `stored_hash`; replay checks that."""
    return HashedEntry(msgspec.json.decode(text, type=Entry), text, stored_hash)


def compute_hash(text: str) -> str:
    """Return the SHA-256 of the UTF-8 encoding of `text`, in lowercase hexadecimal."""
    return hashlib.sha256(text.encode()).hexdigest()
