"""Map a table's columns to the fields of a batch, the belief's labels and the date.

A component is one named element of a field that spans several columns: a feature, dimension, category or
hypothesis. A `--map` target is a field name or `field.component`.
"""

import re
from typing import NamedTuple

from beliefdb.client.batch_schema import CellType, FieldSet
from beliefdb.errors import Invalid, format_value
from beliefdb.importer import errors
from beliefdb.importer.options import ImportOptions
from beliefdb.importer.parsing.cell_parser import CellParser, ParseFunction
from beliefdb.importer.parsing.date_parser import DateParser
from beliefdb.importer.parsing.row_filter import RowFilter
from beliefdb.importer.parsing.row_source import Row, TypedCell
from beliefdb.importer.parsing.table import Table, normalize_label
from beliefdb.importer.target import ImportTarget
from beliefdb.validation.json_decoder import format_suggestion

# The component name of a field that has a single column.
NO_COMPONENT = ""

# "event" is the negation of "censored". The other aliases are synonyms.
_FIELD_ALIASES = {"values": "value", "exposures": "exposure", "censored": "event", "counts": "count"}
_CONSTANT_PATTERN = re.compile(r"-?\d+(\.\d+)?")
_MAX_LISTED_NAMES = 40


class Column(NamedTuple):
    """Describe the source of one value per row. If `column_index` is None, `name` is every row's cell."""

    name: str
    column_index: int | None
    parse_cell: ParseFunction

    def get_cell(self, row: Row) -> str:
        """Return the text of this column in `row`."""
        return self.name if self.column_index is None else row[self.column_index]


class Layout(NamedTuple):
    """Describe how to read one observation from a row. A wide table has one layout per value column."""

    form: FieldSet
    columns: dict[str, dict[str, Column]]  # By field, and then by component name or `NO_COMPONENT`.
    labels: list[Column]  # The parts of the belief's name that follow --belief.
    date: Column
    category: Column | None = None  # The component name, in a table with one row per category.

    @property
    def all_columns(self) -> list[Column]:
        """The columns of the labels, the date, the category and all fields."""
        data_columns = [column for columns in self.columns.values() for column in columns.values()]
        return [*self.labels, self.date, *filter(None, [self.category]), *data_columns]

    @property
    def cells_per_row(self) -> int:
        """The number of data cells in one observation."""
        return sum(map(len, self.columns.values()))


class ColumnMapping:
    """Build the `layouts` of `table`, or raise `ColumnMappingError`."""

    def __init__(self, table: Table, options: ImportOptions, target: ImportTarget) -> None:
        self.table = table
        self.cell_parser = CellParser(table, options)
        self.row_filter = RowFilter(table, options, self.cell_parser)
        # The columns of a wide table that are totals or that --exclude matches.
        self.skipped_column_names: list[str] = []
        self._options = options
        self._schema = target.schema
        self._component_names = target.component_names
        # The column name that --map gives for each target, and the targets that the current form has used.
        self._mapped_columns: dict[str, str] = {}
        self._used_targets: set[str] = set()
        maps_category = any(re.match(" *category *=", assignment) for assignment in options.map)
        self._has_category_column = maps_category or table.has_column("category")
        for assignment in options.map:
            self._add_mapped_column(assignment)
        indexes = [table.get_column_index(name, "--by") for name in options.by]
        labels = [Column(table.header[index], index, self.cell_parser.parse_label) for index in indexes]
        build_layouts = self._build_wide_layouts if options.wide else self._build_long_layouts
        self.layouts = build_layouts(labels, self._find_date_column())
        self.columns = list(dict.fromkeys(column for layout in self.layouts for column in layout.all_columns))

    def _add_mapped_column(self, assignment: str) -> None:
        """Validate one `--map`, and store it under its qualified target."""
        target, equals_sign, column_name = map(str.strip, assignment.partition("="))
        if not equals_sign:
            raise Invalid(f"--map is {format_value(assignment)}; expected FIELD=COLUMN")
        fields = self._schema.fields
        container = next((name for name, field in fields.items() if field.container), None)
        targets = [*fields, *filter(None, map(_FIELD_ALIASES.get, fields)), "observed_at"]
        targets += ["category"] if "counts" in fields else []
        if container and target in self._component_names and target not in fields:
            target = f"{container}.{target}"
        elif target == container and fields[target].container == "table" and not self._has_category_column:
            components = {normalize_label(component): component for component in self._component_names}
            target += "." + components.get(normalize_label(column_name), column_name)
        elif target not in targets and not target.startswith(f"{container}."):
            problem = f"--map has the field {format_value(target)}, for {self._schema.name}"
            raise Invalid(f"{problem}; {format_suggestion(target, targets)}")
        if target in self._mapped_columns:
            raise Invalid(f"--map gives {format_value(target)} twice; expected it once")
        self._mapped_columns[target] = column_name

    def _build_long_layouts(self, labels: list[Column], date: Column) -> list[Layout]:
        """Return the layout of the longest form that has a column for each field and uses every `--map`."""
        for form in sorted(self._schema.forms, key=len, reverse=True):
            self._used_targets = {"observed_at"}
            self.cell_parser.cell_types = {}
            columns = {field_name: self._find_field_columns(field_name) for field_name in form}
            has_category = NO_COMPONENT in columns.get("counts", ())
            category = self._find_column(["category"], "label") if has_category else None
            if all(columns.values()) and self._used_targets >= self._mapped_columns.keys():
                return [Layout(form, columns, labels, date, category)]
        requirement = "; or ".join(" and ".join(form) for form in self._schema.forms)
        if self._component_names:
            requirement += f", with a column for each of {_format_names(self._component_names)}"
        raise errors.ColumnMappingError(
            f"{self._schema.name} needs {requirement}. Say which is which with --map FIELD=COLUMN. "
            f"Line {self.table.header_line_number} has the columns {_format_names(self.table.header)}"
        )

    def _build_wide_layouts(self, labels: list[Column], date: Column) -> list[Layout]:
        """Return one layout per value column, whose name is a date with `--by` or a label with `--date`."""
        options = self._options
        if bool(options.by) == bool(options.date) or options.map or ("values",) not in self._schema.forms:
            raise Invalid("--wide takes either --by or --date, no --map, and a family of single values")
        key_indexes = {column.column_index for column in (*labels, date)} | self.row_filter.column_indexes
        layouts: dict[str, Layout] = {}
        for index, name in enumerate(self.table.header):
            if index not in key_indexes and self.row_filter.should_skip_column(name):
                self.skipped_column_names.append(name)
            elif index not in key_indexes and name:
                if options.by:
                    date = key = self._create_date_constant(name)
                else:
                    labels = [key := Column(name, None, self.cell_parser.parse_label)]
                if key.name in layouts:
                    raise Invalid(f"the header has several columns for {format_value(key.name)}")
                column = self._create_column(index, self._schema.fields["values"].cell_type)
                layouts[key.name] = Layout(("values",), {"values": {NO_COMPONENT: column}}, labels, date)
        # An unnamed first column holds row names, as pandas and R write them.
        unnamed_indexes = [index for index, name in enumerate(self.table.header) if index and not name]
        for line_number, row in self.table.iter_rows() if unnamed_indexes and layouts else ():
            for index in unnamed_indexes:
                if index < len(row) and row[index].strip().lstrip("-")[:1].isdigit():
                    problem = f"line {line_number} has {format_value(row[index])} in column {index + 1}"
                    raise Invalid(f"{problem}, which has no name; --wide needs a name for each column")
        if not layouts:
            raise errors.ColumnMappingError("--wide needs value columns, and the header has none")
        return list(layouts.values())

    def _find_field_columns(self, field_name: str) -> dict[str, Column]:
        """Return the columns of the field `field_name` by component, or {} if a required one is missing."""
        cell_type, _, _, container = self._schema.fields[field_name]
        if not container or (field_name == "counts" and self._has_category_column):
            column = self._find_column([field_name, _FIELD_ALIASES.get(field_name, field_name)], cell_type)
            return {} if column is None else {NO_COMPONENT: column}
        prefix = f"{field_name}."
        mapped_names = [name.removeprefix(prefix) for name in self._mapped_columns if name.startswith(prefix)]
        names = self._component_names + (mapped_names if container == "table" else [])
        candidates = {name: self._find_column([prefix + name, name], cell_type) for name in names}
        columns = {name: column for name, column in candidates.items() if column}
        # Unless categories are mapped explicitly, each needs a column: a typo must not mean a count of 0.
        return columns if columns == candidates or (field_name == "counts" and mapped_names) else {}

    def _find_column(self, targets: list[str], cell_type: CellType) -> Column | None:
        """Return the column or constant that is mapped to one of `targets`, or else a column of that name."""
        for target in filter(self._mapped_columns.__contains__, targets):
            self._used_targets.add(target)
            name = self._mapped_columns[target]
            if _CONSTANT_PATTERN.fullmatch(name) and not self.table.has_column(name):
                # A constant has a decimal point, whatever the file's decimal mark is.
                column = Column(TypedCell(name), None, self.cell_parser.parse_functions[cell_type])
            else:
                column = self._create_column(self.table.get_column_index(name, f"--map {target}"), cell_type)
            return column._replace(parse_cell=self.cell_parser.parse_negated) if target == "event" else column
        mapped_names = set(map(normalize_label, self._mapped_columns.values()))
        for name in targets:
            # A column named "event" could hold anything, so it needs an explicit --map.
            if name != "event" and self.table.has_column(name) and normalize_label(name) not in mapped_names:
                return self._create_column(self.table.get_column_index(name, name), cell_type)
        return None

    def _create_column(self, index: int, cell_type: CellType) -> Column:
        """Return the data column at `index`, and register its type with the cell parser."""
        self.cell_parser.cell_types[index] = cell_type
        return Column(self.table.header[index], index, self.cell_parser.parse_functions[cell_type])

    def _find_date_column(self) -> Column:
        """Return the date column, or a constant that is the `--observed-at` date or else empty."""
        options = self._options
        name = options.date or self._mapped_columns.get("observed_at")
        if options.observed_at is not None:
            if name is not None or options.wide:
                raise Invalid("--observed-at dates the whole file, so it goes with neither --date nor --wide")
            return self._create_date_constant(options.observed_at)
        if name is None and not self.table.has_column("observed_at"):
            return Column("", None, str)
        index = self.table.get_column_index(name or "observed_at", "--date")
        parser = DateParser(lambda: self.table.iter_cells(index), options.date_format)

        def parse_optional_date(cell: str) -> str | None:
            """Parse `cell` as a date. One that starts with a digit skips the slower missing-value check."""
            may_be_missing = options.missing or not cell[:1].isdigit()
            return None if may_be_missing and self.cell_parser.is_missing(cell) else parser.parse_date(cell)

        return Column(self.table.header[index], index, parse_optional_date)

    def _create_date_constant(self, text: str) -> Column:
        """Return a constant column with the date `text`, from `--observed-at` or a wide table's header."""
        is_wide, line_number = self._options.wide, self.table.header_line_number
        cells = [(line_number, cell) for cell in (self.table.header if is_wide else [text])]
        try:
            return Column(DateParser(lambda: cells, self._options.date_format).parse_date(text), None, str)
        except errors.CellParseError as error:
            answers = error.answers
            if is_wide and not re.search(r"\d", text):
                answers = (errors.Answer("exclude", text, "The column is not data"),)
            subject = "the name of a column" if is_wide else "--observed-at"
            raise errors.create_input_error(f"{subject} is {format_value(text)}; {error}", answers) from None


def _format_names(names: list[str]) -> str:
    """Return the first of `names`, quoted and separated by commas."""
    return ", ".join(map(format_value, names[:_MAX_LISTED_NAMES]))
