"""Define the options that set a belief's metadata, which `create` and `metadata` share."""

import click

from beliefdb.cli.shared_options import ParametersType, compose_decorators
from beliefdb.errors import format_value


def _parse_display_options(
    _context: click.Context, _parameter: click.Parameter, texts: tuple[str, ...]
) -> dict[str, str] | None:
    """Parse the values of --display, each FIELD=NAME, or return None if there are none."""
    display: dict[str, str] = {}
    for text in texts:
        field, separator, display_name = text.partition("=")
        if not separator or field in display:
            raise click.UsageError(f"--display is {format_value(text)}; expected FIELD=NAME, once per field")
        display[field] = display_name
    return display or None


def _check_alert_option(_context: click.Context, _parameter: click.Parameter, alert: object) -> object:
    """Return `alert`, after checking that it was parsed as fields."""
    if alert is None:
        return None
    if not isinstance(alert, dict):
        raise click.UsageError(f"--alert is {format_value(alert)}; expected fields, such as above=0.1")
    # A category can have a name such as 404, which is parsed as a number.
    return alert | {"parameter": str(alert["parameter"])} if type(alert.get("parameter")) is int else alert


metadata_options = compose_decorators(
    click.option("--description", help="What the belief is about."),
    click.option(
        "--display",
        multiple=True,
        metavar="FIELD=NAME",
        callback=_parse_display_options,
        help="A name to show for a field, such as trials=admissions. Can be repeated.",
    ),
    click.option(
        "--alert",
        type=ParametersType(),
        callback=_check_alert_option,
        help="The rule for `beliefdb check`, such as above=0.1,probability=0.95.",
    ),
)
