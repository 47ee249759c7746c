"""Import CSV, TSV, JSON lines, Parquet and workbook files, counting each row exactly once."""

from beliefdb.importer.errors import AmbiguousInputError, ColumnMappingError
from beliefdb.importer.options import ImportOptions
from beliefdb.importer.pipeline import import_file
from beliefdb.importer.report import ImportReport, format_summary

__all__ = [
    "AmbiguousInputError",
    "ColumnMappingError",
    "ImportOptions",
    "ImportReport",
    "format_summary",
    "import_file",
]
