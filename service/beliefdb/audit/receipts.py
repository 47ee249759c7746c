"""Parse the files of receipts that an auditor saved."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from beliefdb.errors import Invalid, Malformed
from beliefdb.schemas.query_parameters import Hash, Version
from beliefdb.validation import strings

_NON_WHITESPACE_PATTERN = re.compile(r"\S")


class _SavedReceipt(msgspec.Struct):
    """Hold the fields of a receipt that verification uses. Decoding ignores any other field."""

    name: str
    version: Version
    hash: Hash


def parse_receipt_files(file_contents: Iterable[bytes]) -> dict[str, set[tuple[int, str]]]:
    """Return the pairs of version and hash in `file_contents`, by belief name.

    Each file is a concatenation of JSON documents, such as any API responses that contain receipts.
    """
    receipts_by_name: dict[str, set[tuple[int, str]]] = defaultdict(set)
    for content in file_contents:
        for receipt in _parse_receipts(content):
            name = strings.validate_name(receipt.name, subject="a receipt's name")
            receipts_by_name[name].add((receipt.version, receipt.hash))
    return dict(receipts_by_name)


def _parse_receipts(content: bytes) -> list[_SavedReceipt]:
    """Return the receipts in one file, which must contain at least one."""
    receipts: list[_SavedReceipt] = []
    try:
        text = content.decode("utf-8-sig")
        for document in _iter_json_documents(text):
            receipts += msgspec.convert(_extract_raw_receipts(document), list[_SavedReceipt])
    except msgspec.ValidationError as error:
        raise Invalid(f"a receipts file contains an invalid receipt: {error}") from None
    except UnicodeDecodeError as error:
        line_number = error.object.count(b"\n", 0, error.start) + 1
        raise Malformed(
            f"line {line_number:,} of the receipts is not UTF-8; save the file as UTF-8"
        ) from None
    except (ValueError, RecursionError) as error:
        raise Malformed(f"the receipts are not JSON: {error}") from None
    if not receipts:
        raise Invalid("a receipts file contains no receipts; expected a response of GET /v1/receipts")
    return receipts


def _iter_json_documents(text: str) -> Iterator[Any]:
    """Yield the JSON documents that are concatenated in `text`, with or without whitespace between them."""
    decoder = json.JSONDecoder()
    offset = 0
    while document_start := _NON_WHITESPACE_PATTERN.search(text, offset):
        document, offset = decoder.raw_decode(text, document_start.start())
        yield document


def _extract_raw_receipts(document: Any) -> Any:
    """Return the list of receipts in `document`, without validating them.

    `document` is a list response, a plain list, the closing line of an export, or a single receipt.
    """
    match document:
        case {"receipts": receipts} | {"beliefs": list(receipts)} | list(receipts):
            return receipts
        case {"receipt": receipt} | receipt:
            return [receipt]
