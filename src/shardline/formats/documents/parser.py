"""What JSON and XML each provide: a parser that turns a span of a file into records."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import pyarrow as pa

from shardline.formats.file_source import Span
from shardline.source_files.file import SourceFile
from shardline.tables.layouts import Encodings
from shardline.tables.shapes import Shape
from shardline.tables.source import Joined, ReadLog


@dataclass(frozen=True)
class Records:
    objects: list[dict[str, Any]] | pa.StructArray
    """An array only if they are known to fit the shape that the parser was given."""
    positions: Sequence[int]


@dataclass(frozen=True)
class RecordParser(ABC):
    """Its fields are the explicit settings for its format's syntax."""

    unit: ClassVar[str] = "line"
    """What positions count."""

    encodings: Encodings

    @abstractmethod
    def records(self, span: Span, size: int, log: ReadLog, shape: Shape = None) -> Iterator[Records]:
        """The span's records, about `size` bytes at a time. It counts `log.extent`, and may use `shape` for speed."""

    def can_split(self, file: SourceFile) -> bool:
        """Whether a partition can start anywhere in the file."""
        return False

    def joined(self, spans: Sequence[Span]) -> Iterator[Joined]:
        """As `Source.joined`."""
        return map(Joined.alone, spans)
