"""Maintain and search `labels`, the index from a label to the beliefs that have or had it."""

import hashlib
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import groupby
from typing import Any

from msgspec import Struct
from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Connection,
    FromClause,
    Select,
    Text,
    Update,
    bindparam,
    delete,
    literal,
    select,
    update,
)

from beliefdb.chain.payload import parse_texts
from beliefdb.store.plain_insert import insert_rows
from beliefdb.store.rows import Record
from beliefdb.store.tables import beliefs, labels

# 128 bits, in hexadecimal.
_DIGEST_LENGTH = 32

SELECT_LABEL_ROWS = select(labels).where(labels.c.name == bindparam("name"))


class LabelRow(Struct, frozen=True):
    """Represent a row of `labels`: one label that the entry at `version` set."""

    name: str
    version: int
    key: str
    digest: str
    added_at: int
    removed_at: int | None = None


def compute_label_digest(key: str, value: str) -> str:
    """Return the digest that stands for a label, whose value can exceed the size limit of an index."""
    return hashlib.sha256(f"{key}:{value}".encode()).hexdigest()[:_DIGEST_LENGTH]


def build_label_rows(record: Record) -> list[LabelRow]:
    """Return a row for each label in the payload of `record`."""
    row = record.row
    return [
        LabelRow(row.name, row.version, key, compute_label_digest(key, value), row.recorded_at)
        for key, value in parse_texts(record.texts).labels.items()
    ]


def list_unchanged_keys(record: Record) -> list[str]:
    """Return the keys of the labels that `record`, an "update_metadata" entry, neither sets nor removes."""
    outline = record.parse_entry().entry.metadata
    return [key for key, version in outline.labels.items() if version < record.row.version] if outline else []


def index_records(connection: Connection, records: Sequence[Record]) -> None:
    """Add the labels that `records` set, and mark those that they replace or remove, in version order."""
    if new_rows := [row for record in records for row in build_label_rows(record)]:
        insert_rows(connection, labels, new_rows)
    updates = [(record.row, list_unchanged_keys(record)) for record in records if record.row.version > 0]
    for key_count, group in groupby(updates, lambda update: len(update[1])):
        parameters = [
            {"belief_name": row.name, "entry_version": row.version, "recorded_at": row.recorded_at}
            | _name_parameters("key", unchanged_keys)
            for row, unchanged_keys in group
        ]
        connection.execute(_build_removal(key_count), parameters)


def delete_label_rows(connection: Connection, name: str, version: int) -> None:
    """Delete the labels that the entry of belief `name` at `version` set."""
    connection.execute(delete(labels).where(labels.c.name == name, labels.c.version == version))


def bind_labels_rarest_first(
    connection: Connection, required_labels: Mapping[str, str], page_parameters: Mapping[str, Any]
) -> dict[str, str]:
    """Return the parameters of `select_labelled_beliefs` for `required_labels`.

    The rarest label is the one that needs the widest range of names to fill a page. `page_parameters` has
    min_name, max_name, limit and time, which is None for the current labels.
    """
    digests = [compute_label_digest(key, value) for key, value in required_labels.items()]
    if len(digests) > 1:
        query = _select_page_ends(len(digests), page_parameters["time"] is not None)
        page_ends = connection.execute(
            query, {**page_parameters, **_name_parameters("digest", digests)}
        ).one()
        # A label that cannot fill a page has no page end.
        ranks = {digest: (end is None, end) for digest, end in zip(digests, page_ends, strict=True)}
        digests.sort(key=ranks.__getitem__, reverse=True)
    return _name_parameters("digest", digests)


@cache
def select_labelled_beliefs(label_count: int, is_past: bool) -> Select[Any]:
    """Return a query that scans the first label, and looks up the others for each of its beliefs."""
    query = select(beliefs).join_from(labels, beliefs, beliefs.c.name == labels.c.name)
    query = query.where(_match_label(labels, 0, is_past))
    for index in range(1, label_count):
        other = labels.alias()
        match = select(literal(1)).where(other.c.name == labels.c.name, _match_label(other, index, is_past))
        # Unlike EXISTS, a scalar subquery cannot become a join that starts from the commoner label.
        query = query.where(match.limit(1).correlate(labels).scalar_subquery().is_not(None))
    return query


def _name_parameters(prefix: str, values: list[str]) -> dict[str, str]:
    """Return `values` as bind parameters, whose names are `prefix` and an index."""
    return {f"{prefix}_{index}": value for index, value in enumerate(values)}


@cache
def _build_removal(unchanged_key_count: int) -> Update:
    """Return a statement that ends a belief's labels from before an entry, except for its unchanged keys."""
    return (
        update(labels)
        .where(
            labels.c.name == bindparam("belief_name"),
            labels.c.version < bindparam("entry_version"),
            labels.c.removed_at.is_(None),
            *(labels.c["key"] != bindparam(f"key_{index}") for index in range(unchanged_key_count)),
        )
        .values(removed_at=bindparam("recorded_at"))
    )


def _match_label(table: FromClause, index: int, is_past: bool) -> ColumnElement[bool]:
    """Return the condition that a row of `table` has the digest at `index`, now or at the parameter time."""
    has_digest = table.c.digest == bindparam(f"digest_{index}", type_=Text)
    is_current = table.c.removed_at.is_(None)
    if not is_past:
        return has_digest & is_current
    time = bindparam("time", type_=BigInteger)
    return has_digest & (table.c.added_at <= time) & (is_current | (table.c.removed_at > time))


@cache
def _select_page_ends(label_count: int, is_past: bool) -> Select[Any]:
    """Return a query for the name that follows a page of each label on its own."""
    name = labels.c.name
    return select(
        *(
            select(name)
            .where(_match_label(labels, index, is_past))
            .where(name >= bindparam("min_name"), name <= bindparam("max_name"))
            .order_by(name)
            .offset(bindparam("limit"))
            .limit(1)
            .scalar_subquery()
            for index in range(label_count)
        )
    )
