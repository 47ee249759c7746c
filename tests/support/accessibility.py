"""An accessibility check of a page in Chromium."""

from axe_playwright_python.sync_playwright import Axe

from tests.support.pages import fits_viewport

# Only these rules depend on the colours and the layout.
_VISUAL_RULES = ["color-contrast", "link-in-text-block", "scrollable-region-focusable", "target-size"]


def assert_is_accessible(page):
    """Assert that axe-core finds nothing serious: in light on a wide screen, and in dark on a phone."""
    page.wait_for_load_state()
    page.emulate_media(color_scheme="light")
    page.set_viewport_size({"width": 1280, "height": 720})
    violations = Axe().run(page).response["violations"]
    page.emulate_media(color_scheme="dark")
    page.set_viewport_size({"width": 360, "height": 700})
    assert fits_viewport(page)
    violations += page.evaluate("rules => axe.run({runOnly: rules})", _VISUAL_RULES)["violations"]
    serious_violations = [item for item in violations if item["impact"] in ("serious", "critical")]
    assert [(item["id"], item["nodes"][0]["html"]) for item in serious_violations] == []
