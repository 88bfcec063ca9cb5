"""Telling the user of shardline-skinny that a command needs the full distribution."""

from importlib import metadata

from shardline.errors import InputError


def require_full(purpose: str) -> None:
    """Raise an InputError if only shardline-skinny is installed, with no data library beside it."""
    if _is_installed("shardline-skinny") and not _is_installed("apache-beam"):
        raise InputError(
            f"{purpose} needs the data libraries, and shardline-skinny only checks and compiles pipelines: "
            "run `pip install .` in a clone of Shardline, or run the step in one of its images"
        )


def _is_installed(distribution: str) -> bool:
    try:
        metadata.distribution(distribution)
    except metadata.PackageNotFoundError:
        return False
    return True
