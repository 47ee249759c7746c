"""Test that an import counts no row twice, and drops none without reporting it."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from beliefdb import Client, limits
from beliefdb.errors import Invalid, Refusal, Unavailable
from beliefdb.importer import uploader
from beliefdb.importer.deduplication import planner
from beliefdb.importer.errors import AmbiguousInputError

MONTHLY_CSV = "observed_at,successes,trials\n2026-01,1,10\n2026-02,2,20\n2026-03,3,30\n"


def get_totals(client, name="b"):
    return tuple(client.get(name).totals.values())


def format_values_csv(*values):
    return "values\n" + "".join(f"{value}\n" for value in values)


def test_overlapping_file_adds_only_new_dates(run_import, local):
    run_import(MONTHLY_CSV)
    report = run_import(
        "observed_at,successes,trials\n2026-04,1,10\n2026-03,3,30\n2026-01,1,10\n", file_name="april.csv"
    )
    assert report.counted == 1
    assert report.already_counted == 2
    assert report.dates_absent == 1
    assert get_totals(local) == (7, 70)
    assert local.entry("b", 4).origin.lines == (2, 2)


def test_revised_row_is_rejected_until_replace(run_import, local):
    run_import(MONTHLY_CSV)
    revised = MONTHLY_CSV.replace("2,20", "5,20") + "2026-04,4,40\n"
    with pytest.raises(
        AmbiguousInputError,
        match=r"line 3 .*: successes 5, trials 20; it was successes 2, trials 20 at version 2",
    ):
        run_import(revised)
    assert run_import(revised, replace=True, dry_run=True).revised == 1
    assert get_totals(local) == (6, 60)
    for _ in range(2):
        run_import(revised, replace=True)
        assert get_totals(local) == (13, 100)
    assert [entry.kind for entry in local.history("b", after=3)] == ["replace", "observe"]


def test_newly_suppressed_row_is_a_revision(run_import, local):
    run_import(MONTHLY_CSV)
    with pytest.raises(AmbiguousInputError, match="does not have successes 1, trials 10"):
        run_import(MONTHLY_CSV.replace("1,10", "*,10"), suppressed="skip")
    run_import(MONTHLY_CSV.replace("1,10", "*,10"), suppressed="skip", replace=True)
    assert get_totals(local) == (5, 50)
    run_import(MONTHLY_CSV)
    assert get_totals(local) == (6, 60)


@pytest.mark.parametrize(
    ("original_row", "corrected_row"),
    [("2062-03,B,3,30", "2026-03,B,3,30"), ("2026-03,Bb,3,30", "2026-03,B,3,30"), ("2026-03,B,3,30", "")],
)
def test_corrected_date_or_label_or_deleted_row_is_a_revision(run_import, local, original_row, corrected_row):
    first_rows = "observed_at,ward,successes,trials\n2026-01,A,1,10\n2026-02,B,2,20\n"
    run_import(first_rows + original_row, by="ward")
    with pytest.raises(AmbiguousInputError, match="does not have successes 3, trials 30"):
        run_import(first_rows + corrected_row, by="ward")
    for _ in range(2):
        run_import(first_rows + corrected_row, by="ward", replace=True)
        assert sum(belief.totals["trials"] for belief in local.beliefs()) == (60 if corrected_row else 30)


def test_same_file_name_with_other_start_date_or_by_column_is_independent(run_import, local):
    january, february = (f"observed_at,ward,site,values\n2026-0{month},A,X,1\n" for month in (1, 2))
    for text, by_column in [(january, "ward"), (february, "ward"), (january, "site")] * 2:
        run_import(text, by=by_column, replace=True)
    assert get_totals(local, "b:A") == (2, 2)
    assert get_totals(local, "b:X") == (1, 1)


def test_precision_lost_by_a_spreadsheet_creates_no_new_rows(run_import, local):
    options = {"family": "normal", "by": "id"}
    run_import(
        "observed_at,id,values\n2026-01-13T00:00:07,007,0.30000000000000004\n2026-01-13T09:30:41,007,2",
        **options,
    )
    resaved_csv = "observed_at,id,values\n1/13/2026 0:00,7,0.3\n1/13/2026 9:30,7,2"
    assert run_import(resaved_csv, file_name="copy.csv", **options).counted == 0
    assert local.get("b:007").version == 2
    assert run_import("observed_at,id,values\n2026-01-13T09:30:55,007,2", **options).counted == 1


def test_full_width_label_resolves_to_existing_belief(run_import, local):
    run_import("ward,values\nA1,1\n", by="ward")
    assert run_import("ward,values\n\uff21\uff11,1\n", by="ward").already_counted == 1
    assert [belief.name for belief in local.beliefs()] == ["b:A1"]


def test_prepended_rows_are_added_and_retracted_rows_stay_skipped(run_import, local):
    run_import(format_values_csv(1, 1, 0))
    local.retract("b", 1)
    for prepended_values in ([0, 1], [1, 0, 0, 1], [0, 1, 0, 0, 1]):
        run_import(format_values_csv(*prepended_values, 1, 1, 0))
        assert get_totals(local) == (sum(prepended_values), len(prepended_values))


def test_corrected_mapping_is_a_revision(run_import, local):
    run_import("a,b\n1,10", map=["successes=a", "failures=b"])
    with pytest.raises(AmbiguousInputError):
        run_import("a,b\n1,10", map=["successes=a", "trials=b"])
    run_import("a,b\n1,10", map=["successes=a", "trials=b"], replace=True)
    assert get_totals(local) == (1, 10)


def test_duplicate_rows_all_count_and_file_can_grow_at_either_end(run_import, local):
    outcomes = [1, 0, 0, 1, 1, 0, 1, 1]
    for values in (outcomes, sorted(outcomes), [*outcomes, 0, 0], [1, *outcomes, 0, 0]):
        run_import(format_values_csv(*values))
        assert get_totals(local) == (sum(values), len(values))


def test_unrelated_binary_values_require_source(run_import, local):
    run_import(format_values_csv(1, 0, 0, 1))
    unrelated_csv = format_values_csv(0, 1, 1, 1, 0, 0, 1, 0)
    with pytest.raises(AmbiguousInputError, match="--source"):
        run_import(unrelated_csv)
    for _ in range(2):
        run_import(unrelated_csv, source="tuesday")
        assert get_totals(local) == (6, 12)


def test_short_binary_prefix_from_other_file_name_is_ambiguous(run_import, local):
    run_import(format_values_csv(0, 0, 1), file_name="january.csv")
    with pytest.raises(AmbiguousInputError, match="too few to be sure"):
        run_import(format_values_csv(0, 0, 1, 0), file_name="february.csv")
    run_import(format_values_csv(0, 0, 1, *[0, 1] * 10), file_name="copy.csv", replace=True)
    run_import(format_values_csv(0, 0, 1, *[0, 1] * 11), file_name="another copy.csv")
    assert get_totals(local) == (12, 25)


def test_newly_excluded_first_row_is_a_revision(run_import, local):
    run_import(MONTHLY_CSV)
    with pytest.raises(AmbiguousInputError, match="does not have successes 1, trials 10"):
        run_import(MONTHLY_CSV, exclude=["observed_at=2026-01"])
    run_import(MONTHLY_CSV, exclude=["observed_at=2026-01"], replace=True)
    assert get_totals(local) == (5, 50)


def test_always_excluded_row_does_not_make_monthly_files_the_same_file(run_import, local):
    for month in ("01", "02", "02"):
        rows = "".join(f"2026-{month}-{day:02},done,1\n" for day in (1, 10, 20))
        run_import("observed_at,state,values\n2026-01-01,void,0\n" + rows, exclude=["void"], replace=True)
    assert get_totals(local) == (6, 6)


def test_rows_of_archived_belief_are_already_counted(run_import, local):
    text = "ward,values\nA,1\nB,0\n"
    run_import(text, by="ward")
    local.archive("b:B")
    report = run_import(text, by="ward", family=None, prior=None)
    assert report.counted == 0
    assert report.already_counted == 2
    assert run_import(text, by="ward", exclude=["B"]).batches == 0
    with pytest.raises(Refusal, match="archived"):
        run_import(text + "B,1\n", by="ward")


def test_rows_never_count_both_dated_and_undated(run_import, local):
    undated = MONTHLY_CSV.replace("observed_at", "month")
    run_import(undated)
    with pytest.raises(AmbiguousInputError, match="undated"):
        run_import(undated, date="month")
    run_import(undated, date="month", replace=True)
    with pytest.raises(Invalid, match="Give --date"):
        run_import(undated, replace=True)
    assert get_totals(local) == (6, 60)


def test_retracted_and_redacted_rows_are_skipped(run_import, local):
    run_import(MONTHLY_CSV)
    local.retract("b", 1)
    local.redact("b", 2)
    report = run_import(MONTHLY_CSV, replace=True)
    assert [skipped.first_lines for skipped in report.left_out.values()] == [[2], [3]]
    assert get_totals(local) == (5, 50)
    run_import(MONTHLY_CSV.replace("1,10", "4,10"))
    assert get_totals(local) == (9, 60)


@pytest.mark.parametrize("use_summaries", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_totals_match_file_after_random_edits_and_interruptions(
    run_import, local, monkeypatch, seed, use_summaries
):
    """Use tiny batch and request limits, so that a small file takes the code paths of a large one."""
    monkeypatch.setattr(planner, "_MAX_CELLS_PER_BATCH", 4)
    monkeypatch.setattr(uploader, "_CELLS_PER_REQUEST", 6)
    monkeypatch.setattr(limits, "MAX_BATCHES_PER_REQUEST", 12)
    rng = random.Random(seed)
    rows = []
    observe_many = local.session.observe_many
    writes_until_failure = 0

    def observe_and_lose_response(body, key, dry_run):
        nonlocal writes_until_failure
        receipts = observe_many(body, key, dry_run)
        if not dry_run:
            writes_until_failure -= 1
        if writes_until_failure == 0:
            raise Unavailable("the response was lost")
        return receipts

    def generate_row():
        month = rng.choice(["2026-01", "2026-02"])
        successes = rng.randrange(2)
        trials = rng.randrange(1, 4) if use_summaries else 1
        return month, successes, trials

    monkeypatch.setattr(local.session, "observe_many", observe_and_lose_response)
    for _ in range(25):
        index = rng.randrange(len(rows) + 1)
        rows[index : index + rng.randrange(3)] = [generate_row() for _ in range(rng.randrange(5))]
        if rng.random() < 0.2:
            rng.shuffle(rows)
        all_rows = [("2026-01", 1, 1), ("2026-02", 0, 1), *rows]
        header = "observed_at,successes,trials\n" if use_summaries else "observed_at,values,one\n"
        text = header + "".join(f"{month},{successes},{trials}\n" for month, successes, trials in all_rows)
        writes_until_failure = rng.randrange(1, 4)
        with suppress(Unavailable):
            run_import(text, replace=True)
        writes_until_failure = -1
        run_import(text, replace=True)
        expected_successes = sum(successes for _, successes, _ in all_rows)
        expected_trials = sum(trials for _, _, trials in all_rows)
        assert get_totals(local) == (expected_successes, expected_trials)
        assert run_import(text).batches == 0
    assert local.verify("b")


def test_concurrent_imports_count_large_file_once(run_import, database, tmp_path):
    barrier = threading.Barrier(3)
    path = tmp_path / "large.csv"
    path.write_text("events,exposure\n" + "".join(f"{index % 7},0.1\n" for index in range(60_000)))

    def import_after_barrier(_):
        barrier.wait()
        return run_import(path, client=client, family="gamma_poisson")

    with Client.local(database) as client, ThreadPoolExecutor(3) as executor:
        list(executor.map(import_after_barrier, range(3)))
        assert get_totals(client) == (sum(index % 7 for index in range(60_000)), 6000)
        assert client.get("b").version == 3
        assert run_import(path, client=client, family="gamma_poisson").already_counted == 60_000


@pytest.mark.parametrize("february_options", [{}, {"observed_at": "2026-02"}, {"file_name": "february.csv"}])
@pytest.mark.parametrize(
    ("january", "february"),
    [
        ("successes,trials\n1,10\n2,20\n3,30\n", "successes,trials\n4,10\n2,20\n6,30\n"),
        (format_values_csv(*[0, 1, 1] * 12), format_values_csv(*[1, 0, 0, 1] * 15)),
    ],
    ids=["summaries", "flags"],
)
def test_advice_after_undated_month_keeps_both_months(run_import, local, january, february, february_options):
    run_import(january)
    with pytest.raises(AmbiguousInputError) as error:
        run_import(february, **february_options)
    assert "--replace" not in str(error.value)
    (answer,) = error.value.answers
    run_import(february, **february_options, **{answer.option: answer.value})
    assert local.get("b").totals["trials"] in (60 + 60, 36 + 60)


@pytest.mark.parametrize("options", [{}, {"observed_at": "2026-01"}])
def test_corrected_undated_file_is_offered_replace(run_import, options):
    text = "successes,trials\n1,10\n2,20\n3,30\n4,40\n"
    run_import(text)
    with pytest.raises(AmbiguousInputError, match="--replace"):
        run_import(text.replace("4,40", "5,40"), **options)


def test_request_over_the_stored_size_limit_is_validated_and_split(run_import, local, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BULK_STORED_BYTES", 1)
    monkeypatch.setattr(limits, "MAX_INLINE_MICROSECONDS", 0)
    text = "observed_at,successes,trials\n" + "".join(f"2026-01-{day:02},1,{day}\n" for day in range(1, 16))
    with pytest.raises(Invalid, match=r"line 14.*Nothing was written"):
        run_import(text.replace("1,13", "14,13"))
    import_id = run_import(text).import_id
    assert get_totals(local) == (15, 120)
    assert len(local.get_import(import_id).beliefs[0].provenance_versions) > 1


def test_invalid_row_in_last_request_writes_nothing(run_import, local, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BATCHES_PER_REQUEST", 5)
    text = "observed_at,successes,trials\n" + "".join(f"2026-01-{day:02},1,{day}\n" for day in range(1, 16))
    with pytest.raises(Invalid, match=r"line 14.*Nothing was written"):
        run_import(text.replace("1,13", "14,13"))
    assert list(local.beliefs()) == []
    assert run_import(text, dry_run=True).totals == {"b": {"successes": 15, "trials": 120}}
