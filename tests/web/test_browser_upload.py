"""Tests in Chromium of uploads, with Back, reload and two tabs, and with tokens off and on."""

import re
from io import BytesIO

import openpyxl
import pytest
from playwright.sync_api import expect

from beliefdb import Client
from tests.support.accessibility import assert_is_accessible
from tests.support.client import open_api
from tests.support.pages import click_element, fill_fields
from tests.support.server import Server

pytestmark = pytest.mark.usefixtures("page_without_figures")

JANUARY = "ward,falls,patients\nicu,3,41\ngeneral,7,120\n"
FEBRUARY = "ward,falls,patients\nicu,5,38\ngeneral,2,133\nnew,1,9\n"
WARD_COLUMNS = {"Successes": "falls", "Trials": "patients", "A belief for each": "ward"}


def choose_file(page, url, file_name, content):
    page.goto(f"{url}/upload")
    buffer = content.encode() if isinstance(content, str) else content
    file = {"name": file_name, "mimeType": "application/octet-stream", "buffer": buffer}
    page.get_by_label("File", exact=True).set_input_files(file)
    click_element(page, "Continue")


def choose_new_target(page, name):
    page.get_by_label("A new belief or group").check()
    fill_fields(page, {"Name": name})
    click_element(page, "Continue")


def preview_columns(page, columns_by_label):
    for label, column in columns_by_label.items():
        page.get_by_role("combobox", name=label, exact=True).select_option(column)
    click_element(page, "Preview")


def import_previewed_file(page):
    click_element(page, "Import")
    expect(page.get_by_role("status")).to_contain_text("The file is counted")


def test_next_file_reuses_the_choices_keeps_both_months_and_can_be_undone(page, site, name):
    choose_file(page, site.url, "january.csv", JANUARY)
    choose_new_target(page, name)
    preview_columns(page, WARD_COLUMNS)
    expect(page.get_by_role("row", name=f"{name}:icu")).to_contain_text("3 falls in 41 patients")
    expect(page.get_by_role("row", name=f"{name}:icu")).to_contain_text("9.3%")
    import_previewed_file(page)
    page.go_back()
    expect(page.get_by_role("status")).to_contain_text("it counts once")

    choose_file(page, site.url, "february.csv", FEBRUARY)
    expect(page.get_by_label("Belief or group", exact=True)).to_have_value(f"{name}:")
    click_element(page, "Continue")
    expect(page.get_by_role("status")).to_contain_text("january.csv")
    click_element(page, "Preview")
    question = page.get_by_role("alert")
    expect(question).to_be_visible()
    page.reload()
    expect(question).not_to_contain_text(re.compile("--|beliefdb"))
    expect(question.get_by_role("button")).to_have_text([re.compile("keep them and the earlier rows")])
    question.get_by_role("button").click()
    expect(page.get_by_text(f"New: {name}:new,")).to_be_visible()
    import_previewed_file(page)
    assert site.client.get(f"{name}:icu").totals == {"successes": 8, "trials": 79}

    click_element(page, "Upload", "link")
    page.get_by_role("link", name="Undo february.csv").first.click()
    click_element(page, "Undo the import")
    expect(page.get_by_role("status")).to_contain_text("was undone")
    assert site.client.get(f"{name}:icu").totals == {"successes": 3, "trials": 41}


def test_file_survives_an_error_and_only_the_previewed_state_is_stored(page, site, name):
    choose_file(page, site.url, "wards.csv", JANUARY)
    choose_new_target(page, name)
    preview_columns(page, WARD_COLUMNS | {"Successes": "patients", "Trials": "falls"})
    expect(page.get_by_role("alert")).to_contain_text("expected no more than trials")
    page.reload()
    preview_columns(page, {"Successes": "falls", "Trials": "patients"})
    expect(page.get_by_text("with the flat prior")).to_be_visible()
    page.go_back()
    expect(page.get_by_label("A belief for each")).to_have_value("ward")
    page.go_forward()

    other_tab = page.context.new_page()
    other_tab.goto(page.url)
    click_element(other_tab, "What it measures", "link")
    other_tab.get_by_label("I have it written down").check()
    fill_fields(other_tab, {"The prior as written": "Beta(2, 10)"})
    click_element(other_tab, "Continue")
    click_element(other_tab, "Preview")
    expect(other_tab.get_by_role("button", name="Import")).to_be_visible()

    click_element(page, "Import")
    expect(page.get_by_role("alert")).to_contain_text("Nothing was done")
    expect(page.get_by_text("with the prior alpha 2, beta 10")).to_be_visible()
    assert list(site.client.beliefs(name)) == []
    import_previewed_file(page)
    click_element(other_tab, "Import")
    expect(other_tab.get_by_role("status")).to_contain_text("it counts once")
    belief = site.client.get(f"{name}:icu")
    assert (belief.prior, belief.totals["trials"]) == ({"alpha": 2, "beta": 10}, 41)


def test_durations_in_json_lines_ask_for_the_event_and_preview_its_count(page, shared_server, name):
    lines = [f'{{"weeks": {weeks}, "end": {{"relapsed": {int(weeks < 9)}}}}}' for weeks in (1, 4, 6, 30)]
    choose_file(page, shared_server.url, "remissions.jsonl", "\n".join(lines))
    page.get_by_label("What is it about?").select_option("gamma_exponential")
    expect(page.get_by_text("The model: gamma_exponential")).to_be_visible()
    assert_is_accessible(page)
    choose_new_target(page, name)
    preview_columns(page, {"Duration": "weeks"})
    expect(page.get_by_role("button", name='"end.relapsed" is true if the event occurred')).to_be_visible()
    assert_is_accessible(page)
    page.go_back()
    page.get_by_text("Filter rows, and more options").click()
    assert_is_accessible(page)
    preview_columns(page, {"Event": "end.relapsed"})
    expect(page.get_by_role("row", name=name)).to_contain_text("3 events in an exposure of 41")
    assert_is_accessible(page)
    import_previewed_file(page)
    assert_is_accessible(page)
    click_element(page, "Undo", "link")
    assert_is_accessible(page)
    click_element(page, "Past imports", "link")
    assert_is_accessible(page)


def test_encoding_sheet_and_header_are_chosen_on_the_page(page, shared_server, name):
    text = "hôpital,2023,2024\nNîmes,n/a,n/a\nSète,3,4\n"
    choose_file(page, shared_server.url, "wide.csv", text.encode("cp1252"))
    click_element(page, "It is Western European text")
    expect(page.get_by_role("columnheader")).to_have_text(["hôpital", "2023", "2024"])

    workbook, content = openpyxl.Workbook(), BytesIO()
    workbook.active.title = "Notes"
    workbook.active.append(["About this file", "Published monthly", "Contact the analysts"])
    for title, fall_count in (("Data", 3), ("Revised", 4)):
        sheet = workbook.create_sheet(title)
        for row in (["Falls by ward"], ["ward", "falls", "patients"], ["icu", fall_count, 41]):
            sheet.append(row)
    workbook.save(content)
    choose_file(page, shared_server.url, "falls.xlsx", content.getvalue())
    expect(page.get_by_role("columnheader")).to_have_text(["ward", "falls", "patients"])
    expect(page.get_by_label("Sheet").get_by_role("option")).to_have_text(["Notes", "Data", "Revised"])
    assert_is_accessible(page)
    page.get_by_label("Sheet").select_option("Revised")
    click_element(page, "Continue")
    choose_new_target(page, name)
    preview_columns(page, WARD_COLUMNS)
    expect(page.get_by_role("row", name=f"{name}:icu")).to_contain_text("4 falls in 41 patients")


def test_restricted_token_uploads_into_its_group_with_several_workers(page, tmp_path):
    with open_api(str(tmp_path / "beliefs.db")) as api:
        token = api.app.ledger.tokens.create_token("analyst", "write", "ae:")
    with Server("--workers=2", cwd=tmp_path) as server, Client(server.url, token) as client:
        page.goto(f"{server.url}/upload")
        page.get_by_label("Token").fill(token)
        page.keyboard.press("Enter")
        page.wait_for_url(f"{server.url}/upload")
        choose_file(page, server.url, "january.csv", JANUARY)
        for name in ("ae:", "ae"):
            choose_new_target(page, name)
            preview_columns(page, WARD_COLUMNS)
            expect(page.get_by_text("New: ae:general, ae:icu,")).to_be_visible()
            click_element(page, "What it measures", "link")
        click_element(page, "Preview", "link")
        import_previewed_file(page)
        click_element(page, "See the beliefs", "link")
        expect(page.get_by_role("link", name="ae:icu")).to_be_visible()
        assert [belief.name for belief in client.beliefs()] == ["ae:general", "ae:icu"]
