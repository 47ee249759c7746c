"""Fixtures for the tests of the pages. The browser tests share one Chromium and two servers."""

import os
import shutil
from typing import NamedTuple

import pytest
from playwright.sync_api import expect, sync_playwright

from beliefdb import Client
from tests.support.client import open_api
from tests.support.pages import PageClient
from tests.support.server import Server

ALLOWED_URL_PREFIXES = ("http://127.0.0.1:", "data:", "blob:")
# Chromium would start renderer processes for its address bar in each context, and a spare one. This flag
# overrides Playwright's, so the later lines repeat the features that alter navigation or contact other hosts.
DISABLED_FEATURES = (
    "WebUIOmniboxPopup,WebUIOmniboxAimPopup,SpareRendererForSitePerProcess,"
    "AvoidUnnecessaryBeforeUnloadCheckSync,AvoidCorsURLLoaderRestartOnRedirect,PaintHolding,HttpsUpgrades,"
    "AimEnabled,LensOverlay,MediaRouter,NetworkTimeServiceQuerying,OptimizationHints,PreconnectToSearch"
)
BROWSER_FLAGS = ["--disable-gpu", "--disable-software-rasterizer", f"--disable-features={DISABLED_FEATURES}"]
expect.set_options(timeout=30_000)


class Site(NamedTuple):
    """The `url` of a server that the page is signed in to if necessary, and a `client` of that server."""

    url: str
    client: Client


@pytest.fixture
def page_client(api):
    return PageClient(api)


@pytest.fixture(scope="package")
def browser():
    installed_paths = filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome")))
    executable_path = os.environ.get("BELIEFDB_TEST_BROWSER") or next(installed_paths, None)
    if not executable_path:
        pytest.skip("Chromium is not on the PATH, and BELIEFDB_TEST_BROWSER is not set")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable_path, args=BROWSER_FLAGS)


@pytest.fixture
def page(browser):
    """Yield a page. A script error, a dialog, a CSP violation or a remote request fails the test."""
    errors = []

    def record_csp_violation(message):
        if "Content Security Policy" in message.text:
            errors.append(message.text)

    def record_remote_request(request):
        if not request.url.startswith(ALLOWED_URL_PREFIXES):
            errors.append(request.url)

    context = browser.new_context()
    context.on("weberror", lambda web_error: errors.append(web_error.error))
    context.on("dialog", errors.append)
    context.on("console", record_csp_violation)
    context.on("request", record_remote_request)
    yield context.new_page()
    context.close()
    assert errors == []


@pytest.fixture
def page_without_figures(page):
    """Return `page` with its requests for figures blocked, because rendering them takes most of a test."""
    session = page.context.new_cdp_session(page)
    session.send("Network.enable")
    session.send("Network.setBlockedURLs", {"urls": ["*/plot.svg*"]})
    return page


@pytest.fixture(scope="package")
def token_server(tmp_path_factory):
    """Yield a server that requires a token. Its `tokens` are the secrets of "admin" and "writer", by name."""
    directory = tmp_path_factory.mktemp("token_server")
    with open_api(str(directory / "beliefs.db")) as api:
        create_token = api.app.ledger.tokens.create_token
        tokens = {"admin": create_token("admin", "admin", ""), "writer": create_token("writer", "write", "")}
    with Server("--workers=1", cwd=directory) as server:
        server.tokens = tokens
        yield server


@pytest.fixture(params=["without tokens", "with tokens"])
def site(request, page):
    """Yield a site once without tokens, and once with `page` signed in as "admin"."""
    if request.param == "without tokens":
        server, token = request.getfixturevalue("shared_server"), None
    else:
        server = request.getfixturevalue("token_server")
        token = server.tokens["admin"]
        page.request.post(
            f"{server.url}/sign-in", form={"token": token}, headers={"Origin": server.url}, max_redirects=0
        )
    with Client(server.url, token) as client:
        yield Site(server.url, client)
