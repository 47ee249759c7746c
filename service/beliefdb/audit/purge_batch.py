"""Erase one batch with its statistics, by rebuilding its chain. No HTTP route exposes this operation."""

from functools import partial

from beliefdb.audit.chain_reader import ChainPurgedError, ChainReader
from beliefdb.audit.verify_database import verify_chain
from beliefdb.chain.entry import BATCH_KINDS, Receipt
from beliefdb.chain.head import Change, Head
from beliefdb.chain.payload import Payload, Texts, compute_payload_digest, create_payload
from beliefdb.chain.rebuild import rebuild_entry
from beliefdb.chain.replay import ChainIntegrityError
from beliefdb.chain.rules import get_model_with_rules
from beliefdb.errors import Invalid, format_value
from beliefdb.ledger.state_loader import StateLoader, create_version_not_found_error, load_row_model
from beliefdb.store import Database, Transaction
from beliefdb.store.queries import FIRST_PAGE_SIZE, compute_next_page_size
from beliefdb.store.rows import BeliefRow, HistoryRow, Record
from beliefdb.validation import timestamps
from beliefdb.validation.strings import validate_free_text


def verify_purge_target(database: Database, name: str, version: int) -> BeliefRow:
    """Return the row of belief `name`, after checking that its chain is valid and has a batch at `version`.

    A rebuild recomputes hashes, so on a damaged chain it would conceal the damage.
    """
    chain = ChainReader(database, name)
    try:
        verify_chain(chain)
    except ChainIntegrityError as error:
        raise Invalid(
            f"{format_value(chain.name)} fails verification at version {error.version}, "
            f"so its chain cannot be rebuilt: {error}"
        ) from error
    row = chain.require_row()
    if not 0 <= version <= row.version:
        raise create_version_not_found_error(row.name, version, row.version)
    entry = chain.read_page(version, version, limit=1)[0].parse_entry().entry
    if entry.kind not in BATCH_KINDS:
        raise Invalid(
            f"version {version} has the kind {entry.kind}; expected a batch. `beliefdb redact` erases text"
        )
    if entry.purged:
        raise Invalid(f"version {version} is already purged; `beliefdb db wipe` clears the database's files")
    return row


def purge_batch(database: Database, verified_row: BeliefRow, version: int, reason: str | None) -> Receipt:
    """Rebuild a chain without the batch of `version`, append a "purge" entry, and return its receipt.

    `verified_row` is the result of `verify_purge_target`. The caller must wipe the database's files next.
    """
    payload = create_payload(Texts(reason=validate_free_text(reason, "reason")))
    return database.run_write(partial(_rebuild_chain, verified_row, version, payload))


def _rebuild_chain(
    verified_row: BeliefRow, version: int, payload: Payload | None, transaction: Transaction
) -> Receipt:
    """Lock the belief, rewrite its entries from `version` on, and append the entry that records this."""
    name = verified_row.name
    row = transaction.lock_beliefs([name]).get(name)
    verified_record = transaction.get_record(name, verified_row.version)
    if row is None or verified_record is None or verified_record.row.hash != verified_row.hash:
        raise ChainPurgedError.for_belief(name)

    head = StateLoader().load_version(transaction, row, version - 1).copy()
    with transaction.allow_history_rewrite(name):
        transaction.delete_payload(name, version)
        _rewrite_entries(transaction, head, version, row.version)

    head.model = get_model_with_rules(head.model, load_row_model(row).family.rules)
    head.metadata = row.parse_metadata()
    change = Change("purge", payload=compute_payload_digest(payload), redacts=version)
    hashed_entry = head.append_change(change, timestamps.get_current_time())
    new_row = BeliefRow.from_head(head, hashed_entry.entry)
    transaction.save_beliefs([new_row], {name: row})
    transaction.save_entries([Record.from_entry(hashed_entry, payload)])
    transaction.rebuild_time_buckets(new_row)
    return hashed_entry.to_receipt()


def _rewrite_entries(transaction: Transaction, head: Head, purged_version: int, last_version: int) -> None:
    """Replace the entries after `head` up to `last_version`, a page at a time, and advance `head`."""
    page_size = FIRST_PAGE_SIZE
    while head.version < last_version:
        page = transaction.list_records(head.name, head.version + 1, last_version, page_size)
        entries = [rebuild_entry(head, record.parse_entry().entry, purged_version) for record in page]
        transaction.replace_history([HistoryRow.from_entry(entry) for entry in entries])
        page_size = compute_next_page_size(len(page), sum(len(entry.text) for entry in entries))
