"""The ledger: beliefs, their history, its payloads, and the tokens that may reach them."""

import sqlalchemy as sa
from alembic import op
from alembic.util import CommandError

revision = "0001"
down_revision = None

Name = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")

REFUSAL = "beliefdb: history is never rewritten"
BELIEF_STANDS = "EXISTS (SELECT 1 FROM beliefs WHERE name = OLD.name)"
REDACTED = "EXISTS (SELECT 1 FROM history WHERE name = OLD.name AND redacts = OLD.version)"
# When a row may not be deleted. A purge takes an archived belief's row first, and then the rest.
KEPT = {
    "beliefs": "NOT OLD.archived",
    "history": BELIEF_STANDS,
    "payloads": f"{BELIEF_STANDS} AND NOT {REDACTED}",
}
CLASHES = {
    "history": [
        "version = NEW.version",
        "key = NEW.key AND key_turn = NEW.key_turn",
        "retracts = NEW.retracts",
    ],
    "payloads": ["version = NEW.version"],
}


def upgrade() -> None:
    op.create_table(
        "beliefs",
        sa.Column("name", Name, nullable=False),
        sa.Column("version", sa.BigInteger, nullable=False),
        sa.Column("hash", sa.Text, nullable=False),
        sa.Column("recorded_at", sa.BigInteger, nullable=False),
        sa.Column("totals", sa.Text),
        sa.Column("hyperparameters", sa.Text),
        sa.Column("archived", sa.Boolean().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("family", sa.Text, nullable=False),
        sa.Column("known", sa.Text, nullable=False),
        sa.Column("prior_version", sa.BigInteger, nullable=False),
        sa.Column("prior", sa.Text, nullable=False),
        sa.Column("texts_hash", sa.Text),
        sa.PrimaryKeyConstraint("name", name="beliefs_by_name"),
    )
    op.create_table(
        "history",
        sa.Column("name", Name, nullable=False),
        sa.Column("version", sa.BigInteger, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("key", Name),
        sa.Column("key_turn", sa.BigInteger, nullable=False),
        sa.Column("retracts", sa.BigInteger),
        sa.Column("redacts", sa.BigInteger),
        sa.Column("recorded_at", sa.BigInteger, nullable=False),
        sa.Column("observed_at", sa.BigInteger),
        sa.Column("hash", sa.Text, nullable=False),
        sa.Column("statistics", sa.Text),
        sa.Column("entry", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("name", "version", name="history_never_forks"),
        sa.CheckConstraint("(version = 0) = (kind = 'create')", name="history_starts_with_create"),
        sa.CheckConstraint("retracts > 0 AND retracts < version", name="history_retracts_the_past"),
    )
    for index, columns, unique in (
        ("history_counts_a_key_once", ["key", "key_turn"], True),
        ("history_retracts_once", ["retracts"], True),
        ("history_by_redacted", ["redacts", "version"], False),
        ("history_by_observed_at", ["observed_at", "version"], False),
    ):
        present = sa.text(f'"{columns[0]}" IS NOT NULL')
        op.create_index(
            index,
            "history",
            ["name", *columns],
            unique=unique,
            sqlite_where=present,
            postgresql_where=present,
        )
    op.create_table(
        "payloads",
        sa.Column("name", Name, nullable=False),
        sa.Column("version", sa.BigInteger, nullable=False),
        sa.Column("salt", sa.Text, nullable=False),
        sa.Column("texts", sa.Text, nullable=False),
        sa.Column("batch", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("name", "version", name="payloads_by_entry"),
    )
    op.create_table(
        "tokens",
        sa.Column("name", Name, nullable=False),
        sa.Column("hash", sa.Text, nullable=False),
        sa.Column("rights", sa.Text, nullable=False),
        sa.Column("prefix", sa.Text, nullable=False),
        sa.Column("created_at", sa.BigInteger, nullable=False),
        sa.Column("revoked_at", sa.BigInteger),
        sa.PrimaryKeyConstraint("hash", name="tokens_by_hash"),
    )
    live = sa.text("revoked_at IS NULL")
    op.create_index(
        "tokens_one_a_name", "tokens", ["name"], unique=True, sqlite_where=live, postgresql_where=live
    )
    op.create_table(
        "sessions",
        sa.Column("hash", sa.Text, nullable=False),
        sa.Column("token_hash", sa.Text, nullable=False),
        sa.Column("ends_at", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("hash", name="sessions_by_hash"),
    )
    if op.get_bind().dialect.name == "sqlite":
        _guard_sqlite()
        return
    _guard_postgres()
    # Postgres's default compression takes longer than all the rest of a large write.
    op.execute("ALTER TABLE payloads ALTER batch SET STORAGE EXTERNAL")
    # The planner's samples would outlive a redaction.
    for column in ("salt", "texts", "batch"):
        op.execute(f"ALTER TABLE payloads ALTER {column} SET STATISTICS 0")


def _guard_sqlite() -> None:
    triggers = [("history", "update", "1"), ("payloads", "update", f"NOT {REDACTED}")]
    triggers += [(table, "delete", kept) for table, kept in KEPT.items()]
    # INSERT OR REPLACE deletes what is in its way, and fires no trigger for that.
    for table, clashes in CLASHES.items():
        tests = (f"EXISTS (SELECT 1 FROM {table} WHERE name = NEW.name AND {clash})" for clash in clashes)
        triggers.append((table, "insert", " OR ".join(tests)))
    for table, event, refused in triggers:
        op.execute(
            f"CREATE TRIGGER {table}_guards_{event} BEFORE {event} ON {table} WHEN {refused} "
            f"BEGIN SELECT RAISE(ABORT, '{REFUSAL}'); END"
        )


def _guard_postgres() -> None:
    for table, kept in KEPT.items():
        op.execute(f"""
            CREATE FUNCTION guard_{table}() RETURNS trigger LANGUAGE plpgsql AS $$
            BEGIN
                IF TG_OP = 'DELETE' AND NOT ({kept}) THEN RETURN OLD; END IF;
                RAISE restrict_violation USING MESSAGE = '{REFUSAL}';
            END $$
        """)
        wholesale = "TRUNCATE" if table == "beliefs" else "UPDATE OR TRUNCATE"
        for trigger, events, each in (("delete", "DELETE", "ROW"), ("rewrite", wholesale, "STATEMENT")):
            op.execute(
                f"CREATE TRIGGER {table}_guards_{trigger} BEFORE {events} ON {table} "
                f"FOR EACH {each} EXECUTE FUNCTION guard_{table}()"
            )


def downgrade() -> None:
    raise CommandError("going below the first revision would erase every belief; drop the database instead")
