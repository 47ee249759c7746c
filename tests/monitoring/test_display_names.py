"""Test that tables and figures use a belief's display names, as text."""

import html
import re

import pytest

from beliefdb.client import Client
from beliefdb.schemas.display_names import get_display_name, rename_fields
from tests.support.client import CommandRunner

DISPLAY = {"successes": "<b>$cases$", "trials": "stays"}
RATIO = "<b>$cases$ / stays"


@pytest.fixture(scope="module")
def database_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("display") / "beliefs.db"
    with Client.local(path) as client:
        for index in range(3):
            client.create(f"u:{index}", "beta_binomial", "flat", display=DISPLAY)
            for month in ("2020-01", "2020-02"):
                client.observe(f"u:{index}", successes=4 + index, trials=20, observed_at=month)
        client.create("other", "beta_binomial", "flat", display={"trials": "stays"})
        client.observe("other", successes=1, trials=9)
    return path


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("show u:0", "data: <b>$cases$ 8, stays 40"),
        ("show u:0", f"{RATIO}  0.2143"),
        ("list u:0", RATIO),
        ("history u:0", "<b>$cases$ 4, stays 20"),
        ("probability u:0 --above 0.1", f"P({RATIO} is above 0.1)"),
        ("predict u:0 --trials 20", "<b>$cases$ in 20 stays"),
        ("trend u:0", f"{RATIO} is now"),
        ("rank --prefix u:", f"{RATIO}, shrunk"),
        ("rank u:0 u:1 other", "successes / stays, shrunk"),
    ],
)
def test_commands_print_display_names(database_path, command, expected):
    assert expected in CommandRunner(str(database_path))(*command.split(), f"--database={database_path}")


def test_figures_have_display_names_on_their_axes(database_path):
    def read_texts(figure):
        return {html.unescape(text) for text in re.findall(r">([^<]+)</text>", figure.data.decode())}

    with Client.local(database_path) as client:
        for kind in ("update", "trajectory", "trend"):
            assert RATIO in read_texts(client.plot("u:0", kind=kind))
        assert "<b>$cases$ in 20 stays" in read_texts(client.plot("u:0", kind="predictive"))
        assert RATIO in read_texts(client.plot_ranking(prefix="u:"))
        assert {RATIO, "stays"} <= read_texts(client.plot_ranking(prefix="u:", kind="funnel"))


def test_a_parameter_derives_its_name_unless_it_has_one():
    assert get_display_name({"events": "falls", "exposure": "bed days"}, "rate") == "falls / bed days"
    assert get_display_name({"values": "dose"}, "mean") == "mean of dose"
    assert get_display_name(DISPLAY | {"p": "sepsis rate"}, "p") == "sepsis rate"


def test_equal_display_names_lose_no_total():
    totals = {"successes": 1, "trials": 2}
    assert rename_fields(totals, dict.fromkeys(totals, "patients")) == totals
