"""Test selecting beliefs by label."""

from contextlib import closing

import pytest

from beliefdb.ledger import Ledger
from tests.support.client import ApiClient

ODD_VALUE = 'org/model: "病棟"\n%&+,'
on_sqlite = pytest.mark.parametrize("database", ["sqlite"], indirect=True)


@pytest.fixture
def wards(api):
    """Create a:0 to a:5 and b:0 to b:5, with the labels `parity` and `third` of their numbers."""
    batches = [
        {
            "belief": f"{group}:{index}",
            "successes": index + 1,
            "trials": 20,
            "labels": {"parity": str(index % 2), "third": str(index % 3), "note": ODD_VALUE},
        }
        for group in "ab"
        for index in range(6)
    ]
    api.observe_bulk(batches, create={"family": "beta_binomial", "prior": "flat"})


def list_names(api, *labels, **query):
    """Return the names that `labels` select, read two at a time."""
    names = []
    while True:
        page = api.get_json("/v1/beliefs", label=list(labels), limit=2, **query)
        names += [belief["name"] for belief in page["beliefs"]]
        if page["next"] is None:
            return names
        query["after"] = page["next"]


def test_list_requires_every_label_and_the_prefix(api, wards):
    assert list_names(api, "parity:1") == ["a:1", "a:3", "a:5", "b:1", "b:3", "b:5"]
    assert list_names(api, f"note:{ODD_VALUE}", "parity:1", "third:0") == ["a:3", "b:3"]
    assert list_names(api, "third:0", prefix="b:") == ["b:0", "b:3"]
    assert list_names(api, "third:0", search="3") == ["a:3", "b:3"]
    assert list_names(api, "parity:1", "absent:1") == []
    api.archive_belief("a:3")
    assert list_names(api, "parity:1", "third:0") == ["b:3"]
    assert list_names(api, "parity:1", archived="true") == ["a:3"]


def test_as_of_selects_by_labels_of_that_time(api, wards):
    before = api.get_json("/v1/beliefs/b:5")["recorded_at"]
    api.update_metadata("a:0", labels={"third": "1"})
    between = api.update_metadata("a:3", labels={"third": None})["recorded_at"]
    api.update_metadata("a:0", labels={"third": "0"})
    assert list_names(api, "third:0", prefix="a:", as_of=before) == ["a:0", "a:3"]
    assert list_names(api, "third:0", "parity:0", as_of=between) == ["b:0"]
    assert list_names(api, "third:0", prefix="a:") == ["a:0"]
    receipts = api.get_json("/v1/receipts", label="third:1", prefix="a:", as_of=between)["receipts"]
    assert [receipt["name"] for receipt in receipts] == ["a:0", "a:1", "a:4"]
    assert api.verify_belief("a:0")["ok"]


@on_sqlite
def test_questions_and_figures_equal_those_of_named_beliefs(api, wards):
    names = ["a:1", "a:3", "a:5"]
    for path, fields in [("comparisons", {}), ("choices", {"seed": 1}), ("rankings", {}), ("priors/fit", {})]:
        expected = api.post_json(f"/v1/{path}", {"beliefs": names, **fields}, 200)
        body = {"prefix": "a:", "labels": {"parity": "1"}, **fields}
        assert api.post_json(f"/v1/{path}", body, 200) == expected
    figures = [
        api.send_request("GET", "/v1/comparisons/plot.svg", query_string=query)
        for query in ({"beliefs": "a:3/b:3"}, {"label": ["parity:1", "third:0"]})
    ]
    assert figures[0].status_code == 200
    assert figures[0].text == figures[1].text


@on_sqlite
def test_invalid_or_empty_selection_is_reported(api, wards):
    assert "expected KEY:VALUE" in api.get_json("/v1/beliefs", 422, label="site")["detail"]
    assert "two values" in api.get_json("/v1/beliefs", 422, label=["site:a", "site:b"])["detail"]
    assert "limit is" in api.get_json("/v1/beliefs", 422, label="site:a", limit="x")["detail"]
    assert "unknown query parameter" in api.get_json("/v1/beliefs/a:0", 422, label="site:a")["detail"]
    for body in ({"labels": {}}, {"labels": {"parity": "1"}, "beliefs": ["a:0", "a:1"]}):
        assert "expected either" in api.post_json("/v1/rankings", body, 422)["detail"]
    problem = api.post_json("/v1/rankings", {"labels": {"site": "x"}}, 404)
    assert problem["detail"] == 'no belief has the label "site:x"'


@on_sqlite
def test_token_prefix_bounds_label_selection(api, wards, database):
    with closing(Ledger(database)) as ledger:
        scoped_api = ApiClient(api.app, ledger.tokens.create_token("team", "read", "b:"))
    assert list_names(scoped_api, "third:0") == ["b:0", "b:3"]
    assert list_names(scoped_api, "third:0", after="a:") == ["b:0", "b:3"]
    results = scoped_api.post_json("/v1/comparisons", {"labels": {"third": "0"}}, 200)["results"]
    assert [result["name"] for result in results] == ["b:0", "b:3"]
    scoped_api.get_json("/v1/beliefs", 403, label="third:0", prefix="a:")
