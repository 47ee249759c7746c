"""The client's methods that read beliefs and their histories."""

from collections.abc import Iterator, Sequence
from typing import Literal, Unpack

from msgspec.structs import asdict

from beliefdb import limits
from beliefdb.client.frames import FrameIterator
from beliefdb.client.methods.base import BELIEFS_PATH, ClientBase, include_distribution
from beliefdb.client.models import Belief
from beliefdb.client.options import (
    Labels,
    ModelChoice,
    ParameterViewOptions,
    Time,
    ViewOptions,
)
from beliefdb.client.session import get_belief_path
from beliefdb.errors import (
    Refusal,
)
from beliefdb.schemas import responses
from beliefdb.schemas.field_types import JsonObject
from beliefdb.schemas.responses import Entry, Receipt


class _BeliefPage(responses.ResponseStruct, frozen=True, kw_only=True):
    """Decode a `BeliefListResponse` with the client's `Belief` class for its items."""

    beliefs: list[Belief]
    next: str | None


class ReadMethods(ClientBase):
    """Read beliefs. An iterator requests each page when it reaches it."""

    def get(self, name: str, *, include: Sequence[str] = (), **view: Unpack[ParameterViewOptions]) -> Belief:
        """Return belief `name`. `include` can contain "hdi", "frequentist" and "map"."""
        include = include_distribution(include)
        return self.session.get_json(Belief, get_belief_path(name), include=include, **view)

    def beliefs(
        self,
        prefix: str = "",
        *,
        labels: Labels | None = None,
        search: str = "",
        archived: bool = False,
        after: str = "",
        page_size: int = limits.DEFAULT_PAGE_SIZE,
        include: Sequence[str] = (),
        **view: Unpack[ViewOptions],
    ) -> FrameIterator[Belief]:
        """Iterate over the beliefs that have `labels` and whose names start with `prefix`, in name order."""
        query = {
            "prefix": prefix,
            "labels": labels,
            "search": search,
            "archived": archived,
            "after": after,
            "limit": page_size,
        }
        include = include_distribution(include)
        pages = self.session.iter_pages(_BeliefPage, BELIEFS_PATH, include=include, **query, **view)
        return FrameIterator(belief for page in pages for belief in page.beliefs)

    def history(
        self,
        name: str,
        *,
        order: Literal["asc", "desc"] = "asc",
        after: int | None = None,
        key: str | None = None,
        since: Time | None = None,
        until: Time | None = None,
        include: Sequence[str] = (),
        level: float | None = None,
        parameter: str | None = None,
        model: ModelChoice | None = None,
        page_size: int = limits.DEFAULT_PAGE_SIZE,
    ) -> FrameIterator[Entry]:
        """Iterate over the entries of belief `name`, or over its batches from `since` to `until`.

        `include` can contain "estimates", "surprise", "batch", and the values that `get` accepts.
        """
        pages = self.session.iter_pages(
            responses.HistoryResponse,
            get_belief_path(name, "/history"),
            order=order,
            after=after,
            key=key,
            since=since,
            until=until,
            limit=page_size,
            include=include,
            level=level,
            parameter=parameter,
            model=model,
        )
        return FrameIterator(entry for page in pages for entry in page.entries)

    def entry(
        self,
        name: str,
        version: int,
        *,
        include: Sequence[str] = (),
        level: float | None = None,
        parameter: str | None = None,
        model: ModelChoice | None = None,
    ) -> Entry:
        """Return the entry at `version`, including its `batch` as it was posted."""
        path = get_belief_path(name, f"/history/{version:d}")
        return self.session.get_json(
            Entry, path, include=include, level=level, parameter=parameter, model=model
        )

    def batches(self, name: str, prefix: str = "", after: str = "") -> Iterator[responses.KeyedBatch]:
        """Iterate over the latest batch of each key that starts with `prefix`, in key order."""
        path = get_belief_path(name, "/batches")
        query = {"prefix": prefix, "after": after, "limit": limits.MAX_PAGE_SIZE}
        pages = self.session.iter_pages(responses.BatchListResponse, path, **query)
        return (batch for page in pages for batch in page.batches)

    def receipts(
        self, prefix: str = "", *, labels: Labels | None = None, as_of: Time | None = None
    ) -> FrameIterator[Receipt]:
        """Iterate over the latest receipt, as of `as_of`, of each belief with `prefix` and `labels`."""
        query = {"prefix": prefix, "labels": labels, "as_of": as_of, "limit": limits.MAX_PAGE_SIZE}
        pages = self.session.iter_pages(responses.ReceiptListResponse, "/v1/receipts", **query)
        return FrameIterator(receipt for page in pages for receipt in page.receipts)

    def verify(
        self,
        name: str,
        receipt: Receipt | Entry | None = None,
        *,
        after: int | None = None,
        limit: int | None = None,
    ) -> responses.VerificationResponse:
        """Replay the history of belief `name`. The result is truthy if it is valid and contains `receipt`."""
        query: JsonObject = {"after": after, "limit": limit}
        if receipt:
            query |= {"version": receipt.version, "hash": receipt.hash}
        return self.session.get_json(
            responses.VerificationResponse, get_belief_path(name, "/verify"), **query
        )

    def export(self, name: str, format: Literal["jsonl", "csv"] = "jsonl") -> Iterator[bytes]:
        """Yield the export of belief `name` in chunks, as in `file.writelines(client.export(name))`."""
        return self.session.stream_export(get_belief_path(name, "/export"), format)

    def families(self) -> dict[str, JsonObject]:
        """Return the description of each family as a dict, keyed by the family's name."""
        response = self.session.get_json(responses.FamilyListResponse, "/v1/families")
        return {family.name: asdict(family) for family in response.families}

    def ready(self) -> bool:
        """Return whether the server responds and can reach its database."""
        try:
            return self.session.get_json(responses.HealthResponse, "/readyz").ok
        except Refusal:
            return False
