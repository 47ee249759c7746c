"""Define the arguments and options that several command modules share."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, override

import click

from beliefdb.cli.shell_completion import complete_belief_name
from beliefdb.errors import Invalid
lazy from beliefdb.client import argument_parser
lazy from beliefdb.validation.labels import parse_labels

type _Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

PRIOR_HELP = "A preset (flat or jeffreys), hyperparameters such as alpha=2,beta=10, or JSON."


class ParametersType(click.ParamType[Any]):
    """Parse the value of an option as a preset's name, FIELD=VALUE assignments or JSON."""

    name = "text"

    @override
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        with convert_to_usage_error():
            return argument_parser.parse_parameters(value) if isinstance(value, str) else value


@contextmanager
def convert_to_usage_error() -> Iterator[None]:
    """Convert an Invalid error to click's UsageError, which exits with code 2."""
    try:
        yield
    except Invalid as error:
        raise click.UsageError(str(error)) from None


def _parse_label_options(
    _context: click.Context, _parameter: click.Parameter, texts: tuple[str, ...]
) -> dict[str, str] | None:
    """Parse the values of --label, each KEY:VALUE or KEY=VALUE, or return None if there are none."""
    with convert_to_usage_error():
        return parse_labels([re.sub("[:=]", ":", text, count=1) for text in texts], "--label") or None


def create_label_option(help_text: str, flag: str = "--label", name: str = "labels") -> _Decorator:
    """Return a repeatable option that passes a dict of labels, or None, as the argument `name`."""
    return click.option(
        flag, name, multiple=True, metavar="KEY:VALUE", callback=_parse_label_options, help=help_text
    )


def compose_decorators(*decorators: _Decorator) -> _Decorator:
    """Return one decorator that is equivalent to stacking `decorators` in this order."""

    def apply_decorators(function: Callable[..., Any]) -> Callable[..., Any]:
        """Apply the last decorator to `function` first."""
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply_decorators


name_argument = click.argument("name", shell_complete=complete_belief_name)
family_option = click.option(
    "--family", default="beta_binomial", help="The model family. `beliefdb families` lists them."
)
known_option = click.option(
    "--known", type=ParametersType(), help="The known constants of the likelihood, such as sd=8."
)
level_option = click.option(
    "--level", type=float, help="The probability mass of credible intervals.  [default: 0.95]"
)
parameter_option = click.option("--parameter", help="Select one parameter, category or hypothesis.")
model_option = click.option(
    "--model",
    type=click.Choice(["auto", "constant", "dynamic"]),
    help="Whether the parameter can vary over time. With auto, the data decides.  [default: auto]",
)
period_option = click.option(
    "--period",
    type=click.Choice(["hour", "day", "week", "month", "year"]),
    help="Group the batches of a trend by this calendar unit.",
)
version_option = click.option("--version", type=int, help="Use the belief as it was at this version.")
label_option = create_label_option("Select the beliefs that have this label. Can be repeated.")

multi_belief_options = compose_decorators(
    click.argument("names", nargs=-1, shell_complete=complete_belief_name),
    click.option("--prefix", help="Select the beliefs whose names start with this, instead of NAMES."),
    label_option,
)
view_options = compose_decorators(
    level_option,
    click.option("--as-of", metavar="TIME", help="Use the entries that had been recorded at this time."),
    click.option("--since", metavar="TIME", help="Use only data observed at or after this time."),
    click.option("--until", metavar="TIME", help="Use only data observed before this time."),
    click.option(
        "--half-life", metavar="LENGTH", help="Downweight older data with this half-life, such as 30d or 6mo."
    ),
    click.option("--last", metavar="LENGTH", help="Use only data observed this recently, such as 3d."),
)
prediction_options = compose_decorators(
    click.option("--trials", type=int, help="The number of future trials or draws."),
    click.option("--exposure", type=float, help="The future exposure."),
    click.option("--x", metavar="NUMBERS", help="The feature values for a regression, such as 1,2.5."),
    click.option("--category", help="Predict the count of this category."),
)
