"""Parse the value of `--database`: a file name, an SQLAlchemy URL, or a connection string of libpq.

No message quotes a Postgres value or its parser's error, because either can contain a password.
"""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError
lazy import psycopg

from beliefdb.errors import StartupError, format_value

_EXPECTED_FORMATS = (
    "expected a file name, sqlite:///FILE, postgresql://USER:PASSWORD@HOST/DATABASE "
    "or 'host=HOST dbname=DATABASE'"
)
_UNPARSABLE_MESSAGE = f"the database URL cannot be parsed; {_EXPECTED_FORMATS}"

_POSTGRES_SCHEME_PATTERN = re.compile(r"\s*postgres(ql)?(\+\w+)?:", re.IGNORECASE)
_KEYWORD_PATTERN = re.compile(r"(?:^|[\s;'\"])(\w+)\s*=")
_PORT_LIST_PATTERN = re.compile(r"[0-9,]*")
_SECRET_PARAMETERS = (
    "password",
    "sslpassword",
    "oauth_client_secret",
    "scram_client_key",
    "scram_server_key",
)


class PostgresTarget(NamedTuple):
    """Hold libpq's connection `parameters`, and an `address` to display that contains no secret."""

    parameters: dict[str, Any]
    address: str


def parse_database_url(database_url: str) -> Path | PostgresTarget:
    """Return the SQLite file or the Postgres database that `database_url` names, or raise `StartupError`."""
    if scheme := _POSTGRES_SCHEME_PATTERN.match(database_url):
        return _parse_postgres_url(f"postgresql:{database_url[scheme.end() :]}")
    if _has_libpq_keyword(database_url):
        return _parse_connection_string(database_url)
    if database_url and database_url != ":memory:" and "://" not in database_url:
        return Path(database_url)
    try:
        url = make_url(database_url)
    except ArgumentError, ValueError:
        raise StartupError(_UNPARSABLE_MESSAGE) from None
    if url.get_backend_name() != "sqlite":
        raise StartupError(
            f"the database URL has the unsupported scheme {format_value(url.drivername)}; {_EXPECTED_FORMATS}"
        )
    if url.database in (None, "", ":memory:") or url.host or url.query:
        raise StartupError(
            f"the database {format_value(database_url)} is not a plain file path; {_EXPECTED_FORMATS}"
        )
    return Path(str(url.database))


def _has_libpq_keyword(database_url: str) -> bool:
    """Return whether `database_url` assigns a parameter of libpq anywhere, and does not start as a path."""
    keywords = _KEYWORD_PATTERN.findall(database_url)
    if not keywords or database_url.startswith(("/", ".", "~", "sqlite:")):
        return False
    libpq_keywords = {option.keyword.decode() for option in psycopg.pq.Conninfo.parse(b"")}
    return any(keyword.lower() in libpq_keywords for keyword in keywords)


def _parse_postgres_url(database_url: str) -> PostgresTarget:
    """Parse a URL with SQLAlchemy, which accepts an unescaped password, or else with libpq.

    Only libpq accepts a list of hosts or a percent-encoded socket directory before the path.
    """
    with suppress(ArgumentError, ValueError):
        url = make_url(database_url)
        if not set(url.host or "") & {",", "%"}:
            return _convert_url(url)
    return _parse_connection_string(database_url)


def _convert_url(url: URL) -> PostgresTarget:
    """Return the connection parameters and the address of `url`."""
    dialect = url.set(drivername="postgresql+psycopg").get_dialect()()
    _, parameters = dialect.create_connect_args(url)
    address = url.difference_update_query(_SECRET_PARAMETERS).render_as_string(hide_password=True)
    return PostgresTarget(dict(parameters), address)


def _parse_connection_string(connection_string: str) -> PostgresTarget:
    """Parse a URL or a list of KEYWORD=VALUE pairs with libpq."""
    try:
        parameters = psycopg.conninfo.conninfo_to_dict(connection_string)
    except psycopg.ProgrammingError, UnicodeError:
        raise StartupError(_UNPARSABLE_MESSAGE) from None
    public_parameters = {name: value for name, value in parameters.items() if name not in _SECRET_PARAMETERS}
    # A wrong separator or an unescaped character moves part of the password into another parameter.
    has_valid_port = _PORT_LIST_PATTERN.fullmatch(str(parameters.get("port", "")))
    has_misplaced_password = "@" in str(parameters.get("host", ""))[1:] or any(
        "password=" in str(value).lower() for value in public_parameters.values()
    )
    if not has_valid_port or has_misplaced_password:
        raise StartupError(_UNPARSABLE_MESSAGE)
    return PostgresTarget(parameters, psycopg.conninfo.make_conninfo("", **public_parameters))
