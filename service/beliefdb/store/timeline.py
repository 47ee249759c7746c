"""Query a belief's batches and time buckets by observation time. All times are in microseconds."""

from collections.abc import Collection, Sequence
from functools import cache
from typing import Any, Self

import msgspec
from msgspec import Struct
from msgspec.structs import asdict
from sqlalchemy import (
    BigInteger,
    Connection,
    Executable,
    Text,
    and_,
    bindparam,
    case,
    cast,
    delete,
    func,
    select,
    union_all,
)
from sqlalchemy.dialects import postgresql, sqlite

from beliefdb.store.read_statements import select_active_batches
from beliefdb.store.tables import history, time_buckets
from beliefdb.store.time_buckets import TimeBucket

_NAME = bindparam("name", type_=Text)
_START = bindparam("start", type_=BigInteger)
_END = bindparam("end", type_=BigInteger)
_SELECT_BUCKETS = select(*(time_buckets.c[field] for field in TimeBucket.__struct_fields__)).where(
    time_buckets.c.name == _NAME
)
_SELECT_BUCKETS_BY_START = _SELECT_BUCKETS.where(
    time_buckets.c.level == bindparam("level"), time_buckets.c.start.in_(bindparam("starts"))
)
_DELETE_BUCKET = delete(time_buckets).where(
    *(column == bindparam(column.name) for column in time_buckets.primary_key.columns)
)
_SELECT_NTH_TIME = (
    select_active_batches(history.c.observed_at)
    .where(history.c.observed_at >= _START, history.c.observed_at < _END)
    .order_by(history.c.observed_at)
    .offset(bindparam("offset"))
    .limit(1)
)


class BatchChanges(Struct, frozen=True):
    """The batches that a range of entries adds (sign 1) or retracts (sign -1), as parallel lists."""

    times: list[int]
    signs: list[int]
    encoded_statistics: list[dict[str, Any]]

    @classmethod
    def from_batches(cls, times: list[int], encoded_statistics: list[dict[str, Any]], sign: int = 1) -> Self:
        """Return the changes that add batches or, if `sign` is -1, remove them."""
        return cls(times, [sign] * len(times), encoded_statistics)

    def select_indices(self, indices: Sequence[int]) -> Self:
        """Return the changes at `indices`, in that order."""
        columns: list[list[Any]] = [self.times, self.signs, self.encoded_statistics]
        return type(self)(*([column[index] for index in indices] for column in columns))

    def select_range(self, start: int, end: int) -> Self:
        """Return the changes whose times are in [`start`, `end`)."""
        return self.select_indices([index for index, time in enumerate(self.times) if start <= time < end])

    def sort_by_time(self) -> Self:
        """Return the changes in order of time."""
        return self.select_indices(sorted(range(len(self.times)), key=self.times.__getitem__))


class TimelineQueries:
    """Run the queries by observation time on one connection."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def fetch_batch_changes(self, name: str, from_version: int, to_version: int) -> BatchChanges:
        """Return the changes that turn the active batches of `from_version` into those of `to_version`."""
        after, last = sorted((from_version, to_version))
        row = self._connection.execute(_SELECT_CHANGES, {"name": name, "after": after, "last": last}).one()
        added_times, added, removed_times, removed = (msgspec.json.decode(f"[{text or ''}]") for text in row)
        sign = 1 if from_version <= to_version else -1
        signs = [sign] * len(added) + [-sign] * len(removed)
        return BatchChanges(added_times + removed_times, signs, added + removed)

    def get_entry_hash(self, name: str, version: int) -> str | None:
        """Return the hash of the entry at `version`, or None if there is none."""
        entry_hash: str | None = self._connection.scalar(_SELECT_HASH, {"name": name, "version": version})
        return entry_hash

    def find_batch_time(self, name: str, version: int, start: int, end: int, offset: int = 0) -> int | None:
        """Return the time of the batch that follows `offset` others in [`start`, `end`) at `version`."""
        parameters = {"name": name, "version": version, "start": start, "end": end, "offset": offset}
        time: int | None = self._connection.scalar(_SELECT_NTH_TIME, parameters)
        return time

    def list_latest_periods(
        self, name: str, version: int, start: int, end: int, width: int, limit: int
    ) -> list[int]:
        """Return the starts of the latest `limit` periods of `width` with a batch in [`start`, `end`)."""
        parameters = {"name": name, "version": version, "start": start, "end": end}
        parameters |= {"width": width, "limit": limit}
        return list(self._connection.scalars(_SELECT_LATEST_PERIODS, parameters))

    def list_buckets(self, name: str, ranges: Sequence[tuple[int, int, int]]) -> list[TimeBucket]:
        """Return the buckets that start in `ranges` of (level, start, end), all from one snapshot."""
        parameters: dict[str, object] = {"name": name}
        for index, (level, start, end) in enumerate(ranges):
            parameters |= {f"level{index}": level, f"start{index}": start, f"end{index}": end}
        rows = self._connection.execute(_select_bucket_ranges(len(ranges)), parameters).all()
        return [TimeBucket(*row) for row in rows]

    def list_all_buckets(self, name: str) -> list[TimeBucket]:
        """Return every bucket of belief `name`, all from one snapshot."""
        return [TimeBucket(*row) for row in self._connection.execute(_SELECT_BUCKETS, {"name": name})]


class BucketTable:
    """Implement `BucketStore` for belief `name`, in a transaction that has locked it."""

    def __init__(self, connection: Connection, name: str) -> None:
        self._connection = connection
        self._name = name

    def get_buckets(self, level: int, starts: Collection[int]) -> list[TimeBucket]:
        parameters = {"name": self._name, "level": int(level), "starts": list(starts)}
        return [
            TimeBucket(*row) for row in self._connection.execute(_SELECT_BUCKETS_BY_START, parameters).all()
        ]

    def save_buckets(self, buckets: list[TimeBucket]) -> None:
        rows = [{"name": self._name, **asdict(bucket)} for bucket in buckets if bucket.is_stored]
        self._connection.execute(_build_upsert(self._connection.dialect.name), rows)
        keys = [{"name": self._name, **asdict(bucket)} for bucket in buckets if not bucket.is_stored]
        if keys:
            self._connection.execute(_DELETE_BUCKET, keys)

    def delete_all_buckets(self) -> None:
        """Delete the belief's whole tree."""
        self._connection.execute(delete(time_buckets).where(time_buckets.c.name == self._name))


@cache
def _build_upsert(dialect_name: str) -> Executable:
    """Return a statement that inserts or overwrites a bucket."""
    statement = (
        postgresql.insert(time_buckets) if dialect_name == "postgresql" else sqlite.insert(time_buckets)
    )
    values = {column: statement.excluded[column] for column in ("batch_count", "totals", "version")}
    return statement.on_conflict_do_update(index_elements=time_buckets.primary_key.columns, set_=values)


def _select_changes() -> Executable:
    """Return a query for the batches that the entries in (`after`, `last`] add, and those they retract.

    The result is one row of comma-separated lists, which costs less than a row for each batch.
    """
    retracted = history.alias("retracted")
    is_retracted = and_(retracted.c.name == history.c.name, retracted.c.version == history.c.retracts)
    columns = history.c.observed_at, history.c.statistics, retracted.c.observed_at, retracted.c.statistics
    return (
        select(*(func.aggregate_strings(cast(column, Text), ",") for column in columns))
        .select_from(history.outerjoin(retracted, is_retracted))
        .where(history.c.name == _NAME)
        .where(history.c.version > bindparam("after"), history.c.version <= bindparam("last"))
    )


def _select_latest_periods() -> Executable:
    """Return a recursive query that finds each earlier period with one index lookup (a loose index scan)."""
    width = bindparam("width", type_=BigInteger)
    periods = select(cast(_END, BigInteger).label("start"), cast(0, BigInteger).label("number"))
    periods_cte = periods.cte("periods", recursive=True)
    time = history.c.observed_at
    # SQL's remainder has the sign of the dividend, and a time before 1970 is negative.
    period_start = time - case((time % width < 0, time % width + width), else_=time % width)
    previous_start = (
        select_active_batches(period_start)
        .where(time >= _START, time < periods_cte.c.start)
        .order_by(time.desc())
        .limit(1)
        .correlate(periods_cte)
        .scalar_subquery()
    )
    periods_cte = periods_cte.union_all(
        select(previous_start, periods_cte.c.number + 1).where(
            periods_cte.c.start.is_not(None), periods_cte.c.number < bindparam("limit")
        )
    )
    return select(periods_cte.c.start).where(periods_cte.c.number > 0, periods_cte.c.start.is_not(None))


@cache
def _select_bucket_ranges(range_count: int) -> Executable:
    """Return a query for the buckets in `range_count` ranges, each of which is one index scan."""
    return union_all(
        *(
            _SELECT_BUCKETS.where(
                time_buckets.c.level == bindparam(f"level{index}"),
                time_buckets.c.start >= bindparam(f"start{index}"),
                time_buckets.c.start < bindparam(f"end{index}"),
            )
            for index in range(range_count)
        )
    )


_SELECT_HASH = select(history.c.hash).where(
    history.c.name == _NAME, history.c.version == bindparam("version")
)
_SELECT_CHANGES = _select_changes()
_SELECT_LATEST_PERIODS = _select_latest_periods()
