"""Finding the installed plug-ins through entry points. Shardline's own are listed there like anyone's."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from typing import ClassVar, TypeVar

from shardline.errors import InputError, unknown

_GROUP_PREFIX = "shardline."
_OWN_DISTRIBUTIONS = ("shardline", "shardline-skinny")


class Plugin:
    """The base of every class that an entry point names.

    Its module must import without any data or model library, since a scheduler checks pipeline files and has none.
    """

    name: ClassVar[str]
    """What a pipeline file calls it. Its entry point has the same name."""


class PluginError(InputError):
    """An installed plug-in cannot be used."""


P = TypeVar("P", bound=Plugin)


@dataclass(frozen=True, eq=False)
class Registry(Mapping[str, type[P]]):
    """The plug-ins of one kind, by name. Each is imported when it is first asked for."""

    group: str
    """The group of entry points, like `shardline.ops`."""
    noun: str
    """What messages call one of them."""
    base: type[P]

    def named(self, name: str) -> type[P]:
        """The plug-in that a user has named. An unknown name is a ValueError that suggests the nearest."""
        if name not in self:
            raise ValueError(unknown(self.noun, name, self))
        return self[name]

    def outside_package(self, name: str) -> str | None:
        """The package that adds a plug-in, or None if it is one of Shardline's own."""
        package = _package(_entry_points(self.group)[name][0])
        return None if package in _OWN_DISTRIBUTIONS else package

    def __getitem__(self, name: str) -> type[P]:
        entry_point, *rivals = _entry_points(self.group)[name]
        if rivals:
            packages = f"{_package(entry_point)} and {_package(rivals[0])}"
            raise PluginError(f"{packages} both add the {self.noun} {name!r}; uninstall one of them")

        try:
            plugin = entry_point.load()
        except Exception as error:
            raise self._unusable(entry_point, f"does not load: {type(error).__name__}: {error}") from error

        if not isinstance(plugin, type) or not issubclass(plugin, self.base):
            raise self._unusable(entry_point, f"must be a subclass of {self.base.__name__}")
        if getattr(plugin, "name", None) != name:
            raise self._unusable(entry_point, f'must have `name = "{name}"`, like its entry point')
        return plugin

    def __contains__(self, name: object) -> bool:
        return name in _entry_points(self.group)

    def __iter__(self) -> Iterator[str]:
        return iter(sorted(_entry_points(self.group)))

    def __len__(self) -> int:
        return len(_entry_points(self.group))

    def _unusable(self, entry_point: metadata.EntryPoint, problem: str) -> PluginError:
        plugin = f"the {self.noun} {entry_point.name!r} of {_package(entry_point)} ({entry_point.value})"
        return PluginError(f"{plugin} {problem}")


@cache
def outside_packages() -> dict[str, str]:
    """The version of each installed package, other than Shardline, that has plug-ins."""
    packages = {entry_point.dist for entry_point in _installed() if entry_point.dist}
    versions = {package.name: package.version for package in packages}
    return {name: versions[name] for name in sorted(versions) if name not in _OWN_DISTRIBUTIONS}


@cache
def _installed() -> list[metadata.EntryPoint]:
    everything = metadata.entry_points()
    groups = [group for group in sorted(everything.groups) if group.startswith(_GROUP_PREFIX)]
    return [entry_point for group in groups for entry_point in everything.select(group=group)]


@cache
def _entry_points(group: str) -> dict[str, list[metadata.EntryPoint]]:
    """By name. Entry points that name the same class count once, as those of our two distributions do."""
    distinct = {(entry.name, entry.value): entry for entry in _installed() if entry.group == group}
    by_name: dict[str, list[metadata.EntryPoint]] = {}
    for entry_point in distinct.values():
        by_name.setdefault(entry_point.name, []).append(entry_point)
    return by_name


def _package(entry_point: metadata.EntryPoint) -> str:
    return entry_point.dist.name if entry_point.dist else entry_point.module
