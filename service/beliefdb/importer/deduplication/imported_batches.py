"""Read the batches that earlier imports stored, whose keys are `import:DATE#NUMBER`."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from beliefdb.client import Client
from beliefdb.client.batch_schema import BatchSchema, FieldSet, RowValues
from beliefdb.errors import Invalid, format_value
from beliefdb.importer.deduplication.provenance import FileIdentity, parse_note
from beliefdb.schemas.responses import Entry, KeyedBatch

_MAX_ENTRY_COUNT = 200


class ImportedBatch(NamedTuple):
    """Hold one batch that an earlier import stored, split into rows."""

    belief: str
    date: str
    sequence_number: int
    version: int
    is_retracted: bool
    form: FieldSet
    rows: list[RowValues] | None  # None if the batch was redacted, and empty if it was withdrawn or undone.
    is_comparable: bool  # Whether `form` is equivalent to the form of the file being imported.
    import_id: str | None
    file: FileIdentity
    lines: tuple[int, int] | None

    @property
    def is_active(self) -> bool:
        """Whether the batch contributes to the belief's totals. A redacted batch does."""
        return not self.is_retracted and self.rows != []


class ImportedBatchRepository:
    """Fetch the imported batches of one `--source`. `form` is the form of the file being imported."""

    def __init__(self, client: Client, source: str | None, schema: BatchSchema, form: FieldSet) -> None:
        self.form = form
        self.key_prefix = "import:" if source is None else f"import({source}):"
        self._client = client
        self._schema = schema
        self._files_by_import_id: dict[str, FileIdentity] = {}

    def iter_batches(
        self, beliefs: list[str], since: str = "", key_start: str = ""
    ) -> Iterator[ImportedBatch]:
        """Yield the batches of `beliefs` whose DATE#NUMBER follows `since` and starts with `key_start`."""
        bounds = self.key_prefix + key_start, self.key_prefix + since
        named_batches = ((name, batch) for name in beliefs for batch in self._client.batches(name, *bounds))
        for belief, batch in named_batches:
            date, _, number = batch.key.removeprefix(self.key_prefix).rpartition("#")
            if not number.isdecimal():
                raise Invalid(f"the key {format_value(batch.key)} has no sequence number; give --source NAME")
            form = self.form
            rows: list[RowValues] | None = [] if batch.undone else None
            if batch.batch is not None and not batch.undone:
                form, rows = self._schema.split_into_rows(batch.batch)
            is_retracted = batch.retracted_by is not None and not batch.undone
            is_comparable = not rows or self._schema.are_forms_equivalent(form, self.form)
            origin = self._load_origin(belief, batch)
            yield ImportedBatch(
                belief, date, int(number), batch.version, is_retracted, form, rows, is_comparable, *origin
            )

    def iter_latest_files(self, beliefs: list[str]) -> Iterator[FileIdentity]:
        """Yield the file of each belief's last imported batch, and that of any batch which it withdrew."""
        for belief in beliefs:
            for entry in islice(self._client.history(belief, order="desc", page_size=20), _MAX_ENTRY_COUNT):
                if (entry.key or "").startswith(self.key_prefix) and entry.retracted_by is None:
                    _, file, lines = self._load_origin(belief, entry)
                    yield file
                    if entry.retracts and not lines:
                        yield self._load_origin(belief, self._client.entry(belief, entry.retracts))[1]
                    break

    def _load_origin(
        self, belief: str, batch: KeyedBatch | Entry
    ) -> tuple[str | None, FileIdentity, tuple[int, int] | None]:
        """Return the id of the import that wrote `batch`, its file, and the batch's first and last lines."""
        if batch.origin is None or (import_id := batch.origin.import_id) is None:
            return None, *parse_note(batch.note or "")
        if import_id not in self._files_by_import_id:
            found = self._client.get_import(import_id, prefix=belief)
            by_columns = (found.options or {}).get("by", ())
            file = FileIdentity.create(found.file or "", found.start_date or "", by_columns)
            self._files_by_import_id[import_id] = file
        return import_id, self._files_by_import_id[import_id], batch.origin.lines
