"""Tests of an upload's steps and its storage that need no browser."""

import ast
import html
import os
import re
import tempfile
import time
from io import BytesIO
from pathlib import Path

import pytest

from beliefdb import importer, limits
from beliefdb.importer.sampling import sample_table
from beliefdb.web.import_descriptions import replace_flags
from beliefdb.web.upload import storage
from tests.support.pages import SAME_ORIGIN_HEADERS, PageClient

VALUES = "v\n1\n0\n1\n"
VALUE_COLUMNS = {"layout": "values", "map:values:values": "v"}


@pytest.fixture(autouse=True)
def upload_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return tmp_path / f"beliefdb-uploads-{os.getuid()}"


@pytest.fixture
def database(tmp_path):
    """Return only SQLite, because these pages are clients of the API."""
    return str(tmp_path / "beliefs.db")


def start_upload(page_client, content=VALUES, file_name="a.csv", **fields):
    """Return the path of a new upload, without a step."""
    response = page_client.submit_form("/upload", file=(BytesIO(content.encode()), file_name), **fields)
    assert response.status_code == 303, response.text
    return response.location.rpartition("/")[0]


def submit_step(page_client, path, step, **fields):
    """Submit `step`, and return the text of the page that follows."""
    response = page_client.submit_form(f"{path}/{step}", **fields)
    return html.unescape(page_client.http.get(response.location).text)


def preview_upload(page_client, content=VALUES, target=None, columns=VALUE_COLUMNS, file_name="a.csv"):
    path = start_upload(page_client, content, file_name)
    submit_step(page_client, path, "target", **target or {"into": "new", "name": "b", "prior": "flat"})
    return path, submit_step(page_client, path, "columns", **columns)


def get_selected_fields(page):
    """Return the values that the selects and the radio buttons of `page` would submit."""
    selects = re.findall(r'<select[^>]* name="([^"]+)"(.*?)</select>', page, re.DOTALL)
    matches = {name: re.search(r'value="([^"]*)" selected', options) for name, options in selects}
    checked_fields = dict(re.findall(r'name="([^"]+)" value="([^"]*)" checked', page))
    return {name: match[1] for name, match in matches.items() if match} | checked_fields


POSITIVE_VALUES = "v\n12\n15\n31\n14\n"
FAMILY_CASES = [
    ("beta_binomial", {}, "v\n3\n4\n", "successes+trials", {"successes": "v"}),
    ("gamma_poisson", {}, "v,t\n3,1.5\n4,2\n", "events+exposure", {"events": "v", "exposure": "t"}),
    ("normal_known_sd", {"known.sd": "2"}, "k,m\n3,1.5\n", "n+mean", {"n": "k", "mean": "m"}),
    ("normal", {}, POSITIVE_VALUES, "values", {"values": "v"}),
    ("lognormal", {}, POSITIVE_VALUES, "values", {"values": "v"}),
    ("delta_lognormal", {}, POSITIVE_VALUES + "0\n", "values", {"values": "v"}),
    ("negative_binomial", {"known.successes": "1"}, POSITIVE_VALUES, "values", {"values": "v"}),
    ("pareto", {"known.minimum": "10"}, POSITIVE_VALUES, "values", {"values": "v"}),
    ("normal_known_mean", {"known.mean": "10"}, POSITIVE_VALUES, "values", {"values": "v"}),
    ("gamma_exponential", {}, POSITIVE_VALUES, "values", {"values": "v", "censored": "0"}),
    ("weibull_known_shape", {"known.shape": "2"}, "v,d\n3,1\n5,0\n", "values", {"values": "v", "event": "d"}),
    (
        "dirichlet_multinomial",
        {"known.size": "3"},
        "w,k\nred,3\nblue,5\n",
        "category+counts",
        {"category": "w", "counts": "k"},
    ),
    (
        "dirichlet_multinomial",
        {"known.size": "3"},
        "id,red,blue\n7,3,5\n",
        "counts",
        {"counts.red": "red", "counts.blue": "blue"},
    ),
    (
        "dirichlet_multinomial",
        {"prior": "fields", "prior.alpha": "red 1\nblue 2"},
        "r,b\n3,5\n",
        "counts",
        {"counts.red": "r", "counts.blue": "b"},
    ),
    (
        "hypotheses",
        {"prior": "fields", "prior.probabilities": "ill 0.2\nwell 0.8"},
        "a,b\n0.9,0.1\n",
        "likelihoods",
        {"likelihoods.ill": "a", "likelihoods.well": "b"},
    ),
    (
        "linear_regression",
        {"known.features": "intercept\ndose"},
        "mg,r\n1,2\n2,4.5\n3,5.5\n4,8.5\n5,9\n6,13\n7,14\n",
        "x+y",
        {"x.intercept": "1", "x.dose": "mg", "y": "r"},
    ),
    (
        "multivariate_normal",
        {"known.dimensions": "high\nlow"},
        "s,d\n120,80\n131,82\n118,75\n140,95\n125,70\n133,91\n127,77\n122,88\n",
        "values",
        {"values.high": "s", "values.low": "d"},
    ),
]


@pytest.mark.parametrize(("family", "definition", "content", "layout", "mapping"), FAMILY_CASES)
def test_every_family_stores_the_previewed_estimate_and_remembers_its_columns(
    api, page_client, family, definition, content, layout, mapping
):
    target = {"into": "new", "name": "b", "family": family, "prior": "flat"} | definition
    columns = {"layout": layout} | {f"map:{layout}:{field}": column for field, column in mapping.items()}
    constants = {f"constant:{layout}:trials": "20"} if family == "beta_binomial" else {}
    path, preview = preview_upload(page_client, content, target, columns | constants)
    (estimate,) = re.findall(r"<strong>.*</td>", re.sub(r"\s*\n\s*(?!<t)", "", preview))[:1]
    result = re.sub(r"\s*\n\s*(?!<t)", "", submit_step(page_client, path, "preview"))
    assert estimate in result
    assert api.get_belief()["family"] == family

    path = start_upload(page_client, content, "next.csv")
    assert 'name="existing" aria-describedby="field-existing-hint" value="b"' in page_client.get_page(
        f"{path}/target"
    )
    fields = get_selected_fields(submit_step(page_client, path, "target", into="existing", existing="b"))
    assert fields.items() >= columns.items()
    assert "counted already" in submit_step(page_client, path, "columns", **fields | constants)


@pytest.mark.parametrize(
    ("trials_column", "typed_names", "expected_display"),
    [
        ("bed_days", {}, {"successes": "falls", "trials": "bed days"}),
        ("n", {}, {"successes": "falls"}),
        ("Trials", {"display.successes": "accidents"}, {"successes": "accidents"}),
    ],
)
def test_new_belief_takes_missing_display_names_from_columns(
    api, page_client, trials_column, typed_names, expected_display
):
    layout = "successes+trials"
    columns = {"layout": layout, f"map:{layout}:successes": "falls", f"map:{layout}:trials": trials_column}
    target = {"into": "new", "name": "b", "prior": "flat", **typed_names}
    path, preview = preview_upload(page_client, f"falls,{trials_column}\n3,40\n", target, columns)
    assert f"3 {expected_display['successes']} in 40" in preview
    submit_step(page_client, path, "preview")
    assert api.get_belief()["display"] == expected_display


def test_new_member_of_a_group_gets_its_words_and_the_date_is_asked_again(api, page_client):
    target = {"into": "new", "name": "b", "prior": "jeffreys", "display.successes": "falls"}
    columns = VALUE_COLUMNS | {"by:0": "site", "by:1": "ward", "dates": "file"}
    path, _ = preview_upload(
        page_client, "site,ward,v\nn,a,1\n", target, columns | {"observed_at": "2026-01"}
    )
    submit_step(page_client, path, "preview")

    path = start_upload(page_client, "site,ward,v\nn,c,0\n", "next.csv")
    fields = get_selected_fields(submit_step(page_client, path, "target", into="existing", existing="b:"))
    assert fields == columns
    assert "The date of the file is empty" in submit_step(page_client, path, "columns", **fields)
    submit_step(page_client, path, "columns", **fields, observed_at="2026-02")
    submit_step(page_client, path, "preview")
    belief = api.get_belief("b:n:c")
    assert (belief["display"], belief["prior"]["alpha"]) == ({"successes": "falls"}, 0.5)


def test_wide_table_has_a_date_in_each_column(api, page_client):
    content = "hospital,2023,2024\nA,n/a,n/a\nB,3,4\n"
    target = {"into": "new", "name": "b", "family": "gamma_poisson", "prior": "flat"}
    path, preview = preview_upload(page_client, content, target, {"layout": "wide", "by:0": "hospital"})
    assert "2 cells will be added to 1 belief" in preview
    submit_step(page_client, path, "preview")
    assert api.get_belief("b:B", since="2024-01")["totals"] == {"events": 4, "exposure": 1}


def test_import_is_previewed_again_if_its_belief_was_created_meanwhile(api, page_client):
    path, _ = preview_upload(page_client)
    api.create_belief(prior={"alpha": 50, "beta": 50})
    page = submit_step(page_client, path, "preview")
    assert "Nothing was imported" in page
    assert api.get_belief()["version"] == 0
    assert "The file is counted" in submit_step(page_client, path, "preview")


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"into": "new", "name": "taken"}, '"taken" exists already'),
        ({"into": "existing", "existing": "absent"}, 'No belief or group is named "absent"'),
        ({"into": "new", "name": "b", "prior": "own", "own": "Beta(-1, 2)"}, "alpha is -1"),
    ],
)
def test_target_error_keeps_what_was_typed(api, page_client, fields, message):
    api.create_belief("taken")
    page = submit_step(page_client, start_upload(page_client), "target", **{"prior": "flat"} | fields)
    assert message in page
    assert f'value="{fields.get("name") or fields["existing"]}"' in page


def test_undo_that_a_later_import_blocks_names_it(api, page_client):
    path, _ = preview_upload(page_client, "v\n1\n0\n1\n0\n0\n1\n1\n")
    first_path = page_client.submit_form(f"{path}/preview").location
    target = {"into": "existing", "existing": "b"}
    path, _ = preview_upload(
        page_client,
        "v\n1\n0\n1\n0\n0\n1\n1\n",
        target,
        VALUE_COLUMNS | {"dates": "file", "observed_at": "2026-01"},
    )
    assert "7 earlier rows taken out" in submit_step(page_client, path, "preview", answer=1)
    second_id = page_client.submit_form(f"{path}/preview").location.rpartition("/")[2]
    page = page_client.get_page(f"{first_path}/undo", 409)
    assert f'href="/imports/{second_id}"' in page
    assert "Undo the import</button>" not in page


def test_upload_is_invisible_to_another_token(api, page_client):
    other_client = PageClient(api)
    for client, token_name in ((page_client, "owner"), (other_client, "other")):
        client.submit_form("/sign-in", token=api.app.ledger.tokens.create_token(token_name, "admin", ""))
    path, _ = preview_upload(page_client, file_name="private.csv")
    assert "private.csv" not in other_client.get_page(f"{path}/preview", 404)
    assert other_client.submit_form(f"{path}/preview", "/upload").status_code == 404
    assert page_client.http.post(f"{path}/preview", headers=SAME_ORIGIN_HEADERS).status_code == 403
    assert "private.csv" in page_client.get_page(f"{path}/preview")


def test_file_is_deleted_when_it_is_imported_expires_or_is_evicted(
    page_client, upload_directory, monkeypatch
):
    def list_file_names():
        return sorted(path.name for path in upload_directory.rglob("*.csv"))

    path, _ = preview_upload(page_client)
    submit_step(page_client, path, "preview")
    assert list_file_names() == []

    monkeypatch.setattr(storage, "MAX_UPLOADS_PER_TOKEN", 2)
    paths = [start_upload(page_client, file_name=f"../{index}.csv") for index in range(3)]
    assert list_file_names() == ["-1.csv", "-2.csv"]
    expired_time = time.time() - storage.LIFETIME_SECONDS - 1
    os.utime(next(upload_directory.rglob("-1.csv")).parent.parent, (expired_time, expired_time))
    assert "choose the file again" in page_client.get_page(f"{paths[1]}/target", 404)
    assert list_file_names() == ["-2.csv"]


@pytest.mark.parametrize(
    ("module", "limit", "status"), [(limits, "MAX_UPLOAD_BYTES", 413), (storage, "MAX_TOTAL_BYTES", 503)]
)
def test_file_over_a_limit_is_not_kept(page_client, upload_directory, monkeypatch, module, limit, status):
    monkeypatch.setattr(module, limit, 3)
    assert page_client.submit_form("/upload", file=(BytesIO(b"v\n1\n"), "a.csv")).status_code == status
    assert list(upload_directory.iterdir()) == []


def test_directory_that_others_can_read_is_refused(page_client, upload_directory):
    upload_directory.mkdir()
    upload_directory.chmod(0o755)
    assert page_client.submit_form("/upload", file=(BytesIO(b"v\n1\n"), "a.csv")).status_code == 503


@pytest.mark.parametrize("content", [b"", b"\n\n", b"PK\x03\x04junk", b"PAR1", b"[{}]", b"{}", b"\0\xff"])
def test_unreadable_file_gets_an_error_or_a_question(page_client, content):
    response = page_client.submit_form("/upload", file=(BytesIO(content), "a.csv"))
    assert response.location.endswith("/file")
    assert 'role="alert"' in page_client.http.get(response.location).text


@pytest.mark.parametrize(
    ("content", "header"),
    [
        ("hospital,2023,2024\nA,n/a,n/a\nB,1,2\n", ["hospital", "2023", "2024"]),
        ("Falls\nPeriod:,March\n\nward,falls,beds\nicu,1,2\nb,3,4\nSource: us\n", ["ward", "falls", "beds"]),
        ("a;b\n1,5;2,5\n3,5;4,5\n", ["a", "b"]),
        ("weight\n1,5\n2,5\n", ["weight"]),
        (",a,b\nx,1,2\ny,3,4\n", ["", "a", "b"]),
        ("word\tnote\nred\tone, two\nblue\t\n", ["word", "note"]),
    ],
)
def test_header_is_found_before_any_column_is_mapped(tmp_path, content, header):
    (tmp_path / "a.csv").write_text(content)
    assert sample_table(tmp_path / "a.csv", importer.ImportOptions(belief="")).header == header


def test_no_message_of_the_importer_keeps_a_flag_or_a_command():
    messages = []
    for path in Path(importer.__file__).parent.rglob("*.py"):
        nodes = list(ast.walk(ast.parse(path.read_text())))
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        for node in nodes:
            if isinstance(node, ast.JoinedStr):
                messages.append(
                    "".join(part.value if isinstance(part, ast.Constant) else "X" for part in node.values)
                )
                docstrings.update(node.values)
            elif isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in docstrings:
                messages.append(node.value)
    # The pages do not use the command's summary, or an answer's flag.
    messages = [text for text in messages if not re.match(r"To undo it|--not-X", text)]
    assert sum("--" in text for text in messages) > 20
    assert [text for text in map(replace_flags, messages) if re.search(r"--[a-z]|`beliefdb", text)] == []
    assert replace_flags('--sheet is "--wide"') == '“Sheet” is "--wide"'
