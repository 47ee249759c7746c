"""Define an entry's payload: its raw values and free text, stored outside the chain to allow erasure."""

import hashlib
import secrets
from typing import Any

import msgspec

from beliefdb.schemas.imports import Provenance
lazy from beliefdb.stats.families import AnyFamily

_SALT_BYTES = 16


class Texts(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Hold an entry's free text. Its JSON encoding is hashed, so never rename or reorder the fields."""

    note: str | None = None
    description: str | None = None
    rationale: str | None = None
    reason: str | None = None
    # The values that the entry sets. These fields need format 2.
    labels: dict[str, str] = {}
    display: dict[str, str] = {}
    # What an import read. Only the first entry of each run has it.
    provenance: Provenance | None = None


EMPTY_TEXTS = Texts()


class Payload(msgspec.Struct, frozen=True):
    """Hold the erasable content of an entry. The entry itself stores only the digest."""

    # Without the salt, an erased payload could be recovered by testing guesses against the digest.
    salt: str
    texts: str  # the JSON encoding of a `Texts`
    batch: bytes  # the observation's JSON as posted, or empty if it had no raw values

    def compute_digest(self) -> str:
        """Return the hexadecimal SHA-256 of `salt`, `texts` and `batch`, joined by line feeds."""
        hasher = hashlib.sha256(f"{self.salt}\n{self.texts}\n".encode())
        hasher.update(self.batch)
        return hasher.hexdigest()


def create_payload(texts: Texts, batch: bytes = b"") -> Payload | None:
    """Return a payload with a new random salt, or None if `texts` and `batch` are both empty."""
    if not batch and texts == EMPTY_TEXTS:
        return None
    return Payload(secrets.token_hex(_SALT_BYTES), msgspec.json.encode(texts).decode(), batch)


def compute_payload_digest(payload: Payload | None) -> str | None:
    """Return the digest of `payload`, or None if there is no payload."""
    return None if payload is None else payload.compute_digest()


def parse_texts(texts_json: str | None) -> Texts:
    """Decode a payload's `texts` column, or return EMPTY_TEXTS if it is None."""
    return EMPTY_TEXTS if texts_json is None else msgspec.json.decode(texts_json, type=Texts)


def get_posted_batch(
    family: AnyFamily, summary_batch: dict[str, Any] | None, payload: Payload | None
) -> dict[str, Any]:
    """Return a batch's data fields from `payload` if it has raw values, or else the entry's `summary_batch`.

    A payload holds the whole observation, so fields that are not data, such as `key`, are dropped.
    """
    if payload is None or not payload.batch:
        return summary_batch or {}
    observation = msgspec.json.decode(payload.batch, type=dict[str, Any])
    data_fields = family.batch_type.__struct_fields__
    return {field: value for field, value in observation.items() if field in data_fields}
