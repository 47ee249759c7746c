"""Tests of the web pages and their forms, through Flask's test client."""

import re
import tempfile
from io import BytesIO

import pytest

from beliefdb import web
from beliefdb.auth import tokens
from beliefdb.errors import Unavailable
from tests.support.pages import SAME_ORIGIN_HEADERS


@pytest.fixture
def token_factory(cli, monkeypatch):
    monkeypatch.setattr(tokens, "TOKEN_CACHE_SECONDS", 0)
    return lambda *options: cli("token", "create", *options).strip()


def test_form_submission_is_idempotent_per_nonce_and_content(api, page_client):
    api.create_belief()
    for successes in (1, 1, 2):
        page_client.submit_form("/beliefs/b/observe", nonce="the same page", successes=successes, trials=5)
    page_client.submit_form("/beliefs/b/observe", successes=1, trials=5)
    assert api.get_belief()["totals"] == {"successes": 4, "trials": 15}


def test_decimal_comma_is_rejected(api, page_client):
    api.create_belief(family="normal")
    assert "decimal point" in page_client.submit_form("/beliefs/b/observe", values="1,5 2,5").text
    assert api.get_belief()["version"] == 0


def test_list_supports_search_and_pagination_and_history_marks_surprises(api, page_client):
    batches = [{"belief": f"Ward_{index:02}", "successes": 1, "trials": 100} for index in range(30)]
    api.observe_bulk(batches, create={"family": "beta_binomial", "prior": "flat"})
    next_page_url = re.search(r'rel="next" href="([^"]+)', page_client.get_page("/?search=ward_"))[1]
    assert page_client.get_page(next_page_url).count('name="belief"') == 5
    assert "No belief matches" in page_client.get_page("/?search=w_rd")
    # One period cannot show how much periods vary, so an outlier needs several before it.
    for _ in range(3):
        api.observe_batch("Ward_00", successes=1, trials=100)
    assert ">Surprising<" not in page_client.get_page("/beliefs/Ward_00")
    api.observe_batch("Ward_00", successes=50, trials=100)
    assert page_client.get_page("/beliefs/Ward_00").count(">Surprising<") == 1


def test_every_page_renders_with_data(api, page_client, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    visited_paths = []

    def visit_page(path):
        visited_paths.append(path.partition("?")[0])
        return page_client.get_page(path)

    content = b"ward,month,k,n\n" + b"".join(
        b"%d,2025-0%d,%d,100\n" % (ward, month, 10 * ward + month) for ward in (1, 2, 3) for month in (1, 2)
    )
    path = page_client.submit_form("/upload", file=(BytesIO(content), "wards.csv")).location
    layout = "successes+trials"
    columns = {"layout": layout, f"map:{layout}:successes": "k", f"map:{layout}:trials": "n"}
    columns |= {"by:0": "ward", "dates": "column", "date": "month"}
    for fields in ({"into": "new", "name": "b", "prior": "flat"}, columns, {}):
        visit_page(path)
        path = page_client.submit_form(path, **fields).location
    assert "The file is counted" in visit_page(path)
    api.update_metadata("b:1", alert={"above": 0.01, "last": "9999d"})
    import_id = api.get_json("/v1/imports")["imports"][0]["id"]
    for path in ("/", "/?prefix=b:&label=ward:1", "/?firing=true", "/?search=1"):
        assert "1 alert firing" in visit_page(path)
    for suffix in ("observe", "edit", "prior", "verify", "archive", "correct/1", "retract/1", "redact/1"):
        visit_page(f"/beliefs/b:1/{suffix}")
    for path in (
        *("/beliefs/b:1", "/beliefs/b:1?since=2025-02", "/compare?prefix=b:", "/rank?prefix=b:"),
        *("/imports", f"/imports/{import_id}", f"/imports/{import_id}/undo"),
        *("/new?prior=flat", "/upload", "/sign-in", "/docs", "/openapi.json", "/static/pages.css"),
    ):
        visit_page(path)
    url_adapter = api.app.url_map.bind("localhost")
    visited_rules = {url_adapter.match(path, return_rule=True)[0].rule for path in visited_paths}
    assert visited_rules == {
        page.path for blueprint in web.BLUEPRINTS for page in blueprint.pages if page.method == "GET"
    }


def test_protected_pages_require_a_token_with_the_permission(api, page_client, token_factory):
    api.create_belief()
    read_token = token_factory("reader")
    protected_pages = [page for blueprint in web.BLUEPRINTS for page in blueprint.pages if page.permission]
    paths = {
        route: route.path.replace("<name>", "b")
        .replace("<int:version>", "1")
        .replace("<import_id>", "0" * 16)
        .replace("<any(archive, unarchive):action>", "archive")
        for route in protected_pages
    }
    for route, path in paths.items():
        assert page_client.http.open(path, method=route.method).location.startswith("/sign-in?next=")
    assert page_client.submit_form("/sign-in", token="wrong").status_code == 401
    assert page_client.submit_form("/sign-in", token=read_token, next="//elsewhere.example").location == "/"
    for route, path in paths.items():
        response = page_client.http.open(path, method=route.method, headers=SAME_ORIGIN_HEADERS)
        allowed_status = 404 if "<import_id>" in route.path else 200
        assert response.status_code == (allowed_status if route.permission == "read" else 403)
        assert "default-src 'none'" in response.headers["Content-Security-Policy"]
    assert "Add data" not in page_client.get_page("/beliefs/b")


def test_session_is_scoped_writes_only_through_forms_and_ends_on_sign_out_or_revocation(
    api, page_client, token_factory, cli
):
    for name in ("allowed", "restricted"):
        api.create_belief(name)
    secret = token_factory("ward", "--rights=write", "--prefix=allowed")
    cookie = page_client.submit_form("/sign-in", token=secret).headers["Set-Cookie"]
    assert secret not in cookie
    assert "HttpOnly" in cookie
    assert "SameSite=Lax" in cookie
    assert "restricted" not in page_client.get_page("/") + page_client.get_page("/v1/beliefs")
    page_client.get_page("/beliefs/restricted", 403)
    batch = {"successes": 1, "trials": 2}
    assert page_client.http.post("/v1/beliefs/allowed/observations", json=batch).status_code == 401
    for overrides in (
        {"csrf": "guessed"},
        {"headers": {}},
        {"headers": {"Origin": "http://elsewhere.example"}},
    ):
        assert page_client.submit_form("/beliefs/allowed/observe", **batch, **overrides).status_code == 403
    assert "No data" in page_client.get_page("/")
    session = page_client.http.get_cookie("beliefdb_session").value
    page_client.submit_form("/sign-out", "/")
    page_client.http.set_cookie("beliefdb_session", session)
    page_client.get_page("/", 303)
    page_client.submit_form("/sign-in", token=secret)
    cli("token", "revoke", "ward")
    page_client.get_page("/", 303)


@pytest.mark.parametrize(
    "query", ["version=x", "since=soon", "before=-1", "parameter=q", "level=2", "version=9"]
)
def test_invalid_query_renders_an_error_page(api, page_client, query):
    api.create_belief()
    response = page_client.http.get(f"/beliefs/b?{query}")
    assert response.status_code in (404, 422)
    assert 'role="alert"' in response.text


@pytest.mark.parametrize(("family", "parameter"), [("gamma_exponential", "mean"), ("lognormal", "median")])
def test_elicited_interval_applies_to_the_labeled_parameter(api, page_client, family, parameter):
    statement = {
        "prior": "statement",
        "sure": 90,
        "low": 10,
        "high": 30,
        "size": 5 if family == "lognormal" else "",
    }
    page_client.submit_form("/new", family=family, name="b", do="create", **statement)
    assert api.get_belief(level=0.9)["estimates"][parameter]["interval"] == pytest.approx([10, 30])


def test_category_count_field_maps_to_the_exact_category_name(api, page_client):
    api.create_belief(family="dirichlet_multinomial", prior={"alpha": {' "the\n': 1, '"the': 1}})
    page_client.submit_form("/beliefs/b/observe", form=1, **{"counts:1": 5})
    assert api.get_belief()["totals"]["counts"] == {' "the\n': 5}


def test_unconfirmed_commit_reports_an_unknown_outcome(api, page_client, monkeypatch):
    def raise_unavailable(message):
        raise Unavailable(message)

    def fail_commit(write):
        monkeypatch.setattr(
            api.app.ledger.reader, "get_row", lambda name: raise_unavailable("nothing was changed")
        )
        raise_unavailable("it may or may not have been applied")

    api.create_belief()
    monkeypatch.setattr(api.app.ledger.writer._committer, "commit_write", fail_commit)
    assert "may or may not" in page_client.submit_form("/beliefs/b/observe", successes=1, trials=2).text
