"""Parse cells as numbers, counts, flags or labels."""

import math
import re
from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import cached_property
from typing import Any
from unicodedata import normalize

from beliefdb.client.batch_schema import CellType
from beliefdb.errors import format_value
from beliefdb.importer.errors import Answer, CellParseError
from beliefdb.importer.options import ImportOptions
from beliefdb.importer.parsing.row_source import TypedCell
from beliefdb.importer.parsing.table import Table, normalize_label

# A function that returns a cell's value, returns None if the value is missing, or raises `CellParseError`.
ParseFunction = Callable[[str], Any]

# Almost any text is a valid label, so labels have fewer missing-value markers than other cells.
_MISSING_LABEL_PATTERN = re.compile(r"[-*]?|n/?a|<na>|nan|null|not available|#(?:n/a|ref!|value!|name\?)")
_SUPPRESSED_PATTERN = re.compile(r"\*+|x|\[(?:c|s|low)\]|suppressed|redacted|[<>≤≥]=? ?\d[\d.,]*")
_MISSING_VALUE_PATTERN = re.compile(
    r"[-–—−.…:?]*|n\.?[ad]\.?|n/[ad]|<na>|na[nt]|null|none|#[a-z/0]+[!?]?|\[[a-z]{1,3}\]"  # noqa: RUF001
    rf"|not (available|applicable|reported|known)|missing|unknown|no data|{_SUPPRESSED_PATTERN.pattern}"
)
_TRUE_WORDS = {"1", "true", "t", "yes", "y", "ja", "oui", "si", "sí", "sim", "wahr", "vrai", "verdadero"}
_FALSE_WORDS = {"0", "false", "f", "no", "n", "nein", "non", "não", "falsch", "faux", "falso"}

_DELETE_NUMBER_CHARACTERS = str.maketrans("", "", "-+0123456789.,eE ")
# A number with an optional leading apostrophe, sign, currency symbol and percent sign.
_FORMATTED_NUMBER_PATTERN = re.compile(
    r"'?(?P<sign>[-+]?) ?(?:R?\$|[€£¥₹])? ?(?P<digits>.+?) ?(?:[€£]|(?P<percent>%))?"
)
# Digits with one repeated grouping separator. Inner groups may have two digits, as in 1,23,456.
_NUMBER_PATTERNS_BY_DECIMAL_MARK = {
    mark: re.compile(
        rf"[-+]?(?=[.,]?[0-9])(?:[1-9][0-9]{{0,2}}([{separator} '’])(?:[0-9]{{2,3}}\1)*[0-9]{{3}}|[0-9]*)"  # noqa: RUF001
        rf"(?:[{mark}][0-9]*)?(?:[eE][-+]?[0-9]{{1,3}})?"
    )
    for mark, separator in ((".", ","), (",", "."))
}


class CellParser:
    """Parse the cells of one table. Each `parse_*` method returns None for a missing value."""

    def __init__(self, table: Table, options: ImportOptions) -> None:
        # The type of each data column, by column index. `ColumnMapping` fills it in.
        self.cell_types: dict[int, CellType] = {}
        self.parse_functions: dict[CellType, ParseFunction] = {
            "number": self.parse_number,
            "count": self.parse_count,
            "flag": self.parse_flag,
            "bit": lambda cell: None if (flag := self.parse_flag(cell)) is None else int(flag),
            "label": self.parse_label,
        }
        self._table = table
        self._options = options
        self._missing_markers = set(map(normalize_label, options.missing))
        self._kept_labels = {normalize_label(pattern.rpartition("=")[2]) for pattern in options.keep}
        # With --true 2 or --true H, the codes 1 and T probably mean false.
        self._flags_by_word = {word: True for word in _TRUE_WORDS if len(word) > 1 or not options.true}
        self._flags_by_word |= {word: False for word in _FALSE_WORDS if len(word) > 1 or not options.false}
        self._flags_by_word |= dict.fromkeys(map(normalize_label, options.true), True)
        self._flags_by_word |= dict.fromkeys(map(normalize_label, options.false), False)

    @property
    def numeric_indexes(self) -> list[int]:
        """The indexes of the data columns that hold numbers or counts."""
        return [index for index, cell_type in self.cell_types.items() if cell_type in ("number", "count")]

    def is_missing(self, cell: str) -> bool:
        """Return whether `cell` is a built-in or `--missing` marker of a missing or suppressed value."""
        text = normalize_label(cell)
        return text in self._missing_markers or _MISSING_VALUE_PATTERN.fullmatch(text) is not None

    def is_suppressed(self, cell: str) -> bool:
        """Return whether `cell` marks a value that was withheld because of its size."""
        text = normalize_label(cell)
        return text not in self._missing_markers and _SUPPRESSED_PATTERN.fullmatch(text) is not None

    def is_value(self, cell: str, column_index: int) -> bool:
        """Return whether `cell` is a value or a missing-value marker for the data column `column_index`."""
        try:
            self.parse_functions[self.cell_types[column_index]](cell)
        except CellParseError:
            return False
        return bool(cell)

    def parse_label(self, cell: str) -> str | None:
        """Return `cell` in Unicode NFC, with its whitespace collapsed."""
        text = normalize_label(cell)
        is_marker = _MISSING_LABEL_PATTERN.fullmatch(text) and text not in self._kept_labels
        if is_marker or not text or text in self._missing_markers:
            return None
        return " ".join(normalize("NFC", cell).split())

    def parse_flag(self, cell: str) -> bool | None:
        """Parse `cell` as a word for yes or no, or as 1 or 0 with optional decimal zeros."""
        text = re.sub(r"(?<=^\d)[.,]0+$", "", normalize_label(cell))
        if text in self._flags_by_word and text not in self._missing_markers:
            return self._flags_by_word[text]
        if self.is_missing(cell):
            return None
        answers = Answer("true", text, "It means yes"), Answer("false", text, "It means no")
        raise CellParseError("expected yes or no, or 1 or 0", *answers)

    def parse_negated(self, cell: str) -> bool | None:
        """Parse `cell` as a flag, and return its negation."""
        return None if (flag := self.parse_flag(cell)) is None else not flag

    def parse_count(self, cell: str) -> float | None:
        """Parse `cell` as an int. Any other number is returned as a float, for the server to validate."""
        value = self.parse_number(cell, is_count=True)
        return int(value) if value is not None and value.is_integer() and abs(value) < 1e16 else value

    def parse_number(self, cell: str, is_count: bool = False) -> float | None:
        """Parse `cell` as a number, using the file's decimal mark if the cell alone is ambiguous."""
        if cell.isascii() and cell.isdigit() and len(cell) < 100 and not self._missing_markers:
            return float(cell)
        candidates = _parse_candidates(cell)
        # A --missing marker can be a valid number, such as -999.
        if (not candidates or self._missing_markers) and self.is_missing(cell):
            return self._get_substitute(cell)
        if not candidates and self._table.has_column(cell):
            raise CellParseError("it seems to be in a second header. Import each table as its own file")
        if not candidates:
            answers = [] if re.search(r"\d", cell) else [Answer("missing", cell, "It marks a missing value")]
            raise CellParseError("expected a number", *answers)
        if type(cell) is TypedCell or candidates.get(".") == candidates.get(","):
            return candidates["."]
        mark, reason = self._decimal_mark
        if mark in candidates:
            return candidates[mark]
        if mark is not None:
            raise CellParseError(f"expected a number whose decimal mark is {format_value(mark)}, as {reason}")
        if len(candidates) == 1:
            return next(iter(candidates.values()))
        # Files with semicolon delimiters usually come from locales with a decimal comma.
        if ("," in cell) if is_count else ("," not in cell and self._table.source.delimiter != ";"):
            return candidates["."]
        answers = [Answer("decimal", mark, f"It is {candidates[mark]:g}") for mark in candidates]
        raise CellParseError("no number in the file shows which decimal mark it uses", *answers)

    def parse_plain_numbers(self, cells: Sequence[str]) -> list[float] | None:
        """Parse all `cells` with `float`, or return None if one needs the much slower `parse_number`."""
        text = "".join(cells)
        if self._missing_markers or text.translate(_DELETE_NUMBER_CHARACTERS):
            return None
        if "," in text or ("." in text and any("." in cell and type(cell) is str for cell in cells)):
            mark = self._decimal_mark[0] or (None if self._table.source.delimiter == ";" else ".")
            if mark == "," and "." not in text:
                cells = [cell.replace(",", ".") for cell in cells]
            elif mark != ".":
                return None
        try:
            values = list(map(float, cells))
        except ValueError:
            return None
        return values if math.isfinite(sum(values)) else None

    def _get_substitute(self, cell: str) -> float | None:
        """Return the `--suppressed` number if there is one and the missing `cell` is suppressed."""
        if self._options.suppressed in (None, "skip") or not self.is_suppressed(cell):
            return None
        value = float(self._options.suppressed or 0)
        match = re.fullmatch(r"(?:([<≤])|[>≥])=? ?(\d+)", cell.strip())
        if match and (value > int(match[2]) if match[1] else value < int(match[2])):
            raise CellParseError(f"--suppressed is {format_value(value)}, which is outside that range")
        return value

    @cached_property
    def _decimal_mark(self) -> tuple[str | None, str]:
        """The decimal mark from `--decimal` or the first unambiguous number, and the reason for messages."""
        if self._options.decimal:
            return self._options.decimal, "--decimal says"
        indexes = self.numeric_indexes
        for line_number, row in self._table.iter_rows():
            for index in indexes:
                if index < len(row) and type(cell := row[index]) is str and ("." in cell or "," in cell):
                    is_count, candidates = self.cell_types[index] == "count", _parse_candidates(cell)
                    marks = [mark for mark, value in candidates.items() if value.is_integer() or not is_count]
                    if len(marks) == 1:
                        return marks[0], f"in {format_value(cell)} on line {line_number}"
        return None, ""


def _parse_candidates(cell: str) -> dict[str, float]:
    """Return the value of `cell` for each decimal mark under which it is a finite number."""
    # NFKC reads full-width digits, but would also read the footnote mark of 12² as a digit.
    if any(character.isdigit() and not character.isdecimal() for character in cell):
        return {}
    text = " ".join(normalize("NFKC", cell).split()).replace("\N{MINUS SIGN}", "-")
    # Accountants write a negative number in parentheses.
    if text.endswith(")"):
        text = re.sub(r"^(\W?) ?\((.*)\)$", r"-\1\2", text)
    match = _FORMATTED_NUMBER_PATTERN.fullmatch(text)
    if match is None:
        return {}
    text = match["sign"] + match["digits"]
    candidates = {}
    for mark, pattern in _NUMBER_PATTERNS_BY_DECIMAL_MARK.items():
        if pattern.fullmatch(text):
            literal = re.sub(rf"[^-+0-9eE{mark}]", "", text).replace(mark, ".")
            candidates[mark] = float(Decimal(literal) / 100 if match["percent"] else literal)
    return {mark: value for mark, value in candidates.items() if math.isfinite(value)}
