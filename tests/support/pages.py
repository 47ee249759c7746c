"""A client of the web pages that needs no browser, and helpers for the tests that use one."""

import html
import re

SAME_ORIGIN_HEADERS = {"Origin": "http://localhost"}
HIDDEN_FIELD_PATTERN = re.compile(r'type="hidden" name="([^"]+)" value="([^"]*)"')


class PageClient:
    """A client that stores cookies and submits forms as a browser does."""

    def __init__(self, api):
        self.http = api.app.test_client()

    def get_page(self, path, status=200):
        response = self.http.get(path)
        assert response.status_code == status, response.text
        return html.unescape(response.text)

    def submit_form(self, path, form_path=None, headers=SAME_ORIGIN_HEADERS, **fields):
        """Post `fields` to `path`, with the hidden fields of the page at `form_path` (default: `path`)."""
        form_html = self.http.get(form_path or path).text
        hidden_fields = {
            name: html.unescape(value) for name, value in HIDDEN_FIELD_PATTERN.findall(form_html)
        }
        return self.http.post(path, data=hidden_fields | fields, headers=headers)


def click_element(page, name, role="button"):
    """Click the element of the Playwright `page` that has `role` and exactly `name`."""
    page.get_by_role(role, name=name, exact=True).click()


def fill_fields(page, values_by_label):
    """Type into the visible inputs of `page` that have exactly these labels."""
    for label, value in values_by_label.items():
        page.get_by_label(label, exact=True).filter(visible=True).fill(value)


def load_images(page):
    """Load every image of `page` and return their count. Raise if an image cannot be decoded."""
    page.wait_for_load_state()
    for image in page.locator("img").all():
        image.evaluate("image => { image.loading = 'eager'; return image.decode() }")
    return page.locator("img").count()


def fits_viewport(page):
    """Return whether `page` needs no sideways scrolling."""
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")
