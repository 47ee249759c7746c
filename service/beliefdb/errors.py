"""The errors that a request can produce, and the formatting of user values in their messages."""

import json
from typing import ClassVar, Self

# The last line of an export that failed after its 200 status was sent.
FAILED_EXPORT_MARKER = b"THIS EXPORT FAILED AND IS INCOMPLETE\n"

_MAX_VALUE_LENGTH = 60


class Refusal(Exception):
    """The base class of request errors. The message names the cause, and the attributes locate it."""

    status: ClassVar[int]
    code: ClassVar[str]
    # The index of the rejected batch in a bulk request.
    batch: int | None = None
    # The idempotency key of the write that the client sent. A retry with this key is safe.
    key: str | None = None

    def __init__(
        self,
        message: str,
        *,
        field: str | None = None,
        related_field: str | None = None,
        row_index: int | None = None,
    ) -> None:
        """Create an error.

        `field` is the top-level field of the body or batch that is invalid, `related_field` is a second
        field that it conflicts with, and `row_index` is the index of the invalid item if `field` is a list.
        """
        super().__init__(message)
        self.field = field
        self.related_field = related_field
        self.row_index = row_index

    def with_context(self, context: str) -> Self:
        """Return a copy whose message starts with `context`, the part of the request that is invalid."""
        return type(self)(
            f"{context}: {self}", field=self.field, related_field=self.related_field, row_index=self.row_index
        )

    def with_batch_index(self, index: int) -> Self:
        """Return a copy that refers to the batch at `index` of a bulk request."""
        error = self.with_context(f"batches[{index}]")
        error.batch = index
        return error

    @property
    def batch_message(self) -> str:
        """The message without the prefix that `with_batch_index` adds."""
        return str(self).removeprefix(f"batches[{self.batch}]: ")


class Malformed(Refusal):
    status, code = 400, "malformed"


class Unauthorized(Refusal):
    status, code = 401, "unauthorized"


class Forbidden(Refusal):
    status, code = 403, "forbidden"


class NotFound(Refusal):
    status, code = 404, "not_found"


class Exists(Refusal):
    status, code = 409, "exists"


class VersionConflict(Refusal):
    status, code = 409, "version_conflict"


class AlreadyRetracted(Refusal):
    status, code = 409, "already_retracted"


class Archived(Refusal):
    status, code = 409, "archived"


class TooLarge(Refusal):
    status, code = 413, "too_large"


class UnsupportedMediaType(Refusal):
    status, code = 415, "unsupported_media_type"


class Invalid(Refusal):
    status, code = 422, "invalid"


class KeyReused(Refusal):
    status, code = 422, "key_reused"


class Internal(Refusal):
    status, code = 500, "internal"


class Unavailable(Refusal):
    status, code = 503, "unavailable"


ERROR_CLASSES_BY_CODE: dict[str, type[Refusal]] = {
    error_class.code: error_class
    for error_class in (
        Malformed,
        Unauthorized,
        Forbidden,
        NotFound,
        Exists,
        VersionConflict,
        AlreadyRetracted,
        Archived,
        TooLarge,
        UnsupportedMediaType,
        Invalid,
        KeyReused,
        Internal,
        Unavailable,
    )
}


class StartupError(Exception):
    """A setting or a database is unusable, so the server or the command cannot start."""


def format_value(value: object) -> str:
    """Format a user's value for an error message: as JSON, truncated, with control characters escaped."""
    if isinstance(value, dict | list) and value:
        return "an object" if isinstance(value, dict) else "a list"
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e16:
        value = int(value)
    text = json.dumps(value, ensure_ascii=False)
    if len(text) > _MAX_VALUE_LENGTH:
        text = text[:_MAX_VALUE_LENGTH] + "..."
    return escape_control_characters(text)


def escape_control_characters(text: str) -> str:
    """Replace each non-printable character of `text` with its JSON escape, so a terminal displays it."""
    if text.isprintable():
        return text
    return "".join(
        character if character.isprintable() else json.dumps(character)[1:-1] for character in text
    )
