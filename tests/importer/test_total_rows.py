"""Test the detection of total rows and total columns by their values."""

import random

import pytest

from beliefdb.importer.errors import AmbiguousInputError
from tests.support.table_reader import get_answers, read_rows, read_values

HEADER = "area,ward,successes,trials\n"
WARD_ROWS = "N,A,12,100\nN,B,15,120\nN,C,25,200\n"
PIVOT_ROWS = "N,A,1,10\nN,B,2,20\nN,,3,30\nS,C,4,40\nS,D,5,50\nS,,9,90\n,,12,120\n"
MONTHLY_ROWS = "".join(
    f"{month},A,1,10\n{month},England,6,60\n{month},B,2,20\n{month},C,3,30\n"
    for month in ("2026-01", "2026-02")
)
MULTI_LEVEL_ROWS = "country,X,120,1200\nregion,N,30,300\nregion,S,90,900\n" + "".join(
    f"trust,{n},{10 * n},{100 * n}\n" for n in (1, 2, 4, 5)
)
MANY_ROWS = "".join(f"N,{ward},1,3\n" for ward in range(6000))


def read_with_suggested_excludes(text, **options):
    """Answer each question with its --exclude. Return those patterns and the sum of the last field."""
    patterns = []
    while True:
        try:
            return patterns, sum(read_values(text, exclude=patterns, **options))
        except AmbiguousInputError as error:
            (pattern,) = (answer.value for answer in error.answers if answer.option == "exclude")
            assert pattern not in patterns
            patterns.append(pattern)


@pytest.mark.parametrize(
    ("rows", "options", "expected_patterns", "expected_trials"),
    [
        (PIVOT_ROWS, {}, ["ward="], 120),
        (PIVOT_ROWS, {"by": "area"}, ["ward="], 120),
        (PIVOT_ROWS, {"by": "ward"}, [], 120),
        (MONTHLY_ROWS, {"date": "area"}, ["ward=England"], 120),
        (MONTHLY_ROWS.replace("England", ""), {"date": "area"}, ["ward="], 120),
        ("N,A,1,10\nN,B,*,20\nN,C,3,30\nN,Trust,6,60\n", {"suppressed": "skip"}, ["ward=Trust"], 40),
        ("N,F,4,51\nN,M,3,42\nN,Both,7,93\nS,F,1,30\nS,M,0,8\nS,Both,1,38\n", {}, ["ward=Both"], 131),
        (MULTI_LEVEL_ROWS, {}, ["area=country", "area=region"], 1200),
        (WARD_ROWS + "N,I alt,52,420\nN,Personer,50,390\n", {}, ["ward=I alt", "ward=Personer"], 420),
        (WARD_ROWS + "N,Total,52,420\nN,People,50,390\n", {}, ["ward=People"], 420),
        (WARD_ROWS + "N,Total,50,410\nN,People,50,390\n", {}, ["ward=People"], 420),
        ("N,Razem,52,420\n" + WARD_ROWS + "S,D,1,7\n", {}, ["ward=Razem"], 427),
        (WARD_ROWS + "x,Nord,52,420\nS,D,1,7\nS,E,2,9\nx,Syd,3,16\n", {}, ["area=x"], 436),
        (WARD_ROWS + "N,Nord,52,420\nS,D,1,7\nS,E,2,9\nS,Syd,3,16\n", {}, ["ward=Nord", "ward=Syd"], 436),
        (
            "N,Nord,52,420\n" + WARD_ROWS + "S,Syd,3,16\nS,D,1,7\nS,E,2,9\n",
            {},
            ["ward=Nord", "ward=Syd"],
            436,
        ),
        (WARD_ROWS + "N,A,52,420\n", {}, ["line:5"], 420),
        (MANY_ROWS + "N,Trust,6000,18000\nN,People,9,9\n", {}, ["line:6002", "line:6003"], 18000),
        ("N,A,1,10\nN,B,2,20\nN,C,3,30\nN,D,4,40\nN,Total,10,100\n", {}, [], 100),
        ("N,A,12,100\nN,B,15,120\nN,Total,52,420\nN,U,25,200\n", {}, [], 420),
        ("N,A,10,105\nN,B,15,120\nN,C,25,200\nN,D,5,40\nN,Alba,50,470\n", {}, ["ward=Alba"], 465),
        (WARD_ROWS + "N,D,*,*\nN,Cymru,54,424\n", {"suppressed": "skip"}, ["ward=Cymru"], 420),
        (WARD_ROWS + "N,D,*,9\nN,Cymru,53,429\n", {"suppressed": "2"}, ["ward=Cymru"], 429),
        (WARD_ROWS + "N,Total Recall,14,130\nN,All Saints,9,70\n", {}, [], 620),
        (WARD_ROWS + "N,N total,52,420\nS,D,1,7\nS,S total,1,7\n", {}, ["ward=N total", "ward=S total"], 427),
    ],
    ids=lambda value: None if len(str(value)) < 20 else "",
)
def test_suggested_excludes_count_each_value_once(rows, options, expected_patterns, expected_trials):
    assert read_with_suggested_excludes(HEADER + rows, **options) == (expected_patterns, expected_trials)


@pytest.mark.parametrize(
    ("text", "options", "expected_pattern"),
    [
        ("day,Riket,N,S\n2026-01-01,30,10,20\n2026-01-02,45,20,25\n", {"date": "day"}, "Riket"),
        ("day,N,S,Razem\n2026-01-01,10,20,30\n2026-01-02,20,25,45\n", {"date": "day"}, "Razem"),
        ("day,A,Riket,B,C\n2026-01-01,4,30,6,20\n2026-01-02,9,45,11,25\n", {"date": "day"}, "Riket"),
        ("area,2026-01,2026-02\nEngland,30,45\nN,10,20\nS,20,25\n", {"by": "area"}, "area=England"),
    ],
)
def test_total_in_wide_table_is_found(text, options, expected_pattern):
    result = read_with_suggested_excludes(text, family="gamma_poisson", wide=True, **options)
    assert result == ([expected_pattern], 75)


def test_sum_of_two_rows_is_suspected_unless_it_is_round():
    assert (
        read_with_suggested_excludes("ward,values\nA,31\nB,44\nRazem,75\n", family="gamma_poisson")[1] == 75
    )
    assert read_values("ward,values\nA,30\nB,40\nC,70\n", "gamma_poisson") == [30, 40, 70]


def test_unsampled_rows_of_long_table_are_not_a_total():
    assert (
        len(read_values("ward,values\n" + "".join(f"{ward},7\n" for ward in range(1020)), "gamma_poisson"))
        == 1020
    )


def test_dated_row_is_suspected_only_if_its_period_is_long():
    text = "observed_at,successes,trials\n2026-01,10,100\n2026-02,20,200\n2026-03,30,300\n"
    assert read_values(text) == [100, 200, 300]
    assert read_with_suggested_excludes(text + "2026,60,600\n") == (["line:5"], 600)


def test_keep_accepts_suspected_total():
    text = HEADER + MONTHLY_ROWS + "Source: the register\n"
    assert get_answers(text, "line 3", date="area") == [("exclude", "ward=England"), ("keep", "ward=England")]
    assert sum(read_values(text, date="area", keep="ward=England")) == 240


def test_keep_accepts_labels_that_resemble_totals_and_missing_values():
    rows = read_rows("ward,values\nTotal hip replacement,1\nNA,0\n", by="ward", keep=["total hip*", "NA"])
    assert [row[0] for row in rows] == ["b:Total hip replacement", "b:NA"]


def test_equal_groups_are_not_totals():
    rng = random.Random(1)
    rows = [f"{day},{arm},{rng.choice(['*', 1, 2])},50\n" for day in range(30) for arm in "AABC"]
    trials = read_values(HEADER + "".join(rows), suppressed="skip")
    assert sum(trials) == 50 * sum("*" not in row for row in rows)


def test_random_counts_are_rarely_suspected():
    rng = random.Random(2)
    question_count = 0
    for _ in range(150):
        scale = rng.choice([3, 30, 300])
        rows = "".join(
            f"ward {index},{int(rng.expovariate(1 / scale))}\n" for index in range(rng.randint(3, 30))
        )
        try:
            read_rows("ward,values\n" + rows, "gamma_poisson")
        except AmbiguousInputError:
            question_count += 1
    assert question_count <= 3


def test_mostly_suppressed_columns_are_not_totals():
    rng = random.Random(3)
    cells = ["*", "*", "*", "5", "6", "7"]
    rows = [f"{1900 + year},{','.join(rng.choices(cells, k=6))}\n" for year in range(120)]
    text = "year,A,B,C,D,E,F\n" + "".join(rows)
    values = read_values(text, "gamma_poisson", wide=True, date="year", suppressed="skip")
    assert len(values) == 6 * 120 - text.count("*")
