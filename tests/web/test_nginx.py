"""Test the nginx configurations of the manual, at the root and under a sub-path, with a real nginx."""

import re
from contextlib import closing, contextmanager
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import quote

import pytest
import urllib3
from playwright.sync_api import expect

from beliefdb import Client, errors
from beliefdb.ledger import Ledger
from tests.support.nginx import run_nginx
from tests.support.server import Server, has_exited, wait_until

MANUAL = (Path(__file__).parents[2] / "docs/operating.md").read_text(encoding="utf-8")
LOCATION_BLOCKS = dict(zip(["", "/beliefdb"], re.findall(r"```nginx\n(.*?)```", MANUAL, re.S), strict=True))
FLAT_DEFINITION = {"family": "beta_binomial", "prior": "flat"}
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def database_and_token(tmp_path_factory):
    """Return a database whose belief "large" has an export of several megabytes, and a token for it."""
    database = str(tmp_path_factory.mktemp("nginx") / "beliefs.db")
    with Client.local(database) as client:
        batch = {"belief": "large", "values": [1], "note": "敗" * 2000}
        client.observe_many([batch] * 3000, create=FLAT_DEFINITION)
    with closing(Ledger(database)) as ledger:
        return database, ledger.tokens.create_token("operator", "admin")


@contextmanager
def run_proxy(server, location_block, directory):
    with run_nginx(location_block.replace("http://127.0.0.1:8000", server.url), directory) as origin:
        yield origin


@pytest.fixture(scope="module")
def server(database_and_token):
    with Server("--workers=1", f"--database={database_and_token[0]}") as running_server:
        yield running_server


@pytest.fixture(params=LOCATION_BLOCKS, ids=["root", "sub-path"])
def site(request, server, database_and_token, tmp_path):
    prefix = request.param
    with run_proxy(server, LOCATION_BLOCKS[prefix], tmp_path) as origin:
        yield SimpleNamespace(origin=origin, prefix=prefix, url=origin + prefix, token=database_and_token[1])


def test_api_and_location_header_work_through_the_proxy(site, name):
    headers = {"Authorization": f"Bearer {site.token}"}
    body = {"name": name, **FLAT_DEFINITION}
    response = urllib3.request("POST", f"{site.url}/v1/beliefs", json=body, headers=headers)
    location = response.headers["Location"]
    assert location == f"{site.prefix}/v1/beliefs/{quote(name)}"
    assert urllib3.request("GET", site.origin + location, headers=headers).json()["name"] == name
    with Client(site.url, site.token) as client:
        # This body is over nginx's default limit of 1 MB.
        assert client.observe(name, values=[1] * 600_000).totals["trials"] == 600_000
        assert b"".join(client.export(name, "csv")).count(b"\r\n") == 3
        assert b"".join(client.export(name)).count(b"\n") == 3


def test_pages_work_through_the_proxy(site, page, name):
    with Client(site.url, site.token) as client:
        client.create(name, **FLAT_DEFINITION)
    # The API viewer renders every operation, which is slow on a busy machine.
    page.set_default_timeout(120_000)
    responses = []
    page.on("response", lambda response: responses.append((response.url, response.status)))
    page.context.set_extra_http_headers({"Authorization": "Basic dXNlcjpwYXNz"})
    page.context.add_cookies([{"name": "city", "value": "Zürich", "url": site.origin}])

    belief_url = f"{site.url}/beliefs/{quote(name)}"
    page.goto(belief_url)
    page.get_by_label("Token").fill(site.token)
    page.keyboard.press("Enter")
    expect(page).to_have_url(belief_url)
    page.wait_for_load_state()
    page.locator("img").first.evaluate("image => { image.loading = 'eager'; return image.decode() }")
    link_urls = page.evaluate(
        "[...document.querySelectorAll('a, form, img')].map(element => element.href ?? element.src ?? "
        "element.action)"
    )
    assert [url for url in link_urls if not url.startswith(f"{site.url}/")] == []
    cookie_paths = {cookie["name"]: cookie["path"] for cookie in page.context.cookies()}
    assert cookie_paths["beliefdb_session"] == (site.prefix or "/")

    page.get_by_role("link", name="API", exact=True).click()
    operation = page.locator(".opblock", has_text="/healthz")
    operation.locator(".opblock-summary-control").click()
    with page.expect_response(f"{site.url}/healthz"):
        operation.get_by_role("button", name="Execute").click()

    page.goto(f"{site.url}/")
    page.get_by_role("button", name="Sign out").click()
    expect(page).to_have_url(f"{site.url}/sign-in")
    assert [(url, status) for url, status in responses if status >= 400] == []


@pytest.mark.parametrize(
    ("location_block", "export_format"),
    [
        (LOCATION_BLOCKS[""], "csv"),
        (LOCATION_BLOCKS["/beliefdb"], "jsonl"),
        (LOCATION_BLOCKS[""].replace("proxy_http_version 1.1", "proxy_http_version 1.0"), "csv"),
    ],
    ids=["root", "sub-path", "HTTP 1.0"],
)
def test_interrupted_export_raises_an_error(database_and_token, tmp_path, location_block, export_format):
    database, token = database_and_token
    prefix = location_block.split()[1]
    # Without a temporary file, nginx cannot read the whole export before the client does.
    location_block = location_block.replace("{", "{ proxy_max_temp_file_size 0;")
    with (
        Server("--workers=1", f"--database={database}", quiet=True) as server,
        run_proxy(server, location_block, tmp_path) as origin,
        Client(origin + prefix, token) as client,
    ):
        chunks = client.export("large", export_format)
        next(chunks)
        (worker,) = server.list_workers()
        worker.kill()
        wait_until(lambda: has_exited(worker))
        with pytest.raises(errors.Unavailable):
            list(chunks)
