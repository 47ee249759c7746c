"""The state and the helper methods that all groups of client methods share."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from beliefdb.client.models import Belief
from beliefdb.client.serialization import encode_body, has_named_items
from beliefdb.client.session import Session, generate_key, get_belief_path
from beliefdb.errors import (
    Invalid,
    NotFound,
    Refusal,
    format_value,
)
from beliefdb.schemas.field_types import JsonObject
from beliefdb.validation.keyed_fields import check_unkeyed_batch

BELIEFS_PATH = "/v1/beliefs"


class ClientBase:
    """Hold the session, and prepare the requests that several groups of methods send."""

    session: Session

    def _send_write(
        self, method: str, path: str, body: JsonObject, include: Sequence[str] = (), model: str | None = None
    ) -> Belief:
        """Send a write to one belief, with a generated key if `body` has none, and return the belief."""
        is_key_generated = body.get("key") is None
        if is_key_generated:
            # With a generated key, a replacement would match no batch and be counted as a new one.
            check_unkeyed_batch(body)
            body = body | {"key": generate_key()}
        query = {"include": include_distribution(include), "model": model}
        try:
            # In a merge patch, null removes a field.
            encoded_body = encode_body(body, keep_nulls=method == "PATCH")
            belief, response = self.session.send_request(Belief, method, path, encoded_body, query)
        except Refusal as error:
            error.key = body.get("key")
            raise
        if "idempotent-replayed" in response.headers:
            # Only an earlier attempt of this call can have used a generated key, which is not a replay.
            return replace(belief, replayed=not is_key_generated)
        # A create is also matched by its name, and returns 200 instead of 201 if the belief exists.
        if path == BELIEFS_PATH and response.status == 200:
            return replace(belief, replayed=True)
        return belief

    def _order_named_columns(
        self, name: str, fields: Mapping[str, Any], default_known: JsonObject | None = None
    ) -> JsonObject:
        """Return a copy of `fields` in which each data frame, or row of one, is converted to an array.

        The columns follow the features or dimensions of belief `name`, or of `default_known` if the belief
        does not exist.
        """
        ordered_fields = dict(fields)
        for field, value in fields.items():
            if hasattr(value, "columns") or (field == "x" and has_named_items(value)):
                known = self._get_known_constants(name, default_known)
                ordered_fields[field] = _select_columns(value, field, known)
        return ordered_fields

    def _get_known_constants(self, name: str, default: JsonObject | None) -> JsonObject:
        """Return the known constants of belief `name`, or `default`, if given, when it does not exist."""
        try:
            return self.session.get_json(Belief, get_belief_path(name)).known
        except NotFound:
            if default is None:
                raise
            return default


def _select_columns(frame: Any, field: str, known: JsonObject) -> Any:
    """Return the columns of `frame`, a data frame or a row, that `known` names, as an array in that order."""
    column_names = known.get("features") or known.get("dimensions")
    if column_names is None:
        raise Invalid(f"{field} is a data frame; expected one of its columns")
    available_names = frame.columns if hasattr(frame, "columns") else frame.index
    missing_names = [name for name in column_names if name not in available_names]
    if missing_names:
        raise Invalid(
            f"{field} has no column {format_value(missing_names[0])}; rename its columns, or pass an array"
        )
    return frame[list(column_names)].to_numpy()


def include_distribution(include: Sequence[str]) -> list[str]:
    """Return `include` as a list with "distribution" added, which `Belief.distribution` needs."""
    if isinstance(include, str):
        return [include, "distribution"]
    return [*include, "distribution"]
