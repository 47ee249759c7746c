"""Define the SELECT statements that are the same for every dialect, built once and reused.

The comment on each statement lists its bind parameters.
"""

from typing import Any

from sqlalchemy import (
    BigInteger,
    BindParameter,
    ColumnElement,
    Executable,
    Select,
    Text,
    bindparam,
    case,
    cast,
    func,
    select,
    tuple_,
)

from beliefdb import limits
from beliefdb.store.tables import BLANK_SALT, IS_METADATA_UPDATE, LEDGER_TABLES, beliefs, history, payloads

# `SELECT_RECORDS` returns NULL for a larger batch.
_MAX_INLINE_BATCH_BYTES = 4096

_later_history = history.alias("later")
_name_parameter = bindparam("name", type_=Text)


def suppress_index(column: ColumnElement[int]) -> ColumnElement[int]:
    """Return `column + 0`, which stops the query planner from choosing an index because of `column`."""
    return column + 0


def _select_correction_versions(target_column: ColumnElement[int]) -> Select[Any]:
    """Return a correlated subquery for the later entries whose `target_column` is the outer row's version."""
    return (
        select(_later_history.c.version)
        .where(_later_history.c.name == history.c.name, target_column == history.c.version)
        .correlate(history)
    )


def _select_records(batch_column: ColumnElement[bytes]) -> Select[Any]:
    """Return a query for the columns of a `Record`, with `batch_column` as its batch."""
    retractions = _select_correction_versions(_later_history.c.retracts)
    redactions = _select_correction_versions(_later_history.c.redacts)
    retracted_by = retractions.limit(1).scalar_subquery()
    redacted_by = redactions.order_by(_later_history.c.version).limit(1).scalar_subquery()
    query = select(history, payloads.c.salt, payloads.c.texts, batch_column, retracted_by, redacted_by)
    join_condition = (payloads.c.name == history.c.name) & (payloads.c.version == history.c.version)
    return query.outerjoin(payloads, join_condition)


SELECT_FULL_RECORDS = _select_records(payloads.c.batch)
SELECT_RECORDS = _select_records(
    case((func.length(payloads.c.batch) <= _MAX_INLINE_BATCH_BYTES, payloads.c.batch))
)

# Parameters: name, versions.
SELECT_RECORDS_BY_VERSION = SELECT_RECORDS.where(
    history.c.name == _name_parameter, history.c.version.in_(bindparam("versions"))
)

# Parameters: names, version.
SELECT_TEXTS = select(payloads.c.name, payloads.c.texts).where(
    payloads.c.name.in_(bindparam("names")),
    payloads.c.version == bindparam("version"),
    payloads.c.salt != BLANK_SALT,
)

# Newest first. Parameters: name, max_version, limit.
SELECT_METADATA_UPDATES = (
    SELECT_RECORDS.where(
        history.c.name == _name_parameter, history.c.version <= bindparam("max_version"), IS_METADATA_UPDATE
    )
    .order_by(history.c.version.desc())
    .limit(bindparam("limit"))
)

# True for a row of `history` unless a later entry of the same belief has the same key.
IS_LATEST_FOR_KEY = ~(
    select(_later_history.c.version)
    .where(
        _later_history.c.name == history.c.name,
        _later_history.c.key == history.c.key,
        _later_history.c.key_turn > history.c.key_turn,
    )
    .exists()
)

# The latest batch of each key in a range. Parameters: name, min_key, max_key, excluded_key, limit.
SELECT_LATEST_BATCHES = (
    SELECT_RECORDS.where(
        history.c.name == bindparam("name"),
        history.c.key >= bindparam("min_key"),
        history.c.key <= bindparam("max_key"),
        history.c.key != bindparam("excluded_key"),
        history.c.statistics.is_not(None),
        IS_LATEST_FOR_KEY,
    )
    .order_by(history.c.key)
    .limit(bindparam("limit"))
)


def _select_record_range(descending: bool, filter_by_key: bool) -> Select[Any]:
    """Return a query for the records in a range of versions, optionally only those with one key."""
    query = SELECT_RECORDS.where(
        history.c.name == bindparam("name"),
        history.c.version.between(bindparam("min_version"), bindparam("max_version")),
    ).limit(bindparam("limit"))
    sort_column = history.c.version
    if filter_by_key:
        query = query.where(history.c.key == bindparam("key"))
        # For one key, `key_turn` increases with `version`. Sorting by it keeps the planner on the key index.
        sort_column = history.c.key_turn
    return query.order_by(sort_column.desc() if descending else sort_column)


# Indexed by (descending, filter_by_key). Parameters: name, min_version, max_version, limit, key.
SELECT_RECORD_RANGE = {
    (descending, filter_by_key): _select_record_range(descending, filter_by_key)
    for descending in (False, True)
    for filter_by_key in (False, True)
}


def _select_entry_sizes() -> Executable:
    """Return a query for the columns of an `EntrySize`, for the entries up to a version, latest first."""
    # A quotation mark in a label is escaped, so only the field `totals` can match.
    is_checkpoint = history.c.entry.contains('"totals":{')
    statistics_length = func.coalesce(func.length(history.c.statistics), 0)
    return (
        select(history.c.version, history.c.hash, is_checkpoint, statistics_length)
        .where(history.c.name == bindparam("name"), history.c.version <= bindparam("max_version"))
        .order_by(history.c.version.desc())
        .limit(bindparam("limit"))
    )


# Parameters: name, max_version, limit.
SELECT_ENTRY_SIZES = _select_entry_sizes()


def select_active_batches(*columns: Any) -> Select[Any]:
    """Return a query for the batches of belief `name` that are not retracted as of `version`."""
    version: BindParameter[int] = bindparam("version")
    retractions = _select_correction_versions(_later_history.c.retracts)
    is_retracted = retractions.where(suppress_index(_later_history.c.version) <= version).exists()
    return select(*columns).where(
        history.c.name == bindparam("name"),
        # Keep the planner on the `observed_at` index.
        suppress_index(history.c.version) <= version,
        ~is_retracted,
    )


# Parameters: name, version.
SELECT_LATEST_OBSERVATION_TIME = (
    select_active_batches(history.c.observed_at)
    .where(history.c.observed_at.is_not(None))
    .order_by(history.c.observed_at.desc())
    .limit(1)
)


def _select_active_batch_page() -> Executable:
    """Return a keyset-paginated query for the batches that are not retracted as of a version.

    The result is one row of three comma-separated lists (observation times, versions and statistics),
    because constructing a row in Python costs more than summing its statistics.
    """
    cursor = tuple_(bindparam("after_time", type_=BigInteger), bindparam("after_version", type_=BigInteger))
    page = (
        select_active_batches(history.c.observed_at, history.c.version, history.c.statistics)
        .where(
            tuple_(history.c.observed_at, history.c.version) > cursor,
            history.c.observed_at < bindparam("end_time"),
        )
        .order_by(history.c.observed_at, history.c.version)
        .limit(bindparam("limit"))
        .subquery()
    )
    return select(*(func.aggregate_strings(cast(column, Text), ",") for column in page.c))


# Parameters: name, version, after_time, after_version, end_time, limit.
SELECT_ACTIVE_BATCH_PAGE = _select_active_batch_page()


def _select_entry_summaries() -> Executable:
    """Return a query for each belief's name, and a JSON array for each of its entries, joined by commas."""
    columns = history.c.version, history.c.retracts, history.c.observed_at, history.c.statistics
    version, retracts, observed_at, statistics = (
        func.coalesce(cast(column, Text), "null", type_=Text) for column in columns
    )
    summary = "[" + version + "," + retracts + "," + observed_at + "," + statistics + "]"
    return (
        select(history.c.name, func.aggregate_strings(summary, ","))
        .where(history.c.name.in_(bindparam("names")), history.c.version <= bindparam("max_version"))
        .group_by(history.c.name)
    )


# Parameters: names, max_version.
SELECT_ENTRY_SUMMARIES = _select_entry_summaries()


def _select_version_at_time() -> Select[Any]:
    """Return a query for the last version in (`low`, `high`] recorded at or before `time`, or else `low`.

    A recursive CTE runs a binary search on the primary key, because an index on `recorded_at` would
    slow every write.
    """
    initial_bounds = select(
        cast(bindparam("low"), BigInteger).label("low"), cast(bindparam("high"), BigInteger).label("high")
    )
    bounds = initial_bounds.cte("bounds", recursive=True)
    midpoint = (bounds.c.low + bounds.c.high + 1) // 2
    midpoint_time = (
        select(history.c.recorded_at)
        .where(history.c.name == bindparam("name"), history.c.version == midpoint)
        .correlate(bounds)
        .scalar_subquery()
    )
    is_midpoint_recorded = midpoint_time <= bindparam("time")
    next_bounds = select(
        case((is_midpoint_recorded, midpoint), else_=bounds.c.low),
        case((is_midpoint_recorded, bounds.c.high), else_=midpoint - 1),
    ).where(bounds.c.low < bounds.c.high)
    return select(func.max(bounds.union_all(next_bounds).c.low))


# Parameters: name, time, low, high.
SELECT_VERSION_AT_TIME = _select_version_at_time()

# One column per ledger table, holding the table's next belief name. Parameter: after.
SELECT_NEXT_NAMES = select(
    *(
        select(func.min(table.c.name)).where(table.c.name > bindparam("after")).scalar_subquery()
        for table in LEDGER_TABLES
    )
)


def _select_max_versions_and_belief() -> Select[Any]:
    """Return a query for a belief's highest versions in `history` and `payloads`, then its `beliefs` row."""
    max_versions = select(
        *(
            select(func.max(table.c.version))
            # The upper bound skips a corrupted version, which in SQLite can be of any type.
            .where(table.c.name == _name_parameter, table.c.version <= limits.MAX_VERSION)
            .label(table.name)
            for table in (history, payloads)
        )
    ).subquery()
    joined_tables = max_versions.outerjoin(beliefs, beliefs.c.name == _name_parameter)
    return select(max_versions, beliefs).select_from(joined_tables)


# Parameter: name.
SELECT_MAX_VERSIONS_AND_BELIEF = _select_max_versions_and_belief()

# The columns of a `ChainHead`, for every belief.
SELECT_CHAIN_HEADS = select(
    beliefs.c.name,
    beliefs.c.version,
    beliefs.c.hash,
    beliefs.c.recorded_at,
    select(func.coalesce(func.max(history.c.version), -1))
    .where(history.c.name == beliefs.c.name, history.c.version <= limits.MAX_VERSION)
    .scalar_subquery(),
).order_by(beliefs.c.name)
