"""Tests of what the forms accept, through Flask's test client."""

import html
import re

import pytest

from beliefdb.stats.families import FAMILIES
from beliefdb.web.prior_form import PriorForm
from beliefdb.web.schema_inputs import format_inputs, list_inputs

INPUT_PATTERN = re.compile(r'<input[^>]* name="([^"]+)"[^>]* value="([^"]*)"([^>]*)>')
TEXTAREA_PATTERN = re.compile(r'<textarea[^>]* name="([^"]+)"[^>]*>(.*?)</textarea>', re.DOTALL)


@pytest.fixture
def database(tmp_path):
    """Return an SQLite file, because no form depends on the backend."""
    return str(tmp_path / "beliefs.db")


def read_form(page_client, path):
    """Return the fields that the form at `path` submits if it is left unchanged."""
    text = page_client.http.get(path).text
    fields = {
        match[1]: match[2]
        for match in INPUT_PATTERN.finditer(text)
        if 'type="radio"' not in match[0] or "checked" in match[3]
    }
    return {name: html.unescape(value) for name, value in (*fields.items(), *TEXTAREA_PATTERN.findall(text))}


@pytest.mark.parametrize("family_name", FAMILIES)
def test_family_example_is_entered_without_json(api, page_client, family_name):
    family = next(item for item in api.get_json("/v1/families")["families"] if item["name"] == family_name)
    example = family["example"]
    api.create_belief("reference", family_name, example["prior"], known=example.get("known"))
    expected = api.observe_batch("reference", **example["batch"])
    known_fields = format_inputs(example.get("known", {}), list_inputs(family, "known"))
    notation = PriorForm(family).format_notation_hint().removeprefix("Such as ").removesuffix(".")
    prior_forms = [{"prior": "fields"} | format_inputs(example["prior"], list_inputs(family, "prior"))]
    prior_forms += [{"prior": "own", "own": text} for text in notation.split(", or ")]
    for index, prior_fields in enumerate(prior_forms):
        fields = known_fields | prior_fields | {"family": family_name, "name": f"b{index}"}
        assert not re.search(r'[{\["]', "".join(fields.values()))
        assert "Before any data" in page_client.submit_form("/new", do="preview", **fields).text
        assert page_client.submit_form("/new", do="create", **fields).status_code == 303
        assert api.get_belief(f"b{index}")["prior"] == expected["prior"]

    # The form that corrects a batch holds it as it would be typed.
    batch_fields = read_form(page_client, "/beliefs/reference/correct/1")
    assert page_client.submit_form("/beliefs/b0/observe", **batch_fields).status_code == 303
    assert api.get_belief("b0")["posterior"] == expected["posterior"]
    prior_fields = read_form(page_client, "/beliefs/b0/prior") | {"reason": "a review", "do": "revise"}
    assert page_client.submit_form("/beliefs/b0/prior", **prior_fields).status_code == 303
    assert api.get_belief("b0")["posterior"] == expected["posterior"]
    for url in set(re.findall(r'href="(/beliefs/[^"#]*)', page_client.get_page("/beliefs/b0"))):
        page_client.get_page(url)


@pytest.mark.parametrize(
    "text",
    [
        "Beta(2, 10)",
        "beta (2,10)",
        "2, 10",
        "beta 10, alpha 2",
        "alpha=2 beta=10",
        "Beta(alpha=2, beta=10)",
        '{"alpha": 2, "beta": 10}',
    ],
)
def test_written_prior_is_accepted(api, page_client, text):
    page_client.submit_form("/new", name="b", prior="own", own=text, do="create")
    assert api.get_belief()["prior"] == {"alpha": 2, "beta": 10}


@pytest.mark.parametrize(
    "text",
    [
        "Gamma(2, 10)",
        "Beta(2)",
        "Beta(2, 10, 3)",
        "alpha 2, 10",
        "alpha 2, alpha 3",
        "(" * 500 + ")" * 500,
        "Beta(2,5, 10)",
    ],
)
def test_wrong_written_prior_is_rejected_and_kept(page_client, text):
    response = page_client.submit_form("/new", name="b", prior="own", own=text, do="create")
    assert response.status_code == 422
    assert f">{text}</textarea>" in response.text


@pytest.mark.parametrize(
    ("text", "joined_values"),
    [
        ("1 200", [1200]),
        ("12\u00a0500.5", [12500.5]),
        ("250 000", [250000]),
        ("120 500", [120500]),
        ("120 500 250.5", [120500250.5]),
        ("120 500\n130 250", [120500, 130250]),
        ("-1 200 000 7", [-1200000, 7]),
    ],
)
def test_space_that_could_separate_thousands_needs_an_answer(api, page_client, text, joined_values):
    api.create_belief(family="normal")
    assert "one number, or" in page_client.submit_form("/beliefs/b/observe", values=text).text
    for answer in ("thousands", "separators"):
        page_client.submit_form("/beliefs/b/observe", values=text, spaces=answer)
    batches = [entry["batch"]["values"] for entry in api.get_history(include="batch")[1:]]
    assert batches == [joined_values, [float(part) for part in text.split()]]


def test_old_date_near_the_latest_batch_needs_no_confirmation(api, page_client):
    api.create_belief()
    api.observe_batch(successes=1, trials=2, observed_at="1847-01")
    for date, expected_status in (
        ("1847-02-01", 303),
        ("1947-02-01", 200),
        ("2847-02-01", 200),
        ("soon", 422),
    ):
        response = page_client.submit_form("/beliefs/b/observe", successes=1, trials=2, observed_at=date)
        assert response.status_code == expected_status


def test_batch_without_a_key_is_corrected(api, page_client):
    api.create_belief()
    api.observe_batch(successes=[80, 1], trials=[200, 5], observed_at="1847-01-02T03:04:05Z")
    fields = read_form(page_client, "/beliefs/b/correct/1") | {"successes": "8\n1"}
    for expected_status in (303, 409):
        assert (
            page_client.submit_form("/beliefs/b/correct/1", "/new", **fields).status_code == expected_status
        )
    assert api.get_belief(since="1847-01-02T03:04:05Z", until="1848-01")["totals"] == {
        "successes": 9,
        "trials": 205,
    }


def test_category_form_lists_the_categories(api, page_client):
    api.create_belief(family="dirichlet_multinomial", prior={"alpha": {"fall": 1, "cut": 1}})
    assert "One on each line: “fall”, “cut”." in page_client.get_page("/beliefs/b/observe")


def test_history_shows_typed_values_and_whole_notes(api, page_client):
    api.create_belief(family="normal")
    api.observe_batch(values=[131, 127.5], note="n" * 9_000)
    api.observe_batch(values=list(range(5_000)))
    page = page_client.get_page("/beliefs/b")
    assert "values: 131, 127.5" in page
    assert "n" * 9_000 in page
    assert re.search(r"5,000 values</span>\s*<a [^>]*history/2", page)


def test_metadata_edit_keeps_concurrent_changes_and_reads_percentages(api, page_client):
    api.create_belief(labels={"site": "north", "ward": "4", "note": "two\nlines"}, alert={"above": 0.073})
    fields = read_form(page_client, "/beliefs/b/edit")
    assert fields["alert.threshold"] == "7.3"
    api.update_metadata(description="set in another tab", labels={"site": "south"})
    fields["labels"] = fields["labels"].replace("ward: 4", "floor: 2")
    page_client.submit_form(
        "/beliefs/b/edit", **fields | {"alert.direction": "below", "alert.threshold": "0.7"}
    )
    belief = api.get_belief()
    assert belief["description"] == "set in another tab"
    assert belief["labels"] == {"site": "south", "note": "two\nlines", "floor": "2"}
    assert belief["alert"] == {"below": 0.007, "probability": 0.95}
    page_client.submit_form("/beliefs/b/edit", **read_form(page_client, "/beliefs/b/edit") | {"alert": "off"})
    assert api.get_belief()["alert"] is None


def test_corrected_batch_with_a_revision_counts_once_when_its_sender_continues(api, page_client):
    api.create_belief()
    api.observe_batch(successes=1, trials=10, key="feed", revision=3)
    assert "/correct/1" in page_client.get_page("/beliefs/b")
    assert "becomes revision 4" in page_client.get_page("/beliefs/b/correct/1")
    page_client.submit_form("/beliefs/b/correct/1", successes=2, trials=10)
    for revision, status, expected_successes in ((3, 200, 2), (4, 422, 2), (5, 201, 1)):
        api.observe_batch(status=status, successes=1, trials=10, key="feed", revision=revision, replace=True)
        assert api.get_belief()["totals"] == {"successes": expected_successes, "trials": 10}


def test_delta_lognormal_prior_is_elicited(api, page_client):
    statement = {"prior": "statement", "sure": 90, "low": 1, "high": 4, "size": 100, "nonzero": 20}
    page_client.submit_form("/new", family="delta_lognormal", name="b", do="create", **statement)
    estimates = api.get_belief(level=0.9)["estimates"]
    assert estimates["mean"]["interval"] == pytest.approx([1, 4], rel=1e-3)
    assert estimates["nonzero_probability"]["mean"] == pytest.approx(0.2)
