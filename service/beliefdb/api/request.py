"""An authenticated API request. It reads the WSGI environ directly, and so needs no Flask context."""

import codecs
from collections.abc import Callable, Collection, Hashable
from functools import cache
from typing import Any, cast
from urllib.parse import quote
from wsgiref.types import WSGIEnvironment

import msgspec

from beliefdb.api.belief_cache import BeliefCache
from beliefdb.api.query_parser import parse_query_string, parse_time, parse_view
from beliefdb.api.request_body import has_body, read_body, read_body_prefix
from beliefdb.api.scheduler import Scheduler
from beliefdb.auth.permissions import Principal
from beliefdb.chain.view import View
from beliefdb.errors import Invalid, Malformed, UnsupportedMediaType, format_value
from beliefdb.ledger import Ledger
from beliefdb.ledger.read.reader import RowPage
from beliefdb.ledger.read.views import BeliefSnapshot
from beliefdb.ledger.write.idempotency import WriteContext
from beliefdb.schemas.query_parameters import BeliefListQuery, SharedViewQuery, ViewQuery
from beliefdb.schemas.selection import Selection
from beliefdb.store.rows import BeliefRow
from beliefdb.validation.json_decoder import convert_value, parse_json_object
from beliefdb.validation.strings import validate_key
from beliefdb.validation.structured_fields import parse_quoted_string

_JSON_MEDIA_TYPES = ("application/json", "application/merge-patch+json")


class ApiRequest(msgspec.Struct, frozen=True):
    """The first argument of every handler."""

    environ: WSGIEnvironment
    principal: Principal
    ledger: Ledger
    belief_cache: BeliefCache
    scheduler: Scheduler
    # The rows that have been read, so that the cost estimator and the handler share each query.
    fetched_rows: dict[str, BeliefRow] = msgspec.field(default_factory=dict)
    fetched_selections: dict[Hashable, Any] = msgspec.field(default_factory=dict)

    def decode_query[Query](self, query_type: type[Query]) -> Query:
        """Decode the query string into `query_type`."""
        if query_string := self.environ.get("QUERY_STRING"):
            return parse_query_string(query_string, query_type)
        return cast(Query, _get_default_query(cast(type, query_type)))

    def decode_body[Body](self, body_type: type[Body]) -> Body:
        """Decode the JSON body into `body_type`."""
        return convert_value(parse_json_object(self.read_json_body()), body_type)

    def decode_optional_body[Body](self, body_type: type[Body]) -> Body:
        """Decode the JSON body into `body_type`. An absent body counts as an empty object."""
        return self.decode_body(body_type) if has_body(self.environ) else body_type()

    def read_json_body(self) -> bytes:
        """Return the body without a byte order mark, after checking its media type and encoding."""
        self._check_json_headers()
        return read_body(self.environ).removeprefix(codecs.BOM_UTF8)

    def check_json_prefix(self) -> None:
        """Reject a large body for an error in its headers or its start, without waiting for the pool."""
        self._check_json_headers()
        try:
            msgspec.json.decode(
                read_body_prefix(self.environ).removeprefix(codecs.BOM_UTF8), type=msgspec.Raw
            )
        except RecursionError:
            raise Malformed("the body is nested too deeply") from None
        except msgspec.DecodeError, UnicodeDecodeError:
            # The prefix is truncated, so only the whole body can show another syntax error.
            return

    def _check_json_headers(self) -> None:
        """Raise UnsupportedMediaType unless the body is uncompressed JSON."""
        # This also prevents CSRF: without a preflight, another site can send a form or text, but not JSON.
        media_type = self.environ.get("CONTENT_TYPE", "")
        if media_type.partition(";")[0].strip().lower() not in _JSON_MEDIA_TYPES:
            raise UnsupportedMediaType(
                f'Content-Type is {format_value(media_type)}; expected "application/json"'
            )
        if (encoding := self.environ.get("HTTP_CONTENT_ENCODING", "identity")) != "identity":
            raise UnsupportedMediaType(
                f"Content-Encoding is {format_value(encoding)}; expected an uncompressed body"
            )

    def get_write_context(self, body_key: object = None) -> WriteContext:
        """Return the principal and the Idempotency-Key header, which must equal `body_key` if both exist."""
        header_key = self.environ.get("HTTP_IDEMPOTENCY_KEY")
        if header_key is None:
            return WriteContext(self.principal)
        # granian delivers a non-ASCII header as an empty one, which must not count as an absent key.
        if not header_key or not header_key.isascii():
            raise Invalid(
                'the Idempotency-Key header is empty or not ASCII; send such a key as "key" in the body'
            )
        if body_key == header_key:
            return WriteContext(self.principal)
        # The IETF draft of this header defines its value as a quoted string.
        unquoted_key = parse_quoted_string(header_key)
        key = header_key if unquoted_key is None else unquoted_key
        key = validate_key(key, subject="the Idempotency-Key header")
        if isinstance(body_key, str) and body_key != key:
            raise Invalid(
                f"key is {format_value(body_key)}, but the Idempotency-Key header is {format_value(key)}"
            )
        return WriteContext(self.principal, key, None if unquoted_key is None else header_key)

    def get_url_path(self, route_path: str) -> str:
        """Return the URL path of the unescaped `route_path`, including the application's sub-path."""
        return quote(self.environ.get("SCRIPT_NAME", "").rstrip("/"), encoding="latin-1") + quote(route_path)

    def get_view(self, query: SharedViewQuery) -> View | None:
        """Return the view in `query`. The estimate and the handler get the same one."""
        return self._fetch_once((View, query), lambda: parse_view(query))

    def get_row(self, name: str) -> BeliefRow:
        """Return the row of belief `name`, or raise NotFound."""
        row = self.fetched_rows.get(name)
        if row is None:
            row = self.fetched_rows[name] = self.ledger.reader.get_row(name)
        return row

    def get_rows(self, names: Collection[str]) -> dict[str, BeliefRow]:
        """Return the rows of the existing beliefs among the validated `names`."""
        return self._fetch_once(frozenset(names), lambda: self.ledger.database.get_beliefs(names))

    def list_rows(self, query: BeliefListQuery) -> RowPage:
        """Return the page of rows that `query` selects."""
        # Only its history shows whether a belief was archived at an earlier time.
        archived = query.archived if query.as_of is None else None
        return self._fetch_once(
            query,
            lambda: self.ledger.reader.list_rows(
                self.principal,
                query.get_selection(),
                query.after,
                query.limit,
                archived=archived,
                search=query.search,
                as_of=parse_time(query.as_of, "as_of"),
            ),
        )

    def list_active_rows(
        self, selection: Selection, query: SharedViewQuery, after: str, limit: int
    ) -> RowPage:
        """Return a page of the rows of `selection` that may be unarchived under the view in `query`."""
        as_of = parse_time(query.as_of, "as_of")
        return self._fetch_once(
            (selection, as_of, after, limit),
            lambda: self.ledger.reader.list_rows(
                self.principal, selection, after, limit, archived=None if as_of else False, as_of=as_of
            ),
        )

    def select_rows(self, selection: Selection, query: SharedViewQuery, max_count: int) -> list[BeliefRow]:
        """Return the rows of the beliefs of `selection`."""
        return self._fetch_once(
            (selection, query, max_count),
            lambda: self.ledger.reader.select_rows(
                self.principal, selection, self.get_view(query), max_count
            ),
        )

    def load_snapshot(self, name: str, query: ViewQuery) -> BeliefSnapshot:
        """Load belief `name` through the view in `query`."""
        view = self.get_view(query)
        return self.ledger.reader.load_snapshot(self.get_row(name), view)

    def select_snapshots(
        self, selection: Selection, query: SharedViewQuery, max_count: int
    ) -> list[BeliefSnapshot]:
        """Load the beliefs of `selection` through the view in `query`."""
        rows = self.select_rows(selection, query, max_count)
        return self.ledger.reader.load_selected_snapshots(rows, selection, self.get_view(query))

    def _fetch_once[T](self, key: Hashable, fetch: Callable[[], T]) -> T:
        """Return the result of the first call to `fetch` with `key` in this request."""
        if key not in self.fetched_selections:
            self.fetched_selections[key] = fetch()
        result: T = self.fetched_selections[key]
        return result


def depends_on_clock(query: SharedViewQuery) -> bool:
    """Return whether the view in `query` moves with the current time."""
    return query.half_life is not None or query.last is not None


@cache
def _get_default_query(query_type: type) -> object:
    """Return the result of decoding an empty query string. A query is immutable, so requests can share it."""
    return parse_query_string("", query_type)
