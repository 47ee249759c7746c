"""Define the commands for statistical questions. None of them writes."""

import json
import shlex
from collections import Counter
from typing import Any

import click

from beliefdb.cli.client_options import CommandResult, with_client
from beliefdb.cli.shared_options import (
    family_option,
    known_option,
    level_option,
    model_option,
    multi_belief_options,
    name_argument,
    parameter_option,
    period_option,
    prediction_options,
    version_option,
    view_options,
)
from beliefdb.errors import format_value
from beliefdb.schemas.display_names import get_display_name
lazy from beliefdb.client import Client
lazy from beliefdb.client.comparison_formatting import tabulate_comparison
lazy from beliefdb.client.formatting import (
    TextTable,
    format_inline,
    format_interval,
    format_number,
    format_percent,
    tabulate_probabilities,
    tabulate_ranking,
    tabulate_trend,
)
lazy from beliefdb.client.session import get_belief_path
lazy from beliefdb.schemas.responses import ProbabilityResponse
lazy from beliefdb.validation.json_decoder import convert_list

_MODEL_FOOTNOTES = {
    "constant": [],
    "dynamic": ["This uses the dynamic model, in which the parameter varies over time."],
}
# A log Bayes factor of 3 is a factor of about 20, the conventional threshold for strong evidence.
_MIN_LOG_BAYES_FACTOR_FOR_CHANGE = 3
_MAX_LOG_BAYES_FACTOR_FOR_NO_CHANGE = -1

_goal_option = click.option(
    "--goal", type=click.Choice(["max", "min"]), default="max", help="Whether high or low values come first."
)


@click.command("probability")
@name_argument
@click.option("--above", type=float, help="The lower bound of the range.")
@click.option("--below", type=float, help="The upper bound of the range.")
@parameter_option
@model_option
@version_option
@view_options
@with_client()
def compute_probability(client: Client, name: str, **options: Any) -> CommandResult:
    """Compute the probability that a parameter is in a range.

    Example: beliefdb probability sepsis --above 0.3
    """
    # `client.probability` returns only the number, and the output needs the receipt and the model too.
    response = client.session.get_json(ProbabilityResponse, get_belief_path(name, "/probability"), **options)
    event = get_display_name(response.display, response.parameter)
    if bounds := _format_bounds({"above": options["above"], "below": options["below"]}):
        event += f" is {bounds}"
    statement = f"P({event}) = {format_number(response.probability)}"
    return response, TextTable([statement], footnotes=_MODEL_FOOTNOTES[response.model])


@click.command("predict")
@name_argument
@prediction_options
@click.option("--at-least", type=float, help="Also show the probability of this value or more.")
@click.option("--at-most", type=float, help="Also show the probability of this value or less.")
@parameter_option
@model_option
@version_option
@view_options
@with_client()
def predict_data(client: Client, name: str, **options: Any) -> CommandResult:
    """Summarize the predictive distribution of future data.

    Example: beliefdb predict sepsis --trials 20 --at-least 6
    """
    prediction = client.predict(name, **options)
    if prediction.probabilities is not None:
        footnotes = [f"All others: {format_number(prediction.rest)}"] if prediction.rest else []
        table = tabulate_probabilities("next outcome", prediction.probabilities, footnotes=footnotes)
        return prediction, table
    header = ["mean", "sd", f"{format_percent(prediction.level or 0)} interval"]
    row = [
        format_number(prediction.mean, prediction.interval),
        format_number(prediction.sd),
        format_interval(prediction.interval),
    ]
    if bounds := _format_bounds({"at least": options["at_least"], "at most": options["at_most"]}):
        header.append(f"probability of {bounds}")
        row.append(format_number(prediction.probability))
    return prediction, TextTable(
        [prediction.subject] if prediction.subject else [], header, [row], _MODEL_FOOTNOTES[prediction.model]
    )


@click.command("trend")
@name_argument
@period_option
@model_option
@version_option
@view_options
@with_client()
def show_trend(client: Client, name: str, **options: Any) -> CommandResult:
    """Show the current level, and each period's data against its prediction.

    Example: beliefdb trend demo:semmelweis --period year
    """
    trend = client.trend(name, **options)
    return trend, tabulate_trend(trend)


@click.command("changepoint")
@name_argument
@click.option("--limit", type=int, default=5, help="The number of most probable times to show.")
@model_option
@version_option
@view_options
@with_client()
def find_changepoint(client: Client, name: str, **options: Any) -> CommandResult:
    """Estimate when a belief's data changed, assuming a single change.

    Example: beliefdb changepoint demo:semmelweis
    """
    response = client.changepoint(name, **options)
    footnote = f"The log Bayes factor of a change against none is {format_number(response.log_bayes_factor)}."
    log_bayes_factor = response.log_bayes_factor
    if log_bayes_factor is not None and log_bayes_factor <= _MIN_LOG_BAYES_FACTOR_FOR_CHANGE:
        finding = "The data shows no change beyond ordinary variation."
        if log_bayes_factor > _MAX_LOG_BAYES_FACTOR_FOR_NO_CHANGE:
            finding = "The search finds no change with confidence, but the data cannot rule one out."
        return response, TextTable([finding], footnotes=[footnote])
    header = ["first time after the change", "probability"]
    rows = [
        [format_inline(change.observed_at), format_number(change.probability)] for change in response.changes
    ]
    return response, TextTable(header=header, rows=rows, footnotes=[footnote])


def _parse_allocation(
    context: click.Context, option: click.Parameter, assignments: tuple[str, ...]
) -> dict[str, float] | None:
    """Parse the NAME=SHARE `assignments` of --allocation. A name can contain an equals sign."""
    shares: dict[str, float] = {}
    for assignment in assignments:
        name, _, share = assignment.rpartition("=")
        if not name or name in shares:
            raise click.BadParameter(f"{format_value(assignment)} is not NAME=SHARE, or repeats a name")
        try:
            shares[name] = float(share)
        except ValueError:
            raise click.BadParameter(f"the share is {format_value(share)}; expected a number") from None
    return shares or None


@click.command("compare")
@multi_belief_options
@_goal_option
@parameter_option
@click.option("--control", metavar="NAME", help="The belief to set the others against.  [default: the first]")
@click.option(
    "--allocation",
    metavar="NAME=SHARE",
    multiple=True,
    callback=_parse_allocation,
    help="A belief's planned share of the units, to check the sample sizes. Repeat it for every belief.",
)
@click.option("--margin", type=float, help="The largest difference at which beliefs count as equivalent.")
@view_options
@with_client()
def compare_beliefs(
    client: Client, names: tuple[str, ...], prefix: str | None, **options: Any
) -> CommandResult:
    """Compare beliefs, and decide whether one is the best.

    Example: beliefdb compare demo:ab:control demo:ab:variant
    """
    _validate_selection(names, prefix, options["labels"])
    comparison = client.compare(names or None, prefix=prefix, **options)
    return comparison, tabulate_comparison(comparison)


@click.command("rank")
@multi_belief_options
@_goal_option
@view_options
@with_client()
def rank_beliefs(client: Client, names: tuple[str, ...], prefix: str | None, **options: Any) -> CommandResult:
    """Rank beliefs with shrinkage, and flag the outliers.

    Example: beliefdb rank --prefix demo:hospital:
    """
    _validate_selection(names, prefix, options["labels"])
    ranking = client.rank(names or None, prefix=prefix, **options)
    return ranking, tabulate_ranking(ranking)


@click.command("choose")
@multi_belief_options
@_goal_option
@parameter_option
@click.option(
    "--x", metavar="NUMBERS", help="The feature values at which to compare regressions, as in 1,2.5."
)
@click.option("--n", "-n", type=int, default=1, help="The number of independent choices.")
@click.option("--seed", type=int, help="The random seed, which reproduces the choices.")
@click.option("--propensity", is_flag=True, help="Also show each belief's probability of being chosen.")
@view_options
@with_client()
def choose_beliefs(
    client: Client, names: tuple[str, ...], x: str | None, propensity: bool, **options: Any
) -> CommandResult:
    """Choose a belief by Thompson sampling.

    Example: beliefdb choose --prefix demo:ab: --propensity
    """
    _validate_selection(names, options["prefix"], options["labels"])
    response = client.choose(
        names or None,
        x=None if x is None else convert_list(x, float, "x"),
        include=["propensity"] if propensity else [],
        **options,
    )
    if response.propensities is None:
        return response, TextTable(preamble=response.choices)
    counts = Counter(response.choices)
    rows = [[name, str(counts[name]), format_number(value)] for name, value in response.propensities.items()]
    return response, TextTable(header=["belief", "times chosen", "propensity"], rows=rows)


@click.command("elicit")
@family_option
@click.option(
    "--interval", type=float, nargs=2, metavar="LOW HIGH", help="The prior's credible interval at --level."
)
@level_option
@click.option("--mean", type=float, help="The prior's mean. Use with --sd or --sample-size, not --interval.")
@click.option("--sd", type=float, help="The prior's standard deviation.")
@click.option("--sample-size", type=float, help="The prior's effective sample size.")
@click.option("--nonzero-probability", type=float, help="The expected share of nonzero values.")
@click.option(
    "--robust", type=float, metavar="WEIGHT", help="Mix in a vague prior with this weight, for robustness."
)
@known_option
@with_client()
def elicit_prior(client: Client, family: str, **statement: Any) -> CommandResult:
    """Find the prior that matches an interval, or a mean and a spread.

    Example: beliefdb elicit --family beta_binomial --interval 0.05 0.3 --level 0.9
    """
    response = client.elicit(family, **statement)
    create_flags = _format_flags({"family": family, "prior": response.prior, "known": statement["known"]})
    sample_size = format_number(response.effective_sample_size)
    footnotes = [f"Effective sample size: {sample_size} ({response.sample_size_definition})"]
    if response.elir_sample_size is not None:
        footnotes.append(f"By expected local information ratio: {format_number(response.elir_sample_size)}")
    return response, TextTable([create_flags], footnotes=footnotes)


def _validate_selection(names: tuple[str, ...], prefix: str | None, labels: dict[str, str] | None) -> None:
    """Raise a usage error unless there are either at least two `names`, or a `prefix` or `labels`."""
    if bool(names) == (prefix is not None or labels is not None):
        raise click.UsageError("expected either the NAMES of beliefs, or --prefix or --label")
    if len(names) == 1:
        raise click.UsageError(
            f"NAMES has one name; expected at least two, or --prefix {format_value(names[0])} to select "
            "every belief that starts with it"
        )


def _format_bounds(bounds: dict[str, float | None]) -> str:
    """Return a phrase such as "above 1 and below 2" for the `bounds` that are not None."""
    return " and ".join(
        f"{relation} {format_inline(bound)}" for relation, bound in bounds.items() if bound is not None
    )


def _format_flags(values_by_flag: dict[str, Any]) -> str:
    """Format the non-empty values as command-line flags that can be pasted into a shell."""
    flags = []
    for flag, value in values_by_flag.items():
        if value:
            argument = value if isinstance(value, str) else shlex.quote(json.dumps(value))
            flags.append(f"--{flag} {argument}")
    return " ".join(flags)
