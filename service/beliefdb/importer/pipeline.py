"""Run the stages of an import: parse the file, compare it with earlier imports, validate, and write."""

import hashlib
from collections.abc import Callable
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

from beliefdb.client import Client
from beliefdb.errors import escape_control_characters
from beliefdb.importer.deduplication.imported_batches import ImportedBatchRepository
from beliefdb.importer.deduplication.planner import BatchPlanner
from beliefdb.importer.labeling import add_missing_labels
from beliefdb.importer.options import ImportOptions
from beliefdb.importer.parsing.file_readers import list_row_sources
from beliefdb.importer.parsing.row_reader import RowReader
from beliefdb.importer.parsing.row_source import RowSource
from beliefdb.importer.recording import create_provenance
from beliefdb.importer.report import ImportReport
from beliefdb.importer.spool import RowSpool
from beliefdb.importer.target import load_target
from beliefdb.importer.totals import combine_previews
from beliefdb.importer.uploader import RequestSpool

# A callback that receives the name of a stage and the number of rows that the stage has processed.
ProgressCallback = Callable[[str, int], None]

# The number of beliefs whose totals a report has.
_REPORTED_BELIEF_COUNT = 5


def import_file(
    client: Client, path: Path, options: ImportOptions, progress: ProgressCallback = lambda *_: None
) -> ImportReport:
    """Import the file at `path` through `client`. The whole file is validated before anything is written."""
    with path.open("rb") as file:
        sha256 = hashlib.file_digest(file, "sha256").hexdigest()
    sources = list_row_sources(path, options)
    return import_rows(client, sources, path.name, sha256, options, progress)


def import_rows(
    client: Client,
    sources: list[RowSource],
    file_name: str,
    sha256: str,
    options: ImportOptions,
    progress: ProgressCallback = lambda *_: None,
) -> ImportReport:
    """Import the table that one of `sources` has, and record it under `file_name` and `sha256`."""
    report = ImportReport(file=escape_control_characters(file_name), sha256=sha256, dry_run=options.dry_run)
    target = load_target(client, options)
    existing_beliefs = target.families_by_belief.keys()
    reader = RowReader(sources, options, target, report)

    with (
        closing(RowSpool()) as spool,
        closing(RequestSpool(client, target.schema, reader.layouts, _get_template(options))) as requests,
    ):
        for groups in reader.iter_row_groups():
            spool.add_groups(groups)
            progress("Reading", spool.row_count)

        repository = ImportedBatchRepository(client, options.source, target.schema, reader.layouts[0].form)
        planner = BatchPlanner(repository, spool, reader, options, target, report)
        requests.add_batches(planner.plan_batches())
        if report.revised and not (options.replace or options.redated):
            raise planner.advisor.create_error(options.source)
        report.batches = requests.batch_count
        report.beliefs = len(requests.belief_names)
        created_names = sorted(requests.belief_names - existing_beliefs)
        report.created, report.first_created = len(created_names), created_names[:_REPORTED_BELIEF_COUNT]

        names = (name for name, _ in spool.iter_first_dates())
        names = (name for name in names if name in existing_beliefs or name in requests.belief_names)
        reported_names = list(islice(names, _REPORTED_BELIEF_COUNT))
        previews = []
        if report.batches:
            provenance = create_provenance(client, options, report, planner.file.start_date)
            if options.dry_run:
                previews = requests.preview_requests(provenance, reported_names, progress)
            else:
                requests.write_requests(provenance, progress)
                report.import_id = provenance.id

    if not options.dry_run:
        add_missing_labels(client, target, reader.labels_by_belief)
    for name in reported_names:
        totals = client.get(name).totals if name in existing_beliefs or not options.dry_run else {}
        previewed_totals = [item.totals[name] for item in previews if item.totals and name in item.totals]
        report.totals[name] = combine_previews(totals, previewed_totals)
        if len(previewed_totals) == 1:
            for preview in previews:
                if preview.posteriors and name in preview.posteriors:
                    report.posteriors[name] = preview.posteriors[name]
    return report


def _get_template(options: ImportOptions) -> dict[str, Any] | None:
    """Return the `create` field of a bulk request, or None if missing beliefs must not be created."""
    if not options.family:
        return None
    return {field: getattr(options, field) for field in ("family", "prior", "known", "display")}
