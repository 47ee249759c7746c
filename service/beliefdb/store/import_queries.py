"""Query the index of imports, which has a row for the first entry of each run.

A run is the entries that one request of an import, or of its undo, appends to one belief.
"""

from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, Text, case, cast, func, select

from beliefdb import limits
from beliefdb.store.tables import BLANK_SALT, history, payloads

# This sorts after every continuation of a name's prefix.
_MAX_NAME_SUFFIX = chr(0x10FFFF) * limits.MAX_NAME_LENGTH

_BATCH_DELTA = history.c.import_batch_delta
# The runs of an undo have a negative delta.
_IS_IMPORT_RUN = _BATCH_DELTA > 0
_HAS_PAYLOAD = (
    (payloads.c.name == history.c.name)
    & (payloads.c.version == history.c.version)
    & (payloads.c.salt != BLANK_SALT)
)


class ImportTotals(NamedTuple):
    """Hold the sums over the runs of one import."""

    import_id: str
    first_belief: str
    belief_count: int
    batch_count: int
    undone_batch_count: int


class ImportRun(NamedTuple):
    """Identify `batch_count` consecutive entries of belief `name`, from `version` on."""

    name: str
    version: int
    batch_count: int


class ImportQueries:
    """Run the queries on one connection. `prefix` always selects belief names."""

    _connection: Connection

    def count_import_runs(self, prefix: str, limit: int) -> int:
        """Return the number of runs, or `limit` if there are more."""
        runs = select(history.c.import_id).where(_match_prefix(prefix)).limit(limit).subquery()
        return self._connection.execute(select(func.count()).select_from(runs)).scalar_one()

    def list_import_totals(self, prefix: str, before_id: str, limit: int) -> list[ImportTotals]:
        """Return up to `limit` imports, newest first. They precede `before_id` unless it is empty."""
        conditions = [history.c.import_id < before_id] if before_id else []
        return self._fetch_import_totals(limit, _match_prefix(prefix), *conditions)

    def get_import_totals(self, prefix: str, import_id: str) -> ImportTotals | None:
        """Return the totals of import `import_id`, or None if it wrote to no selected belief."""
        return next(iter(self._fetch_import_totals(1, _match_import(prefix, import_id))), None)

    def count_retracted_import_batches(self, prefix: str, import_id: str) -> int:
        """Return the number of batches of import `import_id` that any later entry retracts or replaces."""
        later = history.alias("later")
        is_in_run = later.c.retracts.between(history.c.version, history.c.version + _BATCH_DELTA - 1)
        query = (
            select(func.count())
            .select_from(history.join(later, (later.c.name == history.c.name) & is_in_run))
            .where(_match_import(prefix, import_id), _IS_IMPORT_RUN)
        )
        return self._connection.execute(query).scalar_one()

    def list_import_runs(
        self, prefix: str, import_id: str, min_name: str, limit: int | None
    ) -> list[ImportRun]:
        """Return the runs of import `import_id`, up to any `limit`, in order, from belief `min_name` on."""
        query = (
            select(history.c.name, history.c.version, _BATCH_DELTA)
            .where(_match_import(prefix, import_id, min_name), _IS_IMPORT_RUN)
            .order_by(history.c.name, history.c.import_id, history.c.version)
            .limit(limit)
        )
        return [ImportRun(*row) for row in self._connection.execute(query)]

    def list_imported_beliefs(
        self, prefix: str, import_id: str, after: str, limit: int
    ) -> list[tuple[str, int, list[int]]]:
        """Return the name, the batch count and the first version of each run of up to `limit` beliefs."""
        versions = func.aggregate_strings(cast(history.c.version, Text), ",")
        query = (
            select(history.c.name, func.sum(_BATCH_DELTA), versions)
            .where(_match_import(prefix, import_id, after), _IS_IMPORT_RUN, history.c.name != after)
            .group_by(history.c.name)
            .order_by(history.c.name)
            .limit(limit)
        )
        return [
            (name, int(batch_count), sorted(map(int, version_list.split(","))))
            for name, batch_count, version_list in self._connection.execute(query)
        ]

    def find_import_texts(self, prefix: str, import_id: str, min_name: str) -> str | None:
        """Return the payload texts of the first run of import `import_id` that is not redacted, or None."""
        query = (
            select(payloads.c.texts)
            .select_from(history.join(payloads, _HAS_PAYLOAD))
            .where(_match_import(prefix, import_id, min_name), _IS_IMPORT_RUN)
            .order_by(history.c.name, history.c.import_id, history.c.version)
            .limit(1)
        )
        texts: str | None = self._connection.scalar(query)
        return texts

    def list_import_texts(self, name: str, import_ids: Collection[str]) -> list[str]:
        """Return, for each of `import_ids`, the payload texts of one unredacted run in belief `name`."""
        query = (
            select(func.min(payloads.c.texts))
            .select_from(history.join(payloads, _HAS_PAYLOAD))
            .where(history.c.name == name, history.c.import_id.in_(import_ids), _IS_IMPORT_RUN)
            .group_by(history.c.import_id)
        )
        return list(self._connection.scalars(query))

    def _fetch_import_totals(self, limit: int, *conditions: ColumnElement[bool]) -> list[ImportTotals]:
        """Sum the runs that match `conditions` by import, and return the `limit` newest imports."""
        batch_count = func.sum(case((_IS_IMPORT_RUN, _BATCH_DELTA), else_=0))
        query = (
            select(
                history.c.import_id,
                func.min(history.c.name),
                func.count(history.c.name.distinct()),
                batch_count,
                batch_count - func.sum(_BATCH_DELTA),
            )
            .where(*conditions)
            .group_by(history.c.import_id)
            .order_by(history.c.import_id.desc())
            .limit(limit)
        )
        rows = self._connection.execute(query)
        return [ImportTotals(import_id, name, *map(int, counts)) for import_id, name, *counts in rows]


def _match_prefix(prefix: str, min_name: str = "") -> ColumnElement[bool]:
    """Return the condition for the runs of the beliefs that start with `prefix`, from `min_name` on."""
    is_selected = (history.c.name >= max(prefix, min_name)) & (history.c.name <= prefix + _MAX_NAME_SUFFIX)
    return is_selected & history.c.import_id.is_not(None)


def _match_import(prefix: str, import_id: str, min_name: str = "") -> ColumnElement[bool]:
    """Return the condition of `_match_prefix`, restricted to import `import_id`."""
    return _match_prefix(prefix, min_name) & (history.c.import_id == import_id)
