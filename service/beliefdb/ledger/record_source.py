"""Reading stored records without holding a database connection while they are processed."""

from collections.abc import Collection
from typing import Protocol

from beliefdb.chain.view import Window
from beliefdb.store import Database
from beliefdb.store.rows import Record


class RecordSource(Protocol):
    """The queries on a belief's history that `Queries` defines, in or outside a transaction."""

    def list_records(
        self,
        name: str,
        min_version: int,
        max_version: int,
        limit: int,
        descending: bool = False,
        key: str | None = None,
    ) -> list[Record]:
        """Return up to `limit` records of an inclusive range of versions, with `key` if it is set."""

    def get_records(self, name: str, versions: Collection[int]) -> dict[int, Record]:
        """Return the existing records among `versions`, by version."""

    def list_metadata_updates(self, name: str, max_version: int, limit: int) -> list[Record]:
        """Return the last `limit` "update_metadata" records up to `max_version`, newest first."""

    def load_full_record(self, record: Record) -> Record:
        """Return `record` with its batch, however large."""


class DatabaseRecordSource:
    """Implements `RecordSource` by borrowing a read connection for each query.

    History is append-only, and a read holds no snapshot between its statements in any case.
    """

    def __init__(self, database: Database) -> None:
        self._database = database

    def list_records(
        self,
        name: str,
        min_version: int,
        max_version: int,
        limit: int,
        descending: bool = False,
        key: str | None = None,
    ) -> list[Record]:
        return self._database.run_read(
            lambda queries: queries.list_records(name, min_version, max_version, limit, descending, key)
        )

    def list_window_records(self, name: str, versions: range, window: Window, limit: int) -> list[Record]:
        """Return the first `limit` records of `versions`, in their order, that are batches in `window`."""
        return self._database.run_read(
            lambda queries: queries.list_window_records(name, versions, window, limit)
        )

    def get_records(self, name: str, versions: Collection[int]) -> dict[int, Record]:
        return self._database.run_read(lambda queries: queries.get_records(name, versions))

    def list_metadata_updates(self, name: str, max_version: int, limit: int) -> list[Record]:
        return self._database.run_read(
            lambda queries: queries.list_metadata_updates(name, max_version, limit)
        )

    def load_full_record(self, record: Record) -> Record:
        if not record.is_partial():
            return record
        return self._database.run_read(lambda queries: queries.load_full_record(record))
