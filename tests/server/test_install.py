"""Test the installed package without its checkout, where it must use its bundled migrations."""

import shutil
import site
import sys
from pathlib import Path

import pytest

from tests.support.server import Server, run_command

PROJECT_ROOT = Path(__file__).parents[2]


def run_checked_command(*command, cwd=None):
    result = run_command(*command, cwd=cwd)
    assert result.returncode == 0, result.stdout + result.stderr


def copy_project(destination):
    for directory_name in ("service", "migrations", "examples"):
        shutil.copytree(
            PROJECT_ROOT / directory_name,
            destination / directory_name,
            ignore=shutil.ignore_patterns("__pycache__"),
        )
    for file_name in ("pyproject.toml", "README.md"):
        shutil.copy(PROJECT_ROOT / file_name, destination)


def build_wheel(source_directory):
    """Build a wheel from the source distribution, as a release does, and return its path."""
    run_checked_command(sys.executable, "-m", "build", "--no-isolation", cwd=source_directory)
    return str(next(source_directory.glob("dist/*.whl")))


def create_git_repository(source_directory):
    """Commit `source_directory` to a new repository, and return its pip URL."""
    git_options = ("-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false")
    for arguments in (("init",), ("add", "."), ("commit", "--message=copy")):
        run_checked_command("git", *git_options, *arguments, cwd=source_directory)
    return f"git+file://{source_directory}"


@pytest.mark.parametrize("build_requirement", [build_wheel, create_git_repository], ids=["wheel", "git_url"])
def test_installed_package_serves_requests(tmp_path, build_requirement):
    source_directory = tmp_path / "source"
    install_directory = tmp_path / "installed"
    copy_project(source_directory)
    requirement = build_requirement(source_directory)
    pip_options = ("--no-deps", "--no-index", "--no-build-isolation", f"--target={install_directory}")
    run_checked_command(sys.executable, "-m", "pip", "install", *pip_options, requirement)
    shutil.rmtree(source_directory)

    # -S skips the checkout's editable install, and PYTHONPATH restores only the dependencies.
    command = (sys.executable, "-S", install_directory / "bin/beliefdb")
    python_path = ":".join([str(install_directory), *site.getsitepackages()])
    with Server(command=command, cwd=tmp_path, PYTHONPATH=python_path) as server:
        body = {"name": "b", "family": "normal", "prior": "flat"}
        status, _ = server.request_json("POST", "/v1/beliefs", body)
        assert status == 201
