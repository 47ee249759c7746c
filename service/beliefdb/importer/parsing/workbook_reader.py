"""Read the sheets of xlsx, xls and ods workbooks."""

import re
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from functools import cache, partial
from pathlib import Path, PurePosixPath
from typing import Any
from xml.etree import ElementTree

from python_calamine import CalamineError, CalamineWorkbook, MergedCellsNotSupported, SheetVisibleEnum

from beliefdb.errors import Invalid, format_value
from beliefdb.importer.parsing.row_source import UNCALCULATED_FORMULA, Chunk, RowSource, iter_typed_chunks
from beliefdb.validation.json_decoder import format_suggestion

# Calamine allocates every cell from A1 to the last row and column, so a larger area must be mostly in use.
_MAX_SPARSE_AREA = 2_000_000
_MAX_AREA_PER_CELL = 50
# The column letters and the row number of a cell that has content.
_CELL_REGEX = r'<(?:\w+:)?c [^>]*?\br="([A-Z]+)(\d+)"[^>]*(?<!/)>'
# A cell's formula, and its stored result if that is absent, empty or 0.
_FORMULA_PATTERN = re.compile(
    _CELL_REGEX + r"\s*<(?:\w+:)?f\b[^>]*>(?:[^<]*</[^>]+>)?\s*(?:<(?:\w+:)?v ?/?>(0?)(?:</[^>]+>)?\s*)?</"
)
# An ods cell that has a formula, but neither a value nor text.
_ODS_FORMULA_PATTERN = re.compile(
    rb"<table:table-cell (?![^>]*value-type=)[^>]*table:formula=[^>]*(?:/>|>\s*</)"
)


def list_sheet_sources(path: Path, sheet_name: str | None) -> list[RowSource]:
    """Return a source for the sheet `sheet_name`, or for every sheet if it is None. Sheets load on demand."""
    try:
        with path.open("rb") as file:
            workbook = CalamineWorkbook.from_filelike(file)
    except CalamineError as error:
        raise Invalid(f"the file cannot be read as a workbook: {error}") from None
    if sheet_name is not None and sheet_name not in workbook.sheet_names:
        suggestion = format_suggestion(sheet_name, workbook.sheet_names)
        raise Invalid(f"--sheet is {format_value(sheet_name)}; {suggestion}")
    load_rows = cache(partial(_load_rows, path, workbook))

    def iter_chunks(name: str, chunk_size: int) -> Iterator[Chunk]:
        try:
            return iter_typed_chunks(load_rows(name), chunk_size)
        except (CalamineError, zipfile.BadZipFile, ElementTree.ParseError, LookupError, ValueError) as error:
            raise Invalid(f"the sheet {format_value(name)} cannot be read: {error}") from None

    return [
        RowSource(
            f"sheet {format_value(sheet.name)}",
            partial(iter_chunks, sheet.name),
            sheet_name=sheet.name,
            is_hidden=sheet.visible != SheetVisibleEnum.Visible,
        )
        for sheet in workbook.sheets_metadata
        if sheet_name in (None, sheet.name)
    ]


def _load_rows(path: Path, workbook: CalamineWorkbook, name: str) -> list[list[Any]]:
    """Return the rows of the sheet `name`, with each merged label or date in all the rows that it spans."""
    xml, is_stale = _read_sheet_xml(path, name)
    height, width = _measure_sheet(xml)
    try:
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=True)
    except MergedCellsNotSupported:
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
    rows: list[list[Any]] = sheet.to_python(skip_empty_area=False)
    if formulas := list(_iter_uncalculated_cells(xml, is_stale)):
        rows += [[]] * (height - len(rows))
        rows = [row + [""] * (width - len(row)) for row in rows]
        for row_index, column_index in formulas:
            rows[row_index][column_index] = UNCALCULATED_FORMULA
    with suppress(CalamineError):
        for (top, left), (bottom, _) in sorted(sheet.merged_cell_ranges):
            # A merged number is not repeated, because it would be counted more than once.
            if top < len(rows) and left < len(rows[top]) and isinstance(rows[top][left], str | date):
                for row in rows[top : bottom + 1]:
                    row[left] = rows[top][left]
    return rows


def _read_sheet_xml(path: Path, name: str) -> tuple[str, bool]:
    """Return the XML of an xlsx sheet, or else "", and whether the file asks for a full recalculation.

    Raise `ValueError` for an ods file that has an uncalculated formula.
    """
    if not zipfile.is_zipfile(path):
        return "", False
    with zipfile.ZipFile(path) as archive:
        if "content.xml" in archive.namelist() and _ODS_FORMULA_PATTERN.search(archive.read("content.xml")):
            raise ValueError("the workbook has a formula with no stored result. Open it and save it")
        if "xl/workbook.xml" not in archive.namelist():
            return "", False
        workbook = ElementTree.fromstring(archive.read("xl/workbook.xml"))
        relationships = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        attributes = {sheet.get("name"): sheet.attrib for sheet in workbook.findall(".//{*}sheet")}[name]
        (identifier,) = (value for key, value in attributes.items() if key.endswith("}id"))
        target = {item.get("Id"): item.attrib["Target"] for item in relationships}[identifier]
        xml = archive.read(str(PurePosixPath("/xl", target)).lstrip("/")).decode()
    return xml, any(item.get("fullCalcOnLoad") in ("1", "true") for item in workbook)


def _measure_sheet(xml: str) -> tuple[int, int]:
    """Return the numbers of rows and columns up to the last cell. Raise `ValueError` if few are in use."""
    cells = re.findall(_CELL_REGEX, xml)
    height = int(cells[-1][1]) if cells else 0
    last_column = max({letters for letters, _ in cells}, key=_parse_column_number, default="")
    width = _parse_column_number(last_column)
    if height * width > max(_MAX_SPARSE_AREA, _MAX_AREA_PER_CELL * len(cells)):
        raise ValueError(
            f"its {len(cells):,} cells reach row {height} and column {last_column}. "
            "Delete the cells outside the table, or select another sheet with --sheet"
        )
    return height, width


def _iter_uncalculated_cells(xml: str, is_stale: bool) -> Iterator[tuple[int, int]]:
    """Yield the row and column index of each formula with no result. Libraries write nothing or 0 for it."""
    if re.search(r"[<:]f[ >/]", xml):
        for match in _FORMULA_PATTERN.finditer(xml):
            if is_stale or (match[3] != "0" and 't="str"' not in match[0]):
                yield int(match[2]) - 1, _parse_column_number(match[1]) - 1


def _parse_column_number(letters: str) -> int:
    """Return the number of the column `letters`, in which A is 1 and AA is 27."""
    return sum((ord(letter) - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters)))
