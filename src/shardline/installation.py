"""Telling the user what to install: an extra, or the full distribution in place of shardline-skinny."""

import json
from importlib import import_module, metadata
from importlib.util import find_spec
from types import ModuleType

from shardline.errors import InputError


class Extra:
    """An optional part of Shardline's installation, and the modules whose presence shows that it is installed."""

    def __init__(self, name: str, *modules: str) -> None:
        self.name = name
        self.modules = modules

    def require(self, purpose: str) -> None:
        """Raise an InputError that gives the install command, unless all the modules are there. None is imported."""
        if not all(_can_import(module) for module in self.modules):
            raise missing_extra(purpose, self.name)


def missing_extra(purpose: str, extra: str) -> InputError:
    url = _installed_from()
    if url:
        remedy = f'run `pip install "shardline[{extra}] @ {url}"`'
    else:
        remedy = f'run `pip install ".[{extra}]"` in a clone of Shardline'
    return InputError(f'{purpose} needs the "{extra}" extra: {remedy}')


def import_extra(module: str, purpose: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise missing_extra(purpose, extra) from error


def require_full(purpose: str) -> None:
    """Raise an InputError if only shardline-skinny is installed, with no data library beside it."""
    if _is_installed("shardline-skinny") and not _is_installed("apache-beam"):
        raise InputError(
            f"{purpose} needs the data libraries, and shardline-skinny only checks and compiles pipelines: "
            "run `pip install .` in a clone of Shardline, or run the step in one of its images"
        )


def _installed_from() -> str | None:
    """The URL of the wheel or the commit that Shardline came from, as its installer recorded it, with no login."""
    if not _is_installed("shardline"):
        return None
    origin = json.loads(metadata.distribution("shardline").read_text("direct_url.json") or "{}")
    if "vcs_info" in origin:
        return f"{origin['vcs_info']['vcs']}+{origin['url']}@{origin['vcs_info']['commit_id']}"
    if "archive_info" in origin:
        return origin["url"]
    return None


def _can_import(module: str) -> bool:
    try:
        return find_spec(module) is not None
    except ModuleNotFoundError:  # The package above it is missing.
        return False


def _is_installed(distribution: str) -> bool:
    try:
        metadata.distribution(distribution)
    except metadata.PackageNotFoundError:
        return False
    return True
