"""Restrict a verification to a selection of beliefs."""

import io
from collections.abc import Iterable

from beliefdb.audit.results import TrustedReceipts, VerificationResult
from beliefdb.audit.verify_export import verify_export_file
from beliefdb.chain.head import Head
from beliefdb.errors import NotFound
from beliefdb.schemas.selection import Selection


def verify_export_selection(
    file: io.BufferedReader, trusted_receipts: TrustedReceipts, selection: Selection
) -> list[VerificationResult]:
    """Return the results of the beliefs of `selection` in `file`, or raise NotFound if it has none.

    The labels of a belief that fails are unknown, so it is included if it has the prefix.
    """
    labels_by_name: dict[str, dict[str, str]] = {}

    def record_labels(head: Head, *_: object) -> None:
        labels_by_name[head.name] = head.metadata.labels

    results = [
        result
        for result in verify_export_file(file, trusted_receipts, record_labels)
        if selection.matches_belief(
            result.name, selection.labels if result.error else labels_by_name.pop(result.name)
        )
    ]
    if not results:
        raise NotFound(selection.describe_no_match())
    return results


def select_receipts(receipts: TrustedReceipts, selection: Selection, names: Iterable[str]) -> TrustedReceipts:
    """Return the `receipts` of `selection`, whose existing beliefs are `names`.

    A deleted belief has no labels, so only a selection by prefix alone keeps its receipts and reports it.
    """
    selected_names = set(names)
    return {
        name: belief_receipts
        for name, belief_receipts in receipts.items()
        if name in selected_names or selection.matches_belief(name, {})
    }
