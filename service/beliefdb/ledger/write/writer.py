"""The entry point of the write path.

A write is validated in its caller's thread, and then committed in a group with concurrent writes.
"""

from collections.abc import Callable
from typing import NamedTuple

from beliefdb.chain.entry import Receipt
from beliefdb.chain.head import Head
from beliefdb.chain.view import View
from beliefdb.concurrency.lru_cache import ThreadSafeLRUCache
from beliefdb.errors import Invalid, Unavailable
from beliefdb.ledger.metadata_loader import sets_metadata_texts
from beliefdb.ledger.read.model_selection import check_model_choice
from beliefdb.ledger.read.reader import Reader
from beliefdb.ledger.read.views import BeliefSnapshot
from beliefdb.ledger.state_loader import load_row_model, normalize_name
from beliefdb.ledger.write.corrections import CorrectionCommand, CorrectionRequest, RedactionRequest
from beliefdb.ledger.write.create import CreateBeliefRequest, CreateCommand
from beliefdb.ledger.write.group_commit import GroupCommitter
from beliefdb.ledger.write.idempotency import WriteContext
from beliefdb.ledger.write.observe import Observation, ObserveCommand
from beliefdb.ledger.write.observe_bulk import BulkObservationRequest, BulkObserveCommand
from beliefdb.ledger.write.preview import PreviewCommand
from beliefdb.ledger.write.unit_of_work import WriteResult
from beliefdb.ledger.write.update_metadata import (
    BulkUpdateMetadataCommand,
    MetadataUpdateRequest,
    UpdateMetadataCommand,
)
from beliefdb.schemas.responses import BeliefResponse, BulkObservationResponse, WriteReceipt
from beliefdb.stats.analysis.estimates import EstimateOptions
from beliefdb.stats.families.model import Model
from beliefdb.store import Database
from beliefdb.store.rows import BeliefRow
from beliefdb.validation import timestamps

_MODEL_CACHE_BYTES = 16 * 2**20

# They return what the request has already read, if possible.
type RowGetter = Callable[[str], BeliefRow]
type RowsGetter = Callable[[set[str]], dict[str, BeliefRow]]


class WriteOutcome(NamedTuple):
    """The belief as a write left it, and whether the write appended an entry or replayed an earlier one.

    Creating an existing belief without a key does neither, nor does a patch that changes nothing.
    """

    belief: BeliefResponse
    appended: bool
    replayed: bool


class Writer:
    """Creates, updates and corrects beliefs. Every method returns only after a durable commit."""

    def __init__(self, database: Database, committer: GroupCommitter, reader: Reader) -> None:
        self._database = database
        self._reader = reader
        self._committer = committer
        # A cached model can be stale: ObserveCommand compares it with the locked belief's.
        self._model_cache: ThreadSafeLRUCache[str, Model] = ThreadSafeLRUCache(
            _MODEL_CACHE_BYTES, Model.estimate_size_bytes
        )

    def create_belief(
        self, request: CreateBeliefRequest, context: WriteContext, options: EstimateOptions
    ) -> WriteOutcome:
        """Create the belief that `request` defines, unless it exists with the same definition."""
        result, head = self._committer.commit_write(CreateCommand.from_request(request, context))
        return self._build_outcome(result, head, options)

    def get_cached_model(self, name: str) -> Model | None:
        """Return the model with which belief `name` was last observed, which can be stale, or None."""
        return self._model_cache.get(name)

    def observe_batch(
        self,
        name: str,
        observation: Observation,
        context: WriteContext,
        options: EstimateOptions,
        get_row: RowGetter,
    ) -> WriteOutcome:
        """Add `observation` to belief `name`."""
        command = self._create_observe_command(normalize_name(name), observation, context, get_row)
        check_model_choice(command.model, options.model)
        result, head = self._committer.commit_write(command)
        return self._build_outcome(result, head, options)

    def observe_batches(
        self, request: BulkObservationRequest, context: WriteContext, get_rows: RowsGetter
    ) -> list[WriteReceipt]:
        """Apply all batches of `request` or none, and return a receipt for each."""
        command = BulkObserveCommand.from_request(
            request, context, lambda names: _load_models(get_rows(names))
        )
        return [
            WriteReceipt(
                name=result.receipt.name,
                version=result.receipt.version,
                hash=result.receipt.hash,
                recorded_at=result.receipt.recorded_at,
                replayed=result.replayed,
            )
            for result in self._committer.commit_write(command)
        ]

    def dry_run_batches(
        self,
        request: BulkObservationRequest,
        context: WriteContext,
        get_rows: RowsGetter,
        names: list[str] | None,
        includes_posteriors: bool,
    ) -> BulkObservationResponse:
        """Check `request` without storing it, and report its replays and the resulting totals of `names`."""
        command = BulkObserveCommand.from_request(
            request, context, lambda names: _load_models(get_rows(names))
        )
        return self._committer.dry_run_write(PreviewCommand(command, names, includes_posteriors))

    def apply_correction(
        self, name: str, request: CorrectionRequest, context: WriteContext, options: EstimateOptions
    ) -> WriteOutcome:
        """Apply the correction `request` to belief `name`."""
        command = CorrectionCommand.from_request(normalize_name(name), request, context)
        result, head = self._committer.commit_write(command)
        if isinstance(request, RedactionRequest):
            has_metadata = sets_metadata_texts(self._reader.record_source, head, request.version)
            self._committer.run_at_normal_priority(
                lambda: self._database.wipe_erased_content(has_metadata=has_metadata)
            )
        return self._build_outcome(result, head, options)

    def update_metadata(
        self, name: str, request: MetadataUpdateRequest, context: WriteContext, options: EstimateOptions
    ) -> WriteOutcome:
        """Apply the merge patch `request` to the metadata of belief `name`."""
        command = UpdateMetadataCommand.from_request(normalize_name(name), request, context)
        result, head = self._committer.commit_write(command)
        return self._build_outcome(result, head, options)

    def update_metadata_in_bulk(
        self, names: list[str], request: MetadataUpdateRequest, context: WriteContext
    ) -> list[Receipt]:
        """Apply the merge patch `request` to all beliefs in `names` or none, and return their receipts."""
        if request.expected_version is not None:
            raise Invalid("expected_version applies to one belief; expected none with a selection")
        template = UpdateMetadataCommand.from_request("", request, context)
        return self._committer.commit_write(BulkUpdateMetadataCommand(names, template)) if names else []

    def check_ready(self) -> None:
        """Raise Unavailable unless both a read connection and the write connection reach the tables."""
        self._database.get_beliefs(set())
        self._committer.commit_write(BulkObserveCommand([], None))

    def _build_outcome(
        self, result: WriteResult | None, head: Head, options: EstimateOptions
    ) -> WriteOutcome:
        """Build the outcome of a committed write. An error from here on says that the write is stored."""
        replayed = result is not None and result.replayed
        try:
            belief = self._serialize_belief(result, head, options)
        except Unavailable as error:
            if result is None or replayed:
                raise
            raise Unavailable(
                f"the write is stored, as version {result.receipt.version}, but the database failed before "
                "the response was ready; without a key, do not send it again"
            ) from error
        return WriteOutcome(belief, result is not None and not replayed, replayed)

    def _serialize_belief(
        self, result: WriteResult | None, head: Head, options: EstimateOptions
    ) -> BeliefResponse:
        """Return the belief at the version of `result`, which precedes `head` if the write is a replay."""
        if result and result.receipt.version != head.version:
            view = View(timestamps.get_current_time(), result.receipt.version)
            head = self._reader.load_snapshot(self._reader.get_row(head.name), view).head
        belief = self._reader.serialize_belief(BeliefSnapshot(head), options)
        if "surprise" in options.include:
            return self._reader.add_batch_score(belief, head, options.model)
        return belief

    def _create_observe_command(
        self, name: str, observation: Observation, context: WriteContext, get_row: RowGetter
    ) -> ObserveCommand:
        """Validate `observation` against the cached model, and against the stored one if that is stale."""
        cached_model = self._model_cache.get(name)
        if cached_model is None:
            return ObserveCommand.from_observation(
                name, self._cache_model(get_row(name)), observation, context
            )
        try:
            return ObserveCommand.from_observation(name, cached_model, observation, context)
        except Invalid:
            model = self._cache_model(get_row(name))
            if cached_model.shares_likelihood(model):
                raise
        return ObserveCommand.from_observation(name, model, observation, context)

    def _cache_model(self, row: BeliefRow) -> Model:
        """Return the model of the belief in `row`, and cache it."""
        return self._model_cache.put(row.name, load_row_model(row))


def _load_models(rows: dict[str, BeliefRow]) -> dict[str, Model]:
    """Return the model of each of `rows`."""
    return {name: load_row_model(row) for name, row in rows.items()}
