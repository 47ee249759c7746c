"""Define the commands that plan and monitor trials. None of them writes."""

from pathlib import Path
from typing import Any

import click

from beliefdb.cli.client_options import CommandResult, with_client
from beliefdb.cli.commands.plot import get_image_format, save_figure
from beliefdb.cli.shared_options import (
    PRIOR_HELP,
    ParametersType,
    family_option,
    name_argument,
    version_option,
    view_options,
)
from beliefdb.errors import format_value
lazy from beliefdb.client import Client
lazy from beliefdb.client.design_formatting import tabulate_design
lazy from beliefdb.client.formatting import TextTable, format_number
lazy from beliefdb.client.session import get_belief_path
lazy from beliefdb.schemas.responses import PredictiveSuccessResponse


def _parse_numbers(context: click.Context, option: click.Parameter, text: str | None) -> list[float] | None:
    """Parse the value `text` of an option as numbers that are separated by commas."""
    try:
        return None if text is None else [float(item) for item in text.split(",")]
    except ValueError:
        raise click.BadParameter(f"it is {format_value(text)}; expected numbers such as 10,20") from None


@click.command("predictive-success")
@name_argument
@click.option("--trials", type=int, help="The number of trials to come.")
@click.option("--exposure", type=float, help="The exposure to come.")
@click.option("--above", type=float, help="Success means that the parameter is probably above this.")
@click.option("--below", type=float, help="Success means that the parameter is probably below this.")
@click.option("--probability", type=float, help="The posterior probability to exceed.  [default: 0.95]")
@version_option
@view_options
@with_client()
def predict_success(client: Client, name: str, **options: Any) -> CommandResult:
    """Compute the probability that a trial will succeed after more data.

    Example: beliefdb predictive-success demo:coin --trials 30 --above 0.5 --probability 0.95
    """
    # `client.predictive_success` returns only the number, and the JSON output needs the receipt too.
    path = get_belief_path(name, "/predictive-success")
    response = client.session.get_json(PredictiveSuccessResponse, path, **options)
    sentence = f"The probability that the criterion will be met is {format_number(response.probability)}."
    return response, TextTable([sentence])


@click.command("design")
@family_option
@click.option("--prior", type=ParametersType(), default="flat", show_default=True, help=PRIOR_HELP)
@click.option(
    "--looks",
    required=True,
    metavar="NUMBERS",
    callback=_parse_numbers,
    help="The cumulative trials or exposure at each analysis, such as 10,20,40.",
)
@click.option(
    "--success",
    required=True,
    type=ParametersType(),
    help="The rule to stop for success, such as above=0.2,probability=0.95.",
)
@click.option(
    "--futility",
    type=ParametersType(),
    help="The rule to stop for futility, such as below=0.3,probability=0.9.",
)
@click.option(
    "--true-values",
    metavar="NUMBERS",
    callback=_parse_numbers,
    help="The values at which to evaluate the design.  [default: a range around that of --success]",
)
@click.option(
    "--plot",
    "output_path",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Also draw the power against the true value, in this .svg or .png file.",
)
@with_client()
def evaluate_design(client: Client, output_path: Path | None, **design: Any) -> CommandResult:
    """Compute the exact error rates and the expected size of a trial.

    Example: beliefdb design --looks 20,40 --success above=0.2,probability=0.95 --true-values 0.2,0.4
    """
    if output_path:
        save_figure(client.plot_design(format=get_image_format(output_path, "--plot"), **design), output_path)
    response = client.design(**design)
    return response, tabulate_design(response)
