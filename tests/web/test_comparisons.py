"""Tests of the comparison and the ranking that need no browser."""

import re

import pytest

from beliefdb.stats.families import FAMILIES


@pytest.fixture
def database(tmp_path):
    """Return only SQLite, because these pages are clients of the API."""
    return str(tmp_path / "beliefs.db")


def create_wards(api, counts):
    batches = [
        {"belief": f"w:{index}", "successes": successes, "trials": trials, "observed_at": "2026-01"}
        for index, (successes, trials) in enumerate(counts)
    ]
    api.observe_bulk(batches, create={"family": "beta_binomial", "prior": "flat"})


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_gets_a_result_or_a_form_with_the_error(api, page_client, family):
    example = FAMILIES[family].example
    for name in "abc":
        api.create_belief(f"w:{name}", family, example["prior"], known=example.get("known"))
    for has_data in (False, True):
        for name in "ab" if has_data else "":
            api.observe_batch(f"w:{name}", **example["batch"])
        for path in ("/compare", "/rank"):
            response = page_client.http.get(f"{path}?prefix=w:")
            assert response.status_code in (200, 422)
            assert 'name="prefix"' in response.text


def test_comparison_follows_the_window_and_defaults_to_a_control_with_data(api, page_client):
    create_wards(api, [(0, 0), (5, 100), (9, 100)])
    api.observe_batch("w:1", successes=50, trials=100, observed_at="2026-03")
    page = page_client.get_page("/compare?belief=w:0&belief=w:1&belief=w:2&until=2026-02&level=0.9")
    assert "5 successes in 100 trials" in page
    assert "w:2 is 4.0 points higher than w:1" in page
    assert '<option value="w:1" selected>' in page
    api.create_belief("w:control")
    api.observe_batch("w:control", successes=1, trials=9)
    assert '<option value="w:control" selected>' in page_client.get_page("/compare?prefix=w:")


@pytest.mark.parametrize("path", ["/compare", "/rank"])
@pytest.mark.parametrize(
    "query", ["prefix=w:&since=2027-01-01&until=2026-01-01", "names=w:0%0Aabsent", "label=x"]
)
def test_invalid_selection_keeps_the_form(api, page_client, path, query):
    create_wards(api, [(5, 100), (9, 100)])
    response = page_client.http.get(f"{path}?{query}")
    assert response.status_code in (404, 422)
    assert any(typed in response.text for typed in ('value="2027-01-01"', ">w:0\nabsent<", ">x</textarea>"))


def test_ranking_figure_omits_units_without_data(api):
    create_wards(api, [(5, 100), (9, 100), (7, 90)])
    api.create_belief("w:empty")
    figure = api.send_request("GET", "/v1/rankings/plot.svg?prefix=w:").text
    assert "shrunk" in figure
    assert "empty" not in figure


def test_dry_run_reports_the_posterior_that_the_write_gives(api):
    body = {
        "batches": [{"belief": "b", "values": [1, 2, 6]}],
        "create": {"family": "normal", "prior": "jeffreys"},
    }
    preview = api.post_json("/v1/observations?dry_run=true&totals=b&posteriors=true", body, 200)
    api.post_json("/v1/observations?dry_run=true&posteriors=true", body, 422)
    api.post_json("/v1/observations", body)
    belief = api.get_belief()
    assert preview["posteriors"] == {"b": {key: belief[key] for key in ("posterior", "proper", "estimates")}}


def test_comparison_without_a_goal_asks_for_one_before_it_names_a_winner(api, page_client):
    create_wards(api, [(100, 1000), (300, 1000)])
    page = page_client.get_page("/compare?prefix=w:")
    assert "w:1</bdi> is the highest, with 95% confidence." in page
    assert "Winner" not in page
    goal_url = re.search(r'href="([^"]+)">Lower is better', page)[1]
    assert "w:0 is the winner" in page_client.get_page(goal_url)
