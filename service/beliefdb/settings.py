"""Define the environment variables and default locations of the database, the server and data files."""

import os
from functools import lru_cache
from ipaddress import ip_address
from pathlib import Path

DATABASE_ENV_VAR = "BELIEFDB_DATABASE"
URL_ENV_VAR = "BELIEFDB_URL"
TOKEN_ENV_VAR = "BELIEFDB_TOKEN"

DEFAULT_DATABASE = "beliefs.db"
DEFAULT_URL = "http://127.0.0.1:8000"

# Messages suggest this command when a token is required.
CREATE_TOKEN_COMMAND = "beliefdb token create NAME --rights admin"


def get_data_directory(directory_name: str) -> Path:
    """Return the path of a data directory: inside the package in a wheel, or at the root of a checkout."""
    package_directory = Path(__file__).parent
    packaged_path = package_directory / directory_name
    if packaged_path.is_dir():
        return packaged_path
    return package_directory.parents[1] / directory_name


def get_database_url() -> str:
    """Return the database URL or file name from the environment, or else the default."""
    return os.environ.get(DATABASE_ENV_VAR) or DEFAULT_DATABASE


@lru_cache(maxsize=64)
def is_loopback(host: str) -> bool:
    """Return whether `host` is "localhost" or a loopback IP address, including an IPv4-mapped one."""
    try:
        return ip_address(host.removeprefix("::ffff:")).is_loopback
    except ValueError:
        return host.lower() == "localhost"
