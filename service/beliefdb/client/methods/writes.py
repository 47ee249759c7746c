"""The client's methods that create, update and correct beliefs."""

from collections.abc import Iterable, Mapping
from typing import Any, Unpack

from msgspec.structs import replace

from beliefdb.client.buffered_writer import BufferedWriter
from beliefdb.client.methods.base import BELIEFS_PATH, ClientBase
from beliefdb.client.models import Belief
from beliefdb.client.options import (
    Labels,
    MetadataPatch,
    ModelChoice,
    Prior,
    WritePreconditions,
)
from beliefdb.client.serialization import encode_body
from beliefdb.client.session import generate_key, get_belief_path
from beliefdb.errors import Invalid
from beliefdb.schemas.responses import Receipt, ReceiptListResponse, WriteReceipt
from beliefdb.validation.keyed_fields import check_unkeyed_batch


class WriteMethods(ClientBase):
    """Create beliefs, add batches to them, and correct them."""

    def create(
        self,
        name: str,
        family: str,
        prior: Prior,
        *,
        known: Mapping[str, Any] | None = None,
        description: str | None = None,
        rationale: str | None = None,
        labels: Labels | None = None,
        display: Mapping[str, str] | None = None,
        alert: Mapping[str, Any] | None = None,
    ) -> Belief:
        """Create belief `name`. Repeating the call with the same definition changes nothing."""
        body = {
            "name": name,
            "family": family,
            "prior": prior,
            "known": known,
            "description": description,
            "rationale": rationale,
            "labels": labels,
            "display": display,
            "alert": alert,
        }
        return self._send_write("POST", BELIEFS_PATH, body)

    def update_metadata(self, name: str, **patch: Unpack[MetadataPatch]) -> Belief:
        """Merge `patch` into the metadata of belief `name`. None removes a field, or a key within one."""
        return self._send_write("PATCH", get_belief_path(name), dict(patch))

    def update_selection(
        self, prefix: str = "", labels: Labels | None = None, /, **patch: Unpack[MetadataPatch]
    ) -> list[Receipt]:
        """Merge `patch` atomically into every active belief with `prefix` and `labels`, and return receipts.

        These two are positional, because the keyword `labels` is part of `patch`.
        """
        body = encode_body(patch | {"key": patch.get("key") or generate_key()}, keep_nulls=True)
        query = {"prefix": prefix, "labels": labels}
        response, _ = self.session.send_request(ReceiptListResponse, "PATCH", BELIEFS_PATH, body, query)
        return response.receipts

    def observe(
        self, name: str, /, *, surprise: bool = False, model: ModelChoice | None = None, **batch: Any
    ) -> Belief:
        """Add `batch` to belief `name`. If `surprise` is true, also return how surprising the batch was.

        Besides its data, `batch` can have `key`, `observed_at`, `note`, `replace`, `revision`,
        `retracts` and `expected_version`. `model` selects the model of the surprise.
        """
        body = self._order_named_columns(name, batch)
        include = ["surprise"] if surprise else []
        return self._send_write("POST", get_belief_path(name, "/observations"), body, include, model)

    def observe_many(
        self,
        batches: Iterable[Mapping[str, Any]],
        *,
        create: Mapping[str, Any] | None = None,
        key: str | None = None,
        dry_run: bool = False,
    ) -> list[WriteReceipt]:
        """Add `batches` atomically, and return a receipt for each. A dry run only validates them.

        Each batch names its `belief`. `create` is the definition of the beliefs that do not exist yet.
        """
        default_known = create.get("known") if create else None
        ordered_batches = []
        for index, batch in enumerate(batches):
            if not isinstance(batch, Mapping):
                raise Invalid("batches is not a list of dicts; convert a data frame with to_dict('records')")
            if not (key or batch.get("key")):
                try:
                    check_unkeyed_batch(batch)
                except Invalid as error:
                    raise error.with_batch_index(index) from None
            ordered_batches.append(self._order_named_columns(batch.get("belief", ""), batch, default_known))
        body = encode_body({"batches": ordered_batches, "create": create})
        if key is not None:
            return self.session.observe_many(body, key, dry_run)
        receipts = self.session.observe_many(body, generate_key(), dry_run)
        # Only an earlier attempt of this call can have used the generated key, so that is not a replay.
        return [
            replace(receipt, replayed=False) if batch.get("key") is None else receipt
            for receipt, batch in zip(receipts, ordered_batches, strict=False)
        ]

    def writer(
        self, *, create: Mapping[str, Any] | None = None, seconds: float = 1, capacity: int = 50_000
    ) -> BufferedWriter:
        """Return a writer that buffers events, and sends them after `seconds` or once it holds `capacity`.

        `create` is the definition of the beliefs that do not exist yet.
        """
        return BufferedWriter(self.session, create, seconds, capacity)

    def retract(
        self, name: str, version: int, reason: str | None = None, **preconditions: Unpack[WritePreconditions]
    ) -> Belief:
        """Remove the batch of `version` from the totals. It stays in the history."""
        body = {"version": version, "reason": reason, **preconditions}
        return self._send_write("POST", get_belief_path(name, "/retractions"), body)

    def revise_prior(
        self, name: str, prior: Prior, reason: str, **preconditions: Unpack[WritePreconditions]
    ) -> Belief:
        """Replace the prior of belief `name` with `prior`, and keep its data."""
        body = {"prior": prior, "reason": reason, **preconditions}
        return self._send_write("POST", get_belief_path(name, "/prior"), body)

    def redact(
        self, name: str, version: int, reason: str | None = None, **preconditions: Unpack[WritePreconditions]
    ) -> Belief:
        """Permanently erase the raw values and free text of `version`. Its statistics are kept."""
        body = {"version": version, "reason": reason, **preconditions}
        return self._send_write("POST", get_belief_path(name, "/redactions"), body)

    def archive(
        self, name: str, reason: str | None = None, **preconditions: Unpack[WritePreconditions]
    ) -> Belief:
        """Close belief `name` to writes, and omit it from lists."""
        return self._send_write("DELETE", get_belief_path(name), {"reason": reason, **preconditions})

    def unarchive(
        self, name: str, reason: str | None = None, **preconditions: Unpack[WritePreconditions]
    ) -> Belief:
        """Reopen the archived belief `name`."""
        body = {"reason": reason, **preconditions}
        return self._send_write("POST", get_belief_path(name, "/unarchive"), body)
