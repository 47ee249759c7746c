"""Parse a file as an import does, but without a database."""

import tempfile
from functools import cache
from pathlib import Path

import msgspec
import pytest

from beliefdb.api.routes.families import describe_family
from beliefdb.client.batch_schema import BatchSchema
from beliefdb.importer import ImportOptions, ImportReport
from beliefdb.importer.errors import AmbiguousInputError
from beliefdb.importer.parsing.file_readers import list_row_sources
from beliefdb.importer.parsing.row_reader import RowReader
from beliefdb.importer.target import ImportTarget


@cache
def create_target(family):
    return ImportTarget(BatchSchema(msgspec.to_builtins(describe_family(family))), [], {}, set(), {})


def read_rows(content, family="beta_binomial", **options):
    """Return the belief, the date and the values of each row of `content`, which is text, bytes or a path."""
    import_options = ImportOptions(belief="b", **options)
    with tempfile.TemporaryDirectory() as directory:
        path = content if isinstance(content, Path) else Path(directory, "table")
        if path is not content:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        sources = list_row_sources(path, import_options)
        reader = RowReader(sources, import_options, create_target(family), ImportReport(file="table"))
        rows = [
            (line_number, *key, *values)
            for groups in reader.iter_row_groups()
            for key, group in groups.items()
            for line_number, values in group
        ]
    return [row[1:] for row in sorted(rows)]


def read_values(content, family="beta_binomial", **options):
    """Return the last value of each row of `content`."""
    return [row[-1] for row in read_rows(content, family, **options)]


def get_answers(content, question_regex, family="beta_binomial", **options):
    """Return the option and the value of each answer to the question that `content` raises."""
    with pytest.raises(AmbiguousInputError, match=question_regex) as raised:
        read_rows(content, family, **options)
    return [(answer.option, answer.value) for answer in raised.value.answers]
