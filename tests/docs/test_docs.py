"""Tests that the documentation is complete, that its examples run and that its links resolve."""

import doctest
import json
import os
import re
import sys
from collections import Counter
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

from beliefdb import Client
from beliefdb.api.routes import ROUTES
from beliefdb.cli import main
from beliefdb.errors import ERROR_CLASSES_BY_CODE
from beliefdb.stats.families import FAMILIES
from tests.support.server import Server, run_command

ROOT = Path(__file__).parents[2]
CODE_BLOCK_PATTERN = re.compile(r"^ *```.*?^ *```", re.DOTALL | re.MULTILINE)
CODE_SPAN_PATTERN = re.compile(r"`[^`]*`")
# The target of an inline link or image, or of a link reference definition.
LINK_TARGET_PATTERN = re.compile(r"(?:\]\(|^\[[^\]^]+\]: +)([^)\s]+)", re.MULTILINE)


def read_page(page):
    return (ROOT / page).read_text(encoding="utf-8")


def read_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", read_page(page), re.DOTALL)


def read_link_targets(page):
    prose = CODE_SPAN_PATTERN.sub("", CODE_BLOCK_PATTERN.sub("", read_page(page)))
    return LINK_TARGET_PATTERN.findall(prose)


def read_anchors(page):
    """Return the anchors that GitHub generates for the headings of `page`."""
    prose = CODE_BLOCK_PATTERN.sub("", read_page(page))
    slug_counts = Counter(
        re.sub(r"[^\w -]", "", heading.strip().lower()).replace(" ", "-")
        for heading in re.findall(r"^#{1,6} (.+)", prose, re.MULTILINE)
    )
    # Duplicate headings get the suffixes -1, -2 and so on.
    duplicates = {f"{slug}-{index}" for slug, count in slug_counts.items() for index in range(1, count)}
    return slug_counts.keys() | duplicates


def is_broken_link(page, target):
    """Return whether `target` is a relative link from `page` to a missing file or heading."""
    url = urlsplit(target)
    if url.scheme or url.netloc:
        return False
    target_path = page.parent / unquote(url.path) if url.path else page
    if not target_path.exists():
        return True
    if url.fragment and target_path.suffix == ".md":
        return unquote(url.fragment) not in read_anchors(target_path)
    return False


@pytest.fixture
def shell(tmp_path, monkeypatch):
    """Start a server, and yield a function that runs a script against it and returns the script's stdout."""
    with Server(cwd=tmp_path) as server:
        monkeypatch.setenv("BELIEFDB_URL", server.url)
        search_path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

        def run_script(script, interpreter=("sh", "-ec")):
            script = script.replace("http://127.0.0.1:8000", server.url).replace(". .venv/bin/activate", "")
            result = run_command(
                *interpreter, script, cwd=ROOT, no_proxy="*", BELIEFDB_URL=server.url, PATH=search_path
            )
            assert result.returncode == 0, result.stderr
            return result.stdout

        yield run_script


def test_readme_examples_run_in_sequence(shell):
    _, cli_script, curl_script, _ = read_code_blocks("README.md", "sh")
    assert "0.3125" in shell(cli_script)
    assert "0.1668" in shell(*read_code_blocks("README.md", "python"), interpreter=(sys.executable, "-c"))
    _, _, belief, history, verification = map(json.loads, shell(curl_script).splitlines())
    assert belief["posterior"] == {"alpha": 10, "beta": 22}
    assert [entry["kind"] for entry in history["entries"]] == ["create", "observe"]
    assert verification == {"ok": True, "entries": 2}


def test_readme_curl_example_runs_on_an_empty_database(shell):
    curl_script = read_code_blocks("README.md", "sh")[2]
    _, _, belief, _, verification = map(json.loads, shell(curl_script).splitlines())
    assert belief["estimates"]["p"]["mean"] == 0.3125
    assert verification == {"ok": True, "entries": 2}


def test_tutorial_commands_print_the_documented_output(shell):
    transcript = "".join(read_code_blocks("docs/tutorial.md", "console"))
    steps = re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", transcript, re.MULTILINE)
    assert len(steps) > 10
    for command, expected in steps:
        actual = shell(command)
        assert doctest.OutputChecker().check_output(expected, actual, doctest.ELLIPSIS), actual


def test_tutorial_doctests_pass(shell):
    results = doctest.testfile(str(ROOT / "docs/tutorial.md"), module_relative=False, encoding="utf-8")
    assert results.failed == 0
    assert results.attempted > 30


def test_every_route_error_and_family_is_documented():
    api_page = read_page("docs/api.md")
    for route in ROUTES:
        assert f"`{route.method} {route.path_template}`" in api_page
    for error_class in ERROR_CLASSES_BY_CODE.values():
        assert f"| {error_class.status} | `{error_class.code}` |" in api_page
    families_page = read_page("docs/families.md")
    for family in FAMILIES:
        assert f"| `{family}` |" in families_page


def test_every_command_import_flag_and_client_method_is_documented():
    commands_page = read_page("docs/commands.md")
    for name in main.list_commands(None):
        assert f"`beliefdb {name}" in commands_page
        command = main.get_command(None, name)
        for leaf_command in getattr(command, "commands", {name: command}).values():
            assert "Example: " in leaf_command.help
    import_page = read_page("docs/import.md") + read_page("docs/reimport.md")
    for option in main.get_command(None, "import").params[1:]:
        assert option.opts[0] in import_page + commands_page
    client_page = read_page("docs/client.md")
    for method in set(dir(Client)) - {"local", "from_transport", "close"}:
        assert method.startswith("_") or f"`{method}`" in client_page


def test_every_guarantee_names_an_existing_test():
    test_source = "".join(path.read_text() for path in (ROOT / "tests").rglob("test_*.py"))
    test_names = re.findall(r"`(test_\w+)`", read_page("docs/guarantees.md"))
    assert len(test_names) > 20
    assert [name for name in test_names if f"def {name}(" not in test_source] == []


def test_every_relative_link_and_anchor_resolves():
    pages = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
    links = [(page, target) for page in pages for target in read_link_targets(page)]
    assert len(links) > 10
    broken_links = [
        f"{page.relative_to(ROOT)}: {target}" for page, target in links if is_broken_link(page, target)
    ]
    assert broken_links == []
