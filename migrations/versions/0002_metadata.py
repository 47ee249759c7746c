"""Add each belief's metadata, and the indexes by label and by observation time."""

import sqlalchemy as sa
from alembic import op
from alembic.util import CommandError

revision = "0002"
down_revision = "0001"

BytewiseText = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.add_column("beliefs", sa.Column("metadata", sa.Text))
    is_update = sa.text("kind = 'update_metadata'")
    op.create_index(
        "history_by_metadata_update",
        "history",
        ["name", "version"],
        sqlite_where=is_update,
        postgresql_where=is_update,
    )
    op.add_column("history", sa.Column("import_id", BytewiseText))
    op.add_column("history", sa.Column("import_batch_delta", sa.BigInteger))
    starts_run = sa.text('"import_id" IS NOT NULL')
    op.create_index(
        "history_by_import",
        "history",
        ["name", "import_id", "version", "import_batch_delta"],
        sqlite_where=starts_run,
        postgresql_where=starts_run,
    )
    op.create_table(
        "labels",
        sa.Column("name", BytewiseText, nullable=False),
        sa.Column("version", sa.BigInteger, nullable=False),
        sa.Column("key", BytewiseText, nullable=False),
        sa.Column("digest", BytewiseText, nullable=False),
        sa.Column("added_at", sa.BigInteger, nullable=False),
        sa.Column("removed_at", sa.BigInteger),
        sa.PrimaryKeyConstraint("name", "version", "key", name="labels_by_entry"),
        sa.UniqueConstraint("digest", "name", "removed_at", "added_at", "version", name="labels_by_digest"),
    )
    # `upgrade_database` fills this table once the schema is current.
    op.create_table(
        "time_buckets",
        sa.Column("name", BytewiseText, nullable=False),
        sa.Column("level", sa.Integer, nullable=False),
        sa.Column("start", sa.BigInteger, nullable=False),
        sa.Column("batch_count", sa.BigInteger, nullable=False),
        sa.Column("totals", sa.Text, nullable=False),
        sa.Column("version", sa.BigInteger),
        sa.PrimaryKeyConstraint("name", "level", "start", name="time_buckets_by_start"),
        sqlite_with_rowid=False,
    )
    if op.get_bind().dialect.name == "postgresql":
        # The planner's samples would outlive a redaction.
        op.execute("ALTER TABLE beliefs ALTER metadata SET STATISTICS 0")
        op.execute("ALTER TABLE labels ALTER digest SET STATISTICS 0")
        op.execute("ALTER TABLE time_buckets ALTER totals SET STATISTICS 0")
        if _is_sharded():
            for table in ("labels", "time_buckets"):
                op.execute(f"SELECT create_distributed_table('{table}', 'name', colocate_with => 'beliefs')")


def _is_sharded() -> bool:
    """Return whether Citus has distributed the existing tables."""
    connection = op.get_bind()
    if connection.scalar(sa.text("SELECT to_regclass('pg_catalog.pg_dist_partition')")) is None:
        return False
    query = "SELECT 1 FROM pg_dist_partition WHERE logicalrelid = to_regclass('beliefs') AND partmethod = 'h'"
    return connection.scalar(sa.text(query)) is not None


def downgrade() -> None:
    raise CommandError("revision 0001 cannot store metadata; restore a backup from before the upgrade")
