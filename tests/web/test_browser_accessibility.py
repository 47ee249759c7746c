"""Check every page with axe-core: in light on a wide screen, and in dark on a phone."""

from io import BytesIO

import pytest
from PIL import Image

from beliefdb import Client
from tests.support.accessibility import assert_is_accessible
from tests.support.pages import load_images

NAME = "axe:ward"
PATHS = [
    "/?prefix=axe:",
    "/?add_label=invalid",
    f"/beliefs/{NAME}1?saved=1",
    f"/beliefs/{NAME}1/correct/1",
    f"/beliefs/{NAME}1/redact/1",
    f"/beliefs/{NAME}1/edit",
    f"/beliefs/{NAME}1/prior",
    f"/beliefs/{NAME}1/verify",
    "/beliefs/missing",
    "/new?family=linear_regression",
    "/upload",
    "/imports",
    "/compare?prefix=axe:",
    "/rank?prefix=axe:",
    "/sign-in?unsaved=1",
    "/docs",
]


@pytest.fixture(scope="module")
def server_url(shared_server):
    """Return the URL of a server with labels, a firing alert, a correction and a long note."""
    batches = [
        {
            "belief": f"{NAME}{index}",
            "labels": {"site": "north"},
            "successes": 10 * index + month,
            "trials": 100,
            "observed_at": f"2025-0{month}",
        }
        for index in (1, 2, 3)
        for month in (1, 2, 3)
    ]
    with Client(shared_server.url) as client:
        client.observe_many(
            batches, create={"family": "beta_binomial", "prior": "flat", "alert": {"above": 0.2}}
        )
        client.retract(f"{NAME}1", 2, "w" * 300)
    return shared_server.url


def test_pages_have_no_serious_violation_and_fit_the_screen(page_without_figures, server_url, subtests):
    # One tab for all paths saves a renderer process and a download of the static files for each.
    page = page_without_figures
    for path in PATHS:
        with subtests.test(path):
            page.goto(server_url + path)
            page.get_by_role("heading").first.wait_for()
            assert_is_accessible(page)


def test_figure_follows_the_colour_scheme(page, server_url):
    page.goto(f"{server_url}/new?prior=flat")
    assert load_images(page) == 1
    for scheme, expected_background in (("light", (255, 255, 255)), ("dark", (26, 33, 43))):
        page.emulate_media(color_scheme=scheme)
        screenshot = Image.open(BytesIO(page.locator("img").screenshot())).convert("RGB")
        assert screenshot.getpixel((5, 5)) == expected_background
