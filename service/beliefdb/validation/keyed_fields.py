"""Check the fields of a batch that have a meaning only together with a key."""

from collections.abc import Mapping
from typing import Any

from beliefdb.errors import Invalid


def check_unkeyed_batch(batch: Mapping[str, Any]) -> None:
    """Raise Invalid if `batch`, which has no key, has `replace` or `revision`."""
    if batch.get("replace"):
        raise Invalid("replace is true, but key is missing; expected the key of the batch to replace")
    if batch.get("revision") is not None:
        raise Invalid("revision is set, but key is missing; expected the key that all revisions share")
