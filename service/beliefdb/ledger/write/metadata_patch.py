"""Apply a JSON merge patch (RFC 7396) to a belief's metadata. Creating a belief patches empty metadata."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from msgspec import UNSET, Struct, UnsetType

from beliefdb import limits
from beliefdb.chain.metadata import Metadata, MetadataOutline
from beliefdb.chain.payload import Texts
from beliefdb.errors import Invalid
from beliefdb.schemas.alert_rule import AlertRule
from beliefdb.validation.json_decoder import convert_value

# The patch of one object: UNSET keeps it, None removes it, and a key with None removes that key.
type ObjectPatch[Value] = Mapping[str, Value | None] | UnsetType | None


class MetadataChange(NamedTuple):
    """The `outline` and the payload's `texts` of a new entry, and the first field that it changes, if any."""

    outline: MetadataOutline
    texts: Texts
    changed_field: str | None


class MetadataPatch(Struct, frozen=True):
    """A merge patch whose texts have been validated."""

    description: str | UnsetType | None = UNSET
    labels: ObjectPatch[str] = UNSET
    display: ObjectPatch[str] = UNSET
    alert: ObjectPatch[Any] = UNSET

    def apply_to(self, metadata: Metadata, description: str | None, version: int) -> MetadataChange:
        """Return the change that an entry at `version` makes to `metadata` and `description`."""
        previous = metadata.outline
        labels = _merge_object(metadata.labels, self.labels)
        display = _merge_object(metadata.display, self.display)
        alert = _merge_object(previous.alert or {}, self.alert) or None
        new_description = description if self.description is UNSET else self.description
        is_changed = {
            "description": new_description != description,
            "labels": labels != metadata.labels,
            "display": display != metadata.display,
            "alert": alert != previous.alert,
        }
        texts = Texts(
            description=new_description if is_changed["description"] else None,
            labels={key: value for key, value in labels.items() if value != metadata.labels.get(key)},
            display={key: value for key, value in display.items() if value != metadata.display.get(key)},
        )
        outline = MetadataOutline(
            description=version if is_changed["description"] else previous.description,
            labels={key: version if key in texts.labels else previous.labels[key] for key in labels},
            display={key: version if key in texts.display else previous.display[key] for key in display},
            alert=alert,
        )
        return MetadataChange(outline, texts, next(filter(is_changed.get, is_changed), None))


def parse_alert_fields(alert: Mapping[str, Any]) -> AlertRule:
    """Return the rule with the fields of the patch `alert` that are not None, or raise Invalid."""
    known_fields = AlertRule.__struct_fields__
    fields = {
        field: value for field, value in alert.items() if value is not None or field not in known_fields
    }
    try:
        return convert_value(fields, AlertRule, "alert")
    except Invalid as error:
        raise Invalid(str(error), field="alert") from None


def check_metadata_size(metadata: Metadata) -> None:
    """Raise Invalid if `metadata` is too large for the belief's row, which every read and write transfers."""
    if len(metadata.labels) > limits.MAX_LABELS:
        raise Invalid(
            f"the belief would have {len(metadata.labels)} labels; expected at most {limits.MAX_LABELS}",
            field="labels",
        )
    length = sum(
        len(key) + len(value) for key, value in (*metadata.labels.items(), *metadata.display.items())
    )
    if length > limits.MAX_METADATA_LENGTH:
        raise Invalid(
            f"the labels and display names would have {length:,} characters in total; "
            f"expected at most {limits.MAX_METADATA_LENGTH:,}"
        )


def _merge_object[Value](target: dict[str, Value], patch: ObjectPatch[Value]) -> dict[str, Value]:
    """Return `target` with `patch` applied. Existing keys keep their order."""
    if patch is UNSET:
        return target
    if patch is None:
        return {}
    return {key: value for key, value in {**target, **patch}.items() if value is not None}
