"""Define the options of an import."""

import re
from collections.abc import Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import force_setattr

from beliefdb.errors import Invalid, format_value

# The options that can be given several times.
REPEATABLE_OPTIONS = "map", "by", "where", "exclude", "keep", "missing", "true", "false"
CHOICES_BY_OPTION = {"decimal": (".", ","), "quotes": ("csv", "literal"), "align": ("left", "right")}


class ImportOptions(Struct, frozen=True, kw_only=True):
    """Hold the flags of `beliefdb import`, one field per flag. docs/import.md describes them."""

    # The mapping from columns to beliefs, batch fields and dates.
    belief: str
    map: Sequence[str] = ()
    date: str | None = None
    by: Sequence[str] = ()
    wide: bool = False
    observed_at: str | None = None
    source: str | None = None
    # The definition of beliefs that do not exist yet.
    family: str | None = None
    prior: Any = None
    known: Any = None
    display: dict[str, str] | None = None  # This one has no flag.
    # Row filters.
    where: Sequence[str] = ()
    exclude: Sequence[str] = ()
    keep: Sequence[str] = ()
    # The format of the file and its cells.
    missing: Sequence[str] = ()
    true: Sequence[str] = ()
    false: Sequence[str] = ()
    suppressed: str | None = None
    date_format: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    quotes: str | None = None
    align: str | None = None
    # The write mode. `redated` is None if neither --redated nor --not-redated is set.
    replace: bool = False
    redated: bool | None = None
    dry_run: bool = False

    def __post_init__(self) -> None:
        """Validate the options. Each repeatable one becomes a tuple, in which a single string is one item."""
        for option in REPEATABLE_OPTIONS:
            value = getattr(self, option) or ()
            force_setattr(self, option, (value,) if isinstance(value, str) else tuple(value))
        for option, choices in CHOICES_BY_OPTION.items():
            if (value := getattr(self, option)) not in (None, *choices):
                expected = " or ".join(map(format_value, choices))
                raise Invalid(f"--{option} is {format_value(value)}; expected {expected}")
        if self.suppressed is not None:
            force_setattr(self, "suppressed", str(self.suppressed))
            if not re.fullmatch(r"skip|-?\d{1,15}(\.\d+)?", self.suppressed):
                raise Invalid(f"--suppressed is {format_value(self.suppressed)}; expected skip or a number")
