"""Tests in Chromium of the comparison and the ranking, with tokens off and on."""

import re
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from tests.support.accessibility import assert_is_accessible
from tests.support.pages import click_element, fill_fields

pytestmark = pytest.mark.usefixtures("page_without_figures")


def create_units(client, name, counts_by_unit):
    batches = [
        {"belief": f"{name}:{unit}", "labels": {"study": name}, "successes": successes, "trials": trials}
        for unit, (successes, trials) in counts_by_unit.items()
    ]
    client.observe_many(batches, create={"family": "beta_binomial", "prior": "flat"})


def test_comparison_leads_with_the_decision_and_takes_its_settings_from_the_form(page, site, name):
    create_units(site.client, name, {"A": (1120, 28000), "B": (1344, 28000)})
    page.goto(f"{site.url}/compare")
    fill_fields(page, {"Labels": f"study: {name}"})
    click_element(page, "Compare")
    decision = page.get_by_role("region", name="Decision")
    expect(decision).to_contain_text(f"{name}:B is the winner")
    expect(decision).to_contain_text("4.80% against 4.00%")

    margin_label = "Negligible difference, in percentage points"
    fill_fields(page, {margin_label: "wide", f"Share of {name}:A": "1", f"Share of {name}:B": "2"})
    click_element(page, "Apply")
    expect(page.get_by_label(margin_label)).to_be_focused()
    fill_fields(page, {margin_label: "2"})
    click_element(page, "Apply")
    expect(decision).to_contain_text("do not match the allocation")
    fill_fields(page, {f"Share of {name}:B": "1"})
    page.get_by_label("Control").select_option(f"{name}:B")
    click_element(page, "Apply")
    expect(decision).to_contain_text("The arms are equivalent")
    page.reload()
    expect(decision).to_contain_text("The arms are equivalent")
    expect(page.get_by_role("row", name=f"{name}:B")).to_contain_text("Control")
    page.go_back()
    expect(decision).to_contain_text("do not match the allocation")


def test_unusual_units_are_named_and_empty_ones_are_listed_apart(page, site, name):
    counts = {f"usual{index}": (96 + index, 1000) for index in range(10)}
    create_units(site.client, name, counts | {"high": (300, 1000), "low": (10, 1000), "empty": (0, 0)})
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(f"{site.url}/rank?prefix={quote(name)}:&goal=min")
    findings = page.get_by_role("region", name="Findings")
    expect(findings).to_contain_text("2 of 12 units are unusual.")
    expect(findings.get_by_role("listitem").first).to_be_in_viewport(ratio=1)
    for unit, verdict in (("high", "Unusually high: worse"), ("low", "Unusually low: better")):
        expect(findings.get_by_role("listitem").filter(has_text=f":{unit}")).to_contain_text(verdict)
    for path in ("rank", "compare"):
        page.goto(f"{site.url}/{path}?prefix={quote(name)}:")
        expect(page.locator("#without-data").get_by_role("link")).to_have_text([f"{name}:empty"])
        expect(page.get_by_role("table")).not_to_contain_text("empty")
        if not page.context.cookies():
            assert_is_accessible(page)
    expect(page.locator("tbody tr").first).to_contain_text(re.compile(r":high.*>99\.9%", re.DOTALL))
