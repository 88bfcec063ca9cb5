"""What sources that are made of files share."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from shardline.source_files.file import SourceFile
from shardline.spec.source import SourceSettings
from shardline.store.files import concurrently
from shardline.tables.source import P, Partition, Source

CELLS_PER_BATCH = 5_000_000
SMALL_FILE = 2**20
"""Files of fewer bytes may share a task, and be read as one."""


@dataclass(frozen=True, kw_only=True)
class FilePart(Partition):
    """A partition that lies in one file."""

    file: SourceFile


@dataclass(frozen=True, kw_only=True)
class Span(FilePart):
    """A stretch of a file, in bytes or in the format's own pieces, such as row groups."""

    start: int = 0
    end: int | None = None
    """None for the end of the file."""

    @classmethod
    def cut(cls, file: SourceFile, starts: Sequence[int], guess: str) -> list["Span"]:
        """The spans from each start to the next. `guess` stands for all else that decides their rows, such as types."""
        return [
            cls(
                origin=str(file),
                identity=[file.fingerprint, guess, start, end],
                first=1 if start == 0 else None,
                file=file,
                start=start,
                end=end,
            )
            for start, end in itertools.zip_longest(starts, starts[1:])
        ]

    def among(self, count: int) -> range:
        """The span's pieces, in a file that has `count` of them."""
        return range(count)[self.start : self.end]


class FileSource(Source[P]):
    """A source of files. Each partition carries its own file, so the list of them is not sent to the workers."""

    planning: tuple[str, ...] = ()
    """More attributes that workers do not need, such as samples."""

    def __init__(self, files: Sequence[SourceFile], settings: SourceSettings) -> None:
        self.files = list(files)
        self.settings = settings

    def fingerprint(self) -> Any:
        return concurrently(lambda file: file.fingerprint, self.files)

    def __getstate__(self) -> dict[str, Any]:
        left_behind = ("files", *self.planning)
        return {name: value for name, value in self.__dict__.items() if name not in left_behind}

    def __copy__(self) -> Self:
        """Unlike a pickle, a copy keeps every attribute."""
        duplicate = object.__new__(type(self))
        duplicate.__dict__.update(self.__dict__)
        return duplicate
