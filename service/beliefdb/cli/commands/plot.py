"""Define the `plot` command."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, Literal

import click

from beliefdb.cli.client_options import CommandResult, with_client
from beliefdb.cli.shared_options import (
    ParametersType,
    model_option,
    multi_belief_options,
    parameter_option,
    period_option,
    prediction_options,
    version_option,
    view_options,
)
lazy from beliefdb.client import Client
lazy from beliefdb.client.formatting import TextTable
lazy from beliefdb.client.models import Figure

_PLOT_KINDS = [
    "update",
    "trajectory",
    "sequence",
    "predictive",
    "priors",
    "trend",
    "comparison",
    "ranking",
    "funnel",
]


@click.command("plot")
@multi_belief_options
@click.option(
    "--kind",
    type=click.Choice(_PLOT_KINDS),
    help="The type of plot.  [default: update for one belief, comparison for several]",
)
@click.option(
    "--output",
    "-o",
    "output_path",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="The .svg or .png file to write.",
)
@click.option("--width", type=int, help="The width in pixels.  [default: 720]")
@click.option(
    "--by", type=click.Choice(["version", "time"]), help="Order a trajectory or a sequence by this."
)
@click.option(
    "--prior",
    "priors",
    type=ParametersType(),
    multiple=True,
    help="A prior for --kind priors. Can be repeated.",
)
@click.option(
    "--goal", type=click.Choice(["max", "min"]), help="Whether high or low values come first in a ranking."
)
@prediction_options
@parameter_option
@model_option
@period_option
@version_option
@view_options
@with_client()
def plot_beliefs(
    client: Client, names: tuple[str, ...], kind: str | None, output_path: Path, **options: Any
) -> CommandResult:
    """Plot one belief, or a comparison or ranking of several.

    Example: beliefdb plot sepsis --output sepsis.png
    """
    options["format"] = get_image_format(output_path, "--output")
    options["priors"] = options["priors"] or None
    if kind is None:
        kind = "update" if len(names) == 1 else "comparison"
    if options["goal"] and kind != "ranking":
        raise click.UsageError("--goal requires --kind ranking")
    if names and (options["prefix"] is not None or options["labels"]):
        raise click.UsageError("expected either NAMES or --prefix and --label, not both")

    multi_belief_methods: dict[str, Callable[..., Figure]] = {
        "comparison": client.plot_comparison,
        "ranking": client.plot_ranking,
        "funnel": partial(client.plot_ranking, kind="funnel"),
    }
    if kind in multi_belief_methods:
        figure = multi_belief_methods[kind](names or None, **options)
    elif len(names) == 1:
        figure = client.plot(names[0], kind, **options)
    else:
        raise click.UsageError(f"--kind {kind} plots one belief; expected one name, not {len(names)}")
    save_figure(figure, output_path)
    return {"file": str(output_path)}, TextTable([f"Wrote {output_path}"])


def get_image_format(output_path: Path, option_name: str) -> Literal["svg", "png"]:
    """Return the format that the extension of `output_path` names, or raise a usage error."""
    match output_path.suffix.lower():
        case ".svg":
            return "svg"
        case ".png":
            return "png"
    raise click.UsageError(f"{option_name} must end in .svg or .png")


def save_figure(figure: Figure, output_path: Path) -> None:
    """Write `figure` to `output_path`, or raise a file error."""
    try:
        figure.save(output_path)
    except OSError as error:
        raise click.FileError(str(output_path), error.strerror) from None
