"""Define the `serve` command."""

import os
import sys

import click

from beliefdb.cli.database_options import database_option
lazy from beliefdb.observability import json_logging
lazy from beliefdb.server import runner

_MAX_DEFAULT_WORKERS = 4


def _get_default_worker_count() -> int:
    """Return the number of CPUs that this process can use, up to `_MAX_DEFAULT_WORKERS`."""
    cpu_count = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
    return min(cpu_count or 1, _MAX_DEFAULT_WORKERS)


@click.command("serve")
@database_option
@click.option(
    "--host",
    default="127.0.0.1",
    envvar="BELIEFDB_HOST",
    show_envvar=True,
    help="The address to listen on. A non-loopback address requires tokens.",
)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8000,
    envvar="BELIEFDB_PORT",
    show_envvar=True,
    help="The port to listen on. 0 selects a free port.",
)
@click.option(
    "--workers",
    "worker_count",
    type=click.IntRange(1),
    default=_get_default_worker_count,
    show_default=f"one per core, up to {_MAX_DEFAULT_WORKERS}",
    envvar="BELIEFDB_WORKERS",
    show_envvar=True,
    help="The number of worker processes.",
)
@click.option(
    "--log-level",
    type=click.Choice(["warning", "info"], case_sensitive=False),
    default="warning",
    envvar="BELIEFDB_LOG_LEVEL",
    show_envvar=True,
    help="The minimum level to log. info logs every request.",
)
def run_server(database: str, host: str, port: int, worker_count: int, log_level: str) -> None:
    """Migrate the database, then serve it over HTTP.

    Example: beliefdb serve --database postgresql://localhost/beliefs
    """
    os.environ[json_logging.LOG_LEVEL_ENV_VAR] = log_level
    runner.run_server(database, host, port, worker_count, click.echo)
