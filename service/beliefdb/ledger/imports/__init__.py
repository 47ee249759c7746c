"""Record, list and undo imports. "Imports" in docs/format.md specifies what is stored."""
