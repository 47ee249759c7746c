"""Define the state at the head of a chain, and the transition that produces the next entry."""

from datetime import datetime, timedelta
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from beliefdb.chain.entry import Entry, EntryKind, HashedEntry, Origin, hash_entry
from beliefdb.chain.metadata import NO_METADATA, Metadata, MetadataOutline
from beliefdb.chain.payload import Payload, parse_texts
from beliefdb.errors import Archived, Invalid, format_value
from beliefdb.stats.families.model import Model
from beliefdb.stats.numerics import exact_sums
from beliefdb.stats.numerics.exact_sums import Statistics

# Totals of up to this many numbers are written into every entry, which makes each one a checkpoint.
_MAX_SMALL_STATE_NUMBERS = 64
# Converts the length of entry text into a count of numbers, to compare it with the size of the totals.
_ENTRY_BYTES_PER_NUMBER = 32
# A short entry can take as long to replay as a whole matrix, so matrices also get periodic checkpoints.
_MATRIX_CHECKPOINT_INTERVAL = 32
# An entry has `clock_at` if the clock is more than this behind `recorded_at`. This is part of the format.
_CLOCK_TOLERANCE = timedelta(seconds=1)


class Change(Struct, frozen=True):
    """Describe the write that a caller requests. `Head.apply_change` derives the rest of the entry."""

    kind: EntryKind
    statistics: Statistics | None = None
    batch: dict[str, Any] | None = None
    payload: str | None = None  # the payload's digest
    key: str | None = None
    observed_at: datetime | None = None
    actor: str | None = None
    key_turn: int = 0
    retracts: int | None = None
    withdrawn: Statistics | None = None
    redacts: int | None = None
    model: Model | None = None  # the model with the new prior; set only for "revise_prior"
    is_purged: bool = False
    metadata: MetadataOutline | None = None
    revision: int | None = None
    origin: Origin | None = None

    def needs_format_2(self) -> bool:
        """Return whether format 1 lacks the kind or a field of this change."""
        has_new_field = self.is_purged or self.metadata or self.origin or self.revision is not None
        return self.kind == "purge" or bool(has_new_field)


class Head(Struct):
    """Hold the state of a belief at one version.

    The methods mutate the state in place, because large totals are expensive to copy. Call `copy` before
    mutating a head that may be shared, such as a cached one.
    """

    name: str
    model: Model
    totals: Statistics
    recorded_at: datetime
    version: int = -1
    hash: str = ""
    prior_version: int = 0
    bytes_since_checkpoint: int = 0  # the total text length of the entries after the last checkpoint
    # The hash of the last entry that may have changed the description or the rationale.
    texts_hash: str | None = None
    archived: bool = False
    metadata: Metadata = NO_METADATA

    def copy(self) -> Head:
        """Return a copy that can be mutated without affecting this head."""
        return replace(self, totals=exact_sums.copy_statistics(self.totals))

    def append_change(self, change: Change, now: datetime) -> HashedEntry:
        """Apply `change`, advance to the resulting entry, and return that entry."""
        hashed_entry = hash_entry(self.apply_change(change, now))
        self.advance_to(hashed_entry)
        return hashed_entry

    def apply_change(
        self, change: Change, now: datetime, is_checkpoint: bool | None = None, allows_packing: bool = True
    ) -> Entry:
        """Apply `change` to the totals and the model, and return its entry. Call `advance_to` next.

        Writes and replay share this method, so that they cannot diverge. Replay passes `is_checkpoint` to
        match the stored entry; if it is None, the checkpoint policy decides. It passes `allows_packing` as
        False for an entry of format 1, whose matrices are tables whatever their size.
        """
        self.check_accepts_write(change.kind)
        self._update_totals(change)
        if change.model is not None:
            self.model.family.validate_prior_revision(self.model.prior, change.model.prior, self.totals)
            self.model = change.model
            self.prior_version = self.version + 1

        family = self.model.family
        prior = self.model.prior
        is_creation = change.kind == "create"
        if is_checkpoint is None:
            is_checkpoint = is_creation or self._is_checkpoint_due(change)
        statistics = withdrawn = totals = None
        if change.statistics is not None:
            statistics = exact_sums.encode_statistics(change.statistics, allows_packing)
        if change.withdrawn is not None:
            withdrawn = exact_sums.encode_statistics(change.withdrawn, allows_packing)
        if is_checkpoint:
            totals = exact_sums.encode_statistics(self.totals, allows_packing)
        has_matrix = exact_sums.PRODUCTS_FIELD in self.totals
        is_packed = has_matrix and any(map(exact_sums.has_packed_matrix, (statistics, withdrawn, totals)))
        has_posterior = totals is not None and not is_packed and self._is_small_with(totals)
        is_clock_behind = self.recorded_at - now > _CLOCK_TOLERANCE
        is_purge = change.kind == "purge"
        return Entry(
            format=2 if is_clock_behind or is_packed or change.needs_format_2() else 1,
            rules=family.rules,
            name=self.name,
            version=self.version + 1,
            kind=change.kind,
            previous_hash=self.hash or None,
            prior_version=self.prior_version,
            recorded_at=max(now, self.recorded_at),
            observed_at=change.observed_at,
            actor=change.actor,
            key=change.key,
            key_turn=change.key_turn,
            retracts=change.retracts,
            redacts=change.redacts,
            family=family.name if is_creation else None,
            known=family.known if is_creation else None,
            prior=prior if is_creation or change.model is not None else None,
            batch=change.batch,
            payload=change.payload,
            statistics=statistics,
            withdrawn=withdrawn,
            totals=totals,
            posterior=family.compute_posterior(prior, self.totals) if has_posterior else None,
            clock_at=now if is_clock_behind else None,
            purged=change.is_purged,
            archived=is_purge and self.archived,
            metadata=change.metadata,
            revision=change.revision,
            origin=change.origin,
        )

    def check_accepts_write(self, kind: EntryKind) -> None:
        """Raise Archived or Invalid if the belief's archive status does not allow an entry of `kind`."""
        if self.archived and kind not in ("unarchive", "purge"):
            raise Archived(
                f"{format_value(self.name)} is archived, so it accepts no writes until it is unarchived"
            )
        if kind == "unarchive" and not self.archived:
            raise Invalid(f"{format_value(self.name)} is not archived")

    def advance_to(self, hashed_entry: HashedEntry) -> None:
        """Make `hashed_entry` the latest entry. The totals and the model must already include its change."""
        entry = hashed_entry.entry
        self.version = entry.version
        self.hash = hashed_entry.hash
        self.recorded_at = entry.recorded_at
        self.prior_version = entry.prior_version
        self.archived = entry.kind == "archive" or entry.archived
        sets_prior_with_texts = entry.payload is not None and entry.prior is not None
        if sets_prior_with_texts or entry.redacts is not None or entry.kind == "update_metadata":
            self.texts_hash = hashed_entry.hash
        if entry.totals is None:
            self.bytes_since_checkpoint += len(hashed_entry.text)
        else:
            self.bytes_since_checkpoint = 0

    def advance_metadata(self, entry: Entry, payload: Payload | None) -> None:
        """Apply the metadata that `entry` sets or redacts. Only this part of the state needs `payload`."""
        if entry.metadata is not None:
            texts = parse_texts(payload.texts if payload else None)
            self.metadata = self.metadata.apply_outline(entry.version, entry.metadata, texts)
        elif entry.redacts is not None:
            self.metadata = self.metadata.apply_redaction(entry.redacts)

    def apply_stored_entry(self, hashed_entry: HashedEntry) -> None:
        """Apply a stored entry without verifying it. It must be a checkpoint or the next version."""
        entry = hashed_entry.entry
        if entry.totals is not None:
            self.totals = exact_sums.decode_statistics(entry.totals)
        else:
            if entry.withdrawn is not None:
                self._subtract_from_totals(exact_sums.decode_statistics(entry.withdrawn))
            if entry.statistics is not None:
                exact_sums.add_in_place(self.totals, exact_sums.decode_statistics(entry.statistics))
        if entry.kind == "revise_prior":
            self.model = self.model.with_prior(entry.prior)
        self.advance_to(hashed_entry)

    def is_small(self) -> bool:
        """Return whether the totals and the prior are both small enough to store with every version."""
        return self._is_small_with(self.totals)

    def _is_small_with(self, totals: Statistics) -> bool:
        """Return whether the prior and `totals`, which can be encoded as tables, are both small."""
        return (
            max(exact_sums.count_numbers(totals), self.model.prior_number_count) <= _MAX_SMALL_STATE_NUMBERS
        )

    def _update_totals(self, change: Change) -> None:
        """Subtract `change.withdrawn` from the totals, then validate and add `change.statistics`.

        Subtracting first lets a replacement use the category slots that the replaced batch frees.
        """
        if change.withdrawn is not None:
            self._subtract_from_totals(change.withdrawn)
        if change.statistics is not None:
            self.model.family.validate_statistics(self.model.prior, self.totals, change.statistics)
            exact_sums.add_in_place(self.totals, change.statistics)

    def _subtract_from_totals(self, statistics: Statistics) -> None:
        """Subtract `statistics` from the totals in place."""
        exact_sums.add_in_place(self.totals, exact_sums.scale_statistics(statistics, -1))

    def _is_checkpoint_due(self, change: Change) -> bool:
        """Return whether the entry for `change` should include the totals.

        Large totals are written once the entries since the last checkpoint are at least as large as they
        are. That bounds the length of every replay and adds little storage. The batch in `change` counts
        too, so that a large batch pays for the checkpoint instead of the small batch after it.
        """
        totals_size = exact_sums.count_numbers(self.totals)
        if totals_size <= _MAX_SMALL_STATE_NUMBERS:
            return True
        statistics = change.statistics or {}
        if exact_sums.PRODUCTS_FIELD in self.totals and (self.version + 1) % _MATRIX_CHECKPOINT_INTERVAL == 0:
            is_cheap_to_replay = statistics.get("n") == 1 and change.withdrawn is None
            if not is_cheap_to_replay:
                return True
        batch_size = exact_sums.count_independent_numbers(statistics)
        size_since_checkpoint = self.bytes_since_checkpoint // _ENTRY_BYTES_PER_NUMBER + 2 * batch_size
        return totals_size <= size_since_checkpoint


def create_initial_head(name: str, model: Model, now: datetime) -> Head:
    """Return the state of belief `name` before version 0, with empty totals."""
    return Head(name, model, model.family.create_empty_statistics(), now)
