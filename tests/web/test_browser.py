"""End-to-end tests of whole tasks in Chromium."""

from playwright.sync_api import expect

from tests.support.pages import click_element, fill_fields, load_images

# Characters that are special in HTML, mathtext, spreadsheets and URLs, and some that are not ASCII.
SPECIAL_TEXT = "<img src=x onerror=alert(1)> $\\frac$ =1+1 敗血症 ?#%"


def test_create_observe_retract_and_verify_workflow(page, shared_server):
    page.goto(shared_server.url)
    click_element(page, "New", "link")
    fill_fields(page, {"Name": SPECIAL_TEXT, "that it, in %, is between": "5", "and": "30"})
    expect(page.get_by_role("status")).to_contain_text("about 16%")
    assert load_images(page) == 1
    page.get_by_label("I have it written down").check()
    fill_fields(
        page,
        {
            "The prior as written": "Beta(2, 10)",
            "Your word for successes": "sepsis cases",
            "Your word for trials": "admissions",
        },
    )
    click_element(page, "Create")
    expect(page.get_by_role("heading", level=1)).to_have_text(SPECIAL_TEXT)

    click_element(page, "Add data", "link")
    fill_fields(page, {"Sepsis cases": "80", "Admissions": "20", "Note": SPECIAL_TEXT})
    click_element(page, "Add")
    expect(page.get_by_role("alert")).to_contain_text("successes is 80")
    expect(page.get_by_label("Sepsis cases", exact=True)).to_be_focused()
    fill_fields(page, {"Sepsis cases": "8"})
    page.get_by_role("button", name="Add").dblclick()
    sentence = page.locator(".sentence")
    expect(sentence).to_have_text("Sepsis cases are about 31% of admissions; 95% sure between 17% and 48%.")
    page.reload()
    expect(page.get_by_role("region", name="History").get_by_role("row")).to_have_count(3)
    expect(page.get_by_role("cell", name=SPECIAL_TEXT)).to_be_visible()
    assert load_images(page) == 1
    click_element(page, "Prediction", "link")
    expect(page.get_by_text("In 20 more admissions, expect 2 to 12 sepsis cases")).to_be_visible()
    assert load_images(page) == 1

    page.get_by_role("slider").press("ArrowLeft")
    page.keyboard.press("Enter")
    expect(sentence).to_contain_text("With no data, sepsis cases are about 17%")
    click_element(page, "Later", "link")
    click_element(page, "Retract version 1", "link")
    fill_fields(page, {"Reason": "typed twice"})
    click_element(page, "Retract")
    expect(sentence).to_contain_text("about 17%")
    click_element(page, "Verify", "link")
    expect(page.get_by_role("status")).to_contain_text("all 3 entries replay")


def test_api_docs_execute_requests_without_remote_assets(page, shared_server):
    page.goto(f"{shared_server.url}/docs")
    page.get_by_text("Elicit a prior").click()
    click_element(page, "Execute")
    expect(page.locator(".live-responses-table")).to_contain_text("effective_sample_size")
    click_element(page, "Back to the beliefs", "link")
    expect(page.get_by_role("heading", level=1)).to_have_text("Beliefs")


def test_dashboard_is_filtered_by_label_from_the_keyboard(page, shared_server):
    batches = [
        {
            "belief": f"falls:{index}",
            "labels": {"floor": f"{index % 2}/2"},
            "successes": 10 * index,
            "trials": 100,
        }
        for index in (1, 2, 3)
    ]
    template = {"family": "beta_binomial", "prior": "flat", "alert": {"above": 0.2}}
    shared_server.request_json("POST", "/v1/observations", {"create": template, "batches": batches})
    page.goto(f"{shared_server.url}/?prefix=falls:")
    expect(page.get_by_role("region", name="1 alert firing")).to_contain_text("falls:3")
    page.get_by_role("link", name="floor: 1/2").first.press("Enter")
    expect(page.get_by_role("region", name="Total of 2 beliefs")).to_contain_text(
        "40 successes in 200 trials"
    )
    page.go_back()
    expect(page.get_by_role("region", name="Total of 3 beliefs")).to_be_visible()
