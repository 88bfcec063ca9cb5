"""Telling the user what to install: an extra, or the full distribution in place of shardline-skinny."""

import json
from importlib import import_module, metadata
from importlib.util import find_spec
from types import ModuleType

from shardline.errors import InputError

_FULL = "shardline"
_SKINNY = "shardline-skinny"
_FOLDERS_IN_CLONE = {_FULL: ".", _SKINNY: "./skinny"}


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
    is_for_skinny = _is_installed(_SKINNY) and extra in metadata.metadata(_SKINNY).get_all("Provides-Extra", [])
    remedy = _how_to_install(_SKINNY if is_for_skinny else _FULL, f"[{extra}]")
    return InputError(f'{purpose} needs the "{extra}" extra: {remedy}')


def import_extra(module: str, purpose: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise missing_extra(purpose, extra) from error


def require_full(purpose: str) -> None:
    """Raise an InputError if only shardline-skinny is installed, with no data library beside it."""
    if _is_installed(_SKINNY) and not _is_installed("apache-beam"):
        raise InputError(
            f"{purpose} needs the data libraries, and shardline-skinny only checks and compiles pipelines: "
            f"{_how_to_install(_FULL)}, or run the step in one of its images"
        )


def _how_to_install(distribution: str, extras: str = "") -> str:
    """The advice to install one of the two distributions, from where the present one came."""
    # The two hold the same files, so removing the small one afterwards would break the full one.
    replaces_skinny = distribution == _FULL and _is_installed(_SKINNY)
    first = f"pip uninstall --yes {_SKINNY} && " if replaces_skinny else ""

    url = _url_of(distribution)
    if url:
        return f'run `{first}pip install "{distribution}{extras} @ {url}"`'
    return f'run `{first}pip install "{_FOLDERS_IN_CLONE[distribution]}{extras}"` in a clone of Shardline'


def _url_of(distribution: str) -> str | None:
    """A wheel's or a commit's URL with no login, going by what the installer recorded of the present distribution."""
    present = _SKINNY if _is_installed(_SKINNY) else _FULL
    if not _is_installed(present):
        return None

    origin = json.loads(metadata.distribution(present).read_text("direct_url.json") or "{}")
    if "vcs_info" in origin:
        commit = f"{origin['vcs_info']['vcs']}+{origin['url']}@{origin['vcs_info']['commit_id']}"
        return f"{commit}#subdirectory=skinny" if distribution == _SKINNY else commit
    if "archive_info" in origin and distribution == present:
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
