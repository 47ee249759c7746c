"""Tests in Chromium of the forms, with Back, reload and two tabs, and with tokens off and on."""

import csv
import re
from pathlib import Path
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from beliefdb import Client
from tests.support.pages import click_element, fill_fields

pytestmark = pytest.mark.usefixtures("page_without_figures")


def open_belief_page(page, site, name, suffix=""):
    page.goto(f"{site.url}/beliefs/{quote(name)}{suffix}")


def sign_in(page, token):
    page.get_by_label("Token").fill(token)
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Sign out")).to_be_visible()


def test_retyped_batch_counts_and_resent_batch_is_reported_as_a_replay(page, site, name):
    site.client.create(name, "normal", "flat")
    open_belief_page(page, site, name, "/observe")
    for version in (1, 2):
        expect(page.get_by_role("textbox", name="Values", exact=True)).to_be_empty()
        page.get_by_role("textbox", name="Values", exact=True).fill("120 130 125 140")
        with page.expect_request(lambda request: request.method == "POST") as submission:
            click_element(page, "Add")
        expect(page.get_by_role("status")).to_have_text(f"The batch is counted, as version {version}.")
        page.reload()
        page.go_back()
    request = submission.value
    response = page.request.post(
        request.url, data=request.post_data, headers=request.headers | {"Origin": site.url}
    )
    page.goto(response.url)
    expect(page.get_by_role("status")).to_contain_text("not saved again. It counts once, as version 2")
    assert site.client.get(name).totals["n"] == 8


def test_doubtful_numbers_and_dates_are_confirmed_before_anything_is_stored(page, site, name):
    site.client.create(name, "normal", "flat")
    open_belief_page(page, site, name, "/observe")
    values = page.get_by_role("textbox", name="Values", exact=True)
    values.fill("1 200\n950")
    page.get_by_label("Number of values and mean").check()
    expect(values).to_be_hidden()
    page.get_by_role("radio", name="Values", exact=True).check()
    fill_fields(page, {"Observed on": "2999-01-05"})
    click_element(page, "Add")
    click_element(page, "One number: 1200")
    expect(page.get_by_role("alert")).to_contain_text("5 Jan 2999 is in the future")
    fill_fields(page, {"Observed on": "0026-01-05"})
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("5 Jan 0026 is")
    assert site.client.get(name).version == 0
    click_element(page, "Yes, use 5 Jan 0026")
    expect(page.get_by_role("cell", name="values: 1200, 950")).to_be_visible()
    # The question is still in the browser's history, and answering it again is a replay.
    page.go_back()
    click_element(page, "Yes, use 5 Jan 0026")
    expect(page.get_by_role("status")).to_contain_text("not saved again")


def test_history_and_csv_follow_the_window_and_a_bad_window_keeps_the_page(page, site, name):
    batches = [
        {"belief": name, "successes": day, "trials": 100, "observed_at": f"2025-01-{day:02}"}
        for day in range(1, 31)
    ]
    site.client.observe_many(batches, create={"family": "beta_binomial", "prior": "flat"})
    open_belief_page(page, site, name)
    fill_fields(page, {"Observed from": "2025-01-25", "and before": "2025-01-05"})
    click_element(page, "Apply")
    expect(page.get_by_role("alert")).to_contain_text("expected no later than until")
    expect(page.locator(".sentence")).to_be_visible()
    fill_fields(page, {"Observed from": "2025-01-03"})
    expect(page.get_by_label("and before")).to_have_value("2025-01-05")
    fill_fields(page, {"and before": "2025-01-21"})
    click_element(page, "Apply")
    expect(page.locator("#view-notice")).to_contain_text("from 3 Jan 2025 and before 21 Jan 2025")
    versions = page.get_by_role("region", name="History").get_by_role("rowheader")
    latest_versions = [str(version) for version in range(20, 5, -1)]
    expect(versions).to_have_text(latest_versions)
    click_element(page, "Older entries", "link")
    expect(versions).to_have_text(["5", "4", "3"])
    click_element(page, "Newer entries", "link")
    expect(versions).to_have_text(latest_versions)
    with page.expect_download() as download:
        click_element(page, "Export CSV", "link")
    rows = csv.DictReader(Path(download.value.path()).read_text().splitlines())
    assert [int(row["version"]) for row in rows] == list(range(3, 21))


def test_creation_form_keeps_its_input_and_refuses_an_existing_name(page, site, name):
    site.client.create(name, "beta_binomial", {"alpha": 2, "beta": 10})
    page.goto(f"{site.url}/new")
    page.get_by_label("I can give its numbers").check()
    fill_fields(page, {"Name": name, "Alpha": "2", "Beta": "10"})
    page.get_by_label("What is it about?").select_option("hypotheses")
    fill_fields(page, {"Probabilities": "ill 0.05\nwell 0.95"})
    expect(page.get_by_role("status")).to_contain_text("the chance of “well” is 95.0%")
    page.get_by_label("What is it about?").select_option("beta_binomial")
    expect(page.get_by_label("Alpha", exact=True)).to_have_value("2")
    with page.expect_navigation():
        click_element(page, "Preview the prior")
    click_element(page, "Create")
    expect(page.get_by_role("alert")).to_contain_text("exists already")
    page.go_back()
    expect(page.get_by_role("status")).to_contain_text("about 17%")
    fill_fields(page, {"Name": f"{name}2"})
    click_element(page, "Create")
    expect(page.get_by_role("status")).to_have_text("The belief is created.")


def test_prior_revision_correction_redaction_and_archival(page, site, name):
    site.client.create(name, "beta_binomial", "flat")
    site.client.observe(name, successes=80, trials=200, observed_at="2025-03-04T10:30:00Z", note="ward 4")
    other_tab = page.context.new_page()
    for tab in (other_tab, page):
        open_belief_page(tab, site, name, "/correct/1")
        fill_fields(tab, {"Successes": "8"})
    click_element(page, "Save the correction")
    expect(page.get_by_role("status")).to_have_text("Version 1 is corrected by version 2.")
    expect(page.get_by_role("row", name="4 Mar 2025, 10:30 8 successes in 200 trials")).to_contain_text(
        "ward 4"
    )
    fill_fields(other_tab, {"Successes": "9"})
    click_element(other_tab, "Save the correction")
    expect(other_tab.get_by_role("alert")).to_contain_text("already corrected or retracted at version 2")

    click_element(page, "Revise the prior", "link")
    fill_fields(page, {"Alpha": "92", "Beta": "8", "Reason": "a review"})
    expect(page.get_by_role("status")).to_contain_text("all the data, the proportion is about 33%")
    click_element(page, "Revise the prior")
    for link, button, notice in (
        ("Redact version 1", "Redact", "Version 1 is redacted."),
        ("Archive", "Archive", "The belief is archived."),
        ("Unarchive", "Unarchive", "The belief is unarchived."),
    ):
        click_element(page, link, "link")
        click_element(page, button)
        expect(page.get_by_role("status")).to_have_text(notice)
    belief = site.client.get(name)
    assert (belief.version, belief.posterior) == (6, {"alpha": 100, "beta": 200})


def test_sessions_change_cleanly_across_two_tabs(page, token_server, name):
    url, tokens = token_server.url, token_server.tokens
    other_tab = page.context.new_page()
    with Client(url, tokens["admin"]) as client:
        client.create(name, "beta_binomial", "flat")
        other_tab.goto(f"{url}/sign-in")
        page.goto(f"{url}/beliefs/{quote(name)}/observe")
        sign_in(page, tokens["admin"])
        assert page.evaluate("document.cookie") == ""
        (first_cookie,) = page.context.cookies()
        fill_fields(page, {"Successes": "1", "Trials": "10"})

        # A sign-in form from before the session still works, and ends that session.
        sign_in(other_tab, tokens["writer"])
        cookie_header = {"Cookie": f"{first_cookie['name']}={first_cookie['value']}"}
        assert page.request.get(f"{url}/v1/beliefs", headers=cookie_header).status == 401
        click_element(page, "Add")
        assert client.get(name).version == 0
        click_element(page, "Send it as writer")
        expect(page.get_by_role("status")).to_contain_text("as version 1")
        assert client.entry(name, 1).actor == "writer"

        click_element(page, "Add data", "link")
        fill_fields(page, {"Successes": "2", "Trials": "20"})
        click_element(other_tab, "Sign out")
        expect(other_tab).to_have_url(re.compile("/sign-in"))
        click_element(page, "Add")
        expect(page.get_by_text("nothing was saved")).to_be_visible()
        sign_in(page, tokens["writer"])
        expect(page.get_by_label("Trials", exact=True)).to_have_value("20")

    other_tab.goto(url)
    for tab in (page, other_tab):
        click_element(tab, "Sign out")
        expect(tab.get_by_role("heading", level=1)).to_have_text("Sign in")
