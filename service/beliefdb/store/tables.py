"""Define the database tables.

The primary key of each ledger table starts with the belief name, so that the tables can be sharded by belief.
The triggers that make history append-only are defined in the migrations.
"""

from sqlalchemy import (
    BigInteger,
    Boolean,
    CheckConstraint,
    Column,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    PrimaryKeyConstraint,
    Table,
    Text,
    UniqueConstraint,
    text,
)

metadata = MetaData()

# Text that sorts bytewise on both SQLite and Postgres.
BytewiseText = Text().with_variant(Text(collation="C"), "postgresql")
# On SQLite the stored value is read without conversion, so that a corrupted one is not coerced to False.
RawBoolean = Boolean().with_variant(Integer(), "sqlite")
# A UTC timestamp, in microseconds since the Unix epoch.
EpochMicroseconds = BigInteger

# The latest version of each belief, denormalized from `history` so that a read fetches one row.
beliefs = Table(
    "beliefs",
    metadata,
    Column("name", BytewiseText, nullable=False),
    Column("version", BigInteger, nullable=False),
    Column("hash", Text, nullable=False),
    Column("recorded_at", EpochMicroseconds, nullable=False),
    # These two are NULL for a large state, which every read and write would otherwise transfer in full.
    Column("totals", Text),
    Column("hyperparameters", Text),
    Column("archived", RawBoolean, nullable=False),
    Column("family", Text, nullable=False),
    Column("known", Text, nullable=False),
    Column("prior_version", BigInteger, nullable=False),
    Column("prior", Text, nullable=False),
    # The cache key of the description and the rationale, whose text is stored only in `payloads`.
    Column("texts_hash", Text),
    # The labels, the display names and the alert rule in JSON, or NULL if the belief has never had metadata.
    Column("metadata", Text),
    PrimaryKeyConstraint("name", name="beliefs_by_name"),
)

# The hash chain of each belief, with one row per entry.
history = Table(
    "history",
    metadata,
    Column("name", BytewiseText, nullable=False),
    Column("version", BigInteger, nullable=False),
    Column("kind", Text, nullable=False),
    Column("key", BytewiseText),
    Column("key_turn", BigInteger, nullable=False),
    Column("retracts", BigInteger),
    Column("redacts", BigInteger),
    # This never decreases as `version` increases, so a binary search on the primary key replaces an index.
    Column("recorded_at", EpochMicroseconds, nullable=False),
    Column("observed_at", EpochMicroseconds),
    Column("hash", Text, nullable=False),
    # A copy of the entry's statistics, so that a query over a time window reads a tenth of the bytes.
    Column("statistics", Text),
    Column("entry", Text, nullable=False),
    # These are set only in the first entry of a run: the import that it belongs to or undoes, and its number
    # of batches, which is negative for an undo.
    Column("import_id", BytewiseText),
    Column("import_batch_delta", BigInteger),
    PrimaryKeyConstraint("name", "version", name="history_never_forks"),
    CheckConstraint("(version = 0) = (kind = 'create')", name="history_starts_with_create"),
    CheckConstraint("retracts > 0 AND retracts < version", name="history_retracts_the_past"),
)


def _define_partial_index(index_name: str, nullable_column: str, *extra_columns: str, unique: bool) -> Index:
    """Index `history` on (name, `nullable_column`, `extra_columns`) where `nullable_column` is not NULL."""
    is_not_null = text(f'"{nullable_column}" IS NOT NULL')
    columns = [history.c[name] for name in ("name", nullable_column, *extra_columns)]
    return Index(index_name, *columns, unique=unique, sqlite_where=is_not_null, postgresql_where=is_not_null)


_define_partial_index("history_counts_a_key_once", "key", "key_turn", unique=True)
_define_partial_index("history_retracts_once", "retracts", unique=True)
_define_partial_index("history_by_redacted", "redacts", "version", unique=False)
_define_partial_index("history_by_observed_at", "observed_at", "version", unique=False)
_define_partial_index("history_by_import", "import_id", "version", "import_batch_delta", unique=False)
# Postgres and SQLite use this index only for a query that has the same condition, without a parameter.
IS_METADATA_UPDATE = text("kind = 'update_metadata'")
Index(
    "history_by_metadata_update",
    history.c.name,
    history.c.version,
    sqlite_where=IS_METADATA_UPDATE,
    postgresql_where=IS_METADATA_UPDATE,
)

# The salt of a redacted payload on SQLite, where the row is overwritten instead of being deleted.
BLANK_SALT = "0" * 32

# The part of each entry that a redaction can erase.
payloads = Table(
    "payloads",
    metadata,
    Column("name", BytewiseText, nullable=False),
    Column("version", BigInteger, nullable=False),
    Column("salt", Text, nullable=False),
    # This is a separate column that precedes `batch`, so that listing notes reads no raw values.
    Column("texts", Text, nullable=False),
    Column("batch", LargeBinary, nullable=False),
    PrimaryKeyConstraint("name", "version", name="payloads_by_entry"),
)

LEDGER_TABLES = (beliefs, history, payloads)

# Each label that an entry has set, with the time for which it applied. It is derived from the ledger.
labels = Table(
    "labels",
    metadata,
    Column("name", BytewiseText, nullable=False),
    Column("version", BigInteger, nullable=False),
    Column("key", BytewiseText, nullable=False),
    Column("digest", BytewiseText, nullable=False),
    Column("added_at", EpochMicroseconds, nullable=False),
    Column("removed_at", EpochMicroseconds),
    PrimaryKeyConstraint("name", "version", "key", name="labels_by_entry"),
    # Unlike an index, a constraint is part of the table's definition, so `sqlite_wipe.py` copies it in steps.
    UniqueConstraint("digest", "name", "removed_at", "added_at", "version", name="labels_by_digest"),
)

# The totals of a long history by observation time, as `time_buckets.py` defines. It is derived too.
time_buckets = Table(
    "time_buckets",
    metadata,
    Column("name", BytewiseText, nullable=False),
    Column("level", Integer, nullable=False),
    Column("start", EpochMicroseconds, nullable=False),
    Column("batch_count", BigInteger, nullable=False),
    Column("totals", Text, nullable=False),
    Column("version", BigInteger),
    PrimaryKeyConstraint("name", "level", "start", name="time_buckets_by_start"),
    sqlite_with_rowid=False,
)

DERIVED_TABLES = (labels, time_buckets)
# Every table that has rows of a belief, and is therefore sharded and purged by name.
BELIEF_TABLES = (*LEDGER_TABLES, *DERIVED_TABLES)

# A revoked token's row is kept, so that authentication stays required and past actors stay identifiable.
tokens = Table(
    "tokens",
    metadata,
    Column("name", BytewiseText, nullable=False),
    Column("hash", Text, nullable=False),
    Column("rights", Text, nullable=False),
    Column("prefix", Text, nullable=False),
    Column("created_at", EpochMicroseconds, nullable=False),
    Column("revoked_at", EpochMicroseconds),
    PrimaryKeyConstraint("hash", name="tokens_by_hash"),
)
_is_active = text("revoked_at IS NULL")
Index("tokens_one_a_name", tokens.c.name, unique=True, sqlite_where=_is_active, postgresql_where=_is_active)

# Browser sessions, each created by signing in with a token.
sessions = Table(
    "sessions",
    metadata,
    Column("hash", Text, nullable=False),
    Column("token_hash", Text, nullable=False),
    Column("ends_at", EpochMicroseconds, nullable=False),
    PrimaryKeyConstraint("hash", name="sessions_by_hash"),
)
