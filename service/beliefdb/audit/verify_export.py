"""Verify an export file, without a server or a database."""

import io
from collections.abc import Callable, Iterator
from contextlib import closing, suppress

import msgspec
from msgspec import UNSET

from beliefdb.audit.export_jsonl import ExportLine
from beliefdb.audit.export_reader import read_export_lines
from beliefdb.audit.receipt_checker import ReceiptChecker
from beliefdb.audit.results import TrustedReceipts, VerificationResult
from beliefdb.chain.entry import HashedEntry, Receipt
from beliefdb.chain.head import Head
from beliefdb.chain.payload import Payload
from beliefdb.chain.replay import MISSING_ENTRY_MESSAGE, ChainIntegrityError, Replay
from beliefdb.errors import Malformed, Refusal, format_value
from beliefdb.store.replay_index import TemporaryEntryIndex
from beliefdb.validation import strings

EntryCallback = Callable[[Head, HashedEntry, Payload | None], None]

# Has neither an entry nor a receipt, so it differs from every line that `read_export_lines` yields.
_END_OF_FILE = ExportLine()


def verify_export_file(
    file: io.BufferedReader, trusted_receipts: TrustedReceipts, on_entry: EntryCallback | None = None
) -> Iterator[VerificationResult]:
    """Yield one result for each belief in `file`, which may hold several concatenated exports.

    `on_entry` is called with the state, the entry and the payload of each version that passes verification.
    Raise Malformed if the structure of the file is invalid.
    """
    lines = read_export_lines(file)
    belief_names: set[str] = set()
    belief_count = 0  # in the current export
    is_export_complete = False
    with closing(TemporaryEntryIndex()) as entry_index:
        for line_number, line in lines:
            if line.entry is not None:
                name = _parse_belief_name(line.entry, line_number)
                if name in belief_names:
                    raise Malformed(f"line {line_number:,} starts {format_value(name)} a second time")
                belief_names.add(name)
                entry_index.clear()
                verifier = _BeliefVerifier(name, entry_index, trusted_receipts, on_entry)
                while line.entry is not None:
                    verifier.verify_line(line.entry, line)
                    line_number, line = next(lines, (line_number, _END_OF_FILE))
                if line.receipt is UNSET:
                    yield verifier.build_result(closing_receipt=None)
                    return
                yield verifier.build_result(line.receipt)
                belief_count += 1
            elif isinstance(line.receipt, Receipt):
                quoted_name = format_value(line.receipt.name)
                raise Malformed(f"line {line_number:,} has a receipt for {quoted_name}, but no entries")

            # On both paths, `line` is a receipt line here.
            is_export_complete = not line.more
            if is_export_complete:
                if belief_count != line.beliefs:
                    raise Malformed(
                        f"line {line_number:,} declares {line.beliefs:,} beliefs, "
                        f"but the file has {belief_count:,}"
                    )
                belief_count = 0
    if not is_export_complete:
        if belief_count == 0:
            raise Malformed("the export is empty")
        raise Malformed("the export is truncated: more beliefs should follow")


class _BeliefVerifier:
    """Verify the lines of one belief. After the first error, its remaining lines are skipped."""

    def __init__(
        self,
        name: str,
        entry_index: TemporaryEntryIndex,
        trusted_receipts: TrustedReceipts,
        on_entry: EntryCallback | None,
    ) -> None:
        """Start at version 0 of belief `name`. `entry_index` must be empty."""
        self._name = name
        self._entry_index = entry_index
        self._on_entry = on_entry
        self._replay = Replay(name, entry_index)
        self._receipt_checker = ReceiptChecker(trusted_receipts.get(name, ()))
        self._latest_receipt: Receipt | None = None
        self._error: ChainIntegrityError | None = None

    def verify_line(self, entry_text: str, line: ExportLine) -> None:
        """Verify an entry line, whose `entry` is `entry_text`. An error is saved for `build_result`."""
        if self._error is not None:
            return
        payload = None if line.payload is None else line.payload.to_payload()
        try:
            hashed_entry = self._replay.verify_entry(entry_text, line.hash, payload, line.redacted_by)
            self._entry_index.add_entry(hashed_entry.entry)
            self._receipt_checker.check_entry(hashed_entry)
        except ChainIntegrityError as error:
            self._error = error
            return
        self._latest_receipt = hashed_entry.to_receipt()
        if self._on_entry is not None and self._replay.head is not None:
            self._on_entry(self._replay.head, hashed_entry, payload)

    def build_result(self, closing_receipt: Receipt | None) -> VerificationResult:
        """Return the belief's result. `closing_receipt` is the receipt that follows its last entry line."""
        if self._error is not None:
            return VerificationResult(self._name, error=self._error)
        try:
            self._check_chain_end(closing_receipt)
        except ChainIntegrityError as error:
            return VerificationResult(self._name, error=error)
        return VerificationResult(self._name, entry_count=self._replay.next_version)

    def _check_chain_end(self, closing_receipt: Receipt | None) -> None:
        """Check `closing_receipt` against the last entry, and that no redaction or receipt is pending."""
        last_version = self._replay.next_version - 1
        if closing_receipt is None:
            raise ChainIntegrityError(
                last_version + 1, "the export is truncated: it does not end with a receipt"
            )
        if closing_receipt.version > last_version:
            raise ChainIntegrityError(last_version + 1, MISSING_ENTRY_MESSAGE)
        if closing_receipt != self._latest_receipt:
            raise ChainIntegrityError(last_version, "the closing receipt does not match the last entry")
        self._replay.check_no_pending_redactions()
        self._receipt_checker.check_none_remaining(last_version)


def _parse_belief_name(entry_text: str, line_number: int) -> str:
    """Return the `name` field of `entry_text`. Raise Malformed unless it is a valid, normalized name."""
    with suppress(msgspec.DecodeError, RecursionError, Refusal):
        match msgspec.json.decode(entry_text):
            case {"name": str(name)} if strings.validate_name(name) == name:
                return name
    raise Malformed(f"line {line_number:,} starts a belief, but its entry has no valid name")
