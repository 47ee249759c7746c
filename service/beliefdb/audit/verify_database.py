"""Verify every row that is stored for a belief against a replay of its chain."""

from collections.abc import Collection, Iterable, Iterator

from msgspec import Struct
from msgspec.structs import replace

from beliefdb.audit.chain_reader import ChainPurgedError, ChainReader
from beliefdb.audit.entry_index import DatabaseEntryIndex
from beliefdb.audit.receipt_checker import ReceiptChecker
from beliefdb.audit.results import TrustedReceipts, VerificationResult
from beliefdb.audit.verify_labels import verify_label_index
from beliefdb.audit.verify_time_buckets import verify_time_buckets
from beliefdb.chain.entry import HashedEntry
from beliefdb.chain.head import Head
from beliefdb.chain.replay import (
    CORRUPTION_ERRORS,
    MISSING_ENTRY_MESSAGE,
    ChainIntegrityError,
    Replay,
    find_first_difference,
)
from beliefdb.errors import Invalid, NotFound
from beliefdb.ledger.metadata_loader import load_metadata
from beliefdb.ledger.state_loader import StateLoader
from beliefdb.schemas.query_parameters import VerificationQuery
from beliefdb.schemas.responses import VerificationResponse
from beliefdb.stats.families.model import define_model
from beliefdb.store import Database, Queries
from beliefdb.store.rows import BeliefRow, HistoryRow


def verify_belief(database: Database, name: str, query: VerificationQuery) -> VerificationResponse:
    """Verify belief `name`, or the page of its versions that `query.after` and `query.limit` select.

    `query.version` and `query.hash` are an optional receipt to check. Only a paginated response has `next`.
    """
    if (query.version is None) != (query.hash is None):
        raise Invalid("a receipt needs both version and hash")
    chain = ChainReader(database, name)
    receipts = [] if query.version is None else [(query.version, str(query.hash))]
    try:
        versions = verify_chain(chain, receipts, query.after, query.limit)
    except ChainIntegrityError as error:
        return VerificationResponse(ok=False, version=error.version, reason=str(error))

    if query.after is None and query.limit is None:
        return VerificationResponse(ok=True, entries=len(versions))
    next_cursor = versions[-1] if versions[-1] < chain.max_version else None
    return VerificationResponse(ok=True, entries=len(versions), next=next_cursor).with_explicit_nulls("next")


def verify_beliefs(
    database: Database, trusted_receipts: TrustedReceipts, names: Iterable[str], must_exist: bool
) -> Iterator[VerificationResult]:
    """Yield a result for each of `names`. A belief that does not exist fails only if it `must_exist`."""
    for name in names:
        try:
            yield _verify_named_belief(database, name, trusted_receipts.get(name, ()))
        except NotFound as error:
            # A belief that was listed and then not found has been purged since.
            if must_exist:
                yield VerificationResult(name, error=ChainIntegrityError(0, str(error)))


def verify_chain(
    chain: ChainReader,
    receipts: Iterable[tuple[int, str]] = (),
    after: int | None = None,
    limit: int | None = None,
    is_segment: bool = False,
) -> range:
    """Verify up to `limit` versions after version `after`, and return the range of versions verified.

    If the range reaches the end of the chain, verify the belief's row too. Raise ChainIntegrityError at the
    first invalid version, or ChainPurgedError if a concurrent purge has changed the chain. With `is_segment`,
    a purged batch whose "purge" entry is not in the range counts as invalid.
    """
    try:
        return _replay_chain(chain, ReceiptChecker(receipts), after, limit, is_segment)
    except ChainIntegrityError:
        chain.check_not_purged()
        raise


def _verify_named_belief(
    database: Database, name: str, receipts: Collection[tuple[int, str]]
) -> VerificationResult:
    """Verify belief `name`, again if a purge rebuilds it meanwhile. Raise NotFound if it does not exist."""
    while True:
        try:
            return VerificationResult(
                name, entry_count=len(verify_chain(ChainReader(database, name), receipts))
            )
        except ChainIntegrityError as error:
            return VerificationResult(name, error=error)
        except ChainPurgedError:
            continue


def _replay_chain(
    chain: ChainReader,
    receipt_checker: ReceiptChecker,
    after: int | None,
    limit: int | None,
    is_segment: bool,
) -> range:
    """Implement `verify_chain`, without distinguishing a concurrent purge from damage."""
    entry_index = DatabaseEntryIndex(chain.database, chain.name)
    resumed_head = None if after is None else _load_resumed_head(chain, after)
    replay = Replay(chain.name, entry_index, resumed_head)
    first_version = replay.next_version
    last_version = None if limit is None else first_version + limit - 1
    latest_entry = None
    for page in chain.iter_pages(first_version, last_version):
        entry_index.prefetch_retracted_records(page)
        for record in page:
            row = record.row
            if row.version != replay.next_version:
                raise ChainIntegrityError(replay.next_version, MISSING_ENTRY_MESSAGE)
            payload, redacted_by = chain.load_payload(record)
            latest_entry = replay.verify_entry(row.entry, row.hash, payload, redacted_by)
            _compare_rows(row.version, "history", row, HistoryRow.from_entry(latest_entry))
            receipt_checker.check_entry(latest_entry)
    if is_segment:
        replay.check_no_pending_purges()
    if replay.next_version > chain.max_version:
        replay.check_no_pending_redactions()
        _check_belief_row(chain, replay.head, latest_entry)
    _check_remaining_receipts(chain, receipt_checker)
    return range(first_version, replay.next_version)


def _load_resumed_head(chain: ChainReader, after: int) -> Head:
    """Return the state at version `after`, from which a paginated verification resumes."""
    row = chain.require_row()
    if after >= chain.max_version:
        raise Invalid(f"after is {after}; expected a version before the newest, which is {chain.max_version}")
    try:
        return chain.database.run_read(lambda queries: _load_head_from_history(queries, row, after))
    except CORRUPTION_ERRORS as error:
        raise ChainIntegrityError(after, f"the state at this version cannot be read: {error}") from error


def _load_head_from_history(queries: Queries, row: BeliefRow, version: int) -> Head:
    """Return the state at `version`, computed from the history table alone.

    The last page compares `row` with the replayed state, so that state must depend neither on the model,
    `texts_hash` and `metadata` in `row`, nor on a cache.
    """
    first_entry = queries.get_records(row.name, [0])[0].parse_entry().entry
    model = define_model(first_entry.family or "", first_entry.known, first_entry.prior)
    row_at_creation = replace(
        row,
        family=first_entry.family,
        known=model.known_json,
        prior=model.prior_json,
        prior_version=0,
        metadata=None,
    )
    head = StateLoader().load_version(queries, row_at_creation, version)
    head.metadata = load_metadata(queries, row.name, version)

    redaction_version = queries.get_last_redaction_version(row.name, version)
    texts_version = max(head.prior_version, head.metadata.version, redaction_version)
    if texts_version or first_entry.payload:
        head.texts_hash = queries.get_records(row.name, [texts_version])[texts_version].row.hash
    else:
        head.texts_hash = None
    return head


def _check_belief_row(chain: ChainReader, head: Head | None, latest_entry: HashedEntry | None) -> None:
    """Check the belief's row and derived tables against `head` and `latest_entry`, from a complete replay."""
    row = chain.require_row()
    # A corrupt SQLite column can have any type.
    is_row_ahead = type(row.version) is int and row.version > chain.max_version
    if head is None or latest_entry is None or is_row_ahead:
        raise ChainIntegrityError(chain.max_version + 1, MISSING_ENTRY_MESSAGE)
    _compare_rows(chain.max_version, "beliefs", row, BeliefRow.from_head(head, latest_entry.entry))
    verify_label_index(chain, head.metadata)
    verify_time_buckets(chain)


def _check_remaining_receipts(chain: ChainReader, receipt_checker: ReceiptChecker) -> None:
    """Check the receipts for versions outside the replayed range against the stored hashes."""
    for version in receipt_checker.list_unchecked_versions():
        if version <= chain.max_version:
            record = chain.read_page(version, version, limit=1)[0]
            receipt_checker.check_hash(version, record.row.hash)
    receipt_checker.check_none_remaining(chain.max_version)


def _compare_rows(version: int, table_name: str, stored: Struct, expected: Struct) -> None:
    """Raise ChainIntegrityError at `version`, naming the first column in which the two rows differ."""
    if column := find_first_difference(stored, expected):
        raise ChainIntegrityError(version, f"{table_name}.{column} does not match the replayed value")
