"""The example package, built and installed as a user's would be. Only the tests' child processes see it."""

import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def install():
    """Installs folders of the repository as packages, without their dependencies."""

    def run(destination, *folders):
        command = [sys.executable, "-m", "uv", "--quiet", "pip", "install", "--no-deps", "--no-build-isolation"]
        packages = [REPOSITORY / folder for folder in folders]
        subprocess.run(
            [*command, "--no-cache", "--python", sys.executable, "--target", destination, *packages], check=True
        )

    return run


@pytest.fixture(scope="session")
def site(install, tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    install(folder, "examples/plugin")
    return folder


@pytest.fixture(scope="session")
def environment(site):
    """The variables of a process that has the example installed."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return os.environ | {"PYTHONPATH": str(site), "PATH": path}


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    """A copy of the example's pipeline file, beside its rows."""
    example = REPOSITORY / "examples/plugin"
    folder = tmp_path_factory.mktemp("accounts")
    runpy.run_path(str(example / "accounts.py"))["write_accounts"](folder / "accounts.fwf")
    return Path(shutil.copy(example / "pipeline.yaml", folder))
