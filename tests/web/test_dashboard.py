"""Tests of the dashboard and of the summary of a belief, through Flask's test client."""

import re
import time
from datetime import timedelta

import pytest

from beliefdb.auth import tokens
from beliefdb.validation import timestamps

TEMPLATE = {
    "family": "beta_binomial",
    "prior": "flat",
    "display": {"successes": "falls", "trials": "stays"},
    "alert": {"above": 0.2},
}


@pytest.fixture
def wards(api):
    """Create 30 wards with two months each. Ward 29, which is on the second page, is firing."""
    batches = [
        {
            "belief": f"ward:{index:02}",
            "labels": {"site": "north" if index < 10 else "south"},
            "observed_at": month,
            "successes": 50 if index == 29 else 10,
            "trials": 100,
        }
        for index in range(30)
        for month in ("2025-01", "2025-02")
    ]
    api.observe_bulk(batches, create=TEMPLATE)


def extract_text(page):
    return " ".join(re.sub(r"</?[a-z][^>]*>", " ", page).split())


@pytest.mark.usefixtures("wards")
def test_dashboard_leads_with_alerts_and_totals_the_selection(api, page_client):
    for name in ("zone:a", "zone:b"):
        api.create_belief(name, "normal")
    page = page_client.get_page("/")
    text = extract_text(page)
    assert (
        "1 alert firing ward:29 about 50.0% The chance that falls are above 20% of stays is >99.9%." in text
    )
    assert "Groups ward: zone:" in text
    assert "ward:00 site: north 10.4% 6.6% to 14.9% 10 falls in 100 stays Feb 2025" in text
    assert page.count('class="sparkline"') == 25
    assert "Total of" not in text
    text = extract_text(page_client.get_page("/?prefix=ward:&add_label=site: north"))
    assert "No alert is firing, out of 10." in text
    assert (
        "Total of 10 beliefs From 1 Feb 2025 on 10.0% 100 falls in 1,000 stays "
        "All data 10.0% 200 falls in 2,000 stays" in text
    )
    assert "Total of 3 beliefs" in page_client.get_page("/?search=9")
    assert re.findall('name="belief" value="([^"]+)', page_client.get_page("/?firing=true")) == ["ward:29"]
    assert "Alert firing" in page_client.get_page("/beliefs/ward:29")
    assert 'value="north"' in page_client.get_page("/?add_label=north", 422)


@pytest.mark.usefixtures("wards")
def test_cached_alerts_and_totals_follow_writes_and_token_prefixes(api, other_api, page_client):
    assert "680 falls in 6,000 stays" in page_client.get_page("/?prefix=ward:")
    other_api.retract_batch(1, "ward:29")
    other_api.update_metadata("ward:00", alert={"above": 0.01})
    page = page_client.get_page("/?prefix=ward:")
    assert "630 falls in 5,900 stays" in page
    assert "2 alerts firing" in page
    page_client.submit_form("/sign-in", token=api.app.ledger.tokens.create_token("reader", "read", "ward:0"))
    time.sleep(tokens.TOKEN_CACHE_SECONDS)
    page = page_client.get_page("/?prefix=ward:")
    assert "Total of 10 beliefs" in page
    assert "ward:29" not in page


def test_alert_with_a_moving_window_gives_the_time_of_its_check_and_expires(api, page_client, monkeypatch):
    api.create_belief(alert={"above": 0.2, "last": "1h"})
    api.observe_batch(successes=50, trials=100)
    start = timestamps.get_current_time()
    for elapsed_seconds, check_seconds, expected_text in (
        (3570, 3570, "1 alert firing"),
        (3620, 3570, "1 alert firing"),
        (3640, 3640, "Too little data to tell: 1."),
    ):
        now = start + timedelta(seconds=elapsed_seconds)
        monkeypatch.setattr(timestamps, "get_current_time", lambda now=now: now)
        page = page_client.get_page("/")
        assert expected_text in page
        assert f"Checked at {start + timedelta(seconds=check_seconds):%H:%M:%S} UTC." in page


def test_sentence_gives_the_latest_level_of_a_changing_value(api, page_client):
    batches = [
        {"belief": "b", "observed_at": f"2025-{month:02}", "successes": 1000 * month, "trials": 20_000}
        for month in range(1, 13)
    ]
    api.observe_bulk(batches, create=TEMPLATE)
    text = extract_text(page_client.get_page("/beliefs/b"))
    assert 55 < float(re.search(r"As of Dec 2025, falls are about ([\d.]+)% of stays", text)[1]) < 61
    assert "All data, on average 32.50%" in text
    assert "averaged over all the data, falls are about 32.50%" in page_client.get_page("/beliefs/b/prior")
    assert "There is no data from 1 Jan 2026, so this is the prior" in page_client.get_page(
        "/beliefs/b?since=2026-01"
    )
