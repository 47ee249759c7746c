"""Test the systemd unit in the manual and the Dockerfile, as far as is possible without running them."""

import configparser
import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
# The defaults of StartLimitBurst and StartLimitIntervalSec.
SYSTEMD_MAX_STARTS = 5
SYSTEMD_START_LIMIT_SECONDS = 10


def test_systemd_unit_restarts_below_the_start_limit_and_creates_private_files():
    (unit_text,) = re.findall(r"```ini\n(.*?)```", (ROOT / "docs/operating.md").read_text(), re.DOTALL)
    unit = configparser.ConfigParser()
    unit.read_string(unit_text)
    assert unit.getint("Service", "RestartSec") * SYSTEMD_MAX_STARTS > SYSTEMD_START_LIMIT_SECONDS
    assert 0o666 & ~int(unit["Service"]["UMask"], 8) == 0o600


def test_docker_user_owns_the_cache_directory_of_matplotlib():
    dockerfile = (ROOT / "Dockerfile").read_text()
    (cache_directory,) = re.findall(r"^ENV MPLCONFIGDIR=(\S+)$", dockerfile, re.MULTILINE)
    (owned_directories,) = re.findall(r"install -d -o beliefdb -g beliefdb (.*)", dockerfile)
    assert cache_directory in owned_directories.split()
