"""What sources that are made of files share."""

import itertools
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

from shardline.errors import InputError, SettingError, unknown
from shardline.source_files.compression import is_damage
from shardline.source_files.listing import SourceFile
from shardline.spec.source import SourceSettings
from shardline.store.files import concurrently
from shardline.tables.source import P, Partition, Source

UNNAMED = "unnamed_"
CELLS_PER_BATCH = 5_000_000


@dataclass(frozen=True, kw_only=True)
class FilePart(Partition):
    file: SourceFile


@dataclass(frozen=True, kw_only=True)
class Span(FilePart):
    """A stretch of a file, in bytes or in the format's own pieces, such as row groups."""

    start: int = 0
    end: int | None = None
    """None for the end of the file."""

    @classmethod
    def cut(cls, file: SourceFile, starts: Sequence[int], guess: str) -> list["Span"]:
        """From each start to the next. `guess` names what the source has guessed, on which their rows depend."""
        return [
            cls(
                origin=str(file),
                identity=[file.fingerprint, guess, start, end],
                first=None if start else 1,
                file=file,
                start=start,
                end=end,
            )
            for start, end in itertools.zip_longest(starts, starts[1:])
        ]

    def among(self, count: int) -> range:
        return range(count)[self.start : self.end]


class FileSource(Source[P]):
    planning: tuple[str, ...] = ()
    """Attributes that list the files or hold samples. Each partition carries its own file, so these need not travel."""

    def __init__(self, files: Sequence[SourceFile], settings: SourceSettings) -> None:
        self.files, self.settings = list(files), settings

    def fingerprint(self) -> Any:
        return concurrently(lambda file: file.fingerprint, self.files)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name not in ("files", *self.planning)}

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__)
        return twin


@contextmanager
def blaming(file: SourceFile, format: str, *errors: type[BaseException]) -> Iterator[None]:
    """Turn a library's complaint about a file's content into one that names the file."""
    try:
        yield
    except BaseException as error:
        if isinstance(error, errors) or is_damage(error):
            cause = " ".join(str(error).split())[:300] or type(error).__name__
            raise InputError(f"{file} is not a readable {format} file: {cause}") from None
        raise


def distinct(names: Sequence[str]) -> tuple[str, ...]:
    """Blank names are made up, and repeats are numbered."""
    taken: dict[str, None] = {}
    written, counters = set(names), {name: itertools.count(2) for name in names}
    for place, given in enumerate(names, 1):
        name = base = given or f"{UNNAMED}{place}"
        while name in taken or (name != given and name in written):
            name = f"{base}_{next(counters[given])}"
        taken[name] = None
    return tuple(taken)


def agreed(found: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """The settings that were detected alike in all files."""
    return {key: value for key, value in found[0].items() if all(other.get(key) == value for other in found)}


def listed(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names[:5])) + (f" and {len(names) - 5:,} more" if names[5:] else "")


def check_same_columns(file: SourceFile, names: Collection[str], first: object, known: Collection[str]) -> None:
    own, others = set(names), set(known)
    lacks, adds = [name for name in known if name not in own], [name for name in names if name not in others]
    if lacks or adds:
        differences = [f"{verb} {listed(some)}" for verb, some in (("lacks", lacks), ("adds", adds)) if some]
        raise InputError(f"{file} does not have the columns of {first}: it {' and '.join(differences)}")


def selected(settings: SourceSettings, names: Sequence[str]) -> list[str]:
    """The columns to read, in the source's order."""
    if settings.select is None:
        return list(names)
    return [name for name in names if name in settings.select]


def absent_columns(settings: SourceSettings, names: Collection[str]) -> list[str]:
    """Those that the settings name and no record has had yet, in a format where any record may bring a new one."""
    named = dict.fromkeys([*settings.types, *(settings.select or ()), *settings.literal])
    return [name for name in named if name not in names and name not in settings.derive]


def absence_notices(absent: Sequence[str], names: Collection[str]) -> list[str]:
    return [f"no record has the {unknown('column', name, names).removeprefix('unknown ')}" for name in absent[:3]]


def check_named_columns(settings: SourceSettings, names: Collection[str]) -> None:
    known = dict.fromkeys(names)
    for name in settings.types:
        if name not in known:
            hint = "is derived; cast it in its expression" if name in settings.derive else None
            raise SettingError(("source", "types", name), hint or unknown("column", name, known))
    for setting in ("literal", "select"):
        for index, name in enumerate(getattr(settings, setting) or ()):
            if name not in known:
                raise SettingError(("source", setting, index), unknown("column", name, known))
