"""Provide the fixture through which the importer's tests import a file."""

import pytest

from beliefdb import importer


@pytest.fixture
def run_import(local, tmp_path):
    """Return a function that imports text, bytes or a path, by default into the beta_binomial belief `b`."""

    def import_content(content, file_name="figures.csv", client=local, **options):
        if isinstance(content, str):
            content = content.encode()
        if isinstance(content, bytes):
            path = tmp_path / file_name
            path.write_bytes(content)
        else:
            path = content
        options = {"belief": "b", "family": "beta_binomial", "prior": "flat"} | options
        return importer.import_file(client, path, importer.ImportOptions(**options))

    return import_content
