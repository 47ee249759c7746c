"""Read a belief's stored chain in short transactions, so that concurrent writes are not blocked."""

from collections.abc import Iterator
from typing import Self

from beliefdb.chain.payload import Payload
from beliefdb.chain.replay import MISSING_ENTRY_MESSAGE, ChainIntegrityError
from beliefdb.errors import Unavailable, format_value
from beliefdb.ledger.state_loader import create_belief_not_found_error, normalize_name
from beliefdb.store import Database, Queries
from beliefdb.store.queries import FIRST_PAGE_SIZE, compute_next_page_size
from beliefdb.store.rows import BeliefRow, Record

_MAX_PAGE_SIZE = 1000


class ChainPurgedError(Unavailable):
    """Report that a purge deleted or rebuilt a chain while it was being read."""

    @classmethod
    def for_belief(cls, name: str) -> Self:
        """Return the error for belief `name`."""
        return cls(f"{format_value(name)} was purged or rebuilt while it was being read; try again")


class ChainReader:
    """Read the records of one belief up to `max_version`, the highest version stored when the reader opens.

    `row` and `max_version` are reloaded only if a record turns out to be redacted by a later version, so
    that the chain that is read includes the redaction that accounts for the missing payload.
    """

    row: BeliefRow | None  # None if the belief's row was deleted but its history was not
    max_version: int  # -1 if the belief has no history

    def __init__(self, database: Database, name: str) -> None:
        """Open the chain of belief `name`. Raise NotFound if no table has a row for it."""
        self.database = database
        self.name = normalize_name(name)
        self._load_row_and_max_version()
        if self.row is None and self.max_version < 0:
            raise create_belief_not_found_error(self.name)

    def require_row(self) -> BeliefRow:
        """Return the belief's row, or raise ChainIntegrityError if it is missing."""
        if self.row is None:
            raise ChainIntegrityError(self.max_version, "the belief's row is missing")
        return self.row

    def check_contains(self, version: int, entry_hash: str) -> None:
        """Raise ChainPurgedError unless the chain still has the entry that was its head at `version`."""
        self._check_head_is_stored(self.row, version, entry_hash)

    def check_not_purged(self) -> None:
        """Raise ChainPurgedError if the records that have been read may not belong to one chain."""
        if self.row is not None:
            current_row = self.database.get_beliefs([self.name]).get(self.name)
            self._check_head_is_stored(current_row, self.row.version, self.row.hash)

    def iter_pages(self, first_version: int = 0, last_version: int | None = None) -> Iterator[list[Record]]:
        """Yield pages of records in version order, from `first_version` to `last_version` inclusive.

        If `last_version` is None, read to the end of the chain. The caller must detect gaps in the versions.
        After the last page, raise ChainPurgedError if the chain was purged meanwhile.
        """
        page_size = FIRST_PAGE_SIZE
        while True:
            # `max_version` can increase between pages.
            end_version = self.max_version if last_version is None else min(last_version, self.max_version)
            if first_version > end_version:
                self.check_not_purged()
                return
            page = self.read_page(first_version, end_version, page_size)
            # A corrupt SQLite column can have any type.
            if any(
                type(record.redacted_by) is int and record.redacted_by > self.max_version for record in page
            ):
                self._extend_to_latest_version()
            yield page
            first_version = page[-1].row.version + 1
            character_count = sum([len(record.row.entry) for record in page])
            page_size = min(_MAX_PAGE_SIZE, compute_next_page_size(len(page), character_count))

    def read_page(self, first_version: int, last_version: int, limit: int) -> list[Record]:
        """Return up to `limit` records of an inclusive version range. Raise an error if it has none."""
        page = self.database.run_read(
            lambda queries: queries.list_records(self.name, first_version, last_version, limit)
        )
        if not page:
            self.check_not_purged()
            raise ChainIntegrityError(first_version, MISSING_ENTRY_MESSAGE)
        return page

    def load_payload(self, record: Record) -> tuple[Payload | None, int | None]:
        """Return the payload of `record`, and the version that redacts it.

        A batch that was too large to be read with its page is fetched here, and may have been redacted since.
        """
        if record.is_partial():
            record = self.database.run_read(lambda queries: queries.load_full_record(record))
            if (record.redacted_by or 0) > self.max_version:
                self._extend_to_latest_version()
        return record.get_payload(), record.redacted_by

    def _check_head_is_stored(self, current_row: BeliefRow | None, version: int, entry_hash: str) -> None:
        """Raise ChainPurgedError unless `current_row` or the history has `entry_hash` at `version`."""
        if current_row is not None and (current_row.version, current_row.hash) == (version, entry_hash):
            return
        record = self.database.run_read(lambda queries: queries.get_record(self.name, version))
        if record is None or record.row.hash != entry_hash:
            raise ChainPurgedError.for_belief(self.name)

    def _extend_to_latest_version(self) -> None:
        """Reload `row` and `max_version`, and check that they continue the same chain."""
        previous_row = self.row
        self._load_row_and_max_version()
        if previous_row is not None:
            self.check_contains(previous_row.version, previous_row.hash)

    def _load_row_and_max_version(self) -> None:
        """Set `row` and `max_version` from a single query, so that they are consistent."""
        self.row, max_version = self.database.run_read(
            lambda queries: queries.get_row_and_max_version(self.name)
        )
        self.max_version = -1 if max_version is None else int(max_version)


def iter_belief_names(database: Database) -> Iterator[str]:
    """Yield, in order, the name of every belief that has a row in any ledger table."""

    def get_next_name(queries: Queries) -> str | None:
        return queries.get_next_name(previous_name)

    previous_name = ""
    while name := database.run_read(get_next_name):
        yield name
        previous_name = name
