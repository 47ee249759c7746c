"""Define the errors that the importer raises in addition to those of `beliefdb.errors`."""

import shlex
from collections.abc import Sequence
from typing import NamedTuple, Self

from beliefdb.errors import Invalid, escape_control_characters


class CellParseError(Exception):
    """Report why a cell cannot be parsed. The caller adds the line and column, and raises `Invalid`."""

    def __init__(self, reason: str, *answers: Answer) -> None:
        super().__init__(reason)
        self.answers = answers


class ColumnMappingError(Invalid):
    """Report that a candidate header row lacks a column that the options or the family require."""


class Answer(NamedTuple):
    """Describe one way to resolve an ambiguity: `value` for the `ImportOptions` field `option`.

    The value of a repeatable option is added to its other values. `label` is a phrase for a button.
    """

    option: str
    value: str | bool
    label: str

    @property
    def flag(self) -> str:
        """The command-line arguments that give this answer."""
        name = self.option.replace("_", "-")
        if isinstance(self.value, bool):
            return f"--{name}" if self.value else f"--not-{name}"
        return f"--{name} {escape_control_characters(shlex.quote(self.value))}"


class AmbiguousInputError(Invalid):
    """Report a `question` about the file that one of the `answers` resolves. Create it with `create`."""

    question: str = ""
    answers: tuple[Answer, ...] = ()

    @classmethod
    def create(cls, question: str, *answers: Answer) -> Self:
        """Create an error whose message is `question`, followed by one line for each of `answers`."""
        width = max(len(answer.flag) for answer in answers)
        error = cls(question + "".join(f"\n  {answer.flag:{width}}  {answer.label}" for answer in answers))
        error.question, error.answers = question, answers
        return error

    def with_context(self, context: str) -> Self:
        return self.create(f"{context}: {self.question}", *self.answers)


def create_input_error(problem: str, answers: Sequence[Answer]) -> Invalid:
    """Return the error for `problem`, which is a question if there are `answers`."""
    return AmbiguousInputError.create(problem, *answers) if answers else Invalid(problem)
