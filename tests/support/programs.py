"""Installing the real servers that tests run against, when a test first needs one."""

import fcntl
import os
import re
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

TOOLS = Path(os.environ.get("SHARDLINE_TEST_TOOLS") or Path(__file__).parents[2] / ".tools")


def unavailable(reason):
    """Skip the test, except in CI, where every server must be there."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def conda(*packages):
    """The prefix of an environment with these conda-forge packages."""
    prefix = TOOLS / packages[0].partition("=")[0]
    with _installing():
        if not (prefix / ".done").exists():
            if not shutil.which("micromamba"):
                unavailable(f"installing {packages[0]} needs micromamba on the PATH")
            shutil.rmtree(prefix, ignore_errors=True)
            _install(["micromamba", "create", "--yes", "--quiet", "-p", prefix, "-c", "conda-forge", *packages])
            (prefix / ".done").touch()
    return prefix


def pypi(*packages):
    """The site-packages of an environment with these packages alone, without what they depend on."""
    return next(_environment(sys.executable, packages, "--no-deps").glob("lib/*/site-packages"))


def python_with(*packages):
    """A Python of its own for an emulator, whose needs conflict with ours."""
    return _environment(conda("python=3.13") / "bin/python", packages, "--compile-bytecode") / "bin/python"


def _environment(python, packages, option):
    prefix, uv = TOOLS / re.match(r"[\w-]+", packages[0])[0], [sys.executable, "-m", "uv"]
    with _installing():
        if not (prefix / ".done").exists():
            _install([*uv, "venv", "--clear", "--python", python, prefix])
            _install([*uv, "pip", "install", option, "--python", prefix, *packages])
            (prefix / ".done").touch()
    return prefix


def debian(*packages):
    """Make sure that these Debian packages are installed."""
    if not shutil.which("dpkg-query"):
        unavailable(f"{packages[0]} is installed with apt, which is not here")
    with _installing():
        found = subprocess.run(["dpkg-query", "-Wf", "${db:Status-Status} ", *packages], capture_output=True, text=True)
        if found.stdout.split() == ["installed"] * len(packages):
            return
        if os.geteuid() != 0:
            unavailable(f"install these first: sudo apt-get install {' '.join(packages)}")
        subprocess.run(["apt-get", "update", "-qq"], capture_output=True)
        _install(["apt-get", "install", "-yqq", "--no-install-recommends", *packages])


def go(package):
    """The program that a Go package builds, given as PATH@VERSION. It is linked statically."""
    path, _, version = package.partition("@")
    name = path.rpartition("/")[2]
    program = TOOLS / f"{name}-{version}" / name
    with _installing():
        if not program.exists():
            if not shutil.which("go"):
                unavailable(f"building {name} needs go on the PATH")
            _install(["env", "CGO_ENABLED=0", f"GOBIN={program.parent}", "go", "install", package])
    return program


def npm(package):
    """The folder with the programs of an npm package, given as NAME@VERSION."""
    prefix = TOOLS / package.replace("@", "-")
    with _installing():
        if not (prefix / ".done").exists():
            if not shutil.which("npm"):
                unavailable(f"installing {package} needs npm on the PATH")
            _install(["npm", "install", "--ignore-scripts", "--no-audit", "--no-fund", "--prefix", prefix, package])
            (prefix / ".done").touch()
    return prefix / "node_modules/.bin"


def maven(pom):
    """A folder with the jars that a Maven project depends on."""
    folder = TOOLS / pom.stem
    installed = folder / "pom.xml"
    with _installing():
        if not installed.exists() or installed.read_text() != pom.read_text():
            if not shutil.which("mvn"):
                unavailable(f"installing {pom.stem} needs mvn and java on the PATH")
            shutil.rmtree(folder, ignore_errors=True)
            copy = ["dependency:copy-dependencies", "-Dmdep.prependGroupId", f"-DoutputDirectory={folder}"]
            errors_to_stderr = "-Dorg.slf4j.simpleLogger.logFile=System.err"
            _install(["mvn", "--batch-mode", "--quiet", errors_to_stderr, *copy, "--file", pom])
            shutil.copy(pom, installed)
    return folder


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def accepts_connections(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def wait_until(ready, what, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := ready()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.02)
    return result


@contextmanager
def serving(command, port, log, **options):
    """Run a server for the length of the block, which starts once its loopback port answers."""
    with open(log, "wb") as output:
        process = subprocess.Popen(command, stdout=output, stderr=subprocess.STDOUT, **options)

    def answers():
        assert process.poll() is None, Path(log).read_text()
        return accepts_connections(port)

    try:
        wait_until(answers, command[0], 300)
        yield process
    finally:
        process.terminate()
        try:
            process.wait(20)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


@contextmanager
def _installing():
    TOOLS.mkdir(exist_ok=True)
    with open(TOOLS / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _install(command):
    environment = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    if done.returncode:
        unavailable(f"{command[0]} could not install {command[-1]}: {done.stderr[-500:]}")
