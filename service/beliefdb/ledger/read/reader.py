"""The entry point of the read path."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import partial
from typing import NamedTuple

import msgspec
from msgspec.structs import asdict, replace

from beliefdb.auth.permissions import Principal
from beliefdb.chain.entry import Receipt as ChainReceipt
from beliefdb.chain.head import Head
from beliefdb.chain.view import View, Window
from beliefdb.concurrency.batcher import Batcher, DrainQueue
from beliefdb.errors import Invalid, NotFound, TooLarge, format_value
from beliefdb.ledger import serializers
from beliefdb.ledger.imports.origins import add_file_names
from beliefdb.ledger.read import history, trajectories, views
from beliefdb.ledger.read.bulk_loader import BulkLoader
from beliefdb.ledger.read.decayed_sums import DecayedSumLoader
from beliefdb.ledger.read.model_selection import select_model
from beliefdb.ledger.read.period_loader import FittedSeries, PeriodLoader
from beliefdb.ledger.read.recent_periods import load_recent_periods
from beliefdb.ledger.read.text_loader import TextLoader
from beliefdb.ledger.read.views import BeliefSnapshot
from beliefdb.ledger.record_source import DatabaseRecordSource
from beliefdb.ledger.state_loader import (
    StateLoader,
    create_belief_not_found_error,
    normalize_name,
)
from beliefdb.schemas.query_parameters import BatchListQuery, HistoryQuery, ModelChoice
from beliefdb.schemas.responses import (
    BatchListResponse,
    BeliefResponse,
    Entry,
    HistoryResponse,
    Receipt,
    ReceiptListResponse,
)
from beliefdb.schemas.selection import Selection
from beliefdb.stats.analysis.estimates import EstimateOptions, compute_estimate
from beliefdb.stats.analysis.trajectory import Trajectory
from beliefdb.stats.families import require_separable_family
from beliefdb.store import Database, Queries
from beliefdb.store.rows import BeliefRow, Record
from beliefdb.validation import timestamps
from beliefdb.validation.json_decoder import reject_duplicate_keys
from beliefdb.validation.strings import validate_key, validate_name


class RowPage(NamedTuple):
    """Belief rows in name order, and the `after` value of the next page, or None on the last page."""

    rows: list[BeliefRow]
    next: str | None


class Reader:
    """Reads beliefs and their histories. Every read fetches the belief's row, so none is stale."""

    def __init__(self, database: Database, state_loader: StateLoader) -> None:
        self._database = database
        self._state_loader = state_loader
        self.record_source = DatabaseRecordSource(database)
        self.period_loader = PeriodLoader(database)
        self.decayed_sums = DecayedSumLoader(database)
        self.bulk_loader = BulkLoader(database, state_loader, self.period_loader, self.decayed_sums)
        self._row_batcher: Batcher[str, BeliefRow] = Batcher(self._fetch_rows, "reads")
        self.text_loader = TextLoader(database)

    # Rows

    def get_row(self, name: str) -> BeliefRow:
        """Return the row of belief `name`, or raise NotFound. Concurrent calls share one query."""
        return self._row_batcher.submit_item(normalize_name(name))

    def list_rows(
        self,
        principal: Principal,
        selection: Selection,
        after: str,
        limit: int,
        *,
        archived: bool | None = None,
        search: str = "",
        as_of: datetime | None = None,
    ) -> RowPage:
        """Return up to `limit` rows with the prefix and the labels of `selection` that `principal` may read.

        If `archived` is None, it does not filter. With `as_of`, the labels are those at that time.
        """
        selection = replace(selection, prefix=principal.restrict_prefix(selection.prefix))
        time = None if as_of is None else timestamps.to_microseconds(as_of)
        after = validate_key(after, "after") if after else ""
        search = validate_key(search, "search") if search else ""
        rows = self._database.run_read(
            lambda queries: queries.list_beliefs(selection, after, limit + 1, archived, search, time)
        )
        return RowPage(rows[:limit], rows[limit - 1].name if len(rows) > limit else None)

    def list_receipts(
        self, principal: Principal, selection: Selection, after: str, limit: int, as_of: datetime | None
    ) -> ReceiptListResponse:
        """Return a page of the beliefs' receipts at `as_of`, omitting beliefs that did not exist yet."""
        page = self.list_rows(principal, selection, after, limit, as_of=as_of)
        if as_of is None:
            receipts = [row.to_receipt() for row in page.rows]
        else:
            receipts = self._database.run_read(lambda queries: _load_past_receipts(queries, page.rows, as_of))
        return ReceiptListResponse(
            receipts=[Receipt(**asdict(receipt)) for receipt in receipts], next=page.next
        )

    # Snapshots

    def load_snapshot(self, row: BeliefRow, view: View | None) -> BeliefSnapshot:
        """Return the belief of `row` through `view`, or its latest state if `view` is None."""
        belief = views.resolve_view(self._database, self._state_loader, row, view)
        return views.apply_window(self._database, self.decayed_sums, belief)

    def load_question_snapshot(self, row: BeliefRow, view: View | None, model: ModelChoice) -> BeliefSnapshot:
        """Return the belief of `row` through `view`, with `model` selected. Raise if the view has no data."""
        snapshot = self.load_snapshot(row, view)
        self.check_view_has_data([snapshot])
        return select_model(self.period_loader, snapshot, model)

    def check_view_has_data(self, snapshots: Sequence[BeliefSnapshot]) -> None:
        """Raise Invalid if some of `snapshots` have data, but their view leaves none of them any."""
        head = next((snapshot.head for snapshot in snapshots if snapshot.is_view_empty), None)
        if head and not any(snapshot.has_data for snapshot in snapshots):
            latest_time = self._database.run_read(
                lambda queries: queries.get_latest_observation_time(head.name, head.version)
            )
            observed_at = msgspec.to_builtins(timestamps.from_microseconds(latest_time or 0))
            raise Invalid(
                f"the view leaves none of the data of {format_value(head.name)}, "
                f"whose latest observed_at is {observed_at}; expected a view that includes some of it"
            )

    def load_existing_snapshots(
        self, rows: list[BeliefRow], view: View | None, archived: bool
    ) -> list[BeliefSnapshot]:
        """Return the beliefs of `rows` that exist under `view`, and whose archived state is `archived`."""
        return list(self.bulk_loader.iter_snapshots(rows, view, archived))

    def select_rows(
        self, principal: Principal, selection: Selection, view: View | None, max_count: int
    ) -> list[BeliefRow]:
        """Return the rows that `selection` names, in that order, or those that it matches under `view`."""
        if selection.names is not None:
            _check_selection_size(len(selection.names) > max_count, max_count)
            if not selection.names:
                raise Invalid("beliefs is empty")
            return self._get_named_rows(principal, list(selection.names))
        as_of = view.as_of if view else None
        # Only its history shows whether a belief was archived at an earlier time.
        archived = None if as_of else False
        page = self.list_rows(principal, selection, "", max_count, archived=archived, as_of=as_of)
        _check_selection_size(page.next is not None, max_count)
        return page.rows

    def load_selected_snapshots(
        self, rows: list[BeliefRow], selection: Selection, view: View | None
    ) -> list[BeliefSnapshot]:
        """Load the result of `select_rows`. Omit the archived or absent beliefs unless they are named."""
        if selection.names is not None:
            return list(self.bulk_loader.iter_snapshots(rows, view, archived=None))
        if snapshots := self.load_existing_snapshots(rows, view, archived=False):
            return snapshots
        raise NotFound(selection.describe_no_match())

    def serialize_belief(self, snapshot: BeliefSnapshot, options: EstimateOptions) -> BeliefResponse:
        """Return the belief of `snapshot`, with its description, its rationale and its estimates."""
        texts = self.text_loader.load_texts(snapshot.head)
        belief = serializers.serialize_belief(snapshot.head, texts, options, snapshot.applied_view)
        if "recent" in options.include:
            belief = replace(
                belief, recent=load_recent_periods(self.period_loader, snapshot, list(belief.estimates))
            )
        return (
            self._add_current_estimates(belief, snapshot, options) if "current" in options.include else belief
        )

    # History

    def select_records(self, row: BeliefRow, query: HistoryQuery, window: Window | None) -> list[Record]:
        """Return the records of the history page that `query` selects, and the one after it."""
        return history.select_records(self.record_source, row, query, window)

    def select_latest_batches(self, row: BeliefRow, query: BatchListQuery) -> list[Record]:
        """Return the records of the page of batches that `query` selects, and the one after it."""
        return self._database.run_read(lambda queries: history.select_latest_batches(queries, row, query))

    def iter_payload_sizes(self, records: list[Record]) -> Iterator[int]:
        """Yield the size in bytes of the batch of each of `records`. A large batch needs a query."""
        for record in records:
            if record.is_partial():
                yield self._database.run_read(partial(Queries.get_batch_size_bytes, record=record))
            else:
                yield len(record.batch or b"")

    def list_entries(
        self, row: BeliefRow, query: HistoryQuery, window: Window | None, options: EstimateOptions
    ) -> HistoryResponse:
        """Return a page of the history of the belief in `row`."""
        fit = self._select_surprise_fit(row, options)
        page = history.list_entries(self.record_source, self._state_loader, row, query, window, options, fit)
        return replace(page, entries=add_file_names(self._database, row.name, page.entries))

    def get_entry(self, row: BeliefRow, version: int, options: EstimateOptions) -> Entry:
        """Return the entry at `version` of the belief in `row`, with its batch."""
        fit = self._select_surprise_fit(row, options)
        entry = history.get_entry(self.record_source, self._state_loader, row, version, options, fit)
        return add_file_names(self._database, row.name, [entry])[0]

    def list_batches(self, row: BeliefRow, query: BatchListQuery) -> BatchListResponse:
        """Return a page of the latest batch of each key of the belief in `row`."""
        return history.list_batches(
            self.record_source, row, self.select_latest_batches(row, query), query.limit
        )

    def add_batch_score(self, belief: BeliefResponse, head: Head, model: ModelChoice) -> BeliefResponse:
        """Return `belief` with the log evidence and the surprise of the batch at the version of `head`."""
        dynamic = select_model(self.period_loader, BeliefSnapshot(head), model).dynamic
        record = self.record_source.get_records(head.name, [head.version])[head.version]
        return history.add_batch_score(belief, self.record_source, record, head, dynamic)

    def load_trajectory(self, snapshot: BeliefSnapshot, by: str | None) -> Trajectory:
        """Return the states that led to `snapshot`. `by` is "version", "time", or None for the default."""
        head, window = snapshot.head, snapshot.window
        if by == "version" and window:
            raise Invalid("since, until, last and half_life apply to observed_at, so they require by=time")
        if by == "time" or window:
            return trajectories.load_trajectory_by_time(self._database, head, window)
        row = self.get_row(head.name)
        return trajectories.load_trajectory_by_version(self._database, self._state_loader, row, head)

    def _select_surprise_fit(self, row: BeliefRow, options: EstimateOptions) -> FittedSeries | None:
        """Return the dynamic fit of the whole history if `options` asks for surprises under that model."""
        if "surprise" not in options.include:
            return None
        return select_model(self.period_loader, self.load_snapshot(row, None), options.model).dynamic

    def _add_current_estimates(
        self, belief: BeliefResponse, snapshot: BeliefSnapshot, options: EstimateOptions
    ) -> BeliefResponse:
        """Return `belief` with the selected model and, if that is the dynamic one, the current estimates."""
        snapshot = select_model(self.period_loader, snapshot, "auto")
        current = None
        if snapshot.dynamic:
            model, totals = snapshot.get_current_state()
            marginals = model.family.summarize_posterior(model.prior, totals, options.parameter).marginals
            # The dynamic model has no current value for the spread, which it treats as constant.
            spread_parameters = require_separable_family(model.family, "vary").spread_parameters
            current = {
                name: compute_estimate(marginal, options.level)
                for name, marginal in marginals.items()
                if name not in spread_parameters
            }
        return replace(belief, model=snapshot.model_name, current=current)

    def _get_named_rows(self, principal: Principal, names: list[str]) -> list[BeliefRow]:
        """Return the row of each of `names`, which must be distinct, in scope and existing."""
        names = [
            principal.check_name_in_scope(validate_name(name, "beliefs", subject="a name in beliefs"))
            for name in names
        ]
        reject_duplicate_keys(((name, None) for name in names), "beliefs")
        rows = self._database.get_beliefs(names)
        for name in names:
            if name not in rows:
                raise create_belief_not_found_error(name)
        return [rows[name] for name in names]

    def _fetch_rows(self, drain_queue: DrainQueue[str]) -> Sequence[BeliefRow | NotFound]:
        """Fetch the rows of all queued names in one query."""
        names = drain_queue()
        rows = self._database.get_beliefs_on_cached_connection(set(names))
        return [rows.get(name) or create_belief_not_found_error(name) for name in names]


def _check_selection_size(exceeds_limit: bool, max_count: int) -> None:
    """Raise TooLarge if a selection has more than `max_count` beliefs."""
    if exceeds_limit:
        raise TooLarge(f"there are over {max_count:,} beliefs, which is the limit for this question")


def _load_past_receipts(queries: Queries, rows: list[BeliefRow], as_of: datetime) -> list[ChainReceipt]:
    """Return the receipt at `as_of` of each belief in `rows` that existed then."""
    receipts = []
    for row in rows:
        version = queries.get_version_at_time(row, timestamps.to_microseconds(as_of))
        if version == row.version:
            receipts.append(row.to_receipt())
        elif version is not None:
            receipts.append(queries.get_records(row.name, [version])[version].parse_entry().to_receipt())
    return receipts
