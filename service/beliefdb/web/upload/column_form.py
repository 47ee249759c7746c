"""The step that says which column is which: conversion between its form and the import's options."""

import re
from collections.abc import Mapping
from typing import Any

from beliefdb.errors import Invalid, format_value
from beliefdb.importer.parsing.table import normalize_label
from beliefdb.web.form_parser import Form, get_required_field, parse_number, split_lines
from beliefdb.web.upload.row_layouts import WIDE_LAYOUT, Picker, RowLayout, list_row_layouts
from beliefdb.web.upload.target import Target
from beliefdb.web.value_formatting import format_exact

TEXT_OPTIONS = "source", "date_format", "decimal", "suppressed", "quotes", "align"
LIST_OPTIONS = "where", "exclude", "keep", "missing", "true", "false"

_MIN_GROUP_PICKER_COUNT = 3
_DATE_COLUMN_PATTERN = re.compile(r"(observed at|date|month|week|quarter|year|period|timestamp)")


class ColumnForm:
    """The controls for a file with `columns`, whose rows go to `target`."""

    def __init__(self, family: dict[str, Any], target: Target, columns: list[str]) -> None:
        self.columns = columns
        self.layouts = list_row_layouts(family, target, columns)
        self._target = target
        self._columns_by_label = {normalize_label(column): column for column in columns}

    def list_group_fields(self, form: Form) -> list[str]:
        """Return the names of the pickers of group columns. One of them is always free."""
        used_count = sum(name.startswith("by:") for name in form)
        return [f"by:{index}" for index in range(max(_MIN_GROUP_PICKER_COUNT, used_count + 1))]

    def has_more_options(self, form: Form) -> bool:
        """Return whether `form` sets one of the options that are folded away."""
        return any(option in form for option in (*TEXT_OPTIONS, *LIST_OPTIONS))

    def parse_options(self, form: Form) -> dict[str, Any]:
        """Return the `ImportOptions` that `form` gives."""
        layout = next((layout for layout in self.layouts if layout.key == form.get("layout")), None)
        if layout is None:
            raise Invalid("what each row has is not selected; select it below")
        options: dict[str, Any] = {option: form[option] for option in TEXT_OPTIONS if option in form}
        options |= {option: split_lines(form[option]) for option in LIST_OPTIONS if option in form}
        options["map"] = self._parse_mapping(form, layout)
        options["by"] = [*dict.fromkeys(form[name] for name in form if name.startswith("by:"))]
        if form.get("dates") == "column":
            options["date"] = get_required_field(form, "date", "the date column")
        elif form.get("dates") == "file":
            options["observed_at"] = get_required_field(form, "observed_at", "the date of the file")
        if layout.key == WIDE_LAYOUT:
            options["wide"] = True
            if bool(options["by"]) == ("date" in options) or "observed_at" in options:
                raise Invalid(
                    "a table of values needs a belief for each row or a date column, and no other date"
                )
        elif self._target.is_group and not options["by"]:
            group = format_value(f"{self._target.name}:")
            raise Invalid(f"{group} is a group; choose the column that names each belief", field="by:0")
        return options

    def format_options(self, options: Mapping[str, Any]) -> dict[str, str]:
        """Return the form that holds an earlier import's `options`. Column names suggest the rest."""
        form = {option: options[option] for option in TEXT_OPTIONS if option in options}
        form |= {option: "\n".join(options[option]) for option in LIST_OPTIONS if options.get(option)}
        form |= {f"by:{index}": self._find_column(name) for index, name in enumerate(options.get("by", ()))}
        mapping = _parse_assignments(options.get("map", ()))
        date_labels = filter(_DATE_COLUMN_PATTERN.fullmatch, self._columns_by_label)
        recorded_date = options.get("date") or mapping.pop("observed_at", None)
        form["date"] = self._find_column(recorded_date or next(date_labels, ""))
        # Each file has its own date, so only the way to give it is repeated.
        has_date_column = recorded_date or (form["date"] and not options)
        form["dates"] = "file" if "observed_at" in options else "column" if has_date_column else "none"
        scores = {}
        for layout in self.layouts:
            fields = self._format_layout(layout, mapping)
            form |= fields
            missing_count = sum(picker.is_required for picker in layout.pickers) - len(fields)
            is_complete = bool(fields) and missing_count <= 0
            scores[layout.key] = (is_complete, len(fields) if is_complete else 0)
        form["layout"] = WIDE_LAYOUT if options.get("wide") else max(scores, key=scores.__getitem__)
        return {name: value for name, value in form.items() if value}

    def _parse_mapping(self, form: Form, layout: RowLayout) -> list[str]:
        """Return a FIELD=COLUMN assignment for each picker of `layout` that has a value."""
        columns_by_target: dict[str, str] = {}
        for picker in layout.pickers:
            field, constant_field = layout.get_field_name(picker), layout.get_field_name(picker, "constant")
            column = form.get(field)
            if constant_field in form:
                if column:
                    raise Invalid(f"{picker.label} has a column and a number; expected one", field=field)
                column = format_exact(parse_number(form[constant_field], constant_field, picker.label))
            elif column in self.columns and column in columns_by_target.values():
                raise Invalid(
                    f"the column {format_value(column)} is chosen twice; expected once", field=field
                )
            if column:
                columns_by_target[picker.target] = column
            elif picker.is_required:
                raise Invalid(f"no column is chosen for {picker.label}", field=field)
        if columns_by_target.keys() >= {"event", "censored"}:
            raise Invalid("both an event and a censored column are chosen; expected one of them")
        if layout.pickers and not columns_by_target:
            raise Invalid("no column is chosen for any category")
        return [f"{target}={column}" for target, column in columns_by_target.items()]

    def _format_layout(self, layout: RowLayout, mapping: Mapping[str, str]) -> dict[str, str]:
        """Return the fields of `layout` that `mapping` gives, or else a column with the picker's name."""
        fields = {}
        for picker in layout.pickers:
            component = picker.target.partition(".")[2]
            keys = [picker.target, component, picker.target.removesuffix("s")]
            recorded = next((mapping[key] for key in map(normalize_label, keys) if key in mapping), None)
            value = self._suggest_column(picker, keys) if recorded is None else self._find_column(recorded)
            if value or recorded in picker.constants:
                fields[layout.get_field_name(picker)] = value or str(recorded)
            elif recorded and picker.accepts_number:
                fields[layout.get_field_name(picker, "constant")] = recorded
        return fields

    def _suggest_column(self, picker: Picker, names: list[str]) -> str:
        """Return the column that has one of `names` or the label of `picker`, or else ""."""
        # A column named "event" could hold anything.
        if picker.is_checkbox or picker.target == "event":
            return ""
        default = "1" if picker.target == "x.intercept" else ""
        return next(filter(None, map(self._find_column, [*names, picker.label])), default)

    def _find_column(self, name: str) -> str:
        """Return the file's spelling of the column `name`, or "" if it has no such column."""
        return name if name in self.columns else self._columns_by_label.get(normalize_label(name), "")


def _parse_assignments(assignments: list[str]) -> dict[str, str]:
    """Return the column of each FIELD=COLUMN in `assignments`, by its normalized target."""
    mapping = {}
    for target, _, column in (map(str.strip, assignment.partition("=")) for assignment in assignments):
        mapping[normalize_label(target)] = column
        if target == "counts":
            mapping[normalize_label(f"counts.{column}")] = column
    if "observed at" in mapping:
        mapping["observed_at"] = mapping.pop("observed at")
    return mapping
