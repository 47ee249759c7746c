"""Delete archived beliefs with all their history. No HTTP route exposes this operation."""

from beliefdb.errors import Invalid, format_value
from beliefdb.ledger.read.reader import Reader
from beliefdb.ledger.state_loader import create_belief_not_found_error
from beliefdb.store import Database, Transaction
from beliefdb.store.rows import BeliefRow


def get_archived_row(reader: Reader, name: str) -> BeliefRow:
    """Return the row of belief `name`, or raise `Invalid` if the belief is not archived."""
    row = reader.get_row(name)
    if not row.archived:
        raise Invalid(f"{format_value(row.name)} is not archived; archive it first, with `beliefdb archive`")
    return row


def purge_beliefs(database: Database, expected_rows: list[BeliefRow]) -> None:
    """Delete all of `expected_rows`, or none if one has changed. The caller must wipe the files next."""

    def delete_if_unchanged(transaction: Transaction) -> None:
        """Lock the beliefs, compare their rows, and delete them."""
        current_rows = transaction.lock_beliefs([row.name for row in expected_rows])
        for row in expected_rows:
            if row.name not in current_rows:
                raise create_belief_not_found_error(row.name)
            if current_rows[row.name] != row:
                raise Invalid(f"{format_value(row.name)} was modified after it was selected for the purge")
        transaction.delete_beliefs(current_rows)

    database.run_write(delete_if_unchanged)
