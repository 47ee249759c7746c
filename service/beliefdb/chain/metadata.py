"""Define a belief's metadata, and how entries change it.

Each text is stored once, in the payload of the entry that set it. An entry holds only an outline, which
refers to the texts by version, so a redaction erases a text everywhere and cannot bring back an older one.
"""

from collections.abc import Mapping
from typing import Any, Self

import msgspec

from beliefdb.chain.payload import EMPTY_TEXTS, Texts
from beliefdb.schemas.alert_rule import AlertRule


class MetadataOutline(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Hold the alert rule in effect, and for each text the version whose payload has it.

    The JSON encoding of this struct is hashed, so never rename or reorder its fields.
    """

    description: int = 0  # a belief has no description if this version's payload has none
    labels: dict[str, int] = {}
    display: dict[str, int] = {}
    alert: dict[str, Any] | None = None  # the fields of an `AlertRule` that were set

    def is_successor_of(self, previous: MetadataOutline, version: int, texts: Texts | None) -> bool:
        """Return whether the entry at `version` can have this outline. `texts` is None if it was redacted.

        Every text must either be unchanged since `previous`, or be exactly one of those in `texts`.
        """
        if self.description != version and (
            self.description != previous.description or (texts and texts.description is not None)
        ):
            return False
        for versions, previous_versions, values in (
            (self.labels, previous.labels, texts.labels if texts else None),
            (self.display, previous.display, texts.display if texts else None),
        ):
            changed_keys = {key for key, source in versions.items() if source != previous_versions.get(key)}
            if any(versions[key] != version for key in changed_keys):
                return False
            if values is not None and values.keys() != changed_keys:
                return False
        return True


EMPTY_OUTLINE = MetadataOutline()


class Metadata(msgspec.Struct, frozen=True, omit_defaults=True):
    """Hold the `outline` of the entry at `version`, with the labels and display names that are not redacted.

    The description is omitted, because it can be long and the belief's row stores this struct.
    """

    version: int = 0
    outline: MetadataOutline = EMPTY_OUTLINE
    labels: dict[str, str] = {}
    display: dict[str, str] = {}

    @classmethod
    def from_outline(cls, version: int, outline: MetadataOutline, texts: Mapping[int, Texts]) -> Self:
        """Look up the texts of `outline` in `texts`, the payloads of the versions that it refers to."""
        labels = {key: texts[source].labels.get(key) for key, source in outline.labels.items()}
        display = {key: texts[source].display.get(key) for key, source in outline.display.items()}
        return cls(version, outline, _drop_redacted(labels), _drop_redacted(display))

    def get_alert_rule(self) -> AlertRule | None:
        """Return the alert rule with its defaults, or None if the belief has none."""
        return None if self.outline.alert is None else msgspec.convert(self.outline.alert, AlertRule)

    def apply_outline(self, version: int, outline: MetadataOutline, new_texts: Texts) -> Metadata:
        """Return the metadata after the entry at `version`, which has `outline` and `new_texts`."""
        return self.from_outline(version, outline, self._map_versions_to_texts() | {version: new_texts})

    def apply_redaction(self, redacted_version: int) -> Metadata:
        """Return the metadata without the texts that the entry at `redacted_version` set."""
        texts = self._map_versions_to_texts() | {redacted_version: EMPTY_TEXTS}
        return self.from_outline(self.version, self.outline, texts)

    def _map_versions_to_texts(self) -> dict[int, Texts]:
        """Return this metadata's values as the texts of each version that its outline refers to."""
        texts = Texts(labels=self.labels, display=self.display)
        return dict.fromkeys(list_text_versions(self.outline), texts)


NO_METADATA = Metadata()


def list_text_versions(outline: MetadataOutline) -> set[int]:
    """Return the versions whose payloads hold the labels and the display names of `outline`."""
    return {*outline.labels.values(), *outline.display.values()}


def encode_metadata(metadata: Metadata) -> str | None:
    """Return `metadata` as the column of the belief's row, which is None if it has never had any."""
    return None if metadata == NO_METADATA else msgspec.json.encode(metadata).decode()


def parse_metadata(metadata_json: str | None) -> Metadata:
    """Decode a result of `encode_metadata`."""
    return NO_METADATA if metadata_json is None else msgspec.json.decode(metadata_json, type=Metadata)


def _drop_redacted(values: dict[str, str | None]) -> dict[str, str]:
    """Return the items of `values` that are not None."""
    return {key: value for key, value in values.items() if value is not None}
