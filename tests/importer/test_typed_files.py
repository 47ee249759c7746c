"""Test the formats whose cells have types: workbooks, JSON lines and Parquet."""

import datetime
import zipfile
from decimal import Decimal

import openpyxl
import pyarrow.parquet
import pytest

from beliefdb.errors import Invalid
from tests.support.table_reader import get_answers, read_rows, read_values


@pytest.fixture
def save_workbook(tmp_path):
    def save(rows, edit=lambda workbook: None):
        workbook = openpyxl.Workbook()
        for row in rows:
            workbook.active.append(row)
        edit(workbook)
        workbook.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    return save


def replace_in_workbook(path, *replacements):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name).decode() for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in members.items():
            for old, new in replacements:
                text = text.replace(old, new)
            archive.writestr(name, text)


def test_hidden_sheet_is_read_only_if_named_or_alone(save_workbook):
    def add_hidden_sheet(workbook):
        sheet = workbook.create_sheet("old", 0)
        sheet.append(["values", "weight"])
        sheet.append([0, 7])
        sheet.sheet_state = "hidden"
        workbook.active = 1

    path = save_workbook([["values"], [1]], add_hidden_sheet)
    assert read_values(path) == [1]
    assert read_values(path, sheet="old") == [0]
    assert read_values(path, "normal", map="values=weight") == [7]


def test_several_matching_sheets_are_offered(save_workbook):
    path = save_workbook([["values"], [1]], lambda workbook: workbook.copy_worksheet(workbook.active))
    assert get_answers(path, "2 sheets") == [("sheet", "Sheet"), ("sheet", "Sheet Copy")]


def test_distant_cell_is_rejected_without_allocating_its_area(save_workbook):
    path = save_workbook([["values"], [1]], lambda workbook: workbook.active.cell(1_048_576, 16_384, "x"))
    with pytest.raises(Invalid, match="3 cells reach row 1048576 and column XFD"):
        read_rows(path)


def test_uncalculated_formula_is_rejected_only_where_it_is_read(save_workbook):
    path = save_workbook([["a", "b"], [1, 2], [3, "=1+1"], ["=A2+1", "=B2"]])
    with pytest.raises(Invalid, match=r'line 4, column "a" is "=formula"'):
        read_rows(path, "normal", map="values=a")
    assert read_values(path, "normal", map="values=a", exclude="line:4") == [1, 3]


def test_formula_result_of_zero_is_trusted_unless_workbook_is_stale(save_workbook):
    path = save_workbook([["values"], [1], ["=1-1"]])
    replace_in_workbook(path, ("<v></v>", "<v>0</v>"), ("<v />", "<v>0</v>"))
    with pytest.raises(Invalid, match="formula"):
        read_rows(path)
    replace_in_workbook(path, ('fullCalcOnLoad="1"', ""))
    assert read_values(path) == [1, 0]


def test_typed_cells_ignore_text_formats(save_workbook):
    path = save_workbook(
        [["observed_at", "values"], [datetime.date(2026, 2, 3), 1.234], ["2026-04-02", "1.234"]]
    )
    assert read_rows(path, "normal", decimal=",", date_format="%Y-%d-%m") == [
        ("b", "2026-02-03", 1.234),
        ("b", "2026-02-04", 1234),
    ]


def test_ods_workbook_is_read_unless_formula_is_uncalculated(tmp_path):
    cells = '"string"><text:p>values</text:p>', '"float" office:value="1.5">'
    rows = "".join(
        f"<table:table-row><table:table-cell office:value-type={cell}</table:table-cell></table:table-row>"
        for cell in cells
    )
    with zipfile.ZipFile(tmp_path / "book.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f'<table:table table:name="data">{rows}</table:table>')
    assert read_values(tmp_path / "book.ods", "normal") == [1.5]
    replace_in_workbook(
        tmp_path / "book.ods", ('office:value-type="float" office:value="1.5"', 'table:formula="of:=1"')
    )
    with pytest.raises(Invalid, match="formula with no stored result"):
        read_rows(tmp_path / "book.ods", "normal")


def test_nested_json_fields_are_columns():
    text = '{"run": {"model": "a", "result": {"ok": true}}, "score": NaN}\n{"run": null}\n'
    assert read_rows(text, map="values=run.result.ok", by="run.model") == [("b:a", "", 1)]


def test_parquet_columns_keep_their_types(tmp_path):
    zone = datetime.timezone(datetime.timedelta(hours=9))
    columns = {
        "observed_at": [datetime.datetime(2027, 1, 4, 10, tzinfo=zone)] * 3,
        "result": [{"cost": Decimal("1.234")}, {"cost": None}, {"cost": Decimal(2)}],
        "ward": [7.0, 8.0, float("nan")],
    }
    pyarrow.parquet.write_table(pyarrow.table(columns), tmp_path / "data")
    rows = read_rows(tmp_path / "data", "normal", map="values=result.cost", by="ward", decimal=",")
    assert rows == [("b:7", "2027-01-04T01:00:00", 1.234)]
    with pytest.raises(Invalid, match="cannot be read as Parquet"):
        read_rows(b"PAR1 truncated")
