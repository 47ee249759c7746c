"""Encode planned batches as the body of a bulk observation request."""

from collections import defaultdict
from typing import Any, NamedTuple

import msgspec

from beliefdb.client.batch_schema import BatchSchema, FieldSet, RowValues
from beliefdb.importer.deduplication.planner import PlannedBatch
from beliefdb.schemas.imports import Provenance


class BatchEncoder(NamedTuple):
    """Encode rows that have the fields `form`. `template` defines the beliefs that a request may create."""

    schema: BatchSchema
    form: FieldSet
    template: dict[str, Any] | None

    def encode_request(self, batches: list[PlannedBatch]) -> bytes:
        """Return the JSON body of a request that observes `batches` without recording an import."""
        return self.wrap_batches(self.encode_batches(batches), None)

    def encode_batches(self, batches: list[PlannedBatch]) -> bytes:
        """Return the `batches` field of a request in JSON."""
        build_batch, form = self.schema.build_batch, self.form
        return msgspec.json.encode(
            [envelope | build_batch(form, [values for _, values in rows]) for envelope, rows in batches]
        )

    def wrap_batches(self, batches_json: bytes, provenance: Provenance | None) -> bytes:
        """Return the JSON body of a request with `batches_json`. Batches with `lines` need a `provenance`."""
        body = {"batches": msgspec.Raw(batches_json), "create": self.template, "provenance": provenance}
        return msgspec.json.encode(body)

    def condense_batches(self, batches: list[PlannedBatch]) -> list[PlannedBatch]:
        """Return fewer batches that the server rejects if it would reject any of `batches`.

        The server's time depends mostly on the number of batches. So the distinct rows of a belief's new
        one-row batches are merged, if the family allows it. Its batches with the first date, the last date
        and the longest key are kept, and so is any that has several rows, replaces one or sets labels.
        """
        condensed = []
        batches_by_belief = defaultdict[str, list[PlannedBatch]](list)
        for batch in batches:
            envelope = batch.envelope
            if len(batch.rows) == 1 and "replace" not in envelope and "labels" not in envelope:
                batches_by_belief[envelope["belief"]].append(batch)
            else:
                condensed.append(batch)

        can_merge_rows = self.schema.get_multi_row_form(self.form) == self.form
        for belief_batches in batches_by_belief.values():
            longest = max(belief_batches, key=lambda batch: len(batch.envelope["key"]))
            kept = {
                batch.envelope["key"]: batch for batch in (belief_batches[0], belief_batches[-1], longest)
            }
            condensed += kept.values()
            batches_by_row: dict[RowValues, PlannedBatch] = {
                batch.rows[0][1]: batch for batch in belief_batches if batch.envelope["key"] not in kept
            }
            others = list(batches_by_row.values())
            if can_merge_rows and others:
                others = [PlannedBatch(others[0].envelope, [batch.rows[0] for batch in others])]
            condensed += others
        return condensed
