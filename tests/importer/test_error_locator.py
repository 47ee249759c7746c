"""Test that an error from the server names the line and columns of the first invalid row."""

import pytest

from beliefdb import limits
from beliefdb.errors import Invalid


@pytest.mark.parametrize(
    ("text", "family", "message"),
    [
        (
            "successes,trials\n1,5\n9,5",
            "beta_binomial",
            'line 3, columns "successes", "trials": successes is 9;',
        ),
        # The server checks all successes before any trials, so it reports the later row first.
        ("successes,trials\n1,5\n1,-5\n-1,5", "beta_binomial", 'line 3, column "trials": trials is -5;'),
        ("events,exposure\n-1,5\n1,5", "gamma_poisson", 'line 2, column "events": events is -1;'),
        ("events,exposure\n1,5\n-1,5", "gamma_poisson", 'line 3, column "events": values is -1;'),
    ],
)
def test_error_in_merged_batch_names_first_invalid_row(run_import, monkeypatch, text, family, message):
    monkeypatch.setattr(limits, "MAX_BATCHES_PER_REQUEST", 1)
    with pytest.raises(Invalid, match=f"^{message}"):
        run_import(text, family=family)


def test_error_with_row_index_needs_one_extra_request(run_import, local, monkeypatch):
    observe_many = local.session.observe_many
    bodies = []

    def record_request(body, key, dry_run):
        bodies.append(body)
        return observe_many(body, key, dry_run)

    monkeypatch.setattr(local.session, "observe_many", record_request)
    with pytest.raises(Invalid, match=r'^line 102, column "values": values is -2;'):
        run_import("values\n" + "1\n" * 100 + "-2\n" + "1\n" * 100, family="lognormal")
    assert len(bodies) == 2


def test_error_without_row_index_is_located_by_bisection(run_import):
    with pytest.raises(Invalid, match=r'^line 4, column "values": "c" is '):
        run_import("values\na\nb\nc\na", family="dirichlet_multinomial", prior={"alpha": {"a": 1, "b": 1}})


def test_error_in_key_names_rows_but_no_column(run_import):
    with pytest.raises(Invalid, match=r"^2 rows from line 2 to 3: key is"):
        run_import("values\n1\n0", source="s" * limits.MAX_KEY_LENGTH)
