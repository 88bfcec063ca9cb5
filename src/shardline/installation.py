"""Telling the user what to install: an extra, or the full distribution in place of shardline-skinny."""

from importlib import metadata
from importlib.util import find_spec

from shardline.errors import InputError, missing_extra


class Extra:
    """An optional part of Shardline's installation, and the modules whose presence shows that it is installed."""

    def __init__(self, name: str, *modules: str) -> None:
        self.name = name
        self.modules = modules

    def require(self, purpose: str) -> None:
        """Raise an InputError that gives the install command, unless all the modules are there. None is imported."""
        if not all(_can_import(module) for module in self.modules):
            raise missing_extra(purpose, self.name)


def require_full(purpose: str) -> None:
    """Raise an InputError if only shardline-skinny is installed, with no data library beside it."""
    if _is_installed("shardline-skinny") and not _is_installed("apache-beam"):
        raise InputError(
            f"{purpose} needs the data libraries, and shardline-skinny only checks and compiles pipelines: "
            "run `pip install .` in a clone of Shardline, or run the step in one of its images"
        )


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
