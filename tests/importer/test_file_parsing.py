"""Test the parsing of file formats, encodings, numbers and dates, and the errors for invalid input."""

import datetime

import openpyxl
import pytest

from beliefdb.errors import Invalid

CLEAN_CSV = "month,ward,deaths,births\n2026-01,Zürich,37,1254\n2026-02,Zürich,18,2390\n2026-02,North,0,19\n"
OPTIONS = {"map": ["successes=deaths", "trials=births"], "date": "month", "by": "ward"}
FILE_VARIANTS = {
    "semicolons": CLEAN_CSV.replace(",", ";"),
    "tabs": CLEAN_CSV.replace(",", "\t"),
    "BOM, CRLF": "\ufeff" + CLEAN_CSV.replace("\n", "\r\n"),
    "CR": CLEAN_CSV.replace("\n", "\r"),
    "decomposed": CLEAN_CSV.replace("ü", "u\u0308"),
    "titles": 'sep=,\nBirths, deaths, and more, by ward, 2026\n"Table 1" (revised)\n\n' + CLEAN_CSV,
    "footers": CLEAN_CSV + ",,,\n\nSource: the register, 2026\nFigures are provisional\n* under five,,,\n",
    "a footer with commas": CLEAN_CSV + "Generated on Jan 4, 2027, 10:00, by hand\n",
    "total": CLEAN_CSV + "TOTAL,TOTAL,55,3663\n",
    "totals first and between": CLEAN_CSV.replace(
        "births\n", "births\n2026-01,Grand total:,55,3663\n2026-02,Sub-total,1,2\n"
    ),
    "repeated header": CLEAN_CSV.replace("2026-02,North", "month,ward,deaths,births\n2026-02,North"),
    "header with other case and spacing": CLEAN_CSV.replace(
        "month,ward,deaths,births", ' Month , WARD,"Deaths\n", Births\xa0,'
    ),
    "statistics": CLEAN_CSV + "Mean,,18,1221\nMedian,,18,1254\nStd dev,,18,1185\nN,,3,3\n(3 rows)\n",
    "concatenated files with BOMs": CLEAN_CSV.replace(
        "2026-02,North", "\ufeffmonth,ward,deaths,births\n2026-02,North"
    ),
    "constant columns": CLEAN_CSV.replace("\n", ",Total,All ages\n").replace("Total,All ages", "sex,age", 1),
    "multi-line cell": CLEAN_CSV.replace("\n", ",\n")
    .replace("births,", "births,remark")
    .replace("1254,", '1254,"one\ntwo, three, four, five, six"'),
    "padding": CLEAN_CSV.replace(",", " , "),
    "thousands": CLEAN_CSV.replace("1254", '"1,254"').replace("2390", '"2,390"'),
    "German thousands": CLEAN_CSV.replace(",", ";").replace("1254", "1.254").replace("2390", "2.390,00"),
    "French and Swiss thousands": CLEAN_CSV.replace("1254", "1\u202f254").replace("2390", "2'390"),
    "floats": CLEAN_CSV.replace("37", "37.0").replace("1254", "1.254E+03"),
    "months as Excel saves them": CLEAN_CSV.replace("2026-01", "Jan-26").replace("2026-02", "Feb-26"),
    "suppressed": CLEAN_CSV + "2026-03,South,*,12\n2026-04,North,NA,\n2026-05,South,<5,Not Available\n",
    "JSON lines": '{"month": "2026-01", "ward": "Z\\u00fcrich", "deaths": 37, "births": 1254.0}\n\n'
    '{"births": "2390", "deaths": 18, "ward": "Zürich", "month": "2026-02", "more": [1]}\n'
    '{"month": "2026-02", "ward": "North", "deaths": 0, "births": 19}\n{"month": "2026-03", "ward": "North"}',
}


def list_observations(client):
    return [
        (belief.name, f"{entry.observed_at:%Y-%m-%d}", *entry.statistics.values())
        for belief in client.beliefs()
        for entry in client.history(belief.name, after=0)
        if entry.kind == "observe"
    ]


EXPECTED_OBSERVATIONS = [
    ("b:North", "2026-02-01", 0, 19),
    ("b:Zürich", "2026-01-01", 37, 1254),
    ("b:Zürich", "2026-02-01", 18, 2390),
]


@pytest.mark.parametrize("variant_name", FILE_VARIANTS)
def test_file_variant_imports_like_clean_file(run_import, local, variant_name):
    run_import(FILE_VARIANTS[variant_name], **OPTIONS)
    assert list_observations(local) == EXPECTED_OBSERVATIONS
    assert run_import(CLEAN_CSV, file_name="another name.csv", **OPTIONS).already_counted == 3
    assert list_observations(local) == EXPECTED_OBSERVATIONS


def test_table_is_found_among_workbook_sheets(run_import, local, tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["About these figures"])
    workbook.create_sheet("empty")
    sheet = workbook.create_sheet("data")
    for row in (
        [],
        [None, "Births and deaths"],
        [None, "Month", "Ward", "Deaths", "Births"],
        [None, datetime.date(2026, 1, 1), "Zürich", 37, 1254],
        [None, datetime.date(2026, 2, 1), "Zürich", 18.0, "2,390"],
        [None, "2026-02", "North", 0, 19],
        [None, "2026-03", "North", "#DIV/0!", 19],
        [None, "Total", None, 55, 3663],
    ):
        sheet.append(row)
    sheet.merge_cells("C4:C5")
    workbook.save(tmp_path / "book.xlsx")
    report = run_import(tmp_path / "book.xlsx", **OPTIONS)
    assert list_observations(local) == EXPECTED_OBSERVATIONS
    assert report.left_out["total"].first_lines == [8]
    workbook.copy_worksheet(sheet)["D4"] = 1.234
    workbook.save(tmp_path / "book.xlsx")
    with pytest.raises(Invalid, match="--sheet"):
        run_import(tmp_path / "book.xlsx", **OPTIONS)
    with pytest.raises(Invalid, match=r'line 4, column "Deaths": successes is 1\.234'):
        run_import(tmp_path / "book.xlsx", sheet="data Copy", belief="other", **OPTIONS)


def test_skipped_rows_are_reported_with_line_numbers(run_import):
    report = run_import(FILE_VARIANTS["suppressed"] + '2026-06,"two\nlines",,1\nTotal,,55,3663\n', **OPTIONS)
    assert {reason: skipped.first_lines for reason, skipped in report.left_out.items()} == {
        'marked "*"': [5],
        'marked "NA"': [6],
        'marked "<5"': [7],
        'empty in "deaths"': [8],
        "total": [10],
    }


def test_wide_table_header_has_dates_or_beliefs(run_import, local):
    wide_csv = (
        'Gastos\n"Estado";"2008/Jan";"2008/Fev";"Total"\n"Pará";1234,5;-;1234,5\n"Acre";2,25;1.000;1002,25\n'
        '"Total";1;1;1\n Fonte: X\n'
    )
    report = run_import(
        wide_csv.encode("latin-1"), encoding="latin-1", family="normal", wide=True, by="estado"
    )
    assert [row[:4] for row in list_observations(local)] == [
        ("b:Acre", "2008-01-01", 1, 2.25),
        ("b:Acre", "2008-02-01", 1, 1000),
        ("b:Pará", "2008-01-01", 1, 1234.5),
    ]
    assert report.columns_of_totals == ["Total"]
    run_import(
        "Date,Fife,A/B\n2020-09-11,*,5\n2020-09-12,7,6\n",
        belief="icu",
        family="gamma_poisson",
        wide=True,
        date="date",
        suppressed="skip",
    )
    event_counts = {belief.name: belief.totals["events"] for belief in local.beliefs("icu")}
    assert event_counts == {"icu:A-B": 11, "icu:Fife": 7}


@pytest.mark.parametrize(
    ("text", "options", "expected_values"),
    [
        ("values\n1,5\n2\n1.234,25", {}, [1.5, 2, 1234.25]),
        ("id;values\n1;1,234\n2;0,5", {}, [1.234, 0.5]),
        ("id;values\n1;1,234\n2;0.5", {}, [1234, 0.5]),
        ("id;values\n1;1,234", {"decimal": ","}, [1.234]),
        ("id,values\n1,1.234\n2,-.5", {}, [1.234, -0.5]),
        ('id,values\n1,"£1,200.50"\n3,\u22124\n4,"1,23,456"', {}, [1200.5, -4, 123456]),
        ("id,values\n1,12.3%\n2,0.5\n3,150%", {}, [0.123, 0.5, 1.5]),
        ("of,values\nrate,12%\ncases,13", {"where": ["of=rate"]}, [0.12]),
        ("values\n(12.50)\n$(3)\n20", {}, [-12.5, -3, 20]),
        ("values\n3\n-999\n4", {"missing": ["-999"]}, [3, 4]),
    ],
)
def test_number_formats_are_parsed(run_import, local, text, options, expected_values):
    run_import(text, family="normal", **options)
    assert local.entry("b", 1).batch == {"values": expected_values}


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("2026-03,North,1O,20", 'line 5, column "deaths" is "1O"; expected a number'),
        ("2026-03,North,-1,20", 'line 5, column "deaths": successes is -1'),
        ("2026-03,North,2.5,20", 'line 5, column "deaths": successes is 2.5'),
        ("2026-03,North,30,20", 'line 5, columns "deaths", "births": successes is 30'),
        ("2026-03,North,1,1,254", "line 5 has 5 cells; expected 4"),
        ("2026-03,North,1,2.000", '"2.000"; .*\n  --decimal .  It is 2\n  --decimal ,  It is 2000'),
        ("2026-13,North,1,20", 'line 5, column "month" is "2026-13"'),
        ("27-Jan,North,1,20", "expected a date with its year"),
        ("3 Feb 2026 10:00 CST,North,1,20", 'the zone "CST"'),
        ("01/02/2026,North,1,20", "day-first or month-first\n  --date-format dmy"),
        ("13/02/2026,North,1,20\n02/14/2026,North,1,20", 'a day-first date, as "13/02/2026" on line 5 is'),
        ("2026-03,All wards,58,3700", '"All wards", which could mark a total'),
        ("2026-03;North;1;20", "line 5 has 1 cell; expected 4"),
        ('"2026-03,North,1,20"', "line 5 has 1 cell; expected 4"),
        ("2026-03,North,1,20²", 'line 5, column "births" is "20²"; expected a number'),
        ("Jan 05,North,1,20", "expected a date with its year"),
        ('2026-03,",1,20\n2026-04,",1,20', "line 5 has a quoted cell that ends on line 6"),
        ("2026-03,Zürich total,55,3644", 'line 5 has the label "Zürich total"'),
        ('2026-03,"North,1,20\n2026-04,North,1,20', "line 5 opens a quotation mark"),
    ],
)
def test_invalid_or_ambiguous_row_is_located_and_nothing_is_written(run_import, local, rows, message):
    for dry_run in (True, False):
        with pytest.raises(Invalid, match=message):
            run_import(CLEAN_CSV + rows, dry_run=dry_run, **OPTIONS)
    assert list_observations(local) == []


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "the file is empty"),
        ("month,ward,deaths,births\n", "no rows of data"),
        (CLEAN_CSV.replace("deaths", "death"), 'no column is named "deaths"; did you mean "death"'),
        (CLEAN_CSV.replace("births", "births,Deaths ,DEATHS").replace("deaths", "x"), "2 columns named"),
        ('{"deaths": 1}\n{"deaths": \n', "line 2 .* not a JSON object"),
        ('[\n  {"deaths": 1},\n  {"deaths": 2}\n]', "a JSON list; expected JSON lines"),
        (b"PK\x03\x04 cut short", "cannot be read as a workbook"),
        (bytes(range(256)) * 9, "not utf-8"),
    ],
)
def test_file_without_valid_table_is_rejected(run_import, content, message):
    with pytest.raises(Invalid, match=message):
        run_import(content, **OPTIONS)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("observed_at,values\n2008/09,1\n2009/10,0", {}, "fiscal years"),
        ("rating,values\nGood,1\nAverage,0", {"by": "rating"}, '"Average" could mark a total'),
        ("observed_at,values\n26/01/05,1\n26/01/06,0\n26/02/07,0", {}, "day-first or year-first"),
        ("values\n12%\n13\n14%", {"family": "normal"}, '"12%" on line 2 and "13" on line 3'),
        ("channel,values\nEmail,1\nReport by phone,yes", {}, '"Report by phone" could mark a note'),
        ("channel,successes,trials\nSource: web,1,10", {}, '"Source: web" could mark a note'),
        ("task,values\nsum,0\nproduct,1\nsort,1", {}, '"sum" could mark a total'),
        ("task,values\nproduct,0\nmean,1\nmax,1", {}, '"mean" could mark a total'),
        ("ward,values\nA,3.5\nB,4.5\nC,7\nAll wards,4.1", {"family": "normal"}, "could mark a total"),
        ("values,died\n3,1\n4,\n5,1", {"family": "gamma_exponential"}, "--map event=died"),
        ("day,A,,B\n2026-01-01,1,0,1", {"wide": True, "date": "day"}, '"0" in column 3, which has no name'),
        ("knee,values\nPartial,1\nTotal,0\nTotal,1", {}, '"Total" could mark a total'),
        ("values,event\n3,1\n4,0", {"family": "gamma_exponential"}, "--map event=event"),
        ("ward,2026-01,Year total\nA,1,1", {"wide": True, "by": "ward"}, '"Year total" could be a total'),
    ],
)
def test_ambiguous_file_is_rejected(run_import, text, options, message):
    with pytest.raises(Invalid, match=message):
        run_import(text, **options)


def test_category_can_be_any_word_and_title_can_equal_column_name(run_import, local):
    prior = {"alpha": {}, "default_alpha": 1, "size": 9}
    run_import(
        "Values\nid,values\n1,Average\n2,total\n3,NULL\n4,Average",
        family="dirichlet_multinomial",
        prior=prior,
    )
    assert local.get("b").totals["counts"] == {"Average": 2, "total": 1}


def test_invalid_row_late_in_large_file_prevents_all_writes(run_import, local):
    rows = ["1.5"] * 250_000
    rows[234_567] = "-2"
    with pytest.raises(Invalid, match='line 234569, column "values": values is -2'):
        run_import("values\n" + "\n".join(rows), family="lognormal")
    assert list_observations(local) == []
