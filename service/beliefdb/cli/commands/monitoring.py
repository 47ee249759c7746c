"""Define the commands that check and aggregate many beliefs."""

from typing import Any

import click

from beliefdb.cli.client_options import CommandResult, with_client
from beliefdb.cli.shared_options import (
    PRIOR_HELP,
    ParametersType,
    label_option,
    model_option,
    multi_belief_options,
    parameter_option,
    view_options,
)
lazy from beliefdb.client import Client
lazy from beliefdb.client.monitoring_models import tabulate_aggregation, tabulate_checks

_FIRING_EXIT_CODE = 4


@click.command("check")
@click.argument("prefix_argument", metavar="[PREFIX]", required=False)
@click.option("--prefix", help="Select the beliefs whose names start with this, as PREFIX does.")
@label_option
@click.option("--above", type=float, help="Fire above this limit, instead of using the stored rules.")
@click.option("--below", type=float, help="Fire below this limit, instead of using the stored rules.")
@click.option(
    "--probability", type=float, help="Fire from this probability of passing the limit.  [default: 0.95]"
)
@click.option(
    "--min-count", type=float, help="The trials, events or values that a result needs.  [default: 1]"
)
@parameter_option
@model_option
@click.option("--all", "includes_ok", is_flag=True, help="Also list the checks that are ok.")
@view_options
@with_client()
def check_beliefs(
    client: Client, prefix_argument: str | None, prefix: str | None, includes_ok: bool, **options: Any
) -> CommandResult:
    """Evaluate alert rules, and exit with 4 if any is firing.

    Otherwise, it exits with 1 if a rule cannot be evaluated, or if there is nothing to check.

    Example: beliefdb check demo:hospital: --above 0.2
    """
    if prefix_argument is not None and prefix is not None:
        raise click.UsageError("PREFIX and --prefix are both set; expected one of them")
    report = client.checks(prefix_argument or prefix, **options)
    if not report.checks:
        if report.skipped_count:
            raise click.ClickException(
                "no selected belief has an alert rule; store one, or pass --above or --below"
            )
        raise click.ClickException("no belief matches the selection, so nothing was checked")
    failure_code = 1 if any(check.error for check in report) else 0
    return report, tabulate_checks(report, includes_ok), _FIRING_EXIT_CODE if report.firing else failure_code


@click.command("aggregate")
@multi_belief_options
@click.option(
    "--by",
    "group_by",
    multiple=True,
    metavar="KEY",
    help="Make a group for each value of this label. Repeatable.",
)
@click.option(
    "--prior", type=ParametersType(), help=f"{PRIOR_HELP}  [default: the prior that the beliefs share]"
)
@parameter_option
@view_options
@with_client()
def aggregate_beliefs(client: Client, names: tuple[str, ...], **options: Any) -> CommandResult:
    """Sum the data of many beliefs, by the values of their labels.

    Example: beliefdb aggregate --prefix demo:hospital: --prior flat
    """
    aggregation = client.aggregate(names or None, **options)
    return aggregation, tabulate_aggregation(aggregation)
