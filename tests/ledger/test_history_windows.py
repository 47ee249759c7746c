"""Tests of the parts of the API that follow a time window or list recent periods."""

import csv

import pytest

from beliefdb.store import window_versions


@pytest.fixture
def monthly_api(api):
    """Return `api` with a belief whose batches arrived out of order. Version 4 is retracted."""
    api.create_belief()
    for month in (5, 1, 3, 4, 2, 6):
        api.observe_batch("b", successes=month, trials=10, observed_at=f"2025-{month:02}")
    api.app.test_client().post("/v1/beliefs/b/retractions", json={"version": 4})
    return api


@pytest.mark.parametrize("probed_version_count", [2, 100])
@pytest.mark.parametrize(("order", "expected_versions"), [("asc", [3, 4, 5]), ("desc", [5, 4, 3])])
def test_history_pages_follow_the_window(
    monthly_api, monkeypatch, probed_version_count, order, expected_versions
):
    monkeypatch.setattr(window_versions, "_PROBED_VERSION_COUNT", probed_version_count)
    path = f"/v1/beliefs/b/history?since=2025-02&until=2025-05&include=batch&limit=2&order={order}"
    first_page = monthly_api.get_json(path)
    second_page = monthly_api.get_json(f"{path}&after={first_page['next']}")
    entries = first_page["entries"] + second_page["entries"]
    assert [entry["version"] for entry in entries] == expected_versions
    assert second_page["next"] is None
    assert (entries[1]["batch"], entries[1]["retracted_by"]) == ({"successes": 4, "trials": 10}, 7)


def test_csv_export_follows_the_window_and_names_its_last_row(monthly_api):
    http = monthly_api.app.test_client()
    with http.get("/v1/beliefs/b/export?format=csv&since=2025-02&until=2025-05") as response:
        rows = list(csv.DictReader(response.text.splitlines()))
    assert [row["version"] for row in rows] == ["3", "4", "5"]
    assert response.headers["Beliefdb-Hash"] == rows[-1]["hash"]
    assert http.get("/v1/beliefs/b/export?since=2025-02").status_code == 422


def test_list_includes_the_recent_periods_that_count(monthly_api):
    (belief,) = monthly_api.get_json("/v1/beliefs?include=current,recent")["beliefs"]
    assert belief["model"] == "constant"
    assert [period["mle"]["p"] for period in belief["recent"]["periods"]] == [0.1, 0.2, 0.3, 0.5, 0.6]
