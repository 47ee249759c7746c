"""Replay a chain: recompute every entry from the prior, and compare it with the stored entry."""

from typing import Any, Protocol

import msgspec
from msgspec.structs import astuple, replace

from beliefdb.chain.entry import (
    BATCH_KINDS,
    ERASING_KINDS,
    LATEST_FORMAT,
    METADATA_KINDS,
    RETRACTING_KINDS,
    Entry,
    HashedEntry,
    compute_hash,
    parse_entry,
)
from beliefdb.chain.head import Change, Head, create_initial_head
from beliefdb.chain.metadata import EMPTY_OUTLINE
from beliefdb.chain.payload import Payload, get_posted_batch, parse_texts
from beliefdb.chain.rules import get_model_with_rules
from beliefdb.errors import Refusal, Unavailable
from beliefdb.stats.families import AnyFamily
from beliefdb.stats.families.model import define_model
from beliefdb.stats.numerics import exact_sums
from beliefdb.stats.numerics.exact_sums import Statistics
from beliefdb.validation.json_decoder import convert_value

DUPLICATE_KEY_MESSAGE = "the entry's key is counted twice"
MISSING_ENTRY_MESSAGE = "the entry is missing"
_MISSING_PAYLOAD_MESSAGE = "the entry's payload is missing, and no entry redacts it"

# The exceptions that processing a corrupt entry can raise. DecodeError is listed separately because it
# subclasses ValueError only in newer releases of msgspec.
CORRUPTION_ERRORS = (
    msgspec.DecodeError,
    ArithmeticError,
    AttributeError,
    LookupError,
    RecursionError,
    TypeError,
    ValueError,
    Refusal,
)


class ChainIntegrityError(Exception):
    """Report that a chain fails verification at `version`. The message is the reason."""

    def __init__(self, version: int, reason: str) -> None:
        super().__init__(reason)
        self.version = version


class IndexedEntry(msgspec.Struct, frozen=True):
    """Hold what replay needs from an earlier entry to verify a retraction or a reused key."""

    version: int
    statistics: dict[str, Any] | None
    retracted_by: int | None
    revision: int | None


class EntryIndex(Protocol):
    """Look up the earlier entries of one belief, which may be too many to hold in memory.

    An implementation must enforce that each pair of `key` and `key_turn` is unique.
    """

    def get_by_version(self, version: int) -> IndexedEntry | None:
        """Return the entry at `version`, or None if there is none."""

    def get_by_key(self, key: str, turn: int) -> IndexedEntry | None:
        """Return the entry that has `key` and whose `key_turn` is `turn`, or None if there is none."""


class Replay:
    """Verify the entries of one belief, which the caller passes to `verify_entry` in version order."""

    def __init__(self, name: str, entry_index: EntryIndex, head: Head | None = None) -> None:
        """Start at version 0 of belief `name`, or resume after `head` if there is one."""
        self._name = name
        self._entry_index = entry_index
        # Maps the version of each expected redaction to the earlier version whose payload is missing.
        self._pending_redactions: dict[int, int] = {}
        # The versions of the purged batches that no "purge" entry has named yet.
        self._pending_purges: set[int] = set()
        self.head = head

    @property
    def next_version(self) -> int:
        """Return the version that the next entry must have."""
        return 0 if self.head is None else self.head.version + 1

    def verify_entry(
        self, text: str, stored_hash: str, payload: Payload | None, redacted_by: int | None
    ) -> HashedEntry:
        """Verify the stored entry `text`, advance `head` to it, and return it parsed.

        `redacted_by` is the version of the entry that is claimed to have erased this entry's payload.
        Raise ChainIntegrityError if the entry is invalid.
        """
        try:
            if compute_hash(text) != stored_hash:
                raise self._create_error("the entry's text does not match its stored hash")
            hashed_entry = parse_entry(text, stored_hash)
            entry = hashed_entry.entry
            self._check_format_and_version(entry)
            self._check_payload(entry, payload, redacted_by)
            head = self.head or self._create_initial_head(entry)
            head.model = get_model_with_rules(head.model, entry.rules)
            change = self._rebuild_change(head, entry, payload)
            is_checkpoint = entry.totals is not None
            expected = head.apply_change(change, entry.get_clock_time(), is_checkpoint, entry.format > 1)
            # Identical text is the fast path. Different text may still encode an equivalent entry.
            if msgspec.json.encode(expected).decode() != text:
                self._compare_entries(entry, expected, head.model.family.tolerance)
        except Unavailable:
            # The entry index could not be read, which says nothing about the entry.
            raise
        except CORRUPTION_ERRORS as error:
            raise self._create_error(f"the entry cannot be replayed: {error}") from error
        head.advance_to(hashed_entry)
        head.advance_metadata(entry, payload)
        self.head = head
        return hashed_entry

    def check_no_pending_redactions(self) -> None:
        """Check, after the chain's last entry, that an entry accounts for each erased payload and batch."""
        if self._pending_redactions:
            raise ChainIntegrityError(min(self._pending_redactions.values()), _MISSING_PAYLOAD_MESSAGE)
        self.check_no_pending_purges()

    def check_no_pending_purges(self) -> None:
        """Check that an entry has recorded the purge of each purged batch so far."""
        if self._pending_purges:
            raise ChainIntegrityError(min(self._pending_purges), "no entry records the purge of this batch")

    def _check_format_and_version(self, entry: Entry) -> None:
        """Check that `entry` has a supported format and is the next version."""
        if not 1 <= entry.format <= LATEST_FORMAT:
            raise self._create_error(f"the entry has format {entry.format}, unknown to this release")
        if entry.version != self.next_version:
            raise self._create_error(f"{MISSING_ENTRY_MESSAGE}; the next entry has version {entry.version}")

    def _check_payload(self, entry: Entry, payload: Payload | None, redacted_by: int | None) -> None:
        """Check `payload` against the entry's digest, and match each missing payload with a redaction."""
        erased_version = self._pending_redactions.pop(entry.version, None)
        if erased_version is not None and erased_version != entry.redacts:
            raise ChainIntegrityError(erased_version, _MISSING_PAYLOAD_MESSAGE)
        if payload is not None:
            if payload.compute_digest() != entry.payload:
                raise self._create_error("the payload does not match the digest in the entry")
            if redacted_by is not None:
                raise self._create_error("the payload is still stored although the entry was redacted")
        elif entry.payload is not None:
            if redacted_by is None or redacted_by in self._pending_redactions:
                raise self._create_error(_MISSING_PAYLOAD_MESSAGE)
            self._pending_redactions[redacted_by] = entry.version

    def _create_initial_head(self, first_entry: Entry) -> Head:
        """Return the state before version 0, with the model that `first_entry` defines."""
        if first_entry.kind != "create" or first_entry.totals is None:
            raise self._create_error('the first entry is not a "create" entry with totals')
        model = define_model(first_entry.family or "", first_entry.known, first_entry.prior)
        return create_initial_head(self._name, model, first_entry.recorded_at)

    def _rebuild_change(self, head: Head, entry: Entry, payload: Payload | None) -> Change:
        """Return the change that would have produced `entry`.

        Only the fields that `entry.kind` allows are copied, so any other field fails the comparison.
        """
        kind = entry.kind
        if kind == "create" and self.head is not None:
            raise self._create_error("the belief is created a second time")
        if kind in ERASING_KINDS and not _is_earlier_version(entry.redacts, entry.version):
            raise self._create_error("the entry does not redact an earlier version")
        if kind == "purge":
            self._check_purge(head.model.family, entry)
        if kind in METADATA_KINDS:
            self._check_metadata(head, entry, payload)

        has_batch = kind in BATCH_KINDS
        has_retraction = kind in RETRACTING_KINDS
        statistics = self._recompute_statistics(head.model.family, entry, payload) if has_batch else None
        if entry.key_turn != 0 or kind == "replace":
            self._check_key_reuse(entry)
        return Change(
            kind=kind,
            statistics=statistics,
            batch=entry.batch if has_batch else None,
            payload=entry.payload,
            key=entry.key,
            observed_at=entry.observed_at if has_batch else None,
            actor=entry.actor,
            key_turn=entry.key_turn,
            retracts=entry.retracts if has_retraction else None,
            withdrawn=self._load_retracted_statistics(entry) if has_retraction else None,
            redacts=entry.redacts if kind in ERASING_KINDS else None,
            model=head.model.with_prior(entry.prior) if kind == "revise_prior" else None,
            is_purged=entry.purged and has_batch,
            metadata=entry.metadata if kind in METADATA_KINDS else None,
            revision=entry.revision if has_batch and entry.key is not None else None,
            origin=entry.origin if has_batch or has_retraction else None,
        )

    def _check_metadata(self, head: Head, entry: Entry, payload: Payload | None) -> None:
        """Check that the outline in `entry` accounts for the texts of `payload` and of earlier entries."""
        outline = entry.metadata or (EMPTY_OUTLINE if entry.kind == "create" else None)
        is_redacted = payload is None and entry.payload is not None
        texts = None if is_redacted else parse_texts(payload.texts if payload else None)
        if outline is None or not outline.is_successor_of(head.metadata.outline, entry.version, texts):
            raise self._create_error(
                "the entry's metadata does not match its payload and the earlier entries"
            )

    def _check_purge(self, family: AnyFamily, entry: Entry) -> None:
        """Check that the batch that the "purge" entry `entry` names is empty, and mark it as recorded."""
        target = self._entry_index.get_by_version(entry.redacts or 0)
        empty_statistics = exact_sums.encode_statistics(family.create_empty_statistics())
        if target is None or target.statistics != empty_statistics:
            raise self._create_error("the entry does not name a purged batch")
        self._pending_purges.discard(target.version)

    def _recompute_statistics(self, family: AnyFamily, entry: Entry, payload: Payload | None) -> Statistics:
        """Return the statistics of the entry's batch, recomputed from the posted data.

        Return the stored statistics instead if the raw values were erased, or if the two agree within
        `family.tolerance`, which allows for floating-point differences between processors.
        """
        if entry.purged:
            if entry.batch is not None or entry.payload is not None:
                raise self._create_error("the entry still has data although it was purged")
            self._pending_purges.add(entry.version)
            return family.create_empty_statistics()

        are_values_erased = entry.batch is None and entry.payload is not None and payload is None
        if are_values_erased:
            stored = exact_sums.decode_statistics(entry.statistics or {})
            if stored.keys() != family.create_empty_statistics().keys():
                raise self._create_error("the entry's statistics do not have the fields of its family")
            return stored

        batch = convert_value(get_posted_batch(family, entry.batch, payload), family.batch_type)
        recomputed = family.summarize_batch(batch)
        if family.tolerance:
            stored = exact_sums.decode_statistics(entry.statistics or {})
            if family.are_statistics_close(stored, recomputed):
                return stored
        return recomputed

    def _load_retracted_statistics(self, entry: Entry) -> Statistics:
        """Return the statistics of the batch that `entry` retracts, which no other entry may retract."""
        target = None
        if entry.retracts is not None and _is_earlier_version(entry.retracts, entry.version):
            target = self._entry_index.get_by_version(entry.retracts)
        if target is None or target.statistics is None or target.retracted_by not in (None, entry.version):
            raise self._create_error("the entry does not retract an active batch")
        return exact_sums.decode_statistics(target.statistics)

    def _check_key_reuse(self, entry: Entry) -> None:
        """Check that the previous batch with the entry's key is retracted, by `entry` or before it."""
        previous = None if entry.key is None else self._entry_index.get_by_key(entry.key, entry.key_turn - 1)
        if previous is None or entry.kind not in BATCH_KINDS:
            raise self._create_error("the entry's key has no earlier batch")
        if entry.kind == "replace":
            is_previous_retracted = previous.version == entry.retracts
        else:
            is_previous_retracted = _is_earlier_version(previous.retracted_by, entry.version)
        if not is_previous_retracted:
            raise self._create_error(DUPLICATE_KEY_MESSAGE)
        if previous.revision is not None and (entry.revision or 0) <= previous.revision:
            raise self._create_error("the entry's revision is not above that of its key's previous batch")

    def _compare_entries(self, stored: Entry, expected: Entry, tolerance: float) -> None:
        """Check that the entries are equal field by field, allowing `tolerance` in the posterior."""
        # These three fields hold structs in `expected`, but plain JSON values in `stored`.
        known, prior, posterior = msgspec.to_builtins((expected.known, expected.prior, expected.posterior))
        if exact_sums.is_close(stored.posterior, posterior, tolerance):
            posterior = stored.posterior
        comparable = replace(expected, known=known, prior=prior, posterior=posterior)
        if field := find_first_difference(stored, comparable):
            raise self._create_error(f"the entry's {field} does not match the replayed value")

    def _create_error(self, reason: str) -> ChainIntegrityError:
        """Return an error located at the version that is being verified."""
        return ChainIntegrityError(self.next_version, reason)


def _is_earlier_version(candidate: object, version: int) -> bool:
    """Return whether `candidate` is a version before `version`. A corrupt SQLite column can have any type."""
    return isinstance(candidate, int) and 0 <= candidate < version


def find_first_difference(stored: msgspec.Struct, expected: msgspec.Struct) -> str | None:
    """Return the name of the first field that differs between two structs of one type, or None."""
    if stored == expected:
        return None
    fields = zip(stored.__struct_fields__, astuple(stored), astuple(expected), strict=True)
    return next(field for field, stored_value, expected_value in fields if stored_value != expected_value)
