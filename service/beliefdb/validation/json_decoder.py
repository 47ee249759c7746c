"""Decode user input to typed values, with errors that name the field, the value and the constraint.

msgspec does the decoding. Its errors include neither the invalid value nor the key of a dict, so after a
failure this module searches the input for the innermost invalid value and builds its own error.
"""

import difflib
import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from itertools import accumulate
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, NoReturn, Union, get_args, get_origin

import msgspec

from beliefdb import limits
from beliefdb.errors import Invalid, Malformed, TooLarge, format_value

_KEY_END_PATTERN = re.compile(rb'"\s*:')
# Truncating UTF-16 text inside an emoji leaves a lone high surrogate, which msgspec can report as truncation.
_LONE_SURROGATE_PATTERN = re.compile(rb"(?<!\\)\\ud[89ab][0-9a-f]{2}(?=[^\\])", re.IGNORECASE)
_SYNTAX_EXCERPT_BYTES = 20
_MAX_LISTED_CHOICES = 30
_TYPE_DESCRIPTIONS: dict[Any, str] = {
    str: "text in quotes",
    bool: "true or false",
    list: "a list",
    dict: "an object",
}


class StrictStruct(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """The base class of user input. It rejects unknown fields, so a misspelled field is never ignored."""


class _Location(NamedTuple):
    """The position of a value inside the document that is being converted."""

    path: str = ""  # for messages, such as `prior.mean[2]`
    field: str | None = None  # the document's top-level field that contains the value
    row_index: int | None = None  # the index in that field, if the field is a list
    depth: int = 0  # 0 for the document, 1 for a top-level field, and so on

    def enter_field(self, name: str) -> _Location:
        """Return the location of the struct field `name` of this value."""
        path = f"{self.path}.{name}" if self.path else name
        field = name if self.depth == 0 else self.field
        return _Location(path, field, self.row_index, self.depth + 1)

    def enter_index(self, index: int) -> _Location:
        """Return the location of the item at `index` of this list."""
        row_index = index if self.depth == 1 else self.row_index
        return _Location(f"{self.path}[{index}]", self.field, row_index, self.depth + 1)

    def enter_key(self, key: str) -> _Location:
        """Return the location of the value under `key` of this dict."""
        return _Location(f"{self.path}[{format_value(key)}]", self.field, self.row_index, self.depth + 1)

    def create_error(self, message: str) -> Invalid:
        """Return an error whose attributes point to this location."""
        return Invalid(message, field=self.field, row_index=self.row_index)


_ROOT = _Location()


def parse_json_object(
    body: bytes, precheck: Callable[[dict[str, Any]], None] | None = None
) -> dict[str, Any]:
    """Parse `body`, which must be a JSON object without duplicate keys at any depth.

    `precheck` can reject the parsed object before the slow search for duplicate keys.
    """
    _check_value_count(body)
    try:
        document = msgspec.json.decode(body)
        if not isinstance(document, dict):
            raise Invalid(f"the body is {format_value(document)}; expected an object")
        if precheck:
            precheck(document)
        if _may_have_duplicate_keys(body, document):
            json.loads(body, object_pairs_hook=reject_duplicate_keys)
    except msgspec.ValidationError as error:
        raise Invalid(f"the body holds a number beyond the range of a double: {error}") from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise Malformed(_describe_syntax_error(body, str(error))) from None
    except RecursionError:
        raise Malformed("the body is nested too deeply") from None
    return document


def convert_value[T](
    value: object, target_type: type[T], path: str = "", *, sibling_fields: Collection[str] = ()
) -> T:
    """Convert the decoded JSON `value` to `target_type`, or raise `Invalid`.

    `path` names `value` in messages. `sibling_fields` lists valid fields that the caller removed from
    `value`, so that they can be suggested for a misspelled field. An error's `field` is a top-level field of
    `value`.
    """
    try:
        return msgspec.convert(value, target_type)
    except msgspec.ValidationError:
        if isinstance(value, dict) and sibling_fields:
            _reject_unknown_names(
                value, [*_get_field_names(target_type), *sorted(sibling_fields)], "field", _ROOT
            )
        _raise_conversion_error(value, target_type, _Location(path), strict=True)


def convert_query[T](parameters: dict[str, str | list[str]], target_type: type[T]) -> T:
    """Convert query `parameters` to the struct `target_type`, or raise `Invalid`."""
    _reject_unknown_names(parameters, _get_field_names(target_type), "query parameter", _ROOT)
    with suppress(msgspec.ValidationError):
        return msgspec.convert(parameters, target_type, strict=False)
    string_fields = _get_string_field_names(target_type)
    normalized = {
        name: value if name in string_fields or isinstance(value, list) else _normalize_number(value)
        for name, value in parameters.items()
    }
    try:
        return msgspec.convert(normalized, target_type, strict=False)
    except msgspec.ValidationError:
        _raise_conversion_error(parameters, target_type, _ROOT, strict=False)


def convert_list(text: str, item_type: Any, field: str) -> list[Any]:
    """Convert the comma-separated numbers in the query parameter `field` to a list of `item_type`."""
    items = [_normalize_number(item.strip()) for item in text.split(",")]
    try:
        return list(msgspec.convert(items, list[item_type], strict=False))
    except msgspec.ValidationError:
        _raise_conversion_error(items, list[item_type], _ROOT.enter_field(field), strict=False)


def reject_duplicate_keys(pairs: Iterable[tuple[str, object]], container: str = "one object") -> None:
    """Raise `Invalid` if two of the key-value `pairs` have the same key. `container` names their source."""
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise Invalid(f"{format_value(key)} appears {count} times in {container}; expected it once")


def format_suggestion(name: str, choices: Collection[str], max_choices: int = _MAX_LISTED_CHOICES) -> str:
    """Return the end of a message about the unknown `name`: the closest of `choices`, or all of them.

    If there are more than `max_choices`, it gives only their count.
    """
    if len(choices) > max_choices:
        return f"expected one of the {len(choices):,} valid names"
    if not choices:
        return "none is accepted"
    if close_matches := difflib.get_close_matches(name[: limits.MAX_LABEL_LENGTH], choices, n=1):
        return f"did you mean {format_value(close_matches[0])}?"
    return f"expected one of {', '.join(map(format_value, choices))}"


# Parsing.


def _check_value_count(body: bytes) -> None:
    """Raise `TooLarge` if the commas and opening brackets in `body` imply over `MAX_BODY_VALUES` values."""
    # A value and its separator take at least two bytes, so a shorter body needs no counting.
    if len(body) <= 2 * limits.MAX_BODY_VALUES:
        return
    running_counts = accumulate(_count_byte(body, delimiter) for delimiter in b",[{")
    if any(count >= limits.MAX_BODY_VALUES for count in running_counts):
        raise TooLarge(f"the body holds over {limits.MAX_BODY_VALUES:,} values; split it into batches")


def _may_have_duplicate_keys(body: bytes, document: dict[str, Any]) -> bool:
    """Return False if counting proves that `document` has every key in `body`.

    msgspec keeps the last of two equal keys, and detecting that takes a second, slower parse.
    """
    key_count = _count_keys(document)
    return key_count != _count_byte(body, ord(":")) and key_count != len(_KEY_END_PATTERN.findall(body))


def _count_byte(body: bytes, byte: int) -> int:
    """Return the number of occurrences of `byte` in `body`.

    `rfind` is many times faster than `count`, and skips a long list of numbers if `byte` is not a comma.
    """
    return body.count(byte, 0, body.rfind(byte) + 1)


def _count_keys(value: object) -> int:
    """Return a lower bound on the number of keys in `value`. A list counts only if it starts with a dict."""
    if isinstance(value, dict):
        return len(value) + sum([_count_keys(item) for item in value.values() if type(item) in (dict, list)])
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return sum(map(_count_keys, value))
    return 0


def _describe_syntax_error(body: bytes, decoder_message: str) -> str:
    """Return the error message for a `body` that msgspec rejected with `decoder_message`."""
    try:
        body.decode()
    except UnicodeDecodeError as error:
        return f"the body is not UTF-8, at byte {error.start}"
    if surrogate := _LONE_SURROGATE_PATTERN.search(body):
        return (
            f"JSON is malformed: {surrogate[0].decode()}, at byte {surrogate.start()}, "
            "is an unpaired surrogate"
        )
    # msgspec reports the offset only in its message, and omits it for truncated input.
    if offset_match := re.search(r"\(byte (\d+)\)", decoder_message):
        offset = int(offset_match[1])
        excerpt = body[offset : offset + _SYNTAX_EXCERPT_BYTES].decode(errors="replace")
        return f"{decoder_message}, at {format_value(excerpt)}"
    if not body:
        return "the body is empty; expected JSON"
    return "the body is truncated: its JSON is incomplete"


# Conversion.


def _normalize_number(text: str) -> str:
    """Rewrite a number from a query string in JSON syntax."""
    # URL decoding turns the "+" of 1e+12 into a space.
    text = re.sub(r"(?<=\d[eE]) ", "+", text)
    # JSON requires the leading zero that .5 omits.
    return re.sub(r"^(-?)\.(?=\d)", r"\g<1>0.", text)


def _raise_conversion_error(value: Any, annotation: Any, location: _Location, strict: bool) -> NoReturn:
    """Raise `Invalid` about the innermost part of `value` that does not match `annotation`."""
    target_type, description = _resolve_annotation(annotation, value)
    if isinstance(value, dict) and _is_struct_type(target_type):
        _check_struct_fields(value, target_type, location, strict)
    elif type(value) is get_origin(target_type):
        _check_items(value, get_args(target_type)[-1], location, strict)
    raise location.create_error(f"{location.path} is {format_value(value)}; expected {description}")


def _check_struct_fields(value: dict[str, Any], struct_type: Any, location: _Location, strict: bool) -> None:
    """Raise `Invalid` about the first unknown, missing or invalid field of `value`, in that order."""
    _reject_unknown_names(value, _get_field_names(struct_type), "field", location)
    fields = msgspec.structs.fields(struct_type)
    for field in fields:
        if field.required and field.name not in value:
            field_location = location.enter_field(field.name)
            raise field_location.create_error(f"{field_location.path} is missing")
    for field in fields:
        if field.name in value and _find_invalid_index([value[field.name]], field.type, strict) is not None:
            _raise_conversion_error(value[field.name], field.type, location.enter_field(field.name), strict)


def _check_items(container: Any, item_type: Any, location: _Location, strict: bool) -> None:
    """Raise `Invalid` about the first item of the list or dict `container` that is not an `item_type`."""
    items = list(container.values()) if isinstance(container, dict) else container
    index = _find_invalid_index(items, item_type, strict)
    if index is None:
        return
    if isinstance(container, dict):
        item_location = location.enter_key(list(container)[index])
    else:
        item_location = location.enter_index(index)
    _raise_conversion_error(items[index], item_type, item_location, strict)


def _reject_unknown_names(
    names: Iterable[str], valid_names: Collection[str], noun: str, location: _Location
) -> None:
    """Raise `Invalid` about the first of `names` that is not in `valid_names`, as an unknown `noun`."""
    for name in names:
        if name not in valid_names:
            container = f" in {location.path}" if location.path else ""
            # The name is user input of any length, and the error response repeats it as `field`.
            field_location = location.enter_field(name[: limits.MAX_LABEL_LENGTH])
            raise field_location.create_error(
                f"unknown {noun} {format_value(name)}{container}; {format_suggestion(name, valid_names)}"
            )


def _find_invalid_index(items: list[Any], item_type: Any, strict: bool) -> int | None:
    """Return the index of the first of `items` that is not an `item_type`, or None if all are."""
    try:
        msgspec.convert(items, list[item_type], strict=strict)
    except msgspec.ValidationError as error:
        # msgspec reports the index only in its message. Converting items one by one would be much slower.
        return int(re.findall(r"`\$\[(\d+)\]", str(error))[-1])
    return None


def _resolve_annotation(annotation: Any, value: object) -> tuple[Any, str]:
    """Return the plain type that `value` should have under `annotation`, and a description of valid values.

    The type has no `Annotated` wrapper. For a union it is the member with the same container type as `value`,
    or else the first member.
    """
    origin = get_origin(annotation)
    arguments = get_args(annotation)
    if origin is Annotated:
        inner_type, *_, meta = arguments
        if meta.description is None:
            return _resolve_annotation(inner_type, value)
        return inner_type, meta.description
    if origin in (Union, UnionType):
        members = [
            _resolve_annotation(member, value)
            for member in arguments
            if member not in (NoneType, msgspec.UnsetType)
        ]
        member_types, descriptions = zip(*members, strict=True)
        matching_types = (
            member_type for member_type in member_types if get_origin(member_type) is type(value)
        )
        return next(matching_types, member_types[0]), " or ".join(dict.fromkeys(descriptions))
    if origin is Literal:
        return annotation, " or ".join(map(format_value, arguments))
    return annotation, _TYPE_DESCRIPTIONS.get(origin or annotation, "an object")


def _get_field_names(struct_type: Any) -> tuple[str, ...]:
    """Return the names of the fields of `struct_type`."""
    return tuple(struct_type.__struct_fields__)


def _get_string_field_names(struct_type: Any) -> set[str]:
    """Return the names of the fields of `struct_type` that accept a string."""
    fields = msgspec.structs.fields(struct_type)
    return {field.name for field in fields if str in (field.type, *get_args(field.type))}


def _is_struct_type(target_type: Any) -> bool:
    """Return whether `target_type` is a msgspec struct class."""
    return isinstance(target_type, type) and issubclass(target_type, msgspec.Struct)
