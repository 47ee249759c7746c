"""Rewrite the entries of a chain without the data of one batch.

The purged entry keeps its version as an empty batch, so every reference to a version or a key stays valid.
"""

from msgspec.structs import replace

from beliefdb.chain.entry import Entry, HashedEntry
from beliefdb.chain.head import Change, Head
from beliefdb.chain.rules import get_model_with_rules
from beliefdb.stats.numerics.exact_sums import decode_statistics


def rebuild_entry(head: Head, entry: Entry, purged_version: int) -> HashedEntry:
    """Append `entry` to `head`, the rebuilt state before it, without the batch of `purged_version`."""
    head.model = get_model_with_rules(head.model, entry.rules)
    change = Change(
        kind=entry.kind,
        statistics=None if entry.statistics is None else decode_statistics(entry.statistics),
        batch=entry.batch,
        payload=entry.payload,
        key=entry.key,
        observed_at=entry.observed_at,
        actor=entry.actor,
        key_turn=entry.key_turn,
        retracts=entry.retracts,
        withdrawn=None if entry.withdrawn is None else decode_statistics(entry.withdrawn),
        redacts=entry.redacts,
        model=head.model.with_prior(entry.prior) if entry.kind == "revise_prior" else None,
        is_purged=entry.purged,
        metadata=entry.metadata,
        revision=entry.revision,
        origin=entry.origin,
    )
    empty_statistics = head.model.family.create_empty_statistics()
    if entry.version == purged_version:
        change = replace(change, statistics=empty_statistics, batch=None, payload=None, is_purged=True)
    if entry.retracts == purged_version:
        change = replace(change, withdrawn=empty_statistics)
    return head.append_change(change, entry.get_clock_time())
