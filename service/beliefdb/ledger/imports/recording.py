"""Attach the provenance of an import to the batches of a bulk request."""

from collections import Counter
from typing import Any

import msgspec

from beliefdb import limits
from beliefdb.auth.permissions import Principal
from beliefdb.chain.entry import Origin
from beliefdb.errors import Invalid, KeyReused, format_value
from beliefdb.ledger.write.idempotency import WriteContext
from beliefdb.ledger.write.unit_of_work import WriteResult
from beliefdb.schemas.imports import Provenance
from beliefdb.schemas.query_parameters import Version
from beliefdb.validation.json_decoder import StrictStruct, convert_value
from beliefdb.validation.strings import validate_key


class _BatchSource(StrictStruct, frozen=True):
    """The line numbers of the first and last rows of an imported batch. An empty batch has none."""

    lines: tuple[Version, Version] | None = None


class ImportRecorder:
    """Create the write context of each batch of one request. `names` has the belief of each batch."""

    def __init__(self, provenance: Provenance, principal: Principal, names: list[str]) -> None:
        validate_key(provenance.file, "provenance.file", limits.MAX_LABEL_LENGTH)
        byte_count = len(msgspec.json.encode(provenance))
        if byte_count > limits.MAX_PROVENANCE_BYTES:
            raise Invalid(
                f"provenance has {byte_count:,} bytes; expected at most {limits.MAX_PROVENANCE_BYTES:,}",
                field="provenance",
            )
        self._provenance = provenance
        self._principal = principal
        # A belief is removed at its first batch, which starts its run.
        self._run_lengths = Counter(names)

    def create_context(self, name: str, batch: dict[str, Any]) -> WriteContext:
        """Remove the `lines` field from `batch`, the next batch of belief `name`, and return its context."""
        if batch.get("key") is None:
            raise Invalid("key is missing; expected a key in each batch of an import", field="key")
        lines = convert_value({"lines": batch.pop("lines", None)}, _BatchSource).lines
        run_length = self._run_lengths.pop(name, 0)
        provenance = self._provenance
        if not run_length:
            return WriteContext(self._principal, origin=Origin(provenance.id, lines))
        origin = Origin(provenance.id, lines, run_length=run_length, start_date=provenance.start_date)
        return WriteContext(self._principal, origin=origin, provenance=provenance)


def check_runs_complete(results: list[WriteResult]) -> None:
    """Raise KeyReused if only some batches of a belief are replays, so that `run_length` is wrong."""
    replayed_names = {result.receipt.name for result in results if result.replayed}
    for result in results:
        if not result.replayed and result.receipt.name in replayed_names:
            raise KeyReused(
                f"some of this import's batches for {format_value(result.receipt.name)} are already stored; "
                "expected all or none"
            )
