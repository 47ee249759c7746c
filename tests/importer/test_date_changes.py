"""Test that rows with corrected dates count once, and that new rows with equal values are not dropped."""

import random
from contextlib import suppress

import pytest

from beliefdb import limits
from beliefdb.errors import Invalid, Unavailable
from beliefdb.importer.errors import AmbiguousInputError

HEADER = "day,successes,trials\n"
MONTHLY_CSV = HEADER + "2026-02-01,1,10\n2026-03-01,2,20\n2026-05-01,3,30\n"
SLASH_DATES_CSV = HEADER + "01/02/2026,1,10\n01/03/2026,2,20\n01/04/2026,3,30\n"
BACKFILLED_CSV = MONTHLY_CSV.replace(HEADER, HEADER + "2026-01-01,4,40\n")
ADMISSIONS_CSV = "admitted,left,values\n" + "".join(
    f"2026-01-{1 + index // 4:02},2026-01-{2 + index // 3:02},{index % 2}\n" for index in range(60)
)
DATE_OPTION = {"date": "day"}
BINARY_CSV = "ward,values\n" + "".join(
    f"{'AB'[index % 2]},{int(index * index % 7 < 2)}\n" for index in range(60)
)
WARDS_CSV = "ward,successes,trials\nA,1,10\nB,2,21\nC,3,32\nD,4,43\n"
LATER_WARDS_CSV = "ward,successes,trials\nA,5,11\nB,*,22\nC,7,33\nD,8,44\n"
OPENED_CLOSED_CSV = "opened,closed,successes,trials\n" + "".join(
    f"2026-01-0{5 + index},2026-01-{closed},{index},10\n"
    for index, closed in enumerate(["20", "05", "22", "23"])
)
NEWEST_FIRST_CSV = HEADER + "03/01/2026,3,30\n02/01/2026,2,20\n01/02/2025,1,10\n"
PREPENDED_CSV = NEWEST_FIRST_CSV.replace(HEADER, HEADER + "04/01/2026,4,40\n")
LARGE_CSV = "values\n" + "".join(f"{int(index * index % 7 < 2)}\n" for index in range(60_000))
# For each case: the imports with wrong dates, the import that corrects them, and the expected trials.
DATE_CORRECTIONS = {
    "swapped day and month": (
        [(SLASH_DATES_CSV, DATE_OPTION | {"date_format": "mdy"})],
        (SLASH_DATES_CSV, DATE_OPTION | {"date_format": "dmy"}),
        60,
    ),
    "wrong date column": ([(ADMISSIONS_CSV, {"date": "admitted"})], (ADMISSIONS_CSV, {"date": "left"}), 60),
    "wrong observed_at": (
        [(ADMISSIONS_CSV, {"observed_at": "2025-03"})],
        (ADMISSIONS_CSV, {"observed_at": "2026-03"}),
        60,
    ),
    "wrong start date": (
        [(MONTHLY_CSV.replace("2026-02", "1926-02"), DATE_OPTION)],
        (MONTHLY_CSV, DATE_OPTION),
        60,
    ),
    "renamed file": (
        [(MONTHLY_CSV, DATE_OPTION)],
        (MONTHLY_CSV.replace("-05", "-04"), DATE_OPTION | {"file_name": "v2.csv"}),
        60,
    ),
    "after a backfill": (
        [(MONTHLY_CSV, DATE_OPTION), (BACKFILLED_CSV, DATE_OPTION)],
        (BACKFILLED_CSV.replace("-05", "-04"), DATE_OPTION),
        100,
    ),
    "moved to an existing date": (
        [(MONTHLY_CSV, DATE_OPTION)],
        (BACKFILLED_CSV.replace("-05", "-03"), DATE_OPTION | {"file_name": "v2.csv"}),
        100,
    ),
    "wrong column with the same start date": (
        [(OPENED_CLOSED_CSV, {"date": "opened"})],
        (OPENED_CLOSED_CSV, {"date": "closed"}),
        40,
    ),
    "wrong observed_at in a large file": (
        [(LARGE_CSV, {"observed_at": "2026-03"})],
        (LARGE_CSV, {"observed_at": "2026-02"}),
        60_000,
    ),
    "interleaved beliefs": (
        [(BINARY_CSV, {"by": "ward", "observed_at": "2026-03"})],
        (BINARY_CSV, {"by": "ward", "observed_at": "2026-02"}),
        60,
    ),
    "after prepending rows": (
        [(text, DATE_OPTION | {"date_format": "mdy"}) for text in (NEWEST_FIRST_CSV, PREPENDED_CSV)],
        (PREPENDED_CSV, DATE_OPTION | {"date_format": "dmy"}),
        100,
    ),
    "wrong start date and reordered rows": (
        [(MONTHLY_CSV.replace(HEADER, HEADER + "2025-04-01,4,40\n"), DATE_OPTION)],
        (MONTHLY_CSV.replace("2026-05", "2026-04-01,4,40\n2026-05"), DATE_OPTION),
        100,
    ),
    "more precise times": (
        [("day,values\n2026-01-05,1\n2026-01-06,0\n", DATE_OPTION)],
        ("day,values\n2026-01-05 10:15:30,1\n2026-01-06 10:16:45,0\n", DATE_OPTION),
        2,
    ),
}


def sum_trials(client):
    return sum(belief.totals["trials"] for belief in client.beliefs())


@pytest.mark.parametrize("case_name", DATE_CORRECTIONS)
def test_rows_with_corrected_dates_count_once(run_import, local, case_name):
    earlier_imports, (text, options), expected_trials = DATE_CORRECTIONS[case_name]
    for earlier_text, earlier_options in earlier_imports:
        run_import(earlier_text, **earlier_options)
    initial_receipts = list(local.receipts())
    with pytest.raises(AmbiguousInputError, match="--redated"):
        run_import(text, replace=True, **options)
    assert list(local.receipts()) == initial_receipts
    run_import(text, redated=True, **options)
    assert sum_trials(local) == expected_trials
    assert run_import(text, **options).batches == 0
    assert run_import(text, redated=True, **options).batches == 0
    run_import(text, belief="clean", **options)
    for month in range(1, 6):
        until = f"2026-{month:02}-15"
        corrected_totals = [belief.totals for belief in local.beliefs("b", until=until)]
        expected_totals = [belief.totals for belief in local.beliefs("clean", until=until)]
        assert corrected_totals == expected_totals


def test_single_row_is_redated_only_with_flag(run_import, local):
    for month in ("2026-01", "2026-02"):
        run_import("successes,trials\n2,20\n", observed_at=month, replace=True)
    assert sum_trials(local) == 40
    run_import("successes,trials\n2,20\n", observed_at="2026-03", redated=True)
    assert sum_trials(local) == 40
    assert local.get("b", since="2026-02", until="2026-03").totals["trials"] == 0


def test_redated_without_match_writes_nothing(run_import, local):
    run_import("successes,trials\n2,20\n", observed_at="2026-01")
    with pytest.raises(Invalid, match="finds none of these rows"):
        run_import("successes,trials\n3,20\n", observed_at="2026-02", redated=True)
    assert sum_trials(local) == 20


def test_suppressed_belief_keeps_batch_of_earlier_import(run_import, local):
    run_import(WARDS_CSV, by="ward", observed_at="2026-01")
    run_import(LATER_WARDS_CSV, by="ward", observed_at="2026-03")
    with pytest.raises(AmbiguousInputError, match="--redated"):
        run_import(LATER_WARDS_CSV, by="ward", observed_at="2026-02")
    run_import(LATER_WARDS_CSV, by="ward", observed_at="2026-02", redated=True)
    assert sum_trials(local) == 106 + 88


def test_batch_is_withdrawn_only_if_file_has_all_its_rows(run_import, local):
    options = {"family": "gamma_poisson", "date": "day"}
    run_import("day,values\n2026-02,0\n2026-03,7\n2026-02,3\n2026-03,4\n2026-02,0\n", **options)
    with pytest.raises(Invalid, match="finds none"):
        run_import(
            "day,values\n2026-04,0\n2026-05,7\n2026-04,9\n2026-05,4\n2026-04,0\n", redated=True, **options
        )


def test_redated_keeps_equal_row_of_another_import(run_import, local):
    rows = "day,ward,values\n2026-01-04,A,1\n2026-01-05,A,0\n2026-01-16,A,1\n2026-01-05,B,1\n2026-01-06,B,1\n"
    run_import(rows, by="ward", **DATE_OPTION)
    run_import("day,ward,values\n2026-01-20,B,0\n", file_name="late.csv", by="ward", **DATE_OPTION)
    run_import(
        rows.replace("-16", "-06") + "2026-01-07,B,0\n",
        file_name="v2.csv",
        by="ward",
        redated=True,
        **DATE_OPTION,
    )
    assert [belief.totals["trials"] for belief in local.beliefs()] == [3, 4]


def test_next_period_and_backfill_need_no_flag(run_import, local):
    options = {"family": "gamma_poisson", "wide": True, "by": "ward"}
    run_import("ward,2026-01,2026-02,2026-03\nA,0,1,0\nB,2,0,0\n", **options)
    assert run_import("ward,2026-04,2026-05,2026-06\nA,1,3,0\nB,0,2,2\n", **options).counted == 6
    run_import(HEADER + "2026-04,2,9\n2026-05,3,9\n", belief="c", **DATE_OPTION)
    assert (
        run_import(HEADER + "2026-02,3,9\n2026-03,0,9\n2026-04,2,9\n", belief="c", **DATE_OPTION).counted == 2
    )


@pytest.mark.parametrize("version", [1, 2, 4])
def test_redated_does_not_restore_retracted_or_redacted_rows(run_import, local, version):
    run_import(WARDS_CSV, observed_at="2026-03")
    local.retract("b", 3)
    options = {"observed_at": "2026-01", "redated": True}
    with pytest.raises(Invalid, match=r"version 3 .* was retracted.* line 4"):
        run_import(WARDS_CSV, **options)
    local.redact("b", version)
    with pytest.raises(Invalid, match=f"version {version} .* was redacted"):
        run_import(WARDS_CSV, exclude=["C"], **options)
    local.retract("b", version)
    run_import(WARDS_CSV, exclude=["C"], **options)
    assert sum_trials(local) == 74
    assert local.get("b", since="2026-02").totals["trials"] == 0


def test_not_redated_adds_equal_rows(run_import, local):
    run_import(ADMISSIONS_CSV, observed_at="2026-01")
    run_import(ADMISSIONS_CSV, observed_at="2026-02", redated=False)
    for month in ("2026-02", "2026-01"):
        assert run_import(ADMISSIONS_CSV, observed_at=month).counted == 0
    assert sum_trials(local) == 120


@pytest.mark.parametrize("failing_write_number", range(1, 6))
def test_interrupted_redated_import_can_be_rerun(run_import, local, monkeypatch, failing_write_number):
    run_import(SLASH_DATES_CSV, date_format="mdy", **DATE_OPTION)
    monkeypatch.setattr(limits, "MAX_BATCHES_PER_REQUEST", 1)
    observe_many = local.session.observe_many
    write_count = 0

    def observe_and_lose_response(body, key, dry_run):
        nonlocal write_count
        receipts = observe_many(body, key, dry_run)
        if not dry_run:
            write_count += 1
            if write_count == failing_write_number:
                raise Unavailable("the response was lost")
        return receipts

    monkeypatch.setattr(local.session, "observe_many", observe_and_lose_response)
    with suppress(Unavailable):
        run_import(SLASH_DATES_CSV, date_format="dmy", redated=True, **DATE_OPTION)
    run_import(SLASH_DATES_CSV, date_format="dmy", redated=True, **DATE_OPTION)
    assert sum_trials(local) == 60


@pytest.mark.parametrize("newest_first", [False, True])
@pytest.mark.parametrize("window_months", [1, 6, 99])
def test_rolling_exports_with_same_file_name_need_no_flag(run_import, local, window_months, newest_first):
    """Import a rolling window of `window_months` rows, whose small counts often repeat."""
    rng = random.Random(window_months)
    rows = [f"{2024 + index // 12}-{index % 12 + 1:02},{rng.randrange(3)},20\n" for index in range(24)]
    for end in range(1, len(rows) + 1):
        window = sorted(rows[max(0, end - window_months) : end], reverse=newest_first)
        run_import(HEADER + "".join(window), replace=True, **DATE_OPTION)
        assert sum_trials(local) == 20 * end


def format_trusts_csv(rows):
    return "trust,successes,trials\n" + "".join(
        f"t{trust},{count},{trials}\n" for trust, count, trials in rows
    )


@pytest.mark.parametrize("by", [None, "trust"])
@pytest.mark.parametrize("edit", ["changed", "removed", "shuffled"])
def test_nearly_identical_file_under_other_date_is_asked_about(run_import, local, edit, by):
    rng = random.Random(1)
    rows = [(trust, rng.randrange(40), 40 + rng.randrange(40)) for trust in range(30)]
    run_import(format_trusts_csv(rows), by=by, observed_at="2026-03")
    rows[3:4] = [] if edit == "removed" else [(3, 1, 500)]
    if edit == "shuffled":
        rng.shuffle(rows)
    options = {"by": by, "observed_at": "2026-02", "file_name": "february.csv"}
    with pytest.raises(AmbiguousInputError, match="--not-redated"):
        run_import(format_trusts_csv(rows), **options)
    run_import(format_trusts_csv(rows), redated=True, **options)
    # Only the beliefs that the file has are changed.
    absent_trials = local.get("b:t3").totals["trials"] if by and edit == "removed" else 0
    assert sum_trials(local) == sum(trials for _, _, trials in rows) + absent_trials


def test_months_of_mostly_zeros_need_no_flag(run_import, local):
    rng = random.Random(2)
    for month in range(1, 5):
        values = [1] * 12 + [0] * 400
        rng.shuffle(values)
        run_import("values\n" + "\n".join(map(str, values)), observed_at=f"2026-0{month}")
    assert sum_trials(local) == 4 * 412
