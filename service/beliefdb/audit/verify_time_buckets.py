"""Verify a belief's time buckets, by building them again from its history."""

from collections.abc import Collection

from beliefdb.audit.chain_reader import ChainReader
from beliefdb.chain.replay import ChainIntegrityError
from beliefdb.store.time_bucket_updater import update_buckets
from beliefdb.store.time_buckets import Level, TimeBucket


class _BucketDictionary(dict[tuple[int, int], TimeBucket]):
    """Implement `BucketStore` in memory, by level and start."""

    def get_buckets(self, level: int, starts: Collection[int]) -> list[TimeBucket]:
        return [self[level, start] for start in starts if (level, start) in self]

    def save_buckets(self, buckets: list[TimeBucket]) -> None:
        for bucket in buckets:
            self[bucket.level, bucket.start] = bucket
            if not bucket.is_stored:
                del self[bucket.level, bucket.start]


def verify_time_buckets(chain: ChainReader) -> None:
    """Raise ChainIntegrityError unless the stored buckets are those of the version in their root.

    Absent or outdated buckets are valid, because a reader applies the entries that follow their version.
    """
    database, name = chain.database, chain.name
    stored_buckets = database.run_read(lambda queries: queries.timeline.list_all_buckets(name))
    if not stored_buckets:
        return
    version = next((bucket.version for bucket in stored_buckets if bucket.level == Level.ROOT), None)
    expected_buckets = _BucketDictionary()
    # A corrupt SQLite column can have any type, and a concurrent write can have passed `chain.max_version`.
    if type(version) is int and database.run_read(
        lambda queries: queries.timeline.get_entry_hash(name, version)
    ):
        update_buckets(database.run_read, expected_buckets, name, version)
    if set(stored_buckets) != set(expected_buckets.values()):
        raise ChainIntegrityError(chain.max_version, "time_buckets does not match the replayed batches")
