"""The last step of an upload: what importing the file would do."""

from contextlib import suppress
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from beliefdb.client import Client
from beliefdb.errors import NotFound
from beliefdb.importer.report import ImportReport
from beliefdb.web.summaries import Headline, find_headline
from beliefdb.web.wording import Wording


class PreviewRow(NamedTuple):
    """One belief's data before the import, which is None if it is new, and its data and estimate after."""

    name: str
    data_before: str | None
    data_after: str
    headline: Headline | None


class Preview(Struct, frozen=True):
    """The `report` of a dry run, and a row for each of its first beliefs."""

    report: ImportReport
    rows: list[PreviewRow]

    def has_same_effect(self, report: ImportReport) -> bool:
        """Return whether `report` adds and removes as much. Other writers may have changed the totals."""
        fields = "counted", "already_counted", "withdrawn", "first_revisions", "batches", "beliefs", "created"
        return all(getattr(self.report, field) == getattr(report, field) for field in fields)


def build_preview(client: Client, report: ImportReport, wording: Wording) -> Preview:
    """Return the preview of the dry run `report`."""
    rows = []
    for name, totals in report.totals.items():
        belief = None
        with suppress(NotFound):
            belief = client.get(name)
        state = report.posteriors.get(name, belief if belief and belief.totals == totals else None)
        rows.append(
            PreviewRow(
                name,
                wording.describe_totals(belief.totals) if belief else None,
                wording.describe_totals(totals),
                find_headline(state, wording) if state else None,
            )
        )
    return Preview(replace(report, totals={}, posteriors={}), rows)
