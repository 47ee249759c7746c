"""What all writes share: the principal, the idempotency key and the expected version."""

from msgspec import Struct

from beliefdb.auth.permissions import Principal
from beliefdb.chain.entry import Origin
from beliefdb.chain.head import Head
from beliefdb.errors import KeyReused, VersionConflict, format_value
from beliefdb.ledger.write.unit_of_work import PendingChanges, WriteResult
from beliefdb.schemas.imports import Provenance
from beliefdb.schemas.query_parameters import Version
from beliefdb.store.rows import Record
from beliefdb.validation.json_decoder import StrictStruct
from beliefdb.validation.strings import validate_key


class WriteContext(Struct, frozen=True):
    """The author of a write, and the validated key to use if the write itself has none.

    `quoted_key` is `default_key` as a header quoted it. Release 1 stored such keys with their quotes, so it
    is looked up first, but no new key is stored in that form.
    """

    principal: Principal
    default_key: str | None = None
    quoted_key: str | None = None
    # These are stored with a batch of an import.
    origin: Origin | None = None
    provenance: Provenance | None = None

    def resolve_idempotency_key(self, key: str | None) -> str | None:
        """Return `key` after validation, or the default key if `key` is None."""
        return self.default_key if key is None else validate_key(key)

    def with_key_suffix(self, suffix: str) -> WriteContext:
        """Return a copy whose keys end with `suffix`."""
        return WriteContext(
            self.principal,
            self.default_key and self.default_key + suffix,
            self.quoted_key and self.quoted_key + suffix,
        )

    def list_lookup_keys(self, name: str, key: str | None) -> list[tuple[str, str]]:
        """Return the pairs of (`name`, key) that `find_previous_record` looks up for the resolved `key`."""
        return [(name, candidate) for candidate in (self.quoted_key, key) if candidate is not None]

    def find_previous_record(self, changes: PendingChanges, name: str, key: str | None) -> Record | None:
        """Return the latest record of belief `name` with the resolved `key`, in either form, or None."""
        if self.quoted_key and (record := changes.find_latest_record_by_key(name, self.quoted_key)):
            return record
        return changes.find_latest_record_by_key(name, key)


class WritePreconditions(StrictStruct, frozen=True, kw_only=True):
    """The fields that make a write to an existing belief conditional."""

    key: str | None = None
    expected_version: Version | None = None

    def check_version(self, head: Head) -> None:
        """Raise VersionConflict if `expected_version` is set and is not the version of `head`."""
        if self.expected_version not in (None, head.version):
            raise VersionConflict(
                f"expected_version is {self.expected_version}, but the belief is at version {head.version}"
            )


def replay_write(
    previous_record: Record, differing_field: str | None, advice: str = "use a new key for a new write"
) -> WriteResult:
    """Return the result of the previous write with the same key.

    Raise KeyReused if `differing_field` names a field in which the two writes differ.
    """
    if differing_field is not None:
        row = previous_record.row
        raise KeyReused(
            f"key {format_value(row.key)} was used at version {row.version} "
            f"with a different {differing_field}; {advice}"
        )
    return WriteResult(previous_record.parse_entry().to_receipt(), replayed=True)
