"""Verify the beliefs of a database in one process for each core.

Chains are cut into segments, each of which resumes from the stored state before it, which the previous
segment verifies. A belief is verified again in one piece unless all of its segments pass, so that a failure
has the same message either way.
"""

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from itertools import groupby
from multiprocessing import get_context
from typing import NamedTuple

from beliefdb.audit.chain_reader import ChainReader, iter_belief_names
from beliefdb.audit.results import TrustedReceipts, VerificationResult
from beliefdb.audit.verify_database import verify_beliefs, verify_chain
from beliefdb.chain.replay import ChainIntegrityError
from beliefdb.errors import Refusal
from beliefdb.store import Database, Queries
from beliefdb.store.rows import ChainHead

# A task replays about this many entries, and a belief costs as much again as this many.
_ENTRIES_PER_TASK = 10_000
_ENTRIES_PER_BELIEF = 30
_MAX_SEGMENTS_PER_BELIEF = 1000
# Starting a process takes as long as about four tasks.
_MIN_TASK_COUNT = 10


class _Segment(NamedTuple):
    """The `limit` versions of belief `name` that follow `after`. None stands for an end of the chain."""

    name: str
    after: int | None
    limit: int | None
    receipts: list[tuple[int, str]]


def verify_in_parallel(
    database: Database, database_url: str, trusted_receipts: TrustedReceipts, names: Iterable[str] | None
) -> Iterator[VerificationResult]:
    """Yield a result for each of `names`, or for every belief. Each process connects to `database_url`."""
    is_selection = names is not None
    names = list(iter_belief_names(database) if names is None else names)
    rows = {head.name: head for head in database.run_read(Queries.list_chain_heads)}
    tasks = _plan_tasks(names, rows, trusted_receipts)
    process_count = min(os.process_cpu_count() or 1, len(tasks))
    if process_count < 2 or len(tasks) < _MIN_TASK_COUNT:
        yield from verify_beliefs(database, trusted_receipts, names, is_selection)
        return
    with ProcessPoolExecutor(process_count, get_context("spawn")) as pool:
        try:
            task_results = pool.map(_verify_segments, [database_url] * len(tasks), tasks)
            segment_results = (result for results in task_results for result in results)
            for name, results in groupby(segment_results, lambda result: result[0]):
                ends = [end for _, end in results]
                if all(ends) and (len(ends) == 1 or _has_entry(database, rows[name])):
                    yield VerificationResult(name, entry_count=ends[-1])
                else:
                    yield from verify_beliefs(database, trusted_receipts, [name], is_selection)
        finally:
            pool.shutdown(cancel_futures=True)


def _plan_tasks(
    names: list[str], rows: dict[str, ChainHead], trusted_receipts: TrustedReceipts
) -> list[list[_Segment]]:
    """Cut the chains of `names` into segments, and group consecutive ones into tasks of similar cost."""
    tasks: list[list[_Segment]] = []
    task_size = _ENTRIES_PER_TASK
    for name in names:
        # A corrupt SQLite column can have any type, and any size.
        head = rows.get(name)
        version = (
            head.version if head and head.version == head.max_version and type(head.version) is int else 0
        )
        length = max(_ENTRIES_PER_TASK, version // _MAX_SEGMENTS_PER_BELIEF)
        for first_version in range(0, max(1, version), length):
            is_last = first_version + length >= version
            if task_size >= _ENTRIES_PER_TASK:
                tasks.append([])
                task_size = 0
            after = first_version - 1 if first_version else None
            # The last segment also checks the belief's row, its derived tables and its receipts.
            receipts = list(trusted_receipts.get(name, ())) if is_last else []
            tasks[-1].append(_Segment(name, after, None if is_last else length, receipts))
            task_size += _ENTRIES_PER_BELIEF + min(length, version - first_version)
    return tasks


def _verify_segments(database_url: str, segments: list[_Segment]) -> list[tuple[str, int]]:
    """Return the name of each segment, with the version that follows it, or with 0 unless it passes."""
    results = []
    for name, after, limit, receipts in segments:
        try:
            chain = ChainReader(_open_database(database_url), name)
            results.append((name, verify_chain(chain, receipts, after, limit, is_segment=True).stop))
        except ChainIntegrityError, Refusal:
            results.append((name, 0))
    return results


def _has_entry(database: Database, row: ChainHead) -> bool:
    """Return whether the chain still has the entry of `row`, so that no purge fell between its segments."""
    return row.hash == database.run_read(
        lambda queries: queries.timeline.get_entry_hash(row.name, row.version)
    )


@cache
def _open_database(database_url: str) -> Database:
    """Return this process's connection to `database_url`."""
    return Database(database_url)
