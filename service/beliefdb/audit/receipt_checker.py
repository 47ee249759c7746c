"""Check a chain against the receipts that an auditor saved."""

from collections import defaultdict
from collections.abc import Iterable

from beliefdb.chain.entry import HashedEntry
from beliefdb.chain.replay import ChainIntegrityError


class ReceiptChecker:
    """Compare one belief's entries with its trusted receipts, and track the receipts not yet compared."""

    def __init__(self, receipts: Iterable[tuple[int, str]] = ()) -> None:
        """Index `receipts`, which are pairs of version and hash."""
        self._unchecked_hashes: dict[int, set[str]] = defaultdict(set)
        self._first_purged_version: int | None = None
        for version, receipt_hash in receipts:
            self._unchecked_hashes[version].add(receipt_hash.lower())

    def check_entry(self, hashed_entry: HashedEntry) -> None:
        """Call `check_hash` for the next entry of the chain."""
        if hashed_entry.entry.purged and self._first_purged_version is None:
            self._first_purged_version = hashed_entry.entry.version
        self.check_hash(hashed_entry.entry.version, hashed_entry.hash)

    def check_hash(self, version: int, entry_hash: str) -> None:
        """Check that every receipt for `version` has `entry_hash`, and mark those receipts as checked."""
        receipt_hashes = self._unchecked_hashes.pop(version, None)
        if receipt_hashes is not None and receipt_hashes != {entry_hash}:
            reason = "the entry does not have the receipt's hash"
            if self._first_purged_version is not None and self._first_purged_version <= version:
                reason += f"; the chain was rebuilt without the batch of version {self._first_purged_version}"
            raise ChainIntegrityError(version, reason)

    def list_unchecked_versions(self) -> list[int]:
        """Return, in ascending order, the versions whose receipts have not been checked."""
        return sorted(self._unchecked_hashes)

    def check_none_remaining(self, max_version: int) -> None:
        """Check that no receipt remains after the whole chain, which ends at `max_version`, was checked."""
        if self._unchecked_hashes:
            version = min(self._unchecked_hashes)
            raise ChainIntegrityError(
                max_version + 1, f"the receipt is for version {version}, but the chain ends at {max_version}"
            )
