"""A source's column names: making them distinct, choosing among them, and checking those that the settings name."""

import itertools
from collections.abc import Collection, Sequence

from shardline.errors import InputError, SettingError, unknown
from shardline.spec.source import SourceSettings

UNNAMED = "unnamed_"
"""With its number, the name of a column that has none."""

_MOST_LISTED = 5
_MOST_ABSENCE_NOTICES = 3


def distinct(names: Sequence[str]) -> tuple[str, ...]:
    """The names, with blank ones made up and repeated ones numbered. A new name is never one that was given."""
    given_names = set(names)
    suffixes = {name: itertools.count(2) for name in names}
    taken: dict[str, None] = {}
    for number, given in enumerate(names, 1):
        stem = given or f"{UNNAMED}{number}"
        name = stem
        while name in taken or (name != given and name in given_names):
            name = f"{stem}_{next(suffixes[given])}"
        taken[name] = None
    return tuple(taken)


def listed(names: Sequence[str]) -> str:
    """The first few names, for a message."""
    shown = ", ".join(map(repr, names[:_MOST_LISTED]))
    if len(names) <= _MOST_LISTED:
        return shown
    return f"{shown} and {len(names) - _MOST_LISTED:,} more"


def selected(settings: SourceSettings, names: Sequence[str]) -> list[str]:
    """The columns to read, in the source's order."""
    if settings.select is None:
        return list(names)
    return [name for name in names if name in settings.select]


def check_distinct(file: object, names: Sequence[str]) -> None:
    if len(set(names)) < len(names):
        raise InputError(f"{file} has two columns of one name")


def check_same_columns(file: object, names: Collection[str], first_file: object, expected: Collection[str]) -> None:
    """Refuse a file whose columns are not those of the source's first file, in any order."""
    name_set = set(names)
    expected_set = set(expected)
    lacking = [name for name in expected if name not in name_set]
    added = [name for name in names if name not in expected_set]
    differences = []
    if lacking:
        differences.append(f"lacks {listed(lacking)}")
    if added:
        differences.append(f"adds {listed(added)}")
    if differences:
        raise InputError(f"{file} does not have the columns of {first_file}: it {' and '.join(differences)}")


def check_named_columns(settings: SourceSettings, names: Collection[str]) -> None:
    """Refuse settings that name a column which the source lacks."""
    known = dict.fromkeys(names)
    for name in settings.types:
        if name in known:
            continue
        if name in settings.derive:
            raise SettingError(("source", "types", name), "is derived; cast it in its expression")
        raise SettingError(("source", "types", name), unknown("column", name, known))
    for key, named in (("literal", settings.literal), ("select", settings.select or ())):
        for index, name in enumerate(named):
            if name not in known:
                raise SettingError(("source", key, index), unknown("column", name, known))


def absent_columns(settings: SourceSettings, names: Collection[str]) -> list[str]:
    """Those that the settings name and no record has had yet, in a format where any record may bring a new one."""
    named = dict.fromkeys([*settings.types, *(settings.select or ()), *settings.literal])
    return [name for name in named if name not in names and name not in settings.derive]


def absence_notices(absent: Sequence[str], names: Collection[str]) -> list[str]:
    """Notices for the first few of `absent_columns`, each with the nearest of the source's `names`."""
    problems = [unknown("column", name, names) for name in absent[:_MOST_ABSENCE_NOTICES]]
    return [f"no record has the {problem.removeprefix('unknown ')}" for problem in problems]
