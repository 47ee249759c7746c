"""Group planned batches into requests, and send them to the server."""

import marshal
import tempfile
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from beliefdb import limits
from beliefdb.client import Client
from beliefdb.client.batch_schema import BatchSchema
from beliefdb.errors import KeyReused, Refusal, TooLarge, Unavailable
from beliefdb.importer.batch_encoder import BatchEncoder
from beliefdb.importer.deduplication.planner import PlannedBatch
from beliefdb.importer.error_locator import ErrorLocator
from beliefdb.importer.parsing.column_mapping import Layout
from beliefdb.importer.spool import marshal_value
from beliefdb.schemas.imports import Provenance
from beliefdb.schemas.responses import BulkObservationResponse

# A request is closed once it has at least this many cells.
_CELLS_PER_REQUEST = 100_000

# This receives the name of a stage, and the number of rows that it has sent.
type _OnProgress = Callable[[str, int], None]


class _Request(NamedTuple):
    """Hold the batches of one request, encoded once."""

    batches_json: bytes
    condensed_json: bytes | None  # Fewer batches that are enough to validate the request, if there are any.
    row_count: int
    marshaled_batches: bytes  # These are decoded only after an error.


class RequestSpool:
    """Store bulk requests in a temporary file, so that all can be validated before the first is written.

    `template` is the `create` field of each request.
    """

    def __init__(
        self, client: Client, schema: BatchSchema, layouts: list[Layout], template: dict[str, Any] | None
    ) -> None:
        self.batch_count = 0
        self.belief_names = set[str]()
        self._client = client
        self._cells_per_row = layouts[0].cells_per_row
        self._encoder = BatchEncoder(schema, layouts[0].form, template)
        self._error_locator = ErrorLocator(client, self._encoder, layouts)
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._request_count = 0
        self._written_row_count: int | None = None  # None until the first request is written.

    def add_batches(self, batches: Iterable[PlannedBatch]) -> None:
        """Split `batches` into requests, and store those."""
        pending_batches: list[PlannedBatch] = []
        cell_count = 0
        for batch in batches:
            if len(pending_batches) == limits.MAX_BATCHES_PER_REQUEST or cell_count >= _CELLS_PER_REQUEST:
                self._store_request(pending_batches)
                pending_batches = []
                cell_count = 0
            pending_batches.append(batch)
            cell_count += len(batch.rows) * self._cells_per_row
        if pending_batches:
            self._store_request(pending_batches)

    def preview_requests(
        self, provenance: Provenance, names: list[str], progress: _OnProgress
    ) -> list[BulkObservationResponse]:
        """Send each request as a dry run, and return what each alone would make of the beliefs `names`."""
        requests = self._iter_requests("Checking", progress)
        return [
            preview for request in requests for preview in self._check_request(request, provenance, names)
        ]

    def write_requests(self, provenance: Provenance, progress: _OnProgress) -> None:
        """Validate all requests, and then write them. A single request is atomic, and so validates itself."""
        is_validated = self._request_count > 1
        if is_validated:
            for request in self._iter_requests("Checking", progress):
                body = self._encoder.wrap_batches(request.condensed_json or request.batches_json, provenance)
                try:
                    self._client.session.observe_many(body, None, dry_run=True)
                except Refusal:
                    # Only the full request locates the error, or shows that it is merely too large.
                    self._check_request(request, provenance, [])
        for request in self._iter_requests("Writing", progress):
            self._write_request(request, provenance, is_validated)

    def close(self) -> None:
        """Close and delete the temporary file."""
        self._file.close()

    def _check_request(
        self, request: _Request, provenance: Provenance, names: list[str]
    ) -> list[BulkObservationResponse]:
        """Send `request` as a dry run, in halves if it is too large, and return the totals of `names`."""
        body = self._encoder.wrap_batches(request.batches_json, provenance)
        try:
            return [self._client.session.preview_batches(body, names)]
        except Refusal as error:
            halves = self._split_or_raise(request, error, is_write=False)
        return [preview for half in halves for preview in self._check_request(half, provenance, names)]

    def _write_request(self, request: _Request, provenance: Provenance, is_validated: bool) -> None:
        """Write `request`, in halves if it exceeds the server's limit, which depends on the beliefs."""
        body = self._encoder.wrap_batches(request.batches_json, provenance)
        try:
            self._client.session.observe_many(body, None, dry_run=False)
        except Refusal as error:
            halves = self._split_or_raise(request, error, is_write=True)
        else:
            self._written_row_count = (self._written_row_count or 0) + request.row_count
            return
        if not is_validated:
            for half in halves:
                self._check_request(half, provenance, [])
        for half in halves:
            self._write_request(half, provenance, is_validated=True)

    def _split_or_raise(self, request: _Request, error: Refusal, is_write: bool) -> list[_Request]:
        """Return the halves of `request` if `error` rejects only its size. Otherwise locate and raise it."""
        if isinstance(error, KeyReused):
            raise KeyReused("another import changed these beliefs meanwhile. Run it again") from None
        batches = list(map(PlannedBatch._make, marshal.loads(request.marshaled_batches)))
        if error.batch is not None:
            error = self._error_locator.locate_error(error, batches[error.batch])
        elif isinstance(error, TooLarge) and (middle := len(batches) // 2):
            return [self._create_request(batches[:middle]), self._create_request(batches[middle:])]
        outcome = "Nothing was written"
        # After `Unavailable`, the request may have been committed although its response was lost.
        if self._written_row_count is not None or (is_write and isinstance(error, Unavailable)):
            row_count = self._written_row_count or 0
            outcome = f"At least {row_count:,} rows were written. Run it again: none will count twice"
        raise type(error)(f"{error}. {outcome}") from None

    def _iter_requests(self, stage: str, progress: _OnProgress) -> Iterator[_Request]:
        """Yield each stored request, and report the progress of `stage` after each."""
        self._file.seek(0)
        row_count = 0
        for _ in range(self._request_count):
            request = _Request(*marshal.load(self._file))
            yield request
            row_count += request.row_count
            progress(stage, row_count)

    def _store_request(self, batches: list[PlannedBatch]) -> None:
        """Append a request for `batches` to the temporary file."""
        self._file.write(marshal_value(tuple(self._create_request(batches))))
        self._request_count += 1
        self.batch_count += len(batches)
        self.belief_names.update(batch.envelope["belief"] for batch in batches)

    def _create_request(self, batches: list[PlannedBatch]) -> _Request:
        """Encode `batches` as a request."""
        condensed_batches = self._encoder.condense_batches(batches)
        is_condensed = len(condensed_batches) < len(batches)
        return _Request(
            self._encoder.encode_batches(batches),
            self._encoder.encode_batches(condensed_batches) if is_condensed else None,
            sum(len(batch.rows) for batch in batches),
            marshal_value(list(map(tuple, batches))),
        )
