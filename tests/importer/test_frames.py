"""Test importing data frames, and converting responses to them."""

from datetime import UTC, date, datetime

import pandas as pd
import polars as pl
import pytest

from beliefdb.errors import Invalid

COLUMNS = {
    "month": [date(2026, 1, 1), date(2026, 2, 1), date(2026, 1, 1), date(2026, 2, 1)],
    "ward": ["A", "A", "B", "B"],
    "cases": [1, 2, 3, None],
    "trials": [10, 20, 30, 40],
}
OPTIONS = {"family": "beta_binomial", "prior": "flat", "by": "ward", "date": "month"}


@pytest.mark.parametrize("library", [pd, pl])
def test_frame_is_imported_as_the_same_file_is(run_import, local, library):
    report = local.import_frame(library.DataFrame(COLUMNS), "b", map={"successes": "cases"}, **OPTIONS)
    assert report.totals == {"b:A": {"successes": 3, "trials": 30}, "b:B": {"successes": 3, "trials": 30}}
    assert [skipped.first_lines for skipped in report.left_out.values()] == [[4]]
    assert local.get_import(report.import_id).file == "data frame"
    text = pl.DataFrame(COLUMNS).write_csv()
    assert run_import(text, map=["successes=cases"], **OPTIONS).already_counted == 3


def test_named_index_is_data_and_unnamed_frames_are_independent(local):
    frame = pd.DataFrame(COLUMNS).set_index(["ward", "month"])
    for part in (frame.iloc[:3], frame.iloc[:1]):
        local.import_frame(part, "b", map="successes=cases", replace=True, **OPTIONS)
    assert [belief.totals["trials"] for belief in local.beliefs()] == [30, 30]


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (COLUMNS, {}, "frame has the type dict"),
        (pd.DataFrame(COLUMNS), {"dates": "month"}, "dates is not an option"),
        (pd.DataFrame(COLUMNS), {"wide": "yes"}, "wide"),
        (pd.DataFrame(COLUMNS), {"map": {"successes": "trials", "trials": "cases"}}, "line 1"),
    ],
)
def test_invalid_frame_or_option_is_rejected(local, frame, options, message):
    with pytest.raises(Invalid, match=message):
        local.import_frame(frame, "b", **OPTIONS | options)
    assert list(local.beliefs()) == []


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_responses_convert_to_flat_frames(local, library):
    local.import_frame(pl.DataFrame(COLUMNS), "b", map={"successes": "cases"}, **OPTIONS)
    history = local.history("b:A", include=["estimates"]).to_frame(library)
    assert list(history["totals.trials"]) == [0, 10, 30]
    assert history["estimates.p.interval.high"][0] == pytest.approx(0.975)
    assert history["observed_at"][2] == datetime(2026, 2, 1, tzinfo=UTC)
    assert history["origin.lines.first"][2] == 2
    assert list(local.beliefs().to_frame(library)["labels.ward"]) == ["A", "B"]
    assert list(local.trend("b:A").to_frame(library)["mle"]) == [0.1, 0.1]
    assert list(local.rank(prefix="b:").to_frame(library)["raw"]) == [0.1, 0.1]
    assert len(local.beliefs("absent").to_frame(library)) == 0
    assert local.imports().to_frame(library).shape[0] == 1
