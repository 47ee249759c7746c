"""Run the examples in the guides to A/B tests and to trials."""

import doctest
import re
import shlex

import pytest
from click.testing import CliRunner

from beliefdb.cli import main
from tests.docs.test_docs import read_code_blocks, read_page


@pytest.mark.parametrize("page", ["docs/experiments.md", "docs/trials.md"])
def test_guide_examples_print_the_documented_output(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = doctest.DocTestParser().get_doctest(read_page(page), {}, page, page, 0)
    results = doctest.DocTestRunner().run(examples, clear_globs=False)
    examples.globs["client"].close()
    assert results.failed == 0

    transcript = "".join(read_code_blocks(page, "console"))
    steps = re.findall(r"^\$ beliefdb (.*)\n((?:(?!\$ ).*\n)*)", transcript, re.MULTILINE)
    assert steps
    for arguments, expected in steps:
        actual = CliRunner().invoke(main, shlex.split(arguments), catch_exceptions=False).output
        assert doctest.OutputChecker().check_output(expected, actual, doctest.ELLIPSIS), actual
